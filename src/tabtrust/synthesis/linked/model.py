"""A fitted synthesizer of linked tables, and its model file. Nothing in it is private."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.aggregates.domain import Domain
from tabtrust.data.column import Column
from tabtrust.data.linkage import Linkage, LinkedTable
from tabtrust.errors import InputError
from tabtrust.files import FilePath, Writer, paths_among, write_together
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.model import Factor
from tabtrust.io.archive import Arrays, kind_of, read_archive, write_archive
from tabtrust.io.catalogue import Catalogue, ForeignKey
from tabtrust.io.frames import Library
from tabtrust.privacy.receipt import Receipt
from tabtrust.report.words import listed
from tabtrust.synthesis.linked.frames import frames_of
from tabtrust.synthesis.linked.history import (
    History,
    HistoryLaw,
    HistoryLawKind,
    Inherited,
    TableModel,
)
from tabtrust.synthesis.linked.population import PopulationSampler
from tabtrust.synthesis.linked.shape import Numbering, TableShape
from tabtrust.synthesis.linked.timeline import CYCLES
from tabtrust.synthesis.model import MAX_ROWS, SyntheticModel, stored_marginal, stored_pieces
from tabtrust.synthesis.record import RunRecord

KIND = "linked synthesizer"


@dataclass(frozen=True, eq=False, repr=False)
class LinkedModel:
    """A model of people with all their rows, from which any number of people can be drawn.

    Attributes:
        linkage: The tables, their keys, and which is whose parent.
        tables: The model of each private table, by name.
        public: The tables that are copied as they are.
        constants: The columns of one table of histories that never change within a person.
        receipt: The one guarantee, for a person and all their rows.
        record: When and why it was fitted.
        is_one_table: Whether one table of histories came in, and not a database.
        formats: The file of each table, if a Data Package came in.
        library: The kind of table that came in.
        people: Their noisy number in the real data.
        written: The private tables that a release has.
    """

    linkage: Linkage
    tables: Mapping[str, TableModel]
    public: Mapping[str, pl.DataFrame]
    constants: tuple[HistoryLaw, ...]
    receipt: Receipt
    record: RunRecord
    is_one_table: bool
    formats: Mapping[str, str]
    library: Library = "polars"

    @property
    def people(self) -> int:
        """Their noisy number in the real data."""
        return self.tables[self.linkage.person].own.rows

    @property
    def written(self) -> list[str]:
        """The private tables that a release has."""
        return [*self.tables][self.is_one_table :]

    def __repr__(self) -> str:
        return f"<LinkedModel: {', '.join(self.written)}, about {self.people:,} people>"

    def person_column(self, given: str) -> str:
        """The column that a condition on people names, as COL or in a database as TABLE.COL."""
        person, people = self.linkage.person, self.tables[self.linkage.person]
        for name in (given, given.removeprefix(f"{person}.")):
            if any(column.name == name for column in people.own.columns):
                return name
        keys = {key.name for key in people.own.keys}
        names = [repr(each.name) for each in people.own.columns if each.name not in keys]
        raise InputError(
            f"--where picks people, and {given!r} is no column that has one value for each. Name "
            f"{listed(names, 30, 'or')}, or filter the rows afterwards."
        )

    def save(self, path: FilePath) -> None:
        """Write the model file. It is covered by the same guarantee as the rows."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        tables, arrays = [], dict[str, Any]()
        for at, (name, table) in enumerate(self.tables.items()):
            own, numbers = table.own.stored()
            history, more = _stored_history(table.history) if table.history else (None, {})
            shape = {
                **vars(table.shape),
                "numbering": table.shape.numbering and asdict(table.shape.numbering),
            }
            shape["order"] = table.shape.order and table.shape.order.to_json()
            links = asdict(self.linkage.tables[name])
            tables.append({"links": links, "shape": shape, "own": own, "history": history})
            arrays |= {f"{at} {key}": each for key, each in {**numbers, **more}.items()}
        for at, frame in enumerate(self.public.values()):
            frame.write_parquet(buffer := io.BytesIO())
            arrays[f"public {at}"] = np.frombuffer(buffer.getvalue(), np.uint8)
        content = {
            "catalogue": self.linkage.catalogue.to_json(),
            "public": [*self.public],
            "tables": tables,
            "constants": [*map(asdict, self.constants)],
            "receipt": self.receipt.to_dict(),
            "record": asdict(self.record),
            "is_one_table": self.is_one_table,
            "formats": {**self.formats},
        }
        return lambda path: write_archive(path, KIND, content, arrays)


