"""Options that mean the same in every command."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Argument, Option

import tabtrust

Data = Annotated[
    Path,
    Argument(
        metavar="DATA", help="A table: CSV, Parquet, Excel, JSON Lines, Arrow, SPSS, Stata or SAS."
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file written by `synth --model`.")]
Rows = Annotated[
    int | None,
    Option(metavar="N", help="Rows to write. The default is a noisy count of the real ones."),
]
Report = Annotated[
    Path | None,
    Option("--report", metavar="FILE.html", help="Also write the full report as a page."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of the summary.")]
Spark = Annotated[
    str | None, Option(metavar="MASTER", help="Do the work on Spark, as in --spark 'local[4]'.")
]
Layout: TypeAlias = "tabtrust.Layout | None"
"""On the command line, this one parameter becomes the options in `cli.layout`."""
TABLE_OUT = Option(
    "--output",
    "-o",
    metavar="OUT",
    help="The table to write: .csv, .parquet, .xlsx, .jsonl or .arrow.",
)
Real = Annotated[Path, Argument(metavar="REAL", help="The rows that the release was made from.")]
Holdout = Annotated[
    Path | None,
    Option(metavar="FILE", help="Real people whom the release never saw; see `tabtrust split`."),
]
Person = Annotated[
    str | None, Option(metavar="COL", help="The column that says which rows are one person's.")
]
Groups = Annotated[
    list[str] | None, Option(metavar="A,B", help="Columns whose groups get figures of their own.")
]
Ignore = Annotated[list[str] | None, Option(metavar="A,B", help="Columns to leave out.")]
MinCell = Annotated[
    int, Option(metavar="N", help="Hide values and cells of fewer people. 1 shows all.")
]
Exposed = Annotated[
    Path | None,
    Option(metavar="FILE.csv", help="List the most exposed people by row number. Confidential."),
]
Decision = Annotated[str | None, Option(metavar="COL", help="A column of yes-or-no decisions.")]
Score = Annotated[str | None, Option(metavar="COL", help="A column of scores.")]
Positive = Annotated[
    list[str] | None,
    Option(
        metavar="VALUE", help="A value that means yes, unless it is 1, true or yes. Repeatable."
    ),
]
Cutoff = Annotated[float | None, Option(metavar="X", help="A score of X or more is a yes.")]
Favourable = Annotated[
    str | None,
    Option(
        metavar="high|low",
        help="Which end of the score or decision is good for the person. To say of which, write "
        "score=low, decision=yes or label=no.",
    ),
]
Count = Annotated[str | None, Option(metavar="COL", help="How many people each row stands for.")]
Weight = Annotated[str | None, Option(metavar="COL", help="A column of sampling weights.")]
Cut = Annotated[
    list[str] | None, Option(metavar="COL=40,60", help="Where a group column's ranges start.")
]
Target = Annotated[
    str | None,
    Option(metavar="COL", help="What a model is to predict. With --groups, the decision to audit."),
]
Outcome = Annotated[
    str | None, Option(metavar="COL", help="With --groups: what really followed the --target.")
]
Label = Annotated[str, Option(metavar="COL", help="The outcome that really followed.")]
Scorecard = Annotated[Path, Argument(metavar="MODEL", help="A file written by `train`.")]
Card = Annotated[Path, Argument(metavar="MODEL", help="A file written by `train` or `export`.")]
ModelOut = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Features = Annotated[
    list[str] | None, Option(metavar="A,B", help="The columns to use, if not all others.")
]
BinWidth = Annotated[float, Option(metavar="W", help="The width of a band of scores (lambda).")]
Gamma = Annotated[
    float, Option(metavar="SHARE", help="The smallest group that the definitions cover.")
]
Delta = Annotated[float, Option(metavar="D", help="The chance that the guarantee may fail.")]
RowsPerPerson = Annotated[
    int, Option(metavar="K", help="The most rows to use of each person. Noise grows K-fold.")
]
LedgerFile = Annotated[
    Path | None, Option(metavar="FILE", help="Add this release to a data set's total.")
]
LedgerCap = Annotated[
    float | None, Option(metavar="E", help="The most epsilon that a new ledger allows in all.")
]
LedgerDelta = Annotated[
    float | None, Option(metavar="D", help="A new ledger's delta, if not that of this run.")
]


def placed(data: Path, spark: str | None) -> "Path | tabtrust.OnSpark":
    """A table, where --spark puts it."""
    return data if spark is None else tabtrust.OnSpark(data, spark)


def ledger(path: Path | None, cap: float | None, delta: float | None) -> "tabtrust.Ledger | None":
    """The options that describe a ledger."""
    if path is None and (cap, delta) != (None, None):
        raise tabtrust.InputError(
            "--ledger-cap and --ledger-delta describe a ledger. Give --ledger FILE too."
        )
    return None if path is None else tabtrust.Ledger(path, cap, delta)


def pairs(given: list[str] | None, option: str, example: str) -> dict[str, str]:
    """Options of the form KEY=VALUE."""
    if any("=" not in each for each in given or ()):
        raise tabtrust.InputError(f"{option} needs an equals sign, as in {option} {example}.")
    found: dict[str, str] = {}
    for key, value in (each.rsplit("=", 1) for each in given or ()):
        if found.setdefault(key, value) != value:
            raise tabtrust.InputError(f"{option} is given twice for {key!r}. Keep one of them.")
    return found


def cuts(given: list[str] | None) -> dict[str, list[str]] | None:
    """The values of --cut."""
    found = pairs(given, "--cut", "age=40,60")
    return {name: values.split(",") for name, values in found.items()} or None


def names(given: list[str] | None) -> list[str]:
    """Column names, parted by commas. A name that holds a comma goes in double quotes."""
    records = csv.reader([each.replace("\n", " ") for each in given or ()], skipinitialspace=True)
    return [name.strip() for record in records for name in record if name.strip()]


def check(
    tables: Sequence[Path | None],
    report: Path | None,
    inputs: Sequence[Path | None],
    others: Sequence[Path | None] = (),
    ledger: Path | None = None,
) -> None:
    """Refuse outputs that could not be written, before any work is done or anything is spent."""
    from tabtrust.files import check_outputs, paths_among
    from tabtrust.io.writing import check_format
    from tabtrust.privacy.ledger import spare_ledgers
    from tabtrust.report.result import check_report_name

    check_outputs([*tables, report, *others, ledger], paths_among(*inputs))
    spare_ledgers([*tables, report, *others])
    for path in filter(None, tables):
        check_format(path)
    check_report_name(report)
