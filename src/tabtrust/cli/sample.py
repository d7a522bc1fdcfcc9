"""`tabtrust sample`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tabtrust
from tabtrust.cli import display, options
from tabtrust.errors import InputError


def sample(
    model: options.Model,
    output: Annotated[Path, options.TABLE_OUT],
    rows: options.Rows = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The same seed gives the same rows.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="COL=VALUE",
            help="Only rows with this value; also COL>=VALUE and COL<=VALUE. Repeat it to allow "
            "more values or to limit more columns.",
        ),
    ] = None,
    spark: options.Spark = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Draw more rows from a saved model, at no cost in privacy."""
    from tabtrust.privacy.receipt import receipt_path

    with display.progress() as progress:
        progress("Drawing rows", 0)
        release = tabtrust.sample(
            model, rows=rows, seed=seed, where=_conditions(where or []), spark=spark
        )
        release.write(output, report=report, progress=progress)
    display.show(release, as_json, [output, receipt_path(output), report])


def _conditions(clauses: list[str]) -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    bounds: dict[str, dict[str, str]] = {}
    for clause in clauses:
        # The first = or == ends the name, so income=<=50K asks for the value <=50K.
        name, equals, value = clause.partition("=")
        if not equals or name.endswith("!"):
            raise InputError(
                f"--where {clause!r} is not understood. Write COL=VALUE, COL>=VALUE or COL<=VALUE."
            )
        if name.endswith((">", "<")):
            bounds.setdefault(name[:-1].strip(), {})[
                "minimum" if name[-1] == ">" else "maximum"
            ] = value
        else:
            values.setdefault(name.strip(), []).append(value.removeprefix("=").strip())
    for name in values.keys() & bounds.keys():
        raise InputError(f"--where gives {name!r} both values and bounds. Give one or the other.")
    return {**values, **bounds}
