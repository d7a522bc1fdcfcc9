"""The published figures: tables of estimates, and the caps behind them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.data.binning import MISSING
from tabtrust.data.column import OTHER


@dataclass(frozen=True, eq=False)
class GroupEstimates:
    """One figure for each group of a table.

    The 95% interval from `low` to `high` allows for sampling, for privacy noise and for caps.
    `noise_margin` is the 95% margin of the noise alone, and `cap_allowance` is what was added for
    caps. Where rows are `too_few`, only the interval means anything.
    """

    value: Floats
    low: Floats
    high: Floats
    noise_margin: Floats
    cap_allowance: Floats
    too_few: Flags

    def to_dicts(self) -> list[dict[str, Any]]:
        """Plain values for each group."""
        columns = {key: each.tolist() for key, each in vars(self).items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass(frozen=True, eq=False)
class StatsTable:
    """The groups are every combination of the `columns`' `values`; the last runs fastest."""

    columns: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]
    count: GroupEstimates
    mean: Mapping[str, GroupEstimates]
    sum: Mapping[str, GroupEstimates]
    median: Mapping[str, GroupEstimates]

    @property
    def groups(self) -> list[tuple[str, ...]]:
        """Each group's values."""
        return list(product(*self.values))

    @property
    def is_named(self) -> Flags:
        """Which groups are neither "other" nor "missing" in any column."""
        return np.array([OTHER not in each and MISSING not in each for each in self.groups])

    def figures(self) -> Iterator[tuple[str, str | None, GroupEstimates]]:
        """Each kind of figure, with its column if it has one."""
        yield "count", None, self.count
        for kind, own in (("mean", self.mean), ("sum", self.sum), ("median", self.median)):
            yield from ((kind, name, each) for name, each in own.items())

    def to_dict(self) -> dict[str, Any]:
        """Plain values."""
        rows: list[dict[str, Any]] = [{"group": list(each)} for each in self.groups]
        for kind, name, estimates in self.figures():
            for row, estimate in zip(rows, estimates.to_dicts(), strict=True):
                if name is None:
                    row[kind] = estimate
                else:
                    row.setdefault(kind, {})[name] = estimate
        return {"columns": list(self.columns), "rows": rows}
