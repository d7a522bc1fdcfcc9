"""The repair of several classes' probabilities.

Matrix scaling recalibrates them together. The default repair then corrects each class against the
rest, and each row is rescaled to add up to 1.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import Binning
from tabtrust.fairness.calibration import auto
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.links import LogitLink
from tabtrust.fairness.calibration.matrix_scaling import MatrixScaling
from tabtrust.fairness.calibration.shared_features import SharedFeatures
from tabtrust.io.archive import Arrays
from tabtrust.parsing.rows import Rows

_FEWEST_OF_A_CLASS = 8
"""Two for each fold. A rarer class gets no repair of its own."""


@dataclass(frozen=True, eq=False)
class ClassCorrection:
    """Scores are shaped (rows, classes). `each` has a correction for each of the `repaired`."""

    scaling: MatrixScaling
    repaired: Ints
    each: SharedFeatures

    @classmethod
    def fit(cls, examples: Examples) -> "ClassCorrection":
        """The label holds each row's class."""
        classes = examples.label.astype(np.int64)
        scaling = MatrixScaling.fit(examples.score, classes, examples.weight)
        scaled = scaling(examples.score)
        counts = np.bincount(classes, minlength=scaled.shape[1])
        repaired = np.flatnonzero(np.minimum(counts, len(classes) - counts) >= _FEWEST_OF_A_CLASS)
        each = (examples.predicting((classes == at) * 1.0, scaled[:, at]) for at in repaired)
        corrections = tuple(auto.fit(own, LogitLink()).correction for own in each)
        return cls(scaling, repaired, SharedFeatures(corrections))

    @classmethod
    def from_parts(cls, features: tuple[Binning, ...], arrays: Arrays) -> "ClassCorrection":
        """The inverse of `parts`."""
        scaling, each = (
            MatrixScaling.from_parts(arrays),
            SharedFeatures.from_parts(features, arrays),
        )
        repaired = np.arange(scaling.classes)[arrays["repaired"].reshape(len(each.corrections))]
        return cls(scaling, repaired, each)

    @property
    def features(self) -> tuple[Binning, ...]:
        return self.each.features

    @property
    def updates(self) -> int:
        return self.each.updates + 1

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        shares = self.scaling(scores)
        for at, (correction, codes) in zip(self.repaired, self.each.coded(rows), strict=True):
            shares[:, at] = correction.of_codes(rows, shares[:, at].copy(), codes)
        rescaled: Floats = shares / shares.sum(axis=1, keepdims=True)
        return rescaled

    def parts(self) -> Arrays:
        return {**self.scaling.parts(), "repaired": self.repaired, **self.each.parts()}
