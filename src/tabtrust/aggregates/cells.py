"""A table's raw cells in parts, as small codes, and exact counts of any one column's texts."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts, Parts

Given = TypeVar("Given")
Made = TypeVar("Made")

_MAX_HELD_TEXTS, _MIN_HELD_TEXTS = 2**21, 2**13
"""The distinct texts whose counts stay in memory: of all columns, and the least for each one."""
_MAX_BUCKETS = 2**20
"""Of the hash counts that rule out rare texts. They take 8 MiB."""

_Recurrence = tuple[int, int, list[int]]
"""The number of texts, the number of rows, and the rows of the two commonest texts."""


class Coder(Protocol):
    """Gives each cell of the column `name` one of `size` codes, looking at that cell alone."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    def encode(self, texts: pl.Series) -> Ints: ...


Answers = Callable[[pl.Series], Sequence[Ints]]
"""Each text's answer to each of some questions, from that text alone. One past the last is none."""

Readers = Mapping[str, Callable[[pl.Series], Floats]]
"""For some columns, by name, what gives each text's number from that text alone."""


def quietly(work: Callable[[Given], Made], rows: Given) -> Made:
    """Apply `work` to private rows. A warning of an overflow would tell what one of them holds.

    numpy's setting holds for one thread, so call this where the work is done. `np.errstate` as a
    decorator would not pickle for Spark.
    """
    with np.errstate(all="ignore"):
        return work(rows)


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """How many rows hold each of some texts, which need not be distinct. Null is missing."""

    texts: pl.Series
    counts: Ints

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        both = pl.concat([self.texts, other.texts]), np.append(self.counts, other.counts)
        return ValueCounts(*both).merged()

    def __getitem__(self, chosen: Ints) -> "ValueCounts":
        return ValueCounts(self.texts.gather(chosen), self.counts[chosen])

    def merged(self) -> "ValueCounts":
        """With each text once."""
        frame = pl.DataFrame({"cell": self.texts, "count": self.counts.astype(np.int64)})
        sums = frame.group_by("cell").sum().filter(pl.col("count") > 0)
        return ValueCounts(sums["cell"], sums["count"].to_numpy())

    def places(self, buckets: int) -> Ints:
        """A bucket for each text, from that text alone."""
        return (self.texts.hash() % buckets).cast(pl.Int64).to_numpy()

    def thinned(self, one_in: int) -> "ValueCounts":
        """One text in so many, with all its rows."""
        return self if one_in == 1 else self[np.flatnonzero(self.places(one_in) == 0)]


@dataclass(frozen=True, eq=False)
class _Packed:
    """One column of one part. `places` gives each row's text."""

    values: ValueCounts
    places: Ints


