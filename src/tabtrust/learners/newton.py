"""Newton's method with an L2 penalty, for every linear model that is fitted in floating point.

scipy.optimize would add a third of a second of imports to a command, for fits that take a few
steps. The scorecard has its own solver in integers, so that forgetting is exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.learners.losses import Loss

Derivatives = Callable[[Floats], tuple[Floats, Floats]]
"""From coefficients to the negative gradient and the hessian of the loss, without the penalty."""

# These were chosen by hand, for coefficients of about 1 at most.
_FIRST_VARIANCE, _LEAST_VARIANCE, _FREE_VARIANCE = 0.1, 1e-6, 1e3
_PRIOR_UPDATES, _STEPS_AN_UPDATE, _CLOSE_ENOUGH = 5, 20, 0.5
_MOST_HALVINGS = 20
_DEGREES = 3
"""The degrees of freedom of the priors' tails."""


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
    step_length: Callable[[Floats], float] = lambda _: 1.0,
    objective: Callable[[Floats], float] | None = None,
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
        objective: The loss without the penalty. If it is given, a step is halved until it helps.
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
        taken = step / max(step_length(step), 1)
        if objective is not None:
            taken = _backtracked(objective, penalty, coefficients, taken)
        coefficients = coefficients + taken
        if (decrement := float(step @ gradient)) < tolerance:
            break
    return NewtonFit(coefficients, covariance, step, decrement)


def _backtracked(
    objective: Callable[[Floats], float], penalty: Floats | float, start: Floats, step: Floats
) -> Floats:
    def penalised(coefficients: Floats) -> float:
        return objective(coefficients) + float((penalty * coefficients) @ coefficients) / 2

    before = penalised(start)
    shorter = (step / 2**halvings for halvings in range(_MOST_HALVINGS))
    return next((each for each in shorter if penalised(start + each) <= before), 0 * step)


def shrunk_newton(
    objective: Callable[[Floats], float], derivatives: Derivatives, start: Floats, kinds: Ints
) -> Floats:
    """Minimise a negative log likelihood under normal priors whose variances are fitted too.

    Coefficients of one of the `kinds` share a variance, which is found by MacKay's (1992) update.
    Kind 0 is free. The priors have heavy tails, so one that stands out keeps most of its size.
    """
    coefficients, variances = start, np.where(kinds, _FIRST_VARIANCE, _FREE_VARIANCE)
    for _ in range(_PRIOR_UPDATES):
        fit = newton(
            derivatives,
            coefficients,
            objective=objective,
            max_steps=_STEPS_AN_UPDATE,
            tolerance=_CLOSE_ENOUGH,
            penalty=1 / variances,
        )
        coefficients = fit.coefficients
        determined = (1 - np.diag(fit.covariance) / variances).clip(min=0)
        shared = sums_by(kinds, coefficients**2) / sums_by(kinds, determined).clip(min=1e-9)
        own = (_DEGREES * shared[kinds] + coefficients**2) / (_DEGREES + determined)
        variances = np.where(kinds, own.clip(_LEAST_VARIANCE, _FREE_VARIANCE), _FREE_VARIANCE)
    return coefficients


def linear_model(
    loss: Loss, terms: Floats, target: Floats, weight: Floats, offset: Floats | float = 0.0
) -> Derivatives:
    """For the raw scores `offset + coefficients @ terms`, with `terms` shaped (terms, rows)."""

    def derivatives(coefficients: Floats) -> tuple[Floats, Floats]:
        prediction = loss.prediction(offset + coefficients @ terms)
        gradient, hessian = loss.gradients(target, weight, prediction).T
        return terms @ gradient, (terms * hessian) @ terms.T

    return derivatives
