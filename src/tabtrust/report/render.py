"""Drawing a report as plain text or as HTML that needs no network and no script."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

from tabtrust.report.charts import Chart
from tabtrust.report.content import Attachment, Finding, Part, Report, Statement, Table, Topic
from tabtrust.report.words import printable

if TYPE_CHECKING:
    import jinja2

FRONT_PAGE, WHOLE = "index.html", "all.html"
_WIDTH = 96
"""Characters on a line of a text report."""


def as_text(report: Report) -> str:
    """The report for a text file, without the sections that only have charts to show."""
    blocks = [_underlined(report.title, "="), *blocks_of(report.summary, _WIDTH)]
    for section in report.sections:
        charted = any(isinstance(part, Chart) for part in section.parts)
        if not charted or any(isinstance(part, Table | Topic) for part in section.parts):
            blocks += [_underlined(section.heading, "-"), *blocks_of(section.parts, _WIDTH)]
    return "\n".join(
        ["\n\n".join(blocks) + "\n", *(as_text(each.report) for each in report.attachments)]
    )


def blocks_of(parts: Sequence[Part], width: int) -> Iterator[str]:
    """Each finding and table as lines of text."""
    for part in parts:
        if isinstance(part, Statement):
            lead = f"{part.lead} ({'missing' if part.missing else 'as stated'}):"
            part = Finding(" ".join(part.text.split()), part.missing, lead)
        if isinstance(part, Topic):
            yield _underlined(part.heading, ".")
        elif isinstance(part, Table):
            yield "\n".join(_table_lines(part))
        elif isinstance(part, Finding):
            first, later = ("! ", "  ") if part.warning else ("", "")
            yield textwrap.fill(
                printable(str(part)),
                width,
                initial_indent=first,
                subsequent_indent=later,
                break_long_words=False,
                break_on_hyphens=False,
            )


def as_html(report: Report, whole_page: bool = True) -> str:
    """The report for a browser or, if not a `whole_page`, for a notebook cell."""
    sheets = _sheets(report)
    return _template().render(sheets=sheets, shown=sheets, apart=False, whole_page=whole_page)


def as_linked_pages(report: Report) -> dict[str, str]:
    """By file name: a page for the report, one for each attachment, and the whole for printing."""
    sheets = _sheets(report)
    pages = {
        f"{each.name}.html": _template().render(
            sheets=sheets, shown=[each], apart=True, whole_page=True, whole=WHOLE
        )
        for each in sheets
    }
    return pages | {WHOLE: as_html(report)}


def _sheets(report: Report) -> list[Attachment]:
    return [Attachment(FRONT_PAGE.removesuffix(".html"), "Overview", report), *report.attachments]


@cache
def _template() -> "jinja2.Template":
    import jinja2

    from tabtrust.report.svg import as_svg, is_narrow

    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(printable=printable, svg=as_svg)
    environment.tests.update(
        finding=lambda part: isinstance(part, Finding),
        table=lambda part: isinstance(part, Table),
        statement=lambda part: isinstance(part, Statement),
        topic=lambda part: isinstance(part, Topic),
        narrow=is_narrow,
    )
    return environment.from_string(source)


def _underlined(heading: str, rule: str) -> str:
    return f"{printable(heading)}\n{rule * len(heading)}"


def _table_lines(table: Table) -> Iterator[str]:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        cells = (
            cell.rjust(width) if position in table.numeric else cell.ljust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield ("  " + "  ".join(cells)).rstrip()
