"""What the gaps in an amount say, and what controls and inferred groups change, in sentences."""

from collections import defaultdict
from collections.abc import Iterator

from tabtrust.aggregates.proportions import LEVEL
from tabtrust.aggregates.suppression import few_people, marked
from tabtrust.data.binning import NAMELESS, in_a_sentence
from tabtrust.data.group_probabilities import ASSUMPTIONS
from tabtrust.data.groups import first_few
from tabtrust.fairness.estimates import Adjustment
from tabtrust.fairness.impact.figures import ImpactFigures
from tabtrust.fairness.impact.means import GroupAmount
from tabtrust.fairness.impact.wording import (
    MOST_NAMED,
    JudgedRow,
    adjusted_text,
    adversity,
    amount_text,
    decimals_for,
    gap_estimate,
    groups_have,
    judged_rows,
    median_text,
    name_of,
    once_each,
    p_words,
    plainest_first,
    ratio_estimate,
)
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, listed, percent


def amounts(result: ImpactFigures) -> Iterator[Finding]:
    """The groups that are worse off than the reference."""
    choices = result.choices
    compared = [each for each in judged_rows(result) if _is_tested(each)]
    unseen = any(table.hidden for table in result.published)
    hidden = " Groups too small to be shown are judged in --json and the exit code only." * unseen
    if not compared:
        text = "There is no second group to compare."
        text += " --min-cell 1 compares groups that are too small to be shown." * unseen
        yield Finding(text, True, "No gap is defined.")
        return
    worse = [each for each in compared if adversity(result, each.row) > 0]
    firm = [each for each in worse if each.row.significant]
    below = [each for each in worse if each.row.below_threshold and each.row.ratio is not None]
    mean = f"a significantly {_worse(result)} mean {choices.amount} than the reference"
    mean += " before the controls" * bool(choices.controls)
    screen = (
        groups_have(result, below, f"a ratio of means below {choices.threshold:g}")
        if below
        else f"No ratio of means is below {choices.threshold:g}."
    ) * (bool(choices.sign) and any(each.row.ratio is not None for each in compared))
    if choices.sign and any(each.row.ratio is None for each in compared):
        screen += " Where a mean is not positive there is no ratio, and a significant gap fails."
    if firm:
        many = _among_many([each.row.p_value or 0 for each in firm], len(compared))
        yield Finding(f"{many}{screen}{hidden}".strip(), True, groups_have(result, firm, mean))
    else:
        lead = f"No group {'shown ' * unseen}has {mean}."
        yield Finding(f"{screen}{hidden}".strip(), bool(below), lead)
    yield from _capped(result)
    named = sorted(
        firm or below or worse,
        key=lambda each: (*plainest_first(each), -adversity(result, each.row)),
    )
    yield from (
        _amount_gap(result, each) for each in once_each(named)[: MOST_NAMED if firm or below else 1]
    )


def _capped(result: ImpactFigures) -> Iterator[Finding]:
    shown = {(table.heading, row.group): row for table in result.published for row in table.rows}
    if not any(isinstance(row, GroupAmount) and row.capped for row in shown.values()):
        return
    text = (
        "A group's mean and interval would give away an amount that is far from the rest, so the "
        "figures with ~ take it to be nearer. --json and the exit code use it in full."
    )
    turned = any(
        row.below_threshold and not shown.get((table.heading, row.group), row).below_threshold
        for table in result.tables
        for row in table.rows
    )
    text += f" They have a ratio below {result.choices.threshold:g} that is not so here." * turned
    yield Finding(text, turned, "Outlying amounts are capped.")


def _is_tested(judged: JudgedRow) -> bool:
    return judged.row.z is not None and not judged.row.excluded


def _worse(result: ImpactFigures) -> str:
    return ("different", "lower", "higher")[result.choices.sign]


def _among_many(p_values: list[float], tests: int) -> str:
    if tests < 2:
        return ""
    sure = sum(each * tests < LEVEL for each in p_values)
    return (
        f"Of {tests:,} comparisons, significant: {len(p_values):,}; and after allowing for their "
        f"number (Bonferroni): {sure:,}{', so this could be chance' * (not sure)}. "
    )


def _amount_gap(result: ImpactFigures, judged: JudgedRow) -> Finding:
    table, _, row, base = judged
    assert isinstance(row, GroupAmount) and isinstance(base, GroupAmount) and row.difference
    digits, gap = decimals_for(row.difference), row.difference.value
    own, other = (marked(amount_text(e.mean, digits), e.approximate) for e in (row, base))
    share = f", or {percent(abs(gap) / base.mean)}" if base.mean and row.ratio is not None else ""
    text = (
        f"Its mean {result.choices.amount} is {own}, against {other} for "
        f"{in_a_sentence(table.columns, base.group)}: a difference of "
        f"{marked(gap_estimate(row.difference), row.approximate or base.approximate)}{share}. "
        f"The gap {'is significant' if row.significant else 'could be chance'} "
        f"({p_words(row.p_value or 0, row.approximate)})."
    )
    if row.inferred is not None:
        weighted = amount_text(row.inferred.weighted_difference, digits, True)
        text += f" Weighting by the probabilities gives {weighted}."
    else:
        medians = (median_text(result, each, digits) for each in (row, base))
        text += f" The medians are {' and '.join(medians)}."
    return Finding(text, lead=f"{name_of(result, judged)}.")


