"""A command's help: an example first, and then the options in groups."""

from collections.abc import Sequence
from typing import Any

from tabtrust.options.option import Heading, Parameter


def write_help(
    formatter: Any, name: str, example: str, about: str, parameters: Sequence[Parameter]
) -> None:
    """Write it with typer's `formatter`, which wraps it to the terminal."""
    positional = (each.option.flag for each in parameters if each.option.is_positional)
    formatter.write(f"Usage: {' '.join(['tabtrust', name, *positional])} [OPTIONS]\n\n")
    # On one line, so that it can be pasted.
    formatter.write(f"Example:\n  {f'tabtrust {name} {example}'.strip()}\n\n")
    formatter.write_text(about)
    for heading in Heading:
        members = [each for each in parameters if _heading(each) is heading]
        if members:
            with formatter.section(heading.value):
                members.sort(key=lambda each: each.default is not ... and not each.is_required)
                formatter.write_dl([(_flags(each), _help(each)) for each in members], col_max=26)


def _heading(parameter: Parameter) -> Heading:
    return Heading.ARGUMENTS if parameter.option.is_positional else parameter.option.under


def _flags(parameter: Parameter) -> str:
    option = parameter.option
    if option.is_positional:
        return option.flag
    return f"{', '.join(sorted([option.flag, *option.aliases], key=len))} {option.metavar}".strip()


def _help(parameter: Parameter) -> str:
    option, default = parameter.option, parameter.default
    if parameter.is_required:
        return option.help + " [required]" * (not option.is_positional)
    shown = not isinstance(default, bool) and default not in (None, ())
    return option.help + f" [default: {default}]" * shown
