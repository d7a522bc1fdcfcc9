"""How numbers and dates are written: from text to floats, one cell at a time, and back."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.parsing.grids import SECONDS_A_DAY as SECONDS_A_DAY
from tabtrust.parsing.grids import Grid as Grid
from tabtrust.parsing.grids import Months, grid_from
from tabtrust.parsing.rows import spell

COMPACT, COMPACT_MONTH = "%Y%m%d", "%Y%m"
_FIRST_DAY, _LAST_DAY = -354_285, 2_932_896  # 1000-01-01 and 9999-12-31
_TIME_OF_DAY = (
    r"[T ]([01]?[0-9]|2[0-4]):([0-5][0-9])(?::([0-5][0-9]|60)(?:\.[0-9]+)?)?(?: ?([AaPp])[Mm])?"
)
_ZONE = r"(?:Z| UTC| ?([+-])([0-9]{2}):?([0-9]{2})?)?$"
CLOCK = _TIME_OF_DAY + _ZONE
DATE_FORMAT = r"((?:%[YymdbB]|[-/., ])+?)([T ]%[HI]:%M(?::%S)?(?: ?%p)?(?:Z|%:?z)?)?"
"""The calendars and the clocks that can be read and written."""


@dataclass(frozen=True)
class Numbers:
    """Numbers that are multiples of 10 ** -decimals (any float if None).

    Text shows at least `padding` decimals. A `spacing` is a coarser grid that they keep to.
    """

    decimals: int | None = None
    padding: int = 0
    decimal_mark: str = "."
    group_mark: str = ""
    prefix: str = ""
    suffix: str = ""
    integer: bool = False
    spacing: Grid | None = None

    @property
    def grid(self) -> Grid:
        """The values that can be drawn."""
        return self.spacing or Grid(0.0 if self.decimals is None else float(f"1e{-self.decimals}"))

    @property
    def per_day(self) -> int:
        """Dividing by this turns moments into days, and leaves numbers as they are."""
        return 1

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the most that can be drawn exactly."""
        most = float(f"1e{15 - max(self.decimals or 0, 0)}")
        return _within(self.grid, -most, most)

    def holding(self, values: Floats) -> "Numbers":
        """This notation, as one of integers if both its grid and `values` are whole."""
        whole = np.isnan(values) | (values == np.floor(values)) & (np.abs(values) < 2**53)
        return replace(
            self, integer=bool(whole.all() and self.grid.step and not self.grid.decimals)
        )

    def bare(self, texts: pl.Series) -> pl.Series:
        """The texts as a programming language would write them."""
        texts = signed(texts)
        if self.prefix or self.suffix:
            texts = texts.str.replace_all(r"[$€£%\s]", "")
        if self.group_mark:
            # Only between groups of digits, or a stray 1,5 would be read as 15.
            mark = r"\s" if self.group_mark == " " else f"[{self.group_mark}]"
            groups = f"^[+-]?[1-9][0-9]*(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}"
            grouped = texts.str.contains(f"{groups}(?:[{self.decimal_mark}][0-9]*)?$")
            texts = texts.str.replace_all(mark, "").zip_with(grouped.fill_null(False), texts)
        if self.decimal_mark != ".":
            texts = texts.str.replace(self.decimal_mark, ".", literal=True)
        return texts

    def parse(self, texts: pl.Series) -> Floats:
        """NaN wherever the text is not a finite number."""
        is_plain = self.decimal_mark == "."
        numbers = (texts if is_plain else self.bare(texts)).cast(pl.Float64, strict=False)
        if is_plain and numbers.null_count() > texts.null_count():
            # Marks are slow to look for, and only a cell that did not read can have any.
            unread = (numbers.is_null() & texts.is_not_null()).arg_true()
            numbers.scatter(unread, self.bare(texts.gather(unread)).cast(pl.Float64, strict=False))
        values = numbers.to_numpy()
        return np.where(np.isfinite(values), values + 0.0, np.nan)

    def typed(self, values: Floats) -> pl.Series:
        """The values as a column of a frame, with NaN as null."""
        series = pl.Series(values, nan_to_null=True)
        return series.cast(pl.Int64) if self.integer else series

    def text(self, values: Floats) -> pl.Series:
        """The values as they would be written in a text file."""
        texts = self.typed(values).cast(pl.String)
        if self == Numbers(self.decimals, integer=True, spacing=self.spacing):
            return texts
        parts = texts.str.extract_groups(r"^(-?)([0-9]+)\.?([0-9]*?)0*(e.*)?$").struct.unnest()
        sign, whole, fraction, exponent = (pl.col(name) for name in parts.columns)
        fraction = (
            pl.when(exponent.is_null())
            .then(fraction.str.pad_end(self.padding, "0"))
            .otherwise(fraction)
        )
        if self.group_mark:
            triples = whole.str.reverse().str.replace_all("([0-9]{3})\\B", "${1}" + self.group_mark)
            whole = triples.str.reverse()
        mark = pl.when(fraction == "").then(pl.lit("")).otherwise(pl.lit(self.decimal_mark))
        number = [whole, mark, fraction, exponent.fill_null("")]
        spelt = pl.concat_str(sign, pl.lit(self.prefix), *number, pl.lit(self.suffix))
        return parts.select(spelt).to_series()


