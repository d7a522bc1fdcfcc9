"""From rho to (epsilon, delta) and back."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from tabtrust.privacy.accounting import epsilon_to_rho, rho_to_epsilon, rounded_up

epsilons = st.floats(-3, 6).map(lambda power: 10**power)
deltas = st.floats(-100, -2).map(lambda power: 10**power)
repeatable = settings(derandomize=True, deadline=None, max_examples=50)


@pytest.mark.parametrize(
    ("epsilon", "delta", "simple", "tight"),
    [
        (0.1, 1e-9, 0.0001203472, 0.0001771384),
        (1, 1e-9, 0.01178116, 0.01497306),
        (10, 1e-9, 0.9812404, 1.090786),
        (1, 1e-6, 0.0174689, 0.02435597),
    ],
)
def test_both_conversions_give_the_reference_values(epsilon, delta, simple, tight):
    assert epsilon_to_rho(epsilon, delta, "simple") == pytest.approx(simple, rel=1e-6)
    assert epsilon_to_rho(epsilon, delta) == pytest.approx(tight, rel=1e-6)
    assert rho_to_epsilon(simple, delta, "simple") == pytest.approx(epsilon, rel=1e-6)
    assert rho_to_epsilon(tight, delta) == pytest.approx(epsilon, rel=1e-6)


@repeatable
@given(epsilons, deltas, st.sampled_from(["tight", "simple"]))
def test_a_round_trip_loses_next_to_nothing_and_never_gains(epsilon, delta, conversion):
    back = rho_to_epsilon(epsilon_to_rho(epsilon, delta, conversion), delta, conversion)
    assert epsilon * (1 - 1e-8) <= back <= epsilon


@repeatable
@given(epsilons, deltas)
def test_the_tight_conversion_allows_more_than_the_simple_one(epsilon, delta):
    assert epsilon_to_rho(epsilon, delta) > epsilon_to_rho(epsilon, delta, "simple")


@repeatable
@given(epsilons, deltas)
def test_gaussian_noise_at_the_converted_rho_keeps_the_promise(epsilon, delta):
    # The exact curve of Balle and Wang (2018).
    mu = math.sqrt(2 * epsilon_to_rho(epsilon, delta))
    discount = math.exp(epsilon + norm.logcdf(-mu / 2 - epsilon / mu))
    assert norm.cdf(mu / 2 - epsilon / mu) - discount <= delta


@pytest.mark.parametrize(
    ("bound", "text"),
    [(1.001, "1.01"), (0.1, "0.1"), (0.99999999, "1"), (148.4, "149"), (1234.5, "1,240"), (0, "0")],
)
def test_a_bound_is_never_shown_smaller_than_it_is(bound, text):
    assert rounded_up(bound) == text
