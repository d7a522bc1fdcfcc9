"""Numbering a column's real values, the same way in several tables. This is not private."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.data.exact_types import exact_notation
from tabtrust.errors import InputError
from tabtrust.parsing.conventions import (
    Conventions,
    UnclearError,
    any_in_doubt,
    has_either_way,
    shown_by,
)
from tabtrust.parsing.forms import MISSING_WORDS, implied_by
from tabtrust.parsing.notation import Dates, Notation, Numbers
from tabtrust.parsing.rows import Rows

# Words keep their own ids beside numbers, so a column of "<5", 7.2 and 9.1 loses nothing.
# So this share of numbers, chosen by hand, is enough to read a column as numbers.
_ENOUGH_NUMBERS = 0.3


@dataclass(frozen=True, eq=False)
class Coded:
    """The values are, in order: the `numbers`, ascending; the `labels`; and "missing".

    `ids[table][row]` is a row's value. Dates are numbers: days since 1970.
    """

    name: str
    numbers: Floats
    labels: pl.Series
    ids: tuple[Ints, ...]
    notations: tuple[Notation | None, ...] = (None,)

    @classmethod
    def of(cls, name: str, tables: Sequence[Rows], loose: int | None = None) -> "Coded":
        """The first table decides whether the column holds numbers, dates or text.

        A label of the `loose` table that is new but for its case is taken for the old one.
        """
        first = _Spelling.of(tables[0], name)
        spellings = [first, *(first.follower(rows, name) for rows in tables[1:])]
        if loose is not None:
            others = [each.labels for at, each in enumerate(spellings) if at != loose]
            spellings[loose] = spellings[loose].recased(pl.concat(others).drop_nulls().sort())
        return cls._joined(name, spellings)

    @classmethod
    def declared(cls, name: str, rows: Rows, notation: Notation | None) -> "Coded":
        """One table's column, read in the given `notation`, or as text if there is none."""
        return cls._joined(name, [_Spelling.read(*rows.factorised(name)[:2], notation)])

    @classmethod
    def of_numbers(cls, name: str, tables: Sequence[Floats | Ints]) -> "Coded":
        """A column that was computed, such as a count. NaN is missing."""
        none = pl.Series("cell", [], pl.String)
        spellings = [_Spelling(Numbers(), each.astype(np.float64), none) for each in tables]
        return cls._joined(name, spellings)

    @classmethod
    def _joined(cls, name: str, spellings: Sequence["_Spelling"]) -> "Coded":
        numbers, ranks = _ranked(np.concatenate([each.numbers for each in spellings]))
        labels = pl.concat([each.labels for each in spellings])
        labels = labels.drop_nulls().unique().sort() if len(labels) else labels
        parts = np.split(ranks, np.cumsum([len(each.numbers) for each in spellings])[:-1])
        ids = tuple(
            each.ids(own, len(numbers), labels) for each, own in zip(spellings, parts, strict=True)
        )
        return cls(name, numbers, labels, ids, tuple(each.notation for each in spellings))

    @property
    def notation(self) -> Notation | None:
        """How the first table writes its numbers or dates."""
        return self.notations[0]

    @property
    def dates(self) -> bool:
        """Whether the numbers are days."""
        return isinstance(self.notation, Dates)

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

    def amounts(self, table: int) -> Floats:
        """Each row's number, or NaN if it has none."""
        return np.append(self.numbers, np.nan).take(self.ids[table], mode="clip")

    def find(self, rows: Rows, table: int = 0) -> tuple[Ints, Floats]:
        """For further rows of one of the tables: each one's id, or -1 if new, and any number."""
        texts, codes, _ = rows.factorised(self.name)
        own = _Spelling.read(texts, codes, self.notations[table]).recased(self.labels)
        places = pl.Series(self.numbers).search_sorted(pl.Series(own.numbers)).to_numpy()
        ids = np.where(np.append(self.numbers, np.nan)[places] == own.numbers, places, np.int64(-1))
        named = own.labels.cast(pl.Enum(self.labels), strict=False).to_physical().cast(pl.Int64)
        words = (named + len(self.numbers)).fill_null(-1).to_numpy()
        # Among plain numbers, infinity is missing.
        endless = ~own.labels.cast(pl.Float64, strict=False).is_finite().fill_null(True)
        absent = own.labels.is_null() | (endless & named.is_null() & (own.notation is not None))
        words = np.where(absent.to_numpy(), self.missing, words)
        return np.where(np.isnan(own.numbers), words, ids).take(codes), own.numbers.take(codes)

    def over(self, ids: Sequence[Ints]) -> "Coded":
        """The same values, in other tables."""
        return replace(self, ids=tuple(ids))

    def at_rows(self, rows: Ints) -> "Coded":
        """Some rows of the first table, in the order given."""
        return self.over([self.ids[0].take(rows)])


