"""Whether two samples of one population could differ as much as the two tables do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.proportions import critical_value
from tabtrust.aggregates.suppression import step_for, to_step
from tabtrust.arrays import Ints
from tabtrust.data.people import cluster_size
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.evaluation.two_sample import excess_tail

FALSE_ALARMS = 0.001
"""The chance that one kind of check errs on any column of a table. Set by hand, so that all kinds
together err on well under 1 table in 100."""


@dataclass(frozen=True)
class Chance:
    """Each table is as exact as so many independent rows. A test errs with the chance `level`."""

    real: float
    synthetic: float
    level: float
    min_cell: int

    @classmethod
    def of(cls, tables: Tables, weighted: bool = False) -> "Chance":
        """One person's rows are taken to be all alike, and the release's to be as clustered."""

        cluster = tables.cluster_size
        sizes = [float(tables.rows(table)) for table in (REAL, RELEASED)]
        if weighted and tables.weights:
            # Kish's effective sample size.
            sizes = [1 / float(((each / each.sum()) ** 2).sum()) for each in tables.weights]
        real, synthetic = (max(each / cluster, 1) for each in sizes)
        level = FALSE_ALARMS / max(len(tables.columns), 1)
        return cls(real, synthetic, level, tables.scope.smallest_cell)

    @classmethod
    def of_people(cls, owners: Sequence[Ints], tests: int, min_cell: int) -> "Chance":
        """For so many `tests` on things, such as histories, with these `owners` in each table."""
        real, synthetic = (
            len(each) / cluster_size(each) if len(each) else 1.0 for each in owners[: RELEASED + 1]
        )
        return cls(real, synthetic, FALSE_ALARMS / max(tests, 1), min_cell)

    def shares_differ(self, real: float, synthetic: float, among: float = 1) -> bool:
        """For shares of rows, chosen from `among` so many."""
        if real + synthetic > 1:
            real, synthetic = max(1 - real, 0), max(1 - synthetic, 0)
        size = self.real if real > synthetic else self.synthetic
        both = real * self.real + synthetic * self.synthetic
        tail = excess_tail(max(real, synthetic) * size, both, size / (self.real + self.synthetic))
        return tail < self.level / among

    def is_excess(self, real: float, synthetic: float, among: float = 1) -> bool:
        """Whether the synthetic share is the larger, beyond chance."""
        return synthetic > real and self.shares_differ(real, synthetic, among)

    def means_differ(
        self, gap: float, spreads: tuple[float, float], filled: tuple[float, float]
    ) -> bool:
        """For a column that is `filled` in these shares of the rows.

        Skew fools Welch's error when the shorter table lacks the tail, and the pooled one when it
        has it, so the larger counts.
        """
        sizes = np.array([self.real, self.synthetic]) * filled
        unit = max(*spreads, abs(gap))
        if sizes.min() < 2 or not unit:
            return False
        variances = (np.array(spreads) / unit) ** 2
        between = (gap / unit) ** 2 * sizes.prod() / sizes.sum() ** 2
        pooled = (variances @ sizes / sizes.sum() + between) * (1 / sizes).sum()
        error = math.sqrt(max(pooled, (variances / sizes).sum()))
        return abs(gap) / unit > critical_value(self.level / 2) * error

    def largest_gap(self, filled: tuple[float, float]) -> float:
        """Between the two cumulative distributions, by Kolmogorov and Smirnov's test."""
        variance = 1 / (self.real * filled[0]) + 1 / (self.synthetic * filled[1])
        return math.sqrt(math.log(2 / self.level) * variance / 2)

    def both_rounded(self, real: float, synthetic: float) -> tuple[float, float]:
        """A share of each table, as a problem holds them."""
        return self.rounded(float(real)), self.rounded(float(synthetic))

    def rounded(self, share: float) -> float:
        """So that neither a few hidden people nor the rank of a real value can be read off it."""
        step = step_for(min(self.real, self.synthetic) / 2, self.min_cell)
        return min(to_step(share, min(step, 0.1)), 1.0)
