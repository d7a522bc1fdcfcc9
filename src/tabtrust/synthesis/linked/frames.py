"""From some people's drawn rows to tables that load and join: keys, numberings and lookups."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tabtrust.aggregates.linked_rows import positions_in
from tabtrust.arrays import Ints
from tabtrust.data.column import Column
from tabtrust.data.fresh_keys import FreshKey
from tabtrust.io.catalogue import ForeignKey
from tabtrust.parsing.rows import Rows
from tabtrust.synthesis.linked.drawing import Drawn
from tabtrust.synthesis.linked.history import TableModel
from tabtrust.synthesis.linked.model import LinkedModel
from tabtrust.synthesis.linked.shape import joined_key, natural_ranks

Cells = dict[str, pl.Series]


def frames_of(
    model: LinkedModel, drawn: Mapping[str, Drawn], earlier: Mapping[str, int], as_text: bool
) -> dict[str, pl.DataFrame]:
    """The private tables. Each has so many `earlier` rows, which its fresh keys follow."""
    linkage, made = model.linkage, dict[str, Cells]()
    for name, linked in linkage.tables.items():
        table, own = model.tables[name], drawn[name]
        made[name] = cells = _modelled_cells(table, own, earlier[name], as_text)
        lookups = zip(table.shape.lookups, linked.lookups, strict=True)
        # Of two keys that share a column, the longer may imply the shorter, so it is filled last.
        for label, key in sorted(lookups, key=lambda each: len(each[1].columns)):
            public = Rows(model.public[key.table])
            places = _lookup_places(
                table, own, label, joined_key(public, key.targets), earlier[name]
            )
            cells |= _referred_to(key, public.stored(as_text).to_dict(), places)
        for key, places in own.references.items():
            cells |= _referred_to(key, made[key.table], places)
        if link := linked.parent:
            parents, hoisted = own.above[link.table], model.tables[link.table].shape.hoisted
            cells |= _referred_to(link, made[link.table], parents)
            cells |= {each: made[link.table][each].gather(parents) for each in hoisted}
            if numbering := table.shape.numbering:
                cells[numbering.column] = numbering.cells(positions_in(parents), as_text)
            elif (order := table.shape.order) and not table.shape.is_timed:
                cells[order.name] = _sorted_within(cells[order.name], parents)
    return {
        name: pl.DataFrame(
            {each: made[name][each] for each in linkage.catalogue.tables[name].names}
        )
        for name in model.written
    }


def _modelled_cells(table: TableModel, own: Drawn, earlier: int, as_text: bool) -> Cells:
    spell, written = (
        Column.text if as_text else Column.typed,
        {*table.shape.stored, *table.shape.hoisted},
    )
    cells = {
        column.name: spell(column, own.codes[at], own.values[at])
        for at, column in enumerate(table.own.columns)
        if column.name in written
    }
    for name in {name for key in table.history.unique for name in key} if table.history else ():
        column, codes = table.own.columns[table.position[name]], own.codes[table.position[name]]
        if name in cells and column.is_text:
            # Siblings must differ here, also in the values that were too rare to be named.
            fresh = FreshKey(name, "text").cells(earlier, len(own), as_text)
            cells[name] = fresh.zip_with(pl.Series(codes == column.other), cells[name])
    return cells | {key.name: key.cells(earlier, len(own), as_text) for key in table.own.keys}


def _referred_to(key: ForeignKey, cells: Cells, places: Ints) -> Cells:
    """The key's own columns, for rows that refer to those `places`, or to none at -1."""
    at = pl.Series(places).set(pl.Series(places < 0), None)
    return {
        own: cells[target].gather(at) for own, target in zip(key.columns, key.targets, strict=True)
    }


def _lookup_places(table: TableModel, own: Drawn, name: str, keys: pl.Series, seed: int) -> Ints:
    """A key that was too rare to be named becomes any of the public table's that were not."""
    column, codes = table.own.columns[table.position[name]], own.codes[table.position[name]]
    known = np.flatnonzero(keys.is_not_null().to_numpy())
    cells = column.encode(keys.gather(known))
    order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells, minlength=column.size)
    # A real key that the public table lacks has no rows there.
    starts, sizes = np.where(sizes, sizes.cumsum() - sizes, 0), np.where(sizes, sizes, known.size)
    places = known[order[starts[codes] + np.random.default_rng(seed).integers(sizes[codes])]]
    return np.where(codes == column.missing, -1, places)


def _sorted_within(cells: pl.Series, parents: Ints) -> pl.Series:
    return cells.gather(np.lexsort([natural_ranks(cells.cast(pl.String)), parents]))
