"""From a formula and its columns' levels to a design matrix, with statsmodels' names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import OTHER
from tabtrust.data.formulas import evaluate
from tabtrust.data.rules import Amounts
from tabtrust.errors import InputError
from tabtrust.statistics.regression.formula import ModelFamily, ModelFormula, ModelVariable, Term

INTERCEPT = "Intercept"
MAX_COEFFICIENTS = 100
"""Noise grows with their number, and the work of an interval with its cube."""

_Factor = tuple[ModelVariable, int | None]
"""A number, or whether a categorical variable is at one of its levels."""


@dataclass(frozen=True)
class FactorLevels:
    """The `names` of a categorical variable's levels, and the numbers that stand for them.

    A row with another number is in one further level if it is `pooled`, and is otherwise left out.
    `is_first` says that statsmodels would take the same `reference` unasked.
    """

    names: tuple[str, ...]
    numbers: tuple[float, ...]
    reference: int = 0
    pooled: bool = False
    is_first: bool = True

    @property
    def size(self) -> int:
        """With any pooled level."""
        return len(self.names) + self.pooled

    def of(self, numbers: Floats) -> Ints:
        """Each row's level, or -1."""
        levels = np.where(np.isnan(numbers) | (not self.pooled), -1, len(self.names))
        for at, number in enumerate(self.numbers):
            levels[numbers == number] = at
        return levels


@dataclass(frozen=True)
class Event:
    """The response is 1 where its number `is_equal` to that `number`, or else where it differs."""

    number: float
    is_equal: bool
    meaning: str


@dataclass(frozen=True, eq=False)
class ModelRows:
    """The complete rows. `terms` is shaped (rows, coefficients).

    `times` are the follow-up of a Cox model, the offset of a Poisson one, and otherwise 0.
    """

    terms: Floats
    response: Floats
    times: Floats
    weights: Floats
    is_complete: Flags


@dataclass(frozen=True, eq=False)
class Design:
    """`levels` has the categorical predictors, by label. `weight` names a column of weights."""

    formula: ModelFormula
    family: ModelFamily
    levels: Mapping[str, FactorLevels]
    event: Event | None = None
    weight: str | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        return tuple(self._factors)

    @property
    def columns(self) -> tuple[str, ...]:
        """Each that it reads, once."""
        return tuple(dict.fromkeys([*self.formula.columns, *filter(None, [self.weight])]))

    def to_json(self) -> dict[str, Any]:
        """All but its formula, as plain values."""
        levels = {label: asdict(each) for label, each in self.levels.items()}
        event = self.event and asdict(self.event)
        return {
            "family": self.family.value,
            "levels": levels,
            "event": event,
            "weight": self.weight,
        }

    @classmethod
    def from_json(
        cls, formula: ModelFormula, fields: Mapping[str, Any], names: Sequence[str]
    ) -> "Design":
        """The inverse of `to_json`, for a table whose columns have these `names`."""
        levels = {
            label: FactorLevels(
                tuple(map(str, each["names"])),
                tuple(map(float, each["numbers"])),
                range(len(each["names"]))[each["reference"]],
                bool(each["pooled"]),
                bool(each["is_first"]),
            )
            for label, each in fields["levels"].items()
        }
        event, family = fields["event"], ModelFamily(fields["family"])
        event = event and Event(
            float(event["number"]), bool(event["is_equal"]), str(event["meaning"])
        )
        if fields["weight"] not in (None, *names) or formula.family not in (None, family):
            raise ValueError("not the design of this formula")
        return cls(formula, family, levels, event or None, fields["weight"])

    def cases(self, amounts: Amounts) -> ModelRows:
        """Each row is judged alone. Text has the numbers of its `FactorLevels`."""
        formula, rows = self.formula, len(next(iter(amounts.values())))
        values = {each: evaluate(each.expression, amounts) for each in formula.variables}
        weights = amounts[self.weight] if self.weight else np.ones(rows)
        extra = formula.time or formula.offset
        times, response = values[extra] if extra else np.zeros(rows), values[formula.response]
        kept = np.isfinite([*values.values(), weights]).all(axis=0) & (weights > 0)
        kept &= times >= 0 if formula.time else True
        kept &= response >= 0 if self.family is ModelFamily.POISSON else True
        levels = {
            each: own.of(values[each])
            for each in formula.predictors
            if (own := self.levels.get(each.label))
        }
        for each in levels.values():
            kept &= each >= 0
        terms = np.ones((len(self.names), rows))
        for term, factors in zip(terms, self._factors.values(), strict=True):
            for variable, level in factors:
                term *= values[variable] if level is None else levels[variable] == level
        if self.event:
            response = ((response == self.event.number) == self.event.is_equal).astype(np.float64)
        return ModelRows(terms.T[kept], response[kept], times[kept], weights[kept], kept)

    @cached_property
    def _factors(self) -> dict[str, tuple[_Factor, ...]]:
        """As in statsmodels, terms with no number in them come first."""
        found = {} if self.family is ModelFamily.COX else {INTERCEPT: tuple[_Factor, ...]()}
        for term in sorted(self.formula.terms, key=self._has_a_number):
            codings = [[*self._coding(each, term)] for each in term]
            if len(found) + np.prod([*map(len, codings)]) > MAX_COEFFICIENTS:
                raise InputError(
                    f"{self.formula.text!r} has over {MAX_COEFFICIENTS} coefficients. Leave out "
                    "a term that has many levels, or group its values."
                )
            for parts in (each[::-1] for each in product(*codings[::-1])):
                found[":".join(name for name, _ in parts)] = tuple(each for _, each in parts)
        return found

    def _has_a_number(self, term: Term) -> bool:
        return any(each.label not in self.levels for each in term)

    def _coding(self, variable: ModelVariable, term: Term) -> Iterator[tuple[str, _Factor]]:
        """The reference is left out if the term without this variable is in the model."""
        levels, label = self.levels.get(variable.label), variable.label
        if levels is None:
            yield label, (variable, None)
            return
        rest = {*term} - {variable}
        is_contrast = not rest or any(rest == {*each} for each in self.formula.terms)
        if not levels.is_first and variable.reference is None:
            inner = label[2:-1] if variable.is_categorical else label
            label = f"C({inner}, Treatment({levels.names[levels.reference]!r}))"
        for at, name in enumerate((*levels.names, OTHER)[: levels.size]):
            if not (is_contrast and at == levels.reference):
                yield f"{label}[{'T.' * is_contrast}{name}]", (variable, at)
