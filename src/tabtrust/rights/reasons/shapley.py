"""Shapley values of any model, by original column, against a whole reference population."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.rights.reasons.hybrids import Hybrids

DRAWS = 64
# The most predictions for one person's exact values, a few times what an estimate takes. It does
# not depend on how many people there are, or a person's reasons would.
_EXACT_BUDGET = 2**12
_BATCH_CELLS = 2**22
_MOST_CANDIDATES, _MOST_VALUES, _ANCHORS = 20_000, 500, 6


def shapley(hybrids: Hybrids, own: Floats, theirs: Floats, draws: int) -> tuple[Floats, bool]:
    """The values, shaped (columns, people), and whether they are exact.

    `own` and `theirs` are the scores of the people and of the donors. The values are exact where
    that is cheap. Otherwise each of `draws` donors, picked to match them all, is walked to the
    person in one order of the columns and in its reverse.
    """
    width, people = len(hybrids.codes), np.arange(len(own))
    _, donors, repeats = np.unique(
        hybrids.codes[:, len(own) :], axis=1, return_index=True, return_counts=True
    )
    each = 2**width * len(donors)
    if each <= max(_EXACT_BUDGET, 4 * draws * width):
        exact = partial(_exact, hybrids, donors=donors, shares=repeats / repeats.sum())
        return _in_batches(exact, people, each, width), True
    donors = np.tile(_herded([*hybrids.cells(), _score_bands(theirs)], draws), 2)
    orders = np.random.default_rng(0).random((draws, width)).argsort(axis=1)
    orders = np.concatenate([orders, orders[:, ::-1]])

    def walked(some: Ints) -> Floats:
        return _walked(hybrids, some, own[some], donors, theirs[donors], orders)

    values = _in_batches(walked, people, orders.size, width)
    return values + _imbalance(hybrids, donors)[:, None] * (values != 0), False


def _in_batches(work: Callable[[Ints], Floats], people: Ints, each: int, width: int) -> Floats:
    step = max(_BATCH_CELLS // (each * width), 1)
    parts = [work(people[start : start + step]) for start in range(0, len(people), step)]
    return np.concatenate([np.zeros((width, 0)), *parts], axis=1)


def _exact(hybrids: Hybrids, people: Ints, donors: Ints, shares: Floats) -> Floats:
    width = len(hybrids.codes)
    masks = (np.arange(2**width)[:, None] >> np.arange(width) & 1).astype(bool)
    person, mask, donor = np.indices((len(people), len(masks), len(donors))).reshape(3, -1)
    scores = hybrids.scores(people[person], donors[donor], masks[mask])
    worth = scores.reshape(len(people), len(masks), -1) @ shares
    weights = np.array([1 / (width * math.comb(width - 1, size)) for size in range(width)] + [0])
    sizes = masks.sum(axis=1)
    values: Floats = np.where(masks.T, weights[sizes - 1], -weights[sizes]) @ worth.T
    return values


def _walked(
    hybrids: Hybrids, people: Ints, own: Floats, donors: Ints, theirs: Floats, orders: Ints
) -> Floats:
    """Arrays are (people, walks, steps). A step to a value that the donor has too costs nothing."""
    turns, codes = orders.argsort(axis=1), hybrids.codes
    moves = codes.T[people][:, orders] != codes[orders, hybrids.people + donors[:, None]]
    made = moves.cumsum(axis=2)
    person, walk, step = np.nonzero(moves & (made < made[:, :, -1:]))
    # The score after so many moves. The first is the donor's, and the last is the person's.
    after = np.empty((len(people), len(orders), len(codes) + 1))
    after[:] = own[:, None, None]
    after[:, :, 0] = theirs
    if len(person):
        masks = turns[walk] <= step[:, None]
        scores = hybrids.scores(people[person], donors[walk], masks)
        after[person, walk, made[person, walk, step]] = scores
    gains = np.take_along_axis(after, made, 2) - np.take_along_axis(after, made - moves, 2)
    values: Floats = np.take_along_axis(gains, turns[None], 2).mean(axis=1).T
    return values


def _imbalance(hybrids: Hybrids, donors: Ints) -> Floats:
    """How much more each column adds to a score among the `donors` than among all.

    As a control variate, it makes up for rare values that a few donors cannot hold in proportion.
    """
    gaps, anchors = [], donors[:_ANCHORS]
    for column, codes in enumerate(hybrids.codes[:, hybrids.people :]):
        _, everyone, counts = np.unique(codes, return_index=True, return_counts=True)
        if len(everyone) > _MOST_VALUES:
            steps = (np.arange(_MOST_VALUES) + 0.5) / _MOST_VALUES * len(codes)
            places, counts = np.unique(counts.cumsum().searchsorted(steps), return_counts=True)
            everyone = everyone[places]
        givers = hybrids.people + np.append(donors, everyone).repeat(len(anchors))
        masks = np.broadcast_to(
            np.arange(len(hybrids.codes)) == column, (len(givers), len(hybrids.codes))
        )
        scores = hybrids.scores(givers, np.resize(anchors, len(givers)), masks)
        means = scores.reshape(-1, len(anchors)).mean(axis=1)
        gaps.append(means[: len(donors)].mean() - np.average(means[len(donors) :], weights=counts))
    return np.array(gaps)


def _herded(cells: list[Ints], draws: int) -> Ints:
    """Donors among whom each cell is as common as among them all (Welling 2009)."""
    starts = np.cumsum([0, *(each.max() + 1 for each in cells)])
    numbered = np.array(cells).T + starts[:-1]
    shares = np.bincount(numbered.ravel()) / len(numbered)
    candidates = np.arange(0, len(numbered), len(numbered) // _MOST_CANDIDATES + 1)
    numbered, owed, chosen = numbered[candidates], np.zeros(len(shares)), []
    for _ in range(draws):
        owed += shares
        chosen.append(best := int(owed[numbered].sum(axis=1).argmax()))
        owed[numbered[best]] -= 1
    return candidates[chosen]


def _score_bands(scores: Floats) -> Ints:
    return np.searchsorted(np.quantile(scores, np.arange(1, 8) / 8), scores)
