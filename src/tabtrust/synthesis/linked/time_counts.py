"""Counting when a child's rows come: the gaps between them, and their hours and weekdays."""

from dataclasses import replace
from functools import partial

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.rules import in_days
from tabtrust.data.schema import Schema
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.curator import Curator
from tabtrust.synthesis.laws.gaps import gap_histogram, in_ranges
from tabtrust.synthesis.levels import nested_levels
from tabtrust.synthesis.linked.context import Modelled
from tabtrust.synthesis.linked.real_rows import cycle_rows, gap_rows, has_earlier_row
from tabtrust.synthesis.linked.shape import unused
from tabtrust.synthesis.linked.structure import Structure
from tabtrust.synthesis.linked.timeline import CYCLES, tick_grid
from tabtrust.synthesis.shrinkage import shrink

_GAPS_SHARE, _MIN_GAPS_SHARE = 0.5, 0.03
"""For each of two counts of gaps: of a column's part of its table's budget, and of the whole."""
_CYCLE_SHARES = {"hour": 0.04, "weekday": 0.015}
"""Of the table's budget."""
_CYCLE_STEPS = {"hour": 1 / 24, "weekday": 1.0}
"""In days. Times on a coarser grid show nothing of that cycle."""
_UNEVEN_Z_THRESHOLD, _BUSY_Z_THRESHOLD = 4.0, 2.0
"""Sigmas by which a cycle's counts must be uneven, and below which one of them is taken for 0."""


def measure_time_gaps(
    structure: Structure, name: str, budget: Budget, times: Floats, is_strict: bool
) -> Modelled:
    """The gaps in a table whose order has the counts `times`. If it `is_strict`, none is 0."""
    shape, linkage = structure.shapes[name], structure.plan.linkage
    assert shape.order is not None
    time, gap = shape.order, unused(f"gap in {shape.order.name}", shape.names)
    source = structure.view.one_row_each(
        name,
        replace(structure.plan.source(name), names=(gap,)),
        partial(gap_rows, linkage, structure.shapes, name, gap),
        partial(has_earlier_row, name),
    )
    share = max(_GAPS_SHARE / (len(shape.names) + 2), _MIN_GAPS_SHARE)
    rho, span = (
        min(share * budget.rho, budget.left / 4),
        np.ptp(tick_grid(time).index(np.append(time.low, time.high))),
    )
    view = Curator(budget).view(source.parts(), Schema())
    bounds = float(is_strict), max(float(span), 1.0)
    if measured := gap_histogram(view, gap, rho, bounds):
        column, counts = (
            measured[0],
            measured[1].counts[: measured[0].ranges].clip(min=measured[1].sigmas[0] / 4),
        )
    else:
        # Too few people have a second row to show any gap, so any that fits the span will do.
        column = in_ranges(gap, np.unique(np.geomspace(1, bounds[1], 8).round()), bounds[1])
        counts = np.ones(column.ranges)
    levels = nested_levels(counts, column.ranges, 0.0)
    no_time = counts.sum() * times[time.ranges :].sum() / times.sum()
    return Modelled(
        column,
        np.append(counts, [no_time, counts.sum()]),
        [np.append(each, each.max() + np.array([1, 2])) for each in levels],
    )


def measure_cycles(structure: Structure, name: str, budget: Budget) -> list[tuple[float, ...]]:
    """How busy each hour and each weekday is beside the busiest. Empty where all seem alike."""
    time = structure.shapes[name].order
    assert time is not None
    step = in_days(time, np.array(tick_grid(time).step))
    cycles = {each: size for each, size in CYCLES.items() if step <= _CYCLE_STEPS[each]}
    if not cycles or not isinstance(time.notation, Dates):
        return [(), ()]
    source = structure.view.one_row_each(
        name,
        replace(structure.plan.source(name), names=tuple(CYCLES)),
        partial(cycle_rows, structure.shapes, name),
    )
    view, busy = Curator(budget).view(source.parts(), Schema()), {}
    for cycle, size in cycles.items():
        column = in_ranges(cycle, np.arange(float(size)), size - 1)
        rho = min(_CYCLE_SHARES[cycle] * budget.rho, budget.left / 4)
        seen = CountEstimate.of(view.histogram(column, rho, "count the hours and weekdays"))[:size]
        if size * seen.scores.var() > size + _UNEVEN_Z_THRESHOLD * (2 * size) ** 0.5:
            counts = shrink(seen, smooth=size > 8)[0]
            counts *= counts > np.minimum(_BUSY_Z_THRESHOLD * seen.sigmas, counts.max() / 4)
            busy[cycle] = tuple((counts / counts.max()).round(3).tolist())
    return [busy.get(cycle, ()) for cycle in CYCLES]
