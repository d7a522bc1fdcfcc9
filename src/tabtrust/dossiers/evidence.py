"""What one run of a dossier found, before it is put into words."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tabtrust.dossiers import changes
from tabtrust.dossiers.changes import RunChange
from tabtrust.dossiers.checks import ThresholdCheck
from tabtrust.dossiers.log import Run
from tabtrust.dossiers.project import Project
from tabtrust.dossiers.runner import JobRunner
from tabtrust.dossiers.statements import STATEMENTS
from tabtrust.dossiers.tier import Tier
from tabtrust.dossiers.worst import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """`runs` is the whole log, ending with this run. `jobs` has each job's own result.

    Those and the `figures` may hold small cells. The pages, the log and the JSON do not.
    """

    jobs: JobRunner
    tier: Tier
    figures: Mapping[str, Figure]
    checks: tuple[ThresholdCheck, ...]
    runs: tuple[Run, ...]

    @property
    def project(self) -> Project:
        """The project file, as it was read."""
        return self.jobs.project

    @property
    def passes(self) -> bool:
        """Whether every threshold was measured and met."""
        return all(each.status == "met" for each in self.checks)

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
            keys = "auditor", "employer", "audit_date", "first_used", "source", "explanation"
            wanted += [("nyc", key) for key in keys + ("tool",) * (not project.system.name)]
        return [f"{name}.{key}" for name, key in wanted if key not in project.given.get(name, {})]
