"""One table's coefficients, with their intervals or the reason why they have none."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from tabtrust.aggregates.proportions import Z95, Estimate
from tabtrust.arrays import Flags, Floats
from tabtrust.evaluation.analyses.model import CompleteCases
from tabtrust.statistics.regression.formula import ModelFamily
from tabtrust.statistics.regression.plain import UNDETERMINED, fit_plainly, null_space

_LEAST_ERROR = 1e-9
"""Of the response's size. In an exact fit, floating point would otherwise decide significance."""


class NoEstimate(StrEnum):
    """Why a coefficient has no number."""

    ABSENT = "absent"
    NO_REFERENCE = "no reference"
    COLLINEAR = "collinear"
    SEPARATION = "separation"
    TOO_FEW = "too few people"


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Each term's estimate, and any reason why it is not defined.

    `errors` are those by which chance is judged, and hold even if the model is wrong. A column of
    `blind` is the combination of terms that would determine one term, and that no case varies in.
    """

    estimates: list[Estimate]
    reasons: list[NoEstimate | None]
    errors: Floats
    blind: Floats
    is_clustered: bool

    @classmethod
    def of(cls, family: ModelFamily, sample: CompleteCases, kept: Flags) -> "Coefficients":
        """Only the `kept` terms are in the model, so that a coefficient means the same in both."""
        cases = replace(sample.cases, terms=sample.cases.terms[:, kept])
        rows, is_clustered = len(cases.terms), sample.people() < len(cases.terms)
        values, errors, robust, lost = np.full((4, len(kept)), np.nan)
        blind = np.zeros((len(kept), len(kept)))
        lost[kept], blind[np.ix_(kept, kept)] = null_space(family, cases.terms)
        is_short = sample.people() <= kept.sum()
        if not is_short:
            fit = fit_plainly(family, cases, sample.persons if is_clustered else None)
            values[kept], errors[kept], robust[kept] = fit.coefficients, fit.errors, fit.jackknife
        width, cautious = Z95, np.fmax(errors, robust)
        if family in (ModelFamily.LINEAR, ModelFamily.POISSON) and not is_short:
            is_sandwich = is_clustered or bool(np.ptp(cases.weights))
            if family is ModelFamily.LINEAR and not is_sandwich:
                width = _student(rows - int(kept.sum()))
            elif not is_sandwich:
                # Counts mostly vary more than a Poisson model says, so its errors are too small.
                errors = robust
            sizes = abs(sample.cases.terms).max(axis=0)
            scale = abs(cases.response).max() if family is ModelFamily.LINEAR else 1
            errors = np.maximum(errors, _LEAST_ERROR * scale / np.where(sizes, sizes, 1))

        def reason(at: int) -> NoEstimate | None:
            if not sample.cases.terms[:, at].any():
                return NoEstimate.ABSENT
            if is_short:
                return NoEstimate.TOO_FEW
            if not kept[at] or lost[at] > UNDETERMINED:
                return NoEstimate.COLLINEAR
            return None if np.isfinite(values[at] + errors[at]) else NoEstimate.SEPARATION

        reasons = [*map(reason, range(len(kept)))]
        estimates = [
            Estimate() if why else Estimate(value, value - width * error, value + width * error)
            for why, value, error in zip(reasons, values.tolist(), errors.tolist(), strict=True)
        ]
        return cls(estimates, reasons, np.fmax(errors, cautious), blind, is_clustered)


def _student(degrees_of_freedom: int) -> float:
    """Fisher's expansion of the quantile, which has three decimals from 5 degrees of freedom."""
    z = Z95
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return float(sum(each / degrees_of_freedom**power for power, each in enumerate(terms)))
