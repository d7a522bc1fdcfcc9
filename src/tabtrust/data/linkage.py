"""Which rows of a database are one person's: its tables as a tree, from the catalogue alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tabtrust.errors import InputError, column_names, did_you_mean, require_column
from tabtrust.io.catalogue import Catalogue, CatalogueTable, ForeignKey
from tabtrust.report.words import listed


@dataclass(frozen=True)
class LinkedTable:
    """A private table. Its `parent` key says whose each row is; the person table has none.

    `references` are its further keys to private tables, which must lead to the same person.
    `lookups` are its keys to public tables. The rows of one parent follow the `order` column.
    """

    name: str
    parent: ForeignKey | None = None
    references: tuple[ForeignKey, ...] = ()
    lookups: tuple[ForeignKey, ...] = ()
    order: str | None = None


@dataclass(frozen=True)
class Linkage:
    """The private `tables`, each after those that it refers to, and the `public` ones.

    The `catalogue` has just those, without any `ignored` column or any key that needs one.
    """

    catalogue: Catalogue
    tables: Mapping[str, LinkedTable]
    public: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        person: str,
        order: Sequence[str] | str = (),
        public: Sequence[str] = (),
        ignore: Sequence[str] = (),
    ) -> "Linkage":
        """`order` names columns as TABLE.COL, and `ignore` such columns or whole tables."""
        stored = {name: each for name, each in catalogue.tables.items() if not each.is_view}
        ignored, shown = column_names(ignore, "--ignore"), column_names(public, "--public")
        for name, flag in ((person, "--person"), *((each, "--public") for each in shown)):
            _require_table(name, [*stored], flag)
            if name in ignored:
                raise InputError(f"{flag} and --ignore both name {name!r}. Take it out of one.")
        if person in shown:
            raise InputError(f"--person and --public both name {person!r}. People are not public.")
        kept = _without(stored, ignored)
        _check_public(kept, shown)
        orders = _orders(kept, column_names(order, "--order"), person, shown)
        private = _parents_first({name: each for name, each in kept.items() if name not in shown})
        tables: dict[str, LinkedTable] = {}
        for name in private:
            table = _linked(kept[name], person, tables, shown)
            tables[name] = replace(table, order=orders.get(name))
        in_order = [*_parents_first({name: kept[name] for name in shown}), *private]
        return cls(Catalogue({name: kept[name] for name in in_order}), tables, shown, ignored)

    @property
    def person(self) -> str:
        """The table that has one row for each person."""
        return next(iter(self.tables))

    def children(self, name: str) -> list[LinkedTable]:
        """The tables whose parent it is."""
        return [each for each in self.tables.values() if each.parent and each.parent.table == name]

    def ancestors(self, name: str) -> list[str]:
        """From its parent up to the person table."""
        return _ancestors(self.tables, name)


def _ancestors(tables: Mapping[str, LinkedTable], name: str) -> list[str]:
    parent = tables[name].parent
    return [parent.table, *_ancestors(tables, parent.table)] if parent else []


def _require_table(name: str, names: Sequence[str], flag: str) -> None:
    if name not in names:
        advice = did_you_mean(name, names) or f"It has {listed([*map(repr, names)], 30)}."
        raise InputError(f"{flag} names {name!r}, which is no table of the database. {advice}")


def _column_of(tables: Mapping[str, CatalogueTable], given: str, flag: str) -> tuple[str, str]:
    """A table's name may itself hold a dot, so the longest that fits is taken."""
    fitting = [name for name in tables if given.startswith(f"{name}.")]
    if not fitting:
        owners = [name for name, each in tables.items() if given in each.names]
        example = f"{owners[-1]}.{given}" if owners else "visits.date"
        raise InputError(
            f"{flag} names {given!r}. In a database, give the table too, as in {example!r}. "
            f"The tables are {listed([*map(repr, tables)], 30)}."
        )
    table = max(fitting, key=len)
    column = given[len(table) + 1 :]
    require_column(column, tables[table].names, flag)
    return table, column


