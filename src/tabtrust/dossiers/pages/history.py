"""The page on the runs so far, and the words for what changed between two."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from tabtrust.dossiers import changes, log
from tabtrust.dossiers.changes import RunChange
from tabtrust.dossiers.log import Run
from tabtrust.report.content import Finding, Report, Section, Table
from tabtrust.report.words import counted, listed

_MOST_RUNS, _MOST_COMPARED = 200, 20
"""The runs that the page lists, and those whose changes it shows. Set by hand."""


def history_report(runs: Sequence[Run]) -> Report:
    """The newest first."""
    last = runs[-1]
    rows = [
        [
            str(run.number),
            run.moment,
            str(run.settings.get("system.version", "")),
            *(str(run.count(status)) for status in ("met", "missed", "not measured")),
            run.digest[:12],
        ]
        for run in runs[::-1][:_MOST_RUNS]
    ]
    header = ["run", "time", "version", "met", "missed", "not measured", "digest"]
    chain = (
        f"Each run adds a line to {log.NAME} with a digest of itself and of the line before, so a "
        "careless edit is noticed. Someone who rewrites the log and these pages together "
        "is not: to guard against that, keep this run's digest elsewhere. Times are those of the "
        "machine that ran it."
    )
    sections = [
        Section("The files of this run, by SHA-256", _inputs(last)),
        *(
            Section(f"From run {old.number} to run {new.number}", [change_table(found)])
            for old, new in list(pairwise(runs))[::-1][:_MOST_COMPARED]
            if (found := changes.between(old, new))
        ),
        Section(
            "The log", [Finding(chain), Finding(f"`{last.digest}`", lead="This run's digest:")]
        ),
    ]
    summary: list[Finding | Table] = [*post_hoc_warning(runs), Table(header, rows, (3, 4, 5))]
    if len(runs) > _MOST_COMPARED + 1:
        summary.append(
            Finding(f"Only the latest are shown. {log.NAME} has all {len(runs):,} runs.")
        )
    return Report("Runs and changes", summary, sections)


def last_digest(page: bytes) -> str | None:
    """The digest of the run that wrote this page."""
    found = re.search(rb"s digest:.{0,80}?([0-9a-f]{64})", page, re.DOTALL)
    return found[1].decode() if found else None


def _inputs(run: Run) -> list[Finding]:
    roles: dict[tuple[str | None, str | None], list[str]] = {}
    for role, each in run.inputs.items():
        roles.setdefault((each["file"], each["sha256"]), []).append(role)
    withheld = "its hash is withheld, since it could give the ids away."
    return [
        Finding(f"({', '.join(own)}): {f'`{digest}`' if digest else withheld}", lead=str(file))
        for (file, digest), own in roles.items()
    ]


def change_table(found: Sequence[RunChange]) -> Table:
    """With moved thresholds marked."""
    rows = [[each.kind, each.what, each.before, each.after, each.remark] for each in found]
    moved = [at for at, each in enumerate(found) if each.kind == "threshold"]
    return Table(["change", "of", "before", "now", ""], rows, marked=moved)


def since_last(runs: Sequence[Run], found: Sequence[RunChange]) -> Finding:
    """In one sentence."""
    if len(runs) < 2:
        return Finding("There is nothing to compare it with yet.", lead="This is the first run.")
    since = f"run {runs[-2].number} ({runs[-2].moment})"
    if not found:
        return Finding("", lead=f"Nothing has changed since {since}.")
    kinds = Counter(each.kind for each in found)
    judged = [f"{each.what} is {each.remark}" for each in found if each.remark in changes.VERDICTS]
    moved = [
        f"{each.what} ({each.before} to {each.after})" for each in found if each.kind == "threshold"
    ]
    text = f"{listed([counted(number, kind) for kind, number in kinds.items()])}."
    if "figure" in kinds:
        text += f" {'; '.join(judged) or 'No figure is shown to have moved beyond chance'}."
    text += f" Thresholds that moved: {listed(moved)}." * bool(moved)
    return Finding(text, lead=f"Changed since {since}:")


def post_hoc_warning(runs: Sequence[Run]) -> list[Finding]:
    """A warning, if the log shows a threshold that gave way to a result."""
    told = [
        f"In run {run.number}, {each.what} was {each.remark}: {each.before} to {each.after}."
        for run, each in changes.post_hoc_changes(runs)
    ]
    text = " ".join(told[-3:]) + f" The log has {len(told) - 3} more." * (len(told) > 3)
    return [Finding(text, True, "Not every test was fixed beforehand.")] * bool(told)
