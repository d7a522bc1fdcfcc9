"""The mean and the median of an amount in each of some recorded groups."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.labels import Weights
from tabtrust.kernels import kernel

_TIE = 1e-12
"""The share of a group's weight within which a running sum is taken to be exactly half of it."""


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """`variances` are those of the `means`, by the sandwich (HC0). Both are NaN for nobody."""

    people: Floats
    means: Floats
    variances: Floats

    @classmethod
    def of(
        cls, groups: Ints, size: int, values: Floats, weights: Weights, shares: bool = False
    ) -> "GroupMeans":
        """The `values` may be the `shares` of each row's people who have an outcome."""
        mass = sums_by(groups, weights.total, size)
        mass = np.where(mass > 0, mass, np.nan)
        means = sums_by(groups, weights.total * values, size) / mass
        errors = (values - np.nan_to_num(means).take(groups)) ** 2
        errors += values * (1 - values) if shares else 0
        variances = sums_by(groups, weights.squares * errors, size) / mass**2
        return cls(sums_by(groups, weights.people * (weights.total > 0), size), means, variances)

    def corrected(self, fitted: Ints) -> "GroupMeans":
        """With the HC1 variances of a regression on the `fitted` groups. One person has none."""
        size, terms = self.people[fitted].sum(), np.count_nonzero(self.people[fitted])
        variances = self.variances * (size / (size - terms) if size > terms else np.nan)
        return GroupMeans(self.people, self.means, np.where(self.people > 1, variances, np.nan))


def group_medians(groups: Ints, size: int, ascending: Floats, weights: Floats) -> Floats:
    """Of values that come in `ascending` order. It is NaN for a group with no weight."""
    kept = np.flatnonzero(weights > 0)
    if not kept.size:
        return np.full(size, np.nan)
    order = kept[np.argsort(groups[kept].astype(np.min_scalar_type(size)), kind="stable")]
    below = np.append(0, weights[order].cumsum())
    ends = np.append(0, np.bincount(groups[kept], minlength=size).cumsum())
    middle, slack = (below[ends[:-1]] + below[ends[1:]]) / 2, np.diff(below[ends]) * _TIE
    lower = np.searchsorted(below[1:], middle - slack).clip(ends[:-1], ends[1:] - 1)
    upper = np.searchsorted(below[1:], middle + slack, "right").clip(ends[:-1], ends[1:] - 1)
    medians = ascending[order[lower]] / 2 + ascending[order[upper]] / 2
    return np.where(np.diff(ends) > 0, medians, np.nan)


def middle_means(groups: Ints, size: int, ascending: Floats, weights: Weights, few: int) -> Floats:
    """Medians that are nobody's own: the mean of the middle `few`, or of a small group's half."""
    mass, squares = (sums_by(groups, each, size) for each in (weights.total, weights.squares))
    width, sums = np.minimum(few * squares / mass.clip(min=1e-300), mass / 2), np.zeros(size)
    _add_middles(groups, ascending, weights.total, -mass / 2, width / 2, sums)
    return sums / np.where(width > 0, width, np.nan)


@kernel
def _add_middles(
    groups: Ints, values: Floats, weights: Floats, passed: Floats, reach: Floats, sums: Floats
) -> None:
    """`passed` is the weight so far, counted from each group's middle."""
    for row in range(groups.size):
        group = groups[row]
        start = max(passed[group], -reach[group])
        passed[group] += weights[row]
        sums[group] += max(min(passed[group], reach[group]) - start, 0.0) * values[row]
