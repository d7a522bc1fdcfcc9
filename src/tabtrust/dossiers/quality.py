"""How complete the data is, and how well each group is represented in it (AI Act, Article 10)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabtrust.aggregates.group_table import GroupTable
from tabtrust.aggregates.suppression import (
    Published,
    SmallCellSuppression,
    rescaled,
    step_for,
    to_step,
)
from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.binning import MISSING, BinnedColumn, Groups, quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.data.groups import group_bins, people_with, with_missing
from tabtrust.data.labels import Weights
from tabtrust.dossiers.sections import Data
from tabtrust.errors import InputError, did_you_mean
from tabtrust.kernels import in_threads
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.rows import Rows

_RANGES, _LABELS = 10, 20
"""The deciles of a number, and the commonest texts, on which a shift is measured."""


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
class GroupRepresentation:
    """One group, as a page may give it. Unless it is `shown`, it has few people or none.

    Its `share` is weighted, and each of its `count` rows is `persons_each` of a person with an id.
    If hidden people move that count, the true one is within the `bounds`. In the other columns,
    `incomplete` people lack a value, and the share `blank` of cells do. `in_training` is 0 where
    the training table has few or none.
    """

    group: tuple[str, ...]
    shown: bool
    count: int
    bounds: tuple[float, float] | None
    share: float = 0.0
    incomplete: int = 0
    blank: float = 0.0
    in_training: int | None = None
    expected: float | None = None
    persons_each: float = 1.0

    @property
    def approximate(self) -> bool:
        """Whether hidden people move its count."""
        return self.bounds is not None

    @property
    def persons(self) -> int:
        """The count, with each id taken once."""
        return round(self.count * self.persons_each)


RepresentationTable = GroupTable[GroupRepresentation]
"""It keeps a row for each group that is not `shown`, since thresholds bear on those too."""


@dataclass(frozen=True)
class Quality:
    """`repeated` rows have an earlier one's id, or else all its cells. `seen` rows are likewise in
    the training table. Neither means anything for a table of counts. The `finest` groups are of all
    their columns together.
    """

    people: int
    training: int | None
    repeated: int | None
    seen: int | None
    by_id: bool
    columns: tuple[ColumnQuality, ...]
    tables: tuple[RepresentationTable, ...]
    finest: Groups | None

    @classmethod
    def of(cls, data: Data, rows: Rows, training: Rows | None) -> "Quality":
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
        named = {*data.groups, *data.columns}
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
        tables, finest = _representation(
            data,
            [columns[name] for name in dict.fromkeys(data.groups)],
            weights,
            lacks,
            learnt,
            identity[0] if data.id and repeated else None,
        )
        gaps = (_column(each, weights.people, learnt, each.name == data.id) for each in used)
        return cls(
            people,
            None if learnt is None else round(learnt.sum()),
            repeated,
            seen,
            data.id is not None,
            tuple(_as_published(each, tables) for each in gaps),
            tables,
            finest,
        )


def _as_published(column: ColumnQuality, tables: Sequence[RepresentationTable]) -> ColumnQuality:
    """In a column of groups the missing are a group, whose exact count could give another away."""
    for table in tables:
        for row in table.rows:
            if table.columns == (column.name,) and row.group == (MISSING,):
                missing = (
                    row.count if row.shown else int(row.bounds is not None and row.bounds[0] > 0)
                )
                return replace(
                    column,
                    missing=missing,
                    placeholders=0,
                    missing_in_training=row.in_training or None,
                )
    return column


def _column(column: Coded, people: Floats, learnt: Floats | None, is_id: bool) -> ColumnQuality:
    own, numbers = people_with(column, people), len(column.numbers)
    labelled, shift, gaps = own[numbers:-1], None, None
    if learnt is not None and len(column.ids) > 1:
        theirs = sums_by(column.ids[1], learnt, column.size)
        cells = quantile_bins(column, column.counts.sum(axis=0), _RANGES, _LABELS)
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


def _representation(
    data: Data,
    columns: Sequence[Coded],
    weights: Weights,
    lacks: Floats,
    learnt: Floats | None,
    ids: Coded | None,
) -> tuple[tuple[RepresentationTable, ...], Groups | None]:
    """Each column alone, and then all together. A group that only trained the system is listed."""
    if not columns:
        return (), None
    binned = [*map(with_missing, group_bins(columns, weights.people, data.cut))]
    sets = [[each] for each in binned] + [binned] * (len(binned) > 1)
    learnt_on = [each for each in binned if len(each.column.ids) > 1 and learnt is not None]
    tested = _Published(binned, 0, weights.people, data.min_cell, ids)
    trained = (
        None if learnt is None or not learnt_on else _Published(learnt_on, 1, learnt, data.min_cell)
    )
    tables = []
    for chosen in sets:
        values, own, published = tested.of(chosen)
        sums = np.stack(
            [
                sums_by(own, each, len(values))
                for each in (
                    weights.people,
                    weights.total / (weights.total.sum() or 1),
                    weights.people * (lacks > 0),
                    weights.people * lacks,
                    weights.people if ids is None else _firsts(own, ids),
                )
            ],
            axis=1,
        )
        counts = published.counts[:, 0]
        figures = rescaled(sums, counts, 0).tolist()
        theirs = None
        if trained is not None and all(each in learnt_on for each in chosen):
            groups, _, found = trained.of(chosen)
            sizes = (found.counts[:, 0] * found.shown).round().astype(int).tolist()
            theirs = dict(zip(groups, sizes, strict=True))
        expected = _expected(chosen[0], data.population) if len(chosen) == 1 else {}
        few, rows = data.min_cell - 1, {}
        for at, group in enumerate(values):
            count, share, incomplete, blanks, persons = figures[at]
            if not published.shown[at] or sums[at, -1] < data.min_cell:
                rows[group] = GroupRepresentation(group, False, 0, (1, few))
                continue
            # An exact share of blanks would give the number who have an outcome.
            step = step_for(count, data.min_cell)
            blank = to_step(blanks / count, step) if few else blanks / count
            bounds = (
                (published.fewest[at], published.most[at]) if published.approximate[at] else None
            )
            rows[group] = GroupRepresentation(
                group,
                True,
                round(count),
                bounds,
                share,
                round(incomplete),
                blank,
                persons_each=persons / count,
            )
        for group in [*(theirs or ()), *((name,) for name in expected)]:
            rows.setdefault(
                group, GroupRepresentation(group, not few, 0, (0, few) if few else None)
            )
        listed = (
            replace(
                row,
                in_training=None if theirs is None else theirs.get(group, 0),
                expected=expected.get(group[0]),
            )
            for group, row in rows.items()
        )
        tables.append(GroupTable(tuple(each.column.name for each in chosen), tuple(listed)))
    return tuple(tables), tested.finest


class _Published:
    """The sizes of the groups of one of the tables, as a page may give them."""

    def __init__(
        self,
        binned: Sequence[BinnedColumn],
        table: int,
        people: Floats,
        min_cell: int,
        ids: Coded | None = None,
    ):
        self.finest = Groups.of([each.over([each.column.ids[table]]) for each in binned])
        self._counts = sums_by(self.finest.rows[0], people)[:, None]
        own = self.finest.rows[0]
        persons = None if ids is None else sums_by(own, _firsts(own, ids))
        self._suppression = SmallCellSuppression.of(self._counts, min_cell, people=persons)

    def of(
        self, chosen: Sequence[BinnedColumn]
    ) -> tuple[Sequence[tuple[str, ...]], Ints, Published]:
        """The groups of some of the columns, each row's group, and their sizes."""
        values, within = self.finest.coarser(chosen)
        return values, within[self.finest.rows[0]], self._suppression.publish(self._counts, within)


def _firsts(groups: Ints, ids: Coded) -> Floats:
    """1 for a person's first row in a group. Each row with no id is a person."""
    first = pl.Series(groups.astype(np.int64) * ids.size + ids.ids[0]).is_first_distinct()
    return np.asarray(first.to_numpy() | (ids.ids[0] == ids.missing), dtype=np.float64)


def _expected(
    binned: BinnedColumn, population: Mapping[str, Mapping[str, float]]
) -> dict[str, float]:
    """A group may be absent from the data, but one that is nearly there has been mistyped."""
    shares = dict(population.get(name := binned.column.name, {}))
    unclaimed = [each for each in binned.names if each not in shares]
    for value in shares:
        if value not in binned.names and (advice := did_you_mean(value, unclaimed)):
            raise InputError(
                f"[data] population.{name} names {value!r}, which is no group. {advice}"
            )
    return shares
