"""The algorithms of Hebert-Johnson et al. (2018) and Kim et al. (2019), against their theorems."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from worlds import ROLES, excess, world

import tabtrust
from tabtrust.fairness.calibration import multicalibration as listed
from tabtrust.fairness.calibration.multicalibration import Definition


def worst_cell(scores, label, weight, groups, alpha=0.0, width=None):
    """The largest bias in a cell that the definition covers, by plain loops."""
    worst = 0.0
    for rows in groups:
        bins = [
            0 if width is None else min(int(round(scores[row] / width, 9)), round(1 / width) - 1)
            for row in rows
        ]
        for each in set(bins):
            cell = rows[np.equal(bins, each)]
            if weight[cell].sum() >= alpha * (width or 0) * weight[rows].sum():
                worst = max(
                    worst, abs(np.average(scores[cell] - label[cell], weights=weight[cell]))
                )
    return worst


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.02, 0.1, 0.3]),
    st.sampled_from([None, 0.1, 0.25, 0.5]),
    st.sampled_from(["half", "random", "certain"]),
    st.booleans(),
)
def test_the_loop_ends_within_its_bound_and_meets_the_definition(
    seed, alpha, width, start, weighted
):
    rng = np.random.default_rng(seed)
    masks = rng.random((6, 300)) < rng.uniform(0.2, 1, (6, 1))
    label = (rng.random(300) < masks[:3].mean(axis=0)).astype(float)
    weight = rng.uniform(0.5, 2, 300) if weighted else np.ones(300)
    scores = {
        "half": np.full(300, 0.5),
        "random": rng.random(300),
        "certain": rng.random(300).round(),
    }[start]
    definition, groups = Definition(alpha, 0.1, width), [np.flatnonzero(each) for each in masks]

    def potential():
        return np.average((scores - label) ** 2, weights=weight)

    before, updates = potential(), 0
    for _ in listed.repair(scores, label, weight, groups, definition):
        assert before - potential() >= 1 / definition.most_updates
        before, updates = potential(), updates + 1
    assert updates <= definition.most_updates
    assert worst_cell(scores, label, weight, groups, alpha, width) <= alpha
    if width:
        rounded = listed.bin_means(scores, weight, definition)[definition.bin_of(scores)]
        assert worst_cell(rounded, label, weight, groups, alpha + width, width) <= alpha + width


def test_the_bound_is_the_published_one():
    assert Definition(0.1, 0.2).most_updates == pytest.approx(16 / (3 * 0.1**2 * 0.2))


@pytest.mark.parametrize("score", ["score", None])
@pytest.mark.parametrize(
    ("method", "width", "slack"), [("multiaccuracy", None, 0.005), ("multicalibration", 0.1, 0.1)]
)
def test_the_definition_holds_on_the_fitted_rows_and_on_fresh_ones(method, width, slack, score):
    (table, _), (fresh, truth) = world(60_000), world(20_000, 1)
    young = {"young": lambda rows: rows["age"] < 40}
    model = tabtrust.calibrate(
        table,
        label="y",
        score=score,
        groups=["sex", "job"],
        read_groups=True,
        predicates=young,
        method=method,
        alpha=0.02,
    ).model
    for rows, outcome, allowed in (
        (table, table["y"].to_numpy(), 0.02 + (width or 0)),
        (fresh, truth, 0.02 + slack),
    ):
        numbered = rows.with_row_index()
        sets = [
            each for by in (["sex"], ["job"], ["sex", "job"]) for each in numbered.partition_by(by)
        ]
        groups = [each["index"].to_numpy() for each in (*sets, numbered.filter(pl.col("age") < 40))]
        assert (
            worst_cell(model.predict(rows), outcome, np.ones(rows.height), groups, allowed, width)
            <= allowed
        )
    assert model.reads == ("sex", "job", "young")


@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.3]))
def test_the_sign_of_a_multicalibrated_score_is_a_weak_agnostic_learner(seed, noise):
    """Theorem 4: it does about as well as any concept in the class does."""
    rng = np.random.default_rng(seed)
    concepts = rng.random((8, 2000)) < 0.5
    labels = (np.where(concepts[seed % 8], 0.6, -0.6) + rng.normal(0, noise, 2000)).clip(-1, 1)
    groups = [np.flatnonzero(each) for each in (*concepts, *~concepts)]
    scores, definition = np.full(2000, 0.5), Definition(0.05, 0.25, 0.1)
    list(listed.repair(scores, (labels + 1) / 2, np.ones(2000), groups, definition))
    best = max(np.mean(np.where(each, labels, -labels)) for each in concepts)
    assert np.mean(np.sign(scores - 0.5) * labels) >= best - 4 * definition.alpha > 0.3


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({"learner": DecisionTreeRegressor(max_depth=3, min_samples_leaf=50)}, 0.35),
        ({"learner": Ridge()}, 0.45),
        ({"method": "boost", "auditor": "tree"}, 0.2),
        ({"method": "boost", "auditor": "ridge"}, 0.35),
    ],
)
def test_learners_and_auditors_remove_most_error_without_reading_the_groups(settings, share):
    (table, _), (fresh, truth) = world(20_000), world(20_000, 1)
    model = tabtrust.calibrate(table, **ROLES, groups="sex", **settings).model
    assert excess(truth, model.predict(fresh.drop("sex"))) < share * excess(
        truth, fresh["score"].to_numpy()
    )


def test_a_learner_finds_little_where_the_score_is_right():
    (table, own), (fresh, truth) = world(10_000), world(10_000, 1)
    model = tabtrust.calibrate(
        table, label="y", score=own, learner=DecisionTreeRegressor(max_depth=3)
    ).model
    assert excess(truth, model.predict(fresh, truth)) < 0.002


def test_ridge_boost_repairs_a_score_from_a_wide_matrix(rng):
    matrix, direction = rng.normal(size=(9000, 1200)).astype(np.float32), rng.normal(size=1200) / 20
    truth = 1 / (1 + np.exp(-matrix @ direction))
    label = rng.random(9000) < truth
    result = tabtrust.calibrate(matrix[:8000], label=label[:8000], method="boost", auditor="ridge")
    assert excess(truth[8000:], result.model.predict(matrix[8000:])) < 0.6 * excess(
        truth[8000:], 0.5
    )
