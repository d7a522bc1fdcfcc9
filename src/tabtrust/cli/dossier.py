"""`tabtrust dossier`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

import tabtrust
from tabtrust.cli import display, options
from tabtrust.report.content import Finding


def dossier(
    project: Annotated[
        Path, Argument(metavar="[PROJECT.toml]", help="A system, its data and its thresholds.")
    ] = Path("project.toml"),
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder for the pages and the log of runs, if not PROJECT-dossier.",
        ),
    ] = None,
    init: Annotated[
        bool, Option("--init", help="Write a commented PROJECT.toml to start from.")
    ] = False,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Gather a system's evidence in linked pages, and exit 1 if it misses a threshold."""
    if init:
        if output or report:
            raise tabtrust.InputError(
                "--init writes only a project file. Name it without -o, as in `tabtrust "
                "dossier --init loans.toml`."
            )
        path = tabtrust.init_dossier(project)
        text = f"Wrote {path}. Fill in its [data], then run `tabtrust dossier {path}`."
        echo(json.dumps({"project": str(path)})) if as_json else display.show_parts([Finding(text)])
        return
    with display.progress() as progress:
        result = tabtrust.dossier(project, output, report=report, progress=progress)
    display.show(result, as_json, [report], f"Open {result.page}")
    if not result.passes:
        raise Exit(1)
