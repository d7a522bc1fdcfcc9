import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tabtrust.aggregates import proportions


def test_the_ratio_interval_is_koopmans_published_one():
    low, high = proportions.ratio_interval(36, 40, 16, 80, proportions.critical_value(0.025))
    assert (round(low, 2), round(high, 2)) == (2.94, 7.15)


@given(*[st.integers(0, 400)] * 4)
def test_fishers_test_equals_scipys(a, b, c, d):
    expected = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert proportions.fisher_greater(a, a + b, c, c + d) == pytest.approx(expected, abs=1e-12)
    either = stats.fisher_exact([[a, b], [c, d]]).pvalue
    assert proportions.fisher_two_sided(a, a + b, c, c + d) == pytest.approx(either, abs=1e-9)


@given(st.floats(0, 3000), st.integers(1, 2000))
def test_the_chi_square_tail_equals_scipys(statistic, df):
    expected = stats.chi2.sf(statistic, df)
    assert proportions.chi_square_tail(statistic, df) == pytest.approx(
        expected, rel=1e-9, abs=1e-200
    )
