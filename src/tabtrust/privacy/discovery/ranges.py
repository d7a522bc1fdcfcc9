"""Cutting a column of numbers or dates into ranges, from noisy histograms alone.

Cheap histograms find where the rows lie, starting from edges that depend on no data. Sharper ones
then cut the full intervals finer and probe the tails, for as long as the answer is in doubt.
No delta is spent: every interval is noised, full or empty.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.column import Column
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery import refinement
from tabtrust.privacy.discovery.assembly import Ranges, assemble
from tabtrust.privacy.discovery.body import body_edges
from tabtrust.privacy.discovery.ends import End, find_ends
from tabtrust.privacy.discovery.means import WANTED_MEAN_ERROR, with_measured_mean
from tabtrust.privacy.discovery.survey import Bounds, Survey
from tabtrust.privacy.views import RawView

_MAX_HISTOGRAMS = 12
"""Of each kind. That is enough to close in on values that differ only in their last digits."""
_KEPT_HISTOGRAMS = 2.5
"""Rough histograms leave the budget for so many sharp ones."""
_AMPLE_ROWS_PER_SIGMA, _LEAST_SHARPNESS = 200, 0.7
"""A column with more rows than this spends less on a sharp histogram, down to this part."""
_ROWS_PER_ROUGH_SIGMA = 40
"""A histogram that only locates some rows needs no less noise than their number over this."""
_CONCENTRATED_SHARE = 0.85
"""While two intervals hold more of the rows than this, those have not been located."""
_HINT_Z_THRESHOLD = 2.8
"""Sigmas at which rows that are not yet proved are counted again. Noise gives it once in 390."""
_CAP_HINT_Z_THRESHOLD = 1.5
"""The same for the one row of nines that is a likely cap. Noise gives it once in 15."""
_DOUBTFUL_TAIL, _MIN_DOUBTFUL_SHARE = (0.005, 0.35), 0.008
"""So is a tail that may hold this share of the rows, and is empty with a chance between these."""
_MAX_CUT_SIGMAS = 1.5
"""And one that loses most of its rows beyond its limit, if they are more than this."""
_MAX_SEARCHES = 4
"""So many histograms are taken while rows that seem to exist have not been found."""


@dataclass(frozen=True)
class _Histograms:
    """Takes one column's histograms. A `sharp` one costs that rho, and `floor` is never spent."""

    view: RawView
    sharp: float
    floor: float

    @property
    def noise(self) -> float:
        return self.view.budget.sigma_for(self.sharp)

    @property
    def spare(self) -> float:
        return self.view.budget.left - self.floor

    def rough(self, rows: float) -> float:
        return min(self.sharp / 2, self.view.budget.rho_for(max(rows, 1) / _ROWS_PER_ROUGH_SIGMA))

    def take(self, survey: Survey, edges: Floats, rho: float) -> Survey:
        intervals = survey.cut_at(np.append(edges, refinement.lasting_edges(survey)))
        return survey.measured(intervals, self.view.histogram(intervals, rho, "find the ranges"))


def find_ranges(
    view: RawView, column: Column, estimate: CountEstimate, bounds: Bounds, rho: float, most: float
) -> Ranges:
    """Add ranges for the rows that are "other" in a `column` of spikes.

    A sharp histogram costs up to `rho`, and everything together at `most` so much.
    """
    unplaced = estimate[column.other : column.missing]
    rows = max(float(estimate.counts[: column.ranges].sum() + unplaced.counts[0]), 1.0)
    rho *= np.clip(_AMPLE_ROWS_PER_SIGMA * view.budget.sigma_for(rho) / rows, _LEAST_SHARPNESS, 1)
    histograms = _Histograms(view, min(rho, most / (_KEPT_HISTOGRAMS + 1)), view.budget.left - most)
    noise = histograms.noise
    survey = Survey.of(column, estimate.without(column.other), bounds)
    if unplaced.counts[0] > refinement.HEAVY_SIGMAS * noise or not column.ranges:
        survey = _located(histograms, survey, float(unplaced.counts[0]))
        edges = _finer(survey, find_ends(survey, noise), noise)
    else:
        edges = refinement.edges_beside_spikes(survey)
    survey = survey.guessing(refinement.far_codes(survey))
    for taken in range(1, _MAX_HISTOGRAMS + 1):
        survey = histograms.take(survey, edges, histograms.sharp)
        ends = find_ends(survey, noise)
        ranges = assemble(survey, ends)
        # The first cuts were placed by rough counts, so a column with a body always gets a second.
        wants_more = (
            (taken == 1 and np.isfinite(survey.top) and survey.clear_rows > rows / 20)
            or (taken < _MAX_SEARCHES and _has_lost_rows(survey, ranges, unplaced))
            or (taken < _MAX_SEARCHES and _may_have_a_cap(survey))
            or _is_in_doubt(survey, ends, ranges, noise, rows)
        )
        if not wants_more or histograms.spare < histograms.sharp:
            break
        edges = _finer(survey, ends, noise)
    return with_measured_mean(view, ranges, histograms.spare)


