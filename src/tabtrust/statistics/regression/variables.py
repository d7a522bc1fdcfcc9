"""How a formula's discovered columns are read: their levels, the event, and a first guess."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from tabtrust.aggregates.cells import Readers
from tabtrust.arrays import Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.formulas import columns_in
from tabtrust.data.rules import in_days
from tabtrust.data.values import NO, YES, words_of
from tabtrust.errors import InputError
from tabtrust.parsing.forms import GAPS
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.count_estimate import UNSEEN, CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.privacy.views import RawView
from tabtrust.statistics.regression.design import Design, Event, FactorLevels, ModelRows
from tabtrust.statistics.regression.formula import ModelFamily, ModelFormula, ModelVariable

_PURPOSE = "count the levels of a model"
_COUNT_SHARE, _MAX_COUNT_SHARE = 0.012, 0.08
"""Of a model's budget: for one column's count, and for all of them."""
_Z_THRESHOLD = 3.0
"""Sigmas that show rows to exist beyond a response's two values."""
_EXTRA_SIGMA = 0.4
"""The noise is whole, so however small its scale, a count of 1 must show nothing."""
_POOLED_Z_THRESHOLD = 3.7
"""The same for a level with no name, which would add a term that is not there."""
_GUESSED_ROWS, _LEAST_SHARE = 4_000, 0.01
"""The made-up rows of the first guess, and the least share of them that a level gets."""
_LEAST_COMPLETE_ROWS = 200
"""Of those. Fewer would not give a first information matrix."""
_CELLS_PER_TERM, _MAX_CELLS = 4, 48
"""A table of more cells would have more noise than Newton steps do."""
_UNNAMED = -1.0
"""The number of a text that is no label."""


class UnfitError(Exception):
    """What was discovered does not allow the model. It rests on noisy answers alone."""


@dataclass(frozen=True, eq=False)
class Variables:
    """The `design`, what `readers` give its numbers, and a `guess` with independent columns.

    A logistic model of a few categories has the terms of each of their `patterns`.
    """

    design: Design
    readers: Readers
    guess: ModelRows
    patterns: Floats | None


@dataclass(frozen=True, eq=False)
class _Cells:
    """A coder for the curator."""

    name: str
    size: int
    encode: Callable[[pl.Series], Ints]


def reader_of(column: Column) -> Callable[[pl.Series], Floats]:
    """A number, a date in days, or the position of a text among the labels. NaN if missing."""
    return partial(_numbers if column.notation else _positions, column)


def drawn_numbers(column: Column, codes: Ints, values: Floats) -> Floats:
    """What its reader would make of synthetic cells."""
    if column.notation:
        return in_days(column, values)
    numbers = [np.nan if each in GAPS else at for at, each in enumerate(column.labels)]
    return np.array([*numbers, _UNNAMED, np.nan]).take(codes)


def find_variables(
    view: RawView,
    formula: ModelFormula,
    found: Mapping[str, NoisyColumn],
    weight: str | None,
    rho: float,
) -> Variables:
    """It spends a small part of the model's `rho`."""
    names = [*dict.fromkeys([*formula.columns, *filter(None, [weight])])]
    rho *= min(_COUNT_SHARE, _MAX_COUNT_SHARE / (len(names) + 1))
    columns = {name: _counted(view, found[name], rho) for name in names}
    for variable in formula.variables:
        _require_values(variable, columns, variable in (formula.response, *formula.predictors))
    if weight is not None:
        _require_values(ModelVariable("--weight", weight), columns, may_be_text=False)
    levels = {
        each.label: _levels(view, each, columns[each.column], rho)
        for each in formula.predictors
        if each.column and (each.is_categorical or not columns[each.column].column.notation)
    }
    event = _event(view, formula, columns, rho)
    family = formula.family or (ModelFamily.LOGISTIC if event else ModelFamily.LINEAR)
    design, rng = Design(formula, family, levels, event, weight), np.random.default_rng(0)
    _require_coefficients(design)
    guessed = {name: _guessed(each, rng) for name, each in columns.items()}
    wanted = [
        (each.column, levels[each.label]) for each in formula.predictors if each.label in levels
    ]
    for name, own in wanted:
        _with_each(guessed[str(name)], _numbers_of(own), rng)
    guess = design.cases(guessed)
    if len(guess.response) < _LEAST_COMPLETE_ROWS:
        raise UnfitError("Hardly any row seems to have a value for all of its terms.")
    readers = {name: reader_of(columns[name].column) for name in names}
    return Variables(design, readers, guess, _patterns(design, columns))


