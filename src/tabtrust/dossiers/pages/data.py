"""The page on the data's quality, and on how well each group is represented."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from tabtrust.aggregates.proportions import Z95
from tabtrust.aggregates.suppression import marked, step_for, to_step
from tabtrust.data.binning import describe
from tabtrust.dossiers.quality import (
    ColumnQuality,
    GroupRepresentation,
    Quality,
    RepresentationTable,
)
from tabtrust.dossiers.sections import Data
from tabtrust.report.charts import Bars
from tabtrust.report.content import Finding, Part, Report, Section, Table
from tabtrust.report.words import counted, listed, people, percent

_MOST_ROWS, _MOST_BARS, _MOST_NAMED = 100, 12, 4
"""The groups in a table, in a chart and in a sentence. Set by hand."""
_SMALL_GROUP = 100
"""Among fewer people, the 95% interval of a rate can reach 10 points each way."""
_LOW_SHARE = 0.8
"""A warning names a group with less than this of its share of the population. Set by hand."""
_MANY_MISSING, _LARGE_SHIFT, _MUCH_OVERLAP = 0.05, 0.1, 0.01
"""The shares of people from which each of these gets a warning. Set by hand."""
_METHOD = (
    Finding(
        "A blank is missing, and so are NA, ? and the like among numbers and dates. Among text "
        "they are values, and are counted as placeholders. Ignored columns are left out.",
        lead="Missing values.",
    ),
    Finding(
        "The margin is the widest that a 95% interval can be, each way, for a rate among so many "
        "people. Blank cells are counted in the columns other than the groups.",
        lead="Groups.",
    ),
    Finding(
        "No table shows whether its values are true, whether its outcome was recorded alike for "
        "every group, or who never got into it. Those belong in the statement of its origin.",
        lead="A limit.",
    ),
)
_SHIFT = Finding(
    "The shift is the share of people who would have to change for a column to be spread as in "
    "the training table. Numbers are cut at their deciles. In a short table chance adds "
    "some points."
)


def data_report(quality: Quality, data: Data) -> Report:
    """No value is named but those of the groups."""
    size = (
        f"{data.file.name} has {people(quality.people)}, and the dossier uses "
        f"{counted(len(quality.columns), 'column')}."
    )
    if data.training is not None and quality.training is not None:
        size += f" {data.training.name}, which the system learnt from, has {quality.training:,}."
    summary = [
        Finding(size),
        *_overlap(quality, data.min_cell),
        *_gaps(quality, data.min_cell),
        *(_representation(quality, data) if quality.tables else ()),
    ]
    charts = [_chart(quality, each) for each in quality.tables if len(each.columns) == 1]
    sections = [
        Section("Who is in the data", [each for each in charts if each.labels]),
        *(Section(each.heading, _groups(quality, each, data)) for each in quality.tables),
        Section("Columns", [_columns(quality, data.min_cell), *[_SHIFT] * bool(quality.training)]),
        Section("Method", _METHOD),
    ]
    return Report(
        "Data quality and representation", summary, [each for each in sections if each.parts]
    )


def _few(smallest: int) -> str:
    return f"under {smallest} people"


def _part(count: int, whole: int, smallest: int) -> str:
    """A share, unless it or what is left of the whole is a small cell."""
    if 0 < count < smallest:
        return _few(smallest)
    return f"all but under {smallest}" if 0 < whole - count < smallest else percent(count / whole)


def _rough_part(count: int, whole: int, smallest: int) -> str:
    """The exact number of distinct rows would tell whether a hidden group's people are alike."""
    if smallest == 1 or min(count, whole - count) < smallest:
        return _part(count, whole, smallest)
    step = step_for(whole / 2, smallest)
    return f"about {percent(min(max(to_step(count / whole, step), step), 1 - step))}"


