"""What the reports say of the law, which is kept with its date in `rules.toml`."""

import tomllib
from dataclasses import replace
from importlib import resources

from tabtrust.report.content import Finding, Part, Report


def legal_note(rule: str) -> Finding:
    """One rule's status, and what these figures are not."""
    rules = tomllib.loads(resources.files(__package__).joinpath("rules.toml").read_text("utf-8"))
    return Finding(
        f"{rules[rule]} This page computes evidence, and draws no legal conclusion.",
        lead=f"The law, as of {rules['as_of']}.",
    )


def with_rule(report: Report, rule: str) -> Report:
    """The report with this rule as its legal note, for a caller who knows the system's purpose."""
    note = legal_note(rule)

    def fitted(part: Part) -> Part:
        return note if isinstance(part, Finding) and part.lead == note.lead else part

    sections = [replace(each, parts=[*map(fitted, each.parts)]) for each in report.sections]
    return replace(report, sections=sections)
