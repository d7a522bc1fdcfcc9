"""Tables and charts of amounts, of inferred groups, and of gaps before and after controls."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from tabtrust.aggregates.proportions import Estimate
from tabtrust.aggregates.reference_group import FIRM_REFERENCE
from tabtrust.aggregates.suppression import few_people, marked
from tabtrust.fairness.estimates import FEWEST_TESTED
from tabtrust.fairness.impact.figures import ImpactFigures
from tabtrust.fairness.impact.means import GroupAmount
from tabtrust.fairness.impact.wording import (
    adjusted_text,
    adversity,
    amount_text,
    between,
    decimals_for,
    gap_estimate,
    median_text,
    p_text,
    points_estimate,
    ratio_estimate,
    remark,
)
from tabtrust.fairness.rates import Rate, RateTable, ratio_text
from tabtrust.report.charts import ForestPlot, ForestRow, Interval, Intervals
from tabtrust.report.content import Finding, Table
from tabtrust.report.words import listed, percent

_Columns = dict[str, Callable[[Rate], str]]


def listing(result: ImpactFigures, table: RateTable, most: int) -> Table:
    """Of an amount, or of inferred groups. An estimate that is too uncertain is not given."""
    choices, is_inferred = result.choices, any(row.inferred for row in table.rows)

    def ratio(value: float | None) -> str:
        return "" if value is None else ratio_text(value, choices.threshold, 3)

    figures: _Columns
    if choices.amount is None:
        figures = {
            choices.rate_name: lambda row: _share(row.rate),
            "impact ratio": lambda row: ratio(row.ratio),
            "95% interval": lambda row: between(row.ratio_interval),
            "difference, points": lambda row: points_estimate(row.difference),
        }
        beside: _Columns = {
            "weighted rate": lambda row: _share(row.inferred.weighted if row.inferred else None),
            "weighted ratio": lambda row: ratio(
                row.inferred.weighted_ratio if row.inferred else None
            ),
        }
    else:
        digits = decimals(table)
        figures = {
            "mean": lambda row: marked(amount_text(_amount(row).mean, digits), row.approximate),
            "median": lambda row: median_text(result, _amount(row), digits),
            "difference (95% interval)": lambda row: marked(
                gap_estimate(row.difference, digits), row.approximate
            ),
            "ratio": lambda row: ratio(row.ratio),
        }
        beside = {
            "weighted mean": lambda row: amount_text(
                row.inferred.weighted if row.inferred else None, digits
            ),
            "weighted difference": lambda row: amount_text(
                row.inferred.weighted_difference if row.inferred else None, digits, True
            ),
        }
    columns: _Columns = {
        "expected people" if is_inferred else "people": lambda row: marked(
            f"{row.count:,}", row.approximate
        ),
        **{title: _if_judged(spelt) for title, spelt in figures.items()},
        **beside,
    }
    drawn = table.drawn(columns, most)
    rows = zip(drawn.rows, table.largest(most), strict=True)
    remarks = [[*cells, note(result, row)] for cells, row in rows]
    return replace(drawn, header=[*drawn.header, ""], rows=remarks)


def note(result: ImpactFigures, row: Rate) -> str:
    """What a table says of a row, in a few words."""
    words = remark(row, result.choices.threshold)
    if result.choices.amount is None or row.difference is None or row.excluded:
        return words
    test = "too few to test" if row.count < FEWEST_TESTED else "significant" * row.significant
    return "; ".join(filter(None, [test, words * (row.ratio is not None)]))


def decimals(table: RateTable) -> int:
    """For the amounts of one table: as many as its most exact mean deserves."""
    rows = (_amount(row) for row in table.rows if not row.excluded)
    means = (Estimate(row.mean or 0.0, *row.mean_interval or ()) for row in rows)
    return max((decimals_for(each) for each in means if each.low < each.high), default=2)


def _amount(row: Rate) -> GroupAmount:
    assert isinstance(row, GroupAmount)
    return row


def _share(rate: float | None) -> str:
    return "" if rate is None else percent(min(max(rate, 0), 1))


def _if_judged(spelt: Callable[[Rate], str]) -> Callable[[Rate], str]:
    return lambda row: "" if row.inferred and row.excluded else spelt(row)


def before_and_after(
    result: ImpactFigures, table: RateTable, most: int
) -> Iterator[Finding | Table]:
    """Each group against the reference, among those who have every control."""
    if (model := table.model) is None:
        return
    if model.problem:
        yield Finding(model.problem, lead="No adjusted gap.")
        return
    is_amount, least = result.choices.amount is not None, result.choices.min_cell

    def spelt(estimate: Estimate | None) -> str:
        return gap_estimate(estimate, decimals(table)) if is_amount else ratio_estimate(estimate)

    def before(row: Rate) -> str:
        own = row.adjustment
        return marked(spelt(own.unadjusted), own.rounded) if own else ""

    def after(row: Rate) -> str:
        return adjusted_text(row, spelt) or "none"

    figure = "difference" if is_amount else "odds ratio"
    columns: _Columns = {
        f"{figure} before controls": before,
        "after controls": after,
        "p": lambda row: p_text(own.p_value, own.approximate) if (own := row.adjustment) else "",
    }
    if rows := _adjusted_rows(table):
        yield replace(table, rows=rows).drawn(columns, most)
        texts = (
            f"Both leave out {few_people(model.incomplete, least)} for lack of a control."
            * bool(model.incomplete),
            "Categories and groups in which all had the same decision say nothing about odds "
            f"(separation), and hold {few_people(model.uninformative, least)}."
            * bool(model.uninformative),
        )
        yield from [Finding(" ".join(filter(None, texts)))] * any(texts)


def _adjusted_rows(table: RateTable) -> tuple[Rate, ...]:
    return tuple(row for row in table.rows if row.adjustment and not row.excluded)


def chart(result: ImpactFigures, table: RateTable, most: int) -> Intervals | ForestPlot | None:
    """The gaps before and after any controls, or else the differences in an amount."""
    is_amount = result.choices.amount is not None
    if (base := table.reference) is None:
        return None
    title = f"{table.heading}, against {', '.join(base.group)}"

    def drawn(estimate: Estimate | None) -> tuple[float, float, float] | str:
        if estimate is None or not (
            math.isfinite(estimate.low) and (is_amount or estimate.low > 0)
        ):
            return "none"
        value, low, high = (each if is_amount else math.log(each) for each in estimate)
        return value, low, high

    rows = [
        ForestRow(
            ", ".join(row.group),
            [drawn(row.adjustment.unadjusted), drawn(row.adjusted)],
            row.adjustment.significant and adversity(result, row, adjusted=True) > 0,
        )
        for row in table.largest(most)
        if row.adjustment and row.adjusted and not row.excluded
    ]
    if rows:
        return ForestPlot(title, ("before controls", "after controls"), rows, not is_amount)
    intervals = [
        Interval(
            ", ".join(row.group),
            row.difference.value,
            row.difference.low,
            row.difference.high,
            row.significant and adversity(result, row) > 0,
        )
        for row in table.largest(most)
        if row.difference and not row.excluded and math.isfinite(row.difference.low)
    ]
    if not is_amount or not intervals:
        return None
    return Intervals(title, intervals, 0.0, f",.{decimals(table)}f")


def methods(result: ImpactFigures) -> dict[str, str]:
    """By heading. They take the place of those for the rates of recorded groups."""
    made, texts = result.choices, {}
    if made.amount is not None:
        best = ("most people", "highest mean", "lowest mean")[made.sign]
        texts["Reference."] = (
            f"Unless --reference fixes it, it is the group with the {best}, among those of "
            f"{made.min_reference or FIRM_REFERENCE} people or more"
            f"{', or 5% of a short table' * (made.min_reference is None)}. People of unknown group "
            "are never the reference."
        )
        ratio = "the group's mean over the reference's"
        ratio = "the reference's mean over the group's" if made.sign < 0 else ratio
        texts["Statistics."] = (
            "A difference is the group's mean less the reference's, with the interval of least "
            f"squares with robust (HC1) errors. Groups of under {FEWEST_TESTED} are not tested. "
            f"The ratio is {ratio}, and it is screened at {made.threshold:g}. No test allows for a "
            "reference picked as the best."
        ) + (
            f" So that it is nobody's own amount, a median is the mean of the middle "
            f"{made.min_cell} people, or of the middle half of a small group."
        ) * (made.min_cell > 1)
    if made.group_probabilities:
        texts["Inferred groups."] = (
            "Intervals are those of least squares with robust (HC1) errors, and Fieller's for "
            "ratios. A group is judged if its estimate is as exact as that of "
            f"{FIRM_REFERENCE} people of recorded group, or if its whole interval is below the "
            "threshold. Short of 100 such people, it falls below only by a significant gap. Unless "
            "it is fixed, the reference is the judged group that is most surely the best off."
        )
    if made.controls:
        numbers = [each for each in made.controls if each not in made.categories]
        kinds = {
            "as numbers, with straight-line effects": numbers,
            "as categories": made.categories,
        }
        read = "; ".join(f"{listed(own, 30)} {kind}" for kind, own in kinds.items() if own)
        model = (
            "a logistic regression, with Wald intervals. An odds ratio is no ratio of rates, and "
            "controls can move it from 1 even if they are unrelated to the group"
            if made.amount is None
            else "least squares, with robust (HC1) errors"
        )
        texts["Controls."] = (
            f"Each table has its own model of the groups and the controls: {model}. It reads "
            f"{read}. People of unknown group are left out of it. Whether a control is a "
            "legitimate reason for a gap is not a question of statistics. The threshold applies to "
            "the ratios before the controls."
        )
    return texts
