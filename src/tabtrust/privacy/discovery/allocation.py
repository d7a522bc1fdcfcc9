"""What discovery may spend. It follows from the header and the settings alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from tabtrust.data.schema import Schema
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget, scale_for
from tabtrust.privacy.unit import PrivacyUnit

# Shares of one column's budget. The search for common values gets most, because its counts double
# as the column's own measurement. A column that is in doubt takes several histograms.
COMMON_VALUES = 0.18
DECLARED_SPIKES = 0.06
TYPE_VOTE = 0.03
SPELLING_VOTE = 0.025
RANGE_HISTOGRAM = 0.11
FLAG_COUNTS = (0.08, 0.16, 0.32)
JOINT_FLAG_COUNT = 0.32

AUDITED_SEARCH = 0.015
"""The least of the whole budget for finding an audited column's values: 500 rows at epsilon 1."""

FAVOURED_FLAG = 0.15
"""The most of the whole budget for the rare half of such a flag, or of the target's: 70 rows."""

_LEAST_SECOND_SEARCH, MOST_SECOND_SEARCH = 0.28, 0.7
"""Limits on the part of what is left that may go to text columns that lose much to "other"."""
_KEPT_FROM_SECOND_SEARCH = 0.2
"""Within those limits, they leave this part of the whole budget.

With less, a table of 5,000 rows would name more rare labels and lose its main relations.
"""
_KEPT_FOR_RELATIONS = 0.3
"""The part of the whole budget that histograms leave alone, but for each column's least."""
_MIN_HISTOGRAMS, _MAX_HISTOGRAMS = 0.45, 0.9
"""The limits on what a column may take for its histograms, as shares of its own budget."""
_LATER_COLUMN_NEED, _FIRST_STEPS = 0.65, 0.25
"""Few columns take all that they may, so each later one is expected to take this part of that.

The search for common values and the votes take about the second share of a column's budget.
"""

_MOST_FIRST_STEPS, _AFFORDABLE = 0.5, 0.6
"""With the rarer votes they take up to this share. One step takes this part of what is left."""

_BOOST_POWER, _MAX_BOOST = 0.4, 3
"""A column's budget grows as this power of all columns over undeclared ones, up to this factor."""


@dataclass(frozen=True)
class ColumnBudget:
    """One column's `rho`, and the `delta` for each of its two searches for common values.

    An `audited` column and the release's `target` may take more than their share.
    """

    rho: float
    delta: float
    undeclared: tuple[str, ...]
    audited: bool = False
    target: bool = False

    @classmethod
    def of(cls, budget: Budget, names: Sequence[str], schema: Schema) -> "ColumnBudget":
        """Columns that are declared in full leave a little more for the others."""
        undeclared = tuple(undeclared_columns(names, schema))
        unknown = max(len(undeclared), 1)
        boost = min((len(names) / unknown) ** _BOOST_POWER, _MAX_BOOST)
        delta = budget.discovery_delta / unknown / 2.000001
        return cls(budget.rho / len(names) * boost, delta, undeclared)

    @property
    def is_favoured(self) -> bool:
        """Whether the column may take more than its share."""
        return self.audited or self.target

    def search(self, part: float, budget: Budget) -> float:
        """The rho of the first search, which ordinarily gets a `part` of the column's rho."""
        return max(part * self.rho, AUDITED_SEARCH * budget.rho * self.audited)

    def for_histograms(self, name: str, budget: Budget) -> float:
        """The most for all of a column's histograms. It grows with what earlier columns saved."""
        later = self._later(name)
        spare = budget.left - _KEPT_FOR_RELATIONS * budget.rho
        fair = spare / (1 + _LATER_COLUMN_NEED * later) - _FIRST_STEPS * self.rho * bool(later)
        fair = min(max(fair, _MIN_HISTOGRAMS * self.rho), _MAX_HISTOGRAMS * self.rho)
        return min(fair, self.affordable(name, budget))

    def affordable(self, name: str, budget: Budget) -> float:
        """The most that a column can take now, so that each later one still has its first steps."""
        spare = budget.left - self._later(name) * _MOST_FIRST_STEPS * self.rho
        return max(_AFFORDABLE * spare, budget.left / 200)

    def flag_counts(self, budget: Budget) -> list[float]:
        """The rho of each count that may be taken of the rare half of 0 and 1."""
        rhos = [part * self.rho for part in FLAG_COUNTS]
        return [*rhos, FAVOURED_FLAG * budget.rho] if self.is_favoured else rhos

    def threshold(self, rho: float, unit: PrivacyUnit) -> tuple[int, float]:
        """The count at which a value has an even chance in a search with `rho`, and its noise."""
        scale = scale_for(unit.rows_per_person, rho)
        return mechanisms.threshold(scale, self.delta, unit.rows_per_person), scale

    def _later(self, name: str) -> int:
        return len(self.undeclared) - 1 - self.undeclared.index(name)


def most_for_second_search(budget: Budget, spare: float) -> float:
    """As a part of the `spare` rho."""
    beyond = 1 - _KEPT_FROM_SECOND_SEARCH * budget.rho / max(spare, 1e-300)
    return min(max(beyond, _LEAST_SECOND_SEARCH), MOST_SECOND_SEARCH)


def undeclared_columns(names: Sequence[str], schema: Schema) -> list[str]:
    """The columns whose cells have to be discovered."""
    return [name for name in names if name not in schema.fields or not schema.fields[name].complete]
