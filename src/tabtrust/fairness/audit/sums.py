"""Passes over the sorted rows, which gather all that any group's metrics need."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.group_stats import GroupStats
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.fairness.audit.cases import Cases
from tabtrust.kernels import in_threads, kernel

# The first three are in the order of `GroupStats`. numba caches a kernel with its constants.
WEIGHT, SQUARES, PEOPLE, SCORE = range(4)
GAP, LOSS, BRIER, POINTS = range(4)
# A walk keeps the tied rows that wait, the classes' weight below them, and the running residual.
_SCORE, _NO, _NO_SQUARE, _YES, _YES_SQUARE, _NOES, _YESES, _RUNNING, _LOWEST, _HIGHEST = range(10)
SMALLEST_CHANCE = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Terms:
    """What is the same for every grouping: each row's bin of scores, and its log loss.

    Points have no loss, and instead the rate of the outcome that is `usual` at those points.
    """

    cases: Cases
    score_bins: Ints
    count: int
    loss: Floats
    usual: Floats

    @classmethod
    def of(cls, cases: Cases, cuts: Floats) -> "Terms":
        """Each cut starts a bin."""
        ends = np.searchsorted(cases.score, cuts)
        lengths = np.diff(ends, prepend=0, append=len(cases.score))
        loss = log_losses(cases) if cases.is_probability else np.zeros(0)
        is_points = cases.has_score and not cases.is_probability
        bins = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        return cls(cases, bins, len(lengths), loss, cases.usual if is_points else np.zeros(0))


@dataclass(frozen=True, eq=False)
class Sums:
    """By group:

    - `cells[band, label, decision]`: sums of `WEIGHT`, `SQUARES`, `PEOPLE` and weighted `SCORE`;
    - `means[GAP, LOSS, BRIER or POINTS]`: the sums of w x, of w² x and of w² x²;
    - `usual[band]`: for points, the weighted sum of the rate that is usual at them;
    - `places[label]`: the same three sums of the weight of the other class that scores lower;
    - `apart`: the two classes' distribution functions where they are furthest apart;
    - `drift`: the range of the running sum of residuals, and that sum's variance if calibrated.
    """

    cells: Floats
    means: Floats
    usual: Floats
    places: Floats
    apart: Floats
    drift: Floats

    @classmethod
    def of(cls, terms: Terms, finest: Ints, groupings: Sequence[Ints]) -> list["Sums"]:
        """Each of the `groupings` gives the group that each of the cases' `finest` groups is in."""
        cases, weights, size = terms.cases, terms.cases.weights, len(groupings[0])
        cells, means = np.zeros((size, terms.count, 2, 2, 4)), np.zeros((size, 4, 3))
        made = cases.label if cases.decision is None else cases.decision
        rows = finest, cases.label, cases.score, weights.total, weights.squares
        _add(*rows, weights.people, made, terms.score_bins, terms.loss, terms.usual, cells, means)
        usual = np.zeros((size, terms.count if terms.usual.size else 0))
        if terms.usual.size:
            places = finest * terms.count + terms.score_bins
            usual = sums_by(places, weights.total * terms.usual, usual.size).reshape(usual.shape)

        def gathered(within: Ints) -> "Sums":
            shapes = cells.shape[1:], means.shape[1:], usual.shape[1:], (2, 3), (2,), (2,)
            sums = cls(*(np.zeros((within.max() + 1, *shape)) for shape in shapes))
            np.add.at(sums.cells, within, cells)
            np.add.at(sums.means, within, means)
            np.add.at(sums.usual, within, usual)
            if cases.has_score:
                totals = sums.cells[..., WEIGHT].sum(axis=(1, 3))
                shares = 1 / np.where(totals, totals, np.inf)
                _walk(*rows, within, shares, sums.places, sums.apart, sums.drift)
            return sums

        return in_threads(gathered, groupings)

    @property
    def stats(self) -> GroupStats:
        """By group and cell of the confusion matrix."""
        return GroupStats(self.cells.sum(axis=1).reshape(-1, 4, 4)[..., :SCORE])

    def __getitem__(self, group: int) -> "Sums":
        return Sums(*(each[group] for each in vars(self).values()))


def log_losses(cases: Cases) -> Floats:
    """A certain and wrong score has scikit-learn's loss."""
    loss: Floats = -np.log((1 - abs(cases.residual)).clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE))
    return loss


@kernel
def _add(
    groups: Ints,
    label: Flags,
    score: Floats,
    weight: Floats,
    square: Floats,
    people: Floats,
    decision: Flags,
    score_bins: Ints,
    loss: Floats,
    usual: Floats,
    cells: Floats,
    means: Floats,
) -> None:
    for row in range(groups.size):
        group, w, w2 = np.uint32(groups[row]), weight[row], square[row]
        cell = cells[
            group, np.uint32(score_bins[row]), np.uint8(label[row]), np.uint8(decision[row])
        ]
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
        elif usual.size:
            for which, x in ((GAP, usual[row] - label[row]), (POINTS, score[row])):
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
    within: Ints,
    shares: Floats,
    places: Floats,
    apart: Floats,
    drift: Floats,
) -> None:
    # Rows with equal scores wait, and count all at once, so that their order is moot.
    state = np.zeros((len(shares), _HIGHEST + 1))
    for step in range(groups.size + len(shares)):
        at_end = step >= groups.size
        group = np.uint64(step - groups.size if at_end else within[np.uint32(groups[step])])
        p = state[group, _SCORE]
        no, no_square = state[group, _NO], state[group, _NO_SQUARE]
        yes, yes_square = state[group, _YES], state[group, _YES_SQUARE]
        if at_end or score[step] != p:
            noes, yeses = state[group, _NOES], state[group, _YESES]
            of_no, of_yes = yeses + yes / 2, noes + no / 2
            places[group, 0, 0] += no * of_no
            places[group, 0, 1] += no_square * of_no
            places[group, 0, 2] += no_square * of_no * of_no
            places[group, 1, 0] += yes * of_yes
            places[group, 1, 1] += yes_square * of_yes
            places[group, 1, 2] += yes_square * of_yes * of_yes
            running = state[group, _RUNNING] + yes * (1 - p) - no * p
            drift[group, 1] += (no_square + yes_square) * p * (1 - p)
            state[group, _NOES], state[group, _YESES] = noes + no, yeses + yes
            state[group, _RUNNING] = running
            state[group, _LOWEST] = min(state[group, _LOWEST], running)
            state[group, _HIGHEST] = max(state[group, _HIGHEST], running)
            first, second = (noes + no) * shares[group, 0], (yeses + yes) * shares[group, 1]
            if abs(first - second) > abs(apart[group, 0] - apart[group, 1]):
                apart[group, 0], apart[group, 1] = first, second
            no = no_square = yes = yes_square = 0.0
        if at_end:
            drift[group, 0] = state[group, _HIGHEST] - state[group, _LOWEST]
        else:
            had = np.float64(label[step])
            state[group, _SCORE] = score[step]
            state[group, _NO] = no + (1 - had) * weight[step]
            state[group, _NO_SQUARE] = no_square + (1 - had) * square[step]
            state[group, _YES] = yes + had * weight[step]
            state[group, _YES_SQUARE] = yes_square + had * square[step]
