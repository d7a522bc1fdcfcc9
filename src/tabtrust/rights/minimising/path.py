"""Ever finer schemes, each the best that a floating search finds for its cost.

An additive logistic model stands in for the real one. A bucket is split where the score test
promises most for the cost, allowing for what other columns already say. Two are joined again
when Wald's test shows that later splits have made them idle.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tabtrust.arrays import Floats, Ints, expit
from tabtrust.kernels import kernel
from tabtrust.rights.minimising.form_column import in_order

_RIDGE = 0.5
_LEAST_GAIN = 4.0
# Sorting finds a gap in any noise: 2/pi of deviance for each text that is sorted.
_A_TEXT = 0.64
# Past so many texts, most are rare. They are sorted too only if that is worth twice the price, as
# in Akaike's criterion: a model trusts the noise in their order, and loses as much on new rows.
_COMMONEST = 200


class SchemePath:
    """The best scheme of each size that a `search` has met."""

    def __init__(self, search: "FloatingSearch"):
        self._search, self._best = search, {0: (search.loss, search.scheme())}

    def up_to(self, most: int) -> list[list[Ints]]:
        """For each number of splits, each column's bucket of each bin. It may end sooner."""
        search, best = self._search, self._best
        for _ in range(3 * most):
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
        self._min_cell = min_cell
        self._starts, self._ordered, self._costs, self._label = (
            np.cumsum([0, *sizes]),
            ordered,
            costs,
            label,
        )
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
        if gain < _LEAST_GAIN:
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
        owner = np.concatenate(
            [own + first for own, first in zip(self._buckets, self._firsts, strict=False)]
        )
        spread = np.eye(self._firsts[-1])[owner]
        weights = spread.T @ (self._effects * self._rows) / (spread.T @ self._rows).clip(min=1)
        # Columns with one bucket are all the same intercept, so only one of them is summed.
        live = np.flatnonzero((np.diff(self._firsts) > 1) | (np.arange(len(self._buckets)) == 0))
        asleep = np.isin(np.arange(len(weights)), np.delete(self._firsts[:-1], live))
        weights[self._firsts[0] : self._firsts[1]] += weights[asleep].sum()
        weights[asleep] = 0
        for _ in range(8):
            logits = _logits(self._bins, weights[owner])
            chances, self._cross, self._pulls = (
                expit(logits),
                np.zeros(spread.shape),
                np.zeros(len(owner)),
            )
            _sums(
                self._bins,
                owner,
                live,
                chances * (1 - chances),
                self._label - chances,
                self._cross,
                self._pulls,
            )
            self._inverse = np.linalg.inv(
                spread.T @ self._cross * ~asleep[:, None] + _RIDGE * np.eye(len(weights))
            )
            slope = spread.T @ self._pulls * ~asleep - _RIDGE * weights
            step = self._inverse @ slope
            weights += step / max(abs(step).max() / 2, 1)
            if step @ slope < 20:
                break
        self._pulls -= self._cross @ step
        self._weights, self._effects = weights, weights[owner]
        self._curvature = self._cross[:, self._firsts[0] : self._firsts[1]].sum(axis=1)
        self.loss = float(
            -2 * np.log(1 - abs(self._label - chances).clip(max=1 - 1e-12)).sum() - step @ slope
        )

    def _splits(self) -> Iterator[tuple[float, int, Ints]]:
        for column, buckets in enumerate(self._buckets):
            for bucket in range(buckets.max() + 1):
                own = np.flatnonzero(buckets == bucket) + self._starts[column]
                for order, cuts, price in self._orders(own, self._ordered[column]):
                    pull, mass, cross, rows = (
                        each[order].cumsum(axis=0)[cuts]
                        for each in (self._pulls, self._curvature, self._cross, self._rows)
                    )
                    news = (mass - (cross @ self._inverse * cross).sum(axis=1)).clip(min=0) + _RIDGE
                    gains = pull**2 / news * (np.minimum(rows, rows[-1] - rows) >= self._min_cell)
                    moved = order[cuts[gains.argmax()] + 1 :] - self._starts[column]
                    yield float((gains.max() - price) / self._costs[column]), column, moved

    def _orders(self, own: Ints, is_ordered: bool) -> Iterator[tuple[Ints, Ints, float]]:
        """A bucket's bins in a line, the places after which it may be cut, and what that costs."""
        everywhere = np.arange(len(own))
        if is_ordered:
            yield own, everywhere, 0.0
            return
        pulls, curvature = self._pulls[own], self._curvature[own]
        keys, is_long = pulls / (curvature + 10), len(own) > _COMMONEST + 2
        yield own[keys.argsort(kind="stable")], everywhere, _A_TEXT * len(own) * (1 + is_long)
        if is_long:
            is_rare = (-self._rows[own]).argsort(kind="stable").argsort() >= _COMMONEST
            keys[is_rare] = pulls[is_rare].sum() / (curvature[is_rare].sum() + 10)
            order = np.lexsort((is_rare, keys))
            inside = is_rare[order] & np.append(is_rare[order][1:], False)
            yield own[order], everywhere[~inside], _A_TEXT * _COMMONEST

    def _joins(self) -> Iterator[tuple[float, int, int, int]]:
        """Only in columns of the ordinary cost or more, as the deviance knows nothing of costs."""
        for column, first in enumerate(self._firsts[:-1].tolist()):
            for high in range(
                first + 1, self._firsts[column + 1] if self._costs[column] >= 1 else 0
            ):
                for low in range(high - 1 if self._ordered[column] else first, high):
                    variance = (
                        self._inverse[low, low]
                        + self._inverse[high, high]
                        - 2 * self._inverse[low, high]
                    )
                    yield (
                        (self._weights[low] - self._weights[high]) ** 2 / variance,
                        column,
                        low - first,
                        high - first,
                    )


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
    owner: Ints,
    live: Ints,
    curvature: Floats,
    residuals: Floats,
    cross: Floats,
    pulls: Floats,
) -> None:
    buckets = np.empty(live.size, dtype=np.uint32)
    for row in range(len(bins)):
        for at in range(live.size):
            buckets[at] = owner[bins[row, live[at]]]
        for bin_id in bins[row]:
            pulls[np.uint32(bin_id)] += residuals[row]
            line = cross[np.uint32(bin_id)]
            for bucket in buckets:
                line[bucket] += curvature[row]
