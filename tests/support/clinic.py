"""A small raw table, and the people who make neighbours of it."""

import csv
import datetime

import numpy as np

METHODS = ("auto", "aim", "mst")
EPSILON = 8
"""Large enough for so small a table to keep its categories, ranges and relations."""

ORDINARY = {"age": "40", "town": "Leeds", "fee": "12.50", "seen": "2021-03-04"}


def patients(count=600):
    """Rows of text with no missing cell. The two large towns are tied, and one is seen once."""
    rng = np.random.default_rng(1)
    rows = []
    for index in range(count):
        town = ("Leeds", "York", "Leeds", "York", "Hull")[index % 5]
        age = int(rng.integers(18, 50)) + 30 * (town == "York")
        fee = 0 if index % 3 == 0 else age * rng.uniform(1, 2)
        seen = datetime.date(2020, 1, 1) + datetime.timedelta(int(rng.integers(900)))
        rows.append({"age": str(age), "town": town, "fee": f"{fee:.2f}", "seen": str(seen)})
    return [*rows, ORDINARY | {"town": "Ely"}]


def visits():
    """The same rows with a `patient` column. People have one, two or five rows."""
    rows = patients(900)
    ids = [f"p{person}" for person in range(len(rows)) for _ in range((1, 2, 1, 5)[person % 4])]
    return [row | {"patient": person} for row, person in zip(rows, ids, strict=False)]


def frequent_visitor(ids=("new",)):
    """One person with 1,000 rows, whose id is spelt in each of the given ways."""
    return [ORDINARY | {"patient": ids[index % len(ids)]} for index in range(1_000)]


def write_csv(path, rows, names=None, header=True):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names or list(rows[0]), lineterminator="\n")
        if header:
            writer.writeheader()
        writer.writerows(rows)
    return path
