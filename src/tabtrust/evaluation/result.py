"""What `evaluate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tabtrust.evaluation.analyses import wording as analysis_wording
from tabtrust.evaluation.analyses.comparison import ComparedAnalysis
from tabtrust.evaluation.copying import Copying
from tabtrust.evaluation.diagnostics import wording as diagnosis_wording
from tabtrust.evaluation.diagnostics.diagnosis import Diagnosis
from tabtrust.evaluation.groups import wording as group_wording
from tabtrust.evaluation.groups.comparison import AuditComparison
from tabtrust.evaluation.linked import wording as link_wording
from tabtrust.evaluation.linked.links import Links
from tabtrust.evaluation.risk import wording as risk_wording
from tabtrust.evaluation.risk.assessment import Assessment
from tabtrust.evaluation.risk.validity_checks import SPLIT
from tabtrust.evaluation.scope import Scope
from tabtrust.evaluation.usefulness import wording
from tabtrust.evaluation.usefulness.measures import Usefulness
from tabtrust.report.content import (
    Attachment,
    Finding,
    Report,
    Section,
    Table,
)
from tabtrust.report.result import Result
from tabtrust.report.words import percent

_NO_RISK = Finding(f"That needs --holdout. {SPLIT}", lead="Risk was not measured.")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """What a released table is good for, and what it gives away.

    Attributes:
        usable: Whether no finding says that the release would mislead. It says nothing of risk.
        scope: The tables and columns that were compared.
        diagnosis: The problems, the side-by-side figures and the laws.
        usefulness: Closeness, associations, prediction and groups, each beside its baselines.
        copying: Whether the release holds more of the real rows than coincidence explains.
        risk: What `risk` measures, given a holdout.
        audit: The same audit of both tables, given groups and a target.
        links: For histories or a database: children per parent, relations, steps in time and keys.
        tables: For a database, each table on its own. Then the `diagnosis` has the problems and
            the summaries of all, and the `usefulness` is that of the target's table, or the first.
        analyses: Each regression that was named, with its coefficients in both tables.
    """

    scope: Scope
    diagnosis: Diagnosis
    usefulness: Usefulness
    copying: Copying
    risk: Assessment | None
    audit: AuditComparison | None
    protected: tuple[Path, ...] = ()
    links: Links | None = None
    tables: Mapping[str, "Evaluation"] = field(default_factory=dict)
    analyses: tuple[ComparedAnalysis, ...] = ()

    @property
    def usable(self) -> bool:
        """Whether no finding says that the release would mislead. It says nothing of risk."""
        return self.diagnosis.usable

    def report(self) -> Report:
        risk, links, diagnosis, scope = self.risk, self.links, self.diagnosis, self.scope
        findings = [
            diagnosis_wording.verdict(diagnosis, scope, min(links.people) if links else None),
            *diagnosis_wording.findings(diagnosis),
            *analysis_wording.findings(self.analyses),
        ]
        sections = [
            *diagnosis_wording.problem_sections(diagnosis),
            *analysis_wording.sections(self.analyses, scope.smallest_cell),
        ]
        digest = analysis_wording.digest(self.analyses)
        if links is None:
            findings += diagnosis_wording.length_note([each.rows for each in scope.inputs])
            findings += link_wording.unchecked_histories(scope)
        else:
            findings += link_wording.findings(links, scope)
            sections += link_wording.sections(links, diagnosis.problems)
            digest += link_wording.digest(links)
        attachments = [
            Attachment(f"table-{at}", name, each._of_one_table(name, self))
            for at, (name, each) in enumerate(self.tables.items(), 1)
        ]
        if self.tables:
            findings += group_wording.findings(self.audit) if self.audit else ()
            findings += link_wording.table_findings(
                {name: each.usefulness for name, each in self.tables.items()}, scope
            )
            sections += risk_wording.sections(risk) if risk else ()
        else:
            own = self._figures(diagnosis.may_be_praised)
            findings += [each for each in own.summary if isinstance(each, Finding)]
            sections += own.sections
            digest += [each for each in own.digest if isinstance(each, Table)]
        if risk is None:
            findings.append(_NO_RISK)
            if self.copying.proven:
                text = (
                    f"The exact rows of {percent(self.copying.share)} of "
                    f"{'a real table' if self.tables else 'the real table'} are in it, "
                    "which coincidence cannot explain. Do not share it as it is."
                )
                findings.insert(0, Finding(text, True, "The release holds real people's rows."))
        else:
            # A leak outranks all else, and a release that misleads outranks the lack of one.
            at = 0 if self.usable or risk.verdict == "leak" else len(findings)
            findings[at:at] = risk_wording.findings(risk)
            digest += [risk_wording.attack_table(risk)] * bool(self.tables)
        title = f"Usefulness {'and risk ' if risk else ''}of a release"
        sections.append(scope.section())
        return Report(title, findings, sections, scope.subtitle(), digest, attachments)

    def to_dict(self) -> dict[str, Any]:
        risk = {} if self.risk is None else self.risk.to_dict()
        return {
            "usable": self.usable,
            **self._plain_figures(),
            **{key: risk[key] for key in ("verdict", "risks") if risk},
            "analyses": self.plain(self.analyses),
            "copying": self.plain(self.copying),
            "risk": risk or None,
            "links": self.plain(self.links),
            "tables": {name: each._plain_figures() for name, each in self.tables.items()},
            "warnings": self.report().warnings(),
        }

    def _plain_figures(self) -> dict[str, Any]:
        return {
            **self.plain(self.diagnosis),
            **self.plain(self.usefulness),
            "audit": self.plain(self.audit),
            "scope": self.plain(self.scope),
        }

    def _figures(self, may_be_praised: bool) -> Report:
        """All that is said of one table, but for the verdict and the problems."""
        useful, risk, diagnosed = self.usefulness, self.risk, (self.diagnosis, self.scope)
        findings = wording.findings(useful, self.scope, may_be_praised)
        scores = [wording.score_table(useful)]
        charts, tables = wording.chart_sections(useful), wording.table_sections(useful, self.scope)
        methods = [wording.method_section(useful)]
        audited = []
        if self.audit is not None:
            findings += group_wording.findings(self.audit)
            charts[:0] = group_wording.sections(self.audit, self.scope.smallest_cell)
            audited = group_wording.digest(self.audit)
        if risk is not None:
            scores.append(risk_wording.attack_table(risk))
            chart, *figures, method = risk_wording.sections(risk)
            charts, tables, methods = [chart, *charts], [*tables, *figures], [*methods, method]
        sections = [
            *diagnosis_wording.sections(*diagnosed),
            *charts,
            Section("Usefulness in figures", scores[:1]),
            *tables,
            *methods,
        ]
        digest = [*diagnosis_wording.digest(*diagnosed), *scores, *audited]
        return Report("", findings, sections, digest=digest)

    def _of_one_table(self, name: str, whole: "Evaluation") -> Report:
        """It has no verdict, since a sound table can be part of a database that misleads."""
        own = self._figures(whole.diagnosis.may_be_praised)
        findings = [*diagnosis_wording.findings(self.diagnosis), *own.summary]
        return Report(f"The table {name}", findings, own.sections, whole.scope.subtitle())
