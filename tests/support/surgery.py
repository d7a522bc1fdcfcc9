"""A doctors' surgery as linked tables, with known relations between them and in time."""

import numpy as np
import polars as pl

DDL = """
CREATE TABLE branches (branch TEXT PRIMARY KEY, town TEXT);
CREATE TABLE patients (
    patient INTEGER PRIMARY KEY, branch TEXT REFERENCES branches (branch),
    age INTEGER, sex TEXT CHECK (sex IN ('f', 'm')), height DOUBLE PRECISION
);
CREATE TABLE visits (
    visit INTEGER PRIMARY KEY, patient INTEGER NOT NULL REFERENCES patients (patient),
    day DATE, pressure INTEGER, mood TEXT, blood TEXT, spent DOUBLE PRECISION
);
CREATE TABLE drugs (visit INTEGER NOT NULL REFERENCES visits (visit), drug TEXT, dose INTEGER);
CREATE TABLE bills (patient INTEGER REFERENCES patients (patient), amount DOUBLE PRECISION);
"""
_KEYS = {
    "branches": ("branch", {}),
    "patients": ("patient", {"branch": "branches"}),
    "visits": ("visit", {"patient": "patients"}),
    "drugs": (None, {"visit": "visits"}),
    "bills": (None, {"patient": "patients"}),
}
SCHEMA = {
    "resources": [
        {
            "name": name,
            "schema": {
                "fields": [],
                **({"primaryKey": [key]} if key else {}),
                "foreignKeys": [
                    {"fields": [column], "reference": {"resource": table, "fields": [column]}}
                    for column, table in links.items()
                ],
            },
        }
        for name, (key, links) in _KEYS.items()
    ]
}
LINKS = {"person": "patients", "public": ["branches"], "schema": SCHEMA}
ORDERED = {**LINKS, "order": "visits.day"}
FLAGS = "--person patients --public branches"


def surgery(seed, people=1500):
    """Older patients have more visits and higher pressure, and a mood lasts some visits.

    A patient's `blood` never changes, and what they have `spent` only rises. Keys follow the seed.
    """
    rng, first = np.random.default_rng(seed), seed * 10**6
    age, frailty = rng.integers(20, 90, people), rng.normal(0, 1, people)
    counts = rng.poisson(age / 12) * (rng.random(people) > 0.1)
    who = np.repeat(np.arange(people), counts)
    rows = len(who)
    pressure = (90 + 0.7 * age + 8 * frailty)[who] + rng.normal(0, 6, rows)
    visits = pl.DataFrame(
        {
            "visit": first + np.arange(rows),
            "patient": first + who,
            "day": rng.integers(1, 60, rows),
            "pressure": pressure.round().astype(int),
            "mood": rng.choice(["low", "fair", "good"], rows),
            "blood": rng.choice(["A", "B", "O"], people)[who],
            "spent": rng.uniform(5, 50, rows),
        }
    ).with_columns(
        (pl.col("day").cum_sum().over("patient") + rng.integers(18000, 19000, people)[who]).cast(
            pl.Date
        ),
        pl.when(pl.col("patient").is_first_distinct() | (rng.random(rows) < 0.3))
        .then("mood")
        .forward_fill(),
        pl.col("spent").cum_sum().over("patient").round(2),
    )
    at = np.repeat(np.arange(rows), rng.poisson(0.7, rows))
    payer = np.repeat(np.arange(people), rng.poisson(2, people))
    return {
        "branches": pl.DataFrame({"branch": ["east", "west"], "town": ["Ely", "Bath"]}),
        "patients": pl.DataFrame(
            {
                "patient": first + np.arange(people),
                "branch": rng.choice(["east", "west"], people),
                "age": age,
                "sex": rng.choice(["f", "m"], people),
                "height": rng.normal(170, 9, people).round(1),
            }
        ),
        "visits": visits,
        "drugs": pl.DataFrame(
            {
                "visit": first + at,
                "drug": np.where(rng.normal(pressure[at], 5) > 135, "ramipril", "aspirin"),
                "dose": rng.integers(1, 20, len(at)),
            }
        ),
        "bills": pl.DataFrame(
            {"patient": first + payer, "amount": rng.normal(100 + 20 * frailty[payer], 9).round(2)}
        ),
    }


def histories(tables):
    """The visits as one table, in which a patient's columns are repeated."""
    patients = tables["patients"].select("patient", "age", "sex")
    return tables["visits"].drop("visit").join(patients, on="patient", maintain_order="left")


def copies(tables, rows):
    """The patients in these `rows`, once for each mention, with all that is theirs and new keys."""

    def renumbered(frame, key):
        frame = frame.with_columns(new=9 * 10**8 + pl.int_range(pl.len()))
        return frame.with_columns(pl.col("new").alias(key)).drop("new"), frame.select(key, "new")

    def following(frame, keys):
        joined = frame.join(keys, on=keys.columns[0], maintain_order="right_left")
        return joined.with_columns(pl.col("new").alias(keys.columns[0])).drop("new")

    patients, people = renumbered(tables["patients"][rows], "patient")
    visits, own = renumbered(following(tables["visits"], people), "visit")
    drugs, bills = following(tables["drugs"], own), following(tables["bills"], people)
    return tables | {"patients": patients, "visits": visits, "drugs": drugs, "bills": bills}


def together(first, second):
    return first | {name: pl.concat([first[name], second[name]]) for name in [*first][1:]}


def changed(tables, name, *columns):
    return tables | {name: tables[name].with_columns(*columns)}


def fill(database, tables):
    """Through the database's own driver."""

    def literal(cell):
        return "NULL" if cell is None else f"'{cell}'"

    database.run(DDL)
    for name, frame in tables.items():
        rows = ", ".join(f"({', '.join(map(literal, row))})" for row in frame.iter_rows())
        database.run(f"INSERT INTO {name} VALUES {rows}")
    return database.place
