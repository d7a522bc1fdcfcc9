"""The fixed lists of forms that a cell can take, and how a tally of them names a column's type.

Each cell votes alone, and the lists do not depend on the data, so the tallies can be noised.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import compress
from string import ascii_letters

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.parsing.conventions import EITHER_WAY, Conventions, has_either_way
from tabtrust.parsing.notation import (
    CLOCK,
    COMPACT,
    COMPACT_MONTH,
    Dates,
    Notation,
    Numbers,
    signed,
)

MISSING_WORDS = ("NA", "N/A", "n/a", "?", "NaN", "nan", "NULL", "null", "None", "#N/A", ".", "-")
"""In a column of numbers or dates these mean missing. In a column of text they are values."""

WITHHELD_MARKS = (
    *(f"{left}{letter}{right}" for left, right in ("()", "[]") for letter in ascii_letters),
    *("*" * length for length in range(1, 6)),
    *("(NA)", "(*)", "(-)", "[low]", "..", "...", "\u2026", ":", "--", "---", "\u2013", "\u2014"),
    *("\u2020", "\u2021", "suppressed", "Suppressed", "withheld", "Withheld"),
)
"""What statistical offices print in place of a figure that they hold back.

These only bear on a column's type. Stored models read cells by `MISSING_WORDS`, which is fixed.
"""

GAPS = (*MISSING_WORDS, *WITHHELD_MARKS)
"""All that stands for no value among numbers or dates."""

CODE_SHARE = 0.005
"""A column of numerals is one of codes once this share of it can be nothing else."""

# That share and the following were chosen by hand. Noisy votes must pass so many standard
# deviations: for an option to be in use, and for it to lead.
_IN_USE_Z_THRESHOLD, _LEADER_Z_THRESHOLD = 4.5, 3.9
# The least share of the winner's votes for marks to be in use, and for a precision or a clock.
_MARKS_SHARE, _DETAIL_SHARE = 0.001, 0.02


class CellKind(IntEnum):
    """What a cell is. A code is a numeral that is no amount: 007, V57, or a long key."""

    TEXT = 0
    CODE = 1
    NUMBER = 2
    DATE = 3
    MISSING_WORD = 4


_GROUPS = "[1-9][0-9]{{0,2}}(?:{}[0-9]{{3}})+"
# A cell votes for the first pattern that it fits. The first three show no marks for certain.
_MARKS = {
    ("", ""): "[0-9]+",
    ("", "."): EITHER_WAY["."],
    ("", ","): EITHER_WAY[","],
    (".", ""): r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?",
    (".", ","): r"[1-9][0-9]{0,2}(?:,[0-9]{2})*(?:,[0-9]{3})+(?:\.[0-9]*)?",
    (",", ""): r"[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?",
    (",", "."): _GROUPS.format(r"\.") + "(?:,[0-9]+)?",
    (",", " "): _GROUPS.format(r"\s") + "(?:,[0-9]+)?",
    (".", " "): _GROUPS.format(r"\s") + r"\.[0-9]+",
    (".", "'"): _GROUPS.format("'") + r"(?:\.[0-9]+)?",
}
_AFFIXES = (("", ""), ("$", ""), ("€", ""), ("£", ""), ("", "%"), ("", " €"))
_NUMBER_STYLES = len(_AFFIXES) * len(_MARKS)
_CODE = r"^(?:0[0-9]+(?:\.[0-9]+)?|[0-9]{16,}|[A-Z]{1,2}[0-9][0-9.]*)$"
_NUMBER = rf"^[+-]?(?:[$€£] ?-?)?(?:{'|'.join(_MARKS.values())})(?: ?[%€])?$"
_SHORT_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MONTH = _SHORT_MONTH + "[A-Za-z]{0,6}"
_DATE = (
    r"^(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{2}){1,2}"
    r"|(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])"
    rf"|[0-9]{{1,2}}[- ]{_MONTH}[- ](?:[0-9]{{2}}){{1,2}}|{_MONTH} [0-9]{{1,2}}, [0-9]{{4}}"
    rf"|[0-9]{{2}}{_MONTH}[0-9]{{4}})"
    rf"(?:{CLOCK}|$)"
)

_PLAIN_CALENDARS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", COMPACT, "%d.%m.%Y", "%d.%m.%y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%d %b %Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"),
)
_RIVAL_CALENDARS = [
    (f"%d{mark}%m{mark}{year}", f"%m{mark}%d{mark}{year}") for mark in "/-" for year in ("%Y", "%y")
]
_CALENDARS = (*_PLAIN_CALENDARS, *(each for rivals in _RIVAL_CALENDARS for each in rivals))
_YEAR, _MONTH_NUMBER = "(?:19|20)[0-9]{2}", "(?:0[1-9]|1[0-2])"
MONTH_CALENDARS = {
    COMPACT_MONTH: _YEAR + _MONTH_NUMBER,
    **{f"%Y{mark}%m": f"{_YEAR}{mark}{_MONTH_NUMBER}" for mark in "-/"},
    **{f"%m{mark}%Y": f"{_MONTH_NUMBER}{mark}{_YEAR}" for mark in "-/"},
    **{f"%b{mark}%Y": f"{_SHORT_MONTH}{mark}{_YEAR}" for mark in "- "},
    "%b-%y": f"{_SHORT_MONTH}-[0-9]{{2}}",
    "%B %Y": f"{_MONTH} {_YEAR}",
}
"""The ways to write a month with no day, each with its pattern."""
_MIDNIGHT = r"[T ](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?[Aa][Mm])$"
_CLOCKS = {
    " %I:%M:%S %p": r":.*:.*[AaPp][Mm]$",
    " %I:%M %p": r"[AaPp][Mm]$",
    "T%H:%M:%SZ": r":.*(?:Z|UTC)$",
    "T%H:%M:%S%:z": r"T.*:.*[+-]",
    " %H:%M:%S%:z": r":.*[+-]",
    "T%H:%M:%S": r"T.*:.*:",
    "T%H:%M": r"T.*:",
    " %H:%M:%S": r":.*:",
    " %H:%M": r":",
    "": r"",
}

# (decimals, padding), from coarse to fine. Round amounts have negative decimals; 39.0 is whole.
_PRECISIONS = (
    *((decimals, 0) for decimals in range(-4, 1)),
    *((0, padding) for padding in (1, 2)),
    *((decimals, decimals) for decimals in range(1, 7)),
    (None, 0),
)


@dataclass(frozen=True)
class Ballot:
    """A question put to each cell of a column. Cells that are `settled` or null abstain."""

    name: str
    options: int
    answer: Callable[[pl.Series], Ints]
    settled: Sequence[str] = ()

    @property
    def size(self) -> int:
        """The last code is for abstaining."""
        return self.options + 1

    def encode(self, texts: pl.Series) -> Ints:
        """Each cell's answer."""
        abstains = texts.is_in(list(self.settled)).fill_null(True).to_numpy()
        return np.where(abstains, self.options, self.answer(texts.fill_null("")))


