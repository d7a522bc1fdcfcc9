"""What a database or a Data Package declares about its tables. All of it is public."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tabtrust.errors import InputError, did_you_mean
from tabtrust.report.words import listed

Names = tuple[str, ...]
EXACT_DIGITS = 15
"""A float holds every decimal numeral of this length."""
_MOST_DECIMALS = 12
"""That a schema can declare."""
_MOST_LISTED = 30
"""Tables in a message."""


@dataclass(frozen=True)
class CatalogueColumn:
    """`declared` is the type in the database's words, and `type` the Table Schema's name for it.

    That is "any" if the declared type does not settle how cells are read. A `required` column is
    NOT NULL, and its `values` are those of an enum type or a CHECK list. A `wide` one may hold
    whole numbers of 16 digits or more.
    """

    name: str
    declared: str
    type: str = "any"
    required: bool = False
    values: tuple[str | int | float, ...] = ()
    decimals: int | None = None
    wide: bool = False

    def field(self) -> dict[str, Any]:
        """As a field of a Table Schema."""
        listing = self._listing()
        field: dict[str, Any] = {"name": self.name, "type": self.type, "constraints": {}}
        if listing:
            field["constraints"]["enum"] = listing
            field["type"] = "string" if isinstance(listing[0], str) else self.type
        elif self.type == "string" or self.wide:
            # Text often holds numbers or dates, and a declared number would lose a long code.
            field["type"] = "any"
        # An empty text passes NOT NULL, and is a missing value.
        is_free_text = self.type in ("string", "any") and not listing
        if self.required and not is_free_text and all(str(each).strip() for each in listing):
            field["constraints"]["required"] = True
        if field["type"] == "number" and self.decimals in range(_MOST_DECIMALS + 1):
            field["decimals"] = self.decimals
        return field

    def _listing(self) -> list[str | int | float]:
        """The `values`, if a schema can list them for this type."""
        texts = all(isinstance(each, str) for each in self.values)
        numbers = all(
            isinstance(each, int | float) and abs(each) < 10**EXACT_DIGITS for each in self.values
        )
        fits = {"string": texts, "integer": numbers, "number": numbers, "any": texts or numbers}
        return [*self.values] if fits.get(self.type) else []


@dataclass(frozen=True)
class ForeignKey:
    """The `columns` refer to the `targets` in the `table`. If `nullable`, they may be empty."""

    columns: Names
    table: str
    targets: Names
    nullable: bool = True


@dataclass(frozen=True)
class CatalogueTable:
    """One table or view, with its columns in their order."""

    name: str
    columns: tuple[CatalogueColumn, ...]
    primary_key: Names = ()
    unique_keys: tuple[Names, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    is_view: bool = False

    @property
    def names(self) -> Names:
        """Those of its columns."""
        return tuple(column.name for column in self.columns)

    def without(self, names: Collection[str]) -> "CatalogueTable":
        """Without some columns, and without any key that needs one of them."""
        kept = {*self.names} - {*names}
        return replace(
            self,
            columns=tuple(column for column in self.columns if column.name in kept),
            primary_key=self.primary_key if kept.issuperset(self.primary_key) else (),
            unique_keys=tuple(filter(kept.issuperset, self.unique_keys)),
            foreign_keys=tuple(key for key in self.foreign_keys if kept.issuperset(key.columns)),
        )

    def schema(self) -> dict[str, Any]:
        """As a Table Schema."""
        links = [
            {
                "fields": [*key.columns],
                "reference": {
                    "resource": "" if key.table == self.name else key.table,
                    "fields": [*key.targets],
                },
            }
            for key in self.foreign_keys
        ]
        return {
            "fields": [column.field() for column in self.columns],
            "primaryKey": [*self.primary_key],
            "uniqueKeys": [[*key] for key in self.unique_keys],
            "foreignKeys": links,
        }


@dataclass(frozen=True)
class Catalogue:
    """The names, types, keys and constraints of a database or a Data Package.

    Attributes:
        tables: By name. Each has `columns`, a `primary_key`, `unique_keys`, `foreign_keys` and a
            `schema()`.
    """

    tables: Mapping[str, CatalogueTable]


def is_wide(declared: str) -> bool:
    """Whether a standard SQL type holds whole numbers that a float would round."""
    found = re.fullmatch(
        r"(?i)U?BIGINT|(?:NUMERIC|DECIMAL) *(?:\( *([0-9]+)(?:, *0)? *\))?", declared
    )
    return found is not None and (found[1] is None or int(found[1]) > EXACT_DIGITS)


def links_of(
    columns: Sequence[CatalogueColumn], links: Sequence[tuple[Sequence[str], str, Sequence[str]]]
) -> tuple[ForeignKey, ...]:
    """The foreign keys of a table with these `columns`, from their columns, tables and targets."""
    required = {column.name for column in columns if column.required}
    return tuple(
        ForeignKey((*own,), table, (*targets,), not required.issuperset(own))
        for own, table, targets in links
    )


def chosen_table(place: str, asked: str, names: Sequence[str]) -> str:
    """The table that is `asked` for, or else the only one."""
    if asked in names or (not asked and len(names) == 1):
        return asked or names[0]
    if not names:
        raise InputError(f"{place} has no tables. Check that it is the one that you mean.")
    known = listed([*map(repr, names)], _MOST_LISTED)
    if not asked:
        example = f"{place}#{names[0]}"
        raise InputError(f"{place} has the tables {known}. Name one, as in {example!r}.")
    advice = did_you_mean(asked, names) or f"It has {known}."
    raise InputError(f"{place} has no table {asked!r}. {advice}")
