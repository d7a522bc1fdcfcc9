"""The guarantee of one release in plain words, following NIST SP 800-226."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tabtrust.addresses import Address
from tabtrust.files import FilePath
from tabtrust.privacy.accounting import rounded_up
from tabtrust.privacy.budget import Budget, BudgetStep
from tabtrust.report.charts import Bars
from tabtrust.report.content import Finding, Section, Table
from tabtrust.report.words import counted


@dataclass(frozen=True)
class Receipt:
    """What was promised and how it was spent. It holds only settings and noised decisions.

    `rows_per_person` is None if all of a person's rows were used.
    """

    epsilon: float
    delta: float
    rho: float
    discovery_delta: float
    person: str | None
    rows_per_person: int | None
    steps: tuple[BudgetStep, ...]

    @classmethod
    def of(cls, budget: Budget) -> "Receipt":
        """The receipt for all that `budget` has paid for."""
        limits = budget.epsilon, budget.delta, budget.rho, budget.discovery_delta
        rows = None if budget.unit.all_rows else budget.unit.rows_per_person
        return cls(*limits, budget.unit.person, rows, tuple(budget.steps))

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Receipt":
        """The inverse of `to_dict`."""
        if fields["rho"] <= 0:
            raise ValueError("not a budget")
        steps = tuple(
            BudgetStep(**(step | {"columns": tuple(step["columns"])})) for step in fields["steps"]
        )
        return replace(cls(**fields), steps=steps)

    def to_dict(self) -> dict[str, Any]:
        """Plain values."""
        steps = [vars(step) | {"columns": list(step.columns)} for step in self.steps]
        return vars(self) | {"steps": steps}

    def promise(self) -> Finding:
        """The guarantee in one sentence."""
        most = self.rows_per_person
        rows = "all their rows" if most is None else f"at most {counted(most, 'row')} used"
        unit = (
            "each row, taken as one person"
            if self.person is None
            else f"each person in {self.person!r}, with {rows}"
        )
        weak = self.epsilon > 10
        return Finding(
            f"Differentially private with epsilon {self.epsilon:g} and delta {self.delta:g}, "
            f"for {unit}."
            + (" An epsilon above 10 promises little: do not rely on it." if weak else ""),
            warning=weak,
        )

    def meaning(self, covered: str) -> Section:
        """What the guarantee says of the `covered` outputs, and what it does not."""
        odds = rounded_up(math.exp(self.epsilon)) if self.epsilon < 6 else f"e^{self.epsilon:g}"
        person = (
            "Each row was taken to be a different person, which the run cannot confirm. Someone "
            "with several rows is less well protected: their epsilon grows with each row, unless "
            "the run is told which column names the person."
            if self.person is None
            else f"A person is one of {self.person!r} with every row that belongs to them, however "
            "many those are. No real key is released. A row that tells of somebody else, such as a "
            "relative, protects only the person whose row it is."
            if self.rows_per_person is None
            else f"A person is everyone with the same value of {self.person!r}; rows with no value "
            f"count as one person. At most {counted(self.rows_per_person, 'row')} of each were "
            "used, and none of the column's values is released."
        )
        change = (
            "row been added to the table or removed from it"
            if self.person is None
            else "person been added to the table or removed from it, with all their rows"
        )
        return Section(
            "What this means",
            [
                Finding(
                    f"Had any one {change}, no result could have become more than {odds} times as "
                    f"likely, apart from a chance of {self.delta:g}. This holds whatever else an "
                    "attacker knows."
                ),
                Finding(person),
                Finding(f"Covered: {covered}."),
                Finding(
                    "Not covered: the column names and the file's layout, the settings and all "
                    "that a schema declares, which are taken to be public; the time and memory "
                    "that the run took; any error that refused the file; and other releases about "
                    "the same people, whose costs add to this one."
                ),
            ],
        )

    def spending(self) -> Section:
        """The budget, step by step."""
        by_purpose: dict[str, list[float]] = defaultdict(list)
        for step in self.steps:
            by_purpose[step.purpose].append(step.rho)
        shares = {purpose: math.fsum(rhos) / self.rho for purpose, rhos in by_purpose.items()}
        by_purpose["total"] = [step.rho for step in self.steps]
        rows = []
        for purpose, rhos in by_purpose.items():
            spent = math.fsum(rhos)
            rows.append([purpose, f"{len(rhos):,}", f"{spent:.3g}", f"{spent / self.rho:.1%}"])
        discovery = (
            f" Of delta, {self.discovery_delta:g} was set aside for naming undeclared values."
            if self.discovery_delta
            else ""
        )
        return Section(
            "How the budget was spent",
            [
                Finding(
                    f"The limit was rho = {self.rho:.6g} in zero-concentrated differential "
                    f"privacy, converted by the bound of Canonne, Kamath and Steinke.{discovery} "
                    "Neighbouring tables differ by adding or removing one "
                    + ("row." if self.person is None else "person.")
                ),
                Bars("Share of the budget", list(shares), {"share": list(shares.values())}),
                Table(["step", "uses", "rho", "share"], rows, numeric=(1, 2, 3)),
                Finding(
                    "The noise came from OpenDP's exact discrete Gaussian and noisy maximum, which "
                    "take no seed. OpenDP marks both as contributed code that is not fully vetted."
                ),
            ],
        )


def receipt_path(output: FilePath) -> Path:
    """Where the receipt for an output goes. For a server, it is the working folder."""
    if isinstance(output, Address):
        place = Path(Path(output.place).name if output.url else output.place)
        if output.store == "Data Package" and place.parent.name not in ("", ".."):
            place = place.parent
        return Path(".".join(filter(None, (str(place), output.label, "receipt.txt"))))
    return Path(f"{Path(output)}.receipt.txt")
