"""Raking synthetic weights to noisy totals (Deville and Sarndal 1992), with a ridge penalty.

The penalty is a Gaussian prior on each group's log factor, so a total that the noise drowns
leaves its group's weights nearly as they were drawn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.parsing.notation import Numbers
from tabtrust.parsing.rows import Rows
from tabtrust.synthesis.weights.totals import NoisyTotals, SurveyWeights, read_weights

_PRIOR_STD = 0.1
"""Of a group's log factor, for weights whose spread equals their mean. Fitted on three surveys."""
_MIN_PRIOR_STD = 0.02
"""Even among equal weights, a group's number of rows may be this far out."""
_SWEEPS, _MAX_STEP = 25, 0.5
"""Passes over the totals, and the most that one moves a log factor. Set by hand."""
_MAX_DECIMALS = 12
"""The most that a schema allows a number."""


@dataclass(frozen=True, eq=False)
class Raking:
    """A row's weight is multiplied by e to the `logs` of its groups, and then by the `scale`."""

    weights: SurveyWeights
    logs: Sequence[Floats]
    scale: float

    @classmethod
    def fit(
        cls, weights: SurveyWeights, drawn: pl.DataFrame, real_rows: int, scale: float
    ) -> "Raking":
        """From `drawn` rows, as text, that stand for a table of so many `real_rows`."""
        values, cells = _read(weights, drawn)
        values = np.nan_to_num(values).clip(min=0)
        logs = [np.zeros(each.sums.size) for each in weights.totals]
        if not values.any():
            return cls(weights, logs, scale)
        stands_for = max(real_rows, 1) / values.size
        targets = [
            each.sums + each.centre * stands_for * np.bincount(own, minlength=each.sums.size)
            for each, own in zip(weights.totals, cells, strict=True)
        ]
        prior = max(_PRIOR_STD * min(values.std() / values.mean(), 1), _MIN_PRIOR_STD)
        # The totals say nothing of what lies above the cap, so that follows its row's factor.
        counted = stands_for * weights.cap / values.clip(min=weights.cap)
        least, most = np.where(values > 0, weights.column.low[0], 0), weights.column.high[-1]
        for _ in range(_SWEEPS):
            for each, own, target, log in zip(weights.totals, cells, targets, logs, strict=True):
                sums = sums_by(own, counted * values.clip(least, most), target.size)
                pull = (each.sigma / prior) ** 2
                step = ((sums * (target - sums) - pull * log) / (sums**2 + pull)).clip(
                    -_MAX_STEP, _MAX_STEP
                )
                log += step
                values *= np.exp(step)[own]
        return cls(weights, logs, scale)

    def of(self, drawn: pl.DataFrame, rng: np.random.Generator, as_text: bool) -> pl.Series:
        """The calibrated weights of some rows, which are given as text."""
        column, (values, cells) = self.weights.column, _read(self.weights, drawn)
        factors = np.exp(sum(log[own] for log, own in zip(self.logs, cells, strict=True)))
        within = (values * factors).clip(column.low[0], column.high[-1])
        notation = self._notation()
        moved = np.where(values > 0, within, values) * self.scale
        if step := notation.grid.step:
            # Rounding at random keeps the totals of small whole weights.
            index = np.floor((moved / step).round(6) + rng.random(moved.size))
            moved = notation.grid.point(np.where(values > 0, index.clip(min=1), index))
        if not (as_text or column.is_text):
            return notation.typed(moved).alias(column.name)
        spelt = notation.text(moved).zip_with(pl.Series(~np.isnan(moved)), drawn[column.name])
        return spelt.alias(column.name)

    def _notation(self) -> Numbers:
        """Raked weights keep to no coarse steps, and need more decimals among many more rows."""
        assert isinstance(self.weights.column.notation, Numbers)
        notation = replace(self.weights.column.notation, spacing=None)
        more = round(-math.log10(self.scale))
        if more < 1 or notation.decimals is None:
            return notation
        decimals = min(notation.decimals + more, _MAX_DECIMALS)
        return replace(notation, decimals=decimals, integer=notation.integer and decimals <= 0)


def _read(weights: SurveyWeights, drawn: pl.DataFrame) -> tuple[Floats, list[Ints]]:
    """Each row's weight, and its group in each of the totals."""
    rows = Rows(drawn, escaped=True)

    def groups(totals: NoisyTotals) -> Ints:
        by = totals.by
        return rows.map(by.name, by.encode) if by else np.zeros(len(rows), dtype=np.int64)

    values = read_weights(weights.column, rows.texts(weights.column.name))
    return values, [*map(groups, weights.totals)]
