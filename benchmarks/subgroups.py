"""Benchmarks of `audit`: false alarms, planted errors, and speed beside fairlearn and MCGrad."""

import sys
import time
from functools import partial
from statistics import mean

import numpy as np
import polars as pl
from harness import HERE, Bench, median_seconds, print_header, print_row, timed

import tabtrust
from tabtrust.fairness.audit.search import Subgroup

FEATURES = (
    *("age", "workclass", "fnlwgt", "education", "marital-status", "occupation", "relationship"),
    *("race", "sex", "capital-gain", "hours-per-week", "native-country"),
)
GROUPS = ["sex", "race", "marital-status"]
ONE_ERROR = 0.05 * ((pl.col("race") == "Black") & (pl.col("age") < 30))
SIMULATIONS, PLANTINGS, MILLION = 400, 100, 1_000_000


def scored_adult() -> pl.DataFrame:
    """Twelve columns of Adult, and a boosted model's probability of a high income."""
    import lightgbm

    adult = tabtrust.adult()
    table = adult.select(FEATURES)
    matrix = table.select(pl.all().rank("dense")).to_numpy()
    rows = lightgbm.Dataset(matrix, (adult["income"] == ">50K").to_numpy())
    model = lightgbm.train({"objective": "binary", "verbose": -1}, rows, 40)
    return table.with_columns(score=model.predict(matrix))


def drawn(
    table: pl.DataFrame, rng: np.random.Generator, error: np.ndarray | float = 0
) -> pl.DataFrame:
    """The table with outcomes whose true chance is the score plus the `error`."""
    return table.with_columns(label=rng.random(table.height) < table["score"].to_numpy() + error)


def false_alarms(bench: Bench) -> None:
    print_header("Perfectly calibrated scores", "scores", "simulations", "test fires")
    adult, rng = scored_adult(), np.random.default_rng(0)
    score = pl.col("score")
    kinds = {
        "Adult's, 15,000 rows": (15_000, score, None),
        "a fiftieth of those": (15_000, score / 50, None),
        "rounded to tenths, 2,000 rows": (2_000, score.round(1), None),
        "with skewed weights": (15_000, score, "weight"),
    }
    for name, (rows, scores, weight) in kinds.items():
        fired = 0
        for seed in range(SIMULATIONS):
            table = drawn(adult.sample(rows, seed=seed).with_columns(scores), rng)
            weights = weight and rng.lognormal(size=rows)
            fired += (
                tabtrust.audit(table, label="label", score="score", weight=weights).search.p_value
                < 0.05
            )
        print_row(name, SIMULATIONS, f"{fired / SIMULATIONS:.1%}")


def planted(bench: Bench) -> None:
    """Each run plants an error in another pair of values that 450 to 550 people have."""
    print_header(
        "15 points in 500 of 15,000", "scores", "top finding", "true gap", "as observed", "deflated"
    )
    adult, rng = scored_adult(), np.random.default_rng(0)
    kinds = {"Adult's": pl.col("score") * 0.85, "from 0.3 to 0.55": 0.3 + pl.col("score") / 4}
    for name, scores in kinds.items():
        hits, gaps = 0, []
        for seed in range(PLANTINGS):
            table = adult.sample(15_000, seed=seed).with_columns(scores.alias("score"))
            columns, inside = some_group(table, rng)
            found = tabtrust.audit(
                drawn(table, rng, 0.15 * inside), label="label", score="score"
            ).subgroups
            if found:
                rows = table.select(_holds(found[0].conditions)).to_series().to_numpy()
                hits += is_found(table, found[0], columns, inside)
                top = found[0]
                gaps.append(
                    (0.15 * inside[rows].mean(), top.observed - top.predicted, top.gap.value)
                )
        print_row(
            name,
            f"{hits / PLANTINGS:.0%}",
            *(f"{mean(each):.3f}" for each in zip(*gaps, strict=True)),
        )


