"""The front page: the verdict, then the evidence under the headings of the AI Act's Annex IV."""

from collections.abc import Iterator, Mapping

from tabtrust.dossiers.evidence import Evidence
from tabtrust.dossiers.pages import history, thresholds
from tabtrust.dossiers.pages.attachments import DATA, MONITORING, RUNS, attachments
from tabtrust.dossiers.pages.excerpts import Excerpts
from tabtrust.dossiers.pages.legal import ai_act_rule
from tabtrust.dossiers.pages.other_rules import other_rules
from tabtrust.dossiers.purposes import PROHIBITED, UNDETERMINED, purposes
from tabtrust.dossiers.statements import STATEMENTS
from tabtrust.evaluation.diagnostics.wording import verdict as release_verdict
from tabtrust.fairness.law import legal_note
from tabtrust.report.content import Finding, Part, Report, Section, Statement, Table, Topic
from tabtrust.report.words import counted, listed
from tabtrust.version import __version__

_HEADINGS = (
    "General description",
    "Development, data and tests",
    "Monitoring, functioning and control",
    "Why these metrics",
    "Risk management",
    "Changes",
    "Standards",
    "Declaration of conformity",
    "Post-market monitoring",
)
_MISSING = "MISSING"
_NO_CONCLUSION = Finding(
    "This dossier gathers evidence, under the nine headings of the EU AI Act's Annex IV. It is no "
    "conformity assessment, independent audit or legal advice."
)


def overview(evidence: Evidence) -> Report:
    """With every other page attached."""
    project, run = evidence.project, evidence.runs[-1]
    name, version = project.system.name or project.path.name, project.system.version
    stamp = [f"run {run.number}", run.moment, f"tabtrust {__version__}"]
    stamp[:0] = [f"version {version}"] * bool(version)
    attached = attachments(evidence, " · ".join([name, *stamp]))
    excerpts = Excerpts(attached)
    computed: Mapping[int, list[Part]] = {
        1: [
            _identity(evidence),
            legal_note(ai_act_rule(project.system)),
        ],
        2: [*_development(evidence, excerpts)],
        3: [*_accuracy(evidence, excerpts), *_impact(evidence, excerpts)],
        4: [thresholds.meanings(evidence)],
        5: [*_risks(evidence, excerpts)],
        6: [*_changes(evidence)],
        **({9: _monitoring(excerpts)} if evidence.jobs.periods else {}),
    }
    sections = [
        Section(
            f"{number}. {heading}",
            [
                *computed.get(number, ()),
                *[Topic("What the provider states")] * (number in computed),
                *_statements(evidence, number),
            ],
        )
        for number, heading in enumerate(_HEADINGS, 1)
    ]
    verdict = [*thresholds.verdict(evidence)]
    tier = [_tier(evidence)]
    summary = [
        *(tier + verdict if evidence.tier.name == PROHIBITED else verdict + tier),
        *(each for each in excerpts.findings(MONITORING, 0, False) if isinstance(each, Finding)),
        *_misleading_release(evidence),
        *_unverified(evidence),
        *history.post_hoc_warning(evidence.runs),
        _still_wanted(evidence),
        history.since_last(evidence.runs, evidence.changes),
        _NO_CONCLUSION,
    ]
    return Report(
        f"Dossier: {name}",
        summary,
        [*sections, *other_rules(evidence, excerpts)],
        " · ".join(stamp),
        attachments=[*attached.values()],
    )


def _misleading_release(evidence: Evidence) -> list[Finding]:
    """Whether or not a threshold asks."""
    release = evidence.jobs.release
    return (
        []
        if release is None or release.usable
        else [release_verdict(release.diagnosis, release.scope)]
    )


def _unverified(evidence: Evidence) -> list[Finding]:
    """Evidence that was set aside, where no threshold has said so already."""
    jobs, told = evidence.jobs, {note for each in evidence.checks for note in each.notes}
    problems = {
        "No guarantee is shown.": jobs.receipt_problem,
        "Erasure is not shown.": jobs.erasure.problem if jobs.erasure else "",
    }
    return [
        Finding(text, True, lead) for lead, text in problems.items() if text and text not in told
    ]


def _tier(evidence: Evidence) -> Finding:
    tier = evidence.tier
    text = tier.reason + f" See {tier.article}." * bool(tier.article)
    lead = f"Likely tier under the EU AI Act: {tier.name}."
    return Finding(text, tier.name in (PROHIBITED, UNDETERMINED), lead)


