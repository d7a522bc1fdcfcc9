"""Steps from one value to another that the release lacks or invents, such as leaving a job."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import Coded
from tabtrust.data.people import head_count
from tabtrust.evaluation.diagnostics.chance import FALSE_ALARMS, Chance
from tabtrust.evaluation.diagnostics.columns import value_name
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.diagnostics.wording import rounded_share
from tabtrust.evaluation.linked.bootstrap import FEWEST_PEOPLE
from tabtrust.evaluation.linked.people import LinkedPeople, OwnedRows
from tabtrust.evaluation.linked.sequences import Sequences
from tabtrust.evaluation.linked.step_laws import StepShare
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import says_nothing

# All are set by hand.
_MOST_STATES = 20
"""A column with more values has no states."""
_RATE = Limits(0.02, 0.05)
"""The share of the steps from a value that make the transition, in the table that has more."""
_KEPT = Limits(0.2, 0.05)
"""The part of that rate that the other table has at most."""
_LEAST_MOVERS = 0.005
"""The share of all people who must make a transition, for it to mislead."""


class _Transitions(NamedTuple):
    """`rates` and `movers` are by (from, to), and on the diagonal is leaving for any other state.

    `starters` are the people who have a step from each state.
    """

    rates: Floats
    movers: Ints
    starters: Ints

    @classmethod
    def of(cls, states: Ints, size: int, line: Sequences, owners: Ints) -> "_Transitions":
        before, after = line.steps()
        known = (states[before] >= 0) & (states[after] >= 0)
        start, end, who = states[before[known]], states[after[known]], owners[before[known]]
        moves = start != end
        cells = np.concatenate([start[moves] * size + end[moves], start[moves] * (size + 1)])
        steps = np.bincount(cells, minlength=size**2).reshape(size, size)
        return cls(
            steps / np.bincount(start, minlength=size).clip(min=1)[:, None],
            head_count(cells, size**2, np.tile(who[moves], 2)).reshape(size, size),
            head_count(start, size, who),
        )


def check(
    people: LinkedPeople, table: OwnedRows, lines: Sequence[Sequences], told: Collection[str]
) -> Iterator[tuple[StepShare, list[Problem]]]:
    """The worst of each column, unless a broken law of its steps is `told` already."""
    for column in table.columns:
        if column is not table.order and column.name not in told and not column.dates:
            found = _of_column(people, table, column, lines)
            yield from sorted(found, key=lambda each: not each[0].misleads)[:1]


def _of_column(
    people: LinkedPeople, table: OwnedRows, column: Coded, lines: Sequence[Sequences]
) -> Iterator[tuple[StepShare, list[Problem]]]:
    """Leaving a state comes first, and then the transitions that most people make."""
    min_cell, held = people.scope.smallest_cell, (column.counts[REAL] > 0) & ~says_nothing(column)
    if not 2 <= held.sum() <= _MOST_STATES:
        return
    ids, size = np.flatnonzero(held).tolist(), int(held.sum())
    states = np.where(held, held.cumsum() - 1, -1)
    both = [
        _Transitions.of(states[column.ids[side]], size, lines[side], table.owners[side])
        for side in (REAL, RELEASED)
    ]
    rates, movers, starters = (np.array(each) for each in zip(*both, strict=True))
    may_be_named = head_count(column.ids[REAL], column.size, table.owners[REAL])[ids] >= min_cell
    # A value that the release lacks altogether is told as a lost value.
    is_end = may_be_named & (column.counts[RELEASED, ids] > 0)
    tried = np.outer(starters.min(axis=0) >= max(FEWEST_PEOPLE, min_cell), is_end)
    less, more = np.sort(rates, axis=0)
    is_off = tried & (more >= _RATE.warning) & (less <= _KEPT.warning * more)
    is_off &= movers.max(axis=0) >= min_cell
    level = FALSE_ALARMS / max(len(people.scope.columns), 1)
    places = sorted(
        np.argwhere(is_off).tolist(),
        key=lambda at: (at[0] != at[1], -movers[:, at[0], at[1]].max()),
    )
    for start, end in places:
        chance = Chance(starters[REAL, start], starters[RELEASED, start], level, min_cell)
        real, synthetic = movers[:, start, end] / starters[:, start]
        if not chance.shares_differ(real, synthetic, tried.sum()):
            continue
        misleads = bool(
            more[start, end] >= _RATE.misleading
            and less[start, end] <= _KEPT.misleading * more[start, end]
            and (movers[:, start, end] / people.sizes[: RELEASED + 1]).max() >= _LEAST_MOVERS
        )
        # The rate of a few real people is given as none.
        is_few = movers[REAL, start, end] < min_cell
        figures = chance.both_rounded(
            0 if is_few else rates[REAL, start, end], rates[RELEASED, start, end]
        )
        then = "another value" if start == end else value_name(column, ids[end])
        step = f"where {column.name} is {value_name(column, ids[start])}, the next row has {then}"
        detail = (
            f"W{step[1:]} in {rounded_share(figures[RELEASED])} of the synthetic steps, and in "
            f"{rounded_share(figures[REAL])} of the real ones."
        )
        problem = Problem(ProblemKind.TRANSITION, (column.name,), misleads, *figures, detail)
        yield StepShare(table.name, column.name, step, *figures, misleads), [problem]
