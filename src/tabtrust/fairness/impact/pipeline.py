"""From a table with its roles to the figures of `impact`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabtrust.aggregates.condensing import Condensed, NeededColumns
from tabtrust.data import groups as grouping
from tabtrust.data.breakdowns import Breakdown
from tabtrust.data.coding import Coded
from tabtrust.data.dataset import Dataset
from tabtrust.data.group_probabilities import GroupProbabilities
from tabtrust.data.groups import Grouping
from tabtrust.data.labels import as_list
from tabtrust.errors import InputError
from tabtrust.fairness.impact import nyc as local_law
from tabtrust.fairness.impact.categories import Categories
from tabtrust.fairness.impact.controls import Controls
from tabtrust.fairness.impact.figures import Choices, ImpactFigures, SweepPoint
from tabtrust.fairness.impact.nyc import Filing
from tabtrust.fairness.impact.outcomes import ComparedOutcome
from tabtrust.fairness.impact.persons import Repeats
from tabtrust.fairness.impact.requests import ImpactRequest
from tabtrust.fairness.impact.review import EVERYONE, INFERRED, Review, TablePair
from tabtrust.fairness.impact.selection import Selection
from tabtrust.fairness.impact.sweep import swept
from tabtrust.fairness.impact.tables import Layers
from tabtrust.fairness.rates import Comparison
from tabtrust.fairness.reference import fixed_references
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import Rows


def figures_of(records: Dataset, request: ImpactRequest) -> ImpactFigures:
    """Read the outcome, count each person once, form the groups, and make each table."""
    table, roles = _read(records, request), records.roles
    compared = ComparedOutcome.of(table, request.cutoff, request.each_class, request.favourable)
    controls = Controls.of(table.rows, roles.controls, request.codes) if roles.controls else None
    review = Review(
        table,
        (),
        Comparison(request.threshold),
        _strata(table),
        Breakdown.of(table.rows, roles.by) if roles.by else None,
        controls,
        GroupProbabilities.of(table.rows, names) if (names := roles.group_probabilities) else None,
    )
    once, repeats = roles.person is not None and not request.each_row and not roles.count, None
    if once:
        cells = review.parts.ids if review.parts else review.strata.rows if review.strata else None
        if (repeats := Repeats.of(table, cells)) is not None:
            review, compared = _merged(review, compared, repeats)
    review, filing = _grouped(review, request)
    pairs, main = _tables(review, compared)
    pairs.sort(key=lambda each: each.part)
    choices = replace(
        _choices(review, compared, main, request),
        rows=table.length,
        person=roles.person if once else None,
        conflicts=repeats.conflicts if repeats else 0,
    )
    sweeps: tuple[tuple[SweepPoint, ...], tuple[SweepPoint, ...]] = (), ()
    if request.sweep and roles.score is not None:
        high = compared.directions.end("score") == "high"
        sweeps = swept(review, roles.score, high, request.cutoff)
    # A part of which no group can be shown is not named.
    published = (each.published for each in pairs if each.part == EVERYONE or each.published.rows)
    exact = tuple(each.exact for each in pairs)
    return ImpactFigures(exact, tuple(published), choices, filing, *sweeps)


def _read(records: Dataset, request: ImpactRequest) -> Condensed:
    roles, source = records.roles, records.source
    several = [*roles.controls, *roles.by, *roles.stages, *roles.group_probabilities]
    needs_rows = several or roles.amount is not None or request.sweep
    if source is not None and records.streams and roles.person is None and not needs_rows:
        edges = [] if request.cutoff is None else [request.cutoff]
        median = roles.score is not None and roles.decision is None and request.cutoff is None
        needed = NeededColumns(roles, request.cuts, edges, median=median)
        return Condensed.streamed(source, needed, request.positive, request.leave_out)
    if source is not None and source.remote is not None and needs_rows:
        raise InputError(
            "--amount, --controls, --by, --group-probabilities, --sweep and a funnel hold their "
            "columns in memory. Leave out --spark, and give a file or a local table."
        )
    if source is not None and records.streams:
        names = [*dict.fromkeys([*roles.groups, *roles.single.values(), *several])]
        narrow = replace(source, batches=lambda: (each.only(names) for each in source.batches()))
        records = replace(records, source=narrow)
    return Condensed.of(records.read(), roles, request.positive, request.leave_out)


def _strata(table: Condensed) -> Layers | None:
    if table.roles.strata is None:
        return None
    column = Coded.of(table.roles.strata, [table.rows])
    binned = grouping.each_value(column, table.weights.people, "--strata", grouping.MOST_GROUPS)
    return Layers(binned.names, binned.rows(0))


def _merged(
    review: Review, compared: ComparedOutcome, repeats: Repeats
) -> tuple[Review, ComparedOutcome]:
    """With one row for each person in each part."""
    table, controls, own = review.table, review.controls, repeats.rows
    merged, rows = compared.merged(repeats, table.scores)
    if controls is not None:
        numbers, controls = controls.numbers, controls.take(rows)
        if compared.amounts is not None:
            gaps = compared.amounts * 0
            means = {name: repeats.mean(each + gaps) for name, each in numbers.items()}
            controls = replace(controls, numbers=means)
    kept: Rows = table.rows.only(dict.fromkeys([*table.roles.groups, str(table.roles.person)]))
    scores = None if table.scores is None else table.scores[rows]
    return replace(
        review,
        table=replace(table, rows=kept.take(own), weights=table.weights[own], scores=scores),
        strata=review.strata and replace(review.strata, rows=review.strata.rows[own]),
        parts=replace(review.parts, ids=review.parts.ids[own]) if review.parts else None,
        controls=controls,
        probabilities=review.probabilities and review.probabilities[own],
    ), merged


def _grouped(review: Review, request: ImpactRequest) -> tuple[Review, Filing | None]:
    """With the groups, and how they are compared."""
    table, weights, binned, filing = review.table, review.table.weights, [], None
    min_cell, min_reference = request.min_cell, request.min_reference
    groupings: Sequence[tuple[Grouping, list[int] | None]]
    if request.nyc is not None:
        columns = in_threads(lambda name: Coded.of(name, [table.rows]), table.roles.groups)
        found = Categories.of(columns, weights.people, request.nyc.mapping or {})
        filing = Filing(request.nyc, dict(found.columns), found.readings, found.conflicts)
        groupings = list(local_law.groupings(found))
        min_cell = min_reference = 1
    else:
        binned = table.binned(request.cuts)
        groupings = [(each, None) for each in grouping.intersections(binned)]
    reference, fixed = request.reference, dict[str, str]()
    if review.probabilities is not None and reference is not None:
        reference, fixed = _inferred_reference(reference, review.probabilities.names, bool(binned))
    comparison = Comparison(
        request.threshold,
        fixed_references(reference, binned, weights.people, min_cell) | fixed,
        request.exclude_small is not None,
        weights.sampled,
        min_cell,
        min_reference,
        weights.unit,
    )
    return replace(review, groupings=groupings, comparison=comparison), filing


def _inferred_reference(
    given: object, names: Sequence[str], others: bool
) -> tuple[list[object], dict[str, str]]:
    """The references that are left for any `others` groups, and that among the inferred ones."""
    pairs = given.items() if isinstance(given, dict) else [(None, each) for each in as_list(given)]
    left, fixed = [], {}
    for column, value in pairs:
        if named := [each for each in names if each in (value, str(value).rpartition("=")[2])]:
            fixed[INFERRED] = named[0]
        elif others:
            left.append(value if column is None else f"{column}={value}")
        else:
            raise InputError(
                f"--reference {value!r} names no group. Give one of the --group-probabilities, "
                f"such as {names[0]!r}."
            )
    return left, fixed


def _tables(review: Review, compared: ComparedOutcome) -> tuple[list[TablePair], Selection]:
    """All of them, and the selection that the summary describes."""
    table, name = review.table, review.table.roles.score
    if compared.amounts is not None:
        sign = 0 if compared.directions.assumed else 1 if compared.high else -1
        rule = f"{table.roles.amount} is {'high' if compared.high else 'low'}"
        described = Selection(compared.amounts, ~np.isnan(compared.amounts), rule)
        return review.amounts(compared.amounts, sign), described
    if selections := compared.funnel.selections() if compared.funnel else compared.selections:
        return [pair for each in selections for pair in review.rates(each)], selections[-1]
    assert table.scores is not None and name is not None
    given = table.scores, name, table.weights, compared.high
    pooled = Selection.past_median(*given)
    apart = Selection.past_own_median(*given, review.parts.members) if review.parts else None
    return review.rates(pooled, apart), pooled


def _choices(
    review: Review, compared: ComparedOutcome, main: Selection, request: ImpactRequest
) -> Choices:
    roles, people = review.table.roles, review.table.weights.people
    unknown = people[~review.probabilities.known & main.known].sum() if review.probabilities else 0
    return Choices(
        rule=None if request.each_class else main.rule,
        otherwise=None if request.each_class else main.otherwise,
        basis=compared.basis,
        favourable="high" if compared.high else "low",
        favourable_assumed=compared.directions.assumed,
        doubts=compared.directions.doubts,
        not_selected=main.others,
        median=main.median,
        threshold=float(request.threshold),
        fixed_reference=review.comparison.fixed,
        min_reference=review.comparison.min_reference,
        exclusion_reason=request.exclude_small,
        count=roles.count,
        weight=roles.weight,
        strata=roles.strata,
        min_cell=review.comparison.min_cell,
        rows=review.table.length,
        people=round(people.sum()),
        without_outcome=round(people[~main.known].sum()),
        amount=roles.amount,
        controls=roles.controls,
        categories=tuple(review.controls.categories) if review.controls else (),
        by=roles.by,
        parts=len(review.parts) if review.parts else 0,
        stages=roles.stages,
        irregular=round(float(people @ compared.funnel.irregular)) if compared.funnel else 0,
        group_probabilities=roles.group_probabilities,
        without_probabilities=round(unknown),
    )
