"""Databases of many shapes come out whole, or are refused before anything is spent."""

import json
from pathlib import Path

import numpy as np
import pytest
from databases import Scratch
from linked_practice import SETTINGS, fill, practice
from whole_databases import constraints

from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.privacy.discovery import quantities

pytestmark = pytest.mark.usefixtures("small_simulations", "seeded_noise", "folder")

SYNTH = "synth in.sqlite --person people --epsilon 20 --ledger book -o out.sqlite"
IDS = range(200)
PEOPLE = "CREATE TABLE people (id INT PRIMARY KEY, sex TEXT CHECK (sex IN ('f', 'm')));"
VISITS = "CREATE TABLE visits (id INT PRIMARY KEY, person INT REFERENCES people (id), fee INT);"
TESTS = "CREATE TABLE tests (visit INT NOT NULL REFERENCES visits (id), level INT);"
ROWS = {
    "people": [(id, "fm"[id % 2]) for id in IDS],
    "visits": [(at, at % 200, at % 3) for at in range(400)],
}
OUT = Scratch("sqlite", "out.sqlite")


def store(tables, **rows):
    """The people and their visits are the usual ones, unless others are given."""
    usual = {name: own for name, own in ROWS.items() if f"TABLE {name} " in tables}
    fill(Scratch("sqlite", "in.sqlite"), tables, usual | rows)


def count(what):
    return OUT.rows(f"SELECT count(*) FROM {what}")[0][0]


def unseen(column):
    """What discovery gives for numbers or dates if there are very few people."""
    return NoisyColumn(column, CountEstimate.unseen(column.size), DomainOrigin.PARTLY_DECLARED)


def about(number):
    return pytest.approx(number, rel=0.15)


@pytest.fixture
def synth(cli):
    """Gives what is printed, once the output has all the source's constraints."""

    def run(options=""):
        code, out, err = cli(f"{SYNTH} {options}")
        assert code == 0, err
        assert OUT.rows("PRAGMA foreign_key_check") == []
        assert "--ignore" in options or constraints(OUT.place) == constraints("in.sqlite")
        return " ".join(out.split())

    return run


def test_parents_with_no_children_stay_so_at_each_level(synth):
    visits = [(at, at % 100 * 2, at % 3) for at in range(300)]
    tests = [(id, at) for id, _, fee in visits for at in range(fee)]
    store(PEOPLE + VISITS + TESTS, visits=visits, tests=tests)
    synth()
    assert count("people WHERE id NOT IN (SELECT person FROM visits)") == about(100)
    assert count("visits WHERE id NOT IN (SELECT visit FROM tests)") == about(100)
    assert count("tests") == about(300)


