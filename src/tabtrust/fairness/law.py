"""What the reports say of the law, which is kept with its date in `rules.toml`."""

import tomllib
from importlib import resources

from tabtrust.report.content import Finding


def legal_note(rule: str) -> Finding:
    """One rule's status, and what these figures are not."""
    rules = tomllib.loads(resources.files(__package__).joinpath("rules.toml").read_text("utf-8"))
    return Finding(
        f"{rules[rule]} This page computes evidence, and draws no legal conclusion.",
        lead=f"The law, as of {rules['as_of']}.",
    )
