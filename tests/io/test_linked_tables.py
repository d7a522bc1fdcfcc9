"""Whole databases and Data Packages, read and written with their keys and constraints."""

import datetime
import json
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from databases import KINDS, scratch
from whole_databases import constraints, copy, frame_of, given, refusal, texts

import tabtrust
from tabtrust.files import write_together
from tabtrust.io.catalogue import Catalogue
from tabtrust.io.linked import (
    check_tables_output,
    database_output,
    open_tables,
    tables_writers,
)

CLINIC = """
    CREATE TABLE wards (site SMALLINT, code VARCHAR(2), name TEXT NOT NULL UNIQUE,
        PRIMARY KEY (site, code));
    CREATE TABLE patients (
        id SMALLINT PRIMARY KEY CHECK (id > 0),
        site SMALLINT,
        ward VARCHAR(2),
        blood VARCHAR(20) NOT NULL CHECK (blood IN ('A', 'it''s \\ 100%s')),
        age INT CHECK (age BETWEEN 0 AND 120),
        state VARCHAR(2) NOT NULL,
        ill BOOLEAN,
        FOREIGN KEY (site, ward) REFERENCES wards (site, code));
    CREATE TABLE stays (
        patient SMALLINT NOT NULL REFERENCES patients (id),
        admitted DATE NOT NULL CHECK (admitted >= '2020-01-01'),
        discharged DATE,
        cost NUMERIC(9, 2) CHECK (cost > 0),
        seen TIMESTAMP,
        PRIMARY KEY (patient, admitted),
        CHECK (discharged IS NULL OR discharged >= admitted),
        CHECK (cost * 2 < 5000));
    INSERT INTO wards VALUES (1, 'a', 'East'), (1, '07', 'West');
    INSERT INTO patients VALUES (1, 1, '07', 'A', 0, 'NY', true),
        (2, NULL, NULL, 'it''s \\ 100%s', NULL, 'OH', NULL);
    INSERT INTO stays VALUES (1, '2020-01-01', '2020-01-03', 10.25, '2020-01-01 10:30:00'),
        (1, '2021-05-06', NULL, NULL, NULL)"""
ORDER = ("wards", "patients", "stays")
OUTPUTS = [*KINDS, "package"]


@pytest.fixture(params=KINDS)
def clinic(request, folder):
    with scratch(request.param, "clinic") as made:
        made.run(CLINIC)
        yield made


@pytest.fixture
def source(folder):
    with scratch("sqlite", "clinic") as made:
        made.run(CLINIC)
        yield made


@pytest.fixture(params=KINDS)
def database(request, folder):
    with scratch(request.param, "out") as made:
        yield made


@pytest.fixture(params=OUTPUTS)
def out(request, folder):
    if request.param == "package":
        yield "out"
        return
    with scratch(request.param, "out") as made:
        yield made.place


def test_a_copy_has_the_same_cells_keys_and_constraints(clinic, out):
    copy(clinic.place, out)
    assert texts(out) == texts(clinic.place)
    assert constraints(out) == constraints(clinic.place)


def test_a_copy_within_one_dialect_has_the_same_types(clinic):
    def types(place):
        tables = tabtrust.catalogue(place).tables
        return [each.declared for name in ORDER for each in tables[name].columns]

    with scratch(clinic.kind, "out") as out:
        copy(clinic.place, out.place)
        assert types(out.place) == types(clinic.place)


def test_checks_become_bounds_and_rules_or_are_listed_as_unread(clinic):
    opened = open_tables(clinic.place)
    patients, stays = (opened.source(name).schema(None) for name in ORDER[1:])
    age, admitted, cost = patients["fields"][4], stays["fields"][1], stays["fields"][3]
    assert (age["type"], age["constraints"]) == ("integer", {"minimum": 0, "maximum": 120})
    assert admitted["constraints"] == {"minimum": "2020-01-01", "required": True}
    assert cost["constraints"] == {"exclusiveMinimum": 0}
    assert stays["rules"] == [{"order": ["admitted", "discharged"]}]
    (unread,) = opened.catalogue.tables["stays"].unread_checks
    assert "5000" in unread


def test_types_widen_for_fresh_keys_and_rare_text(clinic, out):
    keys = [-1000000001, -1000000002]
    patients = frame_of(clinic.place, "patients").with_columns(
        id=pl.Series(keys), state=pl.Series(["(other)", None]), ward=pl.Series(["a", None])
    )
    stays = frame_of(clinic.place, "stays").with_columns(patient=pl.lit(str(keys[0])))
    changed = {"patients": given(patients.head(1), patients.tail(1)), "stays": given(stays)}
    copy(clinic.place, out, changed=changed)
    assert texts(out)["patients"]["state"] in (["(other)", None], [None, "(other)"])
    parent, child = frame_of(out, "patients")["id"], frame_of(out, "stays")["patient"]
    assert (sorted(parent, reverse=True), child.to_list()) == (keys, keys[:1] * 2)
    assert parent.dtype == child.dtype


