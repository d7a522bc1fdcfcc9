"""`audit`: how well a score or a decision does for each group, named or not."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Annotated, Any

import numpy as np

from tabtrust import options
from tabtrust.aggregates.condensing import Condensed, NeededColumns
from tabtrust.aggregates.suppression import SmallCellSuppression
from tabtrust.arrays import Flags, Floats, bin_cuts
from tabtrust.data.binning import BinnedColumn, Groups
from tabtrust.data.coding import Coded
from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import Favourable, declared_signs
from tabtrust.data.groups import Grouping, each_value, intersections
from tabtrust.data.labels import YesNo, require_both, require_lone_score
from tabtrust.errors import InputError, column_names, require_column
from tabtrust.fairness.audit import parity
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.custom import CustomMetric, Metric
from tabtrust.fairness.audit.figures import AuditSettings, GroupFigures
from tabtrust.fairness.audit.metrics import GroupMetrics, rates_of
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.fairness.audit.publishing import AuditPublisher
from tabtrust.fairness.audit.result import Audit
from tabtrust.fairness.audit.search import Search
from tabtrust.fairness.audit.search import search as search_subgroups
from tabtrust.fairness.audit.sums import Sums, Terms
from tabtrust.fairness.reference import fixed_references
from tabtrust.files import paths_among
from tabtrust.io.layout import LayoutOption
from tabtrust.kernels import in_threads
from tabtrust.options import Doc, Option, kinds, public
from tabtrust.report.content import SMALLEST_CELL, Finding, silent

_MOST_LEVELS = 20
"""A score with more distinct values is shown by its deciles. Chosen by hand."""
_NOT_SEARCHED = Finding(
    "It needs the rows in one place. Run it on a sample, without Spark.",
    lead="The search for other subgroups was not run.",
)


@public
def audit(
    data: options.LargeData = None,
    *,
    label: options.Label,
    score: options.Score = None,
    decision: options.Decision = None,
    groups: options.Groups = None,
    predicates: options.Predicates = None,
    features: options.Features = None,
    ignore: options.Ignore = (),
    positive: options.Positive = None,
    cutoff: options.Cutoff = None,
    favourable: options.Favourable = None,
    count: options.Count = None,
    weight: options.Weight = None,
    cuts: options.Cuts = None,
    reference: options.Reference = None,
    metrics: Annotated[
        Mapping[str, "Metric"] | None, Doc("Further metrics of your own, by name.")
    ] = None,
    search: Annotated[
        bool,
        Option("--no-search", kinds.SWITCH, "Measure the named groups only.", argument="search"),
    ] = True,
    bin_width: options.BinWidth = 0.1,
    gamma: options.Gamma = 0.01,
    min_cell: options.MinCell = SMALLEST_CELL,
    person: options.PersonOrArray = None,
    skip_groups: Annotated[
        Collection[tuple[str, ...]],
        Doc("Groups whose rows are left out, each with a value for every column of groups."),
    ] = (),
    layout: LayoutOption = None,
    progress: options.Progress = silent,
) -> Audit:
    """Measure a score or a decision against the outcome in `label`, by group and intersection.

    Each role names a column of `data`, or is an array. A score that is a probability is also
    searched, over the `features`, for the subgroups where it is most wrong. A score or a decision
    that runs against the label, as an approval does against a default, is turned round.
    A group is hidden by its people, whom `person` names if they can have several rows.

    Example:
        >>> people = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> people = people.with_columns(score=people["age"] / 150)
        >>> result = tabtrust.audit(people, label="income", positive=">50K", score="score")
        >>> round(result.overall.metrics["auc"].value, 1)
        0.7
    """
    _check(label, score, decision)
    require_lone_score(cutoff, score, decision)
    declared_signs(favourable)
    records = Dataset.open(data, layout)
    roles = records.assign(
        groups,
        label=label,
        score=score,
        decision=decision,
        count=count,
        weight=weight,
        person=person,
    )
    searched = _searched(records, features, ignore)
    progress("Reading the table", 0)
    chosen, notes = {}, []
    if records.source is not None and records.source.session is not None:
        if predicates or metrics or features is not None or records.arrays or person:
            raise InputError(
                "On Spark, `audit` gives the tables of the named groups. Leave out features, "
                "predicates, metrics and arrays, or audit a sample without Spark."
            )
        edges = [0.5 if cutoff is None else cutoff, *bin_cuts(bin_width)]
        table = Condensed.streamed(
            records.source, NeededColumns(roles, cuts, edges, fine=True), positive
        )
        notes = [_NOT_SEARCHED] * search + ([_merged(table.ranges)] if table.ranges else [])
        search = False
    else:
        rows = records.read()
        chosen = records.masks(predicates, rows)
        table = Condensed.of(rows.beside(chosen), roles, positive)

    rows = table.rows
    # The groups are those of the whole table, as in `impact`.
    binned = table.binned(cuts)
    whole = {each.column.name: each.column for each in binned}
    cases, reading = _cases(table, cutoff, favourable, min_cell, _kept(binned, skip_groups))
    fixed = fixed_references(reference, binned, table.weights.people, min_cell)
    reading = replace(reading, fixed_reference=fixed)
    searching = search and cases.is_probability
    wanted = {*chosen, *((*searched, str(roles.score)) if searching else ())}
    progress("Measuring the groups", 0.1)
    coded = in_threads(
        lambda name: (whole.get(name) or Coded.of(name, [rows])).at_rows(cases.rows), sorted(wanted)
    )
    columns = {column.name: column for column in coded}
    people = cases.weights.people
    families = [
        intersections([each.over([each.column.ids[0].take(cases.rows)]) for each in binned])
    ]
    families += [
        intersections([each_value(columns[name], people, "predicates", 2)]) for name in chosen
    ]
    terms = Terms.of(cases, _score_cuts(cases, bin_width))
    exact, published, publisher = _tables(
        terms, families, partial(_suppression, table, binned, min_cell), metrics or {}, reading
    )

    found = shown = None
    if searching:
        # By name, so that the order of the columns changes nothing.
        names = sorted({*searched, *chosen, str(roles.score)})
        axes = in_threads(lambda name: ColumnConditions.of(columns[name], people, min_cell), names)
        found, members = search_subgroups(
            cases, [each for each in axes if each is not None], min_cell, progress
        )
        shown = publisher.search(found, members)

    def figures(tables: Sequence[MetricTable], search: Search | None) -> GroupFigures:
        if not cases.is_probability or not tables[0].rows:
            return GroupFigures(tuple(tables[1:]), None, None, search)
        errors = (
            parity.multiaccuracy(tables, gamma),
            parity.multicalibration(tables, gamma, bin_width),
        )
        return GroupFigures(tuple(tables[1:]), *errors, search)

    return Audit(
        exact[0].rows[0],
        figures(exact, found),
        figures(published, shown),
        replace(reading, bin_width=bin_width, gamma=gamma, own_metrics=tuple(metrics or ())),
        tuple(notes),
        records.subtitle(),
        records.library,
        paths_among(data),
    )


def _merged(ranges: int) -> Finding:
    return Finding(
        f"Close scores were merged into about {ranges:,} ranges. Counts, rates and mean scores are "
        f"exact; AUC, KS and losses may be off by about {2 / ranges:.1g}."
    )


def _check(label: Any, score: Any, decision: Any) -> None:
    if label is None:
        raise InputError(
            "An audit needs the true outcome as --label. Without one, use `tabtrust impact`."
        )
    if score is None and decision is None:
        raise InputError("Say what to audit: give --score COL or --decision COL.")


def _searched(records: Dataset, features: Any, ignore: Sequence[str]) -> list[str]:
    ignored = column_names(ignore, "--ignore")
    for name in ignored:
        require_column(name, records.names, "--ignore")
    names = records.names if features is None else records.several("features", features)
    unread = *ignored, *records.roles.single.values()
    return [name for name in (*names, *records.roles.groups) if name not in unread]


def _cases(
    table: Condensed,
    cutoff: float | None,
    favourable: Favourable,
    min_cell: int,
    kept: Flags | bool,
) -> tuple[Cases, AuditSettings]:
    roles, weights, scores, label = table.roles.single, table.weights, table.scores, table.label
    decision, assumed = table.decision if "decision" in roles else None, False
    directions = table.directions(favourable)
    against = [
        role
        for role in ("score", "decision")
        if role in roles and not directions.agree(role, "label")
    ]
    if scores is not None:
        in_unit = bool(np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1)
        assumed = decision is None and cutoff is None and in_unit
        if assumed or cutoff is not None:
            decision = YesNo.at_or_above(scores, roles["score"], 0.5 if cutoff is None else cutoff)
        if "score" in against:
            # Rounded, so that 1 - 0.7 falls into the bin of 0.3.
            scores = (1 - scores).round(15) if in_unit else -scores
    if decision is not None and ("decision" if "decision" in roles else "score") in against:
        decision = ~decision
    usable = label.known & (weights.squares > 0) & kept
    usable &= (True if scores is None else ~np.isnan(scores)) & (
        True if decision is None else decision.known
    )
    if not usable.any():
        raise InputError(
            "No row has a label, a weight above 0, and a score or decision. Check the file."
        )
    require_both(label, usable)
    cases = Cases.of(usable, label.yes, scores, None if decision is None else decision.yes, weights)
    return cases, AuditSettings(
        outcome=label.meaning,
        otherwise=label.otherwise,
        decision=None if decision is None else decision.meaning,
        cutoff_assumed=assumed,
        score=roles.get("score"),
        is_probability=cases.is_probability,
        favourable=directions.end("label"),
        weight=roles.get("weight"),
        left_out=round(weights.people[~usable].sum()),
        min_cell=min_cell,
        reversed=tuple(roles[role] for role in against),
        negative=label.negative,
    )


def _kept(binned: Sequence[BinnedColumn], skipped: Collection[tuple[str, ...]]) -> Flags | bool:
    if not skipped:
        return True
    groups = Groups.of(binned)
    kept: Flags = np.array([each not in skipped for each in groups.values])[groups.rows[0]]
    return kept


def _suppression(
    table: Condensed, binned: Sequence[BinnedColumn], min_cell: int, finest: Groups, counts: Floats
) -> SmallCellSuppression:
    """For the `counts` of the cases' `finest` groups, of which the table may have more rows."""
    if not binned or (table.persons is None and counts.sum(axis=1).min() >= min_cell):
        return SmallCellSuppression.of(counts, min_cell)
    everyone = Groups.of(binned)
    places = {group: at for at, group in enumerate(everyone.values)}
    return table.suppression(
        everyone, counts, min_cell, np.array([*map(places.get, finest.values)])
    )


