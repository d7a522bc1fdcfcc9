"""Going through the columns, and sending each the way that its type needs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from tabtrust.data.column import Column
from tabtrust.data.fields import Field
from tabtrust.data.identifiers import are_yes_or_no
from tabtrust.data.schema import Schema
from tabtrust.parsing import forms
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import Kind
from tabtrust.parsing.notation import Notation
from tabtrust.parsing.rows import spell
from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, Found
from tabtrust.privacy.discovery import quantities
from tabtrust.privacy.discovery.allowance import Allowance
from tabtrust.privacy.discovery.inquiry import Inquiry
from tabtrust.privacy.discovery.labels import second_look, with_labels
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
) -> list[Found]:
    """Every column's cells. `rows` is the noisy number of rows.

    The `audited` columns get a sharper search. See `second_look` for `focused` and `reserved`.
    """
    allowance = Allowance.of(view.budget, names, schema)
    found = []
    for name in names:
        field, own = schema.field_of(name), replace(allowance, audited=name in audited)
        if field.complete:
            found.append(_declared(field))
        else:
            inquiry = Inquiry(view, own, field.column, rows)
            if name in schema.possible_flags and not _shows_a_flag(inquiry, field.column):
                found.append(_left_empty(field.column))
            elif field.typed:
                found.append(_partly_declared(inquiry, field, known))
            else:
                undeclared = _undeclared(inquiry, field, known)
                found.append(replace(undeclared, required=field.required))
        tick()
    return [
        _left_empty(each.column)
        if each.column.name in schema.identifiers and not _is_flag(each.column)
        else each
        for each in second_look(view, allowance, found, rows.counts[0], focused, reserved)
    ]


def _shows_a_flag(inquiry: Inquiry, column: Column) -> bool:
    values = {*inquiry.common.values} - {*column.missing_words, *forms.GAPS}
    return bool(values) and are_yes_or_no(values)


def _is_flag(column: Column) -> bool:
    """Whether the column can only come out as yes and no."""
    ends = map(spell, (*column.low.tolist(), *column.high.tolist()))
    labels = {*column.labels} - {*forms.GAPS}
    return bool(column.other) and are_yes_or_no([*ends, *labels])


def _left_empty(column: Column) -> Found:
    blank = Column(column.name, column.notation)
    return Found(blank, CountEstimate.unseen(blank.size), DomainOrigin.IDENTIFIER)


def _declared(field: Field) -> Found:
    origin = DomainOrigin.WITHHELD if field.withheld else DomainOrigin.DECLARED
    unseen = CountEstimate.unseen(field.column.size)
    return Found(field.column, unseen, origin, closed=field.closed, required=field.required)


def _partly_declared(inquiry: Inquiry, field: Field, known: Conventions) -> Found:
    if field.column.notation is None:
        cells = with_labels(field.column, inquiry.common, inquiry.unnamed, field.limits)
    else:
        cells = quantities.declared_cells(inquiry, field, known)
    origin, threshold = DomainOrigin.PARTLY_DECLARED, inquiry.common.threshold
    return Found(*cells, origin, threshold, required=field.required, limits=field.limits)


def _undeclared(inquiry: Inquiry, field: Field, known: Conventions) -> Found:
    column, kind, threshold = field.column, inquiry.kind(), inquiry.common.threshold
    notation: Notation | None = None
    guessed = False
    if kind == Kind.NUMBER:
        style, guessed = forms.number_style(inquiry.poll, known)
        notation = forms.precision(inquiry.poll, style)
    elif kind == Kind.DATE:
        notation = forms.date_style(inquiry.poll, known)
    if notation is None:
        column, evidence = with_labels(column, inquiry.common, inquiry.unnamed)
        unclear = kind == Kind.DATE
        return Found(
            column.as_boolean(), evidence, DomainOrigin.DISCOVERED, threshold, unclear_dates=unclear
        )
    column, evidence = quantities.discovered_cells(inquiry, column, notation)
    if field.identifier is None and quantities.is_identifier(inquiry, column, evidence):
        return _left_empty(column)
    return Found(column, evidence, DomainOrigin.DISCOVERED, threshold, unclear_numbers=guessed)
