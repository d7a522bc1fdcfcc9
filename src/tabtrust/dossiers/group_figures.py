"""The figures that are read off tables of groups, for all rows or for one period."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tabtrust.aggregates.proportions import Estimate
from tabtrust.aggregates.reference_group import FIRM_REFERENCE
from tabtrust.data.binning import NAMELESS, describe
from tabtrust.dossiers.project import Project
from tabtrust.dossiers.scoring_jobs import ScoringJobs
from tabtrust.dossiers.worst import Figure, GroupFigure, stable_size, worst
from tabtrust.fairness.audit import parity
from tabtrust.fairness.audit.figures import AuditSettings, InferredMetrics
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.fairness.rates import Rate, RateTable
from tabtrust.report.words import listed

Pick = Callable[..., Any]
_NO_ERRORS = "It needs a label of yes or no, and a decision or a cutoff, under [data]."
_NO_RANKING = "It needs a label of yes or no or of classes, and a score, under [data]."
_NO_AMOUNT = "It needs a label that is an amount, and a score in its unit, under [data]."


@dataclass(frozen=True)
class JudgedTables:
    """The published tables of `rates`, of `amounts` and of `metrics`, and the `exact` metrics.

    `exact_rates` and `exact_amounts` decide where a page rounds or caps a mean or a regression.
    A table with no columns is of everyone. One with a `by` is of a part, such as a product.
    """

    project: Project
    rates: Sequence[RateTable]
    amounts: Sequence[RateTable]
    metrics: Sequence[MetricTable]
    exact: Sequence[MetricTable]
    reading: AuditSettings | None
    exact_rates: Sequence[RateTable] = ()
    exact_amounts: Sequence[RateTable] = ()

    @classmethod
    def of(cls, jobs: ScoringJobs, period: int | None = None) -> "JudgedTables":
        """Of all rows, or of one `period`."""

        def own(tables: Iterable[Any]) -> list[Any]:
            if period is None:
                return [*tables]
            parts = (
                (each, jobs.period_of_part.get(*each.by.values())) for each in tables if each.by
            )
            return [replace(each, by={}) for each, at in parts if at == period]

        rates, amounts, audit = jobs.impact, jobs.amounts, jobs.audit
        if period is not None:
            rates, amounts = jobs.impact_by_period, jobs.amounts_by_period
            audit = jobs.audit_by_period
        published = [own(each.published if each else ()) for each in (rates, amounts)]
        true = [own(each.tables if each else ()) for each in (rates, amounts)]
        found = cls(jobs.project, published[0], published[1], (), (), None, true[0], true[1])
        if audit is None:
            return found
        shown, everyone = audit.published, MetricTable((), (audit.published_overall,), {})
        metrics = own([everyone, *shown.tables, *shown.inferred, *shown.parts])
        exact = own([MetricTable((), (audit.overall,), {}), *audit.tables])
        return replace(found, metrics=metrics, exact=exact, reading=audit.reading)

    @property
    def smallest(self) -> int:
        """The fewest people in a group that is judged."""
        return max(self.project.thresholds.groups_of_at_least or 1, self.project.data.min_cell)

    def named(self, metric: str) -> list[str]:
        """The audit's metrics of this name: one, or one for each class, or none."""
        names = next((each.rows[0].metrics for each in self.exact if not each.columns), ())
        return [name for name in names if name.partition(".")[0] == metric]

    @property
    def has_errors(self) -> bool:
        """The audit assumes a cut-off of 0.5 if it has none. No threshold may pass on a guess."""
        return bool(self.reading and self.reading.decision and not self.reading.cutoff_assumed)


def impact_ratio(tables: JudgedTables) -> Figure:
    """The lowest of any group that may be shown: pooled, in a part or stratum, or at a stage."""
    if not tables.project.data.decides:
        return Figure(lacks="It needs a decision or a score under [data].")
    return _of_rates(tables, tables.rates, _ratio, min)


