"""Columns that follow from another, as a region does from a town."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.data.coding import Coded
from tabtrust.data.column import MAX_BINS
from tabtrust.data.exact_laws.law import TRACE, Law, Population
from tabtrust.data.exact_laws.levels import portable, unknown_ids
from tabtrust.data.rules import Lookup
from tabtrust.parsing.rows import spell

# All are set by hand.
_SCREENED_ROWS, _MOST_UNLIKE = 4_000, 0.03
"""A pair is tried in full if, among so many rows, those with one key differ at most so often."""
_MOST_AMOUNTS = 130
"""More numbers with decimals are measurements, and a list of them would be no lookup."""
_LEAST_COVERED = 0.5
"""The share of its filled rows in which a key must have a value that may be named."""
_LEAST_CHANCE = 0.1
"""The share of those rows in which chance must break the lookup."""


def lookups(
    columns: Sequence[Coded], population: Population, known: Sequence[Law]
) -> Iterator[Law]:
    """None joins columns that the `known` formulas or other lookups join already."""
    joined = {law.rule.names for law in known if len(law.rule.names) == 2}
    found = {
        law.rule.names: law
        for key, others in _screened(columns, population)
        for other in others
        if not {(key.name, other.name), (other.name, key.name)} & joined
        and (law := _lookup(key, other, population))
    }
    places = {each.name: at for at, each in enumerate(columns)}
    # Of columns that all follow from each other, the first is the key.
    twins = {b for a, b in found if (b, a) in found and places[a] < places[b]}
    for first, last in sorted(found, key=lambda pair: [*map(places.get, pair)]):
        if first in twins or ((last, first) not in found and last in twins):
            continue
        between = (each for each in places if each not in twins and (first, each) in found)
        if (last, first) in found or not any((each, last) in found for each in between):
            yield found[first, last]


def _screened(
    columns: Sequence[Coded], population: Population
) -> Iterator[tuple[Coded, list[Coded]]]:
    rows = population.sample(_SCREENED_ROWS)
    ids = np.array([each.ids[0][rows] for each in columns])
    for key, own in zip(columns, ids, strict=True):
        numbers = key.numbers[key.counts[0, : len(key.numbers)] > 0]
        if len(numbers) > _MOST_AMOUNTS and (numbers % 1).any():
            continue
        order = np.argsort(own, kind="stable")
        alike = np.flatnonzero((np.diff(own[order]) == 0) & (own[order][1:] != key.missing))
        if alike.size:
            # The sample is in random order, so sorted positions pair rows at random.
            firsts, strangers = ids[:, order[alike]], ids[:, np.sort(order[alike])]
            unlike = (firsts != ids[:, order[alike + 1]]).mean(axis=1)
            hopeful = (unlike <= _MOST_UNLIKE) & (5 * unlike < (firsts != strangers).mean(axis=1))
            close = (columns[at] for at in np.flatnonzero(hopeful).tolist())
            yield key, [each for each in close if each is not key]


def _lookup(key: Coded, other: Coded, population: Population) -> Law | None:
    keys, values = key.ids[0], other.ids[0]
    pairs, counts = np.unique(keys.astype(np.int64) * other.size + values, return_counts=True)
    commonest = pairs[np.argsort(counts, kind="stable")]
    table = np.full(key.size, -1)
    table[commonest // other.size] = commonest % other.size
    agrees, filled = table[keys] == values, keys != key.missing
    # A key is named beside its value, so it is the people with both who count.
    people = population.count(np.where(agrees & filled, keys, key.missing), key.size)
    table[people < max(population.smallest, 2)] = table[key.missing] = -1
    covered, named = table[keys] >= 0, np.flatnonzero(table >= 0)
    if covered.sum() < _LEAST_COVERED * filled.sum() or len(named) > MAX_BINS:
        return None
    if len({*table[named].tolist()} - {other.missing}) < 2:
        return None
    shares = np.bincount(values[covered], minlength=other.size) / covered.sum()
    by_chance = float((1 - shares[table[keys[covered]]]).sum())
    if by_chance < max(_LEAST_CHANCE * covered.sum(), population.least_evidence):
        return None
    if (filled & ~agrees).sum() > TRACE * by_chance:
        return None
    listed = tuple((spell(portable(key, at)), portable(other, table[at])) for at in named.tolist())
    rule = Lookup((key.name, other.name), listed)
    return Law(rule, by_chance / population.rows, partial(_broken, key, other, table))


def _broken(key: Coded, other: Coded, due: Ints, table: int) -> Flags:
    wanted, values = due[key.ids[table]], other.ids[table]
    broken: Flags = (wanted >= 0) & (values != wanted) & ~unknown_ids(other)[values]
    return broken
