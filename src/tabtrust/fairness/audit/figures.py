"""What an audit measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable, WorstCell
from tabtrust.fairness.audit.search import Search, Subgroup
from tabtrust.report.content import Finding


@dataclass(frozen=True)
class AuditSettings:
    """How the input was read. `outcome` and `decision` say in words when each is yes.

    The columns that are `reversed` run against the outcome, so their low end predicts it.
    `favourable` is high if the outcome is good for the person.
    """

    outcome: str
    otherwise: str
    decision: str | None
    cutoff_assumed: bool
    score: str | None
    is_probability: bool
    favourable: str
    weight: str | None
    left_out: int
    min_cell: int
    reversed: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    fixed_reference: Mapping[str, str] = field(default_factory=dict)
    bin_width: float = 0.1
    gamma: float = 0.01
    own_metrics: tuple[str, ...] = ()


@dataclass(frozen=True)
class GroupFigures:
    """All that is said of groups. The two errors and the `search` need a probability."""

    tables: tuple[MetricTable, ...]
    multiaccuracy: WorstCell | None
    multicalibration: WorstCell | None
    search: Search | None


@dataclass(frozen=True, eq=False, repr=False)
class AuditFigures:
    """The `figures` have every group exactly. Pages show those that are `published`."""

    overall: GroupMetrics
    figures: GroupFigures
    published: GroupFigures
    reading: AuditSettings
    notes: tuple[Finding, ...]

    @property
    def tables(self) -> tuple[MetricTable, ...]:
        """For each column of groups, and each set of them."""
        return self.figures.tables

    @property
    def multiaccuracy(self) -> WorstCell | None:
        """The largest bias of a named group."""
        return self.figures.multiaccuracy

    @property
    def multicalibration(self) -> WorstCell | None:
        """The least alpha for which each bin of scores in each named group is right."""
        return self.figures.multicalibration

    @property
    def search(self) -> Search | None:
        """The search for subgroups, if it was run."""
        return self.figures.search

    @property
    def subgroups(self) -> tuple[Subgroup, ...]:
        """Where the score is significantly wrong, strongest first."""
        return () if self.search is None else self.search.subgroups
