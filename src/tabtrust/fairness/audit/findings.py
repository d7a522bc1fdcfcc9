"""What an audit found, in sentences for a reader who is no statistician."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING

from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import GroupTable
from tabtrust.fairness.audit.search import LEVEL, Subgroup
from tabtrust.proportions import Z95, critical_value, ratio_score
from tabtrust.report.content import Finding
from tabtrust.report.words import chance, counted, listed, people, percent

if TYPE_CHECKING:
    from tabtrust.fairness.audit.result import Audit

_ERRORS = "false_positive_rate", "false_negative_rate"
_SIMILAR = 0.05
_MOST_COMPARED = 20


def summary(result: "Audit") -> list[Finding]:
    """How the input was read, each named column, and then the search."""
    found = [_reading(result), *_cautions(result)]
    for table in result.tables:
        if len(table.columns) == 1:
            found += _by_column(result, table)
    return [*found, *_search(result), *result.notes]


def points(gap: float) -> str:
    """For example "4.5 points"."""
    return f"{100 * abs(gap):.1f} points"


def _reading(result: "Audit") -> Finding:
    reading, metrics = result.reading, result.overall.metrics
    text = (
        f"Of {people(result.overall.count)}, {percent(metrics['outcome_rate'].value)} had the "
        f"outcome ({reading.outcome})."
    )
    if reading.score is not None:
        text += (
            f" The score ranks one who had it above one who did not {metrics['auc'].value:.0%} "
            "of the time (AUC)."
        )
    if reading.decision is not None:
        cutoff = "; --cutoff changes that" if reading.cutoff_assumed else ""
        text += (
            f" Someone is flagged, as predicted to have it, if {reading.decision}{cutoff}. That is "
            f"wrong for {percent(metrics['error_rate'].value)} of people."
        )
    if reading.left_out:
        text += f" Left out, for a missing value or a weight of 0: {people(reading.left_out)}."
    return Finding(text)


def _cautions(result: "Audit") -> Iterator[Finding]:
    reading = result.reading
    if reading.score is None:
        return
    if result.overall.metrics["auc"].high < 0.5:
        text = (
            "High scores go with not having the outcome. If they predict the other class, name "
            "it with --positive."
        )
        yield Finding(text, True, "The score runs backwards.")
    if not reading.is_probability:
        text = (
            "It has values outside 0 to 1, so log loss, the calibration errors and the search for "
            "subgroups are left out. Give probabilities to get those."
        )
        text += " For error rates, give --cutoff." * (reading.decision is None)
        yield Finding(text, lead=f"{reading.score} is not a probability.")


def _by_column(result: "Audit", table: GroupTable) -> Iterator[Finding]:
    """Calibration and errors for the same two groups, since they pull against each other."""
    (column,), hidden = table.columns, result.veil(table).hidden
    rows = sorted(
        (row for row in table.rows if row.group not in hidden), key=lambda row: -row.count
    )
    pairs = list(combinations(rows[:_MOST_COMPARED], 2))
    if not pairs:
        return
    bar = critical_value(LEVEL / 2 / (len(pairs) * len(_ERRORS)))
    judged = result.reading.decision is not None
    first, second = max(
        pairs, key=lambda pair: _error_gap(*pair) if judged else abs(_at_equal_scores(*pair)[1])
    )
    unequal = judged and _error_gap(first, second) > bar
    if not unequal:
        first, second = max(pairs, key=lambda pair: abs(_at_equal_scores(*pair)[1]))
    names = first.group[0], second.group[0]
    gap, z = _at_equal_scores(first, second)
    what = "score" if result.reading.score else "decision"
    widest = (
        max(abs(first.metrics[each].value - second.metrics[each].value) for each in _ERRORS)
        if unequal
        else 0
    )
    alike = abs(gap) <= max(_SIMILAR, widest / 3)
    text = (
        f"Among people with the same {what}, the outcome is {points(gap)} "
        f"{'more' if gap > 0 else 'less'} common for {names[0]} than for {names[1]}."
    )
    if not {band.band for band in first.curve} & {band.band for band in second.curve}:
        text = f"{names[0]} and {names[1]} have no {what}s in common."
        yield Finding(text, lead=f"Calibration by {column} cannot be compared.")
    elif alike:
        meaning = f" So a given {what} means about the same for both."
        yield Finding(text + meaning, lead=f"The {what} is similarly calibrated by {column}.")
    elif abs(z) > bar:
        meaning = f" So the same {what} means different things for them."
        yield Finding(text + meaning, True, f"The {what} is not equally calibrated by {column}.")
    else:
        yield Finding(f"{text} That could be chance.", lead=f"Calibration by {column} is unclear.")
    if unequal:
        yield from _unequal_errors(column, first, second, alike)
    elif judged:
        yield Finding("No two groups differ beyond chance.", lead=f"Error rates by {column}:")


def _unequal_errors(
    column: str, first: GroupMetrics, second: GroupMetrics, alike: bool
) -> Iterator[Finding]:
    def both(metric: str) -> str:
        rates = (row.metrics[metric] for row in (first, second))
        return " and ".join(
            f"{f'{rate.value:.0%}' if rate.defined else 'none'} in the {row.group[0]} group"
            for rate, row in zip(rates, (first, second), strict=True)
        )

    yield Finding(
        f"Of people who did not have the outcome, {both('false_positive_rate')} were wrongly "
        f"flagged (false positives). Of those who had it, {both('false_negative_rate')} were "
        "missed (false negatives).",
        True,
        f"{'Yet error' if alike else 'Error'} rates by {column} are unequal.",
    )
    rates = [row.metrics["outcome_rate"] for row in (first, second)]
    if alike and (rates[0].low > rates[1].high or rates[1].low > rates[0].high):
        yield Finding(
            f"In these records, {both('outcome_rate')} had the outcome. Where it is more common, a "
            "calibrated score flags more people, and so more of those who turn out not to have it. "
            "No imperfect score can then be equal in both ways (Chouldechova 2017), and which "
            "matters more is a choice that the data cannot make.",
            lead="Both can be true at once.",
        )


def _error_gap(first: GroupMetrics, second: GroupMetrics) -> float:
    """The larger of the two error rates' differences, in standard errors."""
    scores = [0.0]
    for metric in _ERRORS:
        sizes = first.sizes[metric], second.sizes[metric]
        rates = first.metrics[metric].value, second.metrics[metric].value
        # The normal test needs a few expected errors on either side.
        if all(sizes):
            pooled = (rates[0] * sizes[0] + rates[1] * sizes[1]) / sum(sizes)
            if min(sizes) * min(pooled, 1 - pooled) >= 3:
                scores.append(
                    abs(
                        ratio_score(rates[0] * sizes[0], sizes[0], rates[1] * sizes[1], sizes[1], 1)
                    )
                )
    return max(scores)


