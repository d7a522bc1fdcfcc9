"""One group's metrics, each with a 95% interval, from its sums."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from tabtrust.aggregates.proportions import Z95, Estimate, effective_size, normal_tail, wilson
from tabtrust.arrays import Floats
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.sums import BRIER, GAP, LOSS, PEOPLE, SCORE, SQUARES, WEIGHT, Sums

# The cells that count as a hit, and the others, among (TN, FP, FN, TP).
RATES = {
    "outcome_rate": ((2, 3), (0, 1)),
    "selection_rate": ((1, 3), (0, 2)),
    "error_rate": ((1, 2), (0, 3)),
    "false_positive_rate": ((1,), (0,)),
    "false_negative_rate": ((2,), (3,)),
    "true_positive_rate": ((3,), (2,)),
    "positive_predictive_value": ((3,), (1,)),
    "negative_predictive_value": ((0,), (2,)),
}


@dataclass(frozen=True)
class Band:
    """The people of a group with like scores. `size` is their effective number."""

    band: int
    count: int
    size: float
    share: float
    predicted: float
    observed: Estimate


@dataclass(frozen=True)
class Drift:
    """The binless (Kuiper) statistic: the range of the running sum of residuals, by rising score.

    `range` is as a share of the group, and `statistic` in standard deviations.
    """

    range: float
    statistic: float
    p_value: float

    @classmethod
    def of(cls, share: float, statistic: float) -> "Drift":
        """With its p-value, from Feller's series for the range of Brownian motion."""
        if not statistic >= 0.4:
            return cls(share, statistic, 1.0)
        last = math.ceil(9 / statistic) + 2
        terms = ((-1) ** (k - 1) * 8 * k * normal_tail(k * statistic) for k in range(1, last))
        return cls(share, statistic, min(max(math.fsum(terms), 0.0), 1.0))


@dataclass(frozen=True)
class GroupMetrics:
    """`confusion` counts people. `sizes` gives the effective number behind each rate.

    In a report, hidden people can leave each true rate anywhere within its `bounds`.
    """

    group: tuple[str, ...]
    count: int
    share: float
    metrics: dict[str, Estimate]
    sizes: dict[str, float]
    confusion: dict[str, int] | None
    curve: tuple[Band, ...]
    binless: Drift | None
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def approximate(self) -> bool:
        """Whether hidden people move its figures."""
        return bool(self.bounds)

    @classmethod
    def of(
        cls, group: tuple[str, ...], sums: Sums, cases: Cases, everyone: float
    ) -> "GroupMetrics":
        """`everyone` is the weight of all cases."""
        cells = sums.cells.sum(axis=0).reshape(4, 4)
        weights, squares, people, scores = cells.T.tolist()
        total, (metrics, sizes) = sum(weights), rates_of(cells, cases.decision is not None)
        classes = sums.cells.sum(axis=(0, 2))
        if cases.has_score:
            metrics |= {"auc": _auc(sums.places, classes), "ks": _ks(sums.apart, classes)}
        if cases.is_probability:
            for name, which in {"bias": GAP, "log_loss": LOSS, "brier": BRIER}.items():
                metrics[name] = _mean(
                    sums.means[which], total, sum(squares), -1 if which == GAP else 0
                )
            metrics["bias"] = _around_outcome(
                sum(scores) / total, metrics["outcome_rate"], metrics["bias"]
            )
        confusion = dict(zip(("tn", "fp", "fn", "tp"), map(round, people), strict=True))
        return cls(
            group,
            round(sum(people)),
            total / everyone,
            metrics,
            sizes,
            None if cases.decision is None else confusion,
            tuple(curve_of(sums.cells.sum(axis=2), total)),
            _drift(sums.drift, total, sum(squares) / sum(people)) if cases.is_probability else None,
        )


