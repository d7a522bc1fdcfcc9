"""What a result has to say, apart from how it is drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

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
