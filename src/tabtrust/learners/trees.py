"""Small trees on byte codes: growing one from sums per cell, and adding many up.

A tree is five questions, each a table from one feature's code to a bit. The five bits index its
values, so scoring takes no branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.feature_bins import Bytes, Feature
from tabtrust.io.archive import Arrays
from tabtrust.kernels import in_threads, kernel, slices

SPLITS = 5
_PATTERNS, _CODES = 2**SPLITS, 256


@dataclass(frozen=True, eq=False)
class Forest:
    """For each tree: the `features` that it asks of, their `answers`, and its `values`."""

    features: Ints
    answers: Bytes
    values: Floats

    @classmethod
    def empty(cls, trees: int = 0) -> "Forest":
        """With room for so many trees, each of which adds nothing."""
        features, answers = (
            np.zeros((trees, SPLITS), np.int64),
            np.zeros((trees, SPLITS, _CODES), np.uint8),
        )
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
        asked = arrays[f"{prefix}features"].astype(np.int64).reshape(-1, SPLITS)
        answers = arrays[f"{prefix}answers"].astype(np.uint8).reshape(len(asked), SPLITS, _CODES)
        if ((asked < 0) | (asked >= features)).any() or (answers >= _PATTERNS).any():
            raise ValueError("not a forest")
        return cls(
            asked,
            answers,
            arrays[f"{prefix}values"].astype(np.float64).reshape(len(asked), _PATTERNS),
        )

    def __len__(self) -> int:
        return len(self.values)

    def parts(self, prefix: str) -> Arrays:
        """For a model file."""
        return {prefix + name: array for name, array in vars(self).items()}

    def used(self) -> Ints:
        """The features that some answer depends on."""
        return np.unique(self.features[self.answers.any(axis=2)])

    def on(self, kept: Ints) -> "Forest":
        """For codes that hold only the `kept` features, which include all that are used."""
        asked = np.searchsorted(kept, self.features) * self.answers.any(axis=2)
        return Forest(asked, self.answers, self.values)

    def __call__(self, codes: Bytes) -> Floats:
        """The sum of the trees for each row."""
        sums = np.zeros(codes.shape[1])
        parts = slices(len(sums), len(sums) * len(self) > 10**6)
        in_threads(
            lambda part: _add_trees(
                codes, part.start, self.features, self.answers, self.values, sums[part]
            ),
            parts,
        )
        return sums


@dataclass(frozen=True, eq=False)
class Grower:
    """Grows trees on `codes`. Only a feature's first `ranges` codes are in order."""

    codes: Bytes
    sizes: Ints
    ranges: Ints

    @classmethod
    def of(cls, features: Sequence[Feature], codes: Bytes) -> "Grower":
        """For these features' codes."""
        return cls(
            codes,
            np.array([each.size for each in features]),
            np.array([each.ranges for each in features]),
        )

    def regression(self, rows: Ints, target: Floats, weight: Floats, penalty: float) -> Forest:
        """One tree for the `target` on some rows. Each leaf also holds `penalty` zeros."""
        tree, pulls = Forest.empty(1), np.stack([target * weight, weight], axis=1)
        own = tree.features[0], tree.answers[0], tree.values[0]
        _grow(
            self.codes,
            self.sizes,
            self.ranges,
            np.arange(len(self.sizes)),
            rows.astype(np.int32),
            pulls,
            penalty,
            *own,
        )
        return tree

    def boost(
        self,
        rows: Ints,
        odds: Floats,
        label: Floats,
        weight: Floats,
        offered: Ints,
        rate: float,
        penalty: float,
    ) -> Forest:
        """A Newton tree on each row of `offered` features. All `odds` are updated."""
        trees = Forest.empty(len(offered))
        own = trees.features, trees.answers, trees.values
        _boost(
            self.codes,
            self.sizes,
            self.ranges,
            offered,
            rows,
            odds,
            label,
            weight,
            rate,
            penalty,
            *own,
        )
        return trees


@kernel
def _add_trees(
    codes: Bytes, first: int, features: Ints, answers: Bytes, values: Floats, sums: Floats
) -> None:
    for start in range(0, sums.size, 2048):
        block = sums[start : start + 2048]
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
def _boost(
    codes: Bytes,
    sizes: Ints,
    ranges: Ints,
    offered: Ints,
    rows: Ints,
    odds: Floats,
    label: Floats,
    weight: Floats,
    rate: float,
    penalty: float,
    features: Ints,
    answers: Bytes,
    values: Floats,
) -> None:
    # Odds are kept in place of log odds, so that no row needs an exponential.
    pulls, factors = np.empty((odds.size, 2)), np.empty(_PATTERNS)
    for tree in range(len(offered)):
        for row in range(odds.size):
            miss = 1 / (1 + odds[row])
            pulls[row, 0] = weight[row] * (label[row] - 1 + miss)
            pulls[row, 1] = weight[row] * miss * (1 - miss)
        own = features[tree], answers[tree], values[tree]
        _grow(codes, sizes, ranges, offered[tree], rows.copy(), pulls, penalty, *own)
        for bits in range(_PATTERNS):
            values[tree, bits] = rate * min(max(values[tree, bits], -4), 4)
            factors[bits] = np.exp(values[tree, bits])
        _apply(codes, 0, features[tree], answers[tree], factors, odds, True)


