"""Conditional conformal intervals by MAPIE, around ready scores. Runs in its own environment.

The first column of `rows` is the score, and the others are indicators of groups. Those rows that
have a `label` come first, and the rest are scored.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from mapie.conditional_conformal_prediction import ConditionalSplitConformalRegressor
from sklearn.linear_model import LinearRegression

given = np.load(sys.argv[1])
rows, label = given["rows"], given["label"].astype(float)
rows = rows[:, rows[: len(label)].any(axis=0)]
model = ConditionalSplitConformalRegressor(
    lambda each: np.c_[np.ones(len(each)), each[:, 1:]],
    LinearRegression().fit(rows, rows[:, 0]),
    confidence_level=float(sys.argv[3]),
).conformalize(rows[: len(label)], label)
model.predict_interval(rows[:1])
start = time.perf_counter()
ends = model.predict_interval(rows[len(label) :])[1][..., 0]
answer = {"seconds": time.perf_counter() - start, "ends": ends.tolist()}
Path(sys.argv[2]).write_text(json.dumps(answer))
