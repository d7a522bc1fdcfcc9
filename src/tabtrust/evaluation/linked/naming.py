"""Options that name a column of a database, as TABLE.COL or by a name that only one table has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tabtrust.errors import InputError, column_names, require_column
from tabtrust.evaluation.linked.people import LinedUp
from tabtrust.evaluation.scope import HOLDOUT
from tabtrust.report.words import listed


def table_and_column(given: str, tables: Mapping[str, Sequence[str]], flag: str) -> tuple[str, str]:
    """Among the columns of some `tables`."""
    known = {f"{table}.{name}": (table, name) for table, names in tables.items() for name in names}
    bare = [whole for whole, (_, name) in known.items() if name == given and given not in known]
    if bare[1:]:
        raise InputError(
            f"{flag} names {given!r}, which several tables have. Write "
            f"{listed([*map(repr, bare)], joint='or')}."
        )
    require_column(chosen := bare[0] if bare else given, [*known], flag)
    return known[chosen]


@dataclass(frozen=True)
class InOneTable:
    """The `table` whose columns some options name, if any, and their own `names` there."""

    table: str | None
    names: Mapping[str, str]

    @classmethod
    def of(cls, lined: LinedUp, **options: Sequence[str] | str | None) -> "InOneTable":
        """Each option is given by its flag's name."""
        scopes = {name: each.scope for name, each in lined.tables.items()}
        tables = {name: (*own.columns, *own.blank, *own.absent) for name, own in scopes.items()}
        found = {
            name: table_and_column(name, tables, f"--{flag}")
            for flag, given in options.items()
            for name in column_names(given or (), f"--{flag}")
        }
        chosen = [*dict.fromkeys(table for table, _ in found.values())]
        if chosen[1:]:
            raise InputError(
                f"--target and --groups name columns of {listed([*map(repr, chosen)])}. Choose "
                "them all from one table."
            )
        if chosen and not all(each.rows for each in scopes[chosen[0]].inputs[HOLDOUT:]):
            raise InputError(f"The holdout has no rows in {chosen[0]!r}. Give a larger one.")
        return cls(next(iter(chosen), None), {name: own for name, (_, own) in found.items()})

    def one(self, given: str | None) -> str | None:
        """A column's own name."""
        return None if given is None else self.names[given]

    def all(self, given: Sequence[str] | str) -> tuple[str, ...]:
        """Those of several."""
        return tuple(self.names[each] for each in column_names(given, "--groups"))

    def keys(self, given: Mapping[str, Any] | None) -> dict[str, Any] | None:
        """The same values, by the columns' own names."""
        return {self.names.get(name, name): each for name, each in (given or {}).items()} or None
