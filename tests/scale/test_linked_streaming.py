"""Linked tables that are read or drawn in many small parts give what they give whole."""

import polars as pl
import pytest
from databases import Scratch
from linked_clinic import clinic, histories
from linked_practice import fill
from polars.testing import assert_frame_equal

import tabtrust
from tabtrust.io.reading import open_table

pytestmark = pytest.mark.usefixtures("small_simulations", "no_noise", "folder")

PRACTICE = {"person": "patients", "public": ["wards"], "order": "stays.admitted"}


@pytest.mark.parametrize(
    ("data", "longest", "options"),
    [
        ("clinic.sqlite", "clinic.sqlite#stays", PRACTICE),
        ("visits.csv", "visits.csv", {"person": "patient", "order": "day"}),
    ],
)
def test_the_people_do_not_depend_on_how_the_rows_are_read(data, longest, options, monkeypatch):
    fill(Scratch("sqlite", "clinic.sqlite"))
    # One person's rows then lie in different parts.
    histories(clinic()).sample(fraction=1, shuffle=True, seed=0).write_csv("visits.csv")
    whole = tabtrust.synth(data, epsilon=20, **options).tables
    monkeypatch.setattr("tabtrust.io.source.BATCH_CELLS", 300)
    monkeypatch.setattr("tabtrust.io.delimited._BLOCK", 3_000)
    assert len([*open_table(longest).batches()]) > 4
    for name, frame in tabtrust.synth(data, epsilon=20, **options).tables.items():
        assert_frame_equal(frame, whole[name])


def test_keys_run_on_from_one_batch_of_people_to_the_next(monkeypatch):
    fill(Scratch("sqlite", "clinic.sqlite"))
    monkeypatch.setattr("tabtrust.synthesis.linked.release._BATCH_CELLS", 600)
    release = tabtrust.synth("clinic.sqlite", epsilon=20, **PRACTICE)
    patients, doses = ([*release.batches(table=name)] for name in ("patients", "doses"))
    assert len(patients) > 5
    assert pl.concat(patients)["id"].n_unique() == release.people
    assert all(
        {*own["patient"]} <= {*each["id"]} for each, own in zip(patients, doses, strict=True)
    )
    # DuckDB checks every key as it loads.
    release.write("out.duckdb")
    assert len(Scratch("duckdb", "out.duckdb").rows("FROM doses")) == release.lengths["doses"]
