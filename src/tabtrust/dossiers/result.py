"""What `dossier` returns."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tabtrust.dossiers.evidence import Evidence
from tabtrust.dossiers.pages.overview import overview
from tabtrust.report.content import Report
from tabtrust.report.render import FRONT_PAGE
from tabtrust.report.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Dossier(Evidence, Result):
    """The evidence on a system, and the `folder` that its pages were written to."""

    folder: Path
    protected: tuple[Path, ...] = ()

    @property
    def page(self) -> Path:
        """The one to open."""
        return self.folder / FRONT_PAGE

    def report(self) -> Report:
        return self._report

    def to_dict(self) -> dict[str, Any]:
        run = self.runs[-1]
        changes = self.plain(self.changes)
        for each in changes:
            each["excuse"] = each.pop("post_hoc")
        parts = {
            "passes": self.passes,
            "thresholds": self.checks,
            "tier": self.tier,
            "figures": run.figures,
            "missing": self.missing,
            "changes": changes,
            "run": run.number,
            "time": run.time,
            "digest": run.digest,
            "inputs": run.inputs,
            "page": str(self.page),
            "pages": run.pages,
            "warnings": self.report().warnings(),
        }
        return dict(self.plain(parts))

    @cached_property
    def _report(self) -> Report:
        return overview(self)