def _patterns(design: Design, found: Mapping[str, NoisyColumn]) -> Floats | None:
    """A number with two values, such as 0 and 1, is a category too."""
    formula, values = design.formula, dict[str, list[float]]()
    if design.family is not ModelFamily.LOGISTIC or design.weight or not formula.response.column:
        return None
    for each in formula.predictors:
        if each.column is None:
            return None
        column, levels = found[each.column].column, design.levels.get(each.label)
        if not levels and (column.ranges != 2 or (column.low < column.high).any()):
            return None
        own = _numbers_of(levels) if levels else in_days(column, column.low).tolist()
        values[each.column] = own
    if math.prod(map(len, values.values())) > min(_CELLS_PER_TERM * len(design.names), _MAX_CELLS):
        return None
    grid = np.array([*product(*values.values(), [0.0])]).T
    terms = design.cases(dict(zip([*values, formula.response.column], grid, strict=True))).terms
    is_determined = np.linalg.matrix_rank(terms) == len(design.names)
    return np.unique(terms, axis=0) if is_determined else None


def _numbers_of(levels: FactorLevels) -> list[float]:
    """One that stands for each level. No level's own is negative and irrational."""
    return [*levels.numbers, *[-np.pi] * levels.pooled]


def _numbers(column: Column, texts: pl.Series) -> Floats:
    return in_days(column, column.numbers(texts))


def _positions(column: Column, texts: pl.Series) -> Floats:
    found = drawn_numbers(column, column.encode(texts), np.zeros(0))
    return np.where(texts.is_in(GAPS).fill_null(True).to_numpy(), np.nan, found)


def _count(view: RawView, cells: _Cells, rho: float) -> CountEstimate:
    noisy = view.histogram(cells, rho, _PURPOSE)
    return CountEstimate.of(replace(noisy, sigma=noisy.sigma + _EXTRA_SIGMA))


def _counted(view: RawView, found: NoisyColumn, rho: float) -> NoisyColumn:
    """Discovery does not count a column that is declared."""
    is_unseen = not found.is_blank and found.estimate.sigmas.min() > UNSEEN / 2
    return found.measured(view.histogram(found.column, rho, _PURPOSE)) if is_unseen else found


def _require_values(
    variable: ModelVariable, found: Mapping[str, NoisyColumn], may_be_text: bool
) -> None:
    for name in columns_in(variable.expression):
        column = found[name].column
        if not (column.ranges if column.notation else {*column.labels} - {*GAPS}):
            raise UnfitError(
                f"Too few rows share values of {name!r} for it to be read. Declare it in a schema."
            )
        if not column.notation and not (may_be_text and variable.column):
            raise UnfitError(f"{name!r} holds text, where {variable.label} needs numbers.")


def _require_coefficients(design: Design) -> None:
    """Their number rests on the levels, which are only known once budget has been spent."""
    try:
        names = design.names
    except InputError as error:
        raise UnfitError(error.message) from None
    if not names:
        raise UnfitError("Only one value of each term was found. Declare the others in a schema.")


def _values(column: Column) -> dict[str, float]:
    """Those that have a cell of their own, as statsmodels would spell and sort them."""
    if column.notation is None:
        names = (each.title() if column.boolean else each for each in column.labels)
        named = {each: float(at) for at, each in enumerate(names) if each not in GAPS}
        is_numeral = column.numerals and all(map(str.isdigit, named))
        return dict(sorted(named.items(), key=lambda each: (is_numeral * len(each[0]), each[0])))
    spikes = column.low[column.low == column.high]
    texts = column.notation.text(spikes).to_list()
    if isinstance(column.notation, Numbers):
        texts = [repr(each if (spikes % 1).any() else int(each)) for each in spikes.tolist()]
    return dict(zip(texts, in_days(column, spikes).tolist(), strict=True))


def _levels(view: RawView, variable: ModelVariable, found: NoisyColumn, rho: float) -> FactorLevels:
    column, values = found.column, _values(found.column)
    if not values:
        raise UnfitError(
            f"No value of {column.name!r} is common. Take it out of C(), or declare it."
        )
    levels = FactorLevels(tuple(values), tuple(values.values()))
    if found.origin != DomainOrigin.DECLARED or (column.low < column.high).any():
        cells = _Cells(column.name, 3, partial(_unnamed_side, column, levels))
        seen = _count(view, cells, rho)[1:]
        pooled = bool(max(*seen.scores, *seen.total().scores) > _POOLED_Z_THRESHOLD)
        has_lower = bool(column.ranges) and column.low[0] < column.high[0]
        if seen.scores[0] > _POOLED_Z_THRESHOLD or (has_lower and pooled):
            # The usual reference has no name, so the one that is best measured takes its place.
            spikes = np.flatnonzero(column.low == column.high)
            cells_of = spikes if column.notation else np.array(levels.numbers, dtype=np.int64)
            commonest = int(found.estimate.counts[cells_of].argmax())
            levels = replace(levels, reference=commonest, is_first=False)
        levels = replace(levels, pooled=pooled)
    if variable.reference is not None:
        if variable.reference not in values:
            raise UnfitError(
                f"{variable.reference!r} is not among the values that were found in "
                f"{column.name!r}. Check its spelling, or declare the column in a schema."
            )
        levels = replace(levels, reference=levels.names.index(variable.reference))
    return levels


