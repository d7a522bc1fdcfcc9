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
    `favourable` is high if the outcome is good for the person. A score that is not `on_scale`,
    such as points for a default, is searched against what it means for everyone.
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
    label_type: str = "binary"
    on_scale: bool = True
    classes: tuple[str, ...] = ()
    interval: tuple[str, ...] = ()
    design_effect: float = 1.0


@dataclass(frozen=True)
class InferredMetrics(GroupMetrics):
    """A group that is known only by its probabilities, and is expected to have `count` people.

    Its `metrics` are by least squares, and as exact as those of a recorded group of the size in
    `sizes`. The probability-`weighted` ones shrink gaps.
    """

    weighted: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class GroupFigures:
    """All that is said of groups. The two errors need a probability of yes or no.

    The `parts` are the tables of `--by`, and the `inferred` ones those of `--group-probabilities`.
    The search for `uncovered` subgroups is for those that prediction intervals miss more often.
    If they take an outlying amount to be nearer, `capped` has everyone's metrics in the same way.
    """

    tables: tuple[MetricTable, ...]
    multiaccuracy: WorstCell | None
    multicalibration: WorstCell | None
    search: Search | None
    parts: tuple[MetricTable, ...] = ()
    inferred: tuple[MetricTable, ...] = ()
    uncovered: Search | None = None
    capped: GroupMetrics | None = None


@dataclass(frozen=True, eq=False, repr=False)
class AuditFigures:
    """The `figures` have every group exactly. Pages show those that are `published`."""

    overall: GroupMetrics
    figures: GroupFigures
    published: GroupFigures
    reading: AuditSettings
    notes: tuple[Finding, ...]

    @property
    def published_overall(self) -> GroupMetrics:
        """Everyone's metrics as the pages show them."""
        return self.published.capped or self.overall

    @property
    def tables(self) -> tuple[MetricTable, ...]:
        """For each column of groups, and each set of them; then inferred groups, and the parts."""
        return (*self.figures.tables, *self.figures.inferred, *self.figures.parts)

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

    @property
    def uncovered(self) -> tuple[Subgroup, ...]:
        """Where prediction intervals cover significantly less than for everyone."""
        return () if self.figures.uncovered is None else self.figures.uncovered.subgroups
