"""The audit that a release is to allow, checked before anything is spent."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.column import Column
from tabtrust.data.groups import read_cuts, require_cuttable
from tabtrust.data.labels import Classes, positives
from tabtrust.data.schema import Schema
from tabtrust.errors import InputError, require_column
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.parsing.notation import Dates, Numbers
from tabtrust.parsing.rows import spell


@dataclass(frozen=True)
class AuditRequest:
    """`cuts` holds where the ranges of some columns start, as given. A cut-off is one too."""

    roles: AuditedColumns
    cuts: Mapping[str, Sequence[Any]]

    @classmethod
    def of(
        cls,
        roles: AuditedColumns | None,
        cuts: Mapping[str, Sequence[Any]] | None,
        names: Sequence[str],
        schema: Schema,
    ) -> "AuditRequest | None":
        """This reads the header and the schema only."""
        require_cuttable(cuts, roles.groups if roles else ())
        if roles is None:
            return None
        cutoff = {} if roles.cutoff is None else {roles.target: [roles.cutoff]}
        request = cls(roles, {**(cuts or {}), **cutoff})
        for name in roles.columns:
            require_column(name, names, roles.option(name))
            schema.require_published(name, roles.option(name))
            if name in request.cuts:
                field = schema.field_of(name)
                request._check_cuts(name, field.column if field.typed else None)
        fields = [schema.fields.get(name) for name in roles.judged]
        declared = [each.column for each in fields if each and each.complete]
        if len(declared) == len(fields):
            none = np.zeros(0, dtype=np.int64)
            classes = [Classes(each.name, values_of(each), none) for each in declared]
            positives(roles.positive, classes)
        return request

    @property
    def uncut(self) -> list[str]:
        """The columns whose values may each need a name."""
        return [name for name in self.roles.columns if name not in self.cuts]

    def cuts_for(self, column: Column) -> Floats | None:
        """In the column's own units. None if none were given, or they are not of its type."""
        if column.name in self.cuts and column.notation is not None:
            with suppress(InputError):
                dates = isinstance(column.notation, Dates)
                return read_cuts(column.name, dates, self.cuts[column.name]) * per_day(column)
        return None

    def _check_cuts(self, name: str, declared: Column | None) -> None:
        if declared is None:
            with suppress(InputError):
                read_cuts(name, True, self.cuts[name])
                return
        elif declared.notation is None:
            option = "--cutoff" if name == self.roles.target else "--cut"
            raise InputError(f"The schema declares {name!r} as text. Leave out {option}.")
        read_cuts(name, bool(declared and isinstance(declared.notation, Dates)), self.cuts[name])


def per_day(column: Column) -> int:
    """How many of a column's units make one of a cut's, which counts dates in days."""
    return column.notation.per_day if isinstance(column.notation, Dates) else 1


def values_of(column: Column) -> tuple[str, ...]:
    """A column's own cells in words, with numbers spelt as `impact` spells them."""
    names = column.bin_names()[: column.other]
    if isinstance(column.notation, Numbers):
        for cell in np.flatnonzero(column.low == column.high):
            names[cell] = spell(float(column.low[cell]))
    return tuple(names)
