"""Kaplan-Meier curves of both tables, at times that single nobody out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.suppression import step_for, to_step
from tabtrust.arrays import Flags, Floats
from tabtrust.evaluation.analyses.model import CompleteCases, PosedModel

_MOST_TIMES, _MOST_LEVELS, _MOST_VARIABLES = 50, 6, 5
"""Points of a curve, pairs of curves in a chart, and charts by a variable. Set by hand."""


@dataclass(frozen=True)
class Survival:
    """The share that has had no event by a `time`."""

    time: float
    survival: float


@dataclass(frozen=True)
class SurvivalCurve:
    """Of the cases at one `level` of a `variable`, or of all if there is none."""

    variable: str | None
    level: str | None
    real: tuple[Survival, ...]
    synthetic: tuple[Survival, ...]


def curves(model: PosedModel, min_cell: int) -> Iterator[SurvivalCurve]:
    """A release may be a copy, so its curves are held to the same rules."""
    samples, times = (model.real, model.synthetic), _round_times(model.real, min_cell)
    groups: list[tuple[str | None, str | None, list[Flags]]] = [
        (None, None, [np.ones(len(each.persons), dtype=bool) for each in samples])
    ]
    few = [(label, own) for label, own in model.discrete.items() if own.size <= _MOST_LEVELS]
    for label, levels in few[:_MOST_VARIABLES]:
        for at, name in enumerate(levels.names):
            groups.append((label, name, [each.levels[label] == at for each in samples]))
    for variable, level, rows in groups:
        real, synthetic = (
            (*_published(each, own, times, min_cell),)
            for each, own in zip(samples, rows, strict=True)
        )
        if real[1:]:
            yield SurvivalCurve(variable, level, real, synthetic)


def _round_times(sample: CompleteCases, min_cell: int) -> Floats:
    """Up to the time that `min_cell` people reach, so that no outlier sets their step."""
    ends = np.zeros(sample.persons.max() + 1)
    np.maximum.at(ends, sample.persons, sample.cases.times)
    last = float(np.sort(ends)[-min_cell])
    step = step_for(_MOST_TIMES / 2 / last, 1) if last else 1.0
    return np.array([float(f"{at * step:.12g}") for at in range(1, int(last / step + 1e-9) + 1)])


def _published(
    sample: CompleteCases, rows: Flags, times: Floats, min_cell: int
) -> Iterator[Survival]:
    """Each point follows the events of `min_cell` people, and as many are still followed."""
    if (people := sample.people(rows)) < min_cell:
        return
    cases, since = sample.cases, -np.inf
    step = min(step_for(people, min_cell), 0.1) if min_cell > 1 else 1e-9
    shares = _kaplan_meier(cases.times[rows], cases.response[rows], cases.weights[rows], times)
    yield Survival(0.0, 1.0)
    for time, share in zip(times.tolist(), shares.tolist(), strict=True):
        if min_cell > 1 and sample.people(rows & (cases.times > time)) < min_cell:
            return
        ended = rows & (cases.response > 0) & (cases.times > since) & (cases.times <= time)
        if sample.people(ended) >= min_cell:
            yield Survival(time, to_step(share, step))
            since = time


def _kaplan_meier(times: Floats, events: Floats, weights: Floats, at: Floats) -> Floats:
    distinct, places = np.unique(times, return_inverse=True)
    at_risk = np.bincount(places, weights)[::-1].cumsum()[::-1]
    shares = np.append(1, (1 - np.bincount(places, weights * events) / at_risk).cumprod())
    return shares[np.searchsorted(distinct, at, side="right")]
