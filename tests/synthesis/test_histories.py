"""Synthetic histories, judged by what a reader would conclude from them."""

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.synthesis.linked.history import HistoryLawKind

PEOPLE = 4_000
START, END = np.datetime64("2019-01-07"), np.datetime64("2023-12-29")
KEYS = {
    "resources": [
        {"name": "patients", "schema": {"primaryKey": "id"}},
        {
            "name": "visits",
            "schema": {
                "foreignKeys": [
                    {"fields": "id", "reference": {"resource": "patients", "fields": "id"}}
                ]
            },
        },
    ]
}


def practice():
    """Open from 8 to 17 on weekdays. Smokers come twice as often, and one in five dies."""
    rng = np.random.default_rng(0)
    born = np.datetime64("1935-01-01") + rng.integers(0, 60 * 365, PEOPLE)
    smoker, dies = rng.random((2, PEOPLE)) < [[0.4], [0.2]]
    last = np.where(dies, START + rng.integers(200, 1_800, PEOPLE), END)
    who = np.arange(PEOPLE).repeat(rng.poisson(3 + 3 * smoker))
    days = START + (rng.random(who.size) * (last - START).astype(int)[who]).astype(int)
    days = np.busday_offset(days, 0, roll="backward")
    patients = {
        "id": np.arange(PEOPLE),
        "born": born,
        "smoker": smoker,
        "died": np.where(dies, last, np.datetime64("NaT")),
    }
    visits = {
        "id": who,
        "at": (days + rng.integers(8 * 60, 17 * 60, who.size).astype("m8[m]")).astype("M8[ms]"),
        "age": ((days - born[who]).astype(int) / 365.25).astype(int),
        "insurer": rng.choice([*"ABC"], PEOPLE)[who],
        "cough": rng.random(who.size) < 0.2 + 0.5 * smoker[who],
        "weight": (rng.normal(80, 14, PEOPLE)[who] + rng.normal(0, 2, who.size)).round(),
    }
    doses = pl.int_range(pl.len()).over("id") * 10 + pl.col("id") % 7
    visits = pl.DataFrame(visits).sort("id", "at").with_columns(doses=doses)
    return {"patients": pl.DataFrame(patients), "visits": visits}


REAL = practice()


@pytest.fixture(scope="module")
def release():
    return tabtrust.synth(REAL, schema=KEYS, person="patients", order="visits.at", epsilon=10)


@pytest.fixture(scope="module")
def rows(release):
    return joined(release.tables)


def joined(tables):
    return tables["visits"].join(tables["patients"], "id", maintain_order="left")


def steps(rows, name):
    return rows.select(pl.col(name).diff().over("id")).to_series().drop_nulls()


def test_there_are_as_many_visits_and_as_many_patients_without(release):
    for table, count in (("visits", len), ("visits", lambda each: each["id"].n_unique())):
        assert count(release.tables[table]) == pytest.approx(count(REAL[table]), rel=0.05)


def test_time_only_moves_forward_and_stops_at_death(rows):
    assert steps(rows, "at").dt.total_minutes().min() >= 0
    assert (rows["at"].dt.date() <= rows["died"]).all()


def test_visits_keep_to_the_opening_hours(rows):
    is_open = rows["at"].dt.hour().is_between(8, 16) & (rows["at"].dt.weekday() <= 5)
    assert is_open.mean() > 0.9


def test_an_age_follows_from_the_date_of_birth(rows):
    years = (rows["at"].dt.date() - rows["born"]).dt.total_days() / 365.25
    assert (years - rows["age"]).is_between(-0.02, 1.02).all()
    assert rows["age"].mean() == pytest.approx(REAL["visits"]["age"].mean(), abs=2)


def test_what_is_constant_stays_so_and_a_running_total_never_falls(rows):
    assert rows.select(pl.col("insurer").n_unique().over("id").max()).item() == 1
    assert steps(rows, "doses").min() >= 0


def test_a_patient_keeps_about_their_weight(rows):
    """Rows dealt at random would have steps of 16 on average, and the real ones have 2.3."""
    assert steps(rows, "weight").abs().mean() < 5
    assert rows["weight"].std() == pytest.approx(14, rel=0.2)


def test_smokers_come_more_often_and_cough_more(release, rows):
    smokers = release.tables["patients"]["smoker"].mean()
    often = rows["smoker"].mean() / smokers / ((1 - rows["smoker"].mean()) / (1 - smokers))
    coughs = dict(rows.group_by("smoker").agg(pl.col("cough").mean()).rows())
    assert often == pytest.approx(2, rel=0.15)
    assert coughs == pytest.approx({False: 0.2, True: 0.7}, abs=0.08)


def test_the_receipt_states_the_true_laws_and_no_other(release):
    laws = release.model.tables["visits"].history.laws
    assert {(law.column, law.kind, law.origin) for law in laws} == {
        ("insurer", HistoryLawKind.CONSTANT, ""),
        ("age", HistoryLawKind.IN_STEP, "born"),
        ("doses", HistoryLawKind.RISING, ""),
        ("died", HistoryLawKind.DEADLINE, ""),
    }
    summary = " ".join(each.text for each in release.report().summary)
    assert (
        "age is the years from patients.born to at" in summary and "number of visits" not in summary
    )


def test_a_saved_model_keeps_the_hours_and_the_ages(release, tmp_path):
    release.model.save(tmp_path / "model")
    again = tabtrust.sample(tmp_path / "model", rows=300, seed=1).tables
    assert again["visits"].equals(tabtrust.sample(release.model, rows=300, seed=1).tables["visits"])


@pytest.mark.usefixtures("small_simulations")
def test_in_one_table_what_is_constant_belongs_to_the_person():
    table = joined(REAL).select("id", "at", "smoker", "insurer", "cough")
    release = tabtrust.synth(table, person="id", order="at", epsilon=10)
    assert {law.column for law in release.model.constants} == {"smoker", "insurer"}
    assert release.table.select(pl.col("smoker", "insurer").n_unique().over("id")).max().row(0) == (
        1,
        1,
    )


@pytest.mark.usefixtures("small_simulations")
def test_people_with_one_row_each_are_modelled_as_one_table():
    table = joined(REAL).unique("id").select("id", "smoker", "cough")
    rules = {"rules": [{"forbid": {"smoker": False, "cough": True}}]}
    release = tabtrust.synth(table, person="id", epsilon=3, schema=rules)
    assert release.model.tables["people"].shape.hoisted == ("smoker", "cough")
    assert release.table["id"].is_unique().all()
    assert release.table.filter(cough=True)["smoker"].all()


@pytest.mark.usefixtures("small_simulations")
def test_a_balanced_panel_stays_balanced_and_finds_no_law_in_noise():
    rng = np.random.default_rng(0)
    months = pl.date_range(START.item().replace(day=1), END.item(), "1mo", eager=True)[:36]
    table = pl.DataFrame({"account": range(2_000)}).join(months.to_frame("month"), how="cross")
    table = table.with_columns(balance=rng.integers(500, size=len(table)))
    release = tabtrust.synth(table, person="account", order="month", epsilon=5)
    own = release.table.group_by("account").agg(pl.len(), months=pl.col("month").n_unique())
    assert (own["len"] == 36).mean() > 0.95 and (own["months"] == 36).mean() > 0.9
    assert not release.model.constants and not release.model.tables["rows"].history.laws
