"""A linear model with a coefficient for each bucket, and the sums by bin that test a split."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.kernels import kernel
from tabtrust.learners.losses import Loss
from tabtrust.learners.newton import NewtonFit, newton

# These are heuristics. benchmarks/rights.py measures the time and the losses that result.
L2_PENALTY = 0.5
_MAX_NEWTON_STEPS, _MAX_COEFFICIENT_STEP, _TOLERANCE = 8, 2, 20
"""The tolerance is loose, as the last step's effect on the deviance and gradients is estimated."""


@dataclass(frozen=True, eq=False)
class BucketDesign:
    """`bins` are (rows, columns), numbered through all columns, and have so many `rows` each.

    `bucket_of` gives each bin's coefficient, and `firsts` where each column's begin.
    """

    bins: Ints
    rows: Ints
    bucket_of: Ints
    firsts: Ints


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """`effects`, `gradients` and `hessians` are by bin, and `cross` by bin and coefficient."""

    fit: NewtonFit
    effects: Floats
    gradients: Floats
    hessians: Floats
    cross: Floats
    deviance: float

    @classmethod
    def of(cls, design: BucketDesign, loss: Loss, target: Floats, start: Floats) -> "AdditiveModel":
        """From the `start`, which has an effect for each bin."""
        bins, bucket_of, firsts = design.bins, design.bucket_of, design.firsts
        one_hot, ones = np.eye(firsts[-1])[bucket_of], np.ones(len(target))
        betas = one_hot.T @ (start * design.rows) / (one_hot.T @ design.rows).clip(min=1)
        # Columns with one bucket are all the same intercept, so only one of them is summed.
        active = np.flatnonzero((np.diff(firsts) > 1) | (np.arange(len(firsts) - 1) == 0))
        unused = np.isin(np.arange(len(betas)), np.delete(firsts[:-1], active))
        betas[firsts[0] : firsts[1]] += betas[unused].sum()
        betas[unused] = 0
        raw: Floats = np.zeros(0)
        gradients = cross = raw

        def derivatives(betas: Floats) -> tuple[Floats, Floats]:
            nonlocal raw, gradients, cross
            raw = _raw_scores(bins, betas[bucket_of])
            cross, gradients = np.zeros(one_hot.shape), np.zeros(len(bucket_of))
            by_row = loss.gradients(target, ones, loss.prediction(raw))
            _sums(bins, bucket_of, active, by_row, cross, gradients)
            return one_hot.T @ gradients * ~unused, one_hot.T @ cross * ~unused[:, None]

        fit = newton(
            derivatives,
            betas,
            step_length=lambda step: abs(step).max() / _MAX_COEFFICIENT_STEP,
            max_steps=_MAX_NEWTON_STEPS,
            tolerance=_TOLERANCE,
            penalty=L2_PENALTY,
        )
        return cls(
            fit,
            fit.coefficients[bucket_of],
            gradients - cross @ fit.step,
            cross[:, firsts[0] : firsts[1]].sum(axis=1),
            cross,
            float(2 * loss(target, raw).sum() - fit.decrement),
        )

    def score_tests(self, order: Ints, cuts: Ints) -> Floats:
        """The fall in deviance promised by cutting the bins in this `order` after each place."""
        gradient, hessian, cross = (
            each[order].cumsum(axis=0)[cuts] for each in (self.gradients, self.hessians, self.cross)
        )
        explained = (cross @ self.fit.covariance * cross).sum(axis=1)
        gains: Floats = gradient**2 / ((hessian - explained).clip(min=0) + L2_PENALTY)
        return gains

    def wald_tests(self) -> Floats:
        """For each pair of coefficients, the rise in deviance if they were made equal."""
        betas, covariance = self.fit.coefficients, self.fit.covariance
        variances = np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance
        tests: Floats = np.subtract.outer(betas, betas) ** 2 / (variances + np.eye(len(betas)))
        return tests


@kernel
def _raw_scores(bins: Ints, effects: Floats) -> Floats:
    scores = np.zeros(len(bins))
    for row in range(len(bins)):
        for bin_id in bins[row]:
            scores[row] += effects[np.uint32(bin_id)]
    return scores


@kernel
def _sums(
    bins: Ints, bucket_of: Ints, active: Ints, by_row: Floats, cross: Floats, gradients: Floats
) -> None:
    buckets = np.empty(active.size, dtype=np.uint32)
    for row in range(len(bins)):
        residual, hessian = by_row[row, 0], by_row[row, 1]
        for at in range(active.size):
            buckets[at] = bucket_of[bins[row, active[at]]]
        for bin_id in bins[row]:
            gradients[np.uint32(bin_id)] += residual
            line = cross[np.uint32(bin_id)]
            for bucket in buckets:
                line[bucket] += hessian
