"""The default repair: recalibrate the score, then boost on the features for as long as that helps.

Each tree finds the simple subgroups where the score is most wrong, and corrects them. The score
is itself a feature, so the subgroups include bands of it, as multicalibration asks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.archive import Arrays
from tabtrust.arrays import Floats, Ints, expit
from tabtrust.calibration.curve import Curve
from tabtrust.calibration.examples import Examples, losses
from tabtrust.calibration.features import Bytes, Feature, byte_codes
from tabtrust.calibration.trees import Forest, Grower
from tabtrust.kernels import in_threads
from tabtrust.table.notation import Numbers
from tabtrust.table.rows import Rows

RATE, PENALTY, OFFERED = 0.2, 10.0, 0.5
FOLDS, STRIDE, PATIENCE, MOST_STRIDES = 4, 6, 4, 120
PROOF = 1.0
"""By how many standard errors the trees must help, on rows that they did not see, to be kept."""
_SCORE_BANDS = 64
_FEWEST_ROWS = 40


@dataclass(frozen=True, eq=False)
class Boosted:
    """The `forest` asks of the score's band among the `score_cuts`, and then of the `features`."""

    features: tuple[Feature, ...]
    curve: Curve
    score_cuts: Floats
    forest: Forest

    @classmethod
    def from_parts(cls, features: tuple[Feature, ...], arrays: Arrays) -> "Boosted":
        """The inverse of `parts`."""
        curve = Curve(
            *(arrays[name].astype(np.float64) for name in ("limits", "line", "knots", "heights"))
        )
        curve(np.array([0.5]))
        return cls(
            features, curve, arrays["score_cuts"], Forest.from_parts(arrays, "", len(features) + 1)
        )

    @property
    def updates(self) -> int:
        return len(self.forest) + (not self.curve.is_identity)

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        if not self.updates:
            return scores
        codes = _with_score(self.score_cuts, scores, byte_codes(self.features, rows))
        return expit(self.curve(scores) + self.forest(codes))

    def parts(self) -> Arrays:
        return {**vars(self.curve), "score_cuts": self.score_cuts, **self.forest.parts("")}


def fit(examples: Examples) -> Boosted:
    """The folds' models advance together, stop together, and are averaged."""
    curve = Curve.fit(examples.score, examples.label, examples.weight)
    cuts = np.unique(np.quantile(examples.score, np.arange(1, _SCORE_BANDS) / _SCORE_BANDS))
    features, codes = examples.binned()
    forest = Forest.empty()
    if features and len(examples) >= _FEWEST_ROWS:
        columns = [Feature("", Numbers(), cuts, ()), *features]
        grower = Grower.of(columns, _with_score(cuts, examples.score, codes))
        forest = _boosted(grower, examples, curve(examples.score))
    kept = np.union1d(forest.used(), [0])
    return Boosted(
        tuple(features[at - 1] for at in kept[1:].tolist()), curve, cuts, forest.on(kept)
    )


def _with_score(cuts: Floats, scores: Floats, codes: Bytes) -> Bytes:
    return np.vstack([np.searchsorted(cuts, scores, side="right").astype(np.uint8), codes])


def _boosted(grower: Grower, examples: Examples, start: Floats) -> Forest:
    folds, attention = examples.folds(FOLDS), examples.attention()
    # Uneven weights say less than their sum, and the penalty is in rows' worth.
    weight = examples.weight / (examples.weight**2).mean()
    training = [np.flatnonzero(folds != fold).astype(np.int32) for fold in range(FOLDS)]
    held = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]
    odds = [np.exp(start.clip(-30, 30)) for _ in range(FOLDS)]
    before, gains = losses(examples.label, start), np.zeros(len(examples))
    grown: list[Sequence[Forest]] = []
    best, kept, proof = 0.0, 0, 0.0

    def advance(fold: int) -> Forest:
        offered = _offers(len(grower.sizes), np.random.default_rng([fold, len(grown)]))
        trees = grower.boost(
            training[fold], odds[fold], examples.label, weight, offered, RATE, PENALTY
        )
        rows = held[fold]
        gains[rows] = attention[rows] * (
            before[rows] - losses(examples.label[rows], np.log(odds[fold][rows]))
        )
        return trees

    while len(grown) < min(kept + PATIENCE, MOST_STRIDES):
        grown.append(in_threads(advance, range(FOLDS)))
        error = gains.std() / math.sqrt(len(gains))
        if gains.mean() > best + 0.01 * error:
            best, kept, proof = gains.mean(), len(grown), gains.mean() / error
    return Forest.joined(
        [each for stride in grown[: kept * (proof > PROOF)] for each in stride], 1 / FOLDS
    )


def _offers(features: int, rng: np.random.Generator) -> Ints:
    """The features that each tree of a stride may use."""
    count = min(max(round(OFFERED * features), 4), features)
    return np.sort(rng.random((STRIDE, features)).argsort(axis=1)[:, :count], axis=1)