class CodedCells:
    """Reads the table once. A column with few texts is then counted without another pass.

    Every function that it is given for the rows runs `quietly`.
    """

    def __init__(self, table: Parts[Rows], person: str | None = None, limit: int = 1):
        """A `person` keeps at most `limit` rows, the same ones wherever the parts are cut."""
        self._uncapped = table
        if person is not None:
            # Capping before the shuffle too keeps one very common id from filling a part.
            table = table.map(lambda rows: _packed(rows.at_most(limit, person))).shuffled(
                partial(_by_person, person),
                lambda shares: Rows.joined(map(_unpacked, shares)).at_most(limit, person),
            )
        self._parts = table.map(_packed).kept()
        self.rows, few = self._parts.fold(_part_counts, _merged)
        self._asked: tuple[str, int, ValueCounts] | None = None
        self._columns: dict[str, Parts[_Packed]] = {
            name: LocalParts.of(_Packed(values, np.zeros(0, np.uint8)))
            for name, values in few.items()
        }

    def people_beyond(self, person: str, limit: int) -> int:
        """How many people had more rows than the `limit`. It reads the table again."""
        ids = self._uncapped.map(lambda rows: rows.only([person]).at_most(limit + 1, person)).kept()
        return CodedCells(ids, person, limit + 1).rows - CodedCells(ids, person, limit).rows

    def histogram(self, coder: Coder, one_in: int = 1) -> Ints:
        """The rows with each code, among those that hold one text in so many."""

        def counts(values: ValueCounts) -> Ints:
            codes = quietly(coder.encode, values.texts)
            return np.bincount(codes, values.counts, coder.size).astype(np.int64)

        if one_in > 1:
            return counts(self.distinct(coder.name, one_in))
        return self._value_counts(coder.name).total(counts)

    def tallies(self, name: str, answers: Answers, sizes: Sequence[int], one_in: int = 1) -> Ints:
        """The rows that give each answer to each of some questions, end to end."""

        def counts(values: ValueCounts) -> Ints:
            tallies = (
                np.bincount(own, values.counts, size)[:size]
                for own, size in zip(quietly(answers, values.texts), sizes, strict=True)
            )
            return np.concatenate([*tallies]).astype(np.int64)

        if one_in > 1:
            return counts(self.distinct(name, one_in))
        return self._value_counts(name).total(counts)

    def distinct(self, name: str, one_in: int = 1) -> ValueCounts:
        """Each text once, or one text in so many."""
        # The votes on one column come one after another, and all ask the same texts.
        if self._asked is None or self._asked[:2] != (name, one_in):
            texts = self._value_counts(name).total(lambda values: values.thinned(one_in).merged())
            self._asked = name, one_in, texts
        return self._asked[2]

    def recurrence(self, name: str, blanks: Sequence[str]) -> Ints:
        """The rows that are a text's first, that repeat one of the two commonest, and the rest.

        Missing cells and `blanks` are left out. One more row adds one to at most one of the three.
        """
        shares = self._column(name).shuffled(partial(_by_text, list(blanks)), _recurrence)
        texts, rows, commonest = shares.fold(lambda own: own, _joint_recurrence)
        leading = sum(commonest) - len(commonest)
        return np.array([texts, leading, rows - texts - leading], dtype=np.int64)

    def frequent(self, name: str, rarest: int) -> ValueCounts:
        """The missing cells, all texts in more than `rarest` rows, and perhaps a few others."""
        if not rarest:
            return self.distinct(name)
        parts, buckets = self._value_counts(name), min(2 * self.rows + 1, _MAX_BUCKETS)
        # No text has more rows than its bucket, and few buckets have so many.
        full = rarest < parts.total(
            lambda values: np.bincount(values.places(buckets), values.counts, buckets)
        )

        def likely(values: ValueCounts) -> ValueCounts:
            kept = full[values.places(buckets)] | values.texts.is_null().to_numpy()
            return values[np.flatnonzero(kept)].merged()

        return parts.total(likely)

    def coded(self, coders: Sequence[Coder]) -> Parts[Codes]:
        """The rows as codes, shaped (coders, rows). They take one byte each where that will do."""
        narrow = np.min_scalar_type(max((each.size for each in coders), default=1) - 1)

        def codes(part: Mapping[str, _Packed]) -> Codes:
            def column(coder: Coder) -> Ints:
                own = part[coder.name]
                return quietly(coder.encode, own.values.texts).astype(narrow).take(own.places)

            return np.array(in_threads(column, coders))

        return self._parts.map(codes).kept()

    def sums(self, name: str, terms: Callable[[pl.Series], Ints]) -> Ints:
        """The sums over rows of some `terms` of a column's texts, shaped (terms, texts)."""
        parts = self._value_counts(name)
        return parts.total(lambda values: quietly(terms, values.texts) @ values.counts)

    def numbers(self, readers: Readers, one_in: int = 1) -> Parts[dict[str, Floats]]:
        """Those columns of one row in so many. A row's own texts decide whether it is one."""
        return self._parts.map(partial(_numbers, readers, one_in))

    def coded_with_numbers(
        self, coders: Sequence[Coder], readers: Readers
    ) -> Parts[tuple[list[Ints], dict[str, Floats]]]:
        """Each row's codes and numbers. A column may give both."""

        def read(part: Mapping[str, _Packed]) -> tuple[list[Ints], dict[str, Floats]]:
            columns = ((each, part[each.name]) for each in coders)
            codes = [quietly(each.encode, own.values.texts)[own.places] for each, own in columns]
            return codes, _numbers(readers, 1, part)

        return self._parts.map(read)

    def beside(
        self, name: str, readers: Readers, make: Callable[[dict[str, Floats]], Floats]
    ) -> "CodedCells":
        """With one more column, which `make` works out from each row's numbers alone."""

        def extended(part: Mapping[str, _Packed]) -> Mapping[str, _Packed]:
            made = pl.Series(name, quietly(make, _numbers(readers, 1, part)), nan_to_null=True)
            return {**part, **_packed(Rows(made.to_frame()))}

        wider = copy.copy(self)
        wider._parts, wider._columns = self._parts.map(extended), dict(self._columns)
        wider._columns[name] = wider._parts.map(lambda part: part[name]).kept()
        return wider

    def _column(self, name: str) -> Parts[_Packed]:
        if name not in self._columns:
            self._columns[name] = self._parts.pick(name)
        return self._columns[name]

    def _value_counts(self, name: str) -> Parts[ValueCounts]:
        return self._column(name).map(lambda column: column.values)


