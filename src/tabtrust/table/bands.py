"""A column's values in a few bands, with names that give no rare value away."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.table.coding import Coded
from tabtrust.table.column import OTHER
from tabtrust.table.people import head_count

MISSING = "(missing)"


@dataclass(frozen=True, eq=False)
class Bands:
    """`of_id` gives each value's band."""

    column: Coded
    names: tuple[str, ...]
    of_id: Ints

    @classmethod
    def of(cls, column: Coded, persons: Ints | None, most: int, smallest: int) -> "Bands":
        """At most about `most` bands of the first table. No name is of under `smallest` people.

        Numbers are cut at round values, and the outer ranges are left open, since a
        minimum or a maximum is somebody's own. Rare labels share a band.
        """
        people = head_count(column.ids[0], column.size, persons)
        common, split = people >= max(smallest, 1), len(column.numbers)
        cuts = _cuts(column, people[:split], min(most, 10), most, max(smallest, 1))
        of_id = np.empty(column.size, dtype=np.int64)
        of_id[:split] = np.searchsorted(cuts, column.numbers, side="right")
        names = _range_names(column, cuts, common) if split else []
        commonest = np.argsort(-people[split:-1], kind="stable")[:most]
        kept = [at for at in commonest.tolist() if common[split + at]]
        kept = [at for at in kept if column.labels[at] != OTHER]
        of_id[split:] = len(names) + len(kept)
        of_id[split + np.array(kept, dtype=np.int64)] = len(names) + np.arange(len(kept))
        of_id[-1] += 1
        names += [*(column.labels[at] for at in kept), OTHER, MISSING]
        used = np.bincount(of_id, column.counts.sum(axis=0), len(names)) > 0
        renumbered = (used.cumsum() - 1).clip(min=0)
        return cls(column, tuple(np.array(names, dtype=object)[used]), renumbered[of_id])

    def over(self, ids: Sequence[Ints]) -> "Bands":
        """The same bands, for other tables of the same values."""
        return replace(self, column=replace(self.column, ids=tuple(ids)))

    def rows(self, table: int) -> Ints:
        """The band of each row."""
        return self.of_id[self.column.ids[table]]


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' bands that occur. `rows[table]` gives each row's group."""

    columns: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]
    rows: tuple[Ints, ...]

    @classmethod
    def of(cls, bands: Sequence[Bands]) -> "Groups":
        """In the order of the bands, the first column's changing slowest."""
        lengths = [len(ids) for ids in bands[0].column.ids]
        cells: Ints = np.zeros(sum(lengths), dtype=np.int64)
        values: list[tuple[str, ...]] = [()]
        for each in bands:
            size = len(each.names)
            cells = cells * size + np.concatenate([each.rows(at) for at in range(len(lengths))])
            used = np.bincount(cells) > 0
            cells = (used.cumsum() - 1)[cells]
            values = [(*values[at // size], each.names[at % size]) for at in np.flatnonzero(used)]
        names = tuple(each.column.name for each in bands)
        return cls(names, tuple(values), tuple(np.split(cells, np.cumsum(lengths)[:-1])))

    def __len__(self) -> int:
        return len(self.values)


def describe(columns: Sequence[str], values: Sequence[str]) -> str:
    """For example "sex: Female, age: under 30"."""
    return ", ".join(f"{name}: {value}" for name, value in zip(columns, values, strict=True))


def _cuts(column: Coded, people: Ints, ranges: int, most: int, smallest: int) -> Floats:
    """Where each range but the first starts."""
    held = np.flatnonzero(people)
    values, people = column.numbers[held], people[held]
    total, cumulative = people.sum(), people.cumsum()
    if len(values) <= most:
        shown = np.flatnonzero(people >= smallest)
        if people[shown].sum() >= 0.9 * total:
            return values[shown[1:]]
    spikes = people >= max(total / 8, smallest)
    rest = people[~spikes]
    cuts = _spread(values[~spikes], rest, min(ranges, rest.sum() // (2 * smallest)), column.dates)
    for spike in np.flatnonzero(spikes):
        cuts.append(values[spike])
        if spike + 1 < len(values):
            beyond = min(values[spike + 1], values[spike] + 1)
            cuts.append(_roundest(values[spike], beyond, column.dates))
    # A range of too few people joins its neighbour.
    kept, before = [], 0
    for cut in sorted({cut for cut in cuts if not math.isnan(cut)}):
        below = int(np.append(0, cumulative)[np.searchsorted(values, cut)])
        if min(below - before, total - below) >= smallest:
            kept.append(cut)
            before = below
    return np.array(kept)


def _spread(values: Floats, people: Ints, ranges: int, dates: bool) -> list[float]:
    """Round cuts: evenly spaced, or near the quantiles if the values are too skewed for that."""
    if ranges < 2:
        return []
    cumulative = people.cumsum()

    def quantile(share: float) -> float:
        return float(values[np.searchsorted(cumulative, cumulative[-1] * share)])

    low, high = quantile(0.02), quantile(0.98)
    rough = (high - low) / ranges
    if (
        not dates
        and max(1e-9 * abs(high), 1e-300) < rough < quantile(0.75) / 2 - quantile(0.25) / 2
    ):
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 5, 10, 20) if power * each >= rough)
        step = max(step, 1) if (values == np.floor(values)).all() else step
        multiples = range(math.floor(low / step) + 1, math.floor(high / step) + 1)
        return [float(f"{each * step:.14g}") for each in multiples]
    windows = (
        (quantile((at - 0.4) / ranges), quantile((at + 0.4) / ranges)) for at in range(1, ranges)
    )
    return [_roundest(low, high, dates) for low, high in windows if low < high]


def _roundest(low: float, high: float, dates: bool) -> float:
    """The roundest number above `low` and up to `high`; NaN for dates within one day."""
    if dates:
        day = np.datetime64(math.floor(high), "D")
        starts = (day.astype(f"datetime64[{unit}]").astype("datetime64[D]") for unit in "YMD")
        days = (float(start.astype(np.int64)) for start in starts)
        return next((each for each in days if each > low), math.nan)
    if low < 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, top - 12, -1):
        for multiple in (10, 5, 1):
            unit = multiple * 10.0**power
            cut = float(f"{round((low / 2 + high / 2) / unit) * unit:.14g}") if unit else math.nan
            if low < cut <= high or low < (cut := float(f"{cut + unit:.14g}")) <= high:
                return cut
    return math.nan


def _range_names(column: Coded, cuts: Floats, common: Flags) -> list[str]:
    numbers = column.numbers
    whole = bool((numbers == np.floor(numbers)).all() and (cuts == np.floor(cuts)).all())
    starts = [0, *np.searchsorted(numbers, cuts), len(numbers)]

    def spelt(value: float) -> str:
        if column.dates:
            moment = np.datetime64(round(value * 86_400), "s")
            return str(moment).replace("T", " ").removesuffix(" 00:00:00")
        return f"{value:,.14g}" if abs(value) >= 10_000 else f"{value:.14g}"

    below, onward = ("before", "and later") if column.dates else ("under", "and over")
    names = []
    for at in range(len(cuts) + 1):
        if starts[at + 1] - starts[at] == 1 and common[starts[at]]:
            names.append(spelt(numbers[starts[at]]))
        elif not len(cuts):
            names.append("any date" if column.dates else "any number")
        elif at in (0, len(cuts)):
            names.append(f"{spelt(cuts[-1])} {onward}" if at else f"{below} {spelt(cuts[0])}")
        else:
            end = spelt(cuts[at] - 1) if whole else f"{below} {spelt(cuts[at])}"
            names.append(f"{spelt(cuts[at - 1])} to {end}")
    return names
