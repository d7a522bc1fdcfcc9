"""Rates and impact ratios from the noisy table, with 95% intervals for the privacy noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

from tabtrust.aggregates.group_stats import GroupStats, Tally
from tabtrust.aggregates.proportions import LEVEL, Z95, critical_value, fieller_interval
from tabtrust.data.binning import NAMELESS
from tabtrust.data.labels import positives
from tabtrust.data.values import is_missing_group
from tabtrust.errors import InputError
from tabtrust.fairness.questions import SELECTION, RateDefinition, RateDefinitions
from tabtrust.fairness.rates import Rate, RateTable
from tabtrust.synthesis.groups.measuring import NoisyGroupCounts

_REFERENCE_Z_THRESHOLD = 8.0
"""A group can be the reference only if its count is so many standard deviations above 0."""


@dataclass(frozen=True)
class NoisyAudit:
    """`noise` is the standard deviation of each count behind the `tables`.

    The `undecided` columns have no value known to mean yes, so each value has its tables. The
    `uncut` ones could not be cut as asked.
    """

    tables: tuple[RateTable, ...]
    noise: float
    undecided: tuple[str, ...]
    unseen_positives: tuple[str, ...]
    uncut: tuple[str, ...]

    @classmethod
    def of(cls, table: NoisyGroupCounts) -> "NoisyAudit":
        """This reads noisy counts and the settings, and nothing else."""
        roles = table.roles
        judged = [table.side(name) for name in roles.judged]
        wanted, unseen = [], []
        for value in roles.positive:
            try:
                wanted += positives(value, [side.classes() for side in judged])
            except InputError:
                unseen.append(value)
        questions = RateDefinitions.of(roles, judged, wanted)
        tables = tuple(
            RateTable(
                columns,
                _rates(table, question, columns),
                measure=question.measure,
                rule=question.rule,
            )
            for question in questions.asked
            for size in range(len(roles.groups))
            for columns in combinations(roles.groups, size + 1)
        )
        return cls(tables, table.noise, questions.undecided, tuple(unseen), table.uncut)


def _rates(
    table: NoisyGroupCounts, question: RateDefinition, columns: Sequence[str]
) -> tuple[Rate, ...]:
    """For each group of the `columns` whose values reach the release."""
    counts, sides = table.counts(), [table.side(name) for name in columns]
    others = tuple(at for at, name in enumerate(table.roles.groups) if name not in columns)
    variance = table.noise**2 * math.prod(counts.shape[at] for at in others)
    stats = GroupStats.of_counts(counts.sum(axis=others).reshape(-1, question.hits.size), variance)
    groups = product(*(zip(side.values, side.sizes, strict=True) for side in sides))
    pairs = zip(groups, stats.tallies(*question.outcomes), strict=True)
    tallies = {
        tuple(value for value, _ in group): tally
        for group, tally in pairs
        if all(size for _, size in group)
    }
    rows = [Rate.of(group, tally) for group, tally in tallies.items()]
    return _with_ratios(rows, [*tallies.values()]) if question.measure == SELECTION else tuple(rows)


def _with_ratios(rows: list[Rate], tallies: Sequence[Tally]) -> tuple[Rate, ...]:
    """Against the highest rate among the firm groups, allowing for doubt about which that is."""
    rates = [row.rate or 0.0 for row in rows]
    variances = [
        ((1 - rate) ** 2 * each.noise[0] + rate**2 * each.noise[1]) / (sum(each.weights) or 1) ** 2
        for rate, each in zip(rates, tallies, strict=True)
    ]
    rivals = [
        at
        for at, row in enumerate(rows)
        if row.count >= _REFERENCE_Z_THRESHOLD * math.sqrt(sum(tallies[at].noise))
        and rates[at]
        and not any(each in NAMELESS or is_missing_group(each) for each in row.group)
    ]
    if not rivals:
        return tuple(rows)
    best = max(rivals, key=rates.__getitem__)
    # The least of several upper ends runs low, so each is given a smaller tail.
    strict = critical_value(LEVEL / 2 / len(rivals))

    def end(own: int, z: float, side: int) -> float:
        ends = (
            1.0
            if at == own
            else fieller_interval(rates[own], rates[at], variances[own], variances[at], 0, z)[side]
            for at in rivals
        )
        return min(ends)

    return tuple(
        row
        if row.rate is None
        else replace(
            row,
            ratio=row.rate / rates[best],
            ratio_interval=(end(at, Z95, 0), end(at, strict, 1)),
            reference=at == best,
        )
        for at, row in enumerate(rows)
    )
