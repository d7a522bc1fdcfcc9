"""`tabtrust marginals`"""

from pathlib import Path
from typing import Annotated

import tabtrust
from tabtrust.cli import display, options


def marginals(
    model: options.Model,
    output: Annotated[Path, options.TABLE_OUT],
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Write a saved model's noisy counts, with their standard errors."""
    from tabtrust.privacy.receipt import receipt_path

    tables = tabtrust.marginals(model)
    tables.write(output, report=report)
    display.show(tables, as_json, [output, receipt_path(output), report])