def amount_ratio(tables: JudgedTables) -> Figure:
    """The same for mean amounts."""
    if tables.project.data.amount is None:
        return Figure(lacks="It needs an amount under [data].")
    figure = _of_rates(tables, tables.amounts, _ratio, min)
    unscreened = any(
        row.difference is not None and row.ratio is None
        for table in tables.amounts
        for row in table.rows
    )
    lacks = "A mean amount is not above 0, so it has no ratio." * unscreened
    return replace(figure, lacks=figure.lacks or lacks)


def adjusted(of_amounts: bool) -> Callable[[JudgedTables], Figure]:
    """The lowest odds ratio, or the largest gap in an amount, with the controls."""

    def measure(row: Rate) -> tuple[Estimate, None]:
        own = row.adjusted or Estimate()
        return _size(own) if of_amounts else own, None

    def figure(tables: JudgedTables) -> Figure:
        data, own = tables.project.data, tables.amounts if of_amounts else tables.rates
        if not tables.project.impact.controls or not (data.amount if of_amounts else data.decides):
            needed = "an amount" if of_amounts else "a decision or a score"
            return Figure(lacks=f"It needs {needed} under [data], and controls under [impact].")
        found = _of_rates(tables, own, measure, max if of_amounts else min)
        # A group that the regression fails on may be the very one that nobody approves.
        failed = [
            describe(table.columns, row.group)
            for table in own
            for row in table.rows
            if len(table.columns) == 1 and not table.by and row.count >= tables.smallest
            if row.adjusted is None and not (row.reference or row.excluded)
            if {*row.group}.isdisjoint(NAMELESS)
        ]
        lacks = f"There is no adjusted figure for {listed(failed, 3)}." * bool(failed)
        return replace(found, lacks=lacks or found.lacks)

    return figure


def of_metric(
    metric: str,
    pick: Pick,
    lacks: str,
    *,
    by_group: bool,
    change: Callable[[Estimate], Estimate] = lambda each: each,
    on_scale: bool = False,
) -> Callable[[JudgedTables], Figure]:
    """The worst of one of the audit's metrics after a `change`, for everyone or `by_group`.

    These depend on scores, which no count gives away, so the exact figure decides.
    """

    def figure(tables: JudgedTables) -> Figure:
        names = tables.named(metric)
        if not names or (on_scale and tables.reading and not tables.reading.on_scale):
            return Figure(lacks=lacks)
        exact = {
            (_place(table), table.columns, row.group): row
            for table in tables.exact
            for row in table.rows
        }

        def candidate(table: MetricTable, row: GroupMetrics, name: str) -> GroupFigure:
            true = change(
                exact[_place(table), table.columns, row.group].metrics.get(name, Estimate())
            )
            shown = change(row.metrics.get(name, Estimate()))
            bounds = (true.value, true.value) if row.approximate and true.defined else None
            where = describe(table.columns, row.group) or "everyone"
            of_class = f", class {name.partition('.')[2]}" * ("." in name)
            return GroupFigure(shown, where + of_class + _place(table), bounds)

        def rows(table: MetricTable) -> Iterator[tuple[int, GroupFigure]]:
            for row in table.rows:
                found = [candidate(table, row, name) for name in names if not _is_vague(row)]
                own = [each for each in found if each.estimate.defined or each.bounds]
                size = row.count if table.columns or table.by else max(row.count, tables.smallest)
                yield from ((size, each) for each in own or [GroupFigure(Estimate(), "")])

        chosen = [each for each in tables.metrics if bool(each.columns) == by_group]
        figure = _over_groups(tables, chosen, rows, pick)
        if by_group and metric == "auc" and tables.project.data.group_probabilities:
            return replace(figure, lacks="An inferred group has no AUC.")
        return figure

    return figure