@dataclass(frozen=True)
class FormCounts:
    """Votes for each option, each within about `sigma` of the truth."""

    votes: Floats
    sigma: float

    def clear(self, share: float = 0.0) -> Flags:
        """The options with too many votes to be noise, and at least `share` of the winner's."""
        return self.votes > max(_IN_USE_Z_THRESHOLD * self.sigma, share * self.votes.max())

    def leader(self, default: int, z_threshold: float = _LEADER_Z_THRESHOLD) -> int:
        """The option with most votes, or `default` if even that could be noise."""
        return int(self.votes.argmax()) if self.votes.max() > z_threshold * self.sigma else default


Poll = Callable[[int, Callable[[pl.Series], Ints]], FormCounts]
"""Puts a question with so many options to a column."""


def kinds(texts: pl.Series, gaps: Sequence[str] = GAPS) -> Ints:
    """The `CellKind` of each text."""
    tests = [
        (CellKind.MISSING_WORD, texts.is_in(gaps).to_numpy()),
        (CellKind.NUMBER, _are_long_floats(texts)),
        *(
            (kind, _matches(signed(texts) if kind == CellKind.NUMBER else texts, pattern))
            for kind, pattern in (
                (CellKind.CODE, _CODE),
                (CellKind.DATE, _DATE),
                (CellKind.NUMBER, _NUMBER),
            )
        ),
    ]
    return np.select(
        [test for _, test in tests], [int(kind) for kind, _ in tests], int(CellKind.TEXT)
    )


