"""The impact ratios, and the verdict that follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass

from tabtrust.aggregates.reference_group import firm_size
from tabtrust.data.binning import NAMELESS
from tabtrust.errors import InputError
from tabtrust.fairness.impact.nyc import Filing
from tabtrust.fairness.rates import RateTable


@dataclass(frozen=True)
class Choices:
    """The settings, and where the rows went. `rule` says who counts as selected."""

    rule: str | None
    otherwise: str | None
    basis: str
    favourable: str
    favourable_assumed: bool
    doubts: tuple[str, ...]
    not_selected: tuple[str, ...]
    median: float | None
    threshold: float
    fixed_reference: Mapping[str, str]
    min_reference: int | None
    exclusion_reason: str | None
    count: str | None
    weight: str | None
    strata: str | None
    min_cell: int
    rows: int
    people: int
    without_outcome: int

    @property
    def outcome_name(self) -> str:
        """What those who are left out have none of."""
        return "score" if self.basis == "score" else "decision"

    @property
    def question(self) -> str:
        """What to ask if the verdict turns on which end is good."""
        return (
            f"Nothing says whether it is good for a person if {self.rule}, and a group falls short "
            "if it is not. Give --favourable high if it is good, or low if it is bad."
        )

    @property
    def rate_name(self) -> str:
        """What the rules call the rate."""
        return "selection rate" if self.median is None else "scoring rate"


@dataclass(frozen=True, eq=False, repr=False)
class ImpactFigures:
    """`tables` have every group exactly. Pages and workbooks show those that are `published`."""

    tables: tuple[RateTable, ...]
    published: tuple[RateTable, ...]
    choices: Choices
    nyc: Filing | None

    @property
    def passes(self) -> bool:
        """Whether groups could be compared, and none is below the threshold, in any stratum."""
        rows = [row for table in self.tables for _, own in table.judged() for row in own]
        compared = any(
            row.z is not None
            and row.count >= self.choices.min_cell
            and {*row.group}.isdisjoint(NAMELESS)
            for row in rows
        )
        return compared and not any(row.below_threshold for row in rows)

    @property
    def rests_on_a_guess(self) -> bool:
        """Whether no group falls short only because high, or yes, was assumed to be good."""
        if not self.choices.favourable_assumed or self.nyc:
            return False
        sets = [rows for table in self.published for _, rows in table.judged()]
        if any(row.below_threshold for rows in sets for row in rows):
            return False
        for rows in sets:
            firm = firm_size(sum(row.count for row in rows))
            rates = [1 - row.rate for row in rows if row.rate is not None and row.count >= firm]
            if rates and min(rates) < self.choices.threshold * max(rates):
                return True
        return False

    def require_no_guess(self) -> None:
        """Refuse to pass a threshold that would be missed if the other end were the good one."""
        if self.rests_on_a_guess:
            raise InputError(self.choices.question)
