"""Benchmarks of `calibrate` for amounts, several classes and prediction intervals."""

import json
import subprocess
import sys
import warnings
from functools import partial

import bases
import numpy as np
import polars as pl
from harness import HERE, Bench, median_seconds, print_header, print_row
from repairs import mcgrad
from scipy.optimize import minimize
from scipy.special import log_softmax

import tabtrust

LOANS = "^(.*grade|interest_rate|installment|loan_status|balance|paid_.*)$"
INCOMES = "^(PINCP.*|POVPIP|P?WGTP)$"
# The table, the label, the groups, and columns that are not known beforehand.
AMOUNTS = {
    "medical costs": ("field/hie_year1", "meddol", ["female"], "^(.*dol|totadm|mdvis)$"),
    "interest rates": ("field/lending_club", "interest_rate", ["homeownership"], LOANS),
    "incomes": ("nist_acs_national2019", "PINCP", ["SEX", "RAC1P"], INCOMES),
    "days in hospital": ("diabetes130", "time_in_hospital", ["gender", "race"], "patient"),
    "working hours": ("adult", "hours-per-week", ["sex", "race"], "fnlwgt"),
    "credit limits": ("taiwan_credit", "LIMIT_BAL", ["SEX"], "default payment"),
    "blood pressure": ("field/nhanes_survey", "BPSysAve", ["Sex", "Race1"], "ID"),
    "claims": ("insurance_bemtpl97", "amount", ["sex"], "^(n?claims?|average)$"),
    "energy bills": ("field/energy_bills", "TOTALDOL", ["Region"], "^DOLLAR.*$"),
    "test scores": ("law_school", "lsat", ["gender", "race1"], "bar"),
}
CLASSES = {
    "loan grades": ("field/lending_club", "grade", ["homeownership"], LOANS),
    "readmission": ("diabetes130", "readmitted", ["gender", "race"], "patient"),
    "general health": ("brfss_2020_heart", "GenHealth", ["Sex", "Race"], "HeartDisease"),
    "occupations": ("adult", "occupation", ["sex", "race"], "^(fnlwgt|workclass)$"),
    "risk bands": ("compas", "score_text", ["sex", "race"], bases.COMPAS_LEAKS),
}
REGRESSORS = "linear", "forest", "neighbours", "boosted"
LEVEL, LARGE = 0.9, 1_000
PEER_ROWS = 1_000
"""MAPIE solves a programme for each row, so it scores only so many."""


def errors(bench: Bench) -> None:
    print_header(
        "Test mean squared error, over the base model's",
        *("", "base model", "MCGrad", "tabtrust", "MCGrad fit, s", "tabtrust fit, s"),
    )
    for name in AMOUNTS:
        for model in REGRESSORS:
            scored = scored_amounts(bench, name, model)
            fit = partial(_calibrate, scored, "score")
            theirs = mcgrad(bench, scored, "RegressionMCGrad")
            scores = scored.test["score"], theirs["scores"], fit().predict(scored.test)
            base, *own = (
                np.mean((scored.test["label"].to_numpy() - np.array(each)) ** 2) for each in scores
            )
            seconds = theirs["fit"], median_seconds(fit, bench.runs)
            print_row(
                name, model, *(f"{e / base:.3f}" for e in own), *(f"{e:.2f}" for e in seconds)
            )


def classes(bench: Bench) -> None:
    print_header(
        "Test log loss", "", "base model", "before", "temperature", "vector scaling", "tabtrust"
    )
    for name in CLASSES:
        for model in bases.MODELS:
            scored, columns = scored_classes(bench, name, model)
            fitting, test = (
                np.log(each.select(columns).to_numpy().clip(1e-15))
                for each in (scored.fitting, scored.test)
            )
            label = scored.fitting["label"].to_numpy()
            logs = [test, *(_scaled(fitting, label, test, each) for each in (False, True))]
            logs.append(np.log(_calibrate(scored, columns).predict(scored.test)))
            losses = (-each[np.arange(len(test)), scored.test["label"]].mean() for each in logs)
            print_row(name, model, *(f"{each:.4f}" for each in losses))


