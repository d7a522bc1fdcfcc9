"""`tabtrust apply`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tabtrust
from tabtrust.cli import display, options

AllowDrift = Annotated[
    bool, Option("--allow-drift", help="Go on if the table is unlike the model's training rows.")
]


def apply(
    model: Annotated[
        Path,
        Argument(
            metavar="MODEL", help="A file written by `calibrate`, `train`, `export` or `minimize`."
        ),
    ],
    data: options.Data,
    output: Annotated[Path, options.TABLE_OUT],
    score: Annotated[
        str | None,
        Option(metavar="COL", help="The base scores, if their column has another name now."),
    ] = None,
    column: Annotated[str, Option(metavar="NAME", help="The column to add.")] = "prediction",
    allow_drift: AllowDrift = False,
    layout: options.Layout = None,
    spark: options.Spark = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Add a model's score to a table, or coarsen the table."""
    options.check(tables=[output], report=report, inputs=[model, data])
    with display.progress() as progress:
        progress("Scoring", 0)
        result = tabtrust.apply(
            model,
            options.placed(data, spark),
            score=score,
            column=column,
            allow_drift=allow_drift,
            layout=layout,
        )
        result.write(output, report=report)
    display.show(result, as_json, [output, report])
