"""What `stats` returns, and the files that it writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tabtrust.addresses import Address, table_output
from tabtrust.files import FilePath, check_outputs
from tabtrust.io.frames import Library, from_polars
from tabtrust.io.writing import table_writer
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.ledger import Account, spare_ledgers
from tabtrust.privacy.receipt import Receipt, receipt_path
from tabtrust.report.content import Finding, Report
from tabtrust.report.result import Result
from tabtrust.report.workbook import Sheet, workbook_writer
from tabtrust.statistics import tidy
from tabtrust.statistics.regression import wording as model_wording
from tabtrust.statistics.regression.result import Regression
from tabtrust.statistics.tables import findings, wording
from tabtrust.statistics.tables.figures import StatsTable
from tabtrust.statistics.tables.measuring import MeasuredTables

_COVERED = "every figure and interval, the names of the groups, the caps, and this receipt"


@dataclass(frozen=True, eq=False, repr=False)
class Statistics(Result):
    """Differentially private figures by group. All of it may be published.

    Attributes:
        table: A row for each figure of each group, in the kind of table that came in.
        tables: The same figures as arrays, for each entry of `by`.
        analyses: The coefficients of each `analysis`.
        receipt: The guarantee, and how its budget was spent.
        account: The ledger after this release, if there is one.
    """

    _measured: MeasuredTables | None
    analyses: tuple[Regression, ...]
    _weight: str | None
    _found: Mapping[str, NoisyColumn]
    _notes: Sequence[Finding]
    receipt: Receipt
    account: Account | None
    _library: Library
    protected: tuple[Path, ...] = ()

    @property
    def tables(self) -> tuple[StatsTable, ...]:
        return self._measured.tables if self._measured else ()

    @cached_property
    def table(self) -> Any:
        return from_polars(tidy.frame(self.tables, self.analyses), self._library)

    def write(
        self, path: FilePath, *, report: FilePath | None = None, replace: bool = False
    ) -> None:
        """Write `table`, or a workbook with a sheet for each table, with the receipt beside it."""
        path = table_output(path, replace)
        receipt = receipt_path(path)
        check_outputs([path, receipt, report], self.protected)
        spare_ledgers([path, report])
        if not isinstance(path, Address) and Path(path).suffix.lower() == ".xlsx":
            figures: Any = workbook_writer(
                path, [self._summary_sheet(), *tidy.sheets(self.tables, self.analyses)]
            )
        else:
            figures = table_writer(
                path, lambda as_text: iter([tidy.frame(self.tables, self.analyses, as_text)])
            )
        self.write_with({path: figures, receipt: self.report_writer(receipt)}, report)

    def report(self) -> Report:
        sections = [
            *model_wording.sections(self.analyses),
            *(wording.sections(self._measured, self._found) if self._measured else ()),
            self.receipt.meaning(_COVERED),
            self.receipt.spending(),
        ]
        digest = model_wording.digest(self.analyses)
        digest += wording.digest(self._measured) if self._measured else []
        return Report("Private statistics", self._summary, sections, digest=digest)

    def to_dict(self) -> dict[str, Any]:
        return {
            "tables": [each.to_dict() for each in self.tables],
            "analyses": [each.to_dict() for each in self.analyses],
            "weight": self._weight,
            "caps": {
                name: {"low": each.low.at, "high": each.high.at} if each.is_seen else None
                for name, each in (self._measured.amounts if self._measured else {}).items()
            },
            "warnings": [str(each) for each in self._summary if each.warning],
            **({"ledger": self.account.to_dict()} if self.account else {}),
            **self.receipt.to_dict(),
        }

    @cached_property
    def _summary(self) -> list[Finding]:
        summary = [*model_wording.warnings(self.analyses), self.receipt.promise(), *self._notes]
        if measured := self._measured:
            summary.insert(0, findings.headline(measured))
            summary += findings.notes(measured, self._found)
        summary += [self.account.standing()] if self.account else []
        return sorted(summary, key=lambda each: not each.warning)

    def _summary_sheet(self) -> Sheet:
        rows = [["warning" if each.warning else "note", str(each)] for each in self._summary]
        return Sheet("Summary", ["kind", "statement"], [*rows, *tidy.LEGEND], {})
