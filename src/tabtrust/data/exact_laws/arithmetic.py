"""Formulas and orders between columns of numbers or dates."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.data.coding import Coded
from tabtrust.data.exact_laws.law import TRACE, Law, Population
from tabtrust.data.exact_laws.levels import step_of
from tabtrust.data.formulas import evaluate, is_sum
from tabtrust.data.law_candidates import (
    AmountSample,
    Candidate,
    formula_candidates,
    order_candidates,
)
from tabtrust.data.rules import Formula, Order

# All are set by hand.
_SCREENED_ROWS, _LEAST_SCREENED = 2_000, 0.9
"""A candidate is tried on all rows if this share of so many keeps it."""
_LEAST_CHANCE, _LEAST_CHANCE_OF_DATES = 0.1, 0.002
"""The share of its rows in which chance must break a law. Two numbers are often in order because of
their units, and two dates never are."""
_LEAST_VARIATION = 0.05
"""A product is judged within a share of its size, which says little unless it varies this much."""
_STRAY_GAP = 2.5
"""A gap may be so many times as long as is usual, or as is short: one step between round gaps."""
_NEAR, _LEAST_NEAR = 0.3, 0.005
"""A true bound is approached: the gap is within this share of the numbers in that of rows."""

_Graph = dict[str, set[str]]


def arithmetic_laws(columns: Sequence[Coded], population: Population) -> list[Law]:
    """Each column is worked out by at most one formula, and no order follows from the others."""
    numbers = _Numbers([each for each in columns if len(each.numbers) > 1], population)
    dates = combinations([each.name for each in numbers.samples if each.is_date], 2)
    copies = [Candidate(Formula(second, first)) for first, second in dates]
    formulas = _independent([*numbers.laws([*copies, *formula_candidates(numbers.samples)])])
    orders = [*numbers.laws(order_candidates(numbers.samples))]
    return [*formulas, *_unimplied(orders, formulas)]


class _Numbers:
    """The numbers of some columns, on which candidates are tried."""

    def __init__(self, columns: Sequence[Coded], population: Population):
        self._columns, self._population = {each.name: each for each in columns}, population
        rows = population.sample(_SCREENED_ROWS)
        self._screened = {each.name: each.at_rows(rows).amounts(0) for each in columns}
        self._steps = {each.name: step_of(each) for each in columns}
        rng = np.random.default_rng(1)
        self.samples = [
            AmountSample(name, rng.permutation(own), self._steps[name], self._columns[name].dates)
            for name, own in self._screened.items()
        ]

    def laws(self, candidates: Sequence[Candidate]) -> Iterator[Law]:
        """Those that hold, the least broken first and then the likeliest."""
        found = []
        for at, candidate in enumerate(candidates):
            applies, kept = candidate.tally(self._screened, self._steps)
            # Rounding scatters the multiples of small numbers.
            if kept >= (_LEAST_SCREENED if candidate.multiple is None else 0.5) * applies > 0:
                laws = filter(None, map(self._confirmed, self._completions(candidate)))
                if law := next(laws, None):
                    found.append((int(law.broken(0).sum()), candidate.misfit, at, law))
        return (law for *_, law in sorted(found))

    def _completions(self, candidate: Candidate) -> Iterator[Formula | Order]:
        """The rule with the constant or the gap that it lacks, the roundest first."""
        rule = candidate.rule
        if isinstance(rule, Order):
            if rule.within is None:
                yield rule
                return
            first, second = self._amounts(rule.names, 0).values()
            usual, longest = map(_round_above, np.nanquantile(second - first, [1 - TRACE / 10, 1]))
            # A mistyped year would otherwise set the gap.
            gap = longest if longest <= _STRAY_GAP * usual else usual
            if gap <= _STRAY_GAP * rule.within:
                yield replace(rule, within=gap)
        elif candidate.is_complete:
            yield rule
        else:
            stored, result = self._screened[rule.output], evaluate(rule.expression, self._screened)
            held = np.isfinite(stored + result)
            if candidate.multiple is None:
                yield candidate.completed(float(np.rint(np.median((stored - result)[held]))))
                return
            largest = held & (abs(result) >= np.median(abs(result[held & (result != 0)])))
            ratio = float(np.median(stored[largest] / result[largest]))
            for constant in dict.fromkeys(float(f"{ratio:.{digits}g}") for digits in range(1, 7)):
                yield candidate.completed(constant)

    def _confirmed(self, rule: Formula | Order) -> Law | None:
        amounts, population = self._amounts(rule.names, 0), self._population
        applies, broken = rule.judge(amounts, self._steps)
        if broken.sum() > TRACE * applies.sum() or applies.sum() < population.least_evidence:
            return None
        rng = np.random.default_rng(2)
        shuffled = {name: rng.permutation(own[applies]) for name, own in amounts.items()}
        by_chance = int(rule.judge(shuffled, self._steps)[1].sum())
        least, evidence = _LEAST_CHANCE, population.least_evidence
        if isinstance(rule, Formula):
            output = amounts[rule.output][applies]
            if not is_sum(rule.expression) and output.std() < _LEAST_VARIATION * abs(output.mean()):
                return None
        elif self._columns[rule.names[0]].dates:
            least, evidence = _LEAST_CHANCE_OF_DATES, evidence / 4
        else:
            first, second = (own[applies] for own in amounts.values())
            if (second - first < _NEAR * np.maximum(abs(first), abs(second))).mean() < _LEAST_NEAR:
                return None
        if by_chance < max(least * applies.sum(), evidence) or broken.sum() > TRACE * by_chance:
            return None
        return Law(rule, by_chance / population.rows, partial(self._broken, rule))

    def _broken(self, rule: Formula | Order, table: int) -> Flags:
        return rule.judge(self._amounts(rule.names, table), self._steps)[1]

    def _amounts(self, names: Sequence[str], table: int) -> dict[str, Floats]:
        return {name: self._columns[name].amounts(table) for name in names}


def _round_above(gap: float) -> float:
    """The longest gap is somebody's own, so a law names a round one beyond it."""
    if not 0 < gap < 1e299:
        return 0.0
    power = 10.0 ** math.floor(math.log10(gap))
    return float(f"{next(each * power for each in (2, 5, 10, 20) if each * power > gap):.1g}")


