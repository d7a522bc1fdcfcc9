"""The default repair: recalibrate the score, add smooth trends, then boost with early stopping.

Each tree finds the simple subgroups where the score is most wrong, and corrects them. The score
is itself a feature, so the subgroups include bins of it, as multicalibration asks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, expit
from tabtrust.data.binning import Binning, Bytes, byte_codes
from tabtrust.fairness.calibration.curve import Curve
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.offsets import Offsets, narrowed
from tabtrust.fairness.calibration.trends import Trends
from tabtrust.io.archive import Arrays
from tabtrust.learners.boosting import BoostingStage, CrossValidation, boost
from tabtrust.learners.losses import LogisticLoss
from tabtrust.learners.trees import Forest, TreeGrower
from tabtrust.parsing.notation import Numbers
from tabtrust.parsing.rows import Rows

# These were tuned together, with all the tables of benchmarks/repairs.py in view.
_STAGES = (
    BoostingStage(0.25, 3.0, feature_fraction=0.35, min_improvement=0.1, patience=3, max_rounds=80),
    BoostingStage(0.05, 2.0, feature_fraction=0.25, min_improvement=0.0, patience=4, max_rounds=24),
)
_FOLDS = 4
_Z_THRESHOLD = 1.0
"""The standard errors by which the trends, or else the trees, must lower the held-out loss."""
_FULL_LEARNING_RATE_ROWS = 15_000
"""A smaller table can afford, and needs, shorter steps: by the root of its share of these rows."""
_SCORE_BINS = 64
"""The quantile bins in which trees see the score."""
MIN_ROWS_FOR_FEATURES = 40
"""With fewer, only the score itself is recalibrated."""


@dataclass(frozen=True, eq=False)
class BoostedCorrection:
    """The `forest` reads the score's bin among the `score_cuts`, and then the `features`."""

    features: tuple[Binning, ...]
    curve: Curve
    trends: Trends
    score_cuts: Floats
    forest: Forest
    offsets: Offsets

    @classmethod
    def from_parts(cls, features: tuple[Binning, ...], arrays: Arrays) -> "BoostedCorrection":
        """The inverse of `parts`."""
        curve = Curve(
            *(arrays[name].astype(np.float64) for name in ("limits", "line", "knots", "heights"))
        )
        curve(np.array([0.5]))
        trends = Trends(arrays["trust"].reshape(2), arrays["tables"].reshape(len(features), 256))
        return cls(
            features,
            curve,
            trends,
            arrays["score_cuts"],
            Forest.from_parts(arrays, "", len(features) + 1),
            Offsets.from_parts(features, arrays),
        )

    @property
    def updates(self) -> int:
        stages = not self.curve.is_identity, self.trends.used().size, self.offsets.features
        return len(self.forest) + sum(map(bool, stages))

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        if not self.updates:
            return scores
        codes = byte_codes(narrowed(self.features), rows)
        logits = self.trends(self.curve(scores), codes) + self.offsets(rows)
        return expit(logits + self.forest(_with_score(self.score_cuts, scores, codes)))

    def parts(self) -> Arrays:
        return (
            vars(self.curve)
            | vars(self.trends)
            | {"score_cuts": self.score_cuts, **self.forest.parts("")}
            | dict(self.offsets.parts(self.features))
        )


def fit(examples: Examples) -> BoostedCorrection:
    """Each stage starts from the last, and is kept only if it lowers the loss beyond chance."""
    curve = Curve.fit(examples.score, examples.label, examples.weight)
    cuts = np.unique(np.quantile(examples.score, np.arange(1, _SCORE_BINS) / _SCORE_BINS))
    features, codes = examples.binned()
    trends, forest, offsets = Trends.none(len(features)), Forest.empty(), Offsets()
    if features and len(examples) >= MIN_ROWS_FOR_FEATURES:
        weights = examples.weight, examples.balanced_weights()
        folds = CrossValidation.of(LogisticLoss(), examples.label, *weights, examples.folds(_FOLDS))
        trends, logits = _trends(features, codes, curve(examples.score), folds)
        pairs = [*zip(folds.training, folds.held_out, strict=True)]
        offsets, logits = Offsets.fit(examples, logits, folds.weight, pairs)
        grower = TreeGrower.of(
            [Binning("", Numbers(), cuts, ()), *features], _with_score(cuts, examples.score, codes)
        )
        scale = math.sqrt(min(len(examples) / _FULL_LEARNING_RATE_ROWS, 1))
        stages = [each._replace(learning_rate=scale * each.learning_rate) for each in _STAGES]
        forest = boost(grower, folds, logits, stages, 0 if trends.used().size else _Z_THRESHOLD)
    kept = np.union1d(forest.used(), [0, *trends.used() + 1, *offsets.places(features) + 1])
    read = kept[1:] - 1
    own = offsets.widened([features[at] for at in read.tolist()])
    return BoostedCorrection(own, curve, trends.on(read), cuts, forest.on(kept), offsets)


def _trends(
    features: Sequence[Binning], codes: Bytes, start: Floats, folds: CrossValidation
) -> tuple[Trends, list[Floats]]:
    """The folds' mean, and each fold's new log odds."""
    each_fold = Trends.fit(features, codes, start, folds.target, folds.weight, folds.training)
    logits = [each(start, codes) for each in each_fold]
    fall, error = folds.improvement(folds.losses(logits), folds.loss(folds.target, start))
    if fall > _Z_THRESHOLD * error:
        return Trends.mean(each_fold), logits
    return Trends.none(len(features)), [start] * _FOLDS


def _with_score(cuts: Floats, scores: Floats, codes: Bytes) -> Bytes:
    return np.vstack([np.searchsorted(cuts, scores, side="right").astype(np.uint8), codes])
