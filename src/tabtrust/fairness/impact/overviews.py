"""The parts, the stages and the cut-offs side by side, and what they say together."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tabtrust.aggregates.suppression import few_people, marked
from tabtrust.data.binning import MISSING, describe
from tabtrust.data.groups import first_few
from tabtrust.fairness.impact.figures import ImpactFigures, SweepPoint
from tabtrust.fairness.impact.wording import (
    MOST_NAMED,
    adjusted_text,
    adversity,
    between,
    gap_estimate,
    ratio_estimate,
)
from tabtrust.fairness.rates import WHOLE_FUNNEL, Rate, RateTable, ratio_text
from tabtrust.parsing.rows import spell
from tabtrust.report.charts import Curves, Point
from tabtrust.report.content import Finding, Part, Table
from tabtrust.report.words import counted, percent

_MOST_CURVES = 6
"""As many as a chart has colours for."""


class _Standing(NamedTuple):
    """The `tables` of one part and stage, and the `row` that is furthest behind in one of them."""

    tables: list[RateTable]
    columns: tuple[str, ...] = ()
    row: Rate | None = None


def _standings(result: ImpactFigures) -> list[_Standing]:
    places = defaultdict(list)
    for table in result.published:
        places[*table.by.values(), table.stage, table.label].append(table)
    return [_standing(result, tables) for tables in places.values()]


def _standing(
    result: ImpactFigures, tables: list[RateTable], doubts_first: bool = True
) -> _Standing:
    """A gap that is beyond chance comes before a wider one that is not."""
    rows = [
        _Standing(tables, table.columns, row)
        for table in tables
        for row in table.rows
        if row.z is not None and not row.excluded
    ]

    def rank(each: _Standing) -> tuple[bool, bool, bool, bool, float]:
        assert each.row is not None
        behind = adversity(result, each.row)
        size = behind if result.choices.amount is not None else -(each.row.ratio or 0)
        firm = each.row.significant and behind > 0
        size = -_at_most(each.row) if firm and result.choices.amount is None else size
        return (
            bool(each.row.below_threshold),
            each.row.unsettled and doubts_first,
            _remains(result, each.row),
            firm,
            size,
        )

    return max(rows, key=rank, default=_Standing(tables))


def _at_most(row: Rate | None) -> float:
    return row.ratio_interval[1] if row and row.ratio_interval else math.inf


def _remains(result: ImpactFigures, row: Rate) -> bool:
    """Whether the group is significantly worse off after the controls."""
    return bool(row.adjustment and row.adjustment.significant and adversity(result, row, True) > 0)


def _verdict(result: ImpactFigures, row: Rate | None) -> str:
    if row is None:
        return "not compared"
    threshold, firm = result.choices.threshold, row.significant and adversity(result, row) > 0
    screen = f"below {threshold:g}" * bool(row.below_threshold and row.ratio is not None)
    screen = f"may be below {threshold:g}" if row.unsettled else screen
    tests = {"before": firm, "after": _remains(result, row)}
    when = " and ".join(each for each, found in tests.items() if found)
    test = f"significant {when} controls" if row.adjusted and when else "significant" * firm
    return "; ".join(filter(None, [screen, test]))


def overview(result: ImpactFigures, most: int | None = None) -> Iterator[Table | Finding]:
    """A row for each part and stage. If there are over `most`, the worst are kept."""
    choices, standings = result.choices, _standings(result)
    if not choices.by and not choices.stages:
        return
    verdicts = [_verdict(result, each.row) for each in standings]
    worst = sorted(
        range(len(standings)),
        key=lambda at: ("below" not in verdicts[at], "significant" not in verdicts[at]),
    )
    kept, names, cells = sorted(worst[:most]), [], defaultdict(list)
    for tables, columns, row in (standings[at] for at in kept):
        first = tables[0]
        place = [*(first.by.values() or ["(all)"] * len(choices.by)), first.stage, first.label]
        group = describe(columns, row.group) if row else ""
        names.append([*(each for each in place if each is not None), group])
        inexact = bool(row and (row.approximate or (row.ratio_bounds and not result.nyc)))
        if choices.amount is None:
            ratio = (
                ratio_text(row.ratio, choices.threshold) if row and row.ratio is not None else ""
            )
            cells["impact ratio"].append(marked(ratio, inexact))
            cells["95% interval"].append(between(row.ratio_interval if row else None))
            cells["adjusted odds ratio"].append(adjusted_text(row, ratio_estimate))
        else:
            cells["difference"].append(
                marked(gap_estimate(row.difference if row else None), inexact)
            )
            cells["adjusted"].append(adjusted_text(row, gap_estimate))
    header = [*choices.by, *["stage"] * bool(choices.stages), *["class"] * (choices.rule is None)]
    table = Table.of_columns([*header, "furthest behind"], names, cells)
    rows = [[*own, verdicts[at]] for own, at in zip(table.rows, kept, strict=True)]
    flagged = [place for place, at in enumerate(kept) if verdicts[at].startswith("below")]
    yield Table([*table.header, ""], rows, table.numeric, flagged)
    if len(kept) < len(standings):
        yield Finding(f"These are the worst {len(kept)} of {len(standings):,}. --report has all.")


def findings(result: ImpactFigures) -> Iterator[Finding]:
    """Which parts and stages fall short, and what was done with people's several rows."""
    choices, standings = result.choices, _standings(result)
    if choices.by:
        yield from _parts(result, [each for each in standings if each.tables[0].by])
    stages = [
        each
        for each in standings
        if not each.tables[0].by and each.tables[0].stage not in (None, WHOLE_FUNNEL)
    ]
    if failing := [each for each in stages if each.row and each.row.below_threshold]:
        text = first_few([_worst(result, each, str(each.tables[0].stage)) for each in failing], 8)
        lead = f"A ratio is below {choices.threshold:g} at {len(failing)} of {len(stages)} stages:"
        yield Finding(f"{text}.", lead=lead)
    if choices.irregular:
        text = (
            f"A yes follows a no for {few_people(choices.irregular, choices.min_cell)}. They count "
            "as stopped at the no, so check the columns and their order."
        )
        yield Finding(text, warning=True)
    if choices.repeated_id:
        text = (
            f"{choices.repeated_id} repeats, but each row is counted as another person, so the "
            f"intervals are too narrow. If it names people, give --person {choices.repeated_id!r}."
        )
        yield Finding(text, warning=True)
    if choices.conflicts:
        text = (
            f"The rows of {few_people(choices.conflicts, choices.min_cell)} disagree about their "
            f"group. The first is used, so check that {choices.person} names people."
        )
        yield Finding(text, warning=True)


