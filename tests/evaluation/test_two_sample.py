"""The two-sample tests, against scipy and against counting by hand."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from tabtrust.evaluation.copying import duplicates, is_among
from tabtrust.evaluation.two_sample import excess_tail, g_test, marginal_counts, pearson_test

FULL = np.array([[400, 250, 90], [80, 70, 35]])


def test_each_sample_is_counted_in_each_pair_of_columns(rng):
    columns, is_first = [rng.integers(size, size=200) for size in (2, 3, 4)], rng.random(200) < 0.3
    found = marginal_counts(columns, is_first, way=2, most=10)
    assert [*found] == [(0, 1), (0, 2), (1, 2)]
    for (one, other), counts in found.items():
        tally = Counter(zip(~is_first, columns[one], columns[other], strict=True))
        assert counts.ravel().tolist() == [
            tally[each] for each in np.ndindex(2, one + 2, other + 2)
        ]
    assert marginal_counts(columns[:1], is_first, way=2, most=10) == {}


def test_full_cells_give_the_textbook_p_values():
    pearson = stats.chi2_contingency(FULL)
    assert pearson_test(FULL) == pytest.approx((pearson.pvalue, pearson.statistic / 2))
    likelihood = stats.chi2_contingency(FULL, lambda_="log-likelihood").statistic
    assert g_test(FULL) == pytest.approx(stats.chi2.sf(likelihood, 3))


def test_sparse_cells_are_tested_as_one():
    sparse, pooled = np.hstack([FULL, [[3] * 20, [1] * 20]]), np.hstack([FULL, [[60], [20]]])
    assert pearson_test(sparse)[0] == pytest.approx(stats.chi2_contingency(pooled).pvalue)
    assert g_test(sparse) == pytest.approx(
        stats.chi2_contingency(pooled, lambda_="log-likelihood").pvalue
    )


@pytest.mark.parametrize("hits", [0, 30, 31, 45, 80, 100])
def test_the_bound_on_an_excess_is_above_the_binomial_tail_and_near_it(hits):
    exact = stats.binom.sf(hits - 1, 100, 0.3)
    assert exact * (1 - 1e-9) <= excess_tail(hits, 100, 0.3) <= 15 * exact


def test_equal_rows_are_found_by_their_keys():
    keys = np.array([7, 3, 7, 9, 7], np.uint64)
    assert duplicates(keys).tolist() == [2, 0, 2, 0, 2]
    assert is_among(keys, keys[1:3]).tolist() == [True, True, True, False, True]
    assert not is_among(keys, keys[:0]).any()
