"""Telling the reader whether the limit on each person's rows changed what the figures mean."""

from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.report.content import Finding
from tabtrust.report.words import counted

_CLEAR_Z_THRESHOLD, _BOUND_Z = 3.0, 2.0
_NEGLIGIBLE_SHARE = 0.03
"""Of the rows. If no more people than this could have lost any, it is no warning."""


def row_limit_notes(unit: PrivacyUnit, cut_short: NoisyCounts | None, rows: float) -> list[Finding]:
    """From the noisy number of people who were `cut_short`, among about so many used `rows`."""
    if cut_short is None:
        return []
    people, limit = float(cut_short.counts[0]), counted(unit.rows_per_person, "row")
    most = max(people, 0) + _BOUND_Z * cut_short.sigma
    is_clear = people > _CLEAR_Z_THRESHOLD * cut_short.sigma
    seen = (
        f"About {people:,.0f} people have more, so"
        if is_clear
        else f"Up to about {most:,.0f} people could have more, and then"
    )
    text = (
        f"The figures are of at most {limit} of each person. {seen} counts and sums are below the "
        "whole table's, and the intervals do not allow for that. --rows-per-person sets the limit."
    )
    return [Finding(text, warning=is_clear or most > _NEGLIGIBLE_SHARE * rows)]
