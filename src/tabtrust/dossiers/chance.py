"""Whether a figure has moved between two runs by more than sampling would move it."""

import math
from collections.abc import Mapping, Sequence

from tabtrust.aggregates.proportions import LEVEL, Z95, critical_value

Margins = Sequence[float | None]
"""How far below and above a figure its 95% interval reaches. None is any distance."""


def margins(value: float, span: tuple[float, float], rows_per_person: float) -> Margins:
    """A person's rows may all say the same. Two digits are too few to give a count back."""
    reaches = (abs(end - value) * math.sqrt(rows_per_person) for end in span)
    return [float(f"{each:.2g}") if math.isfinite(each) else None for each in reaches]


def beyond_chance(
    moves: Mapping[str, float], old: Mapping[str, Margins], new: Mapping[str, Margins]
) -> dict[str, bool]:
    """For each figure that has margins in both runs, with one chance in 20 of any false alarm.

    Margins are combined as by Newcombe (1998), and widened by Bonferroni's correction.
    """
    tested = [key for key in moves if key in old and key in new]
    widening = critical_value(LEVEL / 2 / max(len(tested), 1)) / Z95

    def is_beyond(key: str) -> bool:
        rose = moves[key] > 0
        first, second = old[key][rose], new[key][not rose]
        if first is None or second is None:
            return False
        return abs(moves[key]) > widening * math.hypot(first, second)

    return {key: is_beyond(key) for key in tested}
