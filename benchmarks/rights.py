"""Benchmarks of `minimize`, `train`, `forget` and `explain`, beside LightGBM and shap."""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from statistics import median

import bases
import numpy as np
import polars as pl
from harness import Bench, print_header, print_row, timed
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import d2_tweedie_score, r2_score, roc_auc_score

import tabtrust

# The scorecard's settings were chosen with these in view.
TABLES = (
    bases.TABLES
    | bases.FURTHER_TABLES
    | {
        "german_credit": ("credit", "bad", [], []),
        "diabetes130": ("readmitted", "<30", [], ["patient"]),
        "hmda_highpriced_160k": ("high_priced", 1, [], []),
    }
)
# These were first tried afterwards.
UNSEEN_TABLES = {
    "nhanes_2017_2018": ("DoctorToldYouHaveDiabetes", "1", [], ["^.*(iabet|Insulin|A1C).*$"]),
    "nist_acs_national2019": ("OWN_RENT", 1, [], ["HOUSING_TYPE"]),
    "resume_callbacks": ("received_callback", 1, [], ["job_ad_id"]),
}
REQUESTS = 1_000
_LOAN_TERMS = ["^paid_.*$", "balance", "installment", "loan_status", "sub_grade"]
# Each has its table, its label, and the columns that are only known afterwards.
OTHER_LABELS = (
    ("field/hie_year1", "meddol", ["outpdol", "drugdol", "suppdol", "inpdol", "totadm", "mdvis"]),
    ("field/hie_year1", "meddol", ["outpdol", "drugdol", "suppdol", "inpdol"]),
    ("field/lending_club", "interest_rate", [*_LOAN_TERMS, "grade"]),
    ("field/energy_bills", "TOTALDOL", ["^DOLLAR.*$"]),
    ("insurance_bemtpl97", "amount", ["claim", "nclaims", "average"]),
    ("nist_acs_national2019", "PINCP", ["PINCP_DECILE", "POVPIP"]),
    ("taiwan_credit", "PAY_AMT1", ["^(BILL_AMT1|default.*)$"]),
    ("field/lending_club", "grade", [*_LOAN_TERMS, "interest_rate"]),
    ("adult", "marital-status", ["relationship"]),
    ("diabetes130", "readmitted", ["patient"]),
    ("compas", "score_text", ["^.*(decile|v_score|recid|r_|start|end|event).*$"]),
)


def accuracy(bench: Bench) -> None:
    print_header("Test AUC", "table", "rows", "LightGBM", "scorecard", "gap", "coarse")
    tables = {name: _table(bench, name) for name in TABLES | UNSEEN_TABLES}
    tables["bank_marketing, month and day joined"] = tables["bank_marketing"].with_columns(
        date=pl.format("{} {}", "month", "day")
    )
    for name, table in tables.items():
        areas = np.mean([_areas(*_halves(table, seed)) for seed in range(bench.runs)], axis=0)
        theirs, ours, coarse = (f"{each:.4f}" for each in areas)
        print_row(name, f"{table.height:,}", theirs, ours, f"{areas[1] - areas[0]:+.4f}", coarse)


def forgetting(bench: Bench) -> None:
    adult, lines = _table(bench, "adult"), []
    for table in (adult, adult.sample(10**6, with_replacement=True, seed=0)):
        refit, table = _fit_seconds(table, bench.runs), table.with_row_index("id")
        ids = np.random.default_rng(0).permutation(table.height)[: REQUESTS + 1].tolist()
        model = tabtrust.train(table, label="label", id="id").model
        tabtrust.forget(model, ids[:1])
        times = np.array(
            [
                [_seconds(partial(model.forget, each)), _seconds(partial(repr, model))]
                for each in ids[1:]
            ]
        )
        fresh = tabtrust.train(table.filter(~pl.col("id").is_in(ids)), label="label", id="id")
        same = fresh.model.fingerprint == model.fingerprint
        for what, own in {"forget": times[:, 0], "with fingerprint": times.sum(axis=1)}.items():
            figures = (f"{1000 * each:.2f}" for each in (np.median(own), own.mean(), own.max()))
            ratio = f"{refit / own.mean():,.0f}"
            lines.append([f"{table.height:,}", what, f"{1000 * refit:,.0f}", *figures, ratio, same])
    header = "rows", "", "LightGBM", "median", "mean", "worst", "times faster", "equals a refit"
    print_header("Forgetting one person in memory, CPU ms", *header)
    for line in lines:
        print_row(*line)


