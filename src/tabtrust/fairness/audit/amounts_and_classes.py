"""The audit of a label that is an amount or one of several classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tabtrust.aggregates.proportions import Estimate
from tabtrust.arrays import Floats, sums_by
from tabtrust.data.coding import Coded
from tabtrust.data.groups import Grouping
from tabtrust.data.label_types import LabelType
from tabtrust.fairness.audit import inferred
from tabtrust.fairness.audit.amount_significance import AmountResiduals
from tabtrust.fairness.audit.amounts import AmountCases, due_coverage
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.classes import OF_A_CLASS, OF_THE_TOP_LABEL, ClassCases
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.custom import CustomMetric
from tabtrust.fairness.audit.figures import AuditFigures, AuditSettings, GroupFigures
from tabtrust.fairness.audit.inferred import RowMetric
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.fairness.audit.pooling import Members, Pools
from tabtrust.fairness.audit.request import AuditInput
from tabtrust.fairness.audit.residuals import Residuals
from tabtrust.fairness.audit.scan import Rule
from tabtrust.fairness.audit.search import TOP_LABEL, Search, search
from tabtrust.fairness.audit.significance import BinaryResiduals

_Targets = Mapping[str | None, Callable[[], Residuals]]
_Cases = TypeVar("_Cases", AmountCases, ClassCases)


def audit_amounts(request: AuditInput, interval: Sequence[str]) -> AuditFigures:
    """With an `interval`, the subgroups that it misses more often are searched for too."""
    cases = AmountCases.of(request.table, interval, request.kept)
    exact, published, pools, shown = _tables(request, cases, (cases.outcome, cases.score, None))
    reading = _settings(request, cases, LabelType.AMOUNT)
    reading = replace(reading, on_scale=cases.on_scale, interval=tuple(interval))
    if request.searched is not None:
        axes = request.axes(cases.rows, [*request.searched, str(reading.score)])
        residuals = AmountResiduals.of(cases, axes)
        capped = None if shown is cases else shown.outcome
        searched = _searched(request, pools, {None: lambda: residuals}, capped)
        exact, published = (
            replace(exact, search=searched[0]),
            replace(published, search=searched[1]),
        )
        if cases.covered is not None and not cases.covered.all():
            overall = exact.tables[0].rows[0].metrics["coverage"].value
            same = np.full(len(cases.rows), due_coverage(overall))
            covered = Cases(cases.rows, cases.covered, same, None, cases.weights, True)
            searched = _searched(request, pools, {None: partial(_Uncovered, covered, axes)})
            exact = replace(exact, uncovered=searched[0])
            published = replace(published, uncovered=searched[1])
    found = _figures(request, cases, exact, published, reading, {})
    if shown is cases:
        return found
    return replace(
        found, published=_figures(request, shown, exact, published, reading, {}).published
    )


def audit_classes(request: AuditInput, bin_width: float) -> AuditFigures:
    """Each class is searched against the rest, and so is the top label."""
    cases = ClassCases.of(request.table, bin_width, request.kept)
    named = np.array(cases.classes if request.metrics else [""] * len(cases.classes))
    columns = named[cases.outcome], cases.score, named[cases.predicted]
    exact, published, pools, _ = _tables(request, cases, columns)
    scores = request.table.roles.class_scores
    reading = _settings(request, cases, LabelType.CLASSES)
    reading = replace(reading, score=", ".join(scores), is_probability=True, classes=cases.classes)
    places = {TOP_LABEL: None, **{name: at for at, name in enumerate(cases.classes)}}
    if request.searched is not None:
        axes = request.axes(cases.rows, request.searched)

        def residuals(at: int | None) -> Residuals:
            own = cases.against_the_rest(at)
            name = "the top probability" if at is None else scores[at]
            column = Coded.of_numbers(name, [own.score])
            axis = ColumnConditions.of(column, cases.weights.people, request.min_cell)
            return BinaryResiduals(own, [*axes, axis] if axis else axes)

        targets: _Targets = {name: partial(residuals, at) for name, at in places.items()}
        found, shown = _searched(request, pools, targets)
        exact, published = replace(exact, search=found), replace(published, search=shown)
    means: dict[str, RowMetric] = {}
    for name, at in places.items() if request.probabilities else ():
        own = inferred.of_yes_or_no(cases.against_the_rest(at))
        names, suffix = (OF_THE_TOP_LABEL, "") if at is None else (OF_A_CLASS, f".{name}")
        means |= {new + suffix: own[old] for new, old in names.items() if old in own}
    return _figures(request, cases, exact, published, reading, means)


class _Uncovered(BinaryResiduals):
    """Only a subgroup that is covered too seldom counts."""

    both_sides = False

    def surprisal(self, rule: Rule) -> float:
        return super().surprisal(rule) if self.side(rule) < 0 else 0.0


def _settings(
    request: AuditInput, cases: AmountCases | ClassCases, kind: LabelType
) -> AuditSettings:
    roles = request.table.roles
    own = request.table.weights.squares.take(cases.rows).sum()
    return AuditSettings(
        outcome=str(roles.label),
        otherwise="",
        decision=None,
        cutoff_assumed=False,
        score=roles.score,
        is_probability=False,
        favourable="high",
        weight=roles.weight,
        left_out=request.left_out(cases.rows),
        min_cell=request.min_cell,
        fixed_reference=request.reference,
        label_type=kind.value,
        design_effect=float(cases.weights.squares.sum() / own),
    )


def _figures(
    request: AuditInput,
    cases: AmountCases | ClassCases,
    exact: GroupFigures,
    published: GroupFigures,
    reading: AuditSettings,
    means: Mapping[str, RowMetric],
) -> AuditFigures:
    """The first of the tables is everyone's."""
    if request.probabilities:
        own = {name: RowMetric.of(cases.terms, each) for name, each in cases.quotients.items()}
        means = own | {**means}
    guessed = inferred.tables(request, cases.rows, means)
    first, second = (
        replace(each, tables=each.tables[1:], inferred=tables)
        for each, tables in zip((exact, published), guessed, strict=True)
    )
    return AuditFigures(exact.tables[0].rows[0], first, second, reading, ())


