"""What `risk` returns, and how its verdict follows from the figures."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl

from tabtrust.evaluation.risk import wording
from tabtrust.evaluation.risk.exposure import ColumnRisk, GroupRisk
from tabtrust.evaluation.risk.subjects import Risk
from tabtrust.evaluation.risk.validity_checks import FailedCheck
from tabtrust.evaluation.tables import Scope
from tabtrust.files import Confidential, FilePath, Writer
from tabtrust.io.writing import table_writer
from tabtrust.report.content import Report, Section
from tabtrust.report.result import Result

Verdict = Literal["leak", "no leak found", "inconclusive"]

MUST_SEE = 0.05
"""No release is cleared unless copying this share of its people would have been noticed."""


@dataclass(frozen=True)
class AttackResult:
    """The strongest attack of one kind, and the risk that it showed."""

    method: str
    columns: tuple[tuple[str, ...], ...]
    risk: Risk


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """`smallest_leak` is the least share of people whose copied rows would have been found.

    `copying_proven` says, of the real table and of the holdout, whether that table alone proves
    that its rows were copied. `exposed` lists people by row number.
    It is confidential, and is in no report.
    """

    scope: Scope
    risks: Mapping[str, AttackResult]
    copies: Risk
    copying_proven: tuple[bool, ...]
    smallest_leak: float | None
    failed_checks: tuple[FailedCheck, ...]
    rows_attacked: tuple[int, int]
    columns: tuple[ColumnRisk, ...]
    groups: tuple[GroupRisk, ...]
    exposed: pl.DataFrame
    protected: tuple[Path, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """A holdout that overlaps can only hide a leak; one from elsewhere can also fake it."""
        if any(self.copying_proven) or (self.beats_chance and not self.is_confounded):
            return "leak"
        doubtful = any(check.blocking for check in self.failed_checks)
        return "no leak found" if self.has_enough_power and not doubtful else "inconclusive"

    @property
    def beats_chance(self) -> bool:
        """Whether any attack does: on everyone, in a group, or on a column."""
        risks = [each.risk for each in self.risks.values()] + [each.risk for each in self.groups]
        return any(each.found for each in [self.copies, *risks]) or any(
            each.found for each in self.columns
        )

    @property
    def is_confounded(self) -> bool:
        """Whether members and holdout differ in more than membership."""
        return any(check.kind == "population" for check in self.failed_checks)

    @property
    def has_enough_power(self) -> bool:
        """Whether the planted leak was found."""
        return self.smallest_leak is not None and self.smallest_leak <= MUST_SEE

    def report(self) -> Report:
        scores = [wording.attack_table(self)]
        sections = [
            wording.chart_section(self),
            Section("Risk in figures", scores),
            *wording.table_sections(self),
            wording.method_section(self),
            self.scope.section(),
        ]
        title, subtitle = "Risk of a release", self.scope.subtitle()
        return Report(title, wording.findings(self), sections, subtitle, digest=scores)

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

    def write_exposed(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write `exposed` to a file that only its owner can read, and perhaps the report too."""
        self.write_with({Path(path): self.exposed_writer(path)}, report)

    def exposed_writer(self, path: FilePath) -> Writer:
        """What `write_exposed` writes with."""
        return Confidential(table_writer(path, lambda as_text: iter([self.exposed])))