def test_a_row_with_no_parent_is_left_out_with_all_below_it(synth):
    visits = [(at, at if at < 200 else None, at % 3) for at in range(400)]
    store(PEOPLE + VISITS + TESTS, visits=visits, tests=[(at, at % 2) for at in range(400)])
    assert "Any row with no visits.person is nobody's" in synth()
    assert (count("visits"), count("tests")) == (about(200), about(200))
    assert count("visits WHERE person IS NULL") == 0


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("person INT REFERENCES people (id)", [(at % 200,) for at in range(500)]),
        ("person INT PRIMARY KEY REFERENCES people (id)", [(at,) for at in range(100)]),
        ("id INT PRIMARY KEY, person INT REFERENCES people (id)", [(at, at // 2) for at in IDS]),
    ],
)
def test_a_child_may_have_only_keys(synth, columns, rows):
    store(f"{PEOPLE} CREATE TABLE calls ({columns})", calls=rows)
    synth()
    assert count("calls") == about(len(rows))


def test_a_person_may_have_only_a_key_of_two_columns(synth):
    tables = """
        CREATE TABLE people (site TEXT CHECK (site IN ('a', 'b')), no INT, PRIMARY KEY (site, no));
        CREATE TABLE calls (site TEXT, no INT, fee INT,
            FOREIGN KEY (site, no) REFERENCES people (site, no))"""
    people = [("ab"[at % 2], at // 2) for at in IDS]
    store(tables, people=people, calls=[(*key, fee) for key in people[::2] for fee in (1, 2)])
    synth()
    assert count("calls WHERE site = 'a'") == about(200)


def test_children_may_refer_to_different_keys_of_a_person(synth):
    tables = f"""CREATE TABLE people (id INT PRIMARY KEY, code TEXT UNIQUE); {VISITS}
        CREATE TABLE calls (code TEXT REFERENCES people (code), fee INT)"""
    people = [(id, f"c{id}") for id in IDS]
    store(tables, people=people, calls=[(code, id % 2) for id, code in people])
    synth()
    assert count("calls JOIN people USING (code)") == about(200)


def test_a_person_who_lacks_one_key_keeps_their_rows_by_another(synth):
    tables = f"""CREATE TABLE people (id INT PRIMARY KEY, code TEXT UNIQUE);
        CREATE TABLE calls (code TEXT REFERENCES people (code), fee INT); {VISITS}"""
    people = [(id, f"{id - 1}" if id % 2 else None) for id in IDS]
    store(tables, people=people, calls=[(code, 1) for _, code in people[1::2]])
    synth()
    assert (count("calls"), count("visits")) == (about(100), about(400))


def test_two_rare_keys_of_one_public_table_are_picked_apart(synth, rng):
    tables = f"""{PEOPLE} CREATE TABLE ports (id INT PRIMARY KEY); CREATE TABLE trips (
        person INT REFERENCES people, start INT REFERENCES ports, stop INT REFERENCES ports)"""
    trips = [(id, *rng.integers(2000, size=2).tolist()) for id in IDS]
    store(tables, ports=[(at,) for at in range(2000)], trips=trips)
    synth("--public ports")
    assert count("trips WHERE start = stop") < 10


def test_an_order_of_words_keeps_the_key_that_it_is_a_part_of(synth, rng):
    tables = f"""{PEOPLE} CREATE TABLE scores (person INT REFERENCES people, stage TEXT, test TEXT,
        PRIMARY KEY (person, stage, test))"""
    rows = [(id, a, b) for id in IDS for a in "pqr" for b in "xyz" if rng.random() < 0.5]
    store(tables, scores=rows)
    synth("--order scores.stage")
    stages = OUT.rows("SELECT person, stage FROM scores ORDER BY rowid")
    assert stages == sorted(stages) and len(stages) == about(len(rows))


def test_siblings_may_all_leave_a_unique_column_empty(synth):
    tables = (
        f"{PEOPLE} CREATE TABLE calls (person INT REFERENCES people, n INT, UNIQUE (person, n))"
    )
    store(tables, calls=[(id, n) for id in IDS for n in (None, None, None, 5 + id % 2)])
    synth()
    assert count("calls") == about(800)


def test_an_empty_part_repeats_no_key_that_holds_a_second_foreign_key(synth):
    tables = f"""{PEOPLE} {VISITS} CREATE TABLE notes (person INT NOT NULL REFERENCES people,
        visit INT REFERENCES visits, n INT, UNIQUE (visit, n))"""
    store(tables, notes=[(id, id, n) for id in IDS for n in (None,) * 5 + (5 + id % 2,)])
    synth()
    assert count("notes") == about(1_200)


def test_within_a_parent_the_keys_ascend_with_time(synth):
    visits = [(at, at % 200, at // 200 * 50 + at % 40) for at in range(800)]
    store(f"{PEOPLE} {VISITS}", visits=visits)
    synth("--order visits.fee")
    pairs = "visits a JOIN visits b ON a.person = b.person AND a.id < b.id"
    assert count(f"{pairs} AND a.fee > b.fee") == 0 < count(f"{pairs} AND a.fee < b.fee")


def test_a_database_is_drafted_by_people_and_the_draft_is_taken_once_reviewed(cli):
    tables = f"""{PEOPLE} {VISITS} CREATE TABLE rooms (id INT PRIMARY KEY);
        CREATE TABLE tests (visit INT NOT NULL REFERENCES visits (id), kind TEXT)"""
    visits = [*ROWS["visits"], *((at, 0, 1) for at in range(400, 430))]
    tests = [(at, ("blood", "urine")[at % 2] if at < 400 else "his own") for at in range(430)]
    store(tables, visits=visits, tests=tests, rooms=[(1,)])
    assert cli("schema in.sqlite --person people -o keys.json")[0] == 0
    options = "--public rooms --schema keys.json"
    assert "is a draft" in cli(f"{SYNTH} {options}")[2]
    draft = json.loads(Path("keys.json").read_text())
    assert draft["resources"][-1]["schema"]["fields"] == [
        {
            "name": "kind",
            "type": "string",
            "constraints": {"required": True, "enum": ["blood", "urine"]},
        }
    ]
    Path("keys.json").write_text(json.dumps({"resources": draft["resources"]}))
    assert cli(f"{SYNTH} {options}")[0] == 0
    assert {*OUT.rows("SELECT kind FROM tests")} == {("blood",), ("urine",)}


@pytest.mark.parametrize("order", ["", "--order stays.day"])
@pytest.mark.parametrize("kind", ["DATE", "INT", "BOOLEAN"])
def test_a_key_whose_values_were_not_found_still_loads_and_joins(cli, plant, kind, order):
    tables = f"""{PEOPLE}
        CREATE TABLE stays (person INT REFERENCES people, day {kind}, PRIMARY KEY (person, day));
        CREATE TABLE doses (person INT, day {kind}, FOREIGN KEY (person, day) REFERENCES stays)"""
    spelt = {"DATE": lambda at: str(np.datetime64(at * 397, "D")), "INT": lambda at: at**3}
    stays = [(at // 2, spelt.get(kind, lambda at: at % 2 == 1)(at)) for at in range(400)]
    rows = {"people": ROWS["people"], "stays": stays, "doses": stays}
    fill(Scratch("duckdb", "in.duckdb"), tables, rows)
    plant(quantities, "declared_column", lambda sound, profiler, field: unseen(field.column))
    code, _, err = cli(f"synth in.duckdb --person people --epsilon 20 -o out.sqlite {order}")
    assert code == 0, err
    assert count("doses JOIN stays USING (person, day)") == count("doses") == about(400)
    assert constraints(OUT.place)["stays"][1] == ("person", "day")


def test_a_primary_key_that_comes_out_empty_is_given_up_aloud(cli, plant):
    tables = f"""{PEOPLE} CREATE TABLE stays (id INT, day DATE, person INT REFERENCES people,
        PRIMARY KEY (id, day))"""
    rows = {"people": ROWS["people"], "stays": [(id, "2020-01-13", id) for id in IDS]}
    fill(Scratch("duckdb", "in.duckdb"), tables, rows)
    plant(quantities, "declared_column", lambda sound, profiler, field: unseen(field.column))
    for output in ("package", "out.sqlite"):
        code, out, _ = cli(f"synth in.duckdb --person people --epsilon 20 -o {output}")
        assert code == 0 and "without its primary key" in " ".join(out.split())
    assert count("stays") == about(200)


def test_a_second_key_leads_to_a_row_of_the_same_person_or_to_none(synth):
    bills = """CREATE TABLE bills (person INT NOT NULL REFERENCES people (id),
        visit INT UNIQUE REFERENCES visits (id))"""
    store(PEOPLE + VISITS + bills, bills=[(at % 200, at if at % 2 else None) for at in range(400)])
    synth()
    assert count("bills WHERE visit IS NULL") == about(200)
    assert count("bills JOIN visits ON visit = id") == about(200)
    assert count("bills JOIN visits ON visit = id WHERE bills.person <> visits.person") == 0


@pytest.mark.parametrize("films", [5, 1_001])
def test_a_table_between_people_and_a_public_one_keeps_its_key(synth, films):
    tables = f"""{PEOPLE} CREATE TABLE films (id INT PRIMARY KEY, sequel INT REFERENCES films (id));
        CREATE TABLE seen (person INT REFERENCES people (id), film INT REFERENCES films (id),
            PRIMARY KEY (person, film))"""
    public = [(at, (at + 1) % films) for at in range(films)]
    seen = [(id, film) for id in IDS for film in (0, 1, 2 + id * 5 % (films - 2))]
    store(tables, films=public, seen=seen)
    assert "outside the guarantee: films" in synth("--public films")
    assert OUT.rows("SELECT * FROM films") == public
    assert count("seen") == about(600)


def test_a_key_that_the_public_table_lacks_gives_way_to_one_that_it_has(synth):
    tables = f"""{PEOPLE} CREATE TABLE rooms (id INT PRIMARY KEY);
        CREATE TABLE calls (person INT REFERENCES people, room INT NOT NULL REFERENCES rooms)"""
    store(tables, rooms=[(1,), (2,)], calls=[(id, id % 3) for id in IDS])
    assert "does not allow in calls.room" in synth("--public rooms")
    assert count("calls WHERE room IN (1, 2)") == about(200)


def test_a_unique_key_that_two_people_could_repeat_is_given_up_aloud(cli):
    tables = f"{PEOPLE} CREATE TABLE shifts (person INT REFERENCES people (id), day DATE UNIQUE)"
    store(tables, shifts=[(id, f"{2000 + id // 10}-01-{13 + id % 10}") for id in IDS])
    code, out, _ = cli(SYNTH)
    assert code == 0 and "without its unique key of 'day'" in " ".join(out.split())
    assert count("shifts") == about(200)


def test_a_column_may_be_named_as_a_key_of_two_columns_is(synth):
    tables = f"""{PEOPLE} CREATE TABLE rooms (a INT, b INT, PRIMARY KEY (a, b));
        CREATE TABLE calls (person INT REFERENCES people (id), a INT, b INT, "a, b" INT,
            FOREIGN KEY (a, b) REFERENCES rooms (a, b))"""
    store(tables, rooms=[(1, 2)], calls=[(id, 1, 2, 7 + id % 2) for id in IDS])
    synth("--public rooms")
    assert {*OUT.rows('SELECT a, b, "a, b" FROM calls')} == {(1, 2, 7), (1, 2, 8)}


def test_a_check_on_a_foreign_key_is_given_up_aloud(cli):
    tables = f"""{PEOPLE}
        CREATE TABLE stays (person INT REFERENCES people (id), day DATE, PRIMARY KEY (person, day));
        CREATE TABLE doses (person INT, day DATE, given DATE, CHECK (given >= day),
            FOREIGN KEY (person, day) REFERENCES stays (person, day))"""
    stays = [(id, f"2020-01-{13 + id % 17}") for id in IDS]
    rows = {"people": ROWS["people"], "stays": stays, "doses": [(*key, key[1]) for key in stays]}
    fill(Scratch("duckdb", "in.duckdb"), tables, rows)
    code, out, _ = cli("synth in.duckdb --person people --epsilon 20 -o out.sqlite")
    is_broken = count("doses WHERE given < day") > 0
    assert code == 0
    assert is_broken == ("without the order of 'day' and 'given'" in " ".join(out.split()))


@pytest.mark.parametrize("order", ["", "--order visits.fee"])
def test_an_empty_child_comes_out_empty_and_so_does_its_own(synth, order):
    store(PEOPLE + VISITS + TESTS, visits=[])
    assert "visits came out with no rows" in synth(order)
    assert (count("people"), count("visits"), count("tests")) == (about(200), 0, 0)


@pytest.mark.parametrize(("people", "epsilon"), [(0, 1), (1, 0.1), (8, 100), (15, 100), (40, 3)])
def test_a_handful_of_people_still_give_tables_that_load(cli, people, epsilon):
    fill(Scratch("sqlite", "in.sqlite"), rows=practice(people))
    settings = SETTINGS.replace("--epsilon 20", f"--epsilon {epsilon}")
    assert cli(f"synth in.sqlite {settings} -o out.sqlite").code == 0
    assert OUT.rows("PRAGMA foreign_key_check") == [] and count("wards") == 3


@pytest.mark.parametrize("target", ["people", "visits"])
def test_a_cycle_is_refused_with_a_way_to_break_it(synth, refused, target):
    people = f"CREATE TABLE people (id INT PRIMARY KEY, first INT REFERENCES {target} (id));"
    store(people + VISITS, people=[(id, id) for id in IDS])
    message = refused(SYNTH)
    assert "run in a cycle" in message and "--ignore 'people.first'" in message
    synth("--ignore people.first")
    assert count("visits") == about(400)


def test_a_row_of_two_people_is_refused_with_a_way_to_keep_it(synth, refused):
    gifts = """CREATE TABLE gifts (giver INT NOT NULL REFERENCES people (id),
        taker INT REFERENCES people (id), worth INT)"""
    store(PEOPLE + gifts, gifts=[(id, (id + 1) % 200, id % 2) for id in IDS])
    message = refused(SYNTH)
    assert "belong to two people" in message and "'gifts.taker'" in message
    synth("--ignore gifts.taker")
    assert count("gifts") == about(200)


def test_an_orphan_is_refused(refused):
    store(PEOPLE + VISITS + TESTS, tests=[(0, 1), (400, 1)])
    assert "rows of 'tests' are orphans: no row of 'visits'" in refused(SYNTH)


@pytest.mark.parametrize(
    ("key", "rooms", "cause"),
    [
        ("PRIMARY KEY", [(1, 1), (2, 3)], "refer by 'beside' to a row that 'rooms' lacks"),
        ("PRIMARY KEY", [(1, 1), (None, 1)], "have no 'id'"),
        ("", [(1, 1), (1, None)], "share a value of 'id'"),
    ],
)
def test_a_public_table_that_breaks_its_own_keys_is_refused(refused, key, rooms, cause):
    tables = f"CREATE TABLE rooms (id INT {key}, beside INT REFERENCES rooms (id))"
    store(PEOPLE + VISITS + tables, rooms=rooms)
    assert cause in refused(f"{SYNTH} --public rooms")


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (PEOPLE, "nothing to link"),
        (f"{PEOPLE} {VISITS} CREATE TABLE towns (name TEXT)", "'towns' belongs to no row"),
        (
            f"""{PEOPLE} CREATE TABLE shifts (day DATE PRIMARY KEY, person INT REFERENCES people);
            CREATE TABLE calls (day DATE REFERENCES shifts (day))""",
            "which synthetic rows could repeat",
        ),
    ],
)
def test_tables_that_cannot_be_linked_are_refused(refused, tables, cause):
    store(tables)
    assert cause in refused(SYNTH)
