"""Two passes over the sorted rows, which gather all that any group's metrics need."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.fairness.audit.cases import Cases
from tabtrust.kernels import kernel

WEIGHT, SQUARES, PEOPLE, SCORE = range(4)
GAP, LOSS, BRIER = range(3)
_SMALLEST_CHANCE = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Terms:
    """What is the same for every grouping: each row's band of scores, and its log loss."""

    cases: Cases
    bands: Ints
    count: int
    loss: Floats

    @classmethod
    def of(cls, cases: Cases, cuts: Floats) -> "Terms":
        """Each cut starts a band. A certain and wrong score has scikit-learn's loss."""
        ends = np.searchsorted(cases.score, cuts)
        lengths = np.diff(ends, prepend=0, append=len(cases.score))
        loss = np.zeros(0)
        if cases.is_probability:
            loss = -np.log((1 - abs(cases.residual)).clip(_SMALLEST_CHANCE, 1 - _SMALLEST_CHANCE))
        return cls(
            cases, np.arange(len(lengths), dtype=np.int32).repeat(lengths), len(lengths), loss
        )


@dataclass(frozen=True, eq=False)
class Sums:
    """By group:

    - `cells[band, label, decision]`: sums of `WEIGHT`, `SQUARES`, `PEOPLE` and weighted `SCORE`;
    - `means[GAP, LOSS or BRIER]`: the sums of w x, of w² x and of w² x²;
    - `places[label]`: the same three sums of the weight of the other class that scores lower;
    - `apart`: the two classes' distribution functions where they are furthest apart;
    - `drift`: the range of the running sum of residuals, and that sum's variance if calibrated.
    """

    cells: Floats
    means: Floats
    places: Floats
    apart: Floats
    drift: Floats

    @classmethod
    def of(cls, terms: Terms, groups: Ints, size: int) -> "Sums":
        """`groups` is in the order of the cases."""
        cases, weights = terms.cases, terms.cases.weights
        shapes = (terms.count, 2, 2, 4), (3, 3), (2, 3), (2,), (2,)
        sums = cls(*(np.zeros((size, *shape)) for shape in shapes))
        made = cases.label if cases.decision is None else cases.decision
        rows = groups, cases.label, cases.score, weights.total, weights.squares
        _add(*rows, weights.people, made, terms.bands, terms.loss, sums.cells, sums.means)
        if cases.has_score:
            totals = sums.cells[..., WEIGHT].sum(axis=(1, 3))
            _walk(*rows, 1 / np.where(totals, totals, np.inf), sums.places, sums.apart, sums.drift)
        return sums

    def __getitem__(self, group: int) -> "Sums":
        return Sums(*(each[group] for each in vars(self).values()))


@kernel
def _add(
    groups: Ints,
    label: Flags,
    score: Floats,
    weight: Floats,
    square: Floats,
    people: Floats,
    decision: Flags,
    bands: Ints,
    loss: Floats,
    cells: Floats,
    means: Floats,
) -> None:
    for row in range(groups.size):
        group, w, w2 = np.uint32(groups[row]), weight[row], square[row]
        cell = cells[group, np.uint32(bands[row]), np.uint8(label[row]), np.uint8(decision[row])]
        cell[WEIGHT] += w
        cell[SQUARES] += w2
        cell[PEOPLE] += people[row]
        cell[SCORE] += w * score[row]
        if loss.size:
            gap = score[row] - label[row]
            for which, x in ((GAP, gap), (LOSS, loss[row]), (BRIER, gap * gap)):
                means[group, which, 0] += w * x
                means[group, which, 1] += w2 * x
                means[group, which, 2] += w2 * x * x


@kernel
def _walk(
    groups: Ints,
    label: Flags,
    score: Floats,
    weight: Floats,
    square: Floats,
    shares: Floats,
    places: Floats,
    apart: Floats,
    drift: Floats,
) -> None:
    # Rows with equal scores wait in `tied`, and count all at once, so that their order is moot.
    size = len(shares)
    tied, below = np.zeros((size, 2, 2)), np.zeros((size, 2))
    last, running, lowest, highest = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    for step in range(groups.size + size):
        at_end = step >= groups.size
        group = np.uint32(step - groups.size if at_end else groups[step])
        if at_end or score[step] != last[group]:
            for side in range(2):
                place = below[group, 1 - side] + tied[group, 1 - side, 0] / 2
                places[group, side, 0] += tied[group, side, 0] * place
                places[group, side, 1] += tied[group, side, 1] * place
                places[group, side, 2] += tied[group, side, 1] * place * place
            p = last[group]
            running[group] += tied[group, 1, 0] * (1 - p) - tied[group, 0, 0] * p
            drift[group, 1] += (tied[group, 0, 1] + tied[group, 1, 1]) * p * (1 - p)
            lowest[group] = min(lowest[group], running[group])
            highest[group] = max(highest[group], running[group])
            for side in range(2):
                below[group, side] += tied[group, side, 0]
                tied[group, side, 0] = tied[group, side, 1] = 0
            first, second = below[group, 0] * shares[group, 0], below[group, 1] * shares[group, 1]
            if abs(first - second) > abs(apart[group, 0] - apart[group, 1]):
                apart[group, 0], apart[group, 1] = first, second
        if not at_end:
            last[group] = score[step]
            tied[group, np.uint8(label[step]), 0] += weight[step]
            tied[group, np.uint8(label[step]), 1] += square[step]
    for each in range(size):
        drift[each, 0] = highest[each] - lowest[each]