def missing_word(poll: Poll) -> str:
    """How the column spells a missing value."""
    return (*MISSING_WORDS, "")[poll(len(MISSING_WORDS) + 1, _missing_words).leader(0)]


def marks_are_values(texts: pl.Series) -> bool:
    """Whether a column of these distinct texts is a scale such as 0, * and **, with no amounts."""
    marks = int(texts.is_in(WITHHELD_MARKS).sum())
    return marks > 0 and len(texts) - int(texts.is_in(GAPS).sum()) <= 1


def stated_numbers(known: Conventions) -> Numbers:
    """How numbers are written, from the settings and the dialect alone."""
    is_comma = known.is_decimal(".") is False
    return Numbers(decimal_mark=",", group_mark=".") if is_comma else Numbers()


def number_style(poll: Poll, known: Conventions) -> tuple[Numbers, bool]:
    """The marks and the unit of the column's numbers, and whether the marks are only a guess."""
    tally = poll(_NUMBER_STYLES, _number_styles)
    affix = tally.leader(0) // len(_MARKS)
    in_use = list(compress(_MARKS, tally.clear(_MARKS_SHARE).reshape(-1, len(_MARKS))[affix]))
    marks, guessed = _marks(in_use, known)
    return Numbers(None, 0, *marks, *_AFFIXES[affix]), guessed


def precision(poll: Poll, style: Numbers) -> Numbers:
    """`style` with the finest precision that is in common use."""
    tally = poll(len(_PRECISIONS), lambda texts: _precisions(style.bare(texts)))
    common = np.flatnonzero(tally.clear(_DETAIL_SHARE))
    finest = int(common[-1]) if common.size else tally.leader(_PRECISIONS.index((0, 0)))
    decimals, padding = _PRECISIONS[finest]
    if decimals and decimals > 0:
        # Where shorter spellings are in use, the shortest of them shows how far zeros are added.
        padding = min(_PRECISIONS[index][1] for index in (*common, finest))
    return replace(style, decimals=decimals, padding=padding)


def date_style(poll: Poll, known: Conventions) -> Dates | None:
    """How the column's dates are written, or None if day and month cannot be told apart."""
    calendar = poll(len(_CALENDARS) + len(_RIVAL_CALENDARS), _calendars)
    clock = poll(len(_CLOCKS), _clocks)
    one_way, both_ways = (
        FormCounts(votes, calendar.sigma) for votes in np.split(calendar.votes, [len(_CALENDARS)])
    )
    rivals = _RIVAL_CALENDARS[both_ways.leader(0)]
    chosen = _CALENDARS[one_way.leader(0)]
    # One stray 2024-01-31 must not decide for a column of 01/02/2024.
    outvoted = chosen not in rivals and both_ways.votes.max() > one_way.votes.max()
    if outvoted or not one_way.clear().any():
        if known.day_first is None or not both_ways.clear().any():
            return None
        chosen = rivals[not known.day_first]
    timed = clock.clear(_DETAIL_SHARE)[:-1].any()
    return Dates(chosen, list(_CLOCKS)[int(clock.votes[:-1].argmax()) if timed else -1])


