"""The baseline without privacy: Chow and Liu's tree of greatest mutual information (1968)."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from tabtrust import options
from tabtrust.aggregates.counts import count
from tabtrust.aggregates.domain import Domain, Marginal, at_level
from tabtrust.arrays import Floats
from tabtrust.data.exact_bins import exact_column
from tabtrust.data.schema import load_schema
from tabtrust.errors import InputError
from tabtrust.files import paths_among
from tabtrust.graphical.model import Factor, ratio
from tabtrust.io.layout import LayoutOption
from tabtrust.io.reading import open_table
from tabtrust.options import public
from tabtrust.synthesis.model import SyntheticModel
from tabtrust.synthesis.mst import components
from tabtrust.synthesis.release import Release, sample

_BINS = 32
_MOST_LABELS = 1_000
"""With `_BINS`, this bounds the cells of an undeclared column. Both were chosen by hand."""


@public
def chow_liu(
    data: options.Data,
    *,
    schema: options.Schema = None,
    rows: options.Rows = None,
    seed: options.Seed = None,
    layout: LayoutOption = None,
) -> Release:
    """Rows from the best tree of column pairs, fitted to exact counts. **This is not private.**

    It shows what a tree can do with no noise at all. Undeclared numbers are cut into at most 32
    ranges, and undeclared text keeps its 1,000 commonest values.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> tabtrust.chow_liu(real, rows=100, seed=0).table.shape
        (100, 3)
    """
    source = open_table(data, layout, peek=True)
    declared, table = load_schema(source.schema(schema), source.names), source.read()
    if not len(table):
        raise InputError("The table has no rows, so there is no tree to fit. Give it some.")
    complete = {name: field.column for name, field in declared.fields.items() if field.complete}
    columns = [
        complete.get(name) or exact_column(table, name, _BINS, _MOST_LABELS)
        for name in source.names
    ]
    for rule in declared.rules:
        rule.check([columns[source.names.index(name)] for name in rule.names])
    domain = Domain(
        [column.size for column in columns], [[np.arange(column.size)] for column in columns]
    )
    codes = np.array([table.map(column.name, column.encode) for column in columns], dtype=np.uint16)
    for column, cells in zip(columns, codes, strict=True):
        if column.name in complete and declared.fields[column.name].withheld:
            cells[:] = column.missing

    def shares(marginal: Marginal) -> Floats:
        return count(domain, codes, [marginal]).reshape(domain.shape(marginal)) / len(table)

    pairs = [at_level(pair) for pair in combinations(range(len(columns)), 2)]
    tree: list[Marginal] = []
    for pair in sorted(pairs, key=lambda pair: -mutual_information(shares(pair))):
        if len({*components(len(columns), tree)[[column for column, _ in pair]]}) == 2:
            tree.append(pair)
    singles = [Factor(((column, 0),), shares(((column, 0),))) for column in range(len(columns))]
    model = SyntheticModel(
        method="chow-liu",
        rows=len(table),
        columns=tuple(columns),
        summaries=(),
        domain=domain,
        factors=(*singles, *(Factor(pair, _lift(shares(pair)).ravel()) for pair in tree)),
        measurements=(),
        rules=declared.rules,
        receipt=None,
        delimiter=source.delimiter,
        library=source.library,
    )
    drawn = sample(model, rows=rows, seed=seed)
    assert isinstance(drawn, Release)
    return replace(drawn, protected=paths_among(data, schema))


def mutual_information(joint: Floats) -> float:
    """In nats, from a matrix of probabilities."""
    seen = joint > 0
    return float(joint[seen] @ np.log(_lift(joint)[seen]))


def _lift(joint: Floats) -> Floats:
    return ratio(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0)))
