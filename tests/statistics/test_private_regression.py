"""Private models, against statsmodels and against the truth that made the rows."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import tabtrust

pytestmark = pytest.mark.usefixtures("seeded_noise")

RIGHT = "age + dose + C(ward)"
TRUTH = {"age": 0.02, "dose": 0.0, "C(ward)[T.B]": 0.5, "C(ward)[T.C]": -0.3}
FORMULAS = {
    "linear": f"pressure ~ {RIGHT}",
    "logistic": f"died ~ {RIGHT}",
    "poisson": f"poisson: visits ~ {RIGHT} + offset(log(years))",
    "cox": f"cox: days, seen ~ {RIGHT}",
}


def cohort(rows, seed=0):
    """Every response has the coefficients of `TRUTH`. The residuals of pressure are skewed."""
    rng = np.random.default_rng(seed)
    age, ward = rng.integers(20, 90, rows), rng.choice(3, rows, p=[0.45, 0.3, 0.25])
    linear = 0.02 * (age - 55) + np.array([0, 0.5, -0.3])[ward]
    years, days = rng.integers(1, 4, rows), 400 * rng.weibull(1.3, rows) * np.exp(-linear / 1.3)
    leaves = rng.uniform(50, 900, rows)
    return pl.DataFrame(
        {
            "age": age,
            "dose": (age / 20 + rng.gamma(4, 1, rows)).round(1),
            "ward": np.array([*"ABC"])[ward],
            "years": years,
            "pressure": (100 + linear + rng.gamma(3, 1, rows)).round(2),
            "died": np.where(rng.random(rows) < 1 / (1 + np.exp(1 - linear)), "yes", "no"),
            "visits": rng.poisson(years * np.exp(linear) * rng.gamma(4, 1 / 4, rows)),
            "days": np.minimum(days, leaves).round(1),
            "seen": (days < leaves).astype(int),
            "weight": np.where(ward == 0, 30, 10),
        }
    )


def plain(family, table):
    table = table.with_columns(died=(pl.col("died") == "yes").cast(int)).to_pandas()
    if family == "cox":
        fit = smf.phreg(f"days ~ {RIGHT}", table, status=table.seen).fit()
        return dict(zip(fit.model.exog_names, zip(fit.params, fit.bse, strict=True), strict=True))
    if family == "poisson":
        model = smf.glm(
            f"visits ~ {RIGHT}", table, family=sm.families.Poisson(), exposure=table.years
        )
    else:
        model = (smf.ols if family == "linear" else smf.logit)(FORMULAS[family], table)
    fit = model.fit(cov_type="HC0", **({"disp": 0} if family == "logistic" else {}))
    return {name: (fit.params[name], fit.bse[name]) for name in fit.params.index}


def private(table, formula, epsilon=1, **settings):
    return tabtrust.stats(table, epsilon=epsilon, analysis=formula, **settings).analyses[0]


@pytest.mark.parametrize("family", FORMULAS)
def test_with_a_huge_budget_the_fit_is_that_of_statsmodels(family):
    table = cohort(4_000)
    ours, theirs = private(table, FORMULAS[family], 2_000), plain(family, table)
    assert (ours.family, {each.name for each in ours.terms}) == (family, {*theirs})
    for name, (value, error) in theirs.items():
        assert ours[name].value == pytest.approx(value, abs=0.35 * error)
        assert ours[name].high - ours[name].low == pytest.approx(3.92 * error, rel=0.12)


@pytest.mark.parametrize("family", FORMULAS)
def test_intervals_cover_the_truth_and_are_not_idle(family):
    fits = [private(cohort(4_000, seed), FORMULAS[family]) for seed in range(20)]
    covered = [
        fit[name].low <= value <= fit[name].high for fit in fits for name, value in TRUTH.items()
    ]
    assert np.mean(covered) >= 0.88
    assert np.mean([fit["age"].low > 0 for fit in fits]) >= 0.8


def test_a_model_of_categories_is_fitted_to_one_table():
    table = cohort(4_000).with_columns(seen=pl.col("seen") * 5)
    theirs = smf.logit("I(1 * (died == 'yes')) ~ ward + seen", table.to_pandas()).fit(disp=0)
    result = tabtrust.stats(table, epsilon=100, analysis="died ~ ward + seen")
    assert result.receipt.steps[-1].rho > 0.8 * result.receipt.rho
    for term, (low, high) in zip(result.analyses[0].terms, theirs.conf_int().values, strict=True):
        assert (term.low, term.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_a_small_trial_is_covered_and_seldom_finds_an_effect_that_is_not_there():
    trials = (cohort(600, seed).select("died", arm=pl.col("age") % 2) for seed in range(100))
    arms = [private(each, "died ~ arm")["arm"] for each in trials]
    assert np.mean([each.is_significant for each in arms]) <= 0.1
    assert np.median([each.high - each.low for each in arms]) < 1.3


def test_too_few_rows_give_a_wide_interval_or_a_reason():
    for rows in (0, 30, 300, 900):
        fit = private(cohort(rows), FORMULAS["logistic"])
        assert fit.problem or fit["age"].low <= TRUTH["age"] <= fit["age"].high


def test_weights_give_the_weighted_fit():
    table = cohort(6_000)
    theirs = smf.wls("pressure ~ age", table.to_pandas(), weights=table["weight"]).fit(
        cov_type="HC0"
    )
    ours = private(table, "pressure ~ age", 500, weight="weight")["Intercept"]
    assert ours.value == pytest.approx(theirs.params["Intercept"], abs=0.01)
    assert ours.high - ours.low == pytest.approx(3.92 * theirs.bse["Intercept"], rel=0.12)


def test_a_linear_model_of_yes_and_no_is_of_the_share_of_yes():
    table = cohort(4_000)
    share = private(table, "linear: died ~ 1", 20)["Intercept"]
    assert share.value == pytest.approx((table["died"] == "yes").mean(), abs=0.005)


def test_text_is_not_read_as_weights():
    assert "holds text" in private(cohort(4_000), "pressure ~ age", 3, weight="ward").problem


def test_a_persons_rows_are_not_taken_for_independent():
    once = cohort(3_000).with_row_index("patient")
    settings = {"person": "patient", "rows_per_person": 3}
    error = plain("linear", once)["age"][1]
    age = private(pl.concat([once] * 3), FORMULAS["linear"], 2_000, **settings)["age"]
    assert age.high - age.low == pytest.approx(3.92 * error, rel=0.15)


def test_collinear_terms_get_no_sign_and_spoil_no_other():
    fit = private(cohort(6_000), "pressure ~ age + I(2 * age) + C(ward)", 5)
    assert not (fit["age"].is_significant or fit["I(2 * age)"].is_significant)
    assert fit["C(ward)[T.B]"].low > 0


def test_a_term_says_so_if_its_reference_is_not_the_first_level():
    rare = pl.format("A{}", pl.int_range(pl.len()))
    table = cohort(6_000).with_columns(ward=pl.when(ward="A").then(rare).otherwise("ward"))
    result = tabtrust.stats(table, epsilon=3, analysis="pressure ~ ward")
    (fit,) = result.analyses
    assert fit["C(ward, Treatment('B'))[T.C]"].value == pytest.approx(-0.8, abs=0.3)
    assert "could not be named" in result.to_dict()["warnings"][0]


def test_a_term_that_few_rows_bear_on_gets_no_sign_and_a_warning():
    table = cohort(4_000).with_columns(rare=(pl.int_range(pl.len()) < 8).cast(int))
    result = tabtrust.stats(table, epsilon=1, analysis="died ~ age + rare")
    assert not result.analyses[0]["rare"].is_bounded and result.analyses[0]["age"].low > 0
    assert "too few rows bear on rare" in result.to_dict()["warnings"][0]
    assert result.table.filter(column="rare")["value"].item() is None


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("ward ~ age", "more than two"),
        ("logistic: visits ~ age", "more than two"),
        ("pressure ~ np.log(ward)", "holds text"),
        ("pressure ~ C(ward, Treatment('Z'))", "not among"),
        ("I(pressure * 1e200) ~ age", "too large"),
        ("pressure ~ I(age / 1e20)", "too small"),
        ("logistic: I(seen * 2) ~ age", "Too few rows have the event"),
        ("logistic: I(seen * 0 + 1) ~ age", "Too few rows lack the event"),
        ("cox: days, seen ~ country", "Only one value"),
        ("poisson: visits ~ age + offset(I(days / 20))", "did not settle"),
    ],
)
def test_a_model_that_does_not_suit_the_rows_says_why_and_leaves_its_budget(formula, cause):
    table = cohort(4_000).with_columns(country=pl.lit("Wales"))
    result = tabtrust.stats(table, epsilon=3, analysis=[formula, "pressure ~ age"])
    assert cause in result.analyses[0].problem and result.analyses[1]["age"].low > 0
    assert sum(step.rho for step in result.receipt.steps) > 0.99 * result.receipt.rho


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx"])
def test_the_command_writes_coefficients_beside_tables(cli, output):
    cohort(4_000).write_csv("in.csv")
    outcome = cli(f"stats in.csv --epsilon 3 --by ward -o {output} --analysis", "died ~ age")
    assert outcome.code == 0 and "odds ratio" in outcome.out
    if output == "out.csv":
        terms = pl.read_csv(output).filter(figure="coefficient")["column"]
    else:
        terms = pl.read_excel(output, sheet_name="Model 1")["term"]
    assert terms.to_list() == ["Intercept", "age"]


@pytest.fixture(scope="module")
def released():
    rules = {"rules": [{"forbid": {"ward": "C", "years": 3}}]}
    return {
        family: tabtrust.synth(cohort(6_000), epsilon=2, analysis=formula, schema=rules)
        for family, formula in FORMULAS.items()
    }


def assert_agrees(family, table, analysis):
    for name, (value, _) in plain(family, table).items():
        term = analysis[name]
        assert abs(value - term.value) <= (term.high - term.low) / 4


@pytest.mark.parametrize("family", FORMULAS)
def test_synthetic_rows_agree_with_the_receipt_and_keep_their_rules(released, family):
    release = released[family]
    assert_agrees(family, release.table, release.analyses[0])
    assert release.table.filter(ward="C", years=3).is_empty()
    assert release.to_dict()["analyses"][0]["terms"][0].keys() == {"name", "value", "low", "high"}


def test_so_does_a_sample_from_the_saved_model(released, tmp_path):
    released["cox"].model.save(tmp_path / "model")
    again = tabtrust.sample(tmp_path / "model", rows=2_500, seed=3)
    assert again.analyses == released["cox"].analyses
    assert_agrees("cox", again.table, again.analyses[0])


def test_the_receipt_of_a_short_sample_warns_of_its_own_rows(released):
    warnings = tabtrust.sample(released["linear"], rows=3, seed=0).to_dict()["warnings"]
    assert any("could not be made to agree" in each for each in warnings)


def test_rows_agree_under_the_weights_that_are_written(rng):
    table = cohort(8_000).select("age", "ward", "pressure", "weight")
    table = table.with_columns((pl.col("weight") * rng.lognormal(0, 0.7, 8_000)).round())
    formula = "pressure ~ age + ward"
    release = tabtrust.synth(table, epsilon=3, method="mst", analysis=formula, weight="weight")
    for seed in range(3):
        rows = tabtrust.sample(release, seed=seed).table.to_pandas()
        fit = smf.wls(formula, rows, weights=rows["weight"]).fit().params
        for term in release.analyses[0].terms:
            assert abs(fit[term.name] - term.value) <= (term.high - term.low) / 4


def test_a_terms_name_means_the_same_in_rows_that_have_other_values():
    rare = pl.format("Z{}", pl.int_range(pl.len()))
    table = cohort(6_000).select(
        "pressure", ward=pl.when(pl.col("ward") == "C").then(rare).otherwise("ward")
    )
    release = tabtrust.synth(table, epsilon=3, method="mst", analysis="pressure ~ ward")
    fit = smf.ols("pressure ~ C(ward, Treatment('A'))", release.table.to_pandas()).fit().params
    for term in release.analyses[0].terms:
        assert abs(fit[term.name] - term.value) <= (term.high - term.low) / 4


def test_an_event_that_is_too_rare_to_name_still_has_rows():
    table = cohort(1_500).select(
        "ward", fell=pl.when(pl.col("age") > 85).then(pl.lit("fall")).otherwise(pl.lit("none"))
    )
    release = tabtrust.synth(table, epsilon=1, analysis="fell ~ 1")
    assert (release.table["fell"] != "none").mean() == pytest.approx(4 / 70, abs=0.035)


def test_the_receipt_names_each_pair_as_measured_or_not(released):
    release = released["linear"]
    facts, names = release.to_dict(), [each.name for each in release.model.columns]
    measured = {tuple(each["columns"]) for each in facts["measured_pairs"]}
    together = [
        {names[at] for at, _ in each.marginal if at < len(names)}
        for each in release.model.measurements
    ]
    assert measured and all(any({*pair} <= each for each in together) for pair in measured)
    assert not any({*pair} <= each for pair in facts["unmeasured_pairs"] for each in together)
    assert 0 < facts["effective_rows"] <= len(release) / 2
    assert "multiply a standard error by" in repr(release)


def test_an_interval_holds_the_ordinary_slope_of_an_effect_that_levels_off():
    rng = np.random.default_rng(0)
    income = rng.lognormal(0, 0.9, 6_000).round(2)
    table = pl.DataFrame({"income": income, "y": np.log1p(income) + rng.normal(0, 0.5, 6_000)})
    slope = np.polyfit(income, table["y"], 1)[0]
    fits = [tabtrust.stats(table, epsilon=1, analysis="y ~ income").analyses[0] for _ in range(6)]
    assert sum(0 < each["income"].low <= slope <= each["income"].high for each in fits) >= 5
