"""Gaps in amounts and odds ratios, before and after controls, against statsmodels."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats.proportion import confint_proportions_2indep

import tabtrust
from tabtrust.errors import InputError

CONTROLS = ["income", "site", "grade", "owns"]
TERM = "C(race, Treatment('w'))"
FORMULA = f"~ {TERM} + income + C(site) + C(grade) + owns"


@pytest.fixture(scope="module")
def loans():
    rng, size = np.random.default_rng(3), 1500
    race = rng.choice(["w", "b", "h"], size, p=[0.6, 0.25, 0.15])
    income = rng.lognormal(11 - 0.3 * (race == "b"), 0.5)
    site, owns = rng.integers(12, size=size), rng.integers(2, size=size)
    merit = income / 1e5 + site / 12 + owns / 2 - 0.5 * (race == "b") - 1
    return pl.DataFrame(
        {
            "race": race,
            "income": pl.Series(income).scatter(np.arange(0, size, 75), None),
            "site": [f"s{each}" for each in site],
            "grade": rng.choice(["A", "B", "C"], size),
            "owns": owns,
            "price": 9 - merit + rng.normal(0, 1 + owns),
            "approved": (merit + rng.logistic(size=size) > 0).astype(int),
            "w": rng.uniform(1, 5, size),
            "n": rng.integers(1, 4, size),
        }
    )


def rows_of(result, table=0):
    return {row.group[0]: row for row in result.tables[table].rows}


def term(fit, group):
    name = f"{TERM}[T.{group}]"
    return np.array([fit.params[name], *fit.conf_int().loc[name]])


def review(table, **options):
    return tabtrust.impact(table, **{"groups": "race", "reference": "w"} | options)


@pytest.mark.parametrize("unit", [{}, {"weight": "w"}, {"count": "n"}])
def test_gaps_in_an_amount_are_those_of_least_squares(loans, unit):
    found = rows_of(review(loans, amount="price", controls=CONTROLS, **unit))
    frame = loans.to_pandas()
    frame = frame.loc[frame.index.repeat(frame.n)] if "count" in unit else frame
    frame = frame.reset_index(drop=True).assign(w=lambda own: own.w if "weight" in unit else 1)

    def fit(formula, rows):
        return smf.wls(f"price {formula}", rows, weights=rows.w).fit(cov_type="HC1")

    complete = frame.dropna()
    for group in "bh":
        row, own = found[group], frame[frame.race == group]
        assert [*row.difference] == pytest.approx(term(fit(f"~ {TERM}", frame), group))
        assert [*row.adjusted] == pytest.approx(term(fit(FORMULA, complete), group))
        assert [*row.adjustment.unadjusted] == pytest.approx(
            term(fit(f"~ {TERM}", complete), group)
        )
        assert row.adjustment.count == (complete.race == group).sum()
        assert "weight" in unit or row.median == pytest.approx(own.price.median())


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("unit", [{}, {"weight": "w"}, {"count": "n"}])
def test_odds_ratios_are_those_of_a_logistic_regression(loans, unit):
    found = rows_of(review(loans, decision="approved", controls=CONTROLS, **unit))
    frame = loans.to_pandas().dropna()
    weights = (
        {"var_weights": frame.w} if "weight" in unit else {"freq_weights": frame.n ** len(unit)}
    )

    def fit(formula):
        model = smf.glm(f"approved {formula}", frame, family=sm.families.Binomial(), **weights)
        return model.fit(cov_type="HC0" if "weight" in unit else "nonrobust", tol=1e-12)

    for group in "bh":
        assert [*found[group].adjusted] == pytest.approx(np.exp(term(fit(FORMULA), group)), 1e-4)
        before = np.exp(term(fit(f"~ {TERM}"), group))
        assert [*found[group].adjustment.unadjusted] == pytest.approx(before, 1e-5)


def test_a_difference_of_rates_has_newcombes_interval(loans):
    found = rows_of(review(loans, decision="approved"))
    own, base = found["b"], found["w"]
    ends = confint_proportions_2indep(own.selected, own.count, base.selected, base.count)
    assert [*own.difference] == pytest.approx([own.rate - base.rate, *ends])


@pytest.mark.parametrize(
    ("outcome", "extra", "words"),
    [
        ("decision", 1 - pl.col("approved"), "'extra' predicts the decision perfectly"),
        ("decision", pl.col("approved") * 9 + pl.col("w"), "'extra' predicts the decision"),
        ("decision", (pl.col("approved") == 0) & (pl.col("w") > 4.8), "'extra' predicts the"),
        ("decision", pl.col("income") / 1e5 + pl.col("approved") / 9, "separation"),
        ("decision", pl.col("income") * 2 + 1, "'income' and 'extra' are collinear"),
        ("amount", pl.col("site").is_in(["s1", "s2"]), "'extra' is collinear"),
        ("amount", pl.lit(1), "'extra' is the same for everyone"),
        ("amount", pl.col("race").str.to_uppercase(), "'extra' gives each person's group"),
        ("decision", pl.col("race").str.to_uppercase(), "'extra' gives each person's group"),
        ("amount", pl.col("price").exp(), "'extra' is a copy of the amount"),
        ("amount", pl.col("price") - pl.col("owns"), "give the amount exactly"),
    ],
)
def test_bad_controls_get_a_message_and_no_number(loans, outcome, extra, words):
    given = {outcome: "price" if outcome == "amount" else "approved"}
    result = review(loans.with_columns(extra=extra), controls=[*CONTROLS, "extra"], **given)
    assert not any(row.adjusted for row in result.tables[0].rows)
    assert words in " ".join(result.to_dict()["warnings"])


def test_a_small_group_or_category_that_separates_costs_the_others_nothing(loans):
    few = loans.slice(1, 14).with_columns(approved=pl.lit(1, pl.Int64))
    added = few.with_columns(race=pl.lit("x")), few.head(3).with_columns(site=pl.lit("new"))
    result = review(pl.concat([loans, *added]), decision="approved", controls=CONTROLS)
    alone = rows_of(review(loans, decision="approved", controls=CONTROLS))
    assert rows_of(result)["x"].adjusted is None
    assert [*rows_of(result)["b"].adjusted] == pytest.approx([*alone["b"].adjusted])
    assert result.tables[0].model.uninformative == 17
    assert "race: x. The cause: all who can be compared" in repr(result)


def test_a_control_that_marks_one_group_takes_only_that_groups_figure(loans):
    marked = loans.with_columns(is_h=pl.col("race") == "h")
    found = rows_of(review(marked, amount="price", controls=["income", "is_h"]))
    assert (found["h"].adjusted, found["b"].adjusted.low > 0) == (None, True)


@pytest.mark.parametrize(("name", "reference"), [("price", "w"), ("salary", "b")])
def test_the_good_end_follows_from_the_name(loans, name, reference):
    table = loans.filter(pl.col("race") != "h").rename({"price": name})
    result = tabtrust.impact(table, groups="race", amount=name)
    assert result.tables[0].reference.group == (reference,)
    assert not result.passes


def test_an_amount_of_unknown_direction_is_asked_about(loans, cli, refused):
    loans.rename({"price": "y"}).write_csv("t.csv")
    shown = json.loads(cli("impact t.csv --groups race --amount y --json").out)
    assert "--favourable" in shown["warnings"][0]
    assert not shown["passes"]
    assert "--favourable" in refused("impact t.csv --groups race --amount y --threshold 0.9")
    line = "impact t.csv --groups race --amount y --favourable low --controls income --threshold"
    assert cli(line, 0.97, "--report", "r.html", "--excel", "r.xlsx").code == 1
    assert cli(line, 0.8).code == 0


@pytest.mark.parametrize("more", [{}, {"by": "grade"}, {"controls": CONTROLS}])
def test_a_report_is_the_same_whatever_a_hidden_person_is_paid(loans, more):
    table = loans.with_columns(
        sex=pl.when(pl.col("n") == 1).then(pl.lit("f")).otherwise(pl.lit("m"))
    )

    def page(price):
        lone = table.slice(1, 1).with_columns(race=pl.lit("x"), price=pl.lit(price))
        result = review(pl.concat([table, lone]), groups=["race", "sex"], amount="price", **more)
        return result._repr_html_()

    assert page(2.0) == page(40.0)


def test_the_outcome_is_no_control(loans):
    with pytest.raises(InputError, match="which is the outcome"):
        review(loans, amount="price", controls=["price"])


@pytest.fixture(scope="module")
def inferred(loans):
    rng = np.random.default_rng(5)
    shares = rng.dirichlet([0.3, 0.3, 0.3], len(loans)) / 4
    shares += 0.75 * (loans["race"].to_numpy()[:, None] == np.array(["w", "b", "h"]))
    rare = rng.uniform(0, 0.02, len(loans))
    shares = np.column_stack([shares * (1 - rare[:, None]), rare])
    return loans.hstack(pl.DataFrame(shares, ["p_w", "p_b", "p_h", "p_rare"]))


def test_inferred_gaps_are_those_of_least_squares_on_the_probabilities(inferred):
    names, frame = ["p_w", "p_b", "p_h", "p_rare"], inferred.to_pandas()
    options = {"group_probabilities": names, "reference": "p_w", "controls": ["owns", "site"]}
    amount = rows_of(tabtrust.impact(inferred, amount="price", **options))["p_b"]
    rate = rows_of(tabtrust.impact(inferred, decision="approved", **options))["p_b"]
    groups, controls = "~ p_b + p_h + p_rare", " + owns + C(site)"

    def gap(fit):
        return np.array([fit.params["p_b"], *fit.conf_int().loc["p_b"]])

    for found, formula in [
        (amount.difference, f"price {groups}"),
        (amount.adjusted, f"price {groups}{controls}"),
        (rate.difference, f"approved {groups}"),
    ]:
        assert [*found] == pytest.approx(gap(smf.ols(formula, frame).fit(cov_type="HC1")))
    logit = smf.logit(f"approved {groups}{controls}", frame).fit(disp=0)
    assert [*rate.adjusted] == pytest.approx(np.exp(gap(logit)), 1e-4)
    assert rate.inferred.weighted == pytest.approx(np.average(frame.approved, weights=frame.p_b))


@pytest.mark.parametrize("end", ["high", "low"])
def test_a_wild_estimate_is_neither_reference_nor_verdict(inferred, end):
    names = ["p_w", "p_b", "p_h", "p_rare"]
    result = tabtrust.impact(inferred, group_probabilities=names, score="w", favourable=end)
    rare = rows_of(result)["p_rare"]
    assert (rare.reference, rare.below_threshold, result.passes) == (False, None, True)
    assert "Not judged: p_rare" in repr(result)


def test_one_probability_is_compared_with_the_rest(inferred, refused):
    result = tabtrust.impact(inferred, group_probabilities="p_b", decision="approved")
    assert [row.group for row in result.tables[0].rows] == [("p_b",), ("(other)",)]
    assert rows_of(result)["p_b"].difference.high < 0
    inferred.write_csv("t.csv")
    assert "forbids" in refused("impact t.csv --nyc --group-probabilities p_b --decision approved")


def test_hiding_a_small_part_neither_hides_the_gap_nor_shows_its_people():
    """Ten of forty women have the worst job, and make most of the gap."""
    rng = np.random.default_rng(2)
    table = pl.DataFrame(
        {
            "sex": ["f"] * 40 + ["m"] * 300,
            "job": ["low"] * 10 + ["high"] * 315 + ["low"] * 15,
            "salary": rng.normal(1e5, 9e3, 340),
        }
    ).with_columns(pl.col("salary") - 5e4 * (pl.col("job") == "low"))
    result = tabtrust.impact(table, groups="sex", amount="salary", by="job", controls="job")
    exact, shown = (own[0].rows[1] for own in (result.tables, result.published))
    assert (shown.significant, shown.below_threshold) == (True, True)
    assert shown.mean == pytest.approx(exact.mean, abs=3e3)
    assert shown.mean % 5000 == 0 != exact.mean % 5000
    assert shown.adjusted.value % 1000 == 0 != exact.adjusted.value % 1000


@pytest.mark.parametrize("outcome", [0, 1])
def test_a_code_far_beyond_a_controls_values_is_no_separation(loans, outcome):
    coded = (pl.col("approved") == outcome) & (pl.col("w") > 4.97)
    table = loans.with_columns(income=pl.when(coded).then(1e10).otherwise("income"))
    found = rows_of(review(table, decision="approved", controls=["income"]))["b"]
    # Approval rises with income, so coded approvals say nothing, and coded refusals undo that.
    rest = table.filter(~coded).drop_nulls().to_pandas()
    fit = smf.logit(f"approved ~ {TERM}" + " + income" * outcome, rest).fit(disp=0)
    assert [*found.adjusted] == pytest.approx(np.exp(term(fit, "b")), 1e-3)


def test_a_few_outliers_with_both_outcomes_do_not_throw_the_fit(loans):
    table = loans.with_columns(
        term=pl.Series(np.where(np.arange(1500) < 4, 1e6, 360 * loans["n"])),
        approved=pl.Series([1, 0, 0, 0, *(loans["w"][4:] > 1.2).cast(int)]),
    )
    found = rows_of(review(table, decision="approved", controls=["term"]))["b"]
    frame = table.to_pandas().assign(term=lambda own: own.term / 1e6)
    fit = smf.logit(f"approved ~ {TERM} + term", frame).fit(
        disp=0, method="bfgs", gtol=1e-9, maxiter=999
    )
    assert [*found.adjusted] == pytest.approx(np.exp(term(fit, "b")), 1e-4)
