"""What the sentences, pages and workbook of `impact` share: names of rows, and spelt figures."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tabtrust.aggregates.proportions import LEVEL, Estimate
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import describe
from tabtrust.fairness.impact.figures import ImpactFigures
from tabtrust.fairness.impact.means import GroupAmount
from tabtrust.fairness.rates import Rate, RateTable, reference_among
from tabtrust.report.words import counted, p_value

MOST_NAMED = 3
"""The most groups that the summary explains one by one."""


class JudgedRow(NamedTuple):
    """A row, with the rows that it was compared among."""

    table: RateTable
    stratum: str | None
    row: Rate
    reference: Rate


def judged_rows(result: ImpactFigures) -> Iterator[JudgedRow]:
    """All that may be shown."""
    for table in result.published:
        for stratum, rows in table.judged():
            if (reference := reference_among(rows)) is not None:
                yield from (JudgedRow(table, stratum, row, reference) for row in rows)


def name_of(result: ImpactFigures, judged: JudgedRow) -> str:
    """For example "sex: Female, in job Driver"."""
    table, stratum, row, _ = judged
    name = describe(table.columns, row.group) + (f" (class {table.label})" if table.label else "")
    if table.place:
        name += f", in {table.place}" if table.by else f", {table.place}"
    return name if stratum is None else f"{name}, in {result.choices.strata} {stratum}"


def plainest_first(judged: JudgedRow) -> tuple[int, bool]:
    """A single column before an intersection, and everyone before a part."""
    return len(judged.table.columns), bool(judged.table.by)


def once_each(rows: Iterable[JudgedRow]) -> list[JudgedRow]:
    """The first row of each group, of those that it has in several parts or stages."""
    found: dict[object, JudgedRow] = {}
    for each in rows:
        found.setdefault((each.table.columns, each.table.label, each.stratum, each.row.group), each)
    return [*found.values()]


def groups_have(result: ImpactFigures, rows: Iterable[JudgedRow], what: str) -> str:
    """For example "2 groups have a lower mean, overall or in some job." """
    count, choices = len(once_each(rows)), result.choices
    places = [*[str(choices.layers)] * bool(choices.by), *["stage"] * bool(choices.stages)]
    where = f", overall or in some {' or '.join(places)}" * bool(places)
    return f"{counted(count, 'group')} {'has' if count == 1 else 'have'} {what}{where}."


def p_text(value: float | None, coarse: bool) -> str:
    """For a cell. Beside a rounded figure it is `coarse`, or it would give the exact one back."""
    if value is None or not coarse:
        return p_value(value)
    return next((f"<{each:g}" for each in (0.001, 0.01, LEVEL) if value < each), f">{LEVEL:g}")


def p_words(value: float, coarse: bool) -> str:
    """The same for a sentence."""
    text = p_text(value, coarse)
    return f"p {text[0]} {text[1:]}" if text[0] in "<>" else f"p = {text}"


def adjusted_text(row: Rate | None, spelt: Callable[[Estimate | None], str]) -> str:
    """The figure after the controls."""
    return marked(spelt(row.adjusted), row.adjustment.approximate) if row and row.adjustment else ""


def between(ends: tuple[float, float] | None) -> str:
    """An interval of ratios."""
    if ends is not None and math.isinf(ends[1]):
        return f"{ends[0]:.2f} or more"
    return "" if ends is None else f"{ends[0]:.2f} to {ends[1]:.2f}"


def ratio_estimate(estimate: Estimate | None) -> str:
    """For example "0.39 (0.26 to 0.58)"."""
    if estimate is None or not estimate.defined:
        return ""
    interval = "" if math.isnan(estimate.low) else f" ({between((estimate.low, estimate.high))})"
    return f"{estimate.value:.2f}{interval}"


def decimals_for(estimate: Estimate | None) -> int:
    """As many as give two digits of the interval's reach, or else three of the figure."""
    if estimate is None:
        return 2
    reach = (estimate.high - estimate.low) / 2
    size = reach if reach > 1e-9 * abs(estimate.value) else abs(estimate.value) / 10
    return min(max(1 - math.floor(math.log10(size)), 0), 12) if 0 < size < math.inf else 2


def amount_text(value: float | None, decimals: int, signed: bool = False) -> str:
    """With thousands marked, and no sign on a zero."""
    if value is None or math.isnan(value):
        return ""
    value = round(value, decimals) + 0.0
    return f"{value:{'+' * (signed and value != 0)},.{decimals}f}"


def median_text(result: ImpactFigures, row: GroupAmount, decimals: int) -> str:
    """A report's median is a mean of the middle few."""
    return marked(amount_text(row.median, decimals), result.choices.min_cell > 1)


def gap_estimate(estimate: Estimate | None, decimals: int | None = None, scale: float = 1) -> str:
    """For example "-2.51 (-3.10 to -1.92)"."""
    if estimate is None:
        return ""
    decimals = decimals_for(estimate) if decimals is None else decimals
    value, low, high = (amount_text(each * scale, decimals, True) for each in estimate)
    return f"{value} ({low} to {high})" if low else value


def points_estimate(estimate: Estimate | None) -> str:
    """A difference of rates, in percentage points."""
    return gap_estimate(estimate, 1, 100)


def adversity(result: ImpactFigures, row: Rate, adjusted: bool = False) -> float:
    """Above 0 if the group is worse off than the reference, or differs and no end is good."""
    estimate = row.adjusted if adjusted else row.difference
    if estimate is None:
        return 0.0
    gap = estimate.value - (adjusted and result.choices.amount is None)
    is_mean = result.choices.amount is not None or row.inferred is not None
    if is_mean and not adjusted and row.z and gap * row.z <= 0:
        # Rounding has closed the gap, and must not turn its verdict.
        gap = math.copysign(math.ulp(0), row.z)
    return -gap * result.choices.sign if result.choices.sign else abs(gap)


def remark(row: Rate, threshold: float) -> str:
    """What a table says of a row, in a few words."""
    if row.inferred is not None and row.excluded:
        return "too uncertain to judge"
    if row.ratio is None:
        return "under 2%, left out" if row.excluded else "undefined"
    if row.unsettled:
        return f"may be below {threshold:g}"
    return "reference" if row.reference else f"below {threshold:g}" * bool(row.below_threshold)
