"""The impact ratios as charts and tables, and the choices behind them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tabtrust.aggregates.proportions import Estimate
from tabtrust.aggregates.reference_group import FIRM_REFERENCE
from tabtrust.aggregates.suppression import marked
from tabtrust.fairness.impact.figures import ImpactFigures
from tabtrust.fairness.law import legal_note
from tabtrust.fairness.rates import Rate, RateTable, ratio_text
from tabtrust.fairness.strata import Stratified
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import counted, p_value, people, percent

_MOST_ROWS = 200
"""The most rows of a table on a page."""
_MOST_IN_A_CHART = 30
"""The most groups in one chart."""


def sections(result: ImpactFigures) -> list[Section]:
    """Charts, then tables, then the method."""
    charts = [chart for table in result.published if (chart := _chart(result, table))]
    note = Finding(
        f"Each group's {result.choices.rate_name} over that of the reference, with a 95% interval. "
        f"The line is at {result.choices.threshold:g}, and a square marks a ratio below it."
    )
    found = [Section("About this audit", [details(result)])] if result.nyc else []
    found += [Section("Ratios", [note, *charts])] if charts else []
    found += [Section(table.heading, list(_parts(result, table))) for table in result.published]
    found.append(Section("Where every row went", [accounts(result)]))
    if result.nyc:
        found.append(Section("How the spellings were read", [readings(result)]))
    law = legal_note("nyc" if result.nyc else "four_fifths")
    return [*found, Section("Choices and method", [*choices(result), law])]


def digest(result: ImpactFigures) -> list[Finding | Table]:
    """The main tables, and under the NYC rule all that it leaves open."""
    parts: list[Finding | Table] = []
    for table in result.published:
        parts += [Finding("", lead=f"{table.heading}:"), _rates(result, table, 40)]
        if table.strata and len(table.columns) == 1:
            parts += _each_stratum(result, table, 40)
        parts += _omissions(result, table, 40)
    return [*parts, accounts(result), readings(result), *choices(result)] if result.nyc else parts


def remark(row: Rate, threshold: float) -> str:
    """What a table says of a row, in a few words."""
    if row.ratio is None:
        return "under 2%, left out" if row.excluded else "undefined"
    if row.unsettled:
        return f"may be below {threshold:g}"
    return "reference" if row.reference else f"below {threshold:g}" * bool(row.below_threshold)


def details(result: ImpactFigures) -> Table:
    """What the rule wants published beside the tables."""
    assert result.nyc is not None
    given = result.nyc.details
    facts = {
        "Date of the audit": given.audit_date,
        "Date the tool was first used": given.first_used,
        "Source of the data": given.source,
        "Explanation of the data": given.explanation,
    }
    rows = [[name, str(text or "TO BE SUPPLIED")] for name, text in facts.items()]
    if reason := result.choices.exclusion_reason:
        rows.append(["Why categories of under 2% are left out of the ratios", reason])
    return Table(["item", "statement"], rows)


def accounts(result: ImpactFigures) -> Table:
    """For each table, figures that add up to everyone in the input."""
    choices = result.choices
    covered = choices.people - choices.without_outcome
    unknowns = {table.columns: table.unknown or 0 for table in result.published}
    cells = []
    for columns, unknown in unknowns.items():
        counts = covered - unknown, unknown, choices.without_outcome, choices.people
        cells.append([" and ".join(columns), *(f"{each:,}" for each in counts)])
    unjudged = f"with no {choices.outcome_name}"
    header = ["table", "in a group", "of unknown category", unjudged, "in the input"]
    return Table(header, cells, numeric=(1, 2, 3, 4))


def readings(result: ImpactFigures) -> Table:
    """Each spelling of the export, and its category."""
    assert result.nyc is not None
    rows = [
        [
            each.column,
            each.spelling or "(blank)",
            each.category + " (mapped)" * each.mapped,
            f"{each.count:,}",
        ]
        for each in result.nyc.readings
    ]
    return Table(["column", "spelling", "read as", "people"], rows, numeric=(3,))


def choices(result: ImpactFigures) -> list[Finding]:
    """Everything that could have been decided otherwise."""
    made = result.choices
    fixed = ", ".join(f"{name} {value}" for name, value in made.fixed_reference.items())
    reference = f"It is fixed at {fixed}; otherwise it" if fixed else "It"
    selected = (
        made.rule and f"People count as selected if {made.rule}.",
        made.otherwise and f"They count as not selected if {made.otherwise}.",
        None
        if made.median is None
        else "The median is that of everyone with a score, whatever their category.",
        f"Those with no {made.outcome_name}, or one named by --leave-out, are left out.",
    )
    texts = {
        "Unit.": (
            f"The {counted(made.rows, 'row')} stand for {people(made.people)}, by {made.count}."
            if made.count
            else "Each row is one person, and repeated applications are not merged."
        )
        + f" Rates are weighted by {made.weight}, and exact tests are not given."
        * bool(made.weight),
        "Selected.": " ".join(filter(None, selected)),
        "Reference.": f"{reference} is the group with the highest rate, or of two such the larger. "
        + _size_of_reference(result)
        + "People of unknown group are never the reference. If nobody is selected, or a group is "
        "empty, the ratio is undefined. Ratios are computed and screened before any rounding.",
        "Small groups.": (
            "Groups with under 2% of the people in their table are left out of the ratios, and are "
            f"never the reference. The reason given: {made.exclusion_reason}"
            if made.exclusion_reason
            else "None is left out of the ratios, however small."
        ),
    }
    if result.nyc:
        texts["Categories."] = (
            "Nothing is inferred. Someone of known race and unknown sex stays in the table of "
            "race, and the other way round. A sex other than male or female has no EEO-1 "
            "category and "
            "counts as unknown. Several races listed count as Two or More Races, unless one is "
            "Hispanic."
        )
        if column := result.nyc.columns.get("ethnicity"):
            texts["Hispanic or Latino."] = (
                f"{column} overrides race, and where it is unanswered the race stands. Those whose "
                f"race says Hispanic while it says not ({people(result.nyc.conflicts)}) are of "
                "unknown race."
            )
        texts["Bounds."] = (
            "However the people of unknown category were placed among the categories that have a "
            "ratio, each ratio would stay within its bounds."
        )
    texts["Statistics."] = (
        "Intervals are Koopman's for ratios and Woolf's for odds ratios. Tests are two-sided: the "
        "pooled z test and Fisher's exact test, which decides where they disagree. None allows for "
        "the number of groups, or for a reference picked as the highest. The shortfall is against "
        "the reference's rate."
    ) + (
        " The standardised difference is Cohen's d of the scores." if made.basis == "score" else ""
    )
    return [Finding(text, lead=lead) for lead, text in texts.items()]


def _size_of_reference(result: ImpactFigures) -> str:
    least, given = result.choices.min_cell, result.choices.min_reference
    if given is None:
        return (
            f"It has {FIRM_REFERENCE} people or 5% of the table, whichever is fewer"
            f"{f', and at least {least}' * (least > 1)}. "
        )
    return f"It has {people(max(given, least))} or more. " * (max(given, least) > 1)


def _chart(result: ImpactFigures, table: RateTable) -> Intervals | None:
    intervals = [
        Interval(
            ", ".join(row.group)
            + " (reference)" * row.reference
            + " (approximate)" * (row.ratio_bounds is not None and not result.nyc),
            row.ratio,
            *(row.ratio_interval or (1.0, 1.0)),
            bool(row.below_threshold),
        )
        for row in table.largest(_MOST_IN_A_CHART)
        if row.ratio is not None
    ]
    if len(intervals) < 2:
        return None
    return Intervals(table.heading, intervals, result.choices.threshold, ".3f", most=2)


def _parts(result: ImpactFigures, table: RateTable) -> Iterator[Part]:
    yield _rates(result, table, _MOST_ROWS)
    yield from _omissions(result, table, _MOST_ROWS)
    compared = replace(
        table, rows=tuple(row for row in table.largest(_MOST_ROWS) if row.z is not None)
    )
    if compared.rows:
        yield compared.drawn(_TESTS, _MOST_ROWS)
    if table.strata:
        least = result.choices.min_cell
        among = f", among groups of {least} or more" * (least > 1)
        yield Finding(f"In each {result.choices.strata}, against its own reference{among}:")
        yield from _each_stratum(result, table, _MOST_ROWS)
    if stratified := tuple(row for row in compared.rows if row.stratified):
        yield Finding(
            f"Averaged over {result.choices.strata}, against the pooled reference, by Mantel and "
            "Haenszel's method:"
        )
        yield replace(table, rows=stratified).drawn(_WITHIN_STRATA, _MOST_ROWS)


def _omissions(result: ImpactFigures, table: RateTable, most: int) -> Iterator[Finding]:
    longer = len(table.rows) > most
    advice = "--json has every group." if longer else "--min-cell 1 shows all, as --json does."
    yield from table.notes(most, result.choices.min_cell, advice)
    if table.unknown:
        yield Finding(
            f"Of unknown category, and not in this table: {people(table.unknown)}. The bounds "
            "are how far they could move each ratio."
        )


def _rates(result: ImpactFigures, table: RateTable, most: int) -> Table:
    rows = table.largest(most)
    return _listing(result, table.columns, [(row.group, row) for row in rows], bool(table.unknown))


def _each_stratum(result: ImpactFigures, table: RateTable, most: int) -> Iterator[Table | Finding]:
    """Those that have a group below the threshold come first."""
    strata = sorted(
        table.strata, key=lambda each: not any(row.below_threshold for row in each.rows)
    )
    rows = [((each.name, *row.group), row) for each in strata for row in each.rows]
    yield _listing(result, (str(result.choices.strata), *table.columns), rows[:most], False)
    if len(rows) > most:
        yield Finding(f"These are the first {most} rows of {len(rows):,}. The workbook has all.")


def _listing(
    result: ImpactFigures,
    header: Sequence[str],
    rows: Sequence[tuple[Sequence[str], Rate]],
    bounded: bool,
) -> Table:
    choices = result.choices

    def cells(row: Rate) -> list[str]:
        ratio = "" if row.ratio is None else ratio_text(row.ratio, choices.threshold, 3)
        own = f"{row.count:,}", f"{row.selected:,}", "" if row.rate is None else percent(row.rate)
        inexact = row.ratio_bounds is not None and not result.nyc and not row.reference
        return [
            *(marked(each, row.approximate) for each in own),
            marked(ratio, inexact),
            _between(row.ratio_interval),
            *([_between(row.ratio_bounds)] if bounded else []),
            remark(row, choices.threshold),
        ]

    figures = ["people", "selected", choices.rate_name, "impact ratio", "95% interval"]
    figures += ["bounds"] * bounded
    numeric = range(len(header), len(header) + len(figures))
    return Table([*header, *figures, ""], [[*names, *cells(row)] for names, row in rows], numeric)


def _between(ends: tuple[float, float] | None) -> str:
    return "" if ends is None else f"{ends[0]:.2f} to {ends[1]:.2f}"


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None or not estimate.defined:
        return ""
    interval = (
        f" ({_between((estimate.low, estimate.high))})" if estimate.low == estimate.low else ""
    )
    return f"{estimate.value:.2f}{interval}"


def _within(figure: Callable[[Stratified], str]) -> Callable[[Rate], str]:
    return lambda row: figure(row.stratified) if row.stratified else ""


_TESTS: dict[str, Callable[[Rate], str]] = {
    "z": lambda row: f"{row.z:.2f}",
    "p of z": lambda row: p_value(row.z_p_value),
    "p, Fisher": lambda row: p_value(row.fisher_p_value),
    "shortfall": lambda row: f"{row.shortfall:,.0f}",
    "odds ratio": lambda row: _estimate(row.odds_ratio),
    "standardised difference": lambda row: _estimate(row.standardised_mean_difference),
}
_WITHIN_STRATA = {
    "ratio": _within(lambda each: _estimate(each.ratio)),
    "odds ratio": _within(lambda each: _estimate(each.odds_ratio)),
    "p": _within(lambda each: p_value(each.mantel_haenszel.p_value)),
    "strata with a lower rate": _within(lambda each: f"{each.behind} of {each.strata}"),
    "p, Breslow-Day": _within(
        lambda each: p_value(each.breslow_day.p_value if each.breslow_day else None)
    ),
}
