"""The fast attacks against slow and obvious ones."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabtrust.aggregates.keys import renumber
from tabtrust.evaluation.risk import neighbours
from tabtrust.evaluation.risk.features import AttackColumn
from tabtrust.evaluation.risk.singling_out import EXACT, UNUSED, PredicateSearch
from tabtrust.evaluation.risk.subjects import Subjects, SuccessCounts


def features(rng, columns, people, released):
    """Odd columns are numbers, with a stray word and a missing value as their last two ids."""
    sizes = rng.integers(4, 30, columns)
    return [
        AttackColumn(
            f"c{at}",
            size,
            rng.integers(size, size=people),
            rng.integers(size, size=released),
            np.linspace(0, 1, size - 2) if at % 2 else np.zeros(0),
            float(size),
        )
        for at, size in enumerate(sizes)
    ]


def gaps(feature, far):
    mine, theirs = np.meshgrid(feature.people, feature.released, indexing="ij")
    places = np.append(np.rint(feature.places * 4 * far), np.full(feature.size, np.nan))
    between = np.nan_to_num(abs(places[mine] - places[theirs]), nan=far)
    return np.where(mine == theirs, 0, between.clip(max=far))


@pytest.mark.parametrize(("columns", "released"), [(1, 5), (2, 1), (3, 1024), (7, 2500), (300, 40)])
def test_the_search_equals_brute_force(columns, released, rng):
    table, repeats = features(rng, columns, 37, released), rng.integers(1, 4, released)
    found = neighbours.Neighbours.search(table, repeats, lambda done: None)
    by_column = np.array([gaps(each, found.far) for each in table])
    totals = by_column.sum(axis=0)
    closest = totals.min(axis=1)

    ranked = np.sort(np.pad(totals, [(0, 0), (0, 10)], constant_values=np.inf))[:, :10]
    assert (np.minimum(ranked, closest[:, None] + found.far) == found.distances.T).all()
    assert (totals[np.arange(37), found.nearest] == closest).all()
    for halves, slack in zip(found.halves, found.slack, strict=True):
        first, second = (by_column[half].sum(axis=0) for half in halves)
        meet = (first == first.min(axis=1)[:, None]) & (second == second.min(axis=1)[:, None])
        assert ((slack == 0) == meet.any(axis=1)).all()
    for gap, credit in zip(by_column, found.credit, strict=True):
        rest = totals - gap
        tied = (rest == rest.min(axis=1)[:, None]) * repeats
        right = (tied * (gap <= int(0.08 * found.far))).sum(axis=1) / tied.sum(axis=1)
        assert credit / neighbours.FULL_CREDIT == pytest.approx(right, abs=0.003)


@given(st.integers(0, 1000), st.lists(st.sampled_from([EXACT, UNUSED]), min_size=3, max_size=3))
def test_singling_out_equals_counting_by_hand(seed, predicate):
    rng = np.random.default_rng(seed)
    table = features(rng, 3, 60, 40)
    subjects = Subjects.of(
        rng.integers(2**63, size=60, dtype=np.uint64), 30, rng.integers(20, size=60)
    )
    used = [each for each, width in zip(table, predicate, strict=True) if width == EXACT]
    cells = [tuple(each.people[row] for each in used) for row in range(60)]
    released = Counter(tuple(each.released[row] for each in used) for row in range(40))
    occupants = defaultdict(set)
    for cell, owner in zip(cells, subjects.owner, strict=True):
        occupants[cell].add(owner)
    expected = [len(occupants[cell]) == 1 and released[cell] == 1 for cell in cells]
    assert PredicateSearch(table, subjects).successes(tuple(predicate)).tolist() == expected


@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 5), max_size=60))
def test_keys_are_numbered_by_first_appearance(keys):
    numbers, size = renumber(np.array(keys, dtype=np.uint64))
    order = list(dict.fromkeys(keys))
    assert (numbers.tolist(), size) == ([order.index(key) for key in keys], len(order))


@pytest.mark.parametrize(("members", "holdout"), [(50, 5000), (2000, 500), (300, 300)])
@pytest.mark.parametrize("base", [0.001, 0.1, 0.9])
def test_intervals_cover_the_true_risk_and_chance_is_rarely_a_leak(members, holdout, base, rng):
    def scores(risk, trials):
        hits = rng.binomial([members, holdout], [base + risk * (1 - base), base], (trials, 2))
        return [SuccessCounts(first, members, second, holdout) for first, second in hits.tolist()]

    assert sum(each.beats_chance() for each in scores(0, 3000)) <= 14
    risks = [each.risk() for each in scores(0.3, 200)]
    assert sum(each.low <= 0.3 <= each.high for each in risks) >= 195
