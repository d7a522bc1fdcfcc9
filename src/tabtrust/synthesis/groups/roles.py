"""The columns of an audit, and which of their values mean yes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.errors import InputError, require_column
from tabtrust.fairness import outcomes
from tabtrust.fairness.outcomes import Classes
from tabtrust.table.bands import require_few_columns
from tabtrust.table.column import Column
from tabtrust.table.notation import Numbers
from tabtrust.table.rows import spell
from tabtrust.table.schema import Schema


@dataclass(frozen=True)
class Roles:
    """The `target` is the decision, and the `outcome` what really followed."""

    groups: tuple[str, ...]
    target: str
    outcome: str | None
    positive: tuple[str, ...]
    favourable: str

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        schema: Schema,
        groups: Sequence[str],
        target: str | None,
        outcome: str | None,
        positive: Any,
        favourable: str,
    ) -> "Roles | None":
        """Checked against the header and the schema only, so before anything is spent."""
        groups = outcomes.require_audit_roles(groups, target, outcome, positive, favourable)
        if not groups:
            return None
        if target is None:
            raise InputError("--groups are measured against a decision. Name it with --target.")
        require_few_columns(groups)
        wanted = tuple(map(spell, outcomes.as_list(positive)))
        roles = cls(groups, target, outcome, wanted, favourable)
        options = ["--groups"] * len(groups) + ["--target", "--outcome"]
        for option, name in zip(options, roles.columns, strict=False):
            require_column(name, names, option)
            if name in schema.fields and schema.fields[name].withheld:
                raise InputError(
                    f"{option} names {name!r}, which identifies people and is left empty. "
                    "Choose another."
                )
        fields = [schema.fields.get(name) for name in roles.judged]
        declared = [each.column for each in fields if each and each.complete]
        if len(declared) == len(fields):
            none = np.zeros(0, dtype=np.int64)
            outcomes.positives(wanted, [Classes(c.name, values_of(c), none) for c in declared])
        return roles

    @property
    def judged(self) -> tuple[str, ...]:
        """The target, and the outcome if there is one."""
        return (self.target,) if self.outcome is None else (self.target, self.outcome)

    @property
    def columns(self) -> tuple[str, ...]:
        """The groups, then those."""
        return (*self.groups, *self.judged)


def values_of(column: Column) -> tuple[str, ...]:
    """A column's own cells in words, with numbers spelt as `impact` spells them."""
    names = column.cell_names()[: column.other]
    if isinstance(column.notation, Numbers):
        for cell in np.flatnonzero(column.low == column.high):
            names[cell] = spell(float(column.low[cell]))
    return tuple(names)
