"""What the impact ratios say, in sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tabtrust.fairness.impact.rates import Rate, RateTable
from tabtrust.fairness.impact.strata import Stratum
from tabtrust.proportions import LEVEL
from tabtrust.report.content import Finding
from tabtrust.report.words import chance, counted, listed, people, percent
from tabtrust.table.bands import describe, in_a_sentence

if TYPE_CHECKING:
    from tabtrust.fairness.impact.result import Impact

_MOST_NAMED = 3
_FIRM_REFERENCE = 30
_DETAILS = {
    "audit_date": "the audit's date (--audit-date)",
    "first_used": "the date of the tool's first use (--first-used)",
    "source": "the data's source (--source)",
    "explanation": "its explanation (--explanation)",
}


def summary(result: "Impact") -> list[Finding]:
    """The reading of the data first, then the groups that fall short, then what weakens that."""
    return [
        _reading(result),
        *_weak_references(result),
        *_screen(result),
        *_pooling(result),
        *_unknown(result),
        *result.notes,
    ]


def ratio_text(ratio: float, threshold: float, digits: int = 2) -> str:
    """With more digits where fewer would round a ratio up to the threshold that it misses."""
    while ratio < threshold <= round(ratio, digits) and digits < 9:
        digits += 1
    return f"{ratio:.{digits}f}"


def _reading(result: "Impact") -> Finding:
    choices = result.choices
    if choices.rule is None:
        text = "Each class has its own tables, in which being put in that class counts as selected."
    else:
        high = choices.favourable == "high"
        end = (
            f"A {choices.favourable} score" if choices.basis == "score" else "Yes" if high else "No"
        )
        text = (
            f"{end} is taken to be good for the person: they count as selected if {choices.rule}."
        )
        text += " For a risk score or a refusal, give --favourable low." * (high and not result.nyc)
    text += f" The tables cover {people(choices.people - choices.without_outcome)}"
    if choices.without_outcome:
        text += (
            f"; {choices.without_outcome:,} more have no {choices.outcome_name}, and are left out"
        )
    return Finding(f"{text}.")


def _shown(result: "Impact") -> Iterator[tuple[RateTable, Rate]]:
    for table in result.tables:
        hidden = result.veil(table).hidden
        yield from ((table, row) for row in table.rows if row.group not in hidden)


def _name(table: RateTable, row: Rate) -> str:
    return describe(table.columns, row.group) + (f" (class {table.label})" if table.label else "")


def _reference(result: "Impact", table: RateTable) -> str:
    assert table.reference is not None
    if table.reference.group in result.veil(table).hidden:
        return "a very small group"
    return (
        f"{in_a_sentence(table.columns, table.reference.group)} "
        f"({percent(table.reference.rate or 0)})"
    )


def _screen(result: "Impact") -> Iterator[Finding]:
    threshold = result.choices.threshold
    compared = [(table, row) for table, row in _shown(result) if row.z is not None]
    below = [(table, row) for table, row in compared if row.below_threshold]
    unseen = sum(bool(row.below_threshold) for table in result.tables for row in table.rows) - len(
        below
    )
    hidden = f"{counted(unseen, 'group')} too small to be shown also fell below it. " * bool(unseen)
    law = "The rule itself sets no pass mark. " * bool(result.nyc)
    if not any(row.z is not None for table in result.tables for row in table.rows):
        yield Finding(
            "Nobody in the reference group was selected, or there is no other group to compare.",
            warning=True,
            lead="No impact ratio is defined.",
        )
        return
    if below:
        firm = sum(row.significant for _, row in below)
        text = f"Statistically significant: {firm} of {len(below)}. {hidden}{law}"
        lead = (
            f"{counted(len(below), 'group')} {'has' if len(below) == 1 else 'have'} an impact "
            f"ratio below {threshold:g}."
        )
        yield Finding(text.strip(), True, lead)
    else:
        lead = f"No group {'shown ' * bool(unseen)}has an impact ratio below {threshold:g}."
        yield Finding(f"{hidden.replace('also ', '')}{law}".strip(), bool(unseen), lead)
    if result.choices.rule is None:
        return
    # The plainest and firmest first: a single column before an intersection.
    behind = [each for each in compared if each[1].significant and (each[1].ratio or 0) < 1]
    named = sorted(
        below or behind,
        key=lambda each: (not each[1].significant, len(each[0].columns), each[1].ratio),
    )
    for table, row in named[:_MOST_NAMED]:
        assert row.ratio is not None and row.ratio_interval is not None and row.p_value is not None
        low, high = row.ratio_interval
        verdict = "is significant" if row.significant else "could be chance"
        yield Finding(
            f"Its {result.choices.rate_name} is {percent(row.rate or 0)}, which is "
            f"{ratio_text(row.ratio, threshold)} times that of {_reference(result, table)}; the "
            f"95% interval is {low:.2f} to {high:.2f}. The gap {verdict} "
            f"({chance(row.p_value)}). At "
            f"equal rates, about {row.shortfall:,.0f} more would have been selected.",
            lead=f"{_name(table, row)}.",
        )


def _pooling(result: "Impact") -> Iterator[Finding]:
    """Where comparing within strata tells another story than the pooled table."""
    if (name := result.choices.strata) is None:
        return
    compared = [(table, row) for table, row in _shown(result) if row.z is not None]
    told = [
        each for table, row in compared for each in _within_strata(result, _name(table, row), row)
    ]
    alone = [_name(table, row) for table, row in compared if row.stratified is None]
    yield from told[: 2 * _MOST_NAMED]
    if alone:
        text = (
            f"No {name} has both the reference and {'; '.join(alone[:_MOST_NAMED])}, so like "
            "cannot be compared with like."
        )
        yield Finding(text, warning=True)
    elif compared and not told:
        yield Finding(f"Comparing within each {name} reverses no finding.")


def _within_strata(result: "Impact", group: str, row: Rate) -> Iterator[Finding]:
    if (within := row.stratified) is None or row.ratio is None:
        return
    name, firm = result.choices.strata, within.mantel_haenszel.p_value < LEVEL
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
    if within.breslow_day is not None and within.breslow_day.p_value < LEVEL:
        text = (
            f"For {group}, the gap differs by {name} (Breslow-Day "
            f"{chance(within.breslow_day.p_value)})."
        )
        shown = sorted(
            (each for each in shown_strata(result, row) if each.reference_rate),
            key=lambda each: each.ratio,
        )
        if len(shown) > 1:
            ends = (
                f"{each.ratio:.2f} in {in_a_sentence([str(name)], [each.name])}"
                for each in (shown[0], shown[-1])
            )
            text += " The ratio runs from {} to {}.".format(*ends)
        yield Finding(text, warning=True)


def shown_strata(result: "Impact", row: Rate) -> list[Stratum]:
    """Those with enough people of both the group and the reference."""
    strata = row.stratified.largest if row.stratified else ()
    return [
        each for each in strata if min(each.count, each.reference_count) >= result.choices.min_cell
    ]


def _weak_references(result: "Impact") -> Iterator[Finding]:
    weak = [
        " and ".join(table.columns)
        for table in result.tables
        if table.reference is not None
        and table.reference.count < min(_FIRM_REFERENCE, sum(row.count for row in table.rows) / 20)
    ]
    if weak:
        remedy = "" if result.nyc else "--reference fixes the reference, and "
        yield Finding(
            f"By {', and by '.join(dict.fromkeys(weak))}, the reference has fewer than "
            f"{_FIRM_REFERENCE} people, so those ratios rest on luck. {remedy}--exclude-small "
            "REASON leaves out "
            "groups of under 2%.",
            warning=True,
        )


def _unknown(result: "Impact") -> Iterator[Finding]:
    if result.nyc is None:
        return
    covered = result.choices.people - result.choices.without_outcome
    unknown = {table.columns: table.unknown or 0 for table in result.tables}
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
