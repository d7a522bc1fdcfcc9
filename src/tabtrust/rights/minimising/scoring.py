"""Fitting a model on some version of the table, and scoring it on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.aggregates.metrics import placement_values
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.learners.lightgbm_model import ReferenceModel

METRICS = {"auc": "AUC", "accuracy": "accuracy", "log_loss": "log loss"}

# These are heuristics. benchmarks/rights.py measures the time and the losses that result.
_MIN_ROWS_TO_MERGE = 10_000
"""In a longer table, equal rows are merged if that at least halves it."""
_BINARY_ROUNDS, _MULTICLASS_ROUNDS = 100, 30
"""The first is LightGBM's default. With more classes, a round grows a tree for each."""


@dataclass(frozen=True, eq=False)
class MetricValue:
    """A metric's `value`. The rows' `contributions` have that mean, up to sign and a constant."""

    value: float
    contributions: Floats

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


def fit_and_predict(features: FeatureMatrix, target: Ints, training: Ints, test: Ints) -> Floats:
    """Shaped (test rows, classes). In a long table, equal rows are given once with a weight."""
    classes = max(int(target.max()) + 1, 2)
    keys = features.of_row[training].astype(np.int64) * classes + target[training]
    if keys.min() // classes == keys.max() // classes:
        shares = np.bincount(target[training], minlength=classes) / len(training)
        return np.tile(shares, (len(test), 1))
    distinct, counts = np.unique(keys, return_counts=True)
    merged = len(keys) > max(_MIN_ROWS_TO_MERGE, 2 * len(distinct))
    keys, weights = (distinct, counts) if merged else (keys, None)
    matrix = features.matrix[keys // classes]
    rounds = _BINARY_ROUNDS if classes == 2 else _MULTICLASS_ROUNDS
    model = ReferenceModel.fit(
        matrix, features.categorical, keys % classes, classes, weights=weights, rounds=rounds
    )
    asked, places = np.unique(features.of_row[test], return_inverse=True)
    return model.predict(features.matrix[asked])[places]


def metric_value(metric: str, truth: Flags, chances: Floats) -> MetricValue:
    """One of the `METRICS`. For AUC, a row contributes by its placement value."""
    if metric == "accuracy":
        return MetricValue(float((right := (chances > 0.5) == truth).mean()), right * 1.0)
    if metric == "log_loss":
        contributions = np.log(np.where(truth, chances, 1 - chances).clip(min=1e-15))
        return MetricValue(float(-contributions.mean()), contributions)
    area, placements = placement_values(truth, chances)
    class_shares = np.where(truth, truth.mean(), 1 - truth.mean())
    return MetricValue(area, area + (placements - area) / class_shares)


def target_encoding(ids: Ints, label: Flags, size: int, prior: float, prior_rows: int) -> Floats:
    """The label's rate for each of `size` ids, with `prior_rows` more rows at the `prior` rate."""
    positives, rows = sums_by(ids, label.astype(float), size), np.bincount(ids, minlength=size)
    rates: Floats = (positives + prior_rows * prior) / (rows + prior_rows)
    return rates
