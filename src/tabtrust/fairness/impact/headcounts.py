"""The tables that follow from a way of counting people: by row, once, or once in each part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.arrays import sums_by
from tabtrust.data import groups as grouping
from tabtrust.data.coding import Coded
from tabtrust.data.group_probabilities import INFERRED
from tabtrust.data.groups import Grouping
from tabtrust.data.labels import as_list
from tabtrust.errors import InputError
from tabtrust.fairness.impact import nyc as local_law
from tabtrust.fairness.impact.categories import Categories
from tabtrust.fairness.impact.figures import SweepPoint
from tabtrust.fairness.impact.nyc import Filing
from tabtrust.fairness.impact.outcomes import ComparedOutcome
from tabtrust.fairness.impact.persons import Repeats
from tabtrust.fairness.impact.requests import ImpactRequest
from tabtrust.fairness.impact.review import EVERYONE, Review, TablePair
from tabtrust.fairness.impact.selection import Selection
from tabtrust.fairness.impact.sweep import swept
from tabtrust.fairness.rates import Comparison
from tabtrust.fairness.reference import fixed_references
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import Rows


@dataclass(frozen=True, eq=False)
class Headcount:
    """A `review` with one row for each unit that is counted, and with its groups."""

    review: Review
    compared: ComparedOutcome
    filing: Filing | None

    @classmethod
    def of(
        cls,
        review: Review,
        compared: ComparedOutcome,
        repeats: Repeats | None,
        request: ImpactRequest,
    ) -> "Headcount":
        """With any `repeats` merged."""
        if repeats is not None:
            review, compared = _merged(review, compared, repeats)
        review, filing = _grouped(review, request)
        return cls(review, compared, filing)

    @cached_property
    def made(self) -> tuple[list[TablePair], Selection]:
        """All the tables, and the selection that the summary describes."""
        return _tables(self.review, self.compared)

    @property
    def pooled(self) -> list[TablePair]:
        """The tables of everyone."""
        return [each for each in self.made[0] if each.part == EVERYONE]

    def only(self, *, pooled: bool) -> "Headcount":
        """For the tables of everyone alone, or for those of the parts alone."""
        return replace(self, review=replace(self.review, pooled=pooled, apart=not pooled))

    def sweep(self, request: ImpactRequest) -> tuple[tuple[SweepPoint, ...], ...]:
        """Exactly, and as published."""
        if not request.sweep:
            return (), ()
        return swept(self.review, self.compared.directions.end("score") == "high", request.cutoff)


def across_parts(
    review: Review,
    compared: ComparedOutcome,
    repeats: Repeats,
    whole: Headcount,
    request: ImpactRequest,
) -> tuple[Headcount, Headcount, Headcount]:
    """The counts for everyone exactly, for everyone in a report, and for the parts.

    The parts less everyone are the people who are in several. So where a group has only a few of
    those, a report counts them in each of their parts throughout.
    """
    assert review.parts is not None
    ids, size = review.parts.ids, len(repeats.rows)
    within = Repeats.of(review.table, ids)
    own = repeats.units if within is None else repeats.units[within.rows]
    if len(own) == size:
        return whole, whole, whole
    groups = np.zeros(size, dtype=np.int64)
    for each, _ in whole.review.groupings[-1:]:
        groups += each.finest.rows[0]
    in_several = np.bincount(own) > 1
    few = (
        in_several
        & (sums_by(groups, in_several.astype(float)) < whole.review.comparison.min_cell)[groups]
    )
    exact = public = whole.only(pooled=True)
    if few.any():
        mostly = Repeats.of(review.table, (ids + 1) * few[repeats.units])
        public = Headcount.of(review, compared, mostly, request).only(pooled=True)
    return exact, public, Headcount.of(review, compared, within, request).only(pooled=False)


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
