"""Raking synthetic weights to noisy totals (Deville and Sarndal 1992), with a ridge penalty.

The penalty is a Gaussian prior on each group's log factor, so a total that the noise drowns
leaves its group's weights nearly as they were drawn. A weight is cut into layers, which are raked
apart: a few heavy rows that the model gave a light group are trimmed, and its others are spared.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.parsing.notation import Numbers
from tabtrust.parsing.rows import Rows
from tabtrust.synthesis.weights.totals import NoisyTotals, SurveyWeights, read_weights

_PRIOR_STD = 0.1
"""Of a group's log factor, for weights whose spread equals their mean. Fitted on five surveys."""
_MIN_PRIOR_STD = 0.02
"""Even among equal weights, a group's number of rows may be this far out."""
_LAYER_ERROR = 3.0
"""For such weights, the error of the rows that reach a layer, over that of their group's rows.

It grows as the square of the spread, since a stray heavy row then does more harm.
"""
_MAX_PRIOR_STD = 4.0
"""For a layer that only a handful of a group's rows reach. Set by hand."""
_LAYER_QUANTILES = (0.6, 0.9)
"""Where the upper layers begin. Set by hand."""
_SWEEPS, _MAX_STEP = 25, 0.5
"""Passes over the totals, and the most that one moves a log factor. Set by hand."""
_MAX_DECIMALS = 12
"""The most that a schema allows a number."""


@dataclass(frozen=True, eq=False)
class WeightTotals:
    """By group, the total of what the weights have above a floor, and its variance."""

    totals: Floats
    variances: Floats

    @property
    def margins(self) -> Floats:
        """Two standard deviations, over the totals."""
        margins: Floats = 2 * np.sqrt(self.variances) / self.totals.clip(min=1e-300)
        return margins

    def met_by(self, sums: Floats) -> "WeightTotals":
        """What raking fell short by adds to the error."""
        return WeightTotals(self.totals, self.variances + (sums - self.totals) ** 2)

    def given(self, whole: "WeightTotals") -> "WeightTotals":
        """Once the groups are known to add up to the `whole`."""
        gains = self.variances / (self.variances.sum() + whole.variances[0] or 1)
        moved = self.totals + gains * (whole.totals[0] - self.totals.sum())
        return WeightTotals(np.maximum(moved, self.totals / 4), self.variances * (1 - gains))


