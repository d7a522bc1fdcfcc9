"""The real table, the released one and any holdout, with their columns lined up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.binning import BinnedColumn, require_few_columns
from tabtrust.data.coding import Coded, numbers_in
from tabtrust.data.column import OTHER
from tabtrust.data.edges import round_edges
from tabtrust.data.fresh_keys import are_fresh_keys
from tabtrust.data.groups import given_cuts, require_one_spelling, with_missing
from tabtrust.data.labels import Weights
from tabtrust.data.people import cluster_size, head_shares, repeated_ids, resample_of_people
from tabtrust.errors import InputError, column_names, require_column
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED, ROLES, ComparedTable, Scope
from tabtrust.files import paths_among
from tabtrust.io.layout import Layout
from tabtrust.io.reading import digest_of_table, open_release, open_table
from tabtrust.io.sample import Sample
from tabtrust.io.source import Source, batch_rows
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import Rows
from tabtrust.parts import Parts
from tabtrust.report.words import listed

_MOST_BINS = 30
"""The most groups that one column gives."""
_HELD_CELLS, _FEWEST_SAMPLED = 2**24, 20_000
"""A table of more cells is sampled, to no fewer rows than the second figure."""


@dataclass(frozen=True, eq=False)
class Tables:
    """`columns` hold something in the release, and the `blank` ones nothing or fresh keys.

    `person` numbers the people of the real table and of the holdout together. If the columns hold
    a sample of a long table, all rows are in the `parts`. Any `weights` are those of the real
    and the released rows that are held. A release that has histories numbers its own people in
    `released_person`. `withheld` has the real columns that the release lacks.
    """

    columns: tuple[Coded, ...]
    blank: tuple[Coded, ...]
    person: Coded | None
    scope: Scope
    paths: tuple[Path, ...]
    parts: tuple[Parts[Rows], ...] = ()
    weights: tuple[Floats, ...] = ()
    released_person: Coded | None = None
    withheld: Rows | None = None

    @classmethod
    def open(
        cls,
        data: Sequence[Any],
        *,
        person: str | None,
        ignore: Sequence[str],
        smallest_cell: int,
        layout: Layout | None,
        may_sample: bool = False,
        weight: str | None = None,
        has_histories: bool = False,
    ) -> "Tables":
        """`data` is the real table, the released one and perhaps a holdout.

        The release `has_histories` in any case if a `person` has several rows in both tables.
        """
        sources = [open_table(each, layout, peek=True) for each in data[::HOLDOUT]]
        sources.insert(RELEASED, open_release(data[RELEASED], layout, sources[0].names))
        ignored = column_names(ignore, "--ignore")
        names, absent = shared_names([source.names for source in sources], ignored, person)
        if weight is not None:
            require_column(weight, sources[REAL].names, "--weight")
        tables, lengths = zip(*(_held(each, may_sample) for each in sources), strict=True)
        for role, rows in zip(ROLES, tables, strict=False):
            if not len(rows):
                raise InputError(f"The {role} table has no rows. Give one with rows.")
        released_person = None
        if person is not None and (has_histories or _repeats(person, tables[:HOLDOUT])):
            # A sample of rows would cut each history short.
            tables = tuple(
                rows if len(rows) == length else source.read()
                for rows, length, source in zip(tables, lengths, sources, strict=True)
            )
            released_person = _released_person(person, tables[RELEASED])
            names = [name for name in names if name != person]
        scope = Scope(
            tuple(map(described, ROLES, data, lengths, map(len, tables))),
            ignored=ignored,
            unchecked=tuple(name for name in ignored if name in sources[RELEASED].names),
            person=person,
            smallest_cell=smallest_cell,
            absent=absent,
            weight=weight,
            repeated_id=_repeated_id(tables[REAL], person, names),
        )
        found = cls.of(tables, names, scope)
        if not found.columns:
            raise InputError("Every column of the released table is empty. Check the file.")
        wanted = [name for name in (*found.scope.columns, weight) if name]
        return replace(
            found,
            person=None if person is None else Coded.of(person, tables[::HOLDOUT]),
            released_person=released_person,
            paths=paths_among(*data),
            parts=tuple(
                each.parts([name for name in wanted if name in each.names])
                for each in sources
                if scope.is_sampled
            ),
        )

    @classmethod
    def of(cls, tables: Sequence[Rows], names: Sequence[str], scope: Scope) -> "Tables":
        """Line up some columns of rows that are held, and enter them in the `scope`."""
        coded = in_threads(lambda name: Coded.of(name, tables, loose=RELEASED), names)
        keys = tuple(each.name for each in coded if _has_fresh_keys(each))
        blank = tuple(each for each in coded if _is_blank(each) or each.name in keys)
        columns = tuple(column for column in coded if column not in blank)
        weights = [] if scope.weight is None else _weights(tables, scope.weight)
        weighted = [each is not None for each in weights] + [False] * len(tables)
        scope = replace(
            scope,
            inputs=tuple(
                replace(each, weighted=weighted[at]) for at, each in enumerate(scope.inputs)
            ),
            columns=tuple(column.name for column in columns),
            blank=tuple(column.name for column in blank if column.name not in keys),
            keys=keys,
        )
        filled = (np.ones(len(tables[RELEASED])) if each is None else each for each in weights)
        withheld = tables[REAL].only(scope.absent) if scope.absent else None
        return cls(columns, blank, None, scope, (), (), tuple(filled), withheld=withheld)

    @cached_property
    def cluster_size(self) -> float:
        """The real rows of the average row's person, all of which may say the same."""
        return cluster_size(self.persons(REAL))

    @cached_property
    def resampled(self) -> Ints:
        """As many real rows as the release has, drawn again. Histories are drawn whole."""
        rng, length, persons = np.random.default_rng(0), self.rows(RELEASED), self.persons(REAL)
        if persons is None or self.released_person is None:
            return rng.integers(self.rows(REAL), size=length)
        return resample_of_people(persons, length, rng)

    def rows(self, table: int) -> int:
        """The rows that are held of one table."""
        return len((self.columns or self.blank)[0].ids[table])

    def persons(self, table: int) -> Ints | None:
        """Who each row of a table belongs to, if rows are not people."""
        if table == RELEASED:
            return None if self.released_person is None else self.released_person.ids[0]
        return None if self.person is None else self.person.ids[table // HOLDOUT]

    def column(self, name: str, asked_by: str) -> Coded:
        """A column that an option names."""
        scope = self.scope
        for names, why in (
            (scope.blank, "is empty in the released table"),
            (scope.absent, "the released table lacks"),
            (scope.keys, "holds fresh keys in the released table"),
            (scope.ignored, "is ignored"),
        ):
            if name in names:
                raise InputError(
                    f"{asked_by} names the column {name!r}, which {why}. Choose another."
                )
        return self.columns[require_column(name, self.scope.columns, asked_by)]

    def binned(self, column: Coded, most: int, cuts: Floats | None = None) -> BinnedColumn:
        """A column in bins whose names may be shown."""
        people = head_shares(column.ids[REAL], column.size, self.persons(REAL))
        smallest = self.scope.smallest_cell
        edges = round_edges(column, people, smallest, most) if cuts is None else cuts
        return BinnedColumn.of(column, people, smallest, edges=edges, labels=most)

    def groupings(
        self,
        names: Sequence[str],
        cuts: Mapping[str, Sequence[Any]] | None = None,
        recode: Callable[[Coded], Coded] = lambda column: column,
    ) -> list[list[BinnedColumn]]:
        """Each named column alone, then all of them together."""
        names = column_names(names, "--groups")
        require_few_columns(names)
        columns = [recode(self.column(name, "--groups")) for name in names]
        given = given_cuts(columns, cuts)
        binned = [self.binned(each, _MOST_BINS, given.get(each.name)) for each in columns]
        for each in columns:
            held = each.counts[REAL, len(each.numbers) : -1] >= self.scope.smallest_cell
            require_one_spelling(each.name, each.labels.filter(held))
        binned = [*map(with_missing, binned)]
        return [[each] for each in binned] + ([binned] if len(binned) > 1 else [])


def says_nothing(column: Coded) -> Flags:
    """The ids of "missing" and of the mark that `synth` puts in place of a rare value."""
    marks = (column.labels == OTHER).to_numpy()
    return np.concatenate([np.zeros(len(column.numbers), dtype=bool), marks, [True]])


def _is_blank(column: Coded) -> bool:
    said = column.counts[:, ~says_nothing(column)]
    return bool(said[REAL].any() and not said[RELEASED].any())


def released_weights(rows: Rows, name: str) -> Floats:
    """Synthesis may leave a weight empty, and then that row counts for nothing."""
    numbers = numbers_in(rows, name)[0]
    if len(numbers) < len(rows):
        return np.zeros(len(rows))
    return np.where((numbers > 0) & (numbers < 1e100), numbers, 0)


def _weights(tables: Sequence[Rows], name: str) -> list[Floats | None]:
    """Those of the real table, and those of the release if it has any."""
    read = Weights.read(tables[REAL], None, name)
    if not read.total.any():
        raise InputError(
            f"--weight names {name!r}, which is 0 in every row. Choose another column."
        )
    own = released_weights(tables[RELEASED], name) if name in tables[RELEASED].names else None
    return [read.total * read.unit, own if own is not None and own.any() else None]


def _has_fresh_keys(column: Coded) -> bool:
    """Whether `synth` took the column for an identifier, and numbered its rows instead."""

    def are_keys(table: int) -> bool:
        held, numbers = column.counts[table, :-1] > 0, len(column.numbers)
        return are_fresh_keys(column.numbers[held[:numbers]], column.labels.filter(held[numbers:]))

    return are_keys(RELEASED) and not are_keys(REAL)


def shared_names(
    headers: Sequence[Sequence[str]], ignored: Sequence[str], person: str | None
) -> tuple[list[str], tuple[str, ...]]:
    """The columns to compare, and those that the release lacks. It may have none of its own."""
    for name in ignored:
        require_column(name, [each for header in headers for each in header], "--ignore")
    if person is not None:
        for header in headers[::HOLDOUT]:
            require_column(person, header, "--person")
        if person not in headers[RELEASED]:
            ignored = [*ignored, person]
    real, *others = ([name for name in header if name not in ignored] for header in headers)
    absent = tuple(name for name in real if name not in others[0])
    if not others[0] or {*others[0]} - {*real}:
        absent = ()
    real, *others = ([name for name in each if name not in absent] for each in (real, *others))
    for role, names in zip(ROLES[1:], others, strict=False):
        only = {
            "real": [name for name in real if name not in names],
            role: [name for name in names if name not in real],
        }
        if differences := [
            f"only the {owner} table has {listed([*map(repr, own)], 12)}"
            for owner, own in only.items()
            if own
        ]:
            raise InputError(
                f"The tables' columns differ: {', and '.join(differences)}. Rename them to match, "
                "or leave them out with --ignore."
            )
    if not real:
        raise InputError("--ignore leaves no column to compare. Ignore fewer.")
    return real, absent


def _held(source: Source, may_sample: bool) -> tuple[Rows, int]:
    """All rows or a sample, and the length of the table."""
    if may_sample and not source.in_memory:
        size = max(batch_rows(len(source.names)), _FEWEST_SAMPLED)
        sample = source.parts().total(partial(Sample.of, size))
        if sample.is_whole or sample.length * len(source.names) > _HELD_CELLS:
            return sample.rows, sample.length
    rows = source.read()
    return rows, len(rows)


def _repeats(name: str, tables: Sequence[Rows]) -> bool:
    """Whether each table has several ids in this column, and one of them in several rows."""
    for rows in reversed(tables):
        if name not in rows.names:
            return False
        texts, counts = rows.distinct(name)
        counts = counts[(texts != OTHER).fill_null(False).to_numpy()]
        if len(counts) < 2 or counts.max() < 2:
            return False
    return True


def _repeated_id(real: Rows, person: str | None, names: Sequence[str]) -> str | None:
    if person is not None:
        return person if _repeats(person, [real]) else None
    return next((name for name, _ in repeated_ids(real.only(names))), None)


def _released_person(name: str, rows: Rows) -> Coded:
    """In a release with no ids, each row is another person."""
    if name in rows.names and rows.texts(name).count():
        return Coded.of(name, [rows])
    return Coded.of_numbers(name, [np.arange(len(rows))])


def described(
    role: str, data: Any, rows: int, held: int, needed: Sequence[str] = ()
) -> ComparedTable:
    """A table of so many `rows`, of which so many are `held`. `needed` is `open_table`'s."""
    sampled = held if held < rows else None
    for path in paths_among(data):
        return ComparedTable(role, rows, path.name, digest_of_table(data, needed), sampled)
    return ComparedTable(role, rows, sampled=sampled)
