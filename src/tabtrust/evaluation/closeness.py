"""Total variation between two tables, averaged over their low-order marginals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from tabtrust.arrays import Codes
from tabtrust.counting.counts import locate
from tabtrust.counting.domain import Domain, Marginal, at_level
from tabtrust.errors import InputError, require_column, require_whole
from tabtrust.files import FilePath
from tabtrust.report.content import Finding, Table
from tabtrust.table.binning import exact_column
from tabtrust.table.column import MAX_CELLS, Column
from tabtrust.table.reading import open_table
from tabtrust.table.rows import Rows
from tabtrust.table.schema import load_schema

_MOST_MARGINALS = 2_000
_LARGEST_DENSE = 2**22
_WIDEST = 4  # The cells of more columns could outnumber a 64-bit integer.


@dataclass(frozen=True)
class Yardstick:
    """The real table, coded, against which others are scored. Numbers are cut at its deciles."""

    columns: tuple[Column, ...]
    codes: Codes

    @classmethod
    def of(cls, real: Any, schema: FilePath | Mapping[str, Any] | None = None) -> "Yardstick":
        """Columns that `schema` declares in full keep their own cells."""
        rows = open_table(real).read()
        fields = load_schema(schema, rows.names).fields
        columns = tuple(
            fields[name].column
            if name in fields and fields[name].complete
            else _deciles(rows, name)
            for name in rows.names
        )
        return cls(columns, _encode(columns, rows))

    def code(self, table: Any) -> Codes:
        """Another table with the same columns, in the same cells."""
        source = open_table(table)
        for column in self.columns:
            require_column(column.name, source.names, "The real table")
        return _encode(self.columns, source.read())

    def resampled(self, rng: np.random.Generator) -> Codes:
        """Real rows drawn with replacement: the error of sampling alone."""
        return self.codes[:, rng.integers(self.codes.shape[1], size=self.codes.shape[1])]

    def shuffled(self, rng: np.random.Generator) -> Codes:
        """Each column shuffled on its own: the error of keeping no relation at all."""
        return rng.permuted(self.codes, axis=1)

    def error(self, other: Codes, way: int) -> float:
        """The mean total variation over all `way`-column marginals, or a fixed 2,000 of them."""
        require_whole(
            "The number of columns in a marginal", way, 1, min(len(self.columns), _WIDEST)
        )
        domain = Domain([column.size for column in self.columns])
        marginals = _marginals(len(domain), way)
        return float(np.mean([_distance(domain, self.codes, other, each) for each in marginals]))


def _deciles(rows: Rows, name: str) -> Column:
    """Any value up to a decile falls in its range, even one that no real row has."""
    column = exact_column(rows, name, 10, MAX_CELLS)
    if column.ranges < 2:
        return column
    return replace(column, low=np.append(column.low[0], np.nextafter(column.high[:-1], np.inf)))


def _encode(columns: tuple[Column, ...], rows: Rows) -> Codes:
    if not len(rows):
        raise InputError("A table with no rows cannot be compared. Give one with rows.")
    return np.array([rows.map(column.name, column.encode) for column in columns], dtype=np.uint16)


def _marginals(columns: int, way: int) -> list[Marginal]:
    if comb(columns, way) <= _MOST_MARGINALS:
        return [at_level(each) for each in combinations(range(columns), way)]
    rng = np.random.default_rng(0)
    return [
        at_level(rng.choice(columns, way, replace=False).tolist()) for _ in range(_MOST_MARGINALS)
    ]


def _distance(domain: Domain, first: Codes, second: Codes, marginal: Marginal) -> float:
    cells = np.concatenate([locate(domain, first, marginal), locate(domain, second, marginal)])
    if domain.cells(marginal) > _LARGEST_DENSE:
        cells = np.unique(cells, return_inverse=True)[1]
    weights = np.repeat(
        [1 / first.shape[1], -1 / second.shape[1]], [first.shape[1], second.shape[1]]
    )
    return float(np.abs(np.bincount(cells, weights)).sum() / 2)


def compare(real: Any, synthetic: Any) -> list[Finding | Table]:
    """How close a synthetic table is, between the best and the worst that could be expected."""
    yardstick, rng = Yardstick.of(real), np.random.default_rng(0)
    tables = yardstick.resampled(rng), yardstick.code(synthetic), yardstick.shuffled(rng)
    views = {1: "single columns", 2: "pairs of columns", 3: "triples of columns"}
    rows = [
        [view, *(f"{yardstick.error(table, way):.1%}" for table in tables)]
        for way, view in views.items()
        if way <= len(yardstick.columns)
    ]
    return [
        Finding(
            "How close is it? The share of rows that would have to move for the counts to match "
            "the real ones (total variation). This reads the real rows, so it is not private."
        ),
        Table(
            ["counts of", "real rows resampled", "synthetic", "columns shuffled"], rows, (1, 2, 3)
        ),
    ]
