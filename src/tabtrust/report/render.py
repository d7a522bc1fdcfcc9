"""Drawing a report as plain text or as one HTML file that needs no network and no script."""

import textwrap
from collections.abc import Iterator, Sequence
from importlib import resources

from tabtrust.report.content import Finding, Part, Report, Table
from tabtrust.report.words import printable

_WIDTH = 96


def as_text(report: Report) -> str:
    """The report for a text file, without the sections that only have charts to show."""
    blocks = [_underlined(report.title, "="), *blocks_of(report.summary, _WIDTH)]
    for section in report.sections:
        if all(isinstance(part, Finding | Table) for part in section.parts) or any(
            isinstance(part, Table) for part in section.parts
        ):
            blocks += [_underlined(section.heading, "-"), *blocks_of(section.parts, _WIDTH)]
    return "\n\n".join(blocks) + "\n"


def blocks_of(parts: Sequence[Part], width: int) -> Iterator[str]:
    """Each finding and table as lines of text."""
    for part in parts:
        if isinstance(part, Table):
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
    import jinja2

    from tabtrust.report.svg import as_svg, is_narrow

    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(printable=printable, svg=as_svg)
    environment.tests.update(
        finding=lambda part: isinstance(part, Finding),
        table=lambda part: isinstance(part, Table),
        narrow=is_narrow,
    )
    return environment.from_string(source).render(report=report, whole_page=whole_page)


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