def month_calendars(texts: pl.Series) -> Ints:
    """Which of the `MONTH_CALENDARS` each text is written in; one past the last if none."""
    return _first([_matches(texts, f"^{pattern}$") for pattern in MONTH_CALENDARS.values()])


def month_style(tally: FormCounts) -> Dates | None:
    """How months are written, if nearly all cells voted for one of the `month_calendars`."""
    months, others = tally.votes[:-1], tally.votes[-1]
    if months.max() <= max(_LEADER_Z_THRESHOLD * tally.sigma, 3 * others):
        return None
    if others > max(_IN_USE_Z_THRESHOLD * tally.sigma, _DETAIL_SHARE * months.max()):
        return None
    return Dates(list(MONTH_CALENDARS)[int(months.argmax())])


def numbers_as_written(texts: pl.Series, known: Conventions) -> Floats:
    """Each cell's number by its own marks and unit, or NaN. 1.234 is read as is `known`."""
    numbers = Numbers().parse(texts)
    if not known.is_decimal("."):
        numbers[has_either_way(texts, ".").to_numpy()] = np.nan
    unread = np.flatnonzero(np.isnan(numbers))
    styles = _number_styles(texts.gather(unread).fill_null(""))
    for style in np.unique(styles[styles < _NUMBER_STYLES]):
        affix, form = divmod(int(style), len(_MARKS))
        marks, guessed = _marks([list(_MARKS)[form]], known)
        if not guessed:
            cells = unread[styles == style]
            numbers[cells] = Numbers(None, 0, *marks, *_AFFIXES[affix]).parse(texts.gather(cells))
    return numbers


def dates_as_written(texts: pl.Series, day_first: bool | None, clock: str = "") -> Floats:
    """Each cell's days since 1970 by its own calendar, or NaN. With a `clock`, its seconds."""
    dates = np.full(len(texts), np.nan)
    shaped = np.flatnonzero(_matches(texts.fill_null(""), _DATE))
    forms = _calendars(texts.gather(shaped))
    settled = () if day_first is None else (each[not day_first] for each in _RIVAL_CALENDARS)
    for form, calendar in enumerate((*_CALENDARS, *settled)):
        if (cells := shaped[forms == form]).size:
            dates[cells] = Dates(calendar, clock).parse(texts.gather(cells))
    return dates


class AnyDates(Dates):
    """Dates that are each read by their own calendar. 01/02/2024 follows the `calendar`."""

    def parse(self, texts: pl.Series) -> Floats:
        """NaN wherever the text is no date."""
        return dates_as_written(texts, implied_by(self).day_first, self.clock)

    def settled(self, poll: Poll, known: Conventions) -> "AnyDates":
        """With the calendar that the column's cells vote for, or failing that what is `known`."""
        voted = date_style(poll, known)
        if voted is None and known.day_first is not None:
            return replace(self, calendar=_RIVAL_CALENDARS[0][not known.day_first])
        # 20240131 would come out as an integer.
        if voted is None or voted.calendar == COMPACT:
            return self
        clock = voted.clock if self.clock and "%S" in voted.clock else self.clock
        return replace(self, calendar=voted.calendar, clock=clock)


def implied_by(notation: Notation | None) -> Conventions:
    """What a column that is written like this shows of how 01/02/2024 or 1.234 is meant."""
    if notation is None:
        return Conventions()
    if isinstance(notation, Numbers):
        is_plain = (notation.decimal_mark, notation.group_mark) == (".", "")
        return Conventions(decimal_mark=None if is_plain else notation.decimal_mark)
    own = notation.calendar
    return Conventions(next((own == pair[0] for pair in _RIVAL_CALENDARS if own in pair), None))


