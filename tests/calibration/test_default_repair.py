import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor
from worlds import ROLES, excess, world

import tabtrust
from tabtrust.calibration.features import Feature
from tabtrust.calibration.trees import Grower
from tabtrust.table.notation import Numbers


def fitted(table, **settings):
    return tabtrust.calibrate(table, **ROLES, **settings).model


def test_a_tree_equals_scikit_learns_with_as_many_leaves(rng):
    codes, target = rng.integers(20, size=(4, 800), dtype=np.uint8), rng.normal(size=800)
    grower = Grower.of([Feature("", Numbers(), np.arange(19.0), ())] * 4, codes)
    ours = grower.regression(np.arange(800), target, np.ones(800), 1e-9)(codes)
    assert ours == pytest.approx(
        DecisionTreeRegressor(max_leaf_nodes=6).fit(codes.T, target).predict(codes.T)
    )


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


def test_a_true_score_is_left_exactly_alone():
    untouched = 0
    for seed in range(10):
        table, truth = world(4000, seed)
        result = tabtrust.calibrate(table.with_columns(score=truth), **ROLES)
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
    scores = fitted(table.with_columns(rounded), method=method, groups="sex").predict(
        fresh.with_columns(rounded)
    )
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
