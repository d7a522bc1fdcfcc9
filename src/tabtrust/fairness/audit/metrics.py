"""One group's metrics, each with a 95% interval, from its sums."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tabtrust.aggregates.group_stats import GroupStats, Tally
from tabtrust.aggregates.proportions import Z95, Estimate, effective_size, normal_tail, wilson
from tabtrust.arrays import Floats
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.sums import (
    BRIER,
    GAP,
    LOSS,
    PEOPLE,
    POINTS,
    SCORE,
    SQUARES,
    WEIGHT,
    Sums,
)

TN, FP, FN, TP = range(4)


class RateMetric(NamedTuple):
    """The cells of the confusion matrix that are its `hits` and its `misses`.

    A report gives it under this `title`, in the `table` of that number, if any.
    """

    hits: tuple[int, ...]
    misses: tuple[int, ...]
    title: str
    table: int | None


# A new rate is one more entry: it is then measured, published and drawn for every group.
RATES = {
    "outcome_rate": RateMetric((FN, TP), (TN, FP), "had the outcome", 0),
    "selection_rate": RateMetric((FP, TP), (TN, FN), "flagged", 1),
    "false_positive_rate": RateMetric((FP,), (TN,), "false positive rate", 0),
    "false_negative_rate": RateMetric((FN,), (TP,), "false negative rate", 0),
    "error_rate": RateMetric((FP, FN), (TN, TP), "error rate", 0),
    "true_positive_rate": RateMetric((TP,), (FN,), "true positive rate", None),
    "positive_predictive_value": RateMetric((TP,), (FP,), "right when flagged (PPV)", 1),
    "negative_predictive_value": RateMetric((TN,), (FN,), "right when not (NPV)", 1),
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
class ComparedBand(Band):
    """Of points or an amount. `excess` is its outcome less everyone's at the same scores."""

    excess: float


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

    In a report, hidden people can leave each true rate anywhere within its `bounds`. An amount
    or a class has none, and is `moved` if hidden people are left out of it or taken in.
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
    moved: bool = False

    @property
    def approximate(self) -> bool:
        """Whether hidden people move its figures."""
        return self.moved or bool(self.bounds)

    @classmethod
    def of(
        cls,
        group: tuple[str, ...],
        sums: Sums,
        rates: Mapping[str, Tally],
        cases: Cases,
        everyone: float,
    ) -> "GroupMetrics":
        """`rates` are the group's, from `rates_of`, and `everyone` is the weight of all cases."""
        cells = sums.cells.sum(axis=0).reshape(4, 4)
        weights, squares, people, scores = cells.T.tolist()
        total = sum(weights)
        metrics = {name: each.estimate for name, each in rates.items()}
        sizes = {name: each.size for name, each in rates.items()}
        classes = sums.cells.sum(axis=(0, 2))
        if cases.has_score:
            metrics |= {"auc": _auc(sums.places, classes), "ks": _ks(sums.apart, classes)}
        if cases.is_probability:
            for name, which in {"bias": GAP, "log_loss": LOSS, "brier": BRIER}.items():
                metrics[name] = _mean(
                    sums.means[which], total, sum(squares), -1 if which == GAP else 0
                )
            if not 0 < (outcome := metrics["outcome_rate"]).value < 1:
                # Where all outcomes are alike, the residuals' own spread would claim too much.
                _, low, high = outcome.taken_from(sum(scores) / total)
                metrics["bias"] = Estimate(metrics["bias"].value, low, high)
        elif cases.has_score:
            mean = _mean(sums.means[POINTS], total, sum(squares), -math.inf)
            metrics["mean_score"] = mean if cases.sign > 0 else mean.taken_from(0)
            metrics["excess"] = _mean(sums.means[GAP], total, sum(squares), -1).taken_from(0)
            if not 0 < (outcome := metrics["outcome_rate"]).value < 1:
                usual = float(sums.usual.sum()) / total
                metrics["excess"] = Estimate(*(each - usual for each in outcome))
        confusion = dict(zip(("tn", "fp", "fn", "tp"), map(round, people), strict=True))
        return cls(
            group,
            round(sum(people)),
            total / everyone,
            metrics,
            sizes,
            None if cases.decision is None else confusion,
            tuple(curve_of(sums.cells.sum(axis=2), total, cases.sign, sums)),
            _drift(sums.drift, total, sum(squares) / sum(people)) if cases.is_probability else None,
        )


def rates_of(stats: GroupStats, cases: Cases) -> list[dict[str, Tally]]:
    """Each group's `RATES`, from its sums in each cell of the confusion matrix."""
    names = [*RATES] if cases.decision is not None else ["outcome_rate"]
    tallies = (stats.tallies(RATES[name].hits, RATES[name].misses) for name in names)
    return [dict(zip(names, own, strict=True)) for own in zip(*tallies, strict=True)]


def _spread(sums: Floats, mean: float, squares: float) -> float:
    """The sum of w² (x - mean)²."""
    return max(float(sums[2] - 2 * mean * sums[1] + mean**2 * squares), 0.0)


def _mean(sums: Floats, total: float, squares: float, least: float) -> Estimate:
    mean, size = float(sums[0] / total), total**2 / squares
    if size < 1.5:
        return Estimate(mean)
    reach = Z95 * math.sqrt(_spread(sums, mean, squares) * size / (size - 1)) / total
    return Estimate(mean, max(mean - reach, least), mean + reach)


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


def curve_of(by_band_and_label: Floats, total: float, sign: int, sums: Sums) -> Iterator[Band]:
    """The calibration curve of a group whose weight is `total`. Scores get back their `sign`.

    For points, the group's `sums` say what rate is usual in each band.
    """
    for band, (no, yes) in enumerate(by_band_and_label.tolist()):
        if weight := no[WEIGHT] + yes[WEIGHT]:
            size = effective_size(yes[WEIGHT], no[WEIGHT], yes[SQUARES], no[SQUARES])
            observed = wilson(yes[WEIGHT] / weight, size)
            count, predicted = round(no[PEOPLE] + yes[PEOPLE]), (no[SCORE] + yes[SCORE]) / weight
            figures = band, count, size, weight / total, sign * predicted, observed
            if sums.usual.size and (own := sums.cells[band, ..., WEIGHT].sum()):
                yield ComparedBand(*figures, observed.value - float(sums.usual[band] / own))
            else:
                yield Band(*figures)


def _drift(sums: Floats, total: float, one_square: float) -> Drift:
    """Scores of 0 and 1 leave no variance, so it is at least that of one even bet."""
    reach, variance = sums
    return Drift.of(float(reach / total), float(reach / math.sqrt(max(variance, one_square / 4))))
