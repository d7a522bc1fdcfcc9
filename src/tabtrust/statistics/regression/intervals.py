"""Intervals for the last Newton step, by simulating all that is uncertain in it.

The information is drawn too, so a direction in which it may be 0 gets a very wide interval, as in
Fieller's method for a ratio.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.statistics.regression.influence import WeightingLosses
from tabtrust.statistics.regression.information import Information
from tabtrust.statistics.regression.result import UNBOUNDED

_DRAWS, _DRAWN_CELLS = 4_000, 4e6
"""Fewer are drawn of a large matrix."""
_TAIL = 0.024
"""On each side. It is under 0.025 to allow for the error of the simulation and of the variances."""
_DRIFT = 0.06
"""Of the information, between the last two steps."""
_BEND = 0.2
"""How fast the likelihood leaves its quadratic, for each unit that a term moves the predictor."""
_MOST_SPAN = 14.0
"""An interval that spans more of the linear predictor, a ratio of a million, tells nothing."""
_UNSETTLED_SIGMAS, _UNSETTLED_SHARE = 10.0, 0.15
"""A last mean score beyond both, of its noise and of one row's score, is far from the optimum.

Fits that settled had up to 3 sigmas or a share of 0.04, and others a share of 0.25 or more.
"""


@dataclass(frozen=True, eq=False)
class Score:
    """The rows' `mean` score `at` some coefficients, with this `noise` in each whitened entry."""

    at: Floats
    mean: Floats
    noise: float


@dataclass(frozen=True, eq=False)
class LastSteps:
    """A Newton step from each of the `scores`, and by coefficient what else is uncertain.

    `sampling` errors are in whitened units, as is the `bias` of the cap. The `weighting` of far
    rows may shift the slopes too. A term moves the linear predictor by about its coefficient times
    its `spread`, or 0 if it is linear.
    """

    information: Information
    scores: Sequence[Score]
    sampling: Floats
    bias: Floats
    weighting: WeightingLosses
    spreads: Floats

    def estimates(self) -> tuple[Floats, Floats, Floats]:
        """The coefficients, and the lower and upper ends of their intervals."""
        own, rng, last = self.information, np.random.default_rng(0), self.scores[-1].at
        weights = np.array([1 / self._variance(each) for each in self.scores])
        weights /= weights.sum()
        start = weights @ [each.at for each in self.scores]
        mean = weights @ [each.mean for each in self.scores]
        noise = np.linalg.norm(weights * [each.noise for each in self.scores])
        inverse = own.whitening @ np.linalg.inv(own.matrix)
        units = np.linalg.norm(inverse, axis=1)
        shift = start - last
        step, count = shift + inverse @ mean, int(min(_DRAWS, _DRAWN_CELLS / last.size**2))
        errors = rng.normal(size=(3, count, last.size))
        scores = np.stack([mean + noise * errors[0], errors[1]], axis=2)
        moves = own.whitening @ np.linalg.solve(own.draws(count, rng), scores)
        shortfalls = np.linalg.norm(self.weighting.shifts * (last + step), axis=1)
        bias = np.hypot(self.bias * units, shortfalls)
        steps = shift + moves[..., 0] + self.sampling * moves[..., 1] + bias * errors[2]
        low, high = np.quantile(steps, [_TAIL, 1 - _TAIL], axis=0)
        low, high = (
            -self._stretched(-np.minimum(low, step)),
            self._stretched(np.maximum(high, step)),
        )
        ends = (last + np.array([low, high])).clip(-UNBOUNDED, UNBOUNDED)
        value = (last + step).clip(*ends)
        ends = self._attenuated(value, ends, inverse @ own.whitening.T)
        ends[:, self.spreads * (ends[1] - ends[0]) > _MOST_SPAN] = [[-UNBOUNDED], [UNBOUNDED]]
        return value, ends[0], ends[1]

    def is_settled(self, rows: float) -> bool:
        """Whether one more step can reach the optimum of so many `rows`."""
        last = self.scores[-1]
        noise, one_row = last.noise * last.mean.size**0.5, np.linalg.norm(self.sampling) * rows**0.5
        most = max(_UNSETTLED_SIGMAS * noise, _UNSETTLED_SHARE * float(one_row))
        return bool(np.linalg.norm(last.mean) <= most)

    def _attenuated(self, value: Floats, ends: Floats, covariance: Floats) -> Floats:
        """Widened for a slope that may be flatter, and for the terms that would make up for it."""
        attenuation = self.weighting.attenuation
        moves = -attenuation * value * covariance / np.diag(covariance)
        np.fill_diagonal(moves, 0)
        sides = np.array([moves.clip(max=0).sum(axis=1), moves.clip(min=0).sum(axis=1)])
        low, high = value + [[-1], [1]] * np.hypot(ends - value, sides)
        flatter = (1 - attenuation) * np.array([low, high])
        ends = np.array([np.minimum(low, flatter[0]), np.maximum(high, flatter[1])])
        return ends.clip(-UNBOUNDED, UNBOUNDED)

    def _variance(self, score: Score) -> float:
        """A long step also has the information's error in it."""
        relative = self.information.variances.mean() + _DRIFT**2
        return float(score.noise**2 + relative * (score.mean @ score.mean))

    def _stretched(self, steps: Floats) -> Floats:
        """Where a likelihood flattens out, as it does when events are few, a step falls short."""
        return np.asarray(steps * (1 + (_BEND * self.spreads * steps.clip(min=0)) ** 2))
