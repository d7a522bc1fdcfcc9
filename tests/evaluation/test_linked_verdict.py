"""Faults in the links between rows, planted one at a time in other people's data."""

import numpy as np
import polars as pl
import pytest
from surgery import LINKS, ORDERED, changed, copies, histories, surgery

import tabtrust

REAL, OTHERS = surgery(1), surgery(2)
VISITS, PATIENT, DAY = OTHERS["visits"], pl.col("patient"), pl.col("day")


def grave(result):
    return {each.kind for each in result.diagnosis.problems if each.misleads}


def with_visits(visits):
    drugs = OTHERS["drugs"].join(visits, on="visit", how="semi", maintain_order="left")
    return OTHERS | {"visits": visits, "drugs": drugs}


def dealt(name, key):
    return changed(OTHERS, name, pl.col(key).shuffle(0))


def in_time(tables):
    return tables | {"visits": tables["visits"].sort("patient", "day")}


@pytest.mark.parametrize("people", [60, 400, 4000])
@pytest.mark.parametrize("seed", [3, 4, 5])
def test_other_people_have_no_fault(seed, people):
    result = tabtrust.evaluate(surgery(seed + 10, 800), surgery(seed, people), **ORDERED)
    assert (result.diagnosis.problems, result.copying.proven) == ((), False)


def test_a_resample_of_people_is_usable_and_plainly_copied(rng):
    result = tabtrust.evaluate(REAL, copies(REAL, rng.integers(1500, size=1500)), **ORDERED)
    assert (result.diagnosis.problems, result.copying.proven) == ((), True)
    assert "holds real people's rows" in result.to_dict()["warnings"][0]


