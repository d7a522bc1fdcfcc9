"""What the attacks measured, and how the verdict follows from that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tabtrust.evaluation.risk.exposure import ColumnRisk, GroupRisk
from tabtrust.evaluation.risk.subjects import Risk
from tabtrust.evaluation.risk.validity_checks import FailedCheck
from tabtrust.evaluation.scope import Scope

Verdict = Literal["leak", "no leak found", "inconclusive"]

_LARGEST_UNDETECTED_LEAK = 0.05
"""No release is cleared unless copying this share of its people would have been noticed.

Set by hand.
"""


@dataclass(frozen=True)
class AttackResult:
    """The strongest attack of one kind, and the risk that it showed."""

    method: str
    columns: tuple[tuple[str, ...], ...]
    risk: Risk


@dataclass(frozen=True, eq=False, repr=False)
class RiskFigures:
    """`smallest_leak` is the least share of people whose copied rows would have been found.

    `copying_proven` says, of the real table and of the holdout, whether that table alone proves
    that its rows were copied. Where people have many rows, `copied_parts` has the risks from
    copies of their "histories", of single "rows" and of their "keys". The person table is
    `inferred` if it was found from the keys.
    """

    scope: Scope
    risks: Mapping[str, AttackResult]
    copies: Risk
    copying_proven: tuple[bool, ...]
    smallest_leak: float | None
    failed_checks: tuple[FailedCheck, ...]
    rows_attacked: tuple[int, int]
    columns: tuple[ColumnRisk, ...]
    groups: tuple[GroupRisk, ...]
    copied_parts: Mapping[str, Risk] = field(default_factory=dict, kw_only=True)
    inferred: bool = field(default=False, kw_only=True)

    @property
    def by_attack(self) -> dict[str, Risk]:
        """The four `risks`, and then those of exact copies."""
        risks = {name: each.risk for name, each in self.risks.items()}
        return {**risks, "copies": self.copies, **self.copied_parts}

    @property
    def verdict(self) -> Verdict:
        """A holdout that overlaps can only hide a leak; one from elsewhere can also fake it."""
        if any(self.copying_proven) or (self.beats_chance and not self.is_confounded):
            return "leak"
        blocked = any(check.blocking for check in self.failed_checks)
        return "no leak found" if self.has_enough_power and not blocked else "inconclusive"

    @property
    def beats_chance(self) -> bool:
        """Whether any attack does: on everyone, in a group, or on a column."""
        risks = [*self.by_attack.values(), *(each.risk for each in self.groups)]
        return any(each.found for each in risks) or any(each.found for each in self.columns)

    @property
    def is_confounded(self) -> bool:
        """Whether members and holdout differ in more than membership."""
        return any(check.kind == "population" for check in self.failed_checks)

    @property
    def has_enough_power(self) -> bool:
        """Whether the planted leak was found."""
        return self.smallest_leak is not None and self.smallest_leak <= _LARGEST_UNDETECTED_LEAK
