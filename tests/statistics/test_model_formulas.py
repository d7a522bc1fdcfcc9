"""Formulas, their design matrices and plain fits, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tabtrust import InputError
from tabtrust.statistics.regression.design import Design, FactorLevels
from tabtrust.statistics.regression.formula import ModelFamily, ModelFormula
from tabtrust.statistics.regression.plain import fit_plainly

RNG, ROWS = np.random.default_rng(0), 900
LEVELS = {"ward": ("A", "B", "C"), "grade": ("1", "2", "3")}
TABLE = pd.DataFrame(
    {
        "age": RNG.integers(20, 80, ROWS).astype(float),
        "net pay": RNG.lognormal(7, 0.5, ROWS),
        "ward": RNG.choice(LEVELS["ward"], ROWS),
        "grade": RNG.integers(1, 4, ROWS),
        "years": RNG.integers(1, 30, ROWS),
        "w": RNG.uniform(1, 5, ROWS),
    }
)
TABLE["y"] = TABLE.age / 10 + TABLE.grade + RNG.normal(size=ROWS)
TABLE["died"] = (RNG.random(ROWS) < TABLE.age / 120).astype(int)
TABLE["visits"] = RNG.poisson(TABLE.years * TABLE.grade / 10)
TABLE.loc[::50, "age"] = np.nan


def fitted(text, family, table=TABLE, weight=None):
    formula = ModelFormula.parse(text, [*table])
    levels = {
        each.label: FactorLevels(names, (1, 2, 3), names.index(each.reference or names[0]))
        for each in formula.predictors
        if (names := LEVELS.get(each.column)) and (each.is_categorical or each.column == "ward")
    }
    numbers = table.assign(ward=table.ward.map({"A": 1, "B": 2, "C": 3})).astype(float)
    design = Design(formula, family, levels, weight=weight)
    fit = fit_plainly(family, design.cases({name: numbers[name].to_numpy() for name in table}))
    return pd.Series(fit.coefficients, design.names), pd.Series(fit.errors, design.names)


def assert_equal(ours, params, errors):
    assert ours[0].to_dict() == pytest.approx(dict(params), rel=1e-6, abs=1e-9)
    assert ours[1].to_dict() == pytest.approx(dict(errors), rel=1e-5)


@pytest.mark.parametrize(
    "right",
    [
        "1",
        "age + ward + C(grade)",
        "age + I(age**2) + np.log(Q('net pay'))",
        "C(ward, Treatment('B')) * age",
        "C(ward) * C(grade) + grade:age",
        "age:ward",
    ],
)
@pytest.mark.parametrize(("left", "family"), [("y", "linear"), ("died", "logistic")])
def test_names_coefficients_and_errors_are_those_of_statsmodels(left, family, right):
    model = (smf.ols if family == "linear" else smf.logit)(f"{left} ~ {right}", TABLE)
    theirs = model.fit(**({} if family == "linear" else {"disp": 0}))
    assert_equal(fitted(f"{left} ~ {right}", ModelFamily(family)), theirs.params, theirs.bse)


def test_a_poisson_model_takes_an_offset():
    poisson = sm.families.Poisson()
    theirs = smf.glm("visits ~ C(grade)", TABLE, family=poisson, exposure=TABLE.years).fit()
    ours = fitted("poisson: visits ~ C(grade) + offset(log(years))", ModelFamily.POISSON)
    assert_equal(ours, theirs.params, theirs.bse)


def test_a_cox_model_is_that_of_statsmodels():
    table = TABLE.dropna()
    theirs = smf.phreg("years ~ ward + age", table, status=table.died).fit()
    names = theirs.model.exog_names
    ours = fitted("cox: years, died ~ ward + age", ModelFamily.COX)
    assert_equal(ours, zip(names, theirs.params, strict=True), zip(names, theirs.bse, strict=True))


def test_weights_give_sandwich_errors():
    table = TABLE.dropna()
    theirs = smf.wls("y ~ age + ward", table, weights=table.w).fit(cov_type="HC0")
    assert_equal(
        fitted("y ~ age + ward", ModelFamily.LINEAR, weight="w"), theirs.params, theirs.bse
    )


def test_a_collinear_or_separating_term_gets_no_number():
    coefficients, _ = fitted("y ~ age + I(2 * age) + grade", ModelFamily.LINEAR)
    assert coefficients.isna().tolist() == [False, False, True, False]
    table = TABLE.assign(died=TABLE.died * (TABLE.ward != "C"))
    coefficients, _ = fitted("died ~ ward + age", ModelFamily.LOGISTIC, table)
    assert coefficients.isna().tolist() == [False, False, True, False]


def test_a_name_may_be_written_as_it_is():
    formula = ModelFormula.parse(
        "net pay ~ hours-per-week + a:b", ["net pay", "hours-per-week", "a:b"]
    )
    assert formula.columns == ("net pay", "hours-per-week", "a:b")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y", "not understood"),
        ("y ~ age +", "not understood"),
        ("cox: years ~ age", "not understood"),
        ("Surv(years, died) ~ age", "cox: time, event"),
        ("y ~ aeg", "'age'"),
        ("y ~ age - 1", "intercept"),
        ("y ~ y", "both sides"),
        ("y ~ offset(age)", "Poisson"),
        ("y ~ C(ward, Sum)", "Treatment"),
        ("y ~ center(age)", "not understood"),
        ("y ~ I(__import__('os').remove('x'))", "not understood"),
        ("y ~ " + "(" * 3000, "--analysis"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError) as error:
        ModelFormula.parse(text, [*TABLE])
    assert cause in error.value.message
