"""What a database or a Data Package declares about its tables. All of it is public."""

import re
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from tabtrust.errors import InputError, did_you_mean
from tabtrust.io.declared_types import is_as_declared
from tabtrust.io.layout import DELIMITERS
from tabtrust.report.words import listed

Names = tuple[str, ...]
Value = str | int | float
EXACT_DIGITS = 15
"""A float holds every decimal numeral of this length."""
_MOST_DECIMALS = 12
"""That a schema can declare."""
_MOST_LISTED = 30
"""Tables in a message."""
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MOMENT = re.compile(rf"({_DAY})(?:[ T]([0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}))?")


@dataclass(frozen=True)
class CatalogueColumn:
    """`declared` is the type in the database's words, and `type` the Table Schema's name for it.

    That is "any" if the declared type does not settle how cells are read. A `required` column is
    NOT NULL, and its `values` are those of an enum type or a CHECK list. A `wide` one may hold
    whole numbers of 16 digits or more. An exclusive bound is not itself allowed. `given` is the
    whole field, if a Table Schema declared the column.
    """

    name: str
    declared: str
    type: str = "any"
    required: bool = False
    values: tuple[Value, ...] = ()
    decimals: int | None = None
    wide: bool = False
    minimum: Value | None = None
    maximum: Value | None = None
    exclusive_minimum: bool = False
    exclusive_maximum: bool = False
    given: Mapping[str, Any] | None = field(default=None, hash=False)

    @property
    def bounds(self) -> dict[str, Value]:
        """By a Table Schema's names for them."""
        ends = {
            "exclusiveMinimum" if self.exclusive_minimum else "minimum": self.minimum,
            "exclusiveMaximum" if self.exclusive_maximum else "maximum": self.maximum,
        }
        return {key: end for key, end in ends.items() if end is not None}

    @property
    def is_moment(self) -> bool:
        """Whether the database declares it a date or a time."""
        return self.declared.upper().startswith(("DATE", "TIME"))

    def field(self) -> dict[str, Any]:
        """As a field of a Table Schema."""
        if self.given is not None:
            given = deepcopy(dict(self.given))
            if self.required:
                given["constraints"] = {**given.get("constraints", {}), "required": True}
            return given
        listing, (kind, limits) = self._listing(), self._limits()
        if listing:
            limits["enum"] = listing
            kind = "string" if isinstance(listing[0], str) else kind
        elif kind == "string" or (self.wide and not limits):
            # Text often holds numbers or dates, and a declared number would lose a long code.
            kind = "any"
        # An empty text passes NOT NULL, and is a missing value.
        is_free_text = self.type in ("string", "any") and not (listing or self.is_moment)
        if self.required and not is_free_text and all(str(each).strip() for each in listing):
            limits["required"] = True
        entry: dict[str, Any] = {"name": self.name, "type": kind, "constraints": limits}
        if kind == "number" and self.decimals in range(_MOST_DECIMALS + 1):
            entry["decimals"] = self.decimals
        return entry

    def _listing(self) -> list[Value]:
        """The `values`, if a schema can list them for this type."""
        texts = all(isinstance(each, str) for each in self.values)
        numbers = all(map(_is_exact, self.values))
        whole = numbers and all(float(each).is_integer() for each in self.values)
        fits = {"string": texts, "integer": whole, "number": numbers, "any": texts or numbers}
        return [*self.values] if fits.get(self.type) else []

    def _limits(self) -> tuple[str, dict[str, Any]]:
        """The type, and the bounds if a schema can declare them for it."""
        kind, bounds = self.type, self.bounds
        if kind in ("integer", "number"):
            return kind, {**bounds} if all(map(_is_exact, bounds.values())) else {}
        # SQLite keeps a date in any form, but a CHECK that compares it with 2020-01-01 shows which.
        kind = "date" if bounds and self.declared == "DATE" else kind
        moments = {key: at for key, end in bounds.items() if (at := _MOMENT.fullmatch(str(end)))}
        if kind not in ("date", "datetime") or len(moments) < len(bounds):
            return self.type, {}
        if kind == "datetime":
            return kind, {key: f"{at[1]}T{at[2] or '00:00:00'}" for key, at in moments.items()}
        return (self.type, {}) if any(at[2] for at in moments.values()) else (kind, {**bounds})


def _is_exact(value: Value) -> bool:
    return isinstance(value, int | float) and abs(value) < 10**EXACT_DIGITS


@dataclass(frozen=True)
class ForeignKey:
    """The `columns` refer to the `targets` in the `table`. If `nullable`, they may be empty."""

    columns: Names
    table: str
    targets: Names
    nullable: bool = True


