"""What must be known of children before their parent is modelled: order and constant columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.conditions import Condition
from tabtrust.data.fields import SchemaField, read_field
from tabtrust.data.rules import Forbid
from tabtrust.data.schema import Schema
from tabtrust.io.source import Source
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.count_estimate import CountEstimate, NoisyColumn
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.discovery.columns import discover
from tabtrust.privacy.linked_views import LinkedView
from tabtrust.synthesis.laws.gaps import gap_histogram, in_ranges
from tabtrust.synthesis.levels import nested_levels
from tabtrust.synthesis.linked.context import Modelled
from tabtrust.synthesis.linked.family_sizes import measure_family_sizes
from tabtrust.synthesis.linked.history import HistoryLaw
from tabtrust.synthesis.linked.history_laws import Questions, find_constants, find_numbering
from tabtrust.synthesis.linked.plan import PEOPLE, ROWS, LinkedPlan, sibling_keys
from tabtrust.synthesis.linked.real_rows import RealRows, gap_rows, has_earlier_row
from tabtrust.synthesis.linked.shape import TableShape, modelled_rows, unused
from tabtrust.synthesis.linked.timeline import tick_grid

# Shares of the whole budget, set on six public databases of 4,400 to 21,000 people.
_NUMBERING_SHARE, _CONSTANTS_SHARE = 0.005, 0.025
_MAX_NUMBERING_SHARE = 0.03
"""For all tables together."""
_ORDER_WEIGHT = 3.0
"""An order is discovered with the budget of so many of a person's columns."""
_ROW_COUNT_SHARE = 0.04
"""Of that, for a rough count of the people who have any rows."""
_SIZES_SHARE, _MAX_SIZES_SHARE = 0.065, 0.16
"""For counting the children in one table, and in all tables together."""
_NO_TIME_Z_THRESHOLD = 3.0
"""Sigmas of rows whose order is missing or a word, beyond which such rows are taken to exist."""
_GAPS_SHARE, _MIN_GAPS_SHARE = 0.5, 0.03
"""For each of two counts of gaps: of a column's part of its table's budget, and of the whole."""


@dataclass(frozen=True)
class Structure:
    """By table: its shape, its schema, and the columns that are `known` before it is modelled.

    Each table may spend `delta` on discovery. The `constants` are those that were hoisted.
    """

    plan: LinkedPlan
    view: LinkedView
    delta: float
    shapes: dict[str, TableShape]
    schemas: dict[str, Schema]
    known: dict[str, dict[str, NoisyColumn]]
    constants: tuple[HistoryLaw, ...] = field(default=())

    def one_row_each(self, name: str) -> Source:
        """A table's modelled columns, for a curator."""
        like = replace(self.plan.source(name), names=self.shapes[name].names)
        return self.view.one_row_each(name, like, partial(modelled_rows, {**self.shapes}, name))

    def questions(self, name: str, rho: float, budget: Budget | None = None) -> Questions:
        """About a table's histories, at `rho` each."""
        rows_of = partial(RealRows, self.plan.linkage, {**self.shapes}, name)
        return Questions(self.view.within(budget or self.view.budget), name, rows_of, rho)


def find_structure(plan: LinkedPlan, weights: Mapping[str, float]) -> Structure:
    """Hand the rows to the curator. `weights` are the tables' claims on the budget."""
    linkage, budget = plan.linkage, plan.curator.budget
    read = {
        name: source.parts(linkage.catalogue.tables[name].names)
        for name, source in plan.sources.items()
    }
    view = plan.curator.linked_view(linkage, read)
    searches = len(linkage.tables) + sum(each.order is not None for each in linkage.tables.values())
    known: dict[str, dict[str, NoisyColumn]] = {name: {} for name in linkage.tables}
    delta = budget.discovery_delta / searches / 1.000001
    structure = Structure(plan, view, delta, {**plan.shapes}, {**plan.schemas}, known)
    children = [name for name, each in linkage.tables.items() if each.parent]
    rho = budget.rho * min(_NUMBERING_SHARE, _MAX_NUMBERING_SHARE / len(children))
    for name in children:
        if not _with_numbering(structure, name, rho):
            _with_order(
                structure, name, _ORDER_WEIGHT * budget.rho / (sum(weights.values()) + 4 * searches)
            )
    if plan.is_one_table and plan.record.sought_laws:
        structure = _with_hoisted(structure)
    rho = budget.rho * min(_SIZES_SHARE, _MAX_SIZES_SHARE / len(children))
    for name in (name for name, shape in structure.shapes.items() if shape.counts):
        _with_family_sizes(structure, name, rho)
    for name in (name for name in children if not structure.shapes[name].names):
        # A model needs a column, so a table that has none but keys gets one that is always true.
        parent, schema = linkage.tables[name].parent, structure.schemas[name]
        assert parent is not None
        structure.shapes[name] = replace(
            structure.shapes[name], flags={"is linked": parent.columns}
        )
        flag = read_field({"name": "is linked", "type": "boolean"}, ())
        structure.schemas[name] = replace(schema, fields={"is linked": flag})
    return structure