FAULTS = {
    "visits of random patients": (in_time(dealt("visits", "patient")), "relations across tables"),
    "whole histories of random patients": (dealt("patients", "patient"), "relations across tables"),
    "drugs of random visits": (dealt("drugs", "visit"), "relations across tables"),
    "bills that are unlike each other": (dealt("bills", "patient"), "relations within histories"),
    "moods in no order": (
        changed(OTHERS, "visits", pl.col("mood").shuffle(0).over("patient")),
        "steps in time",
    ),
    "shuffled time": (
        in_time(changed(OTHERS, "visits", DAY.shuffle(0).over("patient"))),
        "broken law of steps",
    ),
    "dates that fall": (
        changed(OTHERS, "visits", DAY.reverse().over("patient")),
        "time running backwards",
    ),
    "a blood group that changes": (
        changed(
            OTHERS,
            "visits",
            pl.when(pl.col("visit") % 40 == 0).then(pl.lit("O")).otherwise("blood").alias("blood"),
        ),
        "changing constant",
    ),
    "gaps twice as long": (
        changed(OTHERS, "visits", DAY + (DAY - DAY.min().over("patient"))),
        "gaps in time",
    ),
    "histories cut short": (
        with_visits(VISITS.filter(pl.int_range(pl.len()).over("patient") < 4)),
        "children per parent",
    ),
    "no childless parents": (
        OTHERS
        | {"drugs": OTHERS["drugs"].with_columns(VISITS["visit"].head(OTHERS["drugs"].height))},
        "children per parent",
    ),
    "an empty table": (OTHERS | {"bills": OTHERS["bills"].clear()}, "children per parent"),
    "one orphan": (
        changed(OTHERS, "bills", PATIENT + 10**5 * (pl.int_range(pl.len()) == 0)),
        "orphans",
    ),
    "a branch that does not exist": (
        changed(OTHERS, "patients", pl.col("branch").replace("east", "north")),
        "orphans",
    ),
    "empty keys": (changed(OTHERS, "bills", pl.when(PATIENT % 5 > 0).then(PATIENT)), "orphans"),
    "a repeated key": (with_visits(pl.concat([VISITS, VISITS.tail(1)])), "duplicate keys"),
    "a wrong mean in a grandchild": (changed(OTHERS, "drugs", pl.col("dose") + 3), "mean"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_database_misleads(fault):
    release, kind = FAULTS[fault]
    result = tabtrust.evaluate(REAL, release, **ORDERED)
    assert kind in grave(result)
    assert not result.to_dict()["usable"]
    assert "would mislead" in result.to_dict()["warnings"][0]


@pytest.mark.parametrize(
    "fault",
    [
        "moods in no order",
        "shuffled time",
        "dates that fall",
        "a blood group that changes",
        "gaps twice as long",
        "histories cut short",
    ],
)
def test_a_fault_in_one_table_of_histories_misleads(fault):
    release, kind = FAULTS[fault]
    result = tabtrust.evaluate(histories(REAL), histories(release), person="patient", order="day")
    assert kind in grave(result)


def test_rows_of_random_people_are_seen_with_no_order():
    release = histories(OTHERS)
    assert tabtrust.evaluate(histories(REAL), release, person="patient").diagnosis.problems == ()
    release = release.with_columns(PATIENT.shuffle(0))
    result = tabtrust.evaluate(histories(REAL), release, person="patient")
    assert {"changing constant", "relations within histories"} <= grave(result)


def test_a_law_between_a_parent_and_its_children_is_checked():
    def registered(tables, late):
        first = tables["visits"].group_by("patient").agg(joined=DAY.min() + pl.duration(days=late))
        patients = tables["patients"].join(first, on="patient", how="left", maintain_order="left")
        return tables | {"patients": patients}

    assert tabtrust.evaluate(registered(REAL, -3), registered(OTHERS, -3), **ORDERED).usable
    result = tabtrust.evaluate(registered(REAL, -3), registered(OTHERS, 3), **ORDERED)
    broken = [{*each.columns} for each in result.diagnosis.problems if each.kind == "broken law"]
    assert {"patients.joined", "visits.day"} in broken


def test_a_problem_of_one_table_names_it_and_gives_dates_as_dates():
    release = changed(OTHERS, "visits", DAY + pl.duration(days=400))
    warnings = tabtrust.evaluate(REAL, release, **ORDERED).to_dict()["warnings"]
    assert any("The mean of visits.day is 202" in each for each in warnings)


def test_orphans_that_the_real_database_has_too_are_no_fault():
    real, release = (
        changed(each, "bills", PATIENT + 10**5 * (PATIENT % 20 == 0)) for each in (REAL, OTHERS)
    )
    assert tabtrust.evaluate(real, release, **ORDERED).usable


def test_a_changed_public_table_warns_and_an_absent_one_does_not():
    release = changed(OTHERS, "branches", pl.col("town").str.to_uppercase())
    (problem,) = tabtrust.evaluate(REAL, release, **ORDERED).diagnosis.problems
    assert (problem.kind, problem.misleads) == ("changed public table", False)
    del release["branches"]
    assert tabtrust.evaluate(REAL, release, **ORDERED).diagnosis.problems == ()


def test_the_summary_says_what_was_not_checked():
    def said(*data, **options):
        return " ".join(str(tabtrust.evaluate(*data, **options)).split())

    assert "--order visits.COL" in said(REAL, OTHERS, **LINKS)
    assert "not checked" not in said(REAL, OTHERS, **ORDERED)
    real, release = (histories(each).rename({"patient": "patient_id"}) for each in (REAL, OTHERS))
    assert "name that column in --person" in said(real, release)
    unlinked = said(real, release.with_columns(patient_id=None), person="patient_id")
    assert "The release is usable" in unlinked
    assert "patient_id links no rows of the release" in unlinked


def test_the_release_may_have_keys_of_another_type():
    def text(name):
        return "synthetic-" + pl.col(name).cast(pl.String)

    release = {
        name: frame.with_columns(
            text(key).alias(key) for key in {"patient", "visit"} & {*frame.columns}
        )
        for name, frame in OTHERS.items()
    }
    assert tabtrust.evaluate(REAL, release, **ORDERED).diagnosis.problems == ()


@pytest.mark.parametrize("people", [1, 3, 15])
def test_a_handful_of_people_gets_a_warning(people):
    for real in REAL, surgery(7, people):
        release = copies(OTHERS, np.arange(people) + 1)
        assert tabtrust.evaluate(real, release, **ORDERED).to_dict()["warnings"]
