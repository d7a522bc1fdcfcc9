import numpy as np
import polars as pl

import tabtrust


def test_no_band_of_a_cost_that_is_mostly_zero_is_short():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    chance = 1 / (1 + np.exp(1.5 - 1.5 * x))
    cost = (rng.random(len(x)) < chance) * rng.lognormal(3, 1, len(x))
    table = pl.DataFrame({"x": x, "cost": cost, "score": chance * np.exp(3.5)})
    model = tabtrust.calibrate(table[:15_000], label="cost", score="score", interval=0.9).model
    new = tabtrust.apply(model, table[15_000:]).table.sort("prediction")
    assert (new["low"] == 0).all()
    for band in new.iter_slices(3_000):
        assert (band["cost"] <= band["high"]).mean() > 0.88
    assert (new["cost"] <= new["high"])[-6_000:].mean() < 0.92