def _score_cuts(cases: Cases, width: float) -> Floats:
    """Even bins of a probability; else each level of the score, or its deciles if it has many."""
    if cases.is_probability:
        return bin_cuts(width)
    levels = cases.score[1:][np.diff(cases.score) > 0]
    if len(levels) < _MOST_LEVELS:
        return levels
    running = cases.weights.total.cumsum()
    return np.unique(cases.score[np.searchsorted(running, running[-1] * np.arange(1, 10) / 10)])


def _tables(
    terms: Terms,
    families: Sequence[Sequence[Grouping]],
    suppression: Callable[[Groups, Floats], SmallCellSuppression],
    metrics: Mapping[str, Metric],
    reading: AuditSettings,
) -> tuple[list[MetricTable], list[MetricTable], AuditPublisher]:
    """Everyone, as a table of one group, and then each grouping: exactly, and as published."""
    cases, total = terms.cases, float(terms.cases.weights.total.sum())
    own = {name: CustomMetric(name, function, cases) for name, function in metrics.items()}
    named, *others = families
    finest = named[0].finest if named else Groups((), ((),), (np.zeros(len(cases.rows), np.int32),))
    everyone = Grouping((), ((),), np.zeros(len(finest), np.int32), finest)
    # A family shares its finest groups, and ends with them.
    families = [[everyone, *named], *others]
    sums = [
        Sums.of(terms, family[0].finest.rows[0], [each.within for each in family])
        for family in families
    ]
    publisher = AuditPublisher(
        terms, finest, sums[0][-1], suppression(finest, sums[0][-1].stats.people)
    )

    def table(groups: Grouping, rows: Sequence[GroupMetrics]) -> MetricTable:
        gaps = parity.gaps(
            rows,
            reading.min_cell,
            reading.favourable == "high",
            groups.columns,
            reading.fixed_reference,
        )
        return MetricTable(groups.columns, tuple(rows), gaps, hidden=len(groups.values) - len(rows))

    exact, published = [], []
    for groups, each in zip(chain(*families), chain(*sums), strict=True):
        rows = [
            GroupMetrics.of(values, each[at], rates, cases, total)
            for at, (values, rates) in enumerate(
                zip(groups.values, rates_of(each.stats, cases), strict=True)
            )
        ]
        for name, metric in own.items():
            of_cases = groups.groups().rows[0]
            for at, row in enumerate(rows):
                row.metrics[name] = metric.of(np.flatnonzero(of_cases == at))
        exact.append(table(groups, rows))
        shown = publisher.rows(groups, rows)
        published.append(exact[-1] if shown is rows else table(groups, shown))
    return exact, published, publisher
