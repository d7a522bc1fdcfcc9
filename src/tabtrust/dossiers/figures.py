"""The figures that a dossier tracks from run to run, read off the jobs' results."""

import math
from collections.abc import Callable
from dataclasses import replace

from tabtrust.aggregates.proportions import Z95, Estimate, wilson
from tabtrust.data.binning import describe
from tabtrust.dossiers import period_figures
from tabtrust.dossiers.group_figures import GROUP_FIGURES, JudgedTables
from tabtrust.dossiers.measures import MEASURES
from tabtrust.dossiers.quality import ColumnQuality, GroupRepresentation, RepresentationTable
from tabtrust.dossiers.runner import JobRunner
from tabtrust.dossiers.worst import Figure, GroupFigure, worst
from tabtrust.evaluation.risk.wording import ATTACK_NAMES
from tabtrust.report.words import counted, listed


def figures_of(jobs: JobRunner) -> dict[str, Figure]:
    """By key. A figure of the latest period, or of each, is only there if it has a threshold."""
    keys = (key for key in MEASURES if key in FIGURES or key in jobs.project.thresholds.limits)
    return {
        key: period_figures.with_maturity(
            jobs, key, FIGURES[key](jobs) if key in FIGURES else period_figures.of(jobs, key)
        )
        for key in keys
    }


def of_all_rows(key: str) -> Callable[[JobRunner], Figure]:
    """One of the `GROUP_FIGURES`."""
    return lambda jobs: GROUP_FIGURES[key](JudgedTables.of(jobs))


def wrong_subgroups(jobs: JobRunner) -> Figure:
    """How many the searches found."""
    if jobs.audit is None or jobs.audit.search is None:
        return Figure(lacks="It needs the search, and so a label and a score.")
    searches = [*filter(None, [jobs.audit.search, jobs.audit.figures.uncovered])]
    cut_short = any(each.cut_short for each in searches)
    return Figure(
        sum(len(each.subgroups) for each in searches),
        where="at least so many" * cut_short,
        lacks="The search stopped with more to find." * cut_short,
    )


def missing_share(jobs: JobRunner) -> Figure:
    """The largest of any column that is used. An outcome that is awaited is not missing."""
    few = jobs.project.data.min_cell - 1

    def candidate(column: ColumnQuality) -> GroupFigure:
        people = jobs.quality.people
        if column.name == jobs.project.data.label and jobs.outcomes_due is not None:
            people, column = (
                max(jobs.outcomes_due[0], 1),
                replace(column, missing=jobs.outcomes_due[1]),
            )
        if 0 < column.missing <= few:
            return GroupFigure(Estimate(), "", (1 / people, few / people))
        if 0 < people - column.missing <= few:
            return GroupFigure(Estimate(), "", (1 - few / people, 1 - 1 / people))
        return GroupFigure(
            wilson(column.missing / people, people), column.name * bool(column.missing)
        )

    return replace(worst(map(candidate, jobs.quality.columns), max), interval=None)


def group_size(jobs: JobRunner) -> Figure:
    """The smallest group, which `groups_of_at_least` does not exempt."""
    if not jobs.quality.tables:
        return Figure(lacks="It needs recorded groups under [data].")
    found = (
        GroupFigure(
            _count(row.persons) if row.shown else Estimate(),
            describe(table.columns, row.group),
            row.bounds and (row.bounds[0] * row.persons_each, row.bounds[1] * row.persons_each),
        )
        for table in jobs.project.thresholds.covered(jobs.quality.tables)
        for row in table.rows
    )
    return replace(worst(found, min), interval=None)


def representation(jobs: JobRunner) -> Figure:
    """The lowest of any group's share of the data over its share of the population."""

    def candidate(
        table: RepresentationTable, row: GroupRepresentation, expected: float
    ) -> GroupFigure:
        each = (row.share / row.count if row.count else 1 / jobs.quality.people) / expected
        count = _count(row.count) if row.shown else Estimate()
        return GroupFigure(
            Estimate(count.value * each, count.low * each, count.high * each),
            describe(table.columns, row.group),
            row.bounds and (row.bounds[0] * each, row.bounds[1] * each),
        )

    found = [
        candidate(table, row, row.expected)
        for table in jobs.quality.tables
        for row in table.rows
        if row.expected
    ]
    if not found:
        return Figure(lacks="It needs population under [data].")
    return replace(worst(found, min), interval=None)


def epsilon(jobs: JobRunner) -> Figure:
    """As the model file records it, if the release is a sample of that model."""
    if jobs.receipt is None:
        return Figure(lacks="It needs the model under [evaluate].")
    if (receipt := jobs.receipt.model.receipt) is None:
        return Figure(fault="The model was made without privacy.")
    if jobs.receipt_problem:
        return Figure(lacks=jobs.receipt_problem)
    return _exact(receipt.epsilon, f"delta {receipt.delta:g}")


def release_risk(jobs: JobRunner) -> Figure:
    """That of the strongest attack. It only counts if the verdict is that no leak was found."""
    if jobs.release is None or (risk := jobs.release.risk) is None:
        return Figure(lacks="It needs a holdout under [evaluate].")
    found = (
        GroupFigure(Estimate(each.value, each.low, each.high), ATTACK_NAMES[name])
        for name, each in risk.by_attack.items()
    )
    ignored = f"No attack covered {listed(jobs.unattacked)}, which [evaluate] ignores."
    return replace(
        worst(found, max),
        fault="The verdict is a leak." * (risk.verdict == "leak"),
        lacks="The verdict is inconclusive." * (risk.verdict == "inconclusive")
        or ignored * bool(jobs.unattacked),
    )


def misleading_findings(jobs: JobRunner) -> Figure:
    """The release is usable if there are none."""
    if jobs.release is None:
        return Figure(lacks="It needs the section [evaluate].")
    kinds = [each.kind for each in jobs.release.diagnosis.problems if each.misleads]
    return _exact(len(kinds), listed([*dict.fromkeys(kinds)], 3))


def unforgotten(jobs: JobRunner) -> Figure:
    """The listed people who are still in the model."""
    if jobs.erasure is None:
        return Figure(lacks="It needs the section [erasure].")
    if not jobs.erasure.listed:
        return Figure(lacks="The list of ids is empty.")
    if jobs.erasure.problem:
        return Figure(lacks=jobs.erasure.problem)
    return _exact(jobs.erasure.remaining, f"of {counted(jobs.erasure.listed, 'id')}")


def _exact(value: float, where: str) -> Figure:
    """A figure that owes nothing to sampling."""
    return Figure(value, where=where, span=(value, value))


def _count(people: int) -> Estimate:
    """With the score interval of a Poisson count."""
    middle, reach = people + Z95**2 / 2, Z95 * math.sqrt(people + Z95**2 / 4)
    return Estimate(people, middle - reach, middle + reach)


FIGURES: dict[str, Callable[[JobRunner], Figure]] = {
    **{key: of_all_rows(key) for key in GROUP_FIGURES},
    "max_wrong_subgroups": wrong_subgroups,
    "max_score_psi": lambda jobs: period_figures.psi(jobs, "max_score_psi"),
    "max_input_psi": lambda jobs: period_figures.psi(jobs, "max_input_psi"),
    "max_adverse_trends": period_figures.adverse_trends,
    "max_missing_share": missing_share,
    "min_group_size": group_size,
    "min_representation": representation,
    "max_epsilon": epsilon,
    "max_release_risk": release_risk,
    "max_misleading_findings": misleading_findings,
    "max_unforgotten": unforgotten,
}
"""For each key of `OVERALL`."""
