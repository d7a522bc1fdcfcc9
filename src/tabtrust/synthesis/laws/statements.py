"""A pattern of empty cells, as the few rules that a person would write."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tabtrust.arrays import Flags
from tabtrust.data.column import OTHER, Column
from tabtrust.data.conditions import Condition
from tabtrust.data.rules import Forbid, IfThen, Lookup, Rule
from tabtrust.parsing.notation import Dates
from tabtrust.parsing.rows import spell
from tabtrust.synthesis.laws.law import LawKind
from tabtrust.synthesis.one_way import OneWay

_MIN_LOOKUP_CASES, _MIN_LOOKUP_SHARE = 3, 0.7
"""A lookup gives so many different results, for this share of the rows."""
_MAX_LISTED_RUN = 3
"""A longer run of neighbouring numbers is written by its ends."""
_MAX_SIMPLE_RULES = 5
"""A threshold takes two, and one that lies inside a range, beside missing values, up to five."""


@dataclass(frozen=True)
class PairRules:
    """`columns` has first the one that the other depends on."""

    kind: LawKind
    columns: tuple[str, str]
    rules: tuple[Rule, ...]

    @classmethod
    def of(cls, empty: Flags, first: OneWay, second: OneWay) -> "PairRules":
        """`empty` is shaped (the cells of the first column, those of the second)."""
        ways = _one_way(empty, first, second), _one_way(empty.T, second, first)
        ranks = [LawKind.LOOKUP, LawKind.SKIP_LOGIC, LawKind.EMPTY_CELLS]
        return min(ways, key=lambda way: (not way.is_simple, ranks.index(way.kind), len(way.rules)))

    @property
    def is_simple(self) -> bool:
        """Whether it is a lookup or takes only a few rules."""
        is_short = len(self.rules) <= _MAX_SIMPLE_RULES and Forbid not in map(type, self.rules)
        return self.kind is LawKind.LOOKUP or is_short

    def sentence(self) -> str:
        """In words."""
        if self.kind is LawKind.LOOKUP:
            return Lookup(self.columns).sentence()
        return " ".join(rule.sentence() for rule in self.rules)


def _one_way(empty: Flags, first: OneWay, second: OneWay) -> PairRules:
    """The first column's values are grouped by what they allow of the second."""
    drawn, patterns = second.counts > 0, defaultdict(list)
    for cell in np.flatnonzero((first.counts > 0) & (empty & drawn).any(axis=1)):
        patterns[(empty[cell] & drawn).tobytes()].append(cell)
    rules: list[Rule] = []
    pairs: list[tuple[str, Any]] = []
    # A value that is too rare to have been seen is left free, and so says nothing here.
    is_bound = (empty & (first.counts > 0)[:, None]).any(axis=0)
    results, settled, skips = 0, 0.0, False
    for pattern, cells in patterns.items():
        forbidden = np.frombuffer(pattern, dtype=bool)
        given = _conditions(first, np.isin(np.arange(first.column.size), cells))
        allowed = _conditions(second, ~forbidden)
        if (drawn & ~forbidden & is_bound).sum() == 1:
            results, settled = results + 1, settled + first.counts[cells].sum()
        if len(allowed) > 1:
            rules += map(Forbid, product(given, _conditions(second, forbidden)))
            continue
        (then,) = allowed
        is_blank = then.values == (None,) or (then.values == (0,) and drawn.sum() > 2)
        skips |= is_blank and not then.negated
        is_named = len(given) == 1 and not given[0].negated and None not in given[0].values
        if is_named and given[0].values and len(then.values) == 1 and not then.negated:
            pairs += [(spell(key), then.values[0]) for key in given[0].values]
        else:
            rules += [IfThen.of([each], then) for each in given]
    names = first.column.name, second.column.name
    total = first.counts.sum()
    keyed = max(total - first.counts[first.column.pooled].sum(), total / 2)
    if results >= _MIN_LOOKUP_CASES and settled > _MIN_LOOKUP_SHARE * keyed:
        listed = [Lookup(names, tuple(pairs))] if pairs else []
        return PairRules(LawKind.LOOKUP, names, (*listed, *rules))
    rules[:0] = Lookup(names, tuple(pairs)).cases
    return PairRules(LawKind.SKIP_LOGIC if skips else LawKind.EMPTY_CELLS, names, tuple(rules))


def _conditions(one_way: OneWay, cells: Flags) -> list[Condition]:
    """Conditions that together name those of the `cells` that are ever drawn."""
    drawn = one_way.counts > 0
    own, rest = (_pieces(one_way.column, each & drawn, drawn) for each in (cells, ~cells))

    def length(pieces: list[Condition]) -> int:
        return sum(len(each.values) or 2 for each in pieces)

    return [~rest[0]] if len(rest) == 1 and (len(own) > 1 or length(rest) < length(own)) else own


def _pieces(column: Column, cells: Flags, drawn: Flags) -> list[Condition]:
    names = [*column.labels, OTHER if column.is_text else None, None]
    values: list[Any] = [
        name for name, own in zip(names, cells[column.ranges :], strict=True) if own
    ]
    ranges = np.flatnonzero(drawn[: column.ranges])
    runs = np.split(ranges, np.flatnonzero(np.diff(cells[ranges])) + 1)
    pieces = []
    for run in (run for run in runs if run.size and cells[run[0]]):
        if run.size <= _MAX_LISTED_RUN and (column.low[run] == column.high[run]).all():
            values += [plain_value(column, each) for each in column.low[run]]
            continue
        is_first, is_last = run[0] == ranges[0], run[-1] == ranges[-1]
        low = None if is_first and not is_last else plain_value(column, column.low[run[0]])
        high = None if is_last else plain_value(column, column.high[run[-1]])
        pieces.append(Condition(column.name, (), low, high))
    return [*pieces, Condition(column.name, tuple(dict.fromkeys(values)))] if values else pieces


def plain_value(column: Column, value: float) -> str | float:
    """One of a column's numbers or dates, as a schema would write it."""
    if isinstance(column.notation, Dates):
        return str(column.notation.text(np.array([value]))[0])
    return int(value) if value.is_integer() and abs(value) < 2**53 else float(value)
