"""Interventional Shapley values of any model, by original column, against a whole population."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.rights.reasons.hybrids import Hybrids

DRAWS = 64
"""On Adult, benchmarks/rights.py finds a relative error of 4.5%; 10% with 16, and 2% with 256."""
_MAX_EXACT_PREDICTIONS = 2**12
"""For one person's exact values: a few times what an estimate takes. It does not depend on how
many people there are, or a person's reasons would."""

# These are heuristics that bound time and memory. That benchmark measures the error with them.
_BATCH_CELLS = 2**22
"""The rows times columns that a model is given at once."""
_MAX_HERDING_CANDIDATES = 20_000
_SCORE_BINS = 8
"""The quantiles of the score that the drawn rows match, beside those of each column."""
_MAX_CONTROL_VALUES, _CONTROL_ROWS = 500, 6
"""For the control variate, so many values of a column are each tried in so many rows."""


def shapley(hybrids: Hybrids, own: Floats, theirs: Floats, draws: int) -> tuple[Floats, bool]:
    """The values, shaped (columns, people), and whether they are exact.

    `own` and `theirs` are the scores of the people and of the background rows. The values are exact
    where that is cheap. Otherwise they come from antithetic permutation sampling: each of `draws`
    background rows is turned into the person in one order of the columns and in its reverse.
    """
    width, people = len(hybrids.codes), np.arange(len(own))
    _, drawn, repeats = np.unique(
        hybrids.codes[:, len(own) :], axis=1, return_index=True, return_counts=True
    )
    each = 2**width * len(drawn)
    if each <= max(_MAX_EXACT_PREDICTIONS, 4 * draws * width):
        exact = partial(_exact, hybrids, drawn=drawn, shares=repeats / repeats.sum())
        return _in_batches(exact, people, each, width), True
    drawn = np.tile(_herded([*hybrids.bins(), _score_quantiles(theirs)], draws), 2)
    orders = np.random.default_rng(0).random((draws, width)).argsort(axis=1)
    orders = np.concatenate([orders, orders[:, ::-1]])

    def sampled(some: Ints) -> Floats:
        return _by_permutation(hybrids, some, own[some], drawn, theirs[drawn], orders)

    values = _in_batches(sampled, people, orders.size, width)
    return values + _control_variate(hybrids, drawn)[:, None] * (values != 0), False


def _in_batches(work: Callable[[Ints], Floats], people: Ints, each: int, width: int) -> Floats:
    step = max(_BATCH_CELLS // (each * width), 1)
    parts = [work(people[start : start + step]) for start in range(0, len(people), step)]
    return np.concatenate([np.zeros((width, 0)), *parts], axis=1)


def _exact(hybrids: Hybrids, people: Ints, drawn: Ints, shares: Floats) -> Floats:
    width = len(hybrids.codes)
    masks = (np.arange(2**width)[:, None] >> np.arange(width) & 1).astype(bool)
    person, mask, row = np.indices((len(people), len(masks), len(drawn))).reshape(3, -1)
    scores = hybrids.scores(people[person], drawn[row], masks[mask])
    coalition_values = scores.reshape(len(people), len(masks), -1) @ shares
    weights = np.array([1 / (width * math.comb(width - 1, size)) for size in range(width)] + [0])
    sizes = masks.sum(axis=1)
    values: Floats = np.where(masks.T, weights[sizes - 1], -weights[sizes]) @ coalition_values.T
    return values


def _by_permutation(
    hybrids: Hybrids, people: Ints, own: Floats, drawn: Ints, theirs: Floats, orders: Ints
) -> Floats:
    """Arrays are (people, orders, steps). A step that changes no value needs no prediction."""
    turns, codes = orders.argsort(axis=1), hybrids.codes
    moves = codes.T[people][:, orders] != codes[orders, hybrids.people + drawn[:, None]]
    made = moves.cumsum(axis=2)
    person, order, step = np.nonzero(moves & (made < made[:, :, -1:]))
    # The score after so many moves. The first is the background row's, and the last the person's.
    after = np.empty((len(people), len(orders), len(codes) + 1))
    after[:] = own[:, None, None]
    after[:, :, 0] = theirs
    if len(person):
        masks = turns[order] <= step[:, None]
        scores = hybrids.scores(people[person], drawn[order], masks)
        after[person, order, made[person, order, step]] = scores
    gains = np.take_along_axis(after, made, 2) - np.take_along_axis(after, made - moves, 2)
    values: Floats = np.take_along_axis(gains, turns[None], 2).mean(axis=1).T
    return values


def _control_variate(hybrids: Hybrids, drawn: Ints) -> Floats:
    """How much more each column adds to a score in the `drawn` rows than in all.

    This makes up for rare values that a few rows cannot hold in proportion.
    """
    gaps, anchors = [], drawn[:_CONTROL_ROWS]
    for column, codes in enumerate(hybrids.codes[:, hybrids.people :]):
        _, everyone, counts = np.unique(codes, return_index=True, return_counts=True)
        if len(everyone) > _MAX_CONTROL_VALUES:
            steps = (np.arange(_MAX_CONTROL_VALUES) + 0.5) / _MAX_CONTROL_VALUES * len(codes)
            places, counts = np.unique(counts.cumsum().searchsorted(steps), return_counts=True)
            everyone = everyone[places]
        sources = hybrids.people + np.append(drawn, everyone).repeat(len(anchors))
        masks = np.broadcast_to(
            np.arange(len(hybrids.codes)) == column, (len(sources), len(hybrids.codes))
        )
        scores = hybrids.scores(sources, np.resize(anchors, len(sources)), masks)
        means = scores.reshape(-1, len(anchors)).mean(axis=1)
        gaps.append(means[: len(drawn)].mean() - np.average(means[len(drawn) :], weights=counts))
    return np.array(gaps)


def _herded(bins: list[Ints], draws: int) -> Ints:
    """Rows among which each bin is as common as among them all, by herding (Welling 2009)."""
    starts = np.cumsum([0, *(each.max() + 1 for each in bins)])
    numbered = np.array(bins).T + starts[:-1]
    shares = np.bincount(numbered.ravel()) / len(numbered)
    candidates = np.arange(0, len(numbered), len(numbered) // _MAX_HERDING_CANDIDATES + 1)
    numbered, owed, chosen = numbered[candidates], np.zeros(len(shares)), []
    for _ in range(draws):
        owed += shares
        chosen.append(best := int(owed[numbered].sum(axis=1).argmax()))
        owed[numbered[best]] -= 1
    return candidates[chosen]


def _score_quantiles(scores: Floats) -> Ints:
    return np.searchsorted(np.quantile(scores, np.arange(1, _SCORE_BINS) / _SCORE_BINS), scores)
