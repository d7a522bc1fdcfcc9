"""What `audit` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.aggregates.suppression import too_few
from tabtrust.fairness.audit import findings, pages
from tabtrust.fairness.audit.metrics import GroupMetrics
from tabtrust.fairness.audit.parity import GroupTable, WorstCell
from tabtrust.fairness.audit.search import Search, Subgroup
from tabtrust.io.frames import Library, from_polars
from tabtrust.report.content import Finding, Report
from tabtrust.report.result import Result


@dataclass(frozen=True)
class AuditSettings:
    """How the input was read. `outcome` and `decision` say in words when each is yes.

    The columns that are `reversed` run against the outcome, so their low end predicts it.
    `favourable` is high if the outcome is good for the person.
    """

    outcome: str
    otherwise: str
    decision: str | None
    cutoff_assumed: bool
    score: str | None
    is_probability: bool
    favourable: str
    weight: str | None
    left_out: int
    min_cell: int
    reversed: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    bin_width: float = 0.1
    gamma: float = 0.01
    own_metrics: tuple[str, ...] = ()


@dataclass(frozen=True)
class Figures:
    """All that is said of groups. The two errors and the `search` need a probability."""

    tables: tuple[GroupTable, ...]
    multiaccuracy: WorstCell | None
    multicalibration: WorstCell | None
    search: Search | None


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    """`tables` and the JSON have every group exactly. Pages show what is `published`."""

    overall: GroupMetrics
    figures: Figures
    published: Figures
    reading: AuditSettings
    notes: tuple[Finding, ...]
    subtitle: str
    library: Library
    protected: tuple[Path, ...] = ()

    @property
    def tables(self) -> tuple[GroupTable, ...]:
        """For each column of groups, and each set of them."""
        return self.figures.tables

    @property
    def multiaccuracy(self) -> WorstCell | None:
        """The largest bias of a named group."""
        return self.figures.multiaccuracy

    @property
    def multicalibration(self) -> WorstCell | None:
        """The least alpha for which each bin of scores in each named group is right."""
        return self.figures.multicalibration

    @property
    def search(self) -> Search | None:
        """The search for subgroups, if it was run."""
        return self.figures.search

    @property
    def subgroups(self) -> tuple[Subgroup, ...]:
        """Where the score is significantly wrong, strongest first."""
        return () if self.search is None else self.search.subgroups

    @property
    def table(self) -> Any:
        """A row for each group and metric, in the kind of table that came in."""
        groups = [
            ((), self.overall),
            *((each.columns, row) for each in self.tables for row in each.rows),
        ]
        rows = [
            {"columns": ", ".join(columns), "group": ", ".join(row.group), "count": row.count}
            | {"metric": name, **self.plain(estimate)}
            for columns, row in groups
            for name, estimate in row.metrics.items()
        ]
        return from_polars(pl.DataFrame(rows, infer_schema_length=None), self.library)

    def report(self) -> Report:
        title = f"Audit of {'a score' if self.reading.score else 'a decision'}"
        if self.overall.count < self.reading.min_cell:
            return Report(title, [too_few(self.reading.min_cell)], subtitle=self.subtitle)
        return Report(
            title, findings.summary(self), pages.sections(self), self.subtitle, pages.digest(self)
        )

    def to_dict(self) -> dict[str, Any]:
        search = {} if self.search is None else vars(self.search)
        calibration = {
            "p_value": search.get("p_value"),
            "multiaccuracy": self.multiaccuracy,
            "multicalibration": self.multicalibration,
            "binless": self.overall.binless,
            "search": {
                key: search[key]
                for key in ("columns", "rules", "exhaustive", "cut_short")
                if search
            },
        }
        parts = {"overall": self.overall, "tables": self.tables, "calibration": calibration}
        parts |= {"subgroups": self.subgroups, "reading": self.reading}
        return {**self.plain(parts), "warnings": self.report().warnings()}
