"""A cell's spelling depends on that cell alone, as it is read and as `split` writes it."""

import datetime as dt
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat
import pytest
from table_samples import cells

import tabtrust
from tabtrust import InputError

pytestmark = pytest.mark.usefixtures("folder")

DAY = dt.datetime(2020, 1, 31)


def lines_after_split(data, suffix):
    tabtrust.split(data, share=0.5, seed=0).write(f"a.{suffix}", f"b.{suffix}")
    return {line for side in "ab" for line in Path(f"{side}.{suffix}").read_text().splitlines()}


@pytest.mark.parametrize(
    ("name", "usual", "odd", "text"),
    [
        ("t.xlsx", 45, 0.5, "45"),
        ("t.jsonl", 45, 0.5, "45"),
        ("t.xlsx", DAY, DAY.replace(hour=9), "2020-01-31"),
        ("t.xlsx", DAY.replace(hour=9), "never", "2020-01-31 09:00:00"),
    ],
)
def test_one_person_respells_nobody_through_split(name, usual, odd, text):
    column = [usual] * 20 + [odd]
    if name == "t.jsonl":
        Path(name).write_text("".join(json.dumps({"x": each}) + "\n" for each in column))
    else:
        pd.DataFrame({"x": column}, dtype=object).to_excel(name, index=False)
    assert text in lines_after_split(name, "csv")
    member = text if usual == 45 else f'"{text}"'
    assert f'{{"x":{member}}}' in lines_after_split(name, "jsonl")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "dta", "sav"])
def test_split_loses_no_digit(suffix):
    frame = pl.DataFrame({"x": [0.1 + 0.2] * 9, "seen": DAY.replace(microsecond=250_000)})
    tabtrust.split(frame, share=0.5, seed=0).write(f"a.{suffix}", "b.csv")
    first = [column[0] for column in cells(f"a.{suffix}").values()]
    assert first == ["0.30000000000000004", "2020-01-31 00:00:00.250"]


def test_one_padded_label_respells_no_other():
    towns = pd.Categorical(["Leeds", "York", "York "])
    pd.DataFrame({"town": towns}).to_stata("t.dta", write_index=False)
    assert cells("t.dta") == {"town": ["Leeds", "York", "York"]}


def test_one_labelled_date_leaves_the_others_dates():
    pyreadstat.write_dta(
        pd.DataFrame({"d": [1.0, 99.0]}),
        "t.dta",
        variable_format={"d": "%td"},
        variable_value_labels={"d": {99: "never"}},
    )
    assert cells("t.dta") == {"d": ["1960-01-02", "never"]}


def folder_of(*frames):
    Path("parts").mkdir()
    for at, frame in enumerate(frames):
        pl.DataFrame(frame).write_parquet(f"parts/{at}.parquet")
    return "parts"


@pytest.mark.parametrize(
    ("usual", "odd", "texts"),
    [
        (
            [5 * 10**17 + 1, 5 * 10**17 + 2],
            float("nan"),
            ["500000000000000001", "500000000000000002"],
        ),
        ([DAY.date()], DAY.replace(tzinfo=dt.UTC), ["2020-01-31"]),
        (pl.Series([DAY.replace(microsecond=7)]), DAY.date(), ["2020-01-31 00:00:00.000007"]),
    ],
)
def test_one_file_of_another_type_respells_no_other(usual, odd, texts):
    assert cells(folder_of({"x": usual}, {"x": [odd]}))["x"][:-1] == texts


def test_no_file_decides_the_order_of_a_private_folders_columns():
    name = folder_of({"b": [1], "a": [2]}, {"a": [3], "b": [4]})
    assert cells(name, peek=True) == {"b": ["1", "4"], "a": ["2", "3"]}
    with pytest.raises(InputError, match="another order"):
        cells(name)


def test_a_private_message_quotes_no_partitions_value():
    pl.DataFrame({"who": ["Ann", "SECRET"], "x": 1}).write_parquet("parts", partition_by="who")
    next(Path("parts/who=SECRET").iterdir()).write_text("broken")
    with pytest.raises(InputError, match=r"^File 2 of parts.*damaged") as caught:
        cells("parts")
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("start", ["\t", "\r", "  ", "\n\t", "\xa0", "\x01", " '"])
def test_a_formula_after_spaces_is_text(start):
    frame = pl.DataFrame({"note": [f"{start}=1+2"] * 9, "tiny": "-1e-7"})
    tabtrust.split(frame, share=0.5, seed=0).write("a.csv", "b.csv")
    assert pl.read_csv("a.csv", infer_schema=False).row(0) == (f"'{start}=1+2", "-1e-7")
    assert cells("a.csv")["note"][0] == cells(frame)["note"][0]


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_stata_and_spss_get_names_that_they_allow_and_tabtrust_gets_its_own_back(suffix):
    names = ["capital-gain", "capital gain", "Age", "age", "2019", "if", "to", "Größe", "x" * 40]
    frame = pl.DataFrame(dict.fromkeys(names, range(1, 10)))
    tabtrust.split(frame, share=0.5, seed=0).write(f"a.{suffix}", "b.csv")
    table, about = getattr(pyreadstat, f"read_{suffix}")(f"a.{suffix}")
    assert list(table)[:5] == ["capital_gain", "capital_gain_2", "Age", "age_2", "v_2019"]
    assert (about.column_labels[0], table["Age"].dtype) == ("capital-gain", float)
    assert list(cells(f"a.{suffix}")) == names


def test_split_stops_at_an_id_that_repeats(cli, refused):
    patients = [f"MRN{at // 600}" for at in range(6_000)]
    pl.DataFrame({"patient_id": patients, "region_id": 1}).write_csv("t.csv")
    line = "split t.csv --train a.csv --holdout b.csv --share 0.5 --seed 0"
    message = refused(line)
    assert "--person patient_id" in message and "--row-is-person" in message
    assert "MRN" not in message
    assert cli(f"{line} --person patient_id").code == cli(f"{line} --row-is-person").code == 0
    assert "contradict" in refused(f"{line} --person patient_id --row-is-person")


def test_split_takes_missing_ids_and_flags_for_no_repeats():
    frame = pl.DataFrame({"id": [*"abcdef", None, None, "NA", "NA"], "member": [0, 1] * 5})
    parts = tabtrust.split(frame, share=0.5, seed=0)
    assert len(parts.train) + len(parts.holdout) == 10
