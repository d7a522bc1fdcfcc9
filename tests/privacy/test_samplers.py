"""The real noise, against its exact distribution and OpenDP's own account of its cost."""

import numpy as np
import pytest
from exact_tails import discrete_gaussian
from scipy.special import softmax
from scipy.stats import binom

from tabtrust.privacy import mechanisms, noise
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.mechanisms import Request

# A tenth of one in a million, so that the whole file fails by chance less often than that.
FALSE_ALARM = 1e-7


def agrees(draws, chances):
    """Exact binomial tests of every outcome, which together err less often than `FALSE_ALARM`."""
    seen = np.bincount(draws, minlength=len(chances))
    below, above = binom.cdf(seen, len(draws), chances), binom.sf(seen - 1, len(draws), chances)
    return 2 * len(chances) * min(below.min(), above.min()) >= FALSE_ALARM


def is_discrete_gaussian(draws, scale):
    points, chances = discrete_gaussian(scale)
    cuts = np.unique([0, 1, *np.ceil(scale * np.array([-3, -2, -1, 1, 2, 3]))])
    return agrees(np.digitize(draws, cuts), np.bincount(np.digitize(points, cuts), chances))


def ample():
    return Budget(1e6, 1e-9, discovers_values=False)


@pytest.mark.parametrize("rho", [2.0, 0.05, 1e-5])
def test_counts_get_discrete_gaussian_noise_of_the_scale_charged(rho):
    budget, counts = ample(), np.arange(15_000)
    noisy = mechanisms.gaussian(budget, Request("test", (), rho), counts, 1)
    assert noisy.sigma == budget.steps[0].scale
    assert is_discrete_gaussian(noisy.counts - counts, noisy.sigma)


@pytest.mark.parametrize(("drawn", "claimed"), [(0.5, 0.5), (18, 20)])
def test_rounded_or_slightly_small_noise_would_be_noticed(drawn, claimed):
    draws = np.rint(np.random.default_rng(0).normal(0, drawn, 15_000))
    assert not is_discrete_gaussian(draws, claimed)


def test_noise_is_fresh_whatever_numpy_is_seeded_with():
    def draw():
        np.random.seed(0)
        return noise.add_gaussian(np.zeros(50, dtype=np.int64), 100.0).tolist()

    assert draw() != draw()


def test_a_choice_follows_the_exponential_mechanism_even_among_huge_scores():
    # Permute-and-flip, which OpenDP uses under pure privacy, would pick the leader far more often.
    gaps = np.array([0, -2, -5])
    draws = [noise.noisy_argmax(2**60 + gaps, 2.0) for _ in range(1_500)]
    assert agrees(draws, softmax(gaps / 2.0))


def test_lazy_admissibility_gives_the_exponential_mechanism_over_the_admissible():
    scores = np.array([9_000, 1_000, 2_500, 900, 0, 2_000, -500])
    allowed = np.array([False, True, False, False, True, True, True])
    log_prior = np.log([1, 1, 1, 4, 4, 0.25, 1])
    budget, request = ample(), Request("test", (), 0.5)
    draws = [
        mechanisms.exponential(budget, request, scores, 1_000, log_prior, allowed.__getitem__)
        for _ in range(1_000)
    ]
    odds = np.where(allowed, scores / budget.steps[0].scale + log_prior, -np.inf)
    assert agrees(draws, softmax(odds))
    assert len(budget.steps) == len(draws)


def test_a_choice_with_nothing_admissible_gives_none_and_is_still_charged():
    budget, request = ample(), Request("test", (), 0.5)
    winner = mechanisms.exponential(budget, request, np.arange(3), 1, np.zeros(3), lambda _: False)
    assert winner is None
    assert len(budget.steps) == 1


@pytest.mark.parametrize("maker", ["make_gaussian", "make_noisy_max"])
@pytest.mark.parametrize(("sensitivity", "rho"), [(1, 0.3), (7, 1e-6), (65_536, 0.002)])
def test_the_rho_charged_is_what_opendp_says_of_its_own_measurement(
    monkeypatch, maker, sensitivity, rho
):
    made, make = [], getattr(noise, maker)
    monkeypatch.setattr(noise, maker, lambda *given: made.append(make(*given)) or made[-1])
    budget = ample()
    call = budget, Request("test", (), rho), np.arange(3), sensitivity
    if maker == "make_gaussian":
        mechanisms.gaussian(*call)
    else:
        mechanisms.exponential(*call, np.zeros(3), lambda _: True)
    assert made[0].map(sensitivity) == pytest.approx(budget.steps[0].rho, rel=1e-12, abs=0)
    assert 0.999 * rho <= budget.steps[0].rho <= rho
