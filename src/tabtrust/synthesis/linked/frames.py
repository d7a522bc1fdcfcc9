"""From some people's drawn rows to tables that load and join: keys, numberings and lookups."""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from tabtrust.aggregates.linked_rows import positions_in
from tabtrust.arrays import Flags, Ints
from tabtrust.data.column import Column
from tabtrust.data.fresh_keys import FreshKey
from tabtrust.data.linkage import Linkage
from tabtrust.io.catalogue import ForeignKey
from tabtrust.parsing.rows import Rows
from tabtrust.synthesis.linked.drawn import Drawn
from tabtrust.synthesis.linked.history import TableModel
from tabtrust.synthesis.linked.shape import joined_key, natural_ranks, taken

Cells = dict[str, pl.Series]
_MAX_PICKS = 100
"""Enough for siblings that have half of a public table's keys between them. Set by hand."""


def frames_of(
    linkage: Linkage,
    tables: Mapping[str, TableModel],
    public: Mapping[str, pl.DataFrame],
    drawn: Mapping[str, Drawn],
    earlier: Mapping[str, int],
    as_text: bool,
) -> dict[str, pl.DataFrame]:
    """The private tables. Each has so many `earlier` rows, which its fresh keys follow."""
    made = dict[str, Cells]()
    for name, linked in linkage.tables.items():
        table, own = tables[name], drawn[name]
        required = {each.name for each in linkage.catalogue.tables[name].columns if each.required}
        made[name] = cells = _modelled_cells(table, own, required, earlier[name], as_text)
        parents = own.above[linked.parent.table] if linked.parent else np.arange(len(own))
        lookups = zip(table.shape.lookups, linked.lookups, strict=True)
        # Of two keys that share a column, the longer may imply the shorter, so it is filled last.
        for label, key in sorted(lookups, key=lambda each: len(each[1].columns)):
            rows = Rows(public[key.table])
            keys = joined_key(rows, key.targets)
            places = _lookup_places(table, own, label, keys, parents, earlier[name])
            cells |= _referred_to(key, rows.stored(as_text).to_dict(), places)
        for key, places in own.references.items():
            cells |= _referred_to(key, made[key.table], places)
        if link := linked.parent:
            hoisted = tables[link.table].shape.hoisted
            cells |= _referred_to(link, made[link.table], parents)
            cells |= {each: taken(made[link.table][each], parents) for each in hoisted}
            if numbering := table.shape.numbering:
                cells[numbering.column] = numbering.cells(positions_in(parents), as_text)
            elif (order := table.shape.order) and not table.shape.is_timed:
                cells[order.name] = _sorted_within(cells[order.name], parents)
    return {
        name: pl.DataFrame(
            {each: made[name][each] for each in linkage.catalogue.tables[name].names}
        )
        for name in made
    }


def _modelled_cells(
    table: TableModel, own: Drawn, required: Collection[str], earlier: int, as_text: bool
) -> Cells:
    spell, written = (
        Column.text if as_text else Column.typed,
        {*table.shape.stored, *table.shape.hoisted},
    )
    cells = {
        column.name: spell(column, own.codes[at], own.values[at])
        for at, column in enumerate(table.own.columns)
        if column.name in written
    }
    for name in _in_sibling_keys(table):
        column, codes = table.own.columns[table.position[name]], own.codes[table.position[name]]
        if name in cells and column.is_text:
            # Siblings must differ here, also in the values that were too rare to be named.
            fresh = FreshKey(name, "text").cells(earlier, len(own), as_text)
            is_unnamed = (codes == column.other) | (codes == column.missing) & (name in required)
            cells[name] = fresh.zip_with(pl.Series(is_unnamed), cells[name])
    return cells | {key.name: key.cells(earlier, len(own), as_text) for key in table.own.keys}


def _referred_to(key: ForeignKey, cells: Cells, places: Ints) -> Cells:
    """The key's own columns, for rows that refer to those `places`, or to none at -1."""
    pairs = zip(key.columns, key.targets, strict=True)
    return {own: taken(cells[target], places) for own, target in pairs}


def _in_sibling_keys(table: TableModel) -> set[str]:
    return {name for key in table.history.unique for name in key} if table.history else set()


def _lookup_places(
    table: TableModel, own: Drawn, name: str, keys: pl.Series, parents: Ints, seed: int
) -> Ints:
    """A key that was too rare to be named becomes any of the public table's that were not."""
    column, codes = table.own.columns[table.position[name]], own.codes[table.position[name]]
    known = np.flatnonzero(keys.is_not_null().to_numpy())
    cells = column.encode(keys.gather(known))
    order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells, minlength=column.size)
    # A real key that the public table lacks has no rows there.
    starts, sizes = np.where(sizes, sizes.cumsum() - sizes, 0), np.where(sizes, sizes, known.size)
    rng = np.random.default_rng(seed)
    picks = order[starts[codes] + rng.integers(sizes[codes])]
    if name in _in_sibling_keys(table):
        rows = np.flatnonzero(codes != column.missing)
        picks[rows] = _apart(picks[rows], known.size, parents[rows], sizes[codes[rows]] > 1, rng)
    return np.where(codes == column.missing, -1, known[picks])


def _apart(
    picks: Ints, options: int, parents: Ints, is_free: Flags, rng: np.random.Generator
) -> Ints:
    """A pick that `is_free`, and that a sibling has too, is made again among all the `options`."""
    rows = np.argsort(is_free, kind="stable")
    for _ in range(_MAX_PICKS):
        is_first = pl.Series((parents * options + picks)[rows]).is_first_distinct().to_numpy()
        if not (taken := rows[is_free[rows] & ~is_first]).size:
            break
        picks[taken] = rng.integers(options, size=taken.size)
    return picks


def _sorted_within(cells: pl.Series, parents: Ints) -> pl.Series:
    return taken(cells, np.lexsort([natural_ranks(cells.alias("").cast(pl.String)), parents]))
