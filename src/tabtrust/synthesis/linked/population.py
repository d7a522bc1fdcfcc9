"""Drawing some people with all their rows, table by table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabtrust.aggregates.linked_rows import positions_in
from tabtrust.arrays import Flags, Ints
from tabtrust.data.conditions import Condition
from tabtrust.data.linkage import Linkage
from tabtrust.graphical.conditional import ConditionalModel
from tabtrust.io.catalogue import ForeignKey, Names
from tabtrust.synthesis.drawing import RowSampler
from tabtrust.synthesis.linked.drawing import HistorySampler
from tabtrust.synthesis.linked.drawn import Drawn, key_hashes
from tabtrust.synthesis.linked.history import TableModel
from tabtrust.synthesis.linked.keys import holds_parent, references_in, unique_keys


class PopulationSampler:
    """For those of the `linkage`'s tables that have models. People meet the `where` conditions."""

    def __init__(
        self, linkage: Linkage, tables: Mapping[str, TableModel], where: tuple[Condition, ...] = ()
    ):
        self._linkage, self._tables = linkage, tables
        self._people = RowSampler(tables[linkage.person].own, where)
        self.histories = {
            name: HistorySampler(tables, name, linkage.ancestors(name)[0])
            for name in tables
            if name != linkage.person
        }
        self._models = {
            name: ConditionalModel(
                self.histories[name].context.order(history.drawn), history.factors
            )
            for name, table in tables.items()
            if (history := table.history)
        }

    def draw(
        self,
        people: int,
        rng: np.random.Generator,
        only: Collection[str] | None = None,
        total: int = 0,
    ) -> dict[str, Drawn]:
        """Their rows in all tables, or in `only` some. They are a part of a `total` of people."""
        drawn = {self._linkage.person: Drawn(*self._people.rows(people, rng, max(total, people)))}
        for name, sampler in self.histories.items():
            if only is None or name in only:
                drawn[name] = sampler.draw(self._models[name], drawn, rng)
                if only is None:
                    drawn[name] = self._with_references(name, drawn, rng)
        return drawn

    def _with_references(
        self, name: str, drawn: Mapping[str, Drawn], rng: np.random.Generator
    ) -> Drawn:
        """A row is left out if a key that it needs has nothing to lead to, or repeats another's."""
        linkage, own, table = self._linkage, drawn[name], self._tables[name]
        fresh = {each.name for each in table.own.keys}
        unique = {
            key: held
            for key in unique_keys(linkage, name)
            if (held := references_in(linkage, name, key)) and fresh.isdisjoint(key)
        }
        for key in linkage.tables[name].references:
            in_turn = any(key in held for held in unique.values())
            places = self._places(name, key, {**drawn, name: own}, in_turn, rng)
            own = replace(own, references={**own.references, key: places})
            own = own if key.nullable else own.take(np.flatnonzero(places >= 0))
        for columns, held in unique.items():
            own = own.take(np.flatnonzero(~self._repeats(name, columns, held, own)))
        return own

    def _places(
        self,
        name: str,
        key: ForeignKey,
        drawn: Mapping[str, Drawn],
        in_turn: bool,
        rng: np.random.Generator,
    ) -> Ints:
        """A further key leads to an ancestor beyond the parent, or to any row of that person."""
        own, table, ancestors = drawn[name], self._tables[name], self._linkage.ancestors(name)
        is_given = np.ones(len(own), dtype=bool)
        for flag in (flag for flag, columns in table.shape.flags.items() if columns == key.columns):
            at = table.position[flag]
            cells = table.own.columns[at].typed(own.codes[at], own.values[at])
            is_given = cells.fill_null(False).to_numpy()
        if key.table in (*ancestors[1:], self._linkage.person):
            return np.where(is_given, own.above[key.table], -1)
        above, places = drawn[key.table].above, np.full(len(own), -1)
        shared = next(each for each in ancestors if each in above)
        places[is_given] = _of_the_same(own.above[shared][is_given], above[shared], in_turn, rng)
        return places

    def _repeats(self, name: str, key: Names, held: Sequence[ForeignKey], own: Drawn) -> Flags:
        """The rows that have an earlier one's `key`. One with an empty part repeats none."""
        linkage, table = self._linkage, self._tables[name]
        places = [own.references[each] for each in held]
        if holds_parent(linkage, name, key):
            places.append(own.above[linkage.ancestors(name)[0]])
        rest = [table.position[each] for each in table.shape.modelled_as(key)]
        columns = [table.own.columns[at] for at in rest]
        hashes = key_hashes(columns, own.codes[rest], own.values[rest])
        cells = np.vstack([*places, hashes.view(np.int64)])
        repeats: Flags = np.min(places, axis=0) >= 0
        for column, codes in zip(columns, own.codes[rest], strict=True):
            repeats &= codes != column.missing
        repeats[np.unique(cells, axis=1, return_index=True)[1]] = False
        return repeats


def _of_the_same(owners: Ints, others: Ints, in_turn: bool, rng: np.random.Generator) -> Ints:
    """For each of the sorted `owners`, a place among the sorted `others` that has it, or -1.

    Taken `in_turn`, from a random start, none comes twice until all have come.
    """
    first, last = (np.searchsorted(others, owners, side=side) for side in ("left", "right"))
    sizes = np.maximum(last - first, 1)
    picks = rng.integers(sizes)
    if in_turn:
        earlier = positions_in(owners)
        picks = (picks[np.arange(owners.size) - earlier] + earlier) % sizes
    return np.where(last > first, first + picks, -1)
