"""What `audit` returns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.aggregates.suppression import too_few
from tabtrust.fairness.audit import findings, pages
from tabtrust.fairness.audit.figures import AuditFigures
from tabtrust.io.frames import Library, from_polars
from tabtrust.report.content import Report
from tabtrust.report.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Audit(AuditFigures, Result):
    """A score or a decision, measured against the outcome for each group.

    Attributes:
        overall: The metrics of everyone.
        tables: Those of each column of groups, and of each set of them, exactly. Then come
            those of inferred groups, and those of each part, which is named in its `by`.
        table: A row for each group and metric, in the kind of table that came in.
        subgroups: Where the score is significantly wrong, strongest first.
        uncovered: The subgroups that prediction intervals cover less than everyone.
        search: The search for `subgroups`, if it was run.
        multiaccuracy: The largest bias of a named group.
        multicalibration: The least alpha for which each bin of scores in each named group is right.
        figures: All of the above that is said of groups, in one object.
        published: The same as the pages show it, with small cells hidden.
        published_overall: Everyone's metrics as the pages show them, with any outlier capped.
        reading: How the columns were read.
        notes: What was left out or approximated.
        subtitle: The table's name, for the report.
        library: The kind of table that came in.
    """

    subtitle: str
    library: Library
    protected: tuple[Path, ...] = ()

    @property
    def table(self) -> Any:
        """A row for each group and metric, in the kind of table that came in."""
        groups = [
            ((), self.overall.group, self.overall),
            *(
                ((*each.by, *each.columns), (*each.by.values(), *row.group), row)
                for each in self.tables
                for row in each.rows
            ),
        ]
        rows = [
            {"columns": ", ".join(columns), "group": ", ".join(group), "count": row.count}
            | {"metric": name, **self.plain(estimate)}
            for columns, group, row in groups
            for name, estimate in row.metrics.items()
        ]
        return from_polars(pl.DataFrame(rows, infer_schema_length=None), self.library)

    def report(self) -> Report:
        title = f"Audit of {'a score' if self.reading.score else 'a decision'}"
        if self.overall.count < self.reading.min_cell:
            return Report(title, [too_few(self.reading.min_cell)], subtitle=self.subtitle)
        own = replace(self, overall=self.published_overall)
        return Report(
            title, findings.summary(own), pages.sections(own), self.subtitle, pages.digest(own)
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
        if self.reading.interval:
            parts["uncovered"] = self.uncovered
        return {**self.plain(parts), "warnings": self.report().warnings()}
