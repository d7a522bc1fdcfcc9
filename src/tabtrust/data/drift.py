"""Whether a table is too unlike a model's training rows to be scored. One rule serves every model.

A value is unknown if the model has nothing of its own for it: a new text, or one that cannot be
read as a number or date. A number is out of range if it lies well beyond those of training. A table
is refused if either is far more common in a column than it was in training.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.errors import InputError
from tabtrust.io.sample import Sample
from tabtrust.parsing.notation import spelt
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts, Parts
from tabtrust.report.content import SMALLEST_CELL

# How many times the odds of training count as far more. Taking only the refused raises the odds
# too, so this was set on the riskiest and safest twentieths of the holdouts of real tables.
_FAR_MORE = 10
# The riskiest applicants gather just beyond the range, so there the share of training is taken
# so many times. That allowance ends where numbers are so many times too large or too small.
_NEAR_ALLOWANCE, _FAR = 3, 10
# Under the first share a column is never refused, and under the second it is not mentioned.
_LEAST_REFUSED, _LEAST_MENTIONED = 0.01, 0.001
# A refusal needs so many rows, and so many standard errors over the limit, so that neither one odd
# applicant nor chance in a short table causes it.
_FEWEST_ROWS, _ERRORS = 5, 3
# A sample of this size that holds under a quarter of a limit spares counting a long table. A
# column that should be refused would show 50 rows, and is missed with a chance under 1e-9.
_SAMPLED, _SLACK = 5_000, 4
# Counting only the commonest odd values of each part loses at most a thousandth of the rows.
_MOST_VALUES = 1_000
# How far a range reaches beyond the value that 11 people reach, before it is rounded outward.
_MARGIN = 1.2
# What a baseline's figures are rounded to, so that none is anybody's own.
_ROUND = np.array([float(f"{x}e{power}") for power in range(-30, 31) for x in (1, 1.5, 2, 3, 5, 7)])


@dataclass(frozen=True, eq=False)
class Values:
    """One column as a model reads it, in counts of rows or of people.

    Each of the `numbers` has one of the `weights`, and each of the `new` texts one of `new_counts`.
    `known` counts each text that the model names. `misread` numbers are codes that lost a zero.
    """

    numbers: Floats
    weights: Floats
    dates: float
    blanks: float
    known: Floats
    new: Sequence[str]
    new_counts: Floats
    misread: float = 0.0

    @property
    def total(self) -> float:
        """All of them."""
        texts = self.known.sum() + self.new_counts.sum() + self.misread
        return float(self.weights.sum() + self.dates + self.blanks + texts)


@dataclass(frozen=True)
class Baseline:
    """What a column held in training. Each figure is rounded, and is true of 11 people or more.

    Numbers lay from `low` to `high`, and none between 0 and `least`. `kinds` says which of
    "numbers", "dates" and "blanks" occurred. The rest are upper bounds on shares of the rows: those
    `unknown`, those with the `commonest` unknown text, and those `outside` the range.
    """

    kinds: tuple[str, ...]
    low: float | None
    high: float | None
    least: float
    unknown: float
    commonest: float
    outside: float
    assumed: bool = False

    @classmethod
    def of(cls, values: Values) -> "Baseline":
        """From the training rows. The result does not depend on their order."""
        counts = {"numbers": values.weights.sum(), "dates": values.dates, "blanks": values.blanks}
        kinds = tuple(kind for kind, count in counts.items() if count >= SMALLEST_CELL)
        unknown = _unknown(values, kinds)
        low, high, least = _range(values) if "numbers" in kinds else (None, None, 0.0)

        def share(count: float) -> float:
            # Where a sample held none of something, a rate of 3 in it is the 95% bound.
            bound = max(count, SMALLEST_CELL) if count else 3
            return min(_rounded_up(bound / max(values.total, 1)), 1.0)

        commonest = min(max(values.new_counts.max(initial=0), 1), unknown)
        return cls(kinds, low, high, least, share(unknown), share(commonest), share(SMALLEST_CELL))

    @classmethod
    def assumed_from(cls, kind: str | None, edges: Floats, has_texts: bool) -> "Baseline":
        """For a model that has no figures: a private one, or an older file.

        Its edges and names tell little. So a column is refused only if most of it is unknown or
        far beyond the edges, or if a known text has gone and an unknown one is common.
        """
        high, least = None, 0.0
        if kind == "numbers" and len(edges) > 1 and edges[-1] > 0:
            high, least = (float(f"{x:.2g}") for x in (edges[-1] * 3, max(edges[0], 0) / 3))
        # Many edges follow the quantiles. A few may be the user's own, and lie anywhere.
        unknown, outside = 0.9 if has_texts else 0.02, 0.02 if len(edges) > 4 else 0.3
        kinds = ("blanks",) if kind is None else (kind, "blanks")
        return cls(kinds, None, high, least, unknown, 0.015, outside, assumed=True)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Baseline":
        """The inverse of `dataclasses.asdict`."""
        baseline = cls(**{**fields, "kinds": tuple(fields["kinds"])})
        if not all(0 < x <= 1 for x in (baseline.unknown, baseline.commonest, baseline.outside)):
            raise ValueError("not shares")
        return baseline

    def is_outside(self, numbers: Floats, reach: float = 1) -> Flags:
        """Which of the numbers are out of a range that is `reach` times as wide."""
        low = -np.inf if self.low is None else min(self.low * reach, self.low / reach)
        high = np.inf if self.high is None else max(self.high * reach, self.high / reach)
        return (numbers < low) | (numbers > high) | ((numbers > 0) & (numbers < self.least / reach))

    def range_in_words(self) -> str:
        """For a message."""
        low, high, least = (spelt(x or 0, False) for x in (self.low, self.high, self.least))
        span = f"up to {high}" if self.low is None else f"{low} to {high}"
        has_gap = self.least > 0 >= (self.low or 0)
        return span + f", with nothing between 0 and {least}" * has_gap


@dataclass(frozen=True, eq=False)
class ModelInput:
    """A column that a model's answers depend on, and how to `read` it."""

    name: str
    baseline: Baseline
    read: Callable[[Rows], Values]


