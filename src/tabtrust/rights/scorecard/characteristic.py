"""The points of one column."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import MISSING, REST, range_name
from tabtrust.data.drift import Baseline, Values
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.notation import spelt
from tabtrust.rights.scorecard.ordinals import (
    FIRST_MONTH,
    RoundedColumn,
    numbers_at,
    ordinal_of,
    value_at,
)


@dataclass(frozen=True, eq=False)
class Characteristic:
    """Each of the `edges`, which are ordinals, starts one of the `ranges` after the first.

    Some `ordinals` have points of their own. A word that is not among the `words` gets the `rest`.
    """

    edges: Ints
    ranges: Ints
    ordinals: Mapping[int, int]
    words: Mapping[str, int]
    rest: int

    @property
    def is_idle(self) -> bool:
        """Whether it tells no two numbers apart, and names no word."""
        return not (len(self.edges) or self.ordinals or self.words)

    def points(self, column: RoundedColumn) -> Ints:
        """Each row's. A word that is new but for its case is taken for the old one."""
        of_ordinals = self.ranges.take(np.searchsorted(self.edges, column.ordinals, side="right"))
        for ordinal, own in self.ordinals.items():
            of_ordinals[column.ordinals == ordinal] = own
        of_words = [
            self.words.get(each, self._folded.get(each.lower(), self.rest)) for each in column.words
        ]
        return np.append(of_ordinals, np.array(of_words, dtype=np.int64)).take(column.of_row)

    def values(self, column: RoundedColumn, weights: Floats | None = None) -> Values:
        """For the check of drift. A code such as 02158 that comes as 2158 is misread."""
        counts = np.bincount(column.of_row, weights, len(column)).astype(np.float64)
        of_ordinals, of_words = np.split(counts, [len(column.ordinals)])
        codes = [each for each in self.words if re.fullmatch("0[0-9]{1,15}", each)]
        bare = np.isin(column.ordinals, [ordinal_of(float(each)) for each in codes])
        months = column.ordinals >= FIRST_MONTH
        places = {word.lower(): at for at, word in enumerate(self.words)}
        # A gap that is spelt in a new way is known, and takes the last place.
        places = dict.fromkeys(self._folded, len(self.words)) | places
        found = np.array([places.get(each.lower(), -1) for each in column.words], dtype=np.int64)
        known = np.bincount(found[found >= 0], of_words[found >= 0], len(self.words) + 1)
        return Values(
            numbers_at(column.ordinals[~months & ~bare]),
            of_ordinals[~months & ~bare],
            of_ordinals[months].sum(),
            0.0,
            np.append(known[:-2], known[-2:].sum())[: len(self.words)].astype(np.float64),
            [*compress(column.words, found < 0)],
            of_words[found < 0],
            of_ordinals[bare].sum(),
        )

    def assumed_baseline(self) -> Baseline:
        """For an export that has none."""
        expected = len(self.edges) or self.ranges[0] or self.ordinals
        kind = None if not expected else "dates" if self._has_dates else "numbers"
        has_texts = bool(self.words.keys() - {"", *MISSING_WORDS}) or kind is None
        return Baseline.assumed_from(
            kind, numbers_at(self.edges[self.edges < FIRST_MONTH]), has_texts
        )

    def in_words(self) -> Iterator[tuple[str, int]]:
        """Each range and value, with its points."""
        ends = ["", *map(_spelt, self.edges.tolist()), ""]
        for (low, high), own in zip(pairwise(ends), self.ranges.tolist(), strict=True):
            if low or high or own:
                yield range_name(low, high, self._has_dates), own
        for ordinal, own in self.ordinals.items():
            start, stop = value_at(ordinal), value_at(ordinal + 1)
            wide = isinstance(start, float) and isinstance(stop, float) and stop - start > 1
            yield f"but {_spelt(ordinal)}" + f" to under {_spelt(ordinal + 1)}" * wide, own
        for word, own in sorted(self.words.items(), key=lambda each: each[1]):
            yield word or MISSING, own
        if self.rest:
            yield REST, self.rest

    @property
    def _has_dates(self) -> bool:
        return bool((self.edges[:1] >= FIRST_MONTH).any())

    @cached_property
    def _folded(self) -> dict[str, int]:
        """Among numbers, a gap that is spelt in a new way is taken for the old one."""
        gaps = [each for each in ("", *MISSING_WORDS) if len(self.edges)]
        known = [self.words[each] for each in gaps if each in self.words]
        folded = {each.lower(): known[0] for each in gaps if known}
        return folded | {word.lower(): own for word, own in self.words.items()}


def _spelt(ordinal: int) -> str:
    return value if isinstance(value := value_at(ordinal), str) else spelt(value, False)
