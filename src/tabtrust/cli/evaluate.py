"""`tabtrust evaluate`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

import tabtrust
from tabtrust.cli import display, options
from tabtrust.report.content import SMALLEST_CELL


def evaluate(
    real: options.Real,
    synthetic: Annotated[Path, Argument(metavar="SYNTHETIC", help="The released table.")],
    target: options.Target = None,
    groups: options.Groups = None,
    outcome: options.Outcome = None,
    positive: options.Positive = None,
    favourable: options.Favourable = None,
    cutoff: options.Cutoff = None,
    cut: options.Cut = None,
    holdout: options.Holdout = None,
    person: options.Person = None,
    ignore: options.Ignore = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    exposed: options.Exposed = None,
    layout: options.Layout = None,
    spark: options.Spark = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Measure how useful a released table is and, with a holdout, how risky."""
    if exposed is not None and holdout is None:
        raise tabtrust.InputError("--exposed lists who is at risk, so it needs --holdout too.")
    options.check(tables=[exposed], report=report, inputs=[real, synthetic, holdout])
    with display.progress() as progress:
        result = tabtrust.evaluate(
            options.placed(real, spark),
            options.placed(synthetic, spark),
            target=target,
            groups=options.names(groups),
            outcome=outcome,
            positive=positive,
            favourable=favourable,
            cutoff=cutoff,
            cuts=options.cuts(cut),
            holdout=holdout,
            person=person,
            ignore=options.names(ignore),
            min_cell=min_cell,
            layout=layout,
            progress=progress,
        )
    lists = {exposed: result.risk.exposed_writer(exposed)} if exposed and result.risk else {}
    result.write_with(lists, report)
    display.show(result, as_json, [report, exposed])
