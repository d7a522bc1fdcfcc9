"""`apply`: a table scored or coarsened, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.calibration.repair import Repair, probabilities
from tabtrust.errors import InputError
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, paths_among
from tabtrust.models import Fitted, fitted_in
from tabtrust.parts import LocalParts, Parts
from tabtrust.report.content import Finding, Report, Result
from tabtrust.report.words import counted, listed
from tabtrust.rights.minimising.scheme import Scheme
from tabtrust.table.coding import require_portable
from tabtrust.table.conventions import any_in_doubt, shown_by
from tabtrust.table.frames import from_polars, with_column
from tabtrust.table.layout import Layout
from tabtrust.table.rows import Rows
from tabtrust.table.sample import Sample
from tabtrust.table.source import Source
from tabtrust.table.spark import to_spark
from tabtrust.table.writing import table_writer

_LOOKED_OVER, _SETTLED_ON = 2_000, 50_000


def apply(
    model: Any,
    data: Any,
    *,
    score: Any = None,
    column: str = "prediction",
    layout: Layout | None = None,
) -> "Applied":
    """Score or coarsen a table with what `calibrate`, `train` or `minimize` made, or with its file.

    For a repair, `score` is the column or array of base scores, if not the one that it names.
    A file or a Spark table is only read when the result is used.
    """
    fitted = fitted_in(model)
    if score is not None and not isinstance(fitted, Repair):
        raise InputError("--score is for a repair made by calibrate. Leave it out.")
    if column != "prediction" and isinstance(fitted, Scheme):
        raise InputError("--column names a score, and a minimiser adds none. Leave it out.")
    records = Records.open(data, layout)
    if column in records.names and not isinstance(fitted, Scheme):
        raise InputError(
            f"The table already has a column {column!r}. Name the new one with --column."
        )
    if isinstance(fitted, Repair):
        score, predicates = fitted.score_in(records, score), fitted.predicates
    else:
        records.require(fitted.columns)
        predicates = {}
    step = _Step(fitted, score, column, records.names)
    batches: Callable[[], Parts[_Batch]]
    if records.source is not None and records.streams and not predicates:
        batches = partial(step.streamed, records.source)
    else:
        rows = records.read(empty=True)
        whole = step.applied(rows.beside(records.masks(predicates, rows)))
        batches = partial(LocalParts.of, whole)
    return Applied(step, records, batches, paths_among(model, data))


def _settled(source: Source, names: Sequence[str]) -> Parts[Rows]:
    """The rows, with one reading of 01/02/2024 and 1.234 in these columns for all batches.

    In a table that is sorted by date, many a batch would not show which is meant.
    """
    parts = source.parts()
    first = parts.first()
    doubted = [name for name in names if any_in_doubt(first.distinct(name)[0], first.conventions)]
    if not doubted:
        return parts
    sample = source.parts(doubted).total(partial(Sample.of, _SETTLED_ON)).rows
    known = first.conventions.completed(shown_by(map(sample.texts, doubted)))
    return parts.map(partial(replace, conventions=known))


@dataclass(frozen=True, eq=False)
class _Batch:
    rows: Rows
    predictions: Floats
    answers: pl.DataFrame = field(default_factory=pl.DataFrame)

    def tally(self) -> "_Tally":
        blanked = frozenset(each.name for each in self.answers if each.has_nulls())
        return _Tally(
            Sample.of(_LOOKED_OVER, self.rows), int(np.isnan(self.predictions).sum()), blanked
        )


@dataclass(frozen=True, eq=False)
class _Tally:
    sample: Sample
    unscored: int
    blanked: frozenset[str]

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(
            self.sample + other.sample, self.unscored + other.unscored, self.blanked | other.blanked
        )


@dataclass(frozen=True, eq=False)
class _Step:
    """What is done to each batch of a table with these `names`."""

    model: Fitted
    score: str | None
    column: str
    names: tuple[str, ...]

    def streamed(self, source: Source) -> Parts[_Batch]:
        read = [name for name in self.names if name in (*self.model.columns, self.score)]
        return _settled(source, read).map(self.applied)

    def applied(self, rows: Rows) -> _Batch:
        match self.model:
            case Repair():
                return _Batch(rows, self.model.corrected(rows, probabilities(rows, self.score)))
            case Scheme():
                return _Batch(rows, np.zeros(0), self.model.coarsened(rows))
        return _Batch(rows, self.model.chances(self.model.points(rows)))

    def frame(self, as_text: bool, batch: _Batch) -> pl.DataFrame:
        if isinstance(self.model, Scheme):
            answers = Rows(batch.answers).stored(as_text)
            label = batch.rows.only(name for name in self.names if name == self.model.label)
            return pl.DataFrame([*answers, *label.stored(as_text)])
        own, known = batch.rows.only(self.names).stored(as_text), batch.rows.conventions
        added = pl.Series(self.column, batch.predictions, nan_to_null=True)
        return pl.DataFrame([*own, known.written(added) if as_text else added])

    def tallied(self, as_text: bool, batch: _Batch) -> tuple[pl.DataFrame, _Tally]:
        if not as_text and not isinstance(self.model, Scheme):
            require_portable(batch.rows.only(self.names))
        return self.frame(as_text, batch), batch.tally()


@dataclass(frozen=True, eq=False, repr=False)
class Applied(Result):
    """A table with a new column of scores; or with only a scheme's answers, and any label."""

    _step: _Step
    _records: Records
    _open: Callable[[], Parts[_Batch]]
    protected: tuple[Path, ...] = ()

    @property
    def model(self) -> Fitted:
        """What was applied."""
        return self._step.model

    @cached_property
    def predictions(self) -> Floats:
        """Each row's score, or NaN where it has none."""
        return np.concatenate(list(self._batches.map(lambda batch: batch.predictions)))

    @cached_property
    def table(self) -> Any:
        """Of the kind that came in (polars for a file). Spark's is lazy."""
        source, frames = self._records.source, self._batches.map(partial(self._step.frame, False))
        if source is not None and source.session is not None:
            return to_spark(frames, source.session)
        if source is not None and source.in_memory and not isinstance(self.model, Scheme):
            return with_column(self._records.data, self._step.column, self.predictions)
        return from_polars(pl.concat(frames), self._records.library)

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Stream the table to a file. The cells that it keeps are as they were."""

        def batches(as_text: bool) -> Iterator[pl.DataFrame]:
            whole = None
            for frame, tally in self._batches.map(partial(self._step.tallied, as_text)):
                whole = tally if whole is None else whole + tally
                yield frame
            # This spares the summary a pass of its own.
            vars(self)["_tally"] = whole

        self.write_with({Path(path): table_writer(path, batches, self._records.delimiter)}, report)

    def report(self) -> Report:
        facts = self.to_dict()
        rows = counted(facts["rows"], "row")
        warnings = [Finding(each, warning=True) for each in facts["warnings"]]
        if isinstance(self.model, Scheme):
            kept = listed(facts["reads"], 40) or "no column"
            text = f"Coarsened {rows} to {kept}. All else but the label is gone."
            return Report("Coarsened table", [*warnings, Finding(text)])
        text = f"Added {facts['column']} to {rows}."
        text += f" It is empty for {facts['unscored']:,} with no score." * bool(facts["unscored"])
        return Report("Scores", [*warnings, Finding(text), self.model.reading()])

    def to_dict(self) -> dict[str, Any]:
        tally = self._tally
        facts = {"rows": tally.sample.length, "reads": self.model.columns}
        if isinstance(self.model, Scheme):
            names = [name for name in self.model.columns if name in tally.blanked]
            text = f"Some values of {listed(names)} fit no answer, and are left blank."
            return facts | {"warnings": [text] * bool(names)}
        return facts | {
            "column": self._step.column,
            "unscored": tally.unscored,
            "warnings": self.model.unfamiliar(tally.sample.rows),
        }

    @cached_property
    def _batches(self) -> Parts[_Batch]:
        return self._open()

    @cached_property
    def _tally(self) -> _Tally:
        return self._batches.total(_Batch.tally)
