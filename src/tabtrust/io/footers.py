"""The rows of a file that are not people: totals, and notes below the table.

A total moves with every person, so a private job cannot count it as one more. Such rows are never
dropped on a guess: the file is refused, with a message that quotes no cell.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, SupportsInt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabtrust.arrays import Flags, Floats
from tabtrust.errors import InputError
from tabtrust.files import FilePath
from tabtrust.io.first_lines import BLANK, FEW_ROWS
from tabtrust.io.source import Reader, chained
from tabtrust.parsing.forms import CellKind, kinds
from tabtrust.parsing.rows import Rows, as_text

_MOST_NOTES, _MOST_TOTALS = 30, 6
"""The most rows of each kind that a footer is taken to have. Set by hand."""
_ROWS_COMPARED = 60
"""A footer is told from so many rows at the end. More would slow the reading of wide tables."""
_ROWS_SEARCHED = 10_000
"""A label that recurs in so many rows is an ordinary value. Set by hand."""
_MOST_SPARSE_SHARE = 0.1
"""Where more of the rows fill only one cell, such a row at the end is no note. Set by hand."""
_TOTAL = r"(?:grand |sub-?)?total(?:s|e|es|t)?|totaal|sum|summe|(?:ins)?gesamt|gesamtergebnis"
_PLAIN_LABEL = rf"(?i)^(?:{_TOTAL}):?$"
_LABEL = rf"(?i)^(?:(?:{_TOTAL})\b.*|.* total|all|overall|average|mean|median)\W*$"
_NOTE_MARK = r"^(?:[*†#©]|_{3}|-{3}|\pL[\pL ]*: |\(?[0-9]+ (?:rows?|records?)\b)"
_ANY_DAY = "2000-01-01"
_ROUNDING = 1e-4
"""A total that was saved as it was shown may be so far from the sum, as a share of it."""


def without_last(read: Reader, count: int) -> Iterator[Rows]:
    """All rows but the last `count`, wherever the batches end."""
    held: list[pl.DataFrame] = []
    for rows in read():
        frame = pl.concat([*held, rows.frame])
        held = [frame.tail(count)]
        yield replace(rows, frame=frame.head(max(frame.height - count, 0)))


@dataclass(frozen=True)
class FooterCheck:
    """For the file that `whole` reads, less the rows that are `left_out` of it already."""

    path: FilePath
    whole: Reader
    left_out: int
    may_have_notes: bool

    def batches(self) -> Iterator[Rows]:
        """The same rows, unless some are totals or notes."""
        return self._checking(self.whole, first=True, last=True)

    def pieces(self, pieces: Callable[[], Sequence[Reader]]) -> list[Reader]:
        """The same, for a file in pieces. The last piece alone may be too short to judge by."""
        *others, _ = readers = pieces()
        end, others = partial(chained, readers[-2:]), others[:-1]
        start = [partial(self._checking, read, True, False) for read in others[:1]]
        return [*start, *others[1:], partial(self._checking, end, not others, True)]

    def _checking(self, read: Reader, first: bool, last: bool) -> Iterator[Rows]:
        top: list[pl.DataFrame] = []
        end: deque[pl.DataFrame] = deque()
        for rows in read():
            if sum(map(len, top)) < _ROWS_COMPARED:
                top.append(rows.frame.head(_ROWS_SEARCHED))
            end.append(rows.frame.tail(_ROWS_SEARCHED))
            while sum(map(len, end)) - len(end[0]) >= _ROWS_SEARCHED:
                end.popleft()
            yield rows
        if last and len(frame := pl.concat(end)) > 1:
            self._check_end(_Edge(frame, self.whole))
        if first and len(frame := pl.concat(top)) > FEW_ROWS:
            self._check_start(_Edge(frame.reverse(), self.whole))

    def _check_end(self, edge: "_Edge") -> None:
        notes = edge.notes() if self.may_have_notes else 0
        depths = range(min(notes + _MOST_TOTALS, len(edge.found) - 1), 0, -1)
        total = next((depth for depth in depths if edge.is_total(depth, depth == notes + 1)), 0)
        if not (rows := total or notes):
            return
        place = "The last row" if rows == 1 else f"Row {rows} from the end"
        found = f"looks like {'a total' if total else 'a note'}"
        if self.left_out:
            raise InputError(
                f"{place} of {self.path}, without its footer, {found} too. Give --footer-rows "
                f"{self.left_out + rows}, and delete any subtotals among the people. If it is a "
                "person, delete the footer and give --footer-rows 0."
            )
        raise InputError(
            f"{place} of {self.path} {found}. Give --footer-rows {rows} to leave out the footer, "
            "or --footer-rows 0 if every row is a person."
        )

    def _check_start(self, edge: "_Edge") -> None:
        if edge.is_total(1, False):
            raise InputError(
                f"The first row of {self.path} looks like a total. Delete it, or give "
                "--footer-rows 0 if every row is a person."
            )


class _Edge:
    """The last rows of a `frame`, which is a part of the table that `whole` reads."""

    def __init__(self, frame: pl.DataFrame, whole: Reader):
        self._frame, self._whole = frame, whole
        cells = as_text(_end_to_end(frame.tail(_ROWS_COMPARED)).alias("")).fill_null("")
        # Each distinct text is judged once.
        self._texts, self._width = cells.unique(), frame.width
        self._places = cells.cast(pl.Enum(self._texts)).to_physical().to_numpy()
        self.found = self._table(np.where(self._texts == "", BLANK, kinds(self._texts)))
        self._words, self._filled = self.found == CellKind.TEXT, self.found != BLANK
        self._labels, self._plain = self._matching(_LABEL), self._matching(_PLAIN_LABEL)
        self._readings = [self._table(_numbers(self._texts, mark)) for mark in ".,"]

    def is_total(self, depth: int, is_last: bool) -> bool:
        """Whether the row so far from the end is labelled as a total, or adds up the others."""
        if self._words[-depth].sum() <= 1:
            is_first = np.cumsum(self._filled[-depth]) == 1
            labels = self._labels[-depth] & (is_first | self._plain[-depth])
            if any(self._is_alone(depth, at) for at in np.flatnonzero(labels)):
                return True
        elif is_last and any(
            self._is_alone(depth, at) for at in np.flatnonzero(self._plain[-depth])
        ):
            return True
        is_like_others = self._words[-depth].sum() > max(1, np.median(self._words.sum(axis=1)) / 2)
        return not is_like_others and self._adds_up(depth)

    def notes(self) -> int:
        """How many rows at the end are remarks in the first column, which fill few others."""
        first = int(self._filled.any(axis=0).argmax())
        marked, filled = self._matching(_NOTE_MARK)[:, first], self._filled.sum(axis=1)
        lengths = self._table(self._texts.str.count_matches(r"\S+").to_numpy())[:, first]
        is_sparse = self._filled[:, first] & (marked | (filled == 1) & (self._width > 1))
        run = int(np.cumprod(is_sparse[::-1]).sum())
        if run > min(_MOST_NOTES, len(filled) - FEW_ROWS) or not run:
            return 0
        is_usual = self._width > 1 and (filled[:-run] <= 1).mean() > _MOST_SPARSE_SHARE
        if marked[:-run].any() or is_usual:
            return 0
        # A person of whom only the first cell is known has the usual kind of value there.
        usual = (lengths[:-run] * self._words[:-run, first]).max()
        is_odd = marked | (lengths > (usual and usual + 1))
        if 4 * self._frame[:, first].n_unique() < len(self._frame):
            is_odd[-run:] |= [self._is_alone(depth, first) for depth in range(run, 0, -1)]
        return run if (self._words[:, first] & is_odd)[-run:].any() else 0

    def _adds_up(self, depth: int) -> bool:
        for mark, numbers in zip(".,", self._readings, strict=True):
            own, others = numbers[-depth], numbers[:-depth]
            # The whole table is read again only for a number that outweighs all those near it.
            has_enough = (others > 0).sum(axis=0) >= FEW_ROWS
            outweighs = has_enough & (own >= (1 - _ROUNDING) * others.sum(axis=0))
            outweighs &= own > others.max(axis=0)
            # A person may do so in one column of many, and some totals are means.
            is_large = 3 * outweighs.sum() >= (has_enough & (own > 0)).sum()
            for at in np.flatnonzero(outweighs & is_large):
                sums = (
                    _numbers(_end_to_end(rows.frame[:, [int(at)]]), mark).sum()
                    for rows in self._whole()
                )
                rest = sum(sums) - numbers[-depth:, at].sum()
                if abs(rest - own[at]) <= _ROUNDING * own[at]:
                    return True
        return False

    def _is_alone(self, depth: int, at: SupportsInt) -> bool:
        cells = self._frame[:, int(at)]
        return bool((cells == cells[-depth]).sum() == 1)

    def _matching(self, pattern: str) -> Flags:
        return self._table(self._texts.str.contains(pattern).to_numpy())

    def _table(self, of_texts: NDArray[Any]) -> NDArray[Any]:
        return np.take(of_texts, self._places).reshape(self._width, -1).T


def _end_to_end(frame: pl.DataFrame) -> pl.Series:
    """All columns as one of text. Each call to polars has a cost, so there is none a column."""
    moments = pl.selectors.temporal()
    # Which date it is does not matter here, and polars cannot spell those outside its calendar.
    plain = frame.with_columns(moments.is_not_null().replace_strict({True: _ANY_DAY}, default=None))
    return pl.concat(plain.cast(pl.String).get_columns(), rechunk=True)


def _numbers(texts: pl.Series, mark: str) -> Floats:
    """The amount in each cell if this is the decimal mark, and otherwise 0."""
    other = "," if mark == "." else "."
    bare = texts.str.replace_all(rf"[{other}'$€£\s]", "").str.replace(",", ".", literal=True)
    numbers = bare.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
    return np.where(abs(numbers) < 1e100, numbers, 0)
