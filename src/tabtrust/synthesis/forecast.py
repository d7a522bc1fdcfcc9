"""What a dry run has to say."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from tabtrust.aggregates.proportions import Z95
from tabtrust.data.schema import Schema
from tabtrust.privacy.budget import Budget, scale_for
from tabtrust.privacy.discovery.allocation import (
    COMMON_VALUES,
    MOST_SECOND_SEARCH,
    ColumnBudget,
    undeclared_columns,
)
from tabtrust.privacy.ledger import Account
from tabtrust.privacy.receipt import Receipt
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.report.content import Finding, Report
from tabtrust.report.result import Result
from tabtrust.report.words import counted, listed
from tabtrust.synthesis.expected_errors import EPSILONS, ExpectedErrors, errors_in_words
from tabtrust.synthesis.groups.measuring import MAX_GROUP_BUDGET_SHARE
from tabtrust.synthesis.groups.request import AuditRequest
from tabtrust.synthesis.plan import SynthesisPlan

_Z99 = 2.33
"""Noise stays below this many sigmas 99 times in 100."""


@dataclass(frozen=True)
class PublishedNames:
    """The `names` that a release would carry, and the columns whose values it would not.

    The `checked` columns would stop the run if they repeat.
    """

    names: tuple[str, ...]
    withheld: tuple[str, ...]
    withheld_unless_flags: tuple[str, ...]
    checked: tuple[str, ...]

    @classmethod
    def of(cls, names: Sequence[str], schema: Schema, unit: PrivacyUnit) -> "PublishedNames":
        """From the header and the settings alone."""
        checked = schema.keys if unit.is_assumed else ()
        withheld, flags = (
            tuple(name for name in each if name in names)
            for each in (schema.withheld, schema.possible_flags)
        )
        return cls(tuple(names), withheld, flags, checked)

    def findings(self) -> list[Finding]:
        """Every name in full, since a wrong header shows only there."""

        def quoted(names: Sequence[str]) -> str:
            return listed([*map(repr, names)], most=len(names))

        texts = [f"These column names would be published as they stand: {quoted(self.names)}."]
        if self.withheld:
            texts.append(f"Withheld as identifiers, and given fresh keys: {quoted(self.withheld)}.")
        if self.withheld_unless_flags:
            names = quoted(self.withheld_unless_flags)
            texts.append(f"Withheld unless they hold only yes and no: {names}.")
        if not (self.withheld or self.withheld_unless_flags):
            texts.append("No column is withheld by its name or by the schema.")
        if self.checked:
            texts.append(
                f"The run would stop if values repeat in {quoted(self.checked)}. If a person can "
                "have several rows, give --person; if not, --row-is-person skips that check."
            )
        return [*map(Finding, texts)]


@dataclass(frozen=True)
class SurvivalThresholds:
    """How many rows must hold an undeclared value. The counts are None if all is declared.

    At `threshold` it has an even chance, and at `safe_count` 99 in 100. No second search can
    bring the threshold below `lowest_threshold`.
    """

    columns: int
    undeclared: int
    threshold: int | None = None
    safe_count: int | None = None
    lowest_threshold: int | None = None

    @classmethod
    def of(cls, budget: Budget, names: Sequence[str], schema: Schema) -> "SurvivalThresholds":
        """From the header and the settings alone."""
        undeclared = len(undeclared_columns(names, schema))
        if not undeclared:
            return cls(len(names), 0)
        column_budget = ColumnBudget.of(budget, names, schema)
        threshold, noise = column_budget.threshold(COMMON_VALUES * column_budget.rho, budget.unit)
        lowest, _ = column_budget.threshold(MOST_SECOND_SEARCH * budget.rho, budget.unit)
        return cls(len(names), undeclared, threshold, _safe_count(threshold, noise), lowest)

    def findings(self) -> list[Finding]:
        """The counts in words."""
        if self.threshold is None:
            return [Finding("Nothing has to be discovered, so no value has to be common.")]
        return [
            Finding(
                f"With {self.undeclared} of {counted(self.columns, 'column')} to discover, a value "
                f"must be in about {self.threshold:,} rows to survive, and in {self.safe_count:,} "
                "to be sure. Rarer numbers and dates fall into ranges. Rarer text becomes (other), "
                "though columns that lose much get a second search, which at best reaches values "
                f"in {self.lowest_threshold:,} rows."
            ),
            Finding(
                f"If the table has fewer than about {10 * self.threshold:,} rows, or rare values "
                "matter, declare the columns. `tabtrust schema DATA -o schema.json` drafts that."
            ),
        ]


@dataclass(frozen=True)
class GroupForecast:
    """At the most that groups may cost: the `noise` on a count, and the `smallest` size at which
    a rate is within five points. An undeclared group needs `safe_count` rows to be named."""

    noise: float
    smallest: int
    safe_count: int | None

    @classmethod
    def of(
        cls,
        budget: Budget,
        names: Sequence[str],
        schema: Schema,
        audit: AuditRequest,
    ) -> "GroupForecast":
        """From the header and the settings alone."""
        noise = scale_for(budget.unit.rows_per_person, MAX_GROUP_BUDGET_SHARE * budget.rho)
        safe_count = None
        if undeclared_columns(audit.uncut, schema):
            column_budget = replace(ColumnBudget.of(budget, names, schema), audited=True)
            rho = column_budget.search(COMMON_VALUES, budget)
            safe_count = _safe_count(*column_budget.threshold(rho, budget.unit))
        # An outcome splits each count in two.
        return cls(
            noise, math.ceil(Z95 * noise * len(audit.roles.judged) ** 0.5 / 0.05), safe_count
        )

    def finding(self) -> Finding:
        """In words."""
        text = (
            f"The groups get up to {MAX_GROUP_BUDGET_SHARE:.0%} of the budget. A rate in the "
            "synthetic table can then be within 5 points for a group of about "
            f"{self.smallest:,} rows or more."
        )
        if self.safe_count:
            text += f" An undeclared group needs {self.safe_count:,} rows to be sure of a name."
        return Finding(text)


def _expected_errors(
    given: Budget, names: Sequence[str], schema: Schema, rows: int
) -> tuple[ExpectedErrors, ...]:
    columns = sum(name not in schema.withheld for name in names)

    def at(epsilon: float) -> ExpectedErrors:
        budget = Budget(epsilon, given.delta, bool(given.discovery_delta), given.unit)
        survival = SurvivalThresholds.of(budget, names, schema)
        return ExpectedErrors.of(
            budget, rows, max(columns, 1), survival.undeclared, survival.threshold
        )

    return tuple(map(at, sorted({*EPSILONS, given.epsilon})))


def _safe_count(threshold: int, noise: float) -> int:
    return threshold + math.ceil(_Z99 * noise)


@dataclass(frozen=True, repr=False)
class Forecast(Result):
    """What a run of `synth` would give. Nothing has been spent.

    Attributes:
        receipt: The guarantee.
        header: The names of columns that would be published.
        survival: How common a value must be to survive.
        groups: What to expect of the named groups, if any.
        account: The ledger as it would be afterwards, if there is one.
        ignored: The columns that would be left out.
        rows: The length of the table, if one was stated.
        errors: For that length, the errors to expect at several epsilons.
    """

    receipt: Receipt
    header: PublishedNames
    survival: SurvivalThresholds
    account: Account | None
    groups: GroupForecast | None = None
    ignored: tuple[str, ...] = ()
    rows: int | None = None
    errors: tuple[ExpectedErrors, ...] = ()

    @classmethod
    def of(cls, plan: SynthesisPlan, rows: int | None) -> "Forecast":
        """From the header, the settings and the stated number of `rows` alone."""
        budget, names, schema = plan.job.budget, plan.job.names, plan.job.schema
        return cls(
            receipt=Receipt.of(budget),
            header=PublishedNames.of(names, schema, budget.unit),
            survival=SurvivalThresholds.of(budget, names, schema),
            account=plan.job.curator.preview(),
            groups=GroupForecast.of(budget, names, schema, plan.audit) if plan.audit else None,
            ignored=plan.job.ignored,
            rows=None if rows is None else int(rows),
            errors=_expected_errors(budget, names, schema, int(rows)) if rows else (),
        )

    def report(self) -> Report:
        left_out = listed([*map(repr, self.ignored)], most=len(self.ignored))
        errors = (
            errors_in_words(self.errors, self.rows, self.receipt.epsilon)
            if self.rows and self.errors
            else [Finding("Give --rows, with the table's rough length, to forecast the errors.")]
        )
        return Report(
            "Dry run",
            [
                Finding(
                    "Dry run: only the header was read, and no privacy was spent. A run would give:"
                ),
                self.receipt.promise(),
                *self.header.findings(),
                *([Finding(f"Left out on request: {left_out}.")] if self.ignored else []),
                *self.survival.findings(),
                *errors,
                *([self.groups.finding()] if self.groups else []),
                Finding(
                    "To measure the release's risk afterwards, first set a holdout aside with "
                    "`tabtrust split`, and make the release from the rest."
                ),
                *([self.account.standing()] if self.account else []),
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        ledger = {"ledger": self.account.to_dict()} if self.account else {}
        groups = {"audit": asdict(self.groups)} if self.groups else {}
        return {
            "dry_run": True,
            **{key: list(names) for key, names in asdict(self.header).items()},
            **asdict(self.survival),
            "ignored": list(self.ignored),
            "rows": self.rows,
            "errors": [*map(asdict, self.errors)],
            **groups,
            **ledger,
            **self.receipt.to_dict(),
        }
