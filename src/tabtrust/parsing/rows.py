"""A table's cells as plain text, whatever type its container gave them.

A stored type is a fact about all rows together: one missing value turns a pandas column of
integers into floats. So each cell is spelt as text on its own, and the type is decided later.
"""

import datetime
import decimal
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabtrust.arrays import Ints
from tabtrust.errors import InputError
from tabtrust.parsing.conventions import Conventions

# Text that a spreadsheet would run, once it has dropped any spaces and control characters before
# it. A sign that is followed only by digits and the like is safe. Some take full-width signs too.
FORMULA = r"(?s)['\s\p{Cc}\p{Cf}]*(?:[=@\uff1d\uff20].|[-+\uff0b\uff0d].*[A-Za-z(=|!])"
_SIGNED_NUMBER = r"^\s*[+-](?:[0-9]*\.?[0-9]+[eE][+-]?[0-9]+|inf)\s*$"

TRAILING_ZEROS = r"\.0*$|(\.[0-9]*[1-9])0+$"
_UNITS_A_DAY = {"day": 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
# So many first cells show whether a column repeats enough to be worth coding. It bears on speed.
_SAMPLED_CELLS = 2**15
_CALENDAR = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31


@dataclass(eq=False, repr=False)
class Rows:
    """The rows of a table. Work on cells is done once for each distinct one.

    `escaped` cells come from a text file. `start` rows of the table come before these, if that is
    known. The `compacted` columns came as text. A row may stand for several `repeats` of itself,
    whose `firsts` had these positions.
    """

    frame: pl.DataFrame
    escaped: bool = False
    start: int | None = 0
    compacted: frozenset[str] = frozenset()
    repeats: Ints | None = None
    firsts: Ints | None = None
    conventions: Conventions = field(default_factory=Conventions)

    def __post_init__(self) -> None:
        self.names = tuple(self.frame.columns)
        self._distinct: dict[str, tuple[pl.Series, Ints]] = {}
        for name, dtype in self.frame.schema.items():
            if dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Duration):
                raise InputError(
                    f"The column {name!r} has the type {dtype.base_type()}, which is not text, a "
                    "number or a date. Convert it or leave it out."
                )

    @classmethod
    def joined(cls, batches: Iterable["Rows"], compact: bool = False) -> "Rows":
        """One after another. If `compact` and there are several, text that repeats is coded."""
        stream = iter(batches)
        first, *second = itertools.islice(stream, 2)
        if not second:
            return first
        coded = {
            cells.name: pl.Categorical(pl.Categories.random())
            for cells in first.frame
            if compact and cells.dtype == pl.String and cells.n_unique() < len(cells) / 4
        }
        columns: list[list[pl.Series]] = [[] for _ in first.names]
        for rows in itertools.chain([first], second, stream):
            for column, cells in zip(columns, rows.frame, strict=True):
                column.append(cells.cast(coded.get(cells.name, cells.dtype)))
        whole = []
        while columns:
            cells = pl.concat(columns.pop(0))
            if cells.name in coded:
                cells = cells.cast(pl.Enum(coded[cells.name].categories.to_series()))
            whole.append(cells)
        return replace(first, frame=pl.DataFrame(whole), compacted=frozenset(coded))

    def __len__(self) -> int:
        return self.frame.height

    def distinct(self, name: str) -> tuple[pl.Series, Ints]:
        """Each distinct text of a column, null included, and how many rows hold it."""
        if name not in self._distinct:
            stored = self._column(name).value_counts()
            tally = (
                stored.with_columns(self._spell(stored["cell"]))
                .group_by("cell")
                .agg(pl.col("count").cast(pl.Int64).sum())
            )
            self._distinct[name] = tally["cell"], tally["count"].to_numpy()
        return self._distinct[name]

    def texts(self, name: str) -> pl.Series:
        """Each row's text."""
        return self._spell(self._column(name))

    def map(self, name: str, convert: Callable[[pl.Series], NDArray[Any]]) -> NDArray[Any]:
        """Apply `convert` to a column's texts, giving one result for each row."""
        cells = self._column(name)
        stored = cells.unique()
        results = convert(self._spell(stored))
        if len(stored) < 2:
            return results.repeat(len(cells))
        return cells.replace_strict(stored, pl.Series(results)).to_numpy()

    def factorised(self, name: str) -> tuple[pl.Series, Ints, Ints]:
        """The text of each distinct stored cell, which of them each row has, and their counts.

        The texts are in no order, and two cells may have the same text. An Enum's unused
        categories have none. Where cells seldom repeat, each is taken as distinct.
        """
        cells = self.frame.get_column(name).alias("cell")
        cells = cells if cells.dtype == pl.Enum else self._column(name)
        if isinstance(cells.dtype, pl.Enum):
            stored, places = cells.dtype.categories.alias("cell"), cells.to_physical()
        elif cells.dtype == pl.Boolean:
            stored = cells.unique().drop_nulls().sort()
            places = cells.cast(pl.UInt8) * max(len(stored) - 1, 0)
        elif _seldom_repeat(cells):
            stored, places = cells, pl.int_range(len(cells), eager=True)
        elif cells.dtype == pl.String:
            coded = cells.cast(pl.Categorical(known := pl.Categories.random()))
            stored, places = known.to_series().alias("cell"), coded.to_physical()
        else:
            stored = cells.unique().drop_nulls()
            places = cells.replace_strict(
                stored, pl.int_range(len(stored), eager=True), default=None
            )
        codes = places.cast(pl.Int32).fill_null(len(stored)).to_numpy()
        texts = self._spell(stored).extend_constant(None, 1)
        counts = np.bincount(codes, self.repeats, len(texts)).astype(np.int64, copy=False)
        return texts.set(pl.Series(counts == 0), None), codes, counts

    def at_most(self, limit: int, person: str) -> "Rows":
        """Keep each person's `limit` rows of smallest content hash. Missing ids are one person."""
        ids = self.texts(person).to_frame("id")
        surplus = ids.select(pl.len().over("id") > limit).to_series().arg_true()
        keys = ids[surplus].with_columns(digest=self.take(surplus.to_numpy()).digest(self.names))
        late = keys.select(pl.col("digest").rank("ordinal").over("id") > limit).to_series()
        kept = np.ones(len(self), dtype=bool)
        kept[surplus.filter(late).to_numpy()] = False
        return replace(self, frame=self.frame.filter(kept))

    def digest(self, names: Iterable[str]) -> NDArray[np.uint64]:
        """A hash of each row's texts in those columns."""
        digest = np.zeros(len(self), dtype=np.uint64)
        for texts, places, _ in map(self.factorised, names):
            digest = mixed(digest ^ texts.hash().to_numpy().take(places))
        return digest

    def take(self, rows: Ints) -> "Rows":
        """Some of the rows, in the order given."""
        return replace(self, frame=self.frame[rows])

    def only(self, names: Iterable[str]) -> "Rows":
        """Some of the columns."""
        return replace(self, frame=pl.DataFrame([self.frame[name] for name in names]))

    def beside(self, columns: Mapping[str, pl.Series]) -> "Rows":
        """These rows with further columns."""
        return replace(self, frame=pl.DataFrame({**self.frame.to_dict(), **columns}))

    def place(self, row: int) -> str:
        """For a message about one of these rows."""
        if self.start is None:
            return "a row"
        return f"row {(self.start + row if self.firsts is None else self.firsts[row]) + 1:,}"

    def stored(self, as_text: bool) -> pl.DataFrame:
        """The cells as they came, or as a text file is to have them.

        There formulas are escaped, and a cell does not show its column's type: 45 is never 45.0.
        """

        def text(cells: pl.Series) -> pl.Series:
            cells = cells.cast(pl.String) if cells.name in self.compacted else cells
            plain = unescape(cells) if self.escaped else cells
            return escape(plain.cast(pl.String)) if as_text else plain

        def column(cells: pl.Series) -> pl.Series:
            if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
                return text(cells)
            is_plain = cells.dtype.is_integer() or cells.dtype == pl.Boolean
            return self.texts(cells.name).alias(cells.name) if as_text and not is_plain else cells

        return pl.DataFrame(list(map(column, self.frame)))

    def _column(self, name: str) -> pl.Series:
        cells = self.frame.get_column(name).alias("cell")
        if cells.dtype.is_float():
            return cells.fill_nan(None)
        return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum, pl.Null) else cells

    def _spell(self, cells: pl.Series) -> pl.Series:
        texts = as_text(cells)
        plain = unescape(texts) if self.escaped else texts
        return texts if plain is texts else as_text(plain)


