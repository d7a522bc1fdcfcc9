"""The best guess at each column's own distribution, from its noisy counts."""

from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.synthesis.shrinkage import shrink

_NONEMPTY_Z_THRESHOLD = 3.8
"""Sigmas that a cell must show before any row is given it. One empty cell in 14,000 passes."""

_TAIL_RATIO, _TAIL_RATIO_DECAY = 0.33, 0.8
"""The prior for a thin tail: a range holds this share of the last, and the share falls so."""
_TAIL_RELATIVE_STD = 0.6
"""That prior's standard deviation, as a share of its mean."""
_MAX_SLOPE = 4.0
"""The steepest power of the value that the density within a range may follow."""


@dataclass(frozen=True)
class OneWay:
    """A column with estimated counts and their uncertainty. A count of 0 is never drawn."""

    found: NoisyColumn
    counts: Floats
    sigmas: Floats

    @property
    def column(self) -> Column:
        """The cells that the counts are of."""
        return self.found.column


def estimate_one_way(found: NoisyColumn, total: float) -> OneWay:
    """Shrink the noisy counts to non-negative ones that add up to `total`."""
    column = found.column
    counts, sigmas = np.zeros((2, column.size)) if found.is_blank else _denoised(found)
    if not counts.any():
        counts[column.missing if found.is_blank or not column.other else slice(column.other)] = 1.0
    sigmas = np.where(counts > 0, sigmas, 0.0)
    if isinstance(column.notation, Numbers) and (column.low < column.high).any():
        found = replace(found, column=replace(column, slopes=_slopes(column, counts)))
    return OneWay(found, _with_total(counts, sigmas, max(total, 1.0)), sigmas)


def _denoised(found: NoisyColumn) -> tuple[Floats, Floats]:
    column, noisy = found.column, found.estimate
    # A range lies between values that are known to exist, so its threshold is lower.
    z_threshold = np.where(np.arange(column.size) < column.ranges, 1.0, _NONEMPTY_Z_THRESHOLD)
    counts = np.where(noisy.counts > z_threshold * noisy.sigmas, noisy.counts, 0.0)
    sigmas = noisy.sigmas.copy()
    if found.closed or (found.required and not column.is_text):
        counts[column.other] = 0.0
    if found.required:
        counts[column.missing] = 0.0
    if found.origin is DomainOrigin.DECLARED:
        own = slice(column.other)
        counts[own], sigmas[own] = shrink(noisy[own], smooth=column.ranges > 8)
    elif found.origin is DomainOrigin.PARTLY_DECLARED:
        _thin_tails(column, noisy, counts, sigmas)
    return counts, sigmas


def _thin_tails(column: Column, noisy: CountEstimate, counts: Floats, sigmas: Floats) -> None:
    """Beyond the last clear range, expect each to hold a fraction of the one before, in place.

    Those ranges run to the declared bounds, where a few false rows would swamp the mean.
    """
    clear = (noisy.counts > _NONEMPTY_Z_THRESHOLD * noisy.sigmas)[: column.ranges]
    wide = column.low < column.high
    edges = np.flatnonzero(clear & wide if (clear & wide).any() else clear)
    if not edges.size:
        return
    for edge, way, end in ((edges[0], -1, -1), (edges[-1], 1, column.ranges)):
        expected, ratio = noisy.counts[edge], _TAIL_RATIO
        for cell in range(edge + way, end, way):
            count, sigma = noisy.counts[cell], noisy.sigmas[cell]
            if not wide[cell]:
                counts[cell] = count if count > _NONEMPTY_Z_THRESHOLD * sigma else 0.0
                continue
            expected, ratio = expected * ratio, ratio * _TAIL_RATIO_DECAY
            gain = 1 / (1 + (sigma / max(_TAIL_RELATIVE_STD * expected, 1e-9)) ** 2)
            expected = max(expected + gain * (count - expected), 0.0)
            counts[cell], sigmas[cell] = expected, sigma * gain**0.5


def _slopes(column: Column, counts: Floats) -> tuple[float, ...]:
    """How the density falls or rises across each wide range, judged from its neighbours.

    A range is only wide where rows are thin. Filling it evenly would overstate a skewed mean.
    """
    assert column.notation is not None
    slopes = np.zeros(column.ranges)
    for near, far in ((column.low, column.high), (-column.high, -column.low)):
        cells = np.flatnonzero((near > 0) & (near < far) & (far / 12 <= near))
        if cells.size > 1:
            width = (far - near)[cells] + column.notation.grid.step
            density = np.log(counts[cells] + 1e-4 * counts.sum()) - np.log(width)
            spacing = np.gradient(np.log(near[cells]) + np.log(far[cells])) / 2
            steep = np.gradient(density) / np.where(spacing == 0, np.inf, spacing)
            slopes[cells] = np.where(far[cells] / 1.2 > near[cells], steep, 0.0)
    return tuple(slopes.clip(-_MAX_SLOPE, _MAX_SLOPE).round(2).tolist())


def _with_total(counts: Floats, sigmas: Floats, total: float) -> Floats:
    """Share the gap out by uncertainty, without emptying any cell."""
    if sigmas.any():
        moved = counts + (total - counts.sum()) * sigmas**2 / (sigmas @ sigmas)
        counts = np.clip(moved, counts / 4, counts * 4)
    scaled: Floats = counts * total / counts.sum()
    return scaled
