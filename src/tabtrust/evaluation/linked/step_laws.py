"""What a column never does within a real history: change, fall, rise or stand still."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.data.coding import Coded
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.laws import BROKEN
from tabtrust.evaluation.diagnostics.problems import Problem, ProblemKind
from tabtrust.evaluation.diagnostics.wording import rounded_share
from tabtrust.evaluation.linked.bootstrap import FEWEST_PEOPLE
from tabtrust.evaluation.linked.people import LinkedPeople, OwnedRows
from tabtrust.evaluation.linked.sequences import Sequences
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import says_nothing

CHANGES, FALLS, RISES, REPEATS = "changes", "falls", "rises", "repeats"
OUT_OF_ORDER = "is out of order"
_BREAKS: dict[str, Callable[[Ints, Ints], Flags]] = {
    CHANGES: np.not_equal,
    FALLS: np.greater,
    RISES: np.less,
    REPEATS: np.equal,
    OUT_OF_ORDER: np.greater,
}
# Both are set by hand.
_TRACE = 0.05
"""A law holds if real histories break it no more than this part as often as shuffled ones."""
_TOGETHER = 0.5
"""A parent's rows are stored together if this share of them directly follow the one before."""


@dataclass(frozen=True)
class StepLaw:
    """The share of histories of two rows or more in which a `column` does what it `never` should.

    The shares are rounded.
    """

    table: str
    column: str
    never: str
    real: float
    synthetic: float
    misleads: bool


@dataclass(frozen=True)
class StepShare:
    """The rounded share of steps, from one row to the next, of which the words in `step` hold."""

    table: str
    column: str
    step: str
    real: float
    synthetic: float
    misleads: bool


def check(
    people: LinkedPeople, table: OwnedRows, lines: Sequence[Sequences]
) -> Iterator[tuple[StepLaw, list[Problem]]]:
    """At most one law for each column, and that the rows are stored in the order of time."""
    if not len(lines[REAL].steps()[0]):
        return
    written = [
        Sequences.by(table.parents[side], np.arange(len(ranks)), ranks)
        for side, ranks in enumerate(table.written)
    ]
    shuffled = lines[REAL].shuffled(REAL)
    # Any rows of the table, in histories of the real lengths.
    dealt = Sequences(np.random.default_rng(0).permutation(lines[REAL].rows), lines[REAL].parents)
    for column in table.columns:
        is_order, has_amounts = column is table.order, len(column.numbers) > 0
        tried = [(REPEATS, lines, dealt)] if is_order else [(CHANGES, lines, dealt)]
        if table.order is not None and has_amounts and not is_order:
            tried += [(FALLS, lines, shuffled), (RISES, lines, shuffled)]
        laws = (_judged(people, table, column, *each) for each in tried)
        if found := next(filter(None, laws), None):
            yield found
        is_time = is_order or (table.order is None and column.dates and not found)
        if is_time and (found := _judged(people, table, column, OUT_OF_ORDER, written, shuffled)):
            yield found


def _broken(column: Coded, side: int, never: str, line: Sequences) -> tuple[Ints, Flags]:
    """A row of each history that has two values to compare, and whether it breaks the law."""
    skipped, ids = says_nothing(column), column.ids[side]
    if never != CHANGES and len(column.numbers):
        skipped[len(column.numbers) :] = True
    line = line.where(~skipped[ids])
    goes_on = line.parents[1:] == line.parents[:-1]
    before, after = line.steps()
    starts = np.flatnonzero(np.diff(line.parents[1:][goes_on], prepend=-1))
    return before[starts], np.logical_or.reduceat(_BREAKS[never](ids[before], ids[after]), starts)


def _judged(
    people: LinkedPeople,
    table: OwnedRows,
    column: Coded,
    never: str,
    lines: Sequence[Sequences],
    by_chance: Sequences,
) -> tuple[StepLaw, list[Problem]] | None:
    """None if it is no law of the real histories."""
    rows, own = _broken(column, REAL, never, lines[REAL])
    if not len(own) or own.mean() > _TRACE:
        return None
    others = _broken(column, REAL, never, by_chance)[1]
    min_cell = people.scope.smallest_cell
    is_rare = own.mean() > _TRACE * others.sum() / max(len(others), 1)
    if is_rare or min(others.sum(), len(own)) < max(min_cell, FEWEST_PEOPLE):
        return None
    theirs, broken = _broken(column, RELEASED, never, lines[RELEASED])
    owners = table.owners[REAL][rows], table.owners[RELEASED][theirs]
    chance = Chance.of_people(owners, len(people.scope.columns), min_cell)
    real, synthetic = float(own.mean()), float(broken.sum() / max(len(broken), 1))
    excess = synthetic - 2 * real
    is_problem = excess >= BROKEN.warning and chance.is_excess(real, synthetic)
    misleads = is_problem and excess >= BROKEN.misleading
    figures = chance.both_rounded(real, synthetic)
    kind = ProblemKind.CHANGING if never == CHANGES else ProblemKind.STEP_LAW
    if never == OUT_OF_ORDER or (never == FALLS and column.dates):
        kind = ProblemKind.BACKWARDS
    detail = (
        f"{column.name} {never} in {rounded_share(figures[RELEASED])} of the synthetic histories, "
        f"and in {rounded_share(figures[REAL])} of the real ones."
    )
    if never == OUT_OF_ORDER:
        detail = f"As the rows are stored, {detail}"
        if _is_together(table, lines, REAL) and not _is_together(table, lines, RELEASED):
            # The whole table is in no order, which says nothing of its dates.
            misleads, detail = False, f"{detail} Sort the rows before reading them."
    problem = Problem(kind, (column.name,), misleads, *figures, detail)
    return StepLaw(table.name, column.name, never, *figures, misleads), [problem] * is_problem


def _is_together(table: OwnedRows, lines: Sequence[Sequences], side: int) -> bool:
    before, after = (table.written[side][each] for each in lines[side].steps())
    return bool((after - before == 1).sum() >= _TOGETHER * len(before))
