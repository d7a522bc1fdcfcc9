"""The default repair: recalibrate the score, add smooth trends, then boost while that helps.

Each tree finds the simple subgroups where the score is most wrong, and corrects them. The score
is itself a feature, so the subgroups include bands of it, as multicalibration asks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tabtrust.aggregates.metrics import log_losses
from tabtrust.arrays import Floats, Ints, expit
from tabtrust.data.feature_bins import Bytes, Feature, byte_codes
from tabtrust.fairness.calibration.curve import Curve
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.offsets import Offsets, narrowed
from tabtrust.fairness.calibration.trends import Trends
from tabtrust.io.archive import Arrays
from tabtrust.kernels import in_threads
from tabtrust.learners.trees import Forest, Grower
from tabtrust.parsing.notation import Numbers
from tabtrust.parsing.rows import Rows


class Gear(NamedTuple):
    """How trees are grown for a while. A stride must gain `worth` standard errors to count."""

    rate: float
    penalty: float
    offered: float
    worth: float
    patience: int
    most: int


GEARS = Gear(0.25, 3.0, 0.35, 0.1, 3, 80), Gear(0.05, 2.0, 0.25, 0.0, 4, 24)
FOLDS, STRIDE = 4, 6
EXTRA = 1.5
"""An average of the folds' models overfits later than each does, so it keeps more trees."""
PROOF = 1.0
"""By how many standard errors a stage must help, on rows that it did not see, to be kept."""
_FULL_RATE_ROWS = 15_000
_SCORE_BANDS = 64
_FEWEST_ROWS = 40


@dataclass(frozen=True, eq=False)
class BoostedCorrection:
    """The `forest` asks of the score's band among the `score_cuts`, and then of the `features`."""

    features: tuple[Feature, ...]
    curve: Curve
    trends: Trends
    score_cuts: Floats
    forest: Forest
    offsets: Offsets

    @classmethod
    def from_parts(cls, features: tuple[Feature, ...], arrays: Arrays) -> "BoostedCorrection":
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
    """The folds' models advance together, stop together, and are averaged."""
    curve = Curve.fit(examples.score, examples.label, examples.weight)
    cuts = np.unique(np.quantile(examples.score, np.arange(1, _SCORE_BANDS) / _SCORE_BANDS))
    features, codes = examples.binned()
    trends, forest, offsets = Trends.none(len(features)), Forest.empty(), Offsets()
    if features and len(examples) >= _FEWEST_ROWS:
        folds, start = _Folds(examples), curve(examples.score)
        each_fold = Trends.fit(features, codes, start, examples.label, folds.weight, folds.training)
        logits = [each(start, codes) for each in each_fold]
        if folds.accepts(folds.losses(logits), log_losses(examples.label, start), PROOF):
            trends = Trends.mean(each_fold)
        else:
            logits = [start] * FOLDS
        pairs = [*zip(folds.training, folds.held, strict=True)]
        offsets, logits = Offsets.fit(examples, logits, folds.weight, pairs)
        grower = Grower.of(
            [Feature("", Numbers(), cuts, ()), *features], _with_score(cuts, examples.score, codes)
        )
        forest = _boosted(grower, folds, logits, 0 if trends.used().size else PROOF)
    kept = np.union1d(forest.used(), [0, *trends.used() + 1, *offsets.places(features) + 1])
    read = kept[1:] - 1
    own = offsets.widened([features[at] for at in read.tolist()])
    return BoostedCorrection(own, curve, trends.on(read), cuts, forest.on(kept), offsets)


class _Folds:
    """Each fold's rows to train on and to be judged on."""

    def __init__(self, examples: Examples):
        folds = examples.folds(FOLDS)
        self.label, self._attention = examples.label, examples.attention()
        # Uneven weights say less than their sum, and penalties are in rows' worth.
        self.weight = examples.weight / (examples.weight**2).mean()
        self.training = [np.flatnonzero(folds != fold).astype(np.int32) for fold in range(FOLDS)]
        self.held = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]

    def losses(self, logits: Sequence[Floats]) -> Floats:
        """Each row's, under the model of the fold that did not see it."""
        unseen = np.empty(len(self.label))
        for rows, each in zip(self.held, logits, strict=True):
            unseen[rows] = each[rows]
        return log_losses(self.label, unseen)

    def gain(self, after: Floats, before: Floats) -> tuple[float, float]:
        """The mean fall in loss, and its standard error."""
        gains = self._attention * (before - after)
        return float(gains.mean()), float(gains.std()) / math.sqrt(len(gains))

    def accepts(self, after: Floats, before: Floats, proof: float) -> bool:
        """Whether the loss fell by so many standard errors."""
        gain, error = self.gain(after, before)
        return gain > proof * error


def _with_score(cuts: Floats, scores: Floats, codes: Bytes) -> Bytes:
    return np.vstack([np.searchsorted(cuts, scores, side="right").astype(np.uint8), codes])


def _boosted(grower: Grower, folds: _Folds, start: Sequence[Floats], proof: float) -> Forest:
    """In each gear, grow until the held-out loss stops falling, and go back to its least."""
    best_odds, before = [np.exp(each.clip(-30, 30)) for each in start], folds.losses(start)
    # A small table can afford, and needs, shorter steps.
    pace, after = math.sqrt(min(len(before) / _FULL_RATE_ROWS, 1)), np.empty(len(before))
    grown: list[Sequence[Forest]] = []
    best, kept, proven = 0.0, 0, False

    def advance(fold: int, odds: Sequence[Floats], gear: Gear) -> Forest:
        rng, rows = np.random.default_rng([fold, len(grown)]), folds.held[fold]
        offered = _offers(len(grower.sizes), gear.offered, rng)
        own = folds.training[fold], odds[fold], folds.label, folds.weight
        trees = grower.boost(*own, offered, pace * gear.rate, gear.penalty)
        after[rows] = log_losses(folds.label[rows], np.log(odds[fold][rows]))
        return trees

    for gear in GEARS:
        del grown[kept:]
        odds, first = [each.copy() for each in best_odds], kept
        while len(grown) < min(kept + gear.patience, first + gear.most):
            grown.append(in_threads(partial(advance, odds=odds, gear=gear), range(FOLDS)))
            gain, error = folds.gain(after, before)
            if gain > best + gear.worth * error:
                best, kept, proven = gain, len(grown), gain > proof * error
                best_odds = [each.copy() for each in odds]
    strides = grown[: round(kept * EXTRA) if proven else 0]
    return Forest.joined([each for stride in strides for each in stride], 1 / FOLDS)


def _offers(features: int, share: float, rng: np.random.Generator) -> Ints:
    """The features that each tree of a stride may use."""
    count = min(max(2 * round(share * features / 2), 4), features)
    return np.sort(rng.random((STRIDE, features)).argsort(axis=1)[:, :count], axis=1)
