"""A sharded ensemble keeps nothing of a forgotten person, whatever kind of table it was given."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import tabtrust

IDS = [f"person-number-{at}" for at in range(59)] + ["zelda-of-the-longest-name"]
HOMES = ["flat", "house", "barge"] * 19 + ["flat", "house", "a windmill by the sea"]
Y = np.array([home == "house" for home in HOMES])
PLAIN = pd.DataFrame({"home": ["flat"] * 60})


def arrow(dtype):
    return pa.array(HOMES).cast(dtype)


TABLES = {
    "categorical": lambda: pd.DataFrame({"home": pd.Categorical(HOMES)}),
    "ordered": lambda: pd.DataFrame({"home": pd.Categorical(HOMES, ordered=True)}),
    "series": lambda: pd.Series(HOMES, IDS, "category"),
    "text": lambda: pd.DataFrame({"home": HOMES, "same": pd.Series(HOMES, dtype=object)}),
    "multi-index": lambda: PLAIN.set_axis(pd.MultiIndex.from_arrays([IDS, HOMES])),
    "categorical level": lambda: PLAIN.set_index([*map(pd.CategoricalIndex, (IDS, HOMES))]),
    "categorical index": lambda: PLAIN.set_axis(pd.CategoricalIndex(HOMES)),
    "arrow in pandas": lambda: pa.table({"home": pa.array(HOMES).dictionary_encode()}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "enum": lambda: pl.DataFrame({"home": pl.Series(HOMES, dtype=pl.Enum(sorted({*HOMES})))}),
    "polars categorical": lambda: pl.DataFrame({"home": pl.Series(HOMES, dtype=pl.Categorical)}),
    "binary": lambda: pl.DataFrame({"home": pl.Series(HOMES).cast(pl.Binary)}),
    "struct": lambda: TABLES["enum"]().select(pl.struct("home")),
    "list": lambda: pl.DataFrame({"home": [[each] for each in HOMES]}),
    "dictionary": lambda: pa.table({"home": pa.array(HOMES).dictionary_encode()}),
    "ordered dictionary": lambda: pa.Table.from_pandas(TABLES["ordered"]()),
    "arrow text": lambda: pa.table({"home": HOMES}),
    "view": lambda: np.array([HOMES, IDS], dtype=object).T[:, :1],
}


class Keeper(BaseEstimator):
    """Remembers all that it is given, as a nearest-neighbour model does."""

    def fit(self, X, y):  # noqa: N803
        self.seen_, self.classes_ = X, np.unique(y)
        return self

    def predict_proba(self, X):  # noqa: N803
        return np.full((len(X), 2), 0.5)


@pytest.mark.parametrize("kind", TABLES)
def test_the_forgotten_text_and_id_are_gone_from_the_pickle(kind):
    table = TABLES[kind]()
    model = tabtrust.ShardedClassifier(Keeper(), 3).fit(table, Y, pd.Categorical(IDS))
    assert b"windmill" in pickle.dumps(model)
    kept = pickle.dumps(model.forget(IDS[-1]))
    assert not any(
        text.encode(code) in kept
        for text in ("windmill", "zelda")
        for code in ("ascii", "utf-32-le")
    )
    assert pickle.loads(kept).predict_proba(table).shape == (60, 2)


def test_an_estimator_that_came_fitted_is_pickled_without_what_it_learnt():
    inner = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    table = pd.DataFrame({"home": HOMES})
    model = tabtrust.ShardedClassifier(inner.fit(table, Y), 3).fit(table, Y, IDS)
    assert b"windmill" not in pickle.dumps(model.forget(IDS[-1]))


def is_house(table):
    """By the number of the category, which must mean in scoring what it meant in fitting."""
    codes = table["home"].to_physical() if isinstance(table, pl.DataFrame) else table.home.cat.codes
    return np.eye(4)[np.asarray(codes)]


@pytest.mark.parametrize("kind", ["categorical", "enum"])
def test_categories_keep_their_meaning_and_the_result_is_a_fresh_fits(kind):
    table, inner = (
        TABLES[kind](),
        make_pipeline(FunctionTransformer(is_house), LogisticRegression()),
    )
    sharded = tabtrust.ShardedClassifier(inner, 2)
    model = clone(sharded).fit(table, Y, IDS).forget(IDS[-1])
    fresh = clone(sharded).fit(table[:-1], Y[:-1], IDS[:-1])
    assert (model.predict(table[:-1]) == Y[:-1]).all()
    assert (model.predict_proba(table) == fresh.predict_proba(table)).all()
