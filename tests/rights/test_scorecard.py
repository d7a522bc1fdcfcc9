"""What the scorecard learns, and how it reads a cell."""

import json
import math
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from borrowers import borrowers, log_odds, trained
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import tabtrust
from tabtrust.parsing.rows import Rows
from tabtrust.rights.scorecard.ordinals import RoundedColumn, ordinal_of, value_at
from tabtrust.rights.scorecard.solving import RidgeSystem, Rounding


def test_on_adult_it_is_within_a_hundredth_of_lightgbm():
    adult = tabtrust.adult().with_columns(bad=pl.col("income") == ">50K").drop("income")
    features = adult.drop("bad").cast({pl.String: pl.Categorical}).to_pandas()
    boosted = LGBMClassifier(verbose=-1, n_jobs=1).fit(features[:32561], adult["bad"][:32561])
    theirs = roc_auc_score(adult["bad"][32561:], boosted.predict_proba(features[32561:])[:, 1])
    ours = trained(adult[:32561].with_row_index("id")).predict(adult[32561:])
    assert roc_auc_score(adult["bad"][32561:], ours) > theirs - 0.007


def test_on_categories_it_is_a_ridge_logistic_regression():
    table = borrowers(4000).select("id", "home", "bad", old=pl.col("age") > 50)
    dummies = table["home", "old"].to_dummies().to_numpy()
    theirs = LogisticRegression(C=1 / 8).fit(dummies, table["bad"]).decision_function(dummies)
    assert log_odds(trained(table).predict(table)) == pytest.approx(theirs, abs=0.04)


@pytest.mark.parametrize("rate", [0.003, 0.03, 0.5, 0.99])
def test_the_mean_score_is_the_rate_of_a_rare_outcome_too(rate, rng):
    table = borrowers(20_000).with_columns(bad=rng.random(20_000) < rate)
    found, seen = trained(table).predict(table).mean(), table["bad"].mean()
    assert log_odds(found) == pytest.approx(log_odds(seen), abs=0.15)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(2015, 2025),
        np.arange(500, 510) / 10,
        np.arange(-5, 5) * 1e-6,
        np.arange(-10, 0) * 1e9,
        np.arange("2020-01", "2020-11", dtype="datetime64[M]").astype("datetime64[D]"),
    ],
)
def test_a_step_is_found_in_numbers_of_any_size_and_in_dates(values, rng):
    places = rng.integers(0, 10, 1000)
    table = pl.DataFrame({"x": values[places], "bad": places >= 6}).with_row_index("id")
    assert ((trained(table, features=["x"]).predict(table) > 0.5) == (places >= 6)).all()


def test_one_amount_unlike_its_neighbours_gets_points_unless_the_card_is_coarse(rng):
    amounts = np.where(rng.random(5000) < 0.01, 4321, rng.integers(0, 9000, 5000))
    bad = rng.random(5000) < np.where(amounts == 4321, 0.95, 0.2)
    table = pl.DataFrame({"x": amounts, "bad": bad}).with_row_index("id")
    near = pl.DataFrame({"x": [4320, 4321, 4322]})
    assert (trained(table).predict(near) > 0.6).tolist() == [False, True, False]
    coarse = trained(table, coarse=True)
    assert np.ptp(coarse.predict(near)) == 0
    assert len(set(coarse.predict(table))) <= 6


@given(st.integers(-9999, 9999), st.integers(-12, 18))
def test_a_number_of_four_digits_is_kept_exactly_and_in_order(digits, power):
    number = float(f"{digits}e{power}")
    mark = ordinal_of(number)
    assert value_at(mark) == number
    assert ordinal_of((number + value_at(mark + 1)) / 2) == mark


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (" 12.50", 12.5),
        ("12,5", 12.5),
        ("$1,200.00", 1200),
        ("1.200,5", 1200),
        ("7%", 7),
        ("2020-07-31 10:00", "2020-07"),
        ("31/07/1950", "1950-07"),
        ("007", None),
        ("V57", None),
    ],
)
def test_a_cell_is_read_alone(text, number):
    for beside in ([], ["word"], ["1.5", "2,5"]):
        cells = RoundedColumn.of(Rows(pl.DataFrame({"x": [text, *beside]})), "x")
        found = [*map(value_at, cells.ordinals.tolist()), *cells.words][cells.of_row[0]]
        assert found == (number or text)


