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
    """The evidence on a system, already written as pages.

    Attributes:
        passes: Whether every threshold was measured and met.
        checks: Each threshold, with its figure and its status.
        figures: Every figure that a threshold could bound, by key. These may hold small cells.
        jobs: Each job's own result. These may hold small cells too; the pages, log and JSON do not.
        tier: The likely tier under the EU AI Act.
        missing: The keys, as "section.key", of what a person has yet to supply.
        changes: What has changed since the last run.
        runs: The whole log, ending with this run.
        project: The project file, as it was read.
        folder: Where the pages are.
        page: The one to open.
    """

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
            "monitoring": self._monitoring(),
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

    def _monitoring(self) -> dict[str, Any] | None:
        """What the page on the periods shows."""
        jobs = self.jobs
        if jobs.periods is None or jobs.population is None:
            return None
        names, maturity = [*jobs.periods.names, jobs.population.recent], jobs.maturity
        periods = [
            {"period": name, "people": round(jobs.periods.people[at])}
            | {"mature": maturity and bool(maturity.mature[at])}
            for at, name in enumerate(jobs.periods.names)
        ]
        stability = [
            {"column": each.column, "period": names[each.period], "significant": each.significant}
            | {"psi": round(each.stability.psi, 3), "net_psi": round(each.stability.net.value, 3)}
            for each in (*jobs.population.scores, *jobs.population.inputs)
        ]
        figures = [
            {"figure": each.name, "significant": each.significant, "worsens": each.worsens}
            | {"values": {names[at]: _rough(e.estimate.value) for at, e in each.readings.items()}}
            for each in jobs.series
        ]
        parts = {"periods": periods, "stability": stability, "figures": figures}
        return {"baseline": jobs.population.baseline, "doubt": jobs.doubt or None, **parts}

    @cached_property
    def _report(self) -> Report:
        return overview(self)


def _rough(value: float) -> float:
    """More digits of a rate would give its group's size, which no page does for a period."""
    return float(f"{value:.3g}")
