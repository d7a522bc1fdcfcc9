"""What a row of a table says beside its own figures, if there are controls or inferred groups."""

from dataclasses import dataclass

from tabtrust.aggregates.proportions import LEVEL, Estimate

FEWEST_TESTED = 10
"""Large-sample intervals are far too narrow for fewer people, so their gaps are not tested."""


@dataclass(frozen=True)
class Adjustment:
    """`unadjusted` is the same figure without the controls, for the `count` people who have them.

    A report may have `rounded` it, and if it is `approximate` the adjusted figure too. If there is
    no adjusted figure, the `reason` says why.
    """

    count: int
    unadjusted: Estimate | None
    p_value: float | None = None
    reason: str | None = None
    rounded: bool = False
    approximate: bool = False

    @property
    def significant(self) -> bool:
        """Whether the gap with the controls is beyond chance."""
        return self.p_value is not None and self.p_value < LEVEL


@dataclass(frozen=True)
class ModelSummary:
    """The regression of one table. It leaves out the people who are `incomplete`.

    The `uninformative` are in categories in which all had the same decision. With a `problem`, no
    group has an adjusted figure. A `caution` weakens those that there are.
    """

    people: int
    incomplete: int
    uninformative: int = 0
    problem: str | None = None
    caution: str | None = None


@dataclass(frozen=True)
class Inference:
    """The figures that weighting by the probabilities gives, for an inferred group.

    Its least-squares estimate is as exact as that of a recorded group of the `effective_count`.
    """

    effective_count: float
    weighted: float
    weighted_ratio: float | None = None
    weighted_difference: float | None = None
