"""`tabtrust synth`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tabtrust
from tabtrust.cli import display, options
from tabtrust.errors import InputError

_NEXT = (
    "`tabtrust evaluate` measures how useful the result is. To measure its risk too, it needs "
    "people whom `tabtrust split` set aside before synthesis."
)


def synth(
    data: options.Data,
    epsilon: Annotated[
        float,
        Option(metavar="E", help="The privacy loss allowed. Smaller is more private; 1 is common."),
    ],
    output: Annotated[Path | None, options.TABLE_OUT] = None,
    delta: options.Delta = 1e-9,
    schema: Annotated[
        Path | None, Option(metavar="FILE", help="What is public about the columns, and any rules.")
    ] = None,
    method: Annotated[str, Option(metavar="auto|aim|mst", help="How tables are chosen.")] = "auto",
    rows: options.Rows = None,
    target: options.Target = None,
    groups: options.Groups = None,
    outcome: options.Outcome = None,
    positive: options.Positive = None,
    favourable: options.Favourable = None,
    cutoff: options.Cutoff = None,
    cut: options.Cut = None,
    person: options.Person = None,
    rows_per_person: options.RowsPerPerson = 1,
    row_is_person: Annotated[
        bool, Option("--row-is-person", help="Each row is another person, even if an id repeats.")
    ] = False,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the model, to draw more rows later.")
    ] = None,
    ledger: options.LedgerFile = None,
    ledger_cap: options.LedgerCap = None,
    ledger_delta: options.LedgerDelta = None,
    max_memory: Annotated[
        int, Option(metavar="MB", help="The most memory that the graphical model may take.")
    ] = 80,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be published and survive; spend nothing.")
    ] = False,
    layout: options.Layout = None,
    spark: options.Spark = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Make a differentially private synthetic table from a real one.

    To measure its risk afterwards, first set a holdout aside with `tabtrust split`.
    """
    from tabtrust.privacy.receipt import receipt_path

    if output is None and not dry_run:
        raise InputError("Say where the synthetic table should go, as in -o synthetic.csv.")
    beside = [output and receipt_path(output), model]
    options.check([output], report, inputs=[data, schema], others=beside, ledger=ledger)
    settings: dict[str, Any] = {
        "epsilon": epsilon,
        "delta": delta,
        "schema": schema,
        "method": method,
        "rows": rows,
        "target": target,
        "groups": options.names(groups),
        "outcome": outcome,
        "positive": positive,
        "favourable": favourable,
        "cutoff": cutoff,
        "cuts": options.cuts(cut),
        "max_memory": max_memory,
        "person": person,
        "rows_per_person": rows_per_person,
        "row_is_person": row_is_person,
        "ledger": options.ledger(ledger, ledger_cap, ledger_delta),
        "layout": layout,
    }
    if dry_run or output is None:
        forecast = tabtrust.dry_run(data, **settings)
        if report is not None:
            forecast.save(report)
        display.show(forecast, as_json, [report])
        return
    with display.progress() as progress:
        release = tabtrust.synth(options.placed(data, spark), progress=progress, **settings)
        release.write(output, model=model, report=report, progress=progress)
    display.show(release, as_json, [output, *beside, report], _NEXT)
