"""`split`: set people aside before a release is made, so that its risk can be measured."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl

from tabtrust import options
from tabtrust.addresses import table_output
from tabtrust.arrays import Flags
from tabtrust.data.linkage import Linkage
from tabtrust.data.people import repeated_ids, require_one_unit
from tabtrust.errors import InputError, require_column, verbatim
from tabtrust.evaluation.linked.database import files_of, require_no_database_options
from tabtrust.evaluation.linked.splitting import DatabaseSides, copied_cells
from tabtrust.files import DatabaseWriter, FilePath, Writer, Writers, check_outputs, paths_among
from tabtrust.io.frames import rows_where
from tabtrust.io.layout import LayoutOption
from tabtrust.io.linked import is_one_table, open_tables
from tabtrust.io.reading import open_table
from tabtrust.io.writing import table_writer
from tabtrust.options import Heading, Option, Range, kinds, public
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import Finding, Report, Table
from tabtrust.report.result import Result
from tabtrust.report.words import counted

_FEWEST_TO_JUDGE_RISK = 200
"""A shorter holdout gets a warning. The number is a rule of thumb."""


@dataclass(frozen=True, eq=False)
class _TableSides:
    """A table's `rows`, of which some are `held` out. `table` is the user's own, if in memory."""

    table: Any
    rows: Rows
    held: Flags
    delimiter: str

    def side(self, is_holdout: bool) -> Any:
        table = copied_cells(self.rows, False) if self.table is None else self.table
        return rows_where(table, self.held == is_holdout)

    def writers(self, train: FilePath, holdout: FilePath, may_replace: bool) -> Writers:
        train, holdout = table_output(train, may_replace), table_output(holdout, may_replace)
        check_outputs([train, holdout])
        return {train: self._writer(train, ~self.held), holdout: self._writer(holdout, self.held)}

    def sizes(self) -> dict[str, Any]:
        held = int(self.held.sum())
        return {"train_rows": self.held.size - held, "holdout_rows": held}

    def _writer(self, path: FilePath, side: Flags) -> Writer | DatabaseWriter:
        def batches(as_text: bool) -> Iterator[pl.DataFrame]:
            yield copied_cells(self.rows, as_text).filter(side)

        return table_writer(path, batches, self.delimiter, confidential=True)


@dataclass(frozen=True, eq=False, repr=False)
class Split(Result):
    """A table in two parts, each of the kind that came in, and polars for a path.

    The parts of a database are dicts of such tables, which carry its keys to the other jobs.

    Attributes:
        train: The rows to make the release from.
        holdout: The rows that are set aside.
        person: The column or the table whose people were each kept on one side, if any.
    """

    person: str | None
    _sides: _TableSides | DatabaseSides
    protected: tuple[Path, ...] = ()

    @cached_property
    def train(self) -> Any:
        """The rows to make the release from."""
        return self._sides.side(False)

    @cached_property
    def holdout(self) -> Any:
        """The rows that are set aside."""
        return self._sides.side(True)

    def write(
        self,
        train: FilePath,
        holdout: FilePath,
        *,
        report: FilePath | None = None,
        replace: bool = False,
    ) -> None:
        """Write both parts, with every cell as it was, to files that only their owner can read."""
        self.write_with(self._sides.writers(train, holdout, replace), report)

    def report(self) -> Report:
        sizes = self.to_dict()
        kept = counted(sizes["train_rows"], "row")
        by = "" if self.person is None else f", keeping each {self.person} on one side"
        if "tables" in sizes:
            kept, by = f"{kept} of {self.person}", ", each with the rows that refer to it"
        summary: list[Finding | Table] = [
            Finding(
                f"{kept} to make the release from, and {sizes['holdout_rows']:,} held out{by}. "
                "Both are real rows: keep them private."
            ),
            *(self._sides.notes() if isinstance(self._sides, DatabaseSides) else ()),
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
        return {**self._sides.sizes(), "person": self.person}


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
    person: options.PersonOrTable = None,
    public: options.Public = (),
    ignore: Annotated[
        Sequence[str],
        Option(
            "--ignore",
            kinds.COLUMNS,
            "A database's tables, or columns as TABLE.COL, to leave out of both parts.",
            Heading.COLUMNS,
        ),
    ] = (),
    schema: options.Keys = None,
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

    In a database, `person` is the table of people. Their rows in every table go with them, and
    the `public` tables go to both sides.

    Example:
        >>> parts = tabtrust.split(tabtrust.adult().head(1000), share=0.25)
        >>> len(parts.train) + len(parts.holdout)
        1000
    """
    require_one_unit(person, row_is_person)
    rng = np.random.default_rng(seed)
    if person is not None and not is_one_table(data, person):
        opened = open_tables(data, layout, schema=schema, keep_types=True)
        linkage = Linkage.of(opened.catalogue, person, (), public, ignore)
        sides = DatabaseSides.of(data, opened, linkage, lambda people: rng.random(people) < share)
        _require_both_sides(sides.held[person])
        return Split(person, sides, files_of(data, opened))
    if person is None and not is_one_table(data, None):
        raise InputError(
            "This is a whole database. Name its table of people with --person, or split one "
            "table, as in clinic.sqlite#visits."
        )
    require_no_database_options(public=public, ignore=ignore, schema=schema)
    source = open_table(data, layout, keep_types=True)
    if person is not None:
        require_column(person, source.names, "--person")
    rows = source.read()
    if person is None and not row_is_person:
        _require_no_repeated_id(rows)
    if person is None:
        held = rng.random(len(rows)) < share
    else:
        ranks = rows.map(person, lambda texts: texts.rank("dense").fill_null(0).to_numpy())
        held = (rng.random(len(rows) + 1) < share)[ranks.astype(np.int64)]
    _require_both_sides(held)
    paths = paths_among(data)
    table = None if paths else data.collect() if isinstance(data, pl.LazyFrame) else data
    return Split(person, _TableSides(table, rows, held, source.delimiter), paths)


def _require_both_sides(held: Flags) -> None:
    if held.all() or not held.any():
        raise InputError(
            "The table has too few people to split: one side came out empty. Give a longer "
            "table, or a --share nearer to 0.5."
        )


def _require_no_repeated_id(rows: Rows) -> None:
    """A person on both sides would be in the release, and would hide what it gives away."""
    for name, _ in repeated_ids(rows):
        raise InputError(
            f"The column {name!r} is named like an identifier, and its values repeat. Give "
            f"--person {verbatim(shlex.quote(name))} to keep each person on one side, or "
            "--row-is-person if no person has more than one row."
        )
