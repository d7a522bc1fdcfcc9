"""`tabtrust impact`"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import tabtrust
from tabtrust.cli import display, options
from tabtrust.report.content import SMALLEST_CELL


def _statement(help: str) -> object:
    return Option(metavar="TEXT", help=f"For --nyc: {help}")


def impact(
    data: options.Data,
    groups: options.Groups = None,
    decision: options.Decision = None,
    score: options.Score = None,
    positive: options.Positive = None,
    leave_out: Annotated[
        list[str] | None,
        Option(metavar="VALUE", help="A decision that is neither yes nor no, such as Withdrawn."),
    ] = None,
    cutoff: options.Cutoff = None,
    favourable: options.Favourable = None,
    each_class: Annotated[
        bool, Option("--each-class", help="Make tables for each value of the decision.")
    ] = False,
    count: options.Count = None,
    selected: Annotated[
        str | None, Option(metavar="COL", help="How many of each row's --count were selected.")
    ] = None,
    weight: options.Weight = None,
    strata: Annotated[
        str | None, Option(metavar="COL", help="Also compare within each job, site or period.")
    ] = None,
    cut: options.Cut = None,
    reference: Annotated[
        list[str] | None,
        Option(metavar="[COL=]VALUE", help="Compare with this group, not with the highest."),
    ] = None,
    min_reference: Annotated[
        int | None,
        Option(metavar="N", help="Never pick a group of fewer people (30) as the highest."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="R", help="Screen at this ratio, not 0.8, and exit 1 below it."),
    ] = None,
    exclude_small: Annotated[
        str | None, Option(metavar="REASON", help="Leave groups of under 2% out of the ratios.")
    ] = None,
    nyc: Annotated[bool, Option("--nyc", help="Make the tables of NYC Local Law 144.")] = False,
    spellings: Annotated[
        list[str] | None,
        Option("--map", metavar="SPELLING=CATEGORY", help="For --nyc: how to read a spelling."),
    ] = None,
    audit_date: Annotated[str | None, _statement("the date of the audit.")] = None,
    first_used: Annotated[str | None, _statement("the date the tool was first used.")] = None,
    source: Annotated[str | None, _statement("where the data came from.")] = None,
    explanation: Annotated[str | None, _statement("an explanation of the data.")] = None,
    excel: Annotated[
        Path | None,
        Option(
            "--excel",
            "--output",
            "-o",
            metavar="FILE.xlsx",
            help="Also write the tables as a workbook.",
        ),
    ] = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: options.Layout = None,
    spark: options.Spark = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Compare selection rates between groups: impact ratios and their tests."""
    if not nyc and any((spellings, audit_date, first_used, source, explanation)):
        raise tabtrust.InputError(
            "--map and the statements of a summary go with --nyc. Give that too."
        )
    options.check(tables=[], report=report, inputs=[data], others=[excel])
    details = nyc and tabtrust.NYC(
        audit_date=audit_date,
        first_used=first_used,
        source=source,
        explanation=explanation,
        mapping=options.pairs(spellings, "--map", "'Prefer not to say=Unknown'"),
    )
    result = tabtrust.impact(
        options.placed(data, spark),
        groups=options.names(groups),
        decision=decision,
        score=score,
        selected=selected,
        positive=positive,
        leave_out=leave_out,
        each_class=each_class,
        cutoff=cutoff,
        favourable=favourable,
        count=count,
        weight=weight,
        strata=strata,
        cuts=options.cuts(cut),
        reference=reference,
        min_reference=min_reference,
        threshold=0.8 if threshold is None else threshold,
        exclude_small=exclude_small,
        nyc=details,
        min_cell=min_cell,
        layout=layout,
    )
    if threshold is not None:
        result.require_no_guess()
    if excel is None:
        result.write_with({}, report)
    else:
        result.write_excel(excel, report=report)
    advice = "--report FILE.html writes the summary to publish, and --excel FILE.xlsx its tables."
    display.show(result, as_json, [report, excel], advice if nyc and not (report or excel) else "")
    if threshold is not None and not result.passes:
        raise Exit(1)
