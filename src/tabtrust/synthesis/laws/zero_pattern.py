"""Which cells of a noisy table of two columns may be empty. Only a fresh count can confirm it."""

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.synthesis.laws.margins import Margin

_MAIN_Z_THRESHOLD = 3.0
"""Sigmas that show a cell to hold most of a value's rows. In a large table others need more."""
_SHORTFALL_Z_THRESHOLD = 3.3
"""Sigmas by which a value's one filled cell may fall short of its rows, if its others are empty."""
_PLAIN_SIGMAS, _SKIP_SIGMAS, _DECIDED_SIGMAS = 8.0, 6.0, 18.0
"""The rows that chance would put in cells, for them to be taken for empty and not just thin.

That is for a cell alone; for the rest of the rows that lie all in a missing value, a zero or one of
two values; and for the rest of those that lie all in any other value, which is less often a law.
"""
_USUAL_SHORTFALL = 0.1
"""The most that the median of several such values may fall short, as a share of its rows."""
_SPILL_Z_THRESHOLD = 2.2
"""Sigmas, in a cell and in its row's shortfall together, that show a row to be in two cells."""
_LOOKUP_SHARE = 0.7
"""If this share of the rows have a value that decides the other column, it is a lookup."""
_MIN_LONG_LOOKUP = 8
"""With so many keys and results, a lookup is no accident of a few strong relations."""
_MIN_RUN = 4
"""Runs of so many numbers, on average, are no accident, and a shorter break in one may be."""
_MOST_CHANGES = 4
"""Along an ordered column whose pattern changes more often, neighbours say nothing of a value."""


def _filled(counts: Floats, sigma: float, rows: Margin, columns: Margin) -> Flags:
    """The cells that surely hold rows."""
    z_threshold = max(_MAIN_Z_THRESHOLD, np.sqrt(2 * np.log(counts.size)) + 0.6)
    is_main = (counts == counts.max(axis=1, keepdims=True)) & (2 * counts > rows.counts[:, None])
    is_main |= (counts == counts.max(axis=0)) & (2 * counts > columns.counts)
    is_main &= counts < np.minimum.outer(rows.counts, columns.counts) + 3 * sigma
    filled: Flags = counts > np.where(is_main, _MAIN_Z_THRESHOLD, z_threshold) * sigma + 0.5
    return filled


def empty_cells(counts: Floats, sigma: float, rows: Margin, columns: Margin) -> Flags:
    """A cell is taken for empty if chance would fill it, or if a value's rows are all elsewhere.

    A named value that is too rare to be seen keeps all its cells, so no law can erase it.
    """
    filled = _filled(counts, sigma, rows, columns)
    by_chance = np.outer(rows.counts, columns.counts) / rows.counts.sum()
    empty = (by_chance > _PLAIN_SIGMAS * sigma) & (counts < 1.5 * sigma + 0.5)
    by_row = _elsewhere(counts, filled, sigma, rows, columns)
    by_column = _elsewhere(counts.T, filled.T, sigma, columns, rows)
    empty |= by_row | by_column.T
    # Between two measurements, a corner of the table is only ever thin.
    empty &= ~filled & ~np.outer(rows.is_continuous, columns.is_continuous)
    # A rare result of a lookup belongs with the keys that have none yet, if those have room for it.
    least = (
        0.0 if _is_long_lookup(own, keys) else _MAIN_Z_THRESHOLD * sigma
        for own, keys in ((by_column, columns), (by_row, rows))
    )
    empty = _spared(empty, filled, next(least), rows, columns.counts)
    return _spared(empty.T, filled.T, next(least), columns, rows.counts).T


def _is_long_lookup(elsewhere: Flags, keys: Margin) -> bool:
    is_settled = elsewhere.any(axis=1)
    is_most = keys.counts @ is_settled > _LOOKUP_SHARE * keys.counts.sum()
    return bool(is_most and min(is_settled.sum(), elsewhere.shape[1]) >= _MIN_LONG_LOOKUP)


