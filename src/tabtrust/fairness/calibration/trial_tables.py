"""How a trial's figures are named and spelt for each type of label, and its table of groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import describe
from tabtrust.data.label_types import LabelType
from tabtrust.fairness.audit.metric_tables import number_format, of_group
from tabtrust.fairness.calibration.trial import GroupChange, Trial
from tabtrust.report.content import Finding, Table
from tabtrust.report.words import points


@dataclass(frozen=True)
class TrialTerms:
    """The `loss` by which a repair is judged, and the format of a `change` in it.

    The summary gives the `headline` metrics, and the table the `tabled` ones, each by its title.
    """

    loss: str
    change: str
    headline: Mapping[str, str]
    tabled: Mapping[str, str]
    explanation: str


_OF_ONE_SCORE = (
    "Bias is the mean score less the outcome. The shift is the mean change in a person's score, "
    "and the movement its mean size."
)
_TERMS = {
    LabelType.BINARY: TrialTerms(
        "log loss",
        "+.3f",
        {"log_loss": "log loss", "auc": "AUC"},
        {"bias": "bias", "log_loss": "log loss"},
        _OF_ONE_SCORE,
    ),
    LabelType.AMOUNT: TrialTerms(
        "squared error",
        "+.1%",
        {"rmse": "RMSE", "mae": "MAE"},
        {"bias": "bias", "rmse": "RMSE"},
        _OF_ONE_SCORE,
    ),
    LabelType.CLASSES: TrialTerms(
        "log loss",
        "+.3f",
        {"log_loss": "log loss", "accuracy": "accuracy"},
        {"log_loss": "log loss", "accuracy": "accuracy"},
        "The movement is the mean share of a person's probability that goes to other classes.",
    ),
}
_FORMATS = {"bias": "+z.1%", "log_loss": ".3f", "auc": ".3f", "accuracy": ".1%"}


def terms_of(trial: Trial) -> TrialTerms:
    """For its type of label."""
    return _TERMS[LabelType(trial.audits[0].reading.label_type)]


def name_of(change: GroupChange) -> str:
    """The group in words."""
    return describe(change.columns, change.group) or "everyone"


def format_of(trial: Trial, metric: str) -> str:
    """An amount gets as many decimals as its errors after the repair need."""
    own = number_format(trial.audits[1], metric)
    return ("+" * (metric == "bias") + own) if own else _FORMATS[metric]


def size_of(trial: Trial, gap: float) -> str:
    """A difference of scores, without its sign: "4.5 points" or "1,250"."""
    own = number_format(trial.audits[1], "bias")
    return f"{abs(gap):{own}}" if own else points(gap)


def groups_table(trial: Trial, changes: Sequence[GroupChange]) -> Table:
    """Before and after, and how far the scores moved."""
    tabled, moves = terms_of(trial).tabled, number_format(trial.audits[1], "bias") or "z.1%"

    def cells(change: GroupChange) -> Iterator[str]:
        is_pooled = change.approximate and trial.audits[0].reading.label_type != LabelType.BINARY
        yield name_of(change) + " (worse)" * change.worse
        yield marked(f"{change.count:,}", change.approximate)
        for metric in tabled:
            for side in (change.before, change.after):
                figure = side.metrics[metric]
                text = marked(f"{figure.value:{format_of(trial, metric)}}", side.approximate)
                yield text if figure.defined else "hidden"
        if change.shift is not None:
            yield marked(f"{change.shift:+{moves}}", is_pooled)
        yield marked(f"{change.movement:{moves}}", is_pooled)

    header = ["group", "people"]
    header += [each for title in tabled.values() for each in (f"{title} before", "after")]
    header += ["shift"] * (trial.changes[0].shift is not None) + ["movement"]
    return Table(header, [[*cells(each)] for each in changes], range(1, len(header)))


def coverage_table(trial: Trial, changes: Sequence[GroupChange]) -> list[Finding | Table]:
    """Nothing, unless the repair has intervals."""
    if "coverage" not in trial.changes[0].after.metrics:
        return []
    rows = [
        [
            name_of(each),
            marked(f"{each.count:,}", each.approximate),
            of_group(trial.audits[1], "coverage", each.after),
            of_group(trial.audits[1], "width", each.after, with_interval=False),
        ]
        for each in changes
    ]
    return [Table(["group", "people", "inside their interval", "mean width"], rows, (1, 2, 3))]