def numbers_in(rows: Rows, name: str) -> tuple[Floats, str | None]:
    """Each row's number, NaN where it is missing, and the commonest text that is neither."""
    if (numbers := plain_numbers(rows, name, any_size=True)) is not None:
        return numbers, None
    column = Coded.of(name, [rows])
    if column.dates:
        return np.zeros(0), "a date"
    values = np.append(column.numbers, np.full(len(column.labels) + 1, np.nan))
    strays = (
        column.counts[0, len(column.numbers) : -1] * ~column.labels.is_in(MISSING_WORDS).to_numpy()
    )
    stray = repr(column.labels[int(strays.argmax())]) if strays.any() else None
    return values[column.ids[0]], stray


@dataclass(frozen=True, eq=False)
class _Spelling:
    """How one table writes a column. Each of its `texts` is a number, a label or neither.

    `codes` gives each row's text. A column of plain numbers has none, and a number for each row.
    """

    notation: Notation | None
    numbers: Floats
    labels: pl.Series
    texts: pl.Series | None = None
    codes: Ints | None = None

    @classmethod
    def of(cls, rows: Rows, name: str) -> "_Spelling":
        if (numbers := plain_numbers(rows, name)) is not None:
            return cls(Numbers(), numbers, pl.Series("cell", [], pl.String))
        texts, codes, counts = rows.factorised(name)
        counts = counts[texts.is_not_null().to_numpy()]
        notation = exact_notation(
            texts.drop_nulls(), counts, _ENOUGH_NUMBERS, name=name, known=rows.conventions
        )
        return cls.read(texts, codes, notation)

    def follower(self, rows: Rows, name: str) -> "_Spelling":
        """Another table's column as the same kind of thing, however that table spells it."""
        if self.notation is None:
            return self.read(*rows.factorised(name)[:2], None)
        try:
            own = self.of(rows, name)
        except UnclearError:
            own = self.of(
                replace(rows, conventions=rows.conventions.completed(implied_by(self.notation))),
                name,
            )
        if isinstance(self.notation, Numbers) and isinstance(own.notation, Numbers):
            return own
        notations: list[Notation] = [self.notation]
        if isinstance(self.notation, Dates) and isinstance(own.notation, Dates):
            notations.insert(0, replace(own.notation, clock=self.notation.clock))
        cells = (
            rows.factorised(name)[:2]
            if own.texts is None or own.codes is None
            else (own.texts, own.codes)
        )
        readings = [self.read(*cells, notation) for notation in notations]
        return min(readings, key=lambda reading: reading.labels.count())

    def ids(self, ranks: Ints, numbers: int, labels: pl.Series) -> Ints:
        """`ranks` place this table's own numbers among all of them, with NaN last."""
        missing = np.int32(numbers + len(labels))
        ids = np.where(ranks == numbers, missing, ranks.astype(np.int32, copy=False))
        if self.codes is None:
            return ids
        named = self.labels.is_not_null().to_numpy()
        ids[named] = numbers + labels.search_sorted(self.labels.drop_nulls()).to_numpy()
        return ids.take(self.codes)

    @classmethod
    def read(cls, texts: pl.Series, codes: Ints, notation: Notation | None) -> "_Spelling":
        if notation is None:
            folded = texts.str.to_lowercase()
            labels = folded if folded.is_in(["true", "false"]).all() else texts
            return cls(None, np.full(len(texts), np.nan), labels, texts, codes)
        numbers = notation.parse(texts) / notation.per_day
        unread = pl.Series(np.isnan(numbers)) & ~texts.is_in(MISSING_WORDS).fill_null(True)
        return cls(notation, numbers, texts.set(~unread, None), texts, codes)

    def recased(self, known: pl.Series) -> "_Spelling":
        exact = self.labels.is_in(known.implode()).fill_null(True)
        if exact.all() or not len(known):
            return self
        old = pl.DataFrame({"folded": known.str.to_lowercase(), "label": known})
        old = old.unique("folded", keep="first")
        matched = self.labels.str.to_lowercase().replace_strict(
            old["folded"], old["label"], default=None, return_dtype=pl.String
        )
        return replace(self, labels=self.labels.zip_with(exact | matched.is_null(), matched))


