"""Repairs of amounts, classes and points, and prediction intervals, where the truth is known."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss

import tabtrust
from tabtrust import InputError
from tabtrust.fairness.calibration.matrix_scaling import MatrixScaling

ROWS = 8_000
ROLES = {"label": "y", "score": "score"}


def people(rng, rows=2 * ROWS):
    return pl.DataFrame(
        {
            "x": rng.normal(size=rows),
            "job": rng.choice(["cook", "clerk", "nurse"], rows),
            "noise": rng.normal(size=rows),
            "band": rng.choice(["a", "b", "c"], rows, p=[0.6, 0.25, 0.15]),
        }
    )


def costs(seed=0, rows=2 * ROWS, nurses=2.0):
    """The score misses that nurses cost more. A fifth of people cost nothing."""
    table = people(rng := np.random.default_rng(seed), rows)
    score = 100 * np.exp(0.6 * table["x"].to_numpy())
    truth = score * np.where(table["job"] == "nurse", nurses, 1)
    cost = truth * (rng.random(rows) < 0.8) / 0.8 * rng.lognormal(-0.5, 1, rows)
    return table.with_columns(score=score, y=cost), truth


def grades(seed=0):
    table = people(rng := np.random.default_rng(seed))
    logits = np.outer(table["x"], [-1, 0, 1])
    truth = softmax(logits + np.outer(table["job"] == "cook", [0, 1.5, 0]), axis=1)
    drawn = (rng.random((len(table), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    names = ["low", "mid", "high"]
    scores = {f"p_{name}": own for name, own in zip(names, softmax(2 * logits, 1).T, strict=True)}
    return table.with_columns(y=np.take(names, drawn), **scores), truth


def distance(found, truth):
    return np.mean(abs(np.asarray(found) - truth))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_a_cost_is_put_right_in_any_unit_and_stays_positive(unit):
    table, truth = costs()
    table = table.with_columns(pl.col("y", "score") * unit)
    found = tabtrust.calibrate(table[:ROWS], **ROLES).model.predict(table[ROWS:]) / unit
    assert distance(found, truth[ROWS:]) < distance(table["score"][ROWS:] / unit, truth[ROWS:]) / 3
    assert found.min() > 0


@pytest.mark.parametrize(
    "score", [pl.col("score").log(), pl.col("score") * 1000, pl.col("score") - 90]
)
def test_a_score_on_the_wrong_scale_is_brought_to_the_labels(score):
    table, truth = costs(nurses=1)
    table = table.with_columns(score=score)
    found = tabtrust.calibrate(table[:ROWS], **ROLES).model.predict(table[ROWS:])
    assert distance(found, truth[ROWS:]) < 0.1 * truth.mean()
    assert found.min() >= 0


def test_a_signed_amount_is_learnt_without_a_score():
    table = people(rng := np.random.default_rng(0))
    truth = 3 * table["x"].to_numpy() - 2 * (table["job"] == "cook").to_numpy()
    table = table.with_columns(y=truth + rng.normal(size=len(table)))
    model = tabtrust.calibrate(table[:ROWS], label="y").model
    assert distance(model.predict(table[ROWS:]), truth[ROWS:]) < 0.2


def test_a_heavy_tailed_score_that_is_right_is_not_harmed():
    for seed in range(12):
        table, truth = costs(seed, 6_000, nurses=1)
        found = tabtrust.calibrate(table[:1_000], **ROLES).model.predict(table, allow_drift=True)
        assert np.mean((found - truth) ** 2) < 0.005 * np.mean((table["y"].to_numpy() - truth) ** 2)


def test_weights_move_an_amount_as_repeats_would():
    table, _ = costs(nurses=1)
    weight = np.where(table["y"] > table["score"], 3.0, 1.0)
    found = tabtrust.calibrate(table, **ROLES, weight=weight).model.predict(table)
    wanted = np.average(table["y"], weights=weight)
    assert np.average(found, weights=weight) == pytest.approx(wanted, rel=0.03)


@pytest.mark.parametrize("level", [0.8, 0.9])
def test_intervals_cover_in_a_group_whose_errors_no_feature_shows(level):
    table = people(rng := np.random.default_rng(1), 60_000)
    spread = np.where(table["band"] == "c", 4, 1) * np.where(table["job"] == "cook", 2, 1)
    noise = spread * rng.normal(size=len(table)) + 2 * (table["band"] == "b").to_numpy()
    table = table.with_columns(score=5 * pl.col("x"), y=5 * pl.col("x") + noise)
    model = tabtrust.calibrate(table[:20_000], **ROLES, groups="band", interval=level).model
    new = tabtrust.apply(model, table[20_000:]).table
    new = new.with_columns(covered=pl.col("y").is_between("low", "high"))
    for column in ("band", "job"):
        shares = new.group_by(column).agg(pl.mean("covered"))["covered"]
        assert shares.to_list() == pytest.approx([level] * 3, abs=0.02)
    assert new["prediction"].is_between(new["low"], new["high"]).all()
    swapped = table[:500].with_columns(pl.col("band").reverse())
    assert (model.predict(swapped) == model.predict(table[:500])).all()


def test_classes_are_put_right_and_add_up_to_one():
    table, truth = grades()
    model = tabtrust.calibrate(table[:ROWS], label="y", score="p_low,p_mid,p_high").model
    found = model.predict(table[ROWS:])
    assert model.classes == ("low", "mid", "high")
    assert distance(found, truth[ROWS:]) < 0.02
    assert found.sum(axis=1) == pytest.approx(1)


def test_matrix_scaling_is_multinomial_regression_where_the_rows_are_many():
    rng = np.random.default_rng(0)
    scores = rng.dirichlet([2, 2, 2], 30_000)
    truth = softmax(np.log(scores) @ [[1, 1, 0], [0, 2, 0], [0, 0, 0.5]] + [1, 0, -1], axis=1)
    classes = (rng.random((len(truth), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    ours = MatrixScaling.fit(scores, classes, np.ones(len(classes)))(scores)
    theirs = LogisticRegression(C=1e6).fit(np.log(scores), classes).predict_proba(np.log(scores))
    assert log_loss(classes, ours) == pytest.approx(log_loss(classes, theirs), abs=3e-4)


def test_a_class_that_no_row_has_keeps_its_column():
    table = grades()[0].filter(pl.col("y") != "mid")
    result = tabtrust.calibrate(table[:2_000], label="y", score="p_low,p_mid,p_high")
    assert result.model.outputs() == ["prediction_low", "prediction_mid", "prediction_high"]
    assert result.model.predict(table)[:, 1].mean() < 0.01
    assert "The repair helps" in str(result)


def test_points_need_no_inverting_and_a_code_among_them_does_no_harm():
    table = people(rng := np.random.default_rng(0))
    truth = expit(-2 - table["x"].to_numpy())
    score = np.where(rng.random(len(table)) < 0.01, 9999, (680 + 50 * table["x"]).round())
    table = table.with_columns(score=score, default=rng.random(len(table)) < truth).drop("x")
    result = tabtrust.calibrate(table, label="default", score="score", groups="band", cutoff=660)
    real = score < 9999
    assert distance(result.model.predict(table)[real], truth[real]) < 0.015
    assert result.cutoff == pytest.approx(expit(-1.6), abs=0.03)
    assert "rarer at more points" in str(result)
    assert "backwards" not in str(result)
    assert f"about {result.cutoff:.3g}" in repr(result)


@pytest.mark.parametrize(
    ("make", "options", "added"),
    [
        (costs, "--score score", ["prediction"]),
        (costs, "--score score --interval 0.9", ["prediction", "low", "high"]),
        (grades, "--score p_low,p_mid,p_high", [f"prediction_{e}" for e in ("low", "mid", "high")]),
    ],
)
def test_the_file_and_the_commands_give_what_python_does(make, options, added, cli):
    table = make()[0][:3_000]
    score = options.split()[1]
    table = table.with_columns(pl.when(pl.int_range(pl.len()) > 0).then(score.split(",")[0]))
    table.write_csv("t.csv")
    made = cli(f"calibrate t.csv --label y {options} --groups band -o m --report r.html --json")
    assert json.loads(made.out)["held_out"][0]["loss"]["value"] < 0
    assert json.loads(cli("apply m t.csv -o out.csv --json").out)["unscored"] == 1
    level = 0.9 if "interval" in options else None
    model = tabtrust.calibrate(table, label="y", score=score, groups="band", interval=level).model
    written, held = pl.read_csv("out.csv"), tabtrust.apply(model, table).table
    assert written.columns == held.columns == [*table.columns, *added]
    assert written[added].to_numpy() == pytest.approx(held[added].to_numpy(), nan_ok=True)


def test_a_score_in_another_unit_is_refused_when_applied():
    table, _ = costs(rows=1_000)
    model = tabtrust.calibrate(table, **ROLES).model
    with pytest.raises(InputError, match=r"'cents'.*outside the model's range"):
        model.predict(table.with_columns(cents=pl.col("score") * 100), "cents")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"thousands": pl.col("y") / 1000}, {}, "'thousands' gives the label away"),
        ({"logged": pl.col("y").log1p()}, {}, "'logged' gives the label away"),
        ({}, {"method": "boost"}, "yes or no"),
        ({}, {"interval": 0.999}, "5,000 rows"),
        ({}, {"interval": 90}, "interval"),
        ({"y": pl.lit(3.5)}, {"label_type": "amount"}, "the same in every row"),
    ],
)
def test_bad_input_for_an_amount_is_refused(change, options, cause):
    with pytest.raises(InputError, match=cause):
        tabtrust.calibrate(costs(rows=1_000)[0].with_columns(**change), **ROLES, **options)


def test_the_estimators_wrap_a_regressor_and_a_classifier_of_three_classes():
    table, truth = costs()
    rows = table.select("x", "job").to_pandas()
    base = LinearRegression().fit(rows[["x"]], table["y"])
    repaired = tabtrust.SubgroupRegressor(base, interval=0.9).fit(rows, table["y"])
    assert distance(repaired.predict(rows), truth) < distance(base.predict(rows[["x"]]), truth) / 3
    low, high = repaired.predict_interval(rows).T
    assert table["y"].is_between(pl.Series(low), pl.Series(high)).mean() == pytest.approx(
        0.9, abs=0.01
    )

    table, truth = grades()
    rows = table.select("x", "job").to_pandas()
    base = LogisticRegression().fit(rows[["x"]], table["y"])
    repaired = tabtrust.SubgroupCalibrator(base).fit(rows, table["y"])
    assert repaired.classes_.tolist() == ["high", "low", "mid"]
    assert distance(repaired.predict_proba(rows), truth[:, [2, 0, 1]]) < 0.03