def _packed(rows: Rows) -> Mapping[str, _Packed]:
    def column(name: str) -> _Packed:
        texts, places, counts = rows.factorised(name)
        return _Packed(ValueCounts(texts, counts), places.astype(np.min_scalar_type(len(texts))))

    return dict(zip(rows.names, in_threads(column, rows.names), strict=True))


def _numbers(readers: Readers, one_in: int, part: Mapping[str, _Packed]) -> dict[str, Floats]:
    columns = {name: part[name] for name in readers}
    if one_in == 1:
        return {
            name: quietly(readers[name], own.values.texts)[own.places]
            for name, own in columns.items()
        }
    hashes = (
        each.values.texts.hash(seed).to_numpy().take(each.places)
        for seed, each in enumerate(columns.values())
    )
    kept = np.flatnonzero((sum(hashes) >> np.uint64(16)) % np.uint64(one_in) == 0)

    def read(name: str) -> Floats:
        used, places = np.unique(columns[name].places[kept], return_inverse=True)
        return quietly(readers[name], columns[name].values.texts.gather(used))[places]

    return {name: read(name) for name in readers}


def _unpacked(part: Mapping[str, _Packed]) -> Rows:
    return Rows(
        pl.DataFrame({name: each.values.texts.gather(each.places) for name, each in part.items()})
    )


def _by_person(
    person: str, part: Mapping[str, _Packed], shares: int
) -> list[Mapping[str, _Packed]]:
    if shares == 1:
        return [part]
    rows = _unpacked(part)
    targets = part[person].values.places(shares).take(part[person].places)
    return [_packed(rows.take(np.flatnonzero(targets == at))) for at in range(shares)]


def _by_text(blanks: list[str], column: _Packed, shares: int) -> list[tuple[Ints, Ints]]:
    """Texts travel as their 64-bit hashes, which are far quicker to move and to sort."""
    texts, counts = column.values.texts, column.values.counts
    kept = ~texts.is_in(blanks).fill_null(True).to_numpy() & (counts > 0)
    hashes, counts = texts.hash().to_numpy()[kept], counts[kept]
    targets = hashes % shares
    return [(hashes[own], counts[own]) for own in (targets == at for at in range(shares))]


def _recurrence(shares: list[tuple[Ints, Ints]]) -> _Recurrence:
    hashes, counts = map(np.concatenate, zip(*shares, strict=True))
    # Most ids are seen once, and sorting them without their counts is several times quicker.
    texts, totals = np.unique(hashes, return_counts=True)
    several = counts > 1
    np.add.at(totals, texts.searchsorted(hashes[several]), counts[several] - 1)
    return totals.size, int(totals.sum()), np.sort(totals)[-2:].tolist()


def _joint_recurrence(first: _Recurrence, second: _Recurrence) -> _Recurrence:
    return first[0] + second[0], first[1] + second[1], sorted(first[2] + second[2])[-2:]


def _part_counts(part: Mapping[str, _Packed]) -> tuple[int, dict[str, ValueCounts]]:
    rows = len(next(iter(part.values())).places)
    return rows, {name: each.values for name, each in part.items()}


def _merged(
    first: tuple[int, dict[str, ValueCounts]], second: tuple[int, dict[str, ValueCounts]]
) -> tuple[int, dict[str, ValueCounts]]:
    """A column with too many texts drops out."""
    most = max(_MAX_HELD_TEXTS // max(len(first[1]), len(second[1]), 1), _MIN_HELD_TEXTS)
    sums = {name: first[1][name] + second[1][name] for name in first[1].keys() & second[1].keys()}
    return first[0] + second[0], {
        name: each for name, each in sums.items() if len(each.texts) <= most
    }