def _still_wanted(evidence: Evidence) -> Finding:
    if not (missing := evidence.missing):
        return Finding("What they say has not been checked.", lead="Every statement is supplied.")
    names = [
        STATEMENTS[key].lead.lower()
        if section == "statements"
        else key.replace("_", " ") + " for NYC" * (section == "nyc")
        for section, _, key in (each.partition(".") for each in missing)
    ]
    lead = f"Missing, and only a person can supply {'it' if len(names) == 1 else 'them'}:"
    return Finding(f"{listed(names, len(names))}.", lead=lead)


def _statements(evidence: Evidence, heading: int) -> Iterator[Statement]:
    for key, wanted in STATEMENTS.items():
        if wanted.heading == heading:
            text = evidence.project.statements.get(key)
            yield Statement(wanted.lead, (text or wanted.asks).strip(), missing=text is None)


def _identity(evidence: Evidence) -> Table:
    system, jobs = evidence.project.system, evidence.jobs
    facts = {
        "Name": system.name,
        "Version": system.version,
        "Provider": system.provider,
        "Purpose": system.purpose and purposes()[system.purpose].words,
        "Used in": listed(system.used_in) or "not stated, so no place's rules are left out",
    }
    if jobs.audit:
        facts["Predicts that"] = jobs.audit.reading.outcome
    if jobs.impact:
        assumed = jobs.directions.assumed
        facts["Good for a person if"] = f"{jobs.impact.choices.rule}{' (assumed)' * assumed}"
    rows = [[name, text or _MISSING] for name, text in facts.items()]
    return Table(
        ["item", "as stated"],
        rows,
        marked=[at for at, text in enumerate(facts.values()) if not text],
    )


def _development(evidence: Evidence, excerpts: Excerpts) -> Iterator[Part]:
    yield from (Topic("The data", DATA), *excerpts.findings(DATA, leads=6))
    if evidence.project.data.training is None:
        text = "So nothing shows that the people tested on are new to the system."
        yield Finding(text, lead="No training table is named.")
    yield from (*excerpts.charts(DATA), Topic("Test reports", RUNS))
    files = counted(len({*evidence.jobs.digests}), "file")
    yield Finding(
        f"All were made on {evidence.runs[-1].moment}, from {files} whose hashes are in the log."
    )


def _accuracy(evidence: Evidence, excerpts: Excerpts) -> Iterator[Part]:
    yield Topic("Accuracy by group", "audit")
    if (audit := evidence.jobs.audit) is None:
        text = "It needs the true outcome as label under [data], and a decision or a score."
        if evidence.jobs.maturity and not evidence.jobs.maturity.mature.any():
            text = "No period is mature."
        yield Finding(text, True, "Accuracy was not measured.")
        return
    if audit.reading.cutoff_assumed:
        text = (
            "So the error rates here assume 0.5, and the impact ratios compare who is past the "
            "median. Give the one in use as cutoff under [data]."
        )
        yield Finding(text, True, "No cut-off is stated.")
    opening, *others = excerpts.findings("audit", leads=12)
    yield from (opening, *excerpts.digest("audit"), *others)


def _impact(evidence: Evidence, excerpts: Excerpts) -> Iterator[Part]:
    headings = {"impact": "Who gets the good result", "amounts": "Who gets what amount"}
    if not (names := [name for name in headings if name in excerpts.attached]):
        text = "It needs a decision, one score or an amount under [data]."
        yield from (Topic(headings["impact"]), Finding(text, True, "Impact was not measured."))
    for name in names:
        yield Topic(headings[name], name)
        yield from (*excerpts.findings(name, leads=2, opening=False), *excerpts.charts(name))


def _monitoring(excerpts: Excerpts) -> list[Part]:
    return [Topic("By period", MONITORING), *excerpts.findings(MONITORING, leads=6)]


def _risks(evidence: Evidence, excerpts: Excerpts) -> Iterator[Part]:
    yield Topic("Thresholds")
    if evidence.checks:
        yield Finding(
            "Of a high-risk system, Article 9 asks for tests against thresholds that were fixed "
            "beforehand. These are the project's own, and none comes from the Act. The estimate "
            "decides, whatever its interval. The log shows since which run each has stood, and "
            "cannot show what was known before the first."
        )
        yield thresholds.in_detail(evidence)
    else:
        text = "Article 9 asks for them of a high-risk system."
        yield Finding(text, True, "No threshold has been fixed.")
    if repair := excerpts.findings("repair", leads=3, opening=False):
        text = (
            "It is not part of the system, and no threshold is judged on it. Its figures are from "
            "a quarter of the rows, and its ratios are against the highest group."
        )
        yield from (Topic("A repair that was tried", "repair"), Finding(text), *repair)


def _changes(evidence: Evidence) -> Iterator[Part]:
    yield Topic("Since the last run", RUNS)
    yield history.since_last(evidence.runs, evidence.changes)
    if evidence.changes:
        yield history.change_table(evidence.changes)
