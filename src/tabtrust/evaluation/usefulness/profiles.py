"""Real against synthetic in named cells, with the small ones hidden."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.domain import some_marginals
from tabtrust.aggregates.suppression import step_for, to_step
from tabtrust.arrays import sums_by
from tabtrust.data.binning import BinnedColumn, Groups
from tabtrust.data.coding import Coded
from tabtrust.data.people import head_shares
from tabtrust.evaluation.publishing import ReleasePublisher
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.evaluation.usefulness.closeness import total_variation
from tabtrust.evaluation.usefulness.samples import BaselinedMetric, Samples, rivals

MOST_BARS = 16
"""The values of a column that fit a chart."""
_MOST_GROUPS = 40
"""The largest groups of each kind that get errors of their own."""
_PAIRS_IN_A_GROUP = 200
"""The pairs of columns that are sampled for one group's error."""


@dataclass(frozen=True)
class CellShares:
    """The share of each table that has these `values`. None hides a few people.

    The shares are `approximate` if hidden people move them.
    """

    values: tuple[str, ...]
    real: float | None
    synthetic: float | None
    approximate: bool


@dataclass(frozen=True)
class GroupFidelity:
    """Total variation among a group's own rows, on the other columns."""

    columns: tuple[str, ...]
    cell: CellShares
    one_way: BaselinedMetric
    two_way: BaselinedMetric | None


def cells(publisher: ReleasePublisher, column: Coded) -> list[CellShares]:
    """A column's cells, in bins that may be shown."""
    return _cells(publisher, Groups.of([publisher.tables.binned(column, MOST_BARS)]))


def widest_gap(publisher: ReleasePublisher, columns: Sequence[Coded]) -> CellShares | None:
    """Of the cells that may be shown, the one in which the tables differ most."""
    tables = publisher.tables
    groups = Groups.of([tables.binned(each, MOST_BARS) for each in columns])
    if columns[1:] and publisher.hides_groups and {*groups.columns} & {*publisher.columns}:
        return None
    shown = [cell for cell in _cells(publisher, groups) if cell.synthetic is not None]
    shown.sort(key=lambda cell: -abs((cell.real or 0) - (cell.synthetic or 0)))
    if not columns[1:]:
        return next(iter(shown), None)
    people = head_shares(groups.rows[REAL], len(groups), tables.persons(REAL))
    places, values = {each: at for at, each in enumerate(groups.values)}, np.array(groups.values)
    # With the margins, one cell gives the count of each way to match some of its values.
    for cell in shown[:MOST_BARS]:
        matches = (values == values[places[cell.values]]) @ 2 ** np.arange(len(columns))
        implied = sums_by(matches, people)
        if not ((implied > 0) & (implied < tables.scope.smallest_cell)).any():
            return cell
    return None


def blurred(error: BaselinedMetric, rows: int, min_cell: int) -> BaselinedMetric:
    """An error can be just the share of some hidden people, so it is rounded to more than that."""
    return BaselinedMetric(
        *(min(to_step(each, step_for(rows / 2, min_cell)), 1.0) for each in error)
    )


def published_error(
    tables: Tables, column: Coded, error: BaselinedMetric, found: Sequence[CellShares]
) -> BaselinedMetric:
    """A column's error, with its published cells in the place of the true ones."""
    # What is rare in the sample of a long table is many people in all.
    if tables.scope.is_sampled or not any(cell.approximate for cell in found):
        return error
    binned = tables.binned(column, MOST_BARS)
    true = [sums_by(binned.of_id, each / each.sum()) for each in column.counts[:HOLDOUT]]
    gaps = [(cell.real or 0) - (cell.synthetic or 0) for cell in found]
    shift = (abs(np.array([*gaps, sum(gaps)])).sum() - abs(true[0] - true[1]).sum()) / 2
    rounded = blurred(error, tables.rows(REAL), tables.scope.smallest_cell)
    return replace(rounded, synthetic=round(min(max(error.synthetic + shift, 0.0), 1.0), 9))


def by_group(
    publisher: ReleasePublisher,
    samples: Samples,
    names: Sequence[str],
    binned: Sequence[BinnedColumn],
) -> list[GroupFidelity]:
    """The largest groups of the `binned`' columns together. `names` are those of the `samples`."""
    # The yardsticks' rows fall into groups too.
    groups = Groups.of(
        [each.over(rivals(each.column, publisher.tables.resampled)) for each in binned]
    )
    others = [at for at, name in enumerate(names) if name not in groups.columns]
    if not others:
        return []
    found = _cells(publisher, Groups(groups.columns, groups.values, groups.rows[::2]))
    shown = [at for at, cell in enumerate(found) if cell.real]
    largest = sorted(shown, key=lambda at: -(found[at].real or 0))[:_MOST_GROUPS]

    def errors(group: int, way: int) -> BaselinedMetric:
        theirs = zip(samples.tables, groups.rows, strict=True)
        marginals = [
            tuple((others[at], level) for at, level in marginal)
            for marginal in some_marginals(len(others), way, max(len(others), _PAIRS_IN_A_GROUP))
        ]
        parts = [codes.compress(rows == group, axis=1) for codes, rows in theirs]
        error = BaselinedMetric(
            *total_variation(samples.domain, parts, marginals).mean(axis=0).tolist()
        )
        rows = round((found[group].real or 0) * publisher.tables.rows(REAL))
        return (
            blurred(error, rows, publisher.suppression.min_cell)
            if found[group].approximate
            else error
        )

    return [
        GroupFidelity(
            groups.columns, found[at], errors(at, 1), errors(at, 2) if others[1:] else None
        )
        for at in sorted(largest)
    ]


def _cells(publisher: ReleasePublisher, groups: Groups) -> list[CellShares]:
    published = publisher.publish(groups.columns, groups.rows, len(groups))
    shares = [
        [
            share if shown else None
            for share, shown in zip(
                (each.counts[:, 0] / len(rows)).tolist(), each.shown | exact, strict=True
            )
        ]
        for each, rows, exact in (
            (published[REAL], groups.rows[REAL], False),
            (published[RELEASED], groups.rows[RELEASED], published[REAL].shown),
        )
    ]
    approximate = (published[REAL].approximate | published[RELEASED].approximate).tolist()
    return [CellShares(*each) for each in zip(groups.values, *shares, approximate, strict=True)]
