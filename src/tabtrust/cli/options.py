"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV or Parquet file.")]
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
HeaderRow = Annotated[
    int | None, Option(metavar="LINE", help="The line of a text file that names the columns.")
]
NoHeader = Annotated[bool, Option("--no-header", help="The text file has no line of names.")]
Delimiter = Annotated[
    str | None, Option(metavar="CHAR", help="What separates cells, if no header line shows it.")
]
Encoding = Annotated[str, Option(metavar="NAME", help="The text file's encoding.")]
TABLE_OUT = Option(
    "--output", "-o", metavar="OUT", help="The table to write: .csv, .tsv or .parquet."
)
