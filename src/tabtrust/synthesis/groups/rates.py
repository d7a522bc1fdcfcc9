"""Rates and impact ratios from the noisy table, with 95% intervals for the privacy noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from tabtrust.aggregates.proportions import LEVEL, Z95, critical_value, fieller_interval
from tabtrust.data import labels as outcomes
from tabtrust.data.binning import NAMELESS
from tabtrust.data.values import is_missing_group
from tabtrust.errors import InputError
from tabtrust.fairness.impact.rates import Interval
from tabtrust.fairness.questions import SELECTION, RateDefinition, RateDefinitions
from tabtrust.synthesis.groups.measuring import NoisyGroupCounts

_SEEN, _FIRM = 2.0, 8.0
"""Standard deviations by which a count must clear 0: to give a rate, and to be a reference."""


@dataclass(frozen=True)
class NoisyRate:
    """One group. A figure is None where the noise drowns the group."""

    group: tuple[str, ...]
    count: int
    selected: int
    rate: float | None
    rate_interval: Interval
    ratio: float | None = None
    ratio_interval: Interval | None = None
    reference: bool = False


@dataclass(frozen=True)
class NoisyRates:
    """A `measure` such as "selection_rate" for each group. `rule` says in words what is counted."""

    measure: str
    rule: str
    columns: tuple[str, ...]
    rows: tuple[NoisyRate, ...]


@dataclass(frozen=True)
class NoisyAudit:
    """`noise` is the standard deviation of each count behind the `tables`.

    The `undecided` columns have no value known to mean yes, so each value has its tables. The
    `uncut` ones could not be cut as asked.
    """

    tables: tuple[NoisyRates, ...]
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
                wanted += outcomes.positives(value, [side.classes() for side in judged])
            except InputError:
                unseen.append(value)
        questions = RateDefinitions.of(roles, judged, wanted)
        tables = tuple(
            NoisyRates(question.measure, question.rule, columns, _rates(table, question, columns))
            for question in questions.asked
            for size in range(len(roles.groups))
            for columns in combinations(roles.groups, size + 1)
        )
        return cls(tables, table.noise, questions.undecided, tuple(unseen), table.uncut)


def _rates(
    table: NoisyGroupCounts, question: RateDefinition, columns: Sequence[str]
) -> tuple[NoisyRate, ...]:
    """For each group of the `columns` whose values reach the release."""
    counts, sides = table.counts(), [table.side(name) for name in columns]
    others = tuple(at for at, name in enumerate(table.roles.groups) if name not in columns)
    per_cell = table.noise**2 * math.prod(counts.shape[at] for at in others)
    parts = question.hits, question.misses
    yes, no = (counts.sum(axis=others)[..., cells].sum(axis=-1) for cells in parts)
    on_yes, on_no = (per_cell * int(cells.sum()) for cells in parts)
    spread = math.sqrt(on_yes + on_no)
    rows, variances = [], []
    for cell in np.ndindex(yes.shape):
        places = list(zip(sides, cell, strict=True))
        if not all(side.sizes[at] for side, at in places):
            continue
        selected, size = float(yes[cell]), float(yes[cell] + no[cell])
        rate = _unit(selected / size) if size > max(_SEEN * spread, 0.5) else None
        low, high = fieller_interval(selected, size, on_yes, spread**2, on_yes, Z95)
        group, count = tuple(side.values[at] for side, at in places), max(round(size), 0)
        interval = (0.0, 1.0) if rate is None else (min(low, 1.0), min(high, 1.0))
        rows.append(NoisyRate(group, count, min(max(round(selected), 0), count), rate, interval))
        variances.append(
            math.inf if rate is None else ((1 - rate) ** 2 * on_yes + rate**2 * on_no) / size**2
        )
    if question.measure != SELECTION:
        return tuple(rows)
    return _with_ratios(rows, variances, _FIRM * spread)


def _with_ratios(
    rows: list[NoisyRate], variances: Sequence[float], firm: float
) -> tuple[NoisyRate, ...]:
    """Against the highest rate among the firm groups, allowing for doubt about which that is."""
    rates = [row.rate or 0.0 for row in rows]
    rivals = [
        at
        for at, row in enumerate(rows)
        if row.count >= firm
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


def _unit(share: float) -> float:
    return min(max(share, 0.0), 1.0)
