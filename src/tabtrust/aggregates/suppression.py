"""Small-cell suppression: the one policy by which every report hides groups of few people.

Leaving a small group's row out is not enough, since it is the difference of the rows around it, and
an exact rate or p-value gives a rounded count back. So a report computes all its figures from sums
that no longer hold the secret:

- The people of the finest groups that are too small are hidden.
- A larger group's hidden people are left out if they are too few to be shown. Otherwise they enter
  with their counts rounded.
- One large finest group is the complement. A group that includes it is given as everyone less the
  rest, so totals stay exact and no subtraction is left to do.
- An outcome that the complement lacks is swapped with the next largest groups.

What is published of a few hidden people is thus the same, whoever they are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.proportions import Z95, Estimate
from tabtrust.aggregates.swapping import Swap, swapped, swaps_of
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, people

_WIDEST_RATE = 0.5
"""A rate is withheld if hidden people leave it open over a wider range than this."""


@dataclass(frozen=True, eq=False)
class Published:
    """People by (group, outcome), as a report may give them.

    The true counts are from `low` to `high`, which a reader could work out too. In all, a group has
    from `fewest` to `most`. Its hidden people are `left_out` if they are few, and then go to the
    group that `holds` the complement. `weights` are the mean sampling weights behind the counts.
    A group is `swapped` if it may have traded outcomes with another.
    """

    counts: Floats
    low: Floats
    high: Floats
    fewest: Floats
    most: Floats
    shown: Flags
    approximate: Flags
    left_out: Flags
    holds: Flags
    weights: Floats | None = None
    swapped: Flags | None = None

    def __getitem__(self, groups: Ints) -> "Published":
        return Published(
            **{name: each[groups] for name, each in vars(self).items() if each is not None}
        )

    def is_swapped(self, group: int) -> bool:
        """Whether more than its own hidden people may move this group's counts."""
        return self.swapped is not None and bool(self.swapped[group])

    def widened(self, less: Floats, more: Floats) -> "Published":
        """For counts after swaps, of which the true ones may be so much `less` or `more`."""
        if not (room := more.sum(axis=1)).any():
            return self
        return replace(
            self,
            low=(self.low - less).clip(min=0),
            high=self.high + more,
            most=self.most + room,
            approximate=self.approximate | (room > 0),
            swapped=room > 0,
        )

    def rate_bounds(self, hits: Sequence[int], misses: Sequence[int]) -> tuple[Floats, Floats]:
        """The least and the greatest that each group's true share of `hits` could be."""
        weights = np.ones_like(self.counts) if self.weights is None else self.weights
        room = (self.most - self.fewest) * weights.max(axis=1)
        yes, no = ((self.counts * weights)[:, [*each]].sum(axis=1) for each in (hits, misses))
        fewer_yes, fewer_no, more_yes, more_no = (
            np.minimum((slack * weights)[:, [*each]].sum(axis=1), room)
            for slack in (self.counts - self.low, self.high - self.counts)
            for each in (hits, misses)
        )
        return _share(yes - fewer_yes, no + more_no, 0), _share(yes + more_yes, no - fewer_no, 1)

    def rate_is_open(self, hits: Sequence[int], misses: Sequence[int]) -> Flags:
        """The groups of which too little is published for a rate to mean anything."""
        low, high = replace(self, weights=None).rate_bounds(hits, misses)
        return self.approximate & (high - low > _WIDEST_RATE)


