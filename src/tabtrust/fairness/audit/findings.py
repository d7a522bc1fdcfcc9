"""What an audit found, in sentences for a reader who is no statistician."""

from collections.abc import Iterator
from itertools import combinations

from tabtrust.aggregates.proportions import LEVEL, critical_value
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import MISSING, in_a_sentence
from tabtrust.fairness.audit.contrasts import Contrast
from tabtrust.fairness.audit.figures import AuditFigures
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.fairness.audit.search import Subgroup
from tabtrust.report.content import Finding
from tabtrust.report.words import chance, counted, listed, people, percent, points

_SIMILAR_SCORES, _SIMILAR_DECISIONS = 0.05, 0.075
"""The widest gap in outcomes that counts as alike: at equal scores, and at equal decisions."""
_MOST_COMPARED = 30
"""The largest groups of a column, of which every pair is tested."""
_BOTH = "Both can be true at once."


def summary(result: AuditFigures) -> list[Finding]:
    """How the input was read, each named column, and then the search."""
    found = [_reading(result), *_cautions(result)]
    if not _runs_backwards(result):
        for table in result.published.tables:
            if len(table.columns) == 1:
                explained = any(each.lead == _BOTH for each in found)
                told = _by_column(result, table)
                found += [each for each in told if not (explained and each.lead == _BOTH)]
    return [*found, *_search(result), *result.notes]


