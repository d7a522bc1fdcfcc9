"""`tabtrust explain`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import tabtrust
from tabtrust.cli import display, options
from tabtrust.cli.apply import AllowDrift
from tabtrust.report.content import SMALLEST_CELL


def explain(
    model: options.Card,
    data: options.Data,
    output: Annotated[Path, options.TABLE_OUT],
    cutoff: Annotated[
        float, Option(metavar="P", help="The probability at which the decision turns.")
    ],
    favourable: options.Favourable,
    method: Annotated[
        str,
        Option(
            metavar="all|cutoff", help="Compare with all applicants, or with those who just passed."
        ),
    ] = "all",
    applicants: Annotated[
        Path | None, Option(metavar="FILE", help="Those applicants, if not the training rows.")
    ] = None,
    wording: Annotated[
        Path | None, Option(metavar="FILE.json", help="A sentence for each column.")
    ] = None,
    prohibited: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Further columns to warn of if they are reasons."),
    ] = None,
    reasons: Annotated[int, Option(metavar="N", help="The most reasons to give each person.")] = 4,
    allow_drift: AllowDrift = False,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: options.Layout = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Give the principal reasons for each adverse decision."""
    options.check(tables=[output], report=report, inputs=[model, data, applicants, wording])
    result = tabtrust.explain(
        model,
        data,
        cutoff=cutoff,
        favourable=favourable,
        method=method,
        applicants=applicants,
        wording=wording,
        prohibited=options.names(prohibited),
        reasons=reasons,
        allow_drift=allow_drift,
        min_cell=min_cell,
        layout=layout,
    )
    result.write(output, report=report)
    display.show(result, as_json, [output, report])
