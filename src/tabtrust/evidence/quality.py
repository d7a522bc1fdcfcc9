"""How complete the data is, and how well each group is represented in it (AI Act, Article 10)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, sums_by
from tabtrust.errors import InputError, did_you_mean
from tabtrust.fairness import grouping
from tabtrust.fairness.outcomes import Weights
from tabtrust.kernels import in_threads
from tabtrust.table.bands import Bands, Groups
from tabtrust.table.coding import Coded
from tabtrust.table.forms import MISSING_WORDS
from tabtrust.table.rows import Rows

if TYPE_CHECKING:
    from tabtrust.evidence.project import Data

_RANGES, _LABELS = 10, 20


@dataclass(frozen=True)
class ColumnQuality:
    """Counts are of people. `strays` have text among numbers or dates, and `placeholders` a text
    such as NA. `shift` is the share who would have to change for it to match the training rows.
    """

    name: str
    kind: str
    values: int
    missing: int
    strays: int
    placeholders: int
    shift: float | None
    missing_in_training: int | None


@dataclass(frozen=True)
class Presence:
    """One group. Its `share` is weighted, and `persons` is its `count` with each id taken once.

    In the other columns, `incomplete` people lack a value, and the share `blank` of cells do.
    """

    group: tuple[str, ...]
    count: int
    share: float
    incomplete: int
    blank: float
    in_training: int | None
    expected: float | None
    persons: int = 0


@dataclass(frozen=True)
class PresenceTable:
    """The groups of some columns."""

    columns: tuple[str, ...]
    rows: tuple[Presence, ...]


@dataclass(frozen=True)
class Quality:
    """`repeated` rows have an earlier one's id, or else all its cells. `seen` rows are likewise in
    the training table. Neither means anything for a table of counts.
    """

    people: int
    training: int | None
    repeated: int | None
    seen: int | None
    by_id: bool
    columns: tuple[ColumnQuality, ...]
    tables: tuple[PresenceTable, ...]

    @classmethod
    def of(cls, data: "Data", rows: Rows, training: Rows | None) -> "Quality":
        """Of the columns that the project uses."""
        weights = Weights.read(rows, data.count, data.weight)
        if (people := round(weights.people.sum())) < data.min_cell:
            raise InputError(
                f"{data.file.name} has fewer than {data.min_cell} people, so nothing could be "
                "shown. Give a longer table, or set --min-cell to 1."
            )
        learnt = None
        if training is not None:
            count = data.count if data.count in training.names else None
            learnt = Weights.read(training, count, None).people

        def coded(name: str) -> Coded:
            return Coded.of(
                name, [rows, training] if training and name in training.names else [rows]
            )

        columns = {each.name: each for each in in_threads(coded, rows.names)}
        named = {*data.groups, *data.roles.values()}
        used = [
            each
            for name, each in columns.items()
            if name in named
            or (name not in data.ignore and (data.features is None or name in data.features))
        ]
        others = [each for each in used if each.name not in data.groups]
        lacks = np.zeros(len(rows))
        for each in others:
            lacks += (each.ids[0] == each.missing) / len(others)
        identity = [columns[data.id]] if data.id else list(columns.values())
        repeated, seen = (None, None) if data.count else _repeats(identity, data.id is not None)
        return cls(
            people,
            None if learnt is None else round(learnt.sum()),
            repeated,
            seen,
            data.id is not None,
            tuple(_column(each, weights.people, learnt, each.name == data.id) for each in used),
            _presence(
                data,
                [columns[name] for name in dict.fromkeys(data.groups)],
                weights,
                lacks,
                learnt,
                identity[0] if data.id and repeated else None,
            ),
        )


def _column(column: Coded, people: Floats, learnt: Floats | None, is_id: bool) -> ColumnQuality:
    own, numbers = grouping.people_with(column, people), len(column.numbers)
    labelled, shift, gaps = own[numbers:-1], None, None
    if learnt is not None and len(column.ids) > 1:
        theirs = sums_by(column.ids[1], learnt, column.size)
        cells = column.cells(column.counts.sum(axis=0), _RANGES, _LABELS)
        apart = sums_by(cells, own / own.sum() - theirs / max(theirs.sum(), 1))
        shift, gaps = None if is_id else float(abs(apart).sum() / 2), round(theirs[-1])
    return ColumnQuality(
        column.name,
        "dates" if column.dates else "numbers" if numbers else "text",
        int(np.count_nonzero(own[:-1])),
        round(own[-1]),
        round(labelled.sum()) if numbers else 0,
        round(labelled[column.labels.is_in(MISSING_WORDS).to_numpy()].sum()),
        shift,
        gaps,
    )


def _repeats(columns: Sequence[Coded], by_id: bool) -> tuple[int, int | None]:
    """The rows that repeat an earlier one, and those that the training table has too."""
    own = pl.DataFrame({each.name: each.ids[0] for each in columns})
    own = own.filter(pl.first() != columns[0].missing) if by_id else own
    theirs = pl.DataFrame({each.name: each.ids[1] for each in columns if len(each.ids) > 1})
    seen = own.join(theirs, on=theirs.columns, how="semi").height if theirs.width else None
    return own.height - own.n_unique(), seen


def _presence(
    data: "Data",
    columns: Sequence[Coded],
    weights: Weights,
    lacks: Floats,
    learnt: Floats | None,
    ids: Coded | None,
) -> tuple[PresenceTable, ...]:
    """Each column alone, and then all together. A group that only trained the system is listed."""
    bands = grouping.named_bands(columns, weights.people, data.cut)
    tables = []
    for chosen in [[each] for each in bands] + [bands] * (len(bands) > 1):
        trained = learnt is not None and all(len(each.column.ids) > 1 for each in chosen)
        groups = Groups.of([each if trained else each.over(each.column.ids[:1]) for each in chosen])
        own, size = groups.rows[0], len(groups)
        counts, totals, incomplete, blanks = (
            sums_by(own, each, size)
            for each in (
                weights.people,
                weights.total,
                weights.people * (lacks > 0),
                weights.people * lacks,
            )
        )
        theirs = sums_by(groups.rows[1], learnt, size) if trained and learnt is not None else None
        persons = counts
        if ids is not None:
            is_first = pl.Series(own.astype(np.int64) * ids.size + ids.ids[0]).is_first_distinct()
            persons = sums_by(own, 1.0 * (is_first.to_numpy() | (ids.ids[0] == ids.missing)), size)
        expected = _expected(chosen[0], data.population) if len(chosen) == 1 else {}
        rows = [
            Presence(
                group,
                round(counts[at]),
                float(totals[at] / (totals.sum() or 1)),
                round(incomplete[at]),
                float(blanks[at] / (counts[at] or 1)),
                None if theirs is None else round(theirs[at]),
                expected.pop(group[0], None),
                round(persons[at]),
            )
            for at, group in enumerate(groups.values)
        ]
        rows += [
            Presence((name,), 0, 0.0, 0, 0.0, 0 if trained else None, share)
            for name, share in expected.items()
        ]
        tables.append(PresenceTable(groups.columns, tuple(rows)))
    return tuple(tables)


def _expected(bands: Bands, population: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """A group may be absent from the data, but one that is nearly there has been mistyped."""
    shares = dict(population.get(name := bands.column.name, {}))
    unclaimed = [each for each in bands.names if each not in shares]
    for value in shares:
        if value not in bands.names and (advice := did_you_mean(value, unclaimed)):
            raise InputError(
                f"[data] population.{name} names {value!r}, which is no group. {advice}"
            )
    return shares
