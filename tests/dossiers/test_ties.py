"""Evidence counts only if it is of the thing that is judged."""

import numpy as np
import polars as pl
import pytest

import tabtrust

pytestmark = pytest.mark.usefixtures("loans", "seeded_noise")

SCORED = "[data]\nfile = 'scored.csv'\ngroups = ['sex']\nscore = 'score'\n"
ERASURE = "[erasure]\nmodel = 'card.model'\nids = 'gone.csv'\n[thresholds]\nmax_unforgotten = 0"


@pytest.fixture
def real(rng, folder):
    """real.csv, in which most rows are unique."""
    age = rng.integers(20, 60, 1500)
    frame = pl.DataFrame(
        {
            "sex": rng.choice(["F", "M"], 1500),
            "age": age,
            "years": (age - 20) // 2 + rng.integers(0, 4, 1500),
            "town": rng.choice([*"ABCDEFGH"], 1500),
            "hours": rng.integers(10, 40, 1500),
            "job": rng.choice([*"uvwxyz"], 1500),
        }
    )
    frame.write_csv("real.csv")
    return frame


@pytest.fixture
def epsilon(run):
    """The check of max_epsilon, for a released file or frame beside m.model."""

    def check(released, more=""):
        if isinstance(released, pl.DataFrame):
            released.write_csv("released.csv")
            released = "released.csv"
        code, found = run(
            f"[evaluate]\nreal = 'real.csv'\nsynthetic = '{released}'\nmodel = 'm.model'\n{more}\n"
            "[thresholds]\nmax_epsilon = 100"
        )
        (own,) = found["thresholds"]
        assert (code == 0) == (own["status"] == "met") == ("receipt.html" in found["pages"])
        return own["status"]

    return check


def synthesised(table, epsilon=1):
    """With its values declared, the model depends on the seeded noise alone."""
    table = pl.read_csv(table) if isinstance(table, str) else table
    fields = [
        {
            "name": each.name,
            "type": "integer" if each.dtype.is_integer() else "string",
            "constraints": {"enum": sorted({*each})},
        }
        for each in table
    ]
    made = tabtrust.synth(table, epsilon=epsilon, method="mst", schema={"fields": fields})
    made.write("synthetic.csv", model="m.model")
    return made


def test_an_unrelated_model_lends_no_epsilon(real, loans, epsilon, page):
    made = synthesised(loans.drop("id"))
    assert epsilon("real.csv") == "not measured"
    assert tabtrust.dossier("project.toml", "out").jobs.origin.problem in page().text
    assert made.model.receipt.promise().text not in page("all.html").text


@pytest.mark.parametrize("budget", [0.5, 100])
@pytest.mark.parametrize(
    "columns", [["sex", "town"], ["sex", "age", "years", "town", "hours", "job"]]
)
def test_a_tables_own_model_vouches_for_no_real_rows(budget, columns, real, epsilon):
    real = real.select(columns)
    real.write_csv("real.csv")
    drawn = tabtrust.sample(synthesised("real.csv", budget), rows=1500, seed=99).table
    mixed = pl.concat([drawn.head(1425), real.tail(75)]).sample(1500, shuffle=True, seed=0)
    assert [epsilon(each) for each in (drawn, real, mixed)] == [
        "met",
        "not measured",
        "not measured",
    ]


def test_a_sample_of_another_model_of_the_same_table_does_not_count(real, epsilon):
    looser = synthesised("real.csv", 100).table
    synthesised("real.csv", 0.5)
    assert epsilon(looser) == "not measured"


def test_what_the_model_made_counts_in_any_format_and_length(real, epsilon):
    made = synthesised("real.csv", 5)
    assert epsilon("synthetic.csv") == "met"
    assert tabtrust.dossier("project.toml", "out").jobs.origin.exact
    for name, options in {
        "few.xlsx": {"rows": 20},
        "many.parquet": {"rows": 5000},
        "some.jsonl": {"where": {"sex": "F", "age": {"minimum": 40}}},
    }.items():
        tabtrust.sample(made, seed=99, **options).write(name)
        assert epsilon(name) == "met"
    assert epsilon(made.table.drop("job"), "ignore = ['job']") == "met"


def test_a_column_that_the_model_did_not_make_is_not_covered(real, epsilon):
    made = synthesised(real.drop("job"))
    beside = made.table.head(1000).with_columns(real["job"].head(1000))
    assert epsilon(beside, "ignore = ['job']") == "not measured"


