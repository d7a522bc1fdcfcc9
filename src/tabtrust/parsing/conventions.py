"""How to read 01/02/2024 and 1.234, which are written alike where they mean different things."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from tabtrust.errors import InputError

EITHER_WAY = {mark: rf"[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}" for mark in ".,"}
"""Numerals whose one mark may end the units or the thousands."""

_DAY, _MONTH, _YEAR = "(?:1[3-9]|2[0-9]|3[01])", "(?:0?[1-9]|1[0-2])", r"(?:[0-9]{2}){1,2}(?:$| |T)"
_ORDERS = f"^{_DAY}[-/]{_MONTH}[-/]{_YEAR}", f"^{_MONTH}[-/]{_DAY}[-/]{_YEAR}"
_NUMERAL = r"^[-+−($€£ ]*(?:{})[-)%€ ]*$"  # noqa: RUF001
# A mark shows itself after a lone zero, after four digits, or before any number of them but three.
_DECIMALS = tuple(
    _NUMERAL.format(
        rf"(?:0|[1-9][0-9]{{3,}}|[0-9]+(?:[{other} '][0-9]{{3}})+)[{mark}][0-9]+"
        rf"|[0-9]+[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}})|[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{3}}){{2,}}"
    )
    for mark, other in (".,", ",.")
)
# Both chosen by hand: a convention needs this share of the cells that show one, and so many cells.
_NEARLY_ALL, _FEWEST_SIGNS = 0.99, 5
# So many of a table's first cells are searched for signs, which bounds the time to open it.
_SAMPLED_CELLS = 50_000


class UnclearError(InputError):
    """A column reads in two ways, and nothing says which is meant."""

    @classmethod
    def of_dates(cls, name: str) -> "UnclearError":
        return cls(
            f"The dates in {name!r} read both day first and month first, as 01/02/2024 does. "
            "Give --dates day-first or --dates month-first."
        )

    @classmethod
    def of_numbers(cls, name: str) -> "UnclearError":
        return cls(
            f"The numbers in {name!r} read both as decimals and as thousands, as 1.234 and 1,234 "
            "do. Give --decimal point or --decimal comma."
        )


@dataclass(frozen=True)
class Conventions:
    """What is known of a table apart from the column in question. None is "not known".

    If the decimal mark is not known it is taken to be the point, except in a numeral with one of
    the `doubted` marks. A `typed` table stores numbers, and these are always spelt with a point.
    """

    day_first: bool | None = None
    decimal_mark: str | None = None
    doubted: str = ""
    typed: bool = True

    def written(self, numbers: pl.Series) -> pl.Series:
        """A new column of numbers, for a text file that is made from this table."""
        if self.decimal_mark != "," or self.typed:
            return numbers
        return numbers.cast(pl.String).str.replace(".", ",", literal=True)

    def is_decimal(self, mark: str) -> bool | None:
        """Whether 1.234, if written with this mark, is a little over one."""
        if self.typed and mark == ".":
            return True
        if self.decimal_mark is None:
            return None if mark in self.doubted else mark == "."
        return mark == self.decimal_mark

    def completed(self, other: "Conventions") -> "Conventions":
        """With what is not known here taken from `other`."""
        return replace(
            self,
            day_first=other.day_first if self.day_first is None else self.day_first,
            decimal_mark=self.decimal_mark or other.decimal_mark,
        )

    def settled_by(self, frame: pl.DataFrame) -> "Conventions":
        """With what the first rows of a table show. This is not private."""
        sample = frame.head(_SAMPLED_CELLS // frame.width)
        shown = shown_by(cells for cells in sample if cells.dtype == pl.String)
        # Where no mark is in doubt, a column of lists such as "1,2" must not raise any.
        return self.completed(shown if self.doubted else replace(shown, decimal_mark=None))


def signs_in(columns: Iterable[pl.Series]) -> list[int]:
    """How many cells show the day first, the month first, a decimal point and a decimal comma."""
    texts = pl.concat([pl.Series(dtype=pl.String), *columns]).str.strip_chars()
    return [int(texts.str.contains(pattern).sum()) for pattern in (*_ORDERS, *_DECIMALS)]


def shown_by(columns: Iterable[pl.Series]) -> Conventions:
    """What cells such as 31/01/2024 and 0,5 show, if several agree. This is not private."""
    day, month, point, comma = signs_in(columns)
    is_point = _prevails(point, comma)
    return Conventions(_prevails(day, month), None if is_point is None else ".,"[not is_point])


def any_in_doubt(texts: pl.Series, known: Conventions) -> bool:
    """Whether any text reads in two ways, for all that is `known`."""
    patterns = [
        _NUMERAL.format(EITHER_WAY[mark]) for mark in ".," if known.is_decimal(mark) is None
    ]
    patterns += [f"^{_MONTH}[-/]{_MONTH}[-/]{_YEAR}"] * (known.day_first is None)
    return bool(patterns and texts.str.contains("|".join(patterns)).any())


def has_either_way(texts: pl.Series, mark: str) -> pl.Series:
    """Which texts are such as 1.234, with this mark."""
    return texts.str.contains(_NUMERAL.format(EITHER_WAY[mark])).fill_null(False)


def _prevails(first: int, second: int) -> bool | None:
    is_clear = max(first, second) >= max(_NEARLY_ALL * (first + second), _FEWEST_SIGNS)
    return first > second if is_clear else None
