"""The noisy rates in the receipt."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby

from tabtrust.aggregates.reference_group import FOUR_FIFTHS
from tabtrust.data.binning import in_a_sentence
from tabtrust.data.groups import first_few
from tabtrust.fairness.questions import no_plain_yes
from tabtrust.fairness.rates import Rate, RateTable, ratio_text
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import counted, listed, percent
from tabtrust.synthesis.groups.rates import NoisyAudit

_MOST_ROWS, _MOST_BRIEF_ROWS = 200, 30
"""The most rows of a table on a page, and in a terminal or a chart."""
_METHOD = (
    "These figures come from one table of noisy counts, and are covered by the guarantee. Quote "
    "them rather than the synthetic rows: a test run on those knows nothing of the noise. Each 95% "
    "interval is for the figure in the real table. It allows for the privacy noise, by Fieller's "
    "method, and not for sampling. A ratio is over the highest rate among the named groups that "
    "stand well clear of the noise."
)


def findings(audit: NoisyAudit) -> Iterator[Finding]:
    """How the decision was read, and which groups fall short beyond the noise."""
    if audit.uncut:
        text = (
            f"{listed(audit.uncut)} could not be cut as asked: no numbers or dates were found on "
            "both sides. Check --cut and --cutoff, or declare the bounds in a schema."
        )
        yield Finding(text, warning=True)
    if audit.unseen_positives:
        text = (
            f"--positive names {listed([*map(repr, audit.unseen_positives)])}, which is misspelt "
            "or too rare to be named without a schema."
        )
        yield Finding(text, warning=True)
    yield from no_plain_yes(audit.undecided)
    rows = [(table, row) for table in _chief(audit) for row in table.rows if not row.reference]
    judged = [(table, row) for table, row in rows if row.ratio_interval]
    if not judged:
        text = (
            "That takes two groups and a decision with values common enough to be named and to "
            "stand clear of the noise. Declare those columns in a schema, or raise epsilon."
        )
        yield Finding(text, True, "No impact ratio could be measured.")
        return
    below = [
        f"{in_a_sentence(table.columns, row.group)} ({ratio_text(row.ratio or 0, FOUR_FIFTHS)})"
        for table, row in judged
        if _screen(row) == "below"
    ]
    unclear = sum(_screen(row) == "unclear" for _, row in rows)
    shown = f": {first_few(below)}" if below else ""
    yield Finding(
        f"Counting as selected those for whom {audit.tables[0].rule}, the noisy counts put "
        f"{len(below):,} of {counted(len(rows), 'group')} clearly below it{shown}."
        + f" For {unclear:,}, the noise leaves it open."
        * bool(unclear),
        lead=f"Impact ratios against {FOUR_FIFTHS:g}.",
    )


def digest(audit: NoisyAudit) -> list[Table]:
    """For a terminal: the decision's rates by each column alone."""
    single = [table for table in _chief(audit) if len(table.columns) == 1]
    return [_table(table, _MOST_BRIEF_ROWS) for table in single if table.rows]


def sections(audit: NoisyAudit, capped: bool) -> Iterator[Section]:
    """One for each rate. If people's rows were `capped`, the rates are of those that were kept."""
    kept = " They count the rows that were kept of each person." * capped
    for number, (rule, tables) in enumerate(groupby(audit.tables, lambda table: table.rule)):
        parts: list[Part] = [] if number else [Finding(_METHOD + kept)]
        for table in (each for each in tables if each.rows):
            parts += [*([] if number else _chart(table)), _table(table, _MOST_ROWS)]
            parts += table.notes(_MOST_ROWS, advice="The JSON has all.")
        if parts:
            yield Section(f"How often {rule}", parts)


def _chief(audit: NoisyAudit) -> list[RateTable]:
    return [table for table in audit.tables if table.rule == audit.tables[0].rule]


def _screen(row: Rate) -> str:
    low, high = row.ratio_interval or (0, math.inf)
    side = "below" if high < FOUR_FIFTHS else "not below" if low >= FOUR_FIFTHS else "unclear"
    return "reference" if row.reference else side


def _chart(table: RateTable) -> list[Intervals]:
    points = [
        Interval(", ".join(row.group), row.ratio, *row.ratio_interval, _screen(row) == "below")
        for row in table.largest(_MOST_BRIEF_ROWS)
        if row.ratio is not None and row.ratio_interval and math.isfinite(row.ratio_interval[1])
    ]
    title = f"Impact ratios by {' and '.join(table.columns)}"
    return [Intervals(title, points, FOUR_FIFTHS, ".2f", 1.5)] if len(points) > 2 else []


def _table(table: RateTable, most: int) -> Table:
    figures: dict[str, Callable[[Rate], str]] = {
        "noisy count": lambda row: f"{row.count:,}",
        "rate": lambda row: "lost in noise" if row.rate is None else percent(row.rate),
        "95% interval": lambda row: (
            " to ".join(map(percent, row.rate_interval or ())) * (row.rate is not None)
        ),
        "impact ratio": _ratio,
        f"against {FOUR_FIFTHS:g}": lambda row: _screen(row) * (table.reference is not None),
    }
    return table.drawn(figures, most)


def _ratio(row: Rate) -> str:
    if row.ratio is None or row.ratio_interval is None:
        return ""
    low, high = row.ratio_interval
    return ratio_text(row.ratio, FOUR_FIFTHS) + f" ({low:.2f} to {high:.2f})" * (low < high)
