"""The rules that no synthetic row may break, whether a schema declares them or they are found.

Each reads the columns in its `names`. Its `check`, `allowed` and `broken` take those columns, and
their codes and values, in that order. `Order` and `Formula` can also judge bare numbers.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.conditions import Condition
from tabtrust.data.formulas import Expression, columns_in, evaluate, is_sum, parse_formula, written
from tabtrust.errors import InputError, require_column
from tabtrust.parsing.notation import Dates
from tabtrust.parsing.rows import spell

Amounts = Mapping[str, Floats]
"""Each column's numbers by its name, with dates as days and NaN for anything else."""
Dictated = tuple[Flags | Ints, Ints | int, Floats | float]
"""The rows to which a rule gives a value, and that value's cell and number."""

_EXAMPLES = (
    '{"order": ["start", "end"]}, {"formula": "total = room + drugs"}, '
    '{"lookup": ["town", "region"]}, {"if": {"sex": "male"}, "then": {"pregnancies": null}} or '
    '{"forbid": {"age": {"maximum": 15}, "married": "yes"}}'
)
# How far a formula's result may lie from the stored one, as a share of it. A sum may have been
# stored in single precision, a constant is known to four digits, and a product of measurements
# (body mass index, for one) is often worked out before they are rounded.
_SUM_TOLERANCE, _UNARY_TOLERANCE, _PRODUCT_TOLERANCE = 3e-6, 5e-4, 4e-3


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
        return {"forbid": _to_json(self.conditions)}

    def sentence(self) -> str:
        """The rule in words."""
        # "Is not A or B" reads more easily than "is not at most 5", so values come last.
        *given, last = sorted(self.conditions, key=lambda each: bool(each.values))
        return IfThen((*given, last)).sentence() if given else f"{(~last).sentence()}."

    def check(self, columns: Sequence[Column]) -> None:
        """Refuse a rule that cannot be applied to its `columns`."""
        for condition, column in zip(self.conditions, columns, strict=True):
            condition.check(column)

    def allowed(self, columns: Sequence[Column]) -> Floats:
        """For each combination of the columns' cells, the share of it that keeps the rule."""
        shares = map(Condition.shares, self.conditions, columns)
        return 1 - reduce(np.multiply.outer, shares, np.ones(()))

    def broken(self, columns: Sequence[Column], codes: Ints, values: Floats) -> Flags:
        """Which drawn rows break the rule."""
        met: Flags = np.all([*map(Condition.holds, self.conditions, columns, codes, values)], 0)
        return met


@dataclass(frozen=True)
class IfThen(Forbid):
    """Skip logic: a row that meets all but the last condition meets the opposite of the last."""

    @classmethod
    def of(cls, given: Sequence[Condition], then: Condition) -> "IfThen":
        """A row that meets all the `given` conditions meets `then`."""
        return cls((*given, ~then))

    def to_json(self) -> dict[str, Any]:
        return {"if": _to_json(self.conditions[:-1]), "then": _to_json([~self.conditions[-1]])}

    def sentence(self) -> str:
        return f"If {_in_words(self.conditions[:-1])}, then {(~self.conditions[-1]).sentence()}."

    @property
    def dictates(self) -> bool:
        """Whether it asks for one value, which a draw from a range of them would seldom hit."""
        last = self.conditions[-1]
        return last.negated and len(last.values) == 1 and last.values[0] not in (None, "")

    def allowed(self, columns: Sequence[Column]) -> Floats:
        *given, wrong = map(Condition.shares, self.conditions, columns)
        if self.dictates and (cell := self.conditions[-1].place(columns[-1])[0]) >= 0:
            wrong[cell] = 0
        return 1 - reduce(np.multiply.outer, [*given, wrong], np.ones(()))

    def dictated(self, columns: Sequence[Column], codes: Ints, values: Floats) -> Dictated:
        """For drawn rows, given all the columns that it reads."""
        cell, value = self.conditions[-1].place(columns[-1])
        given = map(Condition.holds, self.conditions[:-1], columns, codes, values)
        return np.all([*given], 0) & (cell >= 0), max(cell, 0), value


