"""The settings of a synthesis, checked against the header before anything is spent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tabtrust.data.rules import Formula, dictated_values, in_working_order
from tabtrust.data.schema import Schema
from tabtrust.errors import InputError, require_column, require_whole
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.graphical.junction import BYTES_PER_CELL
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.job import PrivateJob
from tabtrust.report.words import printable
from tabtrust.statistics.regression.formula import ModelFormula
from tabtrust.synthesis.aim import AIM
from tabtrust.synthesis.auto import Auto
from tabtrust.synthesis.groups.request import AuditRequest
from tabtrust.synthesis.loop import Method, Setting, Workload
from tabtrust.synthesis.model import MAX_MEMORY_MB
from tabtrust.synthesis.mst import MST
from tabtrust.synthesis.record import RunRecord

Sets = Sequence[Sequence[str]] | Mapping[tuple[str, ...], float]

_METHODS = {method.name: method for method in (Auto, AIM, MST)}
_MAX_WORKLOAD_COLUMNS = 8
"""In one set. Every subset of it is a candidate, so their number doubles with each column."""


@dataclass(frozen=True)
class SynthesisPlan:
    """All that a run and a dry run have in common. No row has been read.

    The cells of the `known` columns have been discovered already. The `given` ones are not drawn
    from this model, so no law may work them out.
    """

    job: PrivateJob
    method: Method
    setting: Setting
    audit: AuditRequest | None
    record: RunRecord
    weight: str | None
    known: Mapping[str, NoisyColumn] = field(default_factory=dict)
    given: tuple[str, ...] = ()
    models: tuple[ModelFormula, ...] = ()

    @property
    def finds_laws(self) -> bool:
        """Whether laws are looked for. Declared rules hold in any case."""
        return self.record.sought_laws

    @classmethod
    def of(
        cls,
        job: PrivateJob,
        *,
        method: str | Method,
        target: str | None,
        roles: AuditedColumns | None,
        cuts: Mapping[str, Sequence[Any]] | None,
        workload: Sets,
        max_memory: int,
        purpose: str | None,
        weight: str | None,
        laws: bool,
    ) -> "SynthesisPlan":
        """The `roles` and `cuts` are those of an audit that the release must allow."""
        names = job.names
        check_rules(job.schema)
        needed = {name: roles.option(name) for name in roles.columns} if roles else {}
        needed = needed or ({} if target is None else {target: "--target"})
        for name, option in needed.items():
            job.require_published(name, option)
        if weight is not None:
            job = _with_weight(job, weight, needed)
        audit, chosen = AuditRequest.of(roles, cuts, names, job.schema), _method(method)
        require_whole("The memory limit in MB", max_memory, 1, MAX_MEMORY_MB)
        setting = Setting(
            names=names,
            budget=job.budget,
            max_cells=int(max_memory * 1e6 / BYTES_PER_CELL),
            workload=_workload(workload, job),
            # The groups' table is the target's share. More would cost the other columns too much.
            target=None if audit or target is None else names.index(target),
        )
        chosen.check(setting)
        record = RunRecord.now(
            stated_purpose(purpose), job.ignored, tuple(needed), bool(laws) and chosen.finds_laws
        )
        return cls(job, chosen, setting, audit, record, weight)


def check_rules(schema: Schema) -> None:
    """Rules are checked again after discovery, but by then the budget would be gone."""
    in_working_order([rule for rule in schema.rules if isinstance(rule, Formula)])
    for rule in schema.rules:
        for name in rule.names:
            schema.require_published(name, "A rule")
        if all(schema.field_of(name).typed for name in rule.names):
            rule.check([schema.fields[name].column for name in rule.names])
        for condition in getattr(rule, "conditions", ()):
            if not schema.field_of(condition.name).typed:
                condition.check_undeclared()
    for given in dictated_values(schema.rules):
        if not schema.field_of(given.name).admits(given):
            raise InputError(
                f"A rule says that {given.sentence()}, which that column's type, bounds or values "
                "in the schema do not allow. Correct the rule or the column."
            )


def _with_weight(job: PrivateJob, name: str, roles: Mapping[str, str]) -> PrivateJob:
    """Weights seldom repeat, so discovery must be told that they are no identifiers."""
    job.require_published(name, "--weight")
    declared = job.schema.field_of(name)
    if name in roles:
        raise InputError(f"--weight and {roles[name]} both name {name!r}. Choose another for one.")
    if declared.typed and not isinstance(declared.column.notation, Numbers):
        raise InputError(
            f'--weight needs a column of numbers. Give {name!r} the "type" number in the schema.'
        )
    if any(name in rule.names for rule in job.schema.rules):
        raise InputError(
            f"A rule names {name!r}, which --weight adjusts after the rows are drawn. Remove the "
            'rule, and declare a "minimum" and a "maximum" instead.'
        )
    fields = {**job.schema.fields, name: replace(declared, identifier=False)}
    return replace(job, schema=replace(job.schema, fields=fields))


def _method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if method not in _METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(_METHODS)}.")
    return _METHODS[method]()


def stated_purpose(given: str | None) -> str | None:
    """On one line, and fit to print."""
    if not isinstance(given, str | None):
        raise InputError(f"--purpose must be text, not {given!r}. Say what the release is for.")
    return printable(" ".join((given or "").split())) or None


def _workload(given: Sets, job: PrivateJob) -> Workload:
    workload = []
    for columns, weight in (
        given.items() if isinstance(given, Mapping) else ((each, 1.0) for each in given)
    ):
        if isinstance(columns, str) or not 1 <= len(set(columns)) <= _MAX_WORKLOAD_COLUMNS:
            raise InputError(
                f"{columns!r} cannot be in a workload. Give lists of 1 to {_MAX_WORKLOAD_COLUMNS} "
                "columns, as in [('age', 'sex'), ('age', 'income', 'race')]."
            )
        if not isinstance(weight, int | float) or not 0 < weight < math.inf:
            raise InputError(
                f"The weight of {columns!r} must be a positive number, not {weight!r}."
            )
        for name in (name for name in columns if name in job.ignored):
            job.require_published(name, "The workload")
        positions = {require_column(name, job.names, "The workload") for name in columns}
        workload.append((tuple(sorted(positions)), weight))
    return workload
