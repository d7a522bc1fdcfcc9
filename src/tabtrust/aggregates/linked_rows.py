"""The tables of a database in parts, each of which has all the rows of some people.

Keys travel as the 64-bit hashes of their text, so 7 in one table matches 7.0 in another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import polars as pl

from tabtrust.aggregates.keys import Keys
from tabtrust.arrays import Flags, Ints
from tabtrust.data.linkage import Linkage, LinkedTable
from tabtrust.errors import InputError
from tabtrust.io.catalogue import ForeignKey, Names
from tabtrust.parsing.rows import Rows, mixed
from tabtrust.parts import Parts

_NO_KEY = np.uint64(0)


@dataclass(frozen=True, eq=False)
class TableRows:
    """One table's rows in a part, sorted by their positions in their `parents` and `persons`.

    `luck` is a number that looks random, and follows from the row and its person alone.
    """

    rows: Rows
    parents: Ints
    persons: Ints
    luck: Keys

    def luckiest(self, most: int = 1, among: Flags | None = None) -> Ints:
        """The positions of up to so many rows of each person."""
        return luckiest(self.persons, self.luck, most, among)


People = dict[str, TableRows]


@dataclass(frozen=True, eq=False)
class _Keyed:
    """Some rows of a `table`, with the `keys` that some of its columns make, and their person's."""

    table: str
    rows: Rows
    keys: Mapping[Names, Keys]
    person: Keys

    def take(self, rows: Ints) -> "_Keyed":
        keys = {names: each[rows] for names, each in self.keys.items()}
        return _Keyed(self.table, self.rows.take(rows), keys, self.person[rows])

    @staticmethod
    def joined(pieces: Sequence["_Keyed"], table: str) -> "_Keyed":
        own = [each for each in pieces if each.table == table]
        keys = {names: np.concatenate([each.keys[names] for each in own]) for names in own[0].keys}
        person = np.concatenate([each.person for each in own])
        return _Keyed(table, Rows.joined(each.rows for each in own), keys, person)


def by_person(linkage: Linkage, tables: Mapping[str, Parts[Rows]]) -> Parts[People]:
    """Gather each person's rows, or refuse keys that leave in doubt whose a row is.

    A row with an empty parent key is nobody's, and is left out with all that belongs to it. If the
    person table is not among the `tables`, its rows are the distinct keys of its one child.
    """
    placed: dict[str, Parts[_Keyed]] = {}
    for name, table in linkage.tables.items():
        if name not in tables:
            continue
        parts = tables[name].map(partial(_keyed, linkage, table))
        for key in (table.parent, *table.references) if table.parent else ():
            if (key.table, key.targets) != (linkage.person, _person_key(linkage)):
                targets = placed[key.table].map(partial(_only_key, key.targets))
                parts = targets.followed_by(parts).shuffled(
                    partial(_by_key, table, key), partial(_with_person, table, key)
                )
            elif key != table.parent:
                parts = parts.map(partial(_of_one_person, table, key))
        is_referred_to = name != linkage.person and _targets(linkage, name)
        placed[name] = parts.kept() if is_referred_to else parts
    whole = reduce(lambda first, second: first.followed_by(second), placed.values())
    return whole.shuffled(_by_person, partial(_assembled, linkage)).kept()


def luckiest(persons: Ints, luck: Keys, most: int = 1, among: Flags | None = None) -> Ints:
    """The positions, in order, of up to so many rows of each of the sorted `persons`."""
    rows = np.arange(persons.size) if among is None else np.flatnonzero(among)
    frame = pl.DataFrame({"person": persons[rows], "luck": luck[rows]})
    rank = pl.col("luck").rank("ordinal").over(pl.col("person").set_sorted())
    is_kept: Flags = frame.select(rank <= most).to_series().to_numpy()
    return rows[is_kept]


def positions_in(groups: Ints) -> Ints:
    """How many earlier rows are in the same one of the sorted `groups`."""
    rows: Ints = np.arange(groups.size)
    firsts = np.maximum.accumulate(rows * (np.diff(groups, prepend=groups[:1]) != 0))
    return np.asarray(rows - firsts)


