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
from tabtrust.parsing.notation import Numbers
from tabtrust.parsing.rows import Rows
from tabtrust.synthesis.linked.drawn import Drawn
from tabtrust.synthesis.linked.history import TableModel
from tabtrust.synthesis.linked.keys import unique_keys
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
    made, sequences = dict[str, Cells](), dict[str, Ints]()
    for number, (name, linked) in enumerate(linkage.tables.items()):
        table, own = tables[name], drawn[name]
        declared = linkage.catalogue.tables[name]
        required = {*declared.primary_key, *(col.name for col in declared.columns if col.required)}
        rng = np.random.default_rng([number, earlier[name]])
        made[name] = cells = _modelled_cells(table, own, required, earlier[name], as_text)
        parents = own.above[linked.parent.table] if linked.parent else np.arange(len(own))
        lookups = zip(table.shape.lookups, linked.lookups, strict=True)
        # Of two keys that share a column, the longer may imply the shorter, so it is filled last.
        for label, key in sorted(lookups, key=lambda each: len(each[1].columns)):
            rows = Rows(public[key.table])
            keys = joined_key(rows, key.targets)
            places = _lookup_places(table, own, label, keys, parents, rng)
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
                sequence = _in_natural_order(cells[order.name], parents)
                if _is_tied(linkage, name, table, order.name):
                    sequences[name] = sequence
                else:
                    cells[order.name] = taken(cells[order.name], sequence)
    frames = {
        name: pl.DataFrame({each: own[each] for each in linkage.catalogue.tables[name].names})
        for name, own in made.items()
    }
    return frames | {name: frames[name][rows] for name, rows in sequences.items()}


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
        if name not in cells or not (column.is_text or _is_valueless(column)):
            continue
        # Siblings must differ here, also in the values that were too rare to be named.
        is_unnamed = np.isin(codes, [column.other, *[column.missing] * (name in required)])
        is_number = not column.is_text and isinstance(column.notation, Numbers)
        fresh = FreshKey(name, "integer" if is_number else "text").cells(earlier, len(own), as_text)
        cells[name] = fresh.zip_with(pl.Series(is_unnamed), cells[name].cast(fresh.dtype))
    return cells | {key.name: key.ascending(earlier, len(own), as_text) for key in table.own.keys}


def _is_valueless(column: Column) -> bool:
    """Of numbers or dates, of which too few were seen to show any range."""
    return not (column.ranges or column.labels)


def _referred_to(key: ForeignKey, cells: Cells, places: Ints) -> Cells:
    """The key's own columns, for rows that refer to those `places`, or to none at -1."""
    pairs = zip(key.columns, key.targets, strict=True)
    return {own: taken(cells[target], places) for own, target in pairs}


def _in_sibling_keys(table: TableModel) -> set[str]:
    return {name for key in table.history.unique for name in key} if table.history else set()


def _lookup_places(
    table: TableModel,
    own: Drawn,
    name: str,
    keys: pl.Series,
    parents: Ints,
    rng: np.random.Generator,
) -> Ints:
    """A key that was too rare to be named becomes any of the public table's that were not."""
    column, codes = table.own.columns[table.position[name]], own.codes[table.position[name]]
    known = np.flatnonzero(keys.is_not_null().to_numpy())
    cells = column.encode(keys.gather(known))
    order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells, minlength=column.size)
    # A real key that the public table lacks has no rows there.
    starts, sizes = np.where(sizes, sizes.cumsum() - sizes, 0), np.where(sizes, sizes, known.size)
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


def _in_natural_order(cells: pl.Series, parents: Ints) -> Ints:
    return np.lexsort([natural_ranks(cells.alias("").cast(pl.String)), parents])


def _is_tied(linkage: Linkage, name: str, table: TableModel, order: str) -> bool:
    """Whether a key or a rule binds the `order` to the rest of its row, which must move with it."""
    link = linkage.tables[name].parent
    own = ({*key} - {*(link.columns if link else ())} for key in unique_keys(linkage, name))
    ruled = ({*rule.names} for rule in table.own.rules)
    return any(names > {order} for names in (*own, *ruled))
