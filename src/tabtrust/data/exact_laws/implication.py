"""Leaving out the empty cells that other laws imply."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tabtrust.arrays import Flags
from tabtrust.data.exact_laws.empty_cells import Block, pair_counts
from tabtrust.data.exact_laws.levels import Levels


def blocks_of_lookup(key: Levels, other: Levels) -> Iterator[Block]:
    """For each level of either column, the levels of the other that it never meets."""
    counts = pair_counts(key, other)
    for first, second, table in ((key, other, counts), (other, key, counts.T)):
        for at, row in enumerate(table):
            # A trace of exceptions would otherwise count as a meeting.
            yield Block(first, np.arange(len(first)) == at, second, row * 100 < row.max())


def unimplied(blocks: Sequence[Block], known: Sequence[Block]) -> list[Block]:
    """Those that follow neither from the `known` ones nor from each other. Earlier ones stay."""
    network = _Network()
    for each in known:
        network.add(each)
    kept = []
    for each in blocks:
        if not network.implies(each):
            network.add(each)
            kept.append(each)
    for each in kept[::-1]:
        network.remove(each)
        if network.implies(each):
            kept.remove(each)
        else:
            network.add(each)
    return kept


class _Network:
    """Blocks as clauses, on which unit propagation is run. A set of levels is a mask of bits."""

    def __init__(self) -> None:
        self._clauses: dict[Levels, dict[Block, tuple[int, Levels, int]]] = defaultdict(dict)

    def add(self, block: Block) -> None:
        given, barred = _mask(block.given), _mask(block.barred)
        self._clauses[block.first][block] = given, block.second, barred
        self._clauses[block.second][block] = barred, block.first, given

    def remove(self, block: Block) -> None:
        del self._clauses[block.first][block], self._clauses[block.second][block]

    def implies(self, block: Block) -> bool:
        """Whether a row in the block would be left with no level of some column."""
        ends = (block.first, block.given), (block.second, block.barred)
        possible = {column: _mask(chosen & column.held) for column, chosen in ends}
        waiting = [*possible]
        while waiting:
            column = waiting.pop()
            for given, other, barred in self._clauses[column].values():
                if possible[column] & ~given:
                    continue
                if other not in possible:
                    possible[other] = _mask(other.held)
                if possible[other] & barred:
                    possible[other] &= ~barred
                    if not possible[other]:
                        return True
                    waiting.append(other)
        return False


def _mask(chosen: Flags) -> int:
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")
