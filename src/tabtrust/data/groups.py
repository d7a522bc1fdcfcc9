"""The groups that the user names, and which of them a page may show."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.binning import BinnedColumn, Groups, require_few_columns
from tabtrust.data.coding import Coded
from tabtrust.data.edges import round_edges
from tabtrust.data.values import is_missing_group, near_spellings
from tabtrust.errors import InputError, did_you_mean, verbatim
from tabtrust.parsing.notation import Dates, Numbers, value_of
from tabtrust.report.words import listed

MOST_GROUPS = 5_000
"""The stated limit on a table's groups, each of which gets its own tests."""
MOST_NUMBERS = 30
"""A column of groups with more distinct numbers holds amounts, and is cut into ranges."""


def people_with(column: Coded, people: Floats) -> Floats:
    """How many have each of a column's values."""
    return sums_by(column.ids[0], people, column.size)


def group_bins(
    columns: Sequence[Coded], people: Floats, cuts: Mapping[str, Sequence[Any]] | None
) -> list[BinnedColumn]:
    """Every text is a group, and so is missing. Many numbers are cut into ranges."""
    require_few_columns([column.name for column in columns])
    given = given_cuts(columns, cuts)
    binned = [
        each_value(each, people, "--groups", MOST_NUMBERS, given.get(each.name)) for each in columns
    ]
    for each in binned:
        require_one_spelling(each.column.name, each.binning.labels)
    return binned


def given_cuts(
    columns: Sequence[Coded], cuts: Mapping[str, Sequence[Any]] | None
) -> dict[str, Floats]:
    """The values of --cut, for those of the `columns` of groups that it names."""
    require_cuttable(cuts, [each.name for each in columns if len(each.numbers)])
    return {
        each.name: _parting(each, cuts[each.name]) for each in columns if cuts and each.name in cuts
    }


def _parting(column: Coded, given: Sequence[Any]) -> Floats:
    cuts = read_cuts(column.name, column.dates, given)
    # Such as 50,000, which is read as two cuts.
    if len(column.numbers) > MOST_NUMBERS and cuts.size and cuts[-1] <= column.numbers[0]:
        advice = "Move it." if column.dates else "Write fifty thousand as 50000."
        raise InputError(f"No {column.name!r} lies below --cut, so it parts nobody. {advice}")
    return cuts


def require_cuttable(cuts: Mapping[str, Sequence[Any]] | None, names: Collection[str]) -> None:
    """Refuse cuts for any column but those named."""
    for name in cuts or {}:
        if name not in names:
            raise InputError(
                f"--cut names {name!r}, which is not a --groups column of numbers or dates. "
                + (did_you_mean(name, names) or "Check both options.")
            )


def each_value(
    column: Coded, people: Floats, asked_by: str, numbers: int, cuts: Floats | None = None
) -> BinnedColumn:
    """A bin for every text, and for every number unless there are more than `numbers`."""
    if len(column.labels) > MOST_GROUPS or len(column.numbers) > numbers >= MOST_GROUPS:
        raise InputError(
            f"{asked_by} names {column.name!r}, which has {column.missing:,} values; the limit "
            f"is {MOST_GROUPS:,}. Choose a column of categories."
        )
    tally = people_with(column, people)
    if cuts is None and len(column.numbers) <= numbers:
        cuts = column.numbers[1:]
    # A group with nobody in it keeps its name: published counts have such rows.
    tally = tally.clip(min=1)
    edges = round_edges(column, tally, 1, 0) if cuts is None else cuts
    return BinnedColumn.of(column, tally, 1, edges=edges, labels=MOST_GROUPS)


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups of some columns. `within` gives the one that each of the `finest` groups is in."""

    columns: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]
    within: Ints
    finest: Groups

    def groups(self) -> Groups:
        """With each row's group."""
        return Groups(self.columns, self.values, (self.within.take(self.finest.rows[0]),))


def intersections(binned: Sequence[BinnedColumn]) -> list[Grouping]:
    """The groups of each column, then of every set of two or more."""
    if not binned:
        return []
    finest = Groups.of(binned)
    if len(finest) > MOST_GROUPS:
        raise InputError(
            f"{verbatim(listed(finest.columns))} make {len(finest):,} groups, and the limit is "
            f"{MOST_GROUPS:,}. Name fewer columns in --groups, or coarser ones."
        )
    sets = [each for size in range(len(binned)) for each in combinations(binned, size + 1)]
    return [
        Grouping(tuple(b.column.name for b in each), *finest.coarser(each), finest) for each in sets
    ]


def with_missing(binned: BinnedColumn) -> BinnedColumn:
    """For comparing groups, Unknown, Declined and the like are missing."""
    return binned.without(
        {each for each in binned.binning.labels if is_missing_group(each, binned.column.name)}
    )


def require_one_spelling(name: str, labels: Iterable[str]) -> None:
    """Refuse a column in which one group would be counted as two."""
    for one, other in near_spellings(each for each in labels if not is_missing_group(each)):
        raise InputError(
            f"{name!r} holds both {one!r} and {other!r}, which would be counted as two groups. "
            "Spell them alike, or rename one if they do differ."
        )


def first_few(names: Sequence[str], most: int = 5) -> str:
    """Groups in a sentence. Their names may hold commas."""
    more = len(names) - most
    return "; ".join(names[:most]) + f"; and {more:,} more" * (more > 0)


def read_cuts(name: str, dates: bool, given: Sequence[Any]) -> Floats:
    """The values of --cut for one column."""
    values = np.ravel(np.array(given, dtype=object))
    cuts = np.unique([value_of(Dates() if dates else Numbers(), each) for each in values])
    if np.isnan(cuts).any():
        raise InputError(
            f"--cut needs {'dates' if dates else 'numbers'} for {name!r}, as in "
            f"{name}={'2024-01-01' if dates else '40,60'}."
        )
    return cuts
