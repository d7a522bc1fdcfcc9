"""Retraining LightGBM on a scheme's buckets, and testing it beside a model of the whole table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabtrust.aggregates.keys import renumber, salts
from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.data.label_types import LabelType
from tabtrust.kernels import in_threads
from tabtrust.learners.lightgbm_model import as_feature
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.rights.minimising.form_column import FormColumn
from tabtrust.rights.minimising.result import Guess, LearningCurvePoint, SchemeScore
from tabtrust.rights.minimising.scoring import (
    FeatureMatrix,
    Learner,
    MetricValue,
    metric_value,
    target_encoding,
)
from tabtrust.rights.minimising.target import Target

Buckets = Sequence[Ints]
"""For each column, the bucket of each of its bins."""

Candidate = Sequence[Buckets]
"""A scheme as found on each set of `Retraining.searched` rows. The last is the one to use."""

# These are heuristics. benchmarks/rights.py measures the losses that result.
_LEARNING_CURVE_SHARES = 3 / 4, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 64
_MIN_LEARNING_CURVE_ROWS = 100
_MAX_PLAIN_CATEGORIES = 200
"""LightGBM moves a few dozen categories at each split, so more also get a target encoding."""
_PRIOR_ROWS, _ENCODING_FOLDS = 5, 10
"""The smoothing of a target encoding, and the folds in which it is cross-fitted."""
_SECRET_QUANTILES, _SECRET_CATEGORIES = 5, 8
"""The classes into which a sensitive column is put, to be inferred from the others."""
_ROUNDS = {
    LabelType.BINARY: (100,),
    LabelType.CLASSES: (5, 10, 20, 35, 60),
    LabelType.AMOUNT: (5, 10, 20, 35, 60, 100),
}
"""LightGBM's default is 100. With so many, a model of every column overfits a noisy amount so badly
that a form with no column would seem to lose nothing. Several classes need a tree each a round."""
_SECRET_ROUNDS = (30,)


class Retraining:
    """Each fold is training rows, which alone choose its buckets and fit its model, and test rows.

    With several folds, the scheme to use is searched for on all rows.
    """

    def __init__(
        self,
        form_columns: Sequence[FormColumn],
        target: Target,
        folds: Sequence[tuple[Ints, Ints]],
        metric: str,
        min_cell: int,
    ):
        self.form_columns, self.target, self.min_cell = form_columns, target, min_cell
        self._folds, self._metric = folds, metric
        self._learner = Learner(target.classes, _ROUNDS[target.type], target.multiplicative)
        self.test = np.concatenate([test for _, test in folds])
        self.searched = [training for training, _ in folds] + [self.test] * (len(folds) > 1)
        self._columns = [each.binned.column for each in form_columns]
        self._full = self._evaluate(_with_encodings(self._columns, target, folds))
        buckets = sum(int(np.count_nonzero(each.counts[0])) for each in self._columns)
        unique = _unique(_patterns([each.ids[0] for each in self._columns], len(target.values)))
        self.whole = SchemeScore(
            buckets, len(form_columns), self._full.value, 0.0, 0.0, unique, self._full.rmse
        )

    def score(self, candidate: Candidate) -> SchemeScore:
        """How a scheme does."""
        versions = [*map(self._coarse, candidate)]
        found = self._evaluate(versions)
        sizes = [int(own.max()) + 1 for own in candidate[-1] if own.any()]
        loss, error = found.loss_from(self._full)
        unique = _unique(versions[-1].of_row)
        return SchemeScore(sum(sizes), len(sizes), found.value, loss, error, unique, found.rmse)

    def learning_curve(self, candidate: Candidate) -> list[LearningCurvePoint]:
        """How a scheme does with fewer training rows, from the most to the fewest."""
        versions, rows = [*map(self._coarse, candidate)], len(self.searched[0])

        def sample(size: int) -> LearningCurvePoint:
            return LearningCurvePoint(size, *self._evaluate(versions, size).loss_from(self._full))

        sizes = [int(rows * each) for each in _LEARNING_CURVE_SHARES]
        return in_threads(sample, [each for each in sizes if each >= _MIN_LEARNING_CURVE_ROWS])

    def attribute_inference(self, column: Coded, buckets: Buckets) -> Guess:
        """How well a column is guessed: a number's fifth of the rows, or a common text."""
        bins = quantile_bins(column, column.counts[0], _SECRET_QUANTILES, _SECRET_CATEGORIES)
        secret = bins[column.ids[0]]
        others = [each for each in self._columns if each.name != column.name]
        kept = any(
            own.any() and each.name == column.name
            for each, own in zip(self._columns, buckets, strict=True)
        )

        classes = max(int(secret.max()) + 1, 2)
        learner = Learner(classes, _ROUNDS[LabelType.BINARY] if classes == 2 else _SECRET_ROUNDS)

        def share_right(version: FeatureMatrix) -> float:
            chances = np.concatenate(
                [learner.fit_and_predict(version, secret, *fold)[-1] for fold in self._folds]
            )
            return float((chances.argmax(axis=1) == secret[self.test]).mean())

        blind = self._coarse([0 * own for own in buckets])
        versions = [blind, _raw(others) if others else blind, self._coarse(buckets)]
        return Guess(column.name, kept, *in_threads(share_right, versions))

    def _coarse(self, buckets: Buckets) -> FeatureMatrix:
        kept = [
            (each, own) for each, own in zip(self.form_columns, buckets, strict=True) if own.any()
        ]
        columns = [own.take(each.rows) for each, own in kept]
        of_row = _patterns(columns, len(self.target.values))
        examples = np.zeros(of_row.max() + 1, dtype=np.int64)
        examples[of_row] = np.arange(len(of_row))
        matrix = np.array([each[examples] for each in columns], dtype=np.float32)
        categorical = [at for at, (each, _) in enumerate(kept) if not each.is_ordered]
        return FeatureMatrix(matrix.reshape(len(kept), len(examples)).T, categorical, of_row)

    def _evaluate(self, versions: Sequence[FeatureMatrix], rows: int | None = None) -> MetricValue:
        """At the best of the learner's numbers of rounds."""
        by_fold = [
            self._learner.fit_and_predict(each, self.target.values, training[:rows], test)
            for each, (training, test) in zip(versions, self._folds, strict=False)
        ]
        stages = map(self._metric_of, zip(*by_fold, strict=True))
        return max(stages, key=lambda each: each.contributions.mean())

    def _metric_of(self, predictions: Sequence[Floats]) -> MetricValue:
        """Classes go fold by fold: pooled scores would break a coarse scheme's ties the wrong way.

        Amounts are pooled, since a heavy tail gives each fold another variance.
        """
        values = self.target.values
        if not self.target.classes:
            return metric_value(self._metric, values[self.test], np.concatenate(predictions))
        pairs = zip(predictions, self._folds, strict=True)
        scores = [metric_value(self._metric, values[test], own) for own, (_, test) in pairs]
        value = np.average(
            [each.value for each in scores], weights=[len(each.contributions) for each in scores]
        )
        return MetricValue(float(value), np.concatenate([each.contributions for each in scores]))


