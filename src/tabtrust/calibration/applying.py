"""A table with a model's score added to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.calibration.repair import Repair
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath
from tabtrust.report.content import Finding, Report, Result
from tabtrust.report.words import counted, percent
from tabtrust.table.frames import is_table, with_column
from tabtrust.table.rows import Rows
from tabtrust.table.writing import table_writer

_MANY_UNSEEN, _FEW_UNREAD, _ENOUGH_ROWS = 0.5, 0.02, 20
_SAMPLE = 2_000


class Scorer(Protocol):
    """A model that gives each row a score."""

    @property
    def columns(self) -> list[str]: ...

    def reading(self) -> Finding: ...


@dataclass(frozen=True, eq=False, repr=False)
class Scored(Result):
    """`predictions` are NaN where a row has no score."""

    model: Scorer
    predictions: Floats
    column: str
    warnings: list[str]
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

        def batches(as_text: bool) -> Iterator[pl.DataFrame]:
            yield with_column(self._own(as_text), self.column, self.predictions)

        self.write_with({Path(path): table_writer(path, batches, self._records.delimiter)}, report)

    def report(self) -> Report:
        facts = self.to_dict()
        text = f"Added {self.column} to {counted(facts['rows'], 'row')}."
        text += f" It is empty for {facts['unscored']:,} with no score." * bool(facts["unscored"])
        warnings = [Finding(each, warning=True) for each in facts["warnings"]]
        return Report("Scores", [*warnings, Finding(text), self.model.reading()])

    def to_dict(self) -> dict[str, Any]:
        unscored = int(np.isnan(self.predictions).sum())
        counts = {"rows": len(self.predictions), "unscored": unscored}
        return {
            "column": self.column,
            **counts,
            "reads": self.model.columns,
            "warnings": self.warnings,
        }

    def _own(self, as_text: bool) -> pl.DataFrame:
        return self._rows.stored(as_text)[list(self._records.names)]


def unfamiliar(repair: Repair, rows: Rows) -> list[str]:
    """Warnings about columns that do not look as they did."""
    some = rows.take(np.arange(0, len(rows), len(rows) // _SAMPLE + 1))
    texts = []
    for each in repair.correction.features if len(some) else ():
        share = ((codes := each.codes(some)) == each.other).mean()
        if each.ranges and share > _FEW_UNREAD:
            texts.append(f"{percent(share)} of {each.name} cannot be read as it was before.")
        elif share > _MANY_UNSEEN:
            texts.append(
                f"Most values of {each.name} are new to the model, or were rare. Check their "
                "spelling."
            )
        elif len(codes) >= _ENOUGH_ROWS and (codes > each.other).all():
            texts.append(f"{each.name} is empty, although the model reads it.")
    return texts
