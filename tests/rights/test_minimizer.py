"""`Minimizer`'s output, and what it does with a table that is too short to minimise."""

import numpy as np
import pytest
from borrowers import borrowers

import tabtrust
from tabtrust import InputError, Minimizer

TABLE = borrowers(800).rename({"shoe": "sex"}).to_pandas()
X, Y = TABLE.drop(columns="bad"), TABLE["bad"]


def test_a_frame_of_buckets_has_the_kept_names_and_the_rows_index():
    minimizer = Minimizer(0.03).set_output(transform="pandas").fit(X, Y)
    buckets, result = (
        minimizer.transform(X[5:9]),
        tabtrust.minimize(TABLE, label="bad", max_loss=0.03),
    )
    assert buckets.index.tolist() == [5, 6, 7, 8]
    assert buckets.columns.tolist() == result.model.columns
    answers = tabtrust.apply(result, X[5:9]).table
    for name, question in zip(buckets, minimizer.result_.model.questions, strict=True):
        assert [question.answers[at] for at in buckets[name]] == answers[name].tolist()


def test_the_columns_of_an_array_go_by_position():
    matrix = X[["sex", "debt", "age"]].to_numpy()
    minimizer = Minimizer(0.03, features=[1, 2], costs={2: 1.5}).fit(matrix, Y)
    assert minimizer.get_feature_names_out().tolist() == ["x1", "x2"]
    assert minimizer.get_feature_names_out(["a", "b", "c"]).tolist() == ["b", "c"]
    with pytest.raises(InputError, match="4 features"):
        minimizer.transform(matrix[:, [0, 1, 2, 2]])


def test_a_short_table_gets_one_bucket_a_column_so_that_no_value_gets_out():
    with pytest.warns(UserWarning, match="one bucket"):
        minimizer = Minimizer().fit(X[:30], Y[:30])
    assert minimizer.result_ is None
    assert minimizer.get_feature_names_out().tolist() == ["debt", "age", "home"]
    assert np.array_equal(minimizer.transform(X), np.zeros((len(X), 3)))


def test_the_dropped_columns_need_not_be_collected():
    minimizer = Minimizer(0.03).fit(X, Y)
    kept = minimizer.get_feature_names_out().tolist()
    assert "sex" not in kept
    assert np.array_equal(minimizer.transform(X[kept]), minimizer.transform(X))


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (100, {}),
        (30, {"sensitive": ["age"]}),
        (30, {"hierarchy": {"home": {"any": ["own", "rent"]}}}),
    ],
)
def test_a_rare_class_is_refused_if_the_table_is_long_or_a_promise_would_break(rows, settings):
    with pytest.raises(InputError, match="20 people"):
        Minimizer(**settings).fit(X[:rows], np.arange(rows) % 10 == 0)


def test_it_warns_when_no_buckets_keep_within_the_loss(rng):
    matrix = rng.random((2000, 1))
    label = np.sin(200 * matrix[:, 0]) > 0
    with pytest.warns(UserWarning, match="max_loss"):
        minimizer = Minimizer().fit(matrix, label)
    assert minimizer.result_.chosen.loss > 0.01
