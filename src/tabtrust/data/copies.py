"""What a column's values show it to be: an identifier, a copy of a group, or of the label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.data.groups import MOST_NUMBERS

SAME_AS_A_GROUP = 0.95
"""The share of a blind guess's errors that a copy removes. The rest allows for typing errors."""

# A copy of the label is wrong in under both shares: of the rows, and of a blind guess's errors.
# COMPAS's is_recid, which is known only afterwards, is wrong in 3.1%. A test that is right 19
# times in 20 is a strong predictor, and no copy.
_WRONG_OF_ROWS, _WRONG_OF_BLIND = 0.035, 0.2
# An amount that is cut in two to make the label has a squared correlation with it of 0.75 at most,
# if it has one peak. More takes two separate clusters.
_TWO_CLUSTERS = 0.9
# A column with up to so many values may be another spelling of the label.
_FEW_VALUES = 12
# The errors of a blind guess below which a match could be chance: in all rows, and in the filled
# rows of a column, which may be any odd few.
_FEWEST_ERRORS, _FEWEST_WHERE_FILLED = 8, 30
# The share of distinct texts that makes an identifier, and the rows that it takes to tell.
_NEARLY_ALL, _FEWEST_ROWS = 0.9, 20
# Whole numbers that would tie so often by chance, and next to never do, were handed out in turn.
_EXPECTED_TIES = 9
# The rows in which an amount is compared with the label, to spare a sort of them all.
_MOST_COMPARED = 20_000
# These bound the size of a table of counts.
_RANGES, _LABELS, _GROUP_LABELS, _COARSE_RANGES = 220, 10_000, 250, 10
# Finer intersections than so many rows to each begin to single out people, and not groups.
_ROWS_AN_INTERSECTION, _MOST_INTERSECTIONS = 20, 500


def identifies_rows(column: Coded) -> str | None:
    """Why a column is an identifier whatever its name, if it is one."""
    filled, numbers = int(column.counts[0, :-1].sum()), column.numbers
    if filled < _FEWEST_ROWS or column.missing < _NEARLY_ALL * filled:
        return None
    if len(column.labels) >= len(numbers):
        return "different in nearly every row"
    if column.dates or (numbers != np.floor(numbers)).any():
        return None
    expected = min(filled**2 / (2 * (np.ptp(numbers) + 1)), filled)
    is_serial = expected >= _EXPECTED_TIES and filled - column.missing <= expected / 20
    return "a row number" if is_serial else None


@dataclass(frozen=True, eq=False)
class _Cells:
    """Each row's cell. The last of the `size` cells is for a missing value."""

    rows: Ints
    size: int

    @classmethod
    def of(cls, column: Coded, ranges: int, labels: int) -> "_Cells":
        cells = quantile_bins(column, column.counts[0], ranges, labels)
        return cls(cells.astype(np.int32).take(column.ids[0]), int(cells[-1]) + 1)

    def against(self, other: "_Cells") -> Ints:
        """The rows in each pair of cells, shaped (own cells, the other's)."""
        pairs = np.bincount(self.rows * other.size + other.rows, minlength=self.size * other.size)
        return pairs.reshape(self.size, other.size)


@dataclass(frozen=True, eq=False)
class GroupColumns:
    """Columns of groups, as others are compared with them. Amounts have a `coarse` form too."""

    fine: dict[str, _Cells]
    coarse: dict[str, _Cells]
    together: _Cells | None

    @classmethod
    def of(cls, columns: Sequence[Coded]) -> "GroupColumns":
        """As many of the first `columns` as the rows allow are also intersected."""
        fine = {each.name: _Cells.of(each, _RANGES, _GROUP_LABELS) for each in columns}
        coarse = {
            each.name: _Cells.of(each, _COARSE_RANGES, _GROUP_LABELS)
            for each in columns
            if len(each.numbers) > MOST_NUMBERS
        }
        together, joined = None, 0
        for cells in fine.values():
            keys = cells.rows + (0 if together is None else together.rows * cells.size)
            held = np.bincount(keys) > 0
            if held.sum() <= min(len(keys) / _ROWS_AN_INTERSECTION, _MOST_INTERSECTIONS):
                places = (held.cumsum(dtype=np.int32) - 1).take(keys)
                together, joined = _Cells(places, int(held.sum()) + 1), joined + 1
        return cls(fine, coarse, together if joined > 1 else None)

    def likeness(self, column: Coded) -> tuple[float, str]:
        """From 0 to 1, how nearly a `column` is a copy or a dummy of a group, and of which."""
        return max(self._likenesses(column), key=lambda each: each[0], default=(0.0, ""))

    def _likenesses(self, column: Coded) -> Iterator[tuple[float, str]]:
        if not self.fine:
            return
        cells = _Cells.of(column, _RANGES, _LABELS)
        for name, group in self.fine.items():
            table = cells.against(group)
            yield _gain(cells.against(self.coarse[name]) if name in self.coarse else table), name
            # A dummy of a small group says little of the others, but the group says all of it.
            if (gain := _gain(table.T)) >= SAME_AS_A_GROUP:
                yield gain, name
        if self.together and _gain(self.together.against(cells)) >= SAME_AS_A_GROUP:
            yield SAME_AS_A_GROUP, "an intersection of groups"


