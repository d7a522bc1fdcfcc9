"""`evaluate --analysis`: its figures against statsmodels, its verdict, and what it hides."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from surgery import ORDERED, changed, histories, surgery

import tabtrust
from tabtrust import InputError


def trial(seed, rows=1500, effect=-1.0):
    rng = np.random.default_rng(seed)
    age, treated = rng.integers(20, 80, rows), rng.random(rows) < 0.5
    risk = effect * treated + (age - 50) / 30
    return pd.DataFrame(
        {
            "age": age,
            "arm": np.where(treated, "drug", "control"),
            "site": rng.choice(["east", "north", "west"], rows),
            "grade": rng.integers(1, 4, rows),
            "died": np.where(rng.logistic(risk) > 0, "Yes", "no"),
            "pain": (risk + rng.normal(size=rows)).round(2),
            "visits": rng.poisson(np.exp(risk / 2)),
            "days": np.ceil(rng.exponential(300 * np.exp(-risk))).astype(int),
            "seen": (rng.random(rows) < 0.7).astype(int),
        }
    )


REAL, OTHERS = trial(0), trial(1)
FORMULA = "died ~ arm + age + site"


def judged(real, synthetic, formula=FORMULA, **options):
    result = tabtrust.evaluate(real, synthetic, analysis=formula, **options)
    analysis = json.loads(json.dumps(result.to_dict(), allow_nan=False))["analyses"][0]
    return result, analysis, {each["name"]: each for each in analysis["terms"]}


def assert_fitted_as(terms, side, fit):
    names, (low, high) = fit.model.exog_names, np.asarray(fit.conf_int()).T
    assert {*terms} <= {*names}
    for name, *figures in zip(names, fit.params, low, high, strict=True):
        if name in terms:
            assert [*terms[name][side].values()] == pytest.approx(figures, rel=1e-4, abs=1e-7)


def logit(right, table, **options):
    return smf.logit(f"y ~ {right}", table.assign(y=(table.died == "Yes") * 1)).fit(
        disp=0, **options
    )


def poisson(right, table):
    """With HC3 errors, for which statsmodels would give HC0 in this family."""
    fit = smf.glm(f"visits ~ {right}", table, family=sm.families.Poisson()).fit(tol=1e-12)
    scores = fit.model.score_obs(fit.params) / (1 - fit.get_hat_matrix_diag())[:, None]
    errors = np.linalg.norm(scores @ fit.cov_params().to_numpy(), axis=0)
    ends = np.c_[fit.params - 1.959964 * errors, fit.params + 1.959964 * errors]
    return SimpleNamespace(model=fit.model, params=fit.params, conf_int=lambda: ends)


@pytest.mark.parametrize(
    ("left", "family", "fit"),
    [
        ("died", "logistic", logit),
        ("pain", "linear", lambda right, table: smf.ols(f"pain ~ {right}", table).fit()),
        ("poisson: visits", "poisson", poisson),
        (
            "cox: days, seen",
            "cox",
            lambda right, table: smf.phreg(f"days ~ {right}", table, status=table.seen).fit(),
        ),
    ],
)
def test_both_tables_get_the_figures_of_statsmodels(left, family, fit):
    right, short = "arm * age + C(grade)", OTHERS.head(200)
    result, analysis, terms = judged(REAL, short, f"{left} ~ {right}")
    assert (analysis["family"], result.usable, len(terms)) == (family, True, 6 - (family == "cox"))
    assert_fitted_as(terms, "real", fit(right, REAL))
    assert_fitted_as(terms, "synthetic", fit(right, short))
    (_, a, b), (_, c, d) = (terms["age"][side].values() for side in ("real", "synthetic"))
    shared = min(b, d) - max(a, c)
    assert terms["age"]["overlap"] == pytest.approx((shared / (b - a) + shared / (d - c)) / 2)


@pytest.mark.parametrize(
    ("yes", "no", "event"), [("Yes", "no", "Yes"), ("alive", "dead", "dead"), (1, 2, "2")]
)
def test_the_event_is_a_plain_yes_or_else_the_last_value(yes, no, event):
    table = REAL.assign(died=np.where(REAL.died == "Yes", yes, no))
    assert f"The event is that died is {event}." in " ".join(repr(judged(table, table)[0]).split())


def test_errors_are_clustered_by_person():
    table = histories(surgery(1, 300)).to_pandas()
    terms = judged(table, table, "pressure ~ age + sex", person="patient", order="day")[2]
    fit = smf.ols("pressure ~ age + sex", table).fit("pinv", "cluster", {"groups": table.patient})
    assert_fitted_as(terms, "real", fit)
    assert_fitted_as(terms, "synthetic", fit)


def test_a_database_joins_a_table_with_its_ancestors():
    real = surgery(1, 300)
    mixed = changed(real, "patients", pl.col("age").shuffle(0))
    result, _, terms = judged(real, mixed, "dose ~ visits.pressure + patients.age", **ORDERED)
    table = real["drugs"].join(real["visits"], on="visit").join(real["patients"], on="patient")
    fit = smf.ols("dose ~ pressure + age", table.to_pandas()).fit(
        "pinv", "cluster", {"groups": table["patient"].to_numpy()}
    )
    assert_fitted_as({name.split(".")[-1]: each for name, each in terms.items()}, "real", fit)
    assert result.analyses[0].clustered
    with pytest.raises(InputError, match="do not pair up"):
        judged(real, real, "bills.amount ~ visits.pressure", **ORDERED)


@pytest.mark.parametrize(
    ("real", "synthetic", "change"),
    [
        (-0.7, 0.5, "sign reversed"),
        (-0.9, -0.1, "significance lost"),
        (0, 0.8, "significance gained"),
    ],
)
def test_a_changed_conclusion_makes_the_release_unusable(real, synthetic, change):
    result, _, terms = judged(trial(0, effect=real), trial(1, effect=synthetic))
    assert (terms["arm[T.drug]"]["change"], terms["arm[T.drug]"]["misleads"]) == (change, True)
    assert not result.usable
    assert "changed conclusions" in result.to_dict()["warnings"][0]


def test_significance_that_a_short_release_loses_is_told_and_put_down_to_chance():
    result, _, terms = judged(trial(0, effect=-0.4), trial(1, 80, effect=-0.4))
    assert (terms["arm[T.drug]"]["change"], result.usable) == ("significance lost", True)
    assert "Chance could explain" in " ".join(result.to_dict()["warnings"])


def counts(ratio, rows=4000):
    """Overdispersed, and alike in both arms but for the rate `ratio`."""
    visits = np.random.default_rng(0).negative_binomial(1, 1 / 21, rows // 2)
    return pd.DataFrame(
        {
            "arm": np.repeat(["control", "drug"], rows // 2),
            "visits": np.r_[visits, (visits * ratio + np.linspace(0, 0.99, rows // 2)).astype(int)],
        }
    )


def test_an_effect_that_vanishes_just_past_zero_is_lost_and_not_reversed():
    result, _, terms = judged(counts(0.7), counts(1.005), "poisson: visits ~ arm")
    term = terms["arm[T.drug]"]
    assert term["real"]["high"] < 0 < term["synthetic"]["value"]
    assert (term["change"], term["misleads"]) == ("significance lost", True)
    assert "is no longer significant" in " ".join(result.to_dict()["warnings"])


def test_overdispersed_counts_get_sandwich_intervals_and_the_report_says_so():
    real = counts(0.9)
    result, _, terms = judged(real, counts(0.97), "poisson: visits ~ arm")
    term = terms["arm[T.drug]"]
    theirs = smf.poisson("visits ~ arm", real).fit(disp=0, cov_type="HC0").conf_int().iloc[1]
    assert [term["real"]["low"], term["real"]["high"]] == pytest.approx([*theirs], abs=1e-3)
    assert (term["change"], term["beyond_chance"]) == ("significance lost", False)
    assert term["overlap"] > 0.3
    assert "sandwich (robust) errors" in " ".join(repr(result).split())


def test_constant_counts_have_no_significant_effect():
    term = judged(counts(0.7), counts(1).assign(visits=3), "poisson: visits ~ arm")[2]
    assert term["arm[T.drug]"]["change"] == "significance lost"


@pytest.mark.parametrize(("rows", "change"), [(4000, "size changed"), (1800, None)])
def test_a_halved_effect_holds_only_if_an_interval_allows_the_other_size(rows, change):
    result, _, terms = judged(counts(1.21, rows), counts(1.11, rows), "poisson: visits ~ arm")
    term = terms["arm[T.drug]"]
    assert (term["change"], term["beyond_chance"]) == (change, False)
    assert f"holds for {int(not change)} of 1" in " ".join(repr(result).split())


def test_resamples_stay_usable():
    real = REAL.head(300)
    for seed in range(8):
        resample = real.sample(frac=1, replace=True, random_state=seed)
        assert tabtrust.evaluate(real, resample, analysis=[FORMULA, "pain ~ site * arm"]).usable


@pytest.mark.parametrize(
    ("release", "reason"),
    [
        (OTHERS[OTHERS.site != "west"], "absent"),
        (OTHERS[OTHERS.site != "east"], "no reference"),
        (OTHERS.assign(died=OTHERS.died.where(OTHERS.site != "west", "no")), "separation"),
        (OTHERS.assign(arm=np.where(OTHERS.site == "west", "drug", "control")), "collinear"),
    ],
)
def test_a_term_that_the_release_cannot_estimate_gets_words(release, reason):
    term = judged(REAL, release)[2]["site[T.west]"]
    assert (term["no_synthetic"], term["synthetic"]["value"]) == (reason, None)
    assert (term["change"], term["misleads"]) == ("not estimable", True)


@pytest.mark.parametrize("release", [OTHERS.drop(columns="site"), OTHERS.assign(site=None)])
@pytest.mark.parametrize("left", ["died", "cox: days, seen"])
def test_a_column_that_the_release_lacks_misleads(release, left, tmp_path):
    result = judged(REAL, release, f"{left} ~ arm + site")[0]
    result.save(tmp_path / "page.html")
    assert not result.usable
    assert "the release has no values of site" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("rare", ["a secret", "the secret"])
def test_a_rare_level_is_fitted_but_never_named_nor_the_reference(rare, tmp_path):
    table = REAL.assign(site=REAL.site.where(REAL.index > 5, rare))
    result, analysis, terms = judged(table, table, "pain ~ site + age")
    result.save(tmp_path / "page.html")
    assert "secret" not in (tmp_path / "page.html").read_text() + json.dumps(result.to_dict())
    assert (analysis["hidden_terms"], analysis["references"]) == (1, {"site": "east"})
    site = "C(site, Treatment('east'))" if rare < "east" else "site"
    assert_fitted_as(terms, "real", smf.ols(f"pain ~ {site} + age", table).fit())
    assert "secret" in json.dumps(judged(table, table, "pain ~ site", min_cell=1)[1])


def test_terms_that_are_compared_with_a_small_cell_are_hidden():
    table = REAL[(REAL.site != "east") | (REAL.arm != "control") | (REAL.index < 30)]
    assert [*judged(table, table, "pain ~ site * arm + age")[2]] == ["age"]


def test_curves_are_those_of_kaplan_and_meier():
    curves = judged(REAL, OTHERS, "cox: days, seen ~ arm", min_cell=1)[1]["curves"]
    assert [each["level"] for each in curves] == [None, "control", "drug"]
    rows = OTHERS[OTHERS.arm == "drug"]
    theirs = sm.SurvfuncRight(rows.days, rows.seen)
    for point in curves[2]["synthetic"][1:]:
        expected = theirs.surv_prob[theirs.surv_times <= point["time"]][-1]
        assert point["survival"] == pytest.approx(expected, abs=1e-8)


def test_no_step_or_end_of_a_curve_is_of_a_few_people():
    for curve in judged(REAL, REAL, "cox: days, seen ~ site")[1]["curves"]:
        rows = REAL[REAL.site == curve["level"]] if curve["level"] else REAL
        times = [each["time"] for each in curve["real"]]
        assert pd.cut(rows.days[rows.seen == 1], times).value_counts().min() >= 11
        assert (rows.days > times[-1]).sum() >= 11
        assert curve["synthetic"] == curve["real"]


def test_names_stay_text_in_the_page(tmp_path):
    table = REAL.replace({"west": "w<script>"})
    judged(table, table, "cox: days, seen ~ site")[0].save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page
    assert "Hazard ratios, with their intervals" in page
    assert "synthetic: w&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("died ~ aeg", "'age'"),
        ("site ~ age", "numbers or two values"),
        ("logistic: grade ~ age", "two values"),
        ("cox: site, seen ~ age", "holds text"),
        ("pain ~ np.log(site)", "holds text"),
        ("pain ~ C(site, Treatment('south'))", "'south'"),
        ("age ~ C(pain)", "over 100 levels"),
        ("pain ~ np.log(-age)", "usable value"),
        ([3], "takes a formula"),
    ],
)
def test_a_model_that_the_real_rows_cannot_have_is_refused(formula, cause):
    with pytest.raises(InputError) as error:
        tabtrust.evaluate(REAL, OTHERS, analysis=formula)
    assert cause in error.value.message


def test_a_usable_verdict_says_which_effects_were_not_judged():
    verdict = str(tabtrust.evaluate(REAL, OTHERS).report().summary[0])
    assert "large effects" in verdict
    assert "--analysis" in verdict
