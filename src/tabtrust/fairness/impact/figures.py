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
    """The settings, and where the rows went. `rule` says who counts as selected.

    Some `controls` were read as `categories`. The `irregular` people have a yes after a no in the
    `stages`. Each `person` was counted once, and some have `conflicts` between their rows' groups.
    With no person, a `repeated_id` suggests that there should be one.
    """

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
    amount: str | None = None
    controls: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    parts: int = 0
    stages: tuple[str, ...] = ()
    irregular: int = 0
    group_probabilities: tuple[str, ...] = ()
    without_probabilities: int = 0
    person: str | None = None
    conflicts: int = 0
    repeated_id: str | None = None

    @property
    def outcome_name(self) -> str:
        """What those who are left out have none of."""
        return self.basis if self.basis in ("score", "amount") else "decision"

    @property
    def question(self) -> str:
        """What to ask if the verdict turns on which end is good."""
        if self.amount is not None:
            return (
                f"Nothing says whether a high {self.amount!r} is good for a person. Give "
                "--favourable high if it is, as pay is, or low if it is a price."
            )
        return (
            f"Nothing says whether it is good for a person if {self.rule}, and a group falls short "
            "if it is not. Give --favourable high if it is good, or low if it is bad."
        )

    @property
    def sign(self) -> int:
        """1 if a higher figure in the tables is better, -1 if worse, and 0 if nothing says."""
        if self.amount is None:
            return 1
        return 0 if self.favourable_assumed else 1 if self.favourable == "high" else -1

    @property
    def layers(self) -> str | None:
        """What each stratum or part is one of."""
        return self.strata or " and ".join(self.by) or None

    @property
    def rate_name(self) -> str:
        """What the rules call the rate."""
        return "selection rate" if self.median is None else "scoring rate"


@dataclass(frozen=True)
class SweepPoint:
    """At this `cutoff`: everyone's selection `rate`, and a table for each column of groups."""

    cutoff: float
    rate: float
    tables: tuple[RateTable, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ImpactFigures:
    """`tables` have every group exactly. Pages and workbooks show those that are `published`."""

    tables: tuple[RateTable, ...]
    published: tuple[RateTable, ...]
    choices: Choices
    nyc: Filing | None
    sweep: tuple[SweepPoint, ...]
    published_sweep: tuple[SweepPoint, ...]

    @property
    def passes(self) -> bool:
        """Whether groups could be compared, and none is below the threshold in any part."""
        rows = [row for table in self.tables for _, own in table.judged() for row in own]
        compared = any(
            row.z is not None
            and row.below_threshold is not None
            and row.count >= self.choices.min_cell
            and (row.inferred is not None or {*row.group}.isdisjoint(NAMELESS))
            for row in rows
        )
        unasked = self.choices.amount is not None and self.rests_on_a_guess
        return compared and not unasked and not any(row.below_threshold for row in rows)

    @property
    def rests_on_a_guess(self) -> bool:
        """Whether no group falls short only because high, or yes, was assumed to be good."""
        if not self.choices.favourable_assumed or self.nyc:
            return False
        sets = [rows for table in self.published for _, rows in table.judged()]
        if self.choices.amount is not None:
            return True
        if any(row.below_threshold for rows in sets for row in rows):
            return False
        for rows in sets:
            firm = firm_size(sum(row.count for row in rows))
            sure = (row for row in rows if not (row.inferred and row.excluded))
            rates = [1 - row.rate for row in sure if row.rate is not None and row.count >= firm]
            if rates and min(rates) < self.choices.threshold * max(rates):
                return True
        return False

    def require_no_guess(self) -> None:
        """Refuse to pass a threshold that would be missed if the other end were the good one."""
        if self.rests_on_a_guess:
            raise InputError(self.choices.question)
