"""`ScorecardClassifier` is the scorecard that `train` gives."""

import pickle

import numpy as np
import polars as pl
import pytest
from borrowers import borrowers, log_odds, trained

import tabtrust
from tabtrust import ScorecardClassifier

TABLE = borrowers(600)
X, Y = TABLE.drop("id", "bad"), TABLE["bad"]


@pytest.mark.parametrize("settings", [{}, {"coarse": True, "codes": ["shoe"], "min_share": 0.1}])
def test_it_has_the_points_of_train(settings):
    model, card = ScorecardClassifier(**settings).fit(X, Y), trained(TABLE, **settings)
    assert model.model_.fingerprint == card.fingerprint
    assert np.array_equal(model.predict_proba(X)[:, 1], card.predict(X))
    assert model.decision_function(X) == pytest.approx(log_odds(card.predict(X)))
    assert np.array_equal(model.predict(X), card.predict(X) > 0.5)


def test_forgetting_removes_every_row_of_a_person_from_the_model_and_its_pickle():
    ids = pl.Series("who", ["zelda"] * 3 + [f"p{at // 2}" for at in range(597)])
    table = X.with_columns(home=pl.when(ids == "zelda").then(pl.lit("windmill")).otherwise("home"))
    model = ScorecardClassifier().fit(table, Y, ids)
    assert b"windmill" in pickle.dumps(model)
    kept = pickle.dumps(model.forget("zelda"))
    assert b"windmill" not in kept
    assert b"zelda" not in kept
    fresh = ScorecardClassifier().fit(table[3:], Y[3:], ids[3:])
    assert pickle.loads(kept).model_.fingerprint == fresh.model_.fingerprint


def test_its_saved_model_answers_the_commands_in_the_users_words(folder):
    table, late = TABLE.drop("bad").to_pandas(), Y.replace_strict({True: "late", False: "good"})
    model = ScorecardClassifier().fit(table, late, table["id"])
    assert model.model_.card.outcome == "bad is late"
    model.model_.save("card.model")
    done = tabtrust.forget("card.model", table[:2])
    assert done.fingerprint == model.forget(["p0", "p1"]).model_.fingerprint


def test_a_column_may_have_the_name_that_the_label_or_the_ids_would_get():
    table = X.rename({"debt": "y", "age": "id", "shoe": "sex"})
    model = ScorecardClassifier().fit(table, Y.to_numpy())
    assert model.model_.columns == ["home", "y"]
    assert [*model.result_.to_dict()["columns_left_out"]] == ["id", "sex"]
    assert len(model.forget(40).model_) == 599


def test_a_very_short_table_gives_everyone_one_probability():
    assert len(np.unique(ScorecardClassifier().fit(X[:10], Y[:10]).predict_proba(X)[:, 1])) == 1
