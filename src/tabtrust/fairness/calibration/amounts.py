"""The default repair of an amount, taken only as far as held-out rows bear it out.

A few huge amounts can pass a stage's own test by chance, since the loss misjudges their variance.
So the whole correction is tested once more, in a way that assumes nothing about the variance.
"""

import math
from dataclasses import replace

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.fairness.calibration import auto
from tabtrust.fairness.calibration.curve import Curve
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.links import AmountLink

# These were tuned on the tables of benchmarks/amounts.py, and on scores that were right already.
_Z_THRESHOLD = 2.0
"""Below it scores are left alone, and above it the correction is shrunk as by James and Stein."""
_ENSEMBLE_GAIN = 1.2
"""The folds' average is less noisy than the one fold that a row is judged by."""
_MOST_INFLATION = 2.0
"""Of a row's spread, where its score is to be lowered."""
_UNCAPPED = 0.9
"""The quantile of the moves' sizes at which the second test caps them."""


def fit(examples: Examples, link: AmountLink) -> auto.CrossFit:
    """The `share` of the link that comes back says how much of the correction is made."""
    whole, scores = auto.fit(examples, link), examples.score
    by_fold = whole.by_fold() + _curve_optimism(examples, link, whole.correction.curve)
    held_out = auto.held_out(examples, by_fold)
    moves, errors = ((each - scores) / link.unit for each in (held_out, examples.label))
    # Rows that lack their rare large amounts have a low mean and a low spread. If the scores are
    # right, the true spread is higher in proportion.
    inflation = (
        (scores / held_out.clip(min=1e-9 * link.unit)).clip(1, _MOST_INFLATION)
        if link.logarithmic
        else 1.0
    )
    # A few outliers may hide a broad gain, or be the whole gain. So both are looked for.
    cap = np.quantile(abs(moves), _UNCAPPED)
    weights = examples.weight * moves, examples.weight * moves.clip(-cap, cap)
    link = replace(link, share=max(_share(moves, errors, each, inflation) for each in weights))
    kept = replace(whole.correction, link=link) if link.share else auto.BoostedCorrection.none(link)
    return auto.CrossFit(
        kept, lambda: link.within(scores + link.share * (by_fold - scores), scores)
    )


def _curve_optimism(examples: Examples, link: AmountLink, curve: Curve) -> Floats:
    """How much each row's amount moves if the curve is fitted without the row's fold."""
    scores, target, folds = examples.score, link.target(examples.label), examples.folds(auto.FOLDS)
    moves = np.zeros(len(scores))
    for fold in range(0 if curve.is_identity else auto.FOLDS):
        seen, own = folds != fold, scores[folds == fold]
        other = Curve.fit(link, scores[seen], target[seen], examples.weight[seen])
        moves[~seen] = np.subtract(
            *(link.mean(each(link.raw(own)), own) for each in (other, curve))
        )
    return moves


def _share(moves: Floats, errors: Floats, weight: Floats, inflation: Floats | float) -> float:
    """From the slope of the `errors` on the `moves`, and its sandwich standard error.

    Each row's `weight` has the sign of its move, as an instrument's would.
    """
    size, product = float(weight @ moves), float(weight @ errors)
    if product <= 0:
        return 0.0
    slope = product / size
    noise = math.sqrt(((inflation * weight * (errors - slope * moves)) ** 2).sum())
    return min(_ENSEMBLE_GAIN * slope, 1) * max(1 - (_Z_THRESHOLD * noise / product) ** 2, 0)
