"""`audit`: how well a score or a decision does for each group, named or not."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from tabtrust import options
from tabtrust.aggregates.condensing import Condensed, NeededColumns
from tabtrust.arrays import bin_cuts
from tabtrust.data.coding import Coded
from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import declared_signs
from tabtrust.data.group_probabilities import GroupProbabilities
from tabtrust.data.groups import each_value
from tabtrust.data.label_types import LabelType
from tabtrust.data.labels import require_lone_score
from tabtrust.errors import InputError, column_names, require_column
from tabtrust.fairness.audit.amounts_and_classes import audit_amounts, audit_classes
from tabtrust.fairness.audit.binary import audit_binary
from tabtrust.fairness.audit.custom import Metric
from tabtrust.fairness.audit.groupings import GroupingColumns, parts_of
from tabtrust.fairness.audit.request import AuditInput
from tabtrust.fairness.audit.result import Audit
from tabtrust.fairness.reference import fixed_references
from tabtrust.files import paths_among
from tabtrust.io.layout import LayoutOption
from tabtrust.options import Doc, Heading, Option, kinds, public
from tabtrust.report.content import SMALLEST_CELL, Finding, silent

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
    group_probabilities: options.GroupProbabilities = None,
    by: options.By = None,
    label_type: options.LabelType = None,
    interval: Annotated[
        Any,
        Option(
            "--interval",
            kinds.COLUMNS,
            "For an amount: the two ends of a prediction interval, to measure its coverage.",
            Heading.COLUMNS,
            shown_as="LOW,HIGH",
            example=("low", "high"),
        ),
    ] = None,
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

    Each role names a column of `data`, or is an array. The label is yes or no, an amount, or one of
    several classes, for which `score` has a column each. A score is also searched, over the
    `features`, for the subgroups where it is most wrong. A score or a decision that runs against
    a label of yes or no, as an approval does against a default, is turned round.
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
    # Two columns from `predict_proba` are better audited as yes or no, and the refusal says how.
    is_pair = isinstance(score, np.ndarray) and score.shape[1:] == (2,) and label_type is None
    roles = records.assign(
        groups,
        plural=[] if is_pair else ["score"],
        label=label,
        score=score,
        decision=decision,
        count=count,
        weight=weight,
        person=person,
        by=by,
        group_probabilities=group_probabilities,
    )
    ends = records.several("interval", interval)
    if len(ends) not in (0, 2):
        raise InputError("--interval takes two columns, as in --interval low,high.")
    if twice := {*roles.by} & {*roles.groups, roles.label}:
        raise InputError(f"--by names {min(twice)!r}, which has another role. Give it only one.")
    searched = _searched(records, features, ignore, ends)
    progress("Reading the table", 0)
    chosen, notes, kind = {}, [], LabelType.BINARY
    if records.source is not None and records.source.session is not None:
        if predicates or metrics or features is not None or records.arrays or person:
            raise InputError(
                "On Spark, `audit` gives the tables of the named groups. Leave out features, "
                "predicates, metrics and arrays, or audit a sample without Spark."
            )
        more = roles.class_scores, roles.by, roles.group_probabilities, ends
        if any(more) or label_type not in (None, kind):
            raise InputError(
                "On Spark, `audit` takes a label of yes or no and recorded --groups, without --by. "
                "Audit a sample without Spark."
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
        kind = LabelType.of(rows, roles, positive, label_type)
        table = Condensed.of(rows.beside(chosen), roles, positive)
    _check_kind(kind, cutoff is not None or decision is not None, ends)

    rows, people = table.rows, table.weights.people
    # The groups are those of the whole table, as in `impact`.
    named = table.binned(cuts)
    marked = [each_value(Coded.of(name, [rows]), people, "predicates", 2) for name in chosen]
    shares = roles.group_probabilities
    request = AuditInput(
        table,
        GroupingColumns(named, parts_of(rows, roles.by, people), marked),
        GroupProbabilities.of(rows, shares) if shares else None,
        skip_groups,
        [*searched, *chosen] if search else None,
        metrics or {},
        fixed_references(reference, named, people, min_cell),
        min_cell,
        progress,
    )
    if kind == LabelType.BINARY:
        found = audit_binary(request, cutoff, favourable, bin_width, gamma)
    elif kind == LabelType.AMOUNT:
        found = audit_amounts(request, ends)
    else:
        found = audit_classes(request, bin_width)
    return Audit(
        found.overall,
        found.figures,
        found.published,
        replace(found.reading, bin_width=bin_width, gamma=gamma, own_metrics=tuple(metrics or ())),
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


def _check_kind(kind: LabelType, decides: bool, interval: Sequence[str]) -> None:
    if decides and kind != LabelType.BINARY:
        raise InputError(
            f"--decision and --cutoff are for a label of yes or no, and this is read as {kind}. "
            "Give only --score, or say which values mean yes with --positive."
        )
    if interval and kind != LabelType.AMOUNT:
        raise InputError("--interval is for an amount. Leave it out, or give --label-type amount.")


def _searched(
    records: Dataset, features: Any, ignore: Sequence[str], interval: Sequence[str]
) -> list[str]:
    ignored, roles = column_names(ignore, "--ignore"), records.roles
    for name in ignored:
        require_column(name, records.names, "--ignore")
    names = records.names if features is None else records.several("features", features)
    unread = *ignored, *roles.single.values(), *roles.class_scores, *interval
    return [name for name in (*names, *roles.groups, *roles.by) if name not in unread]
