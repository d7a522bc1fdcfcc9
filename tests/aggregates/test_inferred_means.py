import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

from tabtrust.aggregates.inferred_means import InferredMeans
from tabtrust.data.group_probabilities import REMAINDER, GroupProbabilities
from tabtrust.data.labels import Weights
from tabtrust.errors import InputError
from tabtrust.parsing.rows import Rows

RNG = np.random.default_rng(0)
SHARES = RNG.dirichlet([0.6, 0.3, 0.2], 900)
VALUES = RNG.normal(SHARES @ [1, 2, 4], 1 + SHARES[:, 0])
ONES = np.ones(900)


def read(**columns):
    return GroupProbabilities.of(Rows(pl.DataFrame(columns)), list(columns))


def test_what_the_columns_leave_is_a_group():
    assert read(p=[0.2, 1.0]).shares.tolist() == [[0.2, 0.8], [1, 0]]
    found = read(a=[50.0, 0, None], b=[25.0, 0, 10])
    assert found.names == ("a", "b", REMAINDER)
    assert found.shares.tolist() == [[0.5, 0.25, 0.25], [0, 0, 1], [0, 0, 0]]


def test_rounding_leaves_no_group_and_a_row_of_zeros_is_unknown():
    a, b, c = np.vstack([SHARES.round(2), [0, 0, 0]]).T
    found = read(a=a, b=b, c=c)
    assert found.names == ("a", "b", "c")
    assert found.shares.sum(axis=1) == pytest.approx([*ONES, 0])


@pytest.mark.parametrize("wrong", [0.9, -0.1, 50.0])
def test_other_numbers_are_refused(wrong):
    with pytest.raises(InputError, match="add up to 1 or less"):
        read(a=[0.5, 0.5, 0.5], b=[0.5, 0.5, wrong])


@pytest.mark.parametrize("persons", [None, np.arange(900) // 3])
def test_means_and_covariance_are_those_of_weighted_least_squares(persons):
    weight = np.linspace(1, 4, 900)
    found = InferredMeans.of(SHARES, VALUES, Weights.of(ONES, weight), persons=persons)
    kind = {"cov_type": "cluster", "cov_kwds": {"groups": persons}}
    fit = sm.WLS(VALUES, SHARES, weight).fit(**{"cov_type": "HC1"} if persons is None else kind)
    assert found.means == pytest.approx(fit.params)
    assert found.covariance == pytest.approx(fit.cov_params())
    assert [*found.estimate(1)][1:] == pytest.approx(fit.conf_int()[1])
    assert found.weighted[2] == pytest.approx(np.average(VALUES, weights=weight * SHARES[:, 2]))


def test_with_certain_groups_a_quotient_is_the_rate_among_those_counted():
    shares = np.eye(3)[SHARES.argmax(axis=1)]
    per, hits = RNG.random(900) < 0.5, VALUES > 2
    found = InferredMeans.of(shares, 1.0 * (hits & per), Weights.of(ONES, None), per=1.0 * per)
    among = hits[per & (shares[:, 1] == 1)]
    assert found.means[1] == pytest.approx(among.mean())
    assert found.covariance[1, 1] == pytest.approx(among.var() / among.size, rel=0.01)
    assert found.effective[1] == pytest.approx(among.size)


def test_groups_that_cannot_be_told_apart_get_no_mean():
    shares = np.column_stack([SHARES[:, :2], SHARES[:, 2] / 4, SHARES[:, 2] * 3 / 4])
    found = InferredMeans.of(shares, VALUES, Weights.of(ONES, None))
    assert found.means[:2] == pytest.approx(sm.OLS(VALUES, SHARES).fit().params[:2])
    assert np.isnan(found.means[2:]).all()
    assert found.firm.tolist() == [True, True, False, False]
