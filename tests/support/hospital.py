"""A made-up table of stays that has one law and one grid of each kind."""

import numpy as np
import polars as pl

_POSTCODES = np.random.default_rng(0).choice(np.arange(10_000, 99_999), 60, replace=False)


def stays(seed, rows=3000):
    """Each seed gives other people of the same population."""
    rng = np.random.default_rng(seed)
    town, age = rng.integers(30, size=rows), rng.integers(18, 90, rows)
    is_female, room = rng.random(rows) < 0.5, rng.uniform(100, 900, rows).round(2)
    drugs = (rng.lognormal(4, 1.2, rows) * (rng.random(rows) < 0.7)).round(2)
    admitted = np.datetime64("2018-01-01") + rng.integers(2000, size=rows)
    return pl.DataFrame(
        {
            "town": [f"town {each}" for each in town],
            "region": [f"region {each % 5}" for each in town],
            "sex": np.where(is_female, "female", "male"),
            "births": np.where(is_female, rng.poisson(1.5, rows), np.nan),
            "age": age,
            "diagnosed_at": np.floor(age * rng.random(rows)),
            "size": rng.choice(["small", "medium", "large"], rows, p=[0.5, 0.4, 0.1]),
            "admitted": admitted,
            "discharged": admitted + rng.geometric(0.25, rows),
            "room": room,
            "drugs": drugs,
            "total": (room + drugs).round(2),
            "cost": rng.lognormal(5, 1, rows).round(2),
            "loan": 500 * rng.integers(2, 80, rows),
            "month": rng.integers(2015, 2024, rows) * 100 + rng.integers(1, 13, rows),
            "billed": admitted.astype("datetime64[ms]") + np.timedelta64(6, "h"),
            "postcode": rng.choice(_POSTCODES, rows),
            "rare": (rng.random(rows) < 0.01).astype(int),
            "days": rng.gamma(3, 800, rows).round(),
            "died": rng.integers(2, size=rows),
        }
    ).with_columns(pl.col("births").fill_nan(None), pl.col("billed").shuffle(seed))
