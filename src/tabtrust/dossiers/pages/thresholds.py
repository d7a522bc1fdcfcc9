"""The thresholds against their figures, in sentences and tables."""

from collections.abc import Iterator
from itertools import takewhile

from tabtrust.aggregates.suppression import marked
from tabtrust.dossiers.checks import ThresholdCheck
from tabtrust.dossiers.evidence import Evidence
from tabtrust.dossiers.measures import MEASURES, OVERALL, is_floor
from tabtrust.report.content import Finding, Table
from tabtrust.report.words import listed


def verdict(evidence: Evidence) -> Iterator[Finding | Table]:
    """The first thing that a reader sees."""
    checks, run = evidence.checks, evidence.runs[-1]
    if not checks:
        text = "So nothing here can pass or fail. Set some under [thresholds] in the project file."
        yield Finding(text, True, "No threshold has been fixed.")
        return
    if evidence.passes:
        unjudged = any(evidence.figures[each.key].left_out for each in checks)
        lead = f"Every threshold is met{', in the groups that could be judged' * unjudged}."
    else:
        told = [
            f"{n} {status}"
            for status in ("missed", "not measured", "met")
            if (n := run.count(status))
        ]
        lead = f"Thresholds: {listed(told)}."
    yield Finding(_scope(evidence), not evidence.passes, lead)
    rows = [
        [MEASURES[each.key].title, _limit(each), _found(evidence, each), each.where, _result(each)]
        for each in checks
    ]
    yield Table(["measure", "threshold", "found", "where", "result"], rows, (2,), _unmet(evidence))
    titles: dict[str, list[str]] = {}
    for each in checks:
        if not each.is_plain or evidence.figures[each.key].remark:
            titles.setdefault(" ".join(each.notes), []).append(MEASURES[each.key].title)
    for notes, own in titles.items():
        yield Finding(notes, lead=f"{'; '.join(own)}:")


def in_detail(evidence: Evidence) -> Table:
    """With intervals, and for how long each threshold has stood."""
    rows = []
    for each in evidence.checks:
        measure = MEASURES[each.key]
        ends = [measure.spelt(end, unit=False) for end in each.interval or ()]
        rows.append(
            [
                measure.title,
                _limit(each),
                f"run {_since(evidence, each)}",
                _found(evidence, each),
                " to ".join(ends),
                " ".join([f"{each.status.capitalize()}.", *each.notes]),
            ]
        )
    header = ["measure", "threshold", "since", "found", "interval", "result"]
    return Table(header, rows, (1, 2, 3, 4), _unmet(evidence))


def meanings(evidence: Evidence) -> Table:
    """Every figure that was measured or has a threshold."""
    rows = [
        [measure.title, _spelt(evidence, key), measure.means]
        for key, measure in OVERALL.items()
        if evidence.project.thresholds.bounds(key) or evidence.figures[key].exists
    ]
    return Table(["measure", "found", "what it means"], rows, (1,))


def _scope(evidence: Evidence) -> str:
    fixed, columns = evidence.project.thresholds, evidence.project.data.groups
    inferred = evidence.project.data.group_probabilities
    sources = [f"by {listed(columns)}"] * bool(columns)
    text = "Groups are " + " and ".join(["inferred from probabilities"] * bool(inferred) + sources)
    if len(columns) > 1:
        text += ", alone and together" if fixed.intersections else ", each alone"
    if fixed.groups_of_at_least:
        text += f"; those under {fixed.groups_of_at_least:,} people are not judged"
    elif any(evidence.figures[each.key].left_out for each in evidence.checks):
        text += "; some are too small to judge"
    if fixed.bounds("min_impact_ratio") and (impact := evidence.jobs.impact):
        text += f". It is taken to be good for a person if {impact.choices.rule}"
    if (audit := evidence.jobs.audit) and audit.reading.reversed:
        reading = audit.reading
        text += f". The low end of {listed(reading.reversed)} predicts that {reading.outcome}"
    periods, maturity = evidence.jobs.periods, evidence.jobs.maturity
    if periods and maturity and maturity.mature.any() and not maturity.mature.all():
        text += f". Accuracy is of the mature periods only: {periods.span(maturity.mature)}"
    return f"{text}."


def _limit(check: ThresholdCheck) -> str:
    side = "at least" if is_floor(check.key) else "at most"
    return f"{side} {MEASURES[check.key].spelt_limit(check.limit)}"


def _found(evidence: Evidence, check: ThresholdCheck) -> str:
    return _spelt(evidence, check.key, check.limit)


def _spelt(evidence: Evidence, key: str, limit: float | None = None) -> str:
    figure = evidence.figures[key]
    if figure.value is None:
        return "hidden" * figure.exists
    return marked(MEASURES[key].spelt(figure.value, limit), figure.bounds is not None)


def _result(check: ThresholdCheck) -> str:
    return check.status if check.status == "met" else check.status.upper()


def _unmet(evidence: Evidence) -> list[int]:
    return [at for at, each in enumerate(evidence.checks) if each.status != "met"]


def _since(evidence: Evidence, check: ThresholdCheck) -> int:
    """The first run of the unbroken stretch that has had this limit."""
    *_, first = takewhile(
        lambda run: run.thresholds.get(check.key, {}).get("limit") == check.limit,
        evidence.runs[::-1],
    )
    return first.number
