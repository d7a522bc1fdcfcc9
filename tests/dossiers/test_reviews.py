"""A dossier of amounts, classes, controls, inferred groups, parts and stages."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from sklearn import metrics

from tabtrust.dossiers.group_figures import GROUP_FIGURES

FILE = '[audit]\nno_search = true\n{}\n[data]\nfile = "t.csv"\n'
BY_SEX = FILE.format("") + 'groups = ["sex"]\n'


@pytest.fixture
def table(folder, rng):
    women, income = rng.random(2000) < 0.5, rng.normal(size=2000)
    chances, expected = rng.dirichlet([2, 2, 2], 2000), 100 * np.exp(income / 2)
    job = rng.choice(["cook", "driver"], 2000)
    screened = rng.random(2000) < 0.9
    columns = {
        "sex": np.where(women, "F", "M"),
        "p_women": np.where(women ^ (rng.random(2000) < 0.1), 0.9, 0.1),
        "income": income,
        "job": job,
        "approved": income - 0.5 * women + rng.logistic(size=2000) > 0,
        "price": 10 - income + women + rng.normal(size=2000),
        "screened": screened,
        "hired": screened & (rng.random(2000) < np.where(women & (job == "driver"), 0.4, 0.7)),
        "cost": expected * rng.gamma(9, 1 / 9, 2000) * np.where(women, 1.2, 1),
        "expected": expected,
        "low": expected / 2,
        "high": expected * 1.5,
        "grade": np.array([*"abc"])[(rng.random((2000, 1)) > chances.cumsum(axis=1)).sum(axis=1)],
        **{f"p_{name}": each for name, each in zip("abc", chances.T, strict=True)},
    }
    pl.DataFrame(columns).write_csv("t.csv")
    return pl.DataFrame(columns).to_pandas()


def every_threshold():
    return "[thresholds]\n" + "\n".join(f"{key} = 0.5" for key in GROUP_FIGURES)


def measured(result):
    assert all(each.notes for each in result.checks if each.status == "not measured")
    return {each.key: each.value for each in result.checks if each.status != "not measured"}


def test_adjusted_gaps_of_a_decision_and_a_price_are_statsmodels(table, dossier, page):
    keys = 'decision = "approved"\namount = "price"\n[impact]\ncontrols = ["income"]\n'
    found = measured(dossier(keys + every_threshold(), BY_SEX))
    table = table.assign(woman=1 * (table.sex == "F"), approved=1 * table.approved)
    odds = np.exp(smf.logit("approved ~ woman + income", table).fit(disp=0).params["woman"])
    rates, prices = (table.groupby("sex")[name].mean() for name in ("approved", "price"))
    assert found == pytest.approx(
        {
            "min_impact_ratio": rates["F"] / rates["M"],
            "min_adjusted_odds_ratio": odds,
            "min_amount_ratio": prices["M"] / prices["F"],
            "max_adjusted_gap": smf.ols("price ~ woman + income", table).fit().params["woman"],
        }
    )
    assert "amounts.html" in page().links


def test_a_predicted_amount_has_its_own_thresholds_and_passes_no_other(table, dossier):
    data = FILE.format('interval = ["low", "high"]') + 'groups = ["sex"]\n'
    keys = 'label = "cost"\nscore = "expected"\nfavourable = "high"\n'
    found, women = measured(dossier(keys + every_threshold(), data)), table[table.sex == "F"]
    del found["min_impact_ratio"]
    assert found == pytest.approx(
        {
            "max_relative_bias": women.cost.sum() / women.expected.sum() - 1,
            "max_rmse": metrics.root_mean_squared_error(table.cost, table.expected),
            "min_r_squared": metrics.r2_score(table.cost, table.expected),
            "min_coverage": women.cost.between(women.low, women.high).mean(),
        }
    )


def test_of_several_classes_the_worst_is_judged(table, dossier):
    keys = 'label = "grade"\nscore = ["p_a", "p_b", "p_c"]\n'
    found = measured(dossier(keys + every_threshold(), BY_SEX))
    assert {*found} == {"min_auc", "min_group_auc", "max_error_rate", "max_bias"}
    areas = [metrics.roc_auc_score(table.grade == each, table[f"p_{each}"]) for each in "abc"]
    likeliest = table[["p_a", "p_b", "p_c"]].idxmax(axis=1).str[-1]
    assert found["min_auc"] == pytest.approx(min(areas))
    assert found["max_error_rate"] == pytest.approx((likeliest != table.grade).mean())


def test_a_gap_in_one_job_at_one_stage_misses_the_threshold(table, dossier):
    keys = 'decision = ["screened", "hired"]\nby = ["job"]\n[thresholds]\nmin_impact_ratio = 0.7'
    (check,) = dossier(keys, BY_SEX).checks
    assert check.status == "missed"
    assert check.where.startswith("sex: F, in job driver")


def test_inferred_groups_have_gaps_in_errors_and_no_auc(table, dossier):
    keys = 'group_probabilities = ["p_women"]\nlabel = "approved"\nscore = "income"\ncutoff = 0\n'
    keys += 'favourable = "high"\n[thresholds]\nmin_group_auc = 0.5\nmax_false_positive_gap = 0.5'
    missed = smf.ols("I(1 * (~approved & (income >= 0))) ~ p_women", table).fit().params
    refused = smf.ols("I(1 * ~approved) ~ p_women", table).fit().params
    gap = abs(missed.sum() / refused.sum() - missed["Intercept"] / refused["Intercept"])
    found = measured(dossier(keys, FILE.format("")))
    assert found == pytest.approx({"max_false_positive_gap": gap})


def test_groups_may_be_only_inferred(table, dossier):
    keys = 'group_probabilities = ["p_women"]\ndecision = "approved"\n[thresholds]\n'
    result = dossier(f"{keys}min_impact_ratio = 0.5\nmin_group_size = 10", FILE.format(""))
    fit = smf.ols("I(1 * approved) ~ p_women", table).fit().params
    assert measured(result) == pytest.approx({"min_impact_ratio": fit.sum() / fit["Intercept"]})
    assert not result.passes


def test_amounts_are_judged_in_full_where_a_page_caps_one(folder, dossier):
    spread = np.tile([-12e3, 12e3], 20)
    salary = np.concatenate([49.3e3 + spread, [9e6], 50.7e3 + spread])
    job = ["a"] * 38 + ["b"] * 3 + ["a"] * 40
    table = pl.DataFrame({"sex": ["F"] * 40 + ["M"] * 41, "job": job, "salary": salary})
    table.write_csv("t.csv")
    keys = 'amount = "salary"\nby = ["job"]\n[thresholds]\nmin_amount_ratio = 0.8'
    (check,) = dossier(keys, BY_SEX).checks
    assert check.status == "missed"
