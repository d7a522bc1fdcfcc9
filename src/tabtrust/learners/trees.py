"""Regression trees on binned features: growing one from histograms, and adding many up.

A tree has five splits, each a table from one feature's bin to a bit. The five bits index its
values, so scoring takes no branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import Binning, Bytes
from tabtrust.io.archive import Arrays
from tabtrust.kernels import in_threads, kernel, slices
from tabtrust.learners.losses import SquaredError

SPLITS = 5
"""Model files have room for this many, so it cannot change."""
_PATTERNS, _CODES = 2**SPLITS, 256
_BLOCK_ROWS = 2048
"""The rows that go through all trees together, so that their sums stay in the cache."""
_MIN_THREADED_WORK = 10**6
"""In rows times trees."""
_MIN_GAIN = 1e-12
"""A smaller gain is rounding error, unless the target is an amount in tiny units: scale it."""

# These were tuned with the default repair, on the tables of benchmarks/repairs.py.
_PENALTY_PER_MIN_HESSIAN = 20
"""The hessians in a leaf add up to more than the L2 penalty over this."""
_CATEGORY_SMOOTHING = 3
"""The multiple of the L2 penalty under which categories are sorted by their leaf values."""
_CATEGORIES_THAT_HALVE_GAIN = 32
"""Sorting finds a gap in any noise, so the gain of a split falls with the number of categories."""


@dataclass(frozen=True, eq=False)
class Forest:
    """For each tree: the `features` that it splits on, and its leaf `values` by pattern of bits.

    `answers[tree, split, bin]` is the split's bit, in its place. Model files use these three names.
    """

    features: Ints
    answers: Bytes
    values: Floats

    @classmethod
    def empty(cls, trees: int = 0) -> "Forest":
        """With room for so many trees, each of which adds nothing."""
        features = np.zeros((trees, SPLITS), np.int64)
        answers = np.zeros((trees, SPLITS, _CODES), np.uint8)
        return cls(features, answers, np.zeros((trees, _PATTERNS)))

    @classmethod
    def joined(cls, forests: Sequence["Forest"], scale: float = 1.0) -> "Forest":
        """All their trees, with the values scaled."""
        parts = zip(*(vars(each).values() for each in (cls.empty(), *forests)), strict=True)
        features, answers, values = (np.concatenate(each) for each in parts)
        return cls(features, answers, values * scale)

    @classmethod
    def from_parts(cls, arrays: Arrays, prefix: str, features: int) -> "Forest":
        """The inverse of `parts`. Kernels index by these numbers without bounds checks."""
        split_on = arrays[f"{prefix}features"].astype(np.int64).reshape(-1, SPLITS)
        answers = arrays[f"{prefix}answers"].astype(np.uint8).reshape(len(split_on), SPLITS, _CODES)
        if ((split_on < 0) | (split_on >= features)).any() or (answers >= _PATTERNS).any():
            raise ValueError("not a forest")
        values = arrays[f"{prefix}values"].astype(np.float64).reshape(len(split_on), _PATTERNS)
        return cls(split_on, answers, values)

    def __len__(self) -> int:
        return len(self.values)

    def parts(self, prefix: str) -> Arrays:
        """For a model file."""
        return {prefix + name: array for name, array in vars(self).items()}

    def used(self) -> Ints:
        """The features that some split reads."""
        return np.unique(self.features[self.answers.any(axis=2)])

    def on(self, kept: Ints) -> "Forest":
        """For codes that hold only the `kept` features, which include all that are used."""
        split_on = np.searchsorted(kept, self.features) * self.answers.any(axis=2)
        return Forest(split_on, self.answers, self.values)

    def __call__(self, codes: Bytes) -> Floats:
        """The sum of the trees for each row."""
        sums = np.zeros(codes.shape[1])
        parts = slices(len(sums), len(sums) * len(self) > _MIN_THREADED_WORK)
        in_threads(
            lambda part: _add_trees(
                codes, part.start, self.features, self.answers, self.values, sums[part]
            ),
            parts,
        )
        return sums

    def update(self, tree: int, codes: Bytes, predictions: Floats, multiplicative: bool) -> None:
        """Add one tree to the `predictions`, or multiply them by its exponential."""
        values = np.exp(self.values[tree]) if multiplicative else self.values[tree]
        splits = self.features[tree], self.answers[tree]
        _apply(codes, 0, *splits, values, predictions, multiplicative)


@dataclass(frozen=True, eq=False)
class TreeGrower:
    """Grows trees on `codes`. Only a feature's first `ranges` codes are in order."""

    codes: Bytes
    sizes: Ints
    ranges: Ints

    @classmethod
    def of(cls, features: Sequence[Binning], codes: Bytes) -> "TreeGrower":
        """For these features' codes."""
        return cls(
            codes,
            np.array([each.size for each in features]),
            np.array([each.ranges for each in features]),
        )

    def grow(
        self, forest: Forest, tree: int, rows: Ints, gradients: Floats, subset: Ints, penalty: float
    ) -> None:
        """Fill an empty `tree` of the `forest`, from some `rows` and a `subset` of the features.

        `gradients` are as a `Loss` gives them. A leaf's value is a Newton step under an L2 penalty.
        """
        out = forest.features[tree], forest.answers[tree], forest.values[tree]
        order = rows.astype(np.int32)
        _grow(self.codes, self.sizes, self.ranges, subset, order, gradients, penalty, *out)

    def regression(self, rows: Ints, target: Floats, weight: Floats, penalty: float) -> Forest:
        """One least-squares tree for the `target` on some rows, from all features."""
        tree = Forest.empty(1)
        gradients = SquaredError().gradients(target, weight, np.zeros(len(target)))
        self.grow(tree, 0, rows, gradients, np.arange(len(self.sizes)), penalty)
        return tree


