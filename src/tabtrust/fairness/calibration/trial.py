"""Before and after, on a quarter of the rows, with a repair that was fitted on the others."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tabtrust.aggregates.metrics import log_losses
from tabtrust.aggregates.proportions import LEVEL, Z95, Estimate, critical_value
from tabtrust.aggregates.suppression import estimate_to_step, step_for
from tabtrust.arrays import Flags, Floats, Ints, log_odds, sums_by
from tabtrust.data.binning import BinnedColumn
from tabtrust.data.groups import intersections, with_missing
from tabtrust.data.label_types import LabelType
from tabtrust.fairness.audit.figures import GroupFigures
from tabtrust.fairness.audit.job import audit
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.result import Audit
from tabtrust.fairness.calibration.base_score import as_columns
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.fitting import Task
from tabtrust.fairness.calibration.intervals import fewest_rows
from tabtrust.fairness.impact.job import impact
from tabtrust.fairness.impact.result import Impact

_FEWEST_ROWS = 80
"""A quarter is held out, and under 20 rows would test nothing."""
_FEWEST_OF_AN_OUTCOME = 8


@dataclass(frozen=True)
class GroupChange:
    """One group. `shift` is the mean move of its scores, and `movement` the mean size of a move.

    `loss` is the change in log loss; for an amount, that in squared error as a share of everyone's
    before. It is `worse` if that is above zero beyond chance. Several classes have no shift.
    """

    columns: tuple[str, ...]
    group: tuple[str, ...]
    count: int
    before: GroupMetrics
    after: GroupMetrics
    shift: float | None
    movement: float
    loss: Estimate
    worse: bool

    @property
    def approximate(self) -> bool:
        """Whether hidden people move its figures."""
        return self.before.approximate


@dataclass(frozen=True, eq=False)
class Trial:
    """The first of the `changes` is everyone's. Each pair is before and after.

    A report shows those that are `published`.
    """

    changes: tuple[GroupChange, ...]
    published: tuple[GroupChange, ...]
    audits: tuple[Audit, Audit]
    impacts: tuple[Impact, Impact] | None
    cutoff: float

    @classmethod
    def of(
        cls, task: Task, cutoff: float, favourable: str, reference: Mapping[str, str], min_cell: int
    ) -> "Trial | None":
        """None if there are too few rows of either outcome to hold any out."""
        examples, label_type = task.examples, task.base.label_type
        apart = examples.folds(4) == 3
        if not _can_be_tested(task, apart):
            return None
        held = examples[np.flatnonzero(apart)]
        repair = task.fit(examples[np.flatnonzero(~apart)])
        outputs = repair.corrected(held.rows, held.score)
        scores = held.score, repair.predictions(outputs)
        weight = held.weight if task.weighted else None
        shared: dict[str, Any] = {"weight": weight, "min_cell": min_cell, "person": held.persons}
        # The groups go in by name, so that ranges of numbers are cut once for all of these.
        families = [{each.column.name: _names(each) for each in family} for family in held.families]
        audited = partial(audit, label=held.label, search=False, label_type=label_type, **shared)
        if is_binary := label_type == LabelType.BINARY:
            # A score that runs backwards is shown as it is, since the repair is given it as it is.
            alike = {"score": favourable, "label": favourable}
            audited = partial(audited, favourable=alike, cutoff=cutoff)
        ends = outputs[:, 1:] if repair.interval else None
        audits = [
            [
                audited(score=as_columns(scores[0]), groups=family),
                audited(score=as_columns(scores[1]), groups=family, interval=ends),
            ]
            for family in families
        ]
        effects = _effects(held, label_type, scores)
        changes = _changes(held, label_type, effects, audits)
        published = _published(changes, audits, min_cell)
        if not is_binary and any(each.approximate for each in published):
            means = partial(audit, search=False, label_type=LabelType.AMOUNT, **shared)
            published = _from_pools(published, effects, means, families)
        shared |= {"cutoff": cutoff}
        # A quarter of a small reference group may be too few to compare with.
        fixed = {
            name: value
            for name, value in reference.items()
            if (families[0][name] == value).sum() >= min_cell
        }
        impacts = [
            impact(groups=families[0], score=each, favourable=favourable, reference=fixed, **shared)
            for each in scores
            if families[0] and is_binary
        ]
        return cls(
            changes,
            published,
            (audits[0][0], audits[0][1]),
            (impacts[0], impacts[1]) if impacts else None,
            cutoff,
        )


def _can_be_tested(task: Task, apart: Flags) -> bool:
    label, level = task.examples.label, task.method.interval
    if len(label) < _FEWEST_ROWS or (level and (~apart).sum() < fewest_rows(level)):
        return False
    if task.base.label_type == LabelType.BINARY:
        return bool(min(label.sum(), (1 - label).sum()) >= _FEWEST_OF_AN_OUTCOME)
    return all(np.ptp(label[side]) for side in (apart, ~apart))


def _effects(held: Examples, label_type: LabelType, scores: tuple[Floats, Floats]) -> Floats:
    """Shaped (3, rows): the move of each score, its size, and the rise in the row's loss."""
    moves = scores[1] - scores[0]
    if label_type == LabelType.CLASSES:
        moves = abs(moves).sum(axis=1) / 2
    return np.array([moves, abs(moves), _harm(held, label_type, scores)])


