"""What a model keeps of its laws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.formulas import evaluate
from tabtrust.data.rules import Amounts, Formula, Rule, parse_rule


class LawKind(StrEnum):
    """As the receipt names them."""

    FORMULA = "formula"
    ORDER = "order"
    GAP = "gap"
    LOOKUP = "lookup"
    SKIP_LOGIC = "skip logic"
    EMPTY_CELLS = "empty cells"


@dataclass(frozen=True)
class FoundLaw:
    """A relation between `columns` that was found in the real rows.

    Attributes:
        kind: Which kind it is.
        columns: Their names.
        statement: The law in words.
        rules: The same, as a schema would declare it.
        most_exceptions: A 97.5% upper bound on the real rows that break it, from a noisy count.
        exception_share: Of the synthetic rows. It is 0 but for a formula that many real rows break.
    """

    kind: LawKind
    columns: tuple[str, ...]
    statement: str
    rules: tuple[Rule, ...]
    most_exceptions: int
    exception_share: float = 0.0

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for a receipt or a model file."""
        rules = [rule.to_json() for rule in self.rules]
        return vars(self) | {"kind": self.kind.value, "columns": [*self.columns], "rules": rules}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any], names: Sequence[str]) -> "FoundLaw":
        """The inverse of `to_dict`."""
        return cls(
            LawKind(fields["kind"]),
            tuple(map(str, fields["columns"])),
            str(fields["statement"]),
            tuple(parse_rule(rule, names) for rule in fields["rules"]),
            int(fields["most_exceptions"]),
            float(fields["exception_share"]),
        )


@dataclass(frozen=True)
class Derivation:
    """How a column is worked out, in all but an `exception_share` of the rows.

    A result must lie from `low` to `high` and, if the column is `closed`, be one of its values.
    """

    formula: Formula
    low: float
    high: float
    closed: bool = False
    exception_share: float = 0.0

    def results(self, column: Column, amounts: Amounts) -> tuple[Floats, Ints, Flags]:
        """Each row's value (NaN if it has none), its range, and whether it is out of bounds."""
        assert column.notation is not None
        grid = column.notation.grid
        with np.errstate(all="ignore"):
            exact = evaluate(self.formula.expression, amounts) * column.notation.per_day
        applies = np.isfinite(exact)
        values = np.where(applies, exact, self.low).clip(*column.notation.limits)
        values = np.where(applies, grid.point(grid.index(values)) if grid.step else values, np.nan)
        ranges = column.range_of(values)
        outside = (values < self.low) | (values > self.high)
        return values, ranges, outside | (self.closed & (values > column.high[ranges]))


@dataclass(frozen=True)
class ModelLaws:
    """Those that were `found`, and what drawing needs in order to keep them and the declared ones.

    The `gaps` are further columns of the model, which are drawn but not written. `derivations` come
    in the order in which they can be worked out. Rows that break the `enforced` rules are redrawn.
    """

    found: tuple[FoundLaw, ...] = ()
    gaps: tuple[Column, ...] = ()
    derivations: tuple[Derivation, ...] = ()
    enforced: tuple[Rule, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file."""
        return {
            "found": [law.to_dict() for law in self.found],
            "gaps": [column.to_json() for column in self.gaps],
            "derivations": [vars(each) | each.formula.to_json() for each in self.derivations],
            "enforced": [rule.to_json() for rule in self.enforced],
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any], columns: Sequence[Column]) -> "ModelLaws":
        """The inverse of `to_json`, given the columns that are written."""
        gaps = tuple(map(Column.from_json, fields["gaps"]))
        names = [column.name for column in (*columns, *gaps)]

        def derivation(own: Mapping[str, Any]) -> Derivation:
            formula = parse_rule({"formula": own["formula"]}, names)
            assert isinstance(formula, Formula)
            if not any(each.name == formula.output and each.ranges for each in columns):
                raise ValueError("not a column of numbers")
            bounds = float(own["low"]), float(own["high"])
            return Derivation(formula, *bounds, bool(own["closed"]), float(own["exception_share"]))

        return cls(
            tuple(FoundLaw.from_dict(law, names) for law in fields["found"]),
            gaps,
            tuple(map(derivation, fields["derivations"])),
            tuple(parse_rule(rule, names) for rule in fields["enforced"]),
        )


NO_LAWS = ModelLaws()
