"""Which figures are followed from period to period, and where the jobs' tables hold them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from tabtrust.aggregates.proportions import Estimate, wilson
from tabtrust.aggregates.reference_group import FIRM_REFERENCE
from tabtrust.data.binning import NAMELESS
from tabtrust.dossiers.measures import Kind
from tabtrust.dossiers.monitoring.series import Reading, Series, tested
from tabtrust.fairness.audit.result import Audit
from tabtrust.fairness.impact.means import GroupAmount
from tabtrust.fairness.impact.result import Impact
from tabtrust.fairness.rates import WHOLE_FUNNEL, Rate, RateTable

_METRICS: dict[str, tuple[str, Kind, float | Literal["high", "low"] | None]] = {
    "outcome_rate": ("Outcome rate", "share", None),
    "mean_outcome": ("Mean outcome", "amount", None),
    "auc": ("AUC", "ratio", "high"),
    "accuracy": ("Accuracy", "share", "high"),
    "error_rate": ("Error rate", "share", None),
    "bias": ("Mean score less outcome rate", "points", 0.0),
    "actual_to_expected": ("Actual over predicted", "ratio", 1.0),
    "mae": ("Mean absolute error", "amount", None),
    "r_squared": ("R-squared", "ratio", "high"),
    "coverage": ("Coverage of the intervals", "share", "high"),
}
"""An error rate or an absolute error follows the mix of people, so its rise is no fault."""
_ON_SCALE = "actual_to_expected", "mae", "r_squared"


def series_of(
    rates: Impact | None,
    amounts: Impact | None,
    audit: Audit | None,
    periods: Mapping[str, int],
) -> tuple[Series, ...]:
    """From jobs whose parts are these `periods`."""
    found = [each for job in (rates, amounts) if job for each in _of_groups(job, periods)]
    found += _of_audit(audit, periods) if audit else []
    return (*tested(found),)


def _of_audit(audit: Audit, periods: Mapping[str, int]) -> Iterator[Series]:
    rows = {
        periods[part]: table.rows[0]
        for table in audit.published.parts
        for part in table.by.values()
        if not table.columns and part in periods
    }
    reading, overall = audit.reading, audit.published_overall
    unfit = {*_ON_SCALE} if not reading.on_scale else set()
    unfit |= {"bias"} if "mae" in overall.metrics else set()
    unfit |= {"error_rate"} if reading.cutoff_assumed else set()
    for metric, (title, kind, ideal) in _METRICS.items():
        for name, pooled in overall.metrics.items():
            base, _, of_class = name.partition(".")
            if base == metric and metric not in unfit and pooled.defined:
                own = {
                    at: Reading(row.metrics.get(name, Estimate()), row.count, row.approximate)
                    for at, row in sorted(rows.items())
                }
                series = Series.of(title, kind, own, Reading(pooled, overall.count), ideal)
                yield replace(series, group=of_class and f"class {of_class}", of_outcomes=True)


def _of_groups(job: Impact, periods: Mapping[str, int]) -> Iterator[Series]:
    """Each group is set against the reference of all rows, so that its line has one meaning."""
    tables = [e for e in job.published if len(e.columns) == 1 and e.stage in (None, WHOLE_FUNNEL)]
    is_amount, is_first = job.choices.amount is not None, True
    for pooled in (each for each in tables if not each.by):
        parts = {
            periods[part]: table
            for table in tables
            for part in table.by.values()
            if table.columns == pooled.columns and part in periods
        }
        if is_first and not is_amount and job.choices.median is None and not job.choices.weight:
            yield Series.of("Selection rate", "share", _each(parts, _everyone), _everyone(pooled))
        is_first = False
        yield from _against_reference(pooled, dict(sorted(parts.items())), job.choices.amount)


def _against_reference(
    pooled: RateTable, parts: Mapping[int, RateTable], amount: str | None
) -> Iterator[Series]:
    def readings(group: Rate) -> dict[int, Reading]:
        rows = ((at, row) for at, table in parts.items() for row in table.rows)
        found = ((at, _level(row)) for at, row in rows if row.group == group.group)
        return {at: each for at, each in found if each.estimate.low <= each.estimate.high}

    def shown(series: Series, group: Rate) -> Series:
        # A rate of fewer people is mostly noise, and its digits would give its counts back. Those
        # could then be taken from the audit's, which are of the mature periods only.
        firm = {at: each for at, each in series.readings.items() if each.people >= FIRM_REFERENCE}
        return replace(series, readings=firm, group=group.group[0])

    column, base = pooled.columns[0], pooled.reference
    for row in pooled.rows:
        is_named = bool(row.inferred) or {*row.group}.isdisjoint(NAMELESS)
        if not is_named or (row.inferred and row.excluded) or not (own := readings(row)):
            continue
        if amount is None:
            series = Series.of(f"Selection rate by {column}", "share", own, _level(row))
            yield shown(replace(series, trend=None), row)
        if base is not None and row is not base:
            theirs = readings(base)
            pairs = {at: (each, theirs[at]) for at, each in own.items() if at in theirs}
            figure = "Impact ratio" if amount is None else f"Gap in {amount}"
            title = f"{figure} by {column}, against {base.group[0]}"
            kind: Kind = "ratio" if amount is None else "amount"
            series = Series.against(title, kind, pairs, (_level(row), _level(base)))
            yield shown(series, row)


def _each(
    parts: Mapping[int, RateTable], read: Callable[[RateTable], Reading]
) -> dict[int, Reading]:
    return {at: read(table) for at, table in sorted(parts.items())}


def _level(row: Rate) -> Reading:
    """A group's rate or mean."""
    value, ends = row.rate, row.rate_interval
    if isinstance(row, GroupAmount):
        value, ends = row.mean, row.mean_interval
    estimate = Estimate() if value is None else Estimate(value, *ends or ())
    return Reading(estimate, row.count, row.approximate)


def _everyone(table: RateTable) -> Reading:
    """From the groups that are shown, so that the hidden ones are not the difference."""
    rows: Sequence[Rate] = [row for row in table.rows if row.rate is not None]
    count = sum(row.count for row in rows)
    rate = sum((row.rate or 0) * row.count for row in rows) / max(count, 1)
    is_off = table.approximate or bool(table.hidden)
    return Reading(wilson(min(max(rate, 0), 1), count), count, is_off)
