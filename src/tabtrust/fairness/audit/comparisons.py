"""The clearest difference between two groups in a metric, from their intervals."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

from tabtrust.aggregates.proportions import LEVEL, Z95, Estimate, critical_value
from tabtrust.data.binning import MISSING, in_a_sentence
from tabtrust.fairness.audit.figures import AuditFigures, InferredMetrics
from tabtrust.fairness.audit.metric_tables import of_group
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.report.content import Finding
from tabtrust.report.words import listed

MOST_COMPARED = 30
"""The largest groups of a table, of which every pair is tested."""
_FEWEST_COMPARED = 30
"""An interval of fewer people cannot be stretched to the level of many tests."""


@dataclass(frozen=True)
class Difference:
    """The `first` group's `metric` less the `second`'s."""

    metric: str
    first: GroupMetrics
    second: GroupMetrics
    gap: Estimate

    @classmethod
    def of(cls, metric: str, one: GroupMetrics, other: GroupMetrics) -> "Difference":
        """The higher first. The interval is from those of the two (Zou and Donner 2008)."""
        first, second = sorted((one, other), key=lambda row: -row.metrics[metric].value)
        (value, low, high), (base, least, most) = first.metrics[metric], second.metrics[metric]
        arms = (value - low, most - base), (high - value, base - least)
        # The errors of two inferred groups run opposite ways.
        below, above = (
            sum(each) if isinstance(one, InferredMetrics) else math.hypot(*each) for each in arms
        )
        gap = value - base
        return cls(metric, first, second, Estimate(gap, gap - below, gap + above))

    @property
    def z(self) -> float:
        """How many standard errors it is from 0, by the end of its interval on that side."""
        value, low, high = self.gap
        arm = value - low if value > 0 else high - value
        return Z95 * abs(value) / arm if arm > 0 else 0.0


def pairs(result: AuditFigures, table: MetricTable) -> list[tuple[GroupMetrics, GroupMetrics]]:
    """Those of the larger groups, the two largest first. A fixed reference is in all of them."""
    rows = [
        row
        for row in table.largest(MOST_COMPARED)
        if row.sizes.get("effective", row.count) >= _FEWEST_COMPARED
    ]
    rows.sort(key=lambda row: (MISSING in row.group, -row.count))
    fixed = tuple(map(result.reading.fixed_reference.get, table.columns))
    found = [*combinations(rows, 2)]
    return [each for each in found if fixed in (each[0].group, each[1].group)] or found


def clearest(differences: Iterable[Difference], tests: int, margin: float) -> Difference | None:
    """Of those that are wider than the `margin`, and beyond chance among so many `tests`."""
    needed = critical_value(LEVEL / 2 / max(tests, 1))
    clear = (each for each in differences if each.z > needed and abs(each.gap.value) > margin)
    return max(clear, key=_rank, default=None)


def names(table: MetricTable, found: Difference) -> tuple[str, str]:
    """The two groups, for a sentence."""
    first, second = (in_a_sentence(table.columns, row.group) for row in (found.first, found.second))
    return first, second


def both(result: AuditFigures, table: MetricTable, found: Difference) -> str:
    """For example "12% (9 to 15) for Female and 5% (4 to 6) for Male"."""
    figures = (of_group(result, found.metric, row) for row in (found.first, found.second))
    return " and ".join(map("{} for {}".format, figures, names(table, found)))


def unequal(
    result: AuditFigures,
    table: MetricTable,
    tables: int,
    lead: str,
    metrics: Mapping[str, tuple[str, float]],
) -> Iterator[Finding]:
    """A warning of the clearest difference, if so many `tables` leave one beyond chance.

    Each of the `metrics` has the words that start a sentence, and the gap that matters.
    """
    compared = pairs(result, table)
    measured = {
        name: each for name, each in metrics.items() if compared and name in compared[0][0].metrics
    }
    tests = len(compared) * len(measured) * tables
    found = (
        clearest((Difference.of(name, *each) for each in compared), tests, margin)
        for name, (_, margin) in measured.items()
    )
    if worst := max(filter(None, found), key=_rank, default=None):
        text = f"{metrics[worst.metric][0]} is {both(result, table, worst)}."
        yield Finding(text, True, lead.format(listed(table.columns)))


def _rank(found: Difference) -> tuple[bool, float]:
    """Two named groups say more than one and the people whose group is missing."""
    return MISSING not in (*found.first.group, *found.second.group), found.z