def intervals(bench: Bench) -> None:
    """MAPIE's terms are an indicator for each group of each column."""
    print_header(
        f"{LEVEL:.0%} intervals",
        *("", "base model", "coverage", f"in groups of {LARGE:,}", "groups outside 88 to 92%"),
        *("MAPIE's coverage", "width over MAPIE's", "times faster"),
    )
    for name in AMOUNTS:
        for model in ("linear", "boosted"):
            scored = scored_amounts(bench, name, model, 10**5)
            test, label = scored.test, pl.col("label")
            score = partial(_calibrate(scored, "score", interval=LEVEL).predict_interval, test)
            ends = test.with_columns(pl.DataFrame(score(), ["low", "high"]))
            ends = ends.with_columns(covered=label.is_between("low", "high"))
            tables = [[], *([each] for each in scored.groups), scored.groups]
            own = {
                rows["covered"].mean()
                for each in tables
                for rows in (ends.partition_by(each) if each else [ends])
                if len(rows) >= LARGE
            }
            theirs = _mapie(bench, scored)
            low, high = np.array(theirs["ends"]).T
            finite, first = np.isfinite(high - low), ends[: len(low)]
            width = (first["high"] - first["low"]).filter(finite).mean()
            ours = median_seconds(score, bench.runs) / len(test)
            print_row(
                *(
                    name,
                    model,
                    f"{ends['covered'].mean():.1%}",
                    f"{min(own):.1%} to {max(own):.1%}",
                ),
                f"{sum(not 0.88 <= each <= 0.92 for each in own)} of {len(own)}",
                f"{first['label'].is_between(pl.Series(low), pl.Series(high)).mean():.1%}",
                f"{width / (high - low)[finite].mean():.2f}",
                f"{theirs['seconds'] / len(low) / ours:,.0f}",
            )


def scored_amounts(bench: Bench, name: str, model: str, most: int = 50_000) -> bases.Scored:
    from lightgbm import LGBMRegressor
    from sklearn import ensemble, linear_model, neighbors

    learner = {
        "linear": linear_model.Ridge(),
        "forest": ensemble.RandomForestRegressor(50, max_depth=6, max_features=0.3, random_state=0),
        "neighbours": neighbors.KNeighborsRegressor(25),
        "boosted": LGBMRegressor(n_estimators=150, learning_rate=0.04, num_leaves=15, verbose=-1),
    }[model]
    table, groups = _labelled(bench, AMOUNTS[name], most)
    return bases.split(table, groups, learner, lambda rows: {"score": learner.predict(rows)})


def scored_classes(bench: Bench, name: str, model: str) -> tuple[bases.Scored, list[str]]:
    """Classes of under 100 rows are left out, so that every part has them all."""
    table, groups = _labelled(bench, CLASSES[name], 50_000)
    table = table.filter(pl.len().over("label") >= 100)
    table = table.with_columns(pl.col("label").rank("dense") - 1)
    learner, columns = bases.classifier(model), [f"p{n}" for n in range(table["label"].max() + 1)]

    def scores(rows: np.ndarray) -> dict:
        return dict(zip(columns, learner.predict_proba(rows).T, strict=True))

    return bases.split(table, groups, learner, scores), columns


def _labelled(bench: Bench, entry: tuple, most: int) -> tuple[pl.DataFrame, list[str]]:
    file, label, groups, unknown = entry
    table = pl.read_parquet(bench.data / f"{file}.parquet").rename({label: "label"})
    table = table.drop(unknown).drop_nulls("label")
    return table.sample(min(most, table.height), shuffle=True, seed=0), groups


def _calibrate(scored: bases.Scored, score: str | list[str], **more: float) -> tabtrust.Repair:
    """The peers read every column but the groups, so other protected ones are let in."""
    features = scored.fitting.drop("label", *scored.groups).drop(score).columns
    roles = {"label": "label", "score": score, "groups": scored.groups, "features": features}
    return tabtrust.calibrate(scored.fitting, **roles, **more).model


def _scaled(fitting: np.ndarray, label: np.ndarray, test: np.ndarray, vector: bool) -> np.ndarray:
    """Temperature or vector scaling, as in Guo et al. (2017)."""
    count = fitting.shape[1]

    def logs(weights: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return log_softmax(
            logits * weights[:count] + weights[count:] if vector else logits * weights, 1
        )

    def loss(weights: np.ndarray) -> float:
        return -logs(weights, fitting)[np.arange(len(label)), label].mean()

    with warnings.catch_warnings(action="ignore"):
        return logs(minimize(loss, np.repeat([1.0, 0.0], count) if vector else [1.0]).x, test)


def _mapie(bench: Bench, scored: bases.Scored) -> dict:
    python = bench.python_of("mapie") or sys.exit("MAPIE is not installed.")
    both = pl.concat([scored.fitting, scored.test[:PEER_ROWS]])
    dummies = both.select(scored.groups).to_dummies(drop_first=True).to_numpy()
    path, answer = bench.scratch / "rows.npz", bench.scratch / "answer.json"
    np.savez(path, rows=np.c_[both["score"], dummies], label=scored.fitting["label"])
    subprocess.run([python, HERE / "run_mapie.py", path, answer, str(LEVEL)], check=True)
    return json.loads(answer.read_text())
