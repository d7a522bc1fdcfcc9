"""One column of the real table and the release, as the checks read it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.code_names import named_like_class, named_like_code
from tabtrust.data.coding import Coded
from tabtrust.data.edges import roundest
from tabtrust.data.people import head_count, head_shares
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.moments import Moments
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.parsing.notation import spelt

_MOST_CLASSES, _FEW_NUMBERS = 7, 20
"""Up to so many distinct numbers are classes, and up to the second figure a scale. Set by hand."""
_WINSORISED_SHARE = 0.01
"""At each end, for a spread that a few people do not decide. Set by hand."""
_QUANTILE_SLACK = 0.002
"""The share of rows by which a quantile may move, to be a round number. Set by hand."""


def value_name(column: Coded, at: int) -> str:
    """The value with that id, in words."""
    if at < len(column.numbers):
        return spelt(column.numbers[at], column.dates)
    return "(missing)" if at == column.missing else str(column.labels[at - len(column.numbers)])


@dataclass(frozen=True, eq=False)
class ComparedColumn:
    """`moments` are those of all rows of each table, even where the `coded` ones are a sample.

    `parents` is the share of synthetic rows that have a prefix in place of a code.
    """

    coded: Coded
    tables: Tables
    moments: tuple[Moments, ...]
    chance: Chance
    parents: float = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        """The column's name, as a problem holds it."""
        return (self.coded.name,)

    @property
    def numbers(self) -> Floats:
        """The distinct numbers of any table, ascending."""
        return self.coded.numbers

    @cached_property
    def shares(self) -> Floats:
        """Of each table's rows or weights, shaped (tables, ids)."""
        coded, sums = self.coded, self.coded.counts[: RELEASED + 1]
        if weights := self.tables.weights:
            sums = np.array([sums_by(coded.ids[at], weights[at], coded.size) for at in range(2)])
        shares: Floats = sums / sums.sum(axis=1, keepdims=True)
        return shares

    @property
    def of_numbers(self) -> Floats:
        """The `shares` of the numbers alone."""
        return self.shares[:, : len(self.numbers)]

    @cached_property
    def filled(self) -> tuple[float, float]:
        """The share of each table that has a number."""
        real, synthetic = self.of_numbers.sum(axis=1).tolist()
        return real, synthetic

    @cached_property
    def people(self) -> Ints:
        """The real people with each value."""
        return head_count(self.coded.ids[REAL], self.coded.size, self.tables.persons(REAL))

    @cached_property
    def common(self) -> Flags:
        """The values that may be named."""
        return self.people >= self.chance.min_cell

    @cached_property
    def real_numbers(self) -> Floats:
        """The distinct numbers of the real table."""
        return self.numbers[self.coded.counts[REAL, : len(self.numbers)] > 0]

    @property
    def has_few_numbers(self) -> bool:
        """Whether each number is a category of its own."""
        return len(self.real_numbers) <= _FEW_NUMBERS

    @property
    def is_scale(self) -> bool:
        """Whether its few numbers are steps of one amount, so that others could lie between."""
        return _MOST_CLASSES < len(self.real_numbers) <= _FEW_NUMBERS and not self.holds_codes

    @cached_property
    def holds_codes(self) -> bool:
        """Whether its digits are no amounts, by its name or its prefixes."""
        name, is_whole = self.coded.name, not (self.real_numbers % 1).any()
        is_named = named_like_code(name) or (is_whole and named_like_class(name))
        return not self.coded.dates and (self.parents > 0 or is_named)

    @property
    def has_amounts(self) -> bool:
        """Whether both tables have numbers or dates, and the real ones vary."""
        return len(self.real_numbers) > 1 and min(self.filled) > 0 and not self.holds_codes

    @cached_property
    def winsorised(self) -> Floats:
        """The `numbers`, clipped near each table's ends and scaled to run from 0 to 1."""
        cumulative = (self.of_numbers / np.array(self.filled)[:, None]).mean(axis=0).cumsum()
        ends = np.searchsorted(cumulative, [_WINSORISED_SHARE, 1 - _WINSORISED_SHARE])
        low, high = self.numbers[ends] / 2
        scaled: Floats = ((self.numbers / 2).clip(low, high) - low) / (high - low or 1)
        return scaled

    def chance_for(self, at: int) -> Chance:
        """For a rare value's share, which is as exact as the weights of its own rows are light."""
        if not self.tables.weights:
            return self.chance
        effective, squares = 0.0, 0.0
        for ids, weights in zip(self.coded.ids, self.tables.weights, strict=False):
            # In units of one of Kish's effective rows.
            own = weights[ids == at] * (weights.sum() / (weights**2).sum())
            effective, squares = effective + own.sum(), squares + (own**2).sum()
        gain, chance = effective / squares if squares else 1, self.chance
        return replace(chance, real=chance.real * gain, synthetic=chance.synthetic * gain)

    def value_name(self, at: int) -> str:
        """A value in words. It must be `common`, or else the release's own."""
        return value_name(self.coded, at)

    def quantiles(self, table: int, levels: Floats) -> list[float | None]:
        """Each is a number that many people share, or a round one near it. None is too far out.

        A release may be a copy, so its people count too.
        """
        coded, min_cell, split = self.coded, self.chance.min_cell, len(self.numbers)
        held = np.flatnonzero(self.of_numbers[table])
        if not held.size:
            return [None] * len(levels)
        heads = head_shares(coded.ids[table], coded.size, self.tables.persons(table))[:split][held]
        values, running = self.numbers[held], heads.cumsum()
        cumulative = self.of_numbers[table, held].cumsum() / self.filled[table]
        slack = max(min_cell / 2, _QUANTILE_SLACK * running[-1])

        def published(at: int) -> float | None:
            if min_cell <= 1 or self.common[held[at]]:
                return float(values[at])
            middle = running[at] - heads[at] / 2
            if min(middle, running[-1] - middle) < min_cell:
                return None
            ends = np.searchsorted(running, [middle - slack, middle + slack])
            low, high = values[ends.clip(max=len(values) - 1)]
            if low == high:
                return None if table == REAL else float(low)
            near = roundest(float(low), float(high), coded.dates)
            return float(math.floor(high)) if math.isnan(near) else near

        places = np.searchsorted(cumulative, levels - 1e-12).clip(max=len(values) - 1)
        return [*map(published, places.tolist())]
