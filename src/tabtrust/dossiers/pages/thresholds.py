"""The thresholds against their figures, in sentences and tables."""

from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

from tabtrust.aggregates.suppression import marked
from tabtrust.dossiers.measures import MEASURES, ThresholdCheck
from tabtrust.report.content import Finding, Table
from tabtrust.report.words import listed

if TYPE_CHECKING:
    from tabtrust.dossiers.result import Dossier


def verdict(dossier: "Dossier") -> Iterator[Finding | Table]:
    """The first thing that a reader sees."""
    checks, run = dossier.checks, dossier.runs[-1]
    if not checks:
        text = "So nothing here can pass or fail. Set some under [thresholds] in the project file."
        yield Finding(text, True, "No threshold has been fixed.")
        return
    if dossier.passes:
        unjudged = any(dossier.figures[each.key].left_out for each in checks)
        lead = f"Every threshold is met{', in the groups that could be judged' * unjudged}."
    else:
        told = [
            f"{n} {status}"
            for status in ("missed", "not measured", "met")
            if (n := run.count(status))
        ]
        lead = f"Thresholds: {listed(told)}."
    yield Finding(_scope(dossier), not dossier.passes, lead)
    rows = [
        [MEASURES[each.key].title, _limit(each), _found(dossier, each), each.where, _result(each)]
        for each in checks
    ]
    yield Table(["measure", "threshold", "found", "where", "result"], rows, (2,), _unmet(dossier))
    for each in checks:
        if not each.is_plain:
            yield Finding(" ".join(each.notes), lead=f"{MEASURES[each.key].title}:")


def in_detail(dossier: "Dossier") -> Table:
    """With intervals, and for how long each threshold has stood."""
    rows = []
    for each in dossier.checks:
        measure = MEASURES[each.key]
        ends = [measure.spelt(end, unit=False) for end in each.interval or ()]
        rows.append(
            [
                measure.title,
                _limit(each),
                f"run {_since(dossier, each)}",
                _found(dossier, each),
                " to ".join(ends),
                " ".join([f"{each.status.capitalize()}.", *each.notes]),
            ]
        )
    header = ["measure", "threshold", "since", "found", "interval", "result"]
    return Table(header, rows, (1, 2, 3, 4), _unmet(dossier))


def meanings(dossier: "Dossier") -> Table:
    """Every figure that was measured or has a threshold."""
    fixed = {each.key for each in dossier.checks}
    rows = [
        [measure.title, _spelt(dossier, key), measure.means]
        for key, measure in MEASURES.items()
        if key in fixed or dossier.figures[key].exists
    ]
    return Table(["measure", "found", "what it means"], rows, (1,))


def _scope(dossier: "Dossier") -> str:
    fixed, columns = dossier.project.thresholds, dossier.project.data.groups
    text = f"Groups are by {listed(columns)}"
    if len(columns) > 1:
        text += ", alone and together" if fixed.intersections else ", each alone"
    if fixed.groups_of_at_least:
        text += f"; those under {fixed.groups_of_at_least:,} people are not judged"
    elif any(dossier.figures[each.key].left_out for each in dossier.checks):
        text += "; some are too small to judge"
    if "min_impact_ratio" in fixed.limits and (impact := dossier.jobs.impact):
        text += f". It is taken to be good for a person if {impact.choices.rule}"
    if (audit := dossier.jobs.audit) and audit.reading.reversed:
        reading = audit.reading
        text += f". The low end of {listed(reading.reversed)} predicts that {reading.outcome}"
    return f"{text}."


def _limit(check: ThresholdCheck) -> str:
    side = "at least" if check.key.startswith("min_") else "at most"
    return f"{side} {MEASURES[check.key].spelt_limit(check.limit)}"


def _found(dossier: "Dossier", check: ThresholdCheck) -> str:
    return _spelt(dossier, check.key, check.limit)


def _spelt(dossier: "Dossier", key: str, limit: float | None = None) -> str:
    figure = dossier.figures[key]
    if figure.value is None:
        return "hidden" * figure.exists
    return marked(MEASURES[key].spelt(figure.value, limit), figure.bounds is not None)


def _result(check: ThresholdCheck) -> str:
    return check.status if check.status == "met" else check.status.upper()


def _unmet(dossier: "Dossier") -> list[int]:
    return [at for at, each in enumerate(dossier.checks) if each.status != "met"]


def _since(dossier: "Dossier", check: ThresholdCheck) -> int:
    """The first run of the unbroken stretch that has had this limit."""
    *_, first = takewhile(
        lambda run: run.thresholds.get(check.key, {}).get("limit") == check.limit,
        dossier.runs[::-1],
    )
    return first.number
