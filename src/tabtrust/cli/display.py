"""Summaries on standard output, progress on standard error."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import typer

from tabtrust.report.content import Finding, Table
from tabtrust.report.result import Result
from tabtrust.report.words import listed

_COMPILING = "Compiling the fast loops. This takes some seconds, on the first run only."


def show(
    result: Result, as_json: bool, written: Sequence[Path | None] = (), advice: str = ""
) -> None:
    """Print a result's summary, the files that were written and any `advice`; or its JSON."""
    if as_json:
        typer.echo(json.dumps(result.to_dict(), indent=2))
        return
    paths = [str(path) for path in written if path is not None]
    endings = [f"Wrote {listed(paths)}." if paths else "", advice]
    show_parts([*result.report().brief(), *(Finding(text) for text in endings if text)])


def show_parts(parts: Sequence[Finding | Table]) -> None:
    """Print findings and tables, wrapped to the terminal. In a pipe a finding is one line."""
    from tabtrust.report.render import blocks_of

    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else sys.maxsize
    blocks = [
        typer.style(block, fg="yellow") if isinstance(part, Finding) and part.warning else block
        for part, block in zip(parts, blocks_of(parts, width), strict=True)
    ]
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo("\n\n".join(blocks).encode(encoding, "backslashreplace").decode(encoding))


@cache
def _announce_compiling() -> None:
    print(_COMPILING, file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A bar, if standard error is a terminal. Compiling is announced in any case."""
    from tabtrust.kernels import on_compile

    with ExitStack() as stack:
        stack.enter_context(on_compile(_announce_compiling))
        if not sys.stderr.isatty():
            yield lambda stage, done: None
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}"
        bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
        task = bar.add_task("Starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
