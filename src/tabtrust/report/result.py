"""The base of what every job returns: a report that can be shown or saved, and plain values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from tabtrust.errors import InputError
from tabtrust.files import FilePath, Writer, Writers, check_outputs, text_writer, write_together
from tabtrust.report.content import Report
from tabtrust.report.render import as_html, as_text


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

    def write_with(self, writers: Writers, report: FilePath | None) -> None:
        """Write some files and perhaps the report. All appear, or none does."""
        check_outputs([*writers, report], self.protected)
        page = {} if report is None else {Path(report): self.report_writer(report)}
        write_together({**writers, **page})

    def report_writer(self, path: FilePath) -> Writer:
        """What `save` writes with."""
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
        report = self.report()
        return as_text(Report(report.title, report.brief()))

    def _repr_html_(self) -> str:
        return as_html(self.report(), whole_page=False)