def _seldom_repeat(cells: pl.Series) -> bool:
    return (
        len(cells) > _SAMPLED_CELLS and cells.head(_SAMPLED_CELLS).n_unique() > 0.9 * _SAMPLED_CELLS
    )


def as_text(cells: pl.Series) -> pl.Series:
    """Spell typed cells, so that 1 and 1.0 agree, as do a date and its midnight. Blank is null."""
    cell = pl.first()
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_float():
        whole = (cell == cell.round()) & (cell.abs() < 1e18)
        digits = cell.cast(pl.Int64, strict=False).cast(pl.String)
        text = cell.fill_nan(None).cast(pl.String)
        if cells.dtype != pl.Float64:
            # polars turns to exponents at another size for each precision.
            text = text.cast(pl.Float64).cast(pl.String)
        text = pl.when(whole).then(digits).otherwise(text)
    elif cells.dtype == pl.Decimal:
        text = cell.cast(pl.String).str.replace(TRAILING_ZEROS, "${1}")
    elif cells.dtype in (pl.Date, pl.Datetime):
        text = _spell_moments(cells.dtype)
    elif cells.dtype == pl.Time:
        text = cell.dt.to_string("%H:%M:%S%.f")
    else:
        text, cells = cell, cells.cast(pl.String)
        if (cells.str.len_bytes() != cells.str.len_chars()).any():
            # Texts that look the same are the same: accents composed, and no-break spaces plain.
            text = text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
        text = text.str.strip_chars().replace("", None)
    return cells.to_frame().select(text.alias(cells.name)).to_series()


