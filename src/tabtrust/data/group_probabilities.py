"""Groups that are known only as probabilities, as from surname and place (BISG)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.labels import amounts
from tabtrust.errors import InputError
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import listed

INFERRED = "inferred group"
"""Stands for the column of groups, in a table of those that are known as probabilities."""
REMAINDER = "(other)"
"""The group of those who are in none that has a column."""
MOST_COLUMNS = 20
"""The stated limit. Census categories need six or seven."""
_ROUNDING = 0.005
"""For each column: what rounding to two decimals can add to a row's sum, or take from it."""
_ROUNDING_SHARE = 0.2
"""Rounding errs both ways, so the mean remainder that it leaves is far below its bound."""

ASSUMPTIONS = (
    "Each group's figure is estimated by least squares on the probabilities. That is right if they "
    "are calibrated for these people, and if what they were inferred from, such as surname and "
    "place, says nothing about the outcome once the group is known. Neither can be checked without "
    "recorded groups, and the intervals allow for neither. Weighting by the probabilities, which "
    "is shown beside it, shrinks gaps. If place or surname adds to a gap, least squares overstates "
    "it, and the truth tends to lie between the two."
)


@dataclass(frozen=True, eq=False)
class GroupProbabilities:
    """`shares` are shaped (rows, `names`). Each `known` row adds up to 1, and the others are 0.

    The names are those of the columns, and then `REMAINDER` if these leave one.
    """

    names: tuple[str, ...]
    shares: Floats
    known: Flags

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[str]) -> "GroupProbabilities":
        """Percentages are read as such. A row with a blank, or with nothing but 0, is unknown."""
        if len({*columns}) < len(columns) or len(columns) > MOST_COLUMNS:
            raise InputError(
                f"--group-probabilities takes up to {MOST_COLUMNS} different columns. Name each "
                "group's column once."
            )
        given = np.stack([amounts(rows, name, "group-probabilities") for name in columns]).T
        known = ~np.isnan(given.sum(axis=1))
        shares = np.where(known[:, None], given, 0.0)
        slack, totals = _ROUNDING * len(columns) + 1e-9, shares.sum(axis=1)
        # One stray 50 among probabilities is an error, and does not make them percentages.
        if (totals > 1 + slack).sum() > (totals > 0).sum() / 2 and shares.max() > 1 + slack:
            shares, totals = shares / 100, totals / 100
        if (wrong := (totals > 1 + slack) | (shares < 0).any(axis=1)).any():
            row = int(wrong.argmax())
            raise InputError(
                "--group-probabilities needs probabilities that add up to 1 or less, but "
                f"{rows.place(row)} has {listed([f'{each:g}' for each in given[row]], 12)}. Give "
                "one column for each group, and groups that do not overlap."
            )
        # Where all other rows are complete, zeros are how a failed match was written.
        if len(columns) > 1 and not _leaves_remainder(totals[totals > 0], slack):
            known &= totals > 0
        if not known.any():
            raise InputError("No row has all its --group-probabilities. Write 0 for none.")
        names = tuple(columns)
        if len(columns) == 1 or _leaves_remainder(totals[known], slack):
            shares = np.column_stack([shares, (1 - totals).clip(min=0) * known])
            names, totals = (*names, REMAINDER), totals.clip(min=1)
        return cls(names, shares / np.where(known, totals, 1)[:, None], known)

    def __getitem__(self, rows: Ints | Flags) -> "GroupProbabilities":
        return GroupProbabilities(self.names, self.shares[rows], self.known[rows])


def _leaves_remainder(totals: Floats, slack: float) -> bool:
    if not totals.size:
        return False
    return bool(totals.min() < 1 - slack or 1 - totals.mean() > slack * _ROUNDING_SHARE)
