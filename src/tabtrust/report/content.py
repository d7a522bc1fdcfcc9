"""What a result has to say, apart from how it is drawn."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from tabtrust.errors import InputError
from tabtrust.files import FilePath, Writer, check_outputs, text_writer, write_together
from tabtrust.report.charts import Chart

SMALLEST_CELL = 11
"""By default, nothing that is read from real rows is shown for fewer people than this."""

Progress = Callable[[str, float], None]
"""Is told the stage and the share done. In a private job, neither is private."""


def silent(stage: str, done: float) -> None:
    """Progress that nobody watches."""


@dataclass(frozen=True)
class Finding:
    """A few plain sentences, after a `lead` that stands out. A `warning` asks for action."""

    text: str
    warning: bool = False
    lead: str = ""

    def __str__(self) -> str:
        return f"{self.lead} {self.text}".strip()


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. The columns in `numeric` are aligned to the right.

    A page tints the `marked` rows, whose own words must say why.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    marked: Sequence[int] = ()

    @classmethod
    def of_columns(
        cls,
        header: Sequence[str],
        names: Sequence[Sequence[str]],
        figures: Mapping[str, Sequence[str]],
    ) -> "Table":
        """Rows of `names` under a `header`, beside those columns of `figures` that hold any."""
        filled = {title: cells for title, cells in figures.items() if any(cells)}
        rows = [[*own, *cells] for own, *cells in zip(names, *filled.values(), strict=True)]
        return cls([*header, *filled], rows, range(len(header), len(header) + len(filled)))


@dataclass(frozen=True)
class Statement:
    """A person's own words, set apart from what was computed. If `missing`, what they must say."""

    lead: str
    text: str
    missing: bool = False


@dataclass(frozen=True)
class Topic:
    """A heading within a section, with a link to the `attachment` of that name."""

    heading: str
    attachment: str | None = None


Part = Finding | Table | Chart | Statement | Topic


@dataclass(frozen=True)
class Section:
    """A heading over findings, tables and charts. Only a page shows the charts."""

    heading: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Attachment:
    """A report that belongs to another. `name` is that of its page, and `label` that of a link."""

    name: str
    label: str
    report: "Report"


@dataclass(frozen=True)
class Report:
    """A file has the `summary`, the `sections` and then any `attachments`.

    A terminal has the summary and the `digest`: those of the sections' tables that matter most.
    """

    title: str
    summary: Sequence[Finding | Table]
    sections: Sequence[Section] = ()
    subtitle: str = ""
    digest: Sequence[Finding | Table] = ()
    attachments: Sequence[Attachment] = ()

    def brief(self) -> list[Finding | Table]:
        """What a terminal shows."""
        return [*self.summary, *self.digest]

    def warnings(self) -> list[str]:
        """The warnings of the summary."""
        return [str(part) for part in self.summary if isinstance(part, Finding) and part.warning]


def check_report_name(path: FilePath | None) -> None:
    """Refuse a name that promises another format."""
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm", ".txt"):
        raise InputError(
            f"A report is a web page, so end {path} in .html. A browser prints it to PDF."
        )


class Result(ABC):
    """What every job returns. No output may replace a `protected` file."""

    protected: tuple[Path, ...] = ()

    @abstractmethod
    def report(self) -> Report:
        """The findings and tables."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `--json` prints it."""

    def save(self, path: FilePath) -> None:
        """Write the report: a self-contained page, or plain text if `path` ends in .txt."""
        self.write_with({}, path)

    def write_with(self, writers: Mapping[Path, Writer], report: FilePath | None) -> None:
        """Write some files and perhaps the report. All appear, or none does."""
        check_outputs([*writers, report], self.protected)
        page = {} if report is None else {Path(report): self.report_writer(report)}
        write_together({**writers, **page})

    def report_writer(self, path: FilePath) -> Writer:
        """What `save` writes with."""
        from tabtrust.report.render import as_html, as_text

        check_report_name(path)
        render = as_text if Path(path).suffix == ".txt" else as_html
        # A table that is written first may gather the figures on its way.
        return lambda draft: text_writer(render(self.report()))(draft)

    @classmethod
    def plain(cls, value: Any) -> Any:
        """Records as dicts, tuples as lists, and None for a number that JSON cannot hold."""
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, Mapping):
            return {key: cls.plain(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [cls.plain(each) for each in value]
        value = value.item() if hasattr(value, "item") else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    def __repr__(self) -> str:
        from tabtrust.report.render import as_text

        report = self.report()
        return as_text(Report(report.title, report.brief()))

    def _repr_html_(self) -> str:
        from tabtrust.report.render import as_html

        return as_html(self.report(), whole_page=False)
