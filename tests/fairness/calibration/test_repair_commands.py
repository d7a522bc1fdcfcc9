"""`calibrate`, `apply`, the model file and the estimator."""

import json
import pickle
import re
import zipfile

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from worlds import ROLES, excess, world

import tabtrust
from tabtrust import SubgroupCalibrator
from tabtrust.io import archive

CALIBRATE = "calibrate t.csv --label y --score score --groups sex -o m"


@pytest.fixture
def table(folder):
    table, _ = world(4000)
    table.write_csv("t.csv")
    return table


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"method": "boost"},
        {"method": "boost", "auditor": "ridge"},
        {"method": "multiaccuracy", "read_groups": True},
        {"method": "multicalibration", "groups": []},
        {"epsilon": 5, "read_groups": True},
    ],
    ids=str,
)
def test_a_saved_model_gives_identical_scores(settings, table, cli):
    result = tabtrust.calibrate(table, **ROLES, **{"groups": ["sex"]} | settings)
    result.write("m", report="page.html")
    scores = result.model.predict(table)
    assert result.model.correction.updates
    assert (tabtrust.load_model("m").predict(table) == scores).all()
    assert "The corrected score reads score" in cli("apply m t.csv -o out.csv").out
    assert pl.read_csv("out.csv").equals(table.with_columns(prediction=scores))


def test_the_report_is_from_rows_that_were_not_fitted_on(rng):
    noise = pl.DataFrame(
        {"g": rng.integers(25, size=2000), "score": rng.random(2000), "y": rng.random(2000) < 0.5}
    )
    settings = {"groups": "g", "method": "multicalibration", "alpha": 0.01}
    result = tabtrust.calibrate(noise, **ROLES, **settings)
    on_own_rows = tabtrust.audit(label=noise["y"], score=result.model.predict(noise), search=False)
    everyone = result.trial.changes[0]
    assert everyone.count == 500
    assert everyone.after.metrics["auc"].low < 0.5 < 0.6 < on_own_rows.overall.metrics["auc"].value


def test_the_report_names_a_group_that_got_worse_and_what_became_of_the_ratios(rng):
    group = rng.choice(["most", "few"], 20_000, p=[0.9, 0.1])
    score = rng.uniform(0.3, 0.6, 20_000)
    label = rng.random(20_000) < score + 0.25 * (group == "most")
    result = tabtrust.calibrate(label=label, score=score, groups={"g": group})
    told = " ".join(map(str, result.report().summary))
    assert "Worse after the repair: 1 group. The rise in log loss: g: few" in told
    assert "Impact ratios." in told
    assert result.to_dict()["held_out"][2]["shift"] == pytest.approx(0.225, abs=0.02)
    assert result._repr_html_().count("<svg") == 3


def test_every_result_says_what_the_score_reads(table, cli):
    def reads(options):
        return json.loads(cli(f"{CALIBRATE} --json {options}").out)["reads"]

    assert "sex" not in reads("") + reads("--method boost")
    assert "sex" in reads("--read-groups")
    assert reads("--method multiaccuracy --read-groups") == ["score", "sex"]
    assert "unlawful" in cli(f"{CALIBRATE} --method multiaccuracy --read-groups").out


def test_a_missing_feature_is_named_and_a_changed_one_is_noticed(table, cli, refused):
    cli(CALIBRATE)
    table.drop("job").write_csv("less.csv")
    assert "reads 'job', which the table lacks" in refused("apply m less.csv -o out.csv")
    table.drop("sex", "y").with_columns(job=pl.lit("Koch")).write_csv("other.csv")
    assert "In 'job'" in cli("apply m other.csv -o out.csv --allow-drift").out
    assert "already has a column" in refused("apply m out.csv -o again.csv")
    table.clear().write_csv("none.csv")
    assert cli("apply m none.csv -o out.csv").code == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--method best", "auto, boost, multiaccuracy or multicalibration"),
        ("--alpha 0.1", "no --alpha"),
        ("--method multiaccuracy --alpha 0", "--alpha must be"),
        ("--features age,sex", "--read-groups"),
        ("--interval 0.9", "is an amount"),
        ("--cutoff 600", "from 0 to 1"),
        ("--label job", "--positive"),
        ("--ledger l", "--epsilon"),
        ("-o t.csv", "not as .csv"),
    ],
)
def test_bad_input_is_refused(options, cause, table, refused):
    others = re.sub(rf" {options.split()[0]} \S+", "", CALIBRATE)
    assert cause in refused(f"{others} {options}")


