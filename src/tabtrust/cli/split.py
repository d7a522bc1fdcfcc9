"""`tabtrust split`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import tabtrust
from tabtrust.cli import display, options


def split(
    data: options.Data,
    train: Annotated[Path, Option(metavar="OUT", help="The rows to make the release from.")],
    holdout: Annotated[Path, Option(metavar="OUT", help="The rows to set aside.")],
    share: Annotated[
        float, Option(metavar="P", help="Each person's chance of being set aside.")
    ] = 0.2,
    person: options.Person = None,
    row_is_person: Annotated[
        bool, Option("--row-is-person", help="Each row is another person, even if an id repeats.")
    ] = False,
    seed: Annotated[
        int | None, Option(metavar="N", help="Makes the split repeatable. Keep it secret.")
    ] = None,
    layout: options.Layout = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Set a holdout aside before synthesis, so that risk can be measured after it."""
    options.check(tables=[train, holdout], report=report, inputs=[data])
    parts = tabtrust.split(
        data, share=share, person=person, row_is_person=row_is_person, seed=seed, layout=layout
    )
    parts.write(train, holdout, report=report)
    display.show(parts, as_json, [train, holdout, report])
