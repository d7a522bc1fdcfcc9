"""Synthesise one coded table with dpmm's defaults. Runs in dpmm's own environment."""

import argparse
import json
from pathlib import Path

import pandas as pd
from dpmm.models.aim import AIMGM
from dpmm.models.mst import MSTGM

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
parser.add_argument("domain", type=Path)
parser.add_argument("output")
parser.add_argument("--method", choices=["mst", "aim"], required=True)
parser.add_argument("--epsilon", type=float, required=True)
options = parser.parse_args()

real = pd.read_parquet(options.table)
model = {"mst": MSTGM, "aim": AIMGM}[options.method](
    epsilon=options.epsilon, delta=1e-9, domain=json.loads(options.domain.read_text())
)
model.fit(real)
model.generate(n_records=len(real)).to_parquet(options.output)
