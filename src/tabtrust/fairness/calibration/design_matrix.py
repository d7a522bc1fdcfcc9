"""Features as a matrix of numbers, for the ridge auditor and for a user's own learner."""

from collections.abc import Callable, Sequence

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import Binning
from tabtrust.errors import InputError
from tabtrust.parsing.rows import Rows

_MAX_TERMS = 8_000
"""The ridge auditor keeps square matrices with this many rows, of 512 MB each."""
_MAX_Z_SCORE = 8
"""Numbers are clipped to this, so that one outlier cannot decide a line. It is a heuristic."""
_BLOCK_ROWS = 50_000
"""The most rows whose terms are held at once in scoring."""


def scaling_of(features: Sequence[Binning], rows: Rows) -> Floats:
    """The mean and the standard deviation of each feature's numbers."""
    return np.array([_centre_and_spread(each.read(rows)[1]) for each in features])


def design_matrix(features: Sequence[Binning], scaling: Floats, rows: Rows) -> Floats:
    """A column of ones, each number standardised, and an indicator for every other code."""
    if term_count(features) > _MAX_TERMS:
        raise InputError(
            f"A ridge auditor or a learner takes up to {_MAX_TERMS:,} numbers and categories. Give "
            "fewer --features, or use trees."
        )
    matrix, at = np.zeros((len(rows), term_count(features)), order="F"), 1
    matrix[:, 0] = 1
    for feature, (centre, spread) in zip(features, scaling, strict=True):
        codes, numbers = feature.read(rows)
        if feature.ranges:
            z_scores = np.nan_to_num((numbers - centre) / spread)
            matrix[:, at] = z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        at += bool(feature.ranges)
        named = np.flatnonzero(codes >= feature.ranges)
        matrix[named, at + np.minimum(codes[named], _flagged(feature)[-1]) - feature.ranges] = 1
        at += len(_flagged(feature))
    return matrix


def _flagged(feature: Binning) -> range:
    """The codes with an indicator. Among numbers, "missing" shares that of "other"."""
    return range(feature.ranges, feature.size - bool(feature.ranges))


def term_count(features: Sequence[Binning]) -> int:
    return 1 + sum(bool(each.ranges) + len(_flagged(each)) for each in features)


def in_blocks(rows: Rows, work: Callable[[Rows, Ints], Floats]) -> Floats:
    """Work on some rows and their positions at a time, so that no matrix of terms grows large."""
    blocks = np.array_split(np.arange(len(rows)), len(rows) // _BLOCK_ROWS + 1)
    return np.hstack([work(rows.take(block), block) for block in blocks])


def _centre_and_spread(numbers: Floats) -> tuple[float, float]:
    known = numbers[~np.isnan(numbers)].clip(-1e100, 1e100)
    return (float(known.mean()), float(known.std()) or 1.0) if known.size else (0.0, 1.0)
