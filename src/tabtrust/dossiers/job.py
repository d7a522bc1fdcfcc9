"""`dossier`: run the jobs that apply to a system, check its thresholds, and file the evidence."""

import datetime
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from tabtrust import options
from tabtrust.addresses import Address
from tabtrust.dossiers import log
from tabtrust.dossiers.chance import margins
from tabtrust.dossiers.checks import ThresholdCheck
from tabtrust.dossiers.figures import figures_of
from tabtrust.dossiers.log import Log, Run
from tabtrust.dossiers.pages.attachments import EVERY_PAGE, RUNS, page_names
from tabtrust.dossiers.pages.history import last_digest
from tabtrust.dossiers.project import Project
from tabtrust.dossiers.result import Dossier
from tabtrust.dossiers.runner import JobRunner
from tabtrust.dossiers.tier import Tier
from tabtrust.dossiers.worst import Figure
from tabtrust.errors import InputError
from tabtrust.files import (
    FilePath,
    check_outputs,
    locked,
    make_folder,
    paths_among,
    require_file,
    text_writer,
)
from tabtrust.options import Heading, Option, kinds, public
from tabtrust.privacy.ledger import spare_ledgers
from tabtrust.report.content import silent
from tabtrust.report.render import as_linked_pages
from tabtrust.report.result import check_report_name
from tabtrust.version import __version__

# The hash of a short list of ids could be matched by trying every id.
_UNHASHED = "erasure.ids"


@public
def dossier(
    project: options.Project = "project.toml",
    output: Annotated[
        FilePath | None,
        Option(
            "--output",
            kinds.FOLDER,
            "The folder for the pages and the log of runs, if not PROJECT-dossier.",
            Heading.OUTPUT,
            aliases=("-o",),
        ),
    ] = None,
    *,
    report: options.Report = None,
    progress: options.Progress = silent,
) -> Dossier:
    """Run a project file, and write its pages into the folder `output`, whose log gains a line.

    The default for `x.toml` is `x-dossier` beside it. `report` is a further copy, in one file.

    Example:
        >>> tabtrust.adult().head(2000).select("sex", "income").write_csv("people.csv")
        >>> keys = '''
        ... data.file = "people.csv"
        ... data.groups = ["sex"]
        ... data.decision = "income"
        ... data.positive = ">50K"
        ... data.favourable = "high"
        ... thresholds.min_impact_ratio = 0.8
        ... '''
        >>> with open("project.toml", "w") as file:
        ...     print(keys, file=file)
        >>> tabtrust.dossier("project.toml", "dossier").passes
        False
    """
    if not paths_among(project):
        raise InputError("A dossier takes the path of a project file. `init_dossier` writes one.")
    return compile_dossier(JobRunner(Project.load(project), progress), output, report)


def compile_dossier(
    jobs: JobRunner, output: FilePath | None, report: FilePath | None = None
) -> Dossier:
    """Nothing is written until all is measured, and then all files appear or none does."""
    project = jobs.project
    folder = (
        project.path.with_name(f"{project.path.stem}-dossier") if output is None else Path(output)
    )
    inputs = paths_among(project.path, *project.files.values())
    _check_destination(folder, report, inputs)
    jobs.run()
    figures = figures_of(jobs)
    checks = tuple(
        ThresholdCheck.of(key, limit, figures[key])
        for key, limit in project.thresholds.limits.items()
    )
    tier = Tier.of(project.system)

    make_folder(folder)
    with locked(folder / log.NAME):
        earlier = Log.read(folder / log.NAME)
        run = _entry(jobs, tier, figures, checks, earlier.runs)
        result = Dossier(jobs, tier, figures, checks, (*earlier.runs, run), folder, inputs)
        pages = {
            folder / name: text_writer(text)
            for name, text in as_linked_pages(result.report()).items()
        }
        # The log goes into place first, so that no page tells of a run that it lacks.
        result.write_with({folder / log.NAME: earlier.writer(run), **pages}, report)
        for name in _written(earlier) - {*run.pages}:
            (folder / name).unlink(missing_ok=True)
    return replace(result, protected=inputs + paths_among(folder / log.NAME, *pages))


def _written(earlier: Log) -> set[str]:
    return {*EVERY_PAGE} & {name for run in earlier.runs for name in run.pages}


def _check_destination(folder: Path, report: FilePath | None, inputs: Sequence[Path]) -> None:
    """Refuse, before any work, a folder that cannot be used or that has someone else's pages."""
    check_report_name(report)
    spare_ledgers([report])
    if not os.path.lexists(folder):
        inside = report is not None and Path(report).absolute().parent == folder.absolute()
        check_outputs([None if inside else report], inputs)
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the pages with -o.")
    check_outputs([*(folder / name for name in (log.NAME, *EVERY_PAGE)), report], inputs)
    # Pages first: a run that is finishing puts its log in place before them.
    present = {name for name in EVERY_PAGE if (folder / name).exists()}
    history = folder / f"{RUNS}.html"
    last = last_digest(require_file(history).read_bytes()) if history.name in present else None
    earlier = Log.read(folder / log.NAME)
    if foreign := present - _written(earlier):
        raise InputError(
            f"{folder / min(foreign)} is there already, and no run in {log.NAME} wrote it. Restore "
            "that log, or choose another folder with -o."
        )
    if last and last not in {run.digest for run in earlier.runs}:
        raise InputError(
            f"{folder / log.NAME} lacks the run that wrote the pages beside it. Restore it from a "
            "copy, or start a new dossier in another folder."
        )


def _entry(
    jobs: JobRunner,
    tier: Tier,
    figures: Mapping[str, Figure],
    checks: Sequence[ThresholdCheck],
    earlier: Sequence[Run],
) -> Run:
    """Files go by their bare names, since a path can name a person or a machine."""
    project, thresholds = jobs.project, jobs.project.thresholds
    settings = {
        f"{section}.{key}": value
        for section, keys in project.given.items()
        for key, value in keys.items()
        if section not in ("thresholds", "statements") and not isinstance(value, Path | Address)
    }
    quality = jobs.quality
    rows_per_person = quality.people / (quality.people - quality.by_id * (quality.repeated or 0))
    return Run(
        number=len(earlier) + 1,
        time=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        tabtrust=__version__,
        tier=tier.name,
        people=jobs.quality.people,
        inputs={
            key: {"file": path.name, "sha256": None if key == _UNHASHED else jobs.digests[path]}
            for key, path in {"project": project.path, **project.files}.items()
        },
        settings=json.loads(json.dumps(settings)),
        statements={
            key: log.sha256(" ".join(text.split())) for key, text in project.statements.items()
        },
        thresholds={each.key: {"limit": each.limit, "status": each.status} for each in checks},
        scope={
            "groups_of_at_least": thresholds.groups_of_at_least,
            "intersections": thresholds.intersections,
        },
        figures={
            key: round(each.value, 6) for key, each in figures.items() if each.value is not None
        },
        margins={
            key: margins(each.value, each.span, rows_per_person)
            for key, each in figures.items()
            if each.value is not None and each.span
        },
        pages=page_names(jobs),
        previous=earlier[-1].digest if earlier else None,
    )