def _unnamed_side(column: Column, levels: FactorLevels, texts: pl.Series) -> Ints:
    """0 for a level or a gap; 1 for a value that would sort before them all; 2 for another."""
    numbers = reader_of(column)(texts)
    if column.notation:
        is_before = numbers < levels.numbers[0]
    else:
        is_before = (texts < levels.names[0]).fill_null(False).to_numpy()
    return np.where(np.isnan(numbers) | (levels.of(numbers) >= 0), 0, 2 - is_before)


def _event(
    view: RawView, formula: ModelFormula, found: Mapping[str, NoisyColumn], rho: float
) -> Event | None:
    name, family = formula.response.column, formula.family
    is_needed = family in (ModelFamily.LOGISTIC, ModelFamily.COX)
    if name is None:
        return Event(1.0, True, f"{formula.response.label} is 1") if is_needed else None
    column = found[name].column
    if column.notation is None:
        if family is ModelFamily.POISSON:
            raise UnfitError(f"{name!r} holds text, where a {family} model needs numbers.")
        return _event_of_text(name, _values(column))
    if family and not is_needed:
        return None
    spikes = np.flatnonzero(column.low == column.high)
    common = column.low[spikes[np.argsort(-found[name].estimate.counts[spikes])[:2]]]
    if not spikes.size and not is_needed and column.high[-1] - column.low[0] > 2:
        return None
    values = np.unique([0.0, 1.0, 2.0, *common])
    cells = _Cells(name, values.size + 2, partial(_among, column, FactorLevels((), (*values,))))
    seen = _count(view, cells, rho)[:-1]
    held = np.flatnonzero(seen.scores > _Z_THRESHOLD)
    if held.size > 2 or values.size in held:
        if is_needed:
            raise UnfitError(f"{name!r} has more than two values, where an event has two.")
        return None
    event = (
        1.0 if held.size < 2 and {*values[held]} <= {0, 1} else float(values[held].max(initial=1))
    )
    return Event(event, True, f"{name} is {event:g}")


def _among(column: Column, values: FactorLevels, texts: pl.Series) -> Ints:
    numbers, size = _numbers(column, texts), len(values.numbers)
    places = values.of(numbers)
    return np.where(places >= 0, places, size + np.isnan(numbers))


def _event_of_text(name: str, values: Mapping[str, float]) -> Event:
    """A rare event may have no name, and is then whatever the one common value is not."""
    if len(values) > 2:
        raise UnfitError(f"{name!r} has more than two texts, where a response has two or numbers.")
    words = {each: {*words_of(each).split()} for each in values}
    yes = [each for each in values if words[each] & YES and not words[each] & NO]
    if len(yes) == 1 or len(values) == 2:
        label = yes[0] if len(yes) == 1 else [*values][-1]
        return Event(values[label], True, f"{name} is {label}")
    ((label, number),) = values.items()
    return Event(number, False, f"{name} is not {label}")


def _guessed(found: NoisyColumn, rng: np.random.Generator) -> Floats:
    column, seen = found.column, found.estimate
    cells = column.ranges or column.missing
    counts = np.where(seen.scores > 1, seen.counts, 0)[:cells] + 1e-9
    codes = rng.choice(cells, _GUESSED_ROWS, p=counts / counts.sum())
    if column.notation is None:
        return np.where(codes == column.other, _UNNAMED, codes)
    numbers = in_days(column, column.draw(codes, rng))
    if not np.ptp(numbers):
        # The rare half of a flag may not have been seen.
        _with_each(numbers, [0.0 if numbers[0] == 1 else numbers[0] + 1], rng)
    return numbers


def _with_each(numbers: Floats, wanted: list[float], rng: np.random.Generator) -> None:
    least = int(_LEAST_SHARE * numbers.size)
    for number in wanted:
        if (numbers == number).sum() < least:
            numbers[rng.choice(numbers.size, least, replace=False)] = number