def test_an_epsilon_for_rows_is_none_for_people_with_several(real, epsilon):
    synthesised(real)
    for rows_each, status in {1: "met", 5: "not measured"}.items():
        real.with_columns(patient=np.arange(1500) // rows_each).write_csv("real.csv")
        assert epsilon("synthetic.csv", "person = 'patient'") == status


def test_a_released_column_that_no_attack_covered_leaves_the_risk_open(real, run):
    named = real.with_columns(name=pl.format("P{}", pl.int_range(1500)))
    named[:500].write_csv("real.csv")
    named[500:1000].write_csv("holdout.csv")
    text = (
        "[evaluate]\nreal = 'real.csv'\nsynthetic = 'released.csv'\nholdout = 'holdout.csv'\n"
        "ignore = ['name']\n[thresholds]\nmax_release_risk = 0.5"
    )
    for names, status in [(None, "met"), (named["name"][:500], "not measured")]:
        named[1000:].with_columns(name=names).write_csv("released.csv")
        assert run(text)[1]["thresholds"][0]["status"] == status


@pytest.fixture
def erase(loans, folder):
    """Trains card.model on ids like A070001, forgets two people, and scores the table."""
    table = loans.with_columns(
        id=pl.format("A0{}", "id"), application=pl.format("A0{}", pl.col("id") + 10)
    )
    table.write_csv("training.csv")
    trained = tabtrust.train(table, label="repaid", id="id", features=["approved"])
    trained.write("card.model")
    (folder / "gone.csv").write_text("id\nA070000\nA070400\n")
    tabtrust.forget("card.model", "gone.csv")
    tabtrust.apply("card.model", table.drop("id"), column="score").write("scored.csv")
    return table


def test_erasure_counts_with_scores_that_were_rounded(erase, run):
    for decimals in (9, 4, 2):
        pl.read_csv("scored.csv").with_columns(pl.col("score").round(decimals)).write_csv("r.csv")
        assert run(ERASURE, SCORED.replace("scored.csv", "r.csv"))[0] == 0


def test_erasure_from_a_model_that_was_not_audited_is_not_measured(erase, run, dossier, page):
    def status(*data):
        code, found = run(ERASURE, *data)
        return code, found["thresholds"][0]["status"]

    assert status(SCORED) == (0, "met")
    tabtrust.forget("card.model", erase["id"][1:11].to_list())
    assert status(SCORED) == (1, "not measured")
    assert status() == (1, "not measured")
    tabtrust.train(erase[500:], label="repaid", id="id", features=["debt"]).write("card.model")
    assert status(SCORED) == (1, "not measured")
    result = dossier(ERASURE, SCORED)
    assert "max_unforgotten" not in result.runs[-1].figures
    assert result.jobs.erasure.fingerprint[:16] not in page().text


@pytest.mark.parametrize("given", ["a070500", "A70500", "070500", "A090500", "ann@example.org"])
def test_ids_that_the_model_could_not_have_had_prove_nothing(given, erase, run, folder):
    (folder / "gone.csv").write_text(f"id\nA070000\n{given}\n")
    code, found = run(ERASURE, SCORED)
    assert (code, found["thresholds"][0]["status"]) == (1, "not measured")


def test_ids_from_another_column_prove_nothing(erase, run, folder):
    (folder / "gone.csv").write_text("id\nA071005\n")
    assert run(ERASURE, SCORED)[1]["thresholds"][0]["status"] == "not measured"
    pl.read_csv("scored.csv").drop("application").write_csv("scored.csv")
    assert run(ERASURE, SCORED)[1]["thresholds"][0]["status"] == "met"


def test_the_training_table_vouches_for_ids_unlike_those_that_remain(erase, run, folder):
    tabtrust.forget("card.model", erase["id"][:200].to_list(), skip_unknown=True)
    tabtrust.apply("card.model", erase.drop("id"), column="score").write("scored.csv")
    assert run(ERASURE, SCORED)[0] == 1
    assert run(ERASURE, f"{SCORED}training = 'training.csv'\n")[0] == 0


def test_a_group_is_as_large_as_its_people_and_not_its_rows(run, loans):
    loans.with_columns(pl.col("id") // 10).write_csv("loans.csv")
    code, found = run("id = 'id'\n[thresholds]\nmin_group_size = 100")
    assert (code, found["thresholds"][0]["value"]) == (1, 50)
