"""A database in two parts, with all the rows of each person in one of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Ints
from tabtrust.data.coding import require_portable
from tabtrust.data.linkage import Linkage
from tabtrust.errors import InputError
from tabtrust.evaluation.linked.database import DatabaseRows, files_of
from tabtrust.evaluation.linked.keys import EMPTY, followed
from tabtrust.files import FilePath, Writers, check_outputs
from tabtrust.io.frames import rows_where
from tabtrust.io.linked import (
    LinkedFrames,
    OpenDatabase,
    check_tables_output,
    database_output,
    tables_writers,
)
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import Finding, Table
from tabtrust.report.words import counted


@dataclass(frozen=True, eq=False)
class DatabaseSides:
    """The rows of each private table that are for `training`, and those that are `held` out.

    Orphans are in neither. `frames` are the user's own tables, if they were in memory.
    """

    database: DatabaseRows
    training: Mapping[str, Flags]
    held: Mapping[str, Flags]
    frames: Mapping[str, Any]
    formats: Mapping[str, str]
    protected: tuple[Path, ...]

    @classmethod
    def of(
        cls, data: Any, opened: OpenDatabase, linkage: Linkage, coins: Callable[[int], Flags]
    ) -> "DatabaseSides":
        """`coins` says of each of so many people whether they are held out."""
        tables = linkage.catalogue.tables
        rows = {
            name: opened.source(name, own.names).read().only(own.names)
            for name, own in tables.items()
        }
        owners, people = _owners(database := DatabaseRows(linkage, rows))
        is_held = coins(people).astype(np.int64)
        sides = {name: followed(is_held, own) for name, own in owners.items()}
        training, held = ({name: own == side for name, own in sides.items()} for side in (0, 1))
        frames = data if isinstance(data, Mapping) and not linkage.ignored else {}
        return cls(database, training, held, frames, opened.formats, files_of(data, opened))

    def side(self, is_holdout: bool) -> LinkedFrames:
        """Every table of one part."""
        found = {}
        for name, rows in self.database.rows.items():
            table = self.frames[name] if self.frames else copied_cells(rows, False)
            table = table.collect() if isinstance(table, pl.LazyFrame) else table
            found[name] = rows_where(table, self._chosen(name, is_holdout))
        return LinkedFrames(found, self.database.linkage.catalogue)

    def writers(self, train: FilePath, holdout: FilePath, may_replace: bool) -> Writers:
        """Those of both parts, with the keys and constraints of the whole."""
        catalogue = self.database.linkage.catalogue
        outputs = [database_output(each, may_replace) for each in (train, holdout)]
        check_outputs(outputs)

        def batches(name: str, is_holdout: bool, as_text: bool) -> Iterator[pl.DataFrame]:
            cells = copied_cells(self.database.rows[name], as_text)
            yield cells.filter(self._chosen(name, is_holdout))

        found: dict[Any, Any] = {}
        for output, is_holdout in zip(outputs, (False, True), strict=True):
            check_tables_output(output, catalogue, self.formats, self.protected)
            frames = {name: partial(batches, name, is_holdout) for name in catalogue.tables}
            found |= tables_writers(output, catalogue, frames, self.formats, confidential=True)
        return found

    def sizes(self) -> dict[str, Any]:
        """The people of each part, and the rows of each table."""
        tables = {
            name: {
                "train_rows": int(self._chosen(name, False).sum()),
                "holdout_rows": int(self._chosen(name, True).sum()),
                "left_out": int((~self._chosen(name, False) & ~self._chosen(name, True)).sum()),
                "public": name not in self.held,
            }
            for name in self.database.rows
        }
        people = tables[self.database.linkage.person]
        return {key: people[key] for key in ("train_rows", "holdout_rows")} | {"tables": tables}

    def notes(self) -> Iterator[Finding | Table]:
        """For the report."""
        tables = self.sizes()["tables"]
        rows = [
            [
                name + " (public)" * own["public"],
                f"{own['train_rows']:,}",
                f"{own['holdout_rows']:,}",
            ]
            for name, own in tables.items()
        ]
        yield Table(["table", "train", "holdout"], rows, (1, 2))
        for name, own in tables.items():
            if own["left_out"]:
                rest = "a key leads to no row, which neither part could be loaded with."
                yield Finding(
                    f"In {counted(own['left_out'], 'row')} of {name}, {rest}", True, "Left out."
                )

    def _chosen(self, name: str, is_holdout: bool) -> Flags:
        everyone = np.ones(len(self.database.rows[name]), dtype=bool)
        return (self.held if is_holdout else self.training).get(name, everyone)


def copied_cells(rows: Rows, as_text: bool) -> pl.DataFrame:
    """The cells as they came, unless they would mean something else outside a text file."""
    frame = rows.stored(as_text)
    if not as_text:
        require_portable(replace(rows, conventions=rows.conventions.settled_by(frame)))
    return frame


def _owners(database: DatabaseRows) -> tuple[dict[str, Ints], int]:
    """Whose each row is, and how many people there are. A row that refers to nobody is one more."""
    owners: dict[str, Ints] = {}
    people = 0
    for name, table in database.linkage.tables.items():
        own = np.full(len(database.rows[name]), EMPTY)
        is_orphan = np.zeros(len(own), dtype=bool)
        for key in filter(None, (table.parent, *table.references)):
            targets = database.targets[name, key]
            other = followed(owners[key.table], targets)
            if ((own >= 0) & (other >= 0) & (own != other)).any():
                raise InputError(
                    f"Some rows of {name!r} belong to two people, who might not be on one side. "
                    f"Leave out one of its keys, as with --ignore {name + '.' + key.columns[0]!r}."
                )
            own, is_orphan = np.maximum(own, other), is_orphan | ((other < 0) & (targets != EMPTY))
        alone = np.flatnonzero((own < 0) & ~is_orphan)
        own[alone], own[is_orphan] = people + np.arange(len(alone)), EMPTY
        owners[name], people = own, people + len(alone)
    return owners, people
