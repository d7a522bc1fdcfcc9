"""Drawing a report as plain text or as one HTML file that needs no network and no script."""

import textwrap
from collections.abc import Iterator, Sequence
from importlib import resources

from tabtrust.report.content import Finding, Report, Table, printable

_WIDTH = 96


def as_text(report: Report) -> str:
    """The report for a text file."""
    blocks = [_underlined(report.title, "="), *blocks_of(report.summary, _WIDTH)]
    for section in report.sections:
        blocks += [_underlined(section.heading, "-"), *blocks_of(section.parts, _WIDTH)]
    return "\n\n".join(blocks) + "\n"


def blocks_of(parts: Sequence[Finding | Table], width: int) -> Iterator[str]:
    """Each part as lines of text."""
    for part in parts:
        if isinstance(part, Table):
            yield "\n".join(_table_lines(part))
        else:
            first, later = ("! ", "  ") if part.warning else ("", "")
            yield textwrap.fill(
                printable(part.text),
                width,
                initial_indent=first,
                subsequent_indent=later,
                break_long_words=False,
                break_on_hyphens=False,
            )


def as_html(report: Report, whole_page: bool = True) -> str:
    """The report for a browser or, if not a `whole_page`, for a notebook cell."""
    import jinja2

    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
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
