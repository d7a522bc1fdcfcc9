"""`apply`: add a repair's corrected score to a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.calibration.repair import Repair, load_repair
from tabtrust.errors import InputError
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, paths_among
from tabtrust.report.content import Finding, Report, Result
from tabtrust.report.words import counted, percent
from tabtrust.table.delimited import Layout
from tabtrust.table.frames import is_table, with_column
from tabtrust.table.rows import Rows
from tabtrust.table.writing import table_writer

_MANY_UNSEEN, _FEW_UNREAD, _ENOUGH_ROWS = 0.5, 0.02, 20
_SAMPLE = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class Scored(Result):
    """`predictions` are NaN where a row has no score."""

    model: Repair
    predictions: Floats
    column: str
    _records: Records
    _rows: Rows
    protected: tuple[Path, ...] = ()

    @cached_property
    def table(self) -> Any:
        """The table with its new column, of the kind that came in (polars for a file)."""
        data = self._records.data
        return with_column(
            data if is_table(data) else self._own(False), self.column, self.predictions
        )

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the table, with every cell as it was."""
        source = self._records.source
        delimiter = "," if source is None else source.delimiter

        def batches(as_text: bool) -> Iterator[pl.DataFrame]:
            yield with_column(self._own(as_text), self.column, self.predictions)

        self.write_with({Path(path): table_writer(path, batches, delimiter)}, report)

    def report(self) -> Report:
        facts = self.to_dict()
        text = f"Added {self.column} to {counted(facts['rows'], 'row')}."
        text += f" It is empty for {facts['unscored']:,} with no score." * bool(facts["unscored"])
        warnings = [Finding(each, warning=True) for each in facts["warnings"]]
        return Report("Corrected scores", [*warnings, Finding(text), self.model.reading()])

    def to_dict(self) -> dict[str, Any]:
        unscored = int(np.isnan(self.predictions).sum())
        counts = {"rows": len(self.predictions), "unscored": unscored}
        return {
            "column": self.column,
            **counts,
            "reads": self.model.columns,
            "warnings": self._unseen(),
        }

    def _own(self, as_text: bool) -> pl.DataFrame:
        return self._rows.stored(as_text)[list(self._records.names)]

    def _unseen(self) -> list[str]:
        some = self._rows.take(np.arange(0, len(self._rows), len(self._rows) // _SAMPLE + 1))
        texts = []
        for each in self.model.correction.features if len(some) else ():
            codes = each.codes(some)
            if each.ranges and (share := (codes == each.other).mean()) > _FEW_UNREAD:
                texts.append(
                    f"{percent(share)} of {each.name} cannot be read as it was when the model "
                    "was fitted."
                )
            elif (codes == each.other).mean() > _MANY_UNSEEN:
                texts.append(
                    f"Most values of {each.name} are new to the model, or were rare. Check their "
                    "spelling."
                )
            elif len(codes) >= _ENOUGH_ROWS and (codes > each.other).all():
                texts.append(f"{each.name} is empty, although the model reads it.")
        return texts


def apply(
    model: Any,
    data: Any,
    *,
    score: Any = None,
    column: str = "prediction",
    layout: Layout | None = None,
) -> Scored:
    """Score a table with a model file, a `Repair`, or what `calibrate` returned.

    `score` is the column or array of base scores, if that is not the column that the model names.
    """
    repair = load_repair(model) if paths_among(model) else getattr(model, "model", model)
    if not isinstance(repair, Repair):
        raise InputError("`apply` takes what `calibrate` returned, or the path of its model file.")
    records = Records.open(data, layout)
    if column in records.names:
        raise InputError(
            f"The table already has a column {column!r}. Name the new one with --column."
        )
    rows, scores = repair.read(records, score)
    return Scored(
        repair, repair.corrected(rows, scores), column, records, rows, paths_among(model, data)
    )
