"""What a result has to say, apart from how it is drawn."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabtrust.files import FilePath, Writer, check_outputs, text_writer, write_together


@dataclass(frozen=True)
class Finding:
    """A few plain sentences. A `warning` is something that the reader should act on."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. The columns in `numeric` are aligned to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()


@dataclass(frozen=True)
class Section:
    """A heading over findings and tables."""

    heading: str
    parts: Sequence[Finding | Table]


@dataclass(frozen=True)
class Report:
    """The `summary` is what a terminal shows; a file has the `sections` as well."""

    title: str
    summary: Sequence[Finding | Table]
    sections: Sequence[Section] = ()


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
        check_outputs([path], self.protected)
        write_together({Path(path): self.report_writer(path)})

    def report_writer(self, path: FilePath) -> Writer:
        """What `save` writes with."""
        from tabtrust.report.render import as_html, as_text

        return text_writer((as_text if Path(path).suffix == ".txt" else as_html)(self.report()))

    def __repr__(self) -> str:
        from tabtrust.report.render import as_text

        report = self.report()
        return as_text(Report(report.title, report.summary))

    def _repr_html_(self) -> str:
        from tabtrust.report.render import as_html

        return as_html(self.report(), whole_page=False)


def printable(text: str) -> str:
    """Spell out control characters, with which a name could drive a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else character
        for character in text
    )


def counted(number: float, noun: str) -> str:
    """For example "1 row" or "1,200 rows"."""
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def listed(items: Sequence[str], most: int = 6) -> str:
    """For example "a, b and c", or "a, b and 7 more"."""
    shown = (
        [*items] if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
