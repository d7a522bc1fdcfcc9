"""`calibrate --epsilon`: the replay test, bugs that it must catch, and what the repair achieves."""

import json
import math
import zipfile

import numpy as np
import polars as pl
import pytest
from replaying import LeakError, distance, record, replay

import tabtrust
from tabtrust.fairness.calibration import private
from tabtrust.parsing.rows import Rows

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROLES = {"label": "ill", "score": "risk", "groups": ["sex", "town"]}
READ = ROLES | {"read_groups": True}


def patients(rows=900, seed=0):
    rng = np.random.default_rng(seed)
    sex, risk = rng.choice(["F", "M"], rows), rng.uniform(0.2, 0.8, rows).round(3)
    ill = rng.random(rows) < risk + np.where(sex == "F", -0.2, 0.1)
    columns = {
        "id": range(rows),
        "sex": sex,
        "town": rng.choice(["York", "Hull"], rows),
        "risk": risk,
    }
    return pl.DataFrame(columns | {"ill": ill.astype(int)}).cast(pl.String)


def plus(table, times=1, first=False, **cells):
    row = pl.DataFrame(
        [{"id": "x", "sex": "F", "town": "York", "risk": "0.01", "ill": "1"} | cells] * times,
        schema=table.schema,
    )
    return pl.concat([row, table] if first else [table, row])


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    "cells",
    [
        {},
        {"risk": "0", "ill": "1"},
        {"risk": "1", "ill": "0"},
        {"town": "Atlantis"},
        {"sex": None},
        {"ill": None},
        {"ill": "maybe"},
        {"risk": None},
        {"risk": "NaN"},
        {"risk": "1e308"},
        {"risk": "-inf"},
        {"risk": "high"},
    ],
    ids=str,
)
def test_one_more_row_changes_no_output(cells, first):
    one = record(patients(), epsilon=8, **READ)
    assert any(map(distance, one.calls, replay(one, plus(patients(), first=first, **cells)).calls))


@pytest.mark.parametrize(
    ("table", "times", "settings"),
    [
        (patients(), 1000, {"person": "id", "rows_per_person": 3}),
        (patients().clear(), 1, {}),
        (patients(), 1, {"score": None, "groups": []}),
        (patients(), 1, {"groups": ["id"], "cuts": {"id": [300]}, "positive": 1}),
        (
            patients(),
            1,
            {"schema": {"fields": [{"name": "sex", "constraints": {"enum": ["F", "M", "X"]}}]}},
        ),
    ],
)
def test_other_neighbours_and_settings_change_no_output(table, times, settings):
    one = record(table, epsilon=8, **READ | settings)
    assert any(map(distance, one.calls, replay(one, plus(table, times)).calls))
    assert (
        0.99
        < math.fsum(step["rho"] for step in json.loads(one.outputs["json"])["steps"])
        / json.loads(one.outputs["json"])["rho"]
        <= 1
    )


@pytest.mark.parametrize(
    "plant",
    [
        lambda patch: patch.setattr(Rows, "at_most", lambda rows, *_: rows),
        lambda patch: patch.setattr("tabtrust.privacy.sums.math.hypot", lambda a, b: a / 2),
        lambda patch: patch.setattr(
            private, "usable_rows", lambda view, *_: view._cells.rows**9 % 9973.0
        ),
    ],
    ids=["no row cap", "a halved sensitivity", "the exact length"],
)
def test_a_planted_bug_is_caught(plant, monkeypatch):
    plant(monkeypatch)
    one = record(patients(), epsilon=8, person="id", **READ)
    with pytest.raises(LeakError):
        replay(one, plus(patients(), 5))


def test_a_canary_is_in_no_output_and_the_ledger_is_charged(cli, folder):
    plus(patients(), town="Xanadu-4417", risk="0.123456789").write_csv("p.csv")
    line = (
        "calibrate p.csv --label ill --score risk --groups sex,town --epsilon 8 -o m --ledger l "
        "--report r.html --read-groups"
    )
    told = cli(line).out
    texts = [
        told,
        zipfile.ZipFile("m").read("model.json").decode(),
        *((folder / each).read_text() for each in ("r.html", "m.receipt.txt")),
    ]
    assert not any(canary in text for text in texts for canary in ("Xanadu", "123456789"))
    assert "The base model is not covered" in told
    assert json.loads(cli(f"{line} --json").out)["ledger"]["releases"] == 2
    assert tabtrust.load_model("m").receipt.epsilon == 8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--method auto", "private multicalibration"),
        ("--weight id", "private multicalibration"),
        ("--groups ill", "two roles"),
    ],
)
def test_what_is_not_private_is_refused(options, cause, refused):
    patients().write_csv("p.csv")
    assert cause in refused(f"calibrate p.csv --label ill --score risk --epsilon 1 -o m {options}")


