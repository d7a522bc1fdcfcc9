"""The `tabtrust` command."""

import ctypes
import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from tabtrust import __version__
from tabtrust.cli import streams
from tabtrust.cli.commands import COMMANDS
from tabtrust.errors import TabtrustError, without_passwords
from tabtrust.report.words import printable

_BAD_INPUT, _FAILED, _INTERRUPTED, _BROKEN_PIPE = 2, 3, 130, 141
"""Exit codes. 1 is kept for a missed threshold; the last two are a shell's for those signals."""


class _Listed(TyperCommand):
    """A command in the list. Its options are only looked up once it is chosen."""

    def make_context(
        self, info_name: Any, args: list[str], parent: Any = None, **extra: Any
    ) -> Any:
        return COMMANDS[str(self.name)].parser().make_context(info_name, args, parent, **extra)


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for name, command in COMMANDS.items():
    app.command(name, cls=_Listed, help=command.body.__doc__)(lambda: None)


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
    """Run a command and return its exit code. A failure of any kind gives one line."""
    try:
        return int(app(arguments, prog_name="tabtrust", standalone_mode=False) or 0)
    except streams.ReaderGoneError:
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except TabtrustError as error:
        return _fail(error.message, _BAD_INPUT)
    except typer.Abort as error:
        # No command prompts, so this is only what typer makes of an EOFError.
        return _fail(_unexpected(error.__cause__ or error), _FAILED)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "tabtrust")
        cause = error.format_message().rstrip(".")
        return _fail(
            f"{cause}{'.' * (not cause.endswith('?'))} See `{command} --help`.", _BAD_INPUT
        )
    except BaseException as error:  # A panic in polars is no Exception.
        return _fail(_unexpected(error), _FAILED)


def _fail(message: str, code: int) -> int:
    typer.echo(f"Error: {printable(without_passwords(message))}", err=True)
    return code


def _unexpected(error: BaseException) -> str:
    """The text of an exception may quote a cell, so it is shown only on request."""
    if os.environ.get("TABTRUST_TRACEBACK"):
        traceback.print_exception(error)
    if isinstance(error, MemoryError):
        return "There was not enough memory. Free some, or use fewer rows or columns."
    if isinstance(error, ImportError):
        cause = str(error).strip().rpartition("\n")[2]
        return f"A library could not be loaded ({cause}). Check the installation and the memory."
    package, place = Path(__file__).parents[1], ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if (file := Path(frame.f_code.co_filename)).is_relative_to(package):
            place = f" at {file.relative_to(package).as_posix()}:{line}"
    reason = f": {error.strerror}" if isinstance(error, OSError) and error.strerror else ""
    return (
        f"tabtrust {__version__} failed unexpectedly ({type(error).__name__}{place}{reason}). "
        "Please report this. TABTRUST_TRACEBACK=1 shows the details, which may quote your data."
    )


@contextmanager
def _aborting_on_native_exit() -> Iterator[None]:
    """Short of memory, OpenBLAS and OpenMP call C's exit(1), which Python cannot catch.

    An exit handler turns that into SIGABRT. It cannot be removed, so the signal is ignored after.
    """
    if sys.platform != "linux":
        yield
        return
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["raise"], ctypes.c_void_p(signal.SIGABRT), None)
    try:
        yield
    finally:
        signal.signal(signal.SIGABRT, signal.SIG_IGN)


def main() -> NoReturn:
    """The entry point, which tunes the process for one short run."""
    # The imports make a million objects and no garbage; tracing them is a fifth of a small job.
    gc.set_threshold(500_000)
    # No kernel uses BLAS threads, and starting them takes time from the ones that do the work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        streams.guard()
        with _aborting_on_native_exit():
            code = run(sys.argv[1:])
    except streams.OutputError as error:
        code = _fail(error.message, _BAD_INPUT)
    gc.freeze()
    sys.exit(code)
