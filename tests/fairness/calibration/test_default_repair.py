import numpy as np
import polars as pl
import pytest
from worlds import ROLES, excess, world

import tabtrust


def fitted(table, **settings):
    return tabtrust.calibrate(table, **ROLES, **settings).model


def test_it_comes_close_to_the_truth_and_closer_if_it_may_read_the_groups():
    (table, _), (fresh, truth) = world(30_000), world(20_000, 1)
    blind, seeing = (fitted(table, groups="sex", read_groups=each) for each in (False, True))
    errors = [
        excess(truth, each)
        for each in (fresh["score"].to_numpy(), blind.predict(fresh), seeing.predict(fresh))
    ]
    assert errors[2] < errors[1] < 0.15 * errors[0]
    assert ("sex" in blind.reads, "sex" in seeing.reads) == (False, True)
    flipped = fresh.with_columns(pl.col("sex").replace({"F": "M", "M": "F"}))
    assert (blind.predict(flipped) == blind.predict(fresh)).all()


def test_a_group_or_the_label_under_another_name_is_not_read():
    frame = world(6000)[0].to_pandas()
    for given in ({"groups": frame[["sex"]]}, {"groups": frame["sex"], "label": frame["y"]}):
        assert not {"sex", "sex_", "y"} & {*tabtrust.calibrate(frame, **ROLES | given).model.reads}
    result = tabtrust.calibrate(frame.assign(male=frame["sex"] == "M"), **ROLES, groups="sex")
    assert "male" not in result.model.reads
    assert result.to_dict()["columns_left_out"].keys() == {"sex", "male"}


def test_no_cell_is_read_by_the_light_of_another(rng):
    days = pl.Series(rng.integers(18_000, 19_000, 4000)).cast(pl.Date)
    table = pl.DataFrame(
        {"day": days.dt.to_string("%d/%m/%Y"), "pay": rng.uniform(1, 9000, 4000), "score": 0.5}
    )
    model = fitted(table.with_columns(y=(days.dt.year() > 2019) ^ (table["pay"] > 4000)))
    new = pl.DataFrame({"day": ["02/01/2020", "12/25/2020"], "pay": ["4,500", "1,5"], "score": 0.5})
    assert (
        model.predict(new)[0]
        == model.predict(new[0])[0]
        == model.predict(new[0].with_columns(pay=4500))[0]
    )


@pytest.mark.parametrize("auditor", ["ridge", "tree"])
def test_boost_repairs_a_rare_outcome_that_goes_with_a_missing_value(auditor, rng):
    missing = rng.random(60_000) < 0.5
    table = pl.DataFrame({"x": np.where(missing, np.nan, rng.normal(size=60_000)), "score": 0.002})
    table = table.with_columns(y=rng.random(60_000) < np.where(missing, 0.008, 0.002))
    scores = fitted(table, method="boost", auditor=auditor).predict(table)
    assert (scores[missing].mean(), scores[~missing].mean()) == pytest.approx(
        (0.008, 0.002), abs=0.002
    )


def test_a_true_score_is_left_exactly_alone():
    untouched = 0
    for seed in range(10):
        table, truth = world(4000, seed)
        result = tabtrust.calibrate(
            table.with_columns(score=truth), **ROLES, features=["sex", "job", "age", "x"]
        )
        untouched += (result.model.predict(table, truth) == truth).all()
    assert untouched >= 9


def test_weights_undo_a_skewed_sample(rng):
    (table, _), (fresh, truth) = world(40_000), world(10_000, 1)
    skewed = table.filter(pl.col("y") | pl.Series(rng.random(40_000) < 0.25))
    weighted = fitted(skewed, weight=np.where(skewed["y"], 1, 4)).predict(fresh)
    assert excess(truth, weighted) < 0.02 < 0.1 < excess(truth, fitted(skewed).predict(fresh))


def test_missing_values_are_learnt_from_and_unseen_ones_are_harmless(rng):
    table = pl.DataFrame(
        {"pay": rng.normal(size=6000), "town": rng.choice(["a", "b"], 6000), "score": 0.3}
    )
    table = table.with_columns(pay=pl.when(pl.col("pay").abs() > 0.4).then("pay"))
    model = fitted(
        table.with_columns(y=rng.random(6000) < np.where(table["pay"].is_null(), 0.7, 0.3))
    )
    new = pl.DataFrame(
        {"pay": [None, 1e30, 1.0], "town": ["a", "Oz", None], "score": [0.3, 0.3, None]}
    )
    assert model.predict(new) == pytest.approx([0.7, 0.3, np.nan], abs=0.07, nan_ok=True)


@pytest.mark.parametrize("method", ["auto", "boost", "multiaccuracy", "multicalibration"])
def test_scores_of_exactly_zero_and_one_are_repaired(method):
    (table, _), (fresh, truth) = world(8000), world(8000, 1)
    rounded = pl.col("score").round()
    scores = fitted(
        table.with_columns(rounded), method=method, groups="sex", read_groups=True
    ).predict(fresh.with_columns(rounded))
    assert ((scores >= 0) & (scores <= 1)).all()
    assert abs(scores.mean() - truth.mean()) < 0.03
    assert method == "multiaccuracy" or excess(truth, scores) < 0.1


def test_a_rows_score_depends_on_that_row_alone_however_the_table_is_spelt(folder):
    table, _ = world(5000)
    table = table.with_columns(
        pl.col("x").round(3),
        code=pl.when(pl.col("job") == "smith").then(pl.lit("007")).otherwise(pl.lit("12")),
    )
    model = fitted(table.drop("job"))
    together = model.predict(table)
    assert [model.predict(table[at])[0] for at in range(30)] == together[:30].tolist()
    table.write_csv("plain.csv")
    table.write_csv("german.csv", separator=";", decimal_comma=True)
    for spelt in ("plain.csv", "german.csv", table.to_pandas(), table[:, ::-1]):
        assert (model.predict(spelt) == together).all()
    assert (fitted("german.csv", ignore="job").predict(table) == together).all()