def test_a_key_that_only_a_later_batch_needs_as_text_is_text_in_both_tables(source, out):
    patients = frame_of(source.place, "patients")
    late = patients.tail(1).with_columns(id=pl.lit("synthetic-2"))
    copy(source.place, out, changed={"patients": given(patients.head(1), late)})
    assert frame_of(out, "patients")["id"].to_list() == ["1", "synthetic-2"]
    assert frame_of(out, "stays")["patient"].to_list() == ["1", "1"]


def test_numbers_in_a_text_column_are_written_as_text(source, out):
    patients = frame_of(source.place, "patients").with_columns(state=pl.Series([12.0, 7.5]))
    copy(source.place, out, changed={"patients": given(patients)})
    assert frame_of(out, "patients")["state"].to_list() == ["12", "7.5"]


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"cost": pl.lit(0.0)}, "the bounds of 'cost'"),
        ({"discharged": pl.lit(datetime.date(1999, 1, 1))}, "the order of 'admitted' and"),
    ],
)
def test_a_broken_constraint_is_refused_unless_it_may_be_loosened(source, out, change, what):
    changed = {"stays": given(frame_of(source.place, "stays").with_columns(**change))}
    assert f"'stays' break {what}" in refusal(copy, source.place, out, changed=changed)
    notes = []
    copy(source.place, out, changed=changed, loosened=notes.append)
    (note,) = notes
    assert what in note
    assert constraints(out)["patients"] == constraints(source.place)["patients"]
    assert constraints(out)["stays"] != constraints(source.place)["stays"]


def test_a_withheld_column_may_be_empty(source, out):
    wards = frame_of(source.place, "wards").with_columns(name=pl.lit(None))
    copy(source.place, out, changed={"wards": given(wards)})
    assert texts(out)["wards"]["name"] == [None, None]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"patient": pl.lit(31999)}, "refer to a row that is not there"),
        ({"admitted": pl.lit(datetime.date(2020, 1, 2))}, "repeat a key"),
        ({"patient": pl.lit(None)}, "which is in its primary key"),
    ],
)
def test_a_broken_key_leaves_the_old_tables(source, database, change, reason):
    copy(source.place, database.place)
    changed = {"stays": given(frame_of(source.place, "stays").with_columns(**change))}
    message = refusal(copy, source.place, database.place, may_replace=True, changed=changed)
    assert reason in message
    assert "'stays'" in message
    assert "31999" not in message
    assert texts(database.place) == texts(source.place)


@pytest.mark.parametrize("exists", [False, True])
def test_a_failure_half_way_changes_nothing(source, out, folder, exists):
    def failing(as_text):
        yield frame_of(source.place, "stays")
        raise KeyboardInterrupt

    if exists:
        copy(source.place, out)
    before, files = texts(source.place), {*folder.rglob("*")}
    source.run("UPDATE patients SET age = 50")
    with pytest.raises(KeyboardInterrupt):
        copy(source.place, out, may_replace=True, changed={"stays": failing})
    assert {*folder.rglob("*")} == files
    assert not exists or texts(out) == before


def test_tables_are_replaced_only_when_asked(source, out):
    copy(source.place, out)
    source.run("UPDATE patients SET age = 50")
    assert "exists already. Give --replace" in refusal(copy, source.place, out)
    copy(source.place, out, may_replace=True)
    assert texts(out) == texts(source.place)


def test_other_tables_stay_and_keep_their_parents(source, database):
    database.run("CREATE TABLE kept (a INT); INSERT INTO kept VALUES (1)")
    for _ in range(2):
        copy(source.place, database.place, may_replace=True)
    assert database.rows("SELECT * FROM kept") == [(1,)]
    message = refusal(copy, source.place, database.place, ORDER[:2], may_replace=True)
    assert "'stays' refers to it" in message


def test_a_source_is_never_written(clinic):
    place = clinic.place
    alias = f"./{place}" if clinic.kind != "postgresql" else place.replace("127.0.0.1", "127.1")
    assert "is an input" in refusal(copy, place, alias, may_replace=True)


def test_awkward_names_stay_names_and_inside_the_folder(folder, out):
    parent, child = "../a \"b\"; DROP TABLE c; -- 'd' 100%s", "/tmp/select #1"
    key, other = "^a.*$", 'x") --'
    frames = {parent: pl.DataFrame({key: [1, 2]}), child: pl.DataFrame({other: [2, None]})}
    link = {"fields": [other], "reference": {"resource": parent, "fields": [key]}}
    schema = {"resources": [{"name": child, "schema": {"foreignKeys": [link]}}]}
    copy(frames, out, [*frames], schema=schema)
    assert texts(out) == texts(frames)
    assert open_tables(out).catalogue.tables[child].foreign_keys[0].table == parent
    assert all(each.name.startswith("out") for each in folder.iterdir())