def load_linked(path: FilePath) -> LinkedModel:
    """Read a file written by `synth --model` or `LinkedModel.save`."""
    return read_archive(path, KIND, _build)


def linked_in(model: Any) -> LinkedModel | None:
    """From a file, a release or the model itself, unless that is of another kind."""
    if paths_among(model):
        return load_linked(model) if kind_of(model) == KIND else None
    own = getattr(model, "model", model)
    return own if isinstance(own, LinkedModel) else None


def _stored_history(history: History) -> tuple[dict[str, Any], Arrays]:
    content = {
        "inherited": [
            [each.table, each.column, [own.tolist() for own in each.levels]]
            for each in history.inherited
        ],
        "gap": history.gap and history.gap.to_json(),
        "gap_counts": history.gap_counts.tolist(),
        "gap_levels": [each.tolist() for each in history.gap_levels],
        "laws": [*map(asdict, history.laws)],
        "repeats": {**history.repeats},
        "unique": history.unique,
        "hours": history.hours,
        "weekdays": history.weekdays,
        "drawn": history.drawn,
        "factors": [each.marginal for each in history.factors],
        "measurements": [
            [each.marginal, float(each.sigmas.max())] for each in history.measurements
        ],
    }
    weights, counts = (
        [each.weights for each in history.factors],
        [each.counts for each in history.measurements],
    )
    arrays = {"history weights": weights, "history counts": counts}
    return content, {key: np.concatenate([np.zeros(0), *each]) for key, each in arrays.items()}


def _build(content: Mapping[str, Any], arrays: Arrays) -> LinkedModel:
    links, tables = dict[str, LinkedTable](), dict[str, TableModel]()
    for at, stored in enumerate(content["tables"]):
        own = {
            key.removeprefix(f"{at} "): each
            for key, each in arrays.items()
            if key.startswith(f"{at} ")
        }
        shape = _shape(stored["shape"])
        links[shape.name] = _links(stored["links"])
        tables[shape.name] = TableModel(shape, SyntheticModel.from_stored(stored["own"], own))
        counts = (tables[shape.name].position[each] for each in shape.counts.values())
        if any((tables[shape.name].own.columns[each].high > MAX_ROWS).any() for each in counts):
            raise ValueError("not a number of rows")
        if at:
            tables[shape.name] = _with_history(tables, shape.name, stored["history"], own)
    record, public = RunRecord.from_json(content["record"]), tuple(content["public"])
    linkage = Linkage(Catalogue.from_json(content["catalogue"]), links, public, record.ignored)
    try:
        frames = {
            name: pl.read_parquet(arrays[f"public {at}"].tobytes())
            for at, name in enumerate(public)
        }
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise ValueError("not a public table") from None
    _check_links(linkage, bool(content["is_one_table"]))
    # Making no rows looks up every name that making any would.
    nobody = PopulationSampler(linkage, tables).draw(0, np.random.default_rng(0))
    frames_of(linkage, tables, frames, nobody, dict.fromkeys(tables, 0), as_text=False)
    return LinkedModel(
        linkage,
        tables,
        frames,
        tuple(map(_law, content["constants"])),
        Receipt.from_dict(content["receipt"]),
        record,
        bool(content["is_one_table"]),
        dict(content["formats"]),
    )


def _check_links(linkage: Linkage, is_one_table: bool) -> None:
    """The tables and their keys are stored twice: in the catalogue, and as a tree."""
    tables, parents = linkage.catalogue.tables, [each.parent for each in linkage.tables.values()]
    if [*tables][len(linkage.public) :] != [*linkage.tables] or tables.keys() != {
        *linkage.public,
        *linkage.tables,
    }:
        raise ValueError("not the catalogue's tables")
    if len(parents) < 2 or parents[0] or (is_one_table and len(tables) > 2):
        raise ValueError("not a tree")
    for name, each in linkage.tables.items():
        keys = {each.parent, *each.references, *each.lookups} - {None}
        if each.name != name or keys != {*tables[name].foreign_keys}:
            raise ValueError("not the catalogue's keys")


