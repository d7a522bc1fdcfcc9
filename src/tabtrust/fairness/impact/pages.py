"""The impact ratios as charts and tables, and the choices behind them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from tabtrust.aggregates.reference_group import FIRM_REFERENCE
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import describe
from tabtrust.data.group_probabilities import INFERRED
from tabtrust.fairness.impact import gap_pages, overviews
from tabtrust.fairness.impact.figures import Choices, ImpactFigures
from tabtrust.fairness.impact.wording import between, points_estimate, ratio_estimate, remark
from tabtrust.fairness.law import legal_note
from tabtrust.fairness.rates import Rate, RateTable, ratio_text
from tabtrust.fairness.strata import Stratified
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Section, Table, Topic
from tabtrust.report.words import counted, p_value, people, percent

_MOST_ROWS = 200
"""The most rows of a table on a page."""
_MOST_IN_A_CHART = 30
"""The most groups in one chart."""


def sections(result: ImpactFigures) -> list[Section]:
    """Overviews and charts, then the tables of everyone and of each part, then the method."""
    pooled, made = [table for table in result.published if not table.by], result.choices
    found = [Section("About this audit", [details(result)])] if result.nyc else []
    if overview := [*overviews.overview(result)]:
        found.append(Section(_overview_heading(result), overview))
    if made.amount is None and (charts := [*filter(None, (_chart(result, e) for e in pooled))]):
        note = Finding(
            f"Each group's {made.rate_name} over that of the reference, with a 95% interval. "
            f"The line is at {made.threshold:g}, and a square marks a ratio below it."
        )
        found.append(Section("Ratios", [note, *charts]))
    if gaps := [*filter(None, (gap_pages.chart(result, e, _MOST_IN_A_CHART) for e in pooled))]:
        figure = "odds ratio of selection" if made.amount is None else f"gap in {made.amount}"
        after = " after the controls" * bool(made.controls)
        note = Finding(
            f"Each group's {figure}, with a 95% interval. Those that are marked are significantly "
            f"{'worse off' if made.sign else 'different'}{after}."
        )
        found.append(Section("Gaps", [note, *gaps]))
    if result.published_sweep:
        sweep = [overviews.sweep(result), *overviews.sweep_charts(result)]
        found.append(Section("By cut-off", sweep))
    found += [Section(table.heading, list(_parts(result, table))) for table in pooled]
    found += _each_part(result)
    found.append(Section("Where every row went", [accounts(result)]))
    if result.nyc:
        found.append(Section("How the spellings were read", [readings(result)]))
    is_plain = made.amount is None and not made.group_probabilities
    law = legal_note("nyc" if result.nyc else "four_fifths" if is_plain else "screen")
    return [*found, Section("Choices and method", [*choices(result), law])]


def digest(result: ImpactFigures) -> list[Finding | Table]:
    """The main tables, and under the NYC rule all that it leaves open."""
    parts: list[Finding | Table] = []
    for table in (each for each in result.published if not each.by):
        parts += [Finding("", lead=f"{table.heading}:"), _rates(result, table, 40)]
        if table.strata and len(table.columns) == 1:
            parts += _each_stratum(result, table, 40)
        parts += _omissions(result, table, 40)
        if table.model and not table.model.problem:
            parts += gap_pages.before_and_after(result, table, 40)
    if overview := [*overviews.overview(result, 40)]:
        parts += [Finding("", lead=f"{_overview_heading(result)}:"), *overview]
    if result.choices.by:
        parts.append(Finding("--report, --excel and --json have each part's own tables."))
    if result.published_sweep:
        parts += [Finding("", lead="By cut-off:"), overviews.sweep(result)]
    return [*parts, accounts(result), readings(result), *choices(result)] if result.nyc else parts


def _overview_heading(result: ImpactFigures) -> str:
    return f"Each {' and '.join([*result.choices.by, *['stage'] * bool(result.choices.stages)])}"


def _each_part(result: ImpactFigures) -> Iterator[Section]:
    for _, same in groupby((e for e in result.published if e.by), lambda table: table.by):
        tables, parts = [*same], list[Part]()
        if tables[0].rule:
            parts.append(Finding(f"People count as selected if {tables[0].rule}."))
        for table in tables:
            parts += [Topic(replace(table, by={}).heading), _rates(result, table, _MOST_ROWS)]
            parts += _omissions(result, table, _MOST_ROWS)
            parts += gap_pages.before_and_after(result, table, _MOST_ROWS)
        yield Section(describe([*tables[0].by], [*tables[0].by.values()]), parts)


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
    names = {"Auditor": given.auditor, "Employer": given.employer, "Tool": given.tool}
    rows = [[name, str(text)] for name, text in names.items() if text]
    rows += [[name, str(text or "TO BE SUPPLIED")] for name, text in facts.items()]
    if reason := result.choices.exclusion_reason:
        rows.append(["Why categories of under 2% are left out of the ratios", reason])
    return Table(["item", "statement"], rows)


def accounts(result: ImpactFigures) -> Table:
    """For each table, figures that add up to everyone in the input."""
    choices = result.choices
    covered = choices.people - choices.without_outcome
    # In a funnel the last tables, which take the place of the others here, are of the whole.
    unknowns = {each.columns: each.unknown or 0 for each in result.published if not each.by}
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
        else "The median is that of everyone with a score, whatever their category."
        + f" Each {made.layers} has its own." * bool(made.by),
        "A stage is judged among those who passed all before it. A blank before a later yes "
        "counts as passed." * bool(made.stages),
        f"Those with no {made.outcome_name}, or one named by --leave-out, are left out.",
    )
    texts = {
        "Unit.": (
            f"The {counted(made.rows, 'row')} stand for {people(made.people)}, by {made.count}."
            if made.count
            else _once(made)
            if made.person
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
    if made.amount is not None:
        del texts["Selected."]
    if made.group_probabilities and all(INFERRED in each.columns for each in result.published):
        del texts["Statistics."]
    return [Finding(text, lead=lead) for lead, text in (texts | gap_pages.methods(result)).items()]


def _once(made: Choices) -> str:
    outcome = {"amount": "their mean amount", "score": "their best score"}.get(
        made.basis, "their first class" if made.rule is None else "their best outcome"
    )
    each = f" in each {made.strata}, also in the tables of everyone" * bool(made.strata)
    each += f" in the tables of everyone, and once in each {made.layers}" * bool(made.by)
    return f"Each {made.person} counts once{each}, with {outcome}."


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
        if row.ratio is not None and not row.excluded
    ]
    if len(intervals) < 2:
        return None
    return Intervals(table.heading, intervals, result.choices.threshold, ".3f", most=2)


def _parts(result: ImpactFigures, table: RateTable) -> Iterator[Part]:
    yield _rates(result, table, _MOST_ROWS)
    yield from _omissions(result, table, _MOST_ROWS)
    yield from gap_pages.before_and_after(result, table, _MOST_ROWS)
    if not _is_plain(result, table):
        return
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
            f"Averaged over {result.choices.layers}, against the pooled reference, by Mantel and "
            "Haenszel's method:"
        )
        yield replace(table, rows=stratified).drawn(_WITHIN_STRATA, _MOST_ROWS)


def _omissions(result: ImpactFigures, table: RateTable, most: int) -> Iterator[Finding]:
    longer = len(table.rows) > most
    advice = "--json has every group." if longer else "--min-cell 1 shows all, as --json does."
    if not _is_plain(result, table) and table.approximate:
        advice = f"Some are rounded for that. {advice}"
    yield from table.notes(most, result.choices.min_cell, advice)
    if table.unknown:
        yield Finding(
            f"Of unknown category, and not in this table: {people(table.unknown)}. The bounds "
            "are how far they could move each ratio."
        )


def _is_plain(result: ImpactFigures, table: RateTable) -> bool:
    """Whether it has the rates of recorded groups."""
    return result.choices.amount is None and not any(row.inferred for row in table.rows)


def _rates(result: ImpactFigures, table: RateTable, most: int) -> Table:
    if not _is_plain(result, table):
        return gap_pages.listing(result, table, most)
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
            between(row.ratio_interval),
            *([between(row.ratio_bounds)] if bounded else []),
            remark(row, choices.threshold),
        ]

    figures = ["people", "selected", choices.rate_name, "impact ratio", "95% interval"]
    figures += ["bounds"] * bounded
    numeric = range(len(header), len(header) + len(figures))
    return Table([*header, *figures, ""], [[*names, *cells(row)] for names, row in rows], numeric)


def _within(figure: Callable[[Stratified], str]) -> Callable[[Rate], str]:
    return lambda row: figure(row.stratified) if row.stratified else ""


_TESTS: dict[str, Callable[[Rate], str]] = {
    "z": lambda row: f"{row.z:.2f}",
    "p of z": lambda row: p_value(row.z_p_value),
    "p, Fisher": lambda row: p_value(row.fisher_p_value),
    "difference, points": lambda row: points_estimate(row.difference),
    "shortfall": lambda row: f"{row.shortfall:,.0f}",
    "odds ratio": lambda row: ratio_estimate(row.odds_ratio),
    "standardised difference": lambda row: ratio_estimate(row.standardised_mean_difference),
}
_WITHIN_STRATA = {
    "ratio": _within(lambda each: ratio_estimate(each.ratio)),
    "odds ratio": _within(lambda each: ratio_estimate(each.odds_ratio)),
    "p": _within(lambda each: p_value(each.mantel_haenszel.p_value)),
    "strata with a lower rate": _within(lambda each: f"{each.behind} of {each.strata}"),
    "p, Breslow-Day": _within(
        lambda each: p_value(each.breslow_day.p_value if each.breslow_day else None)
    ),
}
