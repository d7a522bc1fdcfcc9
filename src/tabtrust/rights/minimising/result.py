"""What `minimize` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from tabtrust.data.features import FeatureChoice
from tabtrust.data.label_types import LabelType
from tabtrust.files import FilePath
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Report, Section, Table
from tabtrust.report.result import Result
from tabtrust.report.words import counted, listed, percent
from tabtrust.rights.minimising.scheme import OTHER, FormQuestion, Scheme
from tabtrust.rights.minimising.scoring import METRICS
from tabtrust.rights.minimising.target import FEWEST_PEOPLE

# The normal quantile of a one-sided 95% bound.
_Z = 1.645
# The chart leaves out schemes that lose more than so many times the limit, or their own error.
_IN_VIEW = 6
# A loss of this share of what a model of an amount explains is pointed out. Set by hand.
_NOTABLE_SHARE = 0.1


@dataclass(frozen=True)
class SchemeScore:
    """One scheme on held-out rows. An amount also has a root mean squared error."""

    buckets: int
    columns: int
    value: float
    loss: float
    error: float
    unique: float
    rmse: float | None = None

    def within(self, max_loss: float) -> bool:
        """Whether its loss is, with room for chance."""
        return _within(self.loss, self.error, max_loss)


@dataclass(frozen=True)
class LearningCurvePoint:
    """The chosen scheme, with a model that was trained on so many rows."""

    rows: int
    loss: float
    error: float


@dataclass(frozen=True)
class Guess:
    """How often a sensitive column is guessed: blindly, from all others, and from the scheme."""

    column: str
    kept: bool
    blind: float
    before: float
    after: float


def _within(loss: float, error: float, max_loss: float) -> bool:
    """A one-sided 95% bound, unless the rows are so few that it would take half the allowance."""
    return loss + min(_Z * error, max_loss / 2) <= max_loss


@dataclass(frozen=True, eq=False, repr=False)
class Minimisation(Result):
    """The coarsest form that was found within the limit, and what it costs.

    Attributes:
        model: The form.
        passes: Whether some scheme kept within the loss.
        chosen: The form's score.
        whole: The score of every column that the `choice` allows, as it came.
        curve: The score of each scheme that was tried.
        choice: The columns that may be asked for, and why the others were left out.
        dropped: The columns that the form does not ask for.
        sensitive_kept: The sensitive columns, and their copies, that it still asks for.
        guesses: How often each sensitive column can be guessed.
        samples: The loss with fewer and fewer training rows, starting with all.
        rows_needed: The fewest with which the loss stays within the limit.
        metric: What the models were judged by.
        max_loss: The limit.
        held_out: How many rows they were judged on.
        folds: How many splits those came from.
        person: The column whose people were each held out together, if any.
        label_type: Whether the label is binary, an amount or classes.
        classes: How many classes were told apart, or 0 for an amount.
        rare_classes: How many more were left out for having too few people.
        subtitle: The table's name, for the report.
    """

    model: Scheme
    choice: FeatureChoice
    sensitive_kept: tuple[str, ...]
    metric: str
    max_loss: float
    whole: SchemeScore
    chosen: SchemeScore
    curve: tuple[SchemeScore, ...]
    guesses: tuple[Guess, ...]
    samples: tuple[LearningCurvePoint, ...]
    held_out: int
    folds: int
    person: str | None
    label_type: LabelType
    classes: int
    rare_classes: int
    subtitle: str
    protected: tuple[Path, ...] = ()

    @property
    def dropped(self) -> tuple[str, ...]:
        """The columns that the form does not ask for."""
        return tuple(name for name in self.choice.candidates if name not in self.model.columns)

    @property
    def passes(self) -> bool:
        """Whether some scheme kept within the loss."""
        return self.chosen.within(self.max_loss)

    @property
    def rows_needed(self) -> int | None:
        """The fewest training rows with which the loss, as measured, stays within the limit."""
        enough = takewhile(lambda each: each.loss <= self.max_loss, self.samples)
        return min((each.rows for each in enough), default=None) if self.passes else None

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the model file, and perhaps the report too."""
        self.write_with({Path(path): self.model.writer()}, report)

    def report(self) -> Report:
        rest = f"{self.held_out:,} others" if self.folds == 1 else "the rest"
        turns = f" That was done {self.folds} times in turn, and the form comes from all rows."
        method = Finding(
            f"Buckets were chosen on {self.samples[0].rows:,} rows. LightGBM was trained on those "
            f"for each scheme, and tested on {rest}.{turns * (self.folds > 1)} The tests also "
            "picked the smallest scheme that passes with room for chance"
            f"{', and the number of trees' * (self.label_type != LabelType.BINARY)}."
        )
        sections = [
            Section("The collection form", [*self._form_in_full()]),
            Section("The trade-off", self._trade_off()),
            Section("How many rows are needed", [self._learning()]),
            Section("Method", [method]),
        ]
        summary, form = [*self._findings()], [*self._form()]
        return Report("How little is enough", summary, sections, self.subtitle, form)

    def to_dict(self) -> dict[str, Any]:
        form = {each.binning.name: each.in_full for each in self.model.questions}
        names = "dropped", "metric", "max_loss", "passes", "whole", "chosen", "curve", "guesses"
        facts = {name: getattr(self, name) for name in (*names, "samples", "rows_needed", "person")}
        facts |= {"label_type": self.label_type.value, "rare_classes": self.rare_classes}
        facts |= {"sensitive_kept": self.sensitive_kept, **self.choice.to_dict(self.model.columns)}
        return dict(self.plain({"form": form, **facts}))

    def _form(self) -> Iterator[Finding]:
        for each in self.model.questions:
            yield Finding("; ".join(_other_last(each.answers)) + ".", lead=_request(each))
        yield from self._refusals()
        if any(each.answers != each.in_full for each in self.model.questions):
            yield Finding("Long lists are cut short here. They are whole in --report and --json.")

    def _form_in_full(self) -> Iterator[Finding | Table]:
        yield from self._refusals()
        for each in self.model.questions:
            yield Table([_request(each)], [[answer] for answer in _other_last(each.in_full)])

    def _refusals(self) -> Iterator[Finding]:
        if self.dropped:
            yield Finding(
                f"{listed(self.dropped, len(self.dropped), 'or')}.", lead="Do not ask for"
            )

    def _trade_off(self) -> list[Part]:
        name = METRICS[self.metric]
        points = [
            _interval(
                f"{each.buckets} buckets in {counted(each.columns, 'column')}",
                each,
                each is self.chosen,
            )
            for each in self.curve
            if each is self.chosen
            or each.loss < max(_IN_VIEW * self.max_loss, _IN_VIEW * each.error)
        ]
        names = ["chosen" * (each is self.chosen) for each in self.curve] + ["as it came"]
        rows = [
            [
                said,
                f"{each.buckets:,}",
                str(each.columns),
                f"{each.value:.4f}",
                f"{each.loss:z.4f}",
                percent(each.unique),
            ]
            for said, each in zip(names, (*self.curve, self.whole), strict=True)
        ]
        return [
            Intervals(
                f"Loss of {name} near the limit, which is the line", points, self.max_loss, "z.3f"
            ),
            Table(["", "buckets", "columns", name, "loss", "unique rows"], rows, range(1, 6)),
        ]

    def _learning(self) -> Intervals:
        points = [
            _interval(counted(each.rows, "row"), each, each.rows == self.rows_needed)
            for each in self.samples
        ]
        title = f"Loss of {METRICS[self.metric]} with the chosen form and fewer training rows"
        return Intervals(title, points, self.max_loss, "z.3f")

    def _findings(self) -> Iterator[Finding]:
        chosen, whole, name = self.chosen, self.whole, METRICS[self.metric]
        everything = "all that it may read" if self.choice.left_out else "everything"
        text = (
            f"On held-out rows, a retrained model's {name} is {chosen.value:.3f}, against "
            f"{whole.value:.3f} on {everything}: a loss of {chosen.loss:z.4f}, give or take "
            f"{2 * chosen.error:.4f}."
        )
        size = f"{chosen.columns} of {counted(whole.columns, 'column')}"
        size += f", in {counted(chosen.buckets, 'bucket')}"
        is_sure = chosen.loss + _Z * chosen.error <= self.max_loss
        if not self.passes:
            lead = f"No scheme is sure to lose as little as {self.max_loss:g}."
            yield Finding(f"The closest keeps {size}. {text} Raise --max-loss.", True, lead)
        elif chosen.columns:
            yield Finding(text, lead=f"It {'is' if is_sure else 'seems'} enough to keep {size}.")
        else:
            other = ", or use --metric auc" * (self.metric in ("accuracy", "log_loss"))
            advice = f"Check --label{other}."
            yield Finding(
                f"{text} {advice}", True, f"No column adds more than {self.max_loss:g} of {name}."
            )
        if self.passes and not is_sure:
            limit = f"the limit of {self.max_loss:g}"
            yield Finding(
                f"There are too few rows to be sure that the loss is within {limit}.", True
            )
        yield from self._what_the_loss_means()
        if self.sensitive_kept:
            text = (
                f"{listed(self.sensitive_kept, 20)}. The search found no form within the limit "
                "otherwise. To go without, raise --max-loss or use --ignore."
            )
            yield Finding(text, True, "Sensitive, but still asked for:")
        yield from self.choice.findings(self.model.columns)
        if self.person:
            yield Finding(f"Rows with the same {self.person} count as one person's.")
        yield Finding(
            f"{percent(chosen.unique)} of rows stay unique, from {percent(whole.unique)}. The "
            "coarse table is still personal data."
        )
        for each in self.guesses:
            yield Finding(
                f"{each.column} is {'still' if each.kept else 'not'} asked for, and can be guessed "
                f"for {each.after:.0%} of people from the form. All the other columns tried give "
                f"{each.before:.0%}, and a blind guess {each.blind:.0%}."
            )
        if self.guesses:
            yield Finding("A number counts as guessed if it is put in the right fifth of the rows.")
        if (needed := self.rows_needed) is not None:
            rows = f"{self.samples[0].rows:,} training rows"
            fewer = needed < self.samples[0].rows
            yield Finding(
                f"With this form, {needed:,} of the {rows} are enough."
                if fewer
                else f"With this form, all {rows} are needed."
            )

    def _what_the_loss_means(self) -> Iterator[Finding]:
        chosen, whole, name = self.chosen, self.whole, METRICS[self.metric]
        if self.label_type == LabelType.CLASSES:
            mean = " AUC is the mean of each one's against the rest." * (self.metric == "auc")
            yield Finding(f"The label was read as {self.classes} classes.{mean}")
        if self.rare_classes:
            some = "a class" if self.rare_classes == 1 else f"{self.rare_classes} classes"
            text = f"Nothing here holds for {some} of under {FEWEST_PEOPLE} people"
            yield Finding(f"{text}, whose rows were left out.", True)
        if chosen.rmse is None or whole.rmse is None:
            return
        of = "variance" if self.metric == "r2" else "Poisson deviance"
        yield Finding(
            f"The label was read as an amount, and {name} is the share of its {of} that a model "
            f"explains. The root mean squared error is {_amount(chosen.rmse)} with the form, "
            f"against {_amount(whole.rmse)}."
        )
        if self.passes and 0 < _NOTABLE_SHARE * whole.value < min(chosen.loss, self.max_loss):
            yield Finding(
                f"Every model explains little, so the loss is {chosen.loss / whole.value:.0%} of "
                "all that was explained. If that is too much, lower --max-loss.",
                True,
            )


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _other_last(answers: Sequence[str]) -> list[str]:
    return sorted(answers, key=lambda each: each.endswith(OTHER))


def _request(question: FormQuestion) -> str:
    kind = "a band of" if question.binning.ranges else "one choice of"
    return f"Ask for {kind} {question.binning.name}:"


def _interval(label: str, of: SchemeScore | LearningCurvePoint, marked: bool) -> Interval:
    return Interval(label, of.loss, of.loss - 2 * of.error, of.loss + 2 * of.error, marked)
