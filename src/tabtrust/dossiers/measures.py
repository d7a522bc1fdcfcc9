"""The thresholds that a project can set, and how their figures are written."""

import math
from dataclasses import dataclass
from typing import Literal

from tabtrust.errors import InputError

_DIGITS = {"ratio": 3, "share": 1, "points": 1, "count": 0, "number": 2}
"""The decimals that each kind of figure is shown with."""
_UNITS = {"share": "%", "points": " points"}


@dataclass(frozen=True)
class Measure:
    """`example` is a limit for the starting file, and `means` explains the figure to a reader."""

    title: str
    kind: Literal["ratio", "share", "points", "count", "number"]
    example: float
    means: str

    def require_limit(self, key: str, limit: float) -> None:
        """Refuse a limit that any figure would meet, as a percentage given for a share is."""
        most = math.inf if self.kind in ("count", "number") else 1
        if not 0 <= limit <= most or (key.startswith("min_") and not limit):
            span = "above 0" if key.startswith("min_") else "0 or more"
            raise InputError(
                f"[thresholds] {key} must be {span}{' and at most 1' * (most == 1)}, such as "
                f"{self.example:g}, not {limit:g}."
            )

    def spelt(self, value: float, beside: float | None = None, unit: bool = True) -> str:
        """With more digits where fewer would make it look like the figure `beside` it."""
        scale, digits = 100 if self.kind in _UNITS else 1, _DIGITS[self.kind]
        while (
            beside is not None
            and _compare(value, beside)
            and round(scale * value, digits) == round(scale * beside, digits)
            and digits < 9
        ):
            digits += 1
        return f"{scale * value:,.{digits}f}{_UNITS.get(self.kind, '') * unit}"

    def spelt_limit(self, limit: float) -> str:
        """As it was given, with no rounding."""
        return f"{limit * (100 if self.kind in _UNITS else 1):,.12g}{_UNITS.get(self.kind, '')}"


MEASURES = {
    "min_impact_ratio": Measure(
        "Lowest impact ratio",
        "ratio",
        0.8,
        "How often a group gets the good result, over how often the reference group does. It "
        "takes no account of what really followed.",
    ),
    "min_auc": Measure(
        "AUC",
        "ratio",
        0.75,
        "How often the score ranks someone who had the outcome above someone who did not. A blind "
        "guess gives 0.5.",
    ),
    "min_group_auc": Measure(
        "Lowest AUC in a group",
        "ratio",
        0.7,
        "The AUC among one group's people. A score can rank well overall and badly within a group.",
    ),
    "max_error_rate": Measure(
        "Error rate",
        "share",
        0.2,
        "The share of decisions that the outcome contradicts. A rare outcome flatters it.",
    ),
    "max_false_positive_gap": Measure(
        "Gap in false positives",
        "points",
        0.1,
        "Of those without the outcome, the share predicted to have it: the highest group's less "
        "the lowest's.",
    ),
    "max_false_negative_gap": Measure(
        "Gap in false negatives",
        "points",
        0.1,
        "Of those with the outcome, the share missed: the highest group's less the lowest's.",
    ),
    "max_bias": Measure(
        "Largest bias in a group",
        "points",
        0.05,
        "How far a group's mean score is from its rate of the outcome. Where those rates differ, "
        "an imperfect score cannot be calibrated for all groups and also equal in its errors.",
    ),
    "max_wrong_subgroups": Measure(
        "Subgroups scored wrongly",
        "count",
        0,
        "Sets of people, described by up to three columns, whose score is off beyond chance.",
    ),
    "max_missing_share": Measure(
        "Most missing in a column",
        "share",
        0.1,
        "The share of people with no value, in the least complete column that is used.",
    ),
    "min_group_size": Measure(
        "Smallest group",
        "count",
        100,
        "The people in it. With 100, a rate can be off by 10 points.",
    ),
    "min_representation": Measure(
        "Lowest representation",
        "ratio",
        0.8,
        "A group's share of the data, over its stated share of the population.",
    ),
    "max_epsilon": Measure(
        "Epsilon of the release",
        "number",
        1,
        "The bound of differential privacy on what one person can change. Lower is more private.",
    ),
    "max_release_risk": Measure(
        "Risk of the release",
        "share",
        0.05,
        "How much better the strongest attack does on those behind the release than on others.",
    ),
    "max_misleading_findings": Measure(
        "Faults of the release",
        "count",
        0,
        "Findings that would mislead the release's users, such as wild numbers or a broken law.",
    ),
    "max_unforgotten": Measure(
        "People not yet forgotten",
        "count",
        0,
        "Those on the list of erasures whose ids are still in the model.",
    ),
}


def is_beyond(key: str, value: float, limit: float) -> bool:
    """Whether a value is on the wrong side of this threshold. One that equals it is not."""
    return _compare(value, limit) == (-1 if key.startswith("min_") else 1)


def _compare(value: float, other: float) -> int:
    """0.4 - 0.3 is a little over 0.1 in binary, which must not decide anything."""
    if math.isclose(value, other, rel_tol=1e-12, abs_tol=1e-14):
        return 0
    return 1 if value > other else -1
