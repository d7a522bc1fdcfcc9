"""What must be known of children before their parent is modelled: order and constant columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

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
from tabtrust.synthesis.linked.evidence import Questions
from tabtrust.synthesis.linked.family_sizes import measure_family_sizes
from tabtrust.synthesis.linked.history import HistoryLaw
from tabtrust.synthesis.linked.history_laws import find_constants, find_numbering
from tabtrust.synthesis.linked.plan import PEOPLE, ROWS, LinkedPlan, sibling_keys
from tabtrust.synthesis.linked.real_rows import RealRows
from tabtrust.synthesis.linked.shape import TableShape, modelled_rows, unused

IS_LINKED = "is linked"
"""A model needs a column, so a table that has none but keys gets this, which is always true."""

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
    rho = budget.rho * min(_SIZES_SHARE, _MAX_SIZES_SHARE / len(children))
    for name in (name for name, shape in structure.shapes.items() if shape.counts):
        _with_family_sizes(structure, name, rho)
    if plan.is_one_table and all(each.column.high[-1] == 1 for each in known[PEOPLE].values()):
        # With one row each there is no history, and the method for one table is the better one.
        withheld = plan.schemas[ROWS].withheld
        _hoist(structure, [name for name in plan.shapes[ROWS].stored if name not in withheld])
    else:
        rho = budget.rho * min(_NUMBERING_SHARE, _MAX_NUMBERING_SHARE / len(children))
        order_rho = _ORDER_WEIGHT * budget.rho / (sum(weights.values()) + 4 * searches)
        for name in children:
            if not _with_numbering(structure, name, rho):
                _with_order(structure, name, order_rho)
        if plan.is_one_table and plan.record.sought_laws:
            structure = _with_constants(structure)
    for name in (name for name in children if not structure.shapes[name].names):
        parent, schema = linkage.tables[name].parent, structure.schemas[name]
        assert parent is not None
        structure.shapes[name] = replace(structure.shapes[name], flags={IS_LINKED: parent.columns})
        flag = read_field({"name": IS_LINKED, "type": "boolean"}, ())
        structure.schemas[name] = replace(schema, fields={IS_LINKED: flag})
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
        _with_start(structure, name, parent, found)


def _with_start(structure: Structure, name: str, parent: str, times: NoisyColumn) -> None:
    """A parent has a first time exactly if it has a child, unless some children have no time."""
    above, schema, known = (
        structure.shapes[parent],
        structure.schemas[parent],
        structure.known[parent],
    )
    start, count = unused(f"first {times.column.name} in {name}", above.names), above.counts[name]
    first = replace(times.column, name=start)
    structure.shapes[parent] = replace(above, starts={**above.starts, name: start})
    known[start] = NoisyColumn(first, CountEstimate.unseen(first.size), times.origin, closed=True)
    has_none, is_empty = Condition(count, (0,)), Condition(start, (None,))
    rules = [*schema.rules]
    if known[count].column.low[0] == 0:
        rules.append(Forbid((has_none, ~is_empty)))
    if times.estimate[first.ranges :].scores.max() < _NO_TIME_Z_THRESHOLD:
        rules.append(Forbid((~has_none, is_empty)))
    fields = {**schema.fields, start: SchemaField(first, complete=True)}
    structure.schemas[parent] = replace(schema, fields=fields, rules=tuple(rules))


def _with_family_sizes(structure: Structure, name: str, rho: float) -> None:
    counts, schema = [*structure.shapes[name].counts.values()], structure.schemas[name]
    budget = structure.view.budget
    view = Curator(budget.part(budget.left)).view(
        structure.one_row_each(name).parts(counts), Schema()
    )
    for count in counts:
        structure.known[name][count] = measure_family_sizes(view, schema.field_of(count), rho)


def _with_constants(structure: Structure) -> Structure:
    """In one table of histories, a column that is constant for each person moves to the person."""
    linkage = structure.plan.linkage
    keyed = {each for key in sibling_keys(linkage, ROWS) for each in key}
    taken = {*_ruled(structure.schemas[ROWS]), *keyed, linkage.tables[ROWS].order}
    names = [name for name in structure.shapes[ROWS].stored if name not in taken]
    rho = _CONSTANTS_SHARE * structure.view.budget.rho
    sizes = structure.known[PEOPLE][structure.shapes[PEOPLE].counts[ROWS]]
    laws = find_constants(structure.questions(ROWS, rho), names, sizes) if names else []
    _hoist(structure, [law.column for law in laws])
    return replace(structure, constants=tuple(laws))


def _hoist(structure: Structure, names: Sequence[str]) -> None:
    """Move those columns of one table of histories to the person, with any rules on them."""
    shapes, schemas, schema = structure.shapes, structure.schemas, structure.schemas[ROWS]
    left = tuple(each for each in shapes[ROWS].stored if each not in names)
    shapes[PEOPLE] = replace(shapes[PEOPLE], hoisted=tuple(names))
    shapes[ROWS], schemas[ROWS] = replace(shapes[ROWS], stored=left), schema.without(names)
    rules = (*schemas[PEOPLE].rules, *schema.without(left).rules)
    schemas[PEOPLE] = replace(
        schema, fields={**schema.fields, **schemas[PEOPLE].fields}, rules=rules
    )
