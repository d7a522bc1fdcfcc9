"""Every check of a release, and the verdict that follows the worst finding."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.data.coding import Coded
from tabtrust.evaluation.diagnostics import (
    amounts,
    categories,
    effects,
    grids,
    laws,
    lost_groups,
    ranges,
    whole_table,
)
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.columns import ComparedColumn
from tabtrust.evaluation.diagnostics.laws import Laws
from tabtrust.evaluation.diagnostics.problems import Problem, ProblemKind, worst_first
from tabtrust.evaluation.diagnostics.summaries import Summary, summarise
from tabtrust.evaluation.groups.comparison import AuditComparison
from tabtrust.evaluation.moments import Moments
from tabtrust.evaluation.parents import with_parents
from tabtrust.evaluation.publishing import ReleasePublisher
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables, says_nothing
from tabtrust.evaluation.usefulness.measures import Profile, Usefulness, identifies
from tabtrust.evaluation.usefulness.streams import Streams
from tabtrust.kernels import in_threads

_LEAST_EMPTIED = 0.01
"""A column that came out empty misleads if this share of the real rows has a value. Set by hand."""


@dataclass(frozen=True)
class Diagnosis:
    """What an owner would notice in a release.

    Attributes:
        problems: Each difference that is beyond chance and matters, those that mislead first.
        summaries: Each column's mean, spread, quantiles and missing share, in both tables.
        laws: The laws of the real table, and the share of synthetic rows that break them.
        parent_codes: By column, the share of synthetic rows that have a prefix in place of a code.
    """

    problems: tuple[Problem, ...]
    summaries: tuple[Summary, ...]
    laws: Laws
    parent_codes: dict[str, float]

    @property
    def usable(self) -> bool:
        """Whether no problem would mislead. It says nothing of privacy."""
        return not any(each.misleads for each in self.problems)

    @property
    def may_be_praised(self) -> bool:
        """Whether an average may be called well kept, which a lost effect would belie."""
        effects = ProblemKind.LOST_EFFECT, ProblemKind.CONCLUSION
        return self.usable and all(each.kind not in effects for each in self.problems)


def diagnose(
    publisher: ReleasePublisher,
    streams: Streams | None,
    usefulness: Usefulness,
    audit: AuditComparison | None,
    asked_for: Collection[str],
) -> Diagnosis:
    """The columns that are `asked_for` are the target and those of groups."""
    tables = publisher.tables
    chance, plain = Chance.of(tables, weighted=True), Chance.of(tables)
    named = {each.name: each for each in tables.columns}
    # A release's weights are scaled to its own length.
    profiles = [each for each in usefulness.profiles if each.column != tables.scope.weight]

    def compared(profile: Profile) -> ComparedColumn:
        coded, parents = with_parents(named[profile.column])
        coded = publisher.recoded(coded)
        moments = _moments(tables, coded) if streams is None else streams.moments[coded.name]
        return ComparedColumn(coded, tables, moments, chance, parents)

    columns, summaries = in_threads(compared, profiles), []
    checked, problems = laws.check(
        tables, [with_parents(named[each.column])[0] for each in profiles]
    )
    # Near the largest float, a multiple of a range is infinite, and then nothing lies beyond it.
    with np.errstate(over="ignore"):
        strays = ranges.stray_reach(each.moments[REAL] for each in columns if each.has_amounts)
        for column, profile in zip(columns, profiles, strict=True):
            summaries.append(summarise(column, profile.cells))
            problems += _problems(column, summaries[-1], strays, profile.column in asked_for)
    flawed = {name for each in problems if each.misleads for name in each.columns}
    sound = [each for each in columns if each.coded.name not in flawed]
    sound.sort(key=lambda each: each.coded.name not in asked_for)
    problems += lost_groups.check(sound, plain)
    model = usefulness.prediction
    problems += effects.check(sound, None if model is None else model.target)
    problems += emptied(tables, plain)
    for each in whole_table.length(tables, chance):
        # The length of histories is judged apart: as people, and as rows for each.
        if tables.released_person is None or each.kind == ProblemKind.TOTAL_WEIGHT:
            problems.append(each)
    problems += whole_table.relations(usefulness, tables, plain)
    problems += whole_table.prediction(usefulness, tables)
    problems += whole_table.group_rates(audit, plain) if audit else ()
    return Diagnosis(
        worst_first(problems),
        tuple(summaries),
        checked,
        {each.coded.name: plain.rounded(each.parents) for each in columns if each.parents},
    )


def diagnose_join(
    tables: Tables, side: Sequence[str], flawed: Collection[str]
) -> tuple[Laws, list[Problem]]:
    """The laws, groups and effects across a join, one `side` of which has the columns named."""
    chance = Chance.of(tables)
    checked, problems = laws.check(tables, tables.columns, side)
    sound = [
        ComparedColumn(each, tables, _moments(tables, each), chance)
        for each in tables.columns
        if each.name not in flawed
    ]
    for each in lost_groups.check(sound, chance):
        problems += [each] * (len({name in side for name in each.columns}) > 1)
    return checked, [*problems, *effects.check(sound, None, side)]


def _problems(
    column: ComparedColumn, summary: Summary, strays: float, is_asked_for: bool
) -> list[Problem]:
    """One fault trips several checks, so a column's warnings are dropped where it misleads."""
    found = [
        *ranges.check(column, strays),
        *grids.check(column, strays > 0),
        *categories.check(column, is_asked_for),
        *amounts.check(column, summary, is_asked_for),
    ]
    return [each for each in found if each.misleads] or found


def _moments(tables: Tables, column: Coded) -> tuple[Moments, ...]:
    return tuple(
        Moments.of(column.amounts(table), tables.weights[table] if tables.weights else None)
        if len(column.numbers)
        else Moments.of(column.numbers)
        for table in (REAL, RELEASED)
    )


def emptied(tables: Tables, chance: Chance) -> Iterator[Problem]:
    """Columns that have values in the real table, and none in the release."""
    for column in tables.blank:
        share = float(column.counts[REAL, ~says_nothing(column)].sum() / tables.rows(REAL))
        is_withheld = column.name in tables.scope.keys or identifies(column, tables, withheld=True)
        if not is_withheld and chance.shares_differ(share, 0):
            misleads = share >= _LEAST_EMPTIED
            yield Problem(ProblemKind.EMPTY, (column.name,), misleads, chance.rounded(share), 0.0)
