"""Benchmarks of `calibrate`: beside MCGrad, the published experiment, and under privacy."""

import json
import subprocess
import sys
import warnings
from functools import partial

import bases
import numpy as np
import polars as pl
from harness import HERE, Bench, median_seconds, print_header, print_row, timed

import tabtrust

# Test errors in percent, from Kim, Ghorbani and Zou (2019).
PUBLISHED = {
    "theirs, before": (19.3, 9.3, 24.2, 10.5, 20.3, 4.8),
    "theirs, after": (14.7, 7.2, 18.3, 9.4, 15.0, 4.5),
}
ADULT_TRAINING_ROWS = 32_561


def accuracy(bench: Bench) -> None:
    _beside_mcgrad(bench, bases.TABLES, bases.MODELS)


def further(bench: Bench) -> None:
    _beside_mcgrad(bench, bases.FURTHER_TABLES, ("logistic", "boosted"))


def speed(bench: Bench) -> None:
    print_header("In Python", "rows", "", "fit, s", "score, s", "log loss")
    for name, rows in (("adult", 15_000), ("brfss_2020_heart", 100_000)):
        scored = bases.scored(bench.data, name, "logistic", 10**6)
        both = pl.concat([scored.fitting, scored.test])
        scored = bases.Scored(both[:rows], both[rows:], scored.groups)
        fitting, test = (
            each.drop(scored.groups).to_pandas() for each in (scored.fitting, scored.test)
        )
        fit = partial(tabtrust.calibrate, fitting, label="label", score="score")
        score = partial(fit().model.predict, test)
        ours = median_seconds(fit, bench.runs), median_seconds(score, bench.runs), score()
        theirs = mcgrad(bench, scored)
        for who, (fitted, predicted, scores) in {
            "tabtrust": ours,
            "MCGrad": theirs.values(),
        }.items():
            loss = bases.log_loss(scored.test, np.array(scores))
            print_row(f"{len(fitting):,}", who, f"{fitted:.2f}", f"{predicted:.3f}", f"{loss:.4f}")
    path, model = bench.scratch / "million.parquet", bench.scratch / "million.model"
    million = pl.concat([scored.fitting, scored.test]).sample(10**6, with_replacement=True, seed=0)
    chances = tabtrust.calibrate(million.head(10**5), label="label", score="score").model.predict(
        million
    )
    million.with_columns(label=np.random.default_rng(0).random(10**6) < chances).write_parquet(path)
    print_header("1M rows by 19 columns, whole command", "", "seconds", "peak MB")
    options = "--label", "label", "--score", "score", "--groups", "Sex,Race", "-o", model
    for command in (
        ("calibrate", path, *options),
        ("apply", model, path, "-o", path.with_name("out.parquet")),
    ):
        run = timed([sys.executable, "-m", "tabtrust", *command], model)
        print_row(command[0], f"{run.seconds:.1f}", f"{run.megabytes:.0f}")


def kim(bench: Bench) -> None:
    """A weak network that sees neither sex nor race, audited on 10% of Adult's training split."""
    from sklearn.neural_network import MLPClassifier

    adult = pl.read_parquet(bench.data / "adult.parquet").with_row_index()
    adult = adult.filter(pl.col("race").is_in(["Black", "White"]))
    features, label = (
        adult.drop("index", "income", "sex", "race"),
        (adult["income"] == ">50K").to_numpy(),
    )
    training = (adult["index"] < ADULT_TRAINING_ROWS).to_numpy()
    auditing = training & (np.random.default_rng(0).random(adult.height) < 0.1)
    women, black = (adult["sex"] == "Female").to_numpy(), (adult["race"] == "Black").to_numpy()
    groups = {
        "women": women,
        "men": ~women,
        "Black": black,
        "White": ~black,
        "Black women": women & black,
    }
    weak = MLPClassifier((8, 8), solver="sgd", max_iter=4, random_state=0)
    sides = training & ~auditing, auditing, ~training
    _experiment("Adult", features, label, sides, groups, 2 * women + black, weak, "tree", PUBLISHED)


def faces(bench: Bench) -> None:
    """Sex from face attributes. The base model sees few women, and only young ones."""
    from sklearn.linear_model import LogisticRegression

    table = pl.read_parquet(bench.data / "lfw_attributes_subset.parquet")
    label, young = (
        (table["Male"] > 0).to_numpy(),
        (table["Youth"] > table["Youth"].median()).to_numpy(),
    )
    rng = np.random.default_rng(0)
    side = rng.integers(3, size=table["person"].max() + 1)[table["person"]]
    skewed = (side == 0) & (label | young & (rng.random(table.height) < 0.2))
    groups = {
        "women": ~label,
        "men": label,
        "young": young,
        "older": ~young,
        "older women": ~label & ~young,
    }
    features, sides = table.drop("person", "Male"), (skewed, side == 1, side == 2)
    _experiment(
        "Faces", features, label, sides, groups, young, LogisticRegression(C=0.1), "ridge", {}
    )


