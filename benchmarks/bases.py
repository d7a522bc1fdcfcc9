"""Tables scored by four kinds of base model, none of which sees the groups."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

COMPAS_LEAKS = "^(is_.*|r_.*|vr_.*|start|end|event|.*score.*|.*type_of.*)$"
# The label, its positive value, the groups, and columns that give the label away.
TABLES = {
    "adult": ("income", ">50K", ["sex", "race"], []),
    "compas": ("two_year_recid", 1, ["sex", "race"], [COMPAS_LEAKS]),
    "taiwan_credit": ("default payment", 1, ["SEX"], []),
    "bank_marketing": ("y", "yes", ["marital"], []),
    "law_school": ("bar", "TRUE", ["gender", "race1"], []),
}
FURTHER_TABLES = {
    "insurance_bemtpl97": ("claim", "1", ["sex"], ["nclaims", "amount", "average"]),
    "brfss_2020_heart": ("HeartDisease", "Yes", ["Sex", "Race"], []),
    "census_kdd": ("income", "50000+.", ["sex", "race"], []),
}
MODELS = "logistic", "forest", "naive Bayes", "boosted"


@dataclass(frozen=True)
class Scored:
    """Rows to fit a repair on and rows to test it on, each with `label` and `score`."""

    fitting: pl.DataFrame
    test: pl.DataFrame
    groups: list[str]


def scored(data: Path, name: str, model: str, most: int = 50_000) -> Scored:
    """40% of at most so many rows train the base model, 30% the repair, and 30% test."""
    label, positive, groups, leaks = (TABLES | FURTHER_TABLES)[name]
    table = pl.read_parquet(data / f"{name}.parquet").drop(leaks)
    table = table.sample(min(most, table.height), shuffle=True, seed=0)
    table = table.with_columns(label=(pl.col(label) == positive).cast(pl.Int64)).drop(label)
    learner = classifier(model)
    return split(table, groups, learner, lambda rows: {"score": learner.predict_proba(rows)[:, 1]})


def split(table: pl.DataFrame, groups: list[str], learner, scores: Callable) -> Scored:
    """Fit the `learner` on the first 40%. `scores` gives its columns for the other rows."""
    matrix, first = one_hot(table.drop("label", *groups)), int(0.4 * table.height)
    with warnings.catch_warnings(action="ignore"):
        learner.fit(matrix[:first], table["label"][:first])
        rest = table[first:].with_columns(**scores(matrix[first:]))
    return Scored(rest[: rest.height // 2], rest[rest.height // 2 :], groups)


def one_hot(table: pl.DataFrame) -> np.ndarray:
    """Standardised numbers, and an indicator for each text of 50 rows or more."""
    texts = [each.name for each in table if not each.dtype.is_numeric()]
    common = (pl.when(pl.len().over(name) >= 50).then(name) for name in texts)
    numbers = pl.selectors.numeric()
    table = table.with_columns(
        *common, ((numbers - numbers.mean()) / numbers.std()).fill_nan(0).fill_null(0)
    )
    return (table.to_dummies(texts) if texts else table).to_numpy().astype(np.float64)


def log_loss(table: pl.DataFrame, scores: np.ndarray) -> float:
    chances = np.where(table["label"], scores, 1 - scores)
    return float(-np.log(chances.clip(1e-15)).mean())


def classifier(name: str):
    from lightgbm import LGBMClassifier
    from sklearn import ensemble, linear_model, naive_bayes

    return {
        "logistic": linear_model.LogisticRegression(max_iter=300),
        "forest": ensemble.RandomForestClassifier(50, max_depth=6, random_state=0),
        "naive Bayes": naive_bayes.BernoulliNB(),
        "boosted": LGBMClassifier(n_estimators=150, learning_rate=0.04, num_leaves=15, verbose=-1),
    }[name]