@dataclass(frozen=True)
class Lookup:
    """The second column follows from the first, by these pairs of `values`.

    With none, the pairs are measured privately.
    """

    names: tuple[str, str]
    values: tuple[tuple[str, Any], ...] = ()

    def to_json(self) -> dict[str, Any]:
        """The rule as a schema writes it."""
        return {"lookup": list(self.names)} | ({"values": dict(self.values)} if self.values else {})

    def sentence(self) -> str:
        """The rule in words."""
        return f"{self.names[1]} follows from {self.names[0]}."

    def check(self, columns: Sequence[Column]) -> None:
        """Any two columns will do."""

    @property
    def dictates(self) -> bool:
        """Whether its pairs are known."""
        return bool(self.values)

    def allowed(self, columns: Sequence[Column]) -> Floats:
        """For each cell of the first column, the share of it that may go with each of the other."""
        first, second = columns
        allowed, listed = np.zeros((first.size, second.size + 1)), np.zeros(first.size)
        for case, cell in zip(self.cases, _pairs(self, first, second).cells, strict=True):
            keys = case.conditions[0].shares(first)
            allowed[:, cell] += keys
            listed += keys
        # Shares that add up to a whole cell must leave nothing of it.
        unlisted = (1 - listed).round(9).clip(min=0)
        shares: Floats = (allowed[:, :-1] + unlisted[:, None]).clip(max=1)
        return shares

    def broken(self, columns: Sequence[Column], codes: Ints, values: Floats) -> Flags:
        """Which drawn rows break the rule."""
        pairs = _pairs(self, *columns)
        rows, case = pairs.cases_of(codes[0], values[0])
        is_word = np.isnan(pairs.values[case]) & (codes[1, rows] == pairs.cells[case])
        is_right = is_word | (values[1, rows] == pairs.values[case])
        broken = np.zeros(codes.shape[1], dtype=bool)
        broken[rows[~is_right]] = True
        return broken

    def dictated(self, columns: Sequence[Column], codes: Ints, values: Floats) -> Dictated:
        """For drawn rows, given both columns."""
        pairs = _pairs(self, *columns)
        rows, case = pairs.cases_of(codes[0], values[0])
        rows, case = rows[pairs.cells[case] >= 0], case[pairs.cells[case] >= 0]
        return rows, pairs.cells[case], pairs.values[case]

    @cached_property
    def cases(self) -> list[IfThen]:
        """One for each value of the second column."""
        keys = defaultdict(list)
        for key, value in self.values:
            keys[value].append(key)
        first, second = self.names
        return [
            IfThen.of([Condition.parse(first, own)], Condition.parse(second, value))
            for value, own in keys.items()
        ]


@dataclass(frozen=True)
class _Pairs:
    """A lookup's cases: of each cell that is no number, and of the sorted numeric `keys`.

    Each case gives one of the `cells` and `values`. A case or a cell of -1 is none.
    """

    of_cells: Ints
    keys: Floats
    of_keys: Ints
    cells: Ints
    values: Floats

    def cases_of(self, codes: Ints, values: Floats) -> tuple[Ints, Ints]:
        """The rows that hold a key, and the case of each."""
        at = np.searchsorted(self.keys, values)
        cases = np.where(self.keys[at] == values, self.of_keys[at], self.of_cells[codes])
        rows = np.flatnonzero(cases >= 0)
        return rows, cases[rows]


@lru_cache(64)  # Drawing asks again with each redraw.
def _pairs(lookup: Lookup, first: Column, second: Column) -> _Pairs:
    of_cells, keys = np.full(first.size, -1), dict[float, int]()
    for at, case in enumerate(lookup.cases):
        given = case.conditions[0]
        of_cells[given.holds(first, np.arange(first.size), np.full(first.size, np.nan))] = at
        keys |= dict.fromkeys(given.spans(first)[:, 0].tolist(), at)
    # NaN sorts last, so that every search ends on an entry.
    numbers, cases = np.array([*sorted(keys.items()), (np.nan, -1)]).T
    places = np.array([case.conditions[1].place(second) for case in lookup.cases]).reshape(-1, 2)
    return _Pairs(of_cells, numbers, cases.astype(int), places[:, 0].astype(int), places[:, 1])


