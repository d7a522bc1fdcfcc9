"""The figures that a dossier tracks from run to run, read off the jobs' results."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tabtrust.aggregates.proportions import Z95, Estimate, wilson
from tabtrust.data.binning import NAMELESS, describe
from tabtrust.dossiers.quality import ColumnQuality, GroupRepresentation, RepresentationTable
from tabtrust.dossiers.runner import JobRunner
from tabtrust.evaluation.risk.wording import ATTACK_NAMES
from tabtrust.fairness.audit import parity
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.fairness.audit.result import Audit
from tabtrust.fairness.rates import RateTable
from tabtrust.report.words import counted, listed


@dataclass(frozen=True)
class Figure:
    """The worst `value` that may be shown, and `where` it is.

    Where hidden people move it, the true value is within the `bounds`, whose worse end is that of
    the `undetermined_group`. `lacks` says why the figure is not whole, and `fault` why it misses
    any threshold. `interval` is that of the worst group, and `span` allows for another group being
    the worst in another sample.
    """

    value: float | None = None
    interval: tuple[float, float] | None = None
    where: str = ""
    bounds: tuple[float, float] | None = None
    left_out: int = 0
    lacks: str = ""
    fault: str = ""
    span: tuple[float, float] | None = None
    undetermined_group: str = ""

    @property
    def exists(self) -> bool:
        """Whether anything was measured."""
        return self.value is not None or self.bounds is not None


class _Candidate(NamedTuple):
    estimate: Estimate
    where: str
    bounds: tuple[float, float] | None = None
    stable: bool = True


_NO_DECISION = Figure(lacks="It needs a decision or a score under [data].")
_NO_SCORE = Figure(lacks="It needs a label and a score under [data].")
_NO_ERRORS = Figure(lacks="It needs a label, and a decision or a cutoff, under [data].")
_NO_PROBABILITY = Figure(lacks="It needs a label, and a score from 0 to 1, under [data].")


def impact_ratio(jobs: JobRunner) -> Figure:
    """The lowest of any group that may be shown, pooled or in a stratum."""
    if jobs.impact is None:
        return _NO_DECISION

    def rows(table: RateTable) -> Iterator[tuple[int, _Candidate]]:
        for stratum, own in table.judged():
            place = f", in {jobs.project.impact.strata} {stratum}" * (stratum is not None)
            for row in own:
                if row.count and (not row.reference or row.unsettled):
                    ratio = Estimate()
                    if row.ratio is not None:
                        ratio = Estimate(row.ratio, *row.ratio_interval or ())
                    where = describe(table.columns, row.group) + place
                    yield row.count, _Candidate(ratio, where, row.ratio_bounds)

    figure = _over_groups(jobs, jobs.impact.published, rows, min)
    # People of unknown group are no second group.
    alone = [
        table
        for table in jobs.impact.published
        if sum({*row.group}.isdisjoint(NAMELESS) for row in table.rows) < 2
    ]
    return replace(figure, lacks=figure.lacks or _uncompared(alone))


def auc(jobs: JobRunner) -> Figure:
    """For everyone."""
    if jobs.audit is None or jobs.audit.reading.score is None:
        return _NO_SCORE
    return _worst([_Candidate(jobs.audit.overall.metrics["auc"], "everyone")], min)


def error_rate(jobs: JobRunner) -> Figure:
    """For everyone."""
    if (audit := _of_decisions(jobs)) is None:
        return _NO_ERRORS
    return _worst([_Candidate(audit.overall.metrics["error_rate"], "everyone")], max)


def group_auc(jobs: JobRunner) -> Figure:
    """The lowest of any group."""
    if jobs.audit is None or jobs.audit.reading.score is None:
        return _NO_SCORE
    return _of_scores(jobs, jobs.audit, lambda row: row.metrics["auc"], min)


def bias(jobs: JobRunner) -> Figure:
    """The largest of any group, whichever its sign."""
    if jobs.audit is None or not jobs.audit.reading.is_probability:
        return _NO_PROBABILITY

    def size(row: GroupMetrics) -> Estimate:
        own = row.metrics["bias"]
        low, high = sorted(map(abs, (own.low, own.high)))
        return Estimate(abs(own.value), 0.0 if own.low < 0 < own.high else low, high)

    return _of_scores(jobs, jobs.audit, size, max)


def gap(name: str) -> Callable[[JobRunner], Figure]:
    """The widest of the audit's gaps of this name, over its tables."""

    def figure(jobs: JobRunner) -> Figure:
        if (audit := _of_decisions(jobs)) is None:
            return _NO_ERRORS
        tables, smallest = _covered(jobs, audit.published.tables), _smallest(jobs)
        gaps = [parity.gaps(each.rows, smallest, True).get(name, Estimate()) for each in tables]
        found = [
            _Candidate(
                estimate,
                f"by {' and '.join(table.columns)}",
                parity.gap_bounds(table.rows, smallest, name),
            )
            for table, estimate in zip(tables, gaps, strict=True)
        ]
        unjudged = sum(table.hidden for table in tables) + sum(
            row.count < smallest or not row.sizes[parity.GAPS[name]]
            for table in tables
            for row in table.rows
        )
        blind = [table for table, each in zip(tables, gaps, strict=True) if not each.defined]
        worst = replace(_worst(found, max), left_out=unjudged, lacks=_uncompared(blind))
        stable = (parity.gaps(each.rows, _stable_size(smallest), True).get(name) for each in tables)
        least = max((each.low for each in stable if each and each.defined), default=-math.inf)
        return replace(worst, span=worst.span and (least, worst.span[1]))

    return figure


