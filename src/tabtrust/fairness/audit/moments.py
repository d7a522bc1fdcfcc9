"""Metrics that are a mean or a ratio of means, with intervals that allow for heavy tails.

A sample of a heavy-tailed amount mostly lacks its share of the tail, so both its mean and its
variance are too low. Each end of an interval is therefore computed as if the group had one more
extreme row, as in Fay and Feuer's (1997) intervals for weighted rates.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tabtrust.aggregates.proportions import Z95, Estimate, wilson
from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.labels import Weights
from tabtrust.kernels import kernel

Kind = Literal["signed", "positive", "share"]

_FEWEST_IN_A_TAIL = 3
"""An extreme is the mean of at least so many rows, so that it is nobody's own."""


@dataclass(frozen=True, eq=False)
class Quotient:
    """The weighted sum of one combination of a row's terms, over that of another.

    `finish` is monotone, and turns it into the metric.
    """

    top: Floats
    bottom: Floats
    kind: Kind = "signed"
    finish: Callable[[Floats], Floats] = np.asarray

    def estimates(self, ends: Floats) -> list[Estimate]:
        """From the quotients, their low ends and their high ends, shaped (3, groups)."""
        value, one, other = self.finish(ends)
        rows = value, np.minimum(one, other), np.maximum(one, other)
        return [Estimate(*each) for each in np.transpose(rows).tolist()]


@dataclass(frozen=True, eq=False)
class TermSums:
    """By group: its `people`, and the sums of w t and of w² t t' over its rows' terms t.

    The first term is 1.
    """

    people: Floats
    firsts: Floats
    seconds: Floats

    @classmethod
    def of(cls, terms: Floats, weights: Weights, groups: Ints, size: int) -> "TermSums":
        """`terms` are shaped (rows, terms)."""
        count = terms.shape[1]
        firsts, lower = np.zeros((size, count)), np.zeros((size, count, count))
        _add(groups, terms, weights.total, weights.squares, firsts, lower)
        seconds = lower + np.tril(lower, -1).swapaxes(1, 2)
        return cls(sums_by(groups, weights.people, size), firsts, seconds)

    def merged(self, within: Ints, size: int) -> "TermSums":
        """Those of `size` coarser groups. What is `within` a later one is dropped."""
        kept, parts = within < size, []
        for each in vars(self).values():
            parts.append(np.zeros((size, *each.shape[1:])))
            np.add.at(parts[-1], within[kept], each[kept])
        return TermSums(*parts)

    @property
    def means(self) -> Floats:
        """Shaped (terms, groups)."""
        means: Floats = self.firsts.T / self.firsts[:, 0].clip(min=1e-300)
        return means

    @property
    def sizes(self) -> Floats:
        """Those of unweighted groups that would say as much."""
        sizes: Floats = self.firsts[:, 0] ** 2 / self.seconds[:, 0, 0].clip(min=1e-300)
        return sizes

    def estimates(self, metric: Quotient, unseen: Sequence[Floats] = ()) -> list[Estimate]:
        """Each of the `unseen` holds the terms of one more row that each group might have had."""
        top, bottom = (
            np.broadcast_to(each, self.firsts.shape) for each in (metric.top, metric.bottom)
        )
        sums = np.array([(self.firsts * each).sum(axis=1) for each in (top, bottom)])
        sides = np.stack([top, bottom], axis=1)
        squares = (sides @ self.seconds @ sides.swapaxes(1, 2)).transpose(1, 2, 0)
        sizes, weight = self.sizes, self.firsts[:, 0] / self.sizes.clip(min=1e-300)
        with np.errstate(all="ignore"):
            value, variance = _ratio(sums, squares, sizes)
            if metric.kind == "share":
                return [*map(wilson, value.clip(0, 1).tolist(), (sizes * (sums[1] > 0)).tolist())]
            low, high = _ends(value, variance, metric.kind)
            for row in unseen:
                more = weight * np.array([(row * each).sum(axis=1) for each in (top, bottom)])
                ends = _ends(
                    *_ratio(sums + more, squares + more * more[:, None], sizes), metric.kind
                )
                low, high = np.minimum(low, ends[0]), np.maximum(high, ends[1])
            return metric.estimates(np.array([value, low, high]))


@dataclass(frozen=True, eq=False)
class Tails:
    """The extremes of some values, which are `ordered` and less their mean."""

    ordered: Floats

    @classmethod
    def of(cls, values: Floats) -> "Tails":
        """Every row counts once."""
        return cls(np.sort(values - values.mean()))

    def extremes(self, sizes: Floats, squared: bool = False) -> list[Floats]:
        """About the least and the greatest that a group of each size can expect to hold.

        A mean of squares depends on rarer values than that. Its extremes are those of the tail's
        squares, and are stretched as far again as the tail grows from a group a third as large.
        """
        if not squared:
            return self._tails(self._sums, sizes)
        own, nearer = (np.sqrt(self._tails(self._squares, sizes, each)) for each in (1, 3))
        low, high = own**2 / nearer.clip(min=1e-300)
        return [-low, high]

    @cached_property
    def _sums(self) -> Floats:
        return np.append(0, self.ordered.cumsum())

    @cached_property
    def _squares(self) -> Floats:
        return np.append(0, (self.ordered**2).cumsum())

    def _tails(self, running: Floats, sizes: Floats, times: int = 1) -> list[Floats]:
        rows = len(self.ordered)
        counts = (rows / sizes.clip(min=2)).clip(min=_FEWEST_IN_A_TAIL) * times
        counts = counts.clip(max=rows).astype(int)
        return [running[counts] / counts, (running[-1] - running[rows - counts]) / counts]


def clustered(weights: Weights, persons: Ints | None, columns: Iterable[Floats]) -> Weights:
    """With squares that allow for one person's rows being alike in any of the `columns`.

    The design effect is measured on values that are capped, so that no one row sets it.
    """
    if persons is None:
        return weights
    effect = 1.0
    for values in columns:
        capped = values.clip(*np.quantile(values, [0.01, 0.99]))
        terms = (capped - np.average(capped, weights=weights.total)) * np.sqrt(weights.squares)
        if spread := float(terms @ terms):
            effect = max(effect, float((sums_by(persons, terms) ** 2).sum()) / spread)
    if effect < 1 + 1e-9:
        return weights
    return replace(weights, squares=weights.squares * effect, sampled=True)


def _ratio(sums: Floats, squares: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """With its variance by the delta method. A lone person's figure has none."""
    value = np.where(sums[1] > 0, sums[0] / sums[1], np.nan)
    spread = (squares[0, 0] - 2 * value * squares[0, 1] + value**2 * squares[1, 1]).clip(min=0)
    return value, np.where(sizes > 1.5, spread / sums[1] ** 2 * sizes / (sizes - 1), np.nan)


def _ends(value: Floats, variance: Floats, kind: str) -> Floats:
    """A positive figure is about normal in its cube root (Wilson and Hilferty 1931)."""
    reach = Z95 * np.sqrt(variance) * np.array([[-1], [1]])
    skewed = value * (1 + reach / value / 3).clip(min=0) ** 3
    ends: Floats = np.where((value > 0) & (kind == "positive"), skewed, value + reach)
    return ends


@kernel
def _add(
    groups: Ints, terms: Floats, weight: Floats, square: Floats, firsts: Floats, seconds: Floats
) -> None:
    for row in range(groups.size):
        group = np.uint32(groups[row])
        for one in range(terms.shape[1]):
            firsts[group, one] += weight[row] * terms[row, one]
            scaled = square[row] * terms[row, one]
            for other in range(one + 1):
                seconds[group, one, other] += scaled * terms[row, other]
