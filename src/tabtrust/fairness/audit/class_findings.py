"""What the audit of several classes found, in sentences."""

from collections.abc import Iterator

from tabtrust.fairness.audit import comparisons
from tabtrust.fairness.audit.figures import AuditFigures
from tabtrust.fairness.audit.metric_tables import spelt
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.report.content import Finding
from tabtrust.report.words import listed, people, percent, points

_MATTERS = 0.05
"""The gap in a rate that matters, as for a label of yes or no. It is less for a rare class."""
_RECALL_MATTERS = 0.1


def reading(result: AuditFigures) -> Iterator[Finding]:
    """How well the probabilities do for everyone."""
    settings, metrics = result.reading, result.overall.metrics
    commonest = max(settings.classes, key=lambda name: metrics[f"outcome_rate.{name}"].value)
    text = (
        f"For {people(result.overall.count)}, {settings.outcome} is one of "
        f"{listed(settings.classes, 12)}. The likeliest class, or top label, is right for "
        f"{percent(metrics['accuracy'].value)}; always saying {commonest} would be for "
        f"{percent(metrics[f'outcome_rate.{commonest}'].value)}. The log loss is "
        f"{spelt(result, 'log_loss', metrics['log_loss'], False)}."
    )
    if never := [name for name in settings.classes if not metrics[f"precision.{name}"].defined]:
        text += f" The top label is never {listed(never, 12, 'or')}."
    if settings.left_out:
        text += f" Left out, for a missing value or a weight of 0: {people(settings.left_out)}."
    yield Finding(text)
    over = metrics["overconfidence"]
    if over.low * over.high > 0 and abs(over.value) > _MATTERS / 2:
        text = (
            f"The top label is right {points(over.value)} {'less' if over.value > 0 else 'more'} "
            "often than its probability says."
        )
        yield Finding(text, True, f"The score is {'over' if over.value > 0 else 'under'}confident.")


def by_column(result: AuditFigures, table: MetricTable, tables: int = 1) -> Iterator[Finding]:
    """The clearest difference in calibration, and in errors. So many `tables` are tested."""
    classes, metrics = result.reading.classes, result.overall.metrics
    calibration = {"overconfidence": ("The top label's probability less its accuracy", _MATTERS)}
    errors = {"accuracy": ("The share whose top label is right", _MATTERS)}
    for name in classes:
        rate = metrics[f"outcome_rate.{name}"].value
        words = f"The mean probability of {name}, less how often it followed,"
        calibration[f"bias.{name}"] = words, _MATTERS * min(5 * rate, 5 * (1 - rate), 1)
        words = f"Of people whose class is {name}, the share with that top label (recall)"
        errors[f"recall.{name}"] = words, _RECALL_MATTERS
    column = listed(table.columns)
    for what, lead, own in (
        ("Calibration", "The score is not equally calibrated by {}.", calibration),
        ("Error rates", "Error rates by {} are unequal.", errors),
    ):
        text = "No two of the larger groups differ both beyond chance and by enough to matter."
        if not comparisons.pairs(result, table):
            text = "No two groups are large enough to compare."
        found = [*comparisons.unequal(result, table, tables, lead, own)]
        yield from found or [Finding(text, lead=f"{what} by {column}:")]
