"""Opening linked tables, writing them as a Data Package, and choosing the linked path."""

import datetime
import json
import sqlite3
from pathlib import Path

import polars as pl
import pytest
from whole_databases import copy, frame_of, given, refusal, texts

import tabtrust
from tabtrust.files import write_together
from tabtrust.io.catalogue import ForeignKey
from tabtrust.io.linked import (
    database_output,
    is_whole_database,
    names_a_table,
    open_tables,
    tables_writers,
)
from tabtrust.privacy.receipt import receipt_path

LINK = {"fields": ["owner"], "reference": {"resource": "people", "fields": ["id"]}}
PEOPLE = {
    "fields": [
        {"name": "id", "type": "integer", "constraints": {"minimum": 0}},
        {"name": "born", "type": "date", "format": "%d/%m/%Y", "title": "Date of birth"},
        {"name": "pay", "type": "number", "decimalChar": ",", "constraints": {"maximum": 99}},
        {"name": "ill", "type": "boolean", "trueValues": ["ja"], "falseValues": ["nein"]},
        {"name": "state", "type": "string", "constraints": {"maxLength": 2, "minLength": 1}},
    ],
    "primaryKey": ["id"],
    "missingValues": ["", "-99"],
    "rules": [{"forbid": {"pay": {"maximum": 1}, "ill": True}}],
}
FRAMES = {"people": pl.DataFrame({"id": [1, 2]}), "pets": pl.DataFrame({"owner": [1, 1]})}


@pytest.fixture
def package(folder):
    Path("in/data").mkdir(parents=True)
    Path("in/data/people.csv").write_text(
        "id;born;pay;ill;state;note\n1;01/02/1990;1,5;ja;NY;=x\n2;31/12/1980;-99;nein;OH;y\n"
    )
    pl.DataFrame({"owner": [1, 1], "legs": [4, 2]}).write_parquet("in/animals.parquet")
    resources = [
        {"name": "pets", "path": "animals.parquet", "schema": {"foreignKeys": [LINK]}},
        {"name": "people", "path": "data/people.csv", "schema": PEOPLE},
        {"name": "about", "path": "README.md"},
    ]
    Path("in/datapackage.json").write_text(json.dumps({"resources": resources}))
    return "in/datapackage.json"


def schemas(folder):
    resources = json.loads(Path(folder, "datapackage.json").read_text())["resources"]
    return {each["name"]: each["schema"] for each in resources}


def test_what_is_a_whole_database(package):
    whole = [package, "in", "a.db", "postgresql:///a", FRAMES, tabtrust.OnSpark("in", "local")]
    others = ["a.db#t", f"{package}#pets", "in/data", "a.csv", {"a": [1]}, {}, FRAMES["pets"]]
    assert [*map(is_whole_database, whole + others)] == [True] * 6 + [False] * 7
    assert "does not read SQLite" in refusal(tabtrust.OnSpark, "a.db", "local")


def test_an_only_table_is_read_as_a_file_unless_it_is_the_person(folder):
    connection = sqlite3.connect("a.db")
    connection.execute("CREATE TABLE visits (patient INT)")
    people = None, "patient", "visits"
    assert [names_a_table("a.db", each) for each in people] == [False, False, True]
    connection.execute("CREATE TABLE patients (id INT)")
    assert [names_a_table("a.db", each) for each in people] == [False, True, True]
    assert not names_a_table("a.db#visits", "patient")
    assert "--person" in refusal(names_a_table, FRAMES, None)


def test_a_package_gives_all_that_it_declares_and_the_rest_of_its_headers(package):
    opened = open_tables("in")
    assert opened.formats == {"pets": "animals.parquet", "people": "data/people.csv"}
    assert opened.catalogue.tables["pets"].names == ("owner", "legs")
    schema = opened.source("people").schema(None)
    assert schema["fields"][1:5] == PEOPLE["fields"][1:]
    assert (schema["rules"], schema["missingValues"]) == (PEOPLE["rules"], ["", "-99"])
    assert opened.catalogue.tables["people"].without(["ill"]).rules == ()


def test_a_table_that_cannot_be_opened_fails_only_when_it_is_wanted(package):
    Path("in/data/people.csv").unlink()
    opened = open_tables(package)
    assert opened.source("pets").names == ("owner", "legs")
    assert "does not exist" in refusal(opened.source, "people")


def test_a_schema_gives_keys_and_replaces_fields(folder):
    sqlite3.connect("a.db").executescript(
        "CREATE TABLE people (id INT, sex VARCHAR(1) NOT NULL CHECK (sex IN ('f', 'rare'))); "
        "CREATE TABLE pets (owner INT NOT NULL)"
    )
    people = {"primaryKey": "id", "fields": [{"name": "sex"}]}
    resources = [
        {"name": "people", "schema": people},
        {"name": "pets", "schema": {"foreignKeys": [LINK]}},
    ]
    Path("keys.json").write_text(json.dumps({"resources": resources}))
    people, pets = open_tables("a.db", schema="keys.json").catalogue.tables.values()
    assert pets.foreign_keys == (ForeignKey(("owner",), "people", ("id",), False),)
    assert [(each.declared, each.required, each.values) for each in people.columns] == [
        ("INT", True, ()),
        ("VARCHAR(1)", True, ()),
    ]