@dataclass(frozen=True)
class Order:
    """The first column is at most the second, wherever both have a value.

    The gap between them is at most `within`, if that is given. For dates it is in days.
    """

    names: tuple[str, str]
    within: float | None = None

    def to_json(self) -> dict[str, Any]:
        """The rule as a schema writes it."""
        gap = {} if self.within is None else {"within": self.within}
        return {"order": list(self.names), **gap}

    def sentence(self) -> str:
        """The rule in words."""
        gap = "" if self.within is None else f", and within {spell(self.within)} of it"
        return f"{self.names[0]} is at most {self.names[1]}{gap}."

    def check(self, columns: Sequence[Column]) -> None:
        """Refuse a rule that cannot be applied to its `columns`."""
        first, second = (column.notation for column in columns)
        if any(map(_holds_only_text, columns)) or (
            first and second and isinstance(first, Dates) != isinstance(second, Dates)
        ):
            raise InputError(
                f"The rule that {self.names[0]!r} is at most {self.names[1]!r} needs two columns "
                'of numbers or two of dates. Check their "type" in the schema.'
            )

    def allowed(self, columns: Sequence[Column]) -> Floats:
        """For each pair of cells, 1 if some of its values keep the order and 0 if none do."""
        first, second = columns
        allowed = np.ones((first.size, second.size))
        in_order = np.less_equal.outer(in_days(first, first.low), in_days(second, second.high))
        allowed[: first.ranges, : second.ranges] = in_order
        return allowed

    def broken(self, columns: Sequence[Column], _: Ints, values: Floats) -> Flags:
        """Which drawn rows break the rule."""
        return self.judge(amounts_of(columns, values), {})[1]

    def judge(self, amounts: Amounts, steps: Mapping[str, float]) -> tuple[Flags, Flags]:
        """The rows that the rule applies to, and those that break it."""
        with np.errstate(over="ignore"):
            gaps = amounts[self.names[1]] - amounts[self.names[0]]
        # A difference of floats may be a hair over the gap that it stands for.
        longest = np.inf if self.within is None else self.within * (1 + 1e-9)
        return ~np.isnan(gaps), (gaps < 0) | (gaps > longest)


@dataclass(frozen=True)
class Formula:
    """The `output` column is the `expression`, wherever both have a value. Dates count in days."""

    output: str
    expression: Expression

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the output is worked out from."""
        return columns_in(self.expression)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that the rule reads, with the output last."""
        return (*self.inputs, self.output)

    def to_json(self) -> dict[str, Any]:
        """The rule as a schema writes it."""
        return {"formula": f"{written(self.output)} = {written(self.expression)}"}

    def sentence(self) -> str:
        """The rule in words."""
        return f"{self.to_json()['formula']}."

    def check(self, columns: Sequence[Column]) -> None:
        """Refuse a rule that cannot be applied to its `columns`."""
        for column in filter(_holds_only_text, columns):
            raise InputError(
                f"The formula for {self.output!r} needs numbers or dates in {column.name!r}. "
                'Check its "type" in the schema.'
            )

    def broken(self, columns: Sequence[Column], _: Ints, values: Floats) -> Flags:
        """Which drawn rows break the rule."""
        return self.judge(amounts_of(columns, values), steps_of(columns))[1]

    def judge(
        self, amounts: Amounts, steps: Mapping[str, float], exactly: bool = False
    ) -> tuple[Flags, Flags]:
        """The rows that the rule applies to, and those that break it by more than rounding.

        `steps` has the spacing of each column's values, which is 0 if they may be any float. To
        keep it `exactly`, the output must have been worked out from the inputs as they are stored.
        """
        stored, step = amounts[self.output], steps[self.output]
        slack, share = 0.501 * step, _PRODUCT_TOLERANCE if self.inputs[1:] else _UNARY_TOLERANCE
        if is_sum(self.expression):
            # Parts with decimals may have been rounded after they were added up.
            slack += sum(steps[name] for name in self.inputs if steps[name] < 1) / 2
        if exactly or is_sum(self.expression):
            share = _SUM_TOLERANCE * (step < 1)
        with np.errstate(all="ignore"):
            errors = abs(evaluate(self.expression, amounts) - stored)
        applies = errors < np.inf
        return applies, applies & (errors > (slack + share * abs(stored) if share else slack))


Rule = Forbid | Lookup | Order | Formula


