"""Fit MCGrad with its defaults and score new rows. Runs in its own environment."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from mcgrad import methods

fitting, test = map(pd.read_parquet, sys.argv[1:3])
features = fitting.drop(columns=["label", "score"])
numbers = list(features.select_dtypes("number"))
columns = {
    "categorical_feature_column_names": [name for name in features if name not in numbers],
    "numerical_feature_column_names": numbers,
}
start = time.perf_counter()
model = getattr(methods, sys.argv[4])().fit(fitting, "score", "label", **columns)
fitted = time.perf_counter()
scores = model.predict(test, "score", **columns)
times = {"fit": fitted - start, "score": time.perf_counter() - fitted}
Path(sys.argv[3]).write_text(json.dumps(times | {"scores": scores.tolist()}))
