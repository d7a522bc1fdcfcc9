"""Choosing likely formulas and orders with the exponential mechanism, until none stands out."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.formulas import Operation, operation
from tabtrust.data.law_candidates import (
    Candidate,
    formula_candidates,
    order_candidates,
    rearrangements,
)
from tabtrust.data.rules import Amounts, Formula, Order, can_join, in_working_order
from tabtrust.privacy.row_tests import RowTests, RuleScores
from tabtrust.privacy.views import RawView
from tabtrust.synthesis.laws.amounts import ChanceRows, readers
from tabtrust.synthesis.laws.confirmation import affordable


@dataclass(frozen=True)
class _Search:
    """How one kind of law is chosen.

    A candidate beats choosing nothing if it is broken under `tolerance` times as often as chance
    would break it, or less where it would still score `enough_sigmas`. A choice aims for noise of
    `noise_share` of the rows, for up to `budget_share` of the budget. It reads `least_rows` or
    more, and `rows_per_sigma` of the noise that the whole budget would buy.
    """

    most_laws: int
    tolerance: float
    enough_sigmas: float
    noise_share: float
    budget_share: float
    least_rows: int
    rows_per_sigma: int


# Chance breaks a formula in nearly every row, so few rows show one. It may break an order in only
# a twentieth. The figures were set on public tables of 3,000 to 50,000 rows.
_FORMULAS = _Search(16, 0.25, np.inf, 0.018, 0.004, 3_000, 800)
_ORDERS = _Search(10, 0.5, 8, 0.004, 0.006, 20_000, 5_000)
_LEAST_TOLERANCE = 0.08
"""The strictest that a tolerance becomes. It lets through a law with a few faulty rows."""
_MIN_CHANCE_SHARE = 0.05
"""A rule that chance breaks less often may be an artefact of the noise in the columns' ends."""
_MIN_CHANCE_SIGMAS = 6
"""A rule that chance breaks in fewer rows, in units of the choice's noise, could not be told."""
_PRIOR_OF_NONE, _PRIOR_OF_DISJOINT = 1.5, -3.0
"""Log odds: for choosing nothing, and for a rule whose columns may never both have a value."""
_PRIOR_OF_EXACT, _PRIOR_OF_A_STEP = 12.0, -4.0
"""Log odds: for a formula that holds to the last digit, and by the log of its output's step."""
_MAX_PART_CHANGES = 4
"""How often a sum may gain or lose a part after it was chosen."""
_MULTIPLE_REACH, _PRIOR_OF_A_DIGIT = 0.035, -2.0
"""How far a multiple may be from its bucket, and the log odds of each digit that it needs."""