def parse_rule(given: Any, names: Sequence[str]) -> Rule:
    """Read one of a schema's `rules`."""
    rule: Rule
    match given:
        case {"order": [str(first), str(second)], **rest} if rest.keys() <= {"within"}:
            rule = Order((first, second), _longest_gap(rest.get("within")))
        case {"forbid": {**conditions}} if len(given) == 1 and conditions:
            rule = Forbid(_conditions(conditions))
        case {"if": {**conditions}, "then": {**then}} if (
            len(given) == 2 and conditions and len(then) == 1
        ):
            rule = IfThen.of(_conditions(conditions), *_conditions(then))
        case {"lookup": [str(first), str(second)]} if len(given) == 1:
            rule = Lookup((first, second))
        case {"lookup": [str(first), str(second)], "values": {**pairs}} if len(given) == 2:
            values = (Condition.parse(second, [each]).values[0] for each in pairs.values())
            rule = Lookup((first, second), tuple(zip(map(spell, pairs), values, strict=True)))
        case {"formula": str(text)} if len(given) == 1:
            rule = Formula(*parse_formula(text))
        case _:
            raise InputError(f"The rule {given!r} is not understood. Write it like {_EXAMPLES}.")
    for name in rule.names:
        require_column(name, names, "A rule")
    if len({*rule.names}) < max(len(rule.names), 1 if isinstance(rule, Forbid) else 2):
        raise InputError(f"The rule {given!r} must relate different columns. Correct its names.")
    return rule


def dictated_values(rules: Sequence[Rule]) -> list[Condition]:
    """Each one value that some of the `rules` give to a column."""
    cases = (case for rule in rules if isinstance(rule, Lookup) for case in rule.cases)
    given = (rule for rule in (*cases, *rules) if isinstance(rule, IfThen) and rule.dictates)
    return [~rule.conditions[-1] for rule in given]


def in_working_order(formulas: Sequence[Formula]) -> list[Formula]:
    """Each after those that give its inputs. Refuses two for one column, and a circle of them."""
    by_output = {formula.output: formula for formula in formulas}
    for formula in formulas:
        if by_output[formula.output] != formula:
            raise InputError(f"Two formulas give {formula.output!r}. Keep one of them.")
    graph = TopologicalSorter({formula.output: formula.inputs for formula in formulas})
    try:
        return [by_output[name] for name in graph.static_order() if name in by_output]
    except CycleError as error:
        raise InputError(
            f"The formulas work out {error.args[1][0]!r} from itself. Remove one of them."
        ) from None


def can_join(known: Sequence[Formula], formula: Formula) -> bool:
    """Whether a further formula can be worked out along with the `known` ones."""
    try:
        return len(in_working_order([*known, formula])) > len(known)
    except InputError:
        return False


def in_days(column: Column, values: Floats) -> Floats:
    """Dates and moments on one scale. Numbers pass unchanged."""
    return values / getattr(column.notation, "per_day", 1)


def amounts_of(columns: Sequence[Column], values: Floats) -> dict[str, Floats]:
    """The drawn `values` of each column, by its name."""
    return {each.name: in_days(each, own) for each, own in zip(columns, values, strict=True)}


def steps_of(columns: Sequence[Column]) -> dict[str, float]:
    """How finely each column is written, with dates in days.

    A coarser grid that its values keep to is no rounding, and must not excuse a wrong formula.
    """
    plain = {each.name: each.notation and replace(each.notation, spacing=None) for each in columns}
    return {name: min(own.grid.step / own.per_day, 1) if own else 0 for name, own in plain.items()}


def _holds_only_text(column: Column) -> bool:
    return bool(column.labels) and column.notation is None


def _conditions(given: Mapping[Any, Any]) -> tuple[Condition, ...]:
    return tuple(Condition.parse(str(name), test) for name, test in given.items())


def _to_json(conditions: Sequence[Condition]) -> dict[str, Any]:
    return {condition.name: condition.to_json() for condition in conditions}


def _in_words(conditions: Sequence[Condition]) -> str:
    return " and ".join(condition.sentence() for condition in conditions)


def _longest_gap(given: Any) -> float | None:
    if given is not None and not (type(given) in (int, float) and 0 <= given < 1e300):
        raise InputError(f'"within" cannot be {given!r}. Give a number, in days for dates.')
    return None if given is None else float(given)
