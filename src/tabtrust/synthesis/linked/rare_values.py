"""Values that many people have, but each in few of their rows.

Discovery reads one row of each person, which seldom has such a value. So a column is searched again
on one row of each person that has a value with no name yet.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from tabtrust.aggregates.linked_rows import People
from tabtrust.arrays import Flags
from tabtrust.data.column import Column
from tabtrust.data.schema import Schema
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.count_estimate import CountEstimate, NoisyColumn
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.discovery.columns import discover
from tabtrust.privacy.discovery.labels import with_labels
from tabtrust.privacy.mechanisms import CommonValues
from tabtrust.synthesis.linked.real_rows import RealRows
from tabtrust.synthesis.linked.shape import TableShape, modelled_rows
from tabtrust.synthesis.linked.structure import Structure

_ROW_COUNT_SHARE, _QUESTION_SHARE = 0.005, 0.01
"""Of the budget: for the people who have rows, and for those who have values with no name."""
_SEARCH_SHARE, _MAX_SEARCHES = 0.04, 3
"""Of the budget, for each column that is searched again."""
_SEARCH_DELTA_SHARE = 0.2
_MAX_UNNAMED_SHARE = 0.2
"""A column with more of its rows unnamed has had a second search, or is free text."""
_GUESSED_SHARE = 0.25
"""Of the people who have such a value, those who have it in any one row. A fit corrects this."""
_GUESS_Z = 5.0
"""The guess is given so little error that the value is sure to get rows."""


def discover_child(
    structure: Structure, name: str, budget: Budget, tick: Callable[[], None]
) -> dict[str, NoisyColumn]:
    """The table's columns, as far as they must be known before it is modelled like any other."""
    known, schema = structure.known[name], structure.schemas[name]
    names = [each for each in structure.shapes[name].names if each not in known]
    fields = map(schema.field_of, names)
    if all(each.complete or each.column.notation is not None for each in fields):
        return known
    source, delta = structure.one_row_each(name), _SEARCH_DELTA_SHARE * budget.discovery_delta
    first = budget.part(budget.left, (budget.discovery_delta - delta) / 1.000001)
    view = Curator(first).view(source.parts(names), schema)
    rows = CountEstimate.of(view.row_count(_ROW_COUNT_SHARE * budget.rho))
    found = discover(view, names, schema, rows, False, tick, source.conventions)
    columns = {**known, **{each.column.name: each for each in found}}
    for each in _worth_searching(structure, name, budget, [*filter(_may_have_more, found)]):
        column, rho = each.column, min(_SEARCH_SHARE * budget.rho, budget.left / 4)
        unnamed = structure.view.one_row_each(
            name,
            source,
            partial(modelled_rows, {**structure.shapes}, name),
            partial(_is_unnamed, {**structure.shapes}, name, column),
        )
        view = Curator(budget).view(unnamed.parts([column.name]), Schema())
        common = view.common_values(column.name, rho, delta / _MAX_SEARCHES)
        columns[column.name] = _with_values(each, common)
    return columns


def _may_have_more(found: NoisyColumn) -> bool:
    column, counts = found.column, found.estimate.counts.clip(min=0)
    is_open = bool(found.threshold) and column.notation is None and not column.boolean
    is_plain = bool(column.labels) and not column.parents
    return is_open and is_plain and counts[column.other] < _MAX_UNNAMED_SHARE * counts.sum()


def _worth_searching(
    structure: Structure, name: str, budget: Budget, found: list[NoisyColumn]
) -> list[NoisyColumn]:
    """Those in which enough people have a value with no name for one to get through."""
    if not found:
        return []
    questions = structure.questions(name, _QUESTION_SHARE * budget.rho, budget).costing(1)
    counts = questions.counts([partial(_has_unnamed, each.column) for each in found])
    likely = [
        (people.rows, at)
        for at, (each, people) in enumerate(zip(found, counts, strict=False))
        if people.rows - people.sigma > (each.threshold or 0)
    ]
    return [found[at] for _, at in sorted(likely, reverse=True)[:_MAX_SEARCHES]]


def _with_values(found: NoisyColumn, common: CommonValues) -> NoisyColumn:
    """The counts are of people and not of rows, so the new values' rows are a guess."""
    old, earlier = found.column, found.estimate
    column, seen = with_labels(old, common, earlier[old.other : old.missing], found.limits)
    cells = np.append(column.encode(pl.Series(old.labels)), [column.other, column.missing])
    estimate, new = earlier.placed(cells, column.size), np.setdiff1d(range(column.size), cells)
    estimate.counts[new] = _GUESSED_SHARE * seen.counts[new]
    estimate.sigmas[new] = estimate.counts[new] / _GUESS_Z
    estimate.counts[column.other] -= estimate.counts[new].sum()
    return replace(found, column=column, estimate=estimate)


def _has_unnamed(column: Column, real: RealRows) -> Flags:
    has: Flags = real.codes(column) == column.other
    return has


def _is_unnamed(
    shapes: Mapping[str, TableShape], name: str, column: Column, people: People
) -> Flags:
    has: Flags = modelled_rows(shapes, name, people).map(column.name, column.encode) == column.other
    return has
