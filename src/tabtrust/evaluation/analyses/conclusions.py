"""Whether a term leads to another conclusion in the release, and whether chance explains that."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from tabtrust.aggregates.proportions import LEVEL, Estimate, critical_value
from tabtrust.evaluation.analyses.fits import Coefficients, NoEstimate
from tabtrust.evaluation.analyses.model import PosedModel
from tabtrust.evaluation.diagnostics.problems import Limits
from tabtrust.statistics.regression.formula import ModelFamily

# Both are set by hand.
_FALSE_ALARMS = 0.002
"""The chance that a resample of the real people has a term that is called changed."""
_SIZE_FACTOR = Limits(1.5, 3)
"""Between two coefficients that are significant and of one sign."""


class ConclusionChange(StrEnum):
    """What a reader of the release would conclude differently."""

    REVERSED = "sign reversed"
    GAINED = "significance gained"
    LOST = "significance lost"
    LACKING = "not estimable"
    SIZE = "size changed"


def is_significant(estimate: Estimate) -> bool:
    """Whether its 95% interval leaves out 0."""
    return estimate.low > 0 or estimate.high < 0


def overlap(real: Estimate, synthetic: Estimate) -> float | None:
    """The mean share of each interval that the other covers (Karr et al. 2006)."""
    if not (real.high > real.low and synthetic.high > synthetic.low):
        return None
    shared = max(min(real.high, synthetic.high) - max(real.low, synthetic.low), 0)
    return (shared / (real.high - real.low) + shared / (synthetic.high - synthetic.low)) / 2


@dataclass(frozen=True, eq=False)
class Conclusions:
    """The two fits of a `model`, among whose terms and others so many `tests` are made."""

    model: PosedModel
    real: Coefficients
    synthetic: Coefficients
    tests: int

    def of_term(self, at: int) -> tuple[ConclusionChange | None, bool, bool]:
        """Any change, whether it is beyond chance by itself, and whether it misleads.

        To mislead, it must be beyond chance even among so many terms.
        """
        real, synthetic = self.real.estimates[at], self.synthetic.estimates[at]
        if not real.defined:
            return None, False, False
        if not synthetic.defined:
            # Each of these people might as well have been in the release as in the real table.
            chance = (1 + self._length) ** -self._people_lacking(at)
            is_sure = chance < _FALSE_ALARMS / self.tests or not self._length
            return ConclusionChange.LACKING, is_sure, is_sure
        was, now = is_significant(real), is_significant(synthetic)
        differs, is_sure = self._differ(at, 1), self._differ(at, self.tests)
        if was and now and real.value * synthetic.value < 0:
            return ConclusionChange.REVERSED, differs, is_sure
        if was != now:
            return ConclusionChange.LOST if was else ConclusionChange.GAINED, differs, is_sure
        less, more = sorted([abs(real.value), abs(synthetic.value)])
        # A size that the other table rules out has not held, even if chance could explain it.
        is_apart = not (
            real.low <= synthetic.value <= real.high
            or synthetic.low <= real.value <= synthetic.high
        )
        if was and (differs or is_apart) and more >= _SIZE_FACTOR.warning * less:
            misleads = is_sure and more >= _SIZE_FACTOR.misleading * less
            return ConclusionChange.SIZE, differs, misleads
        return None, False, False

    @property
    def _length(self) -> float:
        return self.model.synthetic.people() / self.model.real.people()

    def _differ(self, at: int, tests: int) -> bool:
        """Beyond what a resample does, and significantly as between two samples.

        A long release has so small an error that the first test alone would see any trifle.
        """
        gap = abs(self.real.estimates[at].value - self.synthetic.estimates[at].value)
        real = float(self.real.errors[at])
        resampled = max(float(self.synthetic.errors[at]), real / math.sqrt(self._length))
        return gap > max(
            critical_value(_FALSE_ALARMS / 2 / tests) * resampled,
            critical_value(LEVEL / 2 / tests) * math.hypot(real, resampled),
        )

    def _people_lacking(self, at: int) -> float:
        """The real people who give a term its estimate, and have no like in the release."""
        real, reason = self.model.real, self.synthetic.reasons[at]
        if reason is NoEstimate.SEPARATION:
            return self._people_overlapping(at)
        if reason is NoEstimate.TOO_FEW:
            return max(real.people() - len(self.real.reasons) / self._length, 0)
        along = real.cases.terms @ self.synthetic.blind[:, at]
        theirs = self.model.synthetic.cases.terms[:1] @ self.synthetic.blind[:, at]
        apart = abs(along - theirs.sum())
        return real.people(apart > 1e-6 * apart.max())

    def _people_overlapping(self, at: int) -> float:
        """Those whose outcome nobody on their side of the term has in the release."""
        real, synthetic = self.model.real, self.model.synthetic
        is_logistic = self.model.design.family is ModelFamily.LOGISTIC
        separated = np.array([each is NoEstimate.SEPARATION for each in self.synthetic.reasons])
        separated &= np.ptp(real.cases.terms, axis=0) > 0
        ours, theirs = (
            [terms[:, at] != 0, terms[:, at] == 0, ~terms[:, separated].any(axis=1)]
            for terms in (real.cases.terms, synthetic.cases.terms)
        )
        events = real.cases.response > 0
        for own, other in zip(ours, theirs, strict=True):
            seen = np.unique(synthetic.cases.response[other] > 0)
            if len(seen) == 1 and (is_logistic or not seen[0]):
                return real.people(own & (events != seen[0]))
        # Several terms together separate a few outcomes by chance.
        rarer = min(real.people(ours[0] & events), real.people(ours[0] & ~events))
        return rarer / len(separated)
