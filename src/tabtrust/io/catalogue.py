"""What a database or a Data Package declares about its tables. All of it is public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tabtrust.errors import InputError, did_you_mean
from tabtrust.report.words import listed

Names = tuple[str, ...]
_MOST_DECIMALS = 12
"""That a schema can declare."""
_MOST_LISTED = 30
"""Tables in a message."""


@dataclass(frozen=True)
class CatalogueColumn:
    """`declared` is the type in the database's words, and `type` the Table Schema's name for it.

    That is "any" if the declared type does not settle how cells are read. A `required` column is
    NOT NULL, and its `values` are those of an enum type or a CHECK list.
    """

    name: str
    declared: str
    type: str = "any"
    required: bool = False
    values: tuple[str | int | float, ...] = ()
    decimals: int | None = None

    def field(self) -> dict[str, Any]:
        """As a field of a Table Schema."""
        kind = self.type
        are_texts = {isinstance(each, str) for each in self.values}
        lists = kind not in ("boolean", "date", "datetime") and (
            are_texts == {True} if kind == "string" else are_texts == {False}
        )
        if kind == "any" and are_texts == {True}:
            kind, lists = "string", True
        elif kind == "string" and not lists:
            # Numbers and dates are often kept as text, as every table loaded from a CSV file is.
            kind = "any"
        constraints: dict[str, Any] = {"enum": [*self.values]} if lists else {}
        # An empty text passes NOT NULL, and is a missing value.
        may_be_blank = kind == "any" or any(not str(each).strip() for each in self.values)
        if self.required and not may_be_blank:
            constraints["required"] = True
        field: dict[str, Any] = {"name": self.name, "type": kind, "constraints": constraints}
        if kind == "number" and self.decimals is not None and 0 <= self.decimals <= _MOST_DECIMALS:
            field["decimals"] = self.decimals
        return field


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
