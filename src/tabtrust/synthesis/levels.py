"""Coarser versions of a column, made from its noisy counts."""

import heapq

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.synthesis.one_way import OneWay

_MAX_GROUPS = 4096
"""In a column's finest level, which bounds the time that drawing it takes."""
_LEVEL_SIZES = (2048, 1024, 512, 256, 128, 64, 32, 16, 8, 4, 2)
_MIN_LEVEL_RATIO = 1.2
"""A level that is nearer in size to the finest would only add candidates that score alike."""


def without_rare(one_way: OneWay) -> list[Ints]:
    """One level, as in MST: the cells whose noisy count is under three sigmas are merged."""
    noisy = one_way.found.estimate
    common = (noisy.counts >= 3 * noisy.sigmas) & (one_way.counts > 0)
    rare = ~common & (one_way.counts > 0)
    groups = np.cumsum(common) - 1
    # Cells that are never drawn need no group of their own.
    return [
        np.where(common, groups, common.sum() if rare.any() else groups[one_way.counts.argmax()])
    ]


def nested_levels(counts: Floats, ordered: int, smallest: float) -> list[Ints]:
    """Levels from the finest worth having down to two groups, each about half the one before.

    Starting from one group, the heaviest is split again and again: the first `ordered` cells near
    their median, the others by taking off the commonest. No group falls below `smallest` rows.
    """
    unordered = np.arange(ordered, counts.size)
    order = np.concatenate(
        [np.arange(ordered), unordered[np.argsort(-counts[unordered], kind="stable")]]
    )
    cumulative = np.concatenate([[0], counts[order].cumsum()])
    cuts: list[int] = []
    queue: list[tuple[float, int, int, int]] = []

    def offer(start: int, stop: int) -> None:
        cut = _best_cut(cumulative, start, stop, ordered, smallest)
        if cut is not None:
            lighter = min(cumulative[cut] - cumulative[start], cumulative[stop] - cumulative[cut])
            whole = cumulative[stop] - cumulative[start]
            heapq.heappush(queue, (-(lighter * (whole - lighter) / whole), start, cut, stop))

    offer(0, counts.size)
    while queue and len(cuts) + 1 < _MAX_GROUPS:
        _, start, cut, stop = heapq.heappop(queue)
        cuts.append(cut)
        offer(start, cut)
        offer(cut, stop)
    finest = len(cuts) + 1
    sizes = [
        finest,
        *(size for size in _LEVEL_SIZES if size * _MIN_LEVEL_RATIO < finest),
    ]
    positions = np.argsort(order)
    return [np.searchsorted(np.sort(cuts[: size - 1]), positions, side="right") for size in sizes]


def _best_cut(
    cumulative: Floats, start: int, stop: int, ordered: int, smallest: float
) -> int | None:
    """Where to split the cells from `start` to `stop`. Those before `ordered` have an order."""
    before = cumulative[start + 1 : stop] - cumulative[start]
    lighter = np.minimum(before, cumulative[stop] - cumulative[start] - before)
    possible = lighter >= smallest
    if not possible.any():
        return None
    if start >= ordered:
        return start + 1 + int(possible.argmax())
    # Missing values and labels part from the numbers first, unless they are few.
    if (
        ordered < stop
        and possible[ordered - start - 1]
        and lighter[ordered - start - 1] > 0.2 * lighter.max()
    ):
        return ordered
    return start + 1 + int(lighter.argmax())
