import json

import numpy as np
import polars as pl
import pytest

from tabtrust.dossiers.changes import VERDICTS
from tabtrust.dossiers.log import sha256

DATA = """
[data]
file = "people.csv"
groups = ["sex", "race"]
label = "repaid"
score = "score"
cutoff = 0.5
[audit]
no_search = true
"""


@pytest.fixture
def people(rng):
    score = rng.random(6000)
    return pl.DataFrame(
        {
            "sex": rng.choice(["F", "M"], 6000),
            "race": rng.choice([*"ABC"], 6000, p=[0.7, 0.25, 0.05]),
            "score": score,
            "repaid": (rng.random(6000) < score).astype(int),
        }
    )


@pytest.fixture
def remarks(run):
    def after(table):
        table.write_csv("people.csv")
        changes = run("", DATA)[1]["changes"]
        return {each["what"]: each["remark"] for each in changes if each["kind"] == "figure"}

    return after


def test_two_halves_of_one_table_differ_only_by_chance(people, remarks, page):
    remarks(people[:3000])
    told = remarks(people[3000:])
    assert len(told) >= 8
    assert {*told.values()} == {"within chance"}
    assert not any(each in page("runs.html").text for each in VERDICTS)


def test_a_real_change_is_called_worse_and_its_undoing_better(people, remarks):
    remarks(people[:3000])
    is_scrambled = pl.Series(np.arange(3000) % 4 == 0)
    scrambled = pl.when(is_scrambled).then(pl.col("score").reverse()).otherwise("score")
    assert remarks(people[3000:].with_columns(score=scrambled))["AUC"] == "worse"
    assert remarks(people[3000:])["AUC"] == "better"


def test_a_run_that_kept_no_margins_is_compared_without_a_verdict(people, remarks, folder):
    remarks(people[:3000])
    log = folder / "out/runs.jsonl"
    line = json.loads(log.read_text())
    line = {key: line[key] for key in line.keys() - {"format", "digest", "margins"}}
    digest = sha256(json.dumps(line, sort_keys=True))
    log.write_text(json.dumps({"format": 1, **line, "digest": digest}))
    (folder / "out/runs.html").unlink()
    assert {*remarks(people[3000:]).values()} == {"not tested against chance"}
    assert json.loads(log.read_text().splitlines()[1])["previous"] == digest
