"""The points of one column."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.rights.scorecard.cells import FIRST_MONTH, Cells, mark_of, value_at
from tabtrust.table.bands import MISSING, REST, spelt
from tabtrust.table.forms import MISSING_WORDS


@dataclass(frozen=True, eq=False)
class Factor:
    """Each of the `cuts`, which are marks, starts one of the `ranges` after the first.

    Some `marks` have points of their own. A word that is not among the `words` gets the `rest`.
    """

    cuts: Ints
    ranges: Ints
    marks: Mapping[int, int]
    words: Mapping[str, int]
    rest: int

    @property
    def is_idle(self) -> bool:
        """Whether it tells no two numbers apart, and names no word."""
        return not (len(self.cuts) or self.marks or self.words)

    def points(self, cells: Cells) -> Ints:
        """Each row's. A word that is new but for its case is taken for the old one."""
        of_marks = self.ranges.take(np.searchsorted(self.cuts, cells.marks, side="right"))
        for mark, own in self.marks.items():
            of_marks[cells.marks == mark] = own
        of_words = [
            self.words.get(each, self._folded.get(each.lower(), self.rest)) for each in cells.words
        ]
        return np.append(of_marks, np.array(of_words, dtype=np.int64)).take(cells.of_row)

    def share_known(self, cells: Cells) -> float:
        """The share of the rows with a word that it has, or a number or date if it expects one."""
        expects = bool(len(self.cuts) or self.ranges[0])
        known = (expects & ((cells.marks >= FIRST_MONTH) == self._has_dates)).tolist()
        known += [each.lower() in self._folded for each in cells.words]
        return float(np.array(known).take(cells.of_row).mean())

    def has_lost_zeros(self, cells: Cells) -> bool:
        """Whether a code such as 02158 comes as 2158, and no code comes whole."""
        codes = [each for each in self.words if re.fullmatch("0[0-9]+", each)]
        bare = [mark_of(float(each)) for each in codes]
        return {*codes}.isdisjoint(cells.words) and bool(np.isin(bare, cells.marks).any())

    def in_words(self) -> Iterator[tuple[str, int]]:
        """Each range and value, with its points."""
        ends = ["", *map(_spelt, self.cuts.tolist()), ""]
        below, onward = ("before", "or later") if self._has_dates else ("under", "or more")
        for (low, high), own in zip(pairwise(ends), self.ranges.tolist(), strict=True):
            if low:
                yield f"{low} to {below} {high}" if high else f"{low} {onward}", own
            elif high or own:
                yield f"{below} {high}" if high else "any number", own
        for mark, own in self.marks.items():
            start, stop = value_at(mark), value_at(mark + 1)
            wide = isinstance(start, float) and isinstance(stop, float) and stop - start > 1
            yield f"but {_spelt(mark)}" + f" to under {_spelt(mark + 1)}" * wide, own
        for word, own in sorted(self.words.items(), key=lambda each: each[1]):
            yield word or MISSING, own
        if self.rest:
            yield REST, self.rest

    @property
    def _has_dates(self) -> bool:
        return bool((self.cuts[:1] >= FIRST_MONTH).any())

    @cached_property
    def _folded(self) -> dict[str, int]:
        """Among numbers, a gap that is spelt in a new way is taken for the old one."""
        gaps = [each for each in ("", *MISSING_WORDS) if len(self.cuts)]
        known = [self.words[each] for each in gaps if each in self.words]
        folded = {each.lower(): known[0] for each in gaps if known}
        return folded | {word.lower(): own for word, own in self.words.items()}


def _spelt(mark: int) -> str:
    return value if isinstance(value := value_at(mark), str) else spelt(value, False)
