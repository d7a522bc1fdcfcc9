"""`tabtrust audit`"""

from typing import Annotated

from typer import Option

import tabtrust
from tabtrust.cli import display, options
from tabtrust.report.content import SMALLEST_CELL


def audit(
    data: options.Data,
    label: options.Label,
    score: options.Score = None,
    decision: options.Decision = None,
    groups: options.Groups = None,
    positive: options.Positive = None,
    cutoff: options.Cutoff = None,
    favourable: options.Favourable = None,
    count: options.Count = None,
    weight: options.Weight = None,
    cut: options.Cut = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    no_search: Annotated[
        bool, Option("--no-search", help="Measure the named groups only.")
    ] = False,
    bin_width: options.BinWidth = 0.1,
    gamma: options.Gamma = 0.01,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: options.Layout = None,
    spark: options.Spark = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Measure errors and calibration by group, and find where a score is most wrong."""
    options.check(tables=[], report=report, inputs=[data])
    with display.progress() as progress:
        result = tabtrust.audit(
            options.placed(data, spark),
            label=label,
            score=score,
            decision=decision,
            groups=options.names(groups),
            features=options.names(features) if features else None,
            ignore=options.names(ignore),
            positive=positive,
            cutoff=cutoff,
            favourable=favourable,
            count=count,
            weight=weight,
            cuts=options.cuts(cut),
            search=not no_search,
            bin_width=bin_width,
            gamma=gamma,
            min_cell=min_cell,
            layout=layout,
            progress=progress,
        )
    result.write_with({}, report)
    display.show(result, as_json, [report])
