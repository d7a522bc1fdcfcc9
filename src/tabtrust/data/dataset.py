"""The user's table, or their separate arrays, as one table whose columns have roles."""

import datetime
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from tabtrust.data.coding import numbers_in
from tabtrust.data.roles import Roles
from tabtrust.errors import InputError, column_names, nearest, require_column
from tabtrust.files import paths_among
from tabtrust.io.frames import Library, is_table, to_polars, to_series
from tabtrust.io.layout import Layout
from tabtrust.io.reading import open_table
from tabtrust.io.source import Source
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import listed
from tabtrust.version import __version__

NO_ROWS = "The table has no rows. Give one with rows."
_PLURALS = {"score": "class_scores", "decision": "stages"}
"""What a role of one column becomes if it is given several."""


@dataclass
class Dataset:
    """A source with its `roles`. Names are checked before any row is read."""

    data: Any
    source: Source | None
    arrays: dict[str, pl.Series] = field(default_factory=dict)
    matrix: tuple[str, ...] = ()
    twins: dict[str, str] = field(default_factory=dict)
    indexed: list[Any] = field(default_factory=list)
    roles: Roles = field(default_factory=Roles)

    @classmethod
    def open(cls, data: Any, layout: Layout | None) -> "Dataset":
        """`data` may be a matrix of features, or None if every role is given as an array."""
        if isinstance(data, np.ndarray):
            records = cls(data, None)
            records.matrix = records.several("features", data.reshape(len(data), -1))
            return records
        return cls(data, None if data is None else open_table(data, layout, peek=True))

    def assign(self, groups: Any = None, plural: Collection[str] = (), **given: Any) -> Roles:
        """Give columns their `Roles`. Each is `given` by name, as an array, or not at all.

        The score and the decision may be several columns, if the job names them as `plural`.
        """
        named: dict[str, Any] = {}
        for role, each in given.items():
            if isinstance(getattr(Roles, role), tuple):
                named[role] = self.several(role, each)
            elif role in plural and (parts := self._parts(each)) is not None:
                named[_PLURALS[role]] = self.several(role, parts)
            else:
                named[role] = self.one(role, each)
        self.roles = Roles(groups=self.several("groups", groups), **named)
        if self.roles.label in self.roles.groups:
            raise InputError(f"--groups names the label, {self.roles.label!r}. Leave it out.")
        return self.roles

    @property
    def names(self) -> tuple[str, ...]:
        """The table's own columns."""
        return self.matrix if self.source is None else self.source.names

    @property
    def library(self) -> Library:
        """The kind of table to give back."""
        return "polars" if self.source is None else self.source.library

    @property
    def streams(self) -> bool:
        """Whether the rows are in a file or on Spark, with no array to line up beside them."""
        return self.source is not None and not self.source.in_memory and not self.arrays

    def one(self, role: str, given: Any) -> str | None:
        """The column for a role, which was `given` by name, as an array, or not at all."""
        if given is None:
            return None
        if not isinstance(given, str):
            return self._add(role, given, role)
        if not self.names:
            raise InputError(f"{role}={given!r} names a column, so give the table as well.")
        require_column(given, self.names, _flag(role))
        return given

    def several(self, role: str, given: Any) -> tuple[str, ...]:
        """The columns for a role: names, a table, a mapping to arrays, or one array or matrix."""
        if given is None or isinstance(given, str) or self._are_names(given):
            return tuple(str(self.one(role, name)) for name in column_names(given, _flag(role)))
        if is_table(given):
            self._check_order(given, role)
            given = to_polars(given).to_dict()
        elif getattr(given, "ndim", 1) == 2:
            given = {f"{role}[{at}]": cells for at, cells in enumerate(np.asarray(given).T)}
        elif not isinstance(given, Mapping):
            given = {getattr(given, "name", None) or role.removesuffix("s"): given}
        return tuple(self._add(str(name), cells, role) for name, cells in given.items())

    def same_as(self, names: Iterable[str]) -> set[str]:
        """These columns, and any others that came under the same name as an array."""
        originals = {self.twins.get(name, name) for name in names}
        return {
            name for name in (*self.names, *self.arrays) if self.twins.get(name, name) in originals
        }

    def read(self, empty: bool = False) -> Rows:
        """The table's rows, with the arrays beside them. It may only be `empty` if told."""
        rows = Rows(pl.DataFrame()) if self.source is None else self.source.read()
        lengths = {name: len(cells) for name, cells in self.arrays.items()}
        lengths |= {} if self.source is None else {"the table": len(rows)}
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"The inputs differ in length: {sizes}. Give one value for each row.")
        rows = rows.beside(self.arrays)
        if not len(rows) and not empty:
            raise InputError(NO_ROWS)
        return rows

    @property
    def delimiter(self) -> str:
        """What a text file that is made from this one uses."""
        return "," if self.source is None else self.source.delimiter

    def holding(self, columns: Iterable[str]) -> Rows:
        """The rows, for a model that reads these columns."""
        self.require(columns)
        return self.read(empty=True)

    def require(self, columns: Iterable[str]) -> None:
        """Refuse a table that lacks a column that a model reads."""
        needed = list(columns)
        if lacking := [each for each in needed if each not in (*self.names, *self.arrays)]:
            meant = nearest(lacking[0], (each for each in self.names if each not in needed))
            raise InputError(
                f"The model reads {listed([*map(repr, lacking)], 12)}, which the table lacks. Add "
                "or rename that, or fit a model without it."
                + (f" Is {meant!r} meant to be {lacking[0]!r}?" if meant else "")
            )

    def masks(
        self, predicates: Mapping[str, Callable[[Any], Any]] | None, rows: Rows
    ) -> dict[str, pl.Series]:
        """Each predicate's answers. It is given the user's own table, or else a polars one."""
        if not predicates:
            return {}
        table = self.data if is_table(self.data) or self.matrix else _with_numbers(rows)
        masks = {}
        for name, predicate in predicates.items():
            mask = (
                to_series(predicate(table), f"The predicate {name!r}")
                if callable(predicate)
                else None
            )
            spelt = (
                mask is not None
                and mask.cast(pl.String).drop_nulls().is_in(["true", "false"]).all()
            )
            if mask is None or not spelt or len(mask) != len(rows) or name in rows.names:
                raise InputError(
                    f"The predicate {name!r} must be a function that gives true or false for each "
                    "row, under a name that no column has."
                )
            masks[name] = mask
        return masks

    def subtitle(self) -> str:
        """The file and the date, for the top of a page."""
        files = [path.name for path in paths_among(self.data)]
        return " · ".join([*files, str(datetime.date.today()), f"tabtrust {__version__}"])

    def _parts(self, given: Any) -> Any:
        """Several columns, as `several` takes them; or None if one is `given`."""
        if isinstance(given, str):
            parts = [each.strip() for each in given.split(",")]
            return parts if len(parts) > 1 and given not in self.names else None
        shape: Sequence[int] = getattr(given, "shape", [])
        several = len(given) if self._are_names(given) else shape[1] if len(shape) == 2 else 1
        return given if several > 1 else None

    def _are_names(self, given: Any) -> bool:
        if not isinstance(given, Sequence):
            return False
        return not given or (bool(self.names) and all(isinstance(each, str) for each in given))

    def _check_order(self, given: Any, role: str) -> None:
        """Rows are matched by position, where pandas would have matched them by their index."""
        indexes = (getattr(each, "index", None) for each in (given, self.data, *self.indexed))
        own, *others = (each if hasattr(each, "is_unique") else None for each in indexes)
        for other in others:
            if own is None or other is None or len(own) != len(other) or own.equals(other):
                continue
            if own.isin(other).all() and other.isin(own).all():
                raise InputError(
                    f"{role} has the same index as another input, in another order. Reindex it to "
                    "match, or give its .to_numpy() if the rows are meant to match by position."
                )
        self.indexed.append(given)

    def _add(self, name: str, cells: Any, role: str) -> str:
        self._check_order(cells, role)
        series = to_series(cells, role)
        if name in self.arrays and self.arrays[name].equals(series):
            return name
        own = str(getattr(cells, "name", None) or name)
        while name in self.names or name in self.arrays:
            name += "_"
        self.twins[name] = own
        self.arrays[name] = series
        return name


def _flag(role: str) -> str:
    return f"--{role.replace('_', '-')}"


def _with_numbers(rows: Rows) -> pl.DataFrame:
    """A text file's cells, with columns of numbers as numbers."""
    frame = rows.stored(as_text=False)
    read = {cells.name: numbers_in(rows, cells.name) for cells in frame if cells.dtype == pl.String}
    return frame.with_columns(
        pl.Series(name, numbers, nan_to_null=True)
        for name, (numbers, stray) in read.items()
        if stray is None
    )
