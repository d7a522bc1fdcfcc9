"""A clinic of patients, their visits and the tests at each, as frames of text."""

import datetime

import numpy as np
import polars as pl

FIRST_DAY = datetime.date(2022, 1, 1)
WARDS = pl.DataFrame({"code": ["E", "N", "W"], "name": ["East", "North", "West"]})
SETTINGS = {"person": "patients", "order": ["visits.day"], "public": ["wards"]}


def link(fields, resource, targets):
    return {"fields": fields, "reference": {"resource": resource, "fields": targets}}


KEYS = {
    "resources": [
        {"name": "wards", "schema": {"primaryKey": "code"}},
        {"name": "patients", "schema": {"primaryKey": "id"}},
        {
            "name": "visits",
            "schema": {
                "primaryKey": "id",
                "foreignKeys": [link("patient", "patients", "id"), link("ward", "wards", "code")],
            },
        },
        {
            "name": "tests",
            "schema": {"primaryKey": "id", "foreignKeys": [link("visit", "visits", "id")]},
        },
    ]
}


def clinic(people=400):
    """A fifth of the patients have no visit, and a third of the visits no test."""
    rng = np.random.default_rng(0)
    patient = np.arange(people).repeat(rng.integers(0, 5, people))
    visit = np.arange(patient.size).repeat(rng.integers(0, 3, patient.size))
    days = np.datetime64(FIRST_DAY) + rng.integers(0, 700, patient.size)
    tables = {
        "patients": {"id": np.arange(people), "sex": rng.choice(["f", "m"], people)},
        "visits": {
            "id": np.arange(patient.size),
            "patient": patient,
            "day": days,
            "ward": rng.choice(WARDS["code"], patient.size),
            "fee": rng.integers(20, 200, patient.size),
        },
        "tests": {
            "id": np.arange(visit.size),
            "visit": visit,
            "kind": rng.choice(["blood", "urine", "scan"], visit.size),
        },
    }
    return {"wards": WARDS} | {
        name: pl.DataFrame(columns).cast(pl.String) for name, columns in tables.items()
    }


def histories(tables):
    """One table, with a row for each visit."""
    patients = tables["patients"].rename({"id": "patient"})
    return tables["visits"].drop("id").join(patients, "patient", maintain_order="left")


def with_person(tables, name="new", rows=1_000, alike=False, first=False, cell=None):
    """With one more patient, who has so many visits and as many tests, each at another visit.

    Their rows are all `alike`, with any one `cell` throughout, or else spread over many values.
    """
    rng, ids = np.random.default_rng(1), [f"{name}{at}" for at in range(rows)]

    def some(*values):
        return [cell or values[0]] * rows if alike else rng.choice(values, rows)

    days = [str(FIRST_DAY + datetime.timedelta(at)) for at in range(0, 900, 7)]
    added = {
        "patients": {"id": [name], "sex": [cell or "f"]},
        "visits": {
            "id": ids,
            "patient": [name] * rows,
            "day": some(*days, "", "never"),
            "ward": some(*WARDS["code"], "", "X"),
            "fee": some(*map(str, range(50, 400, 9)), "", "NaN", "1e300", "0.5"),
        },
        "tests": {"id": ids, "visit": ids, "kind": some("blood", "urine", "scan", "", "biopsy")},
    }
    frames = {key: pl.DataFrame(each, tables[key].schema) for key, each in added.items()}
    step = -1 if first else 1
    return tables | {key: pl.concat([tables[key], each][::step]) for key, each in frames.items()}
