"""Which conclusions of an audit carry over to the release, in sentences, charts and tables."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from tabtrust.aggregates.reference_group import FOUR_FIFTHS
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import in_a_sentence
from tabtrust.data.groups import first_few
from tabtrust.evaluation.groups.comparison import (
    RATE_TOLERANCE,
    RATIO_TOLERANCE,
    AuditComparison,
    Compared,
    ComparedRates,
    GroupStatus,
)
from tabtrust.fairness.questions import CONDITIONAL, SELECTION, SIZEABLE, no_plain_yes
from tabtrust.fairness.rates import Rate, ratio_text
from tabtrust.report.charts import Bars
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import counted, percent, points

Named = tuple[str, Compared]

_MOST_ROWS, _MOST_BRIEF_ROWS = 200, 30
"""The most rows of a table on a page, and in a terminal or a chart."""
_METHOD = (
    "The audit of `tabtrust impact` was run on each table, among the groups that are large enough "
    "to show. A conclusion carries over if both put the group's impact ratio on the same side "
    f"of {FOUR_FIFTHS:g}. It is borderline if the real ratio's 95% interval holds {FOUR_FIFTHS:g}. "
    "A star marks a gap from the highest rate that is significant by Fisher's test. A group is "
    "kept if the release has at least half its share of "
    f"rows, and a rate within {100 * RATE_TOLERANCE:g} points and within {RATIO_TOLERANCE:.0%} of "
    f"the highest rate. If it is not, and has fewer than {SIZEABLE} rows, it is too small."
)


def findings(audit: AuditComparison) -> Iterator[Finding]:
    """The conclusions first, then the groups that did not survive."""
    yield from no_plain_yes(audit.undecided)
    chief = _chief(audit)
    rows = _named(chief)
    if not any(row.carries_over is not None and not row.real.reference for _, row in rows):
        text = "Nobody was selected, or no two groups are large enough to be shown."
        yield Finding(text, True, "The real table has no impact ratios to compare.")
        return
    yield _conclusions(audit, [each for each in rows if each[1].carries_over is not None])
    yield from _references(chief)
    yield from _survival(rows, sum(table.hidden for table in chief))
    yield from _error_rates(audit)


def digest(audit: AuditComparison) -> list[Table]:
    """For a terminal: the decision's rates by each column alone."""
    single = [table for table in _chief(audit) if len(table.columns) == 1 and table.rows]
    return [_table(table, _MOST_BRIEF_ROWS, brief=True) for table in single]


def sections(audit: AuditComparison, smallest: int) -> Iterator[Section]:
    """One for each rate."""
    for number, (rule, tables) in enumerate(groupby(audit.tables, lambda table: table.rule)):
        filled = [table for table in tables if table.rows]
        parts: list[Part] = []
        if not number:
            parts += [Finding(_METHOD), *(_chart(each) for each in filled if not each.columns[1:])]
        for table in filled:
            parts += [_table(table, _MOST_ROWS), *table.notes(_MOST_ROWS, smallest)]
        if filled:
            yield Section(f"Both tables audited: how often {rule}", parts)


def _chief(audit: AuditComparison) -> list[ComparedRates]:
    return [table for table in audit.tables if table.rule == audit.tables[0].rule]


def _named(tables: Sequence[ComparedRates]) -> list[Named]:
    return [(in_a_sentence(each.columns, row.group), row) for each in tables for row in each.rows]


def _conclusion(row: Compared) -> str:
    if row.carries_over is None:
        return ""
    if row.synthetic.below_threshold is None:
        return "no answer"
    if row.carries_over:
        return "carries over"
    return "missed" if row.real.below_threshold else "false alarm"


def _conclusions(audit: AuditComparison, rows: Sequence[Named]) -> Finding:
    rule, changed = audit.tables[0].rule, [each for each in rows if not each[1].carries_over]
    below = [row for _, row in rows if row.real.below_threshold]
    text = f"Counting as selected those for whom {rule}, "
    if below:
        found = sum(bool(row.carries_over) for row in below)
        text += (
            f"the real table has {counted(len(below), 'impact ratio')} below {FOUR_FIFTHS:g}, and "
            f"the release finds {'each' if found == len(below) else found} of them."
        )
    else:
        text += f"the real table has no impact ratio below {FOUR_FIFTHS:g}."
    for verdict in ("missed", "false alarm", "no answer"):
        names = [
            name + " (borderline)" * row.borderline
            for name, row in sorted(changed, key=lambda each: -each[1].count)
            if _conclusion(row) == verdict
        ]
        text += f" {verdict.capitalize()}: {first_few(names)}." * bool(names)
    agreed = sum(row.real.significant == row.synthetic.significant for _, row in rows)
    text += f" The test of significance agrees for {agreed} of {len(rows)}."
    if (error := audit.mean_errors[rule]) is not None:
        text += f" In groups of {SIZEABLE} or more, a rate is off by {points(error)} on average."
    extent = f"{len(rows) - len(changed)} of" if changed else "all"
    lead = f"The audit's conclusion carries over for {extent} {counted(len(rows), 'group')}."
    grave = any(row.count >= SIZEABLE and not row.borderline for _, row in changed)
    return Finding(text, grave, lead)


