"""The cap at one end of a column's numbers, from a noisy histogram of that tail.

No private count can rule out a few rows that lie very far out. So the tail is fitted, and what a
cap cuts off is a cautious reading of that fit. A lower tail is the upper tail of the negatives.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.tails import Tail, TailCounts, TailPrior
from tabtrust.statistics.tables.sketch import SPIKE_SHARE, Sketch, tail_rows

# These were set on resamples of public tables.
_LADDER = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 32, 64, 256, 4096])
"""Where a tail's bins start, in its typical distances. The last bin is open."""
_LEAST_TYPICAL = 1 / 256
"""Of the way from the median to the edge. A top code's crowd would shrink the bins to nothing."""
_BLIND_LADDER = np.append(0, 2.0 ** np.arange(-10, 41))
"""The same in plain units, for a column in which no two numbers have been seen."""
_CLEAR_Z_THRESHOLD = 4.0
"""Sigmas at which a bin surely holds rows, whatever the fit says. Noise gives it once in 30,000."""
_FLAG_Z_THRESHOLD = 3.2
"""The same for the one bin that holds the rare half of 0 and 1: once in 1,500."""
_CAUTION = 0.9
"""The chance, by the fit, that no more is cut off than is allowed for."""
_CAPPED_SIGMAS = 1.5
"""Raising a cap adds noise and cuts off less. It stops when so many sigmas of rows are beyond."""
_EMPTY_PRIOR, _EMPTY_BEYOND_DECLARED = 0.5, 0.99
_DECLARED_CAUTION = 1.5
"""A declared cap may cut off most of a sum, and then the curves' misfit outweighs the noise."""
_STRAY_ROWS = 0.05
"""A tail ends where so many rows are expected beyond."""
_POINTS_IN_A_BIN = 8
_HEAVY_STRETCH, _HEAVY_HIDDEN_SIGMAS = 1.3, 4.5
"""A heavy tail's cap is multiplied by the first. So many sigmas of rows may be at twice that."""
_SKEWED_HIDDEN_SHARE = 0.01
"""No more of the rows are taken to hide beyond a tail that is skewed but does not seem heavy."""
_HINT_Z_THRESHOLD, _HINTED_BINS = 2.4, 12
"""In a heavy tail's first bins, even so doubtful a count is allowed for."""


@dataclass(frozen=True)
class Cap:
    """Numbers are moved in to `at`. That may take up to `cut_off` from their sum's size.

    No number is expected beyond the `limit`.
    """

    at: float
    cut_off: float
    limit: float
    is_declared: bool = False

    def mirrored(self) -> "Cap":
        """That of the numbers' negatives."""
        return replace(self, at=0.0 - self.at, limit=0.0 - self.limit)


@dataclass(frozen=True, eq=False)
class TailBins:
    """Bins for the numbers above an `edge`, which are about a `typical` distance away, if known.

    `density` is the rows per unit just under the edge, if the tail continues those.
    """

    edge: float
    typical: float | None
    density: float | None = None
    is_declared: bool = False

    @classmethod
    def of(cls, sketch: Sketch, declared: float | None, sigma: float) -> "TailBins":
        """For counts with noise `sigma`. They start at a `declared` maximum, if there is one."""
        points, rows = sketch.points, sketch.rows
        if declared is not None:
            return cls(declared, max(declared - points[0], 0) / 4 or None, is_declared=True)
        if points.size == 1 or not rows.any():
            return cls(float(points[-1]), None)
        beyond = np.append(rows[:0:-1].cumsum()[::-1], 0)
        wanted, mode = min(tail_rows(sigma), rows.sum() / 2), int(rows.argmax())
        is_detached = rows[mode] > SPIKE_SHARE * rows.sum() and beyond[mode] < 2 * wanted
        at = mode if is_detached else int(np.argmax(beyond <= wanted))
        inner = min(int(np.argmax(beyond <= beyond[at] + wanted)), at - 1)
        middle = int(np.argmax(beyond <= beyond[at] / 2))
        if is_detached or inner < 0:
            return cls(float(points[at]), float(points[middle] - points[at]) or None)
        width = float(points[at] - points[inner])
        density = max(float(beyond[inner] - beyond[at]), 1.0) / width
        least = _LEAST_TYPICAL * float(points[at] - points[np.argmax(beyond <= rows.sum() / 2)])
        typical = max(float(points[middle] - points[at]) or width, least)
        return cls(float(points[at]), typical, density)

    @property
    def starts(self) -> Floats:
        """Each bin's distance from the edge."""
        return _BLIND_LADDER if self.typical is None else self.typical * _LADDER

    def of_numbers(self, numbers: Floats) -> Ints:
        """From 1 for the first bin, or 0 for a number that is not in the tail."""
        return np.searchsorted(self.starts, numbers - self.edge, side="left")


