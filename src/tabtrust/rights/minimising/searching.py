"""Which schemes to retrain on, so as to find the coarsest that passes in few fits."""

from collections.abc import Sequence, Set

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.kernels import in_threads
from tabtrust.rights.minimising.form_column import FormColumn, in_order
from tabtrust.rights.minimising.path import FloatingSearch, SchemePath
from tabtrust.rights.minimising.refining import refinements
from tabtrust.rights.minimising.result import SchemeScore
from tabtrust.rights.minimising.retraining import Buckets, Candidate, Retraining

# These are heuristics. benchmarks/rights.py measures the time and the losses that result.
_MAX_SEARCHED_CELLS = 1_000_000
"""The rows times columns that the additive search reads. Retraining reads all rows."""
_FIRST_LEG, _SECOND_LEG = (0, 2, 5, 10, 16, 24, 32), (8, 20, 64)
_REFINED_LEG = (0, 4, 16, 40, 100, 250, 1_000)
"""The splits at which a model is retrained: in two legs of that search, and in its refinements."""

Tried = list[tuple[SchemeScore, Candidate]]


def choose(
    trial: Retraining, costs: Sequence[float], sensitive: Set[int], max_loss: float
) -> tuple[tuple[SchemeScore, Candidate], Tried]:
    """The coarsest scheme that passes, or else the closest, and those that it was chosen from.

    It keeps one of the `sensitive` columns only if a search without that one fails.
    """

    def without(barred: Set[int]) -> tuple[tuple[SchemeScore, Candidate], Tried]:
        prices = [np.inf if at in barred else cost for at, cost in enumerate(costs)]
        tried = _search(trial, prices, max_loss)
        passing = (each for each in tried if each[0].within(max_loss))
        return next(passing, min(tried, key=lambda each: each[0].loss)), tried

    def kept(candidate: Candidate) -> set[int]:
        return {at for at in sensitive if candidate[-1][at].any()}

    blind = without(sensitive)
    if not sensitive or blind[0][0].within(max_loss):
        return blind
    best = without(set())
    if not best[0][0].within(max_loss):
        return min(blind, best, key=lambda each: each[0][0].loss)
    for at in sorted(kept(best[0][1]), key=lambda at: -costs[at]):
        if at in (needed := kept(best[0][1])) and len(needed) > 1:
            fewer = without(sensitive - (needed - {at}))
            best = fewer if fewer[0][0].within(max_loss) else best
    return best


def _search(trial: Retraining, costs: Sequence[float], max_loss: float) -> Tried:
    """Every scheme that was retrained on, the coarsest first. An infinite cost bars a column."""
    prices = _without_duplicates(trial.form_columns, costs)
    paths = [
        _path(trial, rows[: _MAX_SEARCHED_CELLS // len(prices)], prices) for rows in trial.searched
    ]
    tried = _along(trial, [each.up_to(_FIRST_LEG[-1]) for each in paths], 0, _FIRST_LEG, max_loss)
    if not any(step.within(max_loss) for step, _ in tried):
        further = [each.up_to(_SECOND_LEG[-1]) for each in paths]
        tried += _along(trial, further, _FIRST_LEG[-1] + 1, _SECOND_LEG, max_loss)
    if not any(step.within(max_loss) for step, _ in tried):
        least = min(step.loss for step, _ in tried)
        knee = next(each for step, each in tried if step.loss <= least + max_loss / 2)
        starts = zip(trial.searched, knee, strict=True)
        finer = [refinements(trial, rows, start, prices) for rows, start in starts]
        tried += _along(trial, finer, 1, _REFINED_LEG, max_loss)
    return sorted(tried, key=lambda each: (each[0].buckets, each[0].loss))


def _path(trial: Retraining, rows: Ints, costs: Sequence[float]) -> SchemePath:
    start = FloatingSearch(
        np.stack([each.rows[rows] for each in trial.form_columns], axis=1),
        [each.size for each in trial.form_columns],
        [each.is_ordered for each in trial.form_columns],
        np.array(costs),
        trial.target.outputs(rows),
        trial.target.loss,
        trial.min_cell,
    )
    return SchemePath(start)


def _along(
    trial: Retraining,
    paths: Sequence[Sequence[Buckets]],
    start: int,
    stops: Sequence[int],
    max_loss: float,
) -> Tried:
    """Try some ever finer schemes from `start` on, and then bisect for the first that passes."""
    candidates = [
        [each[min(at, len(each) - 1)] for each in paths] for at in range(start, len(paths[-1]))
    ]
    places = sorted({min(each, len(candidates) - 1) for each in stops if candidates})
    steps = dict(
        zip(places, in_threads(lambda at: trial.score(candidates[at]), places), strict=True)
    )
    passing = min((at for at in steps if steps[at].within(max_loss)), default=0)
    failing = max((at for at in steps if at < passing), default=-1)
    while passing - failing > 1:
        middle = (passing + failing) // 2
        steps[middle] = trial.score(candidates[middle])
        if steps[middle].within(max_loss):
            passing = middle
        else:
            failing = middle
    return [(steps[at], candidates[at]) for at in sorted(steps)]


def _without_duplicates(columns: Sequence[FormColumn], costs: Sequence[float]) -> list[float]:
    """Of columns that say the same, only the cheapest is searched, or else the one with an order.

    A form that used both a degree and its years of schooling would have senseless buckets.
    """
    prices, seen = [*costs], set()
    for at in sorted(range(len(columns)), key=lambda at: (costs[at], not columns[at].is_ordered)):
        parts = in_order(columns[at].rows).tobytes()
        prices[at] = np.inf if parts in seen else costs[at]
        seen.add(parts)
    return prices
