"""Setting up any private job from the header and the settings, before a row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabtrust.data.schema import Schema, ignored_columns, load_schema
from tabtrust.errors import InputError, require_column
from tabtrust.files import FilePath, paths_among
from tabtrust.io.layout import Layout
from tabtrust.io.reading import open_table
from tabtrust.io.source import Source
from tabtrust.privacy.budget import Budget, check_guarantee
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.discovery.allocation import undeclared_columns
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.privacy.views import RawView


@dataclass(frozen=True)
class PrivateJob:
    """A table, what is public about it, and its curator. No output may replace the `inputs`.

    Nothing is published of the `ignored` columns.
    """

    source: Source
    schema: Schema
    curator: Curator
    inputs: tuple[Path, ...]
    ignored: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that are not ignored."""
        return tuple(name for name in self.source.names if name not in self.ignored)

    @property
    def budget(self) -> Budget:
        """What may still be spent, and on which unit of privacy."""
        return self.curator.budget

    def view(self) -> RawView:
        """Hand the rows to the curator. From here on, privacy is spent."""
        # An ignored identifier still shows which rows are one person's.
        unread = {*self.ignored} - {*self.schema.keys}
        read = [name for name in self.source.names if name not in unread]
        return self.curator.view(self.source.parts(read), self.schema)

    def require_published(self, name: str, asked_by: str) -> int:
        """The position among `names` of a column that an option gives a role to."""
        if name in self.ignored:
            raise InputError(
                f"{asked_by} names {name!r}, which --ignore leaves out. Take it out of one of them."
            )
        position = require_column(name, self.names, asked_by)
        self.schema.require_published(name, asked_by)
        return position


def private_job(
    data: Any,
    *,
    epsilon: float,
    delta: float,
    unit: PrivacyUnit,
    schema: FilePath | Mapping[str, Any] | None,
    ledger: FilePath | Ledger | None,
    layout: Layout | None,
    named: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
) -> PrivateJob:
    """Check the settings that all private jobs share. Only the header is read.

    The job will publish values of the `named` columns, or else of all that it is not to `ignore`.
    A part of delta is set aside for discovering them, unless the schema declares them all.
    """
    check_guarantee(epsilon, delta)
    source = open_table(data, layout)
    book = ledger if ledger is None or isinstance(ledger, Ledger) else Ledger(ledger)
    ignored = ignored_columns(ignore, source.names)
    declared = load_schema(source.schema(schema), source.names, unit.person).without(ignored)
    kept = [name for name in source.names if name not in ignored]
    undeclared = undeclared_columns(kept if named is None else named, declared)
    curator = Curator(Budget(epsilon, delta, bool(undeclared), unit), book)
    inputs = paths_among(data, schema, book and book.path)
    return PrivateJob(source, declared, curator, inputs, ignored)