def _targets(linkage: Linkage, name: str) -> list[Names]:
    """The sets of a table's columns that other tables refer to."""
    keys = (key for each in linkage.tables.values() for key in (each.parent, *each.references))
    return list(dict.fromkeys(key.targets for key in keys if key and key.table == name))


def _person_key(linkage: Linkage) -> Names:
    return _targets(linkage, linkage.person)[0]


def _hashed(rows: Rows, names: Names) -> Keys:
    """A key with an empty part refers to nothing, as in SQL."""
    keys, is_empty = np.ones(len(rows), dtype=np.uint64), np.zeros(len(rows), dtype=bool)
    for texts in map(rows.texts, names):
        keys, is_empty = (
            mixed(keys ^ texts.hash().to_numpy()),
            is_empty | texts.is_null().to_numpy(),
        )
    return np.where(is_empty, _NO_KEY, keys)


def _keyed(linkage: Linkage, table: LinkedTable, rows: Rows) -> _Keyed:
    links = [key.columns for key in (table.parent, *table.references) if key]
    keys = {names: _hashed(rows, names) for names in {*links, *_targets(linkage, table.name)}}
    if table.parent:
        return _Keyed(table.name, rows, keys, keys[table.parent.columns])
    person, *others = (keys[names] for names in _targets(linkage, table.name))
    # Someone who lacks the first key may have rows by another, whose values may be the same.
    for at, other in enumerate(others, 1):
        is_needed = (person == _NO_KEY) & (other != _NO_KEY)
        person = np.where(is_needed, mixed(other ^ np.uint64(at)), person)
    return _Keyed(table.name, rows, keys, person)


def _only_key(names: Names, part: _Keyed) -> _Keyed:
    rows = Rows(pl.DataFrame({"key": part.keys[names]}))
    return _Keyed(part.table, rows, {names: part.keys[names]}, part.person)


def _shares(part: _Keyed, keys: Keys, shares: int) -> list[_Keyed]:
    if shares == 1:
        return [part]
    targets = ((keys >> np.uint64(32)) % np.uint64(shares)).astype(np.uint16)
    order = np.argsort(targets, kind="stable")
    cuts = np.bincount(targets, minlength=shares).cumsum()[:-1]
    return [part.take(rows) for rows in np.split(order, cuts)]


def _by_key(table: LinkedTable, key: ForeignKey, part: _Keyed, shares: int) -> list[_Keyed]:
    return _shares(
        part, part.keys[key.columns if part.table == table.name else key.targets], shares
    )


def _by_person(part: _Keyed, shares: int) -> list[_Keyed]:
    return _shares(part, part.person, shares)


def _with_person(table: LinkedTable, key: ForeignKey, pieces: list[_Keyed]) -> _Keyed:
    own, other = _Keyed.joined(pieces, table.name), _Keyed.joined(pieces, key.table)
    places = _places(table, key, own.keys[key.columns], other.keys[key.targets])
    person = np.append(other.person, _NO_KEY)[places]
    if key == table.parent:
        return replace(own, person=person)
    _require_one_person(table, key, own, person)
    return own


def _of_one_person(table: LinkedTable, key: ForeignKey, part: _Keyed) -> _Keyed:
    _require_one_person(table, key, part, part.keys[key.columns])
    return part


def _require_one_person(table: LinkedTable, key: ForeignKey, part: _Keyed, other: Keys) -> None:
    assert table.parent is not None
    if ((other != part.person) & (other != _NO_KEY) & (part.person != _NO_KEY)).any():
        column = next(each for each in key.columns[::-1] if each not in table.parent.columns[:1])
        raise InputError(
            f"Some rows of {table.name!r} belong to two people: {table.parent.columns[-1]!r} leads "
            f"to one and {column!r} to another. Only one of them could be protected, so nothing "
            f"was spent. Leave the table out with --ignore, or just {table.name + '.' + column!r} "
            "if the rows tell nothing about that second person."
        )


