"""Groups that stand out in the real table and not in the release, as sepsis does by long stays."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabtrust.aggregates.proportions import critical_value
from tabtrust.aggregates.suppression import step_for, to_step
from tabtrust.arrays import Flags, Floats
from tabtrust.data.binning import MISSING, NAMELESS
from tabtrust.evaluation.diagnostics.chance import FALSE_ALARMS
from tabtrust.evaluation.diagnostics.columns import ComparedColumn
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.fairness.questions import SIZEABLE
from tabtrust.parsing.notation import spelt
from tabtrust.report.content import SMALLEST_CELL

# All are set by hand.
_EFFECT = Limits(0.5, 0.8)
"""In standard deviations: Cohen's medium and large effects."""
_RATE_FACTOR, _RATE_GAP = 2, 0.03
"""A rare outcome has small effects on that scale, so a rate also stands out by both of these."""
_KEPT = Limits(1 / 3, 0.2)
"""The part of an effect that the release has at most."""
_SIZEABLE_SHARE, _SHARE_FOR_TARGET = 0.02, 0.01
"""Of the real rows, for a group's lost effect to mislead."""
_FEWEST_CELLS = 5
"""A group has so many times the smallest cell, or rounding would leave nothing of its figures."""
_SAFE_ERRORS = 8
"""Chance cannot take most of an effect of so many standard errors, so it is not one more try."""
_CLIPPED_SHARE = 0.001
"""At each end of a column, so that no few people decide a mean."""
_MOST_BINS, _MOST_RATES, _MOST_TOLD = 30, 8, 10
"""Groups of one column, rates of one column, and problems."""
_MOST_GROUPS, _MOST_OUTCOMES, _MOST_PRODUCTS, _BLOCK = 600, 200, 2e9, 10_000
"""These bound the time and the memory. The third is of groups, outcomes and rows."""


class _Group(NamedTuple):
    column: ComparedColumn
    name: str
    ids: Flags


class _Outcome(NamedTuple):
    """The rate of a `value`, or else an amount: `origin` + `unit` * `of_id`, which may be NaN."""

    column: ComparedColumn
    value: str | None
    of_id: Floats
    origin: float = 0.0
    unit: float = 1.0


def check(
    columns: Sequence[ComparedColumn], target: str | None, side: Sequence[str] = ()
) -> Iterator[Problem]:
    """The worst lost effect of each pair of columns, worst first. Earlier columns are preferred.

    If the columns of one `side` of a join are named, only pairs across the join are tried.
    """
    groups = [each for column in columns for each in _groups(column)][:_MOST_GROUPS]
    outcomes = [each for column in columns for each in _outcomes(column)][:_MOST_OUTCOMES]
    if not groups or not outcomes:
        return
    tables = columns[0].tables
    by, of = (np.array([each.column.coded.name for each in own]) for own in (groups, outcomes))
    with np.errstate(divide="ignore", invalid="ignore"):
        # Each is shaped (tables, the group and the rest, groups, outcomes).
        people, means, variances = np.stack(
            [_moments(groups, outcomes, table) for table in (REAL, RELEASED)], axis=1
        )
        real, synthetic = means[:, 0] - means[:, 1]
        size, kept = abs(real) / np.sqrt(variances[REAL].mean(axis=0)), synthetic / real
        certainty = size / np.sqrt((1 / people[REAL]).sum(axis=0))
        # Skew fools Welch's error or the pooled one, so the larger counts.
        errors = [(each / people).sum(axis=(0, 1)) for each in (variances, variances[::-1])]
        error, change = np.sqrt(np.maximum(*errors)), abs(real - synthetic)
    fewest = _FEWEST_CELLS * max(tables.scope.smallest_cell, SMALLEST_CELL)
    tried = (by[:, None] != of) & (people[REAL].min(axis=0) >= fewest)
    if side:
        tried &= np.isin(by, side)[:, None] != np.isin(of, side)
    tried &= people[RELEASED].min(axis=0) >= fewest / _FEWEST_CELLS
    is_rate = np.array([each.value is not None for each in outcomes])
    is_multiple = means[REAL].max(axis=0) >= _RATE_FACTOR * means[REAL].min(axis=0)
    strong = (size >= _EFFECT.warning) | (is_rate & is_multiple & (abs(real) >= _RATE_GAP))
    lost = np.zeros_like(tried)
    # The target's few tests are not to be drowned by all the others.
    for family in (tried & (of == target), tried & (of != target)):
        sure = family & strong & (certainty > _critical(family))
        tries = sure & (abs(real) < _SAFE_ERRORS * error)
        lost |= sure & (kept <= _KEPT.warning) & (change > _critical(tries) * error)
    share = np.array([each.column.shares[REAL, each.ids].sum() for each in groups])[:, None]
    share = np.minimum(share, 1 - share)
    is_sizeable = (share >= _SIZEABLE_SHARE) & (people[REAL].min(axis=0) >= SIZEABLE)
    misleads = is_sizeable & (size >= _EFFECT.misleading)
    misleads |= (of == target) & (share >= _SHARE_FOR_TARGET)
    misleads &= kept <= _KEPT.misleading
    order = np.lexsort((-certainty[lost], ~misleads[lost]))
    told: set[frozenset[str]] = set()
    for at, other in np.argwhere(lost)[order].tolist():
        names = str(by[at]), str(of[other])
        if frozenset(names) not in told and len(told) < _MOST_TOLD:
            told.add(frozenset(names))
            moments = (each[..., at, other] for each in (people, means, variances))
            figures = _published(outcomes[other], *moments)
            detail = _sentence(groups[at], outcomes[other], figures)
            grave = bool(misleads[at, other])
            yield Problem(ProblemKind.LOST_EFFECT, names, grave, figures[0], figures[2], detail)