def test_a_file_of_another_kind_or_with_wild_numbers_is_refused(table, cli, refused, folder):
    tabtrust.chow_liu(table).model.save("synthetic")
    assert "use `sample`" in refused("apply synthetic t.csv -o out.csv")
    cli(CALIBRATE)
    content = json.loads(zipfile.ZipFile("m").read("model.json"))["content"]
    arrays = tabtrust.load_model("m").correction.parts()
    for name in ("features", "answers", "values"):
        wild = {**arrays, name: np.full_like(arrays[name], np.nan if name == "values" else 99)}
        archive.write_archive(folder / "wild", "calibration", content, wild)
        assert "damaged" in refused("apply wild t.csv -o out.csv")


@pytest.mark.parametrize(
    "settings",
    [
        {"learner": Ridge()},
        {"method": "multiaccuracy", "predicates": {"old": lambda t: t["age"] > 50}},
    ],
)
def test_code_is_not_written_to_a_model_file(settings, table):
    with pytest.raises(tabtrust.InputError, match=r"model file|file cannot"):
        tabtrust.calibrate(table, **ROLES, **settings).write("m")


def test_apply_gives_back_the_kind_that_came_in(table):
    result = tabtrust.calibrate(table, **ROLES)
    for given in (table.to_pandas().set_index(np.arange(4000) * 2), table.to_arrow(), table):
        scored = tabtrust.apply(result, given).table
        assert type(scored) is type(given)
        assert np.array(scored["prediction"]).tolist() == result.model.predict(table).tolist()


def test_the_estimator_wraps_a_fitted_classifier_in_a_grid_search():
    (table, _), (fresh, truth) = world(9000), world(5000, 1)
    frame, outcome = table.drop("y", "score").to_pandas(), np.where(table["y"], "sick", "healthy")
    base = LogisticRegression().fit(frame[["x"]][:3000], outcome[:3000])
    search = GridSearchCV(
        SubgroupCalibrator(base, groups=["sex"]),
        [{"method": ["auto"]}, {"method": ["multiaccuracy"], "read_groups": [True]}],
        scoring="neg_log_loss",
        cv=3,
    ).fit(frame[3000:], outcome[3000:])
    new = fresh.drop("y", "score").to_pandas()
    assert search.best_params_ == {"method": "auto"}
    assert (
        excess(truth, search.predict_proba(new)[:, 1])
        < excess(truth, base.predict_proba(new[["x"]])[:, 1]) / 2
    )
    assert set(pickle.loads(pickle.dumps(search)).predict(new)) == {"sick", "healthy"}


def test_the_estimator_takes_ready_scores_at_the_end_of_a_pipeline():
    table, _ = world(3000)
    matrix, label = table.select("x", "age", "score").to_numpy(), table["y"].to_numpy()
    scaled = make_column_transformer((StandardScaler(), [0, 1]), remainder="passthrough")
    pipeline = make_pipeline(scaled, SubgroupCalibrator(scores=-1)).fit(matrix, label)
    assert pipeline.predict_proba(matrix)[:, 1].mean() == pytest.approx(label.mean(), abs=0.01)
    first = pipeline.predict_proba(matrix)
    pipeline.fit(matrix, ~label)
    assert (pipeline.fit(matrix, label).predict_proba(matrix) == first).all()
