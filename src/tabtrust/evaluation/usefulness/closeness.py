"""Total variation distance between the real table and others, on marginals of a few columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tabtrust.aggregates.counts import count_in_batches, locate
from tabtrust.aggregates.domain import Domain, Marginal, some_marginals
from tabtrust.aggregates.keys import renumber
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.data.column import MAX_BINS
from tabtrust.evaluation.usefulness.samples import DECILES
from tabtrust.io.reading import open_table
from tabtrust.kernels import in_threads

MOST_MARGINALS = 2_000
"""Of each number of columns. It is a heuristic that bounds the time on a wide table."""
_ALWAYS_DENSE_CELLS = 1_000
"""A marginal this small is counted in full, however few the rows."""


def mean_error(real: Any, other: Any, way: int, coded: bool = False) -> float:
    """One figure of `evaluate`, for benchmarks. In `coded` tables every number is its own cell."""
    rows = [open_table(each, peek=True).read() for each in (real, other)]
    columns = [Coded.of(name, rows) for name in rows[0].names]
    cells = [
        np.arange(each.size) if coded else quantile_bins(each, each.counts[0], DECILES, MAX_BINS)
        for each in columns
    ]
    tables = [
        np.array([at[each.ids[table]] for at, each in zip(cells, columns, strict=True)], np.uint16)
        for table in range(2)
    ]
    domain = Domain([int(each.max()) + 1 for each in cells])
    marginals = some_marginals(len(columns), way, MOST_MARGINALS)
    return float(total_variation(domain, tables, marginals).mean())


def total_variation(
    domain: Domain, tables: Sequence[Codes], marginals: Sequence[Marginal]
) -> Floats:
    """From the first table to each of the others, shaped (marginals, others). 1 if one is empty."""
    lengths = np.array([table.shape[1] for table in tables])
    sizes = np.array([domain.cells(each) for each in marginals], dtype=np.int64)
    overlaps = np.zeros((len(marginals), len(tables) - 1))

    def common(counts: Floats | Ints) -> Floats:
        shares = counts / lengths.clip(min=1)[:, None]
        least: Floats = np.minimum(shares[0], shares[1:])
        return least.T

    def sparse(marginal: Marginal) -> Floats:
        cells, size = renumber(np.concatenate([locate(domain, each, marginal) for each in tables]))
        parts = np.split(cells, lengths.cumsum()[:-1])
        counts = np.array([np.bincount(each, minlength=size) for each in parts])
        sums: Floats = common(counts).sum(axis=0)
        return sums

    # A table with more cells than rows is mostly empty, and quicker to count by its rows.
    is_dense = sizes <= max(lengths.sum() // 2, _ALWAYS_DENSE_CELLS)
    dense, wide = np.flatnonzero(is_dense), np.flatnonzero(~is_dense)
    for part, starts, counts in count_in_batches(
        domain, tables, [marginals[at] for at in dense.tolist()]
    ):
        overlaps[dense[part]] = np.add.reduceat(common(counts.astype(np.float64)), starts)
    if wide.size:
        overlaps[wide] = in_threads(sparse, [marginals[at] for at in wide.tolist()])
    return (1 - overlaps).round(12).clip(0, 1)