@kernel
def _add_trees(
    codes: Bytes, first: int, features: Ints, answers: Bytes, values: Floats, sums: Floats
) -> None:
    for start in range(0, sums.size, _BLOCK_ROWS):
        block = sums[start : start + _BLOCK_ROWS]
        for tree in range(len(values)):
            _apply(codes, first + start, features[tree], answers[tree], values[tree], block, False)


@kernel
def _apply(
    codes: Bytes,
    first: int,
    features: Ints,
    answers: Bytes,
    values: Floats,
    out: Floats,
    multiply: bool,
) -> None:
    a, b, c = codes[features[0], first:], codes[features[1], first:], codes[features[2], first:]
    d, e = codes[features[3], first:], codes[features[4], first:]
    for row in range(out.size):
        bits = answers[0, a[row]] | answers[1, b[row]] | answers[2, c[row]]
        value = values[bits | answers[3, d[row]] | answers[4, e[row]]]
        out[row] = out[row] * value if multiply else out[row] + value


@kernel
def _grow(
    codes: Bytes,
    sizes: Ints,
    ranges: Ints,
    subset: Ints,
    rows: Ints,
    gradients: Floats,
    penalty: float,
    features: Ints,
    answers: Bytes,
    values: Floats,
) -> None:
    # Leaf-wise growth. Split s sends some of a leaf's rows to the new leaf s + 1.
    starts = np.zeros(subset.size + 1, dtype=np.int64)
    for at in range(subset.size):
        starts[at + 1] = starts[at] + sizes[subset[at]]
    sums, spans = np.zeros((SPLITS + 1, starts[-1], 2)), np.zeros((SPLITS + 1, 2), dtype=np.int64)
    gains, split_on = np.zeros(SPLITS + 1), np.zeros(SPLITS + 1, dtype=np.int64)
    moves, parents = np.zeros((SPLITS + 1, _CODES), dtype=np.uint8), np.full(SPLITS, -1)
    spans[0, 1] = rows.size
    _build_histograms(codes, subset, starts, rows, gradients, sums[0])
    gains[0], split_on[0] = _best_split(sums[0], subset, starts, ranges, penalty, moves[0])
    for split in range(SPLITS):
        leaf, new = gains.argmax(), split + 1
        if gains[leaf] <= _MIN_GAIN:
            break
        features[split], parents[split] = split_on[leaf], leaf
        for code in range(_CODES):
            answers[split, code] = moves[leaf, code] << split
        start, stop = spans[leaf]
        middle = start + _partition(rows[start:stop], codes[split_on[leaf]], moves[leaf])
        spans[leaf, 1], spans[new, 0], spans[new, 1] = middle, middle, stop
        # Histogram subtraction: the larger side is the parent less the smaller.
        fewer_moved = stop - middle <= middle - start
        smaller = rows[middle:stop] if fewer_moved else rows[start:middle]
        _build_histograms(codes, subset, starts, smaller, gradients, sums[new])
        for cell in range(starts[-1]):
            for which in range(2):
                counted = sums[new, cell, which]
                rest = sums[leaf, cell, which] - counted
                sums[new, cell, which] = counted if fewer_moved else rest
                sums[leaf, cell, which] = rest if fewer_moved else counted
        for each in (leaf, new):
            if new < SPLITS:
                gains[each], split_on[each] = _best_split(
                    sums[each], subset, starts, ranges, penalty, moves[each]
                )
    for bits in range(_PATTERNS):
        end = 0
        for split in range(SPLITS):
            end = split + 1 if parents[split] == end and bits >> split & 1 else end
        gradient = hessian = 0.0
        for cell in range(starts[1]):
            gradient += sums[end, cell, 0]
            hessian += sums[end, cell, 1]
        values[bits] = gradient / (hessian + penalty)


