"""Retraining a model on some version of the table, and scoring it on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints

METRICS = {"auc": "AUC", "accuracy": "accuracy", "log_loss": "log loss"}


@dataclass(frozen=True, eq=False)
class Mark:
    """A metric's `value`. Each row's `merit` has that mean, up to sign and a constant."""

    value: float
    merit: Floats

    def loss_from(self, full: "Mark") -> tuple[float, float]:
        """How much worse this is, and the standard error of that."""
        gaps = full.merit - self.merit
        return float(gaps.mean()), float(gaps.std()) / math.sqrt(len(gaps))


def guesses(matrix: Any, texts: Sequence[int], target: Ints, training: Ints, test: Ints) -> Floats:
    """LightGBM with its defaults. Shaped (test rows, classes)."""
    import lightgbm

    classes = max(int(target.max()) + 1, 2)
    if not matrix.shape[1] or not np.nanstd(matrix[training], axis=0).any():
        return np.tile(
            np.bincount(target[training], minlength=classes) / len(training), (len(test), 1)
        )
    settings: dict[str, Any] = {
        "verbose": -1,
        "num_threads": 1,
        "deterministic": True,
        "force_row_wise": True,
    }
    settings |= (
        {"objective": "binary"}
        if classes == 2
        else {"objective": "multiclass", "num_class": classes, "lambda_l2": 1, "num_iterations": 30}
    )
    rows = lightgbm.Dataset(matrix[training], target[training], categorical_feature=list(texts))
    chances = np.asarray(lightgbm.train(settings, rows).predict(matrix[test]))
    return np.stack([1 - chances, chances], axis=1) if classes == 2 else chances


def mark(metric: str, truth: Flags, chances: Floats) -> Mark:
    """For AUC a row's merit is its placement among the other class (DeLong et al. 1988)."""
    if metric == "accuracy":
        return Mark(float((right := (chances > 0.5) == truth).mean()), right * 1.0)
    if metric == "log_loss":
        merit = np.log(np.where(truth, chances, 1 - chances).clip(min=1e-15))
        return Mark(float(-merit.mean()), merit)
    ranks = np.unique(chances, return_inverse=True)[1]
    yes, no = (np.bincount(ranks, side) / side.sum() for side in (truth, ~truth))
    places = np.where(truth, (no.cumsum() - no / 2)[ranks], 1 - (yes.cumsum() - yes / 2)[ranks])
    area = float(places[truth].mean())
    return Mark(area, area + (places - area) / np.where(truth, truth.mean(), 1 - truth.mean()))
