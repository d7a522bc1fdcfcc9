"""Ever finer schemes, each the best that a sequential floating search finds for its cost.

An additive logistic model stands in for the real one. A bucket is split where the score test
promises most for the cost, allowing for what other columns already say. Two are joined again
when Wald's test shows that later splits have made them redundant.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tabtrust.arrays import Floats, Ints, expit
from tabtrust.kernels import kernel
from tabtrust.learners.newton import newton
from tabtrust.rights.minimising.form_column import in_order

_DEVIANCE_PER_CATEGORY = 0.64
"""Sorting finds a gap in any noise: 2/pi of deviance for each category that is sorted."""
_MIN_GAIN = 4.0
"""The deviance that a split must promise: about the 5% level of one test."""

# These are heuristics. benchmarks/rights.py measures the time and the losses that result.
_L2_PENALTY = 0.5
_CATEGORY_SMOOTHING = 10
"""The L2 penalty under which categories are sorted by their effects."""
_MAX_COMMON_CATEGORIES = 200
"""Past so many, most are rare. They are sorted too only if that is worth twice the price, as in
Akaike's criterion: a model trusts the noise in their order, and loses as much on new rows."""
_MAX_NEWTON_STEPS, _MAX_COEFFICIENT_STEP, _TOLERANCE = 8, 2, 20
"""The tolerance is loose, as the last step's effect on the deviance and gradients is estimated."""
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
    """`bins` are (rows, columns). `loss` is the deviance, and gains are divided by `costs`."""

    def __init__(
        self,
        bins: Ints,
        sizes: Sequence[int],
        ordered: Sequence[bool],
        costs: Floats,
        label: Floats,
        min_cell: int,
    ):
        self._ordered, self._costs, self._label, self._min_cell = ordered, costs, label, min_cell
        self._starts = np.cumsum([0, *sizes])
        self._bins = np.ascontiguousarray(bins + self._starts[:-1], dtype=np.int32)
        self._rows = np.bincount(self._bins.ravel(), minlength=self._starts[-1])
        self._buckets: list[Ints] = [np.zeros(size, dtype=np.int64) for size in sizes]
        self._effects = np.zeros(self._starts[-1])
        self._refit()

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
        self._refit()

    def _refit(self) -> None:
        self._firsts = np.cumsum([0, *(each.max() + 1 for each in self._buckets)])
        bucket_of = np.concatenate(
            [own + first for own, first in zip(self._buckets, self._firsts, strict=False)]
        )
        one_hot = np.eye(self._firsts[-1])[bucket_of]
        betas = one_hot.T @ (self._effects * self._rows) / (one_hot.T @ self._rows).clip(min=1)
        # Columns with one bucket are all the same intercept, so only one of them is summed.
        active = np.flatnonzero((np.diff(self._firsts) > 1) | (np.arange(len(self._buckets)) == 0))
        unused = np.isin(np.arange(len(betas)), np.delete(self._firsts[:-1], active))
        betas[self._firsts[0] : self._firsts[1]] += betas[unused].sum()
        betas[unused] = 0
        residuals = np.zeros(0)

        def derivatives(betas: Floats) -> tuple[Floats, Floats]:
            nonlocal residuals
            chances = expit(_logits(self._bins, betas[bucket_of]))
            residuals, hessians = self._label - chances, chances * (1 - chances)
            self._cross, self._gradients = np.zeros(one_hot.shape), np.zeros(len(bucket_of))
            _sums(self._bins, bucket_of, active, hessians, residuals, self._cross, self._gradients)
            return one_hot.T @ self._gradients * ~unused, one_hot.T @ self._cross * ~unused[:, None]

        self._fit = fit = newton(
            derivatives,
            betas,
            step_length=lambda step: abs(step).max() / _MAX_COEFFICIENT_STEP,
            max_steps=_MAX_NEWTON_STEPS,
            tolerance=_TOLERANCE,
            penalty=_L2_PENALTY,
        )
        self._gradients -= self._cross @ fit.step
        self._effects = fit.coefficients[bucket_of]
        self._hessians = self._cross[:, self._firsts[0] : self._firsts[1]].sum(axis=1)
        self.loss = float(-2 * np.log(1 - abs(residuals).clip(max=1 - 1e-12)).sum() - fit.decrement)

    def _splits(self) -> Iterator[tuple[float, int, Ints]]:
        for column, buckets in enumerate(self._buckets):
            for bucket in range(buckets.max() + 1):
                own = np.flatnonzero(buckets == bucket) + self._starts[column]
                for order, cuts, price in self._orders(own, self._ordered[column]):
                    gradient, hessian, cross, rows = (
                        each[order].cumsum(axis=0)[cuts]
                        for each in (self._gradients, self._hessians, self._cross, self._rows)
                    )
                    explained = (cross @ self._fit.covariance * cross).sum(axis=1)
                    information = (hessian - explained).clip(min=0) + _L2_PENALTY
                    allowed = np.minimum(rows, rows[-1] - rows) >= self._min_cell
                    gains = gradient**2 / information * allowed
                    moved = order[cuts[gains.argmax()] + 1 :] - self._starts[column]
                    yield float((gains.max() - price) / self._costs[column]), column, moved

    def _orders(self, own: Ints, is_ordered: bool) -> Iterator[tuple[Ints, Ints, float]]:
        """A bucket's bins in a line, the places after which it may be cut, and what that costs."""
        everywhere = np.arange(len(own))
        if is_ordered:
            yield own, everywhere, 0.0
            return
        gradients, hessians = self._gradients[own], self._hessians[own]
        keys = gradients / (hessians + _CATEGORY_SMOOTHING)
        is_long = len(own) > _MAX_COMMON_CATEGORIES + 2
        price = _DEVIANCE_PER_CATEGORY * len(own) * (1 + is_long)
        yield own[keys.argsort(kind="stable")], everywhere, price
        if is_long:
            is_rare = (-self._rows[own]).argsort(kind="stable").argsort() >= _MAX_COMMON_CATEGORIES
            pooled = hessians[is_rare].sum() + _CATEGORY_SMOOTHING
            keys[is_rare] = gradients[is_rare].sum() / pooled
            order = np.lexsort((is_rare, keys))
            inside = is_rare[order] & np.append(is_rare[order][1:], False)
            yield own[order], everywhere[~inside], _DEVIANCE_PER_CATEGORY * _MAX_COMMON_CATEGORIES

    def _joins(self) -> Iterator[tuple[float, int, int, int]]:
        """Only in columns of the ordinary cost or more, as the deviance knows nothing of costs."""
        betas, cov = self._fit.coefficients, self._fit.covariance
        for column, first in enumerate(self._firsts[:-1].tolist()):
            stop = self._firsts[column + 1] if self._costs[column] >= 1 else 0
            for high in range(first + 1, stop):
                for low in range(high - 1 if self._ordered[column] else first, high):
                    variance = cov[low, low] + cov[high, high] - 2 * cov[low, high]
                    wald = (betas[low] - betas[high]) ** 2 / variance
                    yield wald, column, low - first, high - first


@kernel
def _logits(bins: Ints, effects: Floats) -> Floats:
    logits = np.zeros(len(bins))
    for row in range(len(bins)):
        for bin_id in bins[row]:
            logits[row] += effects[np.uint32(bin_id)]
    return logits


@kernel
def _sums(
    bins: Ints,
    bucket_of: Ints,
    active: Ints,
    hessians: Floats,
    residuals: Floats,
    cross: Floats,
    gradients: Floats,
) -> None:
    buckets = np.empty(active.size, dtype=np.uint32)
    for row in range(len(bins)):
        for at in range(active.size):
            buckets[at] = bucket_of[bins[row, active[at]]]
        for bin_id in bins[row]:
            gradients[np.uint32(bin_id)] += residuals[row]
            line = cross[np.uint32(bin_id)]
            for bucket in buckets:
                line[bucket] += hessians[row]
