"""Fitting a model on some version of the table, and scoring it on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.aggregates.metrics import placement_values
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.learners.lightgbm_model import ReferenceModel

CLASS_METRICS = {"auc": "AUC", "accuracy": "accuracy", "log_loss": "log loss"}
AMOUNT_METRICS = {"r2": "R-squared", "d2": "D-squared"}
METRICS = CLASS_METRICS | AMOUNT_METRICS

# These are heuristics. benchmarks/rights.py measures the time and the losses that result.
_MIN_ROWS_TO_MERGE = 10_000
"""In a longer table, equal rows are merged if that at least halves it."""
_LEAST_EXPECTED = 1e-6
"""As a share of the mean amount. It keeps a Poisson deviance finite."""


@dataclass(frozen=True, eq=False)
class MetricValue:
    """A metric's `value`. The rows' `contributions` have that mean, up to sign and a constant.

    An amount also has its root mean squared error.
    """

    value: float
    contributions: Floats
    rmse: float | None = None

    def loss_from(self, full: "MetricValue") -> tuple[float, float]:
        """How much worse this is, and the standard error of that."""
        gaps = full.contributions - self.contributions
        return float(gaps.mean()), float(gaps.std()) / math.sqrt(len(gaps))


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Features: row r has `matrix[of_row[r]]`. The `categorical` columns have no order."""

    matrix: Any
    categorical: Sequence[int]
    of_row: Ints


@dataclass(frozen=True)
class Learner:
    """LightGBM for so many `classes`, or an amount. It predicts after each number of `rounds`."""

    classes: int
    rounds: Sequence[int]
    multiplicative: bool = False

    def fit_and_predict(
        self, features: FeatureMatrix, target: Floats | Ints, training: Ints, test: Ints
    ) -> list[Floats]:
        """Amounts, or probabilities shaped (test rows, classes), for each of the `rounds`."""
        patterns, own, weights = features.of_row[training], target[training], None
        if patterns.min() == patterns.max() or own.min() == own.max():
            if not self.classes:
                return [np.full(len(test), own.mean())] * len(self.rounds)
            shares = np.bincount(own.astype(np.int64), minlength=self.classes) / len(training)
            return [np.tile(shares, (len(test), 1))] * len(self.rounds)
        if self.classes:
            keys = patterns.astype(np.int64) * self.classes + own.astype(np.int64)
            distinct, counts = np.unique(keys, return_counts=True)
            if len(keys) > max(_MIN_ROWS_TO_MERGE, 2 * len(distinct)):
                patterns, own, weights = distinct // self.classes, distinct % self.classes, counts
        # LightGBM keeps outcomes in single precision.
        centre = 0 if self.classes or self.multiplicative else own.mean()
        unit = 1 if self.classes else own.mean() if self.multiplicative else own.std()
        model = ReferenceModel.fit(
            features.matrix[patterns],
            features.categorical,
            (own - centre) / unit,
            self.classes,
            weights=weights,
            rounds=self.rounds[-1],
            multiplicative=self.multiplicative,
        )
        asked, places = np.unique(features.of_row[test], return_inverse=True)
        staged = model.staged(features.matrix[asked], self.rounds)
        return [each[places] * unit + centre for each in staged]


def metric_value(metric: str, truth: Floats | Ints | Flags, predicted: Floats) -> MetricValue:
    """One of the `METRICS`, of amounts, of the chances of yes, or of each class's probabilities.

    With several classes, AUC is the plain mean of each one's against the rest.
    """
    if metric in AMOUNT_METRICS:
        return _share_explained(metric, truth.astype(np.float64), predicted)
    chances = predicted if predicted.ndim > 1 else np.stack([1 - predicted, predicted], axis=1)
    ids = truth.astype(np.int64)
    if metric == "accuracy":
        return MetricValue(float((right := chances.argmax(axis=1) == ids).mean()), right * 1.0)
    if metric == "log_loss":
        contributions = np.log(chances[np.arange(len(ids)), ids].clip(min=1e-15))
        return MetricValue(float(-contributions.mean()), contributions)
    classes = chances.shape[1]
    areas = [_area(ids == at, chances[:, at]) for at in range(classes == 2, classes)]
    return MetricValue(
        float(np.mean([each.value for each in areas])),
        np.mean([each.contributions for each in areas], axis=0),
    )


def _area(truth: Flags, chances: Floats) -> MetricValue:
    """A row contributes by its placement value."""
    area, placements = placement_values(truth, chances)
    class_shares = np.where(truth, truth.mean(), 1 - truth.mean())
    return MetricValue(area, area + (placements - area) / class_shares)


def _share_explained(metric: str, truth: Floats, predicted: Floats) -> MetricValue:
    """Of the squared error, or the Poisson deviance. Rows contribute by the delta method."""

    def deviances(expected: Floats) -> Floats:
        if metric == "r2":
            return (truth - expected) ** 2
        expected = expected.clip(min=_LEAST_EXPECTED * truth.mean())
        return truth * np.log(np.where(truth > 0, truth / expected, 1)) - truth + expected

    own, blind = deviances(predicted), deviances(np.full(len(truth), truth.mean()))
    left = float(own.mean() / blind.mean())
    rmse = math.sqrt(((truth - predicted) ** 2).mean())
    return MetricValue(1 - left, 1 - left - (own - left * blind) / blind.mean(), rmse)


def target_encoding(ids: Ints, outputs: Floats, size: int, prior: Floats, rows: int) -> Floats:
    """Each output's mean for each of `size` ids, with so many more `rows` at its `prior` mean."""
    sums = np.array([sums_by(ids, each, size) for each in outputs])
    means: Floats = (sums + rows * prior[:, None]) / (np.bincount(ids, minlength=size) + rows)
    return means