def _critical(tests: Flags) -> float:
    return critical_value(FALSE_ALARMS / max(int(tests.sum()), 1))


def _groups(column: ComparedColumn) -> Iterator[_Group]:
    """Its frequent values, or the ranges of its amounts."""
    if column.has_amounts and not column.has_few_numbers:
        binned = column.tables.binned(column.coded, _MOST_BINS)
        for at, name in enumerate(binned.names):
            if name == MISSING or name not in NAMELESS:
                yield _Group(column, name, binned.of_id == at)
    else:
        for at in _frequent(column, _MOST_BINS):
            yield _Group(column, column.value_name(at), np.arange(column.coded.size) == at)


def _outcomes(column: ComparedColumn) -> Iterator[_Outcome]:
    """Its amount, or the rates of its frequent values. Of two values, one says it all."""
    coded, split = column.coded, len(column.numbers)
    if column.has_amounts and len(column.real_numbers) > 2:
        running = coded.counts[REAL, :split].cumsum()
        few = column.chance.min_cell * column.tables.cluster_size
        beyond = min(max(few, _CLIPPED_SHARE * running[-1]), running[-1] / 2)
        low, high = column.numbers[np.searchsorted(running, [beyond, running[-1] - beyond + 0.5])]
        if not coded.dates and 0 < (unit := float(high) - float(low)) < math.inf:
            of_id = np.full(coded.size, np.nan)
            of_id[:split] = (column.numbers.clip(low, high) - low) / unit
            yield _Outcome(column, None, of_id, float(low), unit)
    else:
        frequent = _frequent(column, _MOST_RATES)
        is_binary = np.count_nonzero(column.people) == len(frequent) == 2
        for at in frequent[1:] if is_binary else frequent:
            yield _Outcome(column, column.value_name(at), 1.0 * (np.arange(coded.size) == at))


def _frequent(column: ComparedColumn, most: int) -> list[int]:
    ranked = np.argsort(-column.people, kind="stable")[:most].tolist()
    return [at for at in ranked if column.common[at]]


def _moments(groups: Sequence[_Group], outcomes: Sequence[_Outcome], table: int) -> Floats:
    """The people, means and variances, each shaped (the group and the rest, groups, outcomes).

    People are Kish's effective number with one person's rows all alike, so never too many.
    """
    tables = groups[0].column.tables
    length, persons = tables.rows(table), tables.persons(REAL)
    most = max(int(_MOST_PRODUCTS / len(groups) / len(outcomes)), 2 * _BLOCK)
    chosen = np.sort(np.random.default_rng(0).choice(length, min(length, most), replace=False))
    weights = tables.weights[table] / tables.weights[table].max() if tables.weights else None
    alike = np.full(length, tables.cluster_size)
    if table == REAL and persons is not None:
        alike = np.bincount(persons)[persons]
    sums = np.zeros((4, len(groups) + 1, len(outcomes)))
    for rows in np.array_split(chosen, math.ceil(len(chosen) / _BLOCK)):
        held = [each.ids[each.column.coded.ids[table][rows]] for each in groups]
        members = np.array([*held, np.ones(len(rows), bool)], np.float32)
        values = np.array([each.of_id[each.column.coded.ids[table][rows]] for each in outcomes])
        filled, own = ~np.isnan(values), 1.0 if weights is None else weights[rows]
        values[~filled] = 0
        terms = filled, filled * (own * alike[rows]), values, values**2
        for total, term in zip(sums, terms, strict=True):
            total += members @ (term * own).astype(np.float32).T
    weight, squares, first, second = np.stack([sums[:, :-1], sums[:, -1:] - sums[:, :-1]], axis=1)
    mean = np.where(weight > 0, first / weight, np.nan)
    # Single precision leaves a trace where there is nothing, which must not pass for an effect.
    return np.array([weight**2 / squares, mean, (second / weight - mean**2).clip(min=1e-6)])


def _published(outcome: _Outcome, people: Floats, means: Floats, variances: Floats) -> list[float]:
    """The group's figure and the rest's in each table, rounded to more than a few people move."""
    scale = 1.0 if outcome.value is not None else math.sqrt(variances.max()) * outcome.unit
    power = 10.0 ** math.floor(math.log10(scale))
    min_cell = outcome.column.chance.min_cell
    # The rest is rounded as the group is, or the column's own mean would give the group's.
    steps = [step_for(each.min() * power / scale, min_cell) for each in people]
    figures = ((outcome.origin + outcome.unit * means) / power).tolist()
    return [
        float(f"{to_step(each, step) * power:.12g}")
        for own, step in zip(figures, steps, strict=True)
        for each in own
    ]


def _sentence(group: _Group, outcome: _Outcome, figures: Sequence[float]) -> str:
    name = outcome.column.coded.name
    if outcome.value is None:
        what, words = f"the mean of {name}", [spelt(each, False) for each in figures]
    else:
        what = f"the share in which {name} is {outcome.value}"
        words = [f"{100 * min(max(0, each), 1):g}%" for each in figures]
    return (
        f"Where {group.column.coded.name} is {group.name}, {what} is about {words[0]} against "
        f"{words[1]} in the other real rows, but {words[2]} against {words[3]} in the release."
    )