class Proposer:
    """Spends on choosing. Nothing that it proposes has been confirmed."""

    def __init__(self, view: RawView, chance: ChanceRows, rows: float):
        self._view, self._chance, self._rows = view, chance, rows

    def formulas(self, declared: Sequence[Formula], kept: Collection[str]) -> list[Formula]:
        """Beyond the `declared` ones. No column in `kept` is made an output."""
        known = list(declared)
        self._chance.apply(in_working_order(known))
        candidates = [
            each
            for each in formula_candidates([*self._chance.samples.values()])
            if each.rule.names[-1] not in kept
        ]
        for chosen, allowed in self._choices(_FORMULAS, candidates):
            formula = self._with_constant(chosen) if not chosen.is_complete else chosen.rule
            assert not isinstance(formula, Order)
            if formula and can_join(known, formula):
                formula = self._rearranged(self._with_best_parts(formula, known), known, kept)
                known.append(formula)
                self._chance.apply(in_working_order(known))
                allowed &= [each.rule.names[-1] != formula.output for each in candidates]
        return known[len(declared) :]

    def orders(self, declared: Sequence[Order]) -> list[Order]:
        """Beyond the `declared` ones. One that has a longest gap holds to it in most rows."""
        known = list(declared)
        candidates = order_candidates([*self._chance.samples.values()])
        for chosen, allowed in self._choices(_ORDERS, candidates, known):
            assert isinstance(chosen.rule, Order)
            known.append(chosen.rule)
            allowed &= _open_orders(candidates, known)
        return known[len(declared) :]

    def _choices(
        self, search: _Search, candidates: list[Candidate], orders: Sequence[Order] = ()
    ) -> Iterator[tuple[Candidate, Flags]]:
        """Each comes with the flags of those still allowed, which the caller may clear."""
        chance, (tests, rows, rho) = self._chance, self._sample(search, candidates)
        present = [chance.present_shares(each.rule.names) for each in candidates]
        shares = np.array([chance.broken_share(each) for each in candidates])
        applies = rows * np.array([chance.applying_share(each.rule) for each in candidates]) + 1
        noises = self._view.budget.sigma_for(rho) / applies
        floors = np.maximum(_MIN_CHANCE_SIGMAS * noises, _MIN_CHANCE_SHARE)
        allowed = (shares >= floors) & _open_orders(candidates, orders)
        if not allowed.any():
            return
        scores = self._scores(tests, candidates, allowed)
        may_be_disjoint = np.array(
            [len(own) - sum(own) - (1 - min(own)) > 0.7 * min(own) for own in present]
        )
        prior = _PRIOR_OF_DISJOINT * may_be_disjoint - [each.misfit for each in candidates]
        prior -= math.log(allowed.sum()) / 2 + _PRIOR_OF_NONE
        may_go_on = False
        for turn in range(search.most_laws):
            before = dict(chance.amounts)
            # A rule that would stand out anyway is held to a stricter standard.
            tolerances = np.minimum(search.tolerance * shares, search.enough_sigmas * noises)
            tolerances = np.maximum(tolerances, _LEAST_TOLERANCE * shares)
            at = scores.choose(tolerances, prior, allowed, rho, "choose a law")
            if at is None and not may_go_on:
                return
            # A table that has one law often has more, so one round without is not yet the end.
            may_go_on = turn == 0 or (may_go_on and at is not None)
            if at is None:
                continue
            allowed[at] = False
            yield candidates[at], allowed
            changed = {name for name, own in chance.amounts.items() if own is not before[name]}
            for other in np.flatnonzero(allowed):
                if changed.intersection(candidates[other].rule.names):
                    shares[other] = chance.broken_share(candidates[other])
            allowed &= shares >= floors
            if not allowed.any() or rho > self._view.budget.left / 6:
                return

    def _sample(
        self, search: _Search, candidates: Sequence[Candidate]
    ) -> tuple[RowTests[dict[str, Floats]], float, float]:
        """Some rows of the columns that the candidates read, their number, and a choice's rho."""
        budget, chance = self._view.budget, self._chance
        named = {name for each in candidates for name in each.rule.names}
        enough = max(search.least_rows, search.rows_per_sigma * budget.sigma_for(budget.rho))
        one_in = max(int(self._rows / enough), 1)
        # Equal rows are in the sample together or not at all, so it needs many different ones.
        variety = sum(math.log(max(chance.samples[name].distinct, 1)) for name in named) / 2
        one_in = one_in if variety > math.log(100 * one_in) else 1
        columns = [column for name, column in chance.columns.items() if name in named]
        rows = max(self._rows / one_in, 1)
        rho = affordable(budget, search.noise_share * rows, 1e-5, search.budget_share)
        return self._view.row_tests(readers(columns), one_in), rows, rho

    def _scores(
        self, tests: RowTests[dict[str, Floats]], candidates: Sequence[Candidate], asked: Flags
    ) -> RuleScores:
        return tests.scores(
            [
                (partial(_answers, each, self._chance.steps), each.buckets) if wanted else None
                for each, wanted in zip(candidates, asked, strict=True)
            ]
        )

    def _best(
        self, search: _Search, formulas: Sequence[Formula], prior: Floats, exact_first: bool = False
    ) -> Formula | None:
        """The one that most rows keep, unless even that is often broken."""
        candidates = [*map(Candidate, formulas)]
        if exact_first:
            candidates += [Candidate(each, is_exact=True) for each in formulas]
            prior = np.append(prior, prior + _PRIOR_OF_EXACT)
        everyone = np.ones(len(candidates), dtype=bool)
        tests, _, rho = self._sample(search, candidates)
        at = self._scores(tests, candidates, everyone).choose(
            _FORMULAS.tolerance * everyone, prior, everyone, rho, "choose a law"
        )
        return None if at is None else formulas[at % len(formulas)]

    def _with_constant(self, candidate: Candidate) -> Formula | None:
        """The fullest bucket gives an offset exactly, and a multiple to within a few percent."""
        tests, _, rho = self._sample(_FORMULAS, [candidate])
        noisy = tests.histogram(
            partial(_buckets, candidate, self._chance.steps), candidate.buckets, rho, "choose a law"
        )
        if candidate.multiple is None:
            return candidate.completed(candidate.constant_at(2 * int(noisy.counts[::2].argmax())))
        rough = candidate.constant_at(int((noisy.counts[1:] + noisy.counts[:-1]).argmax()) + 1)
        power = math.floor(math.log10(abs(rough))) - 3
        ends = sorted(rough / 10.0**power * (1 + side * _MULTIPLE_REACH) for side in (-1, 1))
        wholes = range(round(ends[0]), round(ends[1]) + 1)
        digits = np.array([len(str(abs(each)).rstrip("0")) for each in wholes])
        formulas = [candidate.completed(float(f"{each}e{power}")) for each in wholes]
        return self._best(_FORMULAS, formulas, _PRIOR_OF_A_DIGIT * (digits - 2), True)

    def _rearranged(
        self, formula: Formula, known: Sequence[Formula], kept: Collection[str]
    ) -> Formula:
        """A product and its two ratios nearly hold together, but only one was worked out."""
        forms = rearrangements(formula, [*self._chance.samples])
        forms = [each for each in forms if each.output not in kept and each != formula]
        forms = [each for each in forms if can_join(known, each)]
        if not forms:
            return formula
        forms.append(formula)
        # If the column with the finest steps is worked out, the other two forms hold as well.
        outputs = [self._chance.samples[each.output] for each in forms]
        steps = np.log([each.step / (each.moments[1] or 1) + 1e-9 for each in outputs])
        prior = (_PRIOR_OF_A_STEP * (steps - steps.min())).clip(min=-_PRIOR_OF_EXACT / 1.5)
        return self._best(_FORMULAS, forms, prior, exact_first=True) or formula

    def _with_best_parts(self, formula: Formula, known: Sequence[Formula]) -> Formula:
        """A part that is mostly zero is easily missed or added, so a sum is tried on more rows."""
        samples = self._chance.samples
        sparse = [
            name
            for name, each in samples.items()
            if each.distinct > 1 and each.zeros > 0.5 and name != formula.output
        ]
        for _ in range(_MAX_PART_CHANGES):
            parts, form = formula.inputs, formula.expression
            if not (isinstance(form, Operation) and form == operation("+", *parts)):
                break
            sets = [
                [each for each in samples if (each in parts) != (each == name)] for name in sparse
            ]
            others = [Formula(formula.output, operation("+", *own)) for own in sets if own[1:]]
            if not (others := [each for each in others if can_join(known, each)]):
                break
            prior = np.append(0.0, np.full(len(others), -_PRIOR_OF_NONE - math.log(len(others))))
            best = self._best(_ORDERS, [formula, *others], prior)
            if best in (None, formula):
                break
            formula = best or formula
        return formula


