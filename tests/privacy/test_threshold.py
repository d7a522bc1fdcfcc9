"""Naming a value that nobody declared."""

import numpy as np
import polars as pl
import pytest
from exact_tails import chance_of_exposure

from tabtrust.privacy import mechanisms, noise
from tabtrust.privacy.budget import Budget, scale_for
from tabtrust.privacy.mechanisms import Request

REQUEST = Request("test", (), rho=1e-4, delta=1e-11)
SCALE = scale_for(1, REQUEST.rho)
THRESHOLD = mechanisms.threshold(SCALE, REQUEST.delta, 1)


@pytest.fixture
def release(monkeypatch):
    """Run the mechanism with the same chosen noise on every count."""

    def released(counts, shift=0):
        monkeypatch.setattr(noise, "add_gaussian", lambda counts, scale: counts + shift)
        values = pl.Series(list(counts), dtype=pl.String)
        tally = np.array(list(counts.values()), dtype=np.int64)
        return mechanisms.thresholded(Budget(1, 1e-9, True), REQUEST, values, tally, 1)

    return released


@pytest.mark.parametrize("rows_per_person", [1, 2, 50])
@pytest.mark.parametrize("delta", [1e-3, 1e-11, 1e-104])
def test_one_persons_value_is_named_with_a_chance_of_at_most_delta(rows_per_person, delta):
    for scale in np.geomspace(0.01, 2_000, 40):
        threshold = mechanisms.threshold(scale, delta, rows_per_person)
        assert chance_of_exposure(scale, threshold, rows_per_person) <= delta


@pytest.mark.parametrize("scale", [0.5, 3.0, 70.0])
def test_the_threshold_is_within_three_of_the_lowest_safe_one(scale):
    assert chance_of_exposure(scale, mechanisms.threshold(scale, 1e-11, 1) - 3, 1) > 1e-11


def test_a_value_is_named_exactly_when_its_noisy_count_reaches_the_threshold(release):
    common = release({"below": THRESHOLD - 6, "at": THRESHOLD - 5}, shift=5)
    assert (common.values, common.counts.tolist()) == (("at",), [THRESHOLD])
    assert common.threshold == THRESHOLD


def test_no_noise_can_name_an_ignored_value(release):
    most = mechanisms.ignored_up_to(SCALE)
    common = release({"once": 1, "ignored": most, "considered": most + 1}, shift=10**6)
    assert common.values == ("considered",)


def test_named_values_are_sorted_and_keep_their_own_counts(release):
    common = release({"c": 7_000, None: 8_000, "a": 5_000, "b": 9_000})
    assert (common.values, common.counts.tolist()) == (("a", "b", "c"), [5_000, 9_000, 7_000])
    assert common.missing == 8_000


@pytest.mark.parametrize("counts", [{}, {"a": 5_000}])
def test_the_missing_count_is_noised_when_nothing_is_missing(release, counts):
    assert release(counts, shift=3).missing == 3
