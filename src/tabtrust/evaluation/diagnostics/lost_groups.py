"""Groups that are gone although each of their two traits is there, such as early deaths."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.columns import ComparedColumn
from tabtrust.evaluation.diagnostics.problems import Problem, ProblemKind
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.parsing.notation import spelt

# All are set by hand.
_LEAST_GROUP, _KEPT_OF_GROUP = 0.015, 0.2
"""A group with this share of the real rows is lost if the release has only that part of it."""
_LEAST_SHUFFLED = 0.002
"""The share that shuffling the release must give it. A weaker relation alone loses no group."""
_TAILS = np.array([0.02, 0.05, 0.95, 0.98])
_MOST_TRAITS, _MOST_ROWS = 300, 20_000
"""These bound the time."""


class _Trait(NamedTuple):
    column: ComparedColumn
    name: str
    ids: Flags


def check(columns: Sequence[ComparedColumn], chance: Chance) -> Iterator[Problem]:
    """The largest lost group of each pair of columns. Earlier columns are preferred."""
    traits = [trait for column in columns for trait in _traits(column)][:_MOST_TRAITS]
    if not traits:
        return
    (real, rows), (synthetic, released) = (_shares(traits, table) for table in (REAL, RELEASED))
    shuffled = np.outer(*[synthetic.diagonal()] * 2)
    cluster = columns[0].tables.cluster_size
    tested = Chance(rows / cluster, released / cluster, chance.level, chance.min_cell)
    large = np.triu(real >= max(_LEAST_GROUP, chance.min_cell / tested.real), 1)
    lost = large & (shuffled >= _LEAST_SHUFFLED)
    lost &= synthetic <= _KEPT_OF_GROUP * np.minimum(real, shuffled)
    told = set()
    for at, other in np.argwhere(lost)[np.argsort(-real[lost], kind="stable")].tolist():
        first, second, shares = traits[at], traits[other], (real[at, other], synthetic[at, other])
        names = (*first.column.names, *second.column.names)
        if len({*names}) == 2 and names not in told and tested.shares_differ(*shares, large.sum()):
            told.add(names)
            detail = f"{names[0]} is {first.name} and {names[1]} is {second.name}"
            yield Problem(
                ProblemKind.LOST_GROUP, names, True, *chance.both_rounded(*shares), detail
            )


def _traits(column: ComparedColumn) -> Iterator[_Trait]:
    """Its frequent values, or the ends of its amounts."""
    ids, split = np.arange(column.coded.size), len(column.numbers)
    frequent = column.common & (column.shares[REAL] >= _LEAST_GROUP)
    if column.has_amounts and not column.has_few_numbers:
        frequent[:split] = False
        numbers = np.append(column.numbers, np.full(len(ids) - split, np.nan))
        for level, cut in zip(_TAILS, column.quantiles(REAL, _TAILS), strict=True):
            if cut is not None:
                word, held = ("most", numbers <= cut) if level < 0.5 else ("least", numbers >= cut)
                yield _Trait(column, f"at {word} {spelt(cut, column.coded.dates)}", held)
    for at in np.flatnonzero(frequent).tolist():
        yield _Trait(column, column.value_name(at), ids == at)


def _shares(traits: Sequence[_Trait], table: int) -> tuple[Floats, int]:
    """Of the rows that have each pair of traits, and the number of rows that were counted."""
    length = traits[0].column.tables.rows(table)
    rows = np.random.default_rng(0).choice(length, min(length, _MOST_ROWS), replace=False)
    held = np.array([each.ids[each.column.coded.ids[table][rows]] for each in traits], np.float32)
    return (held @ held.T).astype(np.float64) / len(rows), len(rows)
