"""Which groups are large enough for others to be measured against."""

from tabtrust.aggregates.proportions import wilson

FOUR_FIFTHS = 0.8
"""The screen of 29 CFR 1607.4(D)."""
_FAR_AHEAD_Z_THRESHOLD = 2.6
"""One-sided 0.5%, on top of a lead that would fail the four-fifths rule."""
FIRM_REFERENCE, _FIRM_SHARE = 30, 0.05
"""The highest rate of many small groups is mostly luck. In a short table, a share is enough."""


def firm_size(everyone: float) -> float:
    """The fewest people whose rate others are measured against, in a table of so many."""
    return min(FIRM_REFERENCE, everyone * _FIRM_SHARE)


def is_far_ahead(rate: float, size: float, best: float) -> bool:
    """Whether a small group's lead over the `best` rate of the firm ones is beyond any luck."""
    return wilson(rate, size, _FAR_AHEAD_Z_THRESHOLD).low * FOUR_FIFTHS > best