def _worst(result: ImpactFigures, standing: _Standing, place: str) -> str:
    row = standing.row
    assert row is not None
    figure = (
        ratio_text(row.ratio or 0, result.choices.threshold)
        if result.choices.amount is None
        else gap_estimate(row.difference).partition(" ")[0]
    )
    doubt = ", which could be chance" * (not row.significant)
    return f"{place} ({describe(standing.columns, row.group)}, {figure}{doubt})"


def _parts(result: ImpactFigures, standings: list[_Standing]) -> Iterator[Finding]:
    choices = result.choices
    compared = {(*each.tables[0].by.values(),) for each in standings if each.row}
    failing = [each for each in standings if each.row and each.row.below_threshold]
    # By the interval's upper end, or the worst would always be a few people with none selected.
    failing.sort(key=lambda each: _at_most(each.row))
    if failing:
        count = len({(*each.tables[0].by.values(),) for each in failing})
        names = [_worst(result, each, each.tables[0].place) for each in failing[:MOST_NAMED]]
        lead = f"By {choices.layers}, {count:,} of {counted(len(compared), 'part')} "
        lead += f"{'has' if count == 1 else 'have'} a ratio below {choices.threshold:g}."
        yield Finding(f"The worst: {'; '.join(names)}.", True, lead)
    elif (
        compared and choices.sign and not any(each.row and each.row.unsettled for each in standings)
    ):
        text = f"No ratio shown is below {choices.threshold:g} in any {choices.layers}."
        yield Finding(text)
    if uncompared := choices.parts - len(compared):
        text = (
            f"In {uncompared:,} of {counted(choices.parts, 'part')}, nobody was selected or no two "
            "groups are large enough to be compared here."
        )
        yield Finding(text.replace("nobody was selected or ", "") if choices.amount else text, True)


