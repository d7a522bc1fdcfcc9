"""`tabtrust train`"""

from typing import Annotated

from typer import Option

import tabtrust
from tabtrust.cli import display, options


def train(
    data: options.Data,
    label: options.Label,
    id: Annotated[str, Option(metavar="COL", help="The column that says whose each row is.")],
    output: options.ModelOut,
    positive: options.Positive = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    consent: Annotated[
        str | None, Option(metavar="COL", help="The last day on which each row may be used.")
    ] = None,
    codes: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Columns whose digits are codes, such as postcodes."),
    ] = None,
    coarse: Annotated[bool, Option("--coarse", help="Wider ranges, for plainer reasons.")] = False,
    min_share: Annotated[
        float, Option(metavar="P", help="Pool the texts that a smaller share of the people have.")
    ] = 0.0,
    layout: options.Layout = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Fit a scorecard from which people can be removed exactly."""
    options.check(tables=[], report=report, inputs=[data], others=[output])
    with display.progress() as progress:
        progress("Training", 0)
        result = tabtrust.train(
            data,
            label=label,
            id=id,
            positive=positive,
            features=options.names(features) or None,
            ignore=options.names(ignore),
            consent=consent,
            codes=options.names(codes),
            coarse=coarse,
            min_share=min_share,
            layout=layout,
        )
    result.write(output, report=report)
    display.show(result, as_json, [output, report])
