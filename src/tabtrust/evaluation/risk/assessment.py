"""What `risk` returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.addresses import table_output
from tabtrust.evaluation.risk import wording
from tabtrust.evaluation.risk.figures import RiskFigures
from tabtrust.files import DatabaseWriter, FilePath, Writer
from tabtrust.io.writing import table_writer
from tabtrust.report.content import Report
from tabtrust.report.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(RiskFigures, Result):
    """What the attacks on a released table found.

    Attributes:
        verdict: The conclusion, such as "leak" or "inconclusive".
        risks: Singling out, linkability, inference and membership, by name.
        copies: The risk from exact copies.
        copied_parts: Where people have many rows, the risks from copied histories, rows and keys.
        by_attack: The four `risks`, and then those of exact copies.
        columns: The risk for each column.
        groups: The risk for each group.
        exposed: The people most at risk, by row number. It is confidential, and is in no report.
        beats_chance: Whether any attack does: on everyone, in a group, or on a column.
        copying_proven: Whether the real table alone proves copying, and whether the holdout does.
        smallest_leak: The least share of people whose copied rows would have been found.
        has_enough_power: Whether the planted leak was found.
        failed_checks: The checks of the holdout that failed.
        is_confounded: Whether members and holdout differ in more than membership.
        rows_attacked: Of the real table, and of the holdout.
        inferred: Whether a database's table of people was found from its keys.
        scope: The tables and columns that were compared.
    """

    exposed: pl.DataFrame
    protected: tuple[Path, ...] = ()

    def report(self) -> Report:
        scores = [wording.attack_table(self)]
        sections = [*wording.sections(self), self.scope.section()]
        title, subtitle = "Risk of a release", self.scope.subtitle()
        findings = [*wording.findings(self), *self.scope.inference_note() * self.inferred]
        return Report(title, findings, sections, subtitle, digest=scores)

    def to_dict(self) -> dict[str, Any]:
        risks = {
            name: {**asdict(each.risk), "method": each.method, "columns": each.columns}
            for name, each in self.risks.items()
        }
        return dict(
            self.plain(
                {
                    "verdict": self.verdict,
                    "risks": risks,
                    "copies": self.copies,
                    "copied_parts": self.copied_parts,
                    "smallest_leak": self.smallest_leak,
                    "warnings": [str(each) for each in wording.findings(self) if each.warning],
                    "doubts": [check.kind for check in self.failed_checks],
                    "rows_attacked": dict(
                        zip(("real", "holdout"), self.rows_attacked, strict=True)
                    ),
                    "columns": self.columns,
                    "groups": self.groups,
                    "scope": self.scope,
                }
            )
        )

    def write_exposed(
        self, path: FilePath, *, report: FilePath | None = None, replace: bool = False
    ) -> None:
        """Write `exposed` to a file that only its owner can read, and perhaps the report too."""
        path = table_output(path, replace)
        self.write_with({path: self.exposed_writer(path)}, report)

    def exposed_writer(self, path: FilePath) -> Writer | DatabaseWriter:
        """What `write_exposed` writes with."""
        return table_writer(path, lambda as_text: iter([self.exposed]), confidential=True)
