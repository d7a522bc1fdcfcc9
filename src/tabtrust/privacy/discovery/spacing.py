"""Finding a column's own grid: steps of 500 or 0.25, whole hours, weeks, the ends of months.

Ever coarser grids are chosen for as long as most cells lie on one. A sharper vote then counts the
cells that lie off each, and keeps the coarsest that has none beyond noise. Only the cells that
will be drawn from ranges take part, since common values stay exact in any case.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.parsing import spacing
from tabtrust.parsing.grids import SECONDS_A_DAY, Grid, Weekdays
from tabtrust.parsing.notation import Dates, Notation, Numbers
from tabtrust.parsing.spacing import Family
from tabtrust.privacy.discovery.profiler import ColumnProfiler

_Reader = Callable[[pl.Series], Floats]

_PURPOSE = "vote on the grid"
_CHOICE_SHARE, _CHECK_SHARE = 0.03, 0.12
"""The most of a column's budget for one choice, and for the vote that only a chosen grid needs."""
_MAX_CHOICES = 7
"""Enough to reach years from seconds, even if noise takes a detour. Most columns stop at one."""
_CHOSEN_SHARE = 0.78
"""Of the cells, for a grid to be chosen. It is midway between all and the half that are even."""
_WEEKDAYS_SHARE = 0.85
"""The same for Monday to Friday, which hold five days in seven by chance."""
_MIN_VOTERS_PER_SIGMA, _CHOICE_VOTERS_PER_SIGMA = 9, 50
"""With more noise than the first, false choices are common. A choice aims for the second."""
_CHECK_VOTERS_PER_SIGMA = 250
"""The vote aims for this, so that 2 cells in 100 off the grid are enough to reject it."""
_MAX_CHECK_NOISE = 0.03
"""As a share of the rows. Beyond it, public tables with a fifth of cells off a grid passed."""
_OFF_GRID_Z_THRESHOLD = 3.0
"""Sigmas of cells off a grid that reject it. Noise rejects one true grid in 740."""
_STRAY_SHARE = 0.002
"""So few cells off a grid are taken for slips, however clearly they are counted."""
_MIN_COMMON_VALUES = 5
"""So many common values propose a grid where the other cells are too few to choose one."""
_HOUR = 3_600


def with_spacing(profiler: ColumnProfiler, notation: Notation, voted: bool = False) -> Notation:
    """`notation` on the coarsest grid that the column's cells keep to.

    A `voted` precision of whole hundreds or the like is checked too. That vote is too noisy to see
    a tenth of loans at 25s among those at 1,000s.
    """
    if notation.spacing or not notation.grid.step:
        return notation
    finest = notation
    if voted and isinstance(notation, Numbers) and notation.grid.step > 1:
        finest = replace(notation, decimals=0)
    read = _without_summer_time(profiler, notation)
    grids = _proposed(profiler, finest, read)
    if notation.grid.step > [finest.grid, *grids][-1].step:
        grids.append(notation.grid)
    if grids and profiler.has_unnamed:
        grids = _confirmed(profiler, read, grids)
    if not grids or grids[-1] == notation.grid:
        return notation if grids else finest
    spaced = replace(finest, spacing=grids[-1])
    return _in_own_zone(profiler, spaced) if isinstance(spaced, Dates) else spaced


def _proposed(profiler: ColumnProfiler, notation: Notation, read: _Reader) -> list[Grid]:
    # Dates are seldom heaped, but many numbers are, and a noisy check would pass those.
    too_noisy = _check_sigma(profiler) > _MAX_CHECK_NOISE * _rows(profiler)
    if too_noisy and isinstance(notation, Numbers):
        return []
    common = np.unique(read(profiler.valued))
    common = common[~np.isnan(common)]
    if profiler.can_vote(_MIN_VOTERS_PER_SIGMA, _CHOICE_SHARE):
        return _chosen(profiler, notation, read, common)
    grids = spacing.grids_of(notation, common) if common.size >= _MIN_COMMON_VALUES else []
    # A few days are often all weekdays by chance.
    return [grid for grid in grids if not isinstance(grid, Weekdays)]


