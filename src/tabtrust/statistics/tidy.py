"""The figures as one tidy table, or as the sheets of a workbook."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.parsing.rows import escape
from tabtrust.report.workbook import Sheet
from tabtrust.statistics.regression.result import UNBOUNDED, Regression
from tabtrust.statistics.tables.figures import GroupEstimates, StatsTable
from tabtrust.statistics.tables.wording import TOO_FEW, figure_name, table_name

LEGEND = [
    ["low, high", "The 95% interval. It allows for sampling, for privacy noise and for caps."],
    ["noise_margin", "The 95% margin of the privacy noise alone."],
    ["cap_allowance", "What the interval adds for the numbers that a cap cut off."],
]
_DIGITS = 10
"""Too few to show a float's own rounding."""
_STEPS_IN_A_MARGIN = 3
"""Rounding to a third of the noise's margin, or finer, adds under 2% to that noise."""
_SHEET_NAME_LENGTH = 31
_NOT_IN_A_SHEET_NAME = re.compile(r"[\[\]:*?/\\\x00-\x1f]")


def frame(
    tables: Sequence[StatsTable], analyses: Sequence[Regression], as_text: bool = False
) -> pl.DataFrame:
    """A row for each figure of each group. A column that a table is not by is empty in it."""
    grouping = dict.fromkeys(name for each in tables for name in each.columns)
    blocks = []
    for table in tables:
        groups = _groups(table)
        for kind, name, estimates in table.figures():
            size = estimates.value.size
            first = {"table": _repeated(table_name(table.columns), size)}
            last = {"figure": _repeated(kind, size), "column": _repeated(name, size)}
            blocks.append(
                _apart(first, grouping)
                | {each: groups.get(each, _repeated(None, size)) for each in grouping}
                | _apart(last | _cells(estimates), grouping)
            )
    for analysis in analyses:
        size = len(analysis.terms)
        blocks.append(
            _apart({"table": _repeated(analysis.formula, size)}, grouping)
            | {each: _repeated(None, size) for each in grouping}
            | _apart({"figure": _repeated("coefficient", size)} | _terms(analysis), grouping)
        )
    columns = {name: pl.concat([each[name] for each in blocks]) for name in blocks[0]}
    return pl.DataFrame(
        {
            name: escape(cells) if as_text and cells.dtype == pl.String else cells
            for name, cells in columns.items()
        }
    )


def sheets(tables: Sequence[StatsTable], analyses: Sequence[Regression]) -> list[Sheet]:
    """One for each table, with a row for each group."""
    found: list[Sheet] = []
    for table in tables:
        columns = [*_groups(table).items()]
        for kind, name, estimates in table.figures():
            title = figure_name(kind, name)
            columns += [
                (title if key == "value" else f"{title}: {key}", cells)
                for key, cells in _cells(estimates).items()
                if key == "value" or cells.null_count() < len(cells)
                if key != "cap_allowance" or estimates.cap_allowance.any()
            ]
        formats = {title: _format(cells) for title, cells in columns if cells.dtype.is_float()}
        rows = list(zip(*(cells.to_list() for _, cells in columns), strict=True))
        label = _sheet_name(table.columns, {each.name.lower() for each in found})
        found.append(Sheet(label, [title for title, _ in columns], rows, formats))
    for number, analysis in enumerate(analyses, start=1):
        own = _terms(analysis)
        cells = (own[key].to_list() for key in ("column", "value", "low", "high"))
        rows = [(analysis.formula, *each) for each in zip(*cells, strict=True)]
        found.append(Sheet(f"Model {number}", ["model", "term", "value", "low", "high"], rows, {}))
    return found


def _sheet_name(columns: Sequence[str], taken: Collection[str]) -> str:
    """Starting with "By" keeps it from the other sheets' names, and from Excel's own "History"."""
    whole = _NOT_IN_A_SHEET_NAME.sub("_", f"By {table_name(columns)}" if columns else "All rows")

    def numbered(number: int) -> str:
        end = f" ({number})" if number > 1 else ""
        # Excel counts in UTF-16, and refuses an apostrophe at the end.
        start = whole.encode("utf-16-le")[: 2 * (_SHEET_NAME_LENGTH - len(end))]
        return start.decode("utf-16-le", "ignore").rstrip("', ") + end

    names = map(numbered, range(1, len(taken) + 2))
    return next(each for each in names if each.lower() not in taken)


def _terms(analysis: Regression) -> dict[str, pl.Series]:
    terms = analysis.terms
    value, low, high = (
        np.array([[each.value, each.low, each.high] for each in terms]).reshape(-1, 3).T
    )
    return {
        "column": pl.Series([each.name for each in terms], dtype=pl.String),
        "value": _numbers(np.where([each.is_bounded for each in terms], value, np.nan)),
        "low": _numbers(low),
        "high": _numbers(high),
        "noise_margin": _numbers(value * np.nan),
        "cap_allowance": _numbers(value * np.nan),
        "note": pl.Series(
            [None if each.is_bounded else TOO_FEW for each in terms], dtype=pl.String
        ),
    }


def _groups(table: StatsTable) -> dict[str, pl.Series]:
    values = zip(*table.groups, strict=True)
    return {
        name: pl.Series(own, dtype=pl.String)
        for name, own in zip(table.columns, values, strict=True)
    }


def _cells(estimates: GroupEstimates) -> dict[str, pl.Series]:
    """A value that means nothing is left empty, so that no pivot table or chart can use it."""
    step = estimates.noise_margin / _STEPS_IN_A_MARGIN
    # An end that stands alone is a bound, and a figure with no margin is exact.
    is_rounded = (step > 0) & ~estimates.too_few
    decimals = np.ceil(-np.log10(np.where(is_rounded, step, 1))).clip(min=0)

    def rounded(figures: Floats, finer: int = 0) -> Floats:
        scale = 10 ** (decimals + finer)
        return np.where(is_rounded, np.rint(figures * scale) / scale + 0.0, figures)

    def known(figures: Floats, finer: int = 0) -> pl.Series:
        return _numbers(np.where(estimates.too_few, np.nan, rounded(figures, finer)))

    return {
        "value": known(estimates.value),
        "low": _numbers(rounded(estimates.low)),
        "high": _numbers(rounded(estimates.high)),
        "noise_margin": known(estimates.noise_margin, finer=1),
        "cap_allowance": known(estimates.cap_allowance, finer=1),
        "note": pl.Series([None, TOO_FEW], dtype=pl.String).gather(estimates.too_few.astype(int)),
    }


def _numbers(figures: Floats) -> pl.Series:
    bounded = np.where(np.abs(figures) == UNBOUNDED, np.nan, figures)
    return pl.Series([float(f"{each:.{_DIGITS}g}") for each in bounded], dtype=pl.Float64).fill_nan(
        None
    )


def _format(cells: pl.Series) -> str:
    usual = np.median(np.abs(cells.drop_nulls().to_numpy())) if cells.count() else 0
    if usual >= 100 or (cells.drop_nulls() % 1 == 0).all():
        return "#,##0"
    return "#,##0.0" if usual >= 10 else "#,##0.000"


def _repeated(text: str | None, times: int) -> pl.Series:
    return pl.Series([text] * times, dtype=pl.String)


def _apart(columns: dict[str, pl.Series], taken: Collection[str]) -> dict[str, pl.Series]:
    """The user's columns keep their names, and ours give way. Some databases ignore case."""

    def unused(name: str) -> str:
        return unused(f"_{name}") if name in map(str.lower, taken) else name

    return {unused(name): cells for name, cells in columns.items()}
