import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression, Ridge

from tabtrust.arrays import expit
from tabtrust.learners.losses import LogisticLoss, SquaredError
from tabtrust.learners.newton import linear_model, newton

ROWS = 500


@pytest.fixture
def problem(rng):
    terms = np.vstack([np.ones(ROWS), rng.normal(size=(2, ROWS))])
    label = rng.random(ROWS) < expit(np.array([-1, 1, 0.5]) @ terms)
    return terms, label * 1.0, rng.integers(1, 4, ROWS) * 1.0


def solved(derivatives, **settings):
    defaults = {"step_length": np.linalg.norm, "max_steps": 200, "tolerance": 1e-18}
    return newton(derivatives, np.zeros(3), **defaults | settings)


@pytest.mark.parametrize("damping", [0.0, 50.0])
def test_a_logistic_regression_equals_statsmodels_however_it_is_damped(damping, problem, rng):
    (terms, label, weight), offset = problem, rng.normal(size=ROWS)
    theirs = sm.GLM(label, terms.T, sm.families.Binomial(), offset, freq_weights=weight).fit()
    ours = solved(linear_model(LogisticLoss(), terms, label, weight, offset), damping=damping)
    assert ours.coefficients == pytest.approx(theirs.params)
    if not damping:
        assert ours.covariance == pytest.approx(theirs.cov_params(), rel=1e-4)


def test_a_penalty_gives_scikit_learns_ridge_under_either_loss(problem):
    terms, label, weight = problem
    for loss, theirs in (
        (LogisticLoss(), LogisticRegression(C=1 / 20, solver="newton-cholesky", tol=1e-12)),
        (SquaredError(), Ridge(alpha=20)),
    ):
        theirs.fit(terms[1:].T, label, sample_weight=weight)
        ours = solved(linear_model(loss, terms, label, weight), penalty=np.array([0, 20, 20]))
        assert ours.coefficients == pytest.approx(np.append(theirs.intercept_, theirs.coef_))


def test_a_long_step_is_shortened_and_its_decrement_is_that_of_the_whole(problem):
    terms, label, weight = problem
    target, loss = 100 * label, SquaredError()
    fit = solved(linear_model(loss, terms, target, weight), max_steps=1)
    assert np.linalg.norm(fit.coefficients) == pytest.approx(1)
    fall = weight @ (loss(target, 0) - loss(target, fit.step @ terms))
    assert fit.decrement == pytest.approx(2 * fall)
