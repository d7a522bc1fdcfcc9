"""The estimators on tables with text and gaps, and inside scikit-learn's tools."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from borrowers import borrowers
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tabtrust
from tabtrust import (
    InputError,
    Minimizer,
    ScorecardClassifier,
    ShardedClassifier,
    SubgroupCalibrator,
)

TABLE = borrowers(900).with_columns(
    pl.when(pl.int_range(900) % 9 > 0).then(pl.col("debt", "home")),
    bad=pl.when("bad").then(pl.lit("late")).otherwise(pl.lit("None")),
)
X, Y = TABLE["debt", "age", "home"].to_pandas(), TABLE["bad"].to_pandas()
JOBS = [Minimizer(0.03), ScorecardClassifier(), SubgroupCalibrator()]
SHARDED = ShardedClassifier(
    make_pipeline(
        make_column_transformer((OneHotEncoder(), [2]), ("passthrough", [1])), GaussianNB()
    ),
    shards=2,
)
KINDS = {
    "polars": lambda: pl.from_pandas(X),
    "lazy": lambda: pl.from_pandas(X).lazy(),
    "arrow": lambda: pl.from_pandas(X).to_arrow(),
    "nullable": lambda: X.convert_dtypes(),
    "categories": lambda: X.astype({"home": "category"}),
    "a named index": lambda: X.set_axis(pd.Index((Y == "late").to_numpy(), name="late")),
    "numbered columns": lambda: X.set_axis(range(3), axis="columns"),
    "array": lambda: X.to_numpy(),
    "lists": lambda: X.to_numpy().tolist(),
}


def output(estimator, rows):
    method = "transform" if isinstance(estimator, Minimizer) else "predict_proba"
    return getattr(estimator, method)(rows)


@pytest.fixture(scope="module", params=JOBS, ids=repr)
def fitted(request):
    return clone(request.param).fit(X, Y)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_is_scored_alike(fitted, kind):
    assert np.array_equal(output(fitted, KINDS[kind]()), output(fitted, X))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("kind", ["lazy", "arrow", "a named index", "numbered columns", "lists"])
def test_every_kind_of_table_is_fitted_alike(fitted, kind):
    other = clone(fitted).fit(KINDS[kind](), Y.tolist())
    assert other.n_features_in_ == 3
    assert np.allclose(output(other, X), output(fitted, X), atol=0.02)


def test_booleans_that_are_held_as_objects_are_classes(fitted):
    other = clone(fitted).fit(X, (Y == "late").astype(object))
    assert np.array_equal(output(other, X), output(fitted, X))


def test_a_table_with_other_columns_is_refused(fitted):
    for other in (X.assign(extra=1), X[["debt", "age"]], X[["age", "debt", "home"]]):
        with pytest.raises(InputError, match="feature names should match"):
            output(fitted, other)


def test_a_pickle_gives_the_same(fitted):
    assert np.array_equal(output(pickle.loads(pickle.dumps(fitted)), X), output(fitted, X))


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_in_y_is_refused_and_the_earlier_fit_stays(fitted, gap):
    before = output(fitted, X)
    with pytest.raises(InputError, match="y has missing"):
        fitted.fit(X[["age"]], np.array([gap, *Y[1:]], dtype=object))
    assert np.array_equal(output(fitted, X), before)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (
            make_pipeline(
                Minimizer(), OneHotEncoder(handle_unknown="ignore"), LogisticRegression()
            ),
            {"minimizer__max_loss": [0.03, 0.5]},
        ),
        (ScorecardClassifier(), {"features": [None, ["home"]]}),
        (SubgroupCalibrator(), {"features": [None, [2]]}),
        (SHARDED, {"shards": [2]}),
    ],
    ids=["Minimizer", "ScorecardClassifier", "SubgroupCalibrator", "ShardedClassifier"],
)
@pytest.mark.filterwarnings("ignore")
def test_a_grid_search_prefers_the_setting_that_learns_most(model, grid):
    search = GridSearchCV(model, grid, scoring="roc_auc", cv=2).fit(X, Y)
    assert search.best_index_ == 0
    assert search.best_score_ > 0.65
    assert search.classes_.tolist() == ["None", "late"]


@pytest.mark.parametrize("model", [ScorecardClassifier(), SHARDED], ids=["scorecard", "sharded"])
def test_ids_pass_through_cross_validation_and_a_pipeline(model):
    ids = TABLE["id"].to_pandas()
    assert cross_val_score(model, X, Y, cv=2, params={"ids": ids}, scoring="roc_auc").min() > 0.6
    pipeline = make_pipeline(clone(model))
    pipeline.fit(X, Y, **{f"{pipeline.steps[0][0]}__ids": ids})[0].forget("p0")
    fresh = clone(model).fit(X[1:], Y[1:], ids[1:])
    assert np.array_equal(pipeline.predict_proba(X), fresh.predict_proba(X))


@pytest.mark.parametrize("model", [ScorecardClassifier(), SHARDED], ids=["scorecard", "sharded"])
def test_without_ids_a_person_is_a_position_that_never_shifts(model):
    rows, kept = X.set_axis(X.index[::-1]), np.arange(2, 900)
    forgetful = clone(model).fit(rows, Y).forget(0).forget([1])
    fresh = clone(model).fit(X[2:], Y[2:], kept)
    assert np.array_equal(forgetful.predict_proba(X), fresh.predict_proba(X))
    with pytest.raises(InputError, match="'0'"):
        forgetful.forget([5, 0])
    assert np.array_equal(forgetful.predict_proba(X), fresh.predict_proba(X))
    for ids in ("id", kept):
        with pytest.raises(InputError, match="each of the 900 rows"):
            forgetful.fit(X, Y, ids)


@pytest.mark.parametrize("estimator", [*JOBS, SHARDED], ids=lambda each: type(each).__name__)
def test_the_docstring_names_everything_and_its_example_runs(estimator):
    kind = type(estimator)
    learnt = (name for name in vars(clone(estimator).fit(X, Y)) if name.endswith("_"))
    for name in (*inspect.signature(kind).parameters, *learnt):
        assert f"  {name}: " in kind.__doc__
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, kind.__name__, None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("rows", [39, 40, 900])
def test_the_calibrator_gives_what_calibrate_gives(rows):
    table, label = X[:rows].assign(score=0.3), Y[:rows]
    repair = tabtrust.calibrate(
        table, label=label == "late", score="score", favourable="high"
    ).model
    ours = SubgroupCalibrator(scores="score").fit(table, label).predict_proba(table)
    assert np.array_equal(ours[:, 1], repair.predict(table))


def test_the_calibrator_ignores_the_scale_of_weights_and_rows_of_no_weight(rng):
    weights = rng.integers(3, size=900)
    some = weights > 0
    whole = SubgroupCalibrator().fit(X, Y, sample_weight=weights)
    part = SubgroupCalibrator().fit(X[some], Y[some], sample_weight=8 * weights[some])
    assert whole.predict_proba(X) == pytest.approx(part.predict_proba(X))


def test_a_column_that_is_given_as_the_weights_is_no_feature():
    assert "age" in SubgroupCalibrator().fit(X, Y).model_.reads
    assert "age" not in SubgroupCalibrator().fit(X, Y, sample_weight=X["age"]).model_.reads


def test_the_calibrator_refuses_labels_that_its_estimator_lacks():
    base = GaussianNB().fit(X[["age"]], Y)
    with pytest.raises(InputError, match="estimator's classes"):
        SubgroupCalibrator(base).fit(X, Y == "late")


def test_a_repair_scores_people_whose_group_is_not_collected():
    table = X.assign(sex=["f", "m"] * 450)
    repair = SubgroupCalibrator(groups=["sex"]).fit(table, Y)
    assert np.array_equal(repair.predict_proba(X), repair.predict_proba(table))


@pytest.mark.parametrize("estimator", JOBS, ids=repr)
def test_the_advice_for_a_copy_of_the_label_can_be_followed(estimator):
    table = X.assign(copy=Y == "late")
    with pytest.raises(InputError, match=r"`ignore=\['copy'\]`"):
        clone(estimator).fit(table, Y)
    ignoring = clone(estimator).set_params(ignore=["copy"]).fit(table, Y)
    assert np.array_equal(output(ignoring, table), output(clone(estimator).fit(X, Y), X))


def test_a_scorecard_classifier_forgets_by_either_call():
    card = ScorecardClassifier().fit(X, Y).forget([0, 10**6], skip_unknown=True)
    tabtrust.forget(card, [1])
    assert card.model_.fingerprint == ScorecardClassifier().fit(X[2:], Y[2:]).model_.fingerprint