def wrong_subgroups(jobs: JobRunner) -> Figure:
    """How many the search found."""
    if jobs.audit is None or jobs.audit.search is None:
        return Figure(lacks="It needs the search, and so a label and a score from 0 to 1.")
    found = jobs.audit.search
    lacks = "The search stopped with more to find." * found.cut_short
    return Figure(len(found.subgroups), where="at least so many" * found.cut_short, lacks=lacks)


def missing_share(jobs: JobRunner) -> Figure:
    """The largest of any column that is used."""
    people, few = jobs.quality.people, jobs.project.data.min_cell - 1

    def candidate(column: ColumnQuality) -> _Candidate:
        if 0 < column.missing <= few:
            return _Candidate(Estimate(), "", (1 / people, few / people))
        if 0 < people - column.missing <= few:
            return _Candidate(Estimate(), "", (1 - few / people, 1 - 1 / people))
        return _Candidate(
            wilson(column.missing / people, people), column.name * bool(column.missing)
        )

    return replace(_worst(map(candidate, jobs.quality.columns), max), interval=None)


def group_size(jobs: JobRunner) -> Figure:
    """The smallest group, which `groups_of_at_least` does not exempt."""
    found = (
        _Candidate(
            _count(row.persons) if row.shown else Estimate(),
            describe(table.columns, row.group),
            row.bounds and (row.bounds[0] * row.persons_each, row.bounds[1] * row.persons_each),
        )
        for table in _covered(jobs, jobs.quality.tables)
        for row in table.rows
    )
    return replace(_worst(found, min), interval=None)


