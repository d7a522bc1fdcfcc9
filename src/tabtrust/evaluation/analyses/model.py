"""A formula's family, event and levels, as the real table settles them, and each table's cases."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.coding import Coded
from tabtrust.data.formulas import columns_in, evaluate
from tabtrust.data.people import head_count
from tabtrust.data.values import YES, is_missing_group
from tabtrust.errors import InputError
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.notation import spelt
from tabtrust.parsing.rows import spell
from tabtrust.statistics.regression.design import (
    MAX_COEFFICIENTS,
    Design,
    Event,
    FactorLevels,
    ModelRows,
)
from tabtrust.statistics.regression.formula import ModelFamily, ModelFormula, ModelVariable

_MOST_MIXED = 20
"""Numbers among words, as in 1, 2 and 3+, are levels up to so many values. Set by hand."""
_WEIGHT = "\0"
"""The name of the weights among the amounts, which no formula can read."""


@dataclass(frozen=True, eq=False)
class CompleteCases:
    """One table's complete `cases`, and the person of each.

    `levels` has each case's level of the `discrete` variables, by label.
    """

    cases: ModelRows
    persons: Ints
    levels: Mapping[str, Ints]

    def people(self, among: Flags | slice = slice(None)) -> int:
        """Those who have one of these cases."""
        return int(np.count_nonzero(np.bincount(self.persons[among])))


@dataclass(frozen=True, eq=False)
class PosedModel:
    """The `discrete` predictors are the categorical ones, and numbers that have two values."""

    design: Design
    discrete: Mapping[str, FactorLevels]
    real: CompleteCases
    synthetic: CompleteCases

    @classmethod
    def of(cls, formula: ModelFormula, tables: Tables) -> "PosedModel":
        """Refuse a model that the real rows cannot have, or that would describe a few people."""
        columns = {each.name: _Values.of(each) for each in tables.columns}
        _require_numbers(formula, columns)
        amounts = [
            {name: each.amounts[side] for name, each in columns.items()}
            | {_WEIGHT: tables.weights[side] if tables.weights else np.ones(tables.rows(side))}
            for side in (REAL, RELEASED)
        ]
        values = {each: evaluate(each.expression, amounts[REAL]) for each in formula.variables}
        is_complete = np.isfinite([*values.values()]).all(axis=0) & (amounts[REAL][_WEIGHT] > 0)
        persons, min_cell = _persons(tables, REAL), tables.scope.smallest_cell
        _require_people(formula, len(np.unique(persons[is_complete])), min_cell)

        def levels_of(variable: ModelVariable) -> FactorLevels:
            own = columns.get(variable.column or "")
            return _levels(
                variable, own, values[variable][is_complete], persons[is_complete], min_cell
            )

        family, event = _outcome(formula, columns, values[formula.response], persons, min_cell)
        if event is not None:
            # A third value, which only the release can have, is neither outcome.
            theirs = evaluate(formula.response.expression, amounts[RELEASED])
            amounts[RELEASED][_WEIGHT] = amounts[RELEASED][_WEIGHT] * np.isin(
                theirs, np.unique(values[formula.response])
            )
        levels = {
            each.label: levels_of(each)
            for each in formula.predictors
            if each.is_categorical or (each.column and columns[each.column].is_text)
        }
        discrete = {
            each: levels.get(each.label) or levels_of(each)
            for each in formula.predictors
            if each.label in levels or len(np.unique(values[each][is_complete])) == 2
        }
        design = Design(formula, family, levels, event, _WEIGHT)
        real, synthetic = (
            _sample(design, discrete, own, _persons(tables, side))
            for side, own in enumerate(amounts)
        )
        _require_people(formula, real.people(), min_cell)
        return cls(design, {each.label: own for each, own in discrete.items()}, real, synthetic)


@dataclass(frozen=True, eq=False)
class _Values:
    """A column's `amounts` in each table. If it `is_text`, those are its ids."""

    column: Coded
    is_text: bool
    amounts: tuple[Floats, ...]

    @classmethod
    def of(cls, column: Coded) -> "_Values":
        held, split = column.counts[REAL] > 0, len(column.numbers)
        held[-1] = False
        for at in np.flatnonzero(column.labels.is_in(MISSING_WORDS).to_numpy()).tolist():
            held[split + at] &= not is_missing_group(column.labels[at], column.name)
        is_text = bool(held[split:].any() and (held.sum() <= _MOST_MIXED or not held[:split].any()))
        ids = np.where(held, np.arange(column.size), np.nan)
        sides = REAL, RELEASED
        amounts = (ids[column.ids[side]] if is_text else column.amounts(side) for side in sides)
        return cls(column, is_text, (*amounts,))

    def name(self, amount: float) -> str:
        column, split = self.column, len(self.column.numbers)
        if self.is_text and amount >= split:
            label = str(column.labels[int(amount) - split])
            return label.capitalize() if label in ("true", "false") else label
        number = column.numbers[int(amount)] if self.is_text else amount
        return spelt(number, True) if column.dates else spell(number)


