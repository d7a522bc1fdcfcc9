"""What a learner minimises. Newton's method and the booster take any `Loss`.

A model's raw score is what its terms or trees add up to: log odds, or an amount.
"""

import math
from typing import Protocol

import numpy as np

from tabtrust.aggregates.metrics import log_losses
from tabtrust.arrays import Floats
from tabtrust.kernels import kernel

_MAX_EXPONENT = 30
"""Keeps the odds finite, and a probability about 1e-13 away from 0 and 1."""


class Loss(Protocol):
    """A loss with two derivatives in the raw score.

    Derivatives are taken from a prediction. If the loss is `multiplicative`, that is the
    exponential of the raw score: a booster then multiplies it by a factor for each leaf, and takes
    no exponential for each row. Otherwise it is the raw score itself.
    """

    multiplicative: bool
    max_leaf_value: float
    """The most that one tree may add to a raw score, before the learning rate."""

    def __call__(self, target: Floats, raw: Floats) -> Floats:
        """Each row's loss."""

    def prediction(self, raw: Floats) -> Floats:
        """A new array with the predictions for these raw scores."""

    def gradients(self, target: Floats, weight: Floats, prediction: Floats) -> Floats:
        """Shaped (rows, 2): the negative gradient and the hessian, each times the row's weight."""


class LogisticLoss:
    """The log loss of a target from 0 to 1. Predictions are odds."""

    multiplicative = True
    # The hessian vanishes where a score is nearly certain, so a Newton step there has no bound.
    max_leaf_value = 4.0

    def __call__(self, target: Floats, raw: Floats) -> Floats:
        return log_losses(target, raw)

    def prediction(self, raw: Floats) -> Floats:
        return _bounded_exp(raw)

    def gradients(self, target: Floats, weight: Floats, prediction: Floats) -> Floats:
        gradients = np.empty((len(target), 2))
        _logistic_gradients(target, weight, prediction, gradients)
        return gradients


class SquaredError:
    """Half the squared error of an amount."""

    multiplicative = False
    max_leaf_value = math.inf

    def __call__(self, target: Floats, raw: Floats) -> Floats:
        return (target - raw) ** 2 / 2

    def prediction(self, raw: Floats) -> Floats:
        return raw.copy()

    def gradients(self, target: Floats, weight: Floats, prediction: Floats) -> Floats:
        gradients = np.empty((len(target), 2))
        _amount_gradients(target, weight, prediction, False, gradients)
        return gradients


class PoissonLoss:
    """Half the Poisson deviance of an amount that is never negative, whole or not.

    Its minimum is at the mean, whatever the amount's distribution. Predictions are amounts.
    """

    multiplicative = True
    # One huge amount among small predictions would have a Newton step overshoot without bound.
    max_leaf_value = 1.5

    def __call__(self, target: Floats, raw: Floats) -> Floats:
        logs = np.log(np.where(target > 0, target, 1))
        return self.prediction(raw) - target + target * (logs - raw)

    def prediction(self, raw: Floats) -> Floats:
        return _bounded_exp(raw)

    def gradients(self, target: Floats, weight: Floats, prediction: Floats) -> Floats:
        gradients = np.empty((len(target), 2))
        _amount_gradients(target, weight, prediction, True, gradients)
        return gradients


def _bounded_exp(raw: Floats) -> Floats:
    powers: Floats = np.exp(raw.clip(-_MAX_EXPONENT, _MAX_EXPONENT))
    return powers


@kernel
def _amount_gradients(
    target: Floats, weight: Floats, mean: Floats, is_poisson: bool, out: Floats
) -> None:
    for row in range(mean.size):
        out[row, 0] = weight[row] * (target[row] - mean[row])
        out[row, 1] = weight[row] * mean[row] if is_poisson else weight[row]


@kernel
def _logistic_gradients(target: Floats, weight: Floats, odds: Floats, out: Floats) -> None:
    for row in range(odds.size):
        negative = 1 / (1 + odds[row])
        out[row, 0] = weight[row] * (target[row] - 1 + negative)
        out[row, 1] = weight[row] * negative * (1 - negative)