def test_a_gap_or_a_word_that_is_spelt_anew_scores_as_before():
    table = borrowers(900).with_columns(
        age=pl.when(~pl.col("bad") | (pl.col("shoe") > 38)).then("age")
    )
    respelt = table.with_columns(
        pl.col("age").cast(str).fill_null("NA"), pl.col("home").str.to_uppercase()
    )
    assert (trained(table).predict(respelt) == trained(table).predict(table)).all()


def test_the_fingerprint_is_the_same_for_any_order_or_container(folder):
    table = borrowers(600).with_columns(age=pl.when(pl.col("shoe") > 36).then("age"))
    table.write_csv("t.csv")
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)[table.columns[::-1]]
    forms = table, shuffled, table.to_pandas(), table.to_arrow(), table.cast(pl.String), "t.csv"
    assert len({trained(each).fingerprint for each in forms}) == 1


def test_the_fingerprint_is_the_same_on_every_machine():
    places = np.arange(900)
    columns = {"x": places * 37 % 101 / 4, "y": (places % 3).astype(str)}
    table = pl.DataFrame({"id": places, **columns, "bad": places * 37 % 101 > places % 90})
    assert trained(table).fingerprint[:16] == "2df1d70b2aefb28f"


def test_an_export_scores_by_its_listed_points_and_names_nothing_rare(folder):
    table = borrowers(900).with_columns(
        id=pl.when(pl.int_range(900) < 40).then(pl.lit("regular")).otherwise("id"),
        home=pl.when(pl.int_range(900) < 40).then(pl.lit("lighthouse")).otherwise("home"),
    )
    trained(table, coarse=True).card.save("card")
    with zipfile.ZipFile("card") as archive:
        assert archive.namelist() == ["model.json"]
        card = json.loads(text := archive.read("model.json").decode())["content"]["card"]
    assert "lighthouse" not in text and "regular" not in text

    def by_hand(row):
        points = {}
        for column, test, value, own in card["points"]:
            cell = row[column]
            reached = isinstance(cell, int | float) and test == "from" and cell >= (value or 0)
            if reached or (isinstance(cell, str) and (test == "else" or cell == value)):
                points[column] = own
        return (card["base"] + sum(points.values())) / 64

    found = log_odds(tabtrust.load_model("card").predict(table))
    assert found == pytest.approx([*map(by_hand, table.iter_rows(named=True))])


def solved_in_fractions(matrix, sides):
    rows = [[*map(Fraction, own), Fraction(side)] for own, side in zip(matrix, sides, strict=True)]
    for at in range(len(rows)):
        pivot = [each / rows[at][at] for each in rows[at]]
        rows = [[a - own[at] * b for a, b in zip(own, pivot, strict=True)] for own in rows]
        rows[at] = pivot
    return [own[-1] for own in rows]


@given(st.integers(0, 10**6), st.sampled_from([1, 10**4, 10**11]))
def test_both_solvers_round_the_exact_solution(seed, weight):
    rng, column_of = np.random.default_rng(seed), np.array([-1, 0, 0, 0, 1, 1])
    design = np.hstack([np.ones((30, 1)), *(np.eye(n)[rng.integers(0, n, 30)] for n in (3, 2))])
    matrix = weight * design.T @ design + 4096 * np.eye(6)
    sides, sizes = weight * design.T @ rng.integers(-3, 4, 30), design.sum(axis=0).astype(np.int64)
    x = np.array(solved_in_fractions(matrix, sides))
    means = np.array([(x * sizes.tolist())[column_of == each].sum() / 30 for each in (0, 1)])
    values = [x[0] + means.sum(), *(x[1:] - means[column_of[1:]])]
    offset = Fraction(1, 2) + Fraction(1, 2**12) + Fraction(1, 2**47)
    truth = [math.floor(64 * each + offset) for each in values]
    system, rounding = RidgeSystem(matrix, sides, 4096), Rounding(64, column_of, sizes)
    assert system.rounded(rounding).tolist() == system.exactly(rounding).tolist() == truth


