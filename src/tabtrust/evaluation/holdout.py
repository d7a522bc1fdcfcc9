"""`split`: set people aside before a release is made, so that its risk can be measured."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl

from tabtrust import options
from tabtrust.addresses import table_output
from tabtrust.arrays import Flags
from tabtrust.data.coding import require_portable
from tabtrust.data.people import repeated_ids, require_one_unit
from tabtrust.errors import InputError, require_column, verbatim
from tabtrust.files import DatabaseWriter, FilePath, Writer, check_outputs, paths_among
from tabtrust.io.frames import rows_where
from tabtrust.io.layout import LayoutOption
from tabtrust.io.reading import open_table
from tabtrust.io.writing import table_writer
from tabtrust.options import Option, Range, kinds, public
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import Finding, Report
from tabtrust.report.result import Result
from tabtrust.report.words import counted

_FEWEST_TO_JUDGE_RISK = 200
"""A shorter holdout gets a warning. The number is a rule of thumb."""


@dataclass(frozen=True, eq=False, repr=False)
class Split(Result):
    """A table in two parts, each of the kind that came in, and polars for a path.

    Attributes:
        train: The rows to make the release from.
        holdout: The rows that are set aside.
        person: The column whose people were each kept on one side, if any.
    """

    person: str | None
    _table: Any
    _rows: Rows
    _held: Flags
    _delimiter: str
    protected: tuple[Path, ...] = ()

    @cached_property
    def train(self) -> Any:
        """The rows to make the release from."""
        return self._side(~self._held)

    @cached_property
    def holdout(self) -> Any:
        """The rows that are set aside."""
        return self._side(self._held)

    def write(
        self,
        train: FilePath,
        holdout: FilePath,
        *,
        report: FilePath | None = None,
        replace: bool = False,
    ) -> None:
        """Write both parts, with every cell as it was, to files that only their owner can read."""
        train, holdout = table_output(train, replace), table_output(holdout, replace)
        check_outputs([train, holdout])
        sides = {train: ~self._held, holdout: self._held}
        self.write_with({path: self._writer(path, side) for path, side in sides.items()}, report)

    def report(self) -> Report:
        sizes = self.to_dict()
        by = "" if self.person is None else f", keeping each {self.person} on one side"
        summary = [
            Finding(
                f"{counted(sizes['train_rows'], 'row')} to make the release from, and "
                f"{sizes['holdout_rows']:,} held out{by}. Both are real rows: keep them private."
            ),
            Finding(
                "Make the release from the first part only, and keep both: another split will "
                "differ. Then run `tabtrust evaluate TRAIN SYNTHETIC --holdout HOLDOUT`"
                + ("." if self.person is None else ", with the same --person.")
            ),
        ]
        if sizes["holdout_rows"] < _FEWEST_TO_JUDGE_RISK:
            text = (
                f"With under {_FEWEST_TO_JUDGE_RISK} people held out, the risk verdict will "
                "likely be inconclusive."
            )
            summary.append(Finding(text, warning=True))
        return Report("Holdout", summary)

    def to_dict(self) -> dict[str, Any]:
        held = int(self._held.sum())
        return {"train_rows": self._held.size - held, "holdout_rows": held, "person": self.person}

    def _side(self, side: Flags) -> Any:
        return rows_where(self._stored(False) if self._table is None else self._table, side)

    def _stored(self, as_text: bool) -> pl.DataFrame:
        frame = self._rows.stored(as_text)
        if not as_text:
            known = self._rows.conventions.settled_by(frame)
            require_portable(replace(self._rows, conventions=known))
        return frame

    def _writer(self, path: FilePath, side: Flags) -> Writer | DatabaseWriter:
        def batches(as_text: bool) -> Iterator[pl.DataFrame]:
            yield self._stored(as_text).filter(side)

        return table_writer(path, batches, self._delimiter, confidential=True)


@public
def split(
    data: options.Data,
    *,
    share: Annotated[
        float,
        Option(
            "--share",
            kinds.NUMBER,
            "Each person's chance of being set aside.",
            allowed=Range(0, 1, excluded=(0, 1)),
            shown_as="P",
        ),
    ] = 0.2,
    person: options.Person = None,
    row_is_person: options.RowIsPerson = False,
    seed: Annotated[
        int | None,
        Option(
            "--seed",
            kinds.WHOLE,
            "Makes the split repeatable. Keep it secret.",
            allowed=options.SEEDS,
        ),
    ] = None,
    layout: LayoutOption = None,
) -> Split:
    """Hold out each row, or each `person` with all their rows, with the chance `share`.

    Each gets a coin of their own. With a fixed number held out, or a seed that others know, one
    person's presence would move others across, and weaken a private release made from the rest.
    For the same reason, the table is read as a private job reads it.

    If a column is named like a person's id and its values repeat, give `person`, or give
    `row_is_person` to say that no person has several rows.

    Example:
        >>> parts = tabtrust.split(tabtrust.adult().head(1000), share=0.25)
        >>> len(parts.train) + len(parts.holdout)
        1000
    """
    require_one_unit(person, row_is_person)
    source = open_table(data, layout, keep_types=True)
    if person is not None:
        require_column(person, source.names, "--person")
    rows, rng = source.read(), np.random.default_rng(seed)
    if person is None and not row_is_person:
        _require_no_repeated_id(rows)
    if person is None:
        held = rng.random(len(rows)) < share
    else:
        ranks = rows.map(person, lambda texts: texts.rank("dense").fill_null(0).to_numpy())
        held = (rng.random(len(rows) + 1) < share)[ranks.astype(np.int64)]
    if held.all() or not held.any():
        raise InputError(
            "The table has too few people to split: one side came out empty. Give a longer "
            "table, or a --share nearer to 0.5."
        )
    paths = paths_among(data)
    table = None if paths else data.collect() if isinstance(data, pl.LazyFrame) else data
    return Split(person, table, rows, held, source.delimiter, paths)


def _require_no_repeated_id(rows: Rows) -> None:
    """A person on both sides would be in the release, and would hide what it gives away."""
    for name, _ in repeated_ids(rows):
        raise InputError(
            f"The column {name!r} is named like an identifier, and its values repeat. Give "
            f"--person {verbatim(shlex.quote(name))} to keep each person on one side, or "
            "--row-is-person if no person has more than one row."
        )
