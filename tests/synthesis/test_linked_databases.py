"""`synth` from a database into a database, with every constraint on."""

import json
import sqlite3
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import pytest
from databases import KINDS, Scratch, scratch
from linked_practice import NAMES, SETTINGS, WARDS, fill, practice
from whole_databases import constraints, copy, texts

import tabtrust

pytestmark = pytest.mark.usefixtures("small_simulations", "seeded_noise", "folder")
SYNTH = f"synth {SETTINGS}"


@pytest.fixture(params=KINDS)
def clinic(request):
    with scratch(request.param, "clinic") as made:
        yield fill(made)


@pytest.fixture
def out(clinic):
    with scratch(clinic.kind, "out") as made:
        yield made


def assert_like_the_practice(place):
    """Databases enforce their keys as they load. This holds a package to them too."""
    tables = {
        name: [*zip(*columns.values(), strict=True)] for name, columns in texts(place).items()
    }
    assert tables["wards"] == [tuple(map(str, row)) for row in WARDS]
    for name, real in practice().items():
        assert len(tables[name]) == pytest.approx(len(real), rel=0.3)
    ids, stays = {row[0] for row in tables["patients"]}, {row[:2] for row in tables["stays"]}
    assert len(ids) == len(tables["patients"]) and all(int(each) < 0 for each in ids)
    assert len(stays) == len(tables["stays"])
    assert {row[0] for row in stays} < ids and {row[0] for row in tables["cards"]} < ids
    assert {row[:2] for row in tables["doses"]} < stays
    wards = {row[2:4] for row in tables["stays"]}
    assert wards == {(None, None), *(row[:2] for row in tables["wards"])}
    assert {row[3] for row in tables["doses"]} == {"aspirin", "it's new"}


def test_a_round_trip_keeps_every_constraint_and_leaves_the_source_alone(clinic, out, cli):
    before = texts(clinic.place)
    assert cli(SYNTH, clinic.place, "-o", out.place).code == 0
    assert texts(clinic.place) == before
    assert constraints(out.place) == constraints(clinic.place)
    assert_like_the_practice(out.place)
    for breach in (
        "INSERT INTO cards VALUES (5, true)",
        "INSERT INTO doses SELECT * FROM doses",
        "INSERT INTO patients VALUES (5, 'synthetic-1', 'f', 30)",
        "INSERT INTO patients VALUES (5, NULL, 'f', 30)",
        "INSERT INTO patients VALUES (5, 'a', 'x', 30)",
    ):
        with pytest.raises(Exception, match=r"(?i)constraint"):
            out.run("PRAGMA foreign_keys = ON;" * (out.kind == "sqlite") + breach)


@pytest.mark.parametrize(
    ("kind", "output"),
    [("postgresql", "out.sqlite"), ("sqlite", "out.duckdb"), ("duckdb", "out")],
)
def test_the_output_may_be_of_another_kind(kind, output, cli):
    with scratch(kind, "clinic") as clinic:
        assert cli(SYNTH, fill(clinic).place, "-o", output).code == 0
        assert constraints(output) == constraints(clinic.place)
    assert_like_the_practice(output)


def test_a_package_comes_out_in_its_own_formats_or_into_a_server(cli):
    source = fill(Scratch("sqlite", "clinic.sqlite")).place
    copy(source, "in")
    descriptor = json.loads(Path("in/datapackage.json").read_text())
    for each in descriptor["resources"][::2]:
        each |= {"path": f"{each['name']}.csv", "format": "csv"}
        old = Path(f"in/{each['name']}.parquet")
        pl.read_parquet(old).write_csv(old.with_suffix(".csv"))
        old.unlink()
    Path("in/datapackage.json").write_text(json.dumps(descriptor))
    before = {path: path.read_bytes() for path in Path("in").iterdir()}
    assert cli(f"{SYNTH} in/datapackage.json -o out --model m").code == 0
    assert {path: path.read_bytes() for path in Path("in").iterdir()} == before
    assert {path.name for path in Path("out").iterdir()} == {path.name for path in before}
    assert constraints("out") == constraints(source)
    assert_like_the_practice("out")
    with scratch("postgresql", "out") as server:
        assert cli("sample m --seed 1 -o", server.place).code == 0
        assert_like_the_practice(server.place)


def test_tables_are_replaced_only_when_asked_and_a_refusal_spends_nothing(
    clinic, out, cli, refused
):
    out.run(
        "CREATE TABLE doses (old INT); INSERT INTO doses VALUES (7); CREATE TABLE notes (n INT)"
    )
    line = f"{SYNTH} --ledger book {clinic.place} -o"
    for more in ((), ("--dry-run",)):
        assert "Give --replace" in refused(line, out.place, *more)
    assert "is an input" in refused(line, clinic.place, "--replace")
    assert out.rows("SELECT * FROM doses") == [(7,)]
    assert cli(line, out.place, "--replace").code == 0
    assert tabtrust.catalogue(out.place).tables.keys() == {*NAMES, "notes"}
    assert len(out.rows("SELECT drug FROM doses")) > 100


