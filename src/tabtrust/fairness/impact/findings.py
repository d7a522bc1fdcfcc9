"""What the impact ratios say, in sentences."""

from collections.abc import Iterator

from tabtrust.aggregates.proportions import LEVEL
from tabtrust.aggregates.reference_group import FIRM_REFERENCE, firm_size
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import NAMELESS, in_a_sentence
from tabtrust.data.groups import first_few
from tabtrust.data.values import unfinished
from tabtrust.fairness.impact import gap_findings, overviews
from tabtrust.fairness.impact.figures import ImpactFigures
from tabtrust.fairness.impact.wording import (
    MOST_NAMED,
    JudgedRow,
    groups_have,
    judged_rows,
    name_of,
    once_each,
    p_words,
    plainest_first,
    points_estimate,
)
from tabtrust.fairness.rates import Rate, ratio_text
from tabtrust.report.content import Finding
from tabtrust.report.words import chance, counted, listed, people, percent

_DETAILS = {
    "audit_date": "the audit's date (--audit-date)",
    "first_used": "the date of the tool's first use (--first-used)",
    "source": "the data's source (--source)",
    "explanation": "its explanation (--explanation)",
}


def summary(result: ImpactFigures) -> list[Finding]:
    """The reading of the data first, then the groups that fall short, then what weakens that."""
    return [
        _reading(result),
        *(Finding(f"{each}. Check which end is good.", True) for each in result.choices.doubts),
        *[Finding(result.choices.question, True)] * result.rests_on_a_guess,
        *_unfinished(result),
        *(_screen if result.choices.amount is None else gap_findings.amounts)(result),
        *overviews.findings(result),
        *gap_findings.controls(result),
        *gap_findings.inferred(result),
        *overviews.sweep_finding(result),
        *_small_leaders(result),
        *_weak_references(result),
        *_pooling(result),
        *_unknown(result),
    ]


def _reading(result: ImpactFigures) -> Finding:
    choices = result.choices
    if choices.rule is None:
        text = "Each class has its own tables, in which being put in that class counts as selected."
    elif choices.amount is not None:
        other = "low if it is a price" if choices.sign > 0 else "high if it is pay"
        text = (
            f"A {choices.favourable} {choices.amount} is taken to be good for the person; give "
            f"--favourable {other}."
            if choices.sign
            else f"Each group's mean {choices.amount} is compared with the reference's."
        )
    elif choices.stages:
        text = (
            "Each stage is judged among those who passed the ones before. People pass the whole "
            f"funnel if {choices.rule}."
        )
        text += " If yes is a refusal, give --favourable low." * choices.favourable_assumed
    else:
        high = choices.favourable == "high"
        end = (
            f"A {choices.favourable} score" if choices.basis == "score" else "Yes" if high else "No"
        )
        text = (
            f"{end} is taken to be good for the person: they count as selected if {choices.rule}."
        )
        text += f" They do not if {choices.otherwise}." * (
            not {*choices.not_selected} <= {"0", "1"}
        )
        if choices.favourable_assumed and high and not result.nyc:
            text += " For a risk score or a refusal, give --favourable low."
    text += f" The tables cover {people(choices.people - choices.without_outcome)}"
    if choices.without_outcome:
        text += (
            f"; {choices.without_outcome:,} more have no {choices.outcome_name}, and are left out"
        )
    if choices.person is not None:
        each = f"{', and once' * bool(choices.by)} in each {choices.layers}" * bool(choices.layers)
        text += f". Each {choices.person} counts once{each}, from {counted(choices.rows, 'row')}"
    if choices.median is not None and choices.by:
        text += f". Within each {choices.layers}, the median is its own"
    return Finding(f"{text}.")


def _unfinished(result: ImpactFigures) -> Iterator[Finding]:
    """Values of a decision that are no refusal, and yet were counted as one."""
    others = result.choices.not_selected
    if len(others) > 1 and (values := unfinished(others)):
        yield Finding(
            f"{listed([*map(repr, values)])} counted as not selected. Give --leave-out "
            f"{values[0]!r} if no decision was made.",
            warning=True,
        )