def _places(table: LinkedTable, key: ForeignKey, own: Keys, targets: Keys) -> Ints:
    """Where each of a table's `own` keys is among the `targets`, or -1 if it is empty."""
    order = np.flatnonzero(targets != _NO_KEY)
    order = order[np.argsort(targets[order])]
    known = targets[order]
    if (known[1:] == known[:-1]).any():
        raise InputError(
            f"Rows of {key.table!r} share a value of {', '.join(map(repr, key.targets))}, so it is "
            f"not clear whose the rows of {table.name!r} are. Nothing was spent. Remove the "
            "repeats, or correct the key."
        )
    at = pl.Series(known).search_sorted(pl.Series(own)).to_numpy()
    is_found = np.append(known, _NO_KEY)[at] == own
    if not (is_found | (own == _NO_KEY)).all():
        raise InputError(
            f"Some rows of {table.name!r} are orphans: no row of {key.table!r} has their "
            f"{', '.join(map(repr, key.columns))}. Nothing was spent. Check that both tables write "
            "the key alike (007 is not 7); then add the missing rows, or delete the orphans."
        )
    return np.where(own == _NO_KEY, -1, np.append(order, -1)[at])


def _assembled(linkage: Linkage, pieces: list[_Keyed]) -> People:
    people: People = {}
    placed: dict[str, _Keyed] = {}
    for name, table in linkage.tables.items():
        is_stored = any(each.table == name for each in pieces)
        own = _Keyed.joined(pieces, name) if is_stored else _distinct_people(linkage, pieces)
        if table.parent is None:
            everyone = np.arange(len(own.rows))
            placed[name], people[name] = own, TableRows(own.rows, everyone, everyone, own.person)
            continue
        key = table.parent
        links = np.where(own.person == _NO_KEY, _NO_KEY, own.keys[key.columns])
        parents = _places(table, key, links, placed[key.table].keys[key.targets])
        primary = linkage.catalogue.tables[name].primary_key
        ties = [each for each in primary if each not in key.columns]
        luck = _luck(own, key, ties)
        order = _sibling_order(own.rows, parents, ties, luck)
        placed[name] = own = own.take(order := order[parents[order] >= 0])
        persons = people[key.table].persons[parents[order]]
        # Otherwise the luckiest of siblings that were put in order by luck would be the first.
        people[name] = TableRows(own.rows, parents[order], persons, mixed(~luck[order]))
    return people


def _distinct_people(linkage: Linkage, pieces: list[_Keyed]) -> _Keyed:
    (child,) = linkage.children(linkage.person)
    assert child.parent is not None
    own = _Keyed.joined(pieces, child.name)
    persons, firsts = np.unique(own.person, return_index=True)
    known = persons != _NO_KEY
    rows = own.rows.only(child.parent.columns).take(firsts[known])
    return _Keyed(linkage.person, rows, {child.parent.targets: persons[known]}, persons[known])


def _luck(own: _Keyed, key: ForeignKey, ties: Sequence[str]) -> Keys:
    """From a row's person, its parent `key` and the rest of its primary key, its `ties`.

    Where those repeat, all its cells count. Equal rows then get different numbers, or they would
    all be neighbours. Which gets which is arbitrary, so no other rows may ever be equal here.
    """
    # A child of the person table has its person as its key, and the two must not cancel.
    digest = mixed(mixed(mixed(own.person) ^ own.keys[key.columns]) ^ own.rows.digest(ties))
    shared = np.flatnonzero(pl.Series(digest).is_duplicated().to_numpy())
    rest = [name for name in own.rows.names if name not in key.columns]
    whole = mixed(digest[shared] ^ own.rows.take(shared).digest(rest))
    order = np.argsort(whole)
    digest[shared[order]] = whole[order] + positions_in(whole[order]).astype(np.uint64)
    return mixed(mixed(digest))


def _sibling_order(rows: Rows, parents: Ints, ties: Sequence[str], luck: Keys) -> Ints:
    """By the primary key, which tends to follow the order of entry, or else at random.

    The order in the file is not used: sorting a file can move one person's rows for another's sake.
    """
    keys = [pl.Series(parents)]
    for texts in map(rows.texts, ties):
        keys += [texts.cast(pl.Float64, strict=False), texts]
    frame = pl.DataFrame({str(at): each for at, each in enumerate([*keys, pl.Series(luck)])})
    return frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy().astype(np.int64)
