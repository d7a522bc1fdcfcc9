"""Several decisions as the stages of a funnel, each among those who passed the ones before."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.labels import YesNo
from tabtrust.errors import InputError, verbatim
from tabtrust.fairness.impact.selection import Selection
from tabtrust.fairness.rates import WHOLE_FUNNEL
from tabtrust.report.words import listed

MOST_STAGES = 8
"""The stated limit."""


@dataclass(frozen=True, eq=False)
class Funnel:
    """Each row has `passed` so many stages. Then it stopped, unless it is `waiting` for a decision.

    The `irregular` rows have a yes after a no, and are taken to have stopped at the no.
    """

    names: tuple[str, ...]
    decisions: tuple[YesNo, ...]
    passed: Ints
    waiting: Ints
    irregular: Ints

    @classmethod
    def of(cls, names: Sequence[str], decisions: Sequence[YesNo]) -> "Funnel":
        """A blank before a later yes is a stage that was skipped, and counts as passed."""
        yes = np.array([each.yes & each.known for each in decisions])
        for (first, early), (second, late) in pairwise(zip(names, yes, strict=True)):
            if early.any() and not (early & ~late).any() and (late & ~early).any():
                raise InputError(
                    f"Everyone who passed {first!r} also passed {second!r}, and others did too, so "
                    f"{second!r} seems to come first. Give --decision the stages in their order."
                )
        known = np.array([each.known for each in decisions])
        later = np.logical_or.accumulate(yes[::-1])[::-1]
        passed = np.logical_and.accumulate(yes | (later & ~known)).sum(axis=0)
        at, ended = (passed.clip(max=len(names) - 1), np.arange(len(passed))), passed < len(names)
        flags = ended & ~known[at], ended & later[at]
        return cls(tuple(names), tuple(decisions), passed, *(e.astype(np.int8) for e in flags))

    @property
    def progress(self) -> Floats:
        """Higher for a row that went further, or as far and has a decision."""
        return self.passed - self.waiting / 2

    def take(self, rows: Ints) -> "Funnel":
        """Some rows."""
        own = self.passed[rows], self.waiting[rows], self.irregular[rows]
        return Funnel(self.names, self.decisions, *own)

    def selections(self) -> list[Selection]:
        """One for each stage, and then one for the whole funnel.

        All count the same outcomes, which say how far a person got. So a report hides small groups
        once for all stages, and no stage can be subtracted from another.
        """
        stages, decided = len(self.names), self.waiting == 0
        waits = [at for at in range(1, stages) if (~decided & (self.passed == at)).any()]
        outcomes = (
            *(1.0 * (decided & (self.passed == at)) for at in range(stages + 1)),
            *(1.0 * (~decided & (self.passed == at)) for at in waits),
        )
        found = []
        for at, (name, decision) in enumerate(zip(self.names, self.decisions, strict=True)):
            beyond = [stages + 1 + place for place, each in enumerate(waits) if each > at]
            found.append(
                Selection(
                    (self.passed > at).astype(float),
                    (self.passed > at) | (decided & (self.passed == at)),
                    decision.meaning,
                    stage=name,
                    joint=(outcomes, (*range(at + 1, stages + 1), *beyond), (at,)),
                )
            )
        whole = Selection(
            1.0 * (self.passed == stages),
            decided,
            listed([each.meaning for each in self.decisions], MOST_STAGES),
            others=tuple(dict.fromkeys(e for each in self.decisions for e in each.negative)),
            stage=WHOLE_FUNNEL,
            joint=(outcomes, (stages,), tuple(range(stages))),
        )
        return [*found, whole]


def require_stages(names: Sequence[str]) -> None:
    """Refuse too many, or one twice."""
    if len(names) > MOST_STAGES or len({*names}) < len(names):
        raise InputError(
            f"--decision takes up to {MOST_STAGES} different stages, and not "
            f"{verbatim(listed(names, 12))}."
        )
