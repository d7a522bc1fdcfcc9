"""`apply`: a table scored or coarsened, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import polars as pl

from tabtrust import options
from tabtrust.addresses import table_output
from tabtrust.arrays import Floats
from tabtrust.cluster import Session
from tabtrust.data.coding import require_portable
from tabtrust.data.dataset import Dataset
from tabtrust.data.drift import ModelInput, check_drift, sample_of
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.repair import Repair
from tabtrust.files import FilePath, paths_among
from tabtrust.io.frames import from_polars, with_column
from tabtrust.io.layout import LayoutOption
from tabtrust.io.sample import Sample
from tabtrust.io.source import Source
from tabtrust.io.spark import to_spark
from tabtrust.io.writing import table_writer
from tabtrust.models import Fitted, fitted_in
from tabtrust.options import Heading, Option, kinds, public
from tabtrust.parsing.conventions import any_in_doubt, shown_by
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts, Parts
from tabtrust.report.content import Finding, Report
from tabtrust.report.result import Result
from tabtrust.report.words import counted, listed
from tabtrust.rights.minimising.scheme import Scheme
from tabtrust.rights.origin import TableOrigin

_ROWS_TO_SETTLE_NOTATION = 50_000
"""The sample that shows how a table writes its dates and decimals. Chosen by hand."""
Made = TypeVar("Made")


@public
def apply(
    model: Annotated[
        Any,
        Option(
            "MODEL",
            kinds.FILE,
            "A model made by `calibrate`, `train`, `export` or `minimize`.",
            in_memory=True,
        ),
    ],
    data: options.LargeData,
    *,
    score: Annotated[
        Any,
        Option(
            "--score",
            kinds.COLUMN,
            "For a repair: the base scores, if not in the column that it names.",
            Heading.COLUMNS,
        ),
    ] = None,
    column: Annotated[
        str, Option("--column", kinds.TEXT, "The column to add.", Heading.OUTPUT, shown_as="NAME")
    ] = "prediction",
    allow_drift: options.AllowDrift = False,
    layout: LayoutOption = None,
) -> "Applied":
    """Score or coarsen a table with what `calibrate`, `train` or `minimize` made, or with its file.

    A table that is unlike the model's training rows is refused, unless `allow_drift`. A file or a
    Spark table is only read when the result is used, and so is refused only then. `score` may be
    an array.

    Example:
        >>> people = tabtrust.adult().head(2000).select("education", "occupation", "income")
        >>> people = people.with_row_index("id")
        >>> model = tabtrust.train(people, label="income", positive=">50K", id="id").model
        >>> tabtrust.apply(model, people).table.columns[-1]
        'prediction'
    """
    fitted = fitted_in(model)
    if score is not None and not isinstance(fitted, Repair):
        raise InputError("--score is for a repair made by calibrate. Leave it out.")
    if column != "prediction" and isinstance(fitted, Scheme):
        raise InputError("--column names a score, and a minimiser adds none. Leave it out.")
    records = Dataset.open(data, layout)
    added, predicates = [] if isinstance(fitted, Scheme) else [column], {}
    if isinstance(fitted, Repair):
        added = fitted.outputs(column)
    for name in (each for each in added if each in records.names):
        raise InputError(
            f"The table already has a column {name!r}. Name the new one with --column."
        )
    if isinstance(fitted, Repair):
        fitted, predicates = fitted.on(records, score), dict(fitted.predicates)
    else:
        records.require(fitted.columns)
    step = _Step(fitted, fitted.inputs, added, records.names)
    source, origin, inputs = records.source, TableOrigin.of(records), paths_among(model, data)
    session = source.session if source is not None else None
    if source is not None and records.streams and not predicates:
        reader = partial(step.settled, source)
        return Applied(step, origin, reader, allow_drift, session, protected=inputs)
    rows = records.read(empty=True)
    rows = rows.beside(records.masks(predicates, rows))
    result = Applied(step, origin, partial(LocalParts.of, rows), allow_drift, session, inputs)
    vars(result)["_batches"] = LocalParts.of(step.applied(rows))
    result.to_dict()
    return result


def _settled(source: Source, names: Sequence[str]) -> Parts[Rows]:
    """The rows, with one reading of 01/02/2024 and 1.234 in these columns for all batches.

    In a table that is sorted by date, many a batch would not show which is meant.
    """
    parts = source.parts()
    first = parts.first()
    doubted = [name for name in names if any_in_doubt(first.distinct(name)[0], first.conventions)]
    if not doubted:
        return parts
    sample = source.parts(doubted).total(partial(Sample.of, _ROWS_TO_SETTLE_NOTATION)).rows
    known = first.conventions.completed(shown_by(map(sample.texts, doubted)))
    return parts.map(partial(replace, conventions=known))


@dataclass(frozen=True, eq=False)
class _Batch:
    rows: Rows
    predictions: Floats
    answers: pl.DataFrame = field(default_factory=pl.DataFrame)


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
    inputs: Sequence[ModelInput]
    added: Sequence[str]
    names: tuple[str, ...]

    def settled(self, source: Source) -> Parts[Rows]:
        read = [name for name in self.names if name in self.model.columns]
        return _settled(source, read)

    def applied(self, rows: Rows) -> _Batch:
        match self.model:
            case Repair():
                return _Batch(rows, self.model.corrected(rows, self.model.base.read(rows)))
            case Scheme():
                return _Batch(rows, np.zeros(0), self.model.coarsened(rows))
        return _Batch(rows, self.model.chances(self.model.points(rows)))

    def frame(self, as_text: bool, batch: _Batch) -> pl.DataFrame:
        if isinstance(self.model, Scheme):
            answers = Rows(batch.answers).stored(as_text)
            label = batch.rows.only(name for name in self.names if name == self.model.label)
            return pl.DataFrame([*answers, *label.stored(as_text)])
        own, known = batch.rows.only(self.names).stored(as_text), batch.rows.conventions
        added = (pl.Series(*each, nan_to_null=True) for each in self.named(batch.predictions))
        return pl.DataFrame([*own, *(known.written(each) if as_text else each for each in added)])

    def named(self, predictions: Floats) -> Iterator[tuple[str, Floats]]:
        columns = predictions.reshape(-1, len(self.added)).T
        return zip(self.added, np.ascontiguousarray(columns), strict=True)

    def portable(self, as_text: bool, batch: _Batch) -> pl.DataFrame:
        if not as_text and not isinstance(self.model, Scheme):
            require_portable(batch.rows.only(self.names))
        return self.frame(as_text, batch)

    def tally(self, batch: _Batch) -> _Tally:
        blanked = frozenset(each.name for each in batch.answers if each.has_nulls())
        unscored = int(np.isnan(batch.predictions).sum()) // max(len(self.added), 1)
        return _Tally(sample_of(self.inputs, batch.rows), unscored, blanked)

    def tallied(self, work: Callable[[_Batch], Made], batch: _Batch) -> tuple[Made, _Tally]:
        return work(batch), self.tally(batch)


@dataclass(frozen=True, eq=False, repr=False)
class Applied(Result):
    """A table with a new column of scores; or with only a scheme's answers, and any label.

    Attributes:
        table: The table, of the kind that came in (polars for a file).
        predictions: Each row's score, or NaN where it has none.
        model: What was applied.
    """

    _step: _Step
    _origin: TableOrigin
    _open: Callable[[], Parts[Rows]]
    _allow_drift: bool
    _session: Session | None
    protected: tuple[Path, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the rows, since their file or cluster may be gone when it is opened."""
        held = partial(LocalParts.of, *self._rows)
        return Applied, (self._step, self._origin, held, self._allow_drift, None, self.protected)

    @property
    def model(self) -> Fitted:
        """What was applied."""
        return self._step.model

    @cached_property
    def predictions(self) -> Floats:
        """Each row's score, or NaN where it has none. Several classes have a column each."""
        model = self.model
        return model.predictions(self._outputs) if isinstance(model, Repair) else self._outputs

    @cached_property
    def table(self) -> Any:
        """Of the kind that came in (polars for a file). Spark's is lazy, but for its check."""
        typed = partial(self._step.frame, False)
        if self._session is not None:
            if not self._allow_drift:
                self.to_dict()
            return to_spark(self._batches.map(typed), self._session)
        if self._origin.frame is not None and not isinstance(self.model, Scheme):
            named = self._step.named(self._outputs)
            return reduce(lambda table, each: with_column(table, *each), named, self._origin.frame)
        return from_polars(pl.concat([*self._checked(typed)]), self._origin.library)

    def write(
        self, path: FilePath, *, report: FilePath | None = None, replace: bool = False
    ) -> None:
        """Stream the table to a file. The cells that it keeps are as they were."""

        def batches(as_text: bool) -> Iterator[pl.DataFrame]:
            return self._checked(partial(self._step.portable, as_text))

        path = table_output(path, replace)
        self.write_with({path: table_writer(path, batches, self._origin.delimiter)}, report)

    def report(self) -> Report:
        facts = self.to_dict()
        rows = counted(facts["rows"], "row")
        warnings = [Finding(each, warning=True) for each in facts["warnings"]]
        if isinstance(self.model, Scheme):
            kept = listed(facts["reads"], 40) or "no column"
            text = f"Coarsened {rows} to {kept}. All else but the label is gone."
            return Report("Coarsened table", [*warnings, Finding(text)])
        text = f"Added {listed(facts['columns'], 12)} to {rows}."
        text += f" It is empty for {facts['unscored']:,} with no score." * bool(facts["unscored"])
        return Report("Scores", [*warnings, Finding(text), self.model.reading()])

    def to_dict(self) -> dict[str, Any]:
        tally, drift = self._verdict
        facts = {"rows": tally.sample.length, "reads": self.model.columns}
        if isinstance(self.model, Scheme):
            names = [name for name in self.model.columns if name in tally.blanked]
            text = f"Some values of {listed(names)} fit no answer, and are left blank."
            return facts | {"warnings": drift + [text] * bool(names)}
        facts |= {"column": self._step.added[0], "columns": [*self._step.added]}
        return facts | {"unscored": tally.unscored, "warnings": drift}

    @cached_property
    def _outputs(self) -> Floats:
        return np.concatenate([*self._checked(attrgetter("predictions"))])

    @cached_property
    def _rows(self) -> Parts[Rows]:
        return self._open()

    @cached_property
    def _batches(self) -> Parts[_Batch]:
        return self._rows.map(self._step.applied)

    @cached_property
    def _verdict(self) -> tuple[_Tally, list[str]]:
        return self._judged(self._batches.total(self._step.tally))

    def _judged(self, tally: _Tally) -> tuple[_Tally, list[str]]:
        return tally, check_drift(self._step.inputs, tally.sample, self._rows, self._allow_drift)

    def _checked(self, work: Callable[[_Batch], Made]) -> Iterator[Made]:
        """What `work` makes of each batch. A refusal comes at the end, before anything is kept."""
        if "_verdict" in vars(self):
            yield from self._batches.map(work)
            return
        whole = None
        for made, tally in self._batches.map(partial(self._step.tallied, work)):
            whole = tally if whole is None else whole + tally
            yield made
        assert whole is not None
        # This spares the summary a pass of its own.
        vars(self)["_verdict"] = self._judged(whole)