def _overlap(quality: Quality, smallest: int) -> Iterator[Finding]:
    """Without ids, different people can have the same row. The table's repeats say how often."""
    size, much = quality.people, _MUCH_OVERLAP * quality.people
    same = "id" if quality.by_id else "values in every column"
    if quality.repeated:
        text = (
            f"For {_rough_part(quality.repeated, size, smallest)}, an earlier row has the same "
            f"{same}. Every figure takes a row to be a person, so if these are the same people, "
            "intervals are too narrow and a cell can hold fewer people than it seems to."
        )
        yield Finding(text, quality.by_id and quality.repeated > much, "Some rows recur.")
    elif quality.repeated == 0:
        yield Finding(f"No two have the same {same}.", lead="No row recurs.")
    if quality.training is not None and quality.seen is None:
        text = "That needs a row for each person, and any id in both tables."
        yield Finding(text, lead="Overlap with the training table was not checked.")
    elif quality.seen:
        chance = (
            0 if quality.by_id else 2 * (quality.repeated or 0) * (quality.training or 0) / size
        )
        text = (
            f"For {_rough_part(quality.seen, size, smallest)}, a training row has the same {same}. "
        )
        if quality.seen > much + min(2 * chance, size):
            text += "A system looks better than it is on people whom it learnt from."
            yield Finding(text, True, "The tables overlap.")
        else:
            yield Finding(f"{text}That may be chance.", lead="Some rows match the training table.")
    elif quality.seen == 0:
        yield Finding(
            f"No training row has the same {same} as a row that is tested on.",
            lead="The tables do not overlap.",
        )
    shifted = sorted(
        (each for each in quality.columns if (each.shift or 0) > _LARGE_SHIFT),
        key=lambda each: -(each.shift or 0),
    )
    if shifted:
        names = listed([f"{each.name} ({each.shift:.0%})" for each in shifted], _MOST_NAMED)
        text = f"The share of people who would have to change to match is largest in {names}."
        yield Finding(text, True, "The test and training tables differ.")


def _gaps(quality: Quality, smallest: int) -> Iterator[Finding]:
    def worst(count: Callable[[ColumnQuality], int]) -> str:
        columns = sorted(
            filter(count, quality.columns), key=lambda each: -max(count(each), smallest - 1)
        )
        return listed(
            [f"{each.name} ({_part(count(each), quality.people, smallest)})" for each in columns],
            _MOST_NAMED,
        )

    if names := worst(lambda each: each.missing):
        many = max(each.missing for each in quality.columns) >= max(
            _MANY_MISSING * quality.people, smallest
        )
        yield Finding(f"{names}.", many, "Values are missing in")
    else:
        yield Finding("", lead="No cell is blank.")
    if names := worst(lambda each: each.placeholders):
        yield Finding(
            f"{names}. They may stand for missing values.",
            True,
            "Texts such as NA, None or ? are in",
        )
    if names := worst(lambda each: each.strays):
        yield Finding(f"{names}.", True, "Text is mixed with the numbers or dates of")
    if constant := [each.name for each in quality.columns if each.values < 2 and not each.missing]:
        yield Finding(f"Everyone has the same {listed(constant, _MOST_NAMED)}.")


def _representation(quality: Quality, data: Data) -> Iterator[Finding]:
    rows = [(table, row) for table in quality.tables for row in table.rows]
    shown = [(table, row) for table, row in rows if row.shown]
    if small := [row for _, row in rows if row.count < _SMALL_GROUP]:
        names = [
            describe(table.columns, row.group) for table, row in shown if row.count < _SMALL_GROUP
        ]
        text = "A rate among so few can be off by 10 points or more."
        text += f" They include {'; '.join(names[:_MOST_NAMED])}." * bool(names)
        verb = "has" if len(small) == 1 else "have"
        lead = f"{len(small):,} of {counted(len(rows), 'group')} {verb} fewer than {_SMALL_GROUP}"
        yield Finding(text, True, f"{lead} people.")
    else:
        yield Finding("", lead=f"Every group has at least {_SMALL_GROUP} people.")
    untested = [
        describe(table.columns, row.group)
        for table, row in rows
        if row.count < data.min_cell <= (row.in_training or 0)
    ]
    if untested:
        yield Finding(
            f"{'; '.join(untested[:_MOST_NAMED])}.", True, "Trained on, and hardly tested:"
        )
    under = [
        f"{describe(table.columns, row.group)} ({_share(row, data)}, against "
        f"{percent(row.expected)})"
        for table, row in rows
        if row.expected and _most_share(quality, row) < _LOW_SHARE * row.expected
    ]
    if under:
        yield Finding(f"{'; '.join(under[:_MOST_NAMED])}.", True, "Scarcer than in the population:")
    elif data.population:
        yield Finding(
            "",
            lead=f"No group {'shown ' * (len(shown) < len(rows))}has under {_LOW_SHARE:.0%} of its "
            "stated share of the population.",
        )
    else:
        yield Finding(
            "So whether the data is typical of one is not known.", lead="No population is stated."
        )