def _chosen(
    profiler: ColumnProfiler, notation: Notation, read: _Reader, common: Floats
) -> list[Grid]:
    grids = [notation.grid]
    rho = profiler.rho_for(profiler.voters / _CHOICE_VOTERS_PER_SIGMA, _CHOICE_SHARE)
    sigma = profiler.view.budget.sigma_for(rho) * profiler.one_in
    handicap = (_WEEKDAYS_SHARE - _CHOSEN_SHARE) * profiler.voters / sigma
    for _ in range(_MAX_CHOICES):
        families = spacing.coarser(notation, grids[-1])
        families = [each for each in families if any(each.fitting(common))]
        if not families:
            break
        options = [grid for each in families for grid in each.grids]
        # Of two grids that both hold, the coarser saves a round.
        log_prior = np.log([grid.step / grids[-1].step for grid in options]).clip(max=3)
        log_prior -= handicap * np.array([isinstance(grid, Weekdays) for grid in options])
        chosen = profiler.choose(
            partial(_members, families, read),
            [each.multiple for each in families],
            _CHOSEN_SHARE,
            log_prior,
            np.concatenate([each.fitting(common) for each in families]),
            rho,
            _PURPOSE,
        )
        if chosen is None:
            break
        grid = options[chosen]
        if isinstance(notation, Numbers) and round(grid.step / grids[-1].step) in (10, 25):
            # If the check rejects the long stride, it can still keep the first part of it.
            grids.append(grids[-1].every(5, int(grids[-1].index(np.array([grid.offset]))[0]) % 5))
        grids.append(grid)
    return grids[1:]


def _members(families: Sequence[Family], read: _Reader, texts: pl.Series) -> list[Ints]:
    return spacing.members(families, read(texts))


def _confirmed(profiler: ColumnProfiler, read: _Reader, grids: list[Grid]) -> list[Grid]:
    """Those before the first that some cells lie off."""

    def first_off(texts: pl.Series) -> Ints:
        values = read(texts)
        off = [~grid.holds(values) for grid in grids]
        first = np.select(off, list(range(len(grids))), len(grids))
        return np.where(np.isnan(values), len(grids) + 1, first)

    tally = profiler.vote(len(grids) + 1, first_off, _check_rho(profiler), _PURPOSE)
    off, on = tally.votes[:-1], tally.votes[:0:-1].cumsum()[::-1]
    # Where the voters are few, a grid must also have more of them on it than off it.
    noise = on.clip(tally.sigma * _OFF_GRID_Z_THRESHOLD / 2, tally.sigma * _OFF_GRID_Z_THRESHOLD)
    allowed = np.maximum(noise, _STRAY_SHARE * on)
    # A cell that lies off one grid lies off each coarser one too.
    kept = (off <= allowed) & (off.cumsum() <= allowed * np.sqrt(1 + np.arange(off.size)))
    return grids[: int(np.append(kept, False).argmin())]


def _rows(profiler: ColumnProfiler) -> float:
    return profiler.voters + float(profiler.common.counts.sum())


def _check_rho(profiler: ColumnProfiler) -> float:
    sigma = min(_rows(profiler) / _CHECK_VOTERS_PER_SIGMA, profiler.voters / 12)
    return profiler.rho_for(sigma, _CHECK_SHARE)


def _check_sigma(profiler: ColumnProfiler) -> float:
    return profiler.view.budget.sigma_for(_check_rho(profiler)) * profiler.one_in


def _without_summer_time(profiler: ColumnProfiler, notation: Notation) -> _Reader:
    """Local midnights fall on two neighbouring hours of UTC. This reads both as the earlier."""
    if not (isinstance(notation, Dates) and notation.is_zoned and profiler.has_unnamed):
        return notation.parse
    slots = Family(Grid(_HOUR / 2), 48)
    tally = profiler.poll(48, lambda texts: _members([slots], notation.parse, texts)[0])
    pairs = tally.votes + np.roll(tally.votes, -2)
    earlier = int(pairs.argmax())
    later = (earlier + 2) % 48
    if (
        pairs[earlier] < _CHOSEN_SHARE * profiler.voters
        or not tally.clear()[[earlier, later]].all()
    ):
        return notation.parse

    def read(texts: pl.Series) -> Floats:
        values = notation.parse(texts)
        return values - _HOUR * slots.grids[later].holds(values)

    return read


def _in_own_zone(profiler: ColumnProfiler, dates: Dates) -> Dates:
    """Midnights that are written with their zone, as in 00:00:00+01:00, are written so again."""
    time = float(dates.grid.point(np.zeros(1))[0]) % SECONDS_A_DAY
    if not dates.clock.endswith("z") or dates.grid.step < SECONDS_A_DAY or not time:
        return dates
    written = profiler.poll(2, lambda texts: texts.str.contains("[T ]00:00").to_numpy().astype(int))
    zone = -time if time < SECONDS_A_DAY / 2 else SECONDS_A_DAY - time
    return replace(dates, zone=int(zone // 60)) if written.leader(0) else dates
