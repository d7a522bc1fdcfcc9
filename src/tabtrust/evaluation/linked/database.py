"""The rows of a whole database, and whose each of them is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.addresses import input_address
from tabtrust.arrays import Ints
from tabtrust.data.linkage import Linkage
from tabtrust.errors import InputError, column_names
from tabtrust.evaluation.linked.keys import followed, targets_of
from tabtrust.files import paths_among
from tabtrust.io.catalogue import Catalogue, ForeignKey
from tabtrust.io.linked import OpenDatabase
from tabtrust.parsing.rows import Rows

_FEWEST_PEOPLE = 50
"""A shorter table at the root is more likely one of clinics or regions. Set by hand."""
_NAME_IT = (
    "Name the table that has one row for each person in --person, and any that are about no "
    "person in --public."
)


@dataclass(frozen=True, eq=False)
class DatabaseRows:
    """The `rows` of each table of a `linkage`."""

    linkage: Linkage
    rows: Mapping[str, Rows]

    @cached_property
    def targets(self) -> dict[tuple[str, ForeignKey], Ints]:
        """For each foreign key of a private table, the rows that it leads to."""
        return {
            (name, key): targets_of(self.rows[name], key, self.rows[key.table])
            for name in self.linkage.tables
            for key in self.linkage.catalogue.tables[name].foreign_keys
        }

    @cached_property
    def owners(self) -> dict[str, Ints]:
        """Each row's row in the person table, which is negative if its parents lead to none."""
        found: dict[str, Ints] = {}
        for name, table in self.linkage.tables.items():
            found[name] = (
                followed(found[table.parent.table], self.targets[name, table.parent])
                if table.parent
                else np.arange(len(self.rows[name]))
            )
        return found


def files_of(data: Any, opened: OpenDatabase) -> tuple[Path, ...]:
    """Those that no output may replace."""
    whole = paths_among(input_address(data))
    return (*whole, *(each.parent / own for each in whole for own in opened.formats.values()))


def require_no_database_options(**given: Any) -> None:
    """For a job on one table."""
    for name in (name for name, value in given.items() if value):
        raise InputError(f"--{name} is for a whole database, and this is one table. Leave it out.")


def root_of(catalogue: Catalogue, public: Sequence[str], ignore: Sequence[str]) -> str:
    """The one private table that refers to no other, which must then be that of the people."""
    apart = {*column_names(public, "--public"), *column_names(ignore, "--ignore")}
    roots = [
        name
        for name, table in catalogue.tables.items()
        if name not in apart
        and not table.is_view
        and all(key.table in {*apart, name} for key in table.foreign_keys)
    ]
    if len(roots) != 1:
        raise InputError(f"The keys do not show which table holds the people. {_NAME_IT}")
    return roots[0]


def require_likely_people(name: str, rows: Rows) -> None:
    """With clinics taken for people, every difference would pass for chance."""
    if len(rows) < _FEWEST_PEOPLE:
        raise InputError(
            f"All keys lead to {name!r}, which is too short to be taken for the people. {_NAME_IT}"
        )


def key_columns(linkage: Linkage, name: str) -> set[str]:
    """Those of a private table that only name its rows, or tie them to other private ones."""
    table, declared = linkage.tables[name], linkage.catalogue.tables
    keys = {*declared[name].primary_key} if len(declared[name].primary_key) == 1 else set()
    keys -= {column for key in table.lookups for column in key.columns}
    for other in linkage.tables.values():
        for key in filter(None, (other.parent, *other.references)):
            keys |= {*key.columns * (other.name == name), *key.targets * (key.table == name)}
    return keys - {table.order}
