"""The thresholds that a project can set, and how their figures are written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from tabtrust.errors import InputError, did_you_mean

Kind = Literal["ratio", "share", "points", "count", "number", "index", "amount"]
LATEST, EACH_PERIOD = "latest", "each_period"
_DIGITS = {"ratio": 3, "share": 1, "points": 1, "count": 0, "number": 2, "index": 3}
"""The decimals that each kind of figure is shown with. An amount has four digits in all."""
_UNITS = {"share": "%", "points": " points"}


@dataclass(frozen=True)
class Measure:
    """`example` is a limit for the starting file, and `means` explains the figure to a reader."""

    title: str
    kind: Kind
    example: float
    means: str

    def require_limit(self, key: str, limit: float) -> None:
        """Refuse a limit that any figure would meet, as a percentage given for a share is."""
        most = math.inf if self.kind in ("count", "number", "index", "amount") else 1
        if not 0 <= limit <= most or (is_floor(key) and not limit):
            span = "above 0" if is_floor(key) else "0 or more"
            raise InputError(
                f"[thresholds] {key} must be {span}{' and at most 1' * (most == 1)}, such as "
                f"{self.example:g}, not {limit:g}."
            )

    def spelt(self, value: float, beside: float | None = None, unit: bool = True) -> str:
        """With more digits where fewer would make it look like the figure `beside` it."""
        return spelt(self.kind, value, beside, unit)

    def spelt_limit(self, limit: float) -> str:
        """As it was given, with no rounding."""
        return f"{limit * (100 if self.kind in _UNITS else 1):,.12g}{_UNITS.get(self.kind, '')}"


def spelt(kind: Kind, value: float, beside: float | None = None, unit: bool = True) -> str:
    """A figure of any kind."""
    scale = 100 if kind in _UNITS else 1
    size = math.log10(abs(value)) if value and math.isfinite(value) else 3
    digits = _DIGITS.get(kind, min(max(3 - math.floor(size), 0), 9))
    while (
        beside is not None
        and _compare(value, beside)
        and round(scale * value, digits) == round(scale * beside, digits)
        and digits < 9
    ):
        digits += 1
    return f"{scale * value:z,.{digits}f}{_UNITS.get(kind, '') * unit}"


_OF_GROUPS = {
    "min_impact_ratio": Measure(
        "Lowest impact ratio",
        "ratio",
        0.8,
        "How often a group gets the good result, over how often the reference group does. It "
        "takes no account of what really followed.",
    ),
    "min_adjusted_odds_ratio": Measure(
        "Lowest adjusted odds ratio",
        "ratio",
        0.8,
        "A group's odds of the good result over the reference group's, among people who are alike "
        "in the controls. A control that is itself unfair hides a gap.",
    ),
    "min_amount_ratio": Measure(
        "Lowest ratio of mean amounts",
        "ratio",
        0.95,
        "A group's mean pay over the reference group's; for a price, the other way round.",
    ),
    "max_adjusted_gap": Measure(
        "Largest adjusted gap",
        "amount",
        500,
        "How far a group's amount is from the reference group's, either way and in its own unit, "
        "among people who are alike in the controls.",
    ),
    "min_auc": Measure(
        "AUC",
        "ratio",
        0.75,
        "How often the score ranks someone who had the outcome above someone who did not. A blind "
        "guess gives 0.5. With several classes it is that of the worst, against the rest.",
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
    "max_relative_bias": Measure(
        "Largest relative bias in a group",
        "share",
        0.1,
        "How far a group's actual amounts are from those predicted, as a share of the predicted.",
    ),
    "max_rmse": Measure(
        "Root mean squared error",
        "amount",
        1000,
        "The size of an error in a predicted amount, in its own unit. Large errors weigh most.",
    ),
    "min_r_squared": Measure(
        "R-squared",
        "ratio",
        0.3,
        "The share of an amount's variance that the score explains. The mean alone gives 0.",
    ),
    "min_coverage": Measure(
        "Lowest coverage in a group",
        "share",
        0.85,
        "The share of a group whose actual amount lies within its prediction interval.",
    ),
}
_OF_STABILITY = {
    "max_score_psi": Measure(
        "PSI of the score",
        "index",
        0.1,
        "The population stability index: how far the scores of a period are spread otherwise than "
        "the baseline's, less what sampling explains. Over 0.1 is a shift, and 0.25 a large one.",
    ),
    "max_input_psi": Measure(
        "Largest PSI of an input",
        "index",
        0.25,
        "The same index, for the input that has moved most.",
    ),
}
OVERALL = {
    **_OF_GROUPS,
    **_OF_STABILITY,
    "max_adverse_trends": Measure(
        "Trends for the worse",
        "count",
        0,
        "Figures of accuracy, calibration or impact that worsen over the periods beyond chance.",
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
"""The keys of [thresholds] itself."""
MEASURES = OVERALL | {
    f"{which}.{key}": replace(each, title=f"{each.title}, {words}")
    for which, words, own in (
        (LATEST, "latest period", _OF_GROUPS | _OF_STABILITY),
        (EACH_PERIOD, "worst period", _OF_GROUPS),
    )
    for key, each in own.items()
}


def period_keys(which: str, limits: Mapping[str, float]) -> dict[str, float]:
    """The `limits` of the latest period, or of each, by their keys in `MEASURES`."""
    known = [*_OF_GROUPS, *_OF_STABILITY]
    for key in limits.keys() - known:
        advice = did_you_mean(key, known) or f"Its keys are {', '.join(known)}."
        raise InputError(f"[thresholds] {which} has no key {key!r}. {advice}")
    # A plain limit on the PSI is one for each period already.
    named = ((f"{which}.{key}", key) for key in limits)
    return {(full if full in MEASURES else key): limits[key] for full, key in named}


def base_of(key: str) -> str:
    """A key without any period."""
    return key.rpartition(".")[2]


def is_floor(key: str) -> bool:
    """Whether a figure must be at least its limit, and not at most."""
    return base_of(key).startswith("min_")


def is_beyond(key: str, value: float, limit: float) -> bool:
    """Whether a value is on the wrong side of this threshold. One that equals it is not."""
    return _compare(value, limit) == (-1 if is_floor(key) else 1)


def _compare(value: float, other: float) -> int:
    """0.4 - 0.3 is a little over 0.1 in binary, which must not decide anything."""
    if math.isclose(value, other, rel_tol=1e-12, abs_tol=1e-14):
        return 0
    return 1 if value > other else -1
