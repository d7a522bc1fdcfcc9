"""Conditions on a column's values, and the rules that no synthetic row may break."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import OTHER, Column
from tabtrust.errors import InputError, require_column
from tabtrust.parsing.notation import Dates, Numbers, value_of
from tabtrust.parsing.rows import spell

_EXAMPLE = '{"order": ["start", "end"]} or {"forbid": {"age": {"maximum": 15}, "married": "yes"}}'


@dataclass(frozen=True)
class Condition:
    """A cell is one of `values` (None for missing) or, if there are none, within the bounds."""

    name: str
    values: tuple[Any, ...] = ()
    minimum: Any = None
    maximum: Any = None

    @classmethod
    def parse(cls, name: str, given: Any) -> "Condition":
        """From a value, a list of values, or a mapping with "minimum", "maximum" or both."""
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

    def to_json(self) -> Any:
        """The inverse of `parse`."""
        bounds = {"minimum": self.minimum, "maximum": self.maximum}
        return list(self.values) or {end: at for end, at in bounds.items() if at is not None}

    def spans(self, column: Column) -> Floats:
        """The intervals of numbers that meet the condition, shaped (intervals, 2)."""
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
        return shares.clip(max=1)

    def holds(self, column: Column, codes: Ints, values: Floats) -> Flags:
        """Which drawn rows meet the condition."""
        met: Flags = self._named_cells(column)[codes]
        for low, high in self.spans(column):
            met |= (values >= low) & (values <= high)
        return met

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


@dataclass(frozen=True)
class Forbid:
    """No row meets all of these conditions."""

    conditions: tuple[Condition, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that the rule reads."""
        return tuple(condition.name for condition in self.conditions)

    def to_json(self) -> dict[str, Any]:
        """The rule as a schema writes it."""
        return {"forbid": {condition.name: condition.to_json() for condition in self.conditions}}

    def check(self, columns: Sequence[Column]) -> None:
        """Refuse a rule that cannot be applied to its `columns`."""
        for condition, column in zip(self.conditions, columns, strict=True):
            condition.check(column)

    def allowed(self, columns: Sequence[Column]) -> Floats:
        """For each combination of the columns' cells, the share of it that keeps the rule."""
        broken = np.ones(())
        for condition, column in zip(self.conditions, columns, strict=True):
            broken = np.multiply.outer(broken, condition.shares(column))
        return 1 - broken

    def broken(self, columns: Sequence[Column], codes: Ints, values: Floats) -> Flags:
        """Which drawn rows break the rule."""
        drawn = zip(self.conditions, columns, codes, values, strict=True)
        met: Flags = np.all([condition.holds(*column) for condition, *column in drawn], axis=0)  # type: ignore[arg-type]
        return met


@dataclass(frozen=True)
class Order:
    """The first column is at most the second, wherever both have a value."""

    names: tuple[str, str]

    def to_json(self) -> dict[str, Any]:
        """The rule as a schema writes it."""
        return {"order": list(self.names)}

    def check(self, columns: Sequence[Column]) -> None:
        """Refuse a rule that cannot be applied to its `columns`."""
        first, second = (column.notation for column in columns)
        if any(column.labels and column.notation is None for column in columns) or (
            first and second and isinstance(first, Dates) != isinstance(second, Dates)
        ):
            raise InputError(
                f"The rule that {self.names[0]!r} is at most {self.names[1]!r} needs two columns "
                'of numbers or two of dates. Check their "type" in the schema.'
            )

    def allowed(self, columns: Sequence[Column]) -> Floats:
        """For each pair of cells, 1 if some of its values keep the rule and 0 if none do."""
        first, second = columns
        allowed = np.ones((first.size, second.size))
        in_order = np.less_equal.outer(_in_days(first, first.low), _in_days(second, second.high))
        allowed[: first.ranges, : second.ranges] = in_order
        return allowed

    def broken(self, columns: Sequence[Column], _: Ints, values: Floats) -> Flags:
        """Which drawn rows break the rule."""
        return _in_days(columns[0], values[0]) > _in_days(columns[1], values[1])


Rule = Forbid | Order


def parse_rule(given: Any, names: Sequence[str]) -> Rule:
    """Read one of a schema's `rules`."""
    rule: Rule
    match given:
        case {"order": [str(first), str(second)]} if len(given) == 1 and first != second:
            rule = Order((first, second))
        case {"forbid": {**conditions}} if len(given) == 1 and conditions:
            rule = Forbid(
                tuple(Condition.parse(str(name), test) for name, test in conditions.items())
            )
        case _:
            raise InputError(f"The rule {given!r} is not understood. Write it like {_EXAMPLE}.")
    for name in rule.names:
        require_column(name, names, "A rule")
    return rule


def _in_days(column: Column, values: Floats) -> Floats:
    """Dates and moments on one scale. Numbers pass unchanged."""
    return values / getattr(column.notation, "per_day", 1)


def _portable(value: Any) -> Any:
    """The value in a form that JSON can hold."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    finite = not isinstance(value, float) or np.isfinite(value)
    return value if isinstance(value, str | int | float | None) and finite else spell(value)
