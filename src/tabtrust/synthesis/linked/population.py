"""Drawing some people with all their rows, table by table."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.data.conditions import Condition
from tabtrust.data.linkage import Linkage
from tabtrust.graphical.conditional import ConditionalModel
from tabtrust.io.catalogue import ForeignKey
from tabtrust.synthesis.drawing import RowSampler
from tabtrust.synthesis.linked.drawing import Drawn, HistorySampler
from tabtrust.synthesis.linked.history import TableModel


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
                for key in self._linkage.tables[name].references if only is None else ():
                    drawn[name] = self._with_reference(name, key, drawn, rng)
        return drawn

    def _with_reference(
        self, name: str, key: ForeignKey, drawn: Mapping[str, Drawn], rng: np.random.Generator
    ) -> Drawn:
        """A further key leads to the row's own ancestor, or else to any row of the same person."""
        own, table = drawn[name], self._tables[name]
        places = own.above.get(key.table)
        if places is None:
            above = drawn[key.table].above
            shared = next(each for each in self._linkage.ancestors(name) if each in above)
            places = _any_of_the_same(own.above[shared], drawn[key.table].above[shared], rng)
        for flag in (flag for flag, columns in table.shape.flags.items() if columns == key.columns):
            at = table.position[flag]
            is_given = table.own.columns[at].typed(own.codes[at], own.values[at]).fill_null(False)
            places = np.where(is_given.to_numpy(), places, -1)
        own = replace(own, references={**own.references, key: places})
        return own if key.nullable else own.take(np.flatnonzero(places >= 0))


def _any_of_the_same(owners: Ints, others: Ints, rng: np.random.Generator) -> Ints:
    """For each of the `owners`, a place among the sorted `others` that has it, or -1."""
    first, last = (np.searchsorted(others, owners, side=side) for side in ("left", "right"))
    return np.where(last > first, first + rng.integers(np.maximum(last - first, 1)), -1)
