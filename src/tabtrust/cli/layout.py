"""The options that say how to read a file, which every command that reads one shares."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

import tabtrust


def _layout(
    header_row: Annotated[
        int | None, Option(metavar="LINE", help="The line of a text file that names the columns.")
    ] = None,
    no_header: Annotated[
        bool, Option("--no-header", help="The text file has no line of names.")
    ] = False,
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help="What separates cells, if no header line shows it.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The text file's encoding.")] = "utf-8",
) -> "tabtrust.Layout":
    return tabtrust.Layout(**locals())


def with_layout(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with these options in place of its `layout` parameter, if it has one."""
    own, shared = (inspect.signature(each).parameters for each in (command, _layout))
    if "layout" not in own:
        return command

    @wraps(command)
    def expanded(**given: Any) -> None:
        command(layout=_layout(**{name: given.pop(name) for name in shared}), **given)

    parameters = [
        each for name in own for each in (shared.values() if name == "layout" else [own[name]])
    ]
    vars(expanded)["__signature__"] = inspect.Signature(parameters)
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded
