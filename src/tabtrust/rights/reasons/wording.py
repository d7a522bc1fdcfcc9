"""The user's dictionary: which sentence each column gets, for each person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.errors import InputError
from tabtrust.files import FilePath, paths_among, read_json
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.rows import Rows


@dataclass(frozen=True, eq=False)
class Wording:
    """`keys` are the columns, and then the same where the cell is blank.

    "Income is too low" is untrue of someone who gave none, so a blank has a key of its own.
    `chosen` is shaped (columns, adverse rows), and points into the keys.
    """

    dictionary: Mapping[str, str]
    keys: tuple[str, ...]
    chosen: Ints

    @classmethod
    def of(
        cls, dictionary: Mapping[str, str], columns: Sequence[str], rows: Rows, adverse: Flags
    ) -> "Wording":
        """A column that the dictionary does not mention keeps its bare name."""
        blanks = [f"{name} not given" for name in columns]
        chosen = np.arange(len(columns))[:, None].repeat(adverse.sum(), axis=1)
        for at, name in enumerate(columns):
            if name in dictionary or blanks[at] in dictionary:
                chosen[at] += len(columns) * _blanks(rows, name)[adverse]
        return cls(dictionary, (*columns, *blanks), chosen)

    @property
    def sentences(self) -> list[str]:
        """One for each key."""
        return [self.dictionary.get(each, each) for each in self.keys]

    def ranked(self, ranking: Ints) -> Ints:
        """The key of each reason, or -1 for none."""
        return np.where(ranking < 0, -1, np.take_along_axis(self.chosen, ranking, axis=0))

    def lacking(self, ranking: Ints) -> list[str]:
        """The keys of reasons that have no sentence, if there is a dictionary."""
        used = (self.keys[at] for at in np.unique(self.ranked(ranking)) if at >= 0)
        return [each for each in used if self.dictionary and each not in self.dictionary]

    def once_each(self, shortfalls: Floats) -> Floats:
        """Of columns that share a sentence, only the one that falls furthest short is a reason."""
        _, same, counts = np.unique(self.sentences, return_inverse=True, return_counts=True)
        kept = shortfalls.copy()
        for each in np.flatnonzero(counts > 1):
            sharing = same[self.chosen] == each
            first = np.where(sharing, shortfalls, -np.inf).argmax(axis=0)
            kept[sharing & (np.arange(len(kept))[:, None] != first)] = 0
        return kept


def read_dictionary(given: Mapping[str, str] | FilePath | None) -> Mapping[str, str]:
    """An empty sentence is refused, since it would hide a reason."""
    words: Any = read_json(paths[0]) if (paths := paths_among(given)) else given or {}
    if not isinstance(words, Mapping) or not all(
        isinstance(each, str) and each.strip() for each in words.values()
    ):
        raise InputError(
            '--wording is a JSON object from columns to sentences, as in {"debt": "Debt is high"}.'
        )
    return words


def _blanks(rows: Rows, name: str) -> Flags:
    """Empty cells, and gaps such as NA. None may be an answer, as to a question of collateral."""
    gaps = ["", *(each for each in MISSING_WORDS if each != "None")]
    return rows.texts(name).fill_null("").str.strip_chars().is_in(gaps).to_numpy()