def _independent(formulas: Sequence[Law]) -> list[Law]:
    """Without those that would work a column out twice, or from itself."""
    kept = []
    feeds: _Graph = {}
    outputs: set[str] = set()
    for law in formulas:
        *inputs, output = law.rule.names
        if output not in outputs and not _reached(feeds, output) & {*inputs}:
            kept.append(law)
            outputs.add(output)
            for name in inputs:
                feeds.setdefault(name, set()).add(output)
    return kept


def _unimplied(orders: Sequence[Law], formulas: Sequence[Law]) -> list[Law]:
    """One for each pair, with its gap if it has one, unless a formula or two orders say it."""
    within = [{*law.rule.names} for law in formulas]
    pairs: dict[tuple[str, ...], Law] = {}
    for law in orders:
        is_new = law.rule.names not in pairs or _has_gap(law)
        if is_new and not any({*law.rule.names} <= names for names in within):
            pairs[law.rule.names] = law
    for (first, last), law in sorted(pairs.items(), key=lambda each: each[1].chance):
        below: _Graph = {}
        for lower, higher in pairs.keys() - {(first, last)}:
            below.setdefault(lower, set()).add(higher)
        if not _has_gap(law) and last in _reached(below, first):
            del pairs[first, last]
    return [*pairs.values()]


def _has_gap(law: Law) -> bool:
    return isinstance(law.rule, Order) and law.rule.within is not None


def _reached(graph: Mapping[str, set[str]], start: str) -> set[str]:
    reached: set[str] = set()
    waiting = [start]
    while waiting:
        new = graph.get(waiting.pop(), set()) - reached
        reached |= new
        waiting += new
    return reached