@pytest.mark.parametrize("side", [-1, 1])
def test_a_solution_a_hair_from_a_boundary_lands_on_its_own_side(side):
    # The base is the offset's complement, give or take one part in 2 ** 52.
    matrix, sides = np.diag([2.0**52, 1.0]), np.array([2.0**51 - 2**40 - 2**5 + side, 0])
    rounding = Rounding(1, np.array([-1, 0]), np.array([1, 1]))
    assert RidgeSystem(matrix, sides, 1).rounded(rounding).tolist() == [side > 0, 0]


def test_among_many_values_only_a_real_exception_gets_points_of_its_own(rng):
    amount = rng.integers(100, 700, 30_000)
    bad = rng.random(30_000) < np.where(amount == 333, 0.8, 0.3)
    table = pl.DataFrame({"id": range(30_000), "amount": amount, "bad": bad})
    model = tabtrust.train(table, label="bad", id="id").model
    scores = model.predict(pl.DataFrame({"amount": range(100, 700)}))
    assert (100 + np.flatnonzero(abs(scores - 0.3) > 0.12)).tolist() == [333]


def many_codes(rng, codes, each):
    code = np.arange(codes).repeat(each)
    bad = rng.random(len(code)) < 0.1 + 0.8 * (code % 2)
    return pl.DataFrame({"code": code + 10_000, "bad": bad}).with_row_index("id")


def test_every_text_that_eleven_people_have_gets_points_however_long_the_table(rng):
    table = many_codes(rng, 1100, 12).with_columns(code=pl.format("z{}", "code"))
    assert roc_auc_score(table["bad"], trained(table).predict(table)) > 0.9
    assert roc_auc_score(table["bad"], trained(table, min_share=0.001).predict(table)) < 0.7


def test_too_many_texts_are_refused_with_their_column(rng):
    table = many_codes(rng, 6100, 11).with_columns(code=pl.format("z{}", "code"))
    with pytest.raises(tabtrust.InputError, match="'code' has the most, with 6,102"):
        trained(table)


def test_declared_codes_are_no_amounts_in_any_later_table_or_after_forgetting(cli, rng):
    table = many_codes(rng, 200, 20)
    table.write_csv("t.csv")
    assert cli("train t.csv --label bad --id id --codes code -o m").code == 0
    assert cli("export m -o card").code == 0
    scores = tabtrust.apply("card", "t.csv").predictions
    assert roc_auc_score(table["bad"], scores) > 0.89
    for spelt in (pl.col("code"), pl.col("code").cast(float).cast(str)):
        assert (tabtrust.apply("m", table.with_columns(spelt)).predictions == scores).all()
    tabtrust.forget("m", [*range(15)])
    trained(table[15:], codes=["code"]).save("fresh")
    assert Path("m").read_bytes() == Path("fresh").read_bytes()


def test_the_opposite_label_gives_the_opposite_score():
    table = borrowers(3000)
    opposite = trained(table.with_columns(~pl.col("bad")))
    assert 1 - opposite.predict(table) == pytest.approx(trained(table).predict(table), abs=0.005)


@pytest.fixture
def protected(rng):
    table = borrowers(2000)
    race = np.where(rng.random(2000) < 0.2 + 0.5 * table["bad"].to_numpy(), "Black", "White")
    return table.with_columns(
        race=race,
        segment=(race == "Black") * 1,
        Gender=np.where(table["bad"].to_numpy() ^ (rng.random(2000) < 0.3), "F", "M"),
        loan_no=table["debt"].rank("ordinal"),
    )


def test_a_protected_column_or_an_identifier_changes_no_score(protected):
    result = tabtrust.train(protected, label="bad", id="id")
    barred = ["race", "segment", "Gender", "loan_no"]
    changed = protected.with_columns(pl.col(barred).reverse())
    assert (result.model.predict(changed) == result.model.predict(protected)).all()
    assert [*result.to_dict()["columns_left_out"]] == barred
    assert result.to_dict()["restricted_columns"] == {"age": "age"}
    assert all(name in repr(result) for name in barred)


def test_features_lets_a_protected_column_in(protected):
    model = trained(protected, features=["debt", "race"])
    assert (
        model.predict(protected.with_columns(race=pl.lit("White"))) < model.predict(protected)
    ).any()


def test_a_copy_of_the_label_stops_the_run():
    with pytest.raises(tabtrust.InputError, match="'status' gives the label away"):
        trained(borrowers(300).with_columns(status=pl.format("is {}", "bad")))
