"""Time MCGrad's calibration error over its first thousand subgroups."""

import sys
import time
from pathlib import Path

import pandas as pd
from mcgrad.metrics import MulticalibrationError

table = pd.read_parquet(sys.argv[1])
features = table.drop(columns=["label", "score"])
numbers = list(features.select_dtypes("number"))
start = time.perf_counter()
measure = MulticalibrationError(
    table,
    label_column="label",
    score_column="score",
    numerical_segment_columns=numbers,
    categorical_segment_columns=[name for name in features if name not in numbers],
)
print(measure.mce, file=sys.stderr)
Path(sys.argv[2]).write_text(str(time.perf_counter() - start))
