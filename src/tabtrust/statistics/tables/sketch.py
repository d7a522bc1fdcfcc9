"""A rough picture of a column's numbers, made from noisy counts."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats

# These were set on resamples of public tables.
_TAIL_SIGMAS, _MIN_TAIL_ROWS = 8, 20
"""A tail starts where so many times the histogram's noise of rows lie beyond, or so many rows."""
SPIKE_SHARE = 1 / 3
"""The numbers beside one that holds more of the rows than this are no continuation of it."""
_LIGHT_INDEX, _HEAVY_INDEX, _HEAVIEST = 0.25, 0.5, 1.3
"""A tail's heaviness is 0 and 1 at these extreme value indices, and stops at the last."""
_EVEN_REACH, _SKEWED_REACH = 2.6, 3.6
"""Skew is 0 and 1 where numbers are last seen at so many medians. Ages reach 2.4, and wages 4."""


@dataclass(frozen=True, eq=False)
class Sketch:
    """Ascending `points` that stand for a column's numbers, with the noisy `rows` at each."""

    points: Floats
    rows: Floats

    def mirrored(self) -> "Sketch":
        """That of the numbers' negatives."""
        return Sketch(0.0 - self.points[::-1], self.rows[::-1])

    def trusted(self, sigma: float) -> "Sketch":
        """Only the commonest number, if the others are too few to place with this noise."""
        at = int(self.rows.argmax())
        others = self.rows.sum() - self.rows[at]
        is_lone = self.rows[at] > SPIKE_SHARE * self.rows.sum() and others < 2 * tail_rows(sigma)
        return Sketch(self.points[[at]], self.rows[[at]]) if is_lone else self

    def last_seen(self, sigma: float, times: float = 1.0) -> float:
        """The number beyond which counts with this noise can just show rows, or `times` as many."""
        rows = times * min(tail_rows(sigma), self.rows.sum() / 4) / 2
        at = int(np.searchsorted(self.rows[::-1].cumsum(), rows))
        return float(self.points[::-1][min(at, self.points.size - 1)])

    def heaviness(self, sigma: float) -> float:
        """From 0 up, by how fast the numbers grow where they are last seen."""
        # Numbers on both sides of 0 are measured from near their other end.
        tenth = int(np.searchsorted(self.rows.cumsum(), self.rows.sum() / 10))
        origin = min(float(self.points[min(tenth, self.points.size - 1)]), 0.0)
        outer, indices = self.last_seen(sigma) - origin, [0.0]
        for times in (4, 16):
            if outer > 0 and (times == 4 or times * tail_rows(sigma) < self.rows.sum()):
                inner = self.last_seen(sigma, times) - origin
                indices.append(np.log(outer / inner) / np.log(times) if inner > 0 else np.inf)
        heaviness = (max(indices) - _LIGHT_INDEX) / (_HEAVY_INDEX - _LIGHT_INDEX)
        return float(np.clip(heaviness, 0, _HEAVIEST))

    def skew(self, sigma: float) -> float:
        """From 0 to 1, by how far beyond the median the numbers are last seen."""
        origin = min(-self.mirrored().last_seen(sigma), 0.0)
        half = int(np.searchsorted(self.rows.cumsum(), self.rows.sum() / 2))
        median, outer = float(self.points[half]) - origin, self.last_seen(sigma) - origin
        if median <= 0:
            return float(outer > 0)
        return float(np.interp(outer / median, (_EVEN_REACH, _SKEWED_REACH), (0, 1)))


def tail_rows(sigma: float) -> float:
    """The rows that a tail needs, to be fitted to counts with this noise."""
    return max(_TAIL_SIGMAS * sigma, _MIN_TAIL_ROWS)
