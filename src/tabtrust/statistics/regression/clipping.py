"""Choosing the cap on a row's score, and allowing for what it cuts off.

The few longest scores can move an estimate, and are too few to count under noise. So their tail is
fitted where a few hundred rows remain, as a log-normal one that may be as heavy as Pareto's.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.privacy.mechanisms import NoisyCounts

ROUGH_EDGES = 2.0 ** np.arange(-10, 5)
"""Of the count that finds the tail, in units of the last cap."""
TAIL_EDGES = np.array([1, 1.7, 3.2])
"""Of the count that shows its shape, in units of its start."""
PULL_EDGE = 1.25
"""From where, in those units, the directions of the scores are summed."""
_FAR_LEAN, _HEAVY_LEAN = 1.3, 0.25
"""The far tail may lean so many times as much as the near one, and a heavy one by this share."""
_SKEWS, _UNSEEN_SIGMAS, _UNSEEN_LENGTH = (0.9, 1.5), 1.0, 6.0
"""A response as skewed as wages may have rows too few to count, so many times the tail's start."""
_CLEAR_Z = 2.8
_SLOPES, _BENDS = np.geomspace(0.5, 12, 48), np.linspace(0.04, 0.26, 8)
"""The log of the share beyond a length falls by s + bend * s², where s is slope * log length.

The bends span the residuals of public tables, from medical costs to blood pressure.
"""
_GUESSED_FALL, _HEAVY_SLOPE, _SLOPE_STD = 1.35, 1.7, 0.35
"""That s from the guess's top fifth to its top 4%; a slope that is heavy; the spread of its log."""
_LOGS = np.linspace(0, 5.5, 221)
_LEAST_ROWS = 0.3
"""The tail's scatter is taken up to the length that so many rows are expected to pass."""
_HARMLESS_BIAS = 0.3
"""In standard errors. So much costs a 95% interval one point of its coverage."""


def tail_start(noisy: NoisyCounts, rows: float) -> float | None:
    """About the length that so many `rows` pass, in the units of `ROUGH_EDGES`, if that shows."""
    counts = np.where(noisy.counts > _CLEAR_Z * noisy.sigma, noisy.counts, 0)[1:]
    beyond = np.append(counts[::-1].cumsum()[::-1], 0)
    if not beyond[0]:
        return None
    rows = min(rows, beyond[0])
    at = np.flatnonzero(beyond >= rows)[-1]
    after = max(beyond[at + 1], min(noisy.sigma, beyond[at] / 4))
    return float(
        ROUGH_EDGES[at] * 2 ** min(np.log(beyond[at] / rows) / np.log(beyond[at] / after), 1)
    )


@dataclass(frozen=True, eq=False)
class ScoreTail:
    """For each of the `caps`, the `biases` that it may leave in the sum along each coefficient."""

    caps: Floats
    biases: Floats

    @classmethod
    def of(
        cls,
        start: float,
        noisy: NoisyCounts,
        pulls: NoisyCounts,
        usual: float,
        guess: Floats,
        skew: float,
    ) -> "ScoreTail":
        """The posterior mean, given the counts between the `TAIL_EDGES`.

        `pulls` sum the directions of the scores beyond the `PULL_EDGE`. They lean by the `usual`
        share unless they show otherwise. A `guess` with a heavy tail suggests one.
        """
        seen = noisy.counts[1:]
        shares = -np.diff(_survival(np.log(TAIL_EDGES)), append=0)
        rows = (shares @ seen / (shares**2).sum(axis=1)).clip(min=noisy.sigma)
        logs = -((rows[:, None] * shares - seen) ** 2).sum(axis=1) / (2 * noisy.sigma**2)
        near, far = np.quantile(guess, [0.8, 0.96]) + 1e-100
        if (slope := _GUESSED_FALL / max(np.log(far / near), 0.1)) < _HEAVY_SLOPE:
            logs -= np.log(_SLOPES / slope).repeat(_BENDS.size) ** 2 / (2 * _SLOPE_STD**2)
        odds, caps = np.exp(logs - logs.max()), start * np.exp(_LOGS)
        beyond = (odds * rows / odds.sum()) @ _survival(_LOGS)
        pulling = max(np.interp(start * PULL_EDGE, caps, beyond), pulls.sigma)
        leans, noise = (pulls.counts / pulling).clip(-1, 1), (pulls.sigma / pulling) ** 2
        prior = np.maximum(usual**2, leans**2 - 2 * noise)
        gains = prior / (prior + noise)
        leans = np.sqrt(gains * noise + (_FAR_LEAN * gains * leans) ** 2)
        excess, rows = (caps - caps[:, None]).clip(min=0), -np.diff(beyond, append=0)
        cuts, squares = excess @ rows, excess**2 @ (rows * (beyond > _LEAST_ROWS))
        unseen = _UNSEEN_SIGMAS * noisy.sigma * np.interp(skew, _SKEWS, [0, 1])
        cuts = cuts + unseen * (_UNSEEN_LENGTH * start - caps).clip(min=0)
        # The heavier the tail, the less its near end tells of its far one.
        least = _HEAVY_LEAN * np.minimum(cuts / (beyond * caps + 1e-300), 1)
        biases = cuts[:, None] * np.hypot(leans, least[:, None])
        return cls(caps, np.hypot(biases, np.sqrt(squares / leans.size)[:, None]))

    def allowance(self, cap: float, error: Floats) -> Floats:
        """What an interval must add for them, if the sums have that standard `error`."""
        return _harmful(self.biases[np.searchsorted(self.caps[:-1], cap)], error)

    def best_cap(self, sigma: float, sampling: float) -> float:
        """The one with the shortest intervals, for noise of `sigma` caps."""
        errors = np.hypot(sigma * self.caps, sampling)[:, None]
        return float(self.caps[np.hypot(errors, _harmful(self.biases, errors)).mean(1).argmin()])


def _harmful(biases: Floats, errors: Floats) -> Floats:
    return np.asarray(np.maximum(biases**2 - (_HARMLESS_BIAS * errors) ** 2, 0) ** 0.5)


def _survival(logs: Floats) -> Floats:
    """Shaped (shapes, logs)."""
    falls = _SLOPES[:, None, None] * logs
    return np.asarray(np.exp(-falls - _BENDS[:, None] * falls**2).reshape(-1, logs.size))
