"""Where the risk lies: in which columns, in which groups, and with whom."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Ints
from tabtrust.data.binning import Groups
from tabtrust.evaluation.risk.attacks import Attack, inferences
from tabtrust.evaluation.risk.neighbours import Neighbours
from tabtrust.evaluation.risk.singling_out import PredicateSearch
from tabtrust.evaluation.risk.subjects import FALSE_ALARMS, Risk, Subjects
from tabtrust.evaluation.scope import HOLDOUT, REAL

_MOST_AS_EXPOSED = 0.01
"""A member is listed if at most this share of the holdout is as exposed. Set by hand."""


@dataclass(frozen=True)
class ColumnRisk:
    """Of guessing the column from the others, and of singling someone out by it alone."""

    column: str
    inference: Risk
    singling_out: Risk

    @property
    def found(self) -> bool:
        """Whether either is beyond chance."""
        return self.inference.found or self.singling_out.found


@dataclass(frozen=True)
class GroupRisk:
    """The `attack` with the most evidence behind it, against holdout people of the same group."""

    columns: tuple[str, ...]
    group: tuple[str, ...]
    attack: str
    risk: Risk


def by_column(search: PredicateSearch, neighbours: Neighbours) -> tuple[ColumnRisk, ...]:
    """The most exposed first. The intervals allow for the number of columns."""
    names, everyone = [each.name for each in search.features], search.subjects.everyone
    tail = FALSE_ALARMS / (2 * len(names))
    risks = [
        ColumnRisk(
            names[at],
            everyone.score(guess.successes).risk(tail),
            everyone.score(search.successes(search.alone(at))).risk(tail),
        )
        for at, guess in enumerate(inferences(neighbours, names))
    ]

    def exposure(each: ColumnRisk) -> tuple[float, float]:
        return each.inference.low + each.singling_out.low, each.inference.value

    return tuple(sorted(risks, key=exposure, reverse=True))


def by_group(
    groupings: Sequence[Groups], attacks: Mapping[str, Attack], subjects: Subjects, smallest: int
) -> tuple[GroupRisk, ...]:
    """The groups with enough people on both sides. The intervals allow for their number."""
    subsets = []
    for groups in groupings:
        of_rows = np.concatenate([groups.rows[REAL], groups.rows[HOLDOUT]])[subjects.rows]
        of_rows = np.where(subjects.is_tuning[subjects.owner], len(groups), of_rows)
        for at in np.flatnonzero(np.bincount(of_rows)[: len(groups)] >= 2 * smallest):
            if min((subset := subjects.subset(of_rows == at)).sizes) >= smallest:
                subsets.append((groups.columns, groups.values[at], subset))
    tail = FALSE_ALARMS / max(len(subsets) * len(attacks), 1)
    found = []
    for columns, values, subset in subsets:
        risks = {name: subset.score(each.successes).risk(tail) for name, each in attacks.items()}
        name = max(risks, key=lambda name: (risks[name].low, -risks[name].high))
        found.append(GroupRisk(columns, values, name, risks[name]))
    return tuple(found)


def by_person(
    attacks: Mapping[str, Attack],
    copied: Flags,
    neighbours: Neighbours,
    released_rows: Ints,
    subjects: Subjects,
) -> pl.DataFrame:
    """The real rows that are more exposed than all but 1% of the holdout's, worst first."""
    hits = {"copied": copied} | {name: each.successes >= 0.5 for name, each in attacks.items()}
    exposure = np.sum([*hits.values()], axis=0) * 2**16 - neighbours.distances[0]
    outsiders = np.sort(exposure[subjects.everyone.holdout])
    as_exposed = 1 - np.searchsorted(outsiders, exposure) / outsiders.size
    people = pl.DataFrame(
        {
            "row": subjects.rows + 1,
            "released_row": released_rows[neighbours.nearest] + 1,
            **hits,
            "holdout_as_exposed": as_exposed.round(6),
        }
    )
    members = subjects.everyone.members
    members = members[(as_exposed[members] <= _MOST_AS_EXPOSED) & (exposure[members] > 0)]
    worst: pl.DataFrame = people[members[np.argsort(-exposure[members], kind="stable")]]
    return worst
