"""From a table with its roles to the figures of `impact`."""

from dataclasses import replace

from tabtrust.aggregates.condensing import Condensed, NeededColumns
from tabtrust.data import groups as grouping
from tabtrust.data.breakdowns import Breakdown
from tabtrust.data.coding import Coded
from tabtrust.data.dataset import Dataset
from tabtrust.data.group_probabilities import GroupProbabilities
from tabtrust.data.identifiers import named_like_key
from tabtrust.data.people import repeated_ids
from tabtrust.errors import InputError
from tabtrust.fairness.impact.controls import Controls
from tabtrust.fairness.impact.figures import Choices, ImpactFigures
from tabtrust.fairness.impact.headcounts import Headcount, across_parts
from tabtrust.fairness.impact.outcomes import ComparedOutcome
from tabtrust.fairness.impact.persons import Repeats
from tabtrust.fairness.impact.requests import ImpactRequest
from tabtrust.fairness.impact.review import EVERYONE, Review
from tabtrust.fairness.impact.selection import Selection
from tabtrust.fairness.impact.tables import Layers
from tabtrust.fairness.rates import Comparison, Rate, RateTable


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
    once = roles.person is not None and not request.each_row and not roles.count
    strata = review.strata.rows if review.strata else None
    repeats = Repeats.of(table, strata) if once else None
    exact = Headcount.of(review, compared, repeats, request)
    public = parts = exact
    if repeats is not None and review.parts is not None:
        exact, public, parts = across_parts(review, compared, repeats, exact, request)
    choices = replace(
        _choices(exact.review, exact.compared, exact.made[1], request),
        rows=table.length,
        person=roles.person if once else None,
        conflicts=repeats.conflicts if repeats else 0,
        repeated_id=_repeated_id(table, request),
    )
    sweeps = exact.sweep(request)
    sweeps = sweeps if public is exact else (sweeps[0], public.sweep(request)[1])
    pairs = zip(exact.pooled, public.pooled, strict=True)
    tables = [(one.exact, _marked(other.published, other.exact, one.exact)) for one, other in pairs]
    apart = sorted((e for e in parts.made[0] if e.part != EVERYONE), key=lambda each: each.part)
    tables += [(each.exact, each.published) for each in apart]
    # A part of which no group can be shown is not named.
    published = tuple(each for _, each in tables if each.rows or not each.by)
    return ImpactFigures(tuple(e for e, _ in tables), published, choices, exact.filing, *sweeps)


def _repeated_id(table: Condensed, request: ImpactRequest) -> str | None:
    """Only a review looks for one. A plain decision is streamed, without its other columns."""
    roles = table.roles
    is_review = roles.amount or roles.controls or roles.by or roles.stages
    if not is_review or roles.person or roles.count or request.each_row:
        return None
    return next((name for name, _ in repeated_ids(table.rows) if name not in roles.by), None)


def _marked(published: RateTable, counted: RateTable, exact: RateTable) -> RateTable:
    """The rows are approximate in which a report has `counted` some people more than once."""
    if counted is exact:
        return published
    true = {row.group: row for row in exact.rows}
    counts = {group: row.count for group, row in true.items()}
    moved = {row.group for row in counted.rows if row.count != counts.get(row.group)}
    bases = [each.reference and each.reference.group for each in (published, exact)]

    def marked(row: Rate) -> Rate:
        row = replace(row, approximate=row.approximate or row.group in moved)
        own = true.get(row.group)
        if own is None or bases[0] != bases[1] or moved.isdisjoint([row.group, bases[0]]):
            return row
        # Counting a few people twice may not make a gap significant, or undo that.
        adjustment = (
            row.adjustment
            and own.adjustment
            and replace(row.adjustment, p_value=own.adjustment.p_value, approximate=True)
        )
        row = replace(row, significant=own.significant, z_p_value=own.z_p_value)
        return replace(row, adjustment=adjustment, approximate=True)

    return replace(published, rows=tuple(map(marked, published.rows)))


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
        keys = filter(named_like_key, source.names if roles.person is None else ())
        names = [*dict.fromkeys([*roles.groups, *roles.single.values(), *several, *keys])]
        narrow = replace(source, batches=lambda: (each.only(names) for each in source.batches()))
        records = replace(records, source=narrow)
    return Condensed.of(records.read(), roles, request.positive, request.leave_out)


def _strata(table: Condensed) -> Layers | None:
    if table.roles.strata is None:
        return None
    column = Coded.of(table.roles.strata, [table.rows])
    binned = grouping.each_value(column, table.weights.people, "--strata", grouping.MOST_GROUPS)
    return Layers(binned.names, binned.rows(0))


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