def test_names_that_a_database_takes_for_the_same_are_refused_beforehand(folder):
    one = pl.DataFrame({"a": [1]})
    for frames in {"t": one, "T": one}, {"t": one.with_columns(A=1)}:
        arguments = database_output("out.duckdb"), open_tables(frames).catalogue, {}, ()
        assert "for the same" in refusal(check_tables_output, *arguments)
    copy({"t": one, "T": one}, "out", "tT")
    assert open_tables("out").formats == {"t": "t.parquet", "T": "T_2.parquet"}


def test_tables_that_refer_to_themselves_and_each_other_load_and_are_replaced(source, database):
    source.run(
        "CREATE TABLE a (id INT PRIMARY KEY, up INT REFERENCES a, best INT REFERENCES b); "
        "CREATE TABLE b (id INT PRIMARY KEY, a INT REFERENCES a); "
        "INSERT INTO a VALUES (1, 2, 5), (2, NULL, NULL); INSERT INTO b VALUES (5, 1)"
    )
    notes = []
    for _ in range(2):
        copy(source.place, database.place, "ab", may_replace=True, loosened=notes.append)
    assert texts(database.place)["a"] == texts(source.place)["a"]
    kept = tabtrust.catalogue(database.place).tables["a"].foreign_keys
    assert (len(kept), len(notes)) == ((0, 4) if database.kind == "duckdb" else (2, 0))


def test_empty_tables_keep_their_constraints(source, out):
    source.run("DELETE FROM stays; DELETE FROM patients")
    copy(source.place, out)
    assert constraints(out) == constraints(source.place)


@pytest.mark.parametrize("where", ["out.sqlite", "out.duckdb", "out"])
def test_real_rows_are_for_their_owner_alone(source, where):
    copy(source.place, where, confidential=True)
    files = [each for each in (Path(where), *Path(where).rglob("*")) if each.is_file()]
    assert {each.stat().st_mode & 0o777 for each in files} == {0o600}


def test_a_catalogue_comes_back_from_json(clinic):
    copy(clinic.place, "out")
    for data in clinic.place, "out":
        catalogue = open_tables(data).catalogue
        back = Catalogue.from_json(json.loads(json.dumps(catalogue.to_json())))
        assert (back, [*back.tables]) == (catalogue, [*catalogue.tables])


@pytest.mark.parametrize(
    "change",
    [
        {"name": 1},
        {"columns": "id"},
        {"primary_key": ["absent"]},
        {"primary_key": "id"},
        {"rules": [1]},
        {"delimiter": "ab"},
        {"other": 1},
        {"foreign_keys": [{"columns": ["id"], "table": "wards", "targets": []}]},
    ],
)
def test_anything_else_is_not_a_catalogue(source, change):
    document = tabtrust.catalogue(source.place).to_json()
    document["tables"][0] |= change
    with pytest.raises(ValueError, match="not a catalogue"):
        Catalogue.from_json(document)


def test_a_declared_type_is_never_copied_into_sql(folder, database):
    frame = pl.DataFrame({"a": [1]})
    table = open_tables({"t": frame}).catalogue.tables["t"]
    column = replace(table.columns[0], declared="INT, b INT")
    catalogue = Catalogue({"t": replace(table, columns=(column,))})
    write_together(
        tables_writers(database_output(database.place), catalogue, {"t": given(frame)}, {})
    )
    assert texts(database.place) == {"t": {"a": ["1"]}}


def test_real_rows_go_into_a_package_under_a_schema_that_they_do_not_change(source):
    copy(source.place, "before", confidential=True)
    source.run("INSERT INTO patients VALUES (3, NULL, NULL, 'A', 7, '', 'perhaps')")
    copy(source.place, "after", confidential=True)
    assert Path("before/datapackage.json").read_text() == Path("after/datapackage.json").read_text()
    assert texts("after") == texts(source.place)
    assert constraints("after")["stays"] == constraints(source.place)["stays"]


@pytest.mark.usefixtures("seeded_noise")
def test_a_synthetic_table_keeps_the_constraints_of_its_source(clinic, out):
    rows = (
        f"({at}, {at - 1}, {at % 70}, '2020-01-{10 + at % 9}', '2020-01-{10 + at % 9 + at % 5}')"
        for at in range(1, 2000)
    )
    clinic.run(
        "CREATE TABLE t (id SMALLINT PRIMARY KEY, prior INT, age INT NOT NULL CHECK (age >= 0), "
        "since DATE NOT NULL, until DATE, CHECK (since <= until), CHECK (prior <= id)); "
        f"INSERT INTO t VALUES {', '.join(rows)}"
    )
    release = tabtrust.synth(clinic / "t", epsilon=3)
    copy(clinic.place, out, "t", changed={"t": release.batches})
    columns, key, *_, rules = constraints(out)["t"]
    assert (columns, key) == constraints(clinic.place)["t"][:2]
    assert {"order": ["since", "until"]} in rules
