"""Two groups side by side: does a score mean the same for both, and are its errors as common?"""

import math
from dataclasses import dataclass

from tabtrust.aggregates.proportions import (
    chi_square_tail,
    critical_value,
    fisher_two_sided,
    normal_tail,
    ratio_score,
)
from tabtrust.fairness.audit.metrics import ComparedBand, GroupMetrics

ERRORS = "false_positive_rate", "false_negative_rate"
_NORMAL_ENOUGH = 0.015
"""The greatest variance of a bin's gap for which its chi-square term is trusted."""


@dataclass(frozen=True)
class Contrast:
    """Outcomes of the `first` group less those of the `second`, at equal scores.

    `gap` is their mean, and `size` their root mean square less what chance gives, in which gaps of
    opposite sign do not cancel. `error_z` is for the error rate that differs more.
    """

    first: GroupMetrics
    second: GroupMetrics
    gap: float
    gap_error: float
    size: float
    p_value: float
    error_z: float

    @classmethod
    def of(cls, first: GroupMetrics, second: GroupMetrics) -> "Contrast":
        """With no score in common, the gap's error is infinite."""
        errors = max(
            (_error_z(first, second, each) for each in ERRORS if each in first.sizes), default=0
        )
        others, score_bins = {band.band: band for band in second.curve}, []
        for own in first.curve:
            if (other := others.get(own.band)) is not None:
                gap = own.observed.value - other.observed.value
                if first.binless is not None:
                    # Within a bin, one group's probabilities may be the higher.
                    gap -= own.predicted - other.predicted
                elif isinstance(own, ComparedBand) and isinstance(other, ComparedBand):
                    gap = own.excess - other.excess
                hits = own.observed.value * own.size + other.observed.value * other.size
                rate = (hits + 1) / (own.size + other.size + 2)
                weight = 1 / (1 / (own.share * first.share) + 1 / (other.share * second.share))
                score_bins.append(
                    (weight, gap, rate * (1 - rate) * (1 / own.size + 1 / other.size))
                )
        if not score_bins:
            return cls(first, second, 0.0, math.inf, 0.0, 1.0, errors)
        total = sum(weight for weight, _, _ in score_bins)
        mean = sum(weight * gap for weight, gap, _ in score_bins) / total
        error = math.sqrt(sum(weight**2 * variance for weight, _, variance in score_bins)) / total
        square = sum(weight * (gap**2 - variance) for weight, gap, variance in score_bins) / total
        terms = [gap**2 / variance for _, gap, variance in score_bins if variance < _NORMAL_ENOUGH]
        anywhere = chi_square_tail(sum(terms), len(terms))
        chance = min(2 * anywhere, 4 * normal_tail(abs(mean) / error), 1)
        return cls(first, second, mean, error, math.sqrt(max(square, mean**2)), chance, errors)

    def margin(self, most: float) -> float:
        """The gap that matters: `most`, or less where the outcome is rare."""
        groups = self.first, self.second
        rate = sum(each.share * each.metrics["outcome_rate"].value for each in groups)
        rate /= sum(each.share for each in groups)
        return most * min(5 * min(rate, 1 - rate), 1)


def _error_z(first: GroupMetrics, second: GroupMetrics, metric: str) -> float:
    sizes = first.sizes[metric], second.sizes[metric]
    if not all(sizes):
        return 0.0
    hits = first.metrics[metric].value * sizes[0], second.metrics[metric].value * sizes[1]
    if min(sizes) * min(sum(hits), sum(sizes) - sum(hits)) / sum(sizes) >= 5:
        return abs(ratio_score(hits[0], sizes[0], hits[1], sizes[1], 1))
    chance = fisher_two_sided(*map(round, (hits[0], sizes[0], hits[1], sizes[1])))
    return critical_value(max(chance, 1e-300) / 2)
