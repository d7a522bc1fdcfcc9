"""One figure in each period, read off the published tables of the jobs, and its trend."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tabtrust.aggregates.proportions import LEVEL, Z95, Estimate, difference_of, fieller_interval
from tabtrust.arrays import Floats
from tabtrust.dossiers.measures import Kind
from tabtrust.dossiers.monitoring.trend import Trend


class Reading(NamedTuple):
    """A figure of so many people. It is `approximate` if hidden people move it."""

    estimate: Estimate
    people: int
    approximate: bool = False

    @property
    def variance_of_one(self) -> float:
        """That of a figure from one person, if it shrinks as a mean's does."""
        return self.people * ((self.estimate.high - self.estimate.low) / 2 / Z95) ** 2


_OVERSHOOT = 0.3
"""A line through a gap that closes and then stays closed ends past it by up to this share."""


@dataclass(frozen=True)
class Series:
    """The `readings` are by period. Figures with one `title` share a chart, and differ in `group`.

    The `ideal` is the value that it should be near, or the end, if it has either.
    """

    title: str
    kind: Kind
    readings: Mapping[int, Reading]
    trend: Trend | None
    ideal: float | Literal["high", "low"] | None = None
    group: str = ""
    significant: bool = False
    of_outcomes: bool = False

    @classmethod
    def of(
        cls,
        title: str,
        kind: Kind,
        readings: Mapping[int, Reading],
        pooled: Reading,
        ideal: float | Literal["high", "low"] | None = None,
    ) -> "Series":
        """Variances come from the `pooled` figure. A period's own would favour its lucky values."""
        readings = {at: each for at, each in readings.items() if each.estimate.defined}
        values, counts = _columns([*readings.values()])
        trend = Trend.of(np.array([*readings]), values, pooled.variance_of_one / counts)
        return cls(title, kind, readings, trend, ideal)

    @classmethod
    def against(
        cls,
        title: str,
        kind: Kind,
        pairs: Mapping[int, tuple[Reading, Reading]],
        pooled: tuple[Reading, Reading],
    ) -> "Series":
        """A group's ratio to a reference, or else its difference, from their `pairs` of figures.

        A ratio of few people runs high, so its trend is that of its first-order expansion.
        """
        (own, sizes), (base, bases) = (
            _columns([each[side] for each in pairs.values()]) for side in (0, 1)
        )
        spreads = [each.variance_of_one for each in pooled]
        if kind == "ratio":
            ratio = pooled[0].estimate.value / pooled[1].estimate.value
            # Both groups together give each period's level, which a small reference would not.
            level = (own * sizes + base * bases) / (ratio * sizes + bases)
            level = level.clip(min=pooled[1].estimate.value / 10)
            values = ratio + (own - ratio * base) / level
            variances = (spreads[0] / sizes + ratio**2 * spreads[1] / bases) / level**2
        else:
            values, variances = own - base, spreads[0] / sizes + spreads[1] / bases
        trend = Trend.of(np.array([*pairs]), values, variances)
        readings = {
            at: Reading(
                _compared(kind, one, other), one.people, one.approximate or other.approximate
            )
            for at, (one, other) in pairs.items()
            if kind != "ratio" or other.estimate.value > 0
        }
        return cls(title, kind, readings, trend, float(kind == "ratio"))

    @property
    def name(self) -> str:
        """With any group."""
        return self.title + f": {self.group}" * bool(self.group)

    @property
    def worsens(self) -> bool:
        """Whether it moves away from its ideal, or through it and well past, beyond chance."""
        if self.trend is None or self.ideal is None or not self.significant:
            return False
        if isinstance(self.ideal, str):
            return (self.trend.slope > 0) == (self.ideal == "low")
        start, end = self.trend.start - self.ideal, self.trend.end - self.ideal
        return abs(end) > abs(start) * (_OVERSHOOT if start * end < 0 else 1)


def tested(series: Sequence[Series]) -> Iterator[Series]:
    """With one chance in 20 of any false trend among them, by Bonferroni's correction."""
    level = LEVEL / max(sum(each.trend is not None for each in series), 1)
    for each in series:
        p_value = math.inf if each.trend is None else each.trend.p_value
        yield replace(each, significant=p_value < level)


def _compared(kind: Kind, own: Reading, base: Reading) -> Estimate:
    if kind != "ratio":
        return difference_of(own.estimate, base.estimate)
    top, bottom = max(own.estimate.value, 0), base.estimate.value
    spreads = (each.variance_of_one / each.people for each in (own, base))
    return Estimate(
        top / bottom, *fieller_interval(top, bottom, next(spreads), next(spreads), 0, Z95)
    )


def _columns(readings: Sequence[Reading]) -> Floats:
    """The values and the counts."""
    return np.array([(each.estimate.value, each.people) for each in readings]).reshape(-1, 2).T
