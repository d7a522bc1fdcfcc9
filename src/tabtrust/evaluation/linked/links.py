"""Every check of what lies between rows."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tabtrust.evaluation.diagnostics.diagnosis import diagnose_join
from tabtrust.evaluation.diagnostics.laws import LawCheck, Laws
from tabtrust.evaluation.diagnostics.problems import Problem
from tabtrust.evaluation.linked import (
    distributions,
    relations,
    running_totals,
    step_laws,
    transitions,
    views,
)
from tabtrust.evaluation.linked.bootstrap import Bootstrap
from tabtrust.evaluation.linked.integrity import KeyCheck
from tabtrust.evaluation.linked.people import LinedUp, LinkedPeople
from tabtrust.evaluation.linked.sequences import Sequences
from tabtrust.evaluation.linked.step_laws import StepShare
from tabtrust.evaluation.scope import REAL, RELEASED

Found = TypeVar("Found")
_MOST_JOINED = 30_000
"""Rows of a join, at random. It bounds the time, and is set by hand."""


@dataclass(frozen=True)
class Links:
    """What a release keeps of the links between rows.

    Attributes:
        person: The column or the table that says who is who.
        inferred: Whether that table was found from the keys.
        people: Of the real data, and of the release.
        children: For each table, its rows and how many of them a parent has.
        relations: Between a parent's columns and a child's, and between the rows of one parent.
        gaps: From one row to the next, in each column of order.
        step_laws: What a column never does within a real history, such as change or fall.
        steps: Running totals, and the transitions between values that are lost or invented.
        laws: Those between a parent's columns and a child's.
        keys: The share of rows with orphans or duplicate keys.
        unordered: The tables whose steps in time were not checked, as they were given no order.
    """

    person: str
    inferred: bool
    people: tuple[int, int]
    children: tuple[distributions.Children, ...]
    relations: tuple[relations.Relations, ...]
    gaps: tuple[distributions.Gaps, ...]
    step_laws: tuple[step_laws.StepLaw, ...]
    steps: tuple[StepShare, ...]
    laws: Laws
    keys: tuple[KeyCheck, ...]
    unordered: tuple[str, ...]


def check_links(lined: LinedUp, flawed: Collection[str]) -> tuple[Links, list[Problem]]:
    """The `flawed` columns mislead by themselves, so no effect on them is told."""
    people, problems = lined.people, [*lined.problems]
    bootstrap = Bootstrap.of(people.sizes)

    def noted(checked: Iterable[tuple[Found, list[Problem]]]) -> Iterator[Found]:
        for found, own in checked:
            problems.extend(own)
            yield found

    children, gaps = list[distributions.Children](), list[distributions.Gaps]()
    laws, unordered, seen = list[step_laws.StepLaw](), [], [*views.across_tables(people)]
    steps = list[StepShare]()
    has_orders = any(each.order for each in people.children())
    for table in people.children():
        if not all(len(each) for each in people.parent(table).owners[: RELEASED + 1]):
            continue
        lines = [Sequences.in_time(table, side) for side in (REAL, RELEASED)]
        children += noted([distributions.children(people, table, bootstrap)])
        gaps += noted(distributions.gaps(people, table, lines, bootstrap))
        laws += noted(step_laws.check(people, table, lines))
        if table.order is not None:
            broken = {each.column for each in laws if each.misleads}
            steps += noted(running_totals.check(people, table))
            steps += noted(transitions.check(people, table, lines, broken))
        seen += views.within(table, lines, {each.column for each in laws})
        # A user who ordered other tables has presumably passed over one that has no dates.
        may_have_order = any(each.dates or not has_orders for each in table.columns)
        if table.order is None and may_have_order and len(lines[REAL].steps()[0]):
            unordered.append(table.name)
    related = [*noted(relations.check(seen, bootstrap, people.scope.smallest_cell))]
    joined = [*noted(_joins(people, flawed))]
    checks: list[LawCheck] = [each for own in joined for each in own.checks]
    checks.sort(key=lambda each: -each.synthetic)
    links = Links(
        people.person.name,
        lined.inferred,
        (people.sizes[REAL], people.sizes[RELEASED]),
        (*children,),
        (*related,),
        (*gaps,),
        (*laws,),
        (*steps,),
        Laws((*checks,), max((each.broken for each in joined), default=0.0)),
        (*lined.keys,),
        (*unordered,),
    )
    return links, problems


def _joins(people: LinkedPeople, flawed: Collection[str]) -> Iterator[tuple[Laws, list[Problem]]]:
    """Each table with the columns of those above it, as one table."""
    for table in people.children():
        rng, owners = np.random.default_rng(0), table.owners[: RELEASED + 1]
        taken = [np.sort(rng.permutation(len(each))[:_MOST_JOINED]) for each in owners]
        above = [
            column.over([column.ids[side][rows[side][own]] for side, own in enumerate(taken)])
            for ancestor, rows in people.ancestry(table)
            for column in ancestor.columns
        ]
        if above and table.columns:
            below = [each.over([*map(np.take, each.ids, taken)]) for each in table.columns]
            tables = people.as_tables([*above, *below], [*map(np.take, owners, taken)])
            yield diagnose_join(tables, [each.name for each in above], flawed)