def sweep(result: ImpactFigures) -> Table:
    """A row for each cut-off."""
    rows = []
    for point in result.published_sweep:
        _, columns, row = standing = _standing(result, [*point.tables])
        verdict = _verdict(result, row)
        if row and row.unsettled and not row.below_threshold:
            # A small group that may be below is not thereby the one that is furthest behind.
            _, columns, row = _standing(result, standing.tables, doubts_first=False)
            verdict = f"a small group {verdict}" if row is not standing.row else verdict
        ratio = (
            ratio_text(row.ratio, result.choices.threshold) if row and row.ratio is not None else ""
        )
        figures = (
            marked(ratio, bool(row and row.approximate)),
            between(row.ratio_interval if row else None),
        )
        group = describe(columns, row.group) if row else ""
        rows.append([spell(point.cutoff), percent(point.rate), group, *figures, verdict])
    header = ["cut-off", "selected", "furthest behind", "impact ratio", "95% interval", ""]
    flagged = [at for at, row in enumerate(rows) if row[-1].startswith("below")]
    return Table(header, rows, (0, 1, 3, 4), flagged)


def sweep_finding(result: ImpactFigures) -> Iterator[Finding]:
    """The cut-offs at which no group falls short."""
    if not (points := result.published_sweep):
        return
    rows = [_standing(result, [*point.tables]).row for point in points]
    passing = [
        f"{spell(point.cutoff)} ({percent(point.rate)} selected)"
        for point, row in zip(points, rows, strict=True)
        if row and row.below_threshold is False
    ]
    failing = sum(bool(row and row.below_threshold) for row in rows)
    lead = (
        f"A ratio is below {result.choices.threshold:g} at {failing or 'none'} of "
        f"{counted(len(points), 'cut-off')}."
    )
    some = f"No group shown falls short at {first_few(passing, 6)}. " * bool(failing and passing)
    yield Finding(f"{some}The sweep is over everyone, and has no intersections.", lead=lead)


def sweep_charts(result: ImpactFigures) -> Iterator[Part]:
    """For each column of groups: the largest groups' ratios, and their rates."""
    points = result.published_sweep
    for at, table in enumerate(points[len(points) // 2].tables if len(points) > 1 else ()):
        groups = [row.group for row in table.largest(_MOST_CURVES) if row.group[0] != MISSING]
        figures: dict[str, Callable[[Rate], tuple[float | None, tuple[float, float] | None]]] = {
            "impact ratio": lambda row: (row.ratio, row.ratio_interval),
            "selection rate": lambda row: (row.rate, row.rate_interval),
        }
        for name, figure in figures.items():
            series = {", ".join(each): [*_curve(points, at, each, figure)] for each in groups}
            if series := {group: line for group, line in series.items() if line}:
                yield Curves(f"{table.heading}: {name} by cut-off", series, "cut-off", name)


def _curve(
    points: tuple[SweepPoint, ...],
    table: int,
    group: tuple[str, ...],
    figure: Callable[[Rate], tuple[float | None, tuple[float, float] | None]],
) -> Iterator[Point]:
    for point in points:
        for row in point.tables[table].rows:
            value, ends = figure(row)
            if row.group == group and value is not None and not row.excluded:
                low, high = ends or (value, value)
                # One wide interval would squeeze all the curves.
                yield Point(point.cutoff, max(value, 0), max(low, 0), min(high, max(value, 1.2)))