def _screen(result: ImpactFigures) -> Iterator[Finding]:
    threshold, judged = result.choices.threshold, list(judged_rows(result))
    compared = [each for each in judged if each.row.z is not None and not each.row.excluded]
    below = [each for each in compared if each.row.below_threshold]
    unsettled = [each for each in judged if each.row.unsettled]
    # Whether a hidden group is below would say something of its people's outcomes.
    unseen = any(table.hidden for table in result.published)
    hidden = "Groups too small to be shown are judged in --json and the exit code only. " * unseen
    law = "The rule itself sets no pass mark. " * bool(result.nyc)
    if not compared:
        text = "Nobody in the reference group was selected, or there is no other group to compare."
        text += " --min-cell 1 compares groups that are too small to be shown." * unseen
        yield Finding(text, warning=True, lead="No impact ratio is defined.")
        return
    if below:
        unit = " such ratios" * (len(once_each(below)) < len(below))
        firm = sum(each.row.significant for each in below)
        sure = sum((each.row.p_value or 0) * len(compared) < LEVEL for each in below)
        many = f"; after allowing for all {len(compared):,} comparisons (Bonferroni): {sure}"
        many *= bool(firm and (result.choices.by or result.choices.stages))
        text = f"Statistically significant: {firm} of {len(below)}{unit}{many}. {hidden}{law}"
        lead = groups_have(result, below, f"an impact ratio below {threshold:g}")
        yield Finding(text.strip(), True, lead)
    elif not unsettled:
        lead = f"No group {'shown ' * unseen}has an impact ratio below {threshold:g}."
        yield Finding(f"{hidden}{law}".strip(), lead=lead)
    if unsettled:
        unsettled.sort(key=lambda each: each.row.ratio or 0)
        names = [f"{name_of(result, each)} (~{each.row.ratio:.2f})" for each in unsettled]
        text = (
            f"{first_few(names, MOST_NAMED)}. That depends on people in groups too small to be "
            "shown; --min-cell 1 settles it."
        )
        yield Finding(text, True, f"{counted(len(names), 'group')} may be below {threshold:g}:")
    if result.choices.rule is None:
        return
    # The plainest and firmest first: a single column before an intersection.
    behind = [each for each in compared if each.row.significant and (each.row.ratio or 0) < 1]
    named = sorted(
        below or behind,
        key=lambda each: (
            not each.row.significant,
            *plainest_first(each),
            (each.row.ratio_interval or (0, 0))[1] if each.table.by else each.row.ratio,
        ),
    )
    yield from (_gap(result, each) for each in once_each(named)[:MOST_NAMED])


def _gap(result: ImpactFigures, judged: JudgedRow) -> Finding:
    table, _, row, base = judged
    assert row.ratio is not None and row.ratio_interval is not None and row.p_value is not None
    low, high = row.ratio_interval
    verdict = "is significant" if row.significant else "could be chance"
    rate, base_rate = (
        marked(percent(min(max(each.rate or 0, 0), 1)), each.approximate) for each in (row, base)
    )
    ratio = marked(
        ratio_text(row.ratio, result.choices.threshold), row.approximate or base.approximate
    )
    weighted = f", as counted by {result.choices.weight}" * bool(result.choices.weight)
    p_value = p_words(row.p_value, bool(row.inferred and row.approximate))
    last = f"At equal rates, about {row.shortfall:,.0f} more would have been selected{weighted}."
    if row.inferred is not None:
        last = (
            f"It is {points_estimate(row.difference)} in points, and weighting by the "
            f"probabilities gives {100 * (row.inferred.weighted_difference or 0):+.1f}."
        )
    return Finding(
        f"Its {result.choices.rate_name} is {rate}, which is {ratio} times that of "
        f"{in_a_sentence(table.columns, base.group)} ({base_rate}); the 95% interval is "
        f"{low:.2f} to {high:.2f}. The gap {verdict} ({p_value}). {last}",
        lead=f"{name_of(result, judged)}.",
    )


def _small_leaders(result: ImpactFigures) -> Iterator[Finding]:
    """Groups that are well ahead of the reference, and were too small to be picked as it."""
    if result.choices.fixed_reference or not result.choices.sign:
        return
    names = [
        f"{name_of(result, each)} ({each.row.ratio:.2f})"
        for each in judged_rows(result)
        if each.row.significant
        and each.row.inferred is None
        and (each.row.ratio or 0) * result.choices.threshold > 1
        and {*each.row.group}.isdisjoint(NAMELESS)
    ]
    if names:
        text = f"{first_few(names, MOST_NAMED)}. --min-reference 1 compares the others with it."
        yield Finding(text, True, "Well ahead, but too small to be the reference:")


