"""What is done with a synthesis of linked tables: its options, ledger, model file and samples."""

import json
from pathlib import Path

import polars as pl
import pytest
from databases import Scratch
from linked_clinic import KEYS, SETTINGS, clinic, histories
from linked_practice import SETTINGS as PRACTICE
from linked_practice import fill
from polars.testing import assert_frame_equal

import tabtrust

pytestmark = pytest.mark.usefixtures("small_simulations", "seeded_noise", "folder")

CLINIC = clinic()
VISITS = histories(CLINIC)
HISTORIES = "synth visits.csv --person patient --order day --epsilon 20"
DATABASE = f"synth clinic.sqlite {PRACTICE}"


@pytest.fixture(scope="module")
def database(small_simulations):
    return tabtrust.synth(CLINIC, schema=KEYS, epsilon=50, **SETTINGS)


@pytest.fixture(scope="module")
def table(small_simulations):
    return tabtrust.synth(VISITS, person="patient", order="day", epsilon=50)


@pytest.fixture
def files(folder):
    VISITS.write_csv("visits.csv")
    fill(Scratch("sqlite", "clinic.sqlite"))


def assert_same(first, second):
    assert [*first.tables] == [*second.tables]
    for name, frame in first.tables.items():
        assert_frame_equal(frame, second.tables[name])


@pytest.mark.parametrize("kind", ["database", "table"])
def test_a_saved_model_gives_the_same_people_and_the_same_file(kind, request):
    release = request.getfixturevalue(kind)
    release.model.save("m")
    here, there = (tabtrust.sample(each, rows=50, seed=1) for each in (release, "m"))
    assert_same(here, there)
    assert here.to_dict() == there.to_dict()
    tabtrust.load_model("m").save("again")
    assert Path("again").read_bytes() == Path("m").read_bytes()
    with pytest.raises(AssertionError):
        assert_same(here, tabtrust.sample("m", rows=50, seed=2))


@pytest.mark.parametrize("people", [0, 1, 1_000])
def test_rows_counts_people(database, table, people, cli):
    database.model.save("database.model")
    table.model.save("table.model")
    facts = json.loads(cli(f"sample database.model --rows {people} --json -o out.sqlite").out)
    out = Scratch("sqlite", "out.sqlite")
    lengths = {each["name"]: each["rows"] for each in facts["tables"]}
    assert lengths == {name: len(out.rows(f"SELECT * FROM {name}")) for name in lengths}
    assert lengths["patients"] == people and len(out.rows("SELECT * FROM wards")) == 3
    assert cli(f"sample table.model --rows {people} -o out.csv").code == 0
    assert pl.read_csv("out.csv")["patient"].n_unique() == people


@pytest.mark.parametrize("column", ["sex", "patients.sex"])
def test_where_picks_people_who_bring_their_rows(database, column):
    tables = tabtrust.sample(database, rows=300, seed=1, where={column: "f"}).tables
    assert tables["patients"]["sex"].to_list() == ["f"] * 300
    assert tables["visits"].height == pytest.approx(600, rel=0.2)


def test_where_may_name_what_is_constant_or_the_number_of_rows(table):
    where = {"sex": "m", "number of rows": {"minimum": 3}}
    rows = tabtrust.sample(table, rows=100, seed=1, where=where).table
    assert {*rows["sex"]} == {"m"} and rows.height >= 290


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sample database.model -o out --where visits.fee>=50", "--where picks people"),
        ("sample table.model -o out.csv --where ward=E", "Name 'sex', "),
        ("sample database.model -o out --where id=5", "cannot name 'id'"),
        ("sample database.model -o out.csv", "is one table, and there are several"),
        ("sample table.model -o out.sqlite", "Name the table to write"),
        ("marginals database.model -o out.csv", "Draw some with `sample`"),
    ],
)
def test_a_wrong_use_of_a_model_is_explained(database, table, refused, line, cause):
    database.model.save("database.model")
    table.model.save("table.model")
    assert cause in refused(line)


def test_a_wrong_use_of_a_release_is_explained(database):
    with pytest.raises(tabtrust.InputError, match="several tables"):
        next(database.batches())
    with pytest.raises(tabtrust.InputError, match="no table 'visit'"):
        database.batches(table="visit")
    with pytest.raises(tabtrust.InputError, match="Draw some with `sample`"):
        tabtrust.marginals(database)


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_frames_come_out_in_the_library_that_they_came_in(convert):
    tables = {name: convert(frame) for name, frame in CLINIC.items()}
    kind = type(tables["wards"])
    release = tabtrust.synth(tables, schema=KEYS, epsilon=20, **SETTINGS)
    for made in (release, tabtrust.sample(release, rows=5)):
        assert {name: type(each) for name, each in made.tables.items()} == dict.fromkeys(
            CLINIC, kind
        )
    rows = tabtrust.synth(convert(VISITS), person="patient", order="day", epsilon=20).table
    assert type(rows) is kind and pl.DataFrame(rows).columns == VISITS.columns