def sample_of(inputs: Sequence[ModelInput], rows: Rows) -> Sample:
    """What `check_drift` looks at first. The samples of a table's parts add up."""
    return Sample.of(_SAMPLED, rows.only(each.name for each in inputs) if inputs else rows)


def refuse_drift(inputs: Sequence[ModelInput], rows: Rows) -> None:
    """For a caller that gives no warnings, and so need not look at a single applicant."""
    if len(rows) >= _FEWEST_ROWS:
        check_rows(inputs, rows, allow=False)


def check_rows(
    inputs: Sequence[ModelInput], rows: Rows, allow: bool, table: str = "table"
) -> list[str]:
    """`check_drift`, for rows that are in memory."""
    return check_drift(inputs, sample_of(inputs, rows), LocalParts.of(rows), allow, table)


def check_drift(
    inputs: Sequence[ModelInput],
    sample: Sample,
    parts: Parts[Rows],
    allow: bool,
    table: str = "table",
) -> list[str]:
    """Refuse a table that has drifted, unless told to `allow` that, and warn of what is left.

    Only columns that the `sample` casts doubt on are counted in all the `parts`.
    """
    if not inputs or not sample.length:
        return []
    counts = _Count.of_each(inputs, sample.rows)
    empty = [
        f"{each.column.name} is empty, although the model reads it."
        for each in counts
        if each.blanks == each.rows >= _FEWEST_ROWS
    ]
    if not sample.is_whole:
        doubted = [each.column for each in counts if any(each.excesses(_SLACK))]
        counts = parts.fold(partial(_Count.of_each, doubted), _added) if doubted else []
    found = [excess for each in counts for excess in each.excesses()]
    if not allow and (grave := [text for text, is_grave in found if is_grave]):
        more = f" There are {len(grave) - 3} more like that." * (len(grave) > 3)
        raise InputError(
            f"The {table} is unlike the rows that the model was fitted on. {' '.join(grave[:3])}"
            f"{more} Correct the spelling or the unit, or fit the model again. To go ahead all "
            "the same, give --allow-drift."
        )
    return [f"{text} Check the spelling and the unit." for text, _ in found] + empty


