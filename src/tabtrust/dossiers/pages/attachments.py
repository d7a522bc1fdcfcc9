"""The pages behind the overview: each job's own report, the data, and the runs."""

from dataclasses import replace
from typing import NamedTuple

from tabtrust.dossiers.evidence import Evidence
from tabtrust.dossiers.pages.data import data_report
from tabtrust.dossiers.pages.history import history_report
from tabtrust.dossiers.pages.legal import job_rules
from tabtrust.dossiers.pages.monitoring import monitoring_report
from tabtrust.dossiers.runner import JobRunner
from tabtrust.fairness.law import with_rule
from tabtrust.report.content import Attachment, Finding, Report, Section
from tabtrust.report.render import FRONT_PAGE, WHOLE
from tabtrust.report.result import Result


class _Job(NamedTuple):
    label: str
    command: str


_JOBS = {
    "audit": _Job("Accuracy", "audit"),
    "impact": _Job("Impact", "impact"),
    "amounts": _Job("Amounts", "impact --amount"),
    "nyc": _Job("NYC", "impact --nyc"),
    "repair": _Job("Repair", "calibrate"),
    "reasons": _Job("Reasons", "explain"),
    "minimisation": _Job("Minimising", "minimize"),
    "release": _Job("Release", "evaluate"),
    "receipt": _Job("Receipt", "sample"),
}
DATA, MONITORING, RUNS = "data", "monitoring", "runs"
EVERY_PAGE = (FRONT_PAGE, *(f"{name}.html" for name in (DATA, *_JOBS, MONITORING, RUNS)), WHOLE)


def page_names(jobs: JobRunner) -> list[str]:
    """Those of `EVERY_PAGE` that this project has."""
    idle = {f"{name}.html" for name in _JOBS if _result(jobs, name) is None}
    idle |= set() if jobs.periods else {f"{MONITORING}.html"}
    return [name for name in EVERY_PAGE if name not in idle]


def attachments(evidence: Evidence, subtitle: str) -> dict[str, Attachment]:
    """By name. Each has the dossier's `subtitle`, so that a loose sheet says where it is from."""
    jobs = evidence.jobs
    reports = {DATA: ("Data", data_report(jobs.quality, jobs.project.data))}
    rules = job_rules(jobs.project.system)
    for name, job in _JOBS.items():
        if (result := _result(jobs, name)) is not None:
            report = with_rule(result.report(), rules[name]) if name in rules else result.report()
            reports[name] = job.label, _with_origin(report, job.command)
    if jobs.periods:
        reports[MONITORING] = "Monitoring", monitoring_report(jobs)
    reports[RUNS] = "Runs", history_report(evidence.runs)
    return {
        name: Attachment(name, label, replace(report, subtitle=subtitle))
        for name, (label, report) in reports.items()
    }


def _result(jobs: JobRunner, name: str) -> Result | None:
    """A receipt that is not the release's gets no page, which could be passed on alone."""
    result: Result | None = getattr(jobs, name)
    return None if name == "receipt" and jobs.receipt_problem else result


def _with_origin(report: Report, command: str) -> Report:
    text = (
        f"This is the report of `tabtrust {command}`. The project file has keys for its "
        "main options, and any JSON that it mentions is that command's."
    )
    *earlier, last = report.sections or [Section("Method", [])]
    last = replace(last, parts=[*last.parts, Finding(text, lead="About this page.")])
    return replace(report, sections=[*earlier, last])