def _persons(tables: Tables, side: int) -> Ints:
    persons = tables.persons(side)
    return np.arange(tables.rows(side)) if persons is None else persons


def _require_numbers(formula: ModelFormula, columns: Mapping[str, _Values]) -> None:
    for each in formula.variables:
        may_be_text = each.column and each not in (formula.time, formula.offset)
        for name in columns_in(each.expression):
            if columns[name].is_text and not may_be_text:
                raise InputError(
                    f"{formula.text!r} needs numbers in {name!r}, which holds text. Choose another "
                    "column."
                )
    if formula.time and (time := formula.time.column) and columns[time].column.dates:
        raise InputError(
            f"A Cox model needs a length of time, and {time!r} holds dates. Give a column of "
            "lengths, or write I(end - start)."
        )


def _require_people(formula: ModelFormula, people: int, min_cell: int) -> None:
    if people < max(min_cell, 2):
        raise InputError(
            f"Fewer than {max(min_cell, 2)} real people have a usable value in every column of "
            f"{formula.text!r}. Leave out the term that is most often missing."
        )


def _outcome(
    formula: ModelFormula,
    columns: Mapping[str, _Values],
    response: Floats,
    persons: Ints,
    min_cell: int,
) -> tuple[ModelFamily, Event | None]:
    label, column = formula.response.label, columns.get(formula.response.column or "")
    is_known, is_text = np.isfinite(response), bool(column and column.is_text)
    numbers, places = np.unique(response[is_known], return_inverse=True)
    family = formula.family or (ModelFamily.LOGISTIC if len(numbers) == 2 else ModelFamily.LINEAR)
    if len(numbers) == 1 and not (family is ModelFamily.COX and numbers[0] == 1 and not is_text):
        raise InputError(f"{label!r} has one value in the real table. Choose another response.")
    if family in (ModelFamily.LINEAR, ModelFamily.POISSON) and not is_text:
        return family, None
    if len(numbers) > 2:
        needed = (
            "two values"
            if family in (ModelFamily.LOGISTIC, ModelFamily.COX)
            else "numbers or two values"
        )
        raise InputError(
            f"{formula.text!r} needs {needed} in {label!r}, which has {len(numbers):,} "
            f"{'texts' if is_text else 'values'}. Recode it, or choose another column."
        )
    if head_count(places, len(numbers), persons[is_known]).min() < min_cell:
        raise InputError(
            f"Fewer than {min_cell} real people have one of the values of {label!r}, so its model "
            "would describe them. Choose another response, or lower --min-cell."
        )
    named = [(column.name(each) if column else spell(each), each) for each in numbers.tolist()]
    if is_text:
        named.sort(key=lambda each: (each[0].casefold() in YES, each[0]))
    name, number = named[-1]
    return family, Event(number, True, f"{label} is {name}")


def _levels(
    variable: ModelVariable, column: _Values | None, values: Floats, persons: Ints, min_cell: int
) -> FactorLevels:
    """A rare level is never the reference, since every other would then give its figure away."""
    numbers, places = np.unique(values, return_inverse=True)
    if len(numbers) > MAX_COEFFICIENTS:
        raise InputError(
            f"{variable.label!r} in --analysis has over {MAX_COEFFICIENTS} levels. Group its "
            "values, or leave it out."
        )
    names = [column.name(each) if column else spell(each) for each in numbers.tolist()]
    order = np.argsort(names) if column and column.is_text else np.arange(len(names))
    names = [names[at] for at in order]
    common = np.flatnonzero(head_count(places, len(names), persons)[order] >= min_cell).tolist()
    if (wanted := variable.reference) is not None:
        common = [at for at in common if names[at] in (wanted, wanted.removesuffix(".0"))]
    if not common:
        what = "each level" if wanted is None else f"the level {wanted!r}"
        who = f"Fewer than {min_cell} real people have" if min_cell > 1 else "No real row has"
        raise InputError(
            f"{who} {what} of {variable.column or variable.label!r} in --analysis. "
            + ("Group its values, or leave it out." if wanted is None else "Check the spelling.")
        )
    return FactorLevels((*names,), (*numbers[order].tolist(),), common[0], is_first=not common[0])


def _sample(
    design: Design,
    discrete: Mapping[ModelVariable, FactorLevels],
    amounts: dict[str, Floats],
    persons: Ints,
) -> CompleteCases:
    cases = design.cases(amounts)
    levels = {
        each.label: own.of(evaluate(each.expression, amounts)[cases.is_complete])
        for each, own in discrete.items()
    }
    return CompleteCases(cases, persons[cases.is_complete], levels)
