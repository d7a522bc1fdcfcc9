"""The noise that `stats` would add, from the header and the settings alone."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabtrust.aggregates.proportions import Z95
from tabtrust.errors import InputError
from tabtrust.privacy.accounting import rho_to_epsilon, rounded_up
from tabtrust.privacy.discovery.allocation import COMMON_VALUES, ColumnBudget
from tabtrust.privacy.ledger import Account
from tabtrust.privacy.receipt import Receipt
from tabtrust.report.content import Finding, Report, Table
from tabtrust.report.result import Result
from tabtrust.report.words import listed
from tabtrust.statistics.pipeline import (
    LEAST_DISCOVERY_SHARE,
    MOST_DISCOVERY_SHARE,
    PEOPLE_SHARE,
    ROW_COUNT_SHARE,
    StatsPlan,
)
from tabtrust.statistics.tables.planner import ResidualPlan
from tabtrust.statistics.tables.shares import TableShares
from tabtrust.statistics.tables.wording import table_name

_ASSUMED_VALUES = 8
"""Of a column whose groups are not declared."""
_NO_FORECAST = "The formulas are understood. A regression's error cannot be forecast from a header."
_MIN_EPSILON = 1e-3


@dataclass(frozen=True)
class TableForecast:
    """95% margins of the noise: of a `count` in rows, and of a `sum` in rows at its cap."""

    columns: tuple[str, ...]
    count: float
    sum: float | None


@dataclass(frozen=True, eq=False, repr=False)
class StatsForecast(Result):
    """What a run of `stats` would give. Nothing has been read or spent.

    Attributes:
        epsilon: As given, or the least that meets the wanted `margin`.
        margin: The margin of a count that was asked for, if any.
        tables: The margins of each table's noise.
        plan: The checked settings.
        account: The ledger as the run would leave it, if there is one.
    """

    epsilon: float
    margin: float | None
    tables: tuple[TableForecast, ...]
    plan: StatsPlan
    account: Account | None
    protected: tuple[Path, ...] = ()

    @classmethod
    def of(cls, plan: StatsPlan, margin: float | None = None) -> "StatsForecast":
        """A ledger that has no room for the run refuses this too."""
        job = plan.job
        return cls(
            job.budget.epsilon, margin, _tables(plan), plan, job.curator.preview(), job.inputs
        )

    def report(self) -> Report:
        request = self.plan.request
        opening = "This is a dry run: no row was read, and nothing was spent."
        if self.margin is not None:
            opening += (
                f" A margin of {self.margin:g} rows on every count needs epsilon {self.epsilon:g}."
            )
        figures = {
            "a count, in rows": [f"±{each.count:,.1f}" for each in self.tables],
            "a sum, in rows at its cap": [
                "" if each.sum is None else f"±{each.sum:,.1f}" for each in self.tables
            ],
        }
        names = [[table_name(each.columns)] for each in self.tables]
        meaning = (
            "Noise stays within these margins 19 times in 20, however many rows there are. The "
            "intervals will be wider, since they also allow for sampling and for caps."
            + " For a mean, divide its sum's margin by the group's rows." * bool(request.mean)
            + " A median's error depends on how the numbers are spread, and cannot be forecast."
            * bool(request.median)
            + " With weights, a row here is one at the weights' cap." * (request.weight is not None)
        )
        margins: list[Finding | Table] = [
            Table.of_columns(["table"], names, figures),
            Finding(meaning),
        ]
        summary: list[Finding | Table] = [
            Finding(opening),
            Receipt.of(self.plan.job.budget).promise(),
            *(margins if self.plan.tables_share else ()),
            *[Finding(_NO_FORECAST)] * bool(self.plan.models),
            *self._assumptions(),
        ]
        standing = [self.account.standing()] if self.account else []
        return Report("Dry run of private statistics", [*summary, *standing])

    def to_dict(self) -> dict[str, Any]:
        ledger = {"ledger": self.account.to_dict()} if self.account else {}
        return {
            "epsilon": self.epsilon,
            "delta": self.plan.job.budget.delta,
            "margin": self.margin,
            "tables": [
                {"columns": list(each.columns), "count_margin": each.count, "sum_margin": each.sum}
                for each in self.tables
            ],
            "undeclared": self.plan.undeclared,
            "warnings": self.report().warnings(),
            **ledger,
        }

    def _assumptions(self) -> list[Finding]:
        plan, job = self.plan, self.plan.job
        if not plan.undeclared:
            return []
        worst = math.sqrt((1 - LEAST_DISCOVERY_SHARE) / (1 - MOST_DISCOVERY_SHARE)) - 1
        text = (
            f"The values of {listed([*map(repr, plan.undeclared)])} are not declared, so finding "
            f"them takes about {LEAST_DISCOVERY_SHARE:.0%} of the budget. In a short table it "
            f"takes more, and the margins are up to {worst:.0%} wider."
        )
        if any(plan.request.known_size(job, name) is None for name in plan.request.grouping):
            part = job.budget.part(
                LEAST_DISCOVERY_SHARE * job.budget.rho, job.budget.discovery_delta
            )
            own = ColumnBudget.of(part, plan.columns, job.schema)
            rows, _ = own.threshold(COMMON_VALUES * own.rho, job.budget.unit)
            text += (
                f" A column of groups is taken to have {_ASSUMED_VALUES} values. One in fewer than "
                f"about {rows:,} rows may not be named, unless --schema lists it."
            )
        return [Finding(text)]


def epsilon_for(plan: StatsPlan, margin: float) -> float:
    """The least at which no count's noise has a wider `margin`. Noise goes as 1 / √rho."""
    budget = plan.job.budget
    rho = budget.rho * (max(each.count for each in _tables(plan)) / margin) ** 2
    epsilon = rho_to_epsilon(rho, budget.delta - budget.discovery_delta)
    if epsilon > 1e6:
        raise InputError(f"No epsilon gives a --margin of {margin:g}. Allow a wider one.")
    return max(float(rounded_up(epsilon).replace(",", "")), _MIN_EPSILON)


def _tables(plan: StatsPlan) -> tuple[TableForecast, ...]:
    request, budget = plan.request, plan.job.budget
    sizes = [request.known_size(plan.job, name) or _ASSUMED_VALUES + 2 for name in request.grouping]
    residuals = ResidualPlan(sizes, request.positions)
    left = 1 - ROW_COUNT_SHARE - LEAST_DISCOVERY_SHARE * bool(plan.undeclared)
    left -= PEOPLE_SHARE * (budget.unit.person is not None)
    shares = TableShares.of(request, (plan.tables_share or 1) * left * budget.rho)
    return tuple(
        TableForecast(
            columns,
            Z95 * residuals.noise(table) * budget.sigma_for(shares.counts),
            Z95 * residuals.noise(table) * budget.sigma_for(shares.sums)
            if request.summed
            else None,
        )
        for columns, table in zip(request.tables, request.positions, strict=True)
    )
