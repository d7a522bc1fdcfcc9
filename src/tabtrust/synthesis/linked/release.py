"""Synthetic people with all their rows: what `synth` and `sample` return for linked tables."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.addresses import Address, table_output
from tabtrust.cluster import Session, spread
from tabtrust.data.conditions import Condition
from tabtrust.errors import InputError
from tabtrust.files import FilePath, Writers, check_outputs
from tabtrust.io.catalogue import Catalogue
from tabtrust.io.frames import from_polars
from tabtrust.io.linked import check_tables_output, database_output, tables_writers
from tabtrust.io.spark import to_spark
from tabtrust.io.writing import table_writer
from tabtrust.parsing.rows import Rows
from tabtrust.parts import Parts
from tabtrust.privacy.ledger import Account, spare_ledgers
from tabtrust.privacy.receipt import receipt_path
from tabtrust.report.content import Progress, Report, silent
from tabtrust.report.result import Result
from tabtrust.report.words import listed
from tabtrust.synthesis.linked import wording
from tabtrust.synthesis.linked.drawn import Drawn
from tabtrust.synthesis.linked.frames import frames_of
from tabtrust.synthesis.linked.keys import kept_catalogue
from tabtrust.synthesis.linked.model import LinkedModel
from tabtrust.synthesis.linked.population import PopulationSampler

# Changing these changes the rows that a stored model gives for a seed.
_BATCH_CELLS = 2**22
"""The cells drawn at once, which bounds memory."""

_Batch = tuple[int, dict[str, Drawn]]


@dataclass(frozen=True, eq=False, repr=False)
class LinkedRelease(Result):
    """People drawn from a model. They are made when asked for, and are the same each time.

    Attributes:
        tables: The rows of a database by table, in the kind of table that came in.
        table: The rows, if one table of histories came in.
        rows: How many there are in all the private tables.
        lengths: The rows of each private table, by name.
        model: What they are drawn from. It holds the receipt.
        people: How many people there are.
        seed: What makes them the same each time.
        where: The conditions that the people meet.
        session: The Spark session that draws them, if any.
        account: The ledger after this release, if there is one.
    """

    model: LinkedModel
    people: int
    seed: int
    where: tuple[Condition, ...] = ()
    session: Session | None = None
    _: KW_ONLY
    account: Account | None = None
    protected: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return self.rows

    @property
    def rows(self) -> int:
        """How many there are in all the private tables."""
        return sum(self.lengths.values())

    @cached_property
    def lengths(self) -> dict[str, int]:
        """The length of each private table."""
        return {
            name: sum(each[name] for each in self._batch_lengths) for name in self.model.written
        }

    @cached_property
    def tables(self) -> dict[str, Any]:
        """By name, in the kind of table that came in (polars for files). Spark's are lazy."""
        model, names = self.model, [*self.model.public, *self.model.written]
        whole = {name: self._table(name) for name in names}
        return {name: whole[name] for name in model.linkage.catalogue.tables if name in whole}

    @property
    def table(self) -> Any:
        """The rows of one table of histories."""
        return self.tables[self._only]

    def batches(self, as_text: bool = False, table: str | None = None) -> Iterator[pl.DataFrame]:
        """The rows of a `table`, as one or more polars frames that each have whole people."""
        name = self._only if table is None else table
        if name not in (names := [*self.model.public, *self.model.written]):
            raise InputError(
                f"There is no table {name!r}. Take one of {listed([*map(repr, names)], 30, 'or')}."
            )
        if name in self.model.public:
            return iter([Rows(self.model.public[name]).stored(as_text)])
        return iter(self._frames(as_text).pick(name))

    def write(
        self,
        path: FilePath,
        *,
        model: FilePath | None = None,
        report: FilePath | None = None,
        progress: Progress = silent,
        replace: bool = False,
    ) -> None:
        """Stream the tables to `path`, with the receipt beside it. All appear, or none does."""
        fitted, (catalogue, unkept) = self.model, self._kept
        output = (table_output if fitted.is_one_table else database_output)(path, replace)
        check_outputs([output, receipt_path(output), model, report], self.protected)
        spare_ledgers([output, model, report])

        def watched(name: str, as_text: bool) -> Iterator[pl.DataFrame]:
            done = 0
            for batch in self.batches(as_text, name):
                yield batch
                done += batch.height
                progress(f"Writing {name}", done / max(self.lengths.get(name, done), 1))

        writers: Writers
        if fitted.is_one_table:
            delimiter = fitted.tables[self._only].own.delimiter
            writers = {output: table_writer(output, partial(watched, self._only), delimiter)}
        else:
            assert isinstance(output, Address)
            self._loosened[:] = unkept
            check_tables_output(output, catalogue, fitted.formats, self.protected)
            frames = {name: partial(watched, name) for name in catalogue.tables}
            writers = tables_writers(
                output, catalogue, frames, fitted.formats, loosened=self._loosened.append
            )
        writers = {**writers, receipt_path(output): self.report_writer(receipt_path(output))}
        self.write_with({**writers, **({Path(model): fitted.writer()} if model else {})}, report)

    def report(self) -> Report:
        return wording.receipt(
            self.model, self.people, self.lengths, self.where, self._loosened, self.account
        )

    def to_dict(self) -> dict[str, Any]:
        ledger = {"ledger": self.account.to_dict()} if self.account else {}
        return wording.facts(self.model, self.people, self.lengths) | {
            "warnings": self.report().warnings(),
            **ledger,
        }

    @cached_property
    def _sampler(self) -> PopulationSampler:
        return PopulationSampler(self.model.linkage, self.model.tables, self.where)

    @property
    def _only(self) -> str:
        if not self.model.is_one_table:
            raise InputError(
                f"There are several tables. Take one, as in .tables[{self.model.written[0]!r}]."
            )
        return self.model.written[0]

    @cached_property
    def _kept(self) -> tuple[Catalogue, list[str]]:
        tables = self.model.tables.items()
        fresh = {name: [key.name for key in table.own.keys] for name, table in tables}
        return kept_catalogue(self.model.linkage, fresh)

    @cached_property
    def _loosened(self) -> list[str]:
        return [*self._kept[1]]

    def _table(self, name: str) -> Any:
        if self.session is None:
            return from_polars(
                pl.concat(self.batches(table=name), rechunk=True), self.model.library
            )
        if name in self.model.public:
            return to_spark(spread([*self.batches(table=name)], self.session), self.session)
        return to_spark(self._frames(False).pick(name), self.session)

    @cached_property
    def _drawn(self) -> Parts[_Batch]:
        """Keys run on from batch to batch, so all are drawn before any is written."""
        batches = max(
            1, min(self.people, int(np.ceil(self.people * _cells_each(self.model) / _BATCH_CELLS)))
        )
        draw = partial(_draw, self._sampler, self.people, batches, self.seed)
        return spread(range(batches), self.session).map(draw).kept()

    @cached_property
    def _batch_lengths(self) -> list[dict[str, int]]:
        return [own for _, own in sorted(self._drawn.total(_lengths_of))]

    @cached_property
    def _spelt(self) -> dict[bool, Parts[Mapping[str, pl.DataFrame]]]:
        return {}

    def _frames(self, as_text: bool) -> Parts[Mapping[str, pl.DataFrame]]:
        if as_text not in self._spelt:
            self._spelt[as_text] = self._drawn.map(
                partial(_spell, self.model, self._batch_lengths, as_text)
            ).kept()
        return self._spelt[as_text]