def beside_fairlearn(bench: Bench) -> None:
    """fairlearn gives the intersection, without intervals. We add those, and all coarser tables."""
    from fairlearn import metrics as theirs
    from sklearn import metrics as sklearn

    table = _million().with_columns(decision=pl.col("score") >= 0.5).to_pandas()
    label, groups = table["label"], table[GROUPS]
    rates = {
        "selection_rate": theirs.selection_rate,
        "false_positive_rate": theirs.false_positive_rate,
        "false_negative_rate": theirs.false_negative_rate,
        "positive_predictive_value": partial(sklearn.precision_score, zero_division=0),
    }
    ranks = {
        "auc": lambda truth, score: (
            sklearn.roc_auc_score(truth, score) if 0 < truth.sum() < len(truth) else np.nan
        ),
        "log_loss": partial(sklearn.log_loss, labels=[False, True]),
    }
    print_header("1M rows, 3 columns of groups", "given", "fairlearn, s", "ours, s", "times faster")
    peer, seconds = {}, 0.0
    # A score gets the rates too, so fairlearn's two times add up.
    for role, metrics in {"decision": rates, "score": ranks}.items():
        start = time.perf_counter()
        frame = theirs.MetricFrame(
            metrics=metrics, y_true=label, y_pred=table[role], sensitive_features=groups
        )
        seconds += time.perf_counter() - start
        peer |= dict(frame.by_group.items())
        call = partial(
            tabtrust.audit, label=label, groups=groups, search=False, **{role: table[role]}
        )
        for row in call().tables[-1].rows:
            for metric, values in peer.items():
                assert not abs(row.metrics[metric].value - values[row.group]) > 1e-9
        ours = median_seconds(call, bench.runs)
        print_row(role, f"{seconds:.1f}", f"{ours:.3f}", f"{seconds / ours:.0f}")


def beside_mcgrad(bench: Bench) -> None:
    print_header(
        "1M rows, 12 columns", "scores", "", "rules", "s in Python", "whole command", "peak MB"
    )
    python = bench.python_of("mcgrad") or sys.exit("MCGrad is not installed.")
    path, page, answer = (
        bench.scratch / name for name in ("scored.parquet", "audit.html", "seconds")
    )
    right = _million()
    wrong = right.with_columns(
        pl.col("score") * (1 + (pl.col("age") - 40) / 400 - pl.col("hours-per-week") / 800)
    )
    for name, table in {
        "calibrated": right,
        "wrong in one group": drawn(
            right, np.random.default_rng(1), right.select(ONE_ERROR).to_series().to_numpy()
        ),
        "wrong all over": wrong.with_columns(pl.col("score").clip(0, 1)),
    }.items():
        table.write_parquet(path)

        def call(table: pl.DataFrame = table) -> tabtrust.Audit:
            return tabtrust.audit(table, label="label", score="score")

        rules, seconds = call().search.rules, median_seconds(call, bench.runs)
        options = "--label", "label", "--score", "score", "--report", page
        run = timed([sys.executable, "-m", "tabtrust", "audit", path, *options], page)
        print_row(
            name,
            "tabtrust",
            f"{rules:,}",
            f"{seconds:.2f}",
            f"{run.seconds:.1f}",
            f"{run.megabytes:.0f}",
        )
        run = timed([python, HERE / "run_mcgrad.py", path, answer], answer)
        seconds = float(answer.read_text())
        print_row(
            name, "MCGrad", "1,000", f"{seconds:.1f}", f"{run.seconds:.1f}", f"{run.megabytes:.0f}"
        )


def _million() -> pl.DataFrame:
    """Adult's rows drawn again, with the scores jittered so that no two are equal."""
    rng = np.random.default_rng(0)
    table = scored_adult().sample(MILLION, with_replacement=True, seed=0)
    return drawn(
        table.with_columns(pl.col("score") * pl.Series(1 - rng.random(MILLION) / 100)), rng
    )


def some_group(table: pl.DataFrame, rng: np.random.Generator) -> tuple[list[str], np.ndarray]:
    """Two values that each have at least twice as many people, so that both columns matter."""
    coarse = table.select(pl.selectors.string().fill_null("?"), pl.col("age") // 10)
    while True:
        columns = rng.choice(coarse.columns, 2, replace=False).tolist()
        values = coarse[columns].row(int(rng.integers(table.height)))
        first, second = (
            (coarse[name] == value).to_numpy() for name, value in zip(columns, values, strict=True)
        )
        if 450 <= (first & second).sum() <= 550 and min(first.sum(), second.sum()) >= 1_000:
            return columns, first & second


def is_found(table: pl.DataFrame, found: Subgroup, columns: list[str], inside: np.ndarray) -> bool:
    """Whether a rule names no other column, and has nearly the planted people."""
    rows = table.select(_holds(found.conditions)).to_series().to_numpy()
    return (rows & inside).sum() >= 0.8 * (rows | inside).sum() and {*found.columns} <= {*columns}


def _holds(conditions: tuple[dict, ...]) -> pl.Expr:
    tests = [pl.col("score").is_not_null()]
    for each in conditions:
        column = pl.col(each["column"])
        if "from" in each or "below" in each:
            tests.append(
                (column >= each.get("from", -np.inf)) & (column < each.get("below", np.inf))
            )
        else:
            tests.append(column.fill_null("(missing)") == each["value"])
    return pl.all_horizontal(tests)
