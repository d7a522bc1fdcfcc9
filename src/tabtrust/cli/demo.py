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
    """Synthesise the Adult census table, and judge the result."""
    from tabtrust.datasets import CREDIT
    from tabtrust.files import write_together

    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{output} cannot be made a folder ({error.strerror}). Choose another with -o."
        ) from None
    real, train, holdout, synthetic = (
        output / f"{name}.csv" for name in ("adult", "train", "holdout", "synthetic")
    )
    write_together({real: tabtrust.adult().write_csv})
    _say(Finding(f"The real table: {CREDIT}."))

    _say(Finding(f"$ tabtrust split {real} --train {train} --holdout {holdout}"))
    parts = tabtrust.split(real)
    parts.write(train, holdout)
    _say(parts.report().summary[0])

    _say(Finding(f"$ tabtrust synth {train} --epsilon 1 --target income -o {synthetic}"))
    with display.progress() as progress:
        start = time.perf_counter()
        release = tabtrust.synth(train, epsilon=1, target="income", progress=progress)
        release.write(synthetic, model=output / "adult.model", report=output / "receipt.html")
        seconds = time.perf_counter() - start
    glimpse = next(release.batches(as_text=True)).select(_GLIMPSE).head(5).fill_null("")
    _say(
        *release.report().summary,
        Finding(f"That took {seconds:.1f} s. A glimpse of the synthetic rows:"),
        Table(glimpse.columns, glimpse.rows()),
    )

    page = output / "report.html"
    _say(
        Finding(
            f"$ tabtrust evaluate {train} {synthetic} --holdout {holdout} --target income "
            f"--groups sex,race --report {page}"
        )
    )
    with display.progress() as progress:
        evaluation = tabtrust.evaluate(
            train,
            synthetic,
            holdout=holdout,
            target="income",
            groups=["sex", "race"],
            progress=progress,
        )
    evaluation.save(page)
    _say(*evaluation.report().brief())
    display.show_parts(
        [Finding(f"Open {page} for the report, and {output / 'receipt.html'} for the guarantee.")]
    )


def _say(*parts: Finding | Table) -> None:
    display.show_parts(parts)
    print()
