"""Telling the user what survived of each column, from noisy counts alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.data.column import OTHER, Column
from tabtrust.data.rules import Order, Rule
from tabtrust.data.schema import HOW_TO_KEEP
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.count_estimate import DomainOrigin
from tabtrust.report.content import Finding, Section, Table
from tabtrust.report.words import counted, listed
from tabtrust.synthesis.one_way import OneWay

_MIN_REPORTED_SHARE = 0.02
"""The share of a column's rows that must be lost for the summary to mention it."""
_DRAFT = "`tabtrust schema DATA -o schema.json` drafts one to review; pass it with --schema."


@dataclass(frozen=True)
class ColumnSummary:
    """`values` and `ranges` count the cells that can be drawn. Shares are of all rows.

    `span` runs from the least number or date that can be drawn to the greatest.
    """

    name: str
    type: str
    origin: str
    values: int
    ranges: int
    other_share: float
    missing_share: float
    threshold: int | None = None
    unclear_dates: bool = False
    span: str | None = None
    unclear_numbers: bool = False

    @classmethod
    def of(cls, one_way: OneWay, rows: float) -> "ColumnSummary":
        """From the noisy counts of one column."""
        found, column, counts = one_way.found, one_way.column, one_way.counts
        wide = int(((column.low < column.high) & (counts[: column.ranges] > 0)).sum())
        drawn = np.flatnonzero(counts[: column.ranges])
        # Rows that the schema rules out are never written, but their owner must hear of them.
        noisy = found.estimate[column.other :]
        ruled_out = np.where(
            (noisy.counts > 5 * noisy.sigmas) & (counts[-2:] == 0), noisy.counts, 0
        )
        other, missing = (counts[-2] + ruled_out.sum(), counts[-1]) / counts.sum()
        return cls(
            name=column.name,
            type=type_name(column),
            origin=found.origin.value,
            values=int(np.count_nonzero(counts[: column.other])) - wide,
            ranges=wide,
            other_share=round(min(float(other), 1.0), 4),
            missing_share=round(float(missing), 4),
            threshold=found.threshold,
            unclear_dates=found.unclear_dates,
            unclear_numbers=found.unclear_numbers,
            span=column.span(drawn[0], drawn[-1]) if drawn.size > 1 or wide else None,
        )

    @property
    def is_blank(self) -> bool:
        """Whether the column is left empty on purpose."""
        return self.origin in (DomainOrigin.WITHHELD, DomainOrigin.IDENTIFIER)

    @property
    def is_stray(self) -> bool:
        """Whether many rows are not what the schema declares."""
        typed = self.origin == DomainOrigin.PARTLY_DECLARED and self.type != "text"
        return (
            typed or self.origin == DomainOrigin.DECLARED
        ) and self.other_share >= _MIN_REPORTED_SHARE

    @property
    def is_lost(self) -> bool:
        """Whether discovery could name none of its values."""
        return not (self.is_blank or self.values or self.ranges)


def type_name(column: Column) -> str:
    """The type that a column comes out as."""
    if column.boolean or column.is_text:
        return "boolean" if column.boolean else "text"
    if isinstance(column.notation, Dates):
        return "datetime" if column.notation.clock else "date"
    return "integer" if getattr(column.notation, "integer", False) else "number"


