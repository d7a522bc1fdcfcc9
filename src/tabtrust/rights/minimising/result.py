"""What `minimize` returns, and what applying its scheme does."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabtrust.files import FilePath
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Report, Result, Section, Table
from tabtrust.report.words import counted, listed, percent
from tabtrust.rights.minimising.judging import METRICS
from tabtrust.rights.minimising.scheme import Scheme


@dataclass(frozen=True)
class Step:
    """One scheme on held-out rows. A column that is not asked for counts as one bucket."""

    buckets: int
    columns: int
    value: float
    loss: float
    error: float
    unique: float

    def within(self, max_loss: float) -> bool:
        """Whether its loss is."""
        return self.loss <= max_loss


@dataclass(frozen=True)
class Guess:
    """How often a sensitive column is guessed: blindly, from all others, and from the scheme."""

    column: str
    blind: float
    before: float
    after: float


@dataclass(frozen=True, eq=False, repr=False)
class Minimisation(Result):
    """`whole` is the table as it came. `rows` are those trained on, and those held out."""

    model: Scheme
    dropped: tuple[str, ...]
    metric: str
    max_loss: float
    whole: Step
    chosen: Step
    curve: tuple[Step, ...]
    guesses: tuple[Guess, ...]
    rows_needed: int | None
    rows: tuple[int, int]
    subtitle: str
    protected: tuple[Path, ...] = ()

    @property
    def passes(self) -> bool:
        """Whether some scheme kept within the loss."""
        return self.chosen.within(self.max_loss)

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the model file, and perhaps the report too."""
        self.write_with({Path(path): self.model.writer()}, report)

    def report(self) -> Report:
        form = [
            Finding("; ".join(each.answers) + ".", lead=f"Ask for {each.feature.name} as one of:")
            for each in self.model.questions
        ]
        form += [Finding(f"{listed(self.dropped, 200, 'or')}.", lead="Do not ask for")] * bool(
            self.dropped
        )
        name = METRICS[self.metric]
        points = [
            Interval(
                f"{each.buckets} buckets in {counted(each.columns, 'column')}",
                each.loss,
                each.loss - 2 * each.error,
                each.loss + 2 * each.error,
                each is self.chosen,
            )
            for each in self.curve
        ]
        rows = [
            [
                f"{each.buckets:,}",
                str(each.columns),
                f"{each.value:.4f}",
                f"{each.loss:z.4f}",
                percent(each.unique),
            ]
            for each in (*self.curve, self.whole)
        ]
        method = (
            f"Buckets were chosen on {self.rows[0]:,} rows. LightGBM was trained on those for each "
            f"scheme, and tested on {self.rows[1]:,} others, which also picked the smallest scheme "
            "that passes. A column that is not asked for counts as one bucket."
        )
        sections = [
            Section(
                "The trade-off",
                [
                    Intervals(
                        f"Loss of {name}, with the chosen scheme as a square",
                        points,
                        self.max_loss,
                        "z.3f",
                    ),
                    Table(["buckets", "columns", name, "loss", "unique rows"], rows, range(5)),
                ],
            ),
            Section("Method", [Finding(method)]),
        ]
        return Report("How little is enough", [*self._findings(), *form], sections, self.subtitle)

    def to_dict(self) -> dict[str, Any]:
        form = {each.feature.name: each.answers for each in self.model.questions}
        names = (
            "dropped",
            "metric",
            "max_loss",
            "passes",
            "whole",
            "chosen",
            "curve",
            "guesses",
            "rows_needed",
        )
        return {
            "form": self.plain(form),
            **{name: self.plain(getattr(self, name)) for name in names},
        }

    def _findings(self) -> Iterator[Finding]:
        chosen, whole = self.chosen, self.whole
        text = (
            f"On held-out rows, a retrained model's {METRICS[self.metric]} is "
            f"{chosen.value:.3f}, against {whole.value:.3f} on everything: a loss of "
            f"{chosen.loss:z.4f}, give or take "
            f"{2 * chosen.error:.4f}."
        )
        size = (
            f"{chosen.columns} of {counted(whole.columns, 'column')}, in {chosen.buckets} buckets,"
        )
        if self.passes:
            yield Finding(text, lead=f"{size} are enough.")
        else:
            yield Finding(
                f"{size} come closest. {text} Raise --max-loss, or keep the table.",
                True,
                f"No scheme loses as little as {self.max_loss:g}.",
            )
        if self.passes and chosen.error > self.max_loss / 2:
            yield Finding(
                "There are too few rows to be sure that the loss is within the limit.", warning=True
            )
        yield Finding(
            f"{percent(chosen.unique)} of rows stay unique, from {percent(whole.unique)}. That "
            "is still personal data."
        )
        for each in self.guesses:
            yield Finding(
                f"{each.column} can be guessed for {each.after:.0%} of people from what is kept, "
                f"against {each.before:.0%} from all the other columns and {each.blind:.0%} "
                "blindly."
            )
        if self.rows_needed is not None:
            fewer = self.rows_needed < self.rows[0]
            yield Finding(
                f"{self.rows_needed:,} of the {self.rows[0]:,} training rows are enough."
                if fewer
                else "With half the training rows, the loss would pass the limit."
            )
