"""`tabtrust demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option, secho

from tabtrust.cli import display


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")
    ] = Path("tabtrust-demo"),
) -> None:
    """Go through every job on the Adult census table, and end with one page to open."""
    from tabtrust.demo.job import Story

    story = Story(output)
    display.show_parts(story.opening())
    for number, chapter in enumerate(chapters := story.chapters(), 1):
        secho(f"\n== {number} of {len(chapters)}. {chapter.title}\n", bold=True)
        secho("".join(f"$ tabtrust {each}\n" for each in chapter.commands), dim=True)
        with display.progress() as progress:
            told = chapter.run(progress)
        display.show_parts(told)