def _harm(held: Examples, label_type: LabelType, scores: tuple[Floats, Floats]) -> Floats:
    """The rise in each row's loss."""
    if label_type == LabelType.BINARY:
        before, after = (log_losses(held.label, log_odds(each)) for each in scores)
    elif label_type == LabelType.AMOUNT:
        before, after = ((each - held.label) ** 2 for each in scores)
        return (after - before) / (np.average(before, weights=held.weight) or 1)
    else:
        own = np.arange(len(held)), held.label.astype(np.int64)
        before, after = (-np.log(each[own].clip(min=np.finfo(float).eps)) for each in scores)
    return after - before


def _published(
    changes: tuple[GroupChange, ...], audits: list[list[Audit]], min_cell: int
) -> tuple[GroupChange, ...]:
    before, after = (_by_group(pair[side].published for pair in audits) for side in (0, 1))
    old_overall, new_overall = (each.published_overall for each in audits[0])
    found = [replace(changes[0], before=old_overall, after=new_overall)]
    for each in changes[1:]:
        old, new = (side.get((each.columns, each.group)) for side in (before, after))
        if old is not None and new is not None:
            loss = (
                estimate_to_step(each.loss, step_for(old.count, min_cell))
                if old.approximate
                else each.loss
            )
            found.append(replace(each, count=old.count, before=old, after=new, loss=loss))
    return tuple(found)


def _from_pools(
    published: tuple[GroupChange, ...],
    effects: Floats,
    audited: Callable[..., Audit],
    families: list[dict[str, pl.Series]],
) -> tuple[GroupChange, ...]:
    """Each effect is audited as an amount, so that its means hide the same people as the bias."""
    means = [
        _by_group(audited(label=own, score=own, groups=each).published for each in families)
        if np.ptp(own)
        else {}
        for own in effects
    ]

    def pooled(change: GroupChange) -> GroupChange:
        rows = (each.get((change.columns, change.group)) for each in means)
        shift, movement, loss = (
            row.metrics["mean_outcome"] if row else Estimate(*[float(own[0])] * 3)
            for row, own in zip(rows, effects, strict=True)
        )
        moved = None if change.shift is None else shift.value
        return replace(change, shift=moved, movement=movement.value, loss=loss)

    return tuple(pooled(each) if each.approximate else each for each in published)


def _by_group(audits: Iterable[GroupFigures]) -> dict[tuple[tuple[str, ...], ...], GroupMetrics]:
    tables = (table for each in audits for table in each.tables)
    return {(table.columns, row.group): row for table in tables for row in table.rows}


def _names(binned: BinnedColumn) -> pl.Series:
    return pl.Series(binned.names).gather(binned.rows(0))


def _changes(
    held: Examples, label_type: LabelType, effects: Floats, audits: list[list[Audit]]
) -> tuple[GroupChange, ...]:
    before, after = (
        {((), ()): audits[0][side].overall} | _by_group(pair[side].figures for pair in audits)
        for side in (0, 1)
    )
    tables: list[tuple[tuple[str, ...], tuple[tuple[str, ...], ...], Ints]] = [
        ((), ((),), np.zeros(len(held), np.int64))
    ]
    for family in held.families:
        tables += [
            (each.columns, each.values, each.groups().rows[0])
            for each in intersections([*map(with_missing, family)])
        ]
    harm, has_classes = effects[-1], label_type == LabelType.CLASSES
    bar, weight, changes = critical_value(LEVEL / len(before)), held.weight, []
    for columns, values, rows in tables:
        mass = sums_by(rows, weight)
        shift, movement, mean = (sums_by(rows, weight * each) / mass for each in effects)
        error = np.sqrt(sums_by(rows, (weight * (harm - mean[rows])) ** 2)) / mass
        for at, group in enumerate(values):
            old, new = before[columns, group], after[columns, group]
            reach = Z95 * error[at] if old.count > 1 else math.nan
            loss = Estimate(float(mean[at]), float(mean[at] - reach), float(mean[at] + reach))
            worse = bool(old.count >= 30 and mean[at] > bar * error[at])
            moved = None if has_classes else float(shift[at]), float(movement[at])
            changes.append(GroupChange(columns, group, old.count, old, new, *moved, loss, worse))
    return tuple(changes)
