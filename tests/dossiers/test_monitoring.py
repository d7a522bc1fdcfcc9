"""A dossier by period: stability, trends, and periods whose outcomes are not in yet."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import roc_auc_score

from tabtrust.dossiers.monitoring.stability import Stability
from tabtrust.dossiers.monitoring.trend import Trend

DATA = """
[audit]
no_search = true
[data]
file = "book.csv"
groups = ["sex"]
label = "defaulted"
score = "risk"
cutoff = 0.3
favourable = { score = "low" }
period = "opened"
"""
MONTH = pl.col("opened").dt.month()


@pytest.fixture
def book(folder, rng):
    """Six months of 1,000 loans that are all alike."""
    debt = rng.normal(size=6000)
    risk = 1 / (1 + np.exp(1.2 - debt))
    columns = {"sex": rng.choice(["F", "M"], 6000), "debt": debt, "risk": risk}
    columns |= {"defaulted": 1 * (rng.random(6000) < risk), "row": np.arange(6000)}
    opened = pl.date(2024, pl.col("row") // 1000 + 1, pl.col("row") % 28 + 1)
    return pl.DataFrame(columns).with_columns(opened=opened)


@pytest.fixture
def monitored(dossier):
    def call(table, more=""):
        table.write_csv("book.csv")
        result = dossier(more, DATA)
        return result, {each.key: each for each in result.checks}

    return call


def test_the_psi_is_the_textbooks_and_its_test_the_g_test(monitored, book):
    book = book.with_columns(pl.col("debt") + 0.5 * (MONTH == 6))
    result, checks = monitored(book, "[thresholds]\nmax_input_psi = 0.1\nmax_score_psi = 0.1")
    first, last = (book.filter(each == MONTH)["debt"].to_numpy() for each in (1, 6))
    edges = [-np.inf, *np.sort(first)[99:-1:100] + 1e-12, np.inf]
    counts = np.array([np.histogram(each, edges)[0] for each in (last, first)])
    psi = stats.entropy(*counts) + stats.entropy(*counts[::-1])
    shift = next(each for each in result.jobs.population.inputs if each.period == 5)
    assert shift.stability.psi == pytest.approx(psi)
    g = stats.chi2_contingency(counts, lambda_="log-likelihood").statistic
    assert stats.chi2.isf(shift.stability.p_value, 9) == pytest.approx(g, rel=0.01)
    found = checks["max_input_psi"]
    assert (found.status, found.where) == ("missed", "debt, in 2024-06")
    assert found.value == pytest.approx(psi - 9 * 2 / 1000)
    assert checks["max_score_psi"].status == "met"


@pytest.mark.parametrize("size", [15, 60, 500])
def test_no_change_is_seldom_beyond_chance_and_nets_to_about_nothing(size, rng):
    shares = np.array([0.01, 0.04, 0.05, *[0.1] * 9])
    found = [Stability.of(*rng.multinomial([size, 2000], shares)) for _ in range(1000)]
    assert np.mean([each.p_value < 0.02 for each in found]) < 0.035
    assert np.mean([each.psi for each in found]) < 1.1 * np.mean([each.noise for each in found])


def test_the_trend_is_cochran_and_armitages_or_with_scatter_least_squares(rng):
    sizes, hits, times = np.array([200, 500, 300, 800]), np.array([20, 55, 38, 110]), np.arange(4)
    rate = hits.sum() / sizes.sum()
    found = Trend.of(times, hits / sizes, rate * (1 - rate) / sizes)
    table = sm.stats.Table(np.array([hits, sizes - hits]))
    assert found.p_value == pytest.approx(table.test_ordinal_association().pvalue, rel=0.01)
    values = rng.normal(size=4)
    found = Trend.of(times, values, 1e-3 / sizes)
    fit = sm.WLS(values, sm.add_constant(times), sizes).fit(use_t=False)
    assert (found.slope, found.p_value) == pytest.approx((fit.params[1], fit.pvalues[1]))


def test_a_short_month_is_no_alarm_and_hides_no_shift_before_it(monitored, book):
    limits = "[thresholds]\nmax_input_psi = 0.1\nlatest.max_score_psi = 0.1\nlatest.min_auc = 0.5"
    result, _ = monitored(book.head(5025), limits)
    assert result.passes
    assert result.jobs.population.scores[4].stability.psi > 0.1
    moved = book.head(5025).with_columns(pl.col("risk") ** (1 + (MONTH >= 5)))
    assert monitored(moved, limits)[1]["latest.max_score_psi"].status == "missed"


def test_a_score_that_decays_has_a_trend_and_misses_the_latest_threshold(monitored, book, rng):
    is_noise = pl.Series(rng.random(6000)) < (MONTH - 1) / 6
    book = book.with_columns(pl.when(is_noise).then(pl.col("risk").shuffle(0)).otherwise("risk"))
    limits = (
        "min_auc = 0.6\nmax_adverse_trends = 0\nlatest.min_auc = 0.6\neach_period.min_auc = 0.5"
    )
    _, checks = monitored(book, f"[thresholds]\n{limits}")
    assert [each.status for each in checks.values()] == ["met", "missed", "missed", "met"]
    last = book.filter(MONTH == 6)
    area = roc_auc_score(last["defaulted"], last["risk"])
    assert checks["latest.min_auc"].value == pytest.approx(area)
    assert checks["max_adverse_trends"].where == "AUC"


def test_early_outcomes_count_nowhere_and_their_periods_keep_the_other_figures(
    monitored, book, page
):
    is_known = (MONTH <= 4) | ((MONTH == 5) & (pl.col("defaulted") == 1))
    early = book.with_columns(pl.when(is_known).then("defaulted"))
    limits = "max_adverse_trends = 0\nmax_missing_share = 0\nlatest.min_impact_ratio = 0.8"
    result, checks = monitored(early, f"[thresholds]\n{limits}\nlatest.max_bias = 0.1")
    assert result.passes and result.jobs.audit.overall.count == 4000
    assert checks["latest.max_bias"].where.endswith("2024-04")
    assert checks["latest.min_impact_ratio"].where.endswith("2024-06")
    assert "Not mature: 2024-05 to 2024-06" in page("monitoring.html").text


def test_outcomes_that_may_not_have_happened_yet_pass_nothing_until_the_lag_is_stated(
    monitored, book
):
    book = book.with_columns(pl.col("defaulted") * ((MONTH <= 4) | (pl.col("row") % 3 == 0)))
    limits = "[thresholds]\nmin_auc = 0.6\nmax_adverse_trends = 0\n"
    result, checks = monitored(book, limits)
    assert {each.status for each in checks.values()} == {"not measured"}
    assert "From 2024-05 on" in str(result.report().warnings())
    assert monitored(book, f"{limits}[monitor]\noutcome_lag = 2")[0].passes


def test_a_table_with_no_outcome_yet_is_compared_with_a_baseline_table(monitored, book):
    book.write_csv("old.csv")
    new = book.filter(MONTH == 6).with_columns(pl.col("risk") / 2, defaulted=None)
    more = '[monitor]\nbaseline_file = "old.csv"\n[thresholds]\nmin_auc = 0.5\nmax_score_psi = 0.25'
    _, checks = monitored(new, more)
    assert checks["max_score_psi"].status == "missed"
    assert checks["min_auc"].notes == ("No period is mature.",)


def test_a_period_of_a_few_people_is_joined_to_the_one_before(monitored, book):
    periods = monitored(book.head(5003))[0].jobs.periods
    assert (periods.names[-1], periods.people[-1]) == ("2024-05 to 2024-06", 1003)


@pytest.mark.parametrize(
    ("opened", "more", "told"),
    [
        (pl.format("Q{} 2024", MONTH), "", "order in time"),
        (pl.col("row") % 200, "", "the limit is 1 to 120"),
        (pl.col("opened"), '[monitor]\nbaseline = "2023-01"', "which is no period"),
        (pl.col("opened"), "[thresholds]\nlatest.min_auk = 0.5", "Did you mean 'min_auc'"),
    ],
)
def test_periods_that_cannot_be_used_are_refused(opened, more, told, book, project, refused):
    book.with_columns(opened=opened).write_csv("book.csv")
    assert told in refused(f"dossier {project(more, DATA)} -o out")
