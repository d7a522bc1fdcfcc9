"""An offset for each value of a text column that has more values than a tree can tell apart.

Trees see such a column's commonest values alone. The offsets are random intercepts: each is pulled
towards 0 by as much as the differences between all the values warrant.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.binning import Binning
from tabtrust.fairness.calibration.examples import BYTE_BINS, BYTE_LABELS, Examples
from tabtrust.io.archive import Arrays
from tabtrust.learners.boosting import CrossValidation
from tabtrust.parsing.rows import Rows

# The standard errors by which a column must help, on rows that its offsets did not see.
# Two is the usual bar of significance.
_GAIN_Z_THRESHOLD = 2.0
# Chosen by hand. Each step moves an offset by at most so much of a raw score.
_NEWTON_STEPS, _LONGEST_STEP = 5, 2


@dataclass(frozen=True, eq=False)
class Offsets:
    """For each of the `features`, what each of its codes adds to the raw score."""

    features: tuple[Binning, ...] = ()
    tables: tuple[Floats, ...] = ()

    @classmethod
    def fit(
        cls, examples: Examples, starts: Sequence[Floats], folds: CrossValidation
    ) -> tuple["Offsets", list[Floats]]:
        """The folds' mean, and each fold's new raw scores."""
        raw, features, tables = [*starts], [], []
        for feature, codes in examples.wide():
            found, after, gains = [], [], []
            for start, rows, held in zip(raw, folds.training, folds.held_out, strict=True):
                own = _intercepts(folds, rows, codes[rows], feature.size, start[rows])
                found.append(own)
                after.append(start + own[codes])
                old, new = (folds.loss(folds.target[held], e[held]) for e in (start, after[-1]))
                gains.append(folds.weight[held] * (old - new))
            each_row = np.concatenate(gains)
            if each_row.sum() > _GAIN_Z_THRESHOLD * each_row.std() * math.sqrt(len(each_row)):
                raw = after
                features.append(feature)
                tables.append(np.mean(found, axis=0))
        return cls(tuple(features), tuple(tables)), raw

    @classmethod
    def from_parts(cls, features: Sequence[Binning], arrays: Arrays) -> "Offsets":
        """The inverse of `parts`. The `features` that are too wide for a byte have offsets."""
        wide = tuple(each for each in features if each.size > BYTE_BINS)
        if not wide:
            return cls()
        ends = np.cumsum([each.size for each in wide])
        return cls(wide, tuple(np.split(arrays["offsets"].reshape(ends[-1]), ends[:-1])))

    def parts(self, features: Sequence[Binning]) -> Arrays:
        """For a model file, in the order of the model's `features`."""
        tables = self._by_name()
        own = [tables[each.name][1] for each in features if each.name in tables]
        return {"offsets": np.concatenate(own)} if own else {}

    def places(self, features: Sequence[Binning]) -> Ints:
        """Which of these features have offsets."""
        tables = self._by_name()
        return np.flatnonzero([each.name in tables for each in features])

    def widened(self, features: Sequence[Binning]) -> tuple[Binning, ...]:
        """The `features`, with all their values where those have offsets."""
        tables = self._by_name()
        return tuple(tables[each.name][0] if each.name in tables else each for each in features)

    def __call__(self, rows: Rows) -> Floats | float:
        """What is added to each row's raw score."""
        pairs = zip(self.features, self.tables, strict=True)
        return sum((table[feature.codes(rows)] for feature, table in pairs), 0.0)

    def _by_name(self) -> Mapping[str, tuple[Binning, Floats]]:
        return {
            own.name: (own, table) for own, table in zip(self.features, self.tables, strict=True)
        }


def narrowed(features: Sequence[Binning]) -> list[Binning]:
    """The inverse of `widened`: as trees and lines read them."""
    return [
        replace(each, labels=each.labels[:BYTE_LABELS]) if each.size > BYTE_BINS else each
        for each in features
    ]


def _intercepts(
    folds: CrossValidation, rows: Ints, codes: Ints, size: int, start: Floats
) -> Floats:
    """Newton steps under a normal prior, whose variance is estimated by the method of moments."""
    table, variance = np.zeros(size), 0.0
    loss, target, weight = folds.loss, folds.target[rows], folds.weight[rows] / folds.dispersion
    for step in range(_NEWTON_STEPS):
        gradients = loss.gradients(target, weight, loss.prediction(start + table[codes]))
        gradient, hessian = (sums_by(codes, each, size) for each in gradients.T)
        if not step:
            held = hessian > 0
            variance = (gradient[held] ** 2 / hessian[held] - 1).sum() / max(hessian.sum(), 1)
        if variance <= 0:
            break
        table += ((gradient - table / variance) / (hessian + 1 / variance)).clip(
            -_LONGEST_STEP, _LONGEST_STEP
        )
    return table
