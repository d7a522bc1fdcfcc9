"""`tabtrust minimize`"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import tabtrust
from tabtrust.cli import display, options
from tabtrust.report.content import SMALLEST_CELL


def minimize(
    data: options.Data,
    label: options.Label,
    output: options.ModelOut,
    max_loss: Annotated[
        float, Option(metavar="L", help="How much of the metric may be lost.")
    ] = 0.01,
    metric: Annotated[
        str, Option(metavar="auc|accuracy|log_loss", help="What a model is judged by.")
    ] = "auc",
    positive: options.Positive = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    codes: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Columns of digits that are categories, such as postcodes."),
    ] = None,
    person: options.Person = None,
    sensitive: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Columns to keep only if the limit needs them."),
    ] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="COL=N", help="A column's cost, in place of 1.")
    ] = None,
    hierarchy: Annotated[
        Path | None, Option(metavar="FILE.json", help="Groups of values that are never told apart.")
    ] = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: options.Layout = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Find how little needs to be collected for a model to do nearly as well."""
    options.check(tables=[], report=report, inputs=[data, hierarchy], others=[output])
    try:
        costs = {
            name: float(each) for name, each in options.pairs(cost, "--cost", "postcode=10").items()
        }
    except ValueError:
        raise tabtrust.InputError(
            "--cost takes a column and a number, as in --cost postcode=10."
        ) from None
    with display.progress() as progress:
        result = tabtrust.minimize(
            data,
            label=label,
            max_loss=max_loss,
            metric=metric,
            positive=positive,
            features=options.names(features) or None,
            ignore=options.names(ignore),
            codes=options.names(codes),
            person=person,
            sensitive=options.names(sensitive),
            costs=costs,
            hierarchy=hierarchy,
            min_cell=min_cell,
            layout=layout,
            progress=progress,
        )
    result.write(output, report=report)
    display.show(result, as_json, [output, report])
    if not result.passes:
        raise Exit(1)
