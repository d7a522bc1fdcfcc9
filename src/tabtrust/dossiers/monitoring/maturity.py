"""Which periods have their outcomes yet.

The outcomes that come in first are unlike the rest: an early default is known long before a loan is
repaid. So a period that has only those says nothing true about accuracy.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.proportions import wilson
from tabtrust.arrays import Flags, Floats
from tabtrust.dossiers.monitoring.periods import Periods

# These are set by hand. benchmarks/monitoring.py measures how often they are wrong.
_COMPLETE_SHARE = 0.95
"""Of the best period's share of known outcomes. Early ones then inflate a rate by 5% at most."""
_BLANKS_Z_THRESHOLD, _FALL_Z_THRESHOLD, _HINT_Z_THRESHOLD = 3.0, 3.5, 1.5
_NOTABLE_FALL = 0.9
"""A later rate of the outcome under this share of the earlier one may be for lack of time."""
_NEVER_KNOWN = 0.05
"""If so few on one side of the decision have an outcome, as with refused loans, none is awaited."""
_MOSTLY_KNOWN = 0.8


@dataclass(frozen=True, eq=False)
class Maturity:
    """A period is `mature` if it has its outcomes. The others are `awaited`, or else lost.

    A `doubt` says why even the mature ones may not be.
    A `hint` is a weaker one, which only matters if calibration then shows a trend.
    """

    mature: Flags
    awaited: Flags
    doubt: str = ""
    hint: str = ""

    @classmethod
    def of(
        cls,
        periods: Periods,
        outcomes: Floats,
        people: Floats,
        decided: Flags | None,
        lag: int | None,
    ) -> "Maturity":
        """`outcomes` are NaN where unknown, and else amounts, or 1 for the rarer outcome.

        The last `lag` periods are awaited whatever they hold. Stating it settles any doubt.
        """
        is_known = ~np.isnan(outcomes)
        for side in () if decided is None else (decided, ~decided):
            if people[side & is_known].sum() < _NEVER_KNOWN * people[side].sum() and is_known.any():
                people = people * ~side
                break
        sizes, known = periods.sums(people), periods.sums(people * is_known)
        shares = known / sizes.clip(min=1)
        pairs = zip(shares.tolist(), sizes.tolist(), strict=True)
        _, lows, highs = np.nan_to_num(
            [[*wilson(share, size, _BLANKS_Z_THRESHOLD)] for share, size in pairs]
        ).T
        # A short period may have more outcomes by luck, so the best is the one with surely most.
        best = shares[lows.argmax()]
        is_complete = (shares >= _COMPLETE_SHARE * best) & (known > 0)
        is_short = ~is_complete & ((highs < lows.max()) | (known == 0))
        is_late = np.arange(len(periods)) > np.flatnonzero(is_complete).max(initial=-1)
        awaited = np.logical_or.accumulate(is_short & is_late) | periods.last(lag or 0)
        mature = ~is_short & ~awaited
        if lag is not None or not mature.any():
            return cls(mature, awaited)
        if best < _MOSTLY_KNOWN:
            doubt = f"No period has outcomes for more than about {best:.0%} of its people."
            return cls(mature, awaited, doubt)
        z, fall = _fall(periods, mature, outcomes, people * is_known)
        return cls(mature, awaited, fall * (z > _FALL_Z_THRESHOLD), fall * (z > _HINT_Z_THRESHOLD))

    @property
    def lost(self) -> Flags:
        """The periods that lack outcomes although later ones have them."""
        return ~self.mature & ~self.awaited


def _fall(periods: Periods, mature: Flags, outcomes: Floats, people: Floats) -> tuple[float, str]:
    """An outcome that has not happened yet is often recorded as a no, which no blank betrays."""
    values, places = np.nan_to_num(outcomes), np.flatnonzero(mature)
    sizes, sums, squares = (periods.sums(people * values**each)[places] for each in range(3))
    variance = squares.sum() / sizes.sum() - (sums.sum() / sizes.sum()) ** 2
    if len(places) < 2 or variance <= 0 or values.min() < 0:
        return 0.0, ""
    before, after = sizes.cumsum()[:-1], sizes[::-1].cumsum()[-2::-1]
    earlier, later = sums.cumsum()[:-1] / before, sums[::-1].cumsum()[-2::-1] / after
    z = (earlier - later) / np.sqrt(variance * (1 / before + 1 / after))
    z = z * (later < _NOTABLE_FALL * earlier)
    return float(z.max()), (
        f"From {periods.names[places[z.argmax() + 1]]} on, outcomes run lower than before, as they "
        "would if some had not had time to happen."
    )
