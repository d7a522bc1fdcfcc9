"""What `dossier` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tabtrust.dossiers import changes
from tabtrust.dossiers.changes import RunChange
from tabtrust.dossiers.figures import Figure
from tabtrust.dossiers.log import Run
from tabtrust.dossiers.measures import ThresholdCheck
from tabtrust.dossiers.pages.overview import overview
from tabtrust.dossiers.project import Project
from tabtrust.dossiers.runner import JobRunner
from tabtrust.dossiers.statements import STATEMENTS
from tabtrust.dossiers.tier import Tier
from tabtrust.report.content import Report
from tabtrust.report.render import FRONT_PAGE
from tabtrust.report.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Dossier(Result):
    """`runs` is the whole log, ending with this run. `jobs` has each job's own result.

    Those and the `figures` may hold small cells. The pages, the log and the JSON do not.
    """

    jobs: JobRunner
    tier: Tier
    figures: Mapping[str, Figure]
    checks: tuple[ThresholdCheck, ...]
    runs: tuple[Run, ...]
    folder: Path
    protected: tuple[Path, ...] = ()

    @property
    def project(self) -> Project:
        """The project file, as it was read."""
        return self.jobs.project

    @property
    def passes(self) -> bool:
        """Whether every threshold was measured and met."""
        return all(each.status == "met" for each in self.checks)

    @property
    def page(self) -> Path:
        """The one to open."""
        return self.folder / FRONT_PAGE

    @cached_property
    def changes(self) -> tuple[RunChange, ...]:
        """Since the last run."""
        return tuple(changes.between(*self.runs[-2:])) if len(self.runs) > 1 else ()

    @property
    def missing(self) -> list[str]:
        """The keys, as "section.key", of what a person has yet to supply."""
        project = self.project
        wanted = [("system", key) for key in ("name", "version", "provider", "purpose")]
        wanted += [("statements", key) for key in STATEMENTS]
        if project.nyc:
            wanted += [
                ("nyc", key) for key in ("audit_date", "first_used", "source", "explanation")
            ]
        return [f"{name}.{key}" for name, key in wanted if key not in project.given.get(name, {})]

    def report(self) -> Report:
        return self._report

    def to_dict(self) -> dict[str, Any]:
        run = self.runs[-1]
        parts = {
            "passes": self.passes,
            "thresholds": self.checks,
            "tier": self.tier,
            "figures": run.figures,
            "missing": self.missing,
            "changes": self.changes,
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
