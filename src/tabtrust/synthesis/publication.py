"""A table made from a model, together with the receipt that goes wherever it goes."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.addresses import table_output
from tabtrust.files import FilePath, check_outputs
from tabtrust.io.frames import from_polars
from tabtrust.io.writing import table_writer
from tabtrust.privacy.ledger import Account, spare_ledgers
from tabtrust.privacy.receipt import receipt_path
from tabtrust.report.content import Finding, Progress, Report, Section, Table, silent
from tabtrust.report.result import Result
from tabtrust.statistics.regression import wording as model_wording
from tabtrust.statistics.regression.result import Regression
from tabtrust.synthesis.contents import ColumnContents
from tabtrust.synthesis.groups import wording as group_wording
from tabtrust.synthesis.groups.rates import NoisyAudit
from tabtrust.synthesis.laws import wording as law_wording
from tabtrust.synthesis.losses import Losses, idle_rules
from tabtrust.synthesis.model import SyntheticModel, load_synthetic
from tabtrust.synthesis.receipt_sections import (
    columns_section,
    record_section,
    rules_section,
    values_section,
)
from tabtrust.synthesis.summary import ColumnSummary
from tabtrust.synthesis.worth import Worth

_COVERED = (
    "the synthetic rows and their number, the model file, any further rows drawn from it, and "
    "this receipt"
)
_NOT_PRIVATE = Finding(
    "NOT PRIVATE: this baseline was fitted to exact counts, with no noise. Treat its rows as you "
    "would the real ones.",
    warning=True,
)
_UNRELATED = Finding(
    "The columns are independent of each other: no relation fitted in the memory allowed. Raise "
    "--max-memory, or use the default method.",
    warning=True,
)


@dataclass(frozen=True, eq=False, repr=False)
class Publication(Result):
    """`account` is the ledger after this release."""

    model: SyntheticModel
    _: KW_ONLY
    account: Account | None = None
    protected: tuple[Path, ...] = ()

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def batches(self, as_text: bool = False) -> Iterator[pl.DataFrame]:
        """The rows as one or more polars frames of bounded size."""

    @abstractmethod
    def headline(self) -> Finding:
        """What the table is, in one sentence."""

    @cached_property
    def table(self) -> Any:
        """The rows, in the kind of table that came in (polars for a file)."""
        return from_polars(pl.concat(self.batches(), rechunk=True), self.model.library)

    @cached_property
    def audit(self) -> NoisyAudit | None:
        """Each group's rates in the real table, from noisy counts, if groups were named."""
        return NoisyAudit.of(self.model.groups) if self.model.groups else None

    @property
    def analyses(self) -> tuple[Regression, ...]:
        """The regressions that were named, as fitted to the real rows under privacy."""
        return self.model.analyses

    def write(
        self,
        path: FilePath,
        *,
        model: FilePath | None = None,
        report: FilePath | None = None,
        progress: Progress = silent,
        replace: bool = False,
    ) -> None:
        """Stream the rows to `path`, with the receipt beside it. All files appear, or none does."""
        path = table_output(path, replace)
        check_outputs([path, receipt_path(path), model, report], self.protected)
        spare_ledgers([path, model, report])

        def watched(as_text: bool) -> Iterator[pl.DataFrame]:
            done = 0
            for batch in self.batches(as_text):
                yield batch
                done += batch.height
                progress("Drawing rows", done / max(len(self), 1))

        writers = {
            path: table_writer(path, watched, self.model.delimiter),
            receipt_path(path): self.report_writer(receipt_path(path)),
        }
        if model is not None:
            writers[Path(model)] = self.model.writer()
        self.write_with(writers, report)

    def report(self) -> Report:
        model = self.model
        made = self.headline()
        if model.receipt is None:
            return Report("Synthetic table without privacy", [_NOT_PRIVATE, made])
        contents, among = self._contents()
        needed = model.record.needed if model.record else ()
        losses = Losses(model.summaries, model.rows, contents if self._is_whole else {}, needed)
        warnings = [*model_wording.warnings(model.analyses), *losses.warnings()]
        warnings += idle_rules(model.rules, model.columns)
        varying = sum(sizes[1] > 1 for sizes in model.domain.sizes)
        if varying > 1 and all(len(each.marginal) < 2 for each in model.measurements):
            warnings.append(_UNRELATED)
        notes = [*law_wording.findings(model.laws.found), *self._notes()]
        notes += losses.caveats(model.rules, bool(model.record and model.record.sought_laws))
        warnings += [each for each in notes if each.warning]
        summary = [*warnings, made, model.receipt.promise()]
        summary += [each for each in notes if not each.warning]
        summary += self._worth.findings(self._drawn_rows)
        if self.account is not None:
            summary.append(self.account.standing())
        sections = [
            record_section(model),
            model.receipt.meaning(_COVERED),
            *model_wording.sections(model.analyses),
            columns_section(model, losses),
            rules_section(model),
            *law_wording.sections(model.laws.found),
            *values_section(model.summaries, contents, among),
            *self._worth.sections(self._drawn_rows),
            model.receipt.spending(),
        ]
        digest = model_wording.digest(model.analyses)
        if self.audit is not None:
            summary += group_wording.findings(self.audit)
            sections[2:2] = group_wording.sections(self.audit, model.receipt.person is not None)
            digest += group_wording.digest(self.audit)
        return Report("Privacy receipt", summary, sections + self._tables_section(), digest=digest)

    def to_dict(self) -> dict[str, Any]:
        model, record, weights = self.model, self.model.record, self.model.weights
        return {
            "method": model.method,
            "rows": len(self),
            "private": model.receipt is not None,
            "warnings": self.report().warnings(),
            "date": record and record.date,
            "version": record and record.version,
            "purpose": record and record.purpose,
            "ignored": list(record.ignored) if record else [],
            "keys": [key.name for key in model.keys],
            "rules": [rule.to_json() for rule in model.rules],
            "laws": [law.to_dict() for law in model.laws.found],
            "weight": weights and {"column": weights.column.name, "cap": weights.cap or None},
            "columns": [*map(self._column_facts, model.summaries)],
            "analyses": [each.to_dict() for each in model.analyses],
            **(self._worth.to_dict() if model.receipt else {}),
            **({"audit": self.plain(self.audit)} if self.audit else {}),
            **({"ledger": self.account.to_dict()} if self.account else {}),
            **(model.receipt.to_dict() if model.receipt else {}),
        }

    @cached_property
    def _worth(self) -> Worth:
        return Worth.of(self.model)

    @property
    def _drawn_rows(self) -> int:
        """How many synthetic rows an analyst has."""
        return self.model.rows

    def _contents(self) -> tuple[Mapping[str, ColumnContents], str]:
        """What each column holds, by name, and the rows that were looked at, in words."""
        return {}, ""

    @property
    def _is_whole(self) -> bool:
        """Whether the contents are those of all the rows, and of about as many as the real ones."""
        return False

    def _notes(self) -> Iterable[Finding]:
        """What else the summary is to say of this kind of table."""
        return ()

    def _column_facts(self, summary: ColumnSummary) -> dict[str, Any]:
        facts, held = asdict(summary), self._contents()[0].get(summary.name)
        facts["type"] = {key.name: key for key in self.model.keys}.get(summary.name, summary).type
        if held:
            facts["kept_values"] = list(held.present)
            facts["values_without_rows"] = list(held.absent) if summary.is_declared else []
        return facts

    def _tables_section(self) -> list[Section]:
        model = self.model
        rows = [
            [
                ", ".join(model.modelled[column].name for column, _ in each.marginal),
                " x ".join(map(str, model.domain.shape(each.marginal))),
                f"{each.sigmas[0]:,.1f}",
            ]
            for each in model.measurements
            if len(each.marginal) > 1
        ]
        explanation = Finding(
            "The model learnt how columns go together from these noisy tables only. Other "
            "relations hold only as far as they follow from these. Noise is in rows a cell."
        )
        table = Table(["columns", "groups", "noise"], rows, numeric=(2,))
        return [Section("Relations that were measured", [explanation, table])] if rows else []


def model_in(source: SyntheticModel | Publication | FilePath) -> SyntheticModel:
    """The model itself, however the caller gave it."""
    if isinstance(source, Publication):
        return source.model
    return source if isinstance(source, SyntheticModel) else load_synthetic(source)
