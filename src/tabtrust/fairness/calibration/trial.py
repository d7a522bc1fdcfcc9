"""Before and after, on a quarter of the rows, with a repair that was fitted on the others."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tabtrust.aggregates.metrics import log_losses
from tabtrust.aggregates.proportions import LEVEL, Z95, Estimate, critical_value
from tabtrust.aggregates.suppression import estimate_to_step, step_for
from tabtrust.arrays import Floats, Ints, log_odds, sums_by
from tabtrust.data.binning import BinnedColumn
from tabtrust.data.groups import intersections, with_missing
from tabtrust.fairness.audit.figures import GroupFigures
from tabtrust.fairness.audit.job import audit
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.result import Audit
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.fitting import Task
from tabtrust.fairness.impact.job import impact
from tabtrust.fairness.impact.result import Impact

_FEWEST_ROWS = 80
"""A quarter is held out, and under 20 rows would test nothing."""


@dataclass(frozen=True)
class GroupChange:
    """One group. `shift` is the mean move of its scores, and `movement` the mean size of a move.

    `loss` is the change in log loss. It is `worse` if that is above zero beyond chance.
    """

    columns: tuple[str, ...]
    group: tuple[str, ...]
    count: int
    before: GroupMetrics
    after: GroupMetrics
    shift: float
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

    @classmethod
    def of(
        cls, task: Task, cutoff: float, favourable: str, reference: Mapping[str, str], min_cell: int
    ) -> "Trial | None":
        """None if there are too few rows of either outcome to hold any out."""
        examples = task.examples
        if (
            len(examples) < _FEWEST_ROWS
            or min(examples.label.sum(), (1 - examples.label).sum()) < 8
        ):
            return None
        apart = examples.folds(4) == 3
        held = examples[np.flatnonzero(apart)]
        repair = task.fit(examples[np.flatnonzero(~apart)])
        scores = held.score, repair.corrected(held.rows, held.score)
        weight = held.weight if task.weighted else None
        shared: dict[str, Any] = {
            "weight": weight,
            "cutoff": cutoff,
            "min_cell": min_cell,
            "person": held.persons,
        }
        # The groups go in by name, so that ranges of numbers are cut once for all of these.
        families = [{each.column.name: _names(each) for each in family} for family in held.families]
        # A score that runs backwards is shown as it is, since the repair is given it as it is.
        alike = {"score": favourable, "label": favourable}
        audited = partial(audit, label=held.label, search=False, favourable=alike, **shared)
        audits = [[audited(score=each, groups=family) for each in scores] for family in families]
        changes = _changes(held, scores, audits)
        # A quarter of a small reference group may be too few to compare with.
        fixed = {
            name: value
            for name, value in reference.items()
            if (families[0][name] == value).sum() >= min_cell
        }
        impacts = [
            impact(groups=families[0], score=each, favourable=favourable, reference=fixed, **shared)
            for each in scores
            if families[0]
        ]
        return cls(
            changes,
            _published(changes, audits, min_cell),
            (audits[0][0], audits[0][1]),
            (impacts[0], impacts[1]) if impacts else None,
        )


def _published(
    changes: tuple[GroupChange, ...], audits: list[list[Audit]], min_cell: int
) -> tuple[GroupChange, ...]:
    before, after = (_by_group(pair[side].published for pair in audits) for side in (0, 1))
    found = [changes[0]]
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


def _by_group(audits: Iterable[GroupFigures]) -> dict[tuple[tuple[str, ...], ...], GroupMetrics]:
    tables = (table for each in audits for table in each.tables)
    return {(table.columns, row.group): row for table in tables for row in table.rows}


def _names(binned: BinnedColumn) -> pl.Series:
    return pl.Series(binned.names).gather(binned.rows(0))


def _changes(
    held: Examples, scores: tuple[Floats, Floats], audits: list[list[Audit]]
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
    moves = scores[1] - scores[0]
    harm = log_losses(held.label, log_odds(scores[1])) - log_losses(held.label, log_odds(scores[0]))
    bar, weight, changes = critical_value(LEVEL / len(before)), held.weight, []
    for columns, values, rows in tables:
        mass = sums_by(rows, weight)
        shift, movement, mean = (
            sums_by(rows, weight * each) / mass for each in (moves, abs(moves), harm)
        )
        error = np.sqrt(sums_by(rows, (weight * (harm - mean[rows])) ** 2)) / mass
        for at, group in enumerate(values):
            old, new = before[columns, group], after[columns, group]
            reach = Z95 * error[at] if old.count > 1 else math.nan
            loss = Estimate(float(mean[at]), float(mean[at] - reach), float(mean[at] + reach))
            worse = bool(old.count >= 30 and mean[at] > bar * error[at])
            moved = float(shift[at]), float(movement[at])
            changes.append(GroupChange(columns, group, old.count, old, new, *moved, loss, worse))
    return tuple(changes)