def private(bench: Bench) -> None:
    """The largest bias on the test rows, in a group of sex, race or both."""
    scored = bases.scored(bench.data, "adult", "naive Bayes")
    roles = {"label": "label", "score": "score", "groups": scored.groups}

    def judged(scores: np.ndarray) -> list[float]:
        tables = tabtrust.audit(
            scored.test.with_columns(score=scores), **roles, search=False
        ).tables
        biases = [
            (row.count, abs(row.metrics["bias"].value)) for each in tables for row in each.rows
        ]
        largest = (max(bias for count, bias in biases if count >= least) for least in (500, 150))
        return [*largest, bases.log_loss(scored.test, scores)]

    def show(name: str, **settings: object) -> None:
        repairs = (
            tabtrust.calibrate(scored.fitting, **roles, **settings) for _ in range(4 * bench.runs)
        )
        after = np.mean([judged(each.model.predict(scored.test)) for each in repairs], axis=0)
        errors = (
            f"{new:.3f} ({1 - new / old:.0%} removed)"
            for old, new in zip(before[:2], after, strict=False)
        )
        print_row(name, *errors, f"{after[2]:.3f}")

    before = judged(scored.test["score"].to_numpy())
    print_header("Adult, naive Bayes", "", "groups of 500 or more", "of 150 or more", "log loss")
    print_row("before", *(f"{each:.3f}" for each in before))
    for epsilon in (0.25, 1, 4):
        show(f"epsilon {epsilon}", epsilon=epsilon)
    show("auto, reading the groups, not private", read_groups=True)


def _beside_mcgrad(bench: Bench, tables: dict, models: tuple[str, ...]) -> None:
    print_header("Test log loss", "table", "base model", "before", "MCGrad", "tabtrust")
    for name in tables:
        for model in models:
            scored = bases.scored(bench.data, name, model)
            # The peer reads every column but the groups, so other protected ones are let in.
            features = scored.fitting.drop("label", "score", *scored.groups).columns
            repair = tabtrust.calibrate(
                scored.fitting,
                label="label",
                score="score",
                groups=scored.groups,
                features=features,
            )
            # The peer is slow, so where it is not being timed its output is kept.
            kept = bench.peers / f"{name}-{model}.json"
            if not kept.exists():
                kept.write_text(json.dumps(mcgrad(bench, scored)))
            theirs = json.loads(kept.read_text())["scores"]
            scores = scored.test["score"], theirs, repair.model.predict(scored.test)
            print_row(
                name,
                model,
                *(f"{bases.log_loss(scored.test, np.array(each)):.4f}" for each in scores),
            )


def mcgrad(bench: Bench, scored: bases.Scored, method: str = "MCGrad") -> dict:
    python = bench.python_of("mcgrad") or sys.exit("MCGrad is not installed.")
    paths = [bench.scratch / name for name in ("fitting.parquet", "test.parquet", "answer.json")]
    scored.fitting.drop(scored.groups).write_parquet(paths[0])
    scored.test.drop(scored.groups).write_parquet(paths[1])
    subprocess.run([python, HERE / "run_mcgrad_repair.py", *paths, method], check=True)
    return json.loads(paths[2].read_text())


def _experiment(title, features, label, sides, groups, subgroup, base, auditor, published) -> None:
    """`sides` are the rows to train on, to audit on and to test on."""
    from sklearn.base import clone

    (training, auditing, test), matrix = sides, bases.one_hot(features)

    def trained(rows: np.ndarray) -> np.ndarray:
        if len(set(label[rows])) < 2:
            return np.full(len(label), label[rows].mean())
        with warnings.catch_warnings(action="ignore"):
            return clone(base).fit(matrix[rows], label[rows]).predict_proba(matrix)[:, 1]

    def repaired(**settings: str) -> np.ndarray:
        given = {"label": label[auditing], "score": before[auditing]}
        return tabtrust.calibrate(features.filter(auditing), **given, **settings).model.predict(
            features, before
        )

    before, apart = trained(training), np.zeros(len(label))
    for each in np.unique(subgroup):
        apart[subgroup == each] = trained((training | auditing) & (subgroup == each))[
            subgroup == each
        ]
    scores = {
        "before": before,
        f"boost, {auditor} auditor": repaired(method="boost", auditor=auditor),
        "auto": repaired(),
        "a model per subgroup": apart,
        "retrained on the audit rows": trained(auditing),
        "retrained on both": trained(training | auditing),
    }
    print_header(f"{title}: test error, percent", "", "all", *groups)
    print_row("test rows", *(f"{(test & each).sum():,}" for each in (test, *groups.values())))
    for name, errors in published.items():
        print_row(name, *errors)
    for name, each in scores.items():
        wrong = (each > 0.5) != label
        print_row(
            name, *(f"{100 * wrong[test & rows].mean():.1f}" for rows in (test, *groups.values()))
        )
