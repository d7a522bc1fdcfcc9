"""How an interval of a given reach lies around its prediction."""

from dataclasses import dataclass, replace

import numpy as np

from tabtrust.arrays import Flags, Floats, sums_by
from tabtrust.fairness.calibration.links import AmountLink

# These were chosen on the tables of benchmarks/amounts.py.
_TILTS = np.exp(np.linspace(-2, 2, 21))
"""The ratios that are tried of an interval's reach upward to its reach downward."""
_LEEWAY = 1.1
"""Even tails may cost so much width, if that still beats one width for everyone by as much."""
_BANDS, _FEWEST_IN_BAND = 20, 100
"""The bands of predictions in which the rows at the label's two ends are counted."""
_HEAPED = 0.7
"""An end must be reached where it holds this part of the rows that may be missed."""
_SAMPLED = 50_000
"""The rows on which the tilt is chosen."""
_TINY, _BEYOND_ALL = 1e-12, 1e120


@dataclass(frozen=True)
class IntervalShape:
    """It reaches `tilt` times as far up as down.

    Where many amounts are the lowest, as costs of 0 are, stopping just short of that would miss
    them all. So it goes all the way down for predictions up to `low_until`, and all the way up for
    those from `high_from`.
    """

    link: AmountLink
    tilt: float
    low_until: float
    high_from: float

    @classmethod
    def fit(
        cls,
        link: AmountLink,
        label: Floats,
        means: Floats,
        scales: Floats,
        weight: Floats,
        level: float,
    ) -> "IntervalShape":
        """Of those that are about the narrowest, the one whose two tails are most alike."""
        low_until = _last_heaped(label == label.min(), means, weight, level)
        high_from = -_last_heaped(label == label.max(), -means, weight, level)
        rows = slice(None, None, len(means) // _SAMPLED + 1)
        label, means, scales, weight = label[rows], means[rows], scales[rows], weight[rows]
        shapes = [cls(link, float(tilt), low_until, high_from) for tilt in _TILTS]
        widths, imbalances = np.zeros((2, len(shapes)))
        for at, shape in enumerate(shapes):
            multiple = conformal_quantile(shape.reaches(label, means) / scales, weight, level)
            low, high = shape.ends(means, multiple * scales)
            widths[at] = np.average(high - low, weights=weight)
            imbalances[at] = abs(weight[label < low].sum() - weight[label > high].sum())
        plain = 2 * conformal_quantile(abs(label - means), weight, level)
        most = max(widths.min(), min(widths.min() * _LEEWAY, plain / _LEEWAY))
        best = shapes[np.where(widths <= most, imbalances, np.inf).argmin()]
        # If one side always goes to its end, all tilts are the same.
        return replace(best, tilt=1.0) if np.ptp(widths) < 1e-9 * widths.max() else best

    def reaches(self, label: Floats, means: Floats) -> Floats:
        """The least that would hold each row."""
        down = np.where(means <= self.low_until, 0, means - label)
        up = np.where(means >= self.high_from, 0, label - means) / self.tilt
        reaches: Floats = np.maximum(down, up).clip(min=_TINY * self.link.unit)
        return reaches

    def ends(self, means: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """The low and the high one."""
        low = np.where(means <= self.low_until, -np.inf, means - reach)
        high = np.where(means >= self.high_from, np.inf, means + self.tilt * reach)
        return self.link.within(low, means), self.link.within(high, means)


def conformal_quantile(values: Floats, weight: Floats, level: float) -> float:
    """It counts the new row as lying above all these."""
    wanted = min(level * (1 + 1 / len(values)), 1)
    return float(np.quantile(values, wanted, weights=weight, method="inverted_cdf"))


def _last_heaped(at_end: Flags, means: Floats, weight: Floats, level: float) -> float:
    """The top of the highest band of `means` in which many rows are `at_end`."""
    count = min(max(len(means) // _FEWEST_IN_BAND, 1), _BANDS)
    tops = np.append(np.quantile(means, np.arange(1, count) / count), _BEYOND_ALL)
    bands = np.searchsorted(tops, means)
    heaps, totals = (sums_by(bands, each, count) for each in (weight * at_end, weight))
    is_heap = (heaps > _HEAPED * (1 - level) * totals) & (at_end.sum() > 1)
    return float(tops[is_heap].max(initial=-_BEYOND_ALL))
