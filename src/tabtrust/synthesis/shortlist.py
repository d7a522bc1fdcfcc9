"""The tables that the default method considers in a round, picked from public values alone."""

from collections.abc import Sequence
from itertools import combinations
from math import log2, prod

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.synthesis.loop import MAX_MARGINAL_CELLS, State

Columns = tuple[int, ...]
KnownBases = dict[tuple[Columns, int], Marginal]
"""A set of columns at its finest levels within so many cells, kept from round to round."""

_MAX_COLUMNS = 5
"""In one candidate."""
_TRIPLES_PER_COLUMN, _WIDER_PER_COLUMN = 25, 10
"""The sets of three columns, and of more, in a round. This keeps time quadratic in the columns."""
_MAX_COUNTED_CELLS = 2**24
"""Of all of a round's candidates together, whose exact counts then take 128 MiB."""


def shortlist(state: State, noise_cells: float, known: KnownBases) -> Candidates:
    """Every pair, and a number of wider sets that grows only in step with the columns.

    Relations cluster, so a wider set is a set that was measured plus one more column. A table of
    `noise_cells` cells has as much noise as rows, so much larger ones are not worth counting.
    """
    varying, setting = state.varying, state.setting
    measured = [tuple(column for column, _ in each.marginal) for each in state.measurements]
    pairs = list(combinations(varying, 2))
    most = _TRIPLES_PER_COLUMN * len(varying)
    seeds = {pair for columns in measured for pair in combinations(columns, 2)}
    if len(pairs) * (len(varying) - 2) <= 6 * most:
        seeds = set(pairs)
    elif setting.target in varying:
        seeds |= {pair for pair in pairs if setting.target in pair}
    triples = _grown(state, sorted(seeds), most)
    wide = sorted({columns for columns in measured if 3 <= len(columns) < _MAX_COLUMNS})
    wider = _grown(state, wide, _WIDER_PER_COLUMN * len(varying))
    asked = [
        part
        for columns, _ in setting.workload
        for width in range(3, _MAX_COLUMNS + 1)
        for part in combinations([column for column in columns if column in varying], width)
    ]
    sets: list[Columns] = list(
        dict.fromkeys([*pairs, *triples, *wider, *_some(state, asked, 4 * most)])
    )
    useful = max(min(4 * noise_cells, 8 * state.rows, MAX_MARGINAL_CELLS), 256)
    # In a very wide table, a set is only counted finely once a coarse count has had it chosen.
    affordable, chosen = min(useful, max(_MAX_COUNTED_CELLS / len(sets), 16)), set(measured)
    # Rounded limits stay the same from round to round, and so do the tables that have been counted.
    fine, coarse = (int(2 ** (round(2 * log2(each)) / 2)) for each in (useful, affordable))
    keys = [(each, min(fine if each in chosen else coarse, MAX_MARGINAL_CELLS)) for each in sets]
    known.update({key: _finest(state.domain, *key) for key in keys if key not in known})
    bases = [known[key] for key in keys]
    return Candidates(state.domain, bases, coarser=True)


def _grown(state: State, seeds: Sequence[Columns], most: int) -> list[Columns]:
    """At most `most` sets, each a seed and another column."""
    varying = state.varying
    options = len(seeds) * len(varying)
    draws = state.rng.choice(options, min(options, 4 * most), replace=False)
    extended = (
        (seeds[draw // len(varying)], varying[draw % len(varying)]) for draw in draws.tolist()
    )
    grown = (tuple(sorted((*seed, column))) for seed, column in extended if column not in seed)
    return list(dict.fromkeys(grown))[:most]


def _some(state: State, sets: Sequence[Columns], most: int) -> list[Columns]:
    return [sets[index] for index in state.rng.permutation(len(sets))[:most]]


def _finest(domain: Domain, columns: Columns, largest: float) -> Marginal:
    """The finest levels within `largest` cells, the larger columns giving way first."""
    levels = [1] * len(columns)
    sizes = [domain.sizes[column][1] for column in columns]
    limit = largest if len(columns) <= 3 else largest / 4
    while prod(sizes) > limit and max(sizes) > 2:
        axis = sizes.index(max(sizes))
        levels[axis] += 1
        sizes[axis] = domain.sizes[columns[axis]][levels[axis]]
    return tuple(zip(columns, levels, strict=True))
