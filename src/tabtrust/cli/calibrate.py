"""`tabtrust calibrate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import tabtrust
from tabtrust.cli import display, options
from tabtrust.report.content import SMALLEST_CELL


def calibrate(
    data: options.Data,
    label: options.Label,
    output: options.ModelOut,
    score: Annotated[
        str | None,
        Option(
            metavar="COL", help="The probabilities to correct. Without them, it starts from 1/2."
        ),
    ] = None,
    groups: options.Groups = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME", help="auto (the default), multiaccuracy, multicalibration or boost."
        ),
    ] = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    codes: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Columns of digits that are categories, such as postcodes."),
    ] = None,
    read_groups: Annotated[
        bool,
        Option("--read-groups", help="Let the score read the --groups columns. Often unlawful."),
    ] = False,
    positive: options.Positive = None,
    weight: options.Weight = None,
    cut: options.Cut = None,
    alpha: Annotated[
        float | None, Option(metavar="A", help="The error to tolerate. Not for auto.")
    ] = None,
    bin_width: options.BinWidth = 0.1,
    gamma: options.Gamma = 0.01,
    auditor: Annotated[
        str, Option(metavar="tree|ridge", help="What finds the errors, for boost.")
    ] = "tree",
    epsilon: Annotated[
        float | None,
        Option(metavar="E", help="Multicalibrate the groups under differential privacy."),
    ] = None,
    delta: options.Delta = 1e-9,
    schema: Annotated[
        Path | None, Option(metavar="FILE", help="With --epsilon: the groups' public values.")
    ] = None,
    person: options.Person = None,
    rows_per_person: options.RowsPerPerson = 1,
    row_is_person: Annotated[
        bool, Option("--row-is-person", help="Each row is another person, even if an id repeats.")
    ] = False,
    ledger: options.LedgerFile = None,
    ledger_cap: options.LedgerCap = None,
    ledger_delta: options.LedgerDelta = None,
    cutoff: Annotated[
        float, Option(metavar="P", help="Where the report's impact ratios cut the score.")
    ] = 0.5,
    favourable: options.Favourable = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: options.Layout = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Fit a repair that makes a model's scores right in every large subgroup."""
    from tabtrust.privacy.receipt import receipt_path

    written = [output, None if epsilon is None else receipt_path(output)]
    options.check(tables=[], report=report, inputs=[data, schema], others=written, ledger=ledger)
    with display.progress() as progress:
        progress("Fitting the repair", 0)
        result = tabtrust.calibrate(
            data,
            label=label,
            score=score,
            groups=options.names(groups),
            method=method,
            features=options.names(features) if features else None,
            ignore=options.names(ignore),
            codes=options.names(codes),
            read_groups=read_groups,
            positive=positive,
            weight=weight,
            cuts=options.cuts(cut),
            alpha=alpha,
            bin_width=bin_width,
            gamma=gamma,
            auditor=auditor,
            epsilon=epsilon,
            delta=delta,
            schema=schema,
            person=person,
            rows_per_person=rows_per_person,
            row_is_person=row_is_person,
            ledger=options.ledger(ledger, ledger_cap, ledger_delta),
            cutoff=cutoff,
            favourable=favourable,
            min_cell=min_cell,
            layout=layout,
        )
        progress("Testing it on held-out rows", 0.5)
        result.report()
    result.write(output, report=report)
    display.show(result, as_json, [*written, report])