def converse(empty: Flags, counts: Floats, sigma: float, rows: Margin, columns: Margin) -> Flags:
    """Where some values always skip a column, the cells in which the others would skip it too.

    Each of those may be too thin to judge, so they are judged together. A few rows that are missing
    for other reasons would not show, so they are proposed apart from the `empty` ones.
    """

    def along(empty: Flags, counts: Floats, rows: Margin, columns: Margin) -> Flags:
        others, filled = np.zeros_like(empty), _filled(counts, sigma, rows, columns)
        allowed = ~empty & (columns.counts > _MAIN_Z_THRESHOLD * sigma)
        for column in np.flatnonzero(columns.is_skip):
            skips = allowed[:, column] & (allowed.sum(axis=1) == 1)
            inside = np.arange(rows.ordered)
            beside = np.zeros_like(skips)
            beside[inside] = np.convolve(skips[inside], [1, 1, 1])[1:-1] > 0 if inside.size else 0
            is_mixed = beside & rows.is_joined & (counts[:, column] > sigma)
            rest = ~(skips | is_mixed | filled[:, column] | empty[:, column])
            rest &= (np.arange(rest.size) < rows.ordered) | (
                rows.counts > _MAIN_Z_THRESHOLD * sigma
            )
            is_empty = counts[rest, column].sum() < _SPILL_Z_THRESHOLD * sigma * rest.sum() ** 0.5
            is_begun = empty[skips].any() or empty[: rows.ordered, column].any()
            others[rest, column] = is_begun and is_empty
        return others

    return along(empty, counts, rows, columns) | along(empty.T, counts.T, columns, rows).T


def still_empty(earlier: Flags, counts: Floats, sigma: float) -> Flags:
    """Of the cells that a coarser table left empty, those whose row and column here agree."""
    kept = earlier.copy()
    for axis in (0, 1):
        cells, own = earlier.sum(axis=axis, keepdims=True), counts * earlier
        kept &= own.sum(axis=axis, keepdims=True) < _SPILL_Z_THRESHOLD * sigma * cells**0.5 + 1
        kept &= own.max(axis=axis, keepdims=True) < _MAIN_Z_THRESHOLD * sigma + 1
    return kept


def borders(empty: Flags, rows: Margin, columns: Margin) -> Flags:
    """The empty cells that a threshold inside a group of numbers may reach into."""

    def along(cells: Flags, margin: Margin) -> Flags:
        inside, edge = np.arange(margin.ordered), np.zeros_like(cells)
        before, after = (inside - 1).clip(min=0), (inside + 1).clip(max=margin.ordered - 1)
        edge[inside] = ~(cells[before] & cells[after]) & margin.is_joined[inside, None]
        return edge

    return empty & (along(empty, rows) | along(empty.T, columns).T)