def _open_orders(candidates: Sequence[Candidate], known: Sequence[Order]) -> Flags:
    """Which candidates the `known` orders neither imply nor contradict. A short gap is news."""
    after: dict[str, set[str]] = {}
    for first, second in (order.names for order in known):
        later = {second, *after.get(second, ())}
        for name in {first, *(name for name, own in after.items() if first in own)}:
            after.setdefault(name, set()).update(later)
    short = {order.names for order in known if order.within is not None}

    def is_open(rule: Formula | Order) -> bool:
        if isinstance(rule, Formula):
            return True
        first, second = rule.names
        if first in after.get(second, ()) or rule.names in short:
            return False
        if second not in after.get(first, ()):
            return True
        # Two gaps from the same column, or to it, already hold this pair close.
        is_held = all(any(name in names for names in short) for name in rule.names)
        return rule.within is not None and not is_held

    return np.array([is_open(each.rule) for each in candidates], dtype=bool)


def _answers(candidate: Candidate, steps: dict[str, float], amounts: Amounts) -> Ints:
    return candidate.answers(amounts, steps)


def _buckets(candidate: Candidate, steps: dict[str, float], amounts: Amounts) -> Ints:
    return (candidate.answers(amounts, steps).astype(np.int64) - 2).clip(min=-1)