def test_an_unreadable_label_is_refused_by_a_noisy_count():
    with pytest.raises(tabtrust.InputError, match="`positive`"):
        tabtrust.calibrate(patients(3000), epsilon=3, label="town", score="risk")


def test_rounded_scores_and_float_spellings_are_repaired_as_they_were_fitted(folder, rng):
    score, group = rng.choice([0.2, 0.4, 0.7, 0.9], 30_000), rng.integers(2, size=30_000) * 1.0
    truth = score**2 + 0.1 * group
    table = pl.DataFrame({"s": score, "g": group, "y": (rng.random(30_000) < truth) * 1.0})
    table.write_csv("t.csv")
    model = tabtrust.calibrate(
        "t.csv", label="y", positive="1.0", score="s", groups="g", epsilon=5, read_groups=True
    ).model
    assert (model.predict(table) == model.predict("t.csv")).all()
    assert abs(model.predict(table) - truth).mean() < 0.02
    with pytest.raises(tabtrust.InputError, match="Check the spelling"):
        tabtrust.calibrate("t.csv", label="y", positive="yess", score="s", epsilon=5)


def test_most_of_the_largest_group_error_is_removed_on_fresh_rows():
    model, fresh = (
        tabtrust.calibrate(patients(15_000), epsilon=1, **READ).model,
        patients(50_000, 1),
    )
    before, after = (
        tabtrust.audit(each, **ROLES, search=False).multiaccuracy.alpha
        for each in (fresh, fresh.with_columns(risk=model.predict(fresh)))
    )
    assert after < 0.3 * before


def labelled(values, shares, rows=12_000):
    label = np.random.default_rng(0).choice(np.array(values, dtype=object), rows, p=shares)
    return patients(rows).with_columns(ill=pl.Series(label.tolist(), dtype=pl.String))


THREE = ["NO", "<30", ">30"], [0.55, 0.15, 0.3]


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (THREE, "", "cannot be read as yes or no"),
        ((["no", "yes", "Yes."], [0.8, 0.17, 0.03]), "", "cannot be read as yes or no"),
        (THREE, "--positive 30", "is '30', which --positive names"),
        (THREE, "--positive <30 --positive >3O", "is '>3o', which --positive names"),
        ((["<=50K", ">50K", ">50K."], [0.7, 0.2, 0.1]), "--positive >50K", "spelt almost as"),
        ((["1", None], [0.6, 0.4]), "", "almost no 'ill' is no"),
    ],
)
def test_no_model_is_written_from_a_misread_label(labels, options, cause, refused):
    labelled(*labels).write_csv("p.csv")
    assert cause in refused(f"calibrate p.csv --label ill --score risk --epsilon 1 -o m {options}")


def test_no_model_is_written_if_many_scores_are_no_probabilities():
    table = patients(6000).with_columns(pl.col("risk").str.replace(r"^0\.2", "2"))
    with pytest.raises(tabtrust.InputError, match="cannot be read as a probability"):
        tabtrust.calibrate(table, label="ill", score="risk", epsilon=1)


def test_a_group_of_amounts_is_refused_until_it_is_cut():
    table = patients(6000).with_columns(pay=pl.col("id"))
    with pytest.raises(tabtrust.InputError, match=r"cuts=\{'pay'"):
        tabtrust.calibrate(table, label="ill", score="risk", groups="pay", epsilon=2)


@pytest.mark.parametrize(
    ("labels", "positive", "rate"),
    [
        (THREE, "<30,>30", 0.45),
        (THREE, "<30", 0.15),
        ((["0", "1", None, "NA"], [0.21, 0.09, 0.5, 0.2]), None, 0.3),
        ((["0", "1"], [0.998, 0.002]), None, 0.002),
        ((["0", "1"], [0.99, 0.01]), 1, 0.01),
    ],
)
def test_lists_of_values_blanks_and_rare_outcomes_are_read(labels, positive, rate):
    table = labelled(*labels)
    model = tabtrust.calibrate(table, label="ill", positive=positive, epsilon=1).model
    assert model.predict(table).mean() == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize("cell", ["1", "1.", "yes", "0", None])
def test_a_second_count_of_the_label_changes_no_output_either(cell):
    table = labelled(["0", "1"], [0.975, 0.025], 900)
    one = record(table, epsilon=8, row_is_person=True, positive=1, **READ)
    assert sum(each.public["request"].columns == ("ill",) for each in one.calls) > 1
    assert any(map(distance, one.calls, replay(one, plus(table, ill=cell)).calls))