def test_awkward_names_stay_names(clinic, out, cli):
    person, visits = '"a ""b""; --"', '"v.é %s"'
    tables = f"""
        CREATE TABLE {person} ("^i.*$" INT PRIMARY KEY, "number of v.é %s" INT, "*" TEXT);
        CREATE TABLE {visits} ("a,b" INT REFERENCES {person} ("^i.*$"), "select" DATE,
            "gap in select" INT, "^x$" INT)"""
    rows = {
        person: [(at, 7, "z") for at in range(200)],
        visits: [(at % 200, f"2020-01-{13 + at % 7}", 8, at % 2) for at in range(400)],
    }
    fill(clinic, tables, rows)
    names = "--person", 'a "b"; --', "--order", "v.é %s.select", "--ignore", ",".join(NAMES)
    assert cli("synth --epsilon 20", clinic.place, "-o", out.place, *names).code == 0
    joined = f"""SELECT DISTINCT "number of v.é %s", "*", "gap in select", "^x$"
        FROM {person} JOIN {visits} ON "a,b" = "^i.*$" ORDER BY 4"""
    assert out.rows(joined) == [(7, "z", 8, 0), (7, "z", 8, 1)]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_keys_that_are_uuids_stay_uuids(kind, cli):
    tables = """CREATE TABLE people (id UUID PRIMARY KEY);
        CREATE TABLE visits (id UUID PRIMARY KEY, person UUID REFERENCES people (id), fee INT)"""
    ids = [f"abcdef00-0000-4000-9000-{at:012}" for at in range(100)]
    rows = {
        "people": [(id,) for id in ids],
        "visits": [(id, id, len(id[-2:].strip("0"))) for id in ids],
    }
    with scratch(kind, "clinic") as clinic, scratch(kind, "out") as out:
        fill(clinic, tables, rows)
        assert cli("synth --epsilon 20 --person people", clinic.place, "-o", out.place).code == 0
        made = out.rows("SELECT id, person FROM visits")
    assert {type(cell).__name__ for row in made for cell in row} == {"UUID"}


def test_tables_outside_the_default_schema_go_into_the_outputs_own(cli):
    tables = """CREATE SCHEMA care; CREATE TABLE people (id INT PRIMARY KEY);
        CREATE TABLE care.visits (person INT REFERENCES people (id), day DATE)"""
    visits = [(at % 100, f"2020-01-{1 + at % 28:02}") for at in range(200)]
    with scratch("postgresql", "clinic") as clinic, scratch("postgresql", "out") as out:
        fill(clinic, tables, {"people": [(at,) for at in range(100)], "care.visits": visits})
        out.run("CREATE SCHEMA care")
        line = f"synth {clinic.place} --epsilon 20 --person people --order care.visits.day"
        assert cli(line, "-o", out.place).code == 0
        assert constraints(out.place) == constraints(clinic.place)
        assert len(out.rows("SELECT day FROM care.visits")) == pytest.approx(200, rel=0.2)


def test_a_column_that_cannot_be_read_can_be_ignored(cli, refused):
    clinic = fill(Scratch("sqlite", "clinic.sqlite"))
    clinic.run("ALTER TABLE patients ADD scan BLOB; UPDATE patients SET scan = x'00ff'")
    assert "--ignore TABLE.COL" in refused(f"{SYNTH} clinic.sqlite -o out.sqlite")
    people = "--person patients --public wards --ignore patients.scan"
    for line in (
        f"split clinic.sqlite {people} --train train.sqlite --holdout holdout.sqlite",
        f"synth clinic.sqlite {people} --epsilon 20 -o out.sqlite",
    ):
        assert cli(line).code == 0
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        Scratch("sqlite", "out.sqlite").rows("SELECT scan FROM patients")


def test_a_password_is_in_nothing_that_is_shown_or_written(cli, folder):
    with scratch("postgresql", "clinic") as clinic, scratch("postgresql", "out") as out:
        line = f"{SYNTH} {fill(clinic).place} -o {out.place} --ledger book --report"
        runs = [
            cli(line, "dry.html", "--dry-run"),
            cli(line, "made.html", "--model", "m", "--json"),
            cli(line, "exists.html"),
            cli(line, "wrong.html", "--replace", "--ignore", "nothing"),
            cli(f"synth --epsilon 1 {clinic.place} -o {out.place}"),
            cli(f"sample m -o {out.place} --replace"),
        ]
    assert [each.code for each in runs] == [0, 0, 2, 2, 2, 0]
    with zipfile.ZipFile("m") as model:
        contents = [repr(runs).encode(), *map(model.read, model.namelist())]
    contents += [bytes(path) + path.read_bytes() for path in folder.iterdir()]
    assert not any(urlsplit(clinic.place).password.encode() in each for each in contents)