@dataclass(frozen=True, eq=False)
class _Count:
    column: ModelInput
    rows: int
    unknown: int
    outside: int
    far: int
    blanks: int
    misread: int
    new: Counter[str]
    repeated: Counter[float]
    known: Ints

    @classmethod
    def of_each(cls, inputs: Sequence[ModelInput], rows: Rows) -> list["_Count"]:
        return [cls.of(each, each.read(rows)) for each in inputs]

    @classmethod
    def of(cls, column: ModelInput, values: Values) -> "_Count":
        baseline, numbers, weights = column.baseline, values.numbers, values.weights
        outside = baseline.is_outside(numbers)
        distinct, places = np.unique(numbers[outside], return_inverse=True)
        return cls(
            column,
            int(values.total),
            int(_unknown(values, baseline.kinds)),
            int(weights[outside].sum()),
            int(weights[baseline.is_outside(numbers, _FAR)].sum()),
            int(values.blanks),
            int(values.misread),
            _commonest(values.new, values.new_counts),
            _commonest(distinct, np.bincount(places, weights[outside])),
            values.known.astype(np.int64),
        )

    def __add__(self, other: "_Count") -> "_Count":
        return _Count(
            self.column,
            self.rows + other.rows,
            self.unknown + other.unknown,
            self.outside + other.outside,
            self.far + other.far,
            self.blanks + other.blanks,
            self.misread + other.misread,
            Counter(dict((self.new + other.new).most_common(_MOST_VALUES))),
            Counter(dict((self.repeated + other.repeated).most_common(_MOST_VALUES))),
            self.known + other.known,
        )

    def excesses(self, slack: int = 1) -> Iterator[tuple[str, bool]]:
        """What is over its limit divided by `slack`, in words, and whether that is a refusal."""
        baseline, name = self.column.baseline, self.column.name
        text, most = max(self.new.items(), key=lambda each: each[::-1], default=("", 0))
        unknown = [(self.unknown, baseline.unknown)]
        # Without figures, a common unknown text may have been there in training too, and so may
        # one number that lies far from every edge.
        if not baseline.assumed or not self.known.all():
            unknown.append((most, baseline.commonest))
        spike = max(self.repeated.values(), default=0) * baseline.assumed
        near = min(_NEAR_ALLOWANCE * baseline.outside, 1.0)
        outside = [(self.outside - spike, near), (self.far - spike, baseline.outside)]
        example = f", such as {repr(text) if text else 'a blank'}" * (most >= SMALLEST_CELL)
        example += ". Some are codes that have lost their leading zeros" * bool(self.misread)
        for count, tests, fault in (
            (self.unknown, unknown, f"unknown to the model or unreadable{example}"),
            (self.outside, outside, f"outside the model's range ({baseline.range_in_words()})"),
        ):
            limits = [(own, _limit(share)) for own, share in tests]
            if any(own * slack > self.rows * max(x, _LEAST_MENTIONED) for own, x in limits):
                verb = "is" if count == 1 else "are"
                yield (
                    f"In {name!r}, {count:,} of {self.rows:,} values {verb} {fault}.",
                    any(self._is_beyond(own, max(x, _LEAST_REFUSED)) for own, x in limits)
                    # However short the table, a whole column ten times too far is no odd applicant.
                    or (tests is outside and self.far == self.rows > 1 and not baseline.assumed),
                )

    def _is_beyond(self, count: int, limit: float) -> bool:
        error = math.sqrt(self.rows * limit * (1 - limit))
        return count >= _FEWEST_ROWS and count > self.rows * limit + _ERRORS * error


def _commonest(values: Any, counts: Any) -> Counter[Any]:
    top = np.argsort(-counts, kind="stable")[:_MOST_VALUES].tolist()
    return Counter({values[at]: int(counts[at]) for at in top})


def _added(first: list[_Count], second: list[_Count]) -> list[_Count]:
    return [one + other for one, other in zip(first, second, strict=True)]


def _limit(share: float) -> float:
    """The share whose odds are `_FAR_MORE` times as high."""
    return _FAR_MORE * share / (1 + (_FAR_MORE - 1) * share)


def _unknown(values: Values, kinds: Sequence[str]) -> float:
    counts = {"numbers": values.weights.sum(), "dates": values.dates, "blanks": values.blanks}
    strays = sum(count for kind, count in counts.items() if kind not in kinds)
    return float(strays + values.new_counts.sum() + values.misread)


def _range(values: Values) -> tuple[float, float, float]:
    """An extreme is somebody's own, so each end is the value that 11 people reach."""

    def reached(numbers: Floats, weights: Floats) -> float:
        order = numbers.argsort(kind="stable")
        at = np.searchsorted(weights[order].cumsum(), SMALLEST_CELL)
        return float(numbers[order[at]]) if at < len(order) else 0.0

    numbers, weights = values.numbers, values.weights
    low, high = sorted([reached(numbers, weights), -reached(-numbers, weights)])
    least = min(reached(numbers[numbers > 0], weights[numbers > 0]), max(high, 0))
    return -_widened(-low) + 0.0, _widened(high), -_widened(-least) + 0.0


def _widened(end: float) -> float:
    return _rounded_up(end * _MARGIN if end > 0 else end / _MARGIN)


def _rounded_up(value: float) -> float:
    """To the next of 1, 1.5, 2, 3, 5 and 7 times a power of ten."""
    if not _ROUND[0] < abs(value) < _ROUND[-1]:
        return float(f"{min(max(value, -1e300), 1e300):.1g}")
    if value > 0:
        return float(_ROUND[np.searchsorted(_ROUND, value)])
    return -float(_ROUND[np.searchsorted(_ROUND, -value, side="right") - 1])
