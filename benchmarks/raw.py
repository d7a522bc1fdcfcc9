"""Benchmarks on raw tables, at epsilon 1."""

import json
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl
from declare import full_schema
from harness import Bench, error, ours, print_header, print_row

LARGE_TABLES = (
    *("adult", "bank_marketing", "brfss_2020_heart", "census_kdd", "diabetes130"),
    *("hmda_highpriced_160k", "insurance_bemtpl97", "law_school", "nist_acs_national2019"),
    "taiwan_credit",
)
AMOUNTS = {"adult": "^capital-.*$", "taiwan_credit": "^(LIMIT_BAL|BILL_AMT.|PAY_AMT.)$"}
ADULT_TRAINING_ROWS = 32_561


def price_of_no_schema(bench: Bench) -> None:
    print_header(
        "3-way error, numbers cut at the real deciles", "", "declared", "no schema", "ratio"
    )
    for name in LARGE_TABLES:
        table, schema = _with_schema(bench, name)
        declared, discovered = (
            mean(
                error(table, ours(bench, table, "--epsilon", 1, *options).output)
                for _ in range(bench.runs)
            )
            for options in (("--schema", schema), ())
        )
        print_row(name, f"{declared:.4f}", f"{discovered:.4f}", f"{discovered / declared:.2f}")


def skewed_means(bench: Bench) -> None:
    print_header("Error of the mean, with declared bounds", "", "mean size", "mean", "worst run")
    for name, amounts in AMOUNTS.items():
        table, schema = _with_schema(bench, name)
        real = pl.read_parquet(table).select(amounts).mean()
        outputs = (
            ours(bench, table, "--epsilon", 1, "--schema", schema).output for _ in range(bench.runs)
        )
        errors = (
            np.array([pl.read_parquet(each).select(amounts).mean().row(0) for each in outputs])
            / real.row(0)
            - 1
        )
        for column, runs in zip(real.columns, errors.T, strict=True):
            print_row(
                f"{name}: {column}",
                f"{abs(runs).mean():.1%}",
                f"{runs.mean():+.1%}",
                f"{abs(runs).max():.1%}",
            )


def target(bench: Bench) -> None:
    adult = pl.read_parquet(bench.data / "adult.parquet")
    training, test = adult[:ADULT_TRAINING_ROWS], adult[ADULT_TRAINING_ROWS:]
    training.write_parquet(table := bench.scratch / "training.parquet")
    print_header("LightGBM on Adult's official test split", "trained on", "accuracy")
    print_row("the real rows", f"{_accuracy(training, test):.2%}")
    for name, options in {
        "synthetic, --target income": ("--target", "income"),
        "synthetic": (),
    }.items():
        outputs = (ours(bench, table, "--epsilon", 1, *options).output for _ in range(bench.runs))
        print_row(name, f"{mean(_accuracy(pl.read_parquet(each), test) for each in outputs):.2%}")


def scale(bench: Bench) -> None:
    print_header("No schema, whole command", "", "rows", "columns", "seconds", "peak MB")
    for name in ("german_credit", "adult", "diabetes130", "census_kdd", "nhanes_2017_2018"):
        table = bench.data / f"{name}.parquet"
        runs = [ours(bench, table, "--epsilon", 1) for _ in range(bench.runs)]
        shape = (f"{size:,}" for size in pl.read_parquet(table).shape)
        seconds, megabytes = mean(run.seconds for run in runs), max(run.megabytes for run in runs)
        print_row(name, *shape, f"{seconds:.1f}", f"{megabytes:.0f}")


def _with_schema(bench: Bench, name: str) -> tuple[Path, Path]:
    """The table without its identifier, which no release reproduces, and a full schema for it."""
    real = pl.read_parquet(bench.data / f"{name}.parquet").drop("patient", strict=False)
    table, schema = bench.scratch / f"raw {name}.parquet", bench.scratch / "schema.json"
    real.write_parquet(table)
    schema.write_text(json.dumps(full_schema(real)))
    return table, schema


def _accuracy(training: pl.DataFrame, test: pl.DataFrame) -> float:
    """LightGBM with its defaults: 100 trees, and text as categories."""
    import lightgbm

    features = test.drop("income")
    texts = {
        each.name: pl.Enum(each.drop_nulls().unique().sort())
        for each in features
        if each.dtype == pl.String
    }

    def numbers(table: pl.DataFrame) -> np.ndarray:
        coded = table.select(features.columns).cast(texts, strict=False)
        return coded.select(pl.all().to_physical().cast(pl.Float64)).to_numpy()

    categories = [features.columns.index(name) for name in texts]
    rows = lightgbm.Dataset(
        numbers(training), (training["income"] == ">50K").to_numpy(), categorical_feature=categories
    )
    model = lightgbm.train({"objective": "binary", "verbose": -1}, rows)
    return float(
        np.mean((model.predict(numbers(test)) > 0.5) == (test["income"] == ">50K").to_numpy())
    )
