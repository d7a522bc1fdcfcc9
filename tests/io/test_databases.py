"""Tables in SQLite, DuckDB and PostgreSQL: reading, writing, catalogues and passwords."""

import datetime
import json
import pickle
import socket
import subprocess
import sys
import traceback
import zipfile
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import pytest
from databases import KINDS, scratch

import tabtrust
from tabtrust.addresses import table_output
from tabtrust.errors import InputError
from tabtrust.files import write_together
from tabtrust.io import source
from tabtrust.io.catalogue import ForeignKey
from tabtrust.io.reading import digest_of_table, open_table
from tabtrust.io.writing import table_writer

AWKWARD = "a \"b\"; DROP TABLE kept; -- 'c' 100%s ?/#"
TYPED = pl.DataFrame(
    {
        "zip": ["007", "01234", None],
        "note": ['a "b",\nc', "\\.", "Köln"],
        "pay": pl.Series([Decimal("1.50"), Decimal("-1234567.89"), None], dtype=pl.Decimal(9, 2)),
        "share": [0.1, 1e-7, None],
        "big": [2**63 - 1, -(2**53) - 1, None],
        "hired": [True, False, None],
        "born": [datetime.date(1901, 1, 31), datetime.date(2024, 2, 29), None],
        "seen": [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, 1, 2, 3, 4), None],
        "sent": [datetime.datetime(2024, 6, 1, 8, 30, tzinfo=datetime.UTC), None, None],
        "opens": [datetime.time(9), datetime.time(9, 30, 1, 500_000), None],
    }
)


@pytest.fixture(params=KINDS)
def database(request, folder):
    with scratch(request.param, "clinic") as made:
        yield made


@pytest.fixture
def other(database):
    with scratch(database.kind, "out") as made:
        yield made


@pytest.fixture
def server(folder):
    with scratch("postgresql", "clinic") as made:
        yield made


@pytest.fixture
def sqlite(folder):
    with scratch("sqlite", "clinic") as made:
        yield made


@pytest.fixture
def staff(rng):
    age = rng.integers(18, 80, 600)
    return pl.DataFrame(
        {
            "id": range(600),
            "age": age,
            "sex": rng.choice(["f", "m"], 600),
            "hired": age + rng.normal(0, 10, 600) > 45,
        }
    )


def store(where, *frames, replace=False):
    address = table_output(where, replace)
    write_together({address: table_writer(address, lambda as_text: iter(frames))})


def texts(data, **how):
    rows = open_table(data, **how).read()
    return {name: rows.texts(name).to_list() for name in rows.names}


def refusal(call, *arguments, **named):
    with pytest.raises(InputError) as caught:
        call(*arguments, **named)
    return caught.value.message


# Reading


