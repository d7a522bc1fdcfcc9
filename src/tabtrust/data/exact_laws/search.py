"""The one search for a real table's laws, which `schema` drafts and `evaluate` checks."""

from collections.abc import Sequence

import numpy as np

from tabtrust.data.coding import Coded
from tabtrust.data.exact_laws import empty_cells, implication
from tabtrust.data.exact_laws.arithmetic import arithmetic_laws
from tabtrust.data.exact_laws.law import Law, Population
from tabtrust.data.exact_laws.levels import Levels
from tabtrust.data.exact_laws.lookups import lookups
from tabtrust.data.rules import Formula


def find_laws(columns: Sequence[Coded], population: Population) -> list[Law]:
    """The rules that all but a trace of the first table keeps, and that chance would often break.

    None follows from the others, as far as chains of them show.
    """
    columns = [each for each in columns if np.count_nonzero(each.counts[0]) > 1]
    if len(columns) < 2 or population.rows < population.least_evidence:
        return []
    # Numbers near the largest float overflow, and then fit no law.
    with np.errstate(all="ignore"):
        arithmetic = arithmetic_laws(columns, population)
    formulas = [law for law in arithmetic if isinstance(law.rule, Formula)]
    looked_up = [*lookups(columns, population, formulas)]
    return [*arithmetic, *looked_up, *_empty_cells(columns, population, arithmetic, looked_up)]


def _empty_cells(
    columns: Sequence[Coded],
    population: Population,
    arithmetic: Sequence[Law],
    looked_up: Sequence[Law],
) -> list[Law]:
    levels = {each.name: Levels.of(each, population) for each in columns}
    places = {name: at for at, name in enumerate(levels)}
    related, settled = ([{*law.rule.names} for law in each] for each in (arithmetic, looked_up))
    found: list[empty_cells.Block] = []
    for first, second in empty_cells.likely_pairs([*levels.values()], population):
        if (names := {first.column.name, second.column.name}) not in settled:
            is_related = any(names <= each for each in related)
            found += empty_cells.blocks(first, second, population, is_related)

    def rank(block: empty_cells.Block) -> tuple[float, int]:
        ends = [places[each.column.name] for each in (block.first, block.second)]
        return -round(block.chance, 6), min(ends)

    known = [
        block
        for law in looked_up
        for block in implication.blocks_of_lookup(*(levels[name] for name in law.rule.names))
    ]
    return [block.law() for block in implication.unimplied(sorted(found, key=rank), known)]