def _raw(columns: Sequence[Coded]) -> FeatureMatrix:
    matrix = np.stack([as_feature(each)[each.ids[0]] for each in columns], axis=1)
    categorical = [at for at, each in enumerate(columns) if not len(each.numbers)]
    return FeatureMatrix(matrix, categorical, np.arange(len(matrix)))


def _with_encodings(
    columns: Sequence[Coded], target: Target, folds: Sequence[tuple[Ints, Ints]]
) -> list[FeatureMatrix]:
    """The whole table for each fold, with a target encoding of each column of many categories."""
    raw = _raw(columns)
    wide = [
        each
        for each in columns
        if not len(each.numbers) and (each.counts[0] >= SMALLEST_CELL).sum() > _MAX_PLAIN_CATEGORIES
    ]
    if not wide:
        return [raw] * len(folds)
    rates = (
        [_cross_fitted_encoding(each, target, training) for each in wide] for training, _ in folds
    )
    return [replace(raw, matrix=np.column_stack([raw.matrix, *own])) for own in rates]


def _cross_fitted_encoding(column: Coded, target: Target, training: Ints) -> Floats:
    """Shaped (rows, outputs), from the `training` rows with each text but not the row itself."""
    ids, outputs = column.ids[0], target.outputs(training)

    def among(chosen: Ints) -> Floats:
        own, prior = ids[training[chosen]], outputs.mean(axis=1)
        return target_encoding(own, outputs[:, chosen], column.size, prior, _PRIOR_ROWS).T

    places = np.arange(len(training))
    found, folds = among(places)[ids], places % _ENCODING_FOLDS
    for fold in range(_ENCODING_FOLDS):
        own = training[folds == fold]
        found[own] = among(places[folds != fold])[ids[own]]
    return found


def _patterns(columns: Sequence[Ints], rows: int) -> Ints:
    keys = np.zeros(rows, dtype=np.uint64)
    for at, ids in enumerate(columns):
        keys += salts(int(ids.max()) + 1, at)[ids]
    return renumber(keys)[0]


def _unique(patterns: Ints) -> float:
    return float((np.bincount(patterns) == 1).sum() / len(patterns))
