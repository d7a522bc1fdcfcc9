"""`split`, `evaluate` and `risk`, as their users call them."""

import datetime
import json
import os

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from populations import adult, leaking, thirds, values

import tabtrust


@pytest.fixture
def files(folder):
    real, strangers, holdout = thirds(600)
    real.write_csv("real.csv")
    leaking(real, strangers, 0.5).write_parquet("released.parquet")
    holdout.write_csv("holdout.csv", separator=";")


def test_risk_prints_the_documented_keys(cli, files):
    result = json.loads(cli("risk real.csv released.parquet --holdout holdout.csv --json").out)
    assert result["verdict"] == "leak"
    assert list(result["risks"]) == ["singling_out", "linkability", "inference", "membership"]
    assert all(
        0 < each["low"] <= each["value"] <= each["high"] for each in result["risks"].values()
    )


def test_evaluate_with_a_holdout_includes_all_of_risk(cli, files):
    tables = "real.csv released.parquet --holdout holdout.csv --groups sex --json"
    alone, within = (json.loads(cli(f"{job} {tables}").out) for job in ("risk", "evaluate"))
    assert (within["risk"], within["verdict"]) == (alone, "leak")


@pytest.mark.parametrize("job", ["risk", "evaluate"])
def test_the_exposed_go_to_a_file_that_only_its_owner_reads(job, cli, files, folder):
    tables = "real.csv released.parquet --holdout holdout.csv"
    out = cli(f"{job} {tables} --exposed who.csv --report page.html --json").out
    assert json.loads(out)["verdict"] == "leak"
    assert pl.read_csv("who.csv").filter("copied")["row"].sort().to_list() == [*range(1, 301)]
    assert os.name == "nt" or (folder / "who.csv").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("risk real.csv released.parquet", "tabtrust split"),
        ("evaluate real.csv released.parquet --target incom", "Did you mean 'income'"),
        ("evaluate real.csv released.parquet --target native-country --min-cell 0", "--min-cell"),
        ("evaluate real.csv released.parquet --groups sex,rase", "Did you mean 'race'"),
        ("evaluate real.csv released.parquet --groups sex --ignore sex", "is ignored"),
        ("evaluate real.csv released.parquet --exposed who.csv", "needs --holdout"),
        ("evaluate real.csv released.parquet --report real.csv", "is an input"),
        ("evaluate real.csv released.parquet --report page.pdf", "end page.pdf in .html"),
        ("risk real.csv real.csv --holdout holdout.csv --exposed who.doc", "extension"),
        ("split real.csv --train a.csv --holdout a.csv", "two outputs"),
        ("split real.csv --train real.csv --holdout b.csv", "is an input"),
        ("split real.csv --train a.csv --holdout b.csv --share 20", "between 0 and 1"),
        ("split real.csv --train a.csv --holdout b.csv --person id", "lacks"),
    ],
)
def test_bad_input_is_refused(line, cause, refused, files):
    assert cause in refused(line)


def test_columns_that_differ_are_named_and_can_be_ignored(cli, refused, files):
    pl.read_csv("real.csv").rename({"sex": "gender"}).drop("age").write_csv("other.csv")
    message = refused("evaluate real.csv other.csv")
    assert "real table has 'age' and 'sex'" in message
    assert "released table has 'gender'" in message
    assert "holdout table has 'gender'" in refused("risk real.csv real.csv --holdout other.csv")
    assert cli("evaluate real.csv other.csv --ignore age,sex,gender").code == 0


def test_a_table_without_rows_is_refused(refused, files):
    adult().clear().write_csv("none.csv")
    assert "released table has no rows" in refused("evaluate real.csv none.csv")


def test_synth_points_to_split(cli, people):
    assert "tabtrust split" in cli("synth people.csv --epsilon 1 --dry-run").out
    assert "tabtrust split" in cli("synth people.csv --epsilon 1 -o out.csv").out


def test_the_same_rows_in_another_spelling_are_a_copy(folder, rng):
    typed = pl.DataFrame(
        {
            "amount": rng.integers(10**7, size=400) / 100,
            "seen": [datetime.date(2020, 1, 1) + datetime.timedelta(at) for at in range(400)],
            "smokes": rng.random(400) < 0.5,
            "visits": [None, *rng.integers(9, size=399).tolist()],
        }
    )
    typed.with_columns(
        pl.col("amount").cast(pl.String).str.replace(".", ",", literal=True),
        pl.col("seen").dt.to_string("%d.%m.%Y"),
        pl.col("smokes").cast(pl.String).str.to_titlecase(),
        pl.col("visits").cast(pl.Float64).cast(pl.String).fill_null("NA"),
    ).write_csv("spelt.csv", separator=";")
    for tables in ((typed, "spelt.csv"), ("spelt.csv", typed)):
        assert tabtrust.evaluate(*tables).usefulness.closeness[2].error.synthetic == 0
        assert tabtrust.risk(*tables, holdout=typed[:5]).copies.member_rate == 1


def test_every_library_gives_the_same_risk():
    real, strangers, holdout = thirds(300)
    tables = real, leaking(real, strangers, 0.3), holdout
    results = [
        values(tabtrust.risk(convert(tables[0]), tables[1], holdout=convert(tables[2])))
        for convert in (pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow)
    ]
    assert results[0] == results[1] == results[2]


def test_split_keeps_every_cell_and_each_person_on_one_side(cli, folder):
    lines = [f"{at // 3:04};0{at}.50;NA" for at in range(900)]
    (folder / "visits.csv").write_text("\n".join(["id;cost;land", *lines]))
    cli("split visits.csv --train a.csv --holdout b.csv --person id --share 0.5 --seed 1")
    first, second = ((folder / name).read_text().splitlines()[1:] for name in ("a.csv", "b.csv"))
    assert sorted(first + second) == sorted(lines)
    assert not {line[:4] for line in first} & {line[:4] for line in second}
    assert 350 < len(second) < 550


def test_split_writes_formulas_as_text_and_parquet_as_it_was(folder):
    frame = pl.DataFrame({"note": ["=1+1"] * 50, "age": pl.Series(range(50), dtype=pl.Int8)})
    tabtrust.split(frame, share=0.5, seed=0).write("a.csv", "b.parquet")
    assert set(pl.read_csv("a.csv")["note"]) == {"'=1+1"}
    assert pl.read_parquet("b.parquet").schema == frame.schema


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table, pl.DataFrame])
def test_split_gives_back_the_kind_that_came_in(kind):
    table = kind({"x": list(range(100))})
    parts = tabtrust.split(table, seed=0)
    assert type(parts.train) is type(parts.holdout) is type(table)
    assert len(parts.train) + len(parts.holdout) == 100


def test_splits_differ_unless_seeded():
    table = pl.DataFrame({"x": range(500)})
    assert tabtrust.split(table, seed=3).train.equals(tabtrust.split(table, seed=3).train)
    assert not tabtrust.split(table).train.equals(tabtrust.split(table).train)
