"""The audit of a label of yes or no."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from tabtrust.aggregates.proportions import Estimate
from tabtrust.arrays import Floats, bin_cuts
from tabtrust.data.direction import Favourable
from tabtrust.data.groups import Grouping, intersections
from tabtrust.data.labels import YesNo, require_both
from tabtrust.errors import InputError
from tabtrust.fairness.audit import inferred, parity
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.custom import CustomMetric
from tabtrust.fairness.audit.figures import AuditFigures, AuditSettings, GroupFigures
from tabtrust.fairness.audit.metrics import RATES, GroupMetrics, rates_of
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.fairness.audit.publishing import AuditPublisher
from tabtrust.fairness.audit.request import AuditInput
from tabtrust.fairness.audit.search import Search, search
from tabtrust.fairness.audit.significance import BinaryResiduals
from tabtrust.fairness.audit.sums import Sums, Terms

_MOST_LEVELS = 20
"""A score with more distinct values is shown by its deciles. Chosen by hand."""
_TAKEN = *RATES, "auc", "ks", "bias", "log_loss", "brier", "mean_score", "excess"


def audit_binary(
    request: AuditInput,
    cutoff: float | None,
    favourable: Favourable,
    bin_width: float,
    gamma: float,
) -> AuditFigures:
    """Points are searched against the rate of the outcome that everyone has at those points."""
    cases, reading = _cases(request, cutoff, favourable)
    request.progress("Measuring the groups", 0.1)
    exact, published, publisher = _tables(
        request, Terms.of(cases, _cuts(cases, bin_width)), reading
    )

    found = shown = None
    if request.searched is not None and cases.has_score:
        axes = request.axes(cases.rows, [*request.searched, str(reading.score)])
        residuals = BinaryResiduals(cases, axes, None if cases.is_probability else cases.usual)
        found, members = search({None: lambda: residuals}, request.min_cell, request.progress)
        shown = publisher.search(found, members)

    means = inferred.of_yes_or_no(cases) if request.probabilities else {}
    if means and cases.has_score:
        means["excess"] = inferred.RowMetric(cases.label - cases.usual)
    guessed = inferred.tables(request, cases.rows, means)

    def figures(everything: Sequence[MetricTable], own: Search | None, at: int) -> GroupFigures:
        tables, parts = request.columns.parted(everything, lambda *each: _gaps(reading, *each))
        found = GroupFigures(tuple(tables[1:]), None, None, own, parts, guessed[at])
        if not cases.is_probability or not tables[0].rows:
            return found
        return replace(
            found,
            multiaccuracy=parity.multiaccuracy(tables, gamma),
            multicalibration=parity.multicalibration(tables, gamma, bin_width),
        )

    both = figures(exact, found, 0), figures(published, shown, 1)
    return AuditFigures(exact[0].rows[0], *both, reading, ())


def _cases(
    request: AuditInput, cutoff: float | None, favourable: Favourable
) -> tuple[Cases, AuditSettings]:
    table = request.table
    roles, weights, scores, label = table.roles.single, table.weights, table.scores, table.label
    decision, assumed, sign = table.decision if "decision" in roles else None, False, 1
    directions = table.directions(favourable)
    against = [
        role
        for role in ("score", "decision")
        if role in roles and not directions.agree(role, "label")
    ]
    if scores is not None:
        in_unit = bool(np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1)
        assumed = decision is None and cutoff is None and in_unit
        if assumed or cutoff is not None:
            decision = YesNo.at_or_above(scores, roles["score"], 0.5 if cutoff is None else cutoff)
        if "score" in against:
            # Rounded, so that 1 - 0.7 falls into the bin of 0.3.
            scores, sign = ((1 - scores).round(15), 1) if in_unit else (-scores, -1)
    if decision is not None and ("decision" if "decision" in roles else "score") in against:
        decision = ~decision
    usable = label.known & (weights.squares > 0) & request.kept
    usable &= (True if scores is None else ~np.isnan(scores)) & (
        True if decision is None else decision.known
    )
    if not usable.any():
        raise InputError(
            "No row has a label, a weight above 0, and a score or decision. Check the file."
        )
    require_both(label, usable)
    cases = Cases.of(usable, label.yes, scores, None if decision is None else decision.yes, weights)
    return replace(cases, sign=sign), AuditSettings(
        outcome=label.meaning,
        otherwise=label.otherwise,
        decision=None if decision is None else decision.meaning,
        cutoff_assumed=assumed,
        score=roles.get("score"),
        is_probability=cases.is_probability,
        favourable=directions.end("label"),
        weight=roles.get("weight"),
        left_out=round(weights.people[~usable].sum()),
        min_cell=request.min_cell,
        reversed=tuple(roles[role] for role in against),
        negative=label.negative,
        fixed_reference=request.reference,
        on_scale=cases.is_probability or not cases.has_score,
    )


def _cuts(cases: Cases, width: float) -> Floats:
    """Even bins of a probability; else each level of the score, or its deciles if it has many."""
    if cases.is_probability:
        return bin_cuts(width)
    levels = cases.score[1:][np.diff(cases.score) > 0]
    if len(levels) < _MOST_LEVELS:
        return levels
    running = cases.weights.total.cumsum()
    return np.unique(cases.score[np.searchsorted(running, running[-1] * np.arange(1, 10) / 10)])


def _gaps(
    reading: AuditSettings, columns: Sequence[str], rows: Sequence[GroupMetrics]
) -> dict[str, Estimate]:
    high = reading.favourable == "high"
    return parity.gaps(rows, reading.min_cell, high, columns, reading.fixed_reference)


def _tables(
    request: AuditInput, terms: Terms, reading: AuditSettings
) -> tuple[list[MetricTable], list[MetricTable], AuditPublisher]:
    """Everyone, as a table of one group, and then each grouping: exactly, and as published."""
    cases, total = terms.cases, float(terms.cases.weights.total.sum())
    own = {}
    for name, function in request.metrics.items():
        label, made = (None if each is None else each * 1 for each in (cases.label, cases.decision))
        given = np.asarray(label), cases.score if cases.has_score else None, made
        own[name] = CustomMetric(name, function, _TAKEN, cases.weights, given)
    # A family shares its finest groups. A predicate cuts across the named ones, so it has its own.
    columns = replace(request.columns, predicates=())
    families = [columns.groupings(cases.rows)] + [
        intersections([each.over([each.column.ids[0].take(cases.rows)])])
        for each in request.columns.predicates
    ]
    sums = [
        Sums.of(terms, family[0].finest.rows[0], [each.within for each in family])
        for family in families
    ]
    finest, apart = families[0][0].finest, sums[0][-1]
    if columns.by:
        apart = Sums.of(terms, finest.rows[0], [np.arange(len(finest))])[0]
    suppression = request.suppression(columns.binned, finest, apart.stats.people)
    publisher = AuditPublisher(terms, finest, apart, suppression)

    def table(groups: Grouping, rows: Sequence[GroupMetrics]) -> MetricTable:
        gaps, hidden = _gaps(reading, groups.columns, rows), len(groups.values) - len(rows)
        return MetricTable(groups.columns, tuple(rows), gaps, hidden=hidden)

    exact, published = [], []
    for groups, each in zip(chain(*families), chain(*sums), strict=True):
        rows = [
            GroupMetrics.of(values, each[at], rates, cases, total)
            for at, (values, rates) in enumerate(
                zip(groups.values, rates_of(each.stats, cases), strict=True)
            )
        ]
        for name, metric in own.items():
            of_cases = groups.groups().rows[0]
            for at, row in enumerate(rows):
                row.metrics[name] = metric.of(np.flatnonzero(of_cases == at))
        exact.append(table(groups, rows))
        shown = publisher.rows(groups, rows)
        published.append(exact[-1] if shown is rows else table(groups, shown))
    return exact, published, publisher
