"""The noisy rates in the receipt."""

import math
from collections.abc import Iterator
from itertools import groupby

from tabtrust.fairness.impact.findings import ratio_text
from tabtrust.fairness.impact.rates import FOUR_FIFTHS
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import counted, listed, percent
from tabtrust.synthesis.groups.rates import NoisyAudit, NoisyRate, NoisyRates

_MOST_ROWS, _MOST_BRIEF_ROWS = 200, 30
_METHOD = (
    "These figures come from one table of noisy counts, not from the synthetic rows, and are "
    "covered by the guarantee. Each 95% interval is for the figure in the real table, and allows "
    "for the privacy noise only (Fieller's method), not for sampling. A ratio is over the highest "
    "rate among the groups that stand well clear of the noise. Quote these figures: a test run on "
    "the synthetic rows knows nothing of the noise."
)


def findings(audit: NoisyAudit) -> Iterator[Finding]:
    """How the decision was read, and which groups fall short beyond the noise."""
    if audit.unseen_positives:
        yield Finding(
            f"--positive names {listed([*map(repr, audit.unseen_positives)])}, which is misspelt "
            "or too rare to be named. Nothing is lost: each value has its own rates instead.",
            warning=True,
        )
    elif audit.undecided:
        yield Finding(
            f"No value of {listed(audit.undecided, joint='or')} plainly means yes, so each value "
            "has its own rates in the receipt."
        )
    rows = [row for table in _first_rule(audit) for row in table.rows]
    intervals = [row.ratio_interval for row in rows if row.ratio_interval]
    if not intervals:
        text = "They are too small for this epsilon, or too rare to be named without a schema."
        yield Finding(text, True, "No impact ratio could be measured for the groups.")
        return
    below = sum(high < FOUR_FIFTHS for _, high in intervals)
    above = sum(low >= FOUR_FIFTHS for low, _ in intervals)
    yield Finding(
        f"Counting as selected those for whom {audit.tables[0].rule}, the impact ratio is below "
        f"{FOUR_FIFTHS:g} for {below} of {counted(len(rows), 'group')}, at or above it for "
        f"{above}, and too noisy to tell for {len(rows) - below - above}.",
        lead="Groups, from noisy counts.",
    )


def digest(audit: NoisyAudit) -> list[Table]:
    """For a terminal: the decision's rates by each column alone."""
    single = [table for table in _first_rule(audit) if len(table.columns) == 1]
    return [_table(table, _MOST_BRIEF_ROWS) for table in single if table.rows]


def sections(audit: NoisyAudit) -> Iterator[Section]:
    """One for each thing that is counted."""
    for number, (rule, tables) in enumerate(groupby(audit.tables, lambda table: table.rule)):
        parts: list[Part] = [] if number else [Finding(_METHOD)]
        for table in (each for each in tables if each.rows):
            parts += [*([] if number else _chart(table)), _table(table, _MOST_ROWS)]
            if len(table.rows) > _MOST_ROWS:
                parts.append(Finding(f"These are the {_MOST_ROWS} largest. The JSON has all."))
        yield Section(f"How often {rule}", parts)


def _first_rule(audit: NoisyAudit) -> list[NoisyRates]:
    return [table for table in audit.tables if table.rule == audit.tables[0].rule]


def _largest(table: NoisyRates, most: int) -> list[NoisyRate]:
    kept = {row.group for row in sorted(table.rows, key=lambda row: -row.count)[:most]}
    return [row for row in table.rows if row.group in kept]


def _chart(table: NoisyRates) -> list[Intervals]:
    points = [
        Interval(", ".join(row.group), row.ratio, *row.ratio_interval, row.ratio < FOUR_FIFTHS)
        for row in _largest(table, _MOST_BRIEF_ROWS)
        if row.ratio is not None and row.ratio_interval and math.isfinite(row.ratio_interval[1])
    ]
    title = f"Impact ratios by {' and '.join(table.columns)}"
    return [Intervals(title, points, FOUR_FIFTHS, ".2f", 1.5)] if len(points) > 1 else []


def _table(table: NoisyRates, most: int) -> Table:
    rows = _largest(table, most)
    figures = {
        "noisy count": [f"{row.count:,}" for row in rows],
        "rate": ["lost in noise" if row.rate is None else percent(row.rate) for row in rows],
        "95% interval": [
            "" if row.rate is None else " to ".join(map(percent, row.rate_interval)) for row in rows
        ],
        "impact ratio": [
            "" if row.ratio is None else ratio_text(row.ratio, FOUR_FIFTHS) for row in rows
        ],
        "its interval": [
            "{:.2f} to {:.2f}".format(*row.ratio_interval) if row.ratio_interval else ""
            for row in rows
        ],
    }
    return Table.of_columns(table.columns, [row.group for row in rows], figures)