def _most_share(quality: Quality, row: GroupRepresentation) -> float:
    return row.share if row.shown or row.bounds is None else row.bounds[1] / quality.people


def _share(row: GroupRepresentation, data: Data) -> str:
    return marked(percent(row.share), row.approximate) if row.shown else _few(data.min_cell)


def _training_share(quality: Quality, row: GroupRepresentation) -> float | None:
    return row.in_training / quality.training if row.in_training and quality.training else None


def _shown(table: RepresentationTable) -> RepresentationTable:
    rows = tuple(row for row in table.rows if row.shown)
    return replace(table, rows=rows, hidden=len(table.rows) - len(rows))


def _chart(quality: Quality, table: RepresentationTable) -> Bars:
    rows = _shown(table).largest(_MOST_BARS)
    series: dict[str, list[float | None]] = {"test": [row.share for row in rows]}
    if any(row.in_training is not None for row in rows):
        series["training"] = [_training_share(quality, row) for row in rows]
    if rows and all(row.expected for row in rows):
        series["population"] = [row.expected for row in rows]
    return Bars(f"Share of people, by {table.columns[0]}", [row.group[0] for row in rows], series)


def _groups(quality: Quality, table: RepresentationTable, data: Data) -> list[Part]:
    shown = _shown(table)
    has_blanks = any(row.incomplete for row in shown.largest(_MOST_ROWS))

    def in_training(row: GroupRepresentation) -> str:
        share = _training_share(quality, row)
        return _few(data.min_cell) if share is None and data.min_cell > 1 else percent(share or 0)

    def blank(row: GroupRepresentation) -> str:
        return _few(data.min_cell) if 0 < row.incomplete < data.min_cell else percent(row.blank)

    drawn = shown.drawn(
        {
            "people": lambda row: marked(f"{row.count:,}", row.approximate),
            "weighted share" if data.weight else "share": lambda row: _share(row, data),
            "in training": lambda row: in_training(row) * (row.in_training is not None),
            "in the population": lambda row: percent(row.expected) if row.expected else "",
            "margin in points": lambda row: f"{50 * Z95 / math.sqrt(max(row.count, 1)):.1f}",
            "blank cells": lambda row: blank(row) * has_blanks,
        },
        _MOST_ROWS,
    )
    return [*[drawn] * bool(shown.rows), *shown.notes(_MOST_ROWS, data.min_cell)]


def _columns(quality: Quality, smallest: int) -> Table:
    def shares(counts: list[int | None], whole: int | None) -> list[str]:
        return [
            _part(each, whole, smallest) if each is not None and whole and any(counts) else ""
            for each in counts
        ]

    columns = quality.columns
    figures = {
        "distinct values": [f"{each.values:,}" for each in columns],
        "missing": [_part(each.missing, quality.people, smallest) for each in columns],
        "missing in training": shares(
            [each.missing_in_training for each in columns], quality.training
        ),
        "placeholders": shares([each.placeholders for each in columns], quality.people),
        "stray text": shares([each.strays for each in columns], quality.people),
        "shift": ["" if each.shift is None else f"{each.shift:.0%}" for each in columns],
    }
    return Table.of_columns(
        ["column", "holds"], [(each.name, each.kind) for each in columns], figures
    )
