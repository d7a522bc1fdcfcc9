"""Simulated people whose true chances are known, with a score that misses part of the truth."""

import numpy as np
import polars as pl
from scipy.special import expit

ROLES = {"label": "y", "score": "score"}


def world(rows, seed=0):
    rng = np.random.default_rng(seed)
    sex, x, age = rng.choice(["F", "M"], rows), rng.normal(size=rows), rng.integers(18, 80, rows)
    job = np.where(
        rng.random(rows) < np.where(sex == "F", 0.6, 0.2),
        "clerk",
        rng.choice(["cook", "smith"], rows),
    )
    truth = expit(
        x
        - 1.2 * ((job == "clerk") & (age < 40))
        + 0.6 * (job == "smith")
        + 0.4 * (sex == "M")
        - 0.5
    )
    table = pl.DataFrame({"sex": sex, "job": job, "age": age, "x": x, "score": expit(1.5 * x)})
    return table.with_columns(y=rng.random(rows) < truth), truth


def excess(truth, scores):
    """The log loss that the scores have, on average, beyond that of the truth."""
    scores = np.clip(scores, 1e-12, 1 - 1e-12)
    return float(
        np.mean(truth * np.log(truth / scores) + (1 - truth) * np.log((1 - truth) / (1 - scores)))
    )
