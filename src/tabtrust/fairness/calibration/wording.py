"""A repair's trial in sentences, charts and tables."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from tabtrust.aggregates.group_table import largest
from tabtrust.aggregates.proportions import LEVEL, Z95, Estimate, critical_value
from tabtrust.aggregates.suppression import marked, table_note
from tabtrust.data.binning import describe
from tabtrust.data.groups import first_few
from tabtrust.data.label_types import LabelType
from tabtrust.fairness.audit.pages import calibration_chart
from tabtrust.fairness.calibration.fitting import Task
from tabtrust.fairness.calibration.repair import Repair
from tabtrust.fairness.calibration.trial import GroupChange, Trial
from tabtrust.fairness.calibration.trial_tables import (
    coverage_table,
    format_of,
    groups_table,
    name_of,
    size_of,
    terms_of,
)
from tabtrust.fairness.impact.result import Impact
from tabtrust.fairness.rates import Rate
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import counted, listed, people, percent, points

_MOST_ROWS = 40
"""The most groups of a kind that a report lists."""
_LARGE = 100
"""The fewest held-out people in a group that the summary warns of."""
_NEGLIGIBLE = 0.002
"""A rise in the loss up to this is not called harmful."""
_SHORTFALL = 0.02
"""Intervals may cover so much less than their level without a warning."""
_OF_AMOUNTS = (
    " A skewed amount that is never negative is corrected by factors, under the Poisson deviance, "
    "and any other by sums, under squared error."
)
_OF_CLASSES = (
    "Matrix scaling recalibrates the classes together. Small trees then correct each class against "
    "the rest, for as long as that helps on rows that they have not seen. Each row adds up to 1."
)
_OF_INTERVALS = (
    "A second model learns the size of the errors. A quantile regression on the groups sets how "
    "many of those sizes each group's intervals must reach (Gibbs, Cherian and Candes 2023). They "
    "hold for new people who are like these."
)
_METHODS = {
    "auto": (
        "The score is recalibrated smoothly. Small trees then correct the subgroups where it is "
        "still wrong, for as long as that helps on rows that they have not seen."
    ),
    "boost": (
        "Multiaccuracy Boost (Kim, Ghorbani and Zou 2019): an auditor learns where the score is "
        "wrong, and the score steps against that, for up to 300 rounds, while the auditor finds "
        "something on rows kept apart."
    ),
    "multiaccuracy": (
        "Algorithm 3.1 of Hébert-Johnson et al. (2018): each listed group whose mean score is "
        "wrong is shifted, until none is."
    ),
    "multicalibration": (
        "Algorithm 3.2 of Hébert-Johnson et al. (2018): each band of scores that is wrong within a "
        "group is shifted, until none is."
    ),
}


def findings(model: Repair, task: Task, trial: Trial | None) -> Iterator[Finding]:
    """Whether it helped, whom, whom not, and what it reads."""
    text = f"Fitted on {counted(len(task.examples), 'row')}, to predict {task.outcome}."
    text += f" Left out, for a missing value or a weight of 0: {task.left_out:,}." * bool(
        task.left_out
    )
    if not task.base.columns:
        start = "1/2" if task.base.label_type == LabelType.BINARY else "one score"
        text += f" No --score was given, so it starts from {start} for everyone."
    if (scale := task.base.points) is not None:
        text += (
            f" The outcome is {'rarer' if scale.falls else 'likelier'} at more points, which are "
            "first read as probabilities. The corrected score is a probability."
        )
    yield Finding(text + " All figures are weighted." * task.weighted)
    if not model.correction.updates:
        text = "No correction held up, so it gives the scores back as "
        text += "they are." if task.base.points is None else "those probabilities."
        yield Finding(text, lead="The score is left alone.")
    elif trial is None:
        yield Finding("There are too few rows to hold any out, so the repair is untested.", True)
    else:
        yield _overall(trial, task)
        yield from _cautions(model, task, trial)
        yield from _groups(model, trial)
        yield from _classes(model, trial)
        yield from _ratios(model, trial)
    if model.interval is not None:
        yield from _coverage(model.interval, trial)
    yield model.reading()
    yield from task.choice.findings(model.score_reads)


def digest(trial: Trial) -> list[Finding | Table]:
    """Everyone, and the groups of each single column."""
    shown = [each for each in _shown(trial) if len(each.columns) < 2]
    return [
        groups_table(trial, shown),
        Finding(terms_of(trial).explanation),
        *coverage_table(trial, shown),
    ]


def sections(trial: Trial, smallest: int) -> list[Section]:
    """Charts, then tables."""
    shown, terms = _shown(trial), terms_of(trial)
    intervals = [
        Interval(name_of(each), each.loss.value, each.loss.low, each.loss.high, each.worse)
        for each in shown[:_MOST_ROWS]
        if each.count > 1
    ]
    effect = Finding(
        f"{terms.loss.capitalize()} measures how wrong scores are. Left of the line, the repair "
        "helped the group; a square marks one that it harmed beyond chance. The intervals are 95%."
    )
    changes = Intervals(
        f"Change in {terms.loss}",
        intervals,
        format="" if terms.change.endswith("%") else terms.change,
    )
    curves: list[Part] = [
        chart
        for at, table in enumerate(trial.audits[0].published.tables or [None])
        if table is None or len(table.columns) == 1
        for side, result in zip(("before", "after"), trial.audits, strict=True)
        if (chart := calibration_chart(result, table and result.published.tables[at], f", {side}"))
    ]
    diagonal = Finding("For the largest groups. On the diagonal, a score means what it says.")
    note = Finding(f"On the held-out rows. {terms.explanation}")
    omitted, coverage = _omitted(trial, shown, smallest), coverage_table(trial, shown)
    found = [
        Section("Coverage of the intervals", [*coverage, *omitted]) if coverage else None,
        Section("Who gained", [effect, changes]) if intervals else None,
        Section("Calibration", [diagonal, *curves]) if curves else None,
        Section("Each group", [note, groups_table(trial, shown), *omitted]),
        _impact_section(trial),
    ]
    return [each for each in found if each is not None]


def method(task: Task) -> Section:
    """How it was made and tested."""
    chosen = task.method
    text = _METHODS[chosen.name] + _OF_AMOUNTS * (task.base.label_type == LabelType.AMOUNT)
    text = _OF_CLASSES if task.base.classes else text
    if chosen.learner is not None:
        text = (
            "Multicalibration by a weak learner (Hébert-Johnson et al. 2018), in each band of "
            "scores."
        )
    if chosen.name != "auto":
        text += f" Alpha is {chosen.tolerance:g}."
    tested = (
        "A second repair was fitted in the same way on three quarters of the rows, and all figures "
        "here are from the other quarter. The saved one has seen every row. If the base model was "
        "trained on these rows, it looks better here than it is, and the repair learns the "
        "wrong lesson."
    )
    parts = [Finding(text, lead="The repair."), Finding(tested, lead="The test.")]
    parts[1:1] = [Finding(_OF_INTERVALS, lead="The intervals.")] * (chosen.interval is not None)
    return Section("Method", parts)


def _shown(trial: Trial) -> list[GroupChange]:
    tables = groupby(trial.published, key=lambda each: each.columns)
    return [each for _, rows in tables for each in largest([*rows], _MOST_ROWS)]


def _omitted(trial: Trial, shown: Sequence[GroupChange], smallest: int) -> list[Finding]:
    hidden, omitted = len(trial.changes) - len(trial.published), len(trial.published) - len(shown)
    approximate = any(each.before.approximate for each in shown)
    return table_note(smallest, hidden, approximate, omitted, "--json has every group exactly.")


def _overall(trial: Trial, task: Task) -> Finding:
    everyone = trial.published[0]

    def moved(metric: str) -> str:
        own = ".4f" if metric == "log_loss" else format_of(trial, metric)
        before, after = (each.metrics[metric].value for each in (everyone.before, everyone.after))
        return f"from {before:{own}} to {after:{own}}"

    (loss, loss_title), (other, other_title) = terms_of(trial).headline.items()
    text = (
        f"Tried on {people(everyone.count)} held out of a second fit, {loss_title} goes "
        f"{moved(loss)}, and {other_title} {moved(other)}. A score moves by "
        f"{size_of(trial, everyone.movement)} on average."
    )
    instead = "Keep the base score" + (
        ", or use the default method." if task.method.name != "auto" else "."
    )
    if everyone.loss.high < 0:
        return Finding(text, lead="The repair helps.")
    if everyone.loss.low > 0:
        return Finding(f"{text} {instead}", True, "The repair makes the score worse overall.")
    if everyone.loss.value > _NEGLIGIBLE:
        return Finding(
            f"{text} {instead}", True, "The repair looks harmful, though that could be chance."
        )
    return Finding(text, lead="Any overall gain is too small to be sure of.")


def _coverage(level: float, trial: Trial | None) -> Iterator[Finding]:
    if trial is None:
        yield Finding(
            "There are too few rows to hold any out, so the intervals are untested.", True
        )
        return
    measured = [each for each in _shown(trial) if each.after.metrics["coverage"].defined]
    everyone, *groups = trial.published[0], *(each for each in measured[1:] if each.count >= _LARGE)

    def covered(change: GroupChange) -> float:
        return change.after.metrics["coverage"].value

    text = (
        f"Of the held-out people, {percent(covered(everyone))} are inside theirs, which is "
        f"{size_of(trial, everyone.after.metrics['width'].value)} wide on average."
    )
    if groups:
        least = min(groups, key=covered)
        text += (
            f" Among groups of {_LARGE} or more, the lowest share is {percent(covered(least))} "
            f"({name_of(least)}; {people(least.count)})."
        )
    short = [
        name_of(each)
        for each in (everyone, *groups)
        if covered(each) < level - _SHORTFALL
        and not _reaches(each.after.metrics["coverage"], level - _SHORTFALL, len(groups) + 1)
    ]
    text += f" It is short beyond chance for {first_few(short)}." if short else ""
    text += " No group is short by more than chance could explain." * bool(groups and not short)
    yield Finding(text, bool(short), f"{100 * level:g}% intervals.")


def _reaches(estimate: Estimate, value: float, among: int) -> bool:
    """Whether an interval holds the `value`, once it is widened for being one of so many."""
    stretch = critical_value(LEVEL / among) / Z95
    return estimate.low <= estimate.value + (value - estimate.value) / stretch <= estimate.high


def _cautions(model: Repair, task: Task, trial: Trial) -> Iterator[Finding]:
    if task.base.label_type != LabelType.BINARY:
        return
    before, after = (
        each.metrics["auc"] for each in (trial.published[0].before, trial.published[0].after)
    )
    if before.high < 0.5:
        yield Finding(
            "It is high where the outcome is rare. Check --positive.",
            True,
            "The score runs backwards.",
        )
    if after.value < before.value - 0.02:
        yield Finding(
            "The corrected score ranks people less well than the base score.", warning=True
        )
    if task.method.name == "multiaccuracy":
        scores = model.corrected(task.examples.rows, task.examples.score)
        if (share := ((scores == 0) | (scores == 1)).mean()) > 0.01:
            yield Finding(
                f"The shifts leave {percent(share)} of scores at exactly 0 or 1.", warning=True
            )


def _groups(model: Repair, trial: Trial) -> Iterator[Finding]:
    shown, terms = _shown(trial)[1:], terms_of(trial)
    if large := [
        each
        for each in shown
        if each.count >= _LARGE
        and each.shift is not None
        and each.after.metrics["bias"].defined
        and each.before.metrics["bias"].defined
    ]:
        old = max(large, key=lambda each: abs(each.before.metrics["bias"].value))
        new = max(large, key=lambda each: abs(each.after.metrics["bias"].value))
        moved = max(large, key=lambda each: abs(each.shift or 0))
        shift, left = moved.shift or 0, new.after.metrics["bias"]
        unread = listed([name for name in new.columns if name not in model.score_reads], joint="or")
        remains = (
            f" What remains is beyond chance, and the score does not read {unread}."
            if unread and not _reaches(left, 0, len(large))
            else ""
        )
        yield Finding(
            f"Among groups of {_LARGE} or more, the mean score was furthest off for "
            f"{name_of(old)}, by {size_of(trial, old.before.metrics['bias'].value)}. Now it is "
            f"furthest off for {name_of(new)}, by {size_of(trial, new.after.metrics['bias'].value)}"
            f". Scores moved most for {name_of(moved)}: {'up' if shift > 0 else 'down'} "
            f"{size_of(trial, shift)}.{remains}",
            lead="Groups.",
        )
    if worse := [f"{name_of(e)} ({e.loss.value:{terms.change}})" for e in shown if e.worse]:
        yield Finding(
            f"The rise in {terms.loss}: {'; '.join(worse[:4])}.",
            True,
            f"Worse after the repair: {counted(len(worse), 'group')}.",
        )
    elif shown:
        yield Finding(f"No group's {terms.loss} rose by more than chance could explain.")


def _classes(model: Repair, trial: Trial) -> Iterator[Finding]:
    """The class whose probability is still furthest off in a group, if that is beyond chance."""
    biases = [
        (each.after.metrics[f"bias.{at}"], each, name)
        for each in _shown(trial)[1:]
        for at, name in enumerate(model.classes)
        if each.count >= _LARGE and each.after.metrics[f"bias.{at}"].defined
    ]
    if left := [each for each in biases if not _reaches(each[0], 0, len(biases))]:
        bias, group, name = max(left, key=lambda each: abs(each[0].value))
        unread = listed([e for e in group.columns if e not in model.score_reads], joint="or")
        text = (
            f"For {name_of(group)}, the probability of {name} is still {points(bias.value)} too "
            f"{'high' if bias.value > 0 else 'low'}, which is beyond chance."
        )
        yield Finding(text + f" The score does not read {unread}." * bool(unread), lead="Groups.")


def _pairs(trial: Trial) -> Iterator[tuple[tuple[str, ...], Rate, Rate]]:
    if trial.impacts is not None:
        before, after = trial.impacts
        for old, new in zip(before.published, after.published, strict=True):
            later = {row.group: row for row in new.rows}
            shown = (row for row in largest(old.rows, _MOST_ROWS) if row.group in later)
            yield from ((old.columns, row, later[row.group]) for row in shown)


def _rule(impact: Impact) -> str:
    """A cut-off in points is a probability of many digits here."""
    rule = str(impact.choices.rule)
    return re.sub(r"0\.\d{10,}", lambda each: f"about {float(each[0]):.3g}", rule)


def _ratio(row: Rate) -> str:
    return "undefined" if row.ratio is None else f"{row.ratio:.2f}"


def _ratios(model: Repair, trial: Trial) -> Iterator[Finding]:
    single = [each for each in _pairs(trial) if len(each[0]) == 1]
    single = [each for each in single if each[1].ratio is not None and each[2].ratio is not None]
    if all(old.reference for _, old, _ in single) or trial.impacts is None:
        return
    fell = [
        describe(columns, new.group)
        for columns, old, new in single
        if new.below_threshold and not old.below_threshold and new.count >= _LARGE
    ]

    def lowest(side: int) -> str:
        columns, *pair = min(single, key=lambda each: each[1:][side].ratio or 0)
        row = pair[side]
        return f"{_ratio(row)} ({describe(columns, row.group)}; {people(row.count)})"

    text = (
        f"If people are selected when {_rule(trial.impacts[0])}, the lowest is {lowest(0)} "
        f"before and {lowest(1)} after."
    )
    if model.base.points is not None:
        text += f" The cut-off is at about {model.base.points.at(trial.cutoff):,.0f} points."
    if not 0.02 < trial.published[0].after.metrics["selection_rate"].value < 0.98:
        text += " That cut-off treats nearly everyone alike, so give the one in use with --cutoff."
    text += f" Newly below 0.8: {listed(fell)}." * bool(fell)
    yield Finding(
        f"{text} A truer score need not be a more equal one.", bool(fell), "Impact ratios."
    )


def _impact_section(trial: Trial) -> Section | None:
    rows = [
        [
            describe(columns, old.group),
            *(marked(percent(each.rate or 0), each.approximate) for each in (old, new)),
            _ratio(old),
            _ratio(new),
        ]
        for columns, old, new in _pairs(trial)
    ]
    if not rows or trial.impacts is None:
        return None
    note = Finding(
        f"People count as selected if {_rule(trial.impacts[0])}; --cutoff and --favourable "
        "change that."
    )
    header = ["group", "rate before", "after", "ratio before", "after"]
    return Section("Impact ratios", [note, Table(header, rows, (1, 2, 3, 4))])