@pytest.mark.parametrize(
    ("name", "schema", "reason"),
    [
        ("pet", {}, "Did you mean 'pets'?"),
        ("pets", {"fields": [{"name": "owners"}]}, "Did you mean 'owner'?"),
        ("pets", {"primaryKey": "id"}, "which 'pets' lacks"),
        ("pets", {"primaryKey": [1]}, "where names belong"),
        ("pets", {"foreignKeys": [{**LINK, "fields": []}]}, "not as many columns"),
        ("pets", {"foreignKeys": [{**LINK, "reference": {"resource": "peple"}}]}, "'people'?"),
        ("pets", {"fields": [{"name": "owner", "type": ["a"]}]}, "wrong type"),
        ("pets", {"fields": [{"name": "owner", "example": datetime.date.min}]}, "JSON"),
    ],
)
def test_a_wrong_schema_is_explained(name, schema, reason):
    document = {"resources": [{"name": name, "schema": schema}]}
    assert reason in refusal(open_tables, FRAMES, schema=document)


@pytest.mark.parametrize("confidential", [False, True])
def test_each_table_has_the_name_format_and_spelling_that_it_came_in(package, confidential):
    copy(package, "out", confidential=confidential)
    assert open_tables("out").formats == open_tables(package).formats
    assert "1;01/02/1990;1,5;ja;NY;'=x" in Path("out/data/people.csv").read_text()
    assert texts("out") == texts(package)
    assert schemas("out")["people"]["fields"][1:5] == PEOPLE["fields"][1:]
    assert schemas("out")["pets"]["foreignKeys"] == [LINK]


def test_a_descriptor_drops_the_limits_that_fresh_keys_and_rare_text_break(package):
    people = frame_of(package, "people").with_columns(
        id=pl.Series(["-1000000001", "-1000000002"]), state=pl.lit("(other)")
    )
    pets = frame_of(package, "pets").with_columns(owner=pl.lit(-1000000001))
    copy(package, "out", changed={"people": given(people), "pets": given(pets)})
    key, *_, state, _ = schemas("out")["people"]["fields"]
    assert (key["constraints"], state["constraints"]) == ({"required": True}, {"minLength": 1})
    assert key["type"] == schemas("out")["pets"]["fields"][0]["type"] == "integer"


def test_text_goes_into_a_database_as_its_package_spells_it(package):
    copy(package, "out.duckdb")
    assert frame_of("out.duckdb", "people").rows() == [
        (1, datetime.date(1990, 2, 1), 1.5, True, "NY", "=x"),
        (2, datetime.date(1980, 12, 31), None, False, "OH", "y"),
    ]


@pytest.mark.parametrize(
    "path", ["../a.csv", "/a.csv", "C:\\a.csv", "a.xpt", "a.db", "datapackage.json", "a\0.csv", ""]
)
def test_a_path_that_cannot_be_written_in_the_folder_gives_way_to_parquet(folder, path):
    catalogue = open_tables({"pets": FRAMES["pets"]}).catalogue
    frames = {"pets": given(FRAMES["pets"])}
    write_together(tables_writers(database_output("out"), catalogue, frames, {"pets": path}))
    assert {each.name for each in folder.rglob("*")} == {"out", "pets.parquet", "datapackage.json"}


def test_a_link_may_not_lead_out_of_the_folder(package):
    for name in "out", "elsewhere":
        Path(name).mkdir()
    Path("out/data").symlink_to("../elsewhere")
    assert "leads out of" in refusal(copy, package, "out", may_replace=True)


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        ("in", "is an input"),
        ("out.csv", "is one table"),
        ("out.db#t", "is one table"),
        ("absent/out", "Create it first"),
        ("notes", "is a file"),
    ],
)
def test_a_wrong_output_is_explained(package, where, reason):
    Path("notes").touch()
    assert reason in refusal(copy, package, where, may_replace=True)


@pytest.mark.parametrize(
    ("output", "receipt"),
    [
        ("a/out.sqlite", "a/out.sqlite.receipt.txt"),
        ("a/out/", "a/out.receipt.txt"),
        ("a/out/datapackage.json", "a/out.receipt.txt"),
        (".", "datapackage.json.receipt.txt"),
        ("postgresql://ann:secret@127.0.0.1/clinic", "clinic.receipt.txt"),
    ],
)
def test_the_receipt_goes_beside_the_output(output, receipt):
    assert receipt_path(database_output(output)) == Path(receipt)


def test_a_command_refuses_the_output_before_it_spends(package, refused):
    copy(package, "old")
    line = f"synth {package} --person people --epsilon 1 --ledger book -o"
    assert "exists already. Give --replace" in refused(f"{line} old")
    assert "is one table" in refused(f"{line} out.csv")
    assert "is an input" in refused(f"{line} in --replace")
    assert not Path("book").exists()


def test_one_table_still_needs_a_tables_name_or_extension(people, cli, refused):
    assert cli("synth people.csv --epsilon 1 -o one.db#people --model m").code == 0
    for line in "synth one.db --epsilon 1", "synth one.db --person age --epsilon 1", "sample m":
        assert "as in out.db#results" in refused(f"{line} -o out.db")
        assert "out.xyz has an extension" in refused(f"{line} -o out.xyz")


@pytest.mark.spark
def test_spark_reads_the_files_of_a_package_on_its_executors(package):
    source = open_tables(tabtrust.OnSpark("in", "local[1]")).source("people")
    try:
        parts = source.parts(["pay"])
        assert type(parts).__name__ == "SparkParts"
        assert [*parts.map(lambda rows: rows.texts("pay").to_list())] == [["1,5", None]]
    finally:
        source.session.stop()