def _located(histograms: _Histograms, survey: Survey, rows: float) -> Survey:
    """Close in on about so many `rows`, until they are spread over several intervals."""
    # They may be spread over many magnitudes, so the first count allows for half of them in one.
    survey = histograms.take(survey, refinement.first_edges(survey), histograms.rough(rows / 2))
    least = max(
        _CONCENTRATED_SHARE * max(survey.clear_rows, 0.8 * rows),
        refinement.HEAVY_SIGMAS * histograms.noise,
    )
    for _ in range(_MAX_HISTOGRAMS):
        counts = survey.known.counts * (survey.is_wide & (survey.known.scores > 3))
        densest = float(np.convolve(counts, [1, 1]).max())
        rho = histograms.rough(densest)
        if densest < least or histograms.spare - rho < _KEPT_HISTOGRAMS * histograms.sharp:
            break
        piece_rows = refinement.PIECE_SIGMAS / 2 * histograms.view.budget.sigma_for(rho)
        edges = refinement.finer_edges(survey, [], piece_rows, histograms.noise)
        survey = histograms.take(survey, edges, rho)
    return survey


def _finer(survey: Survey, ends: list[End], noise: float) -> Floats:
    return refinement.finer_edges(survey, ends, refinement.piece_rows(survey, noise), noise)


def _has_lost_rows(survey: Survey, ranges: Ranges, unplaced: CountEstimate) -> bool:
    """Whether most of the rows that the spikes left over have yet to be found."""
    column = ranges.column
    placed = ranges.estimate.counts[: column.ranges][~np.isin(column.low, survey.spikes)].sum()
    return bool(unplaced.scores[0] > _HINT_Z_THRESHOLD and placed < unplaced.counts[0] / 3)


def _may_have_a_cap(survey: Survey) -> bool:
    """Whether the first guess above the body may hold rows. A cap can carry half of a mean."""
    high = body_edges(survey)[1]
    points = survey.intervals.points
    near = (points > high) & (points < 10 * high) & ~survey.is_proved
    return bool((survey.at_points.scores[near] > _CAP_HINT_Z_THRESHOLD).any())


def _is_in_doubt(
    survey: Survey, ends: list[End], ranges: Ranges, noise: float, rows: float
) -> bool:
    """Whether another histogram could change the column visibly."""
    known, heavy = survey.known, refinement.is_heavy(survey, noise)
    low, high = body_edges(survey)
    coarse = heavy & (known.counts > 4 * refinement.piece_rows(survey, noise))
    vague = survey.is_wide & survey.between(low, high) & (np.diff(survey.edges) > (high - low) / 2)
    negative = survey.beyond(survey.zero, -1) & (low >= survey.zero and survey.bottom > survey.zero)
    doubtful = [end for end in ends if _DOUBTFUL_TAIL[0] < end.tail.empty < _DOUBTFUL_TAIL[1]]
    hints = np.append(survey.at_points.scores[~survey.is_proved], known.scores[negative])
    return bool(
        (heavy & ~survey.between(low, high)).any()
        or known.counts[coarse].sum() > survey.clear_rows / 8
        or (vague & (known.scores > 5)).any()
        or any(
            end.cut_rows > max(_MAX_CUT_SIGMAS * noise, end.tail.expected_rows / 2) for end in ends
        )
        or (hints > _HINT_Z_THRESHOLD).any()
        or any(end.tail.expected_rows > _MIN_DOUBTFUL_SHARE * rows for end in doubtful)
        or ranges.tail_error > max(WANTED_MEAN_ERROR, ranges.body_error)
    )
