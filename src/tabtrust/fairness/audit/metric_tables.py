"""Metrics in words and figures, and tables of them."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from tabtrust.aggregates.proportions import Estimate
from tabtrust.aggregates.suppression import marked, table_note
from tabtrust.fairness.audit.figures import AuditFigures
from tabtrust.fairness.audit.metrics import RATES, GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.report.content import Finding, Table
from tabtrust.report.words import p_value

MOST_ROWS = 100
"""The most rows of a table on a page."""
ADVICE = "--json has every group exactly."
_TITLES = {
    "auc": "AUC",
    "ks": "KS",
    "log_loss": "log loss",
    "brier": "Brier score",
    "bias": "score less outcome",
    "mean_outcome": "mean outcome",
    "mean_score": "mean score",
    "actual_to_expected": "actual / expected",
    "excess": "outcome less everyone's at the same score",
    "mae": "MAE",
    "rmse": "RMSE",
    "r_squared": "R squared",
    "width": "mean width",
    "overconfidence": "top probability less accuracy",
}
_PLAIN_NUMBERS = "auc", "ks", "log_loss", "brier", "actual_to_expected", "r_squared"
_AMOUNTS = "mean_outcome", "bias", "excess", "mae", "rmse", "width"


def titles(*names: str) -> dict[str, str]:
    """What a page calls these metrics."""
    known = {name: each.title for name, each in RATES.items()} | _TITLES
    return {name: known.get(name.partition(".")[0], name.partition(".")[0]) for name in names}


def number_format(result: AuditFigures, metric: str) -> str:
    """An amount gets the decimals that give its typical error three digits. Others get none."""
    overall = result.overall.metrics
    if metric == "mean_score" and (
        result.reading.label_type != "amount" or not result.reading.on_scale
    ):
        scores = [band.predicted for band in result.overall.curve]
        typical = max(scores) - min(scores) or abs(scores[0])
    elif result.reading.label_type == "amount" and metric in (*_AMOUNTS, "mean_score"):
        typical = overall["mae"].value * result.reading.on_scale or abs(
            overall["mean_outcome"].value
        )
    else:
        return ""
    power = math.floor(math.log10(typical or 1))
    return f"z,.{max(2 - power, 0)}f" if -6 < power < 15 else "z.3g"


def spelt(result: AuditFigures, metric: str, estimate: Estimate, with_interval: bool = True) -> str:
    """For example "12.5% (10 to 15)" or "1,250 (980 to 1,700)"."""
    if not estimate.defined:
        return "undefined"
    plain = metric.partition(".")[0] in _PLAIN_NUMBERS or metric in result.reading.own_metrics
    amount = number_format(result, metric)
    value = f"{estimate.value:{amount or ('z.3f' if plain else 'z.1%')}}"
    if not with_interval or estimate.low != estimate.low:
        return value
    digits = 2 if plain else 0 if estimate.high - estimate.low > 0.03 else 1
    scale = 1 if plain or amount else 100
    low, high = (
        f"{end * scale:{amount or f'z.{digits}f'}}" for end in (estimate.low, estimate.high)
    )
    return f"{value} ({low} to {high})"


def of_group(
    result: AuditFigures, metric: str, row: GroupMetrics, with_interval: bool = True
) -> str:
    """With the mark of a figure that hidden people move."""
    if row.approximate and not row.metrics[metric].defined:
        return "hidden" if row.bounds else "undefined"
    return marked(spelt(result, metric, row.metrics[metric], with_interval), row.approximate)


def drawn(
    result: AuditFigures, table: MetricTable, metrics: Mapping[str, str], most: int, exact: bool
) -> Table:
    """Those of the `metrics` that were measured, under their titles."""

    def drift(row: GroupMetrics) -> str:
        text = row.binless and f"{row.binless.statistic:.1f} ({p_value(row.binless.p_value)})"
        return marked(text or "", row.approximate)

    figures: dict[str, Callable[[GroupMetrics], str]] = {
        "people": lambda row: marked(f"{row.count:,}", row.approximate),
        **{
            title: partial(of_group, result, name, with_interval=exact)
            for name, title in metrics.items()
            if name in result.overall.metrics
        },
    }
    if "bias" in metrics:
        figures["drift in standard deviations (p)"] = drift
    return table.drawn(figures, most)


def notes(result: AuditFigures, table: MetricTable, most: int) -> list[Finding]:
    """What a drawing of so many rows leaves out."""
    least = result.reading.min_cell
    if result.reading.label_type == "binary" or not table.approximate:
        return [*table.notes(most, least, ADVICE)]
    capped = "; or they hold a capped amount" * bool(result.published.capped)
    advice = (
        f"Figures with ~ leave out or take in some people of intersections of fewer than {least}, "
        f"so that this report hides those{capped}. {ADVICE}"
    )
    return [
        *table_note(least, table.hidden, False, max(len(table.rows) - most, 0)),
        Finding(advice),
    ]
