"""`tabtrust risk`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

import tabtrust
from tabtrust.cli import display, options
from tabtrust.report.content import SMALLEST_CELL


def risk(
    real: options.Real,
    released: Annotated[Path, Argument(metavar="RELEASED", help="The released table.")],
    holdout: options.Holdout = None,
    groups: options.Groups = None,
    person: options.Person = None,
    ignore: options.Ignore = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    exposed: options.Exposed = None,
    layout: options.Layout = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Attack a released table, to see whom it exposes. Needs --holdout."""
    options.check(tables=[exposed], report=report, inputs=[real, released, holdout])
    with display.progress() as progress:
        result = tabtrust.risk(
            real,
            released,
            holdout=holdout,
            groups=options.names(groups),
            person=person,
            ignore=options.names(ignore),
            min_cell=min_cell,
            layout=layout,
            progress=progress,
        )
    result.write_with({exposed: result.exposed_writer(exposed)} if exposed else {}, report)
    advice = "--exposed FILE lists the people most at risk." if result.verdict == "leak" else ""
    display.show(result, as_json, [report, exposed], "" if exposed else advice)
