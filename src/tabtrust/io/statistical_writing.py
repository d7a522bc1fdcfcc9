"""Writing a table for SPSS or Stata, which allow only some names."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.io.stored_types import Capacity, storable

_STATA = Capacity("a Stata file", rows=2**31 - 1, first_day=datetime.date(100, 1, 1))
_SPSS = replace(_STATA, name="an SPSS file", first_day=datetime.date(1582, 10, 15), size=2**15 - 1)
WRITTEN_SUFFIXES = (".sav", ".zsav", ".dta")

_FILE_LABEL = "Written by tabtrust"
_LONGEST_NAME, _LONGEST_LABEL = 32, 250
"""In bytes: Stata's limit on a name, and within SPSS's on a label."""
_RESERVED = re.compile(
    r"(?i:all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with)"
    r"|byte|double|float|if|in|int|long|strL|str[0-9]*|using"
)


def write_statistical(draft: Path, batches: Iterator[pl.DataFrame], path: Path) -> None:
    """Fill the `draft` of `path`. A name that has to change is kept as its variable's label."""
    import pyreadstat

    suffix = path.suffix.lower()
    frame = storable(batches, path, _STATA if suffix == ".dta" else _SPSS)
    columns = dict(zip(_variables(frame.columns), frame, strict=True))
    table = pl.DataFrame(
        {
            name: cells.fill_null("") if cells.dtype == pl.String else cells
            for name, cells in columns.items()
        }
    )
    about: dict[str, Any] = {
        "file_label": _FILE_LABEL,
        "column_labels": {
            name: _cut(cells.name, _LONGEST_LABEL)
            for name, cells in columns.items()
            if name != cells.name
        },
        "variable_value_labels": {
            name: {0: "false", 1: "true"}
            for name, cells in columns.items()
            if cells.dtype == pl.Boolean
        },
    }
    try:
        if suffix == ".dta":
            pyreadstat.write_dta(table, draft, **about)
        else:
            pyreadstat.write_sav(table, draft, compress=suffix == ".zsav", **about)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(str(error)) from None


def original_names(about: Any) -> tuple[str, ...]:
    """The names in pyreadstat's metadata, as they were before `write_statistical` changed any."""
    names = [str(name) for name in about.column_names]
    if about.file_label == _FILE_LABEL:
        labels = [label or name for name, label in zip(names, about.column_labels, strict=True)]
        if len(set(labels)) == len(labels) and _variables(labels) == names:
            return tuple(labels)
    return tuple(names)


def _variables(names: Sequence[str]) -> list[str]:
    """Names that both programs allow. SPSS ignores their case."""
    found: dict[str, str] = {}
    for name in names:
        stem = re.sub("[^A-Za-z0-9_]+", "_", name).strip("_")
        stem = stem if stem[:1].isalpha() and not _RESERVED.fullmatch(stem) else f"v_{stem}"
        variable, number = stem[:_LONGEST_NAME].rstrip("_"), 1
        while variable.lower() in found:
            number += 1
            variable = f"{stem[: _LONGEST_NAME - 5]}_{number}"
        found[variable.lower()] = variable
    return list(found.values())


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
