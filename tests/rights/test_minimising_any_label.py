"""Minimising for a label that is an amount, or one of several classes."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import tabtrust
from tabtrust import InputError
from tabtrust.rights.minimising.scoring import metric_value

RNG = np.random.default_rng(0)
AGE, HOME = RNG.integers(18, 80, 900), RNG.choice(["own", "rent", "lodge", "family"], 900)
TABLE = pl.DataFrame({"age": AGE, "home": HOME, "shoe": RNG.integers(35, 47, 900)})
OLD, PAYS = AGE >= 40, np.isin(HOME, ["rent", "lodge"])
LABELS = {
    "r2": 1e9 + 3 * OLD - 2 * PAYS + RNG.normal(0, 0.5, 900),
    "d2": np.exp(2 * OLD + 2 * PAYS) * RNG.gamma(2, size=900),
    "auc": np.where(RNG.random(900) < 0.9, np.where(OLD, "a", np.where(PAYS, "b", "c")), "c"),
}


@pytest.mark.parametrize("metric", LABELS)
def test_the_planted_form_is_found_saved_and_applied(metric, folder):
    table = TABLE.with_columns(y=LABELS[metric])
    result = tabtrust.minimize(table, label="y", max_loss=0.03)
    form = result.to_dict()["form"]
    assert (result.metric, result.passes, result.dropped) == (metric, True, ("shoe",))
    assert form["age"] == ["under 40", "40 or more"]
    assert {frozenset(each.split(" or ")) for each in form["home"]} == {
        frozenset({"rent", "lodge"}),
        frozenset({"own", "family"}),
    }
    result.write("form.model")
    assert tabtrust.apply("form.model", table).table.columns == ["age", "home", "y"]


def test_the_metrics_are_scikit_learns_and_their_errors_the_bootstraps(rng):
    means = rng.gamma(2, size=1500)
    costs = rng.gamma(2, means / 2) * (rng.random(1500) < 0.8)
    chances = rng.dirichlet([1, 2, 3], 1500)
    classes = (rng.random((1500, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    blurred = (chances + rng.dirichlet([1, 1, 1], 1500)) / 2
    for name, truth, full, coarse, oracle in (
        ("r2", costs, means, means.round() + 0.2, metrics.r2_score),
        ("d2", costs, means, means.round() + 0.2, lambda *a: metrics.d2_tweedie_score(*a, power=1)),
        ("auc", classes, chances, blurred, lambda *a: metrics.roc_auc_score(*a, multi_class="ovr")),
        ("log_loss", classes, chances, blurred, metrics.log_loss),
    ):
        found = metric_value(name, truth, coarse)
        assert found.value == pytest.approx(oracle(truth, coarse))
        losses = [
            metric_value(name, truth[rows], full[rows]).value
            - metric_value(name, truth[rows], coarse[rows]).value
            for rows in rng.integers(0, 1500, (100, 1500))
        ]
        error = found.loss_from(metric_value(name, truth, full))[1]
        assert error == pytest.approx(np.std(losses), rel=0.25)


def test_a_class_of_few_people_is_left_out_unnamed():
    label = np.where(np.arange(900) < 3, "secret", LABELS["auc"])
    text = str(tabtrust.minimize(TABLE.with_columns(y=label), label="y", max_loss=0.6))
    assert "Nothing here holds for a class of under 20 people" in " ".join(text.split())
    assert "secret" not in text


@pytest.mark.parametrize(
    ("label", "settings", "told"),
    [
        (LABELS["r2"], {"metric": "auc"}, "r2 or d2"),
        (LABELS["auc"], {"metric": "r2"}, "auc, accuracy or log_loss"),
        (AGE % 30 - 9.5, {"metric": "d2"}, "below 0"),
        (np.arange(900) % 30, {"label_type": "classes"}, "2 to 20 classes"),
        (np.arange(900).clip(min=885), {}, "20 people whose amounts vary"),
    ],
)
def test_a_label_that_cannot_be_judged_so_is_refused(label, settings, told):
    with pytest.raises(InputError, match=told):
        tabtrust.minimize(TABLE.with_columns(y=label), label="y", **settings)


@pytest.mark.parametrize("metric", ["r2", "auc"])
def test_the_transformer_takes_amounts_and_classes(metric):
    minimizer = tabtrust.Minimizer(0.03).fit(TABLE, LABELS[metric])
    assert minimizer.result_.metric == metric
    assert minimizer.get_feature_names_out().tolist() == ["age", "home"]
