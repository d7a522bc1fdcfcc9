"""The three ways in which a private number becomes a public one. Each charges, then draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.privacy import noise
from tabtrust.privacy.budget import Budget, BudgetStep, exact_cost, scale_for

_TOP_SCORES_CHECKED = 12
"""After an inadmissible draw, the highest scores are checked until so many are admissible.

This affects only the time that a choice takes, and not its odds.
"""


@dataclass(frozen=True)
class Request:
    """The public side of a call: what it is for, and the most that it may cost."""

    purpose: str
    columns: tuple[str, ...]
    rho: float
    delta: float = 0.0


@dataclass(frozen=True)
class NoisyCounts:
    """Counts that each carry independent noise of standard deviation `sigma`."""

    counts: Floats
    sigma: float


@dataclass(frozen=True)
class CommonValues:
    """The values whose noisy count reached `threshold`, sorted, and the noisy missing count."""

    values: tuple[str, ...]
    counts: Floats
    missing: float
    sigma: float
    threshold: int


def gaussian(budget: Budget, request: Request, counts: Ints, sensitivity: int) -> NoisyCounts:
    """Release counts that one person moves by at most `sensitivity` in L2 length."""
    scale = _charge(budget, request, "gaussian", sensitivity)
    return NoisyCounts(noise.add_gaussian(counts, scale).astype(np.float64), scale)


def exponential(
    budget: Budget,
    request: Request,
    scores: Ints,
    sensitivity: int,
    log_prior: Floats,
    admissible: Callable[[int], bool],
) -> int | None:
    """Choose among the admissible indices, or return None if there is none.

    `admissible` must be a pure function of public values. It is slow, so it is asked lazily:
    drawing again after an inadmissible draw gives exactly the exponential mechanism over the
    admissible indices, and so does discarding any inadmissible ones beforehand.
    """
    scale = _charge(budget, request, "exponential", sensitivity)
    admissible = cache(admissible)
    scores = scores + np.rint(log_prior * scale).astype(np.int64)
    remaining: Ints = np.arange(len(scores))
    while remaining.size:
        index = remaining[noise.noisy_argmax(scores[remaining], scale)]
        if admissible(int(index)):
            return int(index)
        remaining = _pruned(remaining[remaining != index], scores, admissible)
    return None


def thresholded(
    budget: Budget,
    request: Request,
    values: pl.Series,
    counts: Ints,
    rows_per_person: int,
    rarest: int = 0,
) -> CommonValues:
    """Release the distinct `values` that are common. A null among them counts the missing.

    Values in up to `rarest` rows are never released, so they need not be given.
    """
    scale = _charge(budget, request, "threshold", rows_per_person)
    absent = values.is_null().to_numpy()
    considered = np.flatnonzero((counts > ignored_up_to(scale, rarest)) & ~absent)
    noisy = noise.add_gaussian(np.append(counts[considered], counts[absent].sum()), scale)
    least = threshold(scale, request.delta, rows_per_person, rarest)
    passed = np.flatnonzero(noisy[:-1] >= least)
    released = sorted(zip(values.gather(considered[passed]), noisy[passed], strict=True))
    return CommonValues(
        values=tuple(value for value, _ in released),
        counts=np.array([count for _, count in released], dtype=np.float64),
        missing=float(noisy[-1]),
        sigma=scale,
        threshold=least,
    )


def ignored_up_to(scale: float, rarest: int = 0) -> int:
    """Values this rare are dropped before noising, which keeps a column of ids cheap."""
    return max(1, int(scale / 8), rarest)


def threshold(scale: float, delta: float, rows_per_person: int, rarest: int = 0) -> int:
    """The noisy count at which a value is released.

    One person can lift at most `rows_per_person` values out of the ignored ones, each by at most
    that many rows; the chance that any then passes is at most `delta`. The 1 is there because
    the discrete Gaussian's tail at k + 1 is at most the continuous one's at k.
    """
    margin = -NormalDist().inv_cdf(delta / rows_per_person) * scale
    return ignored_up_to(scale, rarest) + rows_per_person + 1 + math.ceil(margin)


def _pruned(remaining: Ints, scores: Ints, admissible: Callable[[int], bool]) -> Ints:
    """Without the inadmissible among the highest scores. Asking costs less than drawing again."""
    kept, passed = np.ones(remaining.size, dtype=bool), 0
    for position in np.argsort(-scores[remaining]):
        kept[position] = admissible(int(remaining[position]))
        passed += kept[position]
        if passed == _TOP_SCORES_CHECKED:
            break
    return remaining[kept]


def _charge(budget: Budget, request: Request, mechanism: str, sensitivity: int) -> float:
    scale = scale_for(sensitivity, request.rho)
    rho = float(exact_cost(sensitivity, scale))
    step = BudgetStep(request.purpose, request.columns, mechanism, scale, rho, request.delta)
    budget.charge(sensitivity, step)
    return scale
