"""The files of SPSS, Stata and SAS. A labelled value is read as its label."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.errors import InputError
from tabtrust.io.damage import explaining_damage
from tabtrust.io.layout import Layout
from tabtrust.io.source import Source, batch_rows
from tabtrust.io.statistical_writing import original_names
from tabtrust.parsing.notation import SECONDS_A_DAY
from tabtrust.parsing.rows import Rows, as_text, spell


@dataclass(frozen=True)
class _Program:
    """Dates and moments are numbers since the `epoch`, which only a display format tells apart."""

    name: str
    epoch: date
    date_formats: str
    dates_a_day: int
    moment_formats: str
    moments_a_day: int


_SPSS = _Program(
    "an SPSS file",
    date(1582, 10, 14),
    r"[AEJS]?DATE\d|[QM]O?YR|WKYR",
    SECONDS_A_DAY,
    "DATETIME|YMDHMS",
    SECONDS_A_DAY,
)
_STATA = _Program("a Stata file", date(1960, 1, 1), "%-?t?d", 1, "%-?t[cC]", 1000 * SECONDS_A_DAY)
_SAS = _Program(
    "a SAS file",
    date(1960, 1, 1),
    r"(?:DATE|DDMMYY|MMDDYY|YYMMDD|MONYY|WEEKDAT|WORDDAT|JULIAN|NLDATE|(?:[BE]|IS)8601DA)[A-Z]?[\d.]*$",
    1,
    "DATETIME|DATEAMPM|DTDATE|MDYAMPM|NLDATM|(?:[BE]|IS)8601D[NTZ]",
    SECONDS_A_DAY,
)
_READERS = {
    ".sav": (_SPSS, "read_sav"),
    ".zsav": (_SPSS, "read_sav"),
    ".dta": (_STATA, "read_dta"),
    ".sas7bdat": (_SAS, "read_sas7bdat"),
    ".xpt": (_SAS, "read_xport"),
}
STATISTICAL_SUFFIXES = tuple(_READERS)
_CARD_BYTES = 80
"""The length of a record in SAS's transport format."""
_TYPES = {"string": pl.String, "float": pl.Float32, "double": pl.Float64}


def open_statistical(path: Path, layout: Layout) -> Source:
    """What the file itself declares to be missing is missing."""
    import pyreadstat

    program, function = _READERS[path.suffix.lower()]
    signs = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, LookupError
    advice = "Export it again, or give --encoding if it is wrong about its own."

    def read(**options: Any) -> Any:
        with explaining_damage(path, program.name, signs, advice), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return getattr(pyreadstat, function)(
                path,
                encoding=None if layout.encoding == Layout.encoding else layout.encoding,
                output_format="dict",
                # Or one date outside Python's calendar would stop the reading.
                disable_datetime_conversion=True,
                **options,
            )

    # A transport file does not say how many rows it has, but is made of whole cards.
    if function == "read_xport" and path.stat().st_size % _CARD_BYTES:
        raise InputError(f"{path} is cut short, or is damaged. Copy or export it again.")
    about = read(metadataonly=True)[1]
    names = original_names(about)

    def batches() -> Iterator[Rows]:
        step = batch_rows(len(names))
        for start in count(0, step):
            columns = read(row_offset=start, row_limit=step)[0]
            with explaining_damage(path, program.name, (*signs, TypeError), advice):
                frame = pl.DataFrame(
                    {
                        name: _column(variable, columns.pop(variable), about, program)
                        for name, variable in zip(names, about.column_names, strict=True)
                    }
                )
            yield Rows(frame)
            if frame.height < step or start + step == about.number_rows:
                return

    return Source(names, batches)


def _column(name: str, values: list[Any], about: Any, program: _Program) -> pl.Series:
    dtype = _TYPES.get(about.readstat_variable_types[name], pl.Int64)
    cells = pl.Series(str(name), values, dtype, strict=False)
    typed = _typed(cells, about.original_variable_types.get(name) or "", program)
    if not (labels := about.variable_value_labels.get(name)):
        return typed
    # Programs make the list of labels from the rows, so no label may change how another is read.
    words = {spell(value): label for value, label in labels.items() if label.strip()}
    labelled = as_text(cells).replace_strict(words, default=None, return_dtype=pl.String)
    return labelled.fill_null(as_text(typed))


def _typed(cells: pl.Series, display: str, program: _Program) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.replace("", None)
    if re.match(program.moment_formats, display):
        return _moments(cells, program.epoch, program.moments_a_day)
    if re.match(program.date_formats, display):
        return _moments(cells, program.epoch, program.dates_a_day).dt.date()
    return cells


def _moments(cells: pl.Series, epoch: date, per_day: int) -> pl.Series:
    """Null outside the years 1 to 9999."""
    days = pl.first().cast(pl.Float64) / per_day
    in_calendar = days.is_between((date.min - epoch).days, (date.max - epoch).days + 1, "left")
    since_1970 = (days + (epoch - date(1970, 1, 1)).days) * 1000 * SECONDS_A_DAY
    moments = pl.when(in_calendar).then(since_1970).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    return cells.to_frame().select(moments.alias(cells.name)).to_series()