def error_rate(tables: JudgedTables) -> Figure:
    """For everyone. With several classes, the likeliest is the decision."""
    if tables.named("accuracy") and tables.reading and tables.reading.classes:
        wrong = of_metric("accuracy", max, "", by_group=False, change=lambda e: e.taken_from(1))
        return wrong(tables)
    if not tables.has_errors:
        return Figure(lacks=_NO_ERRORS)
    return of_metric("error_rate", max, _NO_ERRORS, by_group=False)(tables)


def bias(tables: JudgedTables) -> Figure:
    """The largest of any group, whichever its sign. Only a probability's is in points."""
    lacks = "It needs a label, and probabilities as its score, under [data]."
    if tables.named("rmse"):
        return Figure(lacks="The label is an amount, so set max_relative_bias in its place.")
    return of_metric("bias", max, lacks, by_group=True, change=_size)(tables)


def gap(name: str) -> Callable[[JudgedTables], Figure]:
    """The widest of the audit's gaps of this name, over its tables."""

    def figure(tables: JudgedTables) -> Figure:
        if not tables.has_errors:
            return Figure(lacks=_NO_ERRORS)
        covered, smallest = tables.project.thresholds.covered(tables.metrics), tables.smallest
        own = [each for each in covered if each.columns]
        gaps = [_gap(each, smallest, name) for each in own]
        found = [
            GroupFigure(
                estimate,
                f"by {' and '.join(table.columns)}{_place(table)}",
                parity.gap_bounds(table.rows, smallest, name),
            )
            for table, estimate in zip(own, gaps, strict=True)
        ]
        unjudged = sum(table.hidden for table in own) + sum(
            row.count < smallest or _is_vague(row) or not row.sizes.get(parity.GAPS[name], True)
            for table in own
            for row in table.rows
        )
        blind = [table for table, each in zip(own, gaps, strict=True) if not each.defined]
        widest = replace(worst(found, max), left_out=unjudged, lacks=_uncompared(blind))
        stable = (_gap(each, stable_size(smallest), name) for each in own)
        least = max((each.low for each in stable if each.low <= each.high), default=-math.inf)
        return replace(widest, span=widest.span and (least, widest.span[1]))

    return figure


def _gap(table: MetricTable, smallest: int, name: str) -> Estimate:
    """That of inferred groups has no interval, since their estimates are not independent."""
    if not any(isinstance(row, InferredMetrics) for row in table.rows):
        return parity.gaps(table.rows, smallest, True).get(name, Estimate())
    rows = (row for row in table.rows if row.count >= smallest and not _is_vague(row))
    rates = [each.value for row in rows if (each := row.metrics[parity.GAPS[name]]).defined]
    return Estimate(max(rates) - min(rates)) if len(rates) > 1 else Estimate()


def _is_vague(row: GroupMetrics) -> bool:
    """Whether it is an inferred group whose estimates can bear no verdict."""
    return isinstance(row, InferredMetrics) and row.sizes["effective"] < FIRM_REFERENCE


def _size(own: Estimate) -> Estimate:
    low, high = sorted(map(abs, (own.low, own.high)))
    return Estimate(abs(own.value), 0.0 if own.low < 0 < own.high else low, high)


GROUP_FIGURES: Mapping[str, Callable[[JudgedTables], Figure]] = {
    "min_impact_ratio": impact_ratio,
    "min_adjusted_odds_ratio": adjusted(of_amounts=False),
    "min_amount_ratio": amount_ratio,
    "max_adjusted_gap": adjusted(of_amounts=True),
    "min_auc": of_metric("auc", min, _NO_RANKING, by_group=False),
    "min_group_auc": of_metric("auc", min, _NO_RANKING, by_group=True),
    "max_error_rate": error_rate,
    "max_false_positive_gap": gap("false_positive_parity"),
    "max_false_negative_gap": gap("equal_opportunity"),
    "max_bias": bias,
    "max_relative_bias": of_metric(
        "actual_to_expected",
        max,
        _NO_AMOUNT,
        by_group=True,
        change=lambda each: _size(each.taken_from(1)),
        on_scale=True,
    ),
    "max_rmse": of_metric("rmse", max, _NO_AMOUNT, by_group=False, on_scale=True),
    "min_r_squared": of_metric("r_squared", min, _NO_AMOUNT, by_group=False, on_scale=True),
    "min_coverage": of_metric(
        "coverage",
        min,
        "It needs an amount as the label, and interval under [audit].",
        by_group=True,
    ),
}
OF_OUTCOMES = {*GROUP_FIGURES, "max_wrong_subgroups"} - {
    *("min_impact_ratio", "min_adjusted_odds_ratio", "min_amount_ratio", "max_adjusted_gap")
}
"""The figures that need the label."""