def _shape(fields: Mapping[str, Any]) -> TableShape:
    return TableShape(
        fields["name"],
        tuple(fields["stored"]),
        dict(fields["counts"]),
        dict(fields["starts"]),
        tuple(fields["hoisted"]),
        {name: tuple(key) for name, key in fields["lookups"].items()},
        {name: tuple(key) for name, key in fields["flags"].items()},
        numbering=fields["numbering"] and Numbering(**fields["numbering"]),
        order=fields["order"] and Column.from_json(fields["order"]),
    )


def _links(fields: Mapping[str, Any]) -> LinkedTable:
    def key(own: Mapping[str, Any]) -> ForeignKey:
        return ForeignKey(
            tuple(own["columns"]), own["table"], tuple(own["targets"]), own["nullable"]
        )

    references, lookups = (tuple(map(key, fields[each])) for each in ("references", "lookups"))
    return LinkedTable(
        fields["name"],
        fields["parent"] and key(fields["parent"]),
        references,
        lookups,
        fields["order"],
    )


def _law(fields: Mapping[str, Any]) -> HistoryLaw:
    given: dict[str, Any] = {**fields, "kind": HistoryLawKind(fields["kind"])}
    return HistoryLaw(**given)


def _levels(cells: int, levels: Sequence[Sequence[int]]) -> tuple[Any, ...]:
    """Kernels index by these numbers, so a `Domain` checks them."""
    return tuple(Domain([cells], [[*map(np.array, levels)]]).groups[0][1:])


def _with_history(
    tables: Mapping[str, TableModel], name: str, fields: Mapping[str, Any], arrays: Arrays
) -> TableModel:
    gap, table = fields["gap"] and Column.from_json(fields["gap"]), tables[name]
    inherited = tuple(
        Inherited(above, column, _levels(tables[above].own.columns[column].size, levels))
        for above, column, levels in fields["inherited"]
    )
    gap_counts = np.array(fields["gap_counts"], dtype=np.float64)
    if gap and not (
        gap_counts.shape == (gap.size,) and gap_counts.min() >= 0 and gap_counts[: gap.ranges].any()
    ):
        raise ValueError("not the counts of gaps")
    hours, weekdays = (tuple(map(float, fields[each])) for each in ("hours", "weekdays"))
    if len(hours) not in (0, CYCLES["hour"]) or len(weekdays) not in (0, CYCLES["weekday"]):
        raise ValueError("not the hours and the weekdays")
    history = History(
        inherited,
        gap,
        gap_counts,
        _levels(gap.size, fields["gap_levels"]) if gap else (),
        tuple(map(_law, fields["laws"])),
        {column: float(chance) for column, chance in fields["repeats"].items()},
        tuple(map(tuple, fields["unique"])),
        tuple(fields["drawn"]),
        hours=hours,
        weekdays=weekdays,
    )
    context = replace(table, history=history).context(tables)
    domain, weights = context.domain, arrays["history weights"].astype(np.float64)
    if (
        sorted(fields["drawn"]) != sorted(context.drawn)
        or not (np.isfinite(weights) & (weights >= 0)).all()
    ):
        raise ValueError("not a history")
    scopes = [stored_marginal(domain, axes) for axes in fields["factors"]]
    factors = map(Factor, scopes, stored_pieces(weights, [*map(domain.cells, scopes)]))
    measured = [stored_marginal(domain, axes) for axes, _ in fields["measurements"]]
    counts = stored_pieces(
        arrays["history counts"].astype(np.float64), [*map(domain.cells, measured)]
    )
    sigmas = [
        np.full(own.size, float(sigma))
        for own, (_, sigma) in zip(counts, fields["measurements"], strict=True)
    ]
    measurements = tuple(map(Measurement, measured, counts, sigmas))
    return replace(table, history=replace(history, factors=(*factors,), measurements=measurements))
