"""One exact search of the released rows for each person, which serves three attacks at once.

Two rows differ by the sum over columns of a gap: `far` if their texts differ, and the distance
between the places of their numbers, up to `far`, which is a quarter of a column's scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tabtrust.arrays import Codes, Flags, Ints
from tabtrust.evaluation.risk.features import AttackColumn
from tabtrust.kernels import in_threads, kernel, slices

FULL_CREDIT = 240
"""A right guess, in the bytes that hold credit. It divides evenly among most numbers of ties."""
GUESS_TOLERANCE = 0.02
"""A number is guessed rightly if it is within this share of its column's scale. Set by hand."""
NEIGHBOURS = 10
"""The nearest rows whose distances the membership attack can use. Set by hand."""

_SPLITS = ((0, 1), (0, 2), (0, 3))
"""The three ways to make two halves of four sets of columns."""
_LANES, _TILE = 1024, 8
"""The released rows and the people that are compared at a time, so as to stay in the cache."""
_MOST_CANDIDATES = 2048
"""It bounds the time for a person whom many released rows are near. Set by hand."""
_MOST = 2**16 - 1
"""Distances are summed in 16 bits."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """For each person's row:

    - `distances`: to the `NEIGHBOURS` nearest released rows, each at most `far` beyond the first;
    - `nearest`: which released row is the first;
    - `slack[split]`: by how much the nearest rows on the two `halves` miss each other, or 0;
    - `credit[column]`: how well the rows that are nearest on the other columns guess it.
    """

    far: int
    halves: list[tuple[list[int], list[int]]]
    distances: Codes
    nearest: Ints
    slack: Codes
    credit: NDArray[np.uint8]

    @classmethod
    def search(
        cls, features: Sequence[AttackColumn], repeats: Ints, tell: Callable[[float], None]
    ) -> "Neighbours":
        """`repeats` says how often each distinct released row occurs. `tell` hears the progress."""
        far = min(256, _MOST // (len(features) + 1))
        points = [_points(feature, far) for feature in features]
        people = np.stack([at[each.people] for at, each in zip(points, features, strict=True)], 1)
        released = np.stack([at[each.released] for at, each in zip(points, features, strict=True)])
        by_row, quarter = np.ascontiguousarray(released.T), _quarters(features)
        numeric = np.array([len(feature.places) > 1 for feature in features])
        tolerance = (numeric * GUESS_TOLERANCE * 4 * far).astype(np.uint16)
        found = [
            np.empty((len(people), width), dtype=dtype)
            for width, dtype in (
                (NEIGHBOURS, np.uint16),
                (1, np.int64),
                (len(_SPLITS), np.uint16),
                (len(features), np.uint8),
            )
        ]

        def scan(part: slice) -> None:
            distances, nearest, slack, credit = (each[part] for each in found)
            totals = np.empty((_TILE, released.shape[1]), dtype=np.uint16)
            least = np.empty((_TILE, _LANES), dtype=np.uint16)
            _scan(
                *(people[part], released, by_row, repeats, numeric, quarter, tolerance, far),
                *(totals, least, distances, nearest, slack, credit),
            )

        # About a second's work at a time, so that progress shows and an interrupt is heard.
        step = max(64 * _TILE, 2**34 // released.size)
        for start in range(0, len(people), step):
            tell(start / len(people))
            parts = slices(min(step, len(people) - start), len(people) * released.size > 2**24)
            in_threads(scan, [slice(start + each.start, start + each.stop) for each in parts])
        sides = (np.isin(quarter, split) for split in _SPLITS)
        halves = [(np.flatnonzero(each).tolist(), np.flatnonzero(~each).tolist()) for each in sides]
        return cls(far, halves, found[0].T, found[1][:, 0], found[2].T, found[3].T)


def _points(feature: AttackColumn, far: int) -> Codes:
    """Where each id lies. Among numbers, labels and "missing" lie `far` from all else."""
    ids, numbers = np.arange(feature.size), len(feature.places)
    if numbers < 2:
        return (ids % (_MOST + 1)).astype(np.uint16)
    apart = _MOST - far * ((feature.size - 1 - ids[numbers:]) % (_MOST // far - 6))
    return np.concatenate([np.rint(feature.places * 4 * far), apart]).astype(np.uint16)


def _quarters(features: Sequence[AttackColumn]) -> Ints:
    """Deal the columns into four sets, so that any two sets say about as much as the others."""
    quarter, loads = np.empty(len(features), dtype=np.int64), [0.0] * 4
    for at in sorted(range(len(features)), key=lambda at: -features[at].variety):
        quarter[at] = loads.index(min(loads))
        loads[quarter[at]] += features[at].variety + 1e-9
    return quarter


@kernel
def _scan(
    people: Codes,
    released: Codes,
    by_row: Codes,
    repeats: Ints,
    numeric: Flags,
    quarter: Ints,
    tolerance: Codes,
    far: int,
    totals: Codes,
    least: Codes,
    distances: Codes,
    nearest: Ints,
    slack: Codes,
    credit: NDArray[np.uint8],
) -> None:
    # A tile of people shares each block of released rows while that is in the cache.
    sums = np.empty((4, _LANES), dtype=np.uint16)
    halves = np.empty((_TILE, 6), dtype=np.uint16)
    for first in range(0, len(people), _TILE):
        count = min(_TILE, len(people) - first)
        least[:], halves[:] = _MOST, _MOST
        for start in range(0, released.shape[1], _LANES):
            stop = min(start + _LANES, released.shape[1])
            for at in range(count):
                sums[:] = 0
                for column in range(released.shape[0]):
                    _add_gaps(
                        sums[quarter[column]],
                        released[column, start:stop],
                        people[first + at, column],
                        numeric[column],
                        np.uint16(far),
                    )
                _add_up(sums, totals[at, start:stop], least[at], halves[at])
        for at in range(count):
            row, closest = first + at, least[at].min()
            for split in range(3):
                slack[row, split] = closest - halves[at, split] - halves[at, 5 - split]
            candidates = _within(totals[at], least[at], closest, far)
            nearest[row, 0] = _rank(totals[at], candidates, closest + far, distances[row])
            _guess(
                people[row],
                by_row,
                repeats,
                numeric,
                tolerance,
                far,
                totals[at],
                candidates,
                credit[row],
            )


@kernel
def _add_gaps(sums: Codes, values: Codes, value: np.uint16, numeric: bool, far: np.uint16) -> None:
    # Each cast keeps the arithmetic in 16 bits, and so sixteen rows in one instruction.
    if numeric:
        for row in range(values.size):
            gap = np.uint16(max(values[row], value) - min(values[row], value))
            sums[row] = np.uint16(sums[row] + min(gap, far))
    else:
        for row in range(values.size):
            sums[row] = np.uint16(sums[row] + (far if values[row] != value else np.uint16(0)))


@kernel
def _add_up(sums: Codes, totals: Codes, least: Codes, halves: Codes) -> None:
    a, b, c, d = sums[0], sums[1], sums[2], sums[3]
    ab, ac, ad, bc, bd, cd = halves[0], halves[1], halves[2], halves[3], halves[4], halves[5]
    for row in range(totals.size):
        ab, cd = min(ab, np.uint16(a[row] + b[row])), min(cd, np.uint16(c[row] + d[row]))
        ac, bd = min(ac, np.uint16(a[row] + c[row])), min(bd, np.uint16(b[row] + d[row]))
        ad, bc = min(ad, np.uint16(a[row] + d[row])), min(bc, np.uint16(b[row] + c[row]))
    halves[0], halves[1], halves[2], halves[3], halves[4], halves[5] = ab, ac, ad, bc, bd, cd
    for row in range(totals.size):
        total = np.uint16(a[row] + b[row] + c[row] + d[row])
        totals[row], least[row] = total, min(least[row], total)


@kernel
def _within(totals: Codes, least: Codes, closest: int, far: int) -> list[int]:
    """Without any one column, only a row within `far` of the nearest can be nearest.

    Of very many such rows a part will do, if it has the nearest.
    """
    candidates = [0][:0]
    for with_nearest in (True, False):
        for lane in range(_LANES):
            if least[lane] <= closest + far and (least[lane] == closest) == with_nearest:
                for row in range(lane, totals.size, _LANES):
                    if totals[row] <= closest + far:
                        candidates.append(row)
                if len(candidates) >= _MOST_CANDIDATES:
                    return candidates
    return candidates


@kernel
def _rank(totals: Codes, candidates: list[int], bound: int, distances: Codes) -> int:
    distances[:] = bound
    nearest = 0
    for row in candidates:
        at = NEIGHBOURS - 1
        if totals[row] < distances[at]:
            while at and totals[row] < distances[at - 1]:
                distances[at] = distances[at - 1]
                at -= 1
            distances[at] = totals[row]
            nearest = nearest if at else row
    return nearest


@kernel
def _guess(
    person: Codes,
    by_row: Codes,
    repeats: Ints,
    numeric: Flags,
    tolerance: Codes,
    far: int,
    totals: Codes,
    candidates: list[int],
    credit: NDArray[np.uint8],
) -> None:
    best = np.full(person.size, _MOST + 1)
    right, tied = np.zeros(person.size), np.zeros(person.size)
    for row in candidates:
        for column in range(person.size):
            gap = abs(np.int64(by_row[row, column]) - np.int64(person[column]))
            rest = totals[row] - (min(gap, far) if numeric[column] else far * (gap > 0))
            if rest <= best[column]:
                if rest < best[column]:
                    best[column], right[column], tied[column] = rest, 0, 0
                tied[column] += repeats[row]
                right[column] += repeats[row] * (gap <= tolerance[column])
    for column in range(person.size):
        credit[column] = round(FULL_CREDIT * right[column] / tied[column])
