"""Means, spreads, quantiles and missing shares of both tables, as they may be published."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.suppression import step_for
from tabtrust.arrays import sums_by
from tabtrust.data.binning import MISSING
from tabtrust.evaluation.diagnostics.columns import ComparedColumn
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.usefulness.profiles import MOST_BARS, CellShares

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
_DOMINANT_SHARE = 0.5
"""A sum is hidden if one person gives more of it: the dominance rule of disclosure control."""
_ROUNDING_UP = 0.2
"""A scale of twice a power of ten or more counts as the next one, so that steps err on coarse."""


@dataclass(frozen=True)
class Figures:
    """Of one column in one table. None is hidden, or does not exist. Dates are days since 1970."""

    missing: float | None
    mean: float | None = None
    sd: float | None = None
    quantiles: dict[str, float | None] | None = None


@dataclass(frozen=True)
class Summary:
    """A column of the `type` number, date or text. Text has the `shares` of its values instead."""

    column: str
    type: str
    real: Figures
    synthetic: Figures
    shares: tuple[CellShares, ...] = ()


def summarise(column: ComparedColumn, cells: Sequence[CellShares]) -> Summary:
    """`cells` are the column's published shares, which say what is hidden."""
    coded = column.coded
    cells = _weighted(column, cells) if column.tables.weights else cells
    gaps = next((cell for cell in cells if cell.values == (MISSING,)), None)
    missing = (0.0, 0.0) if gaps is None else (gaps.real, gaps.synthetic)
    if not len(column.real_numbers) or column.holds_codes:
        return Summary(
            coded.name, "text", Figures(missing[REAL]), Figures(missing[RELEASED]), tuple(cells)
        )
    blurs = any(cell.approximate or cell.real is None for cell in cells)
    real, synthetic = (
        Figures(
            missing[table],
            *_mean_and_sd(column, table, blurs),
            dict(
                zip(map(str, QUANTILES), column.quantiles(table, np.array(QUANTILES)), strict=True)
            ),
        )
        for table in (REAL, RELEASED)
    )
    return Summary(coded.name, "date" if coded.dates else "number", real, synthetic)


def _weighted(column: ComparedColumn, cells: Sequence[CellShares]) -> list[CellShares]:
    binned = column.tables.binned(column.coded, MOST_BARS)
    sums = np.array([sums_by(binned.of_id, each, len(binned.names)) for each in column.shares])
    shares = dict(zip(binned.names, sums.T.tolist(), strict=True))
    blurs = any(cell.approximate or cell.real is None for cell in cells)

    def shown(plain: float | None, share: float) -> float | None:
        return None if plain is None else column.chance.rounded(share) if blurs else share

    return [
        CellShares(cell.values, shown(cell.real, real), shown(cell.synthetic, synthetic), blurs)
        for cell in cells
        for real, synthetic in [shares.get(cell.values[0], (0.0, 0.0))]
    ]


def _mean_and_sd(
    column: ComparedColumn, table: int, blurs: bool
) -> tuple[float | None, float | None]:
    """Rounded to more than a few people move them by, unless every value may be counted."""
    moments, min_cell = column.moments[table], column.chance.min_cell
    if not moments.weight:
        return None, None
    mean = moments.mean
    sd = moments.spread * math.sqrt(moments.rows / max(moments.rows - 1, 1))
    people, common = (each[: len(column.numbers)] for each in (column.people, column.common))
    if min_cell <= 1 or not (blurs or people[~common].any()):
        return mean, sd
    real = column.moments[REAL]
    # What lies outside the real range is no copy of anybody's value.
    is_invented = moments.highest[0] > real.highest[0] or moments.lowest[0] < real.lowest[0]
    if not is_invented and _people_apart(column) < min_cell:
        return None, None
    # A few people move the mean of a scale by their share of its whole range.
    scale = float(np.ptp(column.numbers[common])) if column.has_few_numbers and common.any() else 0
    if not (scale := max(scale, sd)):
        return mean, sd
    power = 10.0 ** round(math.log10(scale) + _ROUNDING_UP)
    # A range of common values is no secret, so the step may follow it closely.
    step = step_for(moments.rows * (power / scale if scale > sd else 1), min_cell) * power
    largest = (0.0, 0.0) if is_invented else _largest_parts(column, table)
    shown = [
        None if part > _DOMINANT_SHARE else float(f"{round(figure / step) * step:.12g}")
        for figure, part in zip((mean, sd), largest, strict=True)
    ]
    return shown[0], shown[1]


def _people_apart(column: ComparedColumn) -> int:
    """The real people whose number is not the commonest one."""
    ids, persons = column.coded.ids[REAL], column.tables.persons(REAL)
    apart = (ids < len(column.numbers)) & (ids != column.of_numbers[REAL].argmax())
    return int(apart.sum()) if persons is None else len(np.unique(persons[apart]))


def _largest_parts(column: ComparedColumn, table: int) -> tuple[float, float]:
    """One person's largest share of the deviations from the median, and of their squares."""
    ids, moments = column.coded.ids[table], column.moments[table]
    filled = ids < len(column.numbers)
    if not filled.any():
        return 1.0, 1.0
    numbers = column.numbers[ids[filled]] / 2
    persons = column.tables.persons(table)
    centre = np.median(numbers)
    deviations = abs(numbers - centre)
    # The furthest row of a long table is seldom in its sample.
    furthest = max(moments.highest[0] / 2 - centre, centre - moments.lowest[0] / 2) or 1
    unheld = float(furthest > deviations.max())
    parts = []
    for power in (1, 2):
        terms = (deviations / furthest) ** power
        own = terms if persons is None else sums_by(persons[filled], terms)
        whole = terms.sum() * moments.rows / len(terms) + unheld
        parts.append(float(max(own.max(), unheld) / (whole or 1)))
    return parts[0], parts[1]
