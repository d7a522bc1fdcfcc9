"""Rates and impact ratios from the noisy table, with 95% intervals for the privacy noise."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.errors import InputError
from tabtrust.fairness import outcomes
from tabtrust.fairness.outcomes import Classes, YesNo
from tabtrust.proportions import Z95, critical_value, quotient_interval
from tabtrust.synthesis.groups.measuring import GroupTable, Side
from tabtrust.table.bands import MISSING
from tabtrust.table.column import OTHER

_SEEN, _FIRM = 2.0, 8.0
"""Standard deviations by which a count must clear 0: to give a rate, and to be a reference."""
_MOST_CLASSES = 12

Interval = tuple[float, float]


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
    """The `undecided` columns have no value known to mean yes, so each value has its tables."""

    tables: tuple[NoisyRates, ...]
    undecided: tuple[str, ...]
    unseen_positives: tuple[str, ...]
    noise: float

    @classmethod
    def of(cls, table: GroupTable) -> "NoisyAudit":
        """This reads noisy counts and the settings, and nothing else."""
        roles, sides = table.roles, {side.name: side for side in table.sides}
        classes = [_classes(sides[name], bool(roles.positive)) for name in roles.judged]
        wanted, unseen = [], []
        for value in roles.positive:
            try:
                wanted += outcomes.positives(value, classes)
            except InputError:
                unseen.append(value)
        readings, undecided = [], []
        for column in classes:
            plain = None if unseen else _yes_or_no(column, wanted, column.name == roles.target)
            readings.append([plain] if plain else _each_class(column, sides[column.name], table))
            undecided += [column.name] * (plain is None)
        if roles.favourable == "low" and roles.target not in undecided:
            readings[0] = [~readings[0][0]]
        counts = table.measurement.counts.reshape([len(side.values) for side in table.sides])
        counts = counts.transpose([[*sides].index(name) for name in roles.columns])
        counts = counts if roles.outcome else counts[..., None]
        sigma, groups = float(table.measurement.sigmas[0]), [sides[each] for each in roles.groups]
        tables = [
            NoisyRates(
                measure,
                rule,
                tuple(groups[at].name for at in kept),
                _rates(counts, sigma, groups, kept, hits, among, measure == "selection_rate"),
            )
            for measure, rule, hits, among in _measures(*readings)
            for size in range(len(groups))
            for kept in combinations(range(len(groups)), size + 1)
        ]
        return cls(tuple(tables), tuple(undecided), tuple(unseen), sigma)


def _classes(side: Side, with_other: bool) -> Classes:
    """The side's cells as rows. Beside a named yes, a value too rare to be named is a no."""
    values = tuple(
        value
        for value, drawn in zip(side.values, side.drawn, strict=True)
        if value != MISSING and (drawn or value != OTHER or with_other)
    )
    ids = [values.index(value) if value in values else len(values) for value in side.values]
    return Classes(side.name, values, np.array(ids))


def _yes_or_no(column: Classes, wanted: Sequence[str], is_decision: bool) -> YesNo | None:
    if not column.matches(wanted):
        column = column.without([OTHER])
    with suppress(InputError):
        read = YesNo.of(column, "decision" if is_decision else "label", wanted)
        # If yes was too rare to be named, a rate of 0 would be false.
        return read if read.yes.any() else None
    return None


def _each_class(column: Classes, side: Side, table: GroupTable) -> list[YesNo]:
    """The rarest first, as that is what a decision usually selects."""
    counts = table.measurement.counts.reshape([len(each.values) for each in table.sides])
    sizes = np.moveaxis(counts, table.sides.index(side), 0).reshape(len(side.values), -1).sum(1)
    cells = np.array(side.values)
    named = [at for at in np.argsort(sizes) if side.drawn[at] and cells[at] != MISSING]
    return [
        YesNo(cells == cells[at], cells != MISSING, f"{column.name} is {cells[at]}", "")
        for at in named[-_MOST_CLASSES:]
    ]


def _measures(
    decisions: Sequence[YesNo], results: Sequence[YesNo] | None = None
) -> Iterator[tuple[str, str, Flags, Flags]]:
    """Each measure and its rule, with the cells of decision by outcome above and below the line."""
    for decision in decisions:
        yield "selection_rate", decision.meaning, decision.yes[:, None], decision.known[:, None]
    for outcome in results or ():
        yield "outcome_rate", outcome.meaning, outcome.yes[None], outcome.known[None]
    if results and len(decisions) == len(results) == 1:
        (decision,), (outcome,) = decisions, results
        for side in (outcome, ~outcome):
            rule = f"{decision.meaning}, among those for whom {side.meaning}"
            among = np.outer(decision.known, side.yes & side.known)
            yield "conditional_rate", rule, decision.yes[:, None], among


def _rates(
    counts: Floats,
    sigma: float,
    groups: Sequence[Side],
    kept: Sequence[int],
    hits: Flags,
    among: Flags,
    with_ratios: bool,
) -> tuple[NoisyRate, ...]:
    """`counts` is shaped (each group column, decision, outcome)."""
    others = tuple(at for at in range(len(groups)) if at not in kept)
    merged = math.prod(counts.shape[at] for at in others)
    sides = [np.broadcast_to(among & each, counts.shape[-2:]) for each in (hits, ~hits)]
    yes, no = (counts.sum(axis=others)[..., side].sum(axis=-1) for side in sides)
    on_yes, on_no = (sigma**2 * merged * int(side.sum()) for side in sides)
    spread = math.sqrt(on_yes + on_no)
    rows, variances = [], []
    for cell in np.ndindex(yes.shape):
        places = list(zip((groups[at] for at in kept), cell, strict=True))
        if not all(side.drawn[at] for side, at in places):
            continue
        selected, size = float(yes[cell]), float(yes[cell] + no[cell])
        rate = _unit(selected / size) if size > _SEEN * spread else None
        low, high = quotient_interval(selected, size, on_yes, spread**2, on_yes, Z95)
        group, count = tuple(side.values[at] for side, at in places), max(round(size), 0)
        interval = _unit(low), _unit(high)
        rows.append(NoisyRate(group, count, min(max(round(selected), 0), count), rate, interval))
        variances.append(
            math.inf if rate is None else ((1 - rate) ** 2 * on_yes + rate**2 * on_no) / size**2
        )
    return _with_ratios(rows, variances, _FIRM * spread) if with_ratios else tuple(rows)


def _with_ratios(
    rows: list[NoisyRate], variances: Sequence[float], firm: float
) -> tuple[NoisyRate, ...]:
    """Against the highest rate among the firm groups, allowing for doubt about which that is."""
    rates = [row.rate or 0.0 for row in rows]
    rivals = [
        at
        for at, row in enumerate(rows)
        if row.count >= firm and rates[at] and not {MISSING, OTHER} & {*row.group}
    ]
    if not rivals:
        return tuple(rows)
    best = max(rivals, key=rates.__getitem__)
    # The least of several upper ends runs low, so each is given a smaller tail.
    strict = critical_value(0.025 / len(rivals))

    def end(own: int, z: float, side: int) -> float:
        ends = (
            1.0
            if at == own
            else quotient_interval(rates[own], rates[at], variances[own], variances[at], 0, z)[side]
            for at in rivals
        )
        return max(min(ends), 0.0)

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
