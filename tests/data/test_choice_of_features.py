"""Unasked, no model reads an identifier, a protected column, or a copy of one or of the label."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

import tabtrust

PROTECTED = ["sex", "gender", "Race", "black", "hispanic", "female", "RAC1P", "native-country"]
PROTECTED += ["nationality", "race_White", "applicant_sex", "ApplicantReligion", "ETHNICITY_CD"]
PROTECTED += ["is_disabled", "country_of_birth", "pct_asian", "hispan", "RIAGENDR", "sexcode"]
ORDINARY = ["blacklist", "Essex", "trace", "origination_fee", "embrace", "white_blood_cells"]
ORDINARY += ["black_friday", "man_hours", "alerts_disabled", "origin_airport", "good_faith_offer"]
ORDINARY += ["car_colour", "Middlesex", "grace_period", "mortgage", "region_id", "method"]
HIDDEN = ["a", "b", "c", "d", "e", "f", "g", "h"]


def borrowers(seed=0, rows=2000):
    """Every column but `pd` tells something of the outcome, so a model would gladly read it."""
    rng = np.random.default_rng(seed)
    race = rng.choice(["White", "Black", "Sami"], rows, p=[0.68, 0.3, 0.02])
    team, faith, ltv = rng.integers(2, size=rows), rng.integers(3, size=rows), rng.normal(size=rows)
    order = np.arange(rows)
    odds = ltv + (race == "Black") - 3 * (race == "Sami") + team - faith + 2 * order / rows - 1.5
    name = str(rng.choice(PROTECTED))
    columns = {
        name: race,
        "religion": faith,
        "team": team,
        "customer_id": order // 2,
        "a": order * 3 + 1000,
        "b": [f"K{each:x}" for each in order],
        "c": np.unique(race, return_inverse=True)[1] * 10,
        "d": race == "Sami",
        "e": np.where(race == "Black", "x", None).tolist(),
        "f": np.where(rng.random(rows) < 0.2, np.nan, 1 - team),
        "g": (race == "Black") & (team == 1),
        "h": (faith == 2) ^ (rng.random(rows) < 0.005),
        "ltv": ltv,
        "pd": expit(ltv / 2),
        "bad": rng.random(rows) < expit(odds),
    }
    return pl.DataFrame(columns), [name, "religion", "team", "customer_id", *HIDDEN]


def left_out(table, **settings):
    result = tabtrust.calibrate(table, label="bad", score="pd", **settings)
    return result.to_dict()["columns_left_out"]


def repaired(**settings):
    roles = {"label": "bad", "score": "pd", "groups": "team"}
    return lambda table: tabtrust.calibrate(table, **roles, **settings).model.predict


def calibrator(table):
    estimator = tabtrust.SubgroupCalibrator(scores="pd", groups=["team"])
    estimator.fit(table.drop("bad"), table["bad"])
    return lambda new: estimator.predict_proba(new.drop("bad"))


def minimised(table):
    result = tabtrust.minimize(table, label="bad", ignore=["team", "f", "g"])
    return lambda new: tabtrust.apply(result, new).table.to_numpy()


def minimizer(table):
    unread = "bad", "team", "f", "g"
    estimator = tabtrust.Minimizer().fit(table.drop(unread), table["bad"])
    return lambda new: estimator.transform(new.drop(unread))


FITS = {
    "auto": repaired(),
    "trees": repaired(method="boost"),
    "ridge": repaired(method="boost", auditor="ridge"),
    "learner": repaired(learner=DecisionTreeRegressor(max_depth=3, random_state=0)),
    "SubgroupCalibrator": calibrator,
    "minimize": minimised,
    "Minimizer": minimizer,
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", FITS)
def test_changing_a_protected_column_or_an_identifier_changes_no_answer(kind, seed):
    table, barred = borrowers(seed + 2 * [*FITS].index(kind))
    answer = FITS[kind](table)
    before = answer(table)
    assert np.array_equal(answer(table.with_columns(pl.col(barred).shuffle(seed))), before)
    assert not np.array_equal(answer(table.with_columns(pl.col("ltv", "pd").shuffle(seed))), before)


def test_names_are_matched_by_their_words(rng):
    names = [*PROTECTED, *ORDINARY]
    table = pl.DataFrame(rng.integers(4, size=(300, len(names))), schema=names)
    assert [*left_out(table.with_columns(pd=0.5, bad=rng.random(300) < 0.5))] == PROTECTED


def test_the_summary_and_the_json_say_what_was_left_out_and_name_age(cli, rng):
    table, barred = borrowers()
    age, married = (
        rng.integers(18, 80, 2000),
        rng.random(2000) < 0.2 + 0.5 * table["bad"].to_numpy(),
    )
    table.with_columns(age=age + 20 * table["bad"].to_numpy(), married=married).write_csv("t.csv")
    line = "calibrate t.csv --label bad --score pd --groups team -o m"
    facts, told = json.loads(cli(f"{line} --json").out), " ".join(cli(line).out.split())
    assert [*facts["columns_left_out"]] == barred
    assert facts["reads"] == ["pd", "age", "ltv", "married"]
    assert facts["restricted_columns"] == {"age": "age", "married": "marital status"}
    assert "religion (named for religion)" in told
    assert "f (a copy or dummy of team)" in told
    assert "age and marital status" in told


def test_features_and_read_groups_let_in_only_what_they_name():
    table, barred = borrowers()
    result = tabtrust.calibrate(table, label="bad", score="pd", features=["ltv", "religion", "c"])
    assert result.model.reads == ("c", "ltv", "religion")
    assert result.to_dict()["columns_let_in"].keys() == {"religion", "c"}
    assert {*left_out(table, groups="team", read_groups=True)} == {*barred} - {"team", "f", "g"}


def test_a_copy_of_an_ignored_protected_column_is_still_left_out():
    table, (name, *_) = borrowers()
    assert {"c", "d", "e"} <= {*left_out(table, ignore=[name])}


def test_ordinary_columns_are_not_taken_for_identifiers_or_copies(rng):
    sex = rng.choice(["F", "M"], 1500)
    columns = {
        "sex": sex,
        "price": rng.integers(50_000, 900_000, 1500),
        "cents": rng.permutation(10**7)[:1500],
        "ratio": rng.random(1500),
        "opened": np.datetime64("2020-01-01") + np.arange(1500),
        "height": rng.normal(165, 7, 1500) + 13 * (sex == "M"),
        "town": [f"t{each}" for each in rng.integers(700, size=1500)],
        "rare": np.arange(1500) < 2,
        "phone": rng.choice(["yes", "no"], 1500),
    }
    table = pl.DataFrame(columns).with_columns(pd=0.5, bad=rng.random(1500) < 0.3)
    assert [*left_out(table)] == ["sex"]


@pytest.mark.parametrize("options", ["--method multiaccuracy", "--epsilon 1 --row-is-person"])
def test_a_method_that_lists_protected_groups_reads_them_and_says_so(options, cli):
    borrowers(rows=4000)[0].write_csv("t.csv")
    line = f"calibrate t.csv --label bad --score pd -o m {options}"
    assert "Groups among those: religion" in cli(f"{line} --groups religion").out
    assert tabtrust.load_model("m").reads == ("religion",)


def outcomes(rng, rows=1500, rate=0.3):
    bad = rng.random(rows) < rate
    return bad, pl.DataFrame({"x": rng.normal(size=rows) + bad, "bad": bad})


COPIES = {
    "the same": lambda bad, rng: bad,
    "inverted": lambda bad, rng: 1 - bad,
    "in words": lambda bad, rng: np.where(bad, "Charged off", rng.choice(["Paid", "Open"], 1500)),
    "with slips": lambda bad, rng: bad ^ (rng.random(1500) < 0.02),
    "with gaps": lambda bad, rng: np.where(rng.random(1500) < 0.4, np.nan, bad),
    "with noise": lambda bad, rng: bad + rng.normal(0, 0.05, 1500),
    "an amount or 0": lambda bad, rng: bad * rng.lognormal(5, 2, 1500),
    "an amount or blank": lambda bad, rng: np.where(bad, rng.random(1500), np.nan),
}


@pytest.mark.parametrize("command", ["calibrate", "minimize"])
@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_of_the_label_stops_the_run_and_is_named(kind, command, rng, refused):
    bad, table = outcomes(rng)
    table.with_columns(status=COPIES[kind](bad, rng)).write_csv("t.csv")
    assert "--ignore 'status'." in refused(f"{command} t.csv --label bad -o m")


@pytest.mark.parametrize("rate", [0.5, 0.03])
def test_a_strong_predictor_is_no_copy(rate, rng):
    bad, table = outcomes(rng, 3000, rate)
    test, level = bad ^ (rng.random(3000) < 0.05), rng.normal(size=3000) + 4 * bad
    sorted_by_label = np.sort(rng.random(3000))[bad.argsort().argsort()]
    table = table.with_columns(test=test, level=level, cut=sorted_by_label)
    assert "cut" in tabtrust.calibrate(table, label="bad").model.reads


def test_features_lets_in_a_near_copy_of_the_label_but_no_exact_one(rng):
    bad, table = outcomes(rng)
    table = table.with_columns(near=COPIES["with slips"](bad, rng), same=~bad)
    assert tabtrust.calibrate(table, label="bad", features=["near"]).model.reads == ("near",)
    with pytest.raises(tabtrust.InputError, match="'same' gives the label away"):
        tabtrust.calibrate(table, label="bad", features=["near", "same"])
