"""Real against synthetic in named cells, with the small ones hidden."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.counting.domain import some_marginals
from tabtrust.evaluation.tables import REAL, RELEASED, Tables
from tabtrust.evaluation.usefulness.closeness import total_variation
from tabtrust.evaluation.usefulness.samples import Between, Samples, rivals
from tabtrust.table.bands import Bands, Groups
from tabtrust.table.coding import Coded
from tabtrust.table.people import head_count

_MOST_BARS = 16
_MOST_GROUPS = 40
_PAIRS_IN_A_GROUP = 200


@dataclass(frozen=True)
class Cell:
    """The share of each table that has these `values`. None hides a few people."""

    values: tuple[str, ...]
    real: float | None
    synthetic: float | None


@dataclass(frozen=True)
class GroupFidelity:
    """Total variation among a group's own rows, on the other columns."""

    columns: tuple[str, ...]
    cell: Cell
    one_way: Between
    two_way: Between | None


def cells(tables: Tables, columns: Sequence[Coded]) -> list[Cell]:
    """The cells of a marginal, in bands that may be shown."""
    return _cells(tables, Groups.of([tables.bands(each, _MOST_BARS) for each in columns]))


def widest_gap(tables: Tables, columns: Sequence[Coded]) -> Cell | None:
    """Of the cells that may be shown, the one in which the tables differ most."""
    shown = [cell for cell in cells(tables, columns) if cell.synthetic is not None]
    return max(shown, key=lambda cell: abs((cell.real or 0) - (cell.synthetic or 0)), default=None)


def blurred(tables: Tables, error: Between, found: Sequence[Cell]) -> Between:
    """A column's error can be just the share of its hidden people, so then it is rounded."""
    if all(cell.real is not None for cell in found):
        return error
    unit = tables.scope.smallest_cell / tables.rows(REAL)
    return Between(*(min(round(each / unit) * unit, 1.0) for each in error))


def by_group(
    tables: Tables, samples: Samples, names: Sequence[str], bands: Sequence[Bands]
) -> list[GroupFidelity]:
    """The largest groups of the `bands`' columns together. `names` are those of the `samples`."""
    # The yardsticks' rows fall into groups too.
    groups = Groups.of([each.over(rivals(each.column)) for each in bands])
    others = [at for at, name in enumerate(names) if name not in groups.columns]
    if not others:
        return []
    found = _cells(tables, Groups(groups.columns, groups.values, groups.rows[::2]))
    shown = [at for at, cell in enumerate(found) if cell.real]
    largest = sorted(shown, key=lambda at: -(found[at].real or 0))[:_MOST_GROUPS]

    def errors(group: int, way: int) -> Between:
        theirs = zip(samples.tables, groups.rows, strict=True)
        marginals = [
            tuple((others[at], level) for at, level in marginal)
            for marginal in some_marginals(len(others), way, max(len(others), _PAIRS_IN_A_GROUP))
        ]
        parts = [codes.compress(rows == group, axis=1) for codes, rows in theirs]
        return Between(*total_variation(samples.domain, parts, marginals).mean(axis=0).tolist())

    return [
        GroupFidelity(
            groups.columns, found[at], errors(at, 1), errors(at, 2) if others[1:] else None
        )
        for at in sorted(largest)
    ]


def _cells(tables: Tables, groups: Groups) -> list[Cell]:
    smallest = tables.scope.smallest_cell
    real, synthetic = (
        np.bincount(groups.rows[at], minlength=len(groups)) for at in (REAL, RELEASED)
    )
    people = head_count(groups.rows[REAL], len(groups), tables.persons(REAL))
    few = (people < smallest) & (smallest > 1)
    # Beside a hidden cell the others are rounded, or a subtraction would give it away.
    unit = smallest if (few & (people > 0)).any() else 1
    # The release may be a copy, so where it could be showing those few people it is hidden too.
    shares = _shares(real, few, unit), _shares(synthetic, few & (synthetic < smallest + real), unit)
    return [Cell(*each) for each in zip(groups.values, *shares, strict=True)]


def _shares(counts: Ints, hidden: Flags, unit: int) -> list[float | None]:
    rounded = np.where(counts > 0, (np.rint(counts / unit) * unit).clip(min=unit), 0)
    shares = (rounded / counts.sum()).clip(max=1).tolist()
    return [None if hide else share for hide, share in zip(hidden, shares, strict=True)]
