"""What `calibrate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tabtrust.data.label_types import LabelType
from tabtrust.fairness.calibration import wording
from tabtrust.fairness.calibration.fitting import Task
from tabtrust.fairness.calibration.private import NoisyCheck
from tabtrust.fairness.calibration.repair import Repair
from tabtrust.fairness.calibration.trial import Trial
from tabtrust.files import FilePath, Writer, check_outputs
from tabtrust.privacy.ledger import Account, spare_ledgers
from tabtrust.privacy.receipt import Receipt, receipt_path
from tabtrust.report.content import Finding, Report, Section, Table
from tabtrust.report.result import Result
from tabtrust.report.words import counted, percent


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """A repair of a score, and what it changes.

    Attributes:
        model: The repair, fitted on all rows.
        trial: Before and after, on rows that were held out of a second fit. It is run when first
            asked for.
        cutoff: Where the report's impact ratios cut the score.
        favourable: Which end of the score is good for the person.
        reference: The reference group's value in any columns where it is fixed.
        min_cell: The report hides cells of fewer people.
        subtitle: The table's name, for the report.
    """

    model: Repair
    _task: Task
    cutoff: float
    favourable: str
    reference: Mapping[str, str]
    min_cell: int
    subtitle: str
    protected: tuple[Path, ...] = ()

    @cached_property
    def trial(self) -> Trial | None:
        """Before and after, on rows that were held out of a second fit."""
        return Trial.of(self._task, self.cutoff, self.favourable, self.reference, self.min_cell)

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the model file, and perhaps the report too."""
        self.write_with({Path(path): self.model.writer()}, report)

    def report(self) -> Report:
        summary = [*wording.findings(self.model, self._task, self.trial)]
        sections = [] if self.trial is None else wording.sections(self.trial, self.min_cell)
        digest = [] if self.trial is None else wording.digest(self.trial)
        sections.append(wording.method(self._task))
        return Report("Repair of a score", summary, sections, self.subtitle, digest)

    def to_dict(self) -> dict[str, Any]:
        trial = self.trial
        impacts = trial and trial.impacts
        return {
            **_facts(self.model),
            **self._task.choice.to_dict(self.model.score_reads),
            "rows": len(self._task.examples),
            "held_out": self.plain(trial.changes) if trial else None,
            "impact": {
                side: self.plain(each.tables)
                for side, each in zip(("before", "after"), impacts, strict=True)
            }
            if impacts
            else None,
            "warnings": self.report().warnings(),
        }


@dataclass(frozen=True, eq=False, repr=False)
class PrivateCalibration(Result):
    """A repair under differential privacy. All of it is covered by the guarantee.

    Attributes:
        model: The repair.
        receipt: The guarantee, and what was spent on each step.
        outcome: What counts as yes, in words.
        checks: Each correction, in noisy figures.
        account: The ledger after this release, if there is one.
    """

    model: Repair
    receipt: Receipt
    outcome: str
    checks: tuple[NoisyCheck, ...]
    account: Account | None
    protected: tuple[Path, ...] = ()

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the model file with its receipt beside it, and perhaps the report too."""
        check_outputs([path, receipt_path(path)])
        spare_ledgers([path, report])
        receipt = receipt_path(path)
        files: dict[Path, Writer] = {
            Path(path): self.model.writer(),
            receipt: self.report_writer(receipt),
        }
        self.write_with(files, report)

    def report(self) -> Report:
        made = (
            f"To predict that {self.outcome}, the repair corrects "
            f"{counted(len(self.checks), 'cell')} of a group and a band of scores, by "
            "noisy figures. To see what that achieved, run `tabtrust apply` and `tabtrust audit` "
            "on other rows, which is not private."
        )
        base = (
            "The base model is not covered. If it was trained on these people, its scores, and so "
            "the corrected ones, may reveal them."
        )
        summary = [
            Finding(made),
            self.receipt.promise(),
            Finding(base, warning=True),
            self.model.reading(),
        ]
        rows = [
            [
                each.group,
                "{:g} to {:g}".format(*each.scores),
                f"{each.rows:,.0f}",
                percent(each.gap),
                percent(each.shift),
            ]
            for each in self.checks
        ]
        table = Table(["group", "scores", "rows", "outcome less score", "shift"], rows, (2, 3, 4))
        sections = [
            self.receipt.meaning("the model file, the names of the groups in it, and this receipt"),
            Section("The corrections, in noisy figures", [table]),
            self.receipt.spending(),
        ]
        standing = [self.account.standing()] if self.account else []
        return Report("Private repair of a score", [*summary, *standing], sections)

    def to_dict(self) -> dict[str, Any]:
        ledger = {"ledger": self.account.to_dict()} if self.account else {}
        checks = {"checks": self.plain(self.checks), "warnings": self.report().warnings()}
        return {**_facts(self.model), **checks, **ledger, **self.receipt.to_dict()}


def _facts(model: Repair) -> dict[str, Any]:
    facts = {"method": model.method, "reads": model.columns, "updates": model.correction.updates}
    if model.label_type == LabelType.BINARY:
        return facts
    return facts | {
        "label_type": str(model.label_type),
        "classes": [*model.classes],
        "interval": model.interval,
    }
