"""`tabtrust demo`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

import tabtrust
from tabtrust.cli import display
from tabtrust.errors import InputError
from tabtrust.report.content import Finding, Table

_GLIMPSE = ["age", "education", "occupation", "sex", "hours-per-week", "income"]


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")
    ] = Path("tabtrust-demo"),
) -> None:
    """Synthesise the Adult census table, and see how close the result is."""
    from tabtrust.datasets import CREDIT
    from tabtrust.evaluation.closeness import compare
    from tabtrust.files import write_together

    real, synthetic, model, page = (
        output / name for name in ("adult.csv", "synthetic.csv", "adult.model", "receipt.html")
    )
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{output} cannot be made a folder ({error.strerror}). Choose another with -o."
        ) from None
    write_together({real: tabtrust.adult().write_csv})
    display.show_parts(
        [
            Finding(f"The real table: {CREDIT}."),
            Finding(f"$ tabtrust synth {real} --epsilon 1 -o {synthetic}"),
        ]
    )
    with display.progress() as progress:
        start = time.perf_counter()
        release = tabtrust.synth(real, epsilon=1, progress=progress)
        release.write(synthetic, model=model, report=page)
        seconds = time.perf_counter() - start
        progress("Comparing with the real rows", 1)
        closeness = compare(real, synthetic)
        glimpse = next(release.batches(as_text=True)).select(_GLIMPSE).head(5).fill_null("")
    print()
    display.show_parts(
        [
            *release.report().summary,
            Finding(f"That took {seconds:.1f} s. A glimpse of the synthetic rows:"),
            Table(glimpse.columns, glimpse.rows()),
            *closeness,
            Finding(
                f"Open {page} for the receipt. For more rows: tabtrust sample {model} -o more.csv"
            ),
        ]
    )