def _tables(
    request: AuditInput, cases: _Cases, columns: tuple[Any, Any, Any]
) -> tuple[GroupFigures, GroupFigures, Pools, _Cases]:
    """Exactly, and as published, with the cases of those. Own metrics are given the `columns`."""
    request.progress("Measuring the groups", 0.1)
    groupings = request.columns.groupings(cases.rows)
    members = Members.of(groupings, cases.bands)
    counts = sums_by(members.cells, cases.weights.people, members.size)[:, None]
    suppression = request.suppression(request.columns.binned, groupings[0].finest, counts)
    named = {each.column.name for each in request.columns.named}

    def rank(at: int) -> tuple[int, int, int]:
        columns: tuple[str, ...] = groupings[at].columns
        return -len(named & {*columns}), -len(columns), -len(groupings[at].values)

    order = sorted(range(1, len(groupings)), key=rank)
    pools: Pools = Pools.of(members, suppression, request.heads(cases.rows), order)
    measured = cases.measured(members)
    own: dict[str, CustomMetric] = {
        name: CustomMetric(name, function, measured[0][0].metrics, cases.weights, columns)
        for name, function in request.metrics.items()
    }
    exact = _with_own(measured, members, own)
    shown, safe, moves = exact, cases, [*pools.move]
    if isinstance(cases, AmountCases):
        safe = cases.capped(pools.members.cells, request.min_cell)
    if safe is not cases:
        cells = pools.members.cells[safe.outcome != cases.outcome]
        pairs = zip(moves[1:], pools.members.within[1:], strict=True)
        moves[1:] = [move | np.isin(np.arange(len(move)), within[cells]) for move, within in pairs]
    if pools.members is not members or safe is not cases:
        shown = _with_own(safe.measured(pools.members), pools.members, own)
    enough = pools.heads.sum() >= request.min_cell
    shown = [
        [
            replace(row, moved=each)
            for row, each in zip(rows, move.tolist(), strict=True)
            if row.count and enough
        ]
        for rows, move in zip(shown, moves, strict=True)
    ]
    published = _split(request, groupings, shown)
    if safe is not cases and shown[0]:
        published = replace(published, capped=shown[0][0])
    return _split(request, groupings, exact), published, pools, safe


def _with_own(
    tables: list[list[GroupMetrics]], members: Members, metrics: Mapping[str, CustomMetric]
) -> list[list[GroupMetrics]]:
    for name, metric in metrics.items():
        for rows, within in zip(tables, members.within, strict=True):
            places = within.take(members.cells)
            for at, row in enumerate(rows):
                own = np.flatnonzero(places == at)
                row.metrics[name] = metric.of(own) if own.size else Estimate()
    return tables


def _split(
    request: AuditInput, groupings: Sequence[Grouping], rows: Sequence[Sequence[GroupMetrics]]
) -> GroupFigures:
    everything = [
        MetricTable(each.columns, tuple(own), {}, hidden=len(each.values) - len(own))
        for each, own in zip(groupings, rows, strict=True)
    ]
    tables, parts = request.columns.parted(everything, lambda *_: {})
    return GroupFigures(tables, None, None, None, parts)


def _searched(
    request: AuditInput, pools: Pools, targets: _Targets, capped: Floats | None = None
) -> tuple[Search, Search]:
    """Exactly, and as published, with any outcomes that are `capped` for that."""
    found, members = search(targets, request.min_cell, request.progress)
    shown = []
    for each, own, rows in zip(found.subgroups, members, pools.subgroups(members), strict=True):
        if rows is own and capped is None:
            shown.append(each)
        elif rows is not None:
            residuals = targets[each.target]()
            observed, predicted = residuals.means(rows)
            if capped is not None:
                observed = float(np.average(capped[rows], weights=residuals.weights.total[rows]))
            # The interval keeps its width, roughly, so that it does not give the exact mean back.
            plain = each.observed - each.predicted
            gap = (observed - predicted + float(f"{end - plain:.1g}") for end in each.gap)
            shown.append(
                replace(
                    each,
                    count=residuals.people(rows),
                    observed=observed,
                    predicted=predicted,
                    gap=Estimate(*gap),
                    p_value=float(f"{each.p_value:.1g}"),
                    approximate=True,
                )
            )
    return found, replace(found, subgroups=tuple(shown))
