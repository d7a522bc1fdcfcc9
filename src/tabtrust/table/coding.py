"""Numbering a column's real values, the same way in several tables. This is not private."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.table.drafting import exact_notation, present
from tabtrust.table.forms import MISSING_WORDS
from tabtrust.table.notation import Dates, Notation, Numbers
from tabtrust.table.rows import Rows


@dataclass(frozen=True, eq=False)
class Coded:
    """The values are, in order: the `numbers`, ascending; the `labels`; and "missing".

    `ids[table][row]` is a row's value. Dates are numbers: days since 1970.
    """

    name: str
    numbers: Floats
    labels: pl.Series
    ids: tuple[Ints, ...]
    dates: bool = False

    @classmethod
    def of(cls, name: str, tables: Sequence[Rows]) -> "Coded":
        """The first table decides whether the column holds numbers, dates or text."""
        first = _Spelling.of(tables[0], name)
        spellings = [first, *(first.follower(rows) for rows in tables[1:])]
        numbers = np.unique(np.concatenate([each.numbers for each in spellings]))
        numbers = numbers[~np.isnan(numbers)]
        labels = pl.concat([each.labels for each in spellings]).drop_nulls().unique().sort()
        ids = tuple(each.ids(numbers, labels) for each in spellings)
        return cls(name, numbers, labels, ids, isinstance(first.notation, Dates))

    @property
    def missing(self) -> int:
        """The id of a missing value."""
        return len(self.numbers) + len(self.labels)

    @property
    def size(self) -> int:
        """The number of ids."""
        return self.missing + 1

    @cached_property
    def counts(self) -> Ints:
        """The rows with each value, shaped (tables, ids)."""
        return np.array([np.bincount(ids, minlength=self.size) for ids in self.ids])

    def cells(self, counts: Ints, ranges: int, labels: int) -> Ints:
        """For each id, one of at most `ranges` + `labels` + 2 cells, numbered without gaps.

        Numbers are cut at the quantiles of `counts`, each of which ends its range, unless there
        are so few that each keeps a cell. The commonest labels keep one, and the rest share one.
        """
        held = np.flatnonzero(counts[: len(self.numbers)])
        if len(held) > ranges:
            cumulative = counts[held].cumsum()
            held = held[
                np.searchsorted(cumulative * ranges, cumulative[-1] * np.arange(1, ranges + 1))
            ]
        of_numbers = np.searchsorted(held[:-1], np.arange(len(self.numbers)))
        named = counts[len(self.numbers) : -1]
        ranks = np.argsort(np.argsort(-named, kind="stable"))
        of_labels = ranges + ranks.clip(max=labels)
        cells = np.concatenate([of_numbers, of_labels, [ranges + labels + 1]])
        return np.unique(cells, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class _Spelling:
    """How one table writes a column. Each of its `texts` is a number, a label or neither.

    A column that is stored as numbers has no texts, and a number for each row.
    """

    rows: Rows
    name: str
    notation: Notation | None
    texts: pl.Series | None
    numbers: Floats
    labels: pl.Series

    @classmethod
    def of(cls, rows: Rows, name: str) -> "_Spelling":
        if _holds_amounts(rows.frame[name]):
            numbers = rows.frame[name].cast(pl.Float64).to_numpy()
            numbers = np.where(np.isfinite(numbers), numbers + 0.0, np.nan)
            return cls(rows, name, Numbers(), None, numbers, pl.Series("cell", [], pl.String))
        return cls._read(rows, name, exact_notation(*present(rows, name)))

    def follower(self, rows: Rows) -> "_Spelling":
        """Another table's column as the same kind of thing, however that table spells it."""
        if self.notation is None:
            return self._recased(self._read(rows, self.name, None))
        own = self.of(rows, self.name)
        if isinstance(self.notation, Numbers) and isinstance(own.notation, Numbers):
            return own
        notations: list[Notation] = [self.notation]
        if isinstance(self.notation, Dates) and isinstance(own.notation, Dates):
            notations.insert(0, replace(own.notation, clock=self.notation.clock))
        readings = [self._read(rows, self.name, notation) for notation in notations]
        return min(readings, key=lambda reading: reading.labels.count())

    def ids(self, numbers: Floats, labels: pl.Series) -> Ints:
        missing = len(numbers) + len(labels)
        ids = np.where(np.isnan(self.numbers), missing, np.searchsorted(numbers, self.numbers))
        if self.texts is None:
            return ids.astype(np.int32)
        named = self.labels.is_not_null().to_numpy()
        ids[named] = len(numbers) + labels.search_sorted(self.labels.drop_nulls()).to_numpy()
        known, lookup = self.texts, np.append(ids, missing).astype(np.int32)

        def look_up(texts: pl.Series) -> Ints:
            places = known.search_sorted(texts.fill_null("")).to_numpy()
            return lookup[np.where(texts.is_null().to_numpy(), -1, places.astype(np.int64))]

        return self.rows.map(self.name, look_up)

    @classmethod
    def _read(cls, rows: Rows, name: str, notation: Notation | None) -> "_Spelling":
        texts, _ = present(rows, name)
        if notation is None:
            return cls(rows, name, None, texts, np.full(len(texts), np.nan), texts)
        numbers = notation.parse(texts) / getattr(notation, "per_day", 1)
        unread = pl.Series(np.isnan(numbers)) & ~texts.is_in(MISSING_WORDS)
        return cls(rows, name, notation, texts, numbers, texts.set(~unread, None))

    def _recased(self, other: "_Spelling") -> "_Spelling":
        """A label that is new but for its case is the old one: True and true, or SMITH."""
        known = other.labels.is_in(self.labels.implode())
        if known.all():
            return other
        old = pl.DataFrame({"folded": self.labels.str.to_lowercase(), "label": self.labels})
        old = old.unique("folded", keep="first")
        matched = other.labels.str.to_lowercase().replace_strict(
            old["folded"], old["label"], default=None, return_dtype=pl.String
        )
        return replace(other, labels=other.labels.zip_with(known | matched.is_null(), matched))


def _holds_amounts(cells: pl.Series) -> bool:
    """Whether stored numbers need no reading. As text, 20240131 is a date, and 16 digits a code."""
    if not (cells.dtype.is_integer() or cells.dtype == pl.Float64) or not cells.count():
        return False
    sizes = cells.cast(pl.Float64).fill_nan(None).abs()
    return not (sizes >= 1e15).any() and bool(
        sizes.is_between(19e6, 21e6).sum() < sizes.count() / 2
    )
