"""Going through the columns, and sending each the way that its type needs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from tabtrust.privacy.curator import Curator
from tabtrust.privacy.discovery import quantities
from tabtrust.privacy.discovery.allowance import Allowance
from tabtrust.privacy.discovery.inquiry import Inquiry
from tabtrust.privacy.discovery.labels import second_look, with_labels
from tabtrust.privacy.evidence import Evidence, Found, Origin
from tabtrust.table import forms
from tabtrust.table.column import Column
from tabtrust.table.conventions import Conventions
from tabtrust.table.forms import Kind
from tabtrust.table.notation import Notation
from tabtrust.table.schema import Field, Schema


def discover(
    curator: Curator,
    names: Sequence[str],
    schema: Schema,
    rows: Evidence,
    focused: bool,
    tick: Callable[[], None],
    known: Conventions,
    audited: Collection[str] = (),
    reserved: float = 0.0,
) -> list[Found]:
    """Every column's cells. `rows` is the noisy number of rows.

    The `audited` columns get a sharper search. See `second_look` for `focused` and `reserved`.
    """
    allowance = Allowance.of(curator.budget, names, schema)
    found = []
    for name in names:
        field, own = schema.fields.get(name), replace(allowance, audited=name in audited)
        if field is None:
            column = Column(name, missing_words=schema.missing_words)
            found.append(_undeclared(Inquiry(curator, own, column, rows), column, known))
        elif field.complete:
            found.append(_declared(field))
        else:
            found.append(_partly_declared(Inquiry(curator, own, field.column, rows), field))
        tick()
    return second_look(curator, allowance, found, focused, reserved)


def _declared(field: Field) -> Found:
    origin = Origin.WITHHELD if field.withheld else Origin.DECLARED
    unseen = Evidence.unseen(field.column.size)
    return Found(field.column, unseen, origin, closed=field.closed, required=field.required)


def _partly_declared(inquiry: Inquiry, field: Field) -> Found:
    if field.column.notation is None:
        cells = with_labels(field.column, inquiry.common, inquiry.unnamed)
    else:
        cells = quantities.declared_cells(inquiry, field.column, (field.minimum, field.maximum))
    return Found(*cells, Origin.PARTLY_DECLARED, inquiry.common.threshold, required=field.required)


def _undeclared(inquiry: Inquiry, column: Column, known: Conventions) -> Found:
    kind, threshold = inquiry.kind(), inquiry.common.threshold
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
            column.as_boolean(), evidence, Origin.DISCOVERED, threshold, unclear_dates=unclear
        )
    column, evidence = quantities.discovered_cells(inquiry, column, notation)
    if quantities.is_identifier(inquiry, column, evidence):
        blank = Column(column.name, column.notation)
        return Found(blank, Evidence.unseen(blank.size), Origin.IDENTIFIER)
    return Found(column, evidence, Origin.DISCOVERED, threshold, unclear_numbers=guessed)
