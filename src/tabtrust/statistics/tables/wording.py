"""The tables, their groups and their caps, as the parts of a report."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tabtrust.data.binning import MISSING
from tabtrust.data.column import OTHER
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import counted, listed
from tabtrust.statistics.regression.result import UNBOUNDED
from tabtrust.statistics.tables.caps import Cap
from tabtrust.statistics.tables.figures import GroupEstimates, StatsTable
from tabtrust.statistics.tables.measuring import MeasuredTables

TOO_FEW = "too few rows"
_LOST = "lost in noise"
"""In place of a negative total of numbers that cannot be negative."""
_ROWS_IN_A_TERMINAL, _ROWS_IN_A_PAGE, _ROWS_IN_A_CHART = 40, 500, 30


def table_name(columns: Sequence[str]) -> str:
    """For example "sex, race"."""
    return ", ".join(columns) or "all rows"


def figure_name(kind: str, column: str | None) -> str:
    """For example "mean of age"."""
    return kind if column is None else f"{kind} of {column}"


def digest(measured: MeasuredTables) -> list[Finding | Table]:
    """The first tables, as far as they fit a screen."""
    parts: list[Finding | Table] = []
    room = _ROWS_IN_A_TERMINAL
    for table in measured.tables:
        if room <= 0:
            break
        parts += _table(table, room, with_noise=False)
        room -= table.count.value.size
    if unshown := len(measured.tables) - sum(isinstance(each, Table) for each in parts):
        parts.append(Finding(f"The output has {counted(unshown, 'more table')}."))
    return parts


def sections(measured: MeasuredTables, found: Mapping[str, NoisyColumn]) -> list[Section]:
    """Each table, and then where the groups and the caps came from."""
    tables = [
        Section(
            f"By {table_name(each.columns)}" if each.columns else "All rows",
            [*_table(each, _ROWS_IN_A_PAGE, with_noise=True), *_charts(each)],
        )
        for each in measured.tables
    ]
    return [*tables, *_groups(measured, found), *_caps(measured)]


def _table(table: StatsTable, most: int, with_noise: bool) -> list[Finding | Table]:
    """Groups of other or missing values that could be empty take up no room."""
    shown = np.flatnonzero(table.is_named | (table.count.low > 0))
    figures: dict[str, list[str]] = {}
    for kind, name, estimates in table.figures():
        title = figure_name(kind, name)
        cells = [_cells(estimates, at, kind == "count") for at in shown[:most]]
        figures[f"{title} (95% interval)"] = [each[0] for each in cells]
        if with_noise:
            figures[f"{title}: noise alone"] = [each[1] for each in cells]
    groups = table.groups
    parts: list[Finding | Table] = [
        Table.of_columns(table.columns, [groups[at] for at in shown[:most]], figures)
    ]
    if not shown.size:
        parts = [Table([*table.columns, "count"], [[*[OTHER] * len(table.columns), TOO_FEW]])]
    if shown.size > most:
        parts.append(Finding(f"The output has {counted(shown.size - most, 'more group')}."))
    return parts


def _cells(estimates: GroupEstimates, at: int, is_count: bool) -> tuple[str, str]:
    """With as many decimals as the interval's width calls for."""
    if estimates.too_few[at]:
        return TOO_FEW, ""
    value, low, high = estimates.value[at], estimates.low[at], estimates.high[at]
    width = high - low
    decimals = 0 if is_count else _decimals(width if width > 1e-9 * abs(value) else value)
    if not (value % 1 or low % 1 or high % 1):
        decimals = 0

    def spelt(number: float) -> str:
        return (
            "any" if abs(number) >= UNBOUNDED else f"{round(number, decimals) + 0.0:,.{decimals}f}"
        )

    return (
        f"{_LOST if value < 0 <= low else spelt(value)} ({spelt(low)} to {spelt(high)})",
        f"±{spelt(estimates.noise_margin[at])}",
    )


def _decimals(size: float) -> int:
    return min(max(1 - math.floor(math.log10(abs(size))), 0), 12) if size else 0


def _charts(table: StatsTable) -> list[Part]:
    groups, charts = table.groups, list[Part]()
    for kind, name, own in table.figures():
        known = table.is_named & ~own.too_few & (own.high - own.low < UNBOUNDED / 2)
        if kind in ("mean", "median") and 1 < known.sum() <= _ROWS_IN_A_CHART:
            rows = [
                Interval(", ".join(groups[at]), own.value[at], own.low[at], own.high[at])
                for at in np.flatnonzero(known)
            ]
            middle = float(np.average(own.value[known], weights=table.count.value[known].clip(1)))
            form = f",.{_decimals(own.high[known].max() - own.low[known].min())}f"
            charts.append(Intervals(figure_name(kind, name).capitalize(), rows, middle, form))
    return charts


def _groups(measured: MeasuredTables, found: Mapping[str, NoisyColumn]) -> list[Section]:
    rows = []
    for axis in measured.axes:
        own, is_cut = found[axis.name], axis.name in measured.request.cuts
        named = [each for each in axis.names if each not in (OTHER, MISSING)]
        needs = own.threshold is not None and own.column.notation is None and not is_cut
        origin = "cut as asked" if is_cut else own.origin.value
        rows.append([axis.name, origin, listed(named) or "none", f"{own.threshold or 0:,}" * needs])
    header = ["column", "origin", "groups", "rows that a name needed"]
    text = (
        f"A value with no group of its own is in {OTHER}. The groups {OTHER} and {MISSING} are "
        "shown here only where they surely hold rows."
    )
    if any(each.strays for each in measured.axes):
        text += (
            " A column lacks those that a noisy count found empty. Any rows that it overlooked are "
            "shared evenly between the column's groups, and the margins allow for that."
        )
    return [Section("The groups", [Finding(text), Table(header, rows, (3,))])] if rows else []


def _caps(measured: MeasuredTables) -> list[Section]:
    request = measured.request
    rows = [
        [name, "0" if name not in request.summed else _cap(each.low), _cap(each.high)]
        for name, each in measured.amounts.items()
        if each.is_seen and name in (*request.summed, request.weight)
    ]
    text = (
        "A number beyond a cap is counted as if at the cap, so that no one person can move a sum "
        "far. The intervals allow for what that cuts off, by a cautious fit of each tail. They "
        "cannot allow for a few rows that lie far beyond all others, which privacy must hide."
    )
    table = Table(["column", "lower cap", "upper cap"], rows, (1, 2))
    return [Section("The caps", [Finding(text), table])] if rows else []


def _cap(cap: Cap) -> str:
    if cap.is_declared:
        return f"{cap.at:,.10g} (declared)"
    return f"{cap.at:,.{_decimals(cap.at / 10)}f}"