def commands(bench: Bench) -> None:
    print_header("Whole commands", "rows", "command", "seconds", "peak MB")
    adult = _table(bench, "adult")
    data, model, ids, out = (bench.scratch / each for each in ("t.parquet", "m", "ids.csv", "o.pq"))
    ids.write_text("id\n7\n")
    for table in (adult, adult.sample(10**6, with_replacement=True, seed=0)):
        table.with_row_index("id").write_parquet(data)
        for command in (
            ("train", data, "--label", "label", "--id", "id", "-o", model),
            ("forget", model, ids),
            ("explain", model, data, "-o", out, "--cutoff", 0.5, "--favourable", "high"),
            ("minimize", data, "--label", "label", "--ignore", "id", "-o", model),
        ):
            run = timed([sys.executable, "-m", "tabtrust", *command], model)
            print_row(f"{table.height:,}", command[0], f"{run.seconds:.1f}", f"{run.megabytes:.0f}")


def minimising(bench: Bench) -> None:
    header = "table", "columns", "buckets", "unique", "loss", "loss on new rows", "CPU s", "fits"
    print_header("Minimising with a loss of 0.01", *header)
    adult = _table(bench, "adult")
    tabtrust.minimize(adult.head(500), label="label")
    tables = {"adult, all rows": (adult, None)}
    for name in ("adult", "compas", "taiwan_credit", "bank_marketing", "brfss_2020_heart"):
        tables[name] = _halves(_table(bench, name), 0)
    for name, (fitting, test) in tables.items():
        start = time.process_time()
        result = tabtrust.minimize(fitting, **_roles(fitting))
        seconds, chosen, fresh = time.process_time() - start, result.chosen, ""
        if test is not None:
            coarse = (tabtrust.apply(result, each).table for each in (fitting, test))
            fresh = f"{_boosted_area(fitting, test) - _boosted_area(*coarse):.4f}"
        size = f"{chosen.columns} of {result.whole.columns}", chosen.buckets, f"{chosen.unique:.1%}"
        cost = f"{seconds:.1f}", f"{seconds / _fit_seconds(fitting, bench.runs):.0f}"
        print_row(name, *size, f"{chosen.loss:.4f}", fresh, *cost)


def minimising_other_labels(bench: Bench) -> None:
    """The loss on new rows is that of scikit-learn's boosting, which `minimize` does not use."""
    header = "table", "label", "metric", "whole", "columns", "buckets", "passes", "loss"
    print_header("Amounts and classes, with a loss of 0.01", *header, "on new rows", "CPU s")
    for name, label, leaks in OTHER_LABELS:
        table = pl.read_parquet(bench.data / f"{name}.parquet").drop(leaks).rename({label: "label"})
        if label == "PINCP":
            table = table.with_columns(pl.col("label").cast(pl.Float64, strict=False))
        table = table.drop_nulls("label").filter(
            pl.len().over("label") >= (50 if table["label"].dtype == pl.String else 0)
        )
        table = table.sample(min(table.height, 60_000), shuffle=True, seed=0)
        lines = []
        for seed in range(bench.runs):
            fitting, test = _halves(table, seed)
            start = time.process_time()
            result = tabtrust.minimize(fitting, **_roles(fitting))
            seconds, chosen, both = time.process_time() - start, result.chosen, [fitting, test]
            coarse = [_answers(result, each) for each in both]
            fresh = _independent(*both, result.metric) - _independent(*coarse, result.metric)
            size = chosen.columns, chosen.buckets, result.passes
            lines.append([result.whole.value, *size, chosen.loss, fresh, seconds])
        forms = ".3f", ".0f", ".0f", ".0%", ".4f", ".4f", ".1f"
        print_row(name, label, result.metric, *map(format, np.mean(lines, axis=0), forms))


def _answers(result, table: pl.DataFrame) -> pl.DataFrame:
    """Bands keep their order, as the numbers of the whole table do."""
    bands = [each for each in result.model.questions if each.binning.ranges]
    return tabtrust.apply(result, table).table.with_columns(
        pl.col(each.binning.name).cast(pl.Enum(each.answers)).to_physical() for each in bands
    )


def _independent(fitting: pl.DataFrame, test: pl.DataFrame, metric: str) -> float:
    both = pl.concat([fitting, test]).with_columns(constant=0).drop("label")
    texts = [name for name, kind in both.schema.items() if kind == pl.String]
    both = both.with_columns(_commonest(both[name]) for name in texts).cast(pl.Float64)
    settings = {"early_stopping": True, "validation_fraction": 0.2, "random_state": 0}
    settings |= {"max_iter": 400, "learning_rate": 0.05, "max_leaf_nodes": 15}
    settings |= {"categorical_features": [name in texts for name in both.columns]}
    known, new = both[: fitting.height].to_numpy(), both[fitting.height :].to_numpy()
    if metric == "auc":
        model = HistGradientBoostingClassifier(l2_regularization=1, **settings)
        chances = model.fit(known, fitting["label"]).predict_proba(new)
        return roc_auc_score(test["label"], chances, multi_class="ovr")
    loss = "poisson" if metric == "d2" else "squared_error"
    model = HistGradientBoostingRegressor(loss=loss, **settings).fit(known, fitting["label"])
    score = partial(d2_tweedie_score, power=1) if metric == "d2" else r2_score
    return score(test["label"], model.predict(new))


