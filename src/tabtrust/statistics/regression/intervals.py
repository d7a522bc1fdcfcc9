"""Intervals for the last Newton step, by simulating all that is uncertain in it.

The information is drawn too, so a direction in which it may be 0 gets a very wide interval, as in
Fieller's method for a ratio.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.statistics.regression.information import Information
from tabtrust.statistics.regression.result import UNBOUNDED

_DRAWS, _DRAWN_CELLS = 4_000, 4e6
"""Fewer are drawn of a large matrix."""
_TAIL = 0.022
"""On each side. It is under 0.025 to allow for the error of the simulation and of the variances."""
_BEND = 0.35
"""How fast the likelihood leaves its quadratic, for each unit that a term moves the predictor."""


@dataclass(frozen=True, eq=False)
class LastStep:
    """From the `start`, by a mean `score` in whitened units that has this `noise` in each entry.

    Each coefficient's `sampling` error is in the same units. A term moves the linear predictor by
    about its coefficient times its `spread`, which is 0 in a linear model.
    """

    start: Floats
    information: Information
    score: Floats
    noise: float
    sampling: Floats
    spreads: Floats

    def estimates(self) -> tuple[Floats, Floats, Floats]:
        """The coefficients, and the lower and upper ends of their intervals."""
        size, own, rng = self.start.size, self.information, np.random.default_rng(0)
        count = int(min(_DRAWS, _DRAWN_CELLS / size**2))
        errors = rng.normal(size=(count, size, 2))
        scores = np.stack([self.score + self.noise * errors[..., 0], errors[..., 1]], axis=2)
        moves = own.whitening @ np.linalg.solve(own.draws(count, rng), scores)
        steps = moves[..., 0] + self.sampling * moves[..., 1]
        step = own.whitening @ np.linalg.solve(own.matrix, self.score)
        low, high = np.quantile(steps, [_TAIL, 1 - _TAIL], axis=0)
        low, high = (
            -self._stretched(-np.minimum(low, step)),
            self._stretched(np.maximum(high, step)),
        )
        ends = (self.start + np.array([low, high])).clip(-UNBOUNDED, UNBOUNDED)
        return self.start + step, ends[0], ends[1]

    def _stretched(self, steps: Floats) -> Floats:
        """Where a likelihood flattens out, as it does when events are few, a step falls short."""
        bends = (_BEND * self.spreads * steps).clip(1e-9, 1)
        with np.errstate(divide="ignore"):
            return np.asarray(steps * -np.log1p(-bends) / bends)
