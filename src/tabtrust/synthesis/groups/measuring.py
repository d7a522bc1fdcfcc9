"""One noisy table of the groups against the decision and the outcome, at the precision it needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.counting.domain import Domain, Marginal
from tabtrust.graphical.consistency import Measurement
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.evidence import Evidence
from tabtrust.synthesis.groups.roles import Roles, values_of
from tabtrust.synthesis.one_way import OneWay
from tabtrust.table.bands import MISSING, REST
from tabtrust.table.column import OTHER

FIRST_SHARE, MOST_SHARE = 0.02, 0.2
"""Of the whole budget: for a first look, and for the table in all."""

_PURPOSE = "measure the groups"
_WANTED_ERROR, _SMALLEST_GROUP = 0.003, 450
_MOST_LABELS, _MOST_NUMBERS, _MOST_RANGES, _MOST_CLASSES = 64, 30, 8, 12
_MOST_CELLS = 20_000


@dataclass(frozen=True)
class Side:
    """One column of the table. Values that are not `drawn` were too rare to reach the release."""

    name: str
    values: tuple[str, ...]
    drawn: tuple[bool, ...]


@dataclass(frozen=True, eq=False)
class GroupTable:
    """`sides` are in the order of the measurement's axes. Every count has the same noise."""

    roles: Roles
    sides: tuple[Side, ...]
    measurement: Measurement

    def to_json(self, measurements: Sequence[Measurement]) -> dict[str, Any]:
        """Plain values for a model file, which holds the counts among its `measurements`."""
        at = next(at for at, each in enumerate(measurements) if each is self.measurement)
        return {"roles": asdict(self.roles), "sides": [*map(asdict, self.sides)], "table": at}

    @classmethod
    def from_json(
        cls, fields: Mapping[str, Any], measurements: Sequence[Measurement], domain: Domain
    ) -> "GroupTable":
        """The inverse of `to_json`."""
        lists = {key: tuple(map(str, fields["roles"][key])) for key in ("groups", "positive")}
        roles, measurement = Roles(**fields["roles"] | lists), measurements[fields["table"]]
        sides = tuple(
            Side(each["name"], tuple(map(str, each["values"])), tuple(map(bool, each["drawn"])))
            for each in fields["sides"]
        )
        shapes = {tuple(len(getattr(side, key)) for side in sides) for key in ("values", "drawn")}
        named = sorted(side.name for side in sides) == sorted(roles.columns)
        finite = np.isfinite([measurement.counts, measurement.sigmas]).all()
        if shapes != {domain.shape(measurement.marginal)} or not named or not finite:
            raise ValueError("not a table of groups")
        return cls(roles, sides, measurement)

    def of_drawn_rows(self) -> Measurement:
        """For the model, which must not read the noise in an empty cell as rows."""
        drawn = np.ones(1, dtype=bool)
        for side in self.sides:
            drawn = np.logical_and.outer(drawn, side.drawn).ravel()
        noisy = self.measurement
        return replace(noisy, counts=noisy.counts * drawn, sigmas=noisy.sigmas * drawn)


def ranges_apart(one_way: OneWay, levels: Sequence[Ints]) -> list[Ints]:
    """The levels, with no group that mixes numbers with labels or with missing values.

    The coarsest stays as it is, since the method needs a level of two groups.
    """
    cells, ranges = np.arange(one_way.column.size), one_way.column.ranges
    if ranges <= _MOST_CLASSES:
        return list(levels)
    apart = (np.where(cells < ranges, level, cells.size + cells) for level in levels)
    return [*(np.unique(each, return_inverse=True)[1] for each in apart), levels[-1]]


def measure_groups(
    curator: Curator, roles: Roles, domain: Domain, one_ways: Sequence[OneWay], max_cells: int
) -> GroupTable:
    """Take a first look, then buy what more the sizes of the groups in it call for."""
    marginal = _marginal(roles, domain, one_ways, min(max_cells, _MOST_CELLS))
    sides = tuple(_side(one_ways[at], domain.groups[at][level]) for at, level in marginal)
    budget = curator.budget
    first = min(FIRST_SHARE * budget.rho, budget.left / 10)
    noisy = Evidence.of(*curator.measure([marginal], [first], _PURPOSE))
    sigma = _tolerable_noise(roles, sides, noisy.counts, float(noisy.sigmas[0]))
    more = min(curator.rho_for(sigma), MOST_SHARE * budget.rho, budget.left / 2) - first
    if more > first / 4:
        noisy = Evidence.of(*curator.measure([marginal], [more], _PURPOSE)).given(noisy)
    return GroupTable(roles, sides, Measurement(marginal, noisy.counts, noisy.sigmas))


def _marginal(roles: Roles, domain: Domain, one_ways: Sequence[OneWay], most: int) -> Marginal:
    """Each column's own cells if they are few, and otherwise a level that has few."""
    levels = {}
    for at, column in enumerate(each.column for each in one_ways):
        if column.name not in roles.columns:
            continue
        sizes, is_group = domain.sizes[at], column.name in roles.groups
        if column.ranges > (_MOST_NUMBERS if is_group else _MOST_CLASSES):
            limit = (_MOST_RANGES if is_group else 2) + column.size - column.ranges
        else:
            limit = _MOST_LABELS
        fitting = [level for level, size in enumerate(sizes) if size <= limit]
        levels[at] = min(fitting, default=len(sizes) - 1)
    while domain.cells(tuple(levels.items())) > most:
        coarser = [at for at, level in levels.items() if level + 1 < len(domain.sizes[at])]
        if not coarser:
            break
        levels[max(coarser, key=lambda at: domain.sizes[at][levels[at]])] += 1
    return tuple(levels.items())


def _side(one_way: OneWay, groups: Ints) -> Side:
    column = one_way.column
    cells = (*values_of(column), OTHER, MISSING)
    starts = replace(column, high=column.low).cell_names()

    def name(members: Ints) -> str:
        first, last = int(members[0]), int(members[-1])
        if last >= column.ranges:
            return cells[first] if first == last else f"{REST[:-1]}, from {cells[first]})"
        if first == last and column.low[first] == column.high[first]:
            return cells[first]
        # A number that is in no range is counted in the one before it, so the ends are open.
        if last == column.ranges - 1:
            return f"{starts[first]} or more" if first else "any value"
        return f"{starts[first]} to " * bool(first) + f"under {starts[last + 1]}"

    names = (name(np.flatnonzero(groups == group)) for group in range(groups.max() + 1))
    drawn = sums_by(groups, one_way.counts) > 0
    return Side(column.name, tuple(names), tuple(drawn.tolist()))


def _tolerable_noise(roles: Roles, sides: Sequence[Side], counts: Floats, sigma: float) -> float:
    """The noise at which rates are as exact as wanted, on average over the sizeable groups."""
    table = counts.reshape([len(side.values) for side in sides])
    table = table[np.ix_(*(side.drawn for side in sides))]
    judged = tuple(at for at, side in enumerate(sides) if side.name in roles.judged)
    sizes = table.sum(axis=judged)
    cells = table.size / sizes.size
    # A group that may reach the size counts, since the first look is rough.
    doubt = sigma * math.sqrt(cells)
    sizeable = sizes[sizes > max(_SMALLEST_GROUP - doubt, 3 * doubt)].clip(min=_SMALLEST_GROUP)
    if not sizeable.size:
        return sigma / 100
    # The mean size of a normal error is 0.8 sigma, and a rate takes about 0.85 of a count's.
    return float(_WANTED_ERROR / (0.8 * 0.85 * math.sqrt(cells / 2) * np.mean(1 / sizeable)))