@dataclass(frozen=True, eq=False)
class Raking:
    """Each layer of a weight is multiplied by e to the `logs` of its row's groups, and the `scale`.

    The layers begin at the `floors`. For each of the weights' totals, `logs` is shaped (layers,
    groups), and `estimates` has the groups' whole weights, of which some are `in_use`. No weight
    is raised above the `top`.
    """

    weights: SurveyWeights
    floors: Floats
    top: float
    logs: Sequence[Floats]
    estimates: Sequence[WeightTotals]
    in_use: Sequence[Flags]
    scale: float

    @classmethod
    def fit(
        cls, weights: SurveyWeights, drawn: pl.DataFrame, real_rows: int, scale: float
    ) -> "Raking":
        """From `drawn` rows, as text, that stand for a table of so many `real_rows`."""
        assert weights.bands is not None
        values, cells = _read(weights, drawn)
        values = np.nan_to_num(values).clip(min=0)
        stands_for = real_rows / values.size
        floors = np.unique([0, *map(weights.bands.quantile, _LAYER_QUANTILES)])
        logs = [np.zeros((floors.size, each.count_sigmas.size)) for each in weights.totals]
        reaching = [
            [stands_for * sums_by(own, 1.0 * (values > floor), log.shape[1]) for floor in floors]
            for own, log in zip(cells, logs, strict=True)
        ]
        counts = [
            stands_for * sums_by(own, np.ones(own.size), log.shape[1])
            for own, log in zip(cells, logs, strict=True)
        ]
        targets = _estimates(weights, counts, floors)
        top = max(weights.bands.tops[-1], weights.column.high[-1])
        least = np.where(values > 0, weights.column.low[0], 0)
        spread = values.std() / (values.mean() or 1)
        prior, layers = max(_PRIOR_STD * min(spread, 1), _MIN_PRIOR_STD), _layers(values, floors)
        errors = [_LAYER_ERROR * spread**2 * each.count_sigmas for each in weights.totals]
        # The sum of all rows comes last, so that it is met best.
        for _, at, layer in product(
            range(_SWEEPS), range(len(logs))[::-1], range(floors.size)[::-1]
        ):
            own, target, log = cells[at], targets[at][layer], logs[at][layer]
            raked = layers.sum(axis=0)
            excess = layers[layer:].sum(axis=0) + raked.clip(least, top) - raked
            sums = stands_for * sums_by(own, excess, log.size).clip(min=0)
            unsure = errors[at] / reaching[at][layer].clip(min=1)
            pull = target.variances / np.hypot(prior, unsure).clip(max=_MAX_PRIOR_STD) ** 2
            step = (sums * (target.totals - sums) - pull * log) / (sums**2 + pull + 1e-300)
            step = step.clip(-_MAX_STEP, _MAX_STEP)
            log += step
            layers[layer:] *= np.exp(step)[own]
        logs = [each.cumsum(axis=0) for each in logs]
        raked = stands_for * layers.sum(axis=0).clip(least, top)
        estimates = [
            each[0].met_by(sums_by(own, raked, each[0].totals.size))
            for each, own in zip(targets, cells, strict=True)
        ]
        in_use = [each[0] > 0 for each in reaching]
        return cls(weights, floors, top, logs, estimates, in_use, scale)

    def of(self, drawn: pl.DataFrame, rng: np.random.Generator, as_text: bool) -> pl.Series:
        """The calibrated weights of some rows, which are given as text."""
        column, notation, moved = self.weights.column, self._notation(), self.unrounded(drawn)
        if step := notation.grid.step:
            # Rounding at random keeps the totals of small whole weights.
            index = np.floor((moved / step).round(6) + rng.random(moved.size))
            moved = notation.grid.point(np.where(moved > 0, index.clip(min=1), index))
        if not (as_text or column.is_text):
            return notation.typed(moved).alias(column.name)
        spelt = notation.text(moved).zip_with(pl.Series(~np.isnan(moved)), drawn[column.name])
        return spelt.alias(column.name)

    def unrounded(self, drawn: pl.DataFrame) -> Floats:
        """The same as plain numbers."""
        column, (values, cells) = self.weights.column, _read(self.weights, drawn)
        factors = np.exp(sum(log[:, own] for log, own in zip(self.logs, cells, strict=True)))
        within = (_layers(values, self.floors) * factors).sum(axis=0).clip(column.low[0], self.top)
        return np.where(values > 0, within, values) * self.scale

    def _notation(self) -> Numbers:
        """Raked weights keep to no coarse steps, and need more decimals among many more rows."""
        assert isinstance(self.weights.column.notation, Numbers)
        notation = replace(self.weights.column.notation, spacing=None)
        more = round(-math.log10(self.scale))
        if more < 1 or notation.decimals is None:
            return notation
        decimals = min(notation.decimals + more, _MAX_DECIMALS)
        return replace(notation, decimals=decimals, integer=notation.integer and decimals <= 0)


def _estimates(
    weights: SurveyWeights, counts: Sequence[Floats], floors: Floats
) -> list[list[WeightTotals]]:
    """For each of the totals, whose groups have `counts` rows, and each of the `floors`."""
    assert weights.bands is not None
    everyone = weights.totals[0].posterior(weights.bands, counts[0])
    wholes = [WeightTotals(*everyone.above(floor)) for floor in floors]
    found = [wholes]
    for each, own in zip(weights.totals[1:], counts[1:], strict=True):
        groups = each.posterior(everyone.pooled(), own)
        pairs = zip(floors, wholes, strict=True)
        found.append([WeightTotals(*groups.above(floor)).given(whole) for floor, whole in pairs])
    return found


def _layers(values: Floats, floors: Floats) -> Floats:
    """The part of each value between each floor and the next, shaped (floors, values)."""
    layers: Floats = (values - floors[:, None]).clip(0, np.diff(floors, append=np.inf)[:, None])
    return layers


def _read(weights: SurveyWeights, drawn: pl.DataFrame) -> tuple[Floats, list[Ints]]:
    """Each row's weight, and its group in each of the totals."""
    rows = Rows(drawn, escaped=True)

    def groups(totals: NoisyTotals) -> Ints:
        by = totals.by
        return rows.map(by.name, by.encode) if by else np.zeros(len(rows), dtype=np.int64)

    values = read_weights(weights.column, rows.texts(weights.column.name))
    return values, [*map(groups, weights.totals)]