def _reading(result: AuditFigures) -> Finding:
    reading, metrics = result.reading, result.overall.metrics
    text = (
        f"Of {people(result.overall.count)}, {percent(metrics['outcome_rate'].value)} had the "
        f"outcome ({reading.outcome})."
    )
    text += f" They did not if {reading.otherwise}." * (len(reading.negative) > 1)
    if reading.reversed:
        text += (
            f" The outcome goes with the low end of {listed(reading.reversed)}, so that end is "
            "taken to predict it."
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


def _runs_backwards(result: AuditFigures) -> bool:
    return result.reading.score is not None and result.overall.metrics["auc"].high < 0.5


def _cautions(result: AuditFigures) -> Iterator[Finding]:
    reading = result.reading
    if _runs_backwards(result):
        text = (
            f"High scores go with the other outcome ({reading.otherwise}), so the figures below "
            "are upside down. Check --favourable and --positive."
        )
        yield Finding(text, True, "The score runs backwards.")
    if reading.score is not None and not reading.is_probability:
        text = (
            "It has values outside 0 to 1, so log loss, the calibration errors and the search for "
            "subgroups are left out. Give probabilities to get those."
        )
        text += " For error rates, give --cutoff." * (reading.decision is None)
        yield Finding(text, lead=f"{reading.score} is not a probability.")
    if reading.decision is None:
        return
    rate = result.overall.metrics["selection_rate"].value
    if not reading.cutoff_assumed and rate in (0, 1):
        text = f"{'Everyone' if rate else 'Nobody'} is flagged, so the error rates say nothing."
        yield Finding(f"{text} Check the decision, or the scale of --cutoff.", warning=True)
    if reading.cutoff_assumed and not 0.02 < rate < 0.98:
        text = f"A cut-off of 0.5 flags {percent(rate)} of people, so the error rates say little."
        yield Finding(f"{text} Give the one in use with --cutoff.", warning=True)


def _by_column(result: AuditFigures, table: MetricTable) -> Iterator[Finding]:
    """Test every pair of the larger groups, and tell the clearest difference of each kind."""
    (column,), rows = table.columns, table.largest(_MOST_COMPARED)
    rows = [row for row in rows if row.metrics["outcome_rate"].defined]
    rows.sort(key=lambda row: (row.group == (MISSING,), -row.count))
    pairs = [Contrast.of(*pair) for pair in combinations(rows, 2)]
    if not pairs:
        return
    level, what = LEVEL / len(pairs), "score" if result.reading.score else "decision"
    # A decision has two levels, each of which mixes people of different risk.
    most = _SIMILAR_SCORES if result.reading.score else _SIMILAR_DECISIONS
    unequal = [each for each in pairs if each.error_z > critical_value(level / 4)]
    apart = [each for each in pairs if each.p_value < level and each.size > each.margin(most)]
    focus = max(unequal, key=lambda each: each.error_z, default=pairs[0])
    alike = focus not in apart and focus.size + focus.gap_error <= 1.5 * focus.margin(most)
    if alike:
        scope = "for {} and {}".format(*_names(column, focus)) if apart else f"by {column}"
        text = f"{_at_equal(column, focus, what)} So a given {what} means about the same for both."
        yield Finding(text, lead=f"The {what} is similarly calibrated {scope}.")
    if apart:
        worst = min(apart, key=lambda each: (each.p_value, -each.size))
        text = (
            f"{_at_equal(column, worst, what)} So the same {what} means different things for them."
        )
        scope = "for {} and {}".format(*_names(column, worst)) if alike else f"by {column}"
        yield Finding(text, True, f"The {what} is not equally calibrated {scope}.")
    elif not alike:
        text = (
            f"Too few people have like {what}s to tell whether one means the same for each group."
        )
        yield Finding(text, lead=f"Calibration by {column} is unclear.")
    if unequal:
        yield from _unequal_errors(column, focus, alike)
    elif result.reading.decision is not None:
        among = (
            "" if len(rows) == len(table.rows) + table.hidden else f" of the {len(rows)} largest"
        )
        yield Finding(
            f"No two{among} groups differ beyond chance.", lead=f"Error rates by {column}:"
        )


def _names(column: str, pair: Contrast) -> tuple[str, str]:
    return in_a_sentence([column], pair.first.group), in_a_sentence([column], pair.second.group)


def _at_equal(column: str, pair: Contrast, what: str) -> str:
    first, second = _names(column, pair)
    if pair.size > max(2 * abs(pair.gap), 0.02):
        return (
            f"Among people with the same {what}, how common the outcome is for {first} and for "
            f"{second} differs by about {points(pair.size)}, one way or the other."
        )
    return (
        f"Among people with the same {what}, the outcome is {points(pair.gap)} "
        f"{'more' if pair.gap > 0 else 'less'} common for {first} than for {second}."
    )


def _unequal_errors(column: str, pair: Contrast, alike: bool) -> Iterator[Finding]:
    groups: tuple[GroupMetrics, ...] = pair.first, pair.second

    def both(metric: str) -> str:
        rates = (
            marked(percent(rate.value), row.approximate)
            if (rate := row.metrics[metric]).defined
            else "not known"
            for row in groups
        )
        return " and ".join(map("{} for {}".format, rates, _names(column, pair)))

    yield Finding(
        "Of people who did not have the outcome, the share wrongly predicted to have it (false "
        f"positives) is {both('false_positive_rate')}. Of those who had it, the share missed "
        f"(false negatives) is {both('false_negative_rate')}.",
        True,
        f"{'Yet error' if alike else 'Error'} rates by {column} are unequal.",
    )
    rates = [row.metrics["outcome_rate"] for row in groups]
    if alike and (rates[0].low > rates[1].high or rates[1].low > rates[0].high):
        yield Finding(
            f"In these records, the share who had the outcome is {both('outcome_rate')}. Where it "
            "is more common, a calibrated score flags more people, and so more of those who turn "
            "out not to have it. No imperfect score can then be equal in both ways (Chouldechova "
            "2017), and which matters more is a choice that the data cannot make.",
            lead=_BOTH,
        )


def _search(result: AuditFigures) -> Iterator[Finding]:
    if (search := result.published.search) is None:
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
    figures = percent(found.predicted), percent(found.observed), people(found.count)
    text = "predicted {}, observed {}, {}.".format(
        *(marked(each, found.approximate) for each in figures)
    )
    if not found.approximate and abs(found.observed - found.predicted - found.gap.value) >= 0.005:
        text += (
            " Luck helps the worst of many, so the true gap is more likely "
            f"{points(found.gap.value)}."
        )
    return Finding(text, lead=f"{found.rule}:")
