"""Run Anonymeter's attacks, and write their risks and times. Runs in its own environment."""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

warnings.simplefilter("ignore")
plan = json.loads(Path(sys.argv[1]).read_text())
real, released, holdout = map(pd.read_parquet, plan["tables"])
shared = {"ori": real, "syn": released, "control": holdout, "n_attacks": plan["attacks"]}
known = [name for name in real.columns if name != plan["secret"]]
attacks = {
    "singling_out": lambda: SinglingOutEvaluator(**shared, n_cols=8).evaluate("multivariate"),
    "linkability": lambda: LinkabilityEvaluator(**shared, aux_cols=plan["halves"]).evaluate(-1),
    "inference": lambda: InferenceEvaluator(
        **shared, aux_cols=known, secret=plan["secret"], regression=False
    ).evaluate(-1),
}

results = {}
for name, attack in attacks.items():
    start = time.perf_counter()
    risk = attack().risk()
    results[name] = [risk.value, *risk.ci, time.perf_counter() - start]
Path(sys.argv[2]).write_text(json.dumps(results))
