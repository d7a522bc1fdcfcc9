"""Quoting an attached report on the front page."""

from collections.abc import Mapping
from dataclasses import dataclass

from tabtrust.report.content import Attachment, Finding, Link, Part

_MOST_QUOTED = 6


@dataclass(frozen=True)
class Excerpts:
    """The jobs' own sentences, so that the front page cannot disagree with the page behind it."""

    attached: Mapping[str, Attachment]

    def of(self, name: str, with_digest: bool = False, every_lead: bool = False) -> list[Part]:
        """A report's opening, its warnings and a link to it; nothing if its job was not run."""
        if name not in self.attached:
            return []
        report = self.attached[name].report
        opening, *others = (part for part in report.summary if isinstance(part, Finding))
        leading = next((each for each in others if each.lead), None)
        chosen = [
            each
            for each in others
            if each.warning or (each.lead and every_lead) or (each is leading and not opening.lead)
        ]
        parts: list[Part] = [opening, *chosen[:_MOST_QUOTED]]
        if (more := len(chosen) - _MOST_QUOTED) > 0:
            parts.append(Finding(f"The full report has {more} more."))
        return [*parts, *(report.digest if with_digest else ()), Link(name)]