class NumbersInText(Numbers):
    """Numbers that are read without any other text before or after them, as in EUR 95 or 5 kg."""

    def bare(self, texts: pl.Series) -> pl.Series:
        """The texts as a programming language would write them."""
        # The point of Rs.95 ends the word, and that of $.95 starts the number.
        texts = signed(texts).str.replace(r"^([^0-9]*[A-Za-z])\.", "${1} ")
        number = rf"[{self.decimal_mark}]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][+-]?[0-9]+)?"
        within = rf"^[^0-9-]*?(-?)[^0-9-]*?({number})[^0-9]*$"
        return super().bare(texts.str.replace(within, "${1}${2}"))


@dataclass(frozen=True)
class Dates:
    """Dates as days since 1970 or, if there is a `clock`, moments as seconds since then.

    Both are strftime formats. A calendar with no day holds months, each as its first day. A moment
    with a time zone is moved to UTC, and written in the `zone` so many minutes east of that.
    A `spacing` is a coarser grid that the values keep to.
    """

    calendar: str = "%Y-%m-%d"
    clock: str = ""
    spacing: Grid | None = None
    zone: int = 0

    @property
    def has_days(self) -> bool:
        """Whether the calendar tells the days of a month apart."""
        return "%d" in self.calendar

    @property
    def is_zoned(self) -> bool:
        """Whether the clock names a time zone."""
        return self.clock.endswith(("Z", "z"))

    @property
    def grid(self) -> Grid:
        """The values that can be drawn."""
        if self.spacing or not self.has_days:
            return self.spacing or Months.of(self.per_day)
        return Grid(60.0 if self.clock and "%S" not in self.clock else 1.0)

    @property
    def per_day(self) -> int:
        """The number of units in a day."""
        return SECONDS_A_DAY if self.clock else 1

    @property
    def limits(self) -> tuple[float, float]:
        """The first and the last that can be written."""
        return _within(self.grid, *self._ends)

    @property
    def _ends(self) -> tuple[float, float]:
        tick = replace(self, spacing=None).grid.step if self.has_days else 1
        return _FIRST_DAY * self.per_day, (_LAST_DAY + 1) * self.per_day - tick

    def parse(self, texts: pl.Series) -> Floats:
        """NaN wherever the text is not such a date. Any spelling of the time of day is read."""
        if self.has_days:
            days = texts.str.replace(CLOCK, "").str.to_date(self.calendar, strict=False)
        else:
            days = ("01 " + texts).str.to_date(f"%d {self.calendar}", strict=False)
        values = days.cast(pl.Int32).cast(pl.Float64).to_numpy()
        # %Y would otherwise read the 24 of 01/02/24 as a year in antiquity.
        values = np.where((values >= _FIRST_DAY) & (values <= _LAST_DAY), values, np.nan)
        if not self.clock:
            return values
        # A zone can push the last day of the calendar over its end.
        moments: Floats = values * SECONDS_A_DAY + _seconds(texts)
        return moments.clip(*self._ends)

    def typed(self, values: Floats) -> pl.Series:
        """The values as a column of a frame. 20240131 stays an integer, and 2024-01 text."""
        if type(self) is Dates and self.calendar + self.clock in (COMPACT, COMPACT_MONTH):
            return self.text(values).cast(pl.Int64)
        return self.moments(values) if self.has_days else self.text(values)

    def text(self, values: Floats) -> pl.Series:
        """The values as they would be written in a text file."""
        hours, minutes = divmod(abs(self.zone), 60)
        zone = f"{'-' if self.zone < 0 else '+'}{hours:02}:{minutes:02}"
        form = self.calendar + self.clock.replace("%:z", zone)
        return self.moments(values + 60 * self.zone).dt.to_string(form)

    def moments(self, values: Floats) -> pl.Series:
        """The values as dates or times, with NaN as null."""
        units = pl.Series(values, nan_to_null=True).cast(pl.Int64)
        if not self.clock:
            return units.cast(pl.Int32).cast(pl.Date)
        return (units * 1_000_000).cast(pl.Datetime("us", "UTC" if self.is_zoned else None))