def _at_equal_scores(first: GroupMetrics, second: GroupMetrics) -> tuple[float, float]:
    """The difference in outcomes within bands of the score, and the same in standard errors."""
    others = {band.band: band for band in second.curve}
    total = gap = variance = 0.0
    for own in first.curve:
        if (other := others.get(own.band)) is not None:
            weight = 1 / (1 / (own.share * first.share) + 1 / (other.share * second.share))
            difference = own.observed.value - other.observed.value
            if first.binless is not None:
                # Within a band, one group's probabilities may be the higher.
                difference -= own.predicted - other.predicted
            total, gap = total + weight, gap + weight * difference
            variance += sum(
                (weight * (each.observed.high - each.observed.low) / (2 * Z95)) ** 2
                for each in (own, other)
            )
    return (gap / total, gap / math.sqrt(variance)) if total else (0.0, 0.0)


def _search(result: "Audit") -> Iterator[Finding]:
    if (search := result.search) is None:
        return
    scope = (
        f"{counted(search.rules, 'rule')} on up to three of "
        f"{counted(len(search.columns), 'column')}"
    )
    if not search.subgroups:
        lead = "The search found no subgroup where the score is wrong."
        yield Finding(
            f"None of {scope} is off by more than chance allows ({chance(search.p_value)}).",
            lead=lead,
        )
        return
    more = " There are more; these are the strongest." * search.cut_short
    lead = f"The score is wrong in {counted(len(search.subgroups), 'subgroup')}."
    yield Finding(
        f"That holds after allowing for all {scope} ({chance(search.p_value)}).{more}", True, lead
    )
    yield from map(_subgroup, search.subgroups)
    sure = [each for each in search.subgroups if each.count >= 100 and abs(each.gap.value) > 0.1]
    if telling := [
        name for each in sure if not 0.005 < each.observed < 0.995 for name in each.columns
    ]:
        yield Finding(
            f"{listed([*dict.fromkeys(telling)])} all but gives the outcome away. If it is only "
            "known afterwards, leave it out with --ignore.",
            warning=True,
        )


def _subgroup(found: Subgroup) -> Finding:
    text = (
        f"predicted {percent(found.predicted)}, observed {percent(found.observed)}, "
        f"{people(found.count)}."
    )
    if abs(found.observed - found.predicted - found.gap.value) >= 0.005:
        text += f" Allowing for the search, the gap is about {points(found.gap.value)}."
    return Finding(text, lead=f"{found.rule}:")
