"""Workers that are forked. The script runs in a new process, whose polars has not started yet."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")

SCRIPT = """
import json, multiprocessing, lightgbm, numpy as np, polars as pl, tabtrust
from sklearn.dummy import DummyClassifier
from tabtrust import evaluate, schema

X = np.random.default_rng(0).random((300, 2))
y = X[:, 0] > 0.5
CALLS = {
    "a function": lambda: schema("people.csv"),
    "LightGBM": lambda: evaluate("people.csv", "people.csv", target="income"),
    "a function not yet loaded": lambda: tabtrust.adult(),
    "an estimator": lambda: tabtrust.Minimizer().fit(X, y),
    "a model from the parent": lambda: card.predict(rows),
    "a result from the parent": lambda: parts.train,
    "no table": lambda: tabtrust.ShardedClassifier(DummyClassifier()).fit(X, y, range(300)),
    "the program's own polars": lambda: pl.Series([1, 2]).to_list(),
}

def attempt(name):
    CALLS[name]()

def outcome(name):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            pool.apply_async(attempt, [name]).get(60)
        except tabtrust.TabtrustError as error:
            return str(error)
    return "works"

if __name__ == "__main__":
    lightgbm.train({"verbose": -1, "num_threads": 2}, lightgbm.Dataset(X, y), 2)
    before = outcome("LightGBM")
    parts = tabtrust.split("people.csv")
    rows = pl.read_csv("people.csv").with_row_index("id")
    rows = rows.with_columns(pl.col("age").shuffle(seed=0))
    card = tabtrust.train(rows, label="income", positive=">50K", id="id").model
    after = {name: outcome(name) for name in CALLS}
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        spawned = pool.apply(tabtrust.adult).height
    print(json.dumps([before, after, spawned, parts.train.height + parts.holdout.height]))
"""


@pytest.mark.usefixtures("people")
def test_a_forked_worker_works_or_says_at_once_why_it_cannot():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], timeout=600)
    before, after, spawned, parents_rows = json.loads(printed)
    assert (before, spawned, parents_rows) == ("works", 48_842, 3000)
    assert after.pop("no table") == after.pop("the program's own polars") == "works"
    for name, message in after.items():
        assert "was forked" in message, name
        assert 'get_context("spawn")' in message
