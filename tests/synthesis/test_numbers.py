"""Numbers that are right as numbers, with the budget of one column in a table of fifteen."""

import numpy as np
import polars as pl
import pytest

import tabtrust

pytestmark = pytest.mark.usefixtures("seeded_noise")
ONE_OF_FIFTEEN = 15**-0.5


def release(values, **settings):
    return tabtrust.synth(pl.DataFrame({"x": values}), **{"epsilon": ONE_OF_FIFTEEN, **settings})


def runs(values, count, **settings):
    return [release(values, **settings).table["x"].drop_nulls().to_numpy() for _ in range(count)]


def bounded(kind, most):
    return {"fields": [{"name": "x", "type": kind, "constraints": {"minimum": 0, "maximum": most}}]}


def costs(rng, rows=6_000, paying=0.09):
    return np.where(rng.random(rows) < paying, rng.lognormal(6.4, 0.9, rows), 0).round(2)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(12, 0.6, 6_000).round(),
        lambda rng: rng.normal(180, 50, 5_000).round(1),
        lambda rng: np.minimum(rng.lognormal(1.3, 1.3, 7_000), 182).round(),
        lambda rng: rng.negative_binomial(0.8, 0.2, 5_000),
    ],
    ids=["weights", "minutes", "top-coded weeks", "visits"],
)
def test_no_number_is_wild_and_the_mean_is_kept(draw, rng):
    real = draw(rng)
    outs = runs(real, 6)
    for out in outs:
        assert real.min() - np.ptp(real) < out.min() <= out.max() < real.max() + np.ptp(real)
    errors = [abs(out.mean() - real.mean()) / real.std() for out in outs]
    assert np.median(errors) < 0.08
    assert max(errors) < 0.25


@pytest.mark.parametrize("values", [range(1, 13), range(2003, 2010), (1, 2, 3), (0, 25, 50, 100)])
def test_a_column_of_few_values_gains_none(values, rng):
    for out in runs(rng.choice(values, 6_000), 5):
        assert set(out) == set(values)


def test_percentages_stop_at_a_hundred(rng):
    assert all(out.max() <= 100 for out in runs((100 * rng.random(9_000)).round(1), 5))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: (1.7e9 + 3e7 * rng.random(8_000)).round(6),
        lambda rng: (1.7e9 + 3_600 * rng.random(8_000)).round(3),
        lambda rng: rng.lognormal(0, 0.5, 8_000) * 1e-9,
        lambda rng: rng.lognormal(0, 0.5, 8_000) * -1e30,
    ],
    ids=["a year of seconds", "an hour of seconds", "tiny", "vast"],
)
def test_any_magnitude_keeps_its_quartiles_and_its_rows(draw, rng):
    real = draw(rng)
    (out,) = runs(real, 1)
    below = (out[:, None] <= np.quantile(real, [0.25, 0.5, 0.75])).mean(axis=0)
    assert below == pytest.approx([0.25, 0.5, 0.75], abs=0.05)
    assert out.size == pytest.approx(real.size, rel=0.04)


@pytest.mark.parametrize("schema", [None, bounded("number", 10**7)], ids=["unbounded", "bounded"])
def test_a_cost_that_few_have_keeps_most_of_its_mean(schema, rng):
    real = costs(rng)
    ratios = [out.mean() / real.mean() for out in runs(real, 5, schema=schema)]
    assert np.median(ratios) == pytest.approx(1, abs=0.35)
    assert 0.25 < min(ratios) <= max(ratios) < 2


def test_noise_does_not_fill_the_empty_values_up_to_a_declared_bound(rng):
    visits = rng.negative_binomial(0.7, 0.2, 5_600)
    means = [out.mean() for out in runs(visits, 9, schema=bounded("integer", 100), epsilon=0.15)]
    assert np.median(means) == pytest.approx(visits.mean(), rel=0.12)


def test_a_cap_too_rare_to_be_a_common_value_is_kept(rng):
    gains = (8 * costs(rng, 30_000)).round()
    gains[:300] = 99_999
    for out in runs(gains, 3):
        assert (out == 99_999).sum() == pytest.approx(300, abs=130)


def test_a_duration_runs_down_to_zero(rng):
    days = (2_900 * rng.weibull(2, 3_000)).round()
    assert sum((out < 450).sum() > 15 for out in runs(days, 7)) >= 5


@pytest.mark.parametrize(("common", "rare"), [(0, 1), (1, 0)])
def test_a_flag_keeps_its_rare_half_and_gains_nothing_else(common, rare):
    for out in runs([common] * 20_000 + [rare] * 170, 4):
        assert set(out) == {0, 1}
        assert (out == rare).sum() == pytest.approx(170, abs=85)


def test_a_target_with_a_hundred_positives_keeps_them(rng):
    flags = {f"c{index}": rng.integers(2, size=8_000) for index in range(11)}
    real = pl.DataFrame(flags | {"y": [1] * 100 + [0] * 7_900})
    out = tabtrust.synth(real, epsilon=1, target="y").table["y"]
    assert out.sum() == pytest.approx(100, abs=50)


def test_columns_that_all_ask_for_more_leave_budget_for_the_last(rng):
    columns = {f"c{index}": (rng.random(3_000) < 0.01) * (1 + index % 2) for index in range(12)}
    real = pl.DataFrame(columns | {"last": rng.integers(3, size=3_000)})
    out = tabtrust.synth(real, epsilon=1, target="c0", groups=["c2", "c4", "c6", "c8"]).table
    assert set(out["last"]) == {0, 1, 2}


def test_a_constant_number_stays_constant():
    assert all(set(out) == {7} for out in runs([7] * 3_000, 5))


@pytest.mark.parametrize("zeros", [0, 0.15])
def test_zeros_too_few_to_be_a_common_value_stay_zeros(zeros, rng):
    pay = rng.gamma(2, 9, 2_700) * (rng.random(2_700) > zeros)
    real = pl.DataFrame({"pay": pay, "sex": rng.choice(["F", "M"], 2_700)})
    shares = [(tabtrust.synth(real, epsilon=0.33).table["pay"] == 0).mean() for _ in range(5)]
    assert np.median(shares) == pytest.approx(zeros, rel=0.2)


@pytest.mark.parametrize("together", [False, True])
def test_many_rare_flags_keep_their_rates(together, rng):
    chances = rng.random((1 if together else 30, 6_000)).repeat(30 if together else 1, axis=0)
    real = pl.DataFrame({f"has_{at}": (each < 0.04) * 1 for at, each in enumerate(chances)})
    rates = np.array(tabtrust.synth(real, epsilon=1).table.mean().row(0))
    assert np.median(rates) == pytest.approx(0.04, abs=0.007)
    assert together or rates.min() > 0.015
