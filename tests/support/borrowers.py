"""Made-up borrowers, whose chance of default is known."""

import numpy as np
import polars as pl

import tabtrust


def borrowers(rows: int, seed: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    debt, age = rng.lognormal(8, 1, rows).round(), rng.integers(18, 80, rows)
    home = rng.choice(["own", "rent", "other"], rows)
    logits = np.log(debt) - 8.5 - (age - 45) / 25 + 1.2 * (home == "rent")
    return pl.DataFrame(
        {
            "id": [f"p{each}" for each in range(rows)],
            "debt": debt,
            "age": age,
            "home": home,
            "shoe": rng.integers(35, 47, rows),
            "bad": rng.random(rows) < 1 / (1 + np.exp(-logits)),
        }
    )


def trained(table, **settings) -> tabtrust.Scorecard:
    return tabtrust.train(table, label="bad", id="id", **settings).model


def log_odds(chances):
    return np.log(chances / (1 - chances))
