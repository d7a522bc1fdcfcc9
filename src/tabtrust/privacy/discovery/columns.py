"""Discovering each column's cells, by the steps that its type and its declaration call for."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from tabtrust.data.column import OTHER, Column
from tabtrust.data.conditions import Condition
from tabtrust.data.fields import SchemaField
from tabtrust.data.identifiers import are_yes_or_no
from tabtrust.data.rules import dictated_values
from tabtrust.data.schema import Schema
from tabtrust.parsing import forms
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import CellKind
from tabtrust.parsing.notation import Notation, Numbers
from tabtrust.parsing.rows import spell
from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.privacy.discovery import quantities
from tabtrust.privacy.discovery.allocation import ColumnBudget
from tabtrust.privacy.discovery.declared import settled
from tabtrust.privacy.discovery.flags import with_settled_flags
from tabtrust.privacy.discovery.labels import with_labels
from tabtrust.privacy.discovery.numerals import are_named_codes, are_sparse_codes
from tabtrust.privacy.discovery.profiler import ColumnProfiler
from tabtrust.privacy.discovery.second_search import second_search
from tabtrust.privacy.discovery.spacing import with_spacing
from tabtrust.privacy.views import RawView


def discover(
    view: RawView,
    names: Sequence[str],
    schema: Schema,
    rows: CountEstimate,
    focused: bool,
    tick: Callable[[], None],
    known: Conventions,
    audited: Collection[str] = (),
    reserved: float = 0.0,
    target: str | None = None,
) -> list[NoisyColumn]:
    """Every column's cells. `rows` is the noisy number of rows.

    The `audited` columns get a sharper search. See `second_search` for `focused` and `reserved`.
    """
    if not names:
        return []
    column_budget = ColumnBudget.of(view.budget, names, schema)
    found, dictated = [], dictated_values(schema.rules)
    for name in names:
        field = _with_dictated_labels(schema.field_of(name), dictated)
        own = replace(column_budget, audited=name in audited, target=name == target)
        if field.complete:
            found.append(_declared(field))
        else:
            profiler = ColumnProfiler(view, own, field.column, rows)
            if name in schema.possible_flags and not _shows_a_flag(profiler, field.column):
                found.append(_left_empty(field.column))
            elif field.typed:
                if field.column.notation is not None:
                    ruled = any(name in rule.names for rule in schema.rules)
                    field = settled(profiler, field, known, keeps_type=ruled)
                found.append(_partly_declared(profiler, field))
            else:
                undeclared = _undeclared(profiler, field, known)
                found.append(replace(undeclared, required=field.required))
        tick()
    found = with_settled_flags(view, column_budget, found)
    return [
        _left_empty(each.column)
        if each.column.name in schema.identifiers and not _is_flag(each.column)
        else each
        for each in second_search(view, column_budget, found, rows.counts[0], focused, reserved)
    ]


def _with_dictated_labels(field: SchemaField, dictated: Sequence[Condition]) -> SchemaField:
    """A rule's words are public. Left to be discovered, a rare one would take its rows with it."""
    column = field.column
    given = {each.values[0] for each in dictated if each.name == column.name}
    words = {each for each in given if isinstance(each, str)} - {OTHER, *column.missing_words}
    if field.complete or column.notation is not None or not words:
        return field
    return replace(field, column=replace(column, labels=tuple(sorted({*column.labels, *words}))))


def _shows_a_flag(profiler: ColumnProfiler, column: Column) -> bool:
    values = {*profiler.common.values} - {*column.missing_words, *forms.GAPS}
    return bool(values) and are_yes_or_no(values)


def _is_flag(column: Column) -> bool:
    """Whether the column can only come out as yes and no."""
    ends = map(spell, (*column.low.tolist(), *column.high.tolist()))
    labels = {*column.labels} - {*forms.GAPS}
    return bool(column.other) and are_yes_or_no([*ends, *labels])


def _left_empty(column: Column) -> NoisyColumn:
    blank = Column(column.name, column.notation)
    return NoisyColumn(blank, CountEstimate.unseen(blank.size), DomainOrigin.IDENTIFIER)


def _declared(field: SchemaField) -> NoisyColumn:
    origin = DomainOrigin.WITHHELD if field.withheld else DomainOrigin.DECLARED
    unseen = CountEstimate.unseen(field.column.size)
    return NoisyColumn(field.column, unseen, origin, closed=field.closed, required=field.required)


def _partly_declared(profiler: ColumnProfiler, field: SchemaField) -> NoisyColumn:
    if field.column.notation is None:
        cells = with_labels(field.column, profiler.common, profiler.unnamed, field.limits)
        found = NoisyColumn(*cells, DomainOrigin.PARTLY_DECLARED)
    else:
        found = quantities.declared_column(profiler, field)
    threshold = profiler.common.threshold
    return replace(found, threshold=threshold, required=field.required, limits=field.limits)


def _undeclared(profiler: ColumnProfiler, field: SchemaField, known: Conventions) -> NoisyColumn:
    column, kind, threshold = field.column, profiler.kind(), profiler.common.threshold
    notation: Notation | None = None
    guessed = False
    if kind == CellKind.NUMBER:
        style, guessed = forms.number_style(profiler.poll, known)
        notation = forms.precision(profiler.poll, style)
    elif kind == CellKind.DATE:
        notation = forms.date_style(profiler.poll, known)
    # Text whose values are all common needs no type.
    if notation == Numbers(0) or (kind == CellKind.TEXT and profiler.has_unnamed):
        notation = profiler.months() or notation
    if notation is None:
        return replace(_as_text(profiler, column), unclear_dates=kind == CellKind.DATE)
    if isinstance(notation, Numbers) and are_named_codes(profiler, notation):
        return _as_text(profiler, replace(column, numerals=True))
    notation = with_spacing(profiler, notation, voted=True)
    found = quantities.discovered_column(profiler, column, notation)
    if are_sparse_codes(profiler, found):
        return _as_text(profiler, replace(column, numerals=True))
    if field.identifier is None and quantities.is_identifier(
        profiler, found.column, found.estimate
    ):
        return _left_empty(found.column)
    return replace(found, threshold=threshold, unclear_numbers=guessed)


def _as_text(profiler: ColumnProfiler, column: Column) -> NoisyColumn:
    column, estimate = with_labels(column, profiler.common, profiler.unnamed)
    threshold = profiler.common.threshold
    return NoisyColumn(column.as_boolean(), estimate, DomainOrigin.DISCOVERED, threshold)
