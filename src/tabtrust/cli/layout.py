"""The options that say how to read a file, which every command that reads one shares."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

import tabtrust
from tabtrust.cli import options


def _layout(
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet, by name or number.")
    ] = None,
    header_row: Annotated[
        int | None, Option(metavar="LINE", help="The line or row that names the columns.")
    ] = None,
    header_lines: Annotated[
        int | None, Option(metavar="N", help="Join the names from so many header rows.")
    ] = None,
    no_header: Annotated[bool, Option("--no-header", help="No line names the columns.")] = False,
    skip_lines: Annotated[
        int | None, Option(metavar="N", help="With --no-header: the lines above the first row.")
    ] = None,
    number_names: Annotated[
        bool, Option("--number-names", help="Add its position to a repeated or empty name.")
    ] = False,
    footer_rows: Annotated[
        int | None, Option(metavar="N", help="Leave out the last rows: totals or notes.")
    ] = None,
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help="What separates cells, if no header line shows it.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The text file's encoding.")] = "utf-8",
    released_encoding: Annotated[
        str, Option(metavar="NAME", help="The released table's encoding.")
    ] = "utf-8",
    keys: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns of a JSON Lines file.")
    ] = None,
    dates: Annotated[
        str | None, Option(metavar="day-first|month-first", help="How to read 01/02/2024.")
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar="point|comma", help="How to read 1.234 and 1,234.")
    ] = None,
) -> "tabtrust.Layout":
    keys = options.names(keys)
    return tabtrust.Layout(**locals())


def with_layout(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with these options in place of its `layout` parameter, if it has one."""
    own, shared = (dict(inspect.signature(each).parameters) for each in (command, _layout))
    if "layout" not in own:
        return command
    if "real" not in own:
        del shared["released_encoding"]

    @wraps(command)
    def expanded(**given: Any) -> None:
        command(layout=_layout(**{name: given.pop(name) for name in shared}), **given)

    parameters = [
        each for name in own for each in (shared.values() if name == "layout" else [own[name]])
    ]
    vars(expanded)["__signature__"] = inspect.Signature(parameters)
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded
