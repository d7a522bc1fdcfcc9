"""`evaluate`: one page on what a released table is good for, and what it gives away."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from tabtrust import options
from tabtrust.errors import InputError
from tabtrust.evaluation.copying import Copying
from tabtrust.evaluation.diagnostics import wording as diagnosis_wording
from tabtrust.evaluation.diagnostics.diagnosis import Diagnosis, diagnose
from tabtrust.evaluation.groups import wording as group_wording
from tabtrust.evaluation.groups.comparison import AuditComparison
from tabtrust.evaluation.groups.counts import Counts
from tabtrust.evaluation.parents import with_parents
from tabtrust.evaluation.publishing import ReleasePublisher
from tabtrust.evaluation.risk import wording as risk_wording
from tabtrust.evaluation.risk.assessment import Assessment
from tabtrust.evaluation.risk.job import assess
from tabtrust.evaluation.risk.validity_checks import SPLIT
from tabtrust.evaluation.tables import REAL, RELEASED, Scope, Tables
from tabtrust.evaluation.usefulness import wording
from tabtrust.evaluation.usefulness.measures import Usefulness, measure
from tabtrust.evaluation.usefulness.streams import Streams
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.fairness.reference import fixed_references
from tabtrust.io.layout import ReleaseLayoutOption
from tabtrust.options import Option, kinds, public
from tabtrust.report.content import SMALLEST_CELL, Finding, Report, Section, silent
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
    """

    scope: Scope
    diagnosis: Diagnosis
    usefulness: Usefulness
    copying: Copying
    risk: Assessment | None
    audit: AuditComparison | None
    protected: tuple[Path, ...] = ()

    @property
    def usable(self) -> bool:
        """Whether no finding says that the release would mislead. It says nothing of risk."""
        return self.diagnosis.usable

    def report(self) -> Report:
        useful, risk, diagnosed = self.usefulness, self.risk, (self.diagnosis, self.scope)
        findings = [diagnosis_wording.verdict(*diagnosed), *diagnosis_wording.findings(*diagnosed)]
        findings += wording.findings(useful, self.scope, self.diagnosis.may_be_praised)
        scores = [wording.score_table(useful)]
        charts, tables = wording.chart_sections(useful), wording.table_sections(useful, self.scope)
        methods = [wording.method_section(useful)]
        audited = []
        if self.audit is not None:
            findings += group_wording.findings(self.audit)
            charts[:0] = group_wording.sections(self.audit, self.scope.smallest_cell)
            audited = group_wording.digest(self.audit)
        if risk is None:
            findings.append(_NO_RISK)
            if self.copying.proven:
                text = (
                    f"The exact rows of {percent(self.copying.share)} of the real table are in it, "
                    "which coincidence cannot explain. Do not share it as it is."
                )
                findings.insert(0, Finding(text, True, "The release holds real people's rows."))
        else:
            # A leak outranks all else, and a release that misleads outranks the lack of one.
            at = 0 if self.usable or risk.verdict == "leak" else len(findings)
            findings[at:at] = risk_wording.findings(risk)
            scores.append(risk_wording.attack_table(risk))
            charts.insert(0, risk_wording.chart_section(risk))
            tables += [Section("Risk in figures", scores[1:]), *risk_wording.table_sections(risk)]
            methods.append(risk_wording.method_section(risk))
        sections = [
            *diagnosis_wording.sections(*diagnosed),
            *charts,
            Section("Usefulness in figures", scores[:1]),
            *tables,
            *methods,
            self.scope.section(),
        ]
        title = f"Usefulness {'and risk ' if risk else ''}of a release"
        digest = [*diagnosis_wording.digest(*diagnosed), *scores, *audited]
        return Report(title, findings, sections, self.scope.subtitle(), digest)

    def to_dict(self) -> dict[str, Any]:
        risk = {} if self.risk is None else self.risk.to_dict()
        return {
            "usable": self.usable,
            **self.plain(self.diagnosis),
            **self.plain(self.usefulness),
            **{key: risk[key] for key in ("verdict", "risks") if risk},
            "audit": self.plain(self.audit),
            "copying": self.plain(self.copying),
            "risk": risk or None,
            "warnings": self.report().warnings(),
            "scope": self.plain(self.scope),
        }


@public
def evaluate(
    real: options.LargeReal,
    synthetic: Annotated[
        Any,
        Option(
            "SYNTHETIC",
            kinds.FILE,
            "The released table.",
            example="synthetic.csv",
            in_memory=True,
            parts=options.ON_SPARK,
        ),
    ],
    *,
    target: options.Target = None,
    groups: options.Groups = (),
    outcome: options.Outcome = None,
    positive: options.Positive = None,
    favourable: options.Favourable = None,
    cutoff: options.Cutoff = None,
    cuts: options.Cuts = None,
    reference: options.Reference = None,
    holdout: options.Holdout = None,
    person: options.Person = None,
    ignore: options.Ignore = (),
    weight: options.Weight = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: ReleaseLayoutOption = None,
    progress: options.Progress = silent,
) -> Evaluation:
    """Measure how well any released table stands in for the real one.

    The release is `usable` unless it has a fault that would mislead, such as a wild number, a lost
    value or a broken law. With a `weight`, each column's figures are weighted.

    With a `target`, a model is trained to predict that column. With a `holdout`, the model is
    tested on it, and all that `risk` measures is included. With `groups` and a `target`, both
    tables are audited; the options from `outcome` to `cuts` are those of `synth`.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> result = tabtrust.evaluate(real, real.head(1000))
        >>> result.usable, result.copying.proven, result.risk
        (True, False, None)
    """
    roles = AuditedColumns.of(groups, target, outcome, positive, favourable, cutoff)
    progress("Reading the tables", 0)
    tables = Tables.open(
        [real, synthetic] if holdout is None else [real, synthetic, holdout],
        person=person,
        ignore=ignore,
        smallest_cell=min_cell,
        layout=layout,
        may_sample=holdout is None and not groups,
        weight=weight,
    )
    predicted = None if target is None else tables.column(target, "--target")
    groupings = tables.groupings(groups, cuts, lambda each: with_parents(each)[0])
    share = 1 if holdout is None else 0.5
    audit = None
    if roles is None and reference is not None:
        raise InputError("--reference is for an audit of groups. Give both --groups and --target.")
    if roles is None:
        publisher = ReleasePublisher.of(tables, groupings[-1] if groupings else ())
    else:
        counts = Counts.of(tables, roles, groupings[-1])
        fixed = fixed_references(reference, groupings[-1], np.ones(tables.rows(REAL)), min_cell)
        audit, publisher = AuditComparison.of(counts, roles, fixed), counts.publisher
    streams = Streams.of(tables) if tables.parts else None
    usefulness = measure(
        publisher, streams, predicted, groupings, lambda stage, done: progress(stage, done * share)
    )
    progress("Checking values and laws", 0.9 * share)
    asked_for = {*publisher.columns, *([] if target is None else [target])}
    diagnosis = diagnose(publisher, streams, usefulness, audit, asked_for)
    risk = None
    if holdout is not None:
        risk = assess(tables, groupings, lambda stage, done: progress(stage, (1 + done) / 2))
    copying = (
        Copying.of(tables.columns, REAL)
        if streams is None
        else Copying.judged(
            tables.columns, REAL, streams.copied, tables.scope.inputs[RELEASED].rows
        )
    )
    return Evaluation(tables.scope, diagnosis, usefulness, copying, risk, audit, tables.paths)
