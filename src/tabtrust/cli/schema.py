"""`tabtrust schema`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import tabtrust
from tabtrust.cli import display, options


def schema(
    data: options.Data,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.json", help="The draft to write.")
    ],
    person: options.Person = None,
    row_is_person: Annotated[
        bool, Option("--row-is-person", help="Each row is another person, even if an id repeats.")
    ] = False,
    layout: options.Layout = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Draft a schema from the real rows, for you to review. Not private."""
    draft = tabtrust.schema(data, person=person, row_is_person=row_is_person, layout=layout)
    draft.write(output, report=report)
    display.show(draft, as_json, [output, report])
