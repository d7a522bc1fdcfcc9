"""The fitted tail, against distributions whose answers are known."""

import numpy as np
import pytest

from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.tails import Tail, TailCounts, TailPrior

EDGES = np.array([0, 5, 10, 20, 40, 80, 160, 1e9])


def fitted(beyond, sigma=5.0, bound=1e9):
    """From exact counts, given as the rows beyond each distance."""
    counts = CountEstimate(-np.diff(beyond(EDGES)), np.full(EDGES.size - 1, sigma))
    seen = TailCounts(EDGES[:-1], EDGES[1:], counts)
    return Tail.fit(seen, counts.total(), TailPrior(10.0, bound, 0.5))


def test_an_exponential_tail_gives_its_rows_its_median_and_its_mean():
    tail = fitted(lambda distances: 600 * np.exp(-distances / 20))
    assert tail.empty < 1e-9
    assert tail.expected_rows == pytest.approx(600, rel=0.08)
    assert tail.distances(np.array([0.5]))[0] == pytest.approx(20 * np.log(2), rel=0.15)
    assert tail.excess(1_000).counts[0] == pytest.approx(600 * 20, rel=0.15)


def test_an_abrupt_end_is_found():
    tail = fitted(lambda distances: 600 * (1 - distances / 40).clip(min=0))
    assert tail.quantile(tail.ends, 0.5) == pytest.approx(40, rel=0.15)


def test_no_row_is_put_beyond_a_bound():
    tail = fitted(lambda distances: 600 * (1 - distances / 40).clip(min=0), sigma=200.0, bound=40.0)
    assert tail.counts(np.array([40, np.inf])).counts[0] == 0
    assert tail.ends.max() <= 40


def test_noise_alone_seldom_passes_for_a_tail(rng):
    chances = [
        fitted(lambda distances: rng.normal(0, 5, distances.size).cumsum()).empty
        for _ in range(150)
    ]
    assert np.median(chances) > 0.6
    assert np.mean(np.array(chances) < 0.05) < 0.03
