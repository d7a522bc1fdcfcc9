"""The errors to expect at several epsilons, from the header, the settings and a stated length.

No row is read, so the formulas know nothing of this table's values. Each adds, in squares, the
error of the noise to that of drawing rows. Their constants were fitted to runs of the default
method on public tables; docs/guide.md says how near they come on others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tabtrust.privacy.budget import Budget
from tabtrust.report.content import Finding, Table
from tabtrust.report.words import counted, percent

EPSILONS = (0.1, 0.3, 1.0, 3.0, 10.0)
"""Those that are compared with the one that was given."""


@dataclass(frozen=True)
class _PowerLaw:
    """An error of `factor` * noise ** `power`, beside one of `sampling` / sqrt(rows)."""

    factor: float
    power: float
    sampling: float
    most: float

    def at(self, noise: float, rows: int) -> float:
        error = math.hypot(self.factor * noise**self.power, self.sampling / math.sqrt(rows))
        return min(error, self.most)


_SHARE = {True: _PowerLaw(0.53, 0.8, 0.1, 0.3), False: _PowerLaw(3.3, 1.06, 0.1, 0.3)}
_PAIR = {True: _PowerLaw(1.1, 0.58, 1.3, 1), False: _PowerLaw(7.9, 0.85, 1.6, 1)}
"""For columns that are declared, and for those that are not."""


@dataclass(frozen=True)
class ExpectedErrors:
    """At one `epsilon`. An undeclared value in `threshold` rows has an even chance of a name.

    `share_error` is the mean error in the share of rows that have one value of a column, and
    `pair_error` the mean total variation distance of two columns' joint counts.
    """

    epsilon: float
    threshold: int | None
    share_error: float
    pair_error: float | None

    @classmethod
    def of(
        cls, budget: Budget, rows: int, columns: int, undeclared: int, threshold: int | None
    ) -> "ExpectedErrors":
        """For so many `rows` and `columns`, not counting identifiers."""
        # The noise on a share, if the budget were split evenly among the columns.
        noise = budget.sigma_for(budget.rho / columns) / rows
        parts = {True: 1 - undeclared / columns, False: undeclared / columns}
        share, pair = (
            sum(part * laws[kind].at(noise, rows) for kind, part in parts.items())
            for laws in (_SHARE, _PAIR)
        )
        return cls(budget.epsilon, threshold, share, pair if columns > 1 else None)


def errors_in_words(
    errors: Sequence[ExpectedErrors], rows: int, given: float
) -> list[Finding | Table]:
    """A table with a row for each epsilon, and how to read it."""

    def smallest(threshold: int | None) -> str:
        if threshold is None:
            return ""
        return f"{threshold:,} rows" if threshold <= rows else "none"

    table = Table.of_columns(
        ["epsilon"],
        [[f"{each.epsilon:g}" + " (given)" * (each.epsilon == given)] for each in errors],
        {
            "smallest value kept": [smallest(each.threshold) for each in errors],
            "error of a share": [f"{100 * each.share_error:.2g} points" for each in errors],
            "error of a pair": [percent(e.pair_error) if e.pair_error else "" for e in errors],
        },
    )
    return [
        Finding(f"For a table of {counted(rows, 'row')}, expect about this:"),
        table,
        Finding(
            "A share is that of the rows with one value of a column. The error of a pair is the "
            "part of the rows that would have to change for two columns' joint counts to be "
            "right, with ten groups a column. These are typical of public tables under the "
            "default method; yours may have half or twice the error."
        ),
    ]
