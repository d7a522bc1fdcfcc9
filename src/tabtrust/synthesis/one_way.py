"""The best guess at each column's own distribution, from its noisy counts."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats
from tabtrust.data.column import Column
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.count_estimate import UNSEEN, DomainOrigin, NoisyColumn
from tabtrust.synthesis.shrinkage import shrink, with_thin_runs

_NONEMPTY_Z_THRESHOLD = 3.8
"""Sigmas that a cell must show before any row is given it. One empty cell in 14,000 passes."""
_LOST_Z_THRESHOLD, _VISIBLE_SHARE = 3.0, 0.02
"""The same for a text column's "other", if it seems to hold this share of the rows."""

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

    def with_one_of(self, cells: Flags) -> "OneWay":
        """With rows in the likeliest of some empty `cells`, unless none of them can have any."""
        noisy, column = self.found.estimate, self.column
        cells = cells & (noisy.sigmas < UNSEEN / 2)
        cells[column.other] = False
        cells[column.missing] &= not self.found.required
        if not cells.any():
            return self
        cell = np.flatnonzero(cells)[noisy.counts[cells].argmax()]
        counts, sigmas = self.counts.copy(), self.sigmas.copy()
        counts[cell] = max(noisy.counts[cell], noisy.sigmas[cell] / 4)
        sigmas[cell] = noisy.sigmas[cell]
        return replace(self, counts=counts * self.counts.sum() / counts.sum(), sigmas=sigmas)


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
    if column.notation is None and found.threshold is not None:
        # Discovery has shown each parent to be in use, and so rarer values to exist.
        z_threshold[column.encode(pl.Series(column.parents, dtype=pl.String))] = 1.0
        if column.parents or noisy.counts[column.other] > _VISIBLE_SHARE * noisy.counts.sum():
            z_threshold[column.other] = 1.5 if column.parents else _LOST_Z_THRESHOLD
    counts = np.where(noisy.counts > z_threshold * noisy.sigmas, noisy.counts, 0.0)
    sigmas = noisy.sigmas.copy()
    if found.closed or (found.required and not column.is_text):
        counts[column.other] = 0.0
    if found.required:
        counts[column.missing] = 0.0
    if found.origin is DomainOrigin.DECLARED:
        own = slice(column.other)
        counts[own], sigmas[own] = shrink(noisy[own], smooth=column.ranges > 8)
        if column.ranges and not column.listed:
            counts[own], sigmas[own] = with_thin_runs(noisy[own], counts[own], sigmas[own])
    return counts, sigmas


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
