"""What an audit found, in sentences for a reader who is no statistician."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import combinations

from tabtrust.aggregates.proportions import LEVEL, critical_value
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import MISSING, in_a_sentence
from tabtrust.data.groups import first_few
from tabtrust.fairness.audit import amount_findings, class_findings, comparisons, subgroup_pages
from tabtrust.fairness.audit.contrasts import ERRORS, Contrast
from tabtrust.fairness.audit.figures import AuditFigures, InferredMetrics
from tabtrust.fairness.audit.groupings import rejoined
from tabtrust.fairness.audit.metrics import RATES, GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, listed, people, percent, points

_Compare = Callable[[AuditFigures, MetricTable, int], Iterable[Finding]]
_SIMILAR_SCORES, _SIMILAR_DECISIONS = 0.05, 0.075
"""The widest gap in outcomes that counts as alike: at equal scores, and at equal decisions."""
_MOST_IN_PARTS = 5
"""The warnings about single parts that a summary has room for."""
_BOTH = "Both can be true at once."


def summary(result: AuditFigures) -> list[Finding]:
    """How the input was read, each named column, the parts, and then the search."""
    kind, published = result.reading.label_type, result.published
    compare: _Compare
    if kind == "amount":
        found, compare = [*amount_findings.reading(result)], amount_findings.by_column
    elif kind == "classes":
        found, compare = [*class_findings.reading(result)], class_findings.by_column
    else:
        found, compare = [_reading(result), *_cautions(result)], _by_column
    if kind != "binary" or not _runs_backwards(result):
        singles = [each for each in published.tables if len(each.columns) == 1]
        for table in (*singles, *published.inferred[:1], *rejoined(published.parts)[:1]):
            explained = any(each.lead == _BOTH for each in found)
            told = compare(result, table, 1)
            found += [each for each in told if not (explained and each.lead == _BOTH)]
        found += _in_parts(result, compare, {each.lead for each in found})
    if published.inferred:
        text = (
            "Their figures rest on assumptions that the table cannot check; the report lists them."
        )
        found.append(Finding(text, lead="The groups are inferred."))
    searches = *subgroup_pages.findings(result), *amount_findings.uncovered(result)
    return [*found, *searches, *result.notes]


def _in_parts(result: AuditFigures, compare: _Compare, told: Collection[str]) -> Iterator[Finding]:
    """The warnings that hold within a part, after allowing for the number of parts.

    Those that were `told` of all rows only have their parts listed.
    """
    published = result.published
    tables = [each for each in (*published.parts, *published.inferred) if each.by and each.columns]
    if not tables:
        return
    parts = len({(*each.by.values(),) for each in tables})
    warned = [
        (table, each) for table in tables for each in compare(result, table, parts) if each.warning
    ]
    found = [
        replace(each, lead=f"{each.lead.removesuffix('.')}, where {_part(table)}.")
        for table, each in warned
        if each.lead not in told
    ]
    yield from found[:_MOST_IN_PARTS]
    texts = []
    for lead in dict.fromkeys(each.lead for _, each in warned if each.lead in told):
        where = first_few([_part(table) for table, each in warned if each.lead == lead])
        texts.append(f"{lead.removesuffix('.')}, where {where}.")
    if len(found) > _MOST_IN_PARTS:
        texts.append(
            f"The report's tables show {counted(len(found) - _MOST_IN_PARTS, 'more difference')}."
        )
    if not warned:
        texts.append(
            "No two groups differ beyond chance and by enough to matter. A small part shows little."
        )
    if texts:
        yield Finding(" ".join(texts), lead=f"Within each {listed([*tables[0].by])}:")


def _part(table: MetricTable) -> str:
    return listed([f"{column} is {value}" for column, value in table.by.items()])


def _reading(result: AuditFigures) -> Finding:
    reading, metrics = result.reading, result.overall.metrics
    text = (
        f"Of {people(result.overall.count)}, {percent(metrics['outcome_rate'].value)} had the "
        f"outcome ({reading.outcome})."
    )
    text += f" They did not if {reading.otherwise}." * (len(reading.negative) > 1)
    if reading.reversed == (reading.score,) and not reading.is_probability:
        text += " The higher the score, the rarer the outcome."
    elif reading.reversed:
        text += (
            f" The outcome goes with the low end of {listed(reading.reversed)}, so that end is "
            "taken to predict it."
        )
    if reading.score is not None:
        side = (
            "below" if reading.score in reading.reversed and not reading.is_probability else "above"
        )
        text += (
            f" The score ranks one who had it {side} one who did not {metrics['auc'].value:.0%} "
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
            "It has values outside 0 to 1, so it is read as points: each group is compared with "
            "others who have the same points. Log loss and bias need probabilities."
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


def _by_column(result: AuditFigures, table: MetricTable, tables: int) -> Iterator[Finding]:
    """Test every pair of the larger groups, and tell the clearest difference of each kind."""
    if table.rows and isinstance(table.rows[0], InferredMetrics):
        yield from _inferred(result, table, tables)
        return
    column, rows = ", ".join(table.columns), table.largest(comparisons.MOST_COMPARED)
    rows = [row for row in rows if row.metrics["outcome_rate"].defined]
    rows.sort(key=lambda row: (row.group == (MISSING,), -row.count))
    pairs = [Contrast.of(*pair) for pair in combinations(rows, 2)]
    if not pairs:
        return
    level, what = LEVEL / len(pairs) / tables, "score" if result.reading.score else "decision"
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
    first, second = (
        in_a_sentence([column], [", ".join(row.group)]) for row in (pair.first, pair.second)
    )
    return first, second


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


def _inferred(result: AuditFigures, table: MetricTable, tables: int) -> Iterator[Finding]:
    """Least squares gives no curves, so only the metrics' own intervals are compared."""
    rate = result.overall.metrics["outcome_rate"].value
    words = "The rate of the outcome, less everyone's at the same scores,"
    calibration = {"excess": (words, _SIMILAR_SCORES * min(5 * rate, 5 * (1 - rate), 1))}
    errors = {name: (f"The {RATES[name].title}", 0.0) for name in ERRORS}
    found = [
        *comparisons.unequal(
            result, table, tables, "The score is not equally calibrated by {}.", calibration
        ),
        *comparisons.unequal(result, table, tables, "Error rates by {} are unequal.", errors),
    ]
    text = "No two differ beyond chance. Their intervals are wider than recorded groups' would be."
    yield from found or [Finding(text, lead="Inferred groups:")]
