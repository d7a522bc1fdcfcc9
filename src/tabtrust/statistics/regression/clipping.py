"""Choosing the cap on a row's score, from a noisy histogram of how far the rows reach."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.privacy.mechanisms import NoisyCounts

_RATIO, _BELOW, _ABOVE = 2**0.5, 14, 16
"""From one range of the histogram to the next, and the ranges on each side of the last cap."""
_CLEAR_Z, _NEXT_Z = 4.5, 2.0
"""Sigmas that show a range to hold rows, and fewer for the range after such."""
_DECAYS, _USUAL_DECAY = (0.12, 0.55), 0.35
"""Bounds on the share of a range's rows that the next has, beyond those that were seen."""
_FREE_VARIANCE = 0.2
"""The cap is raised in any case until its noise adds this share to the sampling variance."""


def edges_around(cap: float) -> Floats:
    """Between the ranges."""
    return cap * _RATIO ** np.arange(-_BELOW, _ABOVE)


@dataclass(frozen=True, eq=False)
class Reaches:
    """The `weights` of the rows that reach about each of those `lengths`."""

    lengths: Floats
    weights: Floats

    @classmethod
    def of(cls, edges: Floats, noisy: NoisyCounts) -> "Reaches | None":
        """The tail is carried on as it seems to decay. None if noise drowns every range."""
        scores, counts = noisy.counts / noisy.sigma, noisy.counts.clip(min=0)
        pooled = np.convolve(scores, np.ones(3), "same") / 3**0.5
        clear = np.flatnonzero((scores > _CLEAR_Z) | ((pooled > _CLEAR_Z) & (scores > _NEXT_Z)))
        if not clear.size:
            return None
        last = clear[-1]
        while last + 1 < scores.size and scores[last + 1] > _NEXT_Z:
            last += 1
        beyond = counts[last + 1 : last + 3].sum() + noisy.sigma / 2
        decay = (counts[last] + beyond) / (counts[max(last - 1, 0) : last + 1].sum() + beyond)
        decay = np.clip(min(decay, beyond / (counts[last] + beyond)), *_DECAYS)
        counts[last + 1 :] = counts[last] * decay ** np.arange(1, counts.size - last)
        return cls(np.append(edges, edges[-1] * _RATIO) / _RATIO**0.5, counts)

    def cut_off(self, cap: float) -> float:
        """The sum of the lengths that scores would lose."""
        return float(self.weights @ (self.lengths * _RATIO**0.25 - cap).clip(min=0))

    def best_cap(self, sigma: float, bias: float, size: int) -> float:
        """For noise of `sigma` caps. That `bias` share of what is cut off may go any one way."""
        caps = np.geomspace(self.lengths[0], self.lengths[-1], 8 * self.lengths.size)
        errors = [np.hypot(sigma * cap, bias * self.cut_off(cap)) for cap in caps]
        best = caps[np.argmin(errors)]
        variance = self.weights @ np.minimum(self.lengths, best) ** 2 / size
        return float(max(best, (_FREE_VARIANCE * variance) ** 0.5 / sigma))