def conventions_in(rows: Rows, name: str, texts: pl.Series, fitted: Notation | None) -> Conventions:
    """For a model that reads a column's `texts` one by one, and may have `fitted` their notation.

    Only a cell that reads in two ways needs the others. If nothing settles it, this raises.
    """
    if not any_in_doubt(texts, Conventions(doubted=".,", typed=False)):
        return rows.conventions
    shown = shown_by([texts])
    known = (
        replace(shown, doubted=rows.conventions.doubted)
        .completed(rows.conventions)
        .completed(implied_by(fitted))
    )
    known = replace(known, typed=rows.conventions.typed and not shown.decimal_mark)
    if not any_in_doubt(texts, known):
        return known
    filled = texts.drop_nulls()
    voted = exact_notation(
        filled,
        np.ones(len(filled), int),
        _ENOUGH_NUMBERS,
        name=name,
        known=known,
        gaps=MISSING_WORDS,
    )
    # A plain notation implies nothing, but here it has been voted for.
    return replace(known.completed(implied_by(voted)), doubted="")


def require_portable(rows: Rows) -> None:
    """Refuse to move a text file's cells into a typed table, if they would be other numbers there.

    Respelling them would let the other rows of a column change what one row holds.
    """
    typed = replace(rows, conventions=Conventions())
    marks = [
        mark for mark in ".," if rows.conventions.is_decimal(mark) != Conventions().is_decimal(mark)
    ]
    for name in () if rows.conventions.typed else rows.names:
        if any(has_either_way(rows.texts(name), mark).any() for mark in marks):
            here, there = (Coded.of(name, [each]).numbers for each in (rows, typed))
            if not np.array_equal(here, there):
                raise InputError(
                    f"The numbers in {name!r} are written like 1.234 or 1,234, and outside a text "
                    "file would be read 1,000 times too large or small. Write a .csv file."
                )


def plain_numbers(rows: Rows, name: str, any_size: bool = False) -> Floats | None:
    """The numbers of a column that needs no vote on its notation, which is slow.

    With `any_size`, numerals that could be codes or dates are numbers too, and so is infinity.
    """
    cells = rows.frame[name].alias("cell")
    if cells.dtype == pl.String:
        if _has_words(cells.head(50)) or _has_words(cells):
            return None
        if not any_size and cells.str.contains(r"^\s*0[0-9]").any():
            return None
        cells = cells.str.strip_chars()
        if not rows.conventions.is_decimal(".") and has_either_way(cells, ".").any():
            return None
    elif not (cells.dtype.is_integer() or cells.dtype.is_float()):
        return None
    # By way of text, single precision gives the 0.7 that a CSV file would, and not 0.699999988.
    cells = cells.cast(pl.String) if cells.dtype == pl.Float32 else cells
    numbers = cells.cast(pl.Float64, strict=False).to_numpy()
    numbers = numbers + 0.0 if any_size else np.where(np.isfinite(numbers), numbers + 0.0, np.nan)
    sizes, filled = abs(numbers), np.count_nonzero(numbers == numbers)
    # As text, 20240131 is a date, and 16 digits are a code.
    unclear = (sizes >= 1e15).any() or np.count_nonzero(
        (sizes > 19e6) & (sizes < 21e6)
    ) > filled / 2
    return numbers if filled and (any_size or not unclear) else None


def _has_words(cells: pl.Series) -> bool:
    texts = cells.str.strip_chars()
    unread = texts.filter(texts.cast(pl.Float64, strict=False).is_null()).drop_nulls()
    return not unread.is_in(["", *MISSING_WORDS]).all()


def _ranked(values: Floats) -> tuple[Floats, Ints]:
    """The distinct numbers in order, and each value's position among them, with NaN last."""
    numbers = np.unique(values)
    numbers = numbers[~np.isnan(numbers)]
    short = (
        len(numbers) and abs(numbers[[0, -1]]).max() < 1e15 and np.ptp(numbers) < 2 * len(values)
    )
    if not short or (numbers != np.floor(numbers)).any():
        return numbers, np.unique(values, return_inverse=True)[1]
    # Whole numbers in a short span are looked up, which is far quicker than sorting the rows.
    places = (np.fmin(values, numbers[-1] + 1) - numbers[0]).astype(np.int32)
    lookup = np.full(int(numbers[-1] - numbers[0]) + 2, len(numbers), dtype=np.int32)
    lookup[(numbers - numbers[0]).astype(np.int64)] = np.arange(len(numbers))
    return numbers, lookup[places]
