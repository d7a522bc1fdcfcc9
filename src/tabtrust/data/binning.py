"""A column's values in a few bands, with names that give no rare value away."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.coding import Coded
from tabtrust.data.column import OTHER
from tabtrust.data.edges import quantile_edges, round_edges
from tabtrust.errors import InputError
from tabtrust.parsing.notation import spelt

MISSING, REST = "(missing)", "(all the rest)"
NAMELESS = MISSING, REST, OTHER
"""These stand for no one value, so none of them is a reference for other groups."""

_BARE = r"[-0-9(]|under |before |(?:true|false|yes|no|.)$"
_MOST_GROUP_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Binning:
    """The bands are, in order: ranges of numbers, `labels`, the rest and "missing".

    Each of the `cuts` starts a range. `common` marks the values that may be named.
    """

    column: Coded
    cuts: Floats
    labels: tuple[str, ...]
    of_id: Ints
    common: Flags

    @classmethod
    def of(
        cls,
        column: Coded,
        people: Floats,
        smallest: int,
        *,
        numbers: int,
        labels: int,
        cuts: Floats | None = None,
    ) -> "Binning":
        """No name is of fewer than `smallest` of the `people` who have each value.

        Up to so many `numbers` and `labels` keep a band each. More numbers are cut at about ten
        round values, with the outer ranges left open, since a maximum is somebody's own.
        """
        common, split = people >= smallest, len(column.numbers)
        cuts = round_edges(column, people, smallest, numbers) if cuts is None else cuts
        commonest = np.argsort(-people[split:-1], kind="stable")[:labels]
        kept = commonest[common[split:-1][commonest]]
        # The mark that `synth` leaves for a rare value is nobody's own.
        kept = np.append(
            kept, np.setdiff1d(np.flatnonzero((column.labels == OTHER).to_numpy()), kept)
        )
        kept = kept[~column.labels.gather(kept).is_in([MISSING, REST]).to_numpy()]
        ranges = len(cuts) + 1 if split else 0
        of_id = np.full(column.size, ranges + len(kept))
        of_id[:split] = np.searchsorted(cuts, column.numbers, side="right")
        of_id[split + kept] = ranges + np.arange(len(kept))
        of_id[split:] += np.append((column.labels == MISSING).to_numpy(), True)
        return cls(column, cuts, tuple(column.labels.gather(kept)), of_id, common)

    @property
    def ranges(self) -> int:
        """The number of ranges."""
        return len(self.cuts) + 1 if len(self.column.numbers) else 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each band in words."""
        return (*(self.span(at, at + 1) for at in range(self.ranges)), *self.labels, REST, MISSING)

    def span(self, start: int, stop: int) -> str:
        """The ranges from `start` up to `stop`, which is not included, in words."""
        numbers, dates = self.column.numbers, self.column.dates
        low, high = np.concatenate([[-np.inf], self.cuts, [np.inf]])[[start, stop]]
        first, last = np.searchsorted(numbers, [low, high])
        if last - first == 1 and self.common[first]:
            return spelt(numbers[first], dates).replace(",", "")
        below, onward = ("before", "or later") if dates else ("under", "or more")
        if stop == self.ranges:
            return (
                f"{spelt(low, dates)} {onward}" if start else "any date" if dates else "any number"
            )
        if not start:
            return f"{below} {spelt(high, dates)}"
        if dates and (years := _years(low, high)):
            return years
        whole = self._whole and low % 1 == high % 1 == 0
        end = spelt(high - 1, dates) if whole else f"{below} {spelt(high, dates)}"
        return f"{spelt(low, dates)} to {end}"

    @cached_property
    def _whole(self) -> bool:
        numbers = self.column.numbers
        return bool(((numbers == np.floor(numbers)) & (abs(numbers) < 1e14)).all())

    def without(self, labels: Collection[str]) -> "Binning":
        """With some labels made missing."""
        gone = np.array(
            [at >= self.ranges and each in labels for at, each in enumerate(self.names)]
        )
        places = np.where(gone, (~gone).sum() - 1, (~gone).cumsum() - 1)
        kept = tuple(each for each in self.labels if each not in labels)
        return replace(self, labels=kept, of_id=places.take(self.of_id))

    def over(self, ids: Sequence[Ints]) -> "Binning":
        """The same bands, for other tables of the same values."""
        return replace(self, column=self.column.over(ids))

    def rows(self, table: int) -> Ints:
        """The band of each row."""
        return self.of_id.take(self.column.ids[table])


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' bands that occur. `rows[table]` gives each row's group."""

    columns: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]
    rows: tuple[Ints, ...]

    @classmethod
    def of(cls, bands: Sequence[Binning]) -> "Groups":
        """In the order of the bands, the first column's changing slowest."""
        lengths = [len(ids) for ids in bands[0].column.ids]
        cells: Ints = np.zeros(sum(lengths), dtype=np.int32)
        values: list[tuple[str, ...]] = [()]
        for each in bands:
            used = np.zeros(len(values) * (size := len(each.names)), dtype=bool)
            cells = cells * np.int64(size) + each.of_id.take(np.concatenate(each.column.ids))
            used[cells] = True
            cells = (used.cumsum(dtype=np.int32) - 1).take(cells)
            values = [(*values[at // size], each.names[at % size]) for at in np.flatnonzero(used)]
        names = tuple(each.column.name for each in bands)
        return cls(names, tuple(values), tuple(np.split(cells, np.cumsum(lengths)[:-1])))

    def coarser(self, bands: Sequence[Binning]) -> tuple[tuple[tuple[str, ...], ...], Ints]:
        """The groups of only some of the columns, and which of them each of these groups is in."""
        chosen = [self.columns.index(each.column.name) for each in bands]
        places = [{name: at for at, name in enumerate(each.names)} for each in bands]
        own = [tuple(group[at] for at in chosen) for group in self.values]
        values = sorted(set(own), key=lambda group: [*map(dict.get, places, group)])
        numbers = {group: at for at, group in enumerate(values)}
        return tuple(values), np.array([numbers[group] for group in own], dtype=np.int32)

    def __len__(self) -> int:
        return len(self.values)


def quantile_bins(column: Coded, counts: Ints, ranges: int, labels: int) -> Ints:
    """For each id, one of at most `ranges` + `labels` + 2 bins, numbered without gaps.

    They are for counting within one job, and are never named or saved. So the commonest `labels`
    keep a bin however rare they are.
    """
    edges = quantile_edges(column, counts, ranges)
    of_numbers = np.searchsorted(edges, column.numbers, side="right")
    ranks = np.argsort(np.argsort(-counts[len(column.numbers) : -1], kind="stable"))
    bins = np.concatenate([of_numbers, ranges + ranks.clip(max=labels), [ranges + labels + 1]])
    return np.unique(bins, return_inverse=True)[1]


def require_few_columns(names: Sequence[str]) -> None:
    """Refuse more columns of groups than anyone could read the intersections of."""
    if len(names) > _MOST_GROUP_COLUMNS:
        raise InputError(
            f"--groups names {len(names)} columns, and the limit is {_MOST_GROUP_COLUMNS}. "
            "Keep the ones that matter most."
        )


def in_a_sentence(columns: Sequence[str], values: Sequence[str]) -> str:
    """A group by its values alone, unless one means nothing without its column: "SEX 2"."""
    return ", ".join(
        f"{name} {value}" if re.match(_BARE, value, re.IGNORECASE) else value
        for name, value in zip(columns, values, strict=True)
    )


def describe(columns: Sequence[str], values: Sequence[str]) -> str:
    """For example "sex: Female, age: under 30"."""
    return ", ".join(f"{name}: {value}" for name, value in zip(columns, values, strict=True))


def _years(low: float, high: float) -> str | None:
    """For example "2019 to 2021", if both ends are New Year's Days."""
    first, beyond = (spelt(each, True).removesuffix("-01-01") for each in (low, high))
    if not (first + beyond).isdigit():
        return None
    return first if int(beyond) == int(first) + 1 else f"{first} to {int(beyond) - 1}"
