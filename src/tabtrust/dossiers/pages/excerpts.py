"""Quoting an attached report on the front page."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tabtrust.dossiers.project import with_keys
from tabtrust.report.charts import Chart
from tabtrust.report.content import Attachment, Finding, Part, Table

_MOST_CHARTS = 2
"""Of each job, on the front page. Set by hand."""
_SECTIONS = {
    "release": "evaluate",
    "repair": "calibrate",
    "reasons": "explain",
    "minimisation": "minimize",
}


@dataclass(frozen=True)
class Excerpts:
    """The jobs' own words, so that the front page cannot disagree with the page behind it.

    Of a job that was not run there are none.
    """

    attached: Mapping[str, Attachment]

    def findings(self, name: str, leads: int, opening: bool = True) -> list[Part]:
        """Every warning of the summary, its tables, and so many other findings with a lead."""
        summary = self.attached[name].report.summary if name in self.attached else ()
        calm = [
            each for each in summary if isinstance(each, Finding) and each.lead and not each.warning
        ]
        return [
            _quoted(each, name)
            for at, each in enumerate(summary)
            if isinstance(each, Table)
            or each.warning
            or each in calm[:leads]
            or (opening and not at)
        ]

    def digest(self, name: str) -> list[Part]:
        """Its main tables."""
        return [_quoted(each, name) for each in self.attached[name].report.digest]

    def charts(self, name: str) -> list[Part]:
        """Its first charts, with the note that says how to read them."""
        for section in self.attached[name].report.sections:
            if charts := [each for each in section.parts if isinstance(each, Chart)]:
                notes = (each for each in section.parts if isinstance(each, Finding))
                return [*notes, *charts[:_MOST_CHARTS]]
        return []


def _quoted(part: Finding | Table, job: str) -> Part:
    """A dossier has keys where a command has options, and its JSON hides what its pages do."""
    if isinstance(part, Table):
        return part
    text = re.sub(r" ?[^.]*(?:The JSON has|--json)[^.]*\.", "", part.text)
    return replace(part, text=with_keys(text, _SECTIONS.get(job)))