@pytest.mark.parametrize("peek", [False, True])
def test_cells_are_those_of_a_parquet_file(database, peek):
    sent = "2024-06-01T08:30:00Z" if database.kind == "sqlite" else "2024-06-01 10:30:00+02"
    database.run(
        f"""CREATE TABLE t (zip TEXT, note TEXT, pay NUMERIC(9, 2), share DOUBLE PRECISION,
            big BIGINT, hired BOOLEAN, born DATE, seen TIMESTAMP, sent TIMESTAMPTZ, opens TIME);
        INSERT INTO t VALUES
            ('007', 'a "b",\nc', 1.50, 0.1, 9223372036854775807, true, '1901-01-31', '2024-01-01',
                '{sent}', '09:00:00'),
            ('01234', '\\.', -1234567.89, 1e-7, -9007199254740993, false, '2024-02-29',
                '2024-01-01 01:02:03.000004', NULL, '09:30:01.500'),
            (NULL, 'Köln', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""
    )
    TYPED.write_parquet("t.parquet")
    for data in database.place, database / "SELECT * FROM t":
        assert texts(data, peek=peek) == texts("t.parquet")


def test_postgresqls_own_types_are_text_and_infinity_is_missing(server):
    server.run(
        "CREATE TABLE t AS SELECT 1.50 AS a, 100.0 AS b, ARRAY[1, 2] AS c, '1 day'::interval AS d, "
        "'infinity'::date AS e, 'NaN'::numeric(5, 2) AS f"
    )
    cells = [cell for (cell,) in texts(server.place).values()]
    assert cells == ["1.5", "100", "{1,2}", "1 day", None, None]


def test_a_user_with_few_rights_reads_and_is_told_the_rest(server, people, cli):
    user = urlsplit(server.place).path[1:]
    server.run(
        f"CREATE USER {user} PASSWORD 'p@ss#'; CREATE TABLE a AS SELECT 1 AS x; "
        f"CREATE TABLE b (x INT); GRANT SELECT ON a TO {user}; "
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC"
    )
    url = f"postgresql://{user}:p%40ss%23@{server.place.partition('@')[2]}"
    assert texts(f"{url}#a") == {"x": ["1"]}
    assert "Check your rights" in refusal(texts, f"{url}#b")
    assert "may not create" in cli(f"synth people.csv --epsilon 1 --ledger book -o {url}#c").err
    assert not Path("book").exists()
    server.run("CREATE VIEW v AS SELECT * FROM a")
    assert "A view depends" in refusal(store, server / "a", TYPED, replace=True)


def test_one_column_keeps_its_missing_rows_and_an_empty_table_its_names(database):
    database.run("CREATE TABLE t (a INT); INSERT INTO t VALUES (NULL), (1), (NULL)")
    assert texts(database / "t") == {"a": [None, "1", None]}
    assert texts(database / "SELECT a AS b FROM t WHERE a > 1;", peek=True) == {"b": []}


def test_rows_come_in_batches_of_the_same_types(database, monkeypatch):
    store(database / "t", pl.DataFrame({"a": [None] * 250 + [*range(250)]}))
    monkeypatch.setattr(source, "BATCH_CELLS", 100)
    batches = [*open_table(database / "t", peek=True).batches()]
    assert max(map(len, batches)) <= 100
    assert {rows.frame["a"].dtype for rows in batches} == {pl.Int64}
    assert pl.concat(rows.frame for rows in batches)["a"].drop_nulls().to_list() == [*range(250)]


@pytest.mark.parametrize("how", [{}, {"keep_types": True}, {"peek": True}])
@pytest.mark.parametrize("stranger", ["'n/a'", "0.5", "9007199254740993", "1e300", "NULL"])
def test_one_sqlite_row_does_not_change_how_others_are_read(sqlite, stranger, how):
    sqlite.run(
        "CREATE TABLE t (a, b BOOLEAN, c DATE, d REAL, e INT); INSERT INTO t VALUES "
        "(1, 1, '2024-01-31', 45, 9007199254740995), (2.5, 0, '2024-02-01', 1e-7, 2)"
    )
    before = texts(sqlite.place, **how)
    assert [each[0] for each in before.values()] == [
        *("1", "true", "2024-01-31", "45", "9007199254740995")
    ]
    sqlite.run(f"INSERT INTO t VALUES ({', '.join([stranger] * 5)})")
    assert {name: cells[:2] for name, cells in texts(sqlite.place, **how).items()} == before


def test_a_job_gives_what_it_gives_for_a_file(database, staff, cli):
    store(database / "staff", staff)
    staff.write_parquet("staff.parquet")
    found = [
        json.loads(cli("impact --groups sex --decision hired --json", each).out)["tables"]
        for each in (database.place, database / "SELECT * FROM staff", "staff.parquet")
    ]
    assert found[0] == found[1] == found[2]


def test_two_inputs_each_name_a_table(database, staff, cli):
    store(database / "real", staff.drop("id"))
    store(database / "fake", staff.drop("id").head(300))
    done = cli("evaluate --report page.html", database / "real", database / "fake")
    assert done.code == 0
    assert "#fake against clinic" in Path("page.html").read_text()


def test_a_table_that_is_missing_or_not_named_gets_the_list(database):
    database.run("CREATE TABLE visits (a INT); CREATE TABLE patients (a INT)")
    assert "tables 'patients' and 'visits'. Name one" in refusal(open_table, database.place)
    assert "Did you mean 'patients'?" in refusal(open_table, database / "patient")
    assert "It has 'patients' and 'visits'" in refusal(
        open_table, database / "t; DROP TABLE visits"
    )


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1; DROP TABLE t",
        "WITH x AS (SELECT 1) DELETE FROM t",
        "WITH x AS (DELETE FROM t RETURNING a) SELECT * FROM x",
        "SELECT nothing_here FROM t",
    ],
)
def test_a_query_that_is_wrong_or_writes_is_refused(database, query):
    database.run("CREATE TABLE t (a INT); INSERT INTO t VALUES (1)")
    assert "query" in refusal(texts, database / query, peek=True)
    assert database.rows("SELECT * FROM t") == [(1,)]


def test_an_error_in_the_rows_quotes_no_cell(database):
    database.run("CREATE TABLE t (a TEXT); INSERT INTO t VALUES ('Canary')")
    cell = "json_extract('{}', a)" if database.kind == "sqlite" else "CAST(a AS INT)"
    message = refusal(texts, database / f"SELECT {cell} AS a FROM t", peek=True)
    assert "rows of" in message
    assert "Canary" not in message


def test_a_private_job_takes_only_stored_rows(database):
    database.run(
        "CREATE TABLE t (a INT, b TEXT); INSERT INTO t VALUES (1, 'x'), (2, 'y'); "
        "CREATE VIEW v AS SELECT * FROM t"
    )
    plain = "select A + 1 as c from T where b in ('x', 'z') and a is not null"
    assert texts(database / plain) == {"c": ["2"]}
    for part in (
        "v",
        "SELECT * FROM v",
        "SELECT t.a FROM t JOIN t AS u ON t.a < u.a",
        "SELECT t.a FROM t, t AS u",
        "SELECT rank() OVER (ORDER BY a) AS r FROM t",
        "SELECT max(a) AS a FROM t",
        "SELECT a FROM t WHERE a > (SELECT avg(a) FROM t)",
        "SELECT DISTINCT a FROM t",
        "SELECT a FROM t LIMIT 1",
        "SELECT a FROM t UNION ALL SELECT a FROM t",
    ):
        assert "private job" in refusal(tabtrust.dry_run, database / part, epsilon=1), part
        assert texts(database / part, peek=True)


def test_a_missing_or_damaged_file_is_explained_and_not_created(folder):
    for name in "a.sqlite", "a.duckdb":
        assert "does not exist" in refusal(open_table, f"{name}#t")
        assert not Path(name).exists()
        Path(name).write_text("age,sex\n" * 100)
        assert "could not be opened" in refusal(open_table, name)


def test_a_missing_driver_says_what_to_install(folder, monkeypatch, refused, people):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert ".[databases]" in refused("synth people.csv --epsilon 1 --ledger book -o a.duckdb#t")


def test_no_driver_is_loaded_for_a_file(people):
    script = (
        "import sys, tabtrust; tabtrust.split('people.csv').write('a.csv', 'b.csv');"
        "assert not {'duckdb', 'psycopg', 'sqlglot'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


# Writing


def test_a_table_comes_back_with_its_cells_and_types(database):
    store(database / "t", TYPED.head(1), TYPED.tail(2))
    back = open_table(database / "t", keep_types=True).read().frame
    wanted = TYPED.cast({"pay": pl.Float64}) if database.kind == "sqlite" else TYPED
    assert (back.schema, back.rows()) == (wanted.schema, wanted.rows())


def test_unusual_types_keep_their_cells(database):
    frame = pl.DataFrame(
        {
            "wide": pl.Series([Decimal("12345678901234567890.12")], dtype=pl.Decimal(30, 2)),
            "unsigned": pl.Series([2**64 - 1], dtype=pl.UInt64),
            "narrow": pl.Series([0.1], dtype=pl.Float32),
            "endless": [float("inf")],
            "level": pl.Series(["a"], dtype=pl.Enum(["a"])),
            "nothing": [None],
            "local": TYPED["sent"].head(1).dt.convert_time_zone("Asia/Tokyo"),
        }
    )
    store(database / "t", frame)
    assert texts(database / "t") == texts(frame)


def test_awkward_names_stay_names(database):
    database.run("CREATE TABLE kept (a INT)")
    frame = pl.DataFrame({AWKWARD: [1], "^a.*$": [2], "select": [3]})
    store(database / AWKWARD, frame)
    store(database / AWKWARD, frame, replace=True)
    assert texts(database / AWKWARD) == texts(frame)
    tables = tabtrust.catalogue(database.place).tables
    assert {*tables} == {"kept", AWKWARD}
    assert [each.name for each in tables[AWKWARD].columns] == frame.columns


def test_a_table_is_replaced_only_when_asked(database, people, cli):
    database.run("CREATE TABLE a (x INT); INSERT INTO a VALUES (1); CREATE TABLE kept (x INT)")
    line = "split people.csv --train", database / "a", "--holdout", database / "b"
    assert "exists already. Give --replace" in cli(*line).err
    assert database.rows("SELECT * FROM a") == [(1,)]
    assert cli(*line, "--replace").code == 0
    assert database.rows("SELECT (SELECT count(*) FROM a) + count(*) FROM b") == [(3000,)]
    assert {*tabtrust.catalogue(database.place).tables} == {"a", "b", "kept"}
    assert "two outputs" in cli(*line[:3], database / "a", "--replace").err


def test_a_table_that_others_refer_to_is_not_replaced(database):
    database.run("CREATE TABLE a (x INT PRIMARY KEY); CREATE TABLE b (x INT REFERENCES a (x))")
    assert "'b' refers to it" in refusal(store, database / "a", TYPED, replace=True)


@pytest.mark.parametrize("exists", [False, True])
def test_a_failure_leaves_the_database_and_the_folder_as_they_were(database, folder, exists):
    def failing(as_text):
        yield TYPED
        raise KeyboardInterrupt

    if exists:
        database.run("CREATE TABLE a (x INT); INSERT INTO a VALUES (1)")
    before = {*folder.iterdir()}
    first, second = (table_output(database / name, True) for name in "ab")
    writers = {
        first: table_writer(first, lambda as_text: iter([TYPED])),
        Path("receipt.txt"): lambda draft: draft.write_text("done"),
        second: table_writer(second, failing),
    }
    with pytest.raises(KeyboardInterrupt):
        write_together(writers)
    assert {*folder.iterdir()} == before
    if exists:
        assert [*tabtrust.catalogue(database.place).tables] == ["a"]
        assert database.rows("SELECT * FROM a") == [(1,)]


def test_a_source_is_never_written(database, staff, cli):
    store(database / "staff", staff)
    place = database.place
    alias = f"./{place}" if database.kind != "postgresql" else place.replace("127.0.0.1", "127.1")
    for output in f"{alias}#staff", f"{alias}#new":
        done = cli("synth --epsilon 1 --ledger book --replace", database / "staff", "-o", output)
        assert "is an input" in done.err
        parts = tabtrust.split(database / "SELECT age FROM staff")
        assert "is an input" in refusal(parts.write, output, "b.csv", replace=True)
    assert not Path("book").exists()
    assert database.rows("SELECT count(*) FROM staff") == [(600,)]


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_new_database_of_real_rows_is_for_its_owner_alone(kind, people):
    tabtrust.split("people.csv").write(f"out.{kind}#a", f"out.{kind}#b")
    assert sorted(each.name for each in Path().iterdir()) == [f"out.{kind}", "people.csv"]
    assert Path(f"out.{kind}").stat().st_mode & 0o777 == 0o600


def test_an_output_needs_a_tables_name(people, refused):
    assert "as in out.sqlite#results" in refused("synth people.csv --epsilon 1 -o out.sqlite")


def test_a_model_is_trained_applied_and_edited_from_databases(database, other, staff, cli):
    store(database / "staff", staff)
    store(database / "gone", staff.select("id").head(2))
    table = database / "staff"
    assert cli("train --label hired --id id -o m.model", table).code == 0
    assert cli("apply m.model", table, "-o", other / "scored").code == 0
    line = "explain m.model --cutoff 0.5 --favourable high"
    assert cli(line, table, "-o", other / "reasons").code == 0
    scored = open_table(other / "scored", peek=True).read().frame
    assert scored.equals(tabtrust.apply("m.model", staff).table)
    assert other.rows("SELECT count(*) FROM reasons") == [(600,)]
    assert cli("forget m.model", database / "gone").code == 0


def test_samples_counts_and_exposed_rows_go_into_a_database(sqlite, people, cli):
    for line in (
        "split people.csv --train a.csv --holdout b.csv",
        f"synth a.csv --epsilon 1 --model m -o {sqlite / 'made'}",
        f"sample m --rows 10 -o {sqlite / 'more'}",
        f"marginals m -o {sqlite / 'counts'}",
        f"risk a.csv a.csv --holdout b.csv --exposed {sqlite / 'exposed'}",
    ):
        assert cli(line).code == 0, line
    assert [*tabtrust.catalogue(sqlite.place).tables] == ["counts", "exposed", "made", "more"]
    with pytest.raises(InputError, match="replace=True"):
        tabtrust.sample("m").write(sqlite / "more")
    tabtrust.sample("m", rows=7).write(sqlite / "more", replace=True)
    assert sqlite.rows("SELECT count(*) FROM more") == [(7,)]


# Catalogues

CLINIC = """
    CREATE TABLE wards (site INT, code TEXT, name TEXT NOT NULL UNIQUE, PRIMARY KEY (site, code));
    CREATE TABLE patients (
        number INT PRIMARY KEY,
        site INT,
        ward TEXT,
        "blood type" VARCHAR(9) NOT NULL CHECK ("blood type" IN ('A', 'B', 'it''s, (rare')),
        grade INT CHECK (grade IS NULL OR grade IN (-1, 2)),
        cost NUMERIC(9, 2) NOT NULL CHECK (cost > 0),
        free TEXT CHECK (free NOT IN ('x') OR grade IN (2)),
        UNIQUE (site, free),
        FOREIGN KEY (site, ward) REFERENCES wards (site, code)
    );
    CREATE TABLE visits (patient INT NOT NULL REFERENCES patients);
    CREATE VIEW everyone AS SELECT number FROM patients"""


def test_the_catalogue_has_keys_types_and_lists(database):
    database.run(CLINIC)
    tables = tabtrust.catalogue(database.place).tables
    assert [name for name, each in tables.items() if each.is_view] == ["everyone"]
    wards, patients = tables["wards"], tables["patients"]
    assert (wards.primary_key, wards.unique_keys) == (("site", "code"), (("name",),))
    assert (patients.primary_key, patients.unique_keys) == (("number",), (("site", "free"),))
    assert patients.foreign_keys == (ForeignKey(("site", "ward"), "wards", ("site", "code"), True),)
    assert tables["visits"].foreign_keys == (
        ForeignKey(("patient",), "patients", ("number",), False),
    )
    assert [(each.name, each.type, each.required, each.values) for each in patients.columns] == [
        ("number", "integer", True, ()),
        ("site", "integer", False, ()),
        ("ward", "string", False, ()),
        ("blood type", "string", True, ("A", "B", "it's, (rare")),
        ("grade", "integer", False, (-1, 2)),
        ("cost", "number", True, ()),
        ("free", "string", False, ()),
    ]


def test_the_catalogue_has_enums_and_other_schemas(database):
    if database.kind == "sqlite":
        pytest.skip("SQLite has neither")
    database.run(
        "CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE SCHEMA hr; "
        "CREATE TABLE hr.staff (mood mood); INSERT INTO hr.staff VALUES ('sad')"
    )
    (column,) = tabtrust.catalogue(database.place).tables["hr.staff"].columns
    assert column.values == ("sad", "it's ok")
    assert texts(database / "hr.staff") == texts(database / "SELECT * FROM hr.staff")
    store(database / "hr.copy", pl.DataFrame({"a": [1]}))
    assert database.rows("SELECT * FROM hr.copy") == [(1,)]


@pytest.mark.parametrize(
    ("condition", "limits", "is_read"),
    [
        ("0 < N AND n <= 9 AND n < 20", {"exclusiveMinimum": 0, "maximum": 9}, True),
        ("n >= -1.5 AND n > -1.5", {"exclusiveMinimum": -1.5}, True),
        ("n IS NULL OR n BETWEEN 1 AND 5", {"minimum": 1, "maximum": 5}, True),
        ("n >= 0 AND n % 2 = 0", {"minimum": 0}, False),
        ("m IS NULL OR n >= 0", {}, False),
        ("n < 0 OR n > 9", {}, False),
        ("n NOT BETWEEN 1 AND 5", {}, False),
        ("n <= 9223372036854775807", {}, False),
        ("n IN (1, 2.5)", {}, False),
        ("n < m", {}, False),
        ("CAST(t AS INT) > 0", {}, False),
        ("t >= 'a'", {}, False),
    ],
)
def test_a_check_is_read_only_for_what_it_says(database, condition, limits, is_read):
    database.run(f"CREATE TABLE a (n INT, m INT, t TEXT, CHECK ({condition}))")
    table = tabtrust.catalogue(database.place).tables["a"]
    assert [each.field()["constraints"] for each in table.columns] == [limits, {}, {}]
    assert (not table.unread_checks) == is_read


def test_keys_are_spelt_as_their_columns_and_may_be_indexes(database):
    database.run(
        "CREATE TABLE a (Id INT, b INT, PRIMARY KEY (ID)); CREATE UNIQUE INDEX i ON a (B); "
        "CREATE UNIQUE INDEX j ON a ((b + id)); "
        "CREATE TABLE c (Up INT, FOREIGN KEY (UP) REFERENCES A (ID))"
    )
    a, c = tabtrust.catalogue(database.place).tables.values()
    assert (a.primary_key, a.unique_keys) == (a.names[:1], (("b",),))
    assert c.foreign_keys == (ForeignKey(c.names, "a", a.names[:1]),)


def test_a_partitioned_table_is_one_table(server):
    server.run(
        "CREATE TABLE t (a INT) PARTITION BY RANGE (a); CREATE TABLE rest PARTITION OF t DEFAULT; "
        "INSERT INTO t VALUES (1)"
    )
    assert [*tabtrust.catalogue(server.place).tables] == ["t"]
    assert texts(server / "rest") == texts(server / "t") == texts(server.place) == {"a": ["1"]}


def test_a_domain_gives_its_type_and_its_checks(server):
    server.run(
        "CREATE DOMAIN code AS BIGINT; "
        "CREATE DOMAIN word AS VARCHAR(5) CHECK (VALUE IN ('VALUE', 'b')); "
        'CREATE TABLE t (a code, "B c" word)'
    )
    code, word = tabtrust.catalogue(server.place).tables["t"].columns
    assert (code.wide, word.declared, word.values) == (True, "character varying(5)", ("VALUE", "b"))


def test_a_broken_view_does_not_hide_the_tables(sqlite):
    sqlite.run("CREATE TABLE t (a INT); CREATE VIEW v AS SELECT * FROM gone")
    assert tabtrust.catalogue(sqlite.place).tables["t"].names == ("a",)


def test_a_schema_may_have_the_name_of_its_duckdb_file(folder):
    with scratch("duckdb", "hr") as made:
        made.run("CREATE SCHEMA hr")
        store(made / "hr.staff", pl.DataFrame({"a": [1]}))
        assert texts(made / "hr.staff") == {"a": ["1"]}


def test_the_catalogue_does_not_depend_on_the_rows(database):
    database.run(CLINIC)
    before = tabtrust.catalogue(database.place)
    database.run("INSERT INTO patients VALUES (7, NULL, NULL, 'A', 2, 1, 'y'); ANALYZE")
    assert tabtrust.catalogue(database.place) == before


@pytest.mark.usefixtures("seeded_noise")
def test_the_catalogue_is_the_schema_unless_one_is_given(database, other, cli):
    rows = ", ".join(
        f"({at + 7000}, 'A', {at % 2 == 0}, '2024-01-{at % 28 + 1:02}', "
        f"'2024-01-01 {at % 3:02}:00:00', '{at % 50 + 20}')"
        for at in range(1000)
    )
    database.run(
        "CREATE TABLE t (n INT PRIMARY KEY, blood TEXT NOT NULL CHECK (blood IN ('A', 'Rare')), "
        f"ill BOOLEAN, day DATE, seen TIMESTAMP, age TEXT); INSERT INTO t VALUES {rows}"
    )
    assert cli("synth --epsilon 10", database.place, "-o", other / "made").code == 0
    (receipt,) = Path().glob("out*.made.receipt.txt")
    assert "Rare" in receipt.read_text()
    made = open_table(other / "made", peek=True).read().frame
    assert made.dtypes == [pl.Int64, pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Int64]
    assert made["n"].max() < 7000
    assert max(made.null_count().row(0)) < 30
    release = tabtrust.synth(database.place, epsilon=10, schema={"fields": []})
    release.save("plain.txt")
    assert "Rare" not in Path("plain.txt").read_text()


@pytest.mark.usefixtures("seeded_noise")
def test_long_codes_in_an_integer_column_survive_synthesis(database):
    codes = ["123456789012345678", "123456789012345679"]
    database.run(
        "CREATE TABLE t (a BIGINT NOT NULL, b NUMERIC(18, 0)); INSERT INTO t VALUES "
        + ", ".join(f"({code}, {code})" for code in codes * 300)
    )
    made = tabtrust.synth(database.place, epsilon=5).table
    assert {*codes} <= {*made["a"]} & {*made["b"]}
    assert not made["a"].has_nulls()


def test_a_dossier_notices_a_change_in_its_own_table_only(sqlite, staff):
    def digest():
        tabtrust.dossier("p.toml", "d")
        return digest_of_table(sqlite / "staff")

    store(sqlite / "staff", staff)
    Path("p.toml").write_text(
        'system.name = "A"\nsystem.purpose = "hiring"\n[data]\n'
        f'file = "{sqlite / "staff"}"\ngroups = ["sex"]\ndecision = "hired"\n'
    )
    first = digest()
    assert any(first in each.read_text() for each in Path("d").glob("*.json*"))
    sqlite.run("CREATE TABLE other (a INT)")
    assert digest() == first
    sqlite.run("UPDATE staff SET age = 99 WHERE id = 0")
    assert digest() != first


# Passwords


def test_a_password_is_in_nothing_that_is_written(server, staff, cli, folder, monkeypatch):
    store(server / "staff", staff)
    password, table = urlsplit(server.place).password, server / "staff"
    with scratch("postgresql", "out") as out:
        made = out / "made"
        runs = [
            cli("synth --epsilon 1 --ledger book --model m --report a.html", table, "-o", made),
            cli("evaluate --json --report b.html", table, made),
            cli("impact --groups sex --decision hired --report c.html --excel c.xlsx", table),
            cli("train --label hired --id id -o card.model --json", table),
        ]
    project = f'system.name = "A"\nsystem.purpose = "hiring"\n[data]\nfile = "{table}"\n'
    project += 'groups = ["sex"]\ndecision = "hired"\n'
    Path("p.toml").write_text(project)
    refused = cli("dossier p.toml -o d")
    assert "holds a password" in refused.err
    Path("p.toml").write_text(project.replace(f":{password}", ""))
    monkeypatch.setenv("PGPASSWORD", password)
    runs.append(cli("dossier p.toml -o d"))
    assert [each.code for each in runs] == [0] * 5
    contents = [repr([*runs, refused]).encode(), pickle.dumps(tabtrust.split(table))]
    for path in filter(Path.is_file, folder.rglob("*")):
        contents += [bytes(path), path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                contents += map(packed.read, packed.namelist())
    assert not any(password.encode() in each for each in contents)


def test_a_server_that_refuses_says_why(server):
    password = urlsplit(server.place).password
    for url, reason in [
        (server.place.replace(password, "Wrong1"), "refused the user or the password"),
        (server.place + "x", "that the server lacks"),
        (server.place.replace(password, "Wrong1%zz"), "not a valid URL"),
    ]:
        with pytest.raises(InputError, match=reason) as caught:
            open_table(url)
        assert caught.value.__context__ is None
        assert "Wrong1" not in str(caught.value)
        assert password not in str(caught.value)


def test_a_server_that_is_down_says_so():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://ann:Secret1@127.0.0.1:{unused.getsockname()[1]}/db?password=Secret1"
        with pytest.raises(InputError, match="could not be reached") as caught:
            tabtrust.schema(url)
    assert "Secret1" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "line",
    [
        "schema postgresql://ann:Sec#ret1@host/db -o a.json",
        "schema postgresql://ann:Sec@ret1@host/db -o a.json",
        "schema postgresql://ann:12/Sec#ret1@host/db -o a.json",
        "schema mysql://ann:Secret1@host/db -o a.json",
        "schema people.csv -o postgresql://ann:Secret1@host/db",
        "schema people.csv postgresql://ann:Secret1@host/db -o a.json",
        "synth people.csv --epsilon 1 -o postgresql://ann:Secret1@host/db",
        "synth people.csv --epsilon 1 -o a.csv --schema postgresql://ann:Secret1@host/db",
        "synth people.csv --epsilon 1 -o a.csv --ledger postgresql://ann:Secret1@host/db",
        "synth postgresql://ann:Secret1@host/db --epsilon 1 -o a.csv --spark local",
    ],
)
def test_a_url_that_is_malformed_or_misplaced_is_not_repeated(line, people, refused, monkeypatch):
    monkeypatch.setattr("psycopg.connect", None)
    message = refused(line)
    assert "Sec" not in message
    assert "ret1" not in message