@kernel
def _build_histograms(
    codes: Bytes, subset: Ints, starts: Ints, rows: Ints, gradients: Floats, sums: Floats
) -> None:
    for at in range(0, subset.size, 2):
        # Two features at a time halve the trips to `gradients`. An odd one pairs with a spare.
        paired = at + 1 < subset.size
        first, second = codes[subset[at]], codes[subset[at + paired]]
        own, other = sums[starts[at] :], sums[starts[at + 1] :] if paired else np.zeros((_CODES, 2))
        for index in range(rows.size):
            row = np.uint32(rows[index])
            gradient, hessian = gradients[row, 0], gradients[row, 1]
            one, two = first[row], second[row]
            own[one, 0] += gradient
            own[one, 1] += hessian
            other[two, 0] += gradient
            other[two, 1] += hessian


@kernel
def _partition(rows: Ints, codes: Bytes, moves: Bytes) -> int:
    """Put the rows that stay before those that move, each in their old order."""
    moved, stay, go = np.empty_like(rows), 0, 0
    for index in range(rows.size):
        row = rows[index]
        goes = moves[codes[np.uint32(row)]]
        rows[np.uint64(stay)] = moved[np.uint64(go)] = row
        stay, go = stay + 1 - goes, go + goes
    for index in range(go):
        rows[stay + index] = moved[index]
    return stay


@kernel
def _best_split(
    sums: Floats, subset: Ints, starts: Ints, ranges: Ints, penalty: float, moves: Bytes
) -> tuple[float, int]:
    gradient = hessian = 0.0
    for cell in range(starts[1]):
        gradient, hessian = gradient + sums[cell, 0], hessian + sums[cell, 1]
    unsplit = gradient * gradient / (hessian + penalty)
    best, chosen, min_hessian = unsplit, 0, penalty / _PENALTY_PER_MIN_HESSIAN
    order, keys = np.empty(_CODES, dtype=np.int64), np.empty(_CODES)
    for at in range(subset.size):
        own, ordered = sums[starts[at] : starts[at + 1]], ranges[subset[at]]
        discount = 1 + len(own) / _CATEGORIES_THAT_HALVE_GAIN
        # Categories are sorted by leaf value. Among numbers, other bins go last, and then first.
        for turn in range(2 if ordered and own[ordered:, 1].sum() > min_hessian else 1):
            for code in range(len(own)):
                if ordered:
                    order[(code + turn * (len(own) - ordered)) % len(own)] = code
                else:
                    key, place = own[code, 0] / (own[code, 1] + _CATEGORY_SMOOTHING * penalty), code
                    while place and keys[place - 1] > key:
                        keys[place], order[place] = keys[place - 1], order[place - 1]
                        place -= 1
                    keys[place], order[place] = key, code
            left = left_hessian = 0.0
            cut, to_beat = -1, best
            for place in range(len(own) - 1):
                left += own[order[place], 0]
                left_hessian += own[order[place], 1]
                if min_hessian < left_hessian < hessian - min_hessian:
                    score = left * left / (left_hessian + penalty)
                    score += (gradient - left) ** 2 / (hessian - left_hessian + penalty)
                    score = score if ordered else unsplit + (score - unsplit) / discount
                    if score > to_beat:
                        cut, to_beat = place, score
            if cut >= 0:
                best, chosen = to_beat, subset[at]
                moves[:] = 0
                for place in range(cut + 1, len(own)):
                    moves[order[place]] = 1
    return best - unsplit, chosen
