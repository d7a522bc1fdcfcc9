"""The default repair: recalibrate the score, add smooth trends, then boost with early stopping.

Each tree finds the simple subgroups where the score is most wrong, and corrects them. The score
is itself a feature, so the subgroups include bins of it, as multicalibration asks.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.binning import Binning, Bytes, byte_codes
from tabtrust.fairness.calibration.curve import Curve
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.links import AmountLink, Link, link_in
from tabtrust.fairness.calibration.offsets import Offsets, narrowed
from tabtrust.fairness.calibration.trends import Trends
from tabtrust.io.archive import Arrays
from tabtrust.learners.boosting import BoostingStage, CrossValidation, boost, fold_forests
from tabtrust.learners.trees import Forest, TreeGrower
from tabtrust.parsing.notation import Numbers
from tabtrust.parsing.rows import Rows

# These were tuned together, with all the tables of benchmarks/repairs.py in view.
_STAGES = (
    BoostingStage(0.25, 3.0, feature_fraction=0.35, min_improvement=0.1, patience=3, max_rounds=80),
    BoostingStage(0.05, 2.0, feature_fraction=0.25, min_improvement=0.0, patience=4, max_rounds=24),
)
_WIDE_STAGE = BoostingStage(0.4, 3.0, 0.8, min_improvement=0.1, patience=2, max_rounds=60)
"""Comes between those two for an amount, which has less noise and so shows more interactions."""
FOLDS = 4
_Z_THRESHOLD = 1.0
"""The standard errors by which the trends, or else the trees, must lower the held-out loss."""
_FULL_LEARNING_RATE_ROWS = 15_000
"""A smaller table can afford, and needs, shorter steps: by the root of its share of these rows."""
_SCORE_BINS = 64
"""The quantile bins in which trees see the score."""
_AMOUNT_HESSIAN = 0.2
"""What a row of amounts weighs against the penalties: about as much as a row of yes or no."""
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
    link: Link

    @classmethod
    def from_parts(cls, features: tuple[Binning, ...], arrays: Arrays) -> "BoostedCorrection":
        """The inverse of `parts`."""
        curve = Curve(
            *(arrays[name].astype(np.float64) for name in ("limits", "line", "knots", "heights"))
        )
        curve(np.zeros(1))
        trends = Trends(arrays["trust"].reshape(2), arrays["tables"].reshape(len(features), 256))
        return cls(
            features,
            curve,
            trends,
            arrays["score_cuts"],
            Forest.from_parts(arrays, "", len(features) + 1),
            Offsets.from_parts(features, arrays),
            link_in(arrays),
        )

    @classmethod
    def none(cls, link: Link) -> "BoostedCorrection":
        """Changes nothing."""
        curve = Curve(np.array([-1.0, 1.0]), np.array([0.0, 1.0]), np.zeros(1), np.zeros(1))
        return cls((), curve, Trends.none(0), np.zeros(0), Forest.empty(), Offsets(), link)

    @property
    def updates(self) -> int:
        stages = not self.curve.is_identity, self.trends.used().size, self.offsets.features
        return len(self.forest) + sum(map(bool, stages))

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        return self.of_codes(rows, scores, byte_codes(narrowed(self.features), rows))

    def of_codes(self, rows: Rows, scores: Floats, codes: Bytes) -> Floats:
        """For rows whose `features` have been binned."""
        if not self.updates:
            return self.link.within(scores, scores)
        raw = self.trends(self.curve(self.link.raw(scores)), codes) + self.offsets(rows)
        raw += self.forest(_with_score(self.score_cuts, scores, codes))
        return self.link.mean(raw, scores)

    def parts(self) -> Arrays:
        return (
            vars(self.curve)
            | vars(self.trends)
            | {"score_cuts": self.score_cuts, **self.forest.parts("")}
            | {**self.offsets.parts(self.features), **self.link.parts()}
        )


class CrossFit(NamedTuple):
    """A `correction`, and a way to get each fold's own scores, shaped (folds, rows)."""

    correction: BoostedCorrection
    by_fold: Callable[[], Floats]


def held_out(examples: Examples, by_fold: Floats) -> Floats:
    """Each row's score from the one fold that did not see it."""
    return by_fold[examples.folds(FOLDS), np.arange(len(examples))]


def fit(examples: Examples, link: Link) -> CrossFit:
    """Each stage starts from the last, and is kept only if it lowers the loss beyond chance."""
    scores, target = examples.score, link.target(examples.label)
    curve = Curve.fit(link, scores, target, examples.weight)
    start = curve(link.raw(scores))
    cuts = np.unique(np.quantile(scores, np.arange(1, _SCORE_BINS) / _SCORE_BINS))
    features, codes = examples.binned()
    trends, forest, offsets = Trends.none(len(features)), Forest.empty(), Offsets()
    raw, scored = [start] * FOLDS, _with_score(cuts, scores, codes)
    if features and len(examples) >= MIN_ROWS_FOR_FEATURES:
        folds = _folds(examples, link, target, start)
        trends, raw = _trends(features, codes, start, folds)
        offsets, raw = Offsets.fit(examples, raw, folds)
        grower = TreeGrower.of([Binning("", Numbers(), cuts, ()), *features], scored)
        scale = math.sqrt(min(len(examples) / _FULL_LEARNING_RATE_ROWS, 1))
        stages = [_STAGES[0], *[_WIDE_STAGE] * isinstance(link, AmountLink), _STAGES[1]]
        stages = [each._replace(learning_rate=scale * each.learning_rate) for each in stages]
        forest = boost(grower, folds, raw, stages, 0 if trends.used().size else _Z_THRESHOLD)
    kept = np.union1d(forest.used(), [0, *trends.used() + 1, *offsets.places(features) + 1])
    read = kept[1:] - 1
    own = offsets.widened([features[at] for at in read.tolist()])
    found = BoostedCorrection(own, curve, trends.on(read), cuts, forest.on(kept), offsets, link)

    def by_fold() -> Floats:
        pairs = zip(raw, fold_forests(forest, FOLDS), strict=True)
        each = (link.mean(own + trees(scored), scores) for own, trees in pairs)
        return np.array([*each] if found.updates else [scores] * FOLDS)

    return CrossFit(found, by_fold)


def _folds(examples: Examples, link: Link, target: Floats, start: Floats) -> CrossValidation:
    weights = examples.weight, examples.balanced_weights()
    folds = CrossValidation.of(link.loss, target, *weights, examples.folds(FOLDS))
    if not isinstance(link, AmountLink):
        return folds
    dispersion = link.dispersion(target, start, examples.weight)
    share = _AMOUNT_HESSIAN / max(dispersion if link.logarithmic else 1, 1)
    return replace(folds, weight=folds.weight * share, dispersion=dispersion * share)


def _trends(
    features: Sequence[Binning], codes: Bytes, start: Floats, folds: CrossValidation
) -> tuple[Trends, list[Floats]]:
    """The folds' mean, and each fold's new raw scores."""
    each_fold = Trends.fit(features, codes, start, folds)
    raw = [each(start, codes) for each in each_fold]
    fall, error = folds.improvement(folds.losses(raw), folds.loss(folds.target, start))
    if fall > _Z_THRESHOLD * error:
        return Trends.mean(each_fold), raw
    return Trends.none(len(features)), [start] * FOLDS


def _with_score(cuts: Floats, scores: Floats, codes: Bytes) -> Bytes:
    return np.vstack([np.searchsorted(cuts, scores, side="right").astype(np.uint8), codes])