Notation = Numbers | Dates


def signed(texts: pl.Series) -> pl.Series:
    """An accountant's (12.50), a ledger's 12.50- and a typesetter's minus sign, all as -12.50."""
    marked = texts.str.starts_with("(") | texts.str.starts_with("\u2212") | texts.str.ends_with("-")
    if not marked.any():
        return texts
    return texts.str.replace(r"^(?:\((.+)\)|\x{2212}(.+)|(.*[0-9])-)$", "-${1}${2}${3}")


def value_of(notation: Notation, value: object) -> float:
    """A value that the user gave, in the column's own spelling or the standard one; else NaN."""
    standard = Numbers() if isinstance(notation, Numbers) else Dates(clock=notation.clock)
    # 202401 is a number in JSON, and a month in its column.
    own = isinstance(value, str) or isinstance(notation, Dates)
    readers = (notation, standard) if own else (standard,)
    readings = [float(reader.parse(pl.Series([spell(value)]))[0]) for reader in readers]
    return next((reading for reading in readings if not np.isnan(reading)), np.nan)


def spelt(value: float, date: bool) -> str:
    """A number, or a date given as days since 1970."""
    if date:
        moment = np.datetime64(round(value * SECONDS_A_DAY), "s")
        return str(moment).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:,.14g}" if abs(value) >= 10_000 else f"{value:.14g}"


def notation_from(fields: dict[str, Any] | None) -> Notation | None:
    """The inverse of `dataclasses.asdict`."""
    if fields is None:
        return None
    fields = fields | {"spacing": grid_from(fields.get("spacing"))}
    if "calendar" in fields:
        dates = Dates(**fields)
        if not re.fullmatch(DATE_FORMAT, dates.calendar + dates.clock) or abs(dates.zone) > 1_440:
            raise ValueError("not a format of dates")
        return dates
    numbers = Numbers(**fields)
    marks = f"{numbers.decimal_mark}{numbers.group_mark}|{numbers.prefix}{numbers.suffix}"
    sizes = abs(numbers.decimals or 0), numbers.padding
    if not re.fullmatch(r"[.,][.,' ]?\|[$€£% ]*", marks) or not all(
        0 <= each < 20 for each in sizes
    ):
        raise ValueError("not a way to write numbers")
    return numbers


def _within(grid: Grid, least: float, most: float) -> tuple[float, float]:
    ends = np.array([least, most], dtype=np.float64)
    return float(grid.at_or_above(ends)[0]), float(grid.at_or_below(ends)[1])


def _seconds(texts: pl.Series) -> Floats:
    parts = texts.str.extract_groups(CLOCK).struct.unnest()
    hour, minute, second, zone_hour, zone_minute = (
        pl.nth(index).cast(pl.Int64).fill_null(0) for index in (0, 1, 2, 5, 6)
    )
    half = pl.nth(3).str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = pl.when(pl.nth(4) == "-").then(-60).otherwise(60) * (60 * zone_hour + zone_minute)
    seconds = parts.select(3600 * hour + 60 * minute + second - offset).to_series()
    return seconds.cast(pl.Float64).to_numpy()