@dataclass(frozen=True, eq=False)
class SmallCellSuppression:
    """Which of a table's finest groups are `hidden`, and which one is the `complement`.

    With a complement, `order` lists the groups that are shown, from it down to the smallest.
    """

    min_cell: int
    hidden: Flags
    complement: int | None
    people: Floats
    order: Ints | None = None
    swaps: tuple[Swap, ...] = ()

    @classmethod
    def of(
        cls,
        counts: Floats,
        min_cell: int,
        *,
        people: Floats | None = None,
        whole: Floats | None = None,
    ) -> "SmallCellSuppression":
        """`counts` are by (finest group, outcome). They count rows, if `people` are given apart.

        The complement is the largest group of the `whole` table, rows with no outcome included.
        Every report on that table then has the same one, so that they cannot be subtracted.
        """
        sizes = counts.sum(axis=1)
        people = sizes if people is None else people
        hidden = (sizes > 0) & (people < min_cell) & (min_cell > 1)
        shown = (sizes > 0) & ~hidden
        if not hidden.any() or not shown.any():
            return cls(min_cell, hidden, None, people)
        order = np.lexsort((sizes if whole is None else whole, shown))[::-1][: shown.sum()]
        return cls(min_cell, hidden, int(order[0]), people, order).for_outcomes(counts)

    def for_outcomes(self, counts: Floats) -> "SmallCellSuppression":
        """With the swaps that these `counts` by (finest group, outcome) call for."""
        if self.order is None:
            return self
        pool, spare = counts[self.hidden].sum(axis=0, keepdims=True).round(), counts.astype(float)
        few = np.array([[min(self.people[self.hidden].sum(), pool.sum()) < self.min_cell]])
        spare[self.complement] += (pool - self._rounded(pool, few, counts.sum(axis=0))[1])[0]
        # Half of the lowest range: more would distort a rare outcome, and fewer hide little.
        return replace(self, swaps=(*swaps_of(spare, self.order, self._range // 2),))

    def publish(self, counts: Floats, within: Ints | None = None, size: int = 0) -> Published:
        """From `counts` by (finest group, outcome), for the groups that those are `within`."""
        within = np.arange(len(counts)) if within is None else within
        sums = np.zeros((2, max(size, within.max(initial=-1) + 1), counts.shape[1]))
        np.add.at(sums[0], within, counts)
        np.add.at(sums[1], within[self.hidden], counts[self.hidden])
        holder = None if self.complement is None else int(within[self.complement])
        # One band of scores has no more people than rows.
        people = np.minimum(self.people, counts.sum(axis=1)) * self.hidden
        added, less, more = swapped(self.swaps, within, sums[0].shape)
        heads = sums_by(within, people, len(added))
        return self.publish_sums(sums[0] + added, sums[1], holder, heads).widened(less, more)

    def publish_strata(self, counts: Floats, within: Ints) -> Published:
        """From `counts` by (finest group, stratum, outcome), for each group in each stratum.

        A finest group's largest stratum is the complement of its small ones, so its pooled figures
        are the same as without strata.
        """
        _, strata, kinds = counts.shape
        counts = self._swapped_in_strata(counts)
        sizes, everyone = counts.sum(axis=2), counts.sum(axis=(0, 1))
        sizes = sizes * ~self.hidden[:, None]
        small = counts * (sizes < self.min_cell)[..., None]
        size = within.max() + 1
        # The estimate, the two bounds of each count, and those of their sum.
        found = [np.zeros((size, strata, each)) for each in (kinds, kinds, kinds, 1, 1)]
        moved = np.zeros((size, strata), dtype=bool)

        def rounded(pools: Floats) -> list[Floats]:
            few = pools.sum(axis=1, keepdims=True) < self.min_cell
            return [each.reshape(len(pools), -1) for each in self._rounded(pools, few, everyone)]

        def absorb(owners: Ints, pools: Floats) -> None:
            cells = within[owners], sizes[owners].argmax(axis=1)
            estimate, low, high, fewest, most = rounded(pools)
            heads = pools.sum(axis=1, keepdims=True)
            rests = pools - estimate, pools - high, pools - low, heads - most, heads - fewest
            for total, rest in zip(found, rests, strict=True):
                np.add.at(total, cells, rest)
            np.logical_or.at(moved, cells, pools.any(axis=1))

        large = np.flatnonzero(sizes.max(axis=1) >= self.min_cell)
        if large.size:
            absorb(large, small[large].sum(axis=1))
        if self.complement in large:
            absorb(np.array([self.complement]), counts[self.hidden].sum(axis=(0, 1))[None])
        shown, pools = np.zeros((2, size, strata, kinds))
        np.add.at(shown, within, counts - small)
        np.add.at(pools, within, small)
        heads, pools = shown.sum(axis=2, keepdims=True), pools.reshape(-1, kinds)
        estimate, low, high, fewest, most = (
            (known + total).reshape(size * strata, -1) + own
            for known, total, own in zip(
                [shown] * 3 + [heads] * 2, found, rounded(pools), strict=True
            )
        )
        persons = np.zeros((size, strata))
        np.add.at(persons, within, np.minimum(small.sum(axis=2), self.people[:, None]))
        visible = (heads.ravel() > 0) | (persons.ravel() >= self.min_cell)
        approximate, few = moved.ravel() | pools.any(axis=1), pools.sum(axis=1) < self.min_cell
        published = Published(
            estimate.clip(min=0),
            low.clip(min=0),
            high,
            fewest[:, 0],
            most[:, 0],
            visible,
            approximate,
            few,
            np.zeros_like(few),
        )
        # Groups that swap within one row of the pooled table may still do so across strata.
        doubt = np.zeros((size, kinds))
        for swap in self.swaps:
            doubt[np.unique(within[swap.groups])[:, None], [swap.rare, swap.common]] += swap.most
        return published.widened(*[doubt.repeat(strata, axis=0)] * 2)

    def _swapped_in_strata(self, counts: Floats) -> Floats:
        """A group gives its own from where they are. All else happens in its largest stratum."""
        counts, largest = counts.astype(float), counts.sum(axis=2).argmax(axis=1)
        for swap in self.swaps:
            added = -counts[swap.groups, :, swap.rare]
            added[-1] = 0
            wanted = np.append(-swap.given, swap.given.sum())
            added[np.arange(len(added)), largest[swap.groups]] += wanted - added.sum(axis=1)
            counts[swap.groups, :, swap.rare] += added
            counts[swap.groups, :, swap.common] -= added
        return counts

    def publish_across(
        self,
        counts: Floats,
        hidden: Floats,
        *,
        complement: Floats | Ints,
        blends: bool,
        small: Flags | None = None,
        people: Ints | None = None,
        within: Ints | None = None,
    ) -> Published:
        """For groups that cut across the finest, with so many of the `complement` in each.

        Those that are `small` themselves are hidden too. If the groups are of other columns than
        the finest, a hidden person `blends` in wherever the complement is, and stays there.
        `within` gives the group that has all of each finest one, or else -1.
        """
        small = counts.sum(axis=1) < self.min_cell if small is None else small
        hidden = hidden * ~(blends & (complement > 0))[:, None]
        holder = int((complement * ~small).argmax()) if complement[~small].any() else None
        within = np.full(len(self.hidden), -1) if within is None else within
        whole = [each for each in self.swaps if (within[each.groups] >= 0).all()]
        added, less, more = swapped(whole, within, counts.shape)
        hidden = np.where(small[:, None], counts, hidden)
        found = self.publish_sums(counts + added, hidden, holder, people).widened(less, more)
        return replace(found, shown=found.shown & (~small | (self.min_cell <= 1)))

    def publish_sums(
        self,
        counts: Floats,
        hidden: Floats,
        holder: int | None,
        people: Floats | Ints | None = None,
    ) -> Published:
        """For groups that part everyone, from their `counts` and those of their `hidden` people.

        The `holder` is the group that has the complement, or most of it. If the counts are of rows,
        `people` says how many each group's hidden rows belong to.
        """
        sizes = counts.sum(axis=1)
        holds = np.arange(len(counts)) == (sizes.argmax() if holder is None else holder)
        holds &= sizes >= self.min_cell
        pools = np.where(holds[:, None], hidden.sum(axis=0) - hidden, hidden).round()
        heads = (
            pools.sum(axis=1) if people is None else np.where(holds, people.sum() - people, people)
        )
        few = np.minimum(heads, pools.sum(axis=1)) < self.min_cell
        estimate, low, high, fewest, most = self._rounded(pools, few[:, None], counts.sum(axis=0))
        # A pool is added to its own group, and taken from the one that stands for everyone else.
        known = np.where(holds[:, None], counts + pools, counts - pools)
        sign = np.where(holds, -1, 1)
        low, high = np.sort(known + sign[:, None] * np.array([low, high]), axis=0).clip(min=0)
        fewest, most = np.sort(known.sum(axis=1) + sign * np.array([fewest, most]), axis=0)
        published = (known + sign[:, None] * estimate).clip(min=0)
        shown = holds | (fewest >= self.min_cell) | (self.min_cell <= 1)
        return Published(
            published, low, high, fewest, most, shown, pools.sum(axis=1) > 0, few & ~holds, holds
        )

    @property
    def _range(self) -> int:
        return max(self.min_cell // 2, 2)

    def _rounded(self, pools: Floats, few: Flags, everyone: Floats) -> tuple[Floats, ...]:
        """Each count's estimate and bounds, and those of their sum.

        With the default of 11 the ranges are 0 to 5, 6 to 10 and so on. None starts at a multiple
        of 10, which could only be groups of exactly 10.
        """
        base, sizes = self._range, pools.sum(axis=1, keepdims=True)
        possible = (sizes > 0) & (everyone > 0)
        high = np.ceil(pools.clip(min=1) / base) * base
        low = np.where(high > base, high - base + 1, 0)
        middle = np.where(low, (low + high) // 2, 0)
        # The middle of the lowest range would overstate a rare outcome.
        expected = (middle.sum(axis=1, keepdims=True).clip(min=self.min_cell)) * (
            everyone / max(everyone.sum(), 1)
        )
        estimate = np.where(low, middle, expected.round().clip(max=(base + 1) // 2))
        estimate, low = (np.where(few, 0, each) * possible for each in (estimate, low))
        # A few people may have many rows.
        room = (sizes // self.min_cell + 1) * self.min_cell - 1
        high = np.where(few, room, high) * possible
        fewest = np.where(few[:, 0], 0, low.sum(axis=1).clip(min=self.min_cell))
        most = np.where(few[:, 0], high.max(axis=1, initial=0), high.sum(axis=1))
        return estimate, low, high, fewest, most


def rescaled(sums: Floats, published: Floats, people: int) -> Floats:
    """Sums such as weights, scaled to `published` counts. On the last axis, one is the `people`.

    Where a cell is truly empty, its published people are like the rest of the table's.
    """
    heads = sums[..., [people]]
    overall = sums.reshape(-1, sums.shape[-1]).sum(axis=0) / max(heads.sum(), 1)
    means: Floats = np.where(heads > 0, sums / heads.clip(min=1), overall)
    return means * published[..., None]


def step_for(people: float, min_cell: int, spread: float = 1.0) -> float:
    """A round step, no finer than what half a hidden group could move a mean of so many by.

    `spread` is the standard deviation of the people's own values.
    """
    rough = spread * min_cell / 2 / max(people, 1)
    power = 10.0 ** math.floor(math.log10(rough))
    return next(power * each for each in (1, 2, 5, 10) if power * each >= rough)


def to_step(value: float, step: float) -> float:
    """For a figure that is no count, and so cannot be computed from published ones."""
    return round(round(value / step) * step, 12) if math.isfinite(value) else value


def mean_to_step(mean: float, variance: float, people: float, min_cell: int) -> tuple[float, float]:
    """A mean of so many `people` and its `variance`, too coarse to give a few of them away."""
    if not variance > 0:
        return mean, variance
    step = step_for(people, min_cell, math.sqrt(variance * max(people, 1)))
    # Sums of squares can be subtracted too, so the standard error moves in steps of this ratio.
    ratio = 1 + min_cell / 2 / max(people, 1)
    error = ratio ** round(math.log(math.sqrt(variance), ratio))
    # Widened so that the interval holds the exact one, and so cannot show a gap that is not there.
    return round(mean / step) * step, float(f"{error + step / 2 / Z95:.2g}") ** 2


def estimate_to_step(estimate: Estimate, step: float) -> Estimate:
    """The interval is rounded outward."""
    low, high = to_step(estimate.low - step / 2, step), to_step(estimate.high + step / 2, step)
    return Estimate(to_step(estimate.value, step), low, high)


def marked(text: str, approximate: bool) -> str:
    """A figure with the mark of one that hidden people make approximate."""
    return f"~{text}" if approximate and text else text


def few_people(count: int, min_cell: int) -> str:
    """So many people in words, unless they are too few to be counted."""
    return f"fewer than {min_cell} people" if 0 < count < min_cell else people(count)


def table_note(
    min_cell: int, hidden: int, approximate: bool, omitted: int = 0, advice: str = ""
) -> list[Finding]:
    """What a table leaves out: `hidden` groups, and those `omitted` for its length."""
    texts = (
        f"Not shown: {counted(hidden, 'group')} of fewer than {min_cell} people." * bool(hidden),
        "Figures with ~ are off by a few people, so that this report hides the small groups."
        * approximate,
        f"The {counted(omitted, 'smallest group')} did not fit." * bool(omitted),
    )
    return [Finding(" ".join(filter(None, (*texts, advice))))] if any(texts) else []


def too_few(min_cell: int) -> Finding:
    """All that a page may say of a table that is itself a small cell."""
    text = f"The table has fewer than {min_cell} people. Give --min-cell 1 or --json to see them."
    return Finding(text, True, "No figures are shown.")


def _share(hits: Floats, misses: Floats, empty: float) -> Floats:
    hits, total = hits.clip(min=0), hits.clip(min=0) + misses.clip(min=0)
    return np.where(total > 0, hits / np.where(total, total, 1), empty)
