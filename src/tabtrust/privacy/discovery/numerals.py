"""Telling numerals that are codes, such as postcodes, from amounts.

A value drawn from a range of codes would be an invented one. Yet wages, prices and weights repeat
too, and taking them for codes would lose their means. So repeats count only with a second sign.
"""

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.data import code_names
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.discovery.profiler import ColumnProfiler

_PURPOSE = "tell codes from amounts"
_LEAST_CODE = 100
"""Smaller codes are mostly numbered in a row, so that ranges of them invent next to none."""
_VOTE_SHARE, _WIDTH_VOTE_SHARE = 0.05, 0.5
"""The most of a column's budget for its distinct values, and for a vote that few reach."""
_MIN_VOTERS_PER_SIGMA = 70
"""With more noise, the few in a hundred of an amount that spill over a width would go unseen."""
_SPARSE_SHARE = 0.35
"""Codes have under this share of the distinct values that a smooth amount would have."""
_PARTS_OF_A_WIDTH = np.array([1, 2, 8, 9, 10])
"""Numbers of one width are counted between these first digits."""


def are_named_codes(profiler: ColumnProfiler, notation: Numbers) -> bool:
    """Whether the column is named like one of codes, and mostly has three digits or more."""
    is_diagnosis = code_names.named_like_diagnosis(profiler.name)
    named = is_diagnosis or code_names.named_like_code(profiler.name)
    if not (named and profiler.has_unnamed and _is_bare(notation)):
        return False

    def fits(texts: pl.Series) -> Ints:
        values, end = notation.parse(texts), 10 * _LEAST_CODE if is_diagnosis else np.inf
        return ((values >= _LEAST_CODE) & (values < end)).astype(np.int64)

    votes = profiler.poll(2, fits).votes
    return bool(votes[1] > votes[0])


def are_sparse_codes(profiler: ColumnProfiler, found: NoisyColumn) -> bool:
    """Whether numbers repeat far more than by chance, and look or are named like codes."""
    column, notation = found.column, found.column.notation
    if not (isinstance(notation, Numbers) and _is_bare(notation) and notation.grid.step):
        return False
    counts = found.estimate.counts[: column.ranges].clip(min=0)
    if not counts[column.low < column.high].any() or code_names.named_like_amount(column.name):
        return False
    edges = np.column_stack([column.low, column.high + notation.grid.step]).ravel()
    shares = np.append(0, counts.cumsum().repeat(2)[:-1]) / counts.sum()
    room = (column.high - column.low) / notation.grid.step + 1
    median = float(np.interp(0.5, shares, edges))
    if code_names.named_like_class(column.name):
        return median >= _LEAST_CODE and _are_sparse(profiler, counts, room)
    if median < 10 * _LEAST_CODE or notation.decimals:
        return False
    cuts = _PARTS_OF_A_WIDTH * 10.0 ** np.floor(np.log10(median))
    rough = np.diff(np.interp(cuts, edges, shares), prepend=0, append=1)
    return (
        _fill_a_width(rough, spill=0.1)
        and _are_sparse(profiler, counts, room)
        and _keep_to_a_width(profiler, notation, cuts)
    )


def _is_bare(notation: Numbers) -> bool:
    """A unit, a mark between thousands or a step shows an amount."""
    plain = Numbers(notation.decimals, notation.padding, integer=notation.integer)
    return notation == plain and notation.grid.step <= 1


def _fill_a_width(shares: Floats, spill: float) -> bool:
    """An amount that was this common at 10,000 or at 99,999 would go on beyond it."""
    below, ones, _, eights, nines, above = shares
    pressed = (ones > 0.03 and eights + nines > 0.08) or nines > 0.3
    return bool(pressed and below + above < spill)


def _keep_to_a_width(profiler: ColumnProfiler, notation: Numbers, cuts: Floats) -> bool:
    def part(texts: pl.Series) -> Ints:
        values = notation.parse(texts)
        return np.where(np.isnan(values), cuts.size + 1, cuts.searchsorted(values, "right"))

    if not profiler.can_vote(_MIN_VOTERS_PER_SIGMA, _WIDTH_VOTE_SHARE):
        return False
    rho = profiler.rho_for(profiler.voters / _MIN_VOTERS_PER_SIGMA / 3, _WIDTH_VOTE_SHARE)
    tally = profiler.vote(cuts.size + 1, part, rho, _PURPOSE)
    return _fill_a_width(tally.votes / profiler.voters, 4 * tally.sigma / profiler.voters)


def _are_sparse(profiler: ColumnProfiler, counts: Floats, room: Floats) -> bool:
    by_chance = float(-(room * np.expm1(-counts / room)).sum())
    rho = profiler.rho_for(by_chance / 20, _VOTE_SHARE)
    noisy = profiler.view.variety(profiler.name, rho, _PURPOSE, profiler.one_in)
    distinct, sigma = noisy.counts[0] * profiler.one_in, noisy.sigma * profiler.one_in
    return bool(distinct < min(_SPARSE_SHARE * by_chance, by_chance - 5 * sigma))
