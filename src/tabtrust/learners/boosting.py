"""Gradient boosting for any loss, with early stopping by cross-validation.

Each fold boosts a model of its own. They stop together, and the result is their average, so no
rows are set aside and nothing is fitted twice.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.kernels import in_threads
from tabtrust.learners.losses import Loss
from tabtrust.learners.trees import Forest, TreeGrower

# These were tuned with the stages of the default repair, on the tables of benchmarks/repairs.py.
_TREES_PER_ROUND = 6
"""The trees that each fold grows between two looks at the held-out loss."""
_MIN_FEATURES_PER_TREE = 4
_ROUNDS_KEPT_FACTOR = 1.5
"""An average of the folds' models overfits later than each does, so it keeps more rounds."""


class BoostingStage(NamedTuple):
    """The settings for some rounds of boosting.

    Each tree may split on a random `feature_fraction` of the features. A round improves on the best
    so far if it lowers the held-out loss by `min_improvement` standard errors. The stage ends after
    `patience` rounds that do not, or after `max_rounds`.
    """

    learning_rate: float
    l2_penalty: float
    feature_fraction: float
    min_improvement: float
    patience: int
    max_rounds: int


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Each fold's `training` and `held_out` rows.

    Models are fitted by the rows' `weight`, and compared by their `validation_weight`. The
    weighted loss is `dispersion` times a negative log likelihood.
    """

    loss: Loss
    target: Floats
    weight: Floats
    validation_weight: Floats
    training: Sequence[Ints]
    held_out: Sequence[Ints]
    dispersion: float = 1.0

    @classmethod
    def of(
        cls, loss: Loss, target: Floats, weight: Floats, validation_weight: Floats, folds: Ints
    ) -> "CrossValidation":
        """`folds` gives the fold that holds out each row. Weights have a mean of 1."""
        held_out = [folds == fold for fold in range(folds.max() + 1)]
        return cls(
            loss,
            target,
            # Penalties are in rows, so the weights are made to add up to the effective sample size.
            weight / (weight**2).mean(),
            validation_weight,
            [np.flatnonzero(~each).astype(np.int32) for each in held_out],
            [np.flatnonzero(each) for each in held_out],
        )

    def out_of_fold(self, raw: Sequence[Floats]) -> Floats:
        """Given each fold's raw scores for all rows, each row's from the fold that holds it out."""
        own = np.empty(len(self.target))
        for rows, each in zip(self.held_out, raw, strict=True):
            own[rows] = each[rows]
        return own

    def losses(self, raw: Sequence[Floats]) -> Floats:
        """Each row's out-of-fold loss."""
        return self.loss(self.target, self.out_of_fold(raw))

    def improvement(self, after: Floats, before: Floats) -> tuple[float, float]:
        """The mean fall in the rows' losses, and its standard error."""
        falls = self.validation_weight * (before - after)
        return float(falls.mean()), float(falls.std()) / math.sqrt(len(falls))


def boost(
    grower: TreeGrower,
    folds: CrossValidation,
    start: Sequence[Floats],
    stages: Sequence[BoostingStage],
    z_threshold: float,
) -> Forest:
    """The trees to add to the raw scores, of which each fold has its own `start`.

    Each stage goes on from the best round so far. There are no trees unless the best round of all
    lowers the held-out loss by `z_threshold` standard errors.
    """
    loss, count = folds.loss, len(folds.training)
    best_predictions = [loss.prediction(each) for each in start]
    before, after = folds.losses(start), np.empty(len(folds.target))
    rounds: list[Sequence[Forest]] = []
    best, best_round, significant = 0.0, 0, False

    def advance(fold: int, predictions: Sequence[Floats], stage: BoostingStage) -> Forest:
        rng, own = np.random.default_rng([fold, len(rounds)]), predictions[fold]
        subsets = _feature_subsets(len(grower.sizes), stage.feature_fraction, rng)
        trees = Forest.empty(len(subsets))
        for at, subset in enumerate(subsets):
            gradients = loss.gradients(folds.target, folds.weight, own)
            grower.grow(trees, at, folds.training[fold], gradients, subset, stage.l2_penalty)
            values = trees.values[at].clip(-loss.max_leaf_value, loss.max_leaf_value)
            trees.values[at] = stage.learning_rate * values
            trees.update(at, grower.codes, own, loss.multiplicative)
        rows = folds.held_out[fold]
        raw = np.log(own[rows]) if loss.multiplicative else own[rows]
        after[rows] = loss(folds.target[rows], raw)
        return trees

    for stage in stages:
        del rounds[best_round:]
        predictions, first = [each.copy() for each in best_predictions], best_round
        while len(rounds) < min(best_round + stage.patience, first + stage.max_rounds):
            one_round = partial(advance, predictions=predictions, stage=stage)
            rounds.append(in_threads(one_round, range(count)))
            fall, error = folds.improvement(after, before)
            if fall > best + stage.min_improvement * error:
                best, best_round, significant = fall, len(rounds), fall > z_threshold * error
                best_predictions = [each.copy() for each in predictions]
    kept = rounds[: round(best_round * _ROUNDS_KEPT_FACTOR) if significant else 0]
    return Forest.joined([trees for each in kept for trees in each], 1 / count)


def fold_forests(forest: Forest, folds: int) -> list[Forest]:
    """Each fold's own model, of which `boost` gave the average."""
    owners = np.arange(len(forest)) // _TREES_PER_ROUND % folds
    parts = (Forest(*(each[owners == at] for each in vars(forest).values())) for at in range(folds))
    return [Forest.joined([each], folds) for each in parts]


def _feature_subsets(features: int, fraction: float, rng: np.random.Generator) -> Ints:
    """For each tree of a round. The count is even, as histograms are built two at a time."""
    count = min(max(2 * round(fraction * features / 2), _MIN_FEATURES_PER_TREE), features)
    return np.sort(rng.random((_TREES_PER_ROUND, features)).argsort(axis=1)[:, :count], axis=1)
