"""A condition on one column's values, as rules and `sample --where` state it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import OTHER, Column
from tabtrust.errors import InputError
from tabtrust.parsing.notation import Dates, Numbers, value_of
from tabtrust.parsing.rows import spell
from tabtrust.report.words import listed

_CACHED_READINGS = 4096
"""Reading a condition's values is slow, and drawing asks for them again with each redraw."""


@dataclass(frozen=True)
class Condition:
    """A cell is one of `values` (None for missing) or, if there are none, within the bounds.

    A `negated` condition holds wherever that does not.
    """

    name: str
    values: tuple[Any, ...] = ()
    minimum: Any = None
    maximum: Any = None
    negated: bool = False

    @classmethod
    def parse(cls, name: str, given: Any) -> "Condition":
        """From a value, a list of values, or a mapping with "minimum", "maximum" or both.

        `{"not": ...}` negates any of those.
        """
        if isinstance(given, Mapping) and given.keys() == {"not"}:
            return ~cls.parse(name, given["not"])
        if isinstance(given, Mapping):
            if not given or given.keys() - {"minimum", "maximum"} or None in given.values():
                raise InputError(
                    f'The condition on {name!r} must be a value, a list, or have "minimum" and '
                    '"maximum" (either is enough).'
                )
            return cls(name, (), *(_portable(given.get(end)) for end in ("minimum", "maximum")))
        values = given if isinstance(given, list | tuple | set) else [given]
        if not values:
            raise InputError(f"The condition on {name!r} lists no values. Give at least one.")
        return cls(name, tuple(map(_portable, values)))

    def __invert__(self) -> "Condition":
        return replace(self, negated=not self.negated)

    def sentence(self) -> str:
        """In words."""
        if self.values:
            words = ["missing" if each in (None, "") else spell(each) for each in self.values]
            test = listed(words, most=8, joint="or")
        elif self.minimum is None or self.maximum is None:
            test = f"at most {_shown(self.maximum)}"
            test = test if self.minimum is None else f"at least {_shown(self.minimum)}"
        else:
            test = f"from {_shown(self.minimum)} to {_shown(self.maximum)}"
        return f"{self.name} is {'not ' * self.negated}{test}"

    def to_json(self) -> Any:
        """The inverse of `parse`."""
        bounds = {"minimum": self.minimum, "maximum": self.maximum}
        test = list(self.values) or {end: at for end, at in bounds.items() if at is not None}
        return {"not": test} if self.negated else test

    @lru_cache(_CACHED_READINGS)  # noqa: B019
    def spans(self, column: Column) -> Floats:
        """The intervals of numbers that it names, negated or not, shaped (intervals, 2)."""
        if column.notation is None:
            return np.zeros((0, 2))
        notation = column.notation
        if self.values:
            points = np.unique(
                [value_of(notation, each) for each in self.values if each is not None]
            )
            spans = np.repeat(points[~np.isnan(points)], 2).reshape(-1, 2)
        else:
            ends = ((self.minimum, -np.inf), (self.maximum, np.inf))
            spans = np.array(
                [[none if end is None else value_of(notation, end) for end, none in ends]]
            )
        if getattr(notation, "integer", False):
            spans = np.column_stack([np.ceil(spans[:, 0]), np.floor(spans[:, 1])])
            spans = spans[~(spans[:, 0] > spans[:, 1])]
        return spans

    def shares(self, column: Column) -> Floats:
        """For each cell, about what share of its values meet the condition. 0 and 1 are exact."""
        shares = self._named_cells(column).astype(np.float64)
        if column.notation is not None:
            step = column.notation.grid.step or 1e-9 * (column.high - column.low) + 1e-300
            for low, high in self.spans(column):
                inside = np.minimum(column.high, high) - np.maximum(column.low, low)
                share = (inside.clip(min=0) + step) / (column.high - column.low + step)
                shares[: column.ranges] += np.where(inside >= 0, share, 0)
        return 1 - shares.clip(max=1) if self.negated else shares.clip(max=1)

    def holds(self, column: Column, codes: Ints, values: Floats) -> Flags:
        """Which drawn rows meet the condition."""
        met: Flags = self._named_cells(column)[codes]
        spans = self.spans(column)
        if spans.size:
            before = np.searchsorted(spans[:, 0], values, side="right") - 1
            met |= (before >= 0) & (values <= spans[before, 1])
        return met ^ self.negated

    def place(self, column: Column) -> tuple[int, float]:
        """The cell and the number of its first value. The cell is -1 if the column has none."""
        if (spans := self.spans(column)).size and column.ranges:
            return int(column.range_of(spans[:1, 0])[0]), float(spans[0, 0])
        named = np.flatnonzero(self._named_cells(column))
        return int(named[-1]) if named.size else -1, np.nan

    def check(self, column: Column) -> None:
        """Refuse bounds that the column's values cannot be compared with."""
        unreadable = (
            column.labels if column.notation is None else np.isnan(self.spans(column)).any()
        )
        if unreadable and not self.values:
            raise InputError(
                f"The bounds for {self.name!r} are not of that column's type. Bounds are for "
                "numbers and dates; list the values of any other column."
            )

    def check_undeclared(self) -> None:
        """Refuse bounds that no column could be compared with, however it turns out."""
        guesses = (Column(self.name, notation) for notation in (Numbers(), Dates()))
        if all(np.isnan(self.spans(column)).any() for column in guesses):
            raise InputError(
                f"The bounds for {self.name!r} are neither numbers nor dates. Write them as in "
                "1500.5 or 2024-01-31."
            )

    @lru_cache(_CACHED_READINGS)  # noqa: B019
    def _named_cells(self, column: Column) -> Flags:
        named = np.zeros(column.size, dtype=bool)
        texts = [None if value in (None, "") else spell(value) for value in self.values]
        named[column.encode(pl.Series(texts, dtype=pl.String))] = True
        named[: column.ranges] = False
        # "Other" is written as such in a text column, and left empty in any other.
        named[column.other] = OTHER in texts if column.is_text else named[column.missing]
        if column.boolean:
            truths = np.array([label in column.true_labels for label in column.labels], dtype=bool)
            asked = {*truths[named[: column.other]]}
            asked |= {
                text.lower() == "true"
                for text in texts
                if text and text.lower() in ("true", "false")
            }
            named[: column.other] = np.isin(truths, list(asked))
        return named


def _shown(bound: Any) -> str:
    """A range of floats ends just below the next one's start, which is clearer to read."""
    return spell(float(f"{bound:.13g}") if isinstance(bound, float) else bound)


def _portable(value: Any) -> Any:
    """The value in a form that JSON can hold."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    finite = not isinstance(value, float) or np.isfinite(value)
    return value if isinstance(value, str | int | float | None) and finite else spell(value)
