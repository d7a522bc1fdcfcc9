"""Each person's rows are gathered, ordered and picked in a way that nobody else changes."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linked_clinic import link

from tabtrust.aggregates.linked_rows import by_person
from tabtrust.data.linkage import Linkage
from tabtrust.io.linked import open_tables
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts

# For each person, their visits; for each visit, the kinds of its tests.
VISITS = st.lists(st.lists(st.sampled_from("ab"), max_size=5), max_size=3)
PEOPLE = st.lists(VISITS, min_size=1, max_size=5)


def frames(people):
    """Different people have equal calls. Numbers repeat, as in a file with an unchecked key."""
    visits = [(f"{p}.{v}", str(p), each) for p, own in people.items() for v, each in enumerate(own)]
    rows = {
        "people": (["id"], [[str(person)] for person in people]),
        "visits": (["id", "person"], [visit[:2] for visit in visits]),
        "calls": (
            ["person", "number"],
            [[person, str(len(own))] for _, person, own in visits],
        ),
        "tests": (
            ["visit", "number", "kind"],
            [[key, str(at // 3), kind] for key, _, own in visits for at, kind in enumerate(own)],
        ),
    }
    return {
        name: pl.DataFrame(own, dict.fromkeys(names, pl.String), orient="row")
        for name, (names, own) in rows.items()
    }


def gathered(tables, has_keys, part_rows):
    """By person and table: the rows in their order, and the one that is picked."""
    schemas = {
        "visits": {"foreignKeys": [link("person", "people", "id")]},
        "calls": {"foreignKeys": [link("person", "people", "id")]},
        "tests": {"foreignKeys": [link("visit", "visits", "id")]},
    }
    if has_keys:
        schemas["calls"]["primaryKey"] = ["person", "number"]
        schemas["tests"]["primaryKey"] = ["visit", "number"]
    schema = {"resources": [{"name": name, "schema": each} for name, each in schemas.items()]}
    linkage = Linkage.of(open_tables(tables, schema=schema).catalogue, "people")
    parts = {
        name: LocalParts.of(*map(Rows, [each.clear(), *each.iter_slices(part_rows)]))
        for name, each in tables.items()
    }
    found = {}
    for part in by_person(linkage, parts):
        ids = part["people"].rows.frame["id"]
        for name, own in part.items():
            picked = own.luckiest().tolist()
            for at, (person, row) in enumerate(
                zip(own.persons, own.rows.frame.rows(), strict=True)
            ):
                found.setdefault(ids[int(person)], []).append((name, row, at in picked))
    return found


@pytest.mark.parametrize("has_keys", [False, True])
@settings(max_examples=12)
@given(people=PEOPLE, seed=st.integers(0, 99), part_rows=st.sampled_from([5, 100]))
def test_a_person_is_read_alike_alone_and_among_others(has_keys, people, seed, part_rows):
    tables = frames(dict(enumerate(people)))
    mixed = {
        name: each.sample(fraction=1, shuffle=True, seed=seed) for name, each in tables.items()
    }
    together = gathered(mixed, has_keys, part_rows)
    assert together["0"] == gathered(frames({0: people[0]}), has_keys, 100)["0"]
    assert sum(map(len, together.values())) == sum(map(len, tables.values()))
    for rows in together.values():
        assert sorted(name for name, _, picked in rows if picked) == sorted({r[0] for r in rows})
