"""Retraining a model on some version of the table, and scoring it on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.learners.lightgbm_model import ReferenceModel

METRICS = {"auc": "AUC", "accuracy": "accuracy", "log_loss": "log loss"}
_MANY_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class MetricValue:
    """A metric's `value`. Each row's `merit` has that mean, up to sign and a constant."""

    value: float
    merit: Floats

    def loss_from(self, full: "MetricValue") -> tuple[float, float]:
        """How much worse this is, and the standard error of that."""
        gaps = full.merit - self.merit
        return float(gaps.mean()), float(gaps.std()) / math.sqrt(len(gaps))


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Features: row r has `matrix[of_row[r]]`. The columns in `texts` have no order."""

    matrix: Any
    texts: Sequence[int]
    of_row: Ints


def fit_and_predict(version: FeatureMatrix, target: Ints, training: Ints, test: Ints) -> Floats:
    """Shaped (test rows, classes). In a long table, equal rows are given once with a weight."""
    classes = max(int(target.max()) + 1, 2)
    kinds = version.of_row[training].astype(np.int64) * classes + target[training]
    if kinds.min() // classes == kinds.max() // classes:
        shares = np.bincount(target[training], minlength=classes) / len(training)
        return np.tile(shares, (len(test), 1))
    distinct, counts = np.unique(kinds, return_counts=True)
    merged = len(kinds) > max(_MANY_ROWS, 2 * len(distinct))
    kinds, weights = (distinct, counts) if merged else (kinds, None)
    matrix = version.matrix[kinds // classes]
    rounds = 100 if classes == 2 else 30
    model = ReferenceModel.fit(
        matrix, version.texts, kinds % classes, classes, weights=weights, rounds=rounds
    )
    asked, places = np.unique(version.of_row[test], return_inverse=True)
    return model.predict(version.matrix[asked])[places]


def boosted(matrix: Any, texts: Sequence[int], target: Ints, weights: Ints | None) -> Any:
    """LightGBM's own model of two classes, for reading its trees."""
    return ReferenceModel.fit(matrix, texts, target, 2, weights=weights).booster


def metric_value(metric: str, truth: Flags, chances: Floats) -> MetricValue:
    """For AUC a row's merit is its placement among the other class (DeLong et al. 1988)."""
    if metric == "accuracy":
        return MetricValue(float((right := (chances > 0.5) == truth).mean()), right * 1.0)
    if metric == "log_loss":
        merit = np.log(np.where(truth, chances, 1 - chances).clip(min=1e-15))
        return MetricValue(float(-merit.mean()), merit)
    ranks = np.unique(chances, return_inverse=True)[1]
    yes, no = (np.bincount(ranks, side) / side.sum() for side in (truth, ~truth))
    places = np.where(truth, (no.cumsum() - no / 2)[ranks], 1 - (yes.cumsum() - yes / 2)[ranks])
    area = float(places[truth].mean())
    return MetricValue(
        area, area + (places - area) / np.where(truth, truth.mean(), 1 - truth.mean())
    )
