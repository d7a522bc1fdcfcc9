"""Columns that add up others along a history, as a balance does its amounts."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.coding import Coded
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.laws import BROKEN
from tabtrust.evaluation.diagnostics.problems import Problem, ProblemKind
from tabtrust.evaluation.diagnostics.wording import rounded_share
from tabtrust.evaluation.linked.bootstrap import FEWEST_PEOPLE
from tabtrust.evaluation.linked.people import LinkedPeople, OwnedRows
from tabtrust.evaluation.linked.sequences import Sequences
from tabtrust.evaluation.linked.step_laws import StepShare
from tabtrust.evaluation.scope import REAL, RELEASED

# All are set by hand.
_TRACE = 0.02
"""The share of real steps that may break the law."""
_SCREENED, _MOST_PAIRED = 200, 20
"""Steps on which each candidate is tried, and columns of which every two are tried together."""
_FEWEST_AMOUNTS = 5
"""A column that changes by fewer different amounts is a counter or a flag."""
_SLACK = 1e-3
"""Of the median change. It allows for rounding."""


class _Part(NamedTuple):
    """A column that is added or taken away, as it is in the later row or in the one before."""

    column: Coded
    sign: int
    is_previous: bool = False

    def amounts(self, side: int, before: Ints, after: Ints) -> Floats:
        """An empty amount adds nothing, as in columns of credits and debits."""
        rows = before if self.is_previous else after
        return self.sign * np.nan_to_num(_at(self.column, side, rows))

    def __str__(self) -> str:
        return f"{'+' if self.sign > 0 else '-'} {'previous ' * self.is_previous}{self.column.name}"


def check(people: LinkedPeople, table: OwnedRows) -> Iterator[tuple[StepShare, list[Problem]]]:
    """At most one law for each column. Rows that tie in time are taken as they were written."""
    steps = [Sequences.in_time(table, side, as_written=True).steps() for side in (REAL, RELEASED)]
    columns = [each for each in table.columns if len(each.numbers) >= _FEWEST_AMOUNTS]
    min_cell = people.scope.smallest_cell
    for total in columns:
        others = [each for each in columns if each is not total and not each.dates]
        before, after = steps[REAL]
        changes = abs(_at(total, REAL, after) - _at(total, REAL, before))
        moving = np.flatnonzero(changes > 0)
        movers = len(np.unique(table.owners[REAL][after[moving]]))
        if (
            movers < max(FEWEST_PEOPLE, min_cell)
            or len(np.unique(changes[moving])) < _FEWEST_AMOUNTS
        ):
            continue
        slack = _SLACK * float(np.median(changes[moving]))
        some = np.random.default_rng(0).permutation(moving)[:_SCREENED]
        for parts in _candidates(total, others, before[some], after[some], slack):
            (ours, real), (theirs, synthetic) = (
                _broken(total, parts, side, *own, slack) for side, own in enumerate(steps)
            )
            if real.mean() <= _TRACE:
                owners = table.owners[REAL][ours], table.owners[RELEASED][theirs]
                chance = Chance.of_people(owners, len(people.scope.columns), min_cell)
                shares = float(real.mean()), float(synthetic.sum() / max(len(synthetic), 1))
                yield _judged(table.name, total, parts, chance, *shares)
                break


def _at(column: Coded, side: int, rows: Ints) -> Floats:
    found: Floats = np.where(
        (ids := column.ids[side][rows]) < len(column.numbers),
        column.numbers.take(ids, mode="clip"),
        np.nan,
    )
    return found


def _candidates(
    total: Coded, others: Sequence[Coded], before: Ints, after: Ints, slack: float
) -> Iterator[tuple[_Part, ...]]:
    """Those that hold in most of these real steps, the simplest first."""
    changes = _at(total, REAL, after) - _at(total, REAL, before)
    parts = [_Part(each, *how) for how in product((1, -1), (False, True)) for each in others]
    amounts = [each.amounts(REAL, before, after) for each in parts]
    paired = [at for at, each in enumerate(parts) if not each.is_previous]
    pairs = combinations(paired if len(others) <= _MOST_PAIRED else (), 2)
    for chosen in (*((at,) for at in range(len(parts))), *pairs):
        if (abs(changes - sum(amounts[at] for at in chosen)) > slack).mean() <= 3 * _TRACE:
            yield tuple(parts[at] for at in chosen)


def _broken(
    total: Coded, parts: Sequence[_Part], side: int, before: Ints, after: Ints, slack: float
) -> tuple[Ints, Flags]:
    """The later row of each step that has both totals, and whether it breaks the law."""
    changes = _at(total, side, after) - _at(total, side, before)
    gaps = abs(changes - sum(each.amounts(side, before, after) for each in parts))
    return after[~np.isnan(changes)], gaps[~np.isnan(changes)] > slack


def _judged(
    table: str, total: Coded, parts: Sequence[_Part], chance: Chance, real: float, synthetic: float
) -> tuple[StepShare, list[Problem]]:
    excess, figures = synthetic - 2 * real, chance.both_rounded(real, synthetic)
    is_problem = excess >= BROKEN.warning and chance.is_excess(real, synthetic)
    misleads = is_problem and excess >= BROKEN.misleading
    law = f"{total.name} = previous {total.name} {' '.join(map(str, parts))}"
    detail = (
        f'The law "{law}" is broken in {rounded_share(figures[RELEASED])} of the synthetic steps, '
        f"and in {rounded_share(figures[REAL])} of the real ones."
    )
    names = total.name, *(each.column.name for each in parts)
    problem = Problem(ProblemKind.RUNNING_TOTAL, names, misleads, *figures, detail)
    found = StepShare(table, total.name, f'"{law}" is broken', *figures, misleads)
    return found, [problem] * is_problem
