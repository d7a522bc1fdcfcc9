"""The `tabtrust` command."""

import gc
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from tabtrust import __version__
from tabtrust.cli import (
    apply,
    audit,
    calibrate,
    demo,
    dossier,
    evaluate,
    explain,
    export,
    forget,
    impact,
    marginals,
    minimize,
    risk,
    sample,
    schema,
    split,
    synth,
    train,
)
from tabtrust.cli.layout import with_layout
from tabtrust.errors import TabtrustError
from tabtrust.report.words import printable

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    *(demo.demo, schema.schema, split.split, synth.synth, sample.sample, marginals.marginals),
    *(evaluate.evaluate, risk.risk, impact.impact, audit.audit, calibrate.calibrate, apply.apply),
    *(
        minimize.minimize,
        train.train,
        forget.forget,
        export.fingerprint,
        export.export,
        explain.explain,
        dossier.dossier,
    ),
):
    app.command()(with_layout(command))


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Share a sensitive table safely, and find and repair the groups that a model treats wrongly.

    Start with `tabtrust demo`, then `tabtrust synth DATA --epsilon 1 -o OUT`.
    """
    if version or context.invoked_subcommand is None:
        typer.echo(f"tabtrust {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: list[str]) -> int:
    """Run a command and return its exit code. Bad input or usage gives one line and code 2."""
    try:
        return int(app(arguments, prog_name="tabtrust", standalone_mode=False) or 0)
    except TabtrustError as error:
        message = str(error)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "tabtrust")
        cause = error.format_message().rstrip(".")
        message = f"{cause}{'.' * (not cause.endswith('?'))} See `{command} --help`."
    except (typer.Abort, KeyboardInterrupt):
        return 130
    typer.echo(f"Error: {printable(message)}", err=True)
    return 2


def main() -> NoReturn:
    """The entry point, which tunes the process for one short run."""
    # The imports make a million objects and no garbage; tracing them is a fifth of a small job.
    gc.set_threshold(500_000)
    # No kernel uses BLAS threads, and starting them takes time from the ones that do the work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
