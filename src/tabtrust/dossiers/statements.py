"""What Annex IV asks for that only a person can supply."""

from typing import NamedTuple


class RequiredStatement(NamedTuple):
    """`heading` is the number of its heading in Annex IV."""

    heading: int
    lead: str
    asks: str


STATEMENTS = {
    "description": RequiredStatement(
        1, "Description", "What the system does, for whom, and what hardware and software it needs."
    ),
    "instructions": RequiredStatement(
        1, "Instructions for use", "What a deployer is told, and where (Article 13)."
    ),
    "design": RequiredStatement(
        2, "Design", "How it was built, what it optimises, and which trade-offs were made."
    ),
    "provenance": RequiredStatement(
        2, "Origin of the data", "How the data was collected, labelled and cleaned (Article 10)."
    ),
    "security": RequiredStatement(
        2, "Robustness and security", "How it withstands faults and attacks (Article 15)."
    ),
    "sign_off": RequiredStatement(
        2, "Sign-off", "Who is responsible for these tests, and when they signed."
    ),
    "limits": RequiredStatement(
        3, "Limits", "Where it should not be used, and what could go wrong for whom."
    ),
    "oversight": RequiredStatement(
        3, "Human oversight", "Who can question, override or stop it, and how (Article 14)."
    ),
    "metrics": RequiredStatement(
        4, "Choice of metrics", "Why these measures and thresholds suit this purpose."
    ),
    "risk_management": RequiredStatement(
        5, "Risk management", "The risks found, what was done, and what remains (Article 9)."
    ),
    "changes": RequiredStatement(
        6, "Changes to the system", "What has changed over its life, and why."
    ),
    "standards": RequiredStatement(
        7, "Standards", "The harmonised standards applied, or what was done in their place."
    ),
    "declaration": RequiredStatement(
        8, "Declaration of conformity", "Where the signed copy is kept (Article 47)."
    ),
    "monitoring": RequiredStatement(
        9, "Monitoring plan", "How it is watched and logged in use (Articles 12 and 72)."
    ),
}
