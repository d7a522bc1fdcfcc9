"""Metrics of groups that are known only as probabilities, by least squares."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.inferred_means import InferredMeans
from tabtrust.aggregates.proportions import Z95, Estimate, wilson
from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import Groups
from tabtrust.data.group_probabilities import INFERRED
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.figures import InferredMetrics
from tabtrust.fairness.audit.metrics import RATES
from tabtrust.fairness.audit.moments import Quotient, Tails
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.fairness.audit.request import AuditInput
from tabtrust.fairness.audit.sums import log_losses
from tabtrust.kernels import in_threads


@dataclass(frozen=True, eq=False)
class RowMetric:
    """The mean of some `values`, perhaps `per` the mean of others, before its `finish`."""

    values: Floats
    per: Floats | None = None
    is_share: bool = False
    finish: Callable[[Floats], Floats] = np.asarray

    @classmethod
    def of(cls, terms: Floats, metric: Quotient) -> "RowMetric":
        """From each row's `terms`, the first of which is 1."""
        per = None if metric.bottom[0] else terms @ metric.bottom
        return cls(terms @ metric.top, per, metric.kind == "share", metric.finish)


def of_yes_or_no(cases: Cases) -> dict[str, RowMetric]:
    """The rates, and for a probability its bias and losses."""
    decision = cases.label if cases.decision is None else cases.decision
    kinds, found = 2 * cases.label.astype(np.uint8) + decision, {}
    for name in RATES if cases.decision is not None else ["outcome_rate"]:
        hits, misses = (np.isin(np.arange(4), each).astype(np.float64) for each in RATES[name][:2])
        per = None if (hits + misses).all() else (hits + misses).take(kinds)
        found[name] = RowMetric(hits.take(kinds), per, True)
    if cases.is_probability:
        means = {"bias": -cases.residual, "log_loss": log_losses(cases), "brier": cases.residual**2}
        found |= {name: RowMetric(each) for name, each in means.items()}
    elif cases.has_score:
        found["mean_score"] = RowMetric(cases.score * cases.sign)
    return found


def tables(
    request: AuditInput, rows: Ints, metrics: Mapping[str, RowMetric]
) -> tuple[tuple[MetricTable, ...], tuple[MetricTable, ...]]:
    """For the cases in these `rows` and for each part of them: exactly, and as published."""
    if request.probabilities is None:
        return (), ()
    shares, least = request.probabilities.shares[rows], request.min_cell
    parts: list[tuple[dict[str, str], Ints | slice]] = [({}, slice(None))]
    if by := request.columns.by:
        groups = Groups.of([each.over([each.column.ids[0].take(rows)]) for each in by])
        order = np.argsort(groups.rows[0], kind="stable")
        members = np.split(order, np.bincount(groups.rows[0]).cumsum()[:-1])
        keys = (dict(zip(groups.columns, each, strict=True)) for each in groups.values)
        parts += zip(keys, members, strict=True)
    exact = [_table(request, rows, shares, metrics, *each) for each in parts]
    heads, whole = request.heads(rows), exact[0]
    # Everyone less the shown groups would give away a few people who are in none of them.
    few = shares @ np.array([row.sizes["effective"] >= least for row in whole.rows]) < 0.5
    if 0 < heads @ few < least:
        moved = np.where(few[:, None], np.arange(len(whole.rows)) == shares.sum(0).argmax(), shares)
        whole = _table(request, rows, moved, metrics, *parts[0])
    published = []
    for table, (_, at) in zip([whole, *exact[1:]], parts, strict=True):
        # Each person's rows count as one.
        people = min(heads[at].sum() / max(request.table.weights.people[rows[at]].sum(), 1), 1)
        shown = tuple(row for row in table.rows if row.sizes["effective"] * people >= least)
        if shown or not table.by:
            published.append(replace(table, rows=shown, hidden=len(table.rows) - len(shown)))
    return tuple(exact), tuple(published)


def _table(
    request: AuditInput,
    rows: Ints,
    shares: Floats,
    metrics: Mapping[str, RowMetric],
    by: dict[str, str],
    at: Ints | slice,
) -> MetricTable:
    assert request.probabilities is not None
    weights, persons, shares = request.table.weights[rows[at]], request.table.persons, shares[at]
    persons = None if persons is None else persons[rows[at]]

    def measured(metric: RowMetric) -> tuple[InferredMeans, list[Estimate], list[float]]:
        values, per = metric.values[at], None if metric.per is None else metric.per[at]
        found = InferredMeans.of(shares, values, weights, per=per, persons=persons)
        estimates = _shares(found) if metric.is_share else _means(found, values, per, metric)
        return found, estimates, metric.finish(found.weighted).tolist()

    fits = dict(zip(metrics, in_threads(measured, [*metrics.values()]), strict=True))
    first = next(fits[name][0] for name, each in metrics.items() if each.per is None)
    groups = tuple(
        InferredMetrics(
            (name,),
            round(first.expected[group]),
            float(first.expected[group] / max(first.expected.sum(), 1e-300)),
            {metric: estimates[group] for metric, (_, estimates, _) in fits.items()},
            {"effective": float(first.effective[group])},
            None,
            (),
            None,
            weighted={metric: weighted[group] for metric, (_, _, weighted) in fits.items()},
        )
        for group, name in enumerate(request.probabilities.names)
    )
    return MetricTable((INFERRED,), groups, {}, by)


def _shares(found: InferredMeans) -> list[Estimate]:
    """Least squares can leave 0 to 1, and gives no variance where a group had no hits."""
    estimates = []
    for group, size in enumerate(found.effective.tolist()):
        value, low, high = np.clip([*found.estimate(group)], 0, 1).tolist()
        _, least, most = wilson(value, size)
        known = not math.isnan(value + least)
        estimates.append(Estimate(value, min(low, least), max(high, most)) if known else Estimate())
    return estimates


def _means(
    found: InferredMeans, values: Floats, per: Floats | None, metric: RowMetric
) -> list[Estimate]:
    """Each end allows for one more extreme row, as those of recorded groups do."""
    with np.errstate(all="ignore"):
        own = values if per is None else (values - per * values.sum() / per.sum()) / per.mean()
        sizes = np.maximum(found.effective, 1)
        steps = np.array(Tails.of(own).extremes(sizes)) / sizes
        reach = Z95 * np.sqrt(np.diag(found.covariance) + steps**2) * np.array([[-1], [1]])
        value, *ends = metric.finish(found.means + np.array([0 * sizes, *(steps + reach)]))
    return [Estimate(*each) for each in np.transpose([value, *np.sort(ends, axis=0)]).tolist()]