def _ruled(schema: Schema) -> set[str]:
    return {name for rule in schema.rules for name in rule.names}


def _with_numbering(structure: Structure, name: str, rho: float) -> bool:
    """Whether the order, or else the rest of a key, only counts the rows of each parent."""
    linkage, shape, schema = structure.plan.linkage, structure.shapes[name], structure.schemas[name]
    rests = [key[0] for key in sibling_keys(linkage, name) if len(key) == 1]
    column = linkage.tables[name].order or next(iter(rests), None)
    if column is None or column not in {*shape.stored} - _ruled(schema):
        return False
    own = schema.field_of(column)
    if own.withheld or isinstance(own.column.notation, Dates):
        return False
    if numbering := find_numbering(structure.questions(name, rho), column):
        stored = tuple(each for each in shape.stored if each != column)
        structure.shapes[name] = replace(shape, stored=stored, numbering=numbering)
    return numbering is not None


def _with_order(structure: Structure, name: str, rho: float) -> None:
    """An order that is a key is left alone: siblings follow their keys in any case."""
    plan, schema = structure.plan, structure.schemas[name]
    column, parent = plan.linkage.tables[name].order, plan.linkage.ancestors(name)[0]
    if column is None or schema.field_of(column).withheld:
        return
    source, budget = structure.one_row_each(name), structure.view.budget.part(rho, structure.delta)
    view = Curator(budget).view(source.parts([column]), schema)
    rows = CountEstimate.of(view.row_count(_ROW_COUNT_SHARE * rho))
    (found,) = discover(view, [column], schema, rows, False, lambda: None, source.conventions)
    found = found if source.is_text else found.as_stored()
    structure.known[name][column] = found
    structure.shapes[name] = shape = replace(structure.shapes[name], order=found.column)
    if shape.is_timed:
        above = structure.shapes[parent]
        start = unused(f"first {column} in {name}", above.names)
        first = replace(found.column, name=start)
        structure.shapes[parent] = replace(above, starts={**above.starts, name: start})
        unseen = CountEstimate.unseen(first.size)
        structure.known[parent][start] = NoisyColumn(first, unseen, found.origin, closed=True)
        fields = {**structure.schemas[parent].fields, start: SchemaField(first, complete=True)}
        structure.schemas[parent] = replace(structure.schemas[parent], fields=fields)


def _with_family_sizes(structure: Structure, name: str, rho: float) -> None:
    """A parent has a first time exactly if it has a child, unless some children have no time."""
    shape, schema, known = structure.shapes[name], structure.schemas[name], structure.known[name]
    parts = structure.one_row_each(name).parts([*shape.counts.values()])
    budget = structure.view.budget.part(rho * len(shape.counts) * (1 + 1e-9))
    view = Curator(budget).view(parts, Schema())
    rules = [*schema.rules]
    for child, count in shape.counts.items():
        known[count] = measure_family_sizes(view, schema.field_of(count), rho)
        if (order := structure.shapes[child].order) and child in shape.starts:
            has_none, is_empty = Condition(count, (0,)), Condition(shape.starts[child], (None,))
            if known[count].column.low[0] == 0:
                rules.append(Forbid((has_none, ~is_empty)))
            times = structure.known[child][order.name].estimate
            if times[order.ranges :].scores.max() < _NO_TIME_Z_THRESHOLD:
                rules.append(Forbid((~has_none, is_empty)))
    structure.schemas[name] = replace(schema, rules=tuple(rules))


def _with_hoisted(structure: Structure) -> Structure:
    """In one table of histories, a column that is constant for each person moves to the person."""
    people, rows, schema = structure.shapes[PEOPLE], structure.shapes[ROWS], structure.schemas[ROWS]
    keyed = {each for key in sibling_keys(structure.plan.linkage, ROWS) for each in key}
    taken = {*_ruled(schema), *keyed, structure.plan.linkage.tables[ROWS].order}
    names = [name for name in rows.stored if name not in taken]
    rho = _CONSTANTS_SHARE * structure.view.budget.rho
    laws = find_constants(structure.questions(ROWS, rho), names) if names else []
    hoisted = tuple(law.column for law in laws)
    structure.shapes[PEOPLE] = replace(people, hoisted=hoisted)
    structure.shapes[ROWS] = replace(
        rows, stored=tuple(each for each in rows.stored if each not in hoisted)
    )
    fields = {**schema.fields, **structure.schemas[PEOPLE].fields}
    structure.schemas[PEOPLE] = replace(schema, fields=fields, rules=())
    return replace(structure, constants=tuple(laws))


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
