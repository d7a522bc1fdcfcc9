"""Train on synthetic, test on real (TSTR), beside a model trained on real rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabtrust.aggregates.metrics import area_under_curve
from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import Coded
from tabtrust.data.people import head_count
from tabtrust.errors import InputError
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.evaluation.usefulness import outliers
from tabtrust.evaluation.usefulness.samples import BaselinedMetric
from tabtrust.kernels import in_threads
from tabtrust.learners.lightgbm_model import ReferenceModel, as_feature

# These are heuristics. The first two bound the time, as each class has trees of its own.
MOST_TRAINING_ROWS = 200_000
_MAX_CLASSES = 30
_MAX_NUMERIC_CLASSES = 5
"""A target with more different numbers is an amount."""
_MIN_ROWS = 20
"""In each of the tables that a model is trained or tested on."""
_TRAINING_SHARE = 0.75
"""Of the real people, where there is no holdout."""

_MAX_AMOUNT = 1e100
"""In units of the largest real amount. Squares of anything smaller add up to a finite number."""


@dataclass(frozen=True)
class Prediction:
    """The first of the `metrics` is the main one. Each `resampled` is the model on real rows.

    The release has `synthetic_outliers` amounts far outside the usual range of the real ones. Its
    model was trained without `synthetic_outliers_left_out` of them.
    """

    target: str
    tested_on: str
    test_rows: int
    metrics: dict[str, BaselinedMetric]
    synthetic_outliers: int = 0
    synthetic_outliers_left_out: int = 0


@dataclass(frozen=True, eq=False)
class _Examples:
    features: NDArray[np.float32]
    outcomes: Floats

    def __getitem__(self, rows: Any) -> "_Examples":
        return _Examples(self.features[rows], self.outcomes[rows])

    def known(self) -> "_Examples":
        return self[~np.isnan(self.outcomes)]

    def at_most(self, rows: int, rng: np.random.Generator) -> "_Examples":
        held = len(self.outcomes)
        return self[rng.choice(held, rows, replace=False)] if held > rows else self


def predict(tables: Tables, columns: Sequence[Coded], target: Coded) -> Prediction:
    """Without a holdout, a quarter of the real people are kept from the model on real rows."""
    of_id, classes = _outcomes(target, tables)
    outcomes, far, left_out = [of_id[ids] for ids in target.ids], 0, 0
    if not classes:
        outcomes, far, left_out = _without_outliers(outcomes)
    features = [column for column in columns if column.name != target.name]
    if not features:
        raise InputError(f"--target needs other columns from which to predict {target.name!r}.")
    lookups = [as_feature(column) for column in features]
    examples = [
        _Examples(
            np.stack([at[each.ids[table]] for at, each in zip(lookups, features, strict=True)], 1),
            own,
        )
        for table, own in enumerate(outcomes)
    ]
    rng, has_holdout = np.random.default_rng(0), len(examples) > HOLDOUT
    if has_holdout:
        real, test = examples[REAL].known(), examples[HOLDOUT].known()
    else:
        persons = tables.persons(REAL)
        owners = np.arange(tables.rows(REAL)) if persons is None else persons
        kept = rng.random(owners.max() + 1)[owners] < _TRAINING_SHARE
        real, test = examples[REAL][kept].known(), examples[REAL][~kept].known()
    synthetic = examples[RELEASED].known()
    if min(len(each.outcomes) for each in (real, synthetic, test)) < _MIN_ROWS:
        raise InputError(
            f"Too few rows have a known {target.name!r} to train and test a model: each needs "
            f"{_MIN_ROWS}. Leave out --target, or choose another column."
        )
    categorical = [at for at, column in enumerate(features) if not len(column.numbers)]
    trainings = [each.at_most(MOST_TRAINING_ROWS, rng) for each in (real, synthetic)]
    predictions = in_threads(lambda each: _predicted(each, test, categorical, classes), trainings)
    # Shuffled columns say nothing of the target, so the best model of them is a constant.
    predictions.append(_constant(real.outcomes, classes, len(test.outcomes)))
    scores = [_metrics(test.outcomes, predicted, classes) for predicted in predictions]
    return Prediction(
        target.name,
        "holdout" if has_holdout else "real",
        len(test.outcomes),
        {name: BaselinedMetric(*(each[name] for each in scores)) for name in scores[0]},
        far,
        left_out,
    )


def _outcomes(target: Coded, tables: Tables) -> tuple[Floats, int]:
    """Each id's class, or its amount if there are 0 classes. NaN is unknown."""
    held = np.flatnonzero(target.counts[REAL][:-1])
    outcomes = np.full(target.size, np.nan)
    if (held < len(target.numbers)).sum() > _MAX_NUMERIC_CLASSES:
        outcomes[: len(target.numbers)] = target.numbers
        return outcomes, 0
    # A score on a class of a few people would describe them.
    people = head_count(target.ids[REAL], target.size, tables.persons(REAL))
    held = held[people[held] >= tables.scope.smallest_cell]
    if not 2 <= len(held) <= _MAX_CLASSES:
        raise InputError(
            f"--target needs an amount, or from 2 to {_MAX_CLASSES} classes of at least "
            f"{tables.scope.smallest_cell} people, but {target.name!r} has {len(held):,}. Choose "
            "another column."
        )
    outcomes[held] = np.arange(len(held))
    return outcomes, len(held)