def _commonest(texts: pl.Series) -> pl.Series:
    """scikit-learn takes up to 255 categories."""
    kept = texts.drop_nulls().value_counts().sort("count", texts.name)[texts.name][-250:]
    return texts.replace_strict(kept, range(len(kept)), default=None)


def reasons(bench: Bench) -> None:
    """Of LightGBM's log odds on Adult, beside 5,000 rows. shap's tree method gives the truth."""
    import shap

    table = _table(bench, "adult")
    codes = pl.col(pl.String).rank("dense")
    matrix = table.drop("label").with_columns(codes).to_numpy().astype(np.float64)
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(matrix, table["label"].to_numpy())
    score, everyone = partial(model.booster_.predict, raw_score=True, num_threads=1), matrix[:5_000]
    refused = matrix[-1_000:][score(matrix[-1_000:]) < 0][:100]
    masker = partial(shap.maskers.Independent, max_samples=len(everyone))
    with warnings.catch_warnings(action="ignore"):
        trees = shap.TreeExplainer(model, masker(everyone))
        truth = -trees.shap_values(refused, check_additivity=False)

    def ours(draws: int, people: np.ndarray) -> np.ndarray:
        settings = {"cutoff": 0, "favourable": "high", "applicants": everyone, "draws": draws}
        return tabtrust.explain(score, people, **settings).shortfalls.T

    def theirs(background: int, orders: int, people: np.ndarray) -> np.ndarray:
        explainer = shap.PermutationExplainer(score, masker(everyone[:background]), seed=0)
        return -explainer(people, max_evals=orders * (2 * matrix.shape[1] + 1), silent=True).values

    ways = {f"tabtrust, {each} draws": partial(ours, each) for each in (16, 64, 256)}
    for sizes in ((100, 1), (100, 4), (100, 17), (400, 1), (400, 4), (400, 17), (1_600, 4)):
        ways["shap, {} rows, {} orders".format(*sizes)] = partial(theirs, *sizes)
    print_header("Reasons", "", "CPU ms a person", "same first", "share of four", "relative error")
    for name, way in ways.items():
        way(refused[:1])
        start = time.process_time()
        found = way(refused)
        each = 1000 * (time.process_time() - start) / len(refused)
        mine, true = (np.argsort(-own, axis=1)[:, :4] for own in (found, truth))
        shared = (mine[:, :, None] == true[:, None, :]).any(axis=2).mean()
        error = np.linalg.norm(found - truth) / np.linalg.norm(truth)
        figures = (mine[:, 0] == true[:, 0]).mean(), shared, error
        print_row(name, f"{each:.1f}", *(f"{own:.1%}" for own in figures))


def _table(bench: Bench, name: str) -> pl.DataFrame:
    label, positive, _, leaks = (TABLES | UNSEEN_TABLES)[name]
    table = pl.read_parquet(bench.data / f"{name}.parquet").drop_nulls(label)
    table = table.with_columns(label=pl.col(label) == positive).drop(label).drop(leaks)
    return table.sample(min(table.height, 100_000), shuffle=True, seed=0)


def _halves(table: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Two thirds to fit on, and a third to test."""
    table = table.sample(fraction=1, shuffle=True, seed=seed)
    return table[: 2 * table.height // 3], table[2 * table.height // 3 :]


def _for_lightgbm(table: pl.DataFrame):
    return table.drop("label").cast({pl.String: pl.Categorical}).to_pandas()


def _boosted_area(fitting: pl.DataFrame, test: pl.DataFrame) -> float:
    features = _for_lightgbm(pl.concat([fitting, test]))
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(features[: fitting.height], fitting["label"])
    return roc_auc_score(test["label"], model.predict_proba(features[fitting.height :])[:, 1])


def _roles(table: pl.DataFrame) -> dict:
    """LightGBM reads every column, so the protected ones are let in here too."""
    return {"label": "label", "features": table.drop("label").columns}


def _areas(fitting: pl.DataFrame, test: pl.DataFrame) -> list[float]:
    cards = (
        tabtrust.train(fitting.with_row_index("id"), id="id", coarse=each, **_roles(fitting)).model
        for each in (False, True)
    )
    ours = (roc_auc_score(test["label"], each.predict(test)) for each in cards)
    return [_boosted_area(fitting, test), *ours]


def _fit_seconds(table: pl.DataFrame, runs: int) -> float:
    model = LGBMClassifier(verbose=-1, n_jobs=1)
    fit = partial(model.fit, _for_lightgbm(table), table["label"].to_numpy())
    return median(_seconds(fit) for _ in range(runs))


def _seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start