def _cells_each(model: LinkedModel) -> float:
    """About how many a person has in all tables."""
    rows = {model.linkage.person: 1.0}
    for name, table in model.tables.items():
        for child, count in table.shape.counts.items():
            column, counts = (
                table.own.columns[table.position[count]],
                table.counts(table.position[count]),
            )
            rows[child] = rows[name] * float(column.high @ counts[: column.ranges] / counts.sum())
    return sum(rows[name] * len(table.position) for name, table in model.tables.items())


def _draw(sampler: PopulationSampler, people: int, batches: int, seed: int, number: int) -> _Batch:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[number]))
    first, last = (people * each // batches for each in (number, number + 1))
    return number, sampler.draw(last - first, rng, total=people)


def _lengths_of(batch: _Batch) -> list[tuple[int, dict[str, int]]]:
    return [(batch[0], {name: len(each) for name, each in batch[1].items()})]


def _spell(
    model: LinkedModel, lengths: list[dict[str, int]], as_text: bool, batch: _Batch
) -> Mapping[str, pl.DataFrame]:
    number, drawn = batch
    earlier = {name: sum(each[name] for each in lengths[:number]) for name in drawn}
    frames = frames_of(model.linkage, model.tables, model.public, drawn, earlier, as_text)
    return {name: frames[name] for name in model.written}
