"""Whose each row of a database is, for work on the real rows that counts people."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.data.linkage import Linkage
from tabtrust.io.catalogue import Catalogue, Names
from tabtrust.io.linked import OpenDatabase
from tabtrust.parsing.rows import Rows


def private_linkage(catalogue: Catalogue, person: str, ignore: Sequence[str]) -> Linkage:
    """With every table that leads to no `person` taken to be public."""
    tables, private = catalogue.tables, {person}
    for _ in tables:
        private |= {
            name
            for name, each in tables.items()
            if any(key.table in private for key in each.foreign_keys)
        }
    public = [
        name for name, each in tables.items() if not (name in (*private, *ignore) or each.is_view)
    ]
    return Linkage.of(catalogue, person, (), public, ignore)


def rows_and_people(opened: OpenDatabase, linkage: Linkage) -> Iterator[tuple[str, Rows, Ints]]:
    """Each private table in memory, with a number for each row's person. Nobody's is left out."""
    read: dict[str, tuple[Rows, Ints]] = {}
    for name, table in linkage.tables.items():
        names = linkage.catalogue.tables[name].names
        rows = opened.source(name, names).read().only(names)
        persons = np.arange(len(rows))
        if key := table.parent:
            above, owners = read[key.table]
            parents = _keys(above, key.targets).with_columns(person=pl.Series(owners))
            on = parents.columns[:-1]
            joined = _keys(rows, key.columns).join(
                parents.unique(on), on, how="left", maintain_order="left"
            )
            persons = joined["person"].fill_null(-1).to_numpy()
            rows, persons = rows.take(np.flatnonzero(persons >= 0)), persons[persons >= 0]
        read[name] = rows, persons
        yield name, rows, persons


def _keys(rows: Rows, names: Names) -> pl.DataFrame:
    return pl.DataFrame({str(at): rows.texts(name) for at, name in enumerate(names)})
