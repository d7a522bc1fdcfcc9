"""With `weight`, an analyst's weighted figures match those of the real survey."""

import numpy as np
import polars as pl
import pytest
from replaying import record, replay

import tabtrust
from tabtrust import InputError

pytestmark = pytest.mark.usefixtures("seeded_noise")


def survey(rows=12_000):
    """Each of six answers raises the weight, which no small table of counts can hold."""
    rng = np.random.default_rng(0)
    answers = rng.random((6, rows)) < 0.4
    weights = 40 * 1.5 ** answers.sum(axis=0) * rng.uniform(0.8, 1.2, rows)
    columns = {f"q{at}": np.where(each, "yes", "no") for at, each in enumerate(answers)}
    return pl.DataFrame({**columns, "w": weights.round().astype(int)})


SURVEY = survey()


def shares(table):
    return (
        np.array([table.filter(table[f"q{at}"] == "yes")["w"].sum() for at in range(6)])
        / table["w"].sum()
    )


def synth(data=SURVEY, **settings):
    return tabtrust.synth(data, **{"epsilon": 2, "method": "mst", "weight": "w", **settings})


def test_weighted_shares_and_totals_are_kept():
    release = synth(epsilon=10, schema={"fields": [{"name": "w", "type": "integer"}]})
    assert release.table["w"].dtype == pl.Int64
    assert release.table["w"].sum() == pytest.approx(SURVEY["w"].sum(), rel=0.01)
    assert abs(shares(release.table) - shares(SURVEY)).max() < 0.005


def test_calibration_restores_the_shares_that_the_model_misses(monkeypatch):
    monkeypatch.setattr("tabtrust.synthesis.loop.select", lambda *given: [])
    plain, weighted = synth(weight=None).table, synth().table
    assert abs(shares(plain) - shares(SURVEY)).min() > 0.07
    assert abs(shares(weighted) - shares(SURVEY)).max() < 0.015


@pytest.mark.parametrize("rows", [3_000, 150_000])
def test_the_weights_add_up_to_the_population_however_many_rows_are_drawn(rows, folder):
    synth().model.save("m")
    drawn = tabtrust.sample("m", rows=rows, seed=1)
    drawn.write("out.csv")
    assert drawn.table["w"].sum() == pytest.approx(SURVEY["w"].sum(), rel=0.03)
    assert pl.read_csv("out.csv").equals(drawn.table)


def test_weights_stay_within_declared_bounds_and_gaps_stay_gaps():
    gaps = pl.when(pl.int_range(pl.len()) % 5 > 0).then(pl.col("w").clip(upper_bound=200))
    field = {"name": "w", "type": "integer", "constraints": {"minimum": 30, "maximum": 200}}
    release = synth(SURVEY.with_columns(w=gaps), schema={"fields": [field]})
    weights = release.table["w"]
    assert 30 <= weights.min() < weights.max() <= 200
    assert release.to_dict()["weight"]["cap"] <= 200
    assert weights.is_null().mean() == pytest.approx(0.2, abs=0.02)


def test_a_weight_that_holds_no_numbers_is_a_warning():
    assert any("nothing was calibrated" in each for each in synth(weight="q0").report().warnings())


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"target": "w"}, "both name 'w'"),
        ({"person": "w"}, "identifies people"),
        ({"schema": {"fields": [{"name": "w", "type": "string"}]}}, "column of numbers"),
        ({"schema": {"rules": [{"forbid": {"w": {"maximum": 3}}}]}}, "A rule names 'w'"),
    ],
)
def test_a_weight_that_cannot_be_calibrated_is_refused(settings, said):
    with pytest.raises(InputError, match=said):
        synth(**settings)


@pytest.mark.parametrize("weight", ["1e300", "-1e9", "NaN", None, "77"])
def test_one_more_weight_moves_no_total_beyond_its_sensitivity(weight):
    texts = survey(3_000).select("q0", "q1", pl.col("w").cast(pl.String))
    first = record(texts, epsilon=3, method="mst", weight="w")
    assert sum(call.public["request"].purpose == "sum the weights" for call in first.calls) == 9
    more = pl.DataFrame([("yes", "canary", weight)], texts.schema, orient="row")
    replay(first, pl.concat([more, texts]))


def test_two_strata_with_a_weight_each_keep_their_total():
    strata = SURVEY.with_columns(w=pl.when(pl.col("q0") == "yes").then(750).otherwise(250))
    weights = synth(strata).table["w"]
    assert 250 <= weights.min() < weights.max() <= 750
    assert weights.sum() == pytest.approx(strata["w"].sum(), rel=0.01)


def crashes(rows=25_000):
    """Very skewed weights, but small ones for the few who died, who were oversampled."""
    rng = np.random.default_rng(0)
    dead = rng.random(rows) < 0.05
    weights = np.where(dead, rng.lognormal(3.5, 0.8, rows), rng.lognormal(4.8, 1.7, rows))
    others = {f"q{at}": rng.choice(["yes", "no"], rows) for at in range(3)}
    return pl.DataFrame({"dead": np.where(dead, "yes", "no"), **others, "w": weights.round(1)})


def test_skewed_weights_keep_their_sum_and_that_of_an_oversampled_group():
    real = crashes()
    tables = [synth(real, epsilon=1).table for _ in range(4)]
    deaths = np.array([each.filter(dead="yes")["w"].sum() for each in tables])
    assert deaths.mean() == pytest.approx(real.filter(dead="yes")["w"].sum(), rel=0.5)
    assert np.mean([each["w"].sum() for each in tables]) == pytest.approx(real["w"].sum(), rel=0.04)


def test_a_weighted_total_that_noise_may_put_far_out_is_a_warning_by_value():
    warnings = synth(crashes(), epsilon=0.3).report().warnings()
    assert any("in dead, 'yes' by" in each for each in warnings)
    assert any("add up to the population, give or take" in each for each in warnings)
    assert not any("weighted totals" in each for each in synth().report().warnings())
