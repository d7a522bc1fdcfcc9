"""The search for subgroups in which a score is miscalibrated, each described by a rule.

Every rule gets a fixed share of the chance of a false finding, so its p-value, divided by that
share, holds however many rules were tried and whichever were picked. This is the weighted
Bonferroni correction. A rule's evidence is minus the logarithm of that adjusted p-value.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tabtrust.aggregates.proportions import LEVEL, Estimate
from tabtrust.arrays import Flags, Floats
from tabtrust.fairness.audit.residuals import Residuals
from tabtrust.fairness.audit.scan import MAX_SCANNED_ROWS, Rule, Scanner
from tabtrust.kernels import in_threads
from tabtrust.report.content import Progress
from tabtrust.report.words import listed

# These are heuristics. benchmarks/subgroups.py measures the false alarms and power that result.
_MAX_FINDINGS = 6
_MAX_PASSES = 8
"""More than the findings, as a pass may correct the scores for a rule that is not listed."""
_FIRST_PASS_CANDIDATES, _LATER_CANDIDATES = 16, 5
"""How many of the scan's best rules get the full test."""
_MAX_JACCARD = 0.5
"""A subgroup that overlaps a listed one this much is the same finding."""

_SIGNIFICANT = -math.log(LEVEL)
TOP_LABEL = "(top label)"


@dataclass(frozen=True)
class Subgroup:
    """`observed` and `predicted` are plain means over its people.

    `gap` is their difference, adjusted for the winner's curse. With several classes, `target`
    is the class whose probability is wrong, or `TOP_LABEL`.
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
    target: str | None = None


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
    targets: Mapping[str | None, Callable[[], Residuals]], smallest: int, progress: Progress
) -> tuple[Search, list[Flags]]:
    """Search the residuals of each target, which has an equal share of the false findings.

    Each subgroup's cases come with the result.
    """
    searches = []
    found: list[tuple[Subgroup, Flags]] = []
    for at, (target, residuals) in enumerate(targets.items()):

        def told(done: float, at: int = at) -> None:
            progress("Searching the subgroups", 0.3 + 0.7 * (at + done) / len(targets))

        own, members = _search(residuals(), len(targets), smallest, told)
        searches.append(own)
        found += zip((replace(each, target=target) for each in own.subgroups), members, strict=True)
    found.sort(key=lambda each: each[0].p_value)
    # The top label is wrong wherever a class is, which needs no saying.
    of_classes = [rows for each, rows in found if each.target != TOP_LABEL]
    found = [
        (each, rows)
        for each, rows in found
        if each.target != TOP_LABEL or all(own[rows].mean() < _MAX_JACCARD for own in of_classes)
    ]
    result = Search(
        min(each.p_value for each in searches),
        tuple(each for each, _ in found[:_MAX_FINDINGS]),
        tuple(dict.fromkeys(name for each in searches for name in each.columns)),
        sum(each.rules for each in searches),
        all(each.exhaustive for each in searches),
        len(found) > _MAX_FINDINGS or any(each.cut_short for each in searches),
    )
    return result, [rows for _, rows in found[:_MAX_FINDINGS]]


def _search(
    residuals: Residuals, targets: int, smallest: int, progress: Callable[[float], None]
) -> tuple[Search, list[Flags]]:
    """Find the worst rule, correct the scores there, and look again for what is left."""
    axes, people, scanned = residuals.axes, residuals.weights.people, residuals.scanned()
    scanners = [Scanner(axes, people, smallest, targets, residuals.both_sides) for _ in scanned]
    passes = _MAX_PASSES
    if (scans := targets * len(scanners)) > 1:
        passes = min(max(MAX_SCANNED_ROWS // (scans * len(people)), 3 // targets, 1), passes)
    tests = given = _RuleTests(residuals, scanners[0])
    listed_rows: list[Flags] = []
    rules: list[Rule] = []
    strongest, cut_short = 0.0, True
    for done in range(passes):
        progress(done / passes)
        count = _FIRST_PASS_CANDIDATES if tests is given else _LATER_CANDIDATES
        ranked = (each.candidates(*own) for each, own in zip(scanners, scanned, strict=True))
        candidates = [*dict.fromkeys([(), *(rule for each in ranked for _, rule in each[:count])])]
        evidence = in_threads(tests.evidence, candidates)
        significant = [
            rule for rule, each in zip(candidates, evidence, strict=True) if each >= _SIGNIFICANT
        ]
        strongest = max(strongest, *evidence) if tests is given else strongest
        if not significant or len(rules) == _MAX_FINDINGS:
            cut_short = bool(significant)
            break
        rule = max(sorted({*in_threads(tests.simplest, significant)}), key=tests.evidence)
        rows = residuals.rows(rule)
        # A correction makes errors of its own, so a rule must hold for the scores as given too.
        observed, predicted = residuals.means(rows)
        sides = residuals.side(rule), tests.residuals.side(rule), observed - predicted
        holds = given.evidence(rule) >= _SIGNIFICANT and (min(sides) > 0 or max(sides) < 0)
        inside = (
            each for each, theirs in zip(rules, listed_rows, strict=True) if (theirs >= rows).all()
        )
        holds = holds and all(given.stands_out(rule, each) for each in inside)
        overlaps = (_jaccard(rows, other, people) for other in listed_rows)
        if holds and all(each < _MAX_JACCARD for each in overlaps):
            rules.append(rule)
            listed_rows.append(rows)
        if done + 1 < passes:
            tests = _RuleTests(tests.residuals.corrected(rows), scanners[0])
            scanned = tests.residuals.scanned()
    found = [_subgroup(*each, given) for each in zip(rules, listed_rows, strict=True)]
    result = Search(
        min([math.exp(-strongest), *(each.p_value for each in found)]),
        tuple(found),
        tuple(axis.name for axis in axes),
        scanners[0].rules(),
        scanners[0].exhaustive,
        cut_short,
    )
    return result, listed_rows


@dataclass(frozen=True, eq=False)
class _RuleTests:
    """Tests on one set of `residuals`, each adjusted for all the rules of the `scanner`."""

    residuals: Residuals
    scanner: Scanner

    def evidence(self, rule: Rule) -> float:
        return self.residuals.surprisal(rule) - self.scanner.penalty(rule)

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
        return self.residuals.stands_out(rule, wider, LEVEL * math.exp(-penalty))


def _jaccard(first: Flags, second: Flags, people: Floats) -> float:
    return float(people[first & second].sum() / people[first | second].sum())


def _subgroup(rule: Rule, rows: Flags, given: _RuleTests) -> Subgroup:
    residuals, axes = given.residuals, given.residuals.axes
    conditions = tuple(
        {"column": axes[at].name, "value": axes[at].value(each), **axes[at].limits(each)}
        for at, each in rule
    )
    words = [f"{each['column']} is {each['value']}" for each in conditions]
    return Subgroup(
        listed(words) or "everyone",
        tuple(axes[at].name for at, _ in rule),
        conditions,
        residuals.people(rows),
        *residuals.means(rows),
        residuals.adjusted_gap(rule, given.scanner.penalty(rule) + _SIGNIFICANT),
        math.exp(-given.evidence(rule)),
    )