def controls(result: ImpactFigures) -> Iterator[Finding]:
    """The gaps before and after, and why any is missing."""
    if not result.choices.controls:
        return
    yield from _problems(result)
    rows = [e for e in judged_rows(result) if e.row.adjusted is not None and _is_tested(e)]
    if rows:
        yield from _adjusted_gaps(result, rows)
    lacking = defaultdict(list)
    for each in judged_rows(result):
        adjustment, model = each.row.adjustment, each.table.model
        is_named = {*each.row.group}.isdisjoint(NAMELESS)
        if adjustment and adjustment.reason and is_named and model and not model.problem:
            lacking[adjustment.reason].append(name_of(result, each))
    for reason, names in lacking.items():
        text = f"{first_few(names, MOST_NAMED)}. The cause: {reason}."
        yield Finding(text, True, f"No adjusted figure for {counted(len(names), 'group')}:")


def _problems(result: ImpactFigures) -> Iterator[Finding]:
    places = defaultdict(list)
    for table in result.published:
        if (model := table.model) is not None and (text := model.problem or model.caution):
            places[text, bool(model.problem)].append(table.heading[0].lower() + table.heading[1:])
    fitted = sum(table.model is not None for table in result.published)
    for (text, is_problem), headings in [*places.items()][:MOST_NAMED]:
        where = "" if len(headings) == fitted else f" This is so {first_few(headings, MOST_NAMED)}."
        yield Finding(text + where, True, "No adjusted gap." if is_problem else "")


def _adjusted_gaps(result: ImpactFigures, rows: list[JudgedRow]) -> Iterator[Finding]:
    choices = result.choices
    sure = [each for each in rows if _adjustment(each).significant]
    firm = [each for each in sure if adversity(result, each.row, adjusted=True) > 0]
    figure = (
        "significantly lower odds of selection"
        if choices.amount is None
        else f"a significantly {_worse(result)} {choices.amount}"
    )
    text = f"The controls are {listed(choices.controls, 30)}."
    models = (table.model for table in result.published if table.model and not table.by)
    if incomplete := max((each.incomplete for each in models), default=0):
        text += f" Left out for lack of one: {few_people(incomplete, choices.min_cell)}."
    if firm:
        many = _among_many([_adjustment(each).p_value or 0 for each in firm], len(rows))
        yield Finding(many + text, True, f"With the controls, {groups_have(result, firm, figure)}")
    else:
        text += " A control that itself reflects the group can hide a real gap."
        yield Finding(text, lead=f"With the controls, no group has {figure}.")
    # A group that the controls put ahead shows that the reference is behind.
    notable = [each for each in rows if _adjustment(each).significant or each.row.significant]
    named = sorted(
        notable or rows,
        key=lambda each: (
            *plainest_first(each),
            not (_adjustment(each).significant and adversity(result, each.row, True) > 0),
            -adversity(result, each.row, adjusted=True),
        ),
    )
    yield from (
        _before_and_after(result, each) for each in once_each(named)[: MOST_NAMED if notable else 1]
    )


def _adjustment(judged: JudgedRow) -> Adjustment:
    assert judged.row.adjustment is not None
    return judged.row.adjustment


def _before_and_after(result: ImpactFigures, judged: JudgedRow) -> Finding:
    (table, _, row, base), adjustment = judged, _adjustment(judged)
    is_amount = result.choices.amount is not None
    spelt = gap_estimate if is_amount else ratio_estimate
    before = marked(spelt(adjustment.unadjusted), adjustment.rounded) or "undefined"
    text = (
        f"Against {in_a_sentence(table.columns, base.group)}, its "
        f"{'difference' if is_amount else 'odds ratio'} is {before} before the controls, and "
        f"{adjusted_text(row, spelt)} after them."
    )
    if adjustment.p_value is not None:
        verdict = "is significant" if adjustment.significant else "could be chance"
        ahead = adjustment.significant and adversity(result, row, adjusted=True) < 0
        text += f" That {verdict} ({p_words(adjustment.p_value, adjustment.approximate)})"
        text += ", and it is the reference that is worse off." if ahead else "."
    return Finding(text, lead=f"{name_of(result, judged)}.")


def inferred(result: ImpactFigures) -> Iterator[Finding]:
    """The assumptions, and the groups of which the probabilities say too little."""
    choices = result.choices
    if not choices.group_probabilities:
        return
    text = ASSUMPTIONS
    if choices.without_probabilities:
        left_out = few_people(choices.without_probabilities, choices.min_cell)
        text += f" Left out for lack of probabilities: {left_out}."
    yield Finding(text, lead="The groups are inferred.")
    shown = {
        row.group[0]
        for table in result.published
        for row in table.rows
        if row.inferred and not table.by and not row.excluded
    }
    if unjudged := [each for each in choices.group_probabilities if each not in shown]:
        text = (
            f"{listed(unjudged, 12)}. The probabilities say too little about who is in "
            f"{'it' if len(unjudged) == 1 else 'them'}, so a gap could be there unseen."
        )
        yield Finding(text, True, "Not judged:")
