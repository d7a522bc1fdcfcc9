"""Measuring the pairs of a lookup that a schema declares without them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tabtrust.aggregates.domain import at_level
from tabtrust.arrays import Ints
from tabtrust.data.column import OTHER, Column
from tabtrust.data.conditions import Condition
from tabtrust.data.rules import IfThen, Lookup, Rule
from tabtrust.graphical.model import Factor
from tabtrust.parsing.rows import spell
from tabtrust.privacy.views import EncodedView
from tabtrust.synthesis.laws.pair_search import PairSearch
from tabtrust.synthesis.laws.statements import plain_value
from tabtrust.synthesis.loop import Method, State


def declared_lookups(
    view: EncodedView, method: Method, state: State, rules: Sequence[Rule]
) -> list[Rule]:
    """Hold the model to each key's likeliest group, and give the rules that fix one value in it."""
    search, measured = PairSearch(view, method, state, 0), list[Rule]()
    for rule in rules:
        if not isinstance(rule, Lookup) or rule.values:
            continue
        source, target = map([*state.setting.names].index, rule.names)
        best = np.zeros(state.domain.sizes[source][1], dtype=np.int64)
        if target in state.varying:
            marginal, axis = search.finest([source, target]), int(target > source)
            (table,) = search.measured([marginal], fine=True)
            counts = table.counts.reshape(state.domain.shape(marginal))
            # Other rules may have ruled some pairs out already.
            drawn = state.estimator.model.marginal(marginal).reshape(counts.shape) > 0
            best = np.where(drawn, counts, -np.inf).argmax(axis=axis, keepdims=True)
            # Keys that have no name of their own share no result.
            is_free = np.expand_dims(search.margin(marginal[1 - axis]).is_pooled, axis)
            allowed = (np.indices(counts.shape)[axis] == best) | is_free
            state.estimator.constrain(Factor(marginal, allowed.ravel().astype(np.float64)))
            state.estimator.fit(method.sweeps[0])
        else:
            marginal = at_level([source, target], 1)
        keys, groups = (state.domain.groups[at][dict(marginal)[at]] for at in (source, target))
        cells = _drawn_cells(state, target, groups, best.ravel()[keys])
        measured += _rules(state, source, target, cells)
    return measured


def _drawn_cells(state: State, column: int, groups: Ints, wanted: Ints) -> Ints:
    """A cell of each of the `wanted` groups, by the column's own counts."""
    counts = state.one_ways[column].counts
    order = np.argsort(groups, kind="stable")
    totals = np.bincount(groups, counts)
    points = totals.cumsum()[wanted] - state.rng.uniform(0.001, 0.999, wanted.size) * totals[wanted]
    return order.take(np.searchsorted(counts[order].cumsum(), np.asarray(points)))


def _rules(state: State, source: int, target: int, cells: Ints) -> Iterator[Rule]:
    first, second = (state.one_ways[at].column for at in (source, target))
    numbers, pairs = second.draw(cells, state.rng), []
    for cell in np.flatnonzero(state.one_ways[source].counts).tolist():
        value = _value(second, cells[cell], numbers[cell])
        if cell < first.ranges and first.low[cell] < first.high[cell]:
            low, high = (plain_value(first, each[cell]) for each in (first.low, first.high))
            given = Condition(first.name, (), low, high)
            yield IfThen.of([given], Condition(second.name, (value,)))
        elif cell < first.other and cell not in first.pooled:
            number = first.low[cell] if cell < first.ranges else np.nan
            pairs.append((spell(_value(first, cell, number)), value))
    if pairs:
        yield Lookup((first.name, second.name), tuple(pairs))


def _value(column: Column, cell: int, number: float) -> Any:
    if cell < column.ranges:
        return plain_value(column, number)
    return [*column.labels, OTHER if column.is_text else None, None][cell - column.ranges]
