"""Setting up any private job from the header and the settings, before a row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabtrust.data.schema import Schema, load_schema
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
    """A table, what is public about it, and its curator. No output may replace the `inputs`."""

    source: Source
    schema: Schema
    curator: Curator
    inputs: tuple[Path, ...]

    @property
    def budget(self) -> Budget:
        """What may still be spent, and on which unit of privacy."""
        return self.curator.budget

    def view(self) -> RawView:
        """Hand the rows to the curator. From here on, privacy is spent."""
        return self.curator.view(self.source.parts(), self.schema)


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
) -> PrivateJob:
    """Check the settings that all private jobs share. Only the header is read.

    The job will publish values of the `named` columns, or else of all. A part of delta is set
    aside for discovering them, unless the schema declares them all.
    """
    check_guarantee(epsilon, delta)
    source = open_table(data, layout)
    book = ledger if ledger is None or isinstance(ledger, Ledger) else Ledger(ledger)
    declared = load_schema(schema, source.names, unit.person)
    undeclared = undeclared_columns(source.names if named is None else named, declared)
    curator = Curator(Budget(epsilon, delta, bool(undeclared), unit), book)
    return PrivateJob(source, declared, curator, paths_among(data, schema, book and book.path))
