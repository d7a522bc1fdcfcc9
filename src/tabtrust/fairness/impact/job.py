"""`impact`: selection rates and impact ratios, for each group and their intersections."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Any

import numpy as np

from tabtrust import options
from tabtrust.aggregates.condensing import Condensed, NeededColumns
from tabtrust.arrays import Floats
from tabtrust.data import groups as grouping
from tabtrust.data.coding import Coded
from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import (
    Directions,
    Favourable,
    declared_signs,
)
from tabtrust.data.groups import Grouping
from tabtrust.data.labels import Weights, YesNo, frequencies, require_lone_score
from tabtrust.data.values import unfinished
from tabtrust.errors import InputError, verbatim
from tabtrust.fairness.impact import nyc as local_law
from tabtrust.fairness.impact.categories import Categories
from tabtrust.fairness.impact.figures import Choices
from tabtrust.fairness.impact.nyc import NYC, Filing
from tabtrust.fairness.impact.result import Impact
from tabtrust.fairness.impact.selection import Selection
from tabtrust.fairness.impact.tables import Tabulation
from tabtrust.fairness.rates import Comparison
from tabtrust.fairness.reference import fixed_references
from tabtrust.files import paths_among
from tabtrust.io.layout import LayoutOption
from tabtrust.kernels import in_threads
from tabtrust.options import Heading, Option, Range, kinds, public
from tabtrust.parsing.rows import Rows, spell
from tabtrust.report.content import SMALLEST_CELL

_OTHER_DECISIONS = "; or give --each-class for tables of each, or --selected if it holds counts"


@public
def impact(
    data: options.LargeData = None,
    *,
    groups: options.Groups,
    decision: options.Decision = None,
    score: options.Score = None,
    selected: Annotated[
        Any,
        Option(
            "--selected",
            kinds.COLUMN,
            "How many of each row's --count were selected.",
            Heading.COLUMNS,
        ),
    ] = None,
    positive: options.Positive = None,
    leave_out: Annotated[
        Any,
        Option(
            "--leave-out",
            kinds.VALUES,
            "A decision that is neither yes nor no. Its rows are counted and not compared.",
            Heading.COLUMNS,
            example=["Withdrawn"],
        ),
    ] = None,
    each_class: Annotated[
        bool, Option("--each-class", kinds.SWITCH, "Make tables for each value of the decision.")
    ] = False,
    cutoff: options.Cutoff = None,
    favourable: options.Favourable = None,
    count: options.Count = None,
    weight: options.Weight = None,
    strata: Annotated[
        Any,
        Option(
            "--strata",
            kinds.COLUMN,
            "Also compare within each job, site or period.",
            Heading.COLUMNS,
            example="job",
        ),
    ] = None,
    cuts: options.Cuts = None,
    reference: options.Reference = None,
    min_reference: Annotated[
        int | None,
        Option(
            "--min-reference",
            kinds.WHOLE,
            "Never pick a group of fewer people as the highest. The default is 30, or 5% of "
            "a short table.",
            allowed=Range(1, 10**9),
        ),
    ] = None,
    threshold: Annotated[
        float,
        Option(
            "--threshold",
            kinds.NUMBER,
            "The ratio to screen at. If it is given, the command exits with 1 below it.",
            allowed=Range(0, 1, excluded=(0,)),
            shown_as="R",
        ),
    ] = 0.8,
    exclude_small: Annotated[
        str | None,
        Option(
            "--exclude-small",
            kinds.TEXT,
            "Leave groups of under 2% out of the ratios, for this reason.",
            shown_as="REASON",
            example="Too few for a stable rate",
        ),
    ] = None,
    nyc: Annotated["bool | NYC", options.NYC] = False,
    min_cell: options.MinCell = SMALLEST_CELL,
    person: options.PersonOrArray = None,
    layout: LayoutOption = None,
) -> Impact:
    """Compare how often each group is selected, from rows or from counts.

    Who is selected follows from a `decision`, from a `score` with a `cutoff` or its median, or from
    counts of the `selected` out of `count`. Each of these names a column of `data`, or is an array.
    `nyc` may also be an `NYC`, with the statements that a published summary needs.
    A group is hidden by its people, whom `person` names if they can have several rows.

    Example:
        >>> people = tabtrust.adult().head(2000)
        >>> result = tabtrust.impact(people, groups="sex", decision="income", positive=">50K")
        >>> result.passes
        False
    """
    _check(decision, score, selected, count, cutoff, each_class, favourable)
    if leave_out and decision is None:
        raise InputError("--leave-out names values of a --decision. Give that too.")
    given_any = any(each is not None for each in (weight, reference, cuts))
    if nyc and ((min_reference or 1) > 1 or given_any):
        raise InputError(
            "The NYC rule fixes the groups and the reference, and counts each person once. "
            "Leave out --weight, --reference, --min-reference and --cut."
        )
    if exclude_small is not None and not (isinstance(exclude_small, str) and exclude_small.strip()):
        raise InputError("--exclude-small needs the reason for the exclusion, which is published.")
    records = Dataset.open(data, layout)
    roles = records.assign(
        groups,
        decision=decision,
        score=score,
        selected=selected,
        strata=strata,
        count=count,
        weight=weight,
        person=person,
    )
    if not roles.groups:
        raise InputError("Say which columns hold the groups, as in --groups sex,race.")
    if records.source is not None and records.streams and person is None:
        edges = [] if cutoff is None else [cutoff]
        median = score is not None and decision is None and cutoff is None
        needed = NeededColumns(roles, cuts, edges, median=median)
        table = Condensed.streamed(records.source, needed, positive, leave_out)
    else:
        table = Condensed.of(records.read(), roles, positive, leave_out)

    rows, weights = table.rows, table.weights
    selections, directions = _selections(table, cutoff, each_class, favourable)
    binned, filing = [], None
    groupings: Sequence[tuple[Grouping, list[int] | None]]
    if nyc:
        details = nyc if isinstance(nyc, NYC) else NYC()
        columns = in_threads(lambda name: Coded.of(name, [rows]), roles.groups)
        found = Categories.of(columns, weights.people, details.mapping or {})
        filing = Filing(details, dict(found.columns), found.readings, found.conflicts)
        groupings = list(local_law.groupings(found))
        min_cell = min_reference = 1
    else:
        binned = table.binned(cuts)
        groupings = [(each, None) for each in grouping.intersections(binned)]
    fixed = fixed_references(reference, binned, weights.people, min_cell)
    comparison = Comparison(
        _fraction(threshold),
        fixed,
        exclude_small is not None,
        weights.sampled,
        min_cell,
        min_reference,
        weights.unit,
    )
    layers = None
    if roles.strata is not None:
        column = Coded.of(roles.strata, [rows])
        layers = grouping.each_value(column, weights.people, "--strata", grouping.MOST_GROUPS)
    first = selections[0]
    basis = next(role for role in ("decision", "selected", "score") if role in roles.single)
    choices = Choices(
        rule=None if each_class else first.rule,
        otherwise=None if each_class else first.otherwise,
        basis=basis,
        favourable=directions.end("score" if basis == "score" else "decision"),
        favourable_assumed=directions.assumed,
        doubts=directions.doubts,
        not_selected=first.others,
        median=first.median,
        threshold=float(threshold),
        fixed_reference=fixed,
        min_reference=min_reference,
        exclusion_reason=exclude_small,
        count=roles.count,
        weight=roles.weight,
        strata=roles.strata,
        min_cell=min_cell,
        rows=table.length,
        people=round(weights.people.sum()),
        without_outcome=round(weights.people[~first.known].sum()),
    )
    tables, published = [], []
    for selection in selections:
        tabulation = None
        for groups_of, known in groupings:
            if tabulation is None or tabulation.finest is not groups_of.finest:
                tabulation = Tabulation(table, selection, groups_of.finest, layers, comparison)
            tables.append(exact := tabulation.exact(groups_of, known))
            published.append(exact if nyc else tabulation.published(groups_of, exact))
    about = records.subtitle(), records.library, paths_among(data)
    return Impact(tuple(tables), tuple(published), choices, filing, *about)


def _check(
    decision: Any,
    score: Any,
    selected: Any,
    count: Any,
    cutoff: Any,
    each_class: bool,
    favourable: Favourable,
) -> None:
    declared = declared_signs(favourable)
    if decision is None and score is None and selected is None:
        raise InputError("Say who was selected: give --decision COL or --score COL.")
    if selected is not None and (count is None or decision is not None or score is not None):
        raise InputError("--selected goes with --count, in place of --decision and --score.")
    require_lone_score(cutoff, score, decision)
    if each_class and -1 in declared.values():
        raise InputError("--each-class takes no class to be good or bad. Leave out --favourable.")
    if each_class and decision is None:
        raise InputError("--each-class needs the column of classes as --decision.")


def _selections(
    table: Condensed, cutoff: float | None, each_class: bool, favourable: Favourable
) -> tuple[list[Selection], Directions]:
    table = replace(table, hint=_OTHER_DECISIONS)
    roles, wanted = table.roles, table.wanted
    if each_class:
        column = table.classes["decision"].without(table.left_out)
        named = column.answers([*column.matches(wanted), "None"])
        grouping.require_one_spelling(column.name, named)
        known = column.where(named)
        return [
            Selection(
                column.where([each]).astype(np.float64), known, f"{column.name} is {each}", each
            )
            for each in column.matches(wanted) or named
        ], Directions({"decision": 1}, assumed=False)
    if roles.selected is not None:
        directions = replace(
            Directions.of_one("decision", roles.selected, favourable), assumed=False
        )
        high = directions.end("decision") == "high"
        return [_counted(table.rows, roles.selected, table.weights, high)], directions
    directions = table.directions(favourable)
    high = directions.end("score" if roles.decision is None else "decision") == "high"
    if roles.decision is None:
        assert table.scores is not None and roles.score is not None
        if cutoff is None:
            return [
                Selection.past_median(table.scores, roles.score, table.weights, high)
            ], directions
        made = YesNo.at_or_above(table.scores, roles.score, cutoff)
        _require_on_scale(cutoff, table.scores, roles.score)
    else:
        made = table.decision
    if not high and len(made.negative) > 1 and (favourable is None or unfinished(made.negative)):
        raise InputError(
            f"Everyone for whom {verbatim(made.otherwise)} would count as selected. Name the good "
            "values with --positive, and any that are no decision with --leave-out."
        )
    return [Selection.of(made if high else ~made)], directions


def _counted(rows: Rows, name: str, weights: Weights, high: bool) -> Selection:
    selected = frequencies(rows, name, "selected", blanks=True)
    if (over := np.flatnonzero(selected > weights.people)).size:
        place = rows.place(over[0]).capitalize()
        raise InputError(f"{place} has more in {name!r} than its --count. Correct it.")
    blank, share = np.isnan(selected), selected / weights.people.clip(min=1)
    rule = f"they are {'' if high else 'not '}counted in {name}"
    share = np.nan_to_num(share if high else 1 - share)
    return Selection(share, np.ones(len(share), dtype=bool), rule, undecided=blank)


def _require_on_scale(cutoff: float, scores: Floats, name: str) -> None:
    """Off the scale, every ratio is 1 and passes. A probability may truly be reached by nobody."""
    low, high = np.nanmin(scores), np.nanmax(scores)
    if not (low < cutoff <= high or 0 <= min(low, cutoff) <= max(high, cutoff) <= 1):
        raise InputError(
            f"Every {name!r} is on one side of --cutoff {spell(cutoff)}, so there is nothing to "
            "compare. Give a cut-off on the scale of the scores."
        )


def _fraction(threshold: float) -> Fraction:
    """The decimal as it was written: the float nearest 0.8 is above four fifths."""
    return Fraction(str(threshold))
