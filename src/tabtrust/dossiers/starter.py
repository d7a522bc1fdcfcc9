"""`dossier --init`: a commented project file to start from."""

import os
import textwrap
from importlib import resources
from pathlib import Path
from string import Template

from tabtrust import options
from tabtrust.dossiers.keys import as_toml
from tabtrust.dossiers.measures import OVERALL
from tabtrust.dossiers.project import JOB_SECTIONS, with_keys
from tabtrust.dossiers.purposes import TIERS, purposes
from tabtrust.dossiers.statements import STATEMENTS
from tabtrust.errors import InputError
from tabtrust.files import text_writer, write_together
from tabtrust.options import kinds, public
from tabtrust.report.words import printable


@public
def init_dossier(project: options.Project = "project.toml") -> Path:
    """Write a project file that explains each of its keys. It never replaces one.

    Example:
        >>> print(tabtrust.init_dossier("loans.toml"))
        loans.toml
    """
    path = Path(project)
    if path.suffix != ".toml":
        raise InputError(f"A project file is TOML, so end {path} in .toml.")
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and is left as it is. Give another name.")
    template = resources.files(__package__).joinpath("starter.toml").read_text("utf-8")
    thresholds = (
        f"{f'# {key} = {each.example:g}':<33} # {each.title}" for key, each in OVERALL.items()
    )
    text = Template(template).substitute(
        {name: _section(name) for name in JOB_SECTIONS},
        file=printable(path.name),
        purposes="\n".join(map(_purposes_of, dict.fromkeys(TIERS.values()))),
        thresholds="\n".join(thresholds),
        statements="\n".join(f'# {each.asks}\n{key} = ""' for key, each in STATEMENTS.items()),
    )
    write_together({path: text_writer(text)})
    return path


def _section(name: str) -> str:
    """A job's keys, commented out. Those for reading a file are mentioned once, under [data]."""
    lines = [f"# [{name}]"]
    for key, each in JOB_SECTIONS[name].parameters.items():
        option = each.option
        if option.part_of != "Layout":
            value = False if option.kind is kinds.SWITCH else option.example or each.default
            line = f"# {key} = {as_toml('' if value in (None, ...) else value)}"
            lines += textwrap.wrap(
                with_keys(option.help, name).replace(f"[{name}] ", ""),
                100,
                initial_indent=f"{line:<33} # ",
                subsequent_indent=f"{'':<33} # ",
            )
    return "\n".join(lines)


def _purposes_of(tier: str) -> str:
    names = [name for name, each in purposes().items() if TIERS[each.kind] == tier]
    return textwrap.fill(
        f"{tier}: {', '.join(names)}",
        100,
        initial_indent="#   ",
        subsequent_indent="#     ",
        break_on_hyphens=False,
    )
