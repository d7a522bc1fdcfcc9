"""`split`, `evaluate` and `risk` on whole databases, as their users call them."""

import json
import os
from contextlib import ExitStack

import pandas as pd
import polars as pl
import pytest
from databases import KINDS, Scratch, scratch
from surgery import FLAGS, LINKS, ORDERED, SCHEMA, changed, fill, histories, surgery
from whole_databases import constraints, refusal, texts

import tabtrust

REAL, OTHERS = surgery(1, 400), surgery(2, 400)
PRIVATE = "patients", "visits", "drugs", "bills"


@pytest.fixture
def files(folder):
    for name, tables in ("real", REAL), ("other", OTHERS), ("held", surgery(3, 400)):
        fill(Scratch("sqlite", f"{name}.sqlite"), tables)
    histories(REAL).write_csv("visits.csv")


def rows(tables, name):
    return sorted(zip(*tables[name].values(), strict=True), key=str)


@pytest.mark.parametrize("kind", [*KINDS, "package"])
def test_a_database_is_split_and_judged(kind, cli, folder):
    with ExitStack() as stack:
        if kind == "package":
            real, train, held = fill(Scratch("sqlite", "real.sqlite"), REAL), "train", "held"
        else:
            own = [stack.enter_context(scratch(kind, each)) for each in ("real", "train", "held")]
            real, train, held = fill(own[0], REAL), own[1].place, own[2].place
        assert cli(f"split {real} {FLAGS} --train {train} --holdout {held} --seed 1").code == 0
        train, held = (each + "/datapackage.json" * (kind == "package") for each in (train, held))
        whole, *parts = map(texts, (real, train, held))
        for name in PRIVATE:
            joined = sorted([*rows(parts[0], name), *rows(parts[1], name)], key=str)
            assert joined == rows(whole, name)
        for part in parts:
            assert part["branches"] == whole["branches"]
            assert {*part["visits"]["patient"], *part["bills"]["patient"]} <= {
                *part["patients"]["patient"]
            }
            assert {*part["drugs"]["visit"]} <= {*part["visits"]["visit"]}
        assert constraints(train) == constraints(real)
        options = f"{FLAGS} --order visits.day --json"
        assert json.loads(cli(f"evaluate {train} {held} {options}").out)["usable"]
        result = json.loads(cli(f"risk {train} {train} --holdout {held} {options}").out)
        assert result["verdict"] == "leak"


def test_the_parts_are_for_their_owner_alone(cli, files, folder):
    cli(f"split real.sqlite {FLAGS} --train a.sqlite --holdout b")
    written = [folder / "a.sqlite", *(folder / "b").glob("*.parquet")]
    assert len(written) == 6
    assert os.name == "nt" or not any(each.stat().st_mode & 0o077 for each in written)


def test_parts_in_memory_are_of_the_kind_that_came_in_and_carry_their_keys(files):
    frames = {name: each.to_pandas() for name, each in REAL.items()}
    links = {"person": "patients", "public": ["branches"]}
    for data, kind, more in (frames, pd.DataFrame, LINKS), ("real.sqlite", pl.DataFrame, links):
        parts = tabtrust.split(data, share=0.5, seed=0, **more)
        assert {type(each) for each in parts.train.values()} == {kind}
        sizes = parts.to_dict()["tables"]
        assert {name: len(each) for name, each in parts.holdout.items()} == {
            name: each["holdout_rows"] for name, each in sizes.items()
        }
        assert tabtrust.evaluate(parts.train, parts.holdout, **links).usable


def test_split_leaves_out_orphans_with_their_children_and_keeps_rows_of_nobody():
    gone = REAL["patients"].head(20)
    data = REAL | {"patients": REAL["patients"].slice(20)}
    data = changed(data, "bills", pl.when(pl.col("patient") % 2 == 0).then("patient"))
    parts = tabtrust.split(data, seed=0, **LINKS)
    visits = data["visits"].join(gone, on="patient")
    assert {name: parts.to_dict()["tables"][name]["left_out"] for name in PRIVATE} == {
        "patients": 0,
        "visits": visits.height,
        "drugs": data["drugs"].join(visits, on="visit").height,
        "bills": data["bills"].join(gone, on="patient").height,
    }
    empty = [each["bills"]["patient"].null_count() for each in (parts.train, parts.holdout, data)]
    assert empty[0] + empty[1] == empty[2]
    assert "Left out" in str(parts)


