"""Algorithms 3.1 and 3.2 of Hebert-Johnson, Kim, Reingold and Rothblum (2018), on listed groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, score_bins, sums_by
from tabtrust.data.binning import Binning
from tabtrust.data.groups import intersections
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.io.archive import Arrays
from tabtrust.parsing.rows import Rows

ANY = -1
"""In place of a code or a bin: all of them."""


@dataclass(frozen=True)
class Definition:
    """Within `alpha` in each group of share `gamma`, and in its bins if there is a `width`."""

    alpha: float
    gamma: float
    width: float | None = None

    @property
    def least_cell(self) -> float:
        """The smallest share of all rows that a cell can have and still count."""
        return self.gamma * (1 if self.width is None else self.alpha * self.width)

    @property
    def most_updates(self) -> float:
        """Each update lowers the mean squared error, which is at most 1, by its reciprocal."""
        return 16 / (3 * self.alpha**2 * self.least_cell)

    @property
    def bins(self) -> int:
        """The number of bins."""
        return int(self.bin_of(np.ones(1))[0]) + 1

    def bin_of(self, scores: Floats) -> Ints:
        """Without a width, all scores are in one."""
        return score_bins(scores, self.width or 1)

    def violated(self, gaps: Floats, sizes: Floats, group: float) -> Flags:
        """For cells as shares of all rows. The tolerance is alpha / 4 of the least cell."""
        large = sizes >= group * self.least_cell / self.gamma * (1 - 1e-12)
        wrong: Flags = large & (abs(gaps) > self.alpha * (sizes - self.least_cell / 4))
        return wrong


@dataclass(frozen=True, eq=False)
class GroupShifts:
    """Each step shifts one bin in one of the `groups`. Then each bin becomes its level.

    A group is a code or `ANY` for each feature, and a step is a group and a bin. Multiaccuracy has
    one bin. Neither it nor the private repair has levels. No step goes within `margin` of 0 or 1.
    """

    features: tuple[Binning, ...]
    width: float
    groups: Ints
    steps: Ints
    shifts: Floats
    levels: Floats
    margin: float = 0.0

    @classmethod
    def from_parts(cls, features: tuple[Binning, ...], arrays: Arrays) -> "GroupShifts":
        """The inverse of `parts`."""
        count, width = int(arrays["count"][0]), float(arrays["width"][0])
        groups, steps = (
            arrays["groups"].reshape(count, len(features)),
            arrays["steps"].reshape(-1, 2),
        )
        listed = cls(
            features,
            width,
            groups,
            steps,
            arrays["shifts"],
            arrays["levels"],
            float(arrays["margin"][0]),
        )
        if not 0.01 <= width <= 1:
            raise ValueError("not a width")
        listed.replay(np.zeros((len(features), 2), dtype=np.int64), np.array([0.0, 1.0]))
        return listed

    @property
    def updates(self) -> int:
        return len(self.shifts) + bool(len(self.levels))

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        return self.replay([each.codes(rows) for each in self.features], scores)

    def replay(self, codes: Sequence[Ints] | Ints, scores: Floats) -> Floats:
        """Take the steps again, on rows with these codes."""
        scores, members = scores.copy(), {}
        for (group, score_bin), shift in zip(
            self.steps.tolist(), self.shifts.tolist(), strict=True
        ):
            if group not in members:
                members[group] = members_of(self.groups[group], codes, len(scores))
            move(scores, members[group], self.width, score_bin, shift, self.margin)
        return self.levels[score_bins(scores, self.width)] if len(self.levels) else scores

    def parts(self) -> Arrays:
        sizes = {
            "count": np.array([len(self.groups)]),
            "width": np.array([self.width]),
            "margin": np.array([self.margin]),
        }
        return sizes | {
            name: getattr(self, name) for name in ("groups", "steps", "shifts", "levels")
        }


def fit(examples: Examples, definition: Definition) -> GroupShifts:
    """Over everyone, each named group and intersection, and each predicate."""
    binned = [each for family in examples.families for each in family]
    codes = [each.rows(0) for each in binned]
    groups, members = [], []
    for group in _groups(examples):
        rows = members_of(group, codes, len(examples))
        if examples.weight[rows].sum() >= definition.gamma * examples.weight.sum() * (1 - 1e-12):
            groups.append(group)
            members.append(rows)
    scores = examples.score.copy()
    steps = list(repair(scores, examples.label, examples.weight, members, definition))
    table = np.array(steps).reshape(-1, 3)
    levels = (
        np.zeros(0) if definition.width is None else bin_means(scores, examples.weight, definition)
    )
    features = tuple(each.for_model() for each in binned)
    codes_of_groups = np.array(groups, dtype=np.int64).reshape(len(groups), len(features))
    return GroupShifts(
        features,
        definition.width or 1,
        codes_of_groups,
        table[:, :2].astype(np.int64),
        table[:, 2],
        levels,
    )


def repair(
    scores: Floats, label: Floats, weight: Floats, groups: Sequence[Ints], definition: Definition
) -> Iterator[tuple[int, int, float]]:
    """Shift each cell that is wrong by its mean gap, in place, until a whole sweep finds none."""
    shares, count, settled = weight / weight.sum(), definition.bins, False
    while not settled:
        settled = True
        for group, rows in enumerate(groups):
            own, truth, score_bin = shares[rows], label[rows], 0
            while score_bin < count:
                bins = definition.bin_of(current := scores[rows])
                gaps, sizes = (
                    sums_by(bins, own * (truth - current), count),
                    sums_by(bins, own, count),
                )
                wrong = np.flatnonzero(definition.violated(gaps, sizes, own.sum())[score_bin:])
                if not wrong.size:
                    break
                score_bin += int(wrong[0])
                move(
                    scores,
                    rows,
                    definition.width or 1,
                    score_bin,
                    shift := gaps[score_bin] / sizes[score_bin],
                )
                yield group, score_bin, float(shift)
                score_bin, settled = score_bin + 1, False


def move(
    scores: Floats, rows: Ints, width: float, score_bin: int, shift: float, margin: float = 0.0
) -> None:
    """One update."""
    rows = rows if score_bin == ANY else rows[score_bins(scores[rows], width) == score_bin]
    old = scores[rows]
    scores[rows] = (old + shift).clip(np.minimum(old, margin), np.maximum(old, 1 - margin))


def members_of(group: Ints, codes: Sequence[Ints] | Ints, rows: int) -> Ints:
    """The rows that have the group's codes."""
    inside = np.ones(rows, dtype=bool)
    for code, column in zip(group, codes, strict=True):
        inside &= True if code == ANY else column == code
    return np.flatnonzero(inside)


def bin_means(scores: Floats, weight: Floats, definition: Definition) -> Floats:
    """The mean score in each bin, or the middle of one that is empty."""
    bins, width = definition.bin_of(scores), definition.width or 1
    mass, starts = sums_by(bins, weight, definition.bins), np.arange(definition.bins) * width
    middles = (starts + np.minimum(starts + width, 1)) / 2
    return np.where(
        mass, sums_by(bins, weight * scores, definition.bins) / np.where(mass, mass, 1), middles
    )


def _groups(examples: Examples) -> Iterator[Ints]:
    width, first = sum(map(len, examples.families)), 0
    yield np.full(width, ANY)
    for family in examples.families:
        places = {each.column.name: (first + at, each.names) for at, each in enumerate(family)}
        for groups in intersections(family):
            for values in groups.values:
                group = np.full(width, ANY)
                for name, value in zip(groups.columns, values, strict=True):
                    group[places[name][0]] = places[name][1].index(value)
                yield group
        first += len(family)
