"""The three tables of New York City's Local Law 144 (6 RCNY 5-301)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.binning import Groups
from tabtrust.data.groups import Grouping
from tabtrust.fairness.impact.categories import Categories, SpellingMapping
from tabtrust.fairness.impact.spellings import RACES, SEXES, UNKNOWN
from tabtrust.fairness.rates import Rate


@dataclass(frozen=True, kw_only=True)
class NYC:
    """What only a person can supply for the published summary, and any spellings to map.

    A key of `mapping` is a spelling, or COLUMN:SPELLING, and its value is a category.
    """

    auditor: str | None = None
    employer: str | None = None
    tool: str | None = None
    audit_date: str | None = None
    first_used: str | None = None
    source: str | None = None
    explanation: str | None = None
    mapping: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Filing:
    """The facts that a summary needs beside its tables."""

    details: NYC
    columns: dict[str, str]
    readings: tuple[SpellingMapping, ...]
    conflicts: int


def groupings(categories: Categories) -> Iterator[tuple[Grouping, list[int]]]:
    """Each table's groups, with those of unknown category, and the positions of the known ones."""
    names = categories.columns
    roles = {"sex": (categories.sex, SEXES), "race": (categories.race, RACES)}
    for chosen in (["sex"], ["race"], ["sex", "race"]):
        if all(role in names for role in chosen):
            rows = np.zeros_like(categories.sex)
            for role in chosen:
                rows = rows * (len(roles[role][1]) + 1) + roles[role][0]
            values = tuple(product(*((*roles[role][1], UNKNOWN) for role in chosen)))
            known = [at for at, group in enumerate(values) if UNKNOWN not in group]
            groups = Groups(tuple(names[role] for role in chosen), values, (rows,))
            yield Grouping(groups.columns, values, np.arange(len(values)), groups), known


def with_bounds(
    rows: Sequence[Rate], groups: Sequence[tuple[str, ...]], weights: Floats
) -> tuple[Rate, ...]:
    """Add limits that no placing of the people of unknown category could take a ratio beyond.

    `weights` holds, for all `groups`, those who may have been selected and those who may not.
    """
    compared = [row.group for row in rows if row.ratio is not None]
    least, most = {}, {}
    for group in compared:
        hits, misses = weights[groups.index(group)]
        could_be = [
            other != group
            and all(value in (own, UNKNOWN) for own, value in zip(group, other, strict=True))
            for other in groups
        ]
        more_hits, more_misses = weights[could_be].sum(axis=0)
        least[group] = float(hits / (hits + misses + more_misses))
        most[group] = float((hits + more_hits) / (hits + misses + more_hits))

    def bounds(group: tuple[str, ...]) -> tuple[float, float]:
        low = least[group] / max(most[each] if each != group else least[each] for each in compared)
        high = most[group] / max(least[each] if each != group else most[each] for each in compared)
        return low, high

    return tuple(
        replace(row, ratio_bounds=bounds(row.group)) if row.group in least else row for row in rows
    )
