"""A practice's database, with every kind of key and constraint that a catalogue declares."""

import numpy as np

SETTINGS = "--person patients --public wards --order stays.admitted --epsilon 20"
TABLES = """
    CREATE TABLE wards (site INT, code VARCHAR(2), name TEXT NOT NULL UNIQUE,
        PRIMARY KEY (site, code));
    CREATE TABLE patients (
        id INT PRIMARY KEY,
        email VARCHAR(20) NOT NULL UNIQUE,
        sex VARCHAR(1) NOT NULL CHECK (sex IN ('f', 'm')),
        age INT CHECK (age BETWEEN 0 AND 120));
    CREATE TABLE cards (patient INT PRIMARY KEY REFERENCES patients (id), gold BOOLEAN NOT NULL);
    CREATE TABLE stays (
        patient INT NOT NULL REFERENCES patients (id),
        admitted DATE NOT NULL,
        site INT,
        ward VARCHAR(2),
        cost NUMERIC(6, 2) NOT NULL CHECK (cost >= 0),
        PRIMARY KEY (patient, admitted),
        FOREIGN KEY (site, ward) REFERENCES wards (site, code));
    CREATE TABLE doses (
        patient INT,
        admitted DATE,
        line INT,
        drug TEXT NOT NULL CHECK (drug IN ('aspirin', 'it''s new')),
        PRIMARY KEY (patient, admitted, line),
        FOREIGN KEY (patient, admitted) REFERENCES stays (patient, admitted))"""
WARDS = [(1, "07", "West"), (1, "a", "East"), (2, "a", "Annex")]
NAMES = ("wards", "patients", "cards", "stays", "doses")


def practice(people=200):
    """Half have a card, a quarter no stay; a quarter of stays have no ward, and a third no dose."""
    rng, first = np.random.default_rng(0), np.datetime64("2022-01-01")
    patients = [
        (id, f"p{id}@mail.org", "fm"[id % 2], int(rng.integers(18, 90))) for id in range(people)
    ]
    wards = [*(each[:2] for each in WARDS), (None, None)]
    stays = [
        (id, str(first + day), *wards[rng.integers(4)], int(rng.integers(2000, 9000)) / 100)
        for id in range(people)
        for day in sorted(rng.choice(700, rng.integers(4), replace=False))
    ]
    doses = [
        (*stay[:2], line + 1, ("aspirin", "it's new")[rng.integers(2)])
        for stay in stays
        for line in range(rng.integers(3))
    ]
    cards = [(id, bool(rng.integers(2))) for id in range(people // 2)]
    return dict(zip(NAMES, (WARDS, patients, cards, stays, doses), strict=True))


def fill(database, tables=TABLES, rows=None):
    """`rows` are tuples, by the names of their tables as SQL has them."""
    database.run(tables)

    def literal(cell):
        text = "'" + cell.replace("'", "''") + "'" if isinstance(cell, str) else str(cell)
        return "NULL" if cell is None else text

    for name, own in (practice() if rows is None else rows).items():
        if own:
            values = ", ".join(f"({', '.join(map(literal, row))})" for row in own)
            database.run(f"INSERT INTO {name} VALUES {values}")
    return database