def _elsewhere(counts: Floats, filled: Flags, sigma: float, rows: Margin, columns: Margin) -> Flags:
    """The other cells of each row that lies all in one cell."""
    place, total = counts.argmax(axis=1), rows.counts.sum()
    most, is_single = counts.max(axis=1), filled.sum(axis=1) == 1
    # A rare key may have been named and its result not, or the other way round.
    is_single &= ~(rows.is_pooled & columns.is_pooled[place])
    # The rows outside a value's fullest cell are known twice: from its total, and from its cells.
    by_total = CountEstimate(rows.counts - most, np.hypot(rows.sigmas, sigma))
    noise = sigma * np.sqrt(np.count_nonzero(columns.counts) - 0.99)
    rest = by_total.given(CountEstimate(counts @ (columns.counts > 0) - most, 0 * most + noise))
    shortfall, sizes = rest.counts, np.maximum(most + rest.counts, 1)
    is_whole = is_single & (shortfall < _SHORTFALL_Z_THRESHOLD * rest.sigmas + 1)
    is_whole &= 2.5 * shortfall < sizes
    # Thin rows pass that by chance, so those that lie in the same cell must pass it together.
    for column in np.unique(place[is_whole]):
        own = is_single & (place == column)
        error = np.median(rest.sigmas[own] / sizes[own]) / np.sqrt(own.sum())
        if np.median(shortfall[own] / sizes[own]) > max(_USUAL_SHORTFALL, 3 * error):
            is_single[own] = is_whole[own] = False
    _fill_runs(is_whole, place, filled, rows.ordered)
    keyed = max(rows.counts @ (is_whole | ~rows.is_pooled), total / 2)
    if rows.counts @ is_whole > _LOOKUP_SHARE * keyed and np.unique(place[is_whole]).size > 1:
        # In a lookup, a key that falls short does so by noise. A parent stands for several keys.
        is_whole = np.where(
            rows.is_pooled, is_whole & (shortfall < sizes / 8), is_whole | is_single
        )
    else:
        moved = sums_by(place, rows.counts * is_whole, len(columns.counts))
        moved *= 1 - columns.counts / total
        is_whole &= (moved > np.where(columns.is_skip, _SKIP_SIGMAS, _DECIDED_SIGMAS) * sigma)[
            place
        ]
    others: Flags = is_whole.reshape(-1, 1) & (np.arange(counts.shape[1]) != place[:, None])
    # A group of numbers may lie across a threshold, with some of its rows in its neighbour's cell.
    inside = np.arange(rows.ordered)
    for beside in ((inside - 1).clip(min=0), (inside + 1).clip(max=rows.ordered - 1)):
        spilt = counts[inside, place[beside]] + shortfall[inside] > _SPILL_Z_THRESHOLD * sigma + 1
        others[inside, place[beside]] &= ~(spilt & rows.is_joined[inside])
    return others


def _fill_runs(is_whole: Flags, place: Ints, filled: Flags, ordered: int) -> None:
    """In place, a number that fell short by noise joins a run of neighbours in one cell."""
    whole = np.flatnonzero(is_whole[:ordered])
    if whole.size < _MIN_RUN or np.count_nonzero(np.diff(place[whole])) > whole.size / _MIN_RUN:
        return
    for row in np.flatnonzero(~is_whole[:ordered]):
        after = np.searchsorted(whole, row)
        # The ends of the column close a run as a neighbour would.
        start, stop = np.concatenate([[-1], whole, [ordered]])[after : after + 2]
        places = place[whole[max(after - 1, 0) : after + 1]]
        is_elsewhere = np.delete(filled[row], places[0]).any()
        if stop - start <= _MIN_RUN and places[0] == places[-1] and not is_elsewhere:
            is_whole[row], place[row] = True, places[0]


def _spared(empty: Flags, filled: Flags, least: float, margin: Margin, others: Floats) -> Flags:
    """Each row that was not seen follows its neighbours where they agree.

    Without such, it stays free unless it has the `least` rows for a fresh count to show a mistake.
    """
    empty, is_seen = empty.copy(), np.asarray(filled.any(axis=1))
    seen = np.flatnonzero(is_seen[: margin.ordered])
    clashes = (empty[seen[1:]] & filled[seen[:-1]]) | (filled[seen[1:]] & empty[seen[:-1]])
    is_smooth = clashes.any(axis=1).sum() <= min(_MOST_CHANGES, (seen.size - 1) / 2)
    for row in np.flatnonzero(~is_seen):
        after = np.searchsorted(seen, row)
        if row >= margin.ordered or (seen.size and not is_smooth):
            empty[row] &= margin.counts[row] > least
        elif seen.size:
            empty[row] |= empty[seen[max(after - 1, 0) : after + 1]].all(axis=0)
        # Its rows must fit in the cells that are left to it.
        if others @ ~empty[row] < margin.counts[row]:
            empty[row] = False
    return empty
