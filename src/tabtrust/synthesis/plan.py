"""The settings of a synthesis, checked against the header before anything is spent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tabtrust.data.schema import Schema
from tabtrust.errors import InputError, require_column, require_whole
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.graphical.junction import BYTES_PER_CELL
from tabtrust.privacy.job import PrivateJob
from tabtrust.synthesis.aim import AIM
from tabtrust.synthesis.auto import Auto
from tabtrust.synthesis.groups.request import AuditRequest
from tabtrust.synthesis.loop import Method, Setting, Workload
from tabtrust.synthesis.model import MAX_MEMORY_MB
from tabtrust.synthesis.mst import MST

Sets = Sequence[Sequence[str]] | Mapping[tuple[str, ...], float]

_METHODS = {method.name: method for method in (Auto, AIM, MST)}
_MAX_WORKLOAD_COLUMNS = 8
"""In one set. Every subset of it is a candidate, so their number doubles with each column."""


@dataclass(frozen=True)
class SynthesisPlan:
    """All that a run and a dry run have in common. No row has been read."""

    job: PrivateJob
    method: Method
    setting: Setting
    audit: AuditRequest | None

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
    ) -> "SynthesisPlan":
        """The `roles` and `cuts` are those of an audit that the release must allow."""
        names = job.source.names
        _check_rules(job.schema)
        audit, chosen = AuditRequest.of(roles, cuts, names, job.schema), _method(method)
        require_whole("The memory limit in MB", max_memory, 1, MAX_MEMORY_MB)
        setting = Setting(
            names=names,
            budget=job.budget,
            max_cells=int(max_memory * 1e6 / BYTES_PER_CELL),
            workload=_workload(workload, names),
            # The groups' table is the target's share. More would cost the other columns too much.
            target=None if audit else _target(target, job),
        )
        chosen.check(setting)
        return cls(job, chosen, setting, audit)


def _check_rules(schema: Schema) -> None:
    """Rules are checked again after discovery, but by then the budget would be gone."""
    for rule in schema.rules:
        if all(schema.field_of(name).typed for name in rule.names):
            rule.check([schema.fields[name].column for name in rule.names])
        for condition in getattr(rule, "conditions", ()):
            if not schema.field_of(condition.name).typed:
                condition.check_undeclared()


def _method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if method not in _METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(_METHODS)}.")
    return _METHODS[method]()


def _target(target: str | None, job: PrivateJob) -> int | None:
    if target is None:
        return None
    position = require_column(target, job.source.names, "--target")
    job.schema.require_published(target, "--target")
    return position


def _workload(given: Sets, names: Sequence[str]) -> Workload:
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
        positions = {require_column(name, names, "The workload") for name in columns}
        workload.append((tuple(sorted(positions)), weight))
    return workload
