"""`tabtrust forget`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tabtrust
from tabtrust.cli import display, options


def forget(
    model: options.Scorecard,
    ids: Annotated[
        Path | None, Argument(metavar="[IDS]", help="A table with the id column.")
    ] = None,
    expired: Annotated[
        str | None, Option(metavar="DATE", help="Forget whoever's consent ended before this day.")
    ] = None,
    skip_unknown: Annotated[
        bool, Option("--skip-unknown", help="Go on if some ids are not in the model.")
    ] = False,
    certificate: Annotated[
        Path | None,
        Option(metavar="FILE.txt", help="A new file for the certificate, if not beside the model."),
    ] = None,
    layout: options.Layout = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Remove people from a scorecard, and rewrite its file."""
    options.check(tables=[], report=report, inputs=[model, ids], others=[certificate])
    with display.progress() as progress:
        progress("Forgetting", 0)
        result = tabtrust.forget(
            model,
            ids,
            expired=expired,
            skip_unknown=skip_unknown,
            certificate=certificate,
            report=report,
            layout=layout,
        )
    display.show(result, as_json, [model, result.file, report])