def losses(summaries: Sequence[ColumnSummary], rows: int) -> list[Finding]:
    """What did not come through, and how to bring it back. The gravest comes first."""
    strays = [each for each in summaries if each.is_stray]
    searched = [
        each for each in summaries if each.threshold and not (each.is_blank or each.is_stray)
    ]
    # A number or date of declared type gets ranges, and needs no value to be common.
    undeclared = [
        each for each in searched if each.origin == DomainOrigin.DISCOVERED or each.type == "text"
    ]
    threshold = max((each.threshold or 0 for each in undeclared), default=0)
    lost = [each for each in searched if each.is_lost]
    thinned = sorted(
        (each for each in searched if not each.is_lost and each.other_share >= _MIN_REPORTED_SHARE),
        key=lambda each: -each.other_share,
    )
    findings = []
    if threshold > rows / 10:
        findings.append(
            "Little can survive in a table this small without a schema: a value had to be in "
            f"about {threshold:,} of its roughly {counted(rows, 'row')} to be kept. Of "
            f"{counted(len(undeclared), 'undeclared column')}, {len(lost)} kept no value, "
            f"{len(thinned)} lost a visible share, and the rest may have lost rarer values "
            f"unnoticed. Declare the columns: {_DRAFT}"
        )
    if unclear := [each.name for each in searched if each.unclear_dates]:
        findings.append(
            f"Treated as text, because day and month could not be told apart: {listed(unclear)}. "
            'Give --dates day-first or --dates month-first, or declare the "format" in a schema.'
        )
    if unclear := [each.name for each in searched if each.unclear_numbers]:
        findings.append(
            f"Whether 1.234 has decimals or thousands had to be guessed: {listed(unclear)}. "
            "Give --decimal point or --decimal comma."
        )
    if lost:
        names = listed([each.name for each in lost], most=12)
        findings.append(
            f"Not reproduced, because no value is common enough to be safe: {names}. "
            f"Free text and identifiers end this way, as {OTHER} or empty. If these are "
            "categories or amounts, declare them in a schema."
        )
    constant = [
        each.name
        for each in searched
        if each.values == 1 and not (each.ranges or each.other_share or each.missing_share)
    ]
    if constant and threshold > rows / 50:
        findings.append(
            f"Came out with a single value: {listed(constant, most=12)}. Any others were too rare "
            "to be seen; declaring them in a schema brings them back."
        )
    if identifiers := [each.name for each in summaries if each.origin == DomainOrigin.IDENTIFIER]:
        findings.append(
            f"Withheld as identifiers: {listed(identifiers, most=len(identifiers))}. If one is "
            f"none, {HOW_TO_KEEP}."
        )
    if thinned:
        shares = listed([f"{each.name} ({each.other_share:.0%})" for each in thinned])
        findings.append(
            f"Rare values became {OTHER}, or empty among numbers, in {shares}. Declaring a "
            "column's values in a schema brings them back."
        )
    if strays:
        shares = listed([f"{each.name} ({each.other_share:.0%})" for each in strays])
        findings.append(
            f"Rows hold values that the schema does not allow in {shares}. Check the "
            "type, format and values that it declares."
        )
    return [Finding(text, warning=True) for text in findings]


def caveats(
    summaries: Sequence[ColumnSummary], rows: int, rules: Sequence[Rule]
) -> Iterator[Finding]:
    """What may be wrong although no noisy count can show it."""
    undeclared = [each for each in summaries if each.origin == DomainOrigin.DISCOVERED]
    threshold = max((each.threshold or 0 for each in undeclared), default=0)
    if 0 < threshold <= rows / 10:
        yield Finding(
            f"Undeclared values in fewer than about {threshold:,} rows "
            f"({threshold / rows:.1%}) may be gone without trace, as may the thin ends of "
            "numbers. The receipt lists what each column kept.",
            warning=threshold > rows / 50,
        )
    dates = [each.name for each in summaries if each.type.startswith("date") and each.span]
    if len(dates) > 1 and not any(isinstance(rule, Order) for rule in rules):
        yield Finding(
            f"Nothing keeps {listed(dates)} in order. If one always follows another, declare "
            'it in a schema: "rules": [{"order": [FIRST, SECOND]}].'
        )


def idle_rules(rules: Sequence[Rule], columns: Sequence[Column]) -> list[Finding]:
    """Values that a rule names and its column lacks: a misspelling would forbid nothing."""
    texts = {column.name: column for column in columns if column.notation is None}
    unknown = [
        f"{value!r} in {condition.name}"
        for rule in rules
        for condition in getattr(rule, "conditions", ())
        for value in condition.values
        if condition.name in texts
        and not replace(condition, values=(value,)).shares(texts[condition.name]).any()
    ]
    advice = "It may be rare or misspelt; that part of the rule forbids nothing."
    return [
        Finding(f"A rule names {each}, which is not among its values. {advice}", warning=True)
        for each in unknown
    ]


def columns_section(summaries: Sequence[ColumnSummary]) -> Section:
    """Where each column's cells came from."""
    rows = [
        [
            each.name,
            each.type,
            each.origin,
            "left empty" if each.is_blank else _kept(each),
            f"{each.other_share:.1%}" if each.other_share else "",
            f"{each.threshold:,}" if each.threshold else "",
        ]
        for each in summaries
    ]
    note = Finding(
        "What was declared came from the schema and is outside the guarantee. What was "
        "discovered is inside it. The threshold is the noisy count that a value needed in "
        "order to be named; numbers below it fall into ranges. All figures here are noisy."
    )
    header = ["column", "type", "origin", "kept", OTHER, "threshold"]
    return Section("Columns", [note, Table(header, rows, numeric=(4, 5))])


def _kept(summary: ColumnSummary) -> str:
    parts = ((summary.values, "value"), (summary.ranges, "range"))
    cells = ", ".join(counted(number, noun) for number, noun in parts if number) or "nothing"
    return f"{summary.span} ({cells})" if summary.span else cells
