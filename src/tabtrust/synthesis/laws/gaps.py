"""A column that closely follows another is modelled as that other and the gap between them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.conditions import Condition
from tabtrust.data.formulas import Expression, operation
from tabtrust.data.rules import Amounts, Forbid, Formula, Order
from tabtrust.parsing.notation import Dates, Numbers, spelt
from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.privacy.views import RawView
from tabtrust.synthesis.laws.amounts import ChanceRows, readers
from tabtrust.synthesis.laws.confirmation import affordable
from tabtrust.synthesis.one_way import OneWay

_WHOLE = Numbers(0, integer=True)
_UNITS_A_SPREAD = 1e5
"""Gaps between floats are counted in so many units to a standard deviation of the column."""
_DOUBLINGS = 45
"""The first histogram has a cell for each doubling, up to this one."""
_Z_THRESHOLD, _NEXT_Z_THRESHOLD = 4.2, 2.5
"""Sigmas that show a doubling to hold rows; fewer will do for the one next to such."""
_NOISE_SHARE, _LEAST_BUDGET_SHARE, _MOST_BUDGET_SHARE = 0.002, 0.005, 0.02
"""For each of the two histograms: the noise that it aims for, and bounds on its cost."""
_MOST_RANGES = 40
"""About how many the second has."""


@dataclass(frozen=True)
class Gap:
    """From the `order`'s first column to its second, in whole `units`. It gives the `output`."""

    order: Order
    output: str
    unit: float
    one_way: OneWay

    @property
    def name(self) -> str:
        """Of its column."""
        return self.one_way.column.name

    @property
    def base(self) -> str:
        """The column that the output is worked out from."""
        return self.order.names[self.output == self.order.names[0]]

    @property
    def sign(self) -> int:
        """Of the gap in that formula."""
        return 1 if self.output == self.order.names[1] else -1

    @property
    def formula(self) -> Formula:
        """For the output."""
        gap: Expression = self.name if self.unit == 1 else operation("*", self.name, self.unit)
        return Formula(self.output, operation("+" if self.sign > 0 else "-", self.base, gap))

    @property
    def presence(self) -> Forbid:
        """Wherever both columns have a value, so has the gap."""
        present = [~Condition.parse(name, None) for name in self.order.names]
        return Forbid((*present, Condition.parse(self.name, None)))

    def cells(self, amounts: Amounts) -> Ints:
        """Those of some rows, from the `amounts` of the order's two columns."""
        units, column = _in_units(self.order, self.unit, amounts), self.one_way.column
        return np.where(np.isnan(units), column.missing, column.range_of(units))

    def statement(self, base: Column) -> str:
        """In words."""
        column = self.one_way.column
        drawn = np.flatnonzero(self.one_way.counts[: column.ranges])
        ends = column.low[drawn[0]] * self.unit, column.high[drawn[-1]] * self.unit
        low, high = (spelt(float(f"{end:.3g}") + 0.0, False) for end in ends)
        days = " days" if isinstance(base.notation, Dates) else ""
        return f"{self.order.names[1]} is {self.order.names[0]} plus {low} to {high}{days}."


def measure_gap(
    view: RawView,
    chance: ChanceRows,
    order: Order,
    output: str,
    rows: float,
    taken: Collection[str],
    bounds: tuple[float, float],
) -> tuple[RawView, Gap] | None:
    """The view with the gap's column, and the gap, which lies within the `bounds`, in days."""
    first, second = order.names
    name = f"{second} - {first}"
    while name in taken:
        name += "'"
    notation = chance.columns[output].notation
    assert notation is not None
    unit = notation.grid.step / notation.per_day
    unit = unit or chance.samples[output].moments[1] / _UNITS_A_SPREAD or 1.0
    columns = [chance.columns[each] for each in order.names]
    view = view.beside(name, readers(columns), partial(_in_units, order, unit))
    rho = affordable(view.budget, _NOISE_SHARE * rows, _LEAST_BUDGET_SHARE, _MOST_BUDGET_SHARE)
    low, high = np.ceil(bounds[0] / unit - 1e-6), np.floor(bounds[1] / unit + 1e-6)
    if (measured := gap_histogram(view, name, rho, (low, high))) is None:
        return None
    fine, estimate = measured
    counts = estimate.counts.clip(min=0)
    counts[fine.other], counts[fine.missing] = 0.0, max(counts[fine.missing], 1e-3)
    if not counts[: fine.ranges].any():
        return None
    found = NoisyColumn(fine, estimate, DomainOrigin.DISCOVERED)
    sigmas = np.where(counts > 0, estimate.sigmas, 0.0)
    return view, Gap(order, output, unit, OneWay(found, counts * rows / counts.sum(), sigmas))