def label_errors(column: Coded, yes: Flags) -> int | None:
    """In how many rows a copy of the label differs from it, or None if the `column` is no copy.

    An amount is no copy just because the label was made by cutting it in two.
    """
    counts, ayes = column.counts[0], np.bincount(column.ids[0][yes], minlength=column.size)
    sides = np.stack([counts - ayes, ayes])
    totals, commonest = sides.sum(axis=1), sides[:, sides.argmax(axis=1)].T
    # Such as the size of a claim, which is 0 or blank unless there was one.
    views = [(np.stack([each, totals - each]), _FEWEST_ERRORS) for each in commonest]
    if np.count_nonzero(counts[:-1]) <= _FEW_VALUES:
        views += [(sides.T, _FEWEST_ERRORS), (sides.T[:-1], _FEWEST_WHERE_FILLED)]
    elif (clusters := _clusters(column.numbers, sides[:, : len(column.numbers)])) is not None:
        views.append((clusters, _FEWEST_WHERE_FILLED))
    found = (_copy_errors(view, fewest) for view, fewest in views)
    return min((wrong for wrong in found if wrong is not None), default=None)


def class_errors(column: Coded, classes: Ints) -> int | None:
    """The same for a label of several classes."""
    count = int(classes.max()) + 1
    if column.missing > _FEW_VALUES + count:
        return None
    cells = np.bincount(column.ids[0] * count + classes, minlength=column.size * count)
    return _copy_errors(cells.reshape(-1, count), _FEWEST_ERRORS)


def amount_errors(column: Coded, ranks: Ints) -> int | None:
    """The same for an amount, whose copy may be in other units or on a log scale.

    A row is wrong if the column, taken in the order of the label's `ranks`, steps back there.
    """
    ids = column.ids[0]
    filled = np.flatnonzero(ids < len(column.numbers))
    if len(column.numbers) <= ranks.max() / 2 or len(filled) < len(ids) / 2:
        return None
    filled = filled[:: len(filled) // _MOST_COMPARED + 1]
    ordered = filled[np.argsort(ranks[filled], kind="stable")]
    rises, steps = (np.sign(np.diff(each[ordered].astype(np.int64))) for each in (ranks, ids))
    moves = np.count_nonzero(rises)
    wrong = min(int((steps != way * rises).sum()) for way in (1, -1))
    return wrong if moves >= _FEWEST_WHERE_FILLED and wrong <= _WRONG_OF_ROWS * moves else None


def _copy_errors(table: Ints, fewest: int) -> int | None:
    blind, wrong = _errors(table)
    is_copy = blind >= fewest and wrong <= min(
        _WRONG_OF_ROWS * table.sum(), _WRONG_OF_BLIND * blind
    )
    return wrong if is_copy else None


def _clusters(numbers: Floats, sides: Ints) -> Ints | None:
    """The labels in each of two clusters, if the two `sides` of the label part the `numbers`."""
    if not (sizes := sides.sum(axis=1)).all():
        return None
    numbers = numbers / (abs(numbers[[0, -1]]).max() or 1)
    means = (sides * numbers).sum(axis=1) / sizes
    within = ((numbers - means[:, None]) ** 2 * sides).sum()
    between = np.ptp(means) ** 2 * sizes[0] * sizes[1] / sizes.sum()
    if between <= _TWO_CLUSTERS * (between + within):
        return None
    low = sides[:, numbers < means.mean()].sum(axis=1)
    return np.stack([low, sizes - low])


def _gain(table: Ints) -> float:
    """The share of errors in guessing a table's column that knowing its row removes.

    Blanks may stand for a value, as beside ticks, or be gaps in a copy, so both are tried.
    """
    views = (_errors(table), 2), (_errors(table[:-1, :-1]), _FEWEST_WHERE_FILLED)
    return max(
        (1 - wrong / blind for (blind, wrong), fewest in views if blind >= fewest), default=0.0
    )


def _errors(table: Ints) -> tuple[int, int]:
    """In guessing a table's column: blindly, and from the row.

    Each person is guessed from the others alone, or a column of many values would tell all.
    """
    if not table.size:
        return 0, 0
    totals, sizes, most = table.sum(axis=0), table.sum(axis=1), table.max(axis=1)
    right = most[most > 1].sum() + table[sizes == 1, totals.argmax()].sum()
    return int(totals.sum() - totals.max()), int(totals.sum() - right)
