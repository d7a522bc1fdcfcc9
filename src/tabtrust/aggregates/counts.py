"""Counting coded rows into many tables at once."""

from collections.abc import Iterator, Sequence

import numpy as np

from tabtrust.aggregates.domain import Axis, Domain, Marginal
from tabtrust.arrays import Codes, Ints
from tabtrust.kernels import in_threads, kernel, slices
from tabtrust.parts import Parts

_BLOCK_BYTES = 2**25
"""Bounds the regrouped codes that are held at once."""
_BATCH_CELLS = 2**20
"""Bounds one table's counts in a batch, to 8 MiB."""
_MIN_THREADED_WORK = 2_000_000
"""In rows times marginals. Less is counted on one thread."""


def count(domain: Domain, codes: Codes, marginals: Sequence[Marginal]) -> Ints:
    """The tables of counts for `marginals`, flat and end to end."""
    axes, layout, sizes = _layout(domain, marginals)
    starts = np.concatenate([[0], sizes[layout].prod(axis=1).cumsum()])
    counts = np.zeros(starts[-1], dtype=np.int64)

    def add(grouped: Codes) -> None:
        parts = slices(len(layout), len(layout) * grouped.shape[1] > _MIN_THREADED_WORK)
        in_threads(lambda part: _add(grouped, layout[part], sizes, starts[part], counts), parts)

    block = max(1, min(2**16, _BLOCK_BYTES // (2 * len(axes) + 1)))
    for start in range(0, codes.shape[1], block):
        some = codes[:, start : start + block].astype(np.uint16, copy=False)
        add(regroup(domain, some, axes))
    return counts


def count_parts(domain: Domain, parts: Parts[Codes], marginals: Sequence[Marginal]) -> list[Ints]:
    """Each marginal's table of counts, over all the parts."""
    counts = parts.total(lambda codes: count(domain, codes, marginals))
    return np.split(counts, np.cumsum([domain.cells(each) for each in marginals])[:-1])


def count_in_batches(
    domain: Domain, tables: Sequence[Codes], marginals: Sequence[Marginal]
) -> Iterator[tuple[slice, Ints, Ints]]:
    """Count several tables' rows in bounded memory.

    Each batch is some of the `marginals`, where each starts, and counts shaped (tables, cells).
    """
    bounds = np.cumsum([0, *map(domain.cells, marginals)])
    first = 0
    while first < len(marginals):
        last = max(int(np.searchsorted(bounds, bounds[first] + _BATCH_CELLS)) - 1, first + 1)
        part = slice(first, last)
        counts = np.array([count(domain, codes, marginals[part]) for codes in tables])
        yield part, bounds[part] - bounds[first], counts
        first = last


def regroup(domain: Domain, codes: Codes, axes: Sequence[Axis]) -> Codes:
    """Each row's group along each axis, shaped (axes, rows)."""
    grouped = np.empty((len(axes), codes.shape[1]), dtype=np.uint16)
    for (column, level), out in zip(axes, grouped, strict=True):
        _look_up(domain.groups[column][level], codes[column], out)
    return grouped


def locate(domain: Domain, codes: Codes, marginal: Marginal) -> Ints:
    """The cell of `marginal` that each row falls in."""
    cells = np.zeros(codes.shape[1], dtype=np.int64)
    for column, level in marginal:
        _append_digit(
            cells, domain.sizes[column][level], domain.groups[column][level], codes[column]
        )
    return cells


def locate_each(domain: Domain, codes: Codes, rows: Ints, marginals: Sequence[Marginal]) -> Ints:
    """The cell of each marginal that some `rows` fall in, shaped (marginals, rows)."""
    axes, layout, sizes = _layout(domain, marginals)
    grouped = np.empty((len(axes), rows.size), dtype=np.uint16)
    taken = {column: codes[column].take(rows) for column in {column for column, _ in axes}}
    for (column, level), out in zip(axes, grouped, strict=True):
        _look_up(domain.groups[column][level], taken[column], out)
    cells = np.empty((len(marginals), rows.size), dtype=np.uint32)
    _number_each(grouped, layout, sizes, cells)
    return cells


def _layout(domain: Domain, marginals: Sequence[Marginal]) -> tuple[list[Axis], Ints, Ints]:
    """The distinct axes, each marginal as positions among them (-1 pads), and their sizes."""
    axes = {axis: at for at, axis in enumerate({axis for each in marginals for axis in each})}
    width = max(map(len, marginals), default=0)
    layout = np.array(
        [[axes[axis] for axis in each] + [-1] * (width - len(each)) for each in marginals],
        dtype=np.int64,
    ).reshape(len(marginals), width)
    return list(axes), layout, np.array([*domain.shape(tuple(axes)), 1])


@kernel
def _look_up(groups: Ints, codes: Codes, out: Codes) -> None:
    for row in range(codes.size):
        out[row] = groups[codes[row]]


@kernel
def _append_digit(cells: Ints, base: int, groups: Ints, codes: Codes) -> None:
    for row in range(codes.size):
        cells[row] = cells[row] * base + groups[codes[row]]


@kernel
def _number(grouped: Codes, axes: Ints, sizes: Ints, cells: Ints) -> None:
    # Unsigned cells spare numba its check for negative indices, and let the loop vectorise.
    for row in range(cells.size):
        cells[row] = 0
    for axis in axes:
        if axis >= 0:
            size, groups = np.uint32(sizes[axis]), grouped[axis]
            for row in range(cells.size):
                cells[row] = cells[row] * size + groups[row]


@kernel
def _number_each(grouped: Codes, layout: Ints, sizes: Ints, cells: Ints) -> None:
    for table in range(layout.shape[0]):
        _number(grouped, layout[table], sizes, cells[table])


@kernel
def _add(grouped: Codes, layout: Ints, sizes: Ints, starts: Ints, counts: Ints) -> None:
    cells = np.empty(grouped.shape[1], dtype=np.uint32)
    for table in range(layout.shape[0]):
        _number(grouped, layout[table], sizes, cells)
        out = counts[starts[table] :]
        for row in range(cells.size):
            out[cells[row]] += 1
