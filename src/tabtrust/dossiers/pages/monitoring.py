"""The page on the periods: who came, what they got, and how well the score did."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from tabtrust.aggregates.reference_group import FIRM_REFERENCE
from tabtrust.aggregates.suppression import marked
from tabtrust.dossiers.measures import spelt
from tabtrust.dossiers.monitoring.maturity import Maturity
from tabtrust.dossiers.monitoring.periods import Periods
from tabtrust.dossiers.monitoring.population import PopulationShifts, Shift
from tabtrust.dossiers.monitoring.series import Series
from tabtrust.dossiers.monitoring.stability import CUSTOMARY_LIMIT
from tabtrust.dossiers.monitoring.trend import FEWEST_PERIODS
from tabtrust.dossiers.runner import JobRunner
from tabtrust.report.charts import Point, TimeSeries
from tabtrust.report.content import Finding, Part, Report, Section, Table
from tabtrust.report.words import counted, listed, p_value, people

_MOST_LINES, _MOST_COLUMNS, _MOST_NAMED = 6, 8, 4
"""In a chart, in a table and in a sentence. Set by hand."""
_METHOD = (
    Finding(
        "A column is cut at the baseline's deciles, or by its common texts, and blanks have a bin "
        "of their own. The net PSI is the plain one less what two samples of these sizes differ by "
        "on average. It is marked * if a G-test rules chance out, allowing for the number of "
        "columns and periods. Dates and identifiers are no inputs, unless features names them.",
        lead="Stability.",
    ),
    Finding(
        "A straight line is fitted to the periods in their order, each weighted by its people. It "
        "is a trend if its slope is beyond chance, allowing for the scatter about the line and for "
        "the number of figures. A jump in the last period alone is seldom a trend: a threshold on "
        "the latest period catches that.",
        lead="Trends.",
    ),
    Finding(
        "A period is not mature if it is one of the last outcome_lag, or if clearly fewer of its "
        "people have an outcome than in the fullest period. Its outcomes then count nowhere in the "
        "dossier, since those that come in first are unlike the rest.",
        lead="Maturity.",
    ),
    Finding(
        "A period of too few people to show is joined to its neighbour. A group of under "
        f"{FIRM_REFERENCE} in a period is not drawn there, though thresholds and trends count it. "
        "Figures with ~ are off by a few people, to hide the smallest groups.",
        lead="Small cells.",
    ),
)


def monitoring_report(jobs: JobRunner) -> Report:
    """Of a project that has periods, or a baseline table."""
    periods, population, maturity = jobs.periods, jobs.population, jobs.maturity
    assert periods is not None and population is not None
    summary: list[Finding | Table] = [
        *_coverage(jobs, periods),
        *(_maturity(periods, maturity, jobs.doubt) if maturity else ()),
        *_shifts(periods, population),
        *(_trends(jobs.series) if jobs.project.data.period else ()),
        _by_period(jobs, periods, population),
    ]
    if any(each.significant for each in (*population.scores, *population.inputs)):
        summary.append(Finding("A PSI with * is beyond chance, which even a slight one can be."))
    of_outcomes = [each for each in jobs.series if each.of_outcomes]
    of_groups = [each for each in jobs.series if not each.of_outcomes]
    sections = [
        Section("Impact", _in_full(periods, of_groups)),
        Section("Accuracy and calibration", _in_full(periods, of_outcomes)),
        Section("Stability", [*_stability(periods, population)]),
        Section("Trends", [_trend_table(jobs.series)] * any(each.trend for each in jobs.series)),
        Section("Method", _METHOD),
    ]
    return Report("Monitoring by period", summary, [each for each in sections if each.parts])


def _coverage(jobs: JobRunner, periods: Periods) -> Iterator[Finding]:
    if (column := jobs.project.data.period) is not None:
        span = periods.span(periods.people >= 0)
        yield Finding(f"{column} has {counted(len(periods), 'period')}: {span}.")
    if undated := jobs.quality.people - round(periods.people.sum()):
        text = "They count in the other pages, and in no period."
        yield Finding(text, True, f"{column} is blank for {people(undated)}.")


def _maturity(periods: Periods, maturity: Maturity, doubt: str) -> Iterator[Finding]:
    if doubt:
        text = (
            f"{doubt} Until that is settled, accuracy meets no threshold and has no trend. Give "
            "[monitor] outcome_lag: how many of the last periods still await outcomes, or 0."
        )
        yield Finding(text, True, "The outcomes may be incomplete.")
    if maturity.awaited.any():
        text = "Impact and stability are measured there, and accuracy is not."
        yield Finding(text, lead=f"Not mature: {periods.span(maturity.awaited)}.")
    if maturity.lost.any():
        text = "Later periods have theirs. Accuracy is not measured there, so check the label."
        yield Finding(text, True, f"Outcomes are missing in {periods.span(maturity.lost)}.")


def _is_notable(shift: Shift) -> bool:
    return shift.significant and shift.stability.net.value > CUSTOMARY_LIMIT


def _shifts(periods: Periods, population: PopulationShifts) -> Iterator[Finding]:
    names = [*periods.names, population.recent]
    for noun, shifts in ("The score", population.scores), ("The inputs", population.inputs):
        if not shifts:
            continue
        has, baseline = "has" if noun == "The score" else "have", population.baseline
        notable = sorted(filter(_is_notable, shifts), key=lambda each: -each.stability.net.value)
        if not notable:
            text = f"Against {baseline}, no PSI is over {CUSTOMARY_LIMIT:g} beyond chance."
            yield Finding(
                text, lead=f"{noun} {'shows' if has == 'has' else 'show'} no notable shift."
            )
            continue
        largest = {each.column: each for each in notable[::-1]}
        last = max(each.period for each in shifts if each.period < len(periods))
        lasting = {each.column for each in notable if each.period >= last}
        told = [
            f"{column} ({each.stability.net.value:.2f} in {names[each.period]}"
            f"{', not in the latest period' * (column not in lasting)})"
            for column in dict.fromkeys(each.column for each in notable)
            for each in [largest[column]]
        ]
        text = f"Against {baseline}, the net PSI is over {CUSTOMARY_LIMIT:g} for "
        yield Finding(f"{text}{listed(told, _MOST_NAMED)}.", True, f"{noun} {has} shifted.")
    if population.lacking:
        text = f"The baseline table lacks {listed(population.lacking)}."
        yield Finding(text, True, "Not compared:")
    elif not population.scores and not population.inputs:
        text = "That needs a score or an input, and a period outside the baseline."
        yield Finding(text, lead="Stability was not measured.")


def _trends(series: Sequence[Series]) -> Iterator[Finding]:
    def told(chosen: Sequence[Series]) -> str:
        lines = (f"{each.name} ({_line(each)})" for each in chosen[:_MOST_NAMED])
        more = len(chosen) - _MOST_NAMED
        return "; ".join(lines) + f"; and {more} more" * (more > 0) + "."

    tried = [each for each in series if each.trend]
    if not tried:
        yield Finding(f"That takes {FEWEST_PERIODS} periods.", lead="No trend was tested.")
        return
    if worse := [each for each in tried if each.worsens]:
        yield Finding(told(worse), True, "Worsening beyond chance:")
    if other := [each for each in tried if each.significant and not each.worsens]:
        yield Finding(told(other), lead=f"{'Other t' if worse else 'T'}rends beyond chance:")
    if not worse and not other:
        among = f"{counted(len(tried), 'figure')} {'was' if len(tried) == 1 else 'were'} tested."
        yield Finding(among, lead="No trend is beyond chance.")


def _line(series: Series) -> str:
    assert series.trend is not None
    start, end = (spelt(series.kind, each) for each in (series.trend.start, series.trend.end))
    return f"a line from {start} to {end}"


def _cells(periods: Periods, series: Series) -> list[str]:
    found = (series.readings.get(at) for at in range(len(periods)))
    return [
        marked(spelt(series.kind, each.estimate.value), each.approximate) if each else ""
        for each in found
    ]


def _psi(shift: Shift) -> str:
    return f"{shift.stability.net.value:.3f}{'*' * shift.significant}"


def _largest(shifts: Sequence[Shift], period: int) -> Shift | None:
    own = (each for each in shifts if each.period == period)
    return max(own, key=lambda each: (each.significant, each.stability.net.value), default=None)


def _by_period(jobs: JobRunner, periods: Periods, population: PopulationShifts) -> Table:
    places, maturity = range(len(periods)), jobs.maturity
    figures = {"people": [f"{each:,.0f}" for each in periods.people]}
    main = [each for each in jobs.series if not each.group]
    figures |= {_heading(e.title): _cells(periods, e) for e in main if not e.of_outcomes}
    for title, shifts in (
        ("net PSI of score", population.scores),
        ("worst input's", population.inputs),
    ):
        found = [_largest(shifts, at) for at in places]
        figures[title if population.scores else "worst input's net PSI"] = [
            _psi(each) if each else "baseline" * bool(shifts and population.in_baseline[at])
            for at, each in enumerate(found)
        ]
    if maturity and not maturity.mature.all():
        figures["outcomes"] = [
            "mature" if maturity.mature[at] else "not mature" if maturity.awaited[at] else "missing"
            for at in places
        ]
    figures |= {_heading(e.title): _cells(periods, e) for e in main if e.of_outcomes}
    return Table.of_columns(["period"], [[name] for name in periods.names], figures)


def _heading(title: str) -> str:
    return title if title.startswith(("AUC", "R-")) else title[0].lower() + title[1:]


def _in_full(periods: Periods, series: Sequence[Series]) -> list[Part]:
    """A chart for each title, and a table for each that the summary does not have."""
    titles = {each.title: None for each in series if each.readings}
    charts: list[Part] = []
    tables: list[Part] = []
    for title in titles:
        own = [each for each in series if each.title == title and each.readings]
        own.sort(
            key=lambda each: (not each.worsens, -sum(e.people for e in each.readings.values()))
        )
        lines = {
            each.group or title: [
                Point(at, value, *(end if math.isfinite(end) else value for end in ends))
                for at, ((value, *ends), _, _) in each.readings.items()
            ]
            for each in own[:_MOST_LINES]
        }
        caption = own[0].name if len(own) == 1 else title
        kind, ideal = own[0].kind, own[0].ideal
        form = "" if kind in ("share", "points") else ",g"
        reference = ideal if isinstance(ideal, float) else None
        charts += [TimeSeries(caption, periods.names, lines, reference, form)] * (len(periods) > 1)
        if own[0].group:
            cells = {each.group: _cells(periods, each) for each in own[:_MOST_COLUMNS]}
            tables.append(Table.of_columns([title], [[name] for name in periods.names], cells))
    return charts + tables


def _stability(periods: Periods, population: PopulationShifts) -> Iterator[Part]:
    names, rows, charts = [*periods.names, population.recent], [], []
    for title, shifts in (
        ("the score", population.scores),
        ("the inputs that moved most", population.inputs),
    ):
        columns = [[*own] for _, own in groupby(shifts, lambda each: each.column)]
        pairs = [
            (max(own, key=lambda e: (e.significant, e.stability.net.value)), own) for own in columns
        ]
        pairs.sort(key=lambda each: (not each[0].significant, -each[0].stability.net.value))
        lines = {}
        for largest, own in pairs:
            single = [each for each in own if each.period < len(periods)]
            lines[largest.column] = [Point(each.period, *each.stability.net) for each in single]
            latest = single[-1]
            plain = f"{latest.stability.psi:.3f}"
            rows.append([largest.column, names[largest.period], _psi(largest), _psi(latest), plain])
        if lines and len(periods) > 1:
            shown = dict([*lines.items()][: _MOST_LINES // 2])
            charts.append(
                TimeSeries(f"Net PSI of {title}", periods.names, shown, CUSTOMARY_LIMIT, "g")
            )
    if rows:
        yield Finding(f"The baseline is {population.baseline}.")
        yield from charts
        header = ["column", "largest in", "net PSI there", "latest net PSI", "latest plain PSI"]
        yield Table(header, rows, (2, 3, 4))


def _trend_table(series: Sequence[Series]) -> Table:
    tried = [each for each in series if each.trend]
    rows = [
        [
            each.name,
            _line(each),
            p_value(each.trend.p_value if each.trend else None),
            "worsening" if each.worsens else "a trend" if each.significant else "within chance",
        ]
        for each in tried
    ]
    header = ["figure", "fitted line", "p on its own", "among all figures"]
    return Table(header, rows, (2,), [at for at, each in enumerate(tried) if each.worsens])
