"""Ever finer schemes, each the best that a sequential floating search finds for its cost.

An additive model of each of the label's outputs stands in for the real one. A bucket is split where
the score tests promise most for the cost, allowing for what other columns already say. Two are
joined again when Wald's tests show that later splits have made them redundant.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.learners.losses import Loss
from tabtrust.rights.minimising.additive_model import AdditiveModel, BucketDesign
from tabtrust.rights.minimising.form_column import in_order
from tabtrust.rights.minimising.target import on_one_axis

_DEVIANCE_PER_CATEGORY = 0.64
"""Sorting finds a gap in any noise: 2/pi of deviance for each category that is sorted."""
_MIN_GAIN = 4.0
"""The deviance that a split must promise: about the 5% level of one test."""

# These are heuristics. benchmarks/rights.py measures the time and the losses that result.
_CATEGORY_SMOOTHING = 10
"""The L2 penalty under which categories are sorted by their effects."""
_MAX_COMMON_CATEGORIES = 200
"""Past so many, most are rare. They are sorted too only if that is worth twice the price, as in
Akaike's criterion: a model trusts the noise in their order, and loses as much on new rows."""
_MAX_MOVES_PER_SPLIT = 3
"""A join undoes a split, so this ends a search that goes back and forth."""


class SchemePath:
    """The best scheme of each size that a `search` has met."""

    def __init__(self, search: "FloatingSearch"):
        self._search, self._best = search, {0: (search.loss, search.scheme())}

    def up_to(self, most: int) -> list[list[Ints]]:
        """For each number of splits, each column's bucket of each bin. It may end sooner."""
        search, best = self._search, self._best
        for _ in range(_MAX_MOVES_PER_SPLIT * most):
            if search.splits >= most or not search.split():
                break
            while True:
                if search.loss < best.get(search.splits, (np.inf,))[0]:
                    best[search.splits] = search.loss, search.scheme()
                if search.splits < 2 or not search.join(
                    best[search.splits - 1][0] - search.loss - 1
                ):
                    break
        return [best[each][1] for each in sorted(best)]


class FloatingSearch:
    """`bins` are (rows, columns), and `outputs` (outputs, rows). Gains are divided by `costs`.

    `loss` is the deviance, summed over the outputs.
    """

    def __init__(
        self,
        bins: Ints,
        sizes: Sequence[int],
        ordered: Sequence[bool],
        costs: Floats,
        outputs: Floats,
        loss: Loss,
        min_cell: int,
    ):
        self._ordered, self._costs, self._min_cell = ordered, costs, min_cell
        self._outputs, self._loss = outputs, loss
        self._starts = np.cumsum([0, *sizes])
        self._bins = np.ascontiguousarray(bins + self._starts[:-1], dtype=np.int32)
        self._rows = np.bincount(self._bins.ravel(), minlength=self._starts[-1])
        self._buckets: list[Ints] = [np.zeros(size, dtype=np.int64) for size in sizes]
        self._refit([np.zeros(self._starts[-1])] * len(outputs))

    @property
    def splits(self) -> int:
        return sum(int(each.max()) for each in self._buckets)

    def scheme(self) -> list[Ints]:
        return [each.copy() for each in self._buckets]

    def split(self) -> bool:
        """Make the best split, if any is worth it."""
        gain, column, moved = max(
            self._splits(), key=lambda each: each[0], default=(0.0, 0, np.zeros(0, np.int64))
        )
        if gain < _MIN_GAIN:
            return False
        self._buckets[column][moved] = self._buckets[column].max() + 1
        self._renumber(column)
        return True

    def join(self, affordable: float) -> bool:
        """Join two buckets, if that leaves a better scheme than the best of its size so far."""
        price, column, first, second = min(self._joins(), default=(np.inf, 0, 0, 0))
        if price >= affordable:
            return False
        state, before = dict(vars(self), _buckets=self.scheme()), self.loss
        self._buckets[column][self._buckets[column] == second] = first
        self._renumber(column)
        if self.loss - before >= affordable:
            vars(self).update(state)
            return False
        return True

    def _renumber(self, column: int) -> None:
        self._buckets[column] = in_order(self._buckets[column])
        self._refit([each.effects for each in self._models])

    def _refit(self, starts: Sequence[Floats]) -> None:
        self._firsts = np.cumsum([0, *(each.max() + 1 for each in self._buckets)])
        bucket_of = np.concatenate(
            [own + first for own, first in zip(self._buckets, self._firsts, strict=False)]
        )
        design = BucketDesign(self._bins, self._rows, bucket_of, self._firsts)
        self._models = [
            AdditiveModel.of(design, self._loss, target, start)
            for target, start in zip(self._outputs, starts, strict=True)
        ]
        self.loss = sum(each.deviance for each in self._models)

    def _splits(self) -> Iterator[tuple[float, int, Ints]]:
        # Each further output adds 1 to the gain that noise alone is expected to give.
        noise = len(self._models) - 1
        for column, buckets in enumerate(self._buckets):
            for bucket in range(buckets.max() + 1):
                own = np.flatnonzero(buckets == bucket) + self._starts[column]
                for order, cuts, price in self._orders(own, self._ordered[column]):
                    rows = self._rows[order].cumsum()[cuts]
                    allowed = np.minimum(rows, rows[-1] - rows) >= self._min_cell
                    gains = allowed * sum(each.score_tests(order, cuts) for each in self._models)
                    moved = order[cuts[gains.argmax()] + 1 :] - self._starts[column]
                    yield float((gains.max() - price - noise) / self._costs[column]), column, moved

    def _orders(self, own: Ints, is_ordered: bool) -> Iterator[tuple[Ints, Ints, float]]:
        """A bucket's bins in a line, the places after which it may be cut, and what that costs."""
        everywhere = np.arange(len(own))
        if is_ordered:
            yield own, everywhere, 0.0
            return
        gradients = np.array([each.gradients[own] for each in self._models])
        hessians = np.array([each.hessians[own] for each in self._models])
        effects = gradients / (hessians + _CATEGORY_SMOOTHING)
        is_long = len(own) > _MAX_COMMON_CATEGORIES + 2
        price = _DEVIANCE_PER_CATEGORY * len(own) * (1 + is_long)
        yield own[on_one_axis(effects, self._rows[own]).argsort(kind="stable")], everywhere, price
        if is_long:
            is_rare = (-self._rows[own]).argsort(kind="stable").argsort() >= _MAX_COMMON_CATEGORIES
            pooled = hessians[:, is_rare].sum(axis=1) + _CATEGORY_SMOOTHING
            effects[:, is_rare] = (gradients[:, is_rare].sum(axis=1) / pooled)[:, None]
            order = np.lexsort((is_rare, on_one_axis(effects, self._rows[own])))
            inside = is_rare[order] & np.append(is_rare[order][1:], False)
            yield own[order], everywhere[~inside], _DEVIANCE_PER_CATEGORY * _MAX_COMMON_CATEGORIES

    def _joins(self) -> Iterator[tuple[float, int, int, int]]:
        """Only in columns of the ordinary cost or more, as the deviance knows nothing of costs."""
        wald = np.sum([each.wald_tests() for each in self._models], axis=0)
        for column, first in enumerate(self._firsts[:-1].tolist()):
            stop = self._firsts[column + 1] if self._costs[column] >= 1 else 0
            for high in range(first + 1, stop):
                for low in range(high - 1 if self._ordered[column] else first, high):
                    yield wald[low, high], column, low - first, high - first
