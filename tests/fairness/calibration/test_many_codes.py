"""A column of thousands of codes is learnt from, up to the stated limit."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import tabtrust


def coded(values, each, seed=0, prefix="z"):
    """The best AUC is 0.9, and no order of the codes helps."""
    code = np.arange(values).repeat(each)
    risky = np.random.default_rng(99).random(values) < 0.5
    y = np.random.default_rng(seed).random(len(code)) < 0.1 + 0.8 * risky[code]
    return pl.DataFrame({"code": [f"{prefix}{10_000 + at}" for at in code], "y": y})


@pytest.mark.parametrize(
    ("values", "settings"),
    [(10_000, {}), (1100, {"method": "boost"}), (600, {"method": "boost", "auditor": "ridge"})],
)
def test_a_repair_learns_from_every_code_and_its_file_keeps_them(values, settings, folder):
    model = tabtrust.calibrate(coded(values, 14), label="y", **settings).model
    model.save("m")
    fresh = coded(values, 3, seed=1)
    scores = tabtrust.load_model("m").predict(fresh)
    assert roc_auc_score(fresh["y"], scores) > 0.88
    assert (scores == model.predict(fresh)).all()


def test_many_codes_that_say_nothing_leave_a_score_as_good_as_it_was(rng):
    table = coded(1000, 12).with_columns(score=0.3, y=rng.random(12_000) < 0.3)
    scores = tabtrust.calibrate(table, label="y", score="score").model.predict(table)
    assert abs(scores - 0.3).mean() < 0.03


@pytest.mark.parametrize("values", [1100, 10_000])
def test_minimize_learns_from_every_code(values):
    result = tabtrust.minimize(coded(values, 14), label="y")
    assert result.passes
    assert min(result.whole.value, result.chosen.value) > 0.87


def test_postcodes_of_digits_can_be_declared_as_codes(cli, refused):
    coded(600, 20, prefix="").write_csv("t.csv")
    fresh = coded(600, 3, seed=1, prefix="").cast({"code": pl.Int64})
    form = json.loads(cli("minimize t.csv --label y --codes code -o form --json").out)
    assert form["chosen"]["value"] > 0.88
    assert tabtrust.apply("form", fresh).table["code"].null_count() == 0
    assert cli("calibrate t.csv --label y --codes code -o m").code == 0
    assert roc_auc_score(fresh["y"], tabtrust.load_model("m").predict(fresh)) > 0.88
    assert "Did you mean 'code'" in refused("calibrate t.csv --label y --codes cod -o other")
