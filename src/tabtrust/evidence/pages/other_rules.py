"""The evidence that bears on New York City's law, on US credit law and on the GDPR."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tabtrust.evidence.pages.excerpts import Excerpts
from tabtrust.evidence.project import EMPLOYMENT
from tabtrust.fairness.law import legal_note
from tabtrust.report.content import Finding, Link, Part, Section
from tabtrust.report.words import counted, listed

if TYPE_CHECKING:
    from tabtrust.evidence.result import Dossier


def other_rules(dossier: "Dossier", excerpts: Excerpts) -> Iterator[Section]:
    """A rule gets a section if the purpose and a place call for it, or if its jobs were run."""
    project = dossier.project
    system = project.system
    if project.nyc or (system.purpose in EMPLOYMENT and not system.used_in):
        yield Section("New York City's Local Law 144", [*_nyc(excerpts), legal_note("nyc")])
    lends = system.purpose == "credit" and system.may_be_used_in("US", "NYC")
    if lends:
        yield Section("US credit law", [*_credit(dossier, excerpts), legal_note("credit")])
    jobs = project.minimize, project.erasure, project.evaluate, not lends and project.explain
    if system.may_be_used_in("EU") or any(jobs):
        yield Section("Personal data and the GDPR", [*_gdpr(dossier, excerpts), legal_note("gdpr")])


def _unexamined(lead: str, section: str) -> list[Part]:
    return [Finding(f"Not examined. The section [{section}] would do that.", lead=lead)]


def _topic(lead: str, question: str, parts: list[Part], section: str) -> list[Part]:
    return [Finding(question, lead=lead), *parts] if parts else _unexamined(lead, section)


def _nyc(excerpts: Excerpts) -> list[Part]:
    if not (parts := excerpts.of("nyc")):
        return [
            Finding(
                'If the tool is used there, add "NYC" to used_in under [system] for its tables.'
            )
        ]
    text = (
        "The rule has every category published, however small, so that page hides none. Take it "
        "out before passing on a dossier whose summary is not yet public."
    )
    return [Finding(text), *parts]


def _credit(dossier: "Dossier", excerpts: Excerpts) -> Iterator[Part]:
    question = "What would each applicant who is refused be told?"
    yield from _topic("Reasons for adverse action.", question, excerpts.of("reasons"), "explain")
    if (impact := dossier.jobs.impact) is None:
        return
    fixed = [f"{name} {value}" for name, value in impact.choices.fixed_reference.items()]
    text = (
        f"The reference is fixed at {listed(fixed)}, so a ratio can pass 1."
        if fixed
        else "The reference is the highest group. Lenders usually fix it, as reference under "
        "[impact] does."
    )
    yield from (Finding(text, lead="Rates of approval."), Link("impact"))


def _gdpr(dossier: "Dossier", excerpts: Excerpts) -> Iterator[Part]:
    yield from _topic(
        "Minimisation, Article 5(1)(c).",
        "How little of the table would a model need?",
        excerpts.of("minimisation"),
        "minimize",
    )
    yield from _erasure(dossier)
    yield from _topic(
        "Explanation, Articles 15(1)(h) and 22.",
        "The model gives each person with an adverse decision its principal reasons.",
        excerpts.of("reasons")[-1:],
        "explain",
    )
    if not (release := excerpts.of("release")):
        return
    text = (
        "Does it give anyone away, and could it stand in for the real one? Under the AI Act's "
        "Article 4a, sensitive data may be used against bias only if synthetic or anonymised data "
        "would not do."
    )
    yield from (Finding(text, lead="The released table, Recital 26."), *release)
    if (made := dossier.jobs.receipt) is not None and made.model.receipt is not None:
        promise = made.model.receipt.promise()
        text = f"{promise.text} Nothing checks that the table was drawn from this model."
        yield from (Finding(text, promise.warning, "The model file's receipt."), Link("receipt"))


def _erasure(dossier: "Dossier") -> list[Part]:
    lead = "Erasure, Article 17."
    if (erasure := dossier.jobs.erasure) is None:
        return _unexamined(lead, "erasure")
    text = (
        f"The model has {erasure.remaining or 'none'} of the {counted(erasure.listed, 'id')} "
        f"on the list. Its fingerprint starts `{erasure.fingerprint[:16]}`. A mistyped id also "
        "counts as gone, and tables, backups and earlier exports were not searched."
    )
    return [Finding(text, bool(erasure.remaining), lead)]