@dataclass(frozen=True, eq=False)
class CountedTail:
    """The noisy `counts` of some `bins`. No number is expected above the `bound`."""

    bins: TailBins
    counts: CountEstimate
    bound: float = np.inf

    @property
    def is_endless(self) -> bool:
        """Whether some rows surely lie beyond all bins that have an end."""
        return bool(self.counts.scores[-1] > _CLEAR_Z_THRESHOLD)

    def passes(self, point: float) -> bool:
        """Whether some rows surely lie above the point."""
        beyond = self.counts[np.flatnonzero(self.bins.edge + self.bins.starts >= point)]
        runs = (np.convolve(np.append(beyond.scores, 0), np.ones(n)) / n**0.5 for n in (1, 3, 6))
        return any(each.max() > _CLEAR_Z_THRESHOLD for each in runs)

    def shows_one_step(self) -> bool:
        """Whether there seem to be rows a distance of 1 away, and none that are surely farther."""
        at = int(np.searchsorted(self.bins.starts, 1.0)) - 1
        is_seen = self.bins.typical is None and self.counts.scores[at] > _FLAG_Z_THRESHOLD
        return bool(is_seen and not self.passes(self.bins.edge + 1))

    def guessed_cap(self, cap: Cap, reach: float) -> Cap:
        """If too few rows show this tail's scale, it is taken to `reach` as far as the other."""
        if self._fit is not None or self._room <= 0:
            return cap
        reach, rows = min(reach, self._room), tail_rows(float(self.counts.sigmas[0]))
        return Cap(cap.at, rows * reach / 3, cap.at + reach)

    def sketch(self) -> Sketch:
        """By the counts where those are clear, and otherwise by the fit."""
        if self._fit is None:
            return Sketch(np.zeros(0), np.zeros(0))
        ends = np.append(self.bins.starts, 2 * self.bins.starts[-1]).clip(max=self._room)
        fitted = (1 - self._fit.empty) * self._fit.counts(ends).counts
        rows = np.where(self.counts.scores > _CLEAR_Z_THRESHOLD, self.counts.counts, fitted)
        along = np.arange(1, _POINTS_IN_A_BIN + 1) / _POINTS_IN_A_BIN
        kept = (rows >= 1) & (np.diff(ends) > 0)
        distances = ends[:-1][kept, None] + np.outer(np.diff(ends)[kept], along)
        return Sketch(
            self.bins.edge + distances.ravel(), rows[kept].repeat(along.size) / along.size
        )

    def cap(self, noise: float, sketch: Sketch | None) -> Cap:
        """For sums whose `noise` is that of so many rows at the cap.

        A heavy tail has lumps that no smooth fit foresees, and they can carry half of a sum. A
        skewed one can seem to end at a top code, and run on too thinly for any count to show. The
        `sketch` tells of both. With none, the fit is believed.
        """
        cap, bins = self._fitted_cap(noise), self.bins
        if bins.is_declared:
            return replace(cap, cut_off=_DECLARED_CAUTION * cap.cut_off)
        if self._fit is None or sketch is None or cap.at <= 0:
            return cap
        sigma = float(self.counts.sigmas[0])
        heaviness, at = sketch.heaviness(sigma), cap.at
        if heaviness:
            at = max(at, (1 + heaviness / 2) * sketch.last_seen(sigma)) * _HEAVY_STRETCH**heaviness
        hidden = _HEAVY_HIDDEN_SIGMAS * sigma
        thin = sketch.skew(sigma) * min(hidden, _SKEWED_HIDDEN_SHARE * float(sketch.rows.sum()))
        if not heaviness and not thin:
            return cap
        hints = np.where(self.counts.scores > _HINT_Z_THRESHOLD, self.counts.counts, 0)[:-1]
        hinted = (hints * (bins.edge + bins.starts[1:] - at).clip(min=0))[:_HINTED_BINS].sum()
        cut_off = max(cap.cut_off, heaviness * max(hidden * at, hinted), thin * at)
        return Cap(at, cut_off, max(cap.limit, at + cut_off / 10))

    def _fitted_cap(self, noise: float) -> Cap:
        bins, fit = self.bins, self._fit
        if fit is None:
            return Cap(bins.edge, 0.0, bins.edge, bins.is_declared)
        # A fit can miss a lump far out, such as a top code.
        ends = np.append(bins.starts[1:], 2 * bins.starts[-1])
        seen = min(ends[self.counts.scores > _CLEAR_Z_THRESHOLD].max(initial=0), self._room)
        tried = np.append([0, seen], self._typical * 2 ** np.arange(-6, 24, 0.25))
        tried = np.unique(tried.clip(max=self._room))
        cut_off = np.array([fit.quantile(each, _CAUTION) for each in fit.excess_beyond(tried).T])
        cost = np.where(tried >= seen, _CAPPED_SIGMAS * noise * tried + cut_off, np.inf)
        at = 0 if bins.is_declared else int(cost.argmin())
        # The slope of what is cut off is the number of rows beyond.
        strays = tried[1:][-np.diff(cut_off) > _STRAY_ROWS * np.diff(tried)]
        limit = strays.max(initial=max(tried[at], seen))
        return Cap(bins.edge + tried[at], float(cut_off[at]), bins.edge + limit, bins.is_declared)

    @property
    def _room(self) -> float:
        return self.bound - self.bins.edge

    @property
    def _typical(self) -> float:
        fullest = int(np.convolve(self.counts.counts, np.ones(3), "same").argmax())
        return self.bins.typical or float(self.bins.starts[max(fullest, 1)])

    @cached_property
    def _fit(self) -> Tail | None:
        bins = self.bins
        is_detached = bins.density is None and not bins.is_declared
        if self._room <= 0 or (is_detached and not self.passes(bins.edge)):
            return None
        empty = _EMPTY_BEYOND_DECLARED if bins.is_declared else _EMPTY_PRIOR
        seen = TailCounts(bins.starts, np.append(bins.starts[1:], np.inf), self.counts)
        prior = TailPrior(self._typical, self._room, empty, bins.density)
        return Tail.fit(seen, self.counts.total(), prior)
