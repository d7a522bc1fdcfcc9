"""A figure of a dossier, and how the worst is picked among those of several groups."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tabtrust.aggregates.proportions import Estimate


@dataclass(frozen=True)
class Figure:
    """The worst `value` that may be shown, and `where` it is.

    Where hidden people move it, the true value is within the `bounds`, whose worse end is that of
    the `undetermined_group`. `lacks` says why the figure is not whole, and `fault` why it misses
    any threshold. `interval` is that of the worst group, and `span` allows for another group being
    the worst in another sample. A `remark` qualifies the figure without deciding anything.
    """

    value: float | None = None
    interval: tuple[float, float] | None = None
    where: str = ""
    bounds: tuple[float, float] | None = None
    left_out: int = 0
    lacks: str = ""
    fault: str = ""
    span: tuple[float, float] | None = None
    undetermined_group: str = ""
    remark: str = ""

    @property
    def exists(self) -> bool:
        """Whether anything was measured."""
        return self.value is not None or self.bounds is not None


class GroupFigure(NamedTuple):
    """One group's figure. It is `stable` if another sample would have enough of the group too."""

    estimate: Estimate
    where: str
    bounds: tuple[float, float] | None = None
    stable: bool = True


def stable_size(least: int) -> int:
    """The size from which a group would have `least` people in another sample too.

    The roots of two Poisson counts differ by more than 2 once in 400 times.
    """
    return math.ceil((math.sqrt(least) + 2) ** 2)


def worst(candidates: Iterable[GroupFigure], pick: Callable[..., Any]) -> Figure:
    """A candidate with `bounds` and no estimate is of a small cell."""
    candidates = [each for each in candidates if each.estimate.defined or each.bounds]
    ends = [each.bounds or (each.estimate.value,) * 2 for each in candidates]
    bounds = None
    if any(each.bounds for each in candidates):
        bounds = pick(low for low, _ in ends), pick(high for _, high in ends)
    if not (shown := [each for each in candidates if each.estimate.defined]):
        return Figure(bounds=bounds)
    estimate, where, own, _ = pick(shown, key=lambda each: each.estimate.value)
    if own is None and bounds and not bounds[0] <= estimate.value <= bounds[1]:
        return Figure(bounds=bounds)
    interval = (estimate.low, estimate.high) if estimate.low <= estimate.high else None
    bounds = None if bounds == (estimate.value,) * 2 else bounds
    worst_end = pick(zip(map(pick, ends), (each.where for each in candidates), strict=True))
    span = interval and _span(shown, pick)
    named = worst_end[1] * any(each.where == worst_end[1] for each in shown)
    return Figure(estimate.value, interval, where, bounds, span=span, undetermined_group=named)


def _span(shown: Sequence[GroupFigure], pick: Callable[..., Any]) -> tuple[float, float]:
    """Any group may be the worst. One that another sample may leave out cannot keep it so."""
    bounded = [each for each in shown if each.estimate.low <= each.estimate.high]
    every, stable = (
        [each.estimate for each in bounded],
        [each.estimate for each in bounded if each.stable],
    )
    if pick is min:
        return min(each.low for each in every), min(
            (each.high for each in stable), default=math.inf
        )
    return max((each.low for each in stable), default=-math.inf), max(each.high for each in every)
