"""The purposes that a project file can pick, and the tier of the EU AI Act that each falls in."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources

PROHIBITED, HIGH_RISK, UNDETERMINED = "prohibited", "high risk", "not determined"
TIERS = {
    "prohibited": PROHIBITED,
    "annex_iii": HIGH_RISK,
    "annex_i": HIGH_RISK,
    "transparency": "transparency duties",
    "minimal": "minimal risk",
}


@dataclass(frozen=True)
class Purpose:
    """`kind` is a key of `TIERS`."""

    kind: str
    words: str
    article: str


@cache
def purposes() -> dict[str, Purpose]:
    """By the name that a project file gives."""
    text = resources.files(__package__).joinpath("purposes.toml").read_text("utf-8")
    return {
        name: Purpose(kind, *entry)
        for kind, entries in tomllib.loads(text).items()
        for name, entry in entries.items()
    }
