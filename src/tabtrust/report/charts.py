"""The kinds of chart that a result can list. They hold figures and names, and no geometry."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Bars:
    """Shares of a whole, with a bar of each series for each label. None is a hidden share."""

    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float | None]]


@dataclass(frozen=True)
class Gauge:
    """A figure between the best and the worst that could be expected of it."""

    label: str
    best: float
    value: float
    worst: float
    format: str = ".1%"


@dataclass(frozen=True)
class Gauges:
    """Each gauge on a track of its own. `ends` says what the best and the worst are."""

    title: str
    gauges: Sequence[Gauge]
    ends: tuple[str, str]


@dataclass(frozen=True)
class Interval:
    """An estimate. A `marked` one is drawn in another shape and colour."""

    label: str
    value: float
    low: float
    high: float
    marked: bool = False


@dataclass(frozen=True)
class Intervals:
    """Estimates on one axis, with a line at the `reference`. Intervals run off it past `most`.

    Without a `format` they are percentages.
    """

    title: str
    intervals: Sequence[Interval]
    reference: float = 0.0
    format: str = ""
    most: float = math.inf


@dataclass(frozen=True)
class ForestRow:
    """For each series, a value with its low and high end, or the words that stand for it."""

    label: str
    estimates: Sequence[tuple[float, float, float] | str]
    marked: bool = False


@dataclass(frozen=True)
class ForestPlot:
    """Estimates of two `series` on one axis. Logarithms are labelled `as_ratios`."""

    title: str
    series: tuple[str, str]
    rows: Sequence[ForestRow]
    as_ratios: bool = False


@dataclass(frozen=True)
class HeatMap:
    """A level, counted from 0, for each pair of labels. The `marked` pairs get a dot."""

    title: str
    labels: Sequence[str]
    levels: Sequence[Sequence[int]]
    legend: Sequence[str]
    marked: frozenset[tuple[int, int]] = frozenset()


@dataclass(frozen=True)
class Point:
    """A height with its interval."""

    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Curves:
    """Shares against `x`, for up to six series. The `diagonal` marks where the two are equal.

    If they are `paired`, there are up to six pairs of a solid and a dashed line in one colour.
    Heights that are no `shares` are amounts.
    """

    title: str
    series: Mapping[str, Sequence[Point]]
    x: str
    y: str
    diagonal: bool = False
    paired: bool = False
    shares: bool = True


@dataclass(frozen=True)
class TimeSeries:
    """Up to six series, whose points' `x` are places among the `periods`.

    A line is drawn across at any `reference`. Without a `format` the figures are percentages.
    """

    title: str
    periods: Sequence[str]
    series: Mapping[str, Sequence[Point]]
    reference: float | None = None
    format: str = ""


Chart = Bars | Gauges | Intervals | ForestPlot | HeatMap | Curves | TimeSeries
