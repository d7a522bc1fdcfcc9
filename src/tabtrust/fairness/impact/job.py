"""`impact`: selection rates and impact ratios, for each group and their intersections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from tabtrust.arrays import sums_by
from tabtrust.errors import InputError, did_you_mean, require_whole
from tabtrust.fairness import grouping, outcomes
from tabtrust.fairness.condensing import Condensed, Wanted
from tabtrust.fairness.impact import nyc as local_law
from tabtrust.fairness.impact.categories import Categories
from tabtrust.fairness.impact.nyc import NYC, Filing
from tabtrust.fairness.impact.rates import Comparison, RateTable
from tabtrust.fairness.impact.result import Choices, Impact
from tabtrust.fairness.impact.selection import Selection, Tally, sums
from tabtrust.fairness.impact.strata import Stratified
from tabtrust.fairness.outcomes import Classes, Weights, YesNo
from tabtrust.fairness.records import Records
from tabtrust.files import paths_among
from tabtrust.kernels import in_threads
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.report.words import listed
from tabtrust.table.bands import Bands, Groups, describe
from tabtrust.table.coding import Coded
from tabtrust.table.layout import Layout
from tabtrust.table.rows import Rows, spell

_MOST_STRATIFIED_CELLS = 2_000_000


def impact(
    data: Any = None,
    *,
    groups: Any,
    decision: Any = None,
    score: Any = None,
    selected: Any = None,
    positive: Any = None,
    leave_out: Any = None,
    each_class: bool = False,
    cutoff: float | None = None,
    favourable: str = "high",
    count: Any = None,
    weight: Any = None,
    strata: Any = None,
    cuts: Mapping[str, Sequence[Any]] | None = None,
    reference: Any = None,
    min_reference: int = 1,
    threshold: float = 0.8,
    exclude_small: str | None = None,
    nyc: bool | NYC = False,
    min_cell: int = SMALLEST_CELL,
    layout: Layout | None = None,
) -> Impact:
    """Compare how often each group is selected, from rows or from counts.

    Who is selected follows from a `decision`, from a `score` with a `cutoff` or its median, or from
    counts of the `selected` out of `count`. Each of these names a column of `data`, or is an array.
    Rows whose decision is one of `leave_out`, such as "Withdrawn", are counted and not compared.
    `exclude_small` is the reason for leaving groups of under 2% out of the ratios. A group of
    fewer than `min_reference` people is not picked as the reference.
    """
    _check(decision, score, selected, count, cutoff, each_class, favourable)
    require_whole("--min-cell", min_cell, 1, 10**6)
    require_whole("--min-reference", min_reference, 1, 10**9)
    if nyc and (min_reference > 1 or any(each is not None for each in (weight, reference, cuts))):
        raise InputError(
            "The NYC rule fixes the groups and the reference, and counts each person once. "
            "Leave out --weight, --reference, --min-reference and --cut."
        )
    if exclude_small is not None and not (isinstance(exclude_small, str) and exclude_small.strip()):
        raise InputError("--exclude-small needs the reason for the exclusion, which is published.")
    records = Records.open(data, layout)
    names = records.several("groups", groups)
    if not names:
        raise InputError("Say which columns hold the groups, as in --groups sex,race.")
    given = {"decision": decision, "score": score, "selected": selected, "strata": strata}
    given |= {"count": count, "weight": weight}
    roles = {role: name for role, each in given.items() if (name := records.one(role, each))}
    if records.source is not None and records.streams:
        edges = [] if cutoff is None else [cutoff]
        median = score is not None and decision is None and cutoff is None
        table = Condensed.streamed(records.source, Wanted(names, roles, cuts, edges, median=median))
    else:
        table = Condensed.of(records.read(), roles)

    rows, weights = table.rows, table.weights
    high = favourable == "high"
    selections = _selections(table, roles, positive, leave_out, cutoff, each_class, high)
    columns = in_threads(lambda name: Coded.of(name, [rows]), names)
    bands, filing = [], None
    if nyc:
        details = nyc if isinstance(nyc, NYC) else NYC()
        found = Categories.of(columns, weights.people, details.mapping or {})
        filing = Filing(details, dict(found.columns), found.readings, found.conflicts)
        groupings = list(local_law.groupings(found))
    else:
        bands = table.bands(columns, weights.people, cuts)
        groupings = [
            (each.groups(), [*range(len(each.values))]) for each in grouping.intersections(bands)
        ]
    fixed = _references(reference, bands)
    comparison = Comparison(
        _fraction(threshold), fixed, exclude_small is not None, weights.sampled, min_reference
    )
    layers = None
    if "strata" in roles:
        column = Coded.of(roles["strata"], [rows])
        layers = grouping.each_value(column, weights.people, "--strata", grouping.MOST_GROUPS)
    counter = _Counter(table, comparison, layers, bool(nyc))
    first = selections[0]
    choices = Choices(
        rule=None if each_class else first.rule,
        otherwise=None if each_class else first.otherwise,
        basis=next(role for role in ("decision", "selected", "score") if role in roles),
        favourable=favourable,
        median=first.median,
        threshold=float(threshold),
        fixed_reference=fixed,
        min_reference=min_reference,
        exclusion_reason=exclude_small,
        count=roles.get("count"),
        weight=roles.get("weight"),
        strata=roles.get("strata"),
        min_cell=1 if nyc else min_cell,
        rows=table.length,
        people=round(weights.people.sum()),
        without_outcome=round(weights.people[~first.known].sum()),
    )
    tables = tuple(counter.table(each, *which) for each in selections for which in groupings)
    notes = tuple(grouping.lookalikes(bands))
    return Impact(
        tables, choices, filing, notes, records.subtitle(), records.library, paths_among(data)
    )


@dataclass(frozen=True)
class _Counter:
    rows: Condensed
    comparison: Comparison
    strata: Bands | None
    nyc: bool

    def table(self, selection: Selection, groups: Groups, known: list[int]) -> RateTable:
        """The rates of the `known` groups. The others hold people of unknown category."""
        tallies = Tally.by(groups.rows[0], len(groups), selection, self.rows)
        values = [groups.values[at] for at in known]
        rows = self.comparison.rates(groups.columns, values, [tallies[at] for at in known])
        table = RateTable(groups.columns, rows, selection.label)
        if self.strata is not None and table.reference is not None:
            layers = len(self.strata.names)
            if layers * len(groups) > _MOST_STRATIFIED_CELLS:
                raise InputError(
                    "There are too many strata for so many groups. Merge some of either."
                )
            cells = groups.rows[0] * layers + self.strata.rows(0)
            totals = sums(cells, layers * len(groups), selection, self.rows.weights).reshape(
                3, -1, layers, 2
            )
            base = groups.values.index(table.reference.group)
            rows = tuple(
                row
                if row.z is None
                else replace(
                    row, stratified=Stratified.of(totals[:, [at, base]], self.strata.names)
                )
                for at, row in zip(known, rows, strict=True)
            )
        undecided = np.zeros(len(groups))
        if selection.undecided is not None:
            undecided = sums_by(
                groups.rows[0], self.rows.weights.people * selection.undecided, len(groups)
            )
        if undecided[known].any():
            group = describe(groups.columns, groups.values[known[undecided[known].argmax()]])
            raise InputError(f"--selected is blank for {group}. Fill it in, or remove the row.")
        if not self.nyc:
            return replace(table, rows=rows)
        unknown = sum(tally.count for tally in tallies) - sum(row.count for row in rows)
        weights = np.array([tally.weights for tally in tallies])
        weights[:, 0] += undecided
        return replace(
            table, rows=local_law.with_bounds(rows, groups.values, weights), unknown=unknown
        )


def _check(
    decision: Any,
    score: Any,
    selected: Any,
    count: Any,
    cutoff: Any,
    each_class: bool,
    favourable: str,
) -> None:
    outcomes.require_end(favourable)
    if decision is None and score is None and selected is None:
        raise InputError("Say who was selected: give --decision COL or --score COL.")
    if selected is not None and (count is None or decision is not None or score is not None):
        raise InputError("--selected goes with --count, in place of --decision and --score.")
    outcomes.require_lone_score(cutoff, score, decision)
    if each_class and favourable == "low":
        raise InputError("--each-class takes no class to be good or bad. Leave out --favourable.")
    if each_class and decision is None:
        raise InputError("--each-class needs the column of classes as --decision.")


def _selections(
    table: Condensed,
    roles: Mapping[str, str],
    positive: Any,
    leave_out: Any,
    cutoff: float | None,
    each_class: bool,
    high: bool,
) -> list[Selection]:
    rows, weights, scores = table.rows, table.weights, table.scores
    classes = [Classes.of(rows, roles["decision"], "decision")] if "decision" in roles else []
    wanted = outcomes.positives(positive, classes)
    dropped = [
        each
        for column in classes
        for each in column.matches(outcomes.positives(leave_out, classes, "--leave-out"))
    ]
    if leave_out and not classes:
        raise InputError("--leave-out names values of a --decision. Give that too.")
    kept = ~classes[0].where(dropped) if classes else np.ones(len(rows), dtype=bool)
    classes = [column.without(dropped) for column in classes]
    if each_class:
        (column,) = classes
        known = column.where(column.values)
        return [
            Selection(
                column.where([each]).astype(np.float64), known, f"{column.name} is {each}", each
            )
            for each in column.matches(wanted) or column.values
        ]
    if "selected" in roles:
        return [_counted(rows, roles["selected"], weights, high)]
    if classes:
        hint = "; or give --each-class for tables of each, or --selected if it holds counts"
        made = YesNo.of(classes[0], "decision", wanted, hint)
        made = replace(made, known=made.known & kept)
    else:
        assert scores is not None
        if cutoff is None:
            return [Selection.past_median(scores, roles["score"], weights, high)]
        made = YesNo.at_or_above(scores, roles["score"], cutoff)
    return [Selection.of(made if high else ~made)]


def _counted(rows: Rows, name: str, weights: Weights, high: bool) -> Selection:
    selected = outcomes.frequencies(rows, name, "selected", blanks=True)
    if (over := np.flatnonzero(selected > weights.people)).size:
        place = rows.place(over[0]).capitalize()
        raise InputError(f"{place} has more in {name!r} than its --count. Correct it.")
    blank, share = np.isnan(selected), selected / weights.people.clip(min=1)
    rule = f"they are {'' if high else 'not '}counted in {name}"
    share = np.nan_to_num(share if high else 1 - share)
    return Selection(share, np.ones(len(share), dtype=bool), rule, undecided=blank)


def _fraction(threshold: float) -> Fraction:
    """The decimal as it was written: the float nearest 0.8 is above four fifths."""
    if (
        isinstance(threshold, bool)
        or not isinstance(threshold, int | float)
        or not 0 < threshold <= 1
    ):
        raise InputError(
            f"--threshold must be above 0 and at most 1, such as 0.8, not {threshold!r}."
        )
    return Fraction(str(threshold))


def _references(given: Any, bands: Sequence[Bands]) -> dict[str, str]:
    """From a mapping of columns to values, or from values that are each in one column only."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        given = [f"{name}={spell(value)}" for name, value in given.items()]
    used = {
        each.column.name: [each.names[at] for at in np.unique(each.of_id[:-1])] for each in bands
    }
    fixed = {}
    for text in map(spell, given if isinstance(given, list | tuple) else [given]):
        places = [
            (name, value)
            for name, values in used.items()
            for value in values
            if text in (value, f"{name}={value}")
        ]
        if len(places) != 1:
            pairs = (f"{name}={value}" for name, values in used.items() for value in values)
            if not places and (advice := did_you_mean(text, pairs)):
                raise InputError(f"--reference {text!r} names no group. {advice}")
            groups = "; ".join(
                f"{name} has {listed([*map(repr, values)])}" for name, values in used.items()
            )
            raise InputError(
                f"--reference {text!r} names {'several groups' if places else 'no group'}: "
                f"{groups}. Give COLUMN=VALUE, once for each column."
            )
        fixed[places[0][0]] = places[0][1]
    return fixed