@dataclass(frozen=True)
class CatalogueTable:
    """One table or view, with its columns in their order.

    `rules` and `missing_values` are as a Table Schema writes them. `unread_checks` are the CHECK
    conditions that its `schema()` cannot state in full. `dialect` is the SQL of the declared types,
    if it is in a database, and `delimiter` that of its file, if it is text in a Data Package.
    """

    name: str
    columns: tuple[CatalogueColumn, ...]
    primary_key: Names = ()
    unique_keys: tuple[Names, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    is_view: bool = False
    rules: tuple[Mapping[str, Any], ...] = field(default=(), hash=False)
    unread_checks: tuple[str, ...] = ()
    missing_values: tuple[str, ...] = ()
    dialect: str = ""
    delimiter: str = ","

    @property
    def names(self) -> Names:
        """Those of its columns."""
        return tuple(column.name for column in self.columns)

    def without(self, names: Collection[str]) -> "CatalogueTable":
        """Without some columns, and without any key or rule that needs one of them."""
        kept = {*self.names} - {*names}
        return replace(
            self,
            columns=tuple(column for column in self.columns if column.name in kept),
            primary_key=self.primary_key if kept.issuperset(self.primary_key) else (),
            unique_keys=tuple(filter(kept.issuperset, self.unique_keys)),
            foreign_keys=tuple(key for key in self.foreign_keys if kept.issuperset(key.columns)),
            rules=tuple(rule for rule in self.rules if not any(_reads(rule, n) for n in names)),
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
            **({"missingValues": [*self.missing_values]} if self.missing_values else {}),
            **({"rules": deepcopy([*self.rules])} if self.rules else {}),
        }


def _reads(rule: Mapping[str, Any], name: str) -> bool:
    """A rule lists its columns, has them as keys, or spells them in a formula."""
    if isinstance(formula := rule.get("formula"), str):
        return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", formula))
    parts = (part for key, part in rule.items() if key != "values")
    return any(name in part for part in parts if isinstance(part, list | Mapping))


@dataclass(frozen=True)
class Catalogue:
    """The names, types, keys and constraints of a database or a Data Package.

    Attributes:
        tables: By name. Each has `columns`, a `primary_key`, `unique_keys`, `foreign_keys` and a
            `schema()`.
    """

    tables: Mapping[str, CatalogueTable]

    def check_keys(self) -> None:
        """Refuse a key with a column that is not there. One to a table that is absent may stay."""
        for table in self.tables.values():
            wanted = [(table, key) for key in (table.primary_key, *table.unique_keys)]
            for key in (key for key in table.foreign_keys if key.table in self.tables):
                if not key.columns or len(key.columns) != len(key.targets):
                    raise InputError(
                        f"A foreign key of {table.name!r} has not as many columns as it refers to "
                        f"in {key.table!r}. Correct it, or declare the keys in a --schema."
                    )
                wanted.append((self.tables[key.table], key.targets))
            for owner, names in (*wanted, *((table, key.columns) for key in table.foreign_keys)):
                for name in (name for name in names if name not in owner.names):
                    advice = did_you_mean(name, owner.names) or "Correct the key."
                    raise InputError(
                        f"A key of {table.name!r} names the column {name!r}, which "
                        f"{owner.name!r} lacks. {advice}"
                    )

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file, with the tables in their order."""
        return {"tables": [_listed(asdict(table)) for table in self.tables.values()]}

    @classmethod
    def from_json(cls, document: Any) -> "Catalogue":
        """The inverse of `to_json`. Anything else raises a ValueError."""
        try:
            tables = [*map(_table_from, document["tables"])]
            catalogue = cls({table.name: table for table in tables})
            is_sound = is_as_declared(catalogue) and len(catalogue.tables) == len(tables)
            catalogue.check_keys()
        except (KeyError, TypeError, AttributeError, ValueError):
            is_sound = False
        if not is_sound:
            raise ValueError("not a catalogue")
        return catalogue


def _listed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _listed(each) for key, each in value.items()}
    return [*map(_listed, value)] if isinstance(value, list | tuple) else value


def _table_from(entry: Mapping[str, Any]) -> CatalogueTable:
    def tupled(value: Any) -> Any:
        return (*map(tupled, value),) if isinstance(value, list) else value

    def built(kind: Any, parts: Mapping[str, Any]) -> Any:
        return kind(**{key: tupled(each) for key, each in parts.items()})

    columns = [built(CatalogueColumn, each) for each in entry["columns"]]
    keys = [built(ForeignKey, each) for each in entry["foreign_keys"]]
    table: CatalogueTable = built(
        CatalogueTable, {**entry, "columns": columns, "foreign_keys": keys}
    )
    if len({*table.names}) < len(table.schema()["fields"]) or table.delimiter not in (*DELIMITERS,):
        raise ValueError("not a table")
    return table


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
