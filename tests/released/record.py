"""Writes one small file of each kind that users store, and the answers that each gives.

Run it once for each release, on that release's code: `python record.py FOLDER`. The rows are made
up. A folder is never written again, since its files stand for those that users hold.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import tabtrust

REPAIRS = {
    "auto": {},
    "multiaccuracy": {"method": "multiaccuracy"},
    "multicalibration": {"method": "multicalibration"},
    "boost-tree": {"method": "boost"},
    "boost-ridge": {"method": "boost", "auditor": "ridge"},
    "private": {"epsilon": 20},
}
SCORECARDS = {"scorecard": {"consent": "consent"}, "scorecard-coarse": {"coarse": True}}
FORGOTTEN = [str(each) for each in range(3, 400, 7)]
PROJECT = """[system]
name = "Default score"
purpose = "credit"

[data]
file = "loans.csv"
groups = ["sex"]
label = "bad"
score = "risk"
cutoff = 0.3
favourable = "low"

[thresholds]
min_auc = 0.6
min_impact_ratio = 0.5
"""


def loans(rows: int) -> pl.DataFrame:
    """With blanks, codes, dates and marks that a later reader of cells might take another way."""
    rng = np.random.default_rng(0)
    debt, sex = rng.gamma(3, 0.1, rows).round(3), rng.choice(["F", "M"], rows)
    home = rng.choice(["Rent", "Own", "NA", "Unknown"], rows, p=[0.4, 0.4, 0.1, 0.1])
    risk = 1 / (1 + np.exp(2.5 - 5 * debt))
    chance = risk * np.where(home == "Rent", 1.5, 0.6) * np.where(sex == "F", 0.7, 1.2)
    income = rng.integers(10, 90, rows).astype(str)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "sex": sex,
            "home": home,
            "debt": debt,
            "income": np.where(rng.random(rows) < 0.1, rng.choice(["", "(B)"], rows), income),
            "postcode": rng.choice(["02158", "12391", "90210"], rows),
            "opened": (np.datetime64("2020-01-01") + rng.integers(0, 900, rows)).astype(str),
            "consent": rng.choice(["2029-06-30", "2035-06-30"], rows, p=[0.2, 0.8]),
            "risk": risk.round(4),
            "bad": (rng.random(rows) < chance).astype(int),
        }
    )


def answers(folder: Path, scratch: Path) -> dict:
    """What the stored files give, by the file's name."""
    applicants, found = folder / "applicants.csv", {}
    for name in [*(f"repair-{each}" for each in REPAIRS), *SCORECARDS, "export"]:
        scored = tabtrust.apply(folder / f"{name}.model", applicants)
        found[name] = {"predictions": scored.predictions.tolist()}
    for name in [*SCORECARDS, "export"]:
        found[name]["fingerprint"] = tabtrust.load_model(folder / f"{name}.model").fingerprint
        reasons = tabtrust.explain(
            folder / f"{name}.model",
            applicants,
            cutoff=0.3,
            favourable="low",
            applicants=applicants,
        ).table
        found[name]["reasons"] = reasons.select("reason_1", "reason_2").to_dict(as_series=False)
    for name, options in SCORECARDS.items():
        copy = Path(shutil.copy(folder / f"{name}.model", scratch))
        found[name]["forgotten"] = tabtrust.forget(copy, FORGOTTEN).to_dict()["fingerprint"]
        if "consent" in options:
            expired = tabtrust.forget(copy, expired="2030-01-01")
            found[name]["expired"] = expired.to_dict()["fingerprint"]
    coarse = tabtrust.apply(folder / "minimiser.model", applicants).table
    found["minimiser"] = coarse.cast(pl.String).to_dict(as_series=False)
    drawn = tabtrust.sample(folder / "synthetic.model", rows=40, seed=1)
    found["synthetic"] = {
        "rows": drawn.table.cast(pl.String).to_dict(as_series=False),
        "marginals": tabtrust.marginals(folder / "synthetic.model").table.to_dict(as_series=False),
        "receipt": {key: drawn.to_dict()[key] for key in ("epsilon", "delta", "rho")},
    }
    return found


def record(folder: Path) -> None:
    folder.mkdir()
    table = folder / "loans.csv"
    loans(1500).write_csv(table)
    loans(1500).head(60).write_csv(folder / "applicants.csv")
    roles = {"label": "bad", "score": "risk", "groups": ["sex", "home"]}
    for name, options in REPAIRS.items():
        reads = (
            {}
            if "epsilon" in options
            else {"ignore": ["consent"], "read_groups": "auditor" in options or name == "auto"}
        )
        tabtrust.calibrate(table, **roles, **options, **reads).model.save(
            folder / f"repair-{name}.model"
        )
    for name, options in SCORECARDS.items():
        trained = tabtrust.train(table, label="bad", id="id", ignore=["risk"], **options)
        trained.write(folder / f"{name}.model")
    tabtrust.load_model(folder / "scorecard.model").card.save(folder / "export.model")
    ignored = ["id", "risk", "consent"]
    tabtrust.minimize(table, label="bad", ignore=ignored).write(folder / "minimiser.model")
    ledger = tabtrust.Ledger(folder / "loans.ledger", cap=30)
    shared = loans(1500).drop(ignored)
    tabtrust.synth(shared, epsilon=1, ledger=ledger)
    rules = {"rules": [{"forbid": {"home": "Own", "postcode": "90210"}}]}
    release = tabtrust.synth(
        shared, epsilon=10, groups=["sex"], target="bad", schema=rules, ledger=ledger
    )
    release.model.save(folder / "synthetic.model")
    (folder / "project.toml").write_text(PROJECT)
    with TemporaryDirectory() as scratch:
        for _ in range(2):
            dossier = tabtrust.dossier(folder / "project.toml", Path(scratch, "dossier"))
        shutil.copy(Path(scratch, "dossier/runs.jsonl"), folder)
        found = answers(folder, Path(scratch))
    found["dossier"] = {"digest": dossier.to_dict()["digest"]}
    (folder / "answers.json").write_text(json.dumps(found) + "\n")
    for lock in folder.glob(".*"):
        lock.unlink()


if __name__ == "__main__":
    record(Path(sys.argv[1]))
