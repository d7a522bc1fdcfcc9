"""The points of one column."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import MISSING, REST, spelt
from tabtrust.data.drift import Baseline, Values
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.rights.scorecard.cells import FIRST_MONTH, ValueCells, mark_of, numbers_at, value_at


@dataclass(frozen=True, eq=False)
class Characteristic:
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

    def points(self, cells: ValueCells) -> Ints:
        """Each row's. A word that is new but for its case is taken for the old one."""
        of_marks = self.ranges.take(np.searchsorted(self.cuts, cells.marks, side="right"))
        for mark, own in self.marks.items():
            of_marks[cells.marks == mark] = own
        of_words = [
            self.words.get(each, self._folded.get(each.lower(), self.rest)) for each in cells.words
        ]
        return np.append(of_marks, np.array(of_words, dtype=np.int64)).take(cells.of_row)

    def values(self, cells: ValueCells, weights: Floats | None = None) -> Values:
        """For the check of drift. A code such as 02158 that comes as 2158 is misread."""
        counts = np.bincount(cells.of_row, weights, len(cells)).astype(np.float64)
        of_marks, of_words = np.split(counts, [len(cells.marks)])
        codes = [each for each in self.words if re.fullmatch("0[0-9]{1,15}", each)]
        bare = np.isin(cells.marks, [mark_of(float(each)) for each in codes])
        months = cells.marks >= FIRST_MONTH
        places = {word.lower(): at for at, word in enumerate(self.words)}
        # A gap that is spelt in a new way is known, and takes the last place.
        places = dict.fromkeys(self._folded, len(self.words)) | places
        found = np.array([places.get(each.lower(), -1) for each in cells.words], dtype=np.int64)
        known = np.bincount(found[found >= 0], of_words[found >= 0], len(self.words) + 1)
        return Values(
            numbers_at(cells.marks[~months & ~bare]),
            of_marks[~months & ~bare],
            of_marks[months].sum(),
            0.0,
            np.append(known[:-2], known[-2:].sum())[: len(self.words)].astype(np.float64),
            [*compress(cells.words, found < 0)],
            of_words[found < 0],
            of_marks[bare].sum(),
        )

    def assumed_baseline(self) -> Baseline:
        """For an export that has none."""
        expected = len(self.cuts) or self.ranges[0] or self.marks
        kind = None if not expected else "dates" if self._has_dates else "numbers"
        has_texts = bool(self.words.keys() - {"", *MISSING_WORDS}) or kind is None
        return Baseline.assumed_from(
            kind, numbers_at(self.cuts[self.cuts < FIRST_MONTH]), has_texts
        )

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
