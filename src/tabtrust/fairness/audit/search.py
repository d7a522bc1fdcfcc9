"""The search for subgroups in which a score is miscalibrated, each described by a rule.

Every rule gets a fixed share of the chance of a false finding, so its p-value, divided by that
share, holds however many rules were tried and whichever were picked. This is the weighted
Bonferroni correction. A rule's evidence is minus the logarithm of that adjusted p-value.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.aggregates.proportions import LEVEL, Estimate
from tabtrust.arrays import Flags, Floats, expit
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.scan import MOST_IN_TRIPLES, Rule, Scanner
from tabtrust.fairness.audit.significance import Residuals
from tabtrust.kernels import in_threads
from tabtrust.learners.losses import LogisticLoss
from tabtrust.learners.newton import linear_model, newton
from tabtrust.report.content import Progress
from tabtrust.report.words import listed

# These are heuristics. benchmarks/subgroups.py measures the false alarms and power that result.
_MAX_FINDINGS = 6
_MAX_PASSES = 8
"""More than the findings, as a pass may correct the scores for a rule that is not listed."""
_FIRST_PASS_CANDIDATES, _LATER_CANDIDATES = 16, 5
"""How many of the scan's best rules get the saddlepoint test."""
_MAX_JACCARD = 0.5
"""A subgroup that overlaps a listed one this much is the same finding."""
_REFIT_STEPS, _REFIT_TOLERANCE, _REFIT_DAMPING = 30, 0.1, np.array([1e-9, 1.0])
"""For a row of weight 1. The slope is damped, as all scores in a subgroup may be equal."""

_SIGNIFICANT = -math.log(LEVEL)


@dataclass(frozen=True)
class Subgroup:
    """`observed` and `predicted` are plain means over its people.

    `gap` is their difference, adjusted for the winner's curse.
    """

    rule: str
    columns: tuple[str, ...]
    conditions: tuple[dict[str, Any], ...]
    count: int
    observed: float
    predicted: float
    gap: Estimate
    p_value: float
    approximate: bool = False


@dataclass(frozen=True)
class Search:
    """`p_value` is for the score being right in all `rules` at once.

    If the list is `cut_short`, more subgroups were left to find.
    """

    p_value: float
    subgroups: tuple[Subgroup, ...]
    columns: tuple[str, ...]
    rules: int
    exhaustive: bool
    cut_short: bool


def search(
    cases: Cases, axes: Sequence[ColumnConditions], smallest: int, progress: Progress
) -> tuple[Search, list[Flags]]:
    """Find the worst rule, correct the scores there, and look again for what is left.

    Each subgroup's cases come with the result.
    """
    weights = cases.weights
    # A score of 0 or 1 would make one surprise infinite, so it stands for half a case in all.
    margin = 0.5 / max(weights.people.sum(), 2)
    chances = cases.score.clip(margin, 1 - margin)
    scanner = Scanner(axes, weights.people, smallest)
    given = _RuleTests(Residuals(cases, chances, axes), scanner)
    typical_weight = float(weights.squares.sum() / weights.total.sum())
    listed_rows: list[Flags] = []
    rules: list[Rule] = []
    tests, strongest, cut_short = given, 0.0, True
    for done in range(_MAX_PASSES):
        progress("Searching the subgroups", 0.3 + 0.7 * done / _MAX_PASSES)
        residuals = weights.total * (cases.label - chances)
        variances = weights.squares * chances * (1 - chances)
        ranked = scanner.candidates(residuals, variances, typical_weight)
        count = _FIRST_PASS_CANDIDATES if tests is given else _LATER_CANDIDATES
        candidates = [(), *(rule for _, rule in ranked[:count])]
        evidence = in_threads(tests.evidence, candidates)
        significant = [
            rule for rule, each in zip(candidates, evidence, strict=True) if each >= _SIGNIFICANT
        ]
        strongest = max(strongest, *evidence) if tests is given else strongest
        if not significant or len(rules) == _MAX_FINDINGS:
            cut_short = bool(significant)
            break
        rule = max(sorted({*in_threads(tests.simplest, significant)}), key=tests.evidence)
        rows = tests.residuals.rows(rule)
        # A correction makes errors of its own, so a rule must hold for the scores as given too.
        same_sign = given.residuals[rule].gap * tests.residuals[rule].gap > 0
        holds = given.evidence(rule) >= _SIGNIFICANT and same_sign
        inside = (
            each for each, theirs in zip(rules, listed_rows, strict=True) if (theirs >= rows).all()
        )
        holds = holds and all(given.stands_out(rule, each) for each in inside)
        overlaps = (_jaccard(rows, other, weights.people) for other in listed_rows)
        if holds and all(each < _MAX_JACCARD for each in overlaps):
            rules.append(rule)
            listed_rows.append(rows)
        chances = _corrected(chances, rows, cases, margin)
        tests = _RuleTests(Residuals(cases, chances, axes), scanner)
    found = [
        _subgroup(rule, rows, cases, axes, given)
        for rule, rows in zip(rules, listed_rows, strict=True)
    ]
    order = sorted(range(len(found)), key=lambda at: found[at].p_value)
    result = Search(
        min([math.exp(-strongest), *(each.p_value for each in found)]),
        tuple(found[at] for at in order),
        tuple(axis.name for axis in axes),
        scanner.rules(),
        len(axes) <= MOST_IN_TRIPLES,
        cut_short,
    )
    return result, [listed_rows[at] for at in order]


