"""Leaks of people with many rows, planted among strangers."""

import numpy as np
import polars as pl
import pytest
from surgery import LINKS, ORDERED, changed, copies, histories, surgery, together

import tabtrust

PARTS = tabtrust.split(surgery(1, 2400), share=0.4, seed=0, **LINKS)
REAL, HOLDOUT, STRANGERS = {**PARTS.train}, {**PARTS.holdout}, surgery(2)
EVERYONE = np.arange(REAL["patients"].height)


def attacked(release, **options):
    return tabtrust.risk(REAL, release, holdout=HOLDOUT, **ORDERED, **options)


@pytest.mark.parametrize("seed", [0, 2, 3, 4])
def test_strangers_are_no_leak(seed):
    assert attacked(surgery(seed)).verdict == "no leak found"


def test_strangers_whose_keys_are_by_chance_real_ones_are_no_leak():
    assert attacked(changed_keys(STRANGERS, -(10**6))).verdict == "no leak found"


def changed_keys(tables, shift):
    return {
        name: frame.with_columns(pl.col("^(patient|visit)$") + shift)
        for name, frame in tables.items()
    }


def test_copied_people_are_found_and_listed():
    result = attacked(together(STRANGERS, copies(REAL, np.arange(100))))
    assert result.verdict == "leak"
    assert result.copies.member_rate == pytest.approx(100 / len(EVERYONE))
    listed = result.exposed.filter("copied").sort("row")
    assert listed["row"].to_list() == [*range(1, 101)]
    assert listed["released_row"].to_list() == [*range(1501, 1601)]


def test_copies_with_noise_in_every_table_are_found(rng):
    release = copies(REAL, EVERYONE)
    for name, column in ("patients", "height"), ("visits", "spent"), ("bills", "amount"):
        noise = rng.normal(0, 0.5, release[name].height)
        release = changed(release, name, pl.col(column) + noise)
    result = attacked(release)
    assert (result.verdict, result.copies.found) == ("leak", False)
    assert result.by_attack["membership"].found


def test_real_histories_under_made_up_people_are_found():
    release = copies(REAL, EVERYONE)
    made_up = STRANGERS["patients"].head(len(EVERYONE)).drop("patient")
    result = attacked(changed(release, "patients", *made_up))
    assert (result.verdict, result.copies.found) == ("leak", False)
    assert result.copied_parts["histories"].member_rate == 1


def test_real_rows_dealt_to_random_people_are_found():
    visits = REAL["visits"].head(1000).drop("patient", "visit")
    kept = STRANGERS["visits"].drop("patient", "visit").slice(1000)
    result = attacked(
        changed(
            STRANGERS, "visits", *pl.concat([visits, kept]).sample(fraction=1, shuffle=True, seed=0)
        )
    )
    assert result.verdict == "leak"
    assert (result.copied_parts["rows"].found, result.copied_parts["histories"].found) == (
        True,
        False,
    )


def test_made_up_people_under_the_members_keys_are_found():
    keys = REAL["patients"]["patient"]
    release = surgery(0, len(keys))
    for name in "patients", "visits", "bills":
        release = changed(release, name, keys.gather(release[name]["patient"]))
    result = attacked(release)
    assert (result.verdict, result.copied_parts["keys"].member_rate) == ("leak", 1)


def test_a_holdout_that_shares_people_proves_nothing():
    overlapping = together(HOLDOUT, copies(REAL, np.arange(300)))
    result = tabtrust.risk(REAL, STRANGERS, holdout=overlapping, **ORDERED)
    assert result.verdict == "inconclusive"


def test_one_table_of_histories_is_attacked_by_person():
    real, holdout = histories(REAL), histories(HOLDOUT)
    options = {"holdout": holdout, "person": "patient", "order": "day", "groups": ["sex"]}
    assert tabtrust.risk(real, histories(STRANGERS), **options).verdict == "no leak found"
    release = histories(together(STRANGERS, copies(REAL, np.arange(100))))
    result = tabtrust.risk(real, release, **options)
    assert result.verdict == "leak"
    assert result.rows_attacked == (real["patient"].n_unique(), holdout["patient"].n_unique())
    listed = result.exposed.filter("copied")
    assert (
        listed.height
        == real.filter(pl.col("patient").is_in(REAL["patients"]["patient"].head(100).implode()))[
            "patient"
        ].n_unique()
    )
    assert (
        real[listed["row"] - 1]
        .drop("patient")
        .equals(release[listed["released_row"] - 1].drop("patient"))
    )


def test_evaluate_with_a_holdout_includes_all_of_risk():
    release = together(STRANGERS, copies(REAL, np.arange(100)))
    within = tabtrust.evaluate(REAL, release, holdout=HOLDOUT, groups=["sex"], **ORDERED)
    assert within.to_dict()["risk"] == attacked(release, groups=["patients.sex"]).to_dict()