def _spell_moments(dtype: pl.DataType) -> pl.Expr:
    """Databases store "never" as the largest integer, on which polars' formatting panics."""
    per_day = _UNITS_A_DAY[getattr(dtype, "time_unit", "day")]
    cell = pl.when((pl.first().to_physical() // per_day).is_between(*_CALENDAR)).then(pl.first())
    if getattr(dtype, "time_zone", None):
        return cell.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    if dtype == pl.Date:
        return cell.cast(pl.String)
    return cell.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")


def spell(cell: object) -> str:
    """Spell one Python object as `as_text` would."""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float | np.floating):
        # polars compares in the cell's own precision.
        limit = np.float32(1e18) if isinstance(cell, np.float32) else 1e18
        if float(cell).is_integer() and abs(float(cell)) < float(limit):
            return str(int(cell))
        # Python and polars turn to exponents at different sizes, and write them differently.
        return str(as_text(pl.Series([float(str(cell))]))[0]) if "e" in str(cell) else str(cell)
    if isinstance(cell, decimal.Decimal):
        return re.sub(TRAILING_ZEROS, r"\1", format(cell, "f"))
    if isinstance(cell, datetime.datetime):
        if cell.tzinfo and datetime.MINYEAR < cell.year < datetime.MAXYEAR:
            cell = cell.astimezone(datetime.UTC)
        plain = cell.replace(tzinfo=None).isoformat("T" if cell.tzinfo else " ", "microseconds")
        plain = plain.removesuffix("000").removesuffix(".000")
        return f"{plain}Z" if cell.tzinfo else plain.removesuffix(" 00:00:00")
    text = unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ")
    return text.strip().encode(errors="replace").decode()


def escape(texts: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = texts.str.contains(f"^{FORMULA}")
    if not runs.any():
        return texts
    runs &= ~texts.str.contains(_SIGNED_NUMBER)
    return texts.str.replace("^", "'").zip_with(runs.fill_null(False), texts)


def unescape(texts: pl.Series) -> pl.Series:
    """Undo `escape`."""
    if not texts.str.starts_with("'").any():
        return texts
    return texts.str.replace(f"^'({FORMULA})", "${1}")


def mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A one-to-one scrambling, for combining hashes."""
    product: NDArray[np.uint64] = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return product