def _without(
    tables: Mapping[str, CatalogueTable], ignored: Sequence[str]
) -> dict[str, CatalogueTable]:
    gone = {_column_of(tables, each, "--ignore") for each in ignored if each not in tables}
    kept = {}
    for name, table in ((name, each) for name, each in tables.items() if name not in ignored):
        own = table.without([column for owner, column in gone if owner == name])
        if not own.columns:
            raise InputError(f"--ignore names every column of {name!r}. Name the table instead.")
        for key in own.foreign_keys:
            if key.table not in tables or key.table in ignored:
                raise InputError(
                    f"{name!r} refers to {key.table!r}, which is left out. Add {name!r} to "
                    f"--ignore too, or just its column {name + '.' + key.columns[0]!r}."
                )
            if lost := [each for each in key.targets if (key.table, each) in gone]:
                raise InputError(
                    f"--ignore names {key.table + '.' + lost[0]!r}, which {name!r} refers to. "
                    "Leave it in: a private table gets fresh keys in any case."
                )
        kept[name] = own
    return kept


def _check_public(tables: Mapping[str, CatalogueTable], public: Sequence[str]) -> None:
    for name in public:
        for key in tables[name].foreign_keys:
            if key.table not in public:
                raise InputError(
                    f"--public names {name!r}, but its rows refer to those of {key.table!r}, which "
                    f"is private. Take {name!r} out of --public or, if {key.table!r} is about no "
                    "person, add that too."
                )


def _orders(
    tables: Mapping[str, CatalogueTable], given: Sequence[str], person: str, public: Sequence[str]
) -> dict[str, str]:
    orders: dict[str, str] = {}
    for table, column in (_column_of(tables, each, "--order") for each in given):
        if table == person or table in public:
            raise InputError(
                f"--order names a column of {table!r}, which has no parent. Name one that orders "
                "a person's rows in another table."
            )
        if any(column in key.columns for key in tables[table].foreign_keys):
            raise InputError(
                f"--order names {column!r}, by which {table!r} refers to another table. Name a "
                "date or a number of its own."
            )
        if orders.setdefault(table, column) != column:
            raise InputError(f"--order names two columns of {table!r}. Keep one.")
    return orders


def _parents_first(tables: Mapping[str, CatalogueTable]) -> list[str]:
    """Tables that refer to one another in a circle come last."""
    placed: list[str] = []
    waiting = dict(tables)
    while waiting:
        ready = [
            name
            for name, each in waiting.items()
            if not any(key.table in waiting and key.table != name for key in each.foreign_keys)
        ]
        name = (ready or [_in_a_cycle(waiting)])[0]
        placed.append(waiting.pop(name).name)
    return placed


def _in_a_cycle(tables: Mapping[str, CatalogueTable]) -> str:
    """Each of the `tables` refers to another of them, so following the keys comes round."""
    path = [next(iter(tables))]
    while path[-1] not in path[:-1]:
        keys = tables[path[-1]].foreign_keys
        path.append(next(key.table for key in keys if key.table in {*tables} - {path[-1]}))
    return path[-1]


def _linked(
    table: CatalogueTable, person: str, placed: Mapping[str, LinkedTable], public: Sequence[str]
) -> LinkedTable:
    name = table.name
    keys = [key for key in table.foreign_keys if key.table not in public]
    lookups = tuple(key for key in table.foreign_keys if key.table in public)
    for key in (key for key in keys if key.table not in placed):
        raise InputError(
            f"The keys run in a cycle: {name!r} refers to {key.table!r} by {key.columns[0]!r}, and "
            "so back to itself. A row could then belong to two people. Break the cycle, as with "
            f"--ignore {name + '.' + key.columns[0]!r}."
        )
    if name == person:
        return LinkedTable(name, lookups=lookups)
    if not keys:
        raise InputError(
            f"{name!r} belongs to no row of {person!r}. If it is about no person, as a list of "
            "branches or products is, name it in --public, which copies it as it is. If its rows "
            "are households or firms that people belong to, make it the --person. Otherwise "
            "declare its foreign key, or name it in --ignore."
        )
    # A key that may be empty would lose the rows in which it is.
    parent = max(keys, key=lambda key: (not key.nullable, len(_ancestors(placed, key.table))))
    return LinkedTable(name, parent, tuple(key for key in keys if key != parent), lookups)
