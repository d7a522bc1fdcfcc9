"""Multicalibration from a weak agnostic learner: Theorem 3 of Hebert-Johnson et al. (2018)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.arrays import Floats, Ints, score_bins
from tabtrust.data.binning import Binning
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.design_matrix import design_matrix, in_blocks, scaling_of
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.multicalibration import Definition
from tabtrust.io.archive import Arrays
from tabtrust.parsing.rows import Rows

# These are heuristics for a finite sample.
_MAX_SWEEPS = 30
"""The most passes over all bins of scores."""
_MIN_ROWS = 20
"""A bin needs so many training rows, and as many held-out rows."""
_Z_THRESHOLD = 2.0
"""The standard errors by which a fit must correlate with the held-out residuals."""


@dataclass(frozen=True, eq=False)
class LearnerCorrection:
    """Each step adds a multiple of a fitted regressor's prediction to the scores in one bin."""

    features: tuple[Binning, ...]
    scaling: Floats
    width: float
    steps: tuple[tuple[int, float, Any], ...]

    @property
    def updates(self) -> int:
        return len(self.steps)

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        return in_blocks(rows, lambda block, at: self._stepped(block, scores[at]))

    def _stepped(self, rows: Rows, scores: Floats) -> Floats:
        matrix = design_matrix(self.features, self.scaling, rows)[:, 1:]
        for score_bin, step, regressor in self.steps:
            in_bin = np.flatnonzero(score_bins(scores, self.width) == score_bin)
            _move(scores, in_bin, step, regressor, matrix)
        return scores

    def parts(self) -> Arrays:
        raise InputError(
            "A repair with your own learner holds Python objects, which a model file cannot. Store "
            "it as you store the learner, or use another method."
        )


def fit(examples: Examples, learner: Any, definition: Definition) -> LearnerCorrection:
    """In each bin and on both signs, learn the residual, and step if it holds on other rows."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    weighted = bool(np.ptp(examples.weight))
    if not hasattr(learner, "fit") or (
        weighted and not has_fit_parameter(learner, "sample_weight")
    ):
        raise InputError(
            "The learner must be a scikit-learn regressor, and take sample_weight if the rows "
            "have weights."
        )
    features = tuple(examples.binned()[0])
    if not features:
        raise InputError("A learner needs features that vary. Give some.")
    scaling = scaling_of(features, examples.rows)
    matrix, scores = design_matrix(features, scaling, examples.rows)[:, 1:], examples.score.copy()
    held_out, steps = examples.folds(3) == 0, list[tuple[int, float, Any]]()
    for _ in range(_MAX_SWEEPS):
        before = len(steps)
        for score_bin in range(definition.bins):
            rows = np.flatnonzero(definition.bin_of(scores) == score_bin)
            residual = examples.label - scores
            train, test = rows[~held_out[rows]], rows[held_out[rows]]
            for sign in (1, -1) if min(len(train), len(test)) >= _MIN_ROWS else ():
                weights = {"sample_weight": examples.weight[train]} if weighted else {}
                regressor = clone(learner).fit(matrix[train], sign * residual[train], **weights)
                found = sign * _predict(regressor, matrix[test])
                if step := sign * _step(
                    found, residual[test], examples.weight[test], definition.alpha
                ):
                    _move(scores, rows, step, regressor, matrix)
                    steps.append((score_bin, step, regressor))
                    break
        if len(steps) == before:
            break
    return LearnerCorrection(
        features if steps else (),
        scaling[: len(features) * bool(steps)],
        definition.width or 1,
        tuple(steps),
    )


def _predict(regressor: Any, matrix: Floats) -> Floats:
    return np.asarray(regressor.predict(matrix), dtype=np.float64).ravel().clip(-1, 1)


def _step(found: Floats, residual: Floats, weight: Floats, alpha: float) -> float:
    """The multiple that lowers the squared error most, or 0 if the gain is small or chance."""
    products, size = weight * found * residual, float(weight @ found**2)
    advantage = float(products.sum())
    if advantage <= max(
        _Z_THRESHOLD * math.sqrt(products @ products), alpha * math.sqrt(size * weight.sum())
    ):
        return 0.0
    return min(advantage / size, 1.0)


def _move(scores: Floats, rows: Ints, step: float, regressor: Any, matrix: Floats) -> None:
    if rows.size:
        scores[rows] = (scores[rows] + step * _predict(regressor, matrix[rows])).clip(0, 1)
