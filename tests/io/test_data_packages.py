"""One resource of a Frictionless Data Package, and the package's catalogue."""

import json
from pathlib import Path

import pytest
import xlsxwriter

import tabtrust
from tabtrust.errors import InputError
from tabtrust.io.catalogue import ForeignKey
from tabtrust.io.reading import open_table

SCHEMA = {
    "fields": [
        {"name": "age", "type": "integer", "constraints": {"required": True}},
        {"name": "town", "type": "string", "constraints": {"enum": ["Köln", "Lyon", "York", "Ur"]}},
        {"name": "zip", "type": "string"},
        {"name": "income"},
    ],
    "foreignKeys": [{"fields": "town", "reference": {"resource": "towns", "fields": "name"}}],
}


def package(*resources):
    Path("datapackage.json").write_text(json.dumps({"resources": resources}))


@pytest.fixture
def towns(people):
    Path("towns.csv").write_text("Köln;007\nLyon;-99\n", encoding="cp1252")
    fields = [{"name": "name"}, {"name": "code"}]
    Path("towns.json").write_text(
        json.dumps({"fields": fields, "primaryKey": "name", "missingValues": ["", "-99"]})
    )
    dialect = {"header": False, "delimiter": ";"}
    towns = {"path": "towns.csv", "schema": "towns.json", "encoding": "cp1252", "dialect": dialect}
    package({"name": "people", "path": "people.csv", "schema": SCHEMA}, {"name": "towns", **towns})


def test_a_resource_is_read_as_the_package_describes_it(towns):
    frame = open_table("datapackage.json#towns").read().frame
    assert frame.to_dict(as_series=False) == {"name": ["Köln", "Lyon"], "code": ["007", None]}
    assert tabtrust.schema("datapackage.json#people").fields == tabtrust.schema("people.csv").fields


def test_several_resources_are_listed(towns, refused):
    assert "'people' and 'towns'. Name one" in refused("schema datapackage.json -o a.json")


def test_the_resources_schema_is_used(towns, cli):
    assert cli("synth datapackage.json#people --epsilon 1 -o a.csv").code == 0
    assert "Ur" in Path("a.csv.receipt.txt").read_text()


@pytest.mark.parametrize("name", ["people.csv", "towns.csv", "towns.json", "datapackage.json"])
def test_no_file_of_the_package_is_overwritten(towns, refused, name):
    assert "is an input" in refused(f"schema datapackage.json#people -o {name}")


def test_the_catalogue_has_each_resource(towns):
    tables = tabtrust.catalogue("datapackage.json").tables
    assert tables["towns"].primary_key == ("name",)
    assert tables["people"].foreign_keys == (ForeignKey(("town",), "towns", ("name",), True),)
    age, town, *_ = tables["people"].columns
    assert (age.type, age.required, town.values[-1]) == ("integer", True, "Ur")


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"path": "../people.csv"}, "outside the package"),
        ({"path": "/people.csv"}, "outside the package"),
        ({"path": "https://example.invalid/people.csv"}, "outside the package"),
        ({"path": ["people.csv", "more.csv"]}, "not one file"),
        ({"path": "datapackage.json"}, "another package"),
        ({"data": [[1]]}, "not one file"),
        ({"path": "people.csv", "dialect": {"quoteChar": "'"}}, "quoteChar"),
        ({"path": "people.csv", "schema": {"fields": [1]}}, "wrong form"),
        ({"path": "people.csv", "dialect": {"csv": {"quoteChar": "'"}}}, "quoteChar"),
        ({"path": "people.csv", "dialect": {"headerRows": [1, 3]}}, "a gap"),
    ],
)
def test_what_cannot_be_followed_is_refused(people, entry, reason):
    package({"name": "people", **entry})
    with pytest.raises(InputError, match=reason):
        open_table("datapackage.json")


def test_two_resources_of_one_name_are_refused(people):
    package(*[{"name": "people", "path": "people.csv"}] * 2)
    with pytest.raises(InputError, match="two resources named 'people'"):
        open_table("datapackage.json")


def test_a_sheet_is_found_as_the_frictionless_library_names_it(folder):
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name in "first", "second":
            book.add_worksheet(name).write_column(0, 0, [name, 1, 2])
    package({"name": "t", "path": "book.xlsx", "dialect": {"excel": {"sheet": "second"}}})
    assert open_table("datapackage.json").names == ("second",)


def test_declared_names_confirm_a_header_that_looks_like_data(folder):
    Path("t.csv").write_text("2023,2024\n1,2\n3,4\n")
    package({"name": "t", "path": "t.csv"})
    with pytest.raises(InputError, match="header"):
        open_table("datapackage.json")
    fields = [{"name": "2023"}, {"name": "2024"}]
    package({"name": "t", "path": "t.csv", "schema": {"fields": fields}})
    assert open_table(".").read().frame.shape == (2, 2)