def _references(tables: Sequence[ComparedRates]) -> Iterator[Finding]:
    """A stray high rate in the release lowers every other ratio of its table."""
    strays = [
        name
        for name, row in _named(tables)
        if row.synthetic.reference and not row.real.reference and row.fate != GroupStatus.KEPT
    ]
    if strays:
        text = (
            f"It has the highest rate for {first_few(strays)}, which it does not keep well. That "
            "moves every ratio beside it, so an auditor should name the reference with --reference."
        )
        yield Finding(text, True, "The release changes the reference group.")


def _survival(rows: Sequence[Named], hidden: int) -> Iterator[Finding]:
    def names(*fates: GroupStatus) -> list[str]:
        return [
            f"{name} ({_count(row.real, row)} rows)"
            for name, row in sorted(rows, key=lambda each: -each[1].count)
            if row.fate in fates
        ]

    if harmed := names(GroupStatus.LOST, GroupStatus.DISTORTED):
        text = (
            f"{first_few(harmed)}. Give `synth` these --groups and this --target or, if it had "
            "them, a larger epsilon."
        )
        yield Finding(text, True, f"Large enough, yet not kept: {counted(len(harmed), 'group')}.")
    small = names(GroupStatus.TOO_SMALL)
    unseen = f" Not judged: {counted(hidden, 'group')} too small to be shown." * bool(hidden)
    if small:
        text = f"{first_few(small)}. Draw no conclusion about these from the release.{unseen}"
        yield Finding(text, True, f"Too small to survive: {counted(len(small), 'group')}.")
    elif not harmed:
        yield Finding(unseen.strip(), lead=f"Every group {'shown ' * bool(hidden)}survives.")


def _error_rates(audit: AuditComparison) -> Iterator[Finding]:
    """How far apart the sizeable groups are among those with the same outcome."""
    conditional = [table for table in audit.tables if table.measure == CONDITIONAL]
    for rule, tables in groupby(conditional, lambda table: table.rule):
        gaps = [
            f"by {table.columns[0]}, {points(real)} in the real table and {points(twin)} in the "
            "release"
            for table in tables
            if not table.columns[1:]
            for real, twin in _gaps(table)
        ]
        if gaps:
            text = f"The widest gap between groups of {SIZEABLE} or more is, {'; '.join(gaps)}."
            yield Finding(text, lead=f"How often {rule}.")


def _gaps(table: ComparedRates) -> list[tuple[float, float]]:
    rates = [
        (row.real.rate, row.synthetic.rate)
        for row in table.rows
        if row.count >= SIZEABLE and row.real.rate is not None and row.synthetic.rate is not None
    ]
    if len(rates) < 2:
        return []
    real, synthetic = (max(each) - min(each) for each in zip(*rates, strict=True))
    return [(real, synthetic)]


def _count(reading: Rate, row: Compared) -> str:
    return marked(f"{reading.count:,}", row.rounded)


def _rate(reading: Rate, row: Compared) -> str:
    return "none" if reading.rate is None else marked(percent(reading.rate), row.rounded)


def _ratio(reading: Rate) -> str:
    if reading.ratio is None:
        return ""
    return ratio_text(reading.ratio, FOUR_FIFTHS) + "*" * reading.significant


def _verdict(row: Compared) -> str:
    words = (
        _conclusion(row),
        "borderline" * (row.borderline and not row.carries_over),
        row.fate.value * (row.fate != GroupStatus.KEPT or row.carries_over is None),
    )
    return ", ".join(filter(None, words))


def _table(table: ComparedRates, most: int, brief: bool = False) -> Table:
    ratios = table.measure == SELECTION and not brief
    figures: dict[str, Callable[[Compared], str]] = {
        "real rows": lambda row: _count(row.real, row),
        "synthetic rows": lambda row: _count(row.synthetic, row) * (not brief),
        "real rate": lambda row: _rate(row.real, row),
        "synthetic rate": lambda row: _rate(row.synthetic, row),
        "real ratio": lambda row: _ratio(row.real) * ratios,
        "synthetic ratio": lambda row: _ratio(row.synthetic) * ratios,
        "verdict": _verdict,
    }
    return table.drawn(figures, most)


def _chart(table: ComparedRates) -> Bars:
    rows = table.largest(_MOST_BRIEF_ROWS)
    series = {
        "real": [row.real.rate for row in rows],
        "synthetic": [row.synthetic.rate if row.synthetic.count else 0.0 for row in rows],
    }
    return Bars(f"Rate by {table.columns[0]}", [row.group[0] for row in rows], series)
