"""Tables too long to hold: exact marginals, and copies of the sampled real rows, part by part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from tabtrust.aggregates.counts import count_parts
from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.aggregates.keys import Keys
from tabtrust.arrays import Codes, Flags, Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.data.column import MAX_BINS
from tabtrust.evaluation.copying import is_among, keys_of
from tabtrust.evaluation.moments import Moments
from tabtrust.evaluation.parents import parent_ids
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables, released_weights
from tabtrust.evaluation.usefulness.samples import DECILES
from tabtrust.parsing.rows import Rows
from tabtrust.parts import Parts

_MOST_COUNTS = 2**23
"""The cells of all marginals together, which each part is counted into. Set by hand."""
_LABEL_LIMITS = (MAX_BINS, 1_000, 300, 100, 50, 25, 12)
"""Each column keeps as many texts as the first of these that fits `_MOST_COUNTS`."""


@dataclass(frozen=True, eq=False)
class Streams:
    """Both tables as codes, in cells that come from the real sample.

    `copied` marks the rows of that sample that are anywhere in the release. `moments` has
    those of each column's numbers, in the real table and in the release.
    """

    columns: tuple[Coded, ...]
    codes: tuple[Parts[Codes], Parts[Codes]]
    copied: Flags
    moments: Mapping[str, tuple[Moments, ...]]

    @classmethod
    def of(cls, tables: Tables) -> "Streams":
        """Reads each of the tables' `parts` once."""
        cells = [_cells(each, MAX_BINS) for each in tables.columns]
        coded = partial(_coded, tables.columns, cells, keys_of(tables.columns, REAL))
        weights = [tables.scope.weight if each.weighted else None for each in tables.scope.inputs]
        real, released = (
            parts.map(partial(coded, table, weights[table])).kept()
            for table, parts in enumerate(tables.parts)
        )
        sums = [each.fold(lambda part: part[2], _merged) for each in (real, released)]
        moments = dict(zip(tables.scope.columns, zip(*sums, strict=True), strict=True))
        copied = released.total(lambda part: part[1])
        codes = real.map(lambda part: part[0]), released.map(lambda part: part[0])
        return cls(tables.columns, codes, copied, moments)

    def errors(self, columns: Sequence[Coded], marginals: Sequence[Marginal]) -> Floats:
        """As `total_variation` gives them for `Samples` of these columns, with all rows."""
        names = [each.name for each in self.columns]
        places = [names.index(each.name) for each in columns]
        wanted = [tuple((places[at], 1) for at, _ in each) for each in marginals]
        for labels in _LABEL_LIMITS:
            domain = _domain(self.columns, labels)
            if sum(map(domain.cells, wanted)) <= _MOST_COUNTS:
                break
        counts = [count_parts(domain, parts, wanted) for parts in self.codes]
        rng = np.random.default_rng(0)
        return np.array(
            [
                _errors(real.reshape(domain.shape(each)), released, rng)
                for each, real, released in zip(wanted, *counts, strict=True)
            ]
        )


def _cells(column: Coded, labels: int) -> Ints:
    """For each id, and then for a text that the samples lack, which goes with the rarest."""
    ids = parent_ids(column)
    counts = np.bincount(ids[column.ids[REAL]], minlength=column.size)
    cells = np.unique(quantile_bins(column, counts, DECILES, labels)[ids], return_inverse=True)[1]
    is_full = len(column.labels) > labels
    return np.append(cells, cells[-1] - 1 if is_full else cells[-1] + 1)


def _domain(columns: Sequence[Coded], labels: int) -> Domain:
    """Level 1 keeps so many `labels`."""
    finest = [_cells(each, MAX_BINS) for each in columns]
    levels = [np.zeros(each.max() + 1, np.int64) for each in finest]
    for column, cells, level in zip(columns, finest, levels, strict=True):
        level[cells] = _cells(column, labels)
    return Domain([*map(len, levels)], [[level] for level in levels])


def _coded(
    columns: Sequence[Coded],
    cells: Sequence[Ints],
    sampled: Keys,
    table: int,
    weight: str | None,
    rows: Rows,
) -> tuple[Codes, Flags, list[Moments]]:
    """A part's codes, which of the real `sampled` rows it holds if released, and its moments."""
    weights, moments = None if weight is None else released_weights(rows, weight), []
    codes, ids = np.empty((len(columns), len(rows)), np.uint16), []
    for column, of_id, out in zip(columns, cells, codes, strict=True):
        own, numbers = column.find(rows, table)
        moments.append(Moments.of(numbers, weights))
        ids.append(own.astype(np.int32))
        if len(column.numbers):
            # A range ends on a sampled number, so a new number goes with the next one up.
            new = np.flatnonzero((own < 0) & ~np.isnan(numbers))
            own[new] = np.searchsorted(column.numbers[:-1], numbers[new])
        out[:] = of_id[own]
    narrow = codes.astype(np.min_scalar_type(codes.max(initial=0)))
    if table != RELEASED:
        return narrow, np.zeros(0, bool), moments
    known = np.flatnonzero(np.min(ids, axis=0) >= 0)
    found = [each.over([own[known]]) for each, own in zip(columns, ids, strict=True)]
    return narrow, is_among(sampled, keys_of(found, 0)), moments


def _merged(first: list[Moments], second: list[Moments]) -> list[Moments]:
    return [own + other for own, other in zip(first, second, strict=True)]


def _errors(real: Ints, released: Ints, rng: np.random.Generator) -> Floats:
    """The baselines' counts are drawn as resampling and shuffling the rows would give them."""
    shares, rows = real / real.sum(), released.sum()
    margins = [
        np.moveaxis(shares, at, 0).reshape(size, -1).sum(1) for at, size in enumerate(real.shape)
    ]
    resampled, shuffled = (
        rng.multinomial(rows, each.ravel() / each.sum())
        for each in (shares, reduce(np.multiply.outer, margins))
    )
    compared = np.array([resampled, released, shuffled if real.ndim > 1 else resampled]) / rows
    errors: Floats = abs(compared - shares.ravel()).sum(axis=1) / 2
    return errors
