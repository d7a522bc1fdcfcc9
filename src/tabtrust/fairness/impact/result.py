"""What `impact` returns."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.aggregates.suppression import too_few
from tabtrust.fairness.impact import findings, pages, sheets
from tabtrust.fairness.impact.figures import ImpactFigures
from tabtrust.files import FilePath
from tabtrust.io.frames import Library, from_polars
from tabtrust.report.content import Report
from tabtrust.report.result import Result
from tabtrust.report.workbook import workbook_writer

_FLAT = "count", "selected", "rate", "ratio", "below_threshold", "reference", "p_value", "shortfall"
_FLAT_AMOUNTS = "count", "mean", "median", "ratio", "below_threshold", "reference", "p_value"
_OF_RATES_ONLY = (
    *("selected", "rate", "rate_interval", "fisher_p_value", "fisher_one_sided_p_value"),
    *("shortfall", "needed", "odds_ratio", "standardised_mean_difference", "ratio_bounds"),
    "stratified",
)


@dataclass(frozen=True, eq=False, repr=False)
class Impact(ImpactFigures, Result):
    """Selection rates and impact ratios, or gaps in an amount, for groups and intersections.

    Attributes:
        passes: Whether groups could be compared, and none is below the threshold in any part.
        tables: Every group exactly, as in the JSON.
        table: The main figures of all groups, in the kind of table that came in.
        published: The tables as pages and workbooks show them, with small cells hidden.
        rests_on_a_guess: Whether no group falls short only because high, or yes, was assumed to be
            good.
        choices: How the columns were read, and the settings.
        nyc: The facts for a summary under Local Law 144, if one was asked for.
        sweep: The rates and ratios at each cut-off, if they were asked for.
        published_sweep: The same, with small cells hidden.
        subtitle: The table's name, for the report.
        library: The kind of table that came in.
    """

    subtitle: str
    library: Library
    protected: tuple[Path, ...] = ()

    @property
    def table(self) -> Any:
        """The main figures of all groups, in the kind of table that came in."""
        flat = _FLAT if self.choices.amount is None else _FLAT_AMOUNTS
        gaps = ["difference", *["adjusted"] * bool(self.choices.controls)]
        rows = [
            {"columns": ", ".join(table.columns), "group": ", ".join(row.group)}
            | ({} if table.label is None else {"class": table.label})
            | ({"by": ", ".join(table.by.values()) or None} if self.choices.by else {})
            | ({} if table.stage is None else {"stage": table.stage})
            | {name: getattr(row, name) for name in flat}
            | {
                f"{name}{end}": figure
                for name in gaps
                for end, figure in zip(
                    ("", "_low", "_high"), getattr(row, name) or [None] * 3, strict=True
                )
            }
            for table in self.tables
            for row in table.rows
        ]
        return from_polars(pl.DataFrame(rows, infer_schema_length=None), self.library)

    def report(self) -> Report:
        title = "Summary of a bias audit under Local Law 144" if self.nyc else "Impact ratios"
        title = title if self.choices.amount is None else f"Gaps in {self.choices.amount}"
        if self.choices.people < self.choices.min_cell:
            return Report(title, [too_few(self.choices.min_cell)], subtitle=self.subtitle)
        sections, digest = pages.sections(self), pages.digest(self)
        return Report(title, findings.summary(self), sections, self.subtitle, digest)

    def to_dict(self) -> dict[str, Any]:
        parts = {"tables": self.tables, "choices": self.choices, "nyc": self.nyc}
        found = self.plain(parts | {"sweep": self.sweep, "passes": self.passes})
        for table in found["tables"] if self.choices.amount is not None else ():
            table["measure"] = "amount"
            for row, key in product(table["rows"], _OF_RATES_ONLY):
                del row[key]
        if self.choices.people < self.choices.min_cell:
            return {**found, "warnings": self.report().warnings()}
        return {**found, "warnings": Report("", findings.summary(self)).warnings()}

    def write_excel(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the tables as a workbook, and perhaps the report too."""
        self.write_with({Path(path): workbook_writer(path, sheets.sheets(self))}, report)
