import json
import re
from pathlib import Path

import polars as pl
import pytest

import tabtrust


@pytest.fixture(autouse=True)
def model(cli, people, seeded_noise):
    assert cli("synth people.csv --epsilon 10 -o out.csv --model m.model").code == 0


def test_a_seed_repeats_the_rows_and_no_seed_does_not(cli):
    for name, seed in zip("abcde", ["--seed 1", "--seed 1", "--seed 2", "", ""], strict=True):
        assert cli(f"sample m.model --rows 50 -o {name}.csv {seed}").code == 0
    texts = [Path(f"{name}.csv").read_bytes() for name in "abcde"]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 4


def test_a_seed_gives_the_same_rows_in_every_format_and_in_python(cli):
    cli("sample m.model --seed 1 -o a.tsv")
    cli("sample m.model --seed 1 -o a.parquet")
    table = tabtrust.sample("m.model", seed=1).table
    assert table.height == pl.read_csv("out.csv").height
    assert pl.read_parquet("a.parquet").equals(table)
    assert pl.read_csv("a.tsv", separator="\t", schema=table.schema).equals(table)


def test_more_rows_carry_the_same_receipt(cli):
    result = json.loads(cli("sample m.model --rows 9 -o a.csv --json").out)
    assert (result["rows"], result["epsilon"], result["private"]) == (9, 10, True)
    receipts = [Path(f"{name}.csv.receipt.txt").read_text() for name in ("a", "out")]
    # The factor that corrects a standard error goes with the number of rows.
    own = r"(?m)^.*synthetic rows of.*$|(?<=by about )[\d.]+|(?<=\d  ) +[\d,]+\.\d$"
    assert re.sub(own, "", receipts[0]) == re.sub(own, "", receipts[1])


@pytest.mark.parametrize(
    ("clauses", "name", "values"),
    [
        (["income=<=50K"], "income", {"<=50K"}),
        (["town=Köln", "town = York"], "town", {"Köln", "York"}),
        (["zip=01234"], "zip", {"01234"}),
        (["age>=30", "age <= 32"], "age", {"30", "31", "32"}),
        (["age=45", "age=60"], "age", {"45", "60"}),
    ],
)
def test_where_gives_just_the_values_asked_for(clauses, name, values, cli):
    cli("sample m.model --rows 300 --seed 0 -o a.csv", *(f"--where={each}" for each in clauses))
    table = pl.read_csv("a.csv", infer_schema=False)
    assert (table.height, set(table[name])) == (300, values)


def test_where_moves_the_columns_that_depend_on_it(cli):
    cli("sample m.model --rows 300 --seed 0 -o a.csv --where age<=30")
    assert (pl.read_csv("a.csv")["income"] == "<=50K").mean() > 0.9


def test_marginals_are_the_real_counts_within_their_standard_errors(cli, people):
    code, out, _ = cli("marginals m.model -o counts.csv --json")
    counts = pl.read_csv("counts.csv", schema_overrides=dict.fromkeys(people.columns, pl.String))
    assert (code, json.loads(out)["rows"]) == (0, counts.height)
    assert counts.columns == ["table", *people.columns, "count", "standard_error"]
    alone = counts.filter(pl.all_horizontal(pl.col("age", "zip", "income").is_null()))
    for town, real in people["town"].value_counts().rows():
        *_, noisy, error = alone.filter(town=town).row(0)
        assert abs(noisy - real) < 6 * error < 100


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sample people.csv -o a.csv", "not a tabtrust model"),
        ("marginals nowhere.model -o a.csv", "does not exist"),
        ("marginals m.model -o a.csv --report m.model", "is an input"),
        ("sample m.model -o a.csv --report m.model", "is an input"),
        ("sample m.model -o a.json", ".csv, .tsv, .parquet"),
        ("sample m.model -o a.csv --seed -1", "seed"),
        ("sample m.model -o a.csv --where age", "is not understood"),
        ("sample m.model -o a.csv --where twon=York", "Did you mean 'town'"),
        ("sample m.model -o a.csv --where town=Oslo", "Köln, Lyon, York"),
        ("sample m.model -o a.csv --where town=\udcff", "no rows that meet"),
        ("sample m.model -o a.csv --where town>=3", "Bounds are for"),
        ("sample m.model -o a.csv --where age>=1e300", "no rows that meet"),
        ("sample m.model -o a.csv --where age=3 --where age>=2", "both values and bounds"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(line, cause, refused):
    assert cause in refused(line)


def test_saving_a_report_never_replaces_the_model():
    with pytest.raises(tabtrust.InputError, match="is an input"):
        tabtrust.sample("m.model").save("m.model")