def _marks(in_use: Sequence[tuple[str, str]], known: Conventions) -> tuple[tuple[str, str], bool]:
    """The decimal and the group mark, given the forms in use, and whether they are a guess."""
    decimal, group = in_use[-1] if in_use else ("", "")
    if decimal:
        other = "," if decimal == "." else "."
        # Beside 999,50, the point of 1.200 ends the thousands.
        groups = not group and ("", other) in in_use and (other, "") not in in_use
        return (decimal, other if groups else group), False
    if not group:
        return (".", ""), False
    stated = known.is_decimal(group)
    # Whoever writes 1.230 with three decimals would also write 999.000.
    is_decimal = ("", "") not in in_use if stated is None else stated
    other = "," if group == "." else "."
    if is_decimal:
        return (group, other if ("", other) in in_use else ""), stated is None
    return (other, group), stated is None


def _matches(texts: pl.Series, pattern: str) -> Flags:
    return texts.str.contains(pattern).to_numpy()


def _are_long_floats(texts: pl.Series) -> Flags:
    """Numerals of 17 digits or more that a float holds exactly, as it does few keys that long."""
    exact = np.zeros(len(texts), dtype=bool)
    long = texts.str.len_bytes().is_between(17, 38).arg_true()
    digits = texts.gather(long)
    again = digits.cast(pl.Float64, strict=False).cast(pl.Int128, strict=False).cast(pl.String)
    exact[long.to_numpy()] = (again == digits).fill_null(False).to_numpy()
    return exact


def _first(tests: Sequence[Flags]) -> Ints:
    """The first test that each cell passes; one past the last, to abstain, if none."""
    return np.select(tests, list(range(len(tests))), len(tests))


def _missing_words(texts: pl.Series) -> Ints:
    words = [(texts == word).to_numpy() for word in MISSING_WORDS]
    return _first([*words, texts.is_in(WITHHELD_MARKS).to_numpy()])


def _number_styles(texts: pl.Series) -> Ints:
    texts = signed(texts)
    bare = texts.str.replace_all(r"^[+-]?(?:[$€£] ?-?)?| ?[%€]$", "")
    marks = _first([_matches(bare, f"^(?:{pattern})$") for pattern in _MARKS.values()])
    units = ("^[^$€£%]*$", r"\$", "€.", "£", "%$", "€$")
    affixes = _first([_matches(texts, unit) for unit in units])
    return np.where(_matches(texts, _NUMBER), affixes * len(_MARKS) + marks, _NUMBER_STYLES)


def _precisions(bare: pl.Series) -> Ints:
    parts = bare.str.extract_groups(r"^[+-]?(?:[0-9]*?)(0*)(?:\.([0-9]*))?$").struct.unnest()
    zeros, written = (part.str.len_bytes().fill_null(0).cast(pl.Int64).to_numpy() for part in parts)
    whole = _matches(bare, r"^[^.]*\.?0*$")
    values = Numbers().parse(bare)
    unit = _PRECISIONS.index((0, 0))
    return np.select(
        [
            np.isnan(values) | (values == 0),
            _matches(bare, "[eE]") | (written > 6) & ~whole,
            written == 0,
            whole,
        ],
        [
            len(_PRECISIONS),
            len(_PRECISIONS) - 1,
            unit - zeros.clip(max=4),
            unit + written.clip(max=2),
        ],
        unit + 2 + written,
    )


def _clocks(texts: pl.Series) -> Ints:
    """Midnight is no time of day: many programs write it after every date."""
    timed = texts.str.replace(_MIDNIGHT, "")
    return _first([_matches(timed, end) for end in _CLOCKS.values()])


def _calendars(texts: pl.Series) -> Ints:
    """A date such as 01/02/2024, which reads both ways, votes for its pair of rivals."""
    dates = texts.str.replace(CLOCK, "")
    shaped = _matches(dates, _DATE)
    reads = {each: shaped & ~np.isnan(Dates(each).parse(dates)) for each in _CALENDARS}
    both_ways = []
    for day_first, month_first in _RIVAL_CALENDARS:
        both_ways.append(both := reads[day_first] & reads[month_first])
        reads[day_first], reads[month_first] = reads[day_first] & ~both, reads[month_first] & ~both
    return _first([*reads.values(), *both_ways])
