"""Newton's method with an L2 penalty, for every linear model that is fitted in floating point.

scipy.optimize would add a third of a second of imports to a command, for fits that take a few
steps. The scorecard has its own solver in integers, so that forgetting is exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.learners.losses import Loss

Derivatives = Callable[[Floats], tuple[Floats, Floats]]
"""From coefficients to the negative gradient and the hessian of the loss, without the penalty."""


class NewtonFit(NamedTuple):
    """The `coefficients`, and what was found just before the last step.

    `covariance` is the inverse of the penalised hessian, and `step` the whole Newton step.
    `decrement` is the fall in deviance, or twice that in loss, which the whole step promised.
    """

    coefficients: Floats
    covariance: Floats
    step: Floats
    decrement: float


def newton(
    derivatives: Derivatives,
    start: Floats,
    *,
    step_length: Callable[[Floats], float],
    max_steps: int,
    tolerance: float = 0.0,
    penalty: Floats | float = 0.0,
    damping: Floats | float = 0.0,
) -> NewtonFit:
    """Minimise a loss plus half the sum of `penalty` times each squared coefficient.

    Args:
        derivatives: Of the loss. `linear_model` gives those of a matrix of terms.
        start: The first coefficients.
        step_length: A step that this measures at over 1 is shortened to 1.
        max_steps: The most steps to take, at least 1.
        tolerance: Stop after a step whose decrement is less.
        penalty: For all coefficients, or for each.
        damping: Added to the hessian's diagonal alone, as in Levenberg's method. It shortens the
            steps and does not move the minimum.
    """
    coefficients, diagonal = start, np.eye(len(start)) * (penalty + damping)
    for _ in range(max_steps):
        gradient, hessian = derivatives(coefficients)
        gradient = gradient - penalty * coefficients
        covariance = np.linalg.inv(hessian + diagonal).astype(np.float64, copy=False)
        step = covariance @ gradient
        coefficients = coefficients + step / max(step_length(step), 1)
        if (decrement := float(step @ gradient)) < tolerance:
            break
    return NewtonFit(coefficients, covariance, step, decrement)


def linear_model(
    loss: Loss, terms: Floats, target: Floats, weight: Floats, offset: Floats | float = 0.0
) -> Derivatives:
    """For the raw scores `offset + coefficients @ terms`, with `terms` shaped (terms, rows)."""

    def derivatives(coefficients: Floats) -> tuple[Floats, Floats]:
        prediction = loss.prediction(offset + coefficients @ terms)
        gradient, hessian = loss.gradients(target, weight, prediction).T
        return terms @ gradient, (terms * hessian) @ terms.T

    return derivatives
