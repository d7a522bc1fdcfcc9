"""Taking the measures of one table, of each table of a database, and of the links."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabtrust.data.binning import BinnedColumn
from tabtrust.data.coding import Coded
from tabtrust.errors import InputError
from tabtrust.evaluation.analyses import wording as analysis_wording
from tabtrust.evaluation.analyses.comparison import ComparedAnalysis
from tabtrust.evaluation.copying import Copying
from tabtrust.evaluation.diagnostics import whole_table
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.diagnosis import Diagnosis, diagnose, emptied
from tabtrust.evaluation.diagnostics.laws import Laws
from tabtrust.evaluation.diagnostics.problems import Problem, worst_first
from tabtrust.evaluation.groups.comparison import AuditComparison
from tabtrust.evaluation.groups.counts import Counts
from tabtrust.evaluation.linked.links import check_links
from tabtrust.evaluation.linked.naming import InOneTable
from tabtrust.evaluation.linked.people import LinedUp
from tabtrust.evaluation.linked.risk import copying_of_people
from tabtrust.evaluation.parents import with_parents
from tabtrust.evaluation.publishing import ReleasePublisher
from tabtrust.evaluation.result import Evaluation
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.evaluation.usefulness.measures import identifies, measure
from tabtrust.evaluation.usefulness.streams import Streams
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.fairness.reference import fixed_references
from tabtrust.report.content import Progress, silent

Groupings = Sequence[Sequence[BinnedColumn]]


@dataclass(frozen=True)
class Asked:
    """The options of `evaluate` that name columns. The `roles` are those of an audit."""

    target: str | None = None
    groups: Sequence[str] = ()
    roles: AuditedColumns | None = None
    cuts: Mapping[str, Sequence[Any]] | None = None
    reference: Any = None

    def within(self, named: InOneTable) -> "Asked":
        """With the names that the columns have in their own table."""
        target, groups, roles = named.one(self.target), named.all(self.groups), self.roles
        if roles is not None:
            roles = replace(
                roles, groups=groups, target=target or "", outcome=named.one(roles.outcome)
            )
        return Asked(target, groups, roles, named.keys(self.cuts), self.reference)


def evaluate_table(
    tables: Tables, asked: Asked, progress: Progress
) -> tuple[Evaluation, Groupings]:
    """Without its risk, for which the groups are given too."""
    target, roles, min_cell = asked.target, asked.roles, tables.scope.smallest_cell
    predicted = None if target is None else tables.column(target, "--target")
    groupings = tables.groupings(asked.groups, asked.cuts, lambda each: with_parents(each)[0])
    audit = None
    if roles is None:
        publisher = ReleasePublisher.of(tables, groupings[-1] if groupings else ())
    else:
        counts, everyone = Counts.of(tables, roles, groupings[-1]), np.ones(tables.rows(REAL))
        fixed = fixed_references(asked.reference, groupings[-1], everyone, min_cell)
        audit, publisher = AuditComparison.of(counts, roles, fixed), counts.publisher
    streams = Streams.of(tables) if tables.parts else None
    usefulness = measure(publisher, streams, predicted, groupings, progress)
    progress("Checking values and laws", 0.9)
    asked_for = {*publisher.columns, *([] if target is None else [target])}
    diagnosis = diagnose(publisher, streams, usefulness, audit, asked_for)
    copying = (
        Copying.of(tables.columns, REAL)
        if streams is None
        else Copying.judged(
            tables.columns, REAL, streams.copied, tables.scope.inputs[RELEASED].rows
        )
    )
    found = Evaluation(tables.scope, diagnosis, usefulness, copying, None, audit, tables.paths)
    return found, groupings


def evaluate_database(
    lined: LinedUp, asked: Asked, progress: Progress
) -> tuple[Evaluation, Groupings]:
    """Each table on its own, and their problems together. Only groups of people are given."""
    outcome = asked.roles.outcome if asked.roles else None
    named = InOneTable.of(lined, target=asked.target, groups=asked.groups, outcome=outcome)
    results, problems, groupings = {}, list[Problem](), list[Sequence[BinnedColumn]]()
    for at, (name, tables) in enumerate(lined.tables.items()):
        progress(f"Comparing table {at + 1} of {len(lined.tables)}", 0.9 * at / len(lined.tables))
        if name == named.table or _may_be_shown(tables):
            own = asked.within(named) if name == named.table else Asked()
            results[name], groups = evaluate_table(tables, own, silent)
            groupings += groups if name == lined.people.person.name else ()
            found = results[name].diagnosis.problems
        else:
            found = (*emptied(tables, Chance.of(tables)),)
        problems += [
            replace(each, columns=tuple(f"{name}.{own}" for own in each.columns), table=name)
            for each in found
        ]
    if not results:
        raise InputError(
            "The databases have no table with values to compare, beyond keys and free text. Check "
            "that the release is not empty."
        )
    chief, scope = results[named.table or next(iter(results))], lined.people.scope
    summaries = [
        replace(each, column=f"{name}.{each.column}")
        for name, own in results.items()
        for each in own.diagnosis.summaries
    ]
    whole = Diagnosis(worst_first(problems), (*summaries,), Laws((), 0.0), {})
    paths = lined.people.paths
    return replace(chief, scope=scope, diagnosis=whole, protected=paths, tables=results), groupings


def with_links(result: Evaluation, lined: LinedUp) -> Evaluation:
    """The problems of the links join the others, so that the verdict follows the worst of all."""
    known, people = result.diagnosis.problems, lined.people
    flawed = {name for each in known if each.misleads for name in each.columns}
    links, problems = check_links(lined, flawed)
    if people.person.name not in result.tables:
        owners = people.person.owners
        tables = people.as_tables([Coded.of_numbers("", owners)], owners)
        for each in whole_table.length(tables, Chance.of(tables)):
            problems.append(replace(each, table=people.person.name))
    diagnosis = replace(result.diagnosis, problems=worst_first([*known, *problems]))
    return replace(result, diagnosis=diagnosis, links=links, copying=copying_of_people(people))


def with_analyses(result: Evaluation, analyses: tuple[ComparedAnalysis, ...]) -> Evaluation:
    """Their changed conclusions join the other problems."""
    problems = worst_first([*result.diagnosis.problems, *analysis_wording.problems(analyses)])
    diagnosis = replace(result.diagnosis, problems=problems)
    return replace(result, diagnosis=diagnosis, analyses=analyses)


def _may_be_shown(tables: Tables) -> bool:
    """Whether there is anything to compare, of more than a few people."""
    persons = tables.persons(REAL)
    is_few = persons is not None and len(np.unique(persons)) < tables.scope.smallest_cell
    return not is_few and any(
        len(each.numbers) or not identifies(each, tables) for each in tables.columns
    )