def _ratio(row: Rate) -> tuple[Estimate, tuple[float, float] | None]:
    ratio = Estimate() if row.ratio is None else Estimate(row.ratio, *row.ratio_interval or ())
    return ratio, row.ratio_bounds


def _place(table: RateTable | MetricTable) -> str:
    parts = [f"{name} {value}" for name, value in table.by.items()]
    words = table.place if isinstance(table, RateTable) else ", ".join(parts)
    return f", in {words}" * bool(words)


def _of_rates(
    tables: JudgedTables,
    own: Sequence[RateTable],
    measure: Callable[[Rate], tuple[Estimate, tuple[float, float] | None]],
    pick: Pick,
) -> Figure:
    exact = {
        (table.heading, row.group): row
        for table in (tables.exact_amounts if own is tables.amounts else tables.exact_rates)
        for row in table.rows
    }

    def in_full(table: RateTable, row: Rate) -> tuple[float, float] | None:
        """A ratio of counts has bounds of its own. Means and regressions have none."""
        true = exact.get((table.heading, row.group))
        is_count = measure is _ratio and own is tables.rates and not row.inferred
        if true is None or is_count or not (found := measure(true)[0]).defined:
            return None
        return None if found.value == measure(row)[0].value else (found.value, found.value)

    def rows(table: RateTable) -> Iterator[tuple[int, GroupFigure]]:
        for stratum, rates in table.judged():
            place = f", in {tables.project.impact.strata} {stratum}" * (stratum is not None)
            for row in rates:
                true = None if stratum else in_full(table, row)
                if row.count and (not row.reference or row.unsettled or true):
                    estimate, bounds = measure(row)
                    where = describe(table.columns, row.group) + _place(table) + place
                    # An inferred group that is excluded is too vague for any verdict.
                    count = 0 if row.inferred and row.excluded else row.count
                    yield count, GroupFigure(estimate, where, true or bounds)

    figure = _over_groups(tables, own, rows, pick)
    # People of unknown group are no second group.
    alone = [
        table
        for table in own
        if sum(bool(row.inferred) or {*row.group}.isdisjoint(NAMELESS) for row in table.rows) < 2
    ]
    return replace(figure, lacks=figure.lacks or _uncompared(alone))


def _over_groups(
    tables: JudgedTables,
    own: Sequence[Any],
    rows: Callable[[Any], Iterable[tuple[int, GroupFigure]]],
    pick: Pick,
) -> Figure:
    """`rows` gives the size and the figure of each of a table's groups that needs judging."""
    least, found, blind, left_out = tables.smallest, [], [], 0
    for table in tables.project.thresholds.covered(own):
        measured = [*rows(table)]
        judged = [
            each._replace(stable=count >= stable_size(least))
            for count, each in measured
            if (each.estimate.defined or each.bounds) and count >= least
        ]
        found += judged
        blind += [table] * (not judged)
        left_out += table.hidden + len(measured) - len(judged)
    lacks = _uncompared(blind) or "No group could be judged." * (not found)
    return replace(worst(found, pick), left_out=left_out, lacks=lacks)


def _uncompared(tables: Sequence[Any]) -> str:
    """A whole column that was not judged leaves a threshold open. An intersection does not."""
    names = [each.columns[0] for each in tables if len(each.columns) == 1 and not each.by]
    return f"Too few groups of {listed([*dict.fromkeys(names)])} could be compared." * bool(names)