def _pooling(result: ImpactFigures) -> Iterator[Finding]:
    """Where comparing within strata tells another story than the pooled table."""
    if (name := result.choices.layers) is None:
        return
    compared = [
        each for each in judged_rows(result) if each.stratum is None and each.row.z is not None
    ]
    if result.choices.by:
        compared = [each for each in compared if each.row.stratified is not None]
    told = [
        told
        for each in compared
        for told in _within_strata(result, name_of(result, each), each.row)
    ]
    alone = [name_of(result, each) for each in compared if each.row.stratified is None]
    yield from told[: 2 * MOST_NAMED]
    if alone:
        text = (
            f"No {name} has enough of both the reference and {'; '.join(alone[:MOST_NAMED])}, "
            "so like cannot be compared with like."
        )
        yield Finding(text, warning=True)
    elif compared and not told and not result.choices.by:
        rows = (each.row for each in judged_rows(result) if each.stratum and each.row.z is not None)
        if all(row.below_threshold is False for row in rows):
            yield Finding(f"Comparing within each {name} reverses no finding.")


def _within_strata(result: ImpactFigures, group: str, row: Rate) -> Iterator[Finding]:
    if (within := row.stratified) is None or row.ratio is None:
        return
    name, firm = result.choices.layers, within.mantel_haenszel.p_value < LEVEL
    ratio = f"{within.ratio.value:.2f}" if within.ratio.defined else "not defined"
    text = (
        f"For {group}, the pooled ratio is {row.ratio:.2f}. Compared within each {name} and then "
        f"averaged, it is {ratio} ({chance(within.mantel_haenszel.p_value)}); the group's rate is "
        f"the lower in {within.behind} of {within.strata}."
    )
    cause = f"The groups are spread differently over {name}, and rates differ from one to the next."
    if (row.ratio - 1) * (within.odds_ratio.value - 1) < 0 and (firm or row.significant):
        yield Finding(
            f"{text} {cause} This is Simpson's paradox.", True, "Pooling reverses the picture."
        )
    elif row.significant and not firm and abs(within.ratio.value - 1) < abs(row.ratio - 1) / 2:
        yield Finding(f"{text} {cause}", True, "Pooling makes most of this gap.")
    elif firm and not row.significant:
        yield Finding(text, True, "Pooling hides a gap.")
    # Parts have tables of their own, which show how they differ.
    if (
        result.choices.strata
        and within.breslow_day is not None
        and within.breslow_day.p_value < LEVEL
    ):
        text = (
            f"For {group}, the gap differs by {name} (Breslow-Day "
            f"{chance(within.breslow_day.p_value)})."
        )
        yield Finding(text, warning=True)


def _weak_references(result: ImpactFigures) -> Iterator[Finding]:
    weak = [
        " and ".join(table.columns) + f" in some {result.choices.layers}" * bool(table.by)
        for table in result.published
        if table.reference is not None
        and table.reference.count < firm_size(sum(row.count for row in table.rows))
    ]
    if weak:
        remedy = "" if result.nyc else "--reference fixes the reference, and "
        yield Finding(
            f"By {', and by '.join(dict.fromkeys(weak))}, the reference has fewer than "
            f"{FIRM_REFERENCE} people, so those ratios rest on luck. {remedy}--exclude-small "
            "REASON leaves out "
            "groups of under 2%.",
            warning=True,
        )


def _unknown(result: ImpactFigures) -> Iterator[Finding]:
    if result.nyc is None:
        return
    covered = result.choices.people - result.choices.without_outcome
    unknown = {table.columns: table.unknown or 0 for table in result.tables if not table.by}
    parts = [f"{count:,} by {' or '.join(columns)}" for columns, count in unknown.items()]
    share = max(unknown.values()) / max(covered, 1)
    text = f"{listed(parts)}. They are left out of the table concerned."
    if share >= 0.1:
        text += (
            f" That is up to {share:.0%} of all, so the ratios could be far from the truth: see "
            "their bounds."
        )
    yield Finding(text, share >= 0.1, "People of unknown category:")
    lacking = [f"a column of {role}" for role in ("sex", "race") if role not in result.nyc.columns]
    lacking += [words for name, words in _DETAILS.items() if not getattr(result.nyc.details, name)]
    if lacking:
        yield Finding(f"The summary still needs {listed(lacking)}.", True, "Not ready to publish.")
    names = [
        f"--{e}" for e in ("auditor", "employer", "tool") if not getattr(result.nyc.details, e)
    ]
    if names:
        yield Finding(f"A summary usually names its parties: give {listed(names)}.")
