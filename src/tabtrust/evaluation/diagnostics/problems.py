"""What a check of a release finds."""

from dataclasses import dataclass
from enum import StrEnum


class ProblemKind(StrEnum):
    """In the order in which a report gives them."""

    TOO_FEW_ROWS = "too few rows"
    WILD = "wild numbers"
    MEAN = "mean"
    LAW = "broken law"
    EMPTY = "empty column"
    CONSTANT = "constant column"
    LOST_VALUE = "lost value"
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


@dataclass(frozen=True)
class Problem:
    """A difference that is beyond chance, and large enough to matter.

    It `misleads` if it is so large that the release should not be used. `real` and `synthetic` are
    the figure in each table, and `detail` names the values or the law. All may be published.
    """

    kind: ProblemKind
    columns: tuple[str, ...]
    misleads: bool
    real: float | None = None
    synthetic: float | None = None
    detail: str = ""


@dataclass(frozen=True)
class Limits:
    """The sizes of a difference from which it is a warning, and from which it misleads."""

    warning: float
    misleading: float
