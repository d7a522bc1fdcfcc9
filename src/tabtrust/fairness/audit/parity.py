"""How far apart the groups of one table are, and the two errors of Hebert-Johnson et al. (2018)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tabtrust.aggregates.group_table import GroupTable
from tabtrust.aggregates.proportions import Estimate, critical_value, wilson
from tabtrust.aggregates.reference_group import firm_size, is_far_ahead
from tabtrust.fairness.audit.metrics import RATES, GroupMetrics
from tabtrust.fairness.reference import may_be_reference

GAPS = {
    "demographic_parity": "selection_rate",
    "equal_opportunity": "true_positive_rate",
    "false_positive_parity": "false_positive_rate",
    "predictive_parity": "positive_predictive_value",
    "error_parity": "error_rate",
}


@dataclass(frozen=True)
class MetricTable(GroupTable[GroupMetrics]):
    """`gaps` are the highest rate less the lowest. `by` names the part of the rows, if any."""

    gaps: dict[str, Estimate]
    by: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class WorstCell:
    """The least `alpha` that the definition is met with, and the cell that sets it.

    `bias` is the score less the outcome there.
    """

    alpha: float
    columns: tuple[str, ...]
    group: tuple[str, ...]
    count: int
    bias: Estimate
    scores: tuple[float, float] | None = None
    approximate: bool = False


def gaps(
    rows: Sequence[GroupMetrics],
    smallest: int,
    high_is_good: bool,
    columns: Sequence[str] = (),
    fixed: Mapping[str, str] | None = None,
) -> dict[str, Estimate]:
    """Among groups of at least `smallest` people. An interval holds for all of them at once.

    The impact ratio's reference has any `fixed` values of the groups' `columns`.
    """
    firm = 0 if fixed and fixed.keys() >= {*columns} else firm_size(sum(row.count for row in rows))
    rows = [row for row in rows if row.count >= smallest and RATES.keys() <= row.metrics.keys()]
    if len(rows) < 2:
        return {}
    found = {}
    for name, metric in GAPS.items():
        rates = _together(rows, metric)
        found[name] = _range(rates) if len(rates) > 1 else Estimate()
    both = found["equal_opportunity"], found["false_positive_parity"]
    defined = all(each.defined for each in both)
    found["equalised_odds"] = Estimate(*map(max, *both)) if defined else Estimate()
    rates = _together(rows, "selection_rate")
    if not high_is_good:
        rates = [each.taken_from(1) for each in rates]
    rated = [row for row in rows if row.sizes["selection_rate"]]
    named = [
        (row, rate)
        for row, rate in zip(rated, rates, strict=True)
        if may_be_reference(columns or row.group, row.group, fixed or {})
    ]
    best = max((rate.value for row, rate in named if row.count >= firm), default=0.0)
    references = [
        rate
        for row, rate in named
        if row.count >= firm or is_far_ahead(rate.value, row.sizes["selection_rate"], best)
    ]
    return found | {"impact_ratio": _ratio(rates, references)}


def gap_bounds(
    rows: Sequence[GroupMetrics], smallest: int, name: str
) -> tuple[float, float] | None:
    """The least and the most that one of the `GAPS` can be, if hidden people leave that open."""
    metric = GAPS[name]
    rows = [row for row in rows if row.count >= smallest and row.sizes.get(metric)]
    if len(rows) < 2 or not any(row.approximate for row in rows):
        return None
    lows, highs = np.transpose(
        [row.bounds.get(metric, [row.metrics[metric].value] * 2) for row in rows]
    )
    # The highest rate and the lowest are those of two groups.
    lowest = np.argsort(lows)[:2]
    others = np.where(np.arange(len(rows)) == lowest[0], lows[lowest[1]], lows[lowest[0]])
    return max(float(lows.max() - highs.min()), 0.0), float((highs - others).max())


def multiaccuracy(tables: Sequence[MetricTable], gamma: float) -> WorstCell:
    """The largest bias in any group with at least the share `gamma` of the weight."""
    cells = (
        WorstCell(
            abs(row.metrics["bias"].value),
            table.columns,
            row.group,
            row.count,
            row.metrics["bias"],
            approximate=row.approximate,
        )
        for table in tables
        for row in table.rows
        if row.share >= gamma * (1 - 1e-12) and row.metrics["bias"].defined
    )
    return max(cells, key=lambda cell: cell.alpha)


def multicalibration(tables: Sequence[MetricTable], gamma: float, width: float) -> WorstCell:
    """A cell only has to be within alpha if it holds the share alpha x `width` of its group."""
    cells = (
        WorstCell(
            min(abs(band.predicted - band.observed.value), band.share / width),
            table.columns,
            row.group,
            band.count,
            band.observed.taken_from(band.predicted),
            (round(band.band * width, 12), min(round((band.band + 1) * width, 12), 1)),
            row.approximate,
        )
        for table in tables
        for row in table.rows
        if row.share >= gamma * (1 - 1e-12)
        for band in row.curve
    )
    return max(cells, key=lambda cell: cell.alpha)


def _together(rows: Sequence[GroupMetrics], metric: str) -> list[Estimate]:
    z = critical_value(0.025 / len(rows))
    return [
        wilson(row.metrics[metric].value, row.sizes[metric], z) for row in rows if row.sizes[metric]
    ]


def _range(rates: Sequence[Estimate]) -> Estimate:
    values, lows, highs = zip(*rates, strict=True)
    return Estimate(
        max(values) - min(values), max(max(lows) - min(highs), 0), max(highs) - min(lows)
    )


def _ratio(rates: Sequence[Estimate], references: Sequence[Estimate]) -> Estimate:
    if len(rates) < 2 or not any(each.value for each in references):
        return Estimate()
    values, lows, highs = zip(*rates, strict=True)
    tops, top_lows, top_highs = zip(*references, strict=True)
    return Estimate(
        min(values) / max(tops), min(lows) / max(top_highs), min(min(highs) / max(top_lows), 1)
    )