def test_a_row_of_two_people_is_refused_by_split_and_is_a_fault_of_a_release():
    schema = json.loads(json.dumps(SCHEMA))
    keys = {each["name"]: each["schema"]["foreignKeys"] for each in schema["resources"]}
    keys["drugs"] += keys["visits"]

    def with_patients(tables):
        drugs = tables["drugs"].join(tables["visits"].select("visit", "patient"), on="visit")
        return tables | {"drugs": drugs}

    real, options = with_patients(REAL), LINKS | {"schema": schema}
    crossed = changed(with_patients(OTHERS), "drugs", pl.col("patient").shuffle(0))
    assert tabtrust.evaluate(real, tabtrust.split(real, seed=0, **options).train, **options).usable
    assert "two people" in refusal(tabtrust.split, crossed, **options)
    checks = tabtrust.evaluate(real, crossed, **options).links.keys
    assert [(each.table, each.fault) for each in checks if each.misleads] == [
        ("drugs", "two people")
    ]


def test_the_table_of_people_is_found_from_the_keys(cli, files):
    out = cli("evaluate real.sqlite other.sqlite --public branches").out
    assert "Each row of patients was taken to be a person" in out


def test_a_target_and_groups_are_judged_in_their_table(cli, files):
    line = f"evaluate real.sqlite other.sqlite {FLAGS} --holdout held.sqlite --json"
    result = json.loads(cli(f"{line} --target visits.spent --groups blood").out)
    assert result["prediction"] == result["tables"]["visits"]["prediction"]
    assert (result["prediction"]["target"], result["audit"] is None) == ("spent", False)


def test_the_page_has_the_links_and_each_table_and_keeps_names_as_text(folder):
    name = "<b>{0}mood"
    real, release = (
        each | {"visits": each["visits"].rename({"mood": name})} for each in (REAL, OTHERS)
    )
    release = changed(release, "visits", pl.col(name).shuffle(0))
    tabtrust.evaluate(real, release, **ORDERED).save("page.html")
    page = (folder / "page.html").read_text("utf-8")
    titles = "Children per parent", "Relations across tables", "Steps in time", "The table drugs"
    assert all(each in page for each in titles)
    assert "visits.&lt;b&gt;{0}mood from one row to the next" in page
    assert name not in page


BOTH = "real.sqlite other.sqlite"
PARTS = "--train a.sqlite --holdout b.sqlite"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"evaluate {BOTH}", "too short to be taken for the people"),
        (f"evaluate {BOTH} --person patient", "Did you mean 'patients'"),
        (f"evaluate {BOTH} --person patients", "--public"),
        (f"evaluate {BOTH} {FLAGS} --order day", "'visits.day'"),
        (f"evaluate {BOTH} {FLAGS} --target mood --groups sex", "from one table"),
        (f"evaluate {BOTH} {FLAGS} --target visits.mod", "Did you mean 'visits.mood'"),
        (f"evaluate real.sqlite visits.csv {FLAGS}", "the released data is not"),
        (f"risk {BOTH} --holdout visits.csv {FLAGS}", "the holdout data is not"),
        (f"risk {BOTH} --holdout held.sqlite {FLAGS} --groups mood", "Risk is by person"),
        (f"risk {BOTH} --holdout held.sqlite {FLAGS} --exposed real.sqlite#who", "input"),
        ("evaluate visits.csv visits.csv --order day", "Give --person too"),
        ("evaluate visits.csv visits.csv --person patient --order dy", "Did you mean 'day'"),
        ("evaluate visits.csv visits.csv --person patient --public x", "is for a whole database"),
        (f"split real.sqlite {PARTS}", "--person"),
        (f"split real.sqlite {FLAGS} --train a.csv --holdout b.sqlite", "is one table"),
        (f"split real.sqlite {FLAGS} --train a.sqlite --holdout a.sqlite", "two outputs"),
        (f"split real.sqlite {FLAGS} --train a.sqlite --holdout other.sqlite", "--replace"),
        (f"split real.sqlite {FLAGS} --train real.sqlite --holdout b.sqlite --replace", "input"),
        (f"split real.sqlite {FLAGS} {PARTS} --share 1e-9", "too few people"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(line, cause, refused, files):
    assert cause in refused(line)


@pytest.mark.parametrize(
    ("release", "cause"),
    [
        ({name: each for name, each in OTHERS.items() if name != "bills"}, "no table 'bills'"),
        (OTHERS | {"bills": OTHERS["bills"].drop("patient")}, "'bills' lacks 'patient'"),
        (OTHERS | {"bills": OTHERS["bills"].with_columns(tax=1)}, "In 'bills'"),
        ({name: each.clear() for name, each in OTHERS.items()}, "no rows in 'patients'"),
    ],
)
def test_a_release_of_another_shape_is_refused(release, cause):
    assert cause in refusal(tabtrust.evaluate, REAL, release, **ORDERED)