def gap_histogram(
    view: RawView, name: str, rho: float, bounds: tuple[float, float]
) -> tuple[Column, CountEstimate] | None:
    """Ranges for a column of whole numbers within the `bounds`, from two counts at `rho` each."""
    sizes = 2.0 ** np.arange(_DOUBLINGS)
    starts = np.unique(np.concatenate([1 - 2 * sizes, [0], sizes]).clip(*bounds))
    coarse = in_ranges(name, starts, min(2 * sizes[-1], bounds[1]))
    seen = CountEstimate.of(view.histogram(coarse, rho, "find the gaps"))
    if (kept := _occupied(seen[: coarse.ranges])) is None:
        return None
    fine = _finer(replace(coarse, low=coarse.low[kept], high=coarse.high[kept]), seen[kept])
    return fine, CountEstimate.of(view.histogram(fine, rho, "find the gaps"))


def order_of_gaps(order: Order, gaps: Sequence[Gap]) -> Order | None:
    """The same order between two gaps, if that is what it comes to."""
    terms: dict[str, float] = {}
    by_output = {gap.output: gap for gap in gaps}
    for sign, name in zip((-1, 1), order.names, strict=True):
        while gap := by_output.get(name):
            terms[gap.name] = terms.get(gap.name, 0) + sign * gap.sign * gap.unit
            name = gap.base
        terms[name] = terms.get(name, 0) + sign
    left = sorted((name for name in terms if terms[name]), key=terms.__getitem__)
    is_pair = len(left) == 2 and terms[left[0]] == -terms[left[1]]
    return Order((left[0], left[1])) if is_pair else None


def _in_units(order: Order, unit: float, amounts: Amounts) -> Floats:
    with np.errstate(all="ignore"):
        gaps = np.rint((amounts[order.names[1]] - amounts[order.names[0]]) / unit)
    return np.asarray(gaps.clip(-(2.0**_DOUBLINGS), 2.0**_DOUBLINGS) + 0.0)


def in_ranges(name: str, starts: Floats, end: float) -> Column:
    """A column of whole numbers whose ranges adjoin."""
    return Column(name, _WHOLE, starts, np.append(starts[1:] - 1, max(end, starts[-1])))


def _occupied(seen: CountEstimate) -> slice | None:
    scores = np.pad(seen.counts / seen.sigmas, 1)
    clear = np.flatnonzero(scores > _Z_THRESHOLD)
    if not clear.size:
        return None
    first, last = clear[0], clear[-1]
    first -= scores[first - 1] > _NEXT_Z_THRESHOLD
    last += scores[last + 1] > _NEXT_Z_THRESHOLD
    return slice(first - 1, last)


def _finer(coarse: Column, seen: CountEstimate) -> Column:
    """Each doubling in equal pieces that stand clear of the noise. Thin neighbours are joined."""
    piece = max(seen.counts.sum() / _MOST_RANGES, 4 * seen.sigmas[0])
    starts, carried = [coarse.low[:1]], 0.0
    for low, high, count in zip(coarse.low, coarse.high, seen.counts, strict=True):
        if max(carried, count) > _Z_THRESHOLD * seen.sigmas[0]:
            pieces = max(int(count / piece), 1)
            starts.append(np.floor(np.linspace(low, high + 1, pieces, endpoint=False)))
            carried = 0.0
        carried += count
    return in_ranges(coarse.name, np.unique(np.concatenate(starts)), coarse.high[-1])
