"""A repair's trial in sentences, charts and tables."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tabtrust.aggregates.group_table import largest
from tabtrust.aggregates.suppression import marked, table_note
from tabtrust.data.binning import describe
from tabtrust.fairness.audit.pages import calibration_chart
from tabtrust.fairness.calibration.fitting import Task
from tabtrust.fairness.calibration.repair import Repair
from tabtrust.fairness.calibration.trial import GroupChange, Trial
from tabtrust.fairness.rates import Rate
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import counted, listed, people, percent, points

_MOST_ROWS = 40
"""The most groups of a kind that a report lists."""
_LARGE = 100
"""The fewest held-out people in a group that the summary warns of."""
_NEGLIGIBLE = 0.002
"""A rise in log loss up to this is not called harmful."""
_INSTEAD = "Keep the base score, or use the default method."
_COLUMNS = (
    "Bias is the mean score less the outcome. The shift is the mean change in a person's score, "
    "and the movement its mean size."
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
    text = f"Fitted on {counted(len(task.examples), 'row')}, to predict that {task.outcome}."
    text += f" Left out, for a missing value or a weight of 0: {task.left_out:,}." * bool(
        task.left_out
    )
    text += " No --score was given, so it starts from 1/2 for everyone." * (task.score is None)
    yield Finding(text + " All figures are weighted." * task.weighted)
    if not model.correction.updates:
        text = "No correction held up, so it gives the scores back as they are."
        yield Finding(text, lead="The score is left alone.")
    elif trial is None:
        yield Finding("There are too few rows to hold any out, so the repair is untested.", True)
    else:
        yield _overall(trial.changes[0])
        yield from _cautions(model, task, trial)
        yield from _groups(trial)
        yield from _ratios(trial)
    yield model.reading()
    yield from task.choice.findings(model.reads)


def digest(trial: Trial) -> list[Finding | Table]:
    """Everyone, and the groups of each single column."""
    shown = [each for each in _shown(trial) if len(each.columns) < 2]
    return [_table(shown), Finding(_COLUMNS)]


def sections(trial: Trial, smallest: int) -> list[Section]:
    """Charts, then tables."""
    shown = _shown(trial)
    intervals = [
        Interval(_name(each), each.loss.value, each.loss.low, each.loss.high, each.worse)
        for each in shown[:_MOST_ROWS]
        if each.count > 1
    ]
    effect = Finding(
        "Log loss measures how wrong probabilities are. Left of the line, the repair helped the "
        "group; a square marks one that it harmed beyond chance. The intervals are 95%."
    )
    curves: list[Part] = [
        chart
        for at, table in enumerate(trial.audits[0].published.tables or [None])
        if table is None or len(table.columns) == 1
        for side, result in zip(("before", "after"), trial.audits, strict=True)
        if (chart := calibration_chart(result, table and result.published.tables[at], f", {side}"))
    ]
    diagonal = Finding("For the largest groups. On the diagonal, a score means what it says.")
    note = Finding(f"On the held-out rows. {_COLUMNS}")
    found = [
        Section("Who gained", [effect, Intervals("Change in log loss", intervals, format="+.3f")])
        if intervals
        else None,
        Section("Calibration", [diagonal, *curves]) if curves else None,
        Section("Each group", [note, _table(shown), *_omitted(trial, shown, smallest)]),
        _impact_section(trial),
    ]
    return [each for each in found if each is not None]


def method(task: Task) -> Section:
    """How it was made and tested."""
    chosen = task.method
    text = _METHODS[chosen.name]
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
    return Section("Method", [Finding(text, lead="The repair."), Finding(tested, lead="The test.")])


def _name(change: GroupChange) -> str:
    return describe(change.columns, change.group) or "everyone"


def _shown(trial: Trial) -> list[GroupChange]:
    tables = groupby(trial.published, key=lambda each: each.columns)
    return [each for _, rows in tables for each in largest([*rows], _MOST_ROWS)]


def _omitted(trial: Trial, shown: Sequence[GroupChange], smallest: int) -> list[Finding]:
    hidden, omitted = len(trial.changes) - len(trial.published), len(trial.published) - len(shown)
    approximate = any(each.before.approximate for each in shown)
    return table_note(smallest, hidden, approximate, omitted, "--json has every group exactly.")


def _overall(everyone: GroupChange) -> Finding:
    before, after = (each.metrics for each in (everyone.before, everyone.after))
    text = (
        f"Tried on {people(everyone.count)} held out of a second fit, log loss goes from "
        f"{before['log_loss'].value:.4f} to {after['log_loss'].value:.4f}, and AUC from "
        f"{before['auc'].value:.3f} to {after['auc'].value:.3f}. A score moves by "
        f"{points(everyone.movement)} on average."
    )
    if everyone.loss.high < 0:
        return Finding(text, lead="The repair helps.")
    if everyone.loss.low > 0:
        return Finding(f"{text} {_INSTEAD}", True, "The repair makes the score worse overall.")
    if everyone.loss.value > _NEGLIGIBLE:
        return Finding(
            f"{text} {_INSTEAD}", True, "The repair looks harmful, though that could be chance."
        )
    return Finding(text, lead="Any overall gain is too small to be sure of.")


def _cautions(model: Repair, task: Task, trial: Trial) -> Iterator[Finding]:
    before, after = (
        each.metrics["auc"] for each in (trial.changes[0].before, trial.changes[0].after)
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


def _groups(trial: Trial) -> Iterator[Finding]:
    shown = _shown(trial)[1:]
    if large := [
        each
        for each in shown
        if each.count >= _LARGE
        and each.after.metrics["bias"].defined
        and each.before.metrics["bias"].defined
    ]:
        old = max(large, key=lambda each: abs(each.before.metrics["bias"].value))
        new = max(large, key=lambda each: abs(each.after.metrics["bias"].value))
        moved = max(large, key=lambda each: abs(each.shift))
        yield Finding(
            f"Among groups of {_LARGE} or more, the mean score was furthest off for "
            f"{_name(old)}, by {points(old.before.metrics['bias'].value)}. Now it is furthest "
            "off for "
            f"{_name(new)}, by {points(new.after.metrics['bias'].value)}. Scores moved most for "
            f"{_name(moved)}: "
            f"{'up' if moved.shift > 0 else 'down'} {points(moved.shift)}.",
            lead="Groups.",
        )
    if worse := [f"{_name(each)} ({each.loss.value:+.3f})" for each in shown if each.worse]:
        yield Finding(
            f"The rise in log loss: {'; '.join(worse[:4])}.",
            True,
            f"Worse after the repair: {counted(len(worse), 'group')}.",
        )
    elif shown:
        yield Finding("No group's log loss rose by more than chance could explain.")


def _pairs(trial: Trial) -> Iterator[tuple[tuple[str, ...], Rate, Rate]]:
    if trial.impacts is not None:
        before, after = trial.impacts
        for old, new in zip(before.published, after.published, strict=True):
            later = {row.group: row for row in new.rows}
            shown = (row for row in largest(old.rows, _MOST_ROWS) if row.group in later)
            yield from ((old.columns, row, later[row.group]) for row in shown)


def _ratio(row: Rate) -> str:
    return "undefined" if row.ratio is None else f"{row.ratio:.2f}"


def _ratios(trial: Trial) -> Iterator[Finding]:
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
        f"If people are selected when {trial.impacts[0].choices.rule}, the lowest is {lowest(0)} "
        f"before and {lowest(1)} after."
    )
    if not 0.02 < trial.changes[0].after.metrics["selection_rate"].value < 0.98:
        text += " That cut-off treats nearly everyone alike, so give the one in use with --cutoff."
    text += f" Newly below 0.8: {listed(fell)}." * bool(fell)
    yield Finding(
        f"{text} A truer score need not be a more equal one.", bool(fell), "Impact ratios."
    )


def _table(changes: Sequence[GroupChange]) -> Table:
    def cells(change: GroupChange, metric: str, spelling: str) -> Iterator[str]:
        for side in (change.before, change.after):
            figure = side.metrics[metric]
            text = marked(f"{figure.value:{spelling}}", side.approximate)
            yield text if figure.defined else "hidden"

    rows = [
        [
            _name(each) + " (worse)" * each.worse,
            marked(f"{each.count:,}", each.before.approximate),
            *cells(each, "bias", "+z.1%"),
            *cells(each, "log_loss", ".3f"),
            f"{each.shift:+z.1%}",
            f"{each.movement:.1%}",
        ]
        for each in changes
    ]
    header = [
        "group",
        "people",
        "bias before",
        "after",
        "log loss before",
        "after",
        "shift",
        "movement",
    ]
    return Table(header, rows, range(1, len(header)))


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
        f"People count as selected if {trial.impacts[0].choices.rule}; --cutoff and --favourable "
        "change that."
    )
    header = ["group", "rate before", "after", "ratio before", "after"]
    return Section("Impact ratios", [note, Table(header, rows, (1, 2, 3, 4))])