def rates_of(cells: Floats, decided: bool) -> tuple[dict[str, Estimate], dict[str, float]]:
    """The `RATES` and their effective sizes, from the sums in each cell of the confusion matrix."""
    weights, squares = cells.T[[WEIGHT, SQUARES]].tolist()
    rates, sizes = {}, {}
    for name in RATES if decided else ["outcome_rate"]:
        sides = [
            sum([each[at] for at in side]) for each in (weights, squares) for side in RATES[name]
        ]
        rates[name], sizes[name] = _rate(*sides)
    return rates, sizes


def _rate(
    hits: float, misses: float, hit_squares: float, miss_squares: float
) -> tuple[Estimate, float]:
    size = effective_size(hits, misses, hit_squares, miss_squares)
    return wilson(hits / (hits + misses) if size else 0, size), size


def _spread(sums: Floats, mean: float, squares: float) -> float:
    """The sum of w² (x - mean)²."""
    return max(float(sums[2] - 2 * mean * sums[1] + mean**2 * squares), 0.0)


def _mean(sums: Floats, total: float, squares: float, least: float) -> Estimate:
    mean, size = float(sums[0] / total), total**2 / squares
    if size < 1.5:
        return Estimate(mean)
    reach = Z95 * math.sqrt(_spread(sums, mean, squares) * size / (size - 1)) / total
    return Estimate(mean, max(mean - reach, least), mean + reach)


def _around_outcome(predicted: float, outcome: Estimate, bias: Estimate) -> Estimate:
    """Where all outcomes are alike, the residuals' own spread would claim too much."""
    if 0 < outcome.value < 1:
        return bias
    return Estimate(bias.value, predicted - outcome.high, predicted - outcome.low)


def _auc(places: Floats, classes: Floats) -> Estimate:
    """DeLong's variance, as the size of a proportion, so that the interval stays within 0 and 1."""
    negatives, positives = classes[:, WEIGHT].tolist()
    if not negatives or not positives:
        return Estimate()
    pairs = negatives * positives
    area = min(float(places[1, 0] / pairs), 1.0)
    sizes = classes[:, WEIGHT] ** 2 / classes[:, SQUARES]
    variance = sum(
        _spread(places[side], mean, classes[side, SQUARES]) / pairs**2 * size / max(size - 1, 0.5)
        for side, mean, size in (
            (0, (1 - area) * positives, sizes[0]),
            (1, area * negatives, sizes[1]),
        )
    )
    exact = variance < 1e-15 or sizes.min() < 3
    return wilson(area, float(sizes.min() if exact else area * (1 - area) / variance))


def _ks(apart: Floats, classes: Floats) -> Estimate:
    """The largest of many gaps runs high, so the lower end comes from Smirnov's band."""
    if not classes[:, WEIGHT].all():
        return Estimate()
    sizes = classes[:, WEIGHT] ** 2 / classes[:, SQUARES]
    value = min(float(abs(apart[0] - apart[1])), 1.0)
    shrunk = (apart * sizes + 1) / (sizes + 2)
    above = Z95 * math.sqrt((shrunk * (1 - shrunk) / sizes).sum())
    return Estimate(
        value, max(value - 1.358 * math.sqrt((1 / sizes).sum()), 0), min(value + above, 1)
    )


def curve_of(by_band_and_label: Floats, total: float) -> Iterator[Band]:
    """The calibration curve of a group whose weight is `total`."""
    for band, (no, yes) in enumerate(by_band_and_label.tolist()):
        if weight := no[WEIGHT] + yes[WEIGHT]:
            observed, size = _rate(yes[WEIGHT], no[WEIGHT], yes[SQUARES], no[SQUARES])
            count, predicted = round(no[PEOPLE] + yes[PEOPLE]), (no[SCORE] + yes[SCORE]) / weight
            yield Band(band, count, size, weight / total, predicted, observed)


def _drift(sums: Floats, total: float, one_square: float) -> Drift:
    """Scores of 0 and 1 leave no variance, so it is at least that of one even bet."""
    reach, variance = sums
    return Drift.of(float(reach / total), float(reach / math.sqrt(max(variance, one_square / 4))))
