"""Where is the score most wrong? A short list of rules that the whole search cannot explain away.

Every rule gets a fixed share of the chance of a false finding, so its p-value, divided by that
share, holds however many rules were tried and whichever were picked.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tabtrust.aggregates.proportions import LEVEL, Estimate
from tabtrust.arrays import Flags, Floats, expit
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.conditions import Axis
from tabtrust.fairness.audit.scan import MOST_IN_TRIPLES, Rule, Scanner
from tabtrust.fairness.audit.significance import Residuals
from tabtrust.kernels import in_threads
from tabtrust.report.content import Progress
from tabtrust.report.words import listed

MOST_FINDINGS = 6
_MOST_PASSES = 8
_FINALISTS, _LATER_FINALISTS = 16, 5
_ALIKE = 0.5
_SIGNIFICANT = -math.log(LEVEL)


@dataclass(frozen=True)
class Subgroup:
    """`observed` and `predicted` are plain means over its people.

    `gap` is their difference, shrunk for having been picked as the worst.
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
    cases: Cases, axes: Sequence[Axis], smallest: int, progress: Progress
) -> tuple[Search, list[Flags]]:
    """Find the worst rule, correct the scores there so that its echoes vanish, and look again.

    Each subgroup's cases come with the result.
    """
    weights = cases.weights
    # A score of 0 or 1 would make one surprise infinite, so it stands for half a case in all.
    margin = 0.5 / max(weights.people.sum(), 2)
    chances = cases.score.clip(margin, 1 - margin)
    scanner, given = Scanner(axes, weights.people, smallest), Residuals(cases, chances, axes)
    step = float(weights.squares.sum() / weights.total.sum())
    listed_rows: list[Flags] = []
    rules: list[Rule] = []
    witness, strongest, cut_short = given, 0.0, True
    for done in range(_MOST_PASSES):
        progress("Searching the subgroups", 0.3 + 0.7 * done / _MOST_PASSES)
        residuals = weights.total * (cases.label - chances)
        suspects = scanner.candidates(residuals, weights.squares * chances * (1 - chances), step)
        finalists = [
            (),
            *(rule for _, rule in suspects[: _FINALISTS if witness is given else _LATER_FINALISTS]),
        ]
        evidence = in_threads(partial(_evidence, witness=witness, scanner=scanner), finalists)
        significant = [
            rule for rule, each in zip(finalists, evidence, strict=True) if each >= _SIGNIFICANT
        ]
        strongest = max(strongest, *evidence) if witness is given else strongest
        if not significant or len(rules) == MOST_FINDINGS:
            cut_short = bool(significant)
            break
        plain = sorted(
            {*in_threads(partial(_simplest, witness=witness, scanner=scanner), significant)}
        )
        rule = max(plain, key=lambda rule: _evidence(rule, witness, scanner))
        rows = witness.rows(rule)
        # A correction leaves marks of its own, so a rule must hold for the scores as given too.
        holds = (
            _evidence(rule, given, scanner) >= _SIGNIFICANT
            and given[rule].gap * witness[rule].gap > 0
        )
        inside = (
            each for each, theirs in zip(rules, listed_rows, strict=True) if (theirs >= rows).all()
        )
        holds = holds and all(_stands_out(rule, each, given, scanner) for each in inside)
        if holds and all(_overlap(rows, other, weights.people) < _ALIKE for other in listed_rows):
            rules.append(rule)
            listed_rows.append(rows)
        chances = _corrected(chances, rows, cases, margin)
        witness = Residuals(cases, chances, axes)
    found = [
        _subgroup(rule, rows, cases, axes, given, scanner)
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


def _evidence(rule: Rule, witness: Residuals, scanner: Scanner) -> float:
    return witness[rule].surprisal - scanner.cost(rule)


def _simplest(rule: Rule, witness: Residuals, scanner: Scanner) -> Rule:
    """Drop each condition that does not help significantly, as long as a finding is left.

    To help, it must pay for itself in evidence, and mark off people whose gap is larger. The first
    alone would favour low scores, among which the same gap is more surprising.
    """
    idle = []
    for at in range(len(rule)):
        wider = rule[:at] + rule[at + 1 :]
        helps = (
            _evidence(rule, witness, scanner) > _evidence(wider, witness, scanner) + _SIGNIFICANT
        )
        helps = helps and _stands_out(rule, wider, witness, scanner)
        if not helps and _evidence(wider, witness, scanner) >= _SIGNIFICANT:
            idle.append(wider)
    if not idle:
        return rule
    return _simplest(
        max(idle, key=lambda each: _evidence(each, witness, scanner)), witness, scanner
    )


def _stands_out(rule: Rule, wider: Rule, witness: Residuals, scanner: Scanner) -> bool:
    """Whether the rule's gap is larger than in the rest of a `wider` one, beyond chance."""
    price = max(scanner.cost(rule) - scanner.cost(wider), 0)
    return witness[rule].differs_from(witness[wider] - witness[rule], LEVEL * math.exp(-price))


def _overlap(first: Flags, second: Flags, people: Floats) -> float:
    return float(people[first & second].sum() / people[first | second].sum())


def _corrected(chances: Floats, rows: Flags, cases: Cases, margin: float) -> Floats:
    """Refit the level and the slope of the log odds in the `rows`, by damped Newton steps."""
    own, weight, label = chances[rows], cases.weights.total[rows], cases.label[rows]
    logits = np.log(own / (1 - own))
    centred = logits - np.average(logits, weights=weight)
    reach = 1 + abs(centred).mean()
    for _ in range(30):
        spread, residual = weight * own * (1 - own), weight * (label - own)
        mixed = (spread * centred).sum()
        curvature = np.array([[spread.sum(), mixed], [mixed, (spread * centred**2).sum()]])
        slope = [residual.sum(), (residual * centred).sum()]
        shift = np.linalg.solve(curvature + np.diag([1e-9, 1.0]) * weight.mean(), slope)
        logits += (shift[0] + shift[1] * centred) / max(abs(shift[0]) + abs(shift[1]) * reach, 1)
        own = expit(logits)
        if shift @ slope < 0.1 * weight.mean():
            break
    corrected = chances.copy()
    corrected[rows] = own.clip(margin, 1 - margin)
    return corrected


def _subgroup(
    rule: Rule, rows: Flags, cases: Cases, axes: Sequence[Axis], given: Residuals, scanner: Scanner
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
        given[rule].count,
        observed,
        predicted,
        given[rule].deflated(scanner.cost(rule) + _SIGNIFICANT),
        math.exp(-_evidence(rule, given, scanner)),
    )
