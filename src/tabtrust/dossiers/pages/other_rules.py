"""The evidence that bears on New York City's law, on US credit law and on the GDPR."""

from collections.abc import Iterator

from tabtrust.data.binning import describe
from tabtrust.dossiers.evidence import Evidence
from tabtrust.dossiers.pages.excerpts import Excerpts
from tabtrust.dossiers.sections import EMPLOYMENT
from tabtrust.fairness.law import legal_note
from tabtrust.report.content import Finding, Part, Section, Topic
from tabtrust.report.words import counted


def other_rules(evidence: Evidence, excerpts: Excerpts) -> Iterator[Section]:
    """A rule gets a section if the purpose and a place call for it, or if its jobs were run."""
    project = evidence.project
    system = project.system
    if project.nyc or (system.purpose in EMPLOYMENT and not system.used_in):
        yield Section("New York City's Local Law 144", [*_nyc(evidence), legal_note("nyc")])
    if lends := system.lends_in_the_us:
        yield Section("US credit law", [*_credit(evidence, excerpts), legal_note("credit")])
    jobs = project.minimize, project.erasure, project.evaluate, not lends and project.explain
    if system.may_be_used_in("EU") or any(jobs):
        yield Section(
            "Personal data and the GDPR", [*_gdpr(evidence, excerpts), legal_note("gdpr")]
        )


def _unexamined(section: str) -> list[Part]:
    return [Finding(f"Not examined: the project file has no section [{section}].")]


def _nyc(evidence: Evidence) -> Iterator[Part]:
    """Nothing is quoted, since the summary names the small cells that this page hides."""
    if (summary := evidence.jobs.nyc) is None:
        yield Finding('Not examined. If it is used there, add "NYC" to used_in under [system].')
        return
    ratios = [row for table in summary.tables for row in table.rows if row.z is not None]
    below = sum(bool(row.below_threshold) for row in ratios)
    yield Topic("The summary to publish", "nyc")
    yield Finding(
        f"Of {counted(len(ratios), 'impact ratio')} by the EEO-1 categories, {below or 'none'} "
        f"fell below {summary.choices.threshold:g}. The rule has every category published, "
        "however small. So that page hides none, and nor does its copy in the whole dossier."
    )
    if any(key.startswith("nyc.") for key in evidence.missing):
        text = "Its dates, or the source or explanation of its data, are missing under [nyc]."
        yield Finding(text, True, "Not ready to publish.")


def _credit(evidence: Evidence, excerpts: Excerpts) -> Iterator[Part]:
    yield Topic("Reasons for adverse action", "reasons")
    yield from _reasons(excerpts)
    if (impact := evidence.jobs.impact) is None:
        return
    fixed = impact.choices.fixed_reference
    text = (
        f"The reference is fixed ({describe([*fixed], [*fixed.values()])}), so a ratio can pass 1."
        if fixed
        else "The reference is the highest group. Lenders usually fix one, under [impact]."
    )
    yield Topic("Rates of approval", "impact")
    yield Finding(f"{text} The full report has odds ratios, and tests of each gap.")


def _gdpr(evidence: Evidence, excerpts: Excerpts) -> Iterator[Part]:
    yield Topic("Minimisation, Article 5(1)(c)", "minimisation")
    if (keys := evidence.project.minimize) and keys.file:
        yield Finding(f"This was tried on {keys.file.name}.")
    yield from excerpts.findings("minimisation", leads=0) or _unexamined("minimize")
    yield Topic("Erasure, Article 17")
    yield from _erasure(evidence)
    yield Topic("Explanation, Articles 15(1)(h) and 22", "reasons")
    if evidence.jobs.reasons is not None and evidence.project.system.lends_in_the_us:
        yield Finding("Reasons were computed, as above. Whether people are told them is not known.")
    else:
        yield from _reasons(excerpts)
    if evidence.jobs.release is not None:
        yield from _release(evidence, excerpts)


def _reasons(excerpts: Excerpts) -> list[Part]:
    found = excerpts.findings("reasons", leads=0)
    return [*found, *excerpts.charts("reasons")] if found else _unexamined("explain")


def _erasure(evidence: Evidence) -> list[Part]:
    if (erasure := evidence.jobs.erasure) is None:
        return _unexamined("erasure")
    if erasure.problem:
        return [Finding(erasure.problem, True, "Erasure is not shown.")]
    listed = counted(erasure.listed, "listed id")
    lead = f"The model has {erasure.remaining or 'none'} of the {listed}."
    text = (
        f"It gives the audited scores, and its fingerprint starts `{erasure.fingerprint[:16]}`. "
        "It keeps no trace of the forgotten, so only the certificates of `tabtrust forget` show "
        "that they were once in it. Tables, backups and earlier exports were not searched."
    )
    return [Finding(text, bool(erasure.remaining), lead)]


def _release(evidence: Evidence, excerpts: Excerpts) -> Iterator[Part]:
    yield Topic("The released table, Recital 26", "release")
    yield Finding(
        "These findings also bear on the AI Act's Article 4a, under which sensitive data may be "
        "used against bias only if synthetic or anonymised data would not do."
    )
    yield from excerpts.findings("release", leads=8)
    if problem := evidence.jobs.receipt_problem:
        yield from (Topic("Its guarantee"), Finding(problem, True, "No guarantee is shown."))
    elif (made := evidence.jobs.receipt) is not None and evidence.jobs.origin is not None:
        yield Topic("Its guarantee", "receipt")
        yield (
            made.report().summary[0] if made.model.receipt is None else made.model.receipt.promise()
        )
        yield Finding(
            "The model file records that, and drawing from it again gave exactly these rows."
            if evidence.jobs.origin.exact
            else "The model file records that. The table was tested against fresh rows from it: "
            "its values and counts fit, and it has no more real rows than they have."
        )
