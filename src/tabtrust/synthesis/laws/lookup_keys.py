"""Which columns could be the keys of a lookup, and which keys of one are still in doubt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.domain import Axis, at_level
from tabtrust.arrays import Flags, Floats
from tabtrust.privacy.views import KeyQuery
from tabtrust.synthesis.laws.margins import Margin
from tabtrust.synthesis.loop import MAX_MARGINAL_CELLS, State

_MAX_ROWS_PER_CELL, _MAX_CELLS = 12, 10_000
"""A table with more rows a cell and fewer cells than these shows a lookup by its empty cells."""
_MAX_SCORED_CELLS = 4_000_000
"""Of all the candidates together, which bounds time and memory."""
_MIN_KEYED_SHARE, _MAX_USUAL_SHARE = 0.5, 0.7
"""Keys must hold this share of the rows, and no one result more than the second."""
_MIN_KEYS, _MIN_SETTLED_SHARE = 8, 0.7
"""So many keys, with this share of the keys' rows, show that the others have one result too."""
_MIN_UNSETTLED_SHARE = 0.005
"""Those are measured again if they hold this share of all rows."""
_LEAST_ODDS = 0.01
"""Nothing has confirmed that such a key has only one result, so none is ruled out."""


def key_candidates(
    state: State, pairs: Sequence[tuple[int, int]], margin: Callable[[Axis], Margin]
) -> list[KeyQuery]:
    """Each way round that a lookup could go, for the first of the `pairs` that have many cells."""
    found, scored = [], 0
    for pair in pairs:
        cells = state.domain.cells(at_level(pair, 1))
        if not min(state.rows / _MAX_ROWS_PER_CELL, _MAX_CELLS) < cells <= MAX_MARGINAL_CELLS:
            continue
        for source, target in (pair, pair[::-1]):
            keys, results = margin((source, 1)), margin((target, 1))
            is_key = _are_keys(keys)
            if (
                keys.counts @ is_key > _MIN_KEYED_SHARE * state.rows
                and results.counts.max() < _MAX_USUAL_SHARE * state.rows
                and not results.is_continuous.any()
                and 2 * keys.counts.size > results.counts.size
                and (scored := scored + cells) <= _MAX_SCORED_CELLS
            ):
                found.append(KeyQuery(source, target, is_key))
    return found


@dataclass(frozen=True)
class Keys:
    """The `margin` of a lookup's keys, which lie along an `axis` of its table, and its `results`.

    The `unsettled` keys were too rare for one result to stand out.
    """

    axis: int
    margin: Margin
    results: Margin
    unsettled: Flags

    @classmethod
    def of(cls, empty: Flags, rows: Margin, columns: Margin) -> "Keys | None":
        """None unless the `empty` cells make a lookup with many keys."""
        for axis, keys, results, cells in ((0, rows, columns, empty), (1, columns, rows, empty.T)):
            is_key, is_result = _are_keys(keys), (results.counts > 0) & ~results.is_pooled
            is_settled = is_key & ((~cells & is_result).sum(axis=1) <= 1)
            is_most = keys.counts @ is_settled > _MIN_SETTLED_SHARE * (keys.counts @ is_key)
            if is_most and is_settled.sum() >= _MIN_KEYS and is_result.sum() > 2:
                return cls(axis, keys, results, is_key & ~is_settled)
        return None

    @property
    def small_unsettled(self) -> float:
        """The rows of a small one among those keys; infinite if they hold too few to matter."""
        counts = np.sort(self.margin.counts[self.unsettled])
        enough = counts.cumsum() > _MIN_UNSETTLED_SHARE * self.margin.counts.sum()
        return float(counts[enough].min(initial=np.inf))

    def odds(self, counts: Floats, sigma: float) -> Floats:
        """For each cell, the likelihood that an unsettled key lies all in it, over the average."""
        shape = self.margin.counts.size, self.results.counts.size
        table = counts.reshape(shape[::-1]).T if self.axis else counts.reshape(shape)
        logs = table * (self.margin.counts * self.unsettled / sigma**2)[:, None]
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        odds /= (odds @ self.results.counts / self.results.counts.sum()).clip(min=1e-3)[:, None]
        floored: Floats = odds.clip(min=_LEAST_ODDS)
        return floored.T if self.axis else floored


def _are_keys(margin: Margin) -> Flags:
    return (margin.counts > 0) & ~(margin.is_continuous | margin.is_pooled)
