"""Identifiers come out as fresh keys, and ignored columns do not come out at all."""

import sqlite3
import uuid

import numpy as np
import polars as pl
import pytest
from replaying import record, replay

import tabtrust
from tabtrust import InputError
from tabtrust.data.fresh_keys import are_fresh_keys

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROWS = 6_000
ROW = np.arange(ROWS)
TABLE = pl.DataFrame(
    {
        "patient_id": ROW + 1,
        "mrn": [f"{each:07}" for each in ROW],
        "ward": np.array(["east", "west", "north"])[ROW % 3],
        "sick": ROW % 2,
    }
)


def synth(data=TABLE, **settings):
    return tabtrust.synth(data, **{"epsilon": 1, "method": "mst", **settings})


def asked_about(release):
    return {name for step in release.model.receipt.steps for name in step.columns}


@pytest.mark.parametrize("settings", [{}, {"person": "patient_id"}])
def test_keys_keep_their_type_and_load_as_a_primary_key(settings):
    out = synth(**settings).table
    database = sqlite3.connect(":memory:")
    database.execute("create table t (id integer primary key, mrn text not null unique) strict")
    database.executemany("insert into t values (?, ?)", out.select("patient_id", "mrn").rows())
    database.close()
    assert (out["patient_id"].dtype, out["mrn"].dtype) == (pl.Int64, pl.String)
    assert -(2**31) < out["patient_id"].min() <= out["patient_id"].max() < 0
    assert out["mrn"].to_list() == [f"synthetic-{each + 1}" for each in range(out.height)]


def test_a_declared_type_or_format_decides_the_key_at_no_cost():
    fields = [
        {"name": "patient_id", "type": "string", "format": "uuid"},
        {"name": "mrn", "type": "integer"},
        {"name": "ward", "type": "string", "format": "email"},
    ]
    release = synth(schema={"fields": fields}, row_is_person=True)
    key, number, address, _ = release.table.row(0)
    assert (uuid.UUID(key).version, number) == (4, -1_000_000_001)
    assert address == "synthetic-1@example.invalid"
    assert asked_about(release) == {"sick"}


def test_keys_are_unique_across_batches_and_the_same_from_a_file(monkeypatch, folder):
    monkeypatch.setattr("tabtrust.synthesis.drawing._BATCH_CELLS", 1_100)
    synth().model.save("m")
    drawn = tabtrust.sample("m", rows=1_003, seed=3)
    drawn.write("out.csv")
    assert len(list(drawn.batches())) > 2
    assert drawn.table["patient_id"].to_list() == [*range(-(10**9) - 1, -(10**9) - 1_004, -1)]
    assert pl.read_csv("out.csv").equals(drawn.table)
    with pytest.raises(InputError, match="set after the rows are drawn"):
        tabtrust.sample("m", where={"mrn": "synthetic-1"})


@pytest.mark.parametrize(
    ("spelt", "people", "is_key"),
    [("{:x}-1", ROWS, True), ("{:x}-1", ROWS // 3, False), ("seen on day {}", ROWS, False)],
)
def test_unnamed_text_is_an_identifier_if_it_is_a_code_that_never_repeats(spelt, people, is_key):
    codes = [spelt.format(each % people * 2654435761 % 2**32) for each in ROW]
    out = synth(TABLE.select("sick", thing=pl.Series(codes)), epsilon=2).table["thing"]
    assert out.str.starts_with("synthetic-").all() == is_key
    assert not set(out) & set(codes)


def test_real_values_are_not_taken_for_fresh_keys():
    none = pl.Series(dtype=pl.String)
    assert are_fresh_keys(np.array([-1_000_000_007.0]), none)
    assert are_fresh_keys(np.zeros(0), pl.Series(["synthetic-12"]))
    assert not are_fresh_keys(np.array([-99.0, -1.0]), none)
    assert not are_fresh_keys(np.zeros(0), pl.Series(["synthetic-12", "synthetic-fibre"]))


def test_an_ignored_column_is_absent_and_costs_nothing():
    ignoring, dropping = synth(ignore=["ward"]), synth(TABLE.drop("ward"))
    assert ignoring.table.columns == ["patient_id", "mrn", "sick"]
    assert "ward" not in asked_about(ignoring)
    thresholds = [each.model.summaries[-1].threshold for each in (ignoring, dropping)]
    assert thresholds[0] == thresholds[1]
    assert ignoring.to_dict()["ignored"] == ["ward"]


def test_ignoring_an_identifier_does_not_hide_that_it_repeats():
    twice = pl.concat([TABLE, TABLE]).drop("mrn")
    with pytest.raises(InputError, match="values repeat in 'patient_id'"):
        synth(twice, ignore=["patient_id"])
    release = synth(twice, ignore=["patient_id"], person="patient_id")
    assert release.table.columns == ["ward", "sick"]
    assert release.rows == pytest.approx(ROWS, rel=0.03)


def test_only_the_rules_on_an_ignored_column_are_dropped():
    rules = [{"forbid": {"ward": ["east"], "sick": [1]}}, {"forbid": {"sick": [0]}}]
    release = synth(ignore=["ward"], schema={"rules": rules})
    assert release.to_dict()["rules"] == rules[1:]
    assert set(release.table["sick"]) == {1}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--ignore sick --target sick", "--target names 'sick', which --ignore leaves out"),
        ("--ignore ward --groups ward --target sick", "--groups names 'ward', which --ignore"),
        ("--ignore sick --weight sick", "--weight names 'sick', which --ignore"),
        ("--ignore wards", "Did you mean 'ward'?"),
        ("--ignore patient_id,mrn,ward,sick", "every column"),
    ],
)
def test_a_clash_with_ignore_is_refused(options, said, refused):
    TABLE.write_csv("in.csv")
    assert said in refused(f"synth in.csv --epsilon 1 -o out.csv {options}")


@pytest.mark.parametrize("odd", [("x", "7", "east"), ("1", None, "a new ward")])
def test_one_more_row_changes_no_key_and_shows_in_no_ignored_column(odd):
    texts = TABLE.select(pl.all().cast(pl.String)).rename({"mrn": "thing"})
    texts = texts.with_columns(thing=pl.col("thing").hash().cast(pl.String) + "-a")
    first = record(texts, epsilon=3, method="mst", ignore=["ward"])
    assert b"synthetic-1," in first.outputs["out.csv"]
    replay(first, pl.concat([texts, pl.DataFrame([(*odd, "1")], texts.schema, orient="row")]))
