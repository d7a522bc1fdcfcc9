"""Attacks on people with many rows: each becomes one row, and copies of their parts are sought."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tabtrust.aggregates.keys import Keys, renumber, salts
from tabtrust.arrays import Ints, sums_by
from tabtrust.data.binning import BinnedColumn
from tabtrust.data.coding import Coded
from tabtrust.evaluation.copying import Copying, entropy, is_among, keys_of
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.linked.people import LinedUp, LinkedPeople, OwnedRows
from tabtrust.evaluation.linked.sequences import Sequences
from tabtrust.evaluation.risk.assessment import Assessment
from tabtrust.evaluation.risk.attacking import assess
from tabtrust.evaluation.risk.subjects import FALSE_ALARMS, Risk, SuccessCounts
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.report.content import Progress

_MOST_SUMMARIES = 30
"""Of the columns of all child tables together. It bounds the time, and is set by hand."""


def assess_people(
    lined: LinedUp, groupings: Sequence[Sequence[BinnedColumn]], progress: Progress
) -> Assessment:
    """The `groupings` are of the person table, or else go by the first row of each history."""
    people = lined.people
    columns = [*one_row_each(people), *people.person.texts]
    scope = replace(people.scope, columns=tuple(each.name for each in columns))
    tables = Tables((*columns,), (), _identities(people), scope, people.paths)
    if people.rows:
        groupings = [[_at_rows(each, people.rows) for each in own] for own in groupings]
    found = assess(tables, groupings, progress)
    exposed = found.exposed
    for side, name in enumerate(("row", "released_row") if people.rows else ()):
        rows = people.rows[side][exposed[name].to_numpy() - 1] + 1
        exposed = exposed.with_columns(**{name: rows})
    proven = tuple(
        own or copying_of_people(people, side).proven
        for own, side in zip(found.copying_proven, (REAL, HOLDOUT), strict=True)
    )
    return replace(
        found,
        copied_parts=_copied_parts(people),
        copying_proven=proven,
        exposed=exposed,
        inferred=lined.inferred,
    )


def copying_of_people(people: LinkedPeople, side: int = REAL) -> Copying:
    """Of whole people, or of the rows of any one table, whichever is the worst."""
    tried = [one_row_each(people), *(each.columns for each in people.tables.values())]
    found = (Copying.of(each, side) for each in tried if each and len(each[0].ids[side]))
    first = next(found, Copying(0.0, False))
    return first if first.proven else next((each for each in found if each.proven), first)


def one_row_each(people: LinkedPeople) -> list[Coded]:
    """A person's own columns and, for each other table, a count and a few summaries of its rows."""
    columns, children = [*people.person.columns], people.children()
    for table in children:
        counts = [
            np.bincount(owners, minlength=size)
            for owners, size in zip(table.owners, people.sizes, strict=True)
        ]
        columns.append(Coded.of_numbers(f"number of {table.name}", counts))
        summaries = _summaries(table, people.sizes)
        most = max(_MOST_SUMMARIES // len(children), 3)
        columns += [each for _, each in zip(range(most), summaries, strict=False)]
    return columns


def _summaries(table: OwnedRows, sizes: Sequence[int]) -> Iterator[Coded]:
    """The first values, then the means, then the last values, the most telling columns first.

    Rows that tie are ranked by their contents, so that a copy in another order has the same.
    """
    if not table.columns:
        return
    lines = []
    for side, owners in enumerate(table.owners):
        rows = np.argsort(keys_of(table.columns, side), kind="stable")
        ranks = np.zeros(len(rows), np.int8) if table.order is None else table.order.ids[side]
        lines.append(Sequences.by(owners, rows, ranks))

    def variety(column: Coded) -> tuple[float, str]:
        # Members and holdout are pooled, as an attack may not treat them differently.
        return -entropy(column.counts[::HOLDOUT].sum(axis=0)), column.name

    def at_end(column: Coded, end: int) -> Coded:
        found = [np.full(size, column.missing) for size in sizes]
        for side, line in enumerate(lines):
            rows = line.ends(1)[end]
            found[side][table.owners[side][rows]] = column.ids[side][rows]
        word = ("first", "last") if table.order else ("one", "another")
        return replace(column.over(found), name=f"{word[end]} {column.name}")

    def mean(column: Coded) -> Coded:
        means = []
        for side, (line, size) in enumerate(zip(lines, sizes, strict=True)):
            amounts = column.amounts(side)[line.rows]
            owners, amounts = line.parents[~np.isnan(amounts)], amounts[~np.isnan(amounts)]
            counts = np.bincount(owners, minlength=size)
            means.append(np.where(counts, sums_by(owners, amounts / counts[owners], size), np.nan))
        return Coded.of_numbers(f"mean {column.name}", means)

    ranked = sorted(table.columns, key=variety)
    for start in range(0, len(ranked), 5):
        some = ranked[start : start + 5]
        yield from (at_end(each, 0) for each in some)
        yield from (mean(each) for each in some if len(each.numbers))
        yield from (at_end(each, 1) for each in some)


def _at_rows(binned: BinnedColumn, rows: Sequence[Ints]) -> BinnedColumn:
    return binned.over([ids[own] for ids, own in zip(binned.column.ids, rows, strict=True)])


def _identities(people: LinkedPeople) -> Coded | None:
    """Two databases may each number their people from 1, so the rest of a row must agree too."""
    if people.keys is None:
        return None
    own = [keys_of([people.keys, *people.person.columns], side) for side in (REAL, HOLDOUT)]
    numbers = renumber(np.concatenate(own))[0]
    return Coded.of_numbers(people.person.name, np.split(numbers, [len(own[0])]))


def _copied_parts(people: LinkedPeople) -> dict[str, Risk]:
    """For each kind of part, the table in which members' copies most exceed the holdout's."""
    tried: dict[str, list[SuccessCounts]] = {"histories": [], "rows": [], "keys": []}
    for table in people.tables.values():
        for columns in filter(None, (table.columns, *([each] for each in table.texts))):
            rows = [keys_of(columns, side) for side in (REAL, RELEASED, HOLDOUT)]
            tried["rows"].append(_found(rows, table.owners))
        if table.columns and table.parent is not None:
            tried["histories"].append(_found(_histories(table)))
    if people.keys is not None and _are_interleaved(people.keys):
        tried["keys"].append(_found([keys_of([people.keys], side) for side in range(3)]))
    tail = FALSE_ALARMS / max(sum(map(len, tried.values())), 1)
    return {
        name: max((each.risk(tail) for each in own), key=lambda each: (each.low, -each.high))
        for name, own in tried.items()
        if own
    }


def _histories(table: OwnedRows) -> list[Keys]:
    """A key for all the rows of each person who has any, in whatever order."""
    rows = [keys_of(table.columns, side) for side in range(len(table.owners))]
    # A plain sum of the rows' keys would be the same if they traded values.
    kinds, size = renumber(np.concatenate(rows))
    mixed = np.split(salts(size, 0)[kinds], np.cumsum([*map(len, rows)])[:-1])
    found = []
    for own, owners in zip(mixed, table.owners, strict=True):
        sums = np.zeros(owners.max(initial=0) + 1, np.uint64)
        np.add.at(sums, owners, own)
        found.append(sums[np.unique(owners)])
    return found


def _found(keys: Sequence[Keys], owners: Sequence[Ints] = ()) -> SuccessCounts:
    """How many members, and people of the holdout, are in the release. Each counts once."""
    sides = []
    for side in REAL, HOLDOUT:
        own = owners[side] if owners else np.arange(len(keys[side]))
        sizes = np.bincount(own)
        hits = float((is_among(keys[side], keys[RELEASED]) / sizes[own]).sum())
        people = int(np.count_nonzero(sizes))
        sides.append((min(hits, people), people))
    return SuccessCounts(*sides[0], *sides[1])


def _are_interleaved(keys: Coded) -> bool:
    """Otherwise a release that numbers its people from 1 would seem to know the members' keys."""
    counts = keys.counts[::HOLDOUT]
    real, holdout = counts.sum(axis=1).tolist()
    gap = abs(counts[0].cumsum() / real - counts[1].cumsum() / holdout).max()
    is_apart = not counts[:, :-1].all(axis=0).any()
    return is_apart and bool(gap < Chance(real, holdout, FALSE_ALARMS, 1).largest_gap((1, 1)))
