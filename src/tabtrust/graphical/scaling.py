"""One step of iterative scaling, with a heavy-tailed prior on the log-weights."""

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.kernels import kernel

_EMPTYING_TAIL, _FILLING_TAIL = 0.5, 0.15
"""What the square of a log-weight below 0, and above it, adds to the prior's variance.

Tables have more cells that are empty than crowded. These were fitted on public tables.
"""


@kernel
def solve(
    counts: Floats, target: Floats, sigmas: Floats, prior_std: float, most: float, logs: Floats
) -> float:
    """Update `logs` by x, within `most` of 0, and overwrite the model's `counts` with e^x.

    With model count m, target y and log-weight t, x solves m e^x + penalty (t + x) = y. The
    penalty is the prior's pull: it is large where m is small beside the noise. The prior's variance
    grows with the square of t, as Student's does, so the pull fades once a cell is plainly far off.

    Returns the mean of the log-weights, each weighed by its penalty.
    """
    pull = penalties = 0.0
    for cell in range(counts.size):
        count, weight, step = counts[cell], logs[cell], 0.0
        if count > 0:
            sigma = max(sigmas[cell], 1e-5)
            variance = prior_std**2 + (_EMPTYING_TAIL if weight < 0 else _FILLING_TAIL) * weight**2
            penalty = sigma**2 / (variance * (count + sigma / 2))
            goal = target[cell] - penalty * weight
            # The left side is convex, so Newton's method falls straight to the root from above.
            step = np.log(goal / count) if goal > count else 0.0
            moved = max(goal, count)
            for _ in range(40):
                change = (moved + penalty * step - goal) / (moved + penalty)
                step -= change
                if change < 1e-3:
                    break
                moved = count * np.exp(step)
            step = min(max(weight + step, -most), most) - weight
            pull, penalties = pull + penalty * (weight + step), penalties + penalty
        logs[cell] += step
        counts[cell] = np.exp(step)
    return pull / penalties if penalties else 0.0
