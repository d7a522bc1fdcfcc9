"""Which statement of the law fits a system's purpose and places, as a key of `rules.toml`."""

from tabtrust.dossiers.purposes import purposes
from tabtrust.dossiers.sections import EMPLOYMENT, System

_AT_WORK = (*EMPLOYMENT, "managing-workers")


def ai_act_rule(system: System) -> str:
    """A date is only given for the duties that the purpose brings."""
    if system.purpose is None:
        return "ai_act"
    if system.purpose == "abusive-imagery":
        return "abusive_imagery"
    return f"ai_act_{purposes()[system.purpose].kind}"


def job_rules(system: System) -> dict[str, str]:
    """By page. Run alone, these jobs do not know the purpose, and cite the commonest."""
    if system.lends_in_the_us:
        return {"impact": "credit", "reasons": "reasons"}
    employs = system.purpose in _AT_WORK and system.may_be_used_in("US", "NYC")
    return {
        "impact": "four_fifths" if employs else "screen",
        "reasons": "explanation" if system.may_be_used_in("EU") else "no_rule_on_reasons",
    }