@dataclass(frozen=True, eq=False)
class _RuleTests:
    """Tests on one set of `residuals`, each adjusted for all the rules of the `scanner`."""

    residuals: Residuals
    scanner: Scanner

    def evidence(self, rule: Rule) -> float:
        return self.residuals[rule].surprisal - self.scanner.penalty(rule)

    def simplest(self, rule: Rule) -> Rule:
        """Drop each condition that does not help significantly, as long as a finding is left.

        To help, it must pay for itself in evidence, and mark off people whose gap is larger. The
        first alone would favour low scores, among which the same gap is more surprising.
        """
        simpler = []
        for at in range(len(rule)):
            wider = rule[:at] + rule[at + 1 :]
            pays = self.evidence(rule) > self.evidence(wider) + _SIGNIFICANT
            if not (pays and self.stands_out(rule, wider)) and self.evidence(wider) >= _SIGNIFICANT:
                simpler.append(wider)
        return self.simplest(max(simpler, key=self.evidence)) if simpler else rule

    def stands_out(self, rule: Rule, wider: Rule) -> bool:
        """Whether the rule's gap is larger than in the rest of a `wider` one, beyond chance."""
        penalty = max(self.scanner.penalty(rule) - self.scanner.penalty(wider), 0)
        own = self.residuals[rule]
        return own.differs_from(self.residuals[wider] - own, LEVEL * math.exp(-penalty))


def _jaccard(first: Flags, second: Flags, people: Floats) -> float:
    return float(people[first & second].sum() / people[first | second].sum())


def _corrected(chances: Floats, rows: Flags, cases: Cases, margin: float) -> Floats:
    """Refit the intercept and the slope of the log odds in the `rows`."""
    own, weight, label = chances[rows], cases.weights.total[rows], cases.label[rows]
    logits = np.log(own / (1 - own))
    terms = np.array([np.ones(len(own)), logits - np.average(logits, weights=weight)])
    typical = np.array([1, 1 + abs(terms[1]).mean()])
    fit = newton(
        linear_model(LogisticLoss(), terms, label.astype(np.float64), weight, offset=logits),
        np.zeros(2),
        step_length=lambda step: abs(step) @ typical,
        max_steps=_REFIT_STEPS,
        tolerance=_REFIT_TOLERANCE * weight.mean(),
        damping=_REFIT_DAMPING * weight.mean(),
    )
    corrected = chances.copy()
    corrected[rows] = expit(logits + fit.coefficients @ terms).clip(margin, 1 - margin)
    return corrected


def _subgroup(
    rule: Rule, rows: Flags, cases: Cases, axes: Sequence[ColumnConditions], given: _RuleTests
) -> Subgroup:
    conditions = tuple(
        {"column": axes[at].name, "value": axes[at].value(each), **axes[at].limits(each)}
        for at, each in rule
    )
    words = [f"{each['column']} is {each['value']}" for each in conditions]
    observed, predicted = (
        float(np.average(each[rows], weights=cases.weights.total[rows]))
        for each in (cases.label, cases.score)
    )
    return Subgroup(
        listed(words) or "everyone",
        tuple(axes[at].name for at, _ in rule),
        conditions,
        given.residuals[rule].count,
        observed,
        predicted,
        given.residuals[rule].adjusted_gap(given.scanner.penalty(rule) + _SIGNIFICANT),
        math.exp(-given.evidence(rule)),
    )