def _without_outliers(amounts: list[Floats]) -> tuple[list[Floats], int, int]:
    """Each table's amounts, rescaled, with NaN for those left out; and the release's two counts."""
    real = np.concatenate([own for table, own in enumerate(amounts) if table != RELEASED])
    real = real[~np.isnan(real)]
    bounds = outliers.fences(real)
    left_out = [outliers.outside(own, bounds) for own in amounts]
    far = int(left_out[RELEASED].sum())
    left_out[RELEASED] = outliers.excluded(amounts[RELEASED], real, bounds)
    unit = float(abs(real[~outliers.outside(real, bounds)]).max())
    kept = [
        np.where(flags, np.nan, own.clip(-_MAX_AMOUNT * unit, _MAX_AMOUNT * unit) / unit)
        for flags, own in zip(left_out, amounts, strict=True)
    ]
    return kept, far, int(left_out[RELEASED].sum())


def _predicted(
    training: _Examples, test: _Examples, categorical: list[int], classes: int
) -> Floats:
    """For each test row, an amount or the classes' probabilities."""
    # LightGBM keeps outcomes in single precision.
    centre, unit = (0, 1) if classes else (training.outcomes.mean(), training.outcomes.std() or 1)
    model = ReferenceModel.fit(
        training.features, categorical, (training.outcomes - centre) / unit, classes
    )
    return model.predict(test.features) * unit + centre


def _constant(outcomes: Floats, classes: int, rows: int) -> Floats:
    if not classes:
        return np.full(rows, outcomes.mean())
    return np.tile(np.bincount(outcomes.astype(int), minlength=classes) / len(outcomes), (rows, 1))


def _metrics(truth: Floats, predicted: Floats, classes: int) -> dict[str, float]:
    if not classes:
        return {"r_squared": float(1 - ((truth - predicted) ** 2).mean() / (truth.var() or 1))}
    actual: Ints = truth.astype(int)
    chosen, present = predicted.argmax(axis=1), np.unique(actual)
    pairs = ((actual == each, chosen == each) for each in present)
    f1 = [2 * (true & given).sum() / (true.sum() + given.sum()) for true, given in pairs]
    metrics = {"accuracy": float((chosen == actual).mean()), "macro_f1": float(np.mean(f1))}
    if len(present) < 2:
        return metrics
    areas = [area_under_curve(actual == each, predicted[:, each]) for each in present]
    return {"auc": float(np.mean(areas)), **metrics}