@kernel
def _grow(
    codes: Bytes,
    sizes: Ints,
    ranges: Ints,
    offered: Ints,
    rows: Ints,
    pulls: Floats,
    penalty: float,
    features: Ints,
    answers: Bytes,
    values: Floats,
) -> None:
    # Best leaf first. Split s sends some of a leaf's rows to the new leaf s + 1.
    starts = np.zeros(offered.size + 1, dtype=np.int64)
    for at in range(offered.size):
        starts[at + 1] = starts[at] + sizes[offered[at]]
    sums, spans = np.zeros((SPLITS + 1, starts[-1], 2)), np.zeros((SPLITS + 1, 2), dtype=np.int64)
    gains, asked = np.zeros(SPLITS + 1), np.zeros(SPLITS + 1, dtype=np.int64)
    moves, parents = np.zeros((SPLITS + 1, _CODES), dtype=np.uint8), np.full(SPLITS, -1)
    spans[0, 1] = rows.size
    _tally(codes, offered, starts, rows, pulls, sums[0])
    gains[0], asked[0] = _best_split(sums[0], offered, starts, ranges, penalty, moves[0])
    for split in range(SPLITS):
        leaf, new = gains.argmax(), split + 1
        if gains[leaf] <= 1e-12:
            break
        features[split], parents[split] = asked[leaf], leaf
        for code in range(_CODES):
            answers[split, code] = moves[leaf, code] << split
        start, stop = spans[leaf]
        middle = start + _partition(rows[start:stop], codes[asked[leaf]], moves[leaf])
        spans[leaf, 1], spans[new, 0], spans[new, 1] = middle, middle, stop
        # Only the smaller side is counted. The other is what is left of the parent.
        fewer_moved = stop - middle <= middle - start
        _tally(
            codes,
            offered,
            starts,
            rows[middle:stop] if fewer_moved else rows[start:middle],
            pulls,
            sums[new],
        )
        for cell in range(starts[-1]):
            for which in range(2):
                counted, rest = (
                    sums[new, cell, which],
                    sums[leaf, cell, which] - sums[new, cell, which],
                )
                sums[new, cell, which], sums[leaf, cell, which] = (
                    (counted, rest) if fewer_moved else (rest, counted)
                )
        for each in (leaf, new):
            if new < SPLITS:
                gains[each], asked[each] = _best_split(
                    sums[each], offered, starts, ranges, penalty, moves[each]
                )
    for bits in range(_PATTERNS):
        end = 0
        for split in range(SPLITS):
            end = split + 1 if parents[split] == end and bits >> split & 1 else end
        pull = mass = 0.0
        for cell in range(starts[1]):
            pull, mass = pull + sums[end, cell, 0], mass + sums[end, cell, 1]
        values[bits] = pull / (mass + penalty)


@kernel
def _tally(
    codes: Bytes, offered: Ints, starts: Ints, rows: Ints, pulls: Floats, sums: Floats
) -> None:
    for at in range(0, offered.size, 2):
        # Two features at a time halve the trips to `pulls`. An odd one pairs with a spare.
        paired = at + 1 < offered.size
        first, second = codes[offered[at]], codes[offered[at + paired]]
        own, other = sums[starts[at] :], sums[starts[at + 1] :] if paired else np.zeros((_CODES, 2))
        for index in range(rows.size):
            row = np.uint32(rows[index])
            pull, mass, one, two = pulls[row, 0], pulls[row, 1], first[row], second[row]
            own[one, 0] += pull
            own[one, 1] += mass
            other[two, 0] += pull
            other[two, 1] += mass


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
    sums: Floats, offered: Ints, starts: Ints, ranges: Ints, penalty: float, moves: Bytes
) -> tuple[float, int]:
    pull = mass = 0.0
    for cell in range(starts[1]):
        pull, mass = pull + sums[cell, 0], mass + sums[cell, 1]
    whole = pull * pull / (mass + penalty)
    best, chosen, least = whole, 0, penalty / 20
    order, keys = np.empty(_CODES, dtype=np.int64), np.empty(_CODES)
    for at in range(offered.size):
        own, ordered = sums[starts[at] : starts[at + 1]], ranges[offered[at]]
        # Text is put in the order of its pull. Among numbers, the rest go last, and then first.
        for turn in range(2 if ordered and own[ordered:, 1].sum() > least else 1):
            for code in range(len(own)):
                if ordered:
                    order[(code + turn * (len(own) - ordered)) % len(own)] = code
                else:
                    key, place = own[code, 0] / (own[code, 1] + 3 * penalty), code
                    while place and keys[place - 1] > key:
                        keys[place], order[place] = keys[place - 1], order[place - 1]
                        place -= 1
                    keys[place], order[place] = key, code
            left = weight = 0.0
            cut, to_beat = -1, best
            for place in range(len(own) - 1):
                left, weight = left + own[order[place], 0], weight + own[order[place], 1]
                if least < weight < mass - least:
                    score = left * left / (weight + penalty) + (pull - left) ** 2 / (
                        mass - weight + penalty
                    )
                    # Sorting finds a gap in any noise, so text pays for each of its values.
                    score = score if ordered else whole + (score - whole) / (1 + len(own) / 32)
                    if score > to_beat:
                        cut, to_beat = place, score
            if cut >= 0:
                best, chosen = to_beat, offered[at]
                moves[:] = 0
                for place in range(cut + 1, len(own)):
                    moves[order[place]] = 1
    return best - whole, chosen
