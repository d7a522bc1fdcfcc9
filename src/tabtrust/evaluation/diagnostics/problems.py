"""What a check of a release finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class ProblemKind(StrEnum):
    """In the order in which a report gives them."""

    TOO_FEW_ROWS = "too few rows"
    CONCLUSION = "changed conclusion"
    ORPHANS = "orphans"
    DUPLICATE_KEYS = "duplicate keys"
    CHILDREN = "children per parent"
    CHANGING = "changing constant"
    BACKWARDS = "time running backwards"
    STEP_LAW = "broken law of steps"
    RUNNING_TOTAL = "broken running total"
    TRANSITION = "transitions"
    LINKS = "relations across tables"
    SIBLINGS = "relations within histories"
    STEPS = "steps in time"
    GAPS = "gaps in time"
    WILD = "wild numbers"
    MEAN = "mean"
    EMPTY = "empty column"
    CONSTANT = "constant column"
    LOST_VALUE = "lost value"
    LAW = "broken law"
    LOST_TAIL = "lost tail"
    LOST_GROUP = "lost group"
    LOST_EFFECT = "lost effect"
    OTHER = "other"
    INVENTED = "invented values"
    OFF_GRID = "off the grid"
    OUT_OF_RANGE = "out of range"
    SHARE = "share"
    SPREAD = "spread"
    DISTRIBUTION = "distribution"
    ROW_COUNT = "row count"
    TOTAL_WEIGHT = "total weight"
    RELATIONS = "relations"
    PREDICTION = "prediction"
    GROUP_RATE = "group rate"
    PUBLIC = "changed public table"


@dataclass(frozen=True)
class Problem:
    """A difference that is beyond chance, and large enough to matter.

    It `misleads` if it is so large that the release should not be used. `real` and `synthetic` are
    the figure in each table, and `detail` names the values or the law. All may be published.
    In a database, the `columns` are named as TABLE.COL, and a problem of one `table` names that.
    """

    kind: ProblemKind
    columns: tuple[str, ...]
    misleads: bool
    real: float | None = None
    synthetic: float | None = None
    detail: str = ""
    table: str | None = None


def worst_first(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Those that mislead, and then the others, each by kind."""
    kinds = [*ProblemKind]
    return tuple(sorted(problems, key=lambda each: (not each.misleads, kinds.index(each.kind))))


@dataclass(frozen=True)
class Limits:
    """The sizes of a difference from which it is a warning, and from which it misleads."""

    warning: float
    misleading: float
