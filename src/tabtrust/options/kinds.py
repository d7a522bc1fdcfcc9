"""The kinds of value that options take, and how the command line's text becomes each."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabtrust.errors import InputError


class CellText(str):
    """A value of a table's column, which a project file may give as text, a number or a date."""


@dataclass(frozen=True)
class Kind:
    """`type` is that of a project file's key, and `metavar` stands for the value in a help text.

    With a `parse`, the flag may be repeated, and the value is what that makes of all its texts. It
    raises a ValueError if they are not of the `metavar`'s form. A kind of file that a command
    `writes` is checked before any work is done.
    """

    type: Any
    metavar: str
    parse: Callable[[list[str]], Any] | None = None
    writes: bool = False


def _names(texts: list[str]) -> list[str]:
    """Parted by commas. A name that holds a comma goes in double quotes."""
    records = csv.reader([each.replace("\n", " ") for each in texts], skipinitialspace=True)
    return [name.strip() for record in records for name in record if name.strip()]


def _name_sets(texts: list[str]) -> list[list[str]]:
    return [_names([each]) for each in texts]


def _pairs(texts: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in (each.rsplit("=", 1) for each in texts):
        if found.setdefault(key, value) != value:
            raise InputError(f"is given twice for {key!r}. Keep one of them.")
    return found


def _cuts(texts: list[str]) -> dict[str, list[str]]:
    return {name: values.split(",") for name, values in _pairs(texts).items()}


def _costs(texts: list[str]) -> dict[str, float]:
    return {name: float(cost) for name, cost in _pairs(texts).items()}


def _conditions(texts: list[str]) -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    bounds: dict[str, dict[str, str]] = {}
    for clause in texts:
        # The first = or == ends the name, so income=<=50K asks for the value <=50K.
        name, equals, value = clause.partition("=")
        if not equals or name.endswith("!"):
            raise InputError(
                f"{clause!r} is not understood. Write COL=VALUE, COL>=VALUE or COL<=VALUE."
            )
        if name.endswith((">", "<")):
            end = "minimum" if name[-1] == ">" else "maximum"
            bounds.setdefault(name[:-1].strip(), {})[end] = value
        else:
            values.setdefault(name.strip(), []).append(value.removeprefix("=").strip())
    for name in values.keys() & bounds.keys():
        raise InputError(f"gives {name!r} both values and bounds. Give one or the other.")
    return {**values, **bounds}


SWITCH = Kind(bool, "")
WHOLE = Kind(int, "N")
NUMBER = Kind(float, "X")
TEXT = Kind(str, "TEXT")
COLUMN = Kind(str, "COL")
SHEET = Kind(str | int, "NAME")
ENDS = Kind(dict[str, str] | str, "high|low")
COLUMNS = Kind(tuple[str, ...], "A,B", _names)
COLUMN_SETS = Kind(tuple[tuple[str, ...], ...], "A,B", _name_sets)
VALUES = Kind(tuple[CellText, ...], "VALUE", list)
FORMULAS = Kind(tuple[str, ...], "FORMULA", list)
GROUP_VALUES = Kind(dict[str, CellText], "[COL=]VALUE", list)
SPELLINGS = Kind(dict[str, str], "SPELLING=CATEGORY", _pairs)
CUTS = Kind(dict[str, tuple[CellText, ...]], "COL=40,60", _cuts)
COSTS = Kind(dict[str, float], "COL=N", _costs)
CONDITIONS = Kind(dict[str, tuple[CellText, ...]], "COL=VALUE", _conditions)

FILE = Kind(Path, "FILE")
FOLDER = Kind(Path, "DIR")
NEW_FILE = Kind(Path, "FILE", writes=True)
NEW_TABLE = Kind(Path, "OUT", writes=True)
NEW_MODEL = Kind(Path, "MODEL", writes=True)