def test_a_table_of_histories_may_have_names_that_look_like_patterns():
    names = {name: f"^{name}.*$" for name in ("patient", "ward", "fee")}
    real = VISITS.rename(names)
    made = tabtrust.synth(real, person=names["patient"], order="day", epsilon=20).table
    assert made.columns == real.columns and made.height == pytest.approx(real.height, rel=0.2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *(
            (f"{start} {option}", option.split()[0])
            for start in (f"{HISTORIES} -o out.csv", f"{DATABASE} -o out.sqlite")
            for option in (
                *("--rows-per-person 2", "--groups sex", "--target sex", "--weight fee"),
                *("--method mst", "--outcome sex", "--cutoff 0.5", "--cut fee=50"),
                "--row-is-person",
            )
        ),
        (f"{HISTORIES} -o out.csv --public wards", "this is one table"),
        (f"{HISTORIES} -o out.csv --ignore day", "which --ignore leaves out"),
        (f"{DATABASE} -o out.csv", "is one table, and there are several"),
        (f"{DATABASE} -o out.sqlite --order line", "as in 'doses.line'"),
        ("synth visits.csv --order day --epsilon 1 -o out.csv", "--order needs --person"),
        ("synth clinic.sqlite --epsilon 1 -o out.sqlite", "table of people with --person"),
        ("synth clinic.sqlite --person patient --epsilon 1 -o out", "Did you mean 'patients'?"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(files, refused, line, cause):
    assert cause in refused(f"{line} --ledger book")


def test_a_dry_run_shows_every_name_and_reads_no_private_row(files, cli, folder):
    # Either fault would stop a real run.
    Scratch("sqlite", "clinic.sqlite").run("DELETE FROM patients")
    Path("visits.csv").write_text(VISITS.write_csv() * 100 + "1," * 20)
    before = {*folder.iterdir()}
    for line, names in (
        (f"{DATABASE} -o out.sqlite", "of doses would be published: 'patient', 'admitted', 'line'"),
        (f"{HISTORIES} -o out.csv", "names would be published: 'patient', 'day', 'ward', 'fee'"),
    ):
        code, out, _ = cli(f"{line} --ledger book --dry-run")
        assert code == 0 and names in " ".join(out.split())
        assert cli(line).code == 2
    assert {*folder.iterdir()} == before
    tables = json.loads(cli(f"{DATABASE} --dry-run --json").out)["tables"]
    parents = {"patients": None, "cards": "patients", "stays": "patients", "doses": "stays"}
    assert {each["name"]: each["parent"] for each in tables} == parents
    assert tables[0]["withheld"] == ["id", "email"]


def test_a_ledger_is_charged_once_for_all_tables_and_not_for_samples(files, cli, refused):
    line = f"{DATABASE} --ledger book --json"
    account = json.loads(cli(f"{line} -o out.sqlite --model m").out)["ledger"]
    assert account["epsilon"] == pytest.approx(20, rel=0.01)
    before = Path("book").read_bytes()
    assert cli("sample m -o more.sqlite").code == 0
    assert Path("book").read_bytes() == before
    assert "cannot be added" in refused(f"{HISTORIES} --ledger book -o out.csv")
    assert 25 < json.loads(cli(f"{line} -o again.sqlite").out)["ledger"]["epsilon"] < 40


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_dossier_shows_the_guarantee_only_for_the_histories_that_were_made(table, cli, is_edited):
    VISITS.write_csv("visits.csv")
    table.write("out.csv", model="m")
    if is_edited:
        pl.concat([pl.read_csv("out.csv", infer_schema=False), VISITS[:1]]).write_csv("out.csv")
    Path("project.toml").write_text(
        'data = {file = "visits.csv", groups = ["sex"]}\n'
        '[evaluate]\nreal = "visits.csv"\nsynthetic = "out.csv"\nmodel = "m"\nperson = "patient"'
    )
    code, out, _ = cli("dossier project.toml -o dossier")
    pages = "".join(path.read_text("utf-8") for path in Path("dossier").glob("*.html"))
    assert (code, "No guarantee is shown" in out) == (0, is_edited)
    assert ("epsilon 50" in pages) != is_edited