def representation(jobs: JobRunner) -> Figure:
    """The lowest of any group's share of the data over its share of the population."""

    def candidate(
        table: RepresentationTable, row: GroupRepresentation, expected: float
    ) -> _Candidate:
        each = (row.share / row.count if row.count else 1 / jobs.quality.people) / expected
        count = _count(row.count) if row.shown else Estimate()
        return _Candidate(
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
    return replace(_worst(found, min), interval=None)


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
        _Candidate(Estimate(each.value, each.low, each.high), ATTACK_NAMES[name])
        for name, each in risk.by_attack.items()
    )
    ignored = f"No attack covered {listed(jobs.unattacked)}, which [evaluate] ignores."
    return replace(
        _worst(found, max),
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


FIGURES: dict[str, Callable[[JobRunner], Figure]] = {
    "min_impact_ratio": impact_ratio,
    "min_auc": auc,
    "min_group_auc": group_auc,
    "max_error_rate": error_rate,
    "max_false_positive_gap": gap("false_positive_parity"),
    "max_false_negative_gap": gap("equal_opportunity"),
    "max_bias": bias,
    "max_wrong_subgroups": wrong_subgroups,
    "max_missing_share": missing_share,
    "min_group_size": group_size,
    "min_representation": representation,
    "max_epsilon": epsilon,
    "max_release_risk": release_risk,
    "max_misleading_findings": misleading_findings,
    "max_unforgotten": unforgotten,
}
"""For each key of `MEASURES`."""


def _exact(value: float, where: str) -> Figure:
    """A figure that owes nothing to sampling."""
    return Figure(value, where=where, span=(value, value))


def _count(people: int) -> Estimate:
    """With the score interval of a Poisson count."""
    middle, reach = people + Z95**2 / 2, Z95 * math.sqrt(people + Z95**2 / 4)
    return Estimate(people, middle - reach, middle + reach)


def _stable_size(least: int) -> int:
    """The size from which a group would have `least` people in another sample too.

    The roots of two Poisson counts differ by more than 2 once in 400 times.
    """
    return math.ceil((math.sqrt(least) + 2) ** 2)


def _of_decisions(jobs: JobRunner) -> Audit | None:
    """The audit assumes a cut-off of 0.5 if it is given none. No threshold may pass on a guess."""
    audit = jobs.audit
    return audit if audit and audit.reading.decision and not audit.reading.cutoff_assumed else None


def _smallest(jobs: JobRunner) -> int:
    return max(jobs.project.thresholds.groups_of_at_least or 1, jobs.project.data.min_cell)


def _covered(jobs: JobRunner, tables: Sequence[Any]) -> list[Any]:
    return [
        each for each in tables if len(each.columns) == 1 or jobs.project.thresholds.intersections
    ]


def _of_scores(
    jobs: JobRunner,
    audit: Audit,
    measure: Callable[[GroupMetrics], Estimate],
    pick: Callable[..., Any],
) -> Figure:
    """These depend on scores, which no count gives away, so the exact figure decides."""
    exact = {(table.columns, row.group): row for table in audit.tables for row in table.rows}

    def rows(table: MetricTable) -> Iterator[tuple[int, _Candidate]]:
        for row in table.rows:
            true = measure(exact[table.columns, row.group])
            bounds = (true.value, true.value) if row.approximate and true.defined else None
            yield row.count, _Candidate(measure(row), describe(table.columns, row.group), bounds)

    return _over_groups(jobs, audit.published.tables, rows, pick)


def _over_groups(
    jobs: JobRunner,
    tables: Sequence[Any],
    rows: Callable[[Any], Iterable[tuple[int, _Candidate]]],
    pick: Callable[..., Any],
) -> Figure:
    """`rows` gives the size and the figure of each of a table's groups that needs judging."""
    least, found, blind, left_out = _smallest(jobs), [], [], 0
    for table in _covered(jobs, tables):
        measured = [*rows(table)]
        judged = [
            each._replace(stable=count >= _stable_size(least))
            for count, each in measured
            if (each.estimate.defined or each.bounds) and count >= least
        ]
        found += judged
        blind += [table] * (not judged)
        left_out += table.hidden + len(measured) - len(judged)
    return replace(_worst(found, pick), left_out=left_out, lacks=_uncompared(blind))


def _uncompared(tables: Sequence[Any]) -> str:
    """A whole column that was not judged leaves a threshold open. An intersection does not."""
    names = [each.columns[0] for each in tables if len(each.columns) == 1]
    return f"Too few groups of {listed(names)} could be compared." * bool(names)


def _worst(candidates: Iterable[_Candidate], pick: Callable[..., Any]) -> Figure:
    """A candidate with `bounds` and no estimate is of a small cell."""
    candidates = [each for each in candidates if each.estimate.defined or each.bounds]
    ends = [each.bounds or (each.estimate.value,) * 2 for each in candidates]
    bounds = None
    if any(each.bounds for each in candidates):
        bounds = pick(low for low, _ in ends), pick(high for _, high in ends)
    if not (shown := [each for each in candidates if each.estimate.defined]):
        return Figure(bounds=bounds)
    estimate, where, own, _ = pick(shown, key=lambda each: each.estimate.value)
    if own is None and bounds and not bounds[0] <= estimate.value <= bounds[1]:
        return Figure(bounds=bounds)
    interval = (estimate.low, estimate.high) if estimate.low <= estimate.high else None
    bounds = None if bounds == (estimate.value,) * 2 else bounds
    worst_end = pick(zip(map(pick, ends), (each.where for each in candidates), strict=True))
    span = interval and _span(shown, pick)
    named = worst_end[1] * any(each.where == worst_end[1] for each in shown)
    return Figure(estimate.value, interval, where, bounds, span=span, undetermined_group=named)


def _span(shown: Sequence[_Candidate], pick: Callable[..., Any]) -> tuple[float, float]:
    """Any group may be the worst. One that another sample may leave out cannot keep it so."""
    bounded = [each for each in shown if each.estimate.low <= each.estimate.high]
    every, stable = (
        [each.estimate for each in bounded],
        [each.estimate for each in bounded if each.stable],
    )
    if pick is min:
        return min(each.low for each in every), min(
            (each.high for each in stable), default=math.inf
        )
    return max((each.low for each in stable), default=-math.inf), max(each.high for each in every)
