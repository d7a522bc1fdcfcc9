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
    header_row: options.HeaderRow = None,
    no_header: options.NoHeader = False,
    delimiter: options.Delimiter = None,
    encoding: options.Encoding = "utf-8",
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Draft a schema from the real rows, for you to review. Not private."""
    layout = options.layout(header_row, no_header, delimiter, encoding)
    draft = tabtrust.schema(data, layout=layout)
    draft.write(output, report=report)
    display.show(draft, as_json, [output, report])
