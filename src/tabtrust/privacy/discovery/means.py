"""Measuring a column's mean as one clipped sum, and moving its counts to agree.

The noise of a mean that is read off a histogram grows with the root of the number of ranges.
That of a sum does not, so in a short table a sum is worth several histograms.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.assembly import Ranges, moments
from tabtrust.privacy.views import RawView

_CLIP_SPREADS = 1.8
"""Values are clipped so many standard deviations from the mean. A wider clip adds more noise."""
WANTED_MEAN_ERROR = 0.038
"""In standard deviations of the column. A column is counted no further once its mean is so sure."""


def with_measured_mean(view: RawView, ranges: Ranges, most: float) -> Ranges:
    """For a rho of at `most` so much. Nothing is spent if it is not needed, or would not help."""
    if ranges.body_error <= WANTED_MEAN_ERROR:
        return ranges
    column, own = ranges.column, ranges.estimate[: ranges.column.ranges]
    middles, mean, spread = moments(column, own.counts)
    notation, clip = column.notation, _CLIP_SPREADS * spread
    assert notation is not None
    wanted = (
        (WANTED_MEAN_ERROR**-2 - ranges.body_error**-2) ** -0.5 * own.counts.sum() / _CLIP_SPREADS
    )
    rho = min(view.budget.rho_for(wanted), most)
    if not clip or rho < view.budget.rho_for(3 * wanted):
        return ranges

    def terms(texts: pl.Series) -> Floats:
        codes = column.encode(texts)
        # As it will be drawn: a number outside every range counts as the end of its own.
        cells = codes.clip(max=column.ranges - 1)
        values = notation.parse(texts).clip(column.low[cells], column.high[cells])
        return np.where(codes < column.ranges, (values - mean).clip(-clip, clip) / clip, 0)[None]

    noisy = view.text_sums(column.name, terms, rho, "measure the means")
    weights = (middles - mean).clip(-clip, clip) / clip
    leverage = weights * own.sigmas**2
    gains = leverage / (leverage @ weights + noisy.sigma**2)
    counts = own.counts + gains * (noisy.counts[0] - weights @ own.counts)
    sigmas = np.sqrt(own.sigmas**2 - gains * leverage)
    rest = ranges.estimate[column.ranges :]
    return replace(ranges, estimate=CountEstimate.join(CountEstimate(counts, sigmas), rest))
