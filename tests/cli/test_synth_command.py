import inspect
import json
from pathlib import Path

import polars as pl
import pytest

import tabtrust

pytestmark = pytest.mark.usefixtures("seeded_noise", "people")

METHODS = ["auto", "aim", "mst"]
SYNTH = "synth people.csv --epsilon 5 -o out.csv"


def read(name="out.csv", **options):
    return pl.read_csv(name, infer_schema=False, **options)


@pytest.mark.parametrize("method", METHODS)
def test_the_output_has_the_look_and_the_relations_of_the_input(method, cli, people):
    code, out, _ = cli(SYNTH, "--method", method)
    table = read().with_columns(pl.col("age").cast(pl.Int64))
    assert code == 0
    assert "Wrote out.csv and out.csv.receipt.txt." in out
    assert "epsilon" in Path("out.csv.receipt.txt").read_text()
    assert table.columns == people.columns
    assert table.height == pytest.approx(3000, abs=100)
    for name in ("town", "zip", "income"):
        assert table[name].is_in(people[name].unique().to_list()).mean() > 0.98
    assert ((table["age"] >= 40) == (table["income"] == ">50K")).mean() > 0.85


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("epsilon", [0.01, 1, 100])
@pytest.mark.parametrize(
    "text",
    [
        pytest.param("a,b\n", id="empty"),
        pytest.param("a,b\n1,x\n", id="one row"),
        pytest.param("a\n" + "1\n2\n" * 300, id="one column"),
        pytest.param("a,b,c\n" + "1,,x\n2,,y\n" * 300, id="all-missing column"),
    ],
)
def test_the_smallest_tables_run_at_any_epsilon(text, epsilon, method, cli):
    Path("t.csv").write_text(text)
    code, out, _ = cli(f"synth t.csv --epsilon {epsilon} --method {method} -o out.csv --json")
    assert code == 0
    assert read().columns == text.split()[0].split(",")
    assert read().height == json.loads(out)["rows"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("epsilon", [0.01, 100])
def test_json_accounts_for_the_budget(epsilon, method, cli):
    out = cli(f"synth people.csv -o out.csv --json --epsilon {epsilon} --method {method}").out
    result = json.loads(out, parse_constant=pytest.fail)
    assert (result["epsilon"], result["delta"], result["method"]) == (epsilon, 1e-9, method)
    assert 0.99 <= sum(step["rho"] for step in result["steps"]) / result["rho"] <= 1


@pytest.mark.parametrize("rows", [0, 7])
def test_parquet_comes_out_typed_with_the_rows_asked_for(rows, cli, people):
    people.write_parquet("t.parquet")
    assert cli(f"synth t.parquet --epsilon 5 --rows {rows} -o out.parquet").code == 0
    table = pl.read_parquet("out.parquet")
    assert (table.schema, table.height) == (people.schema, rows)


def test_the_dialect_and_the_notations_are_kept(cli):
    rows = "1.200,50 €;31.01.2020\n7,25 €;01.02.2021\n" * 500
    Path("t.csv").write_text(f"Umfrage\nPreis;Tag\n{rows}", encoding="cp1252")
    cli("synth t.csv --epsilon 20 -o out.csv --header-row 2 --encoding cp1252")
    lines = Path("out.csv").read_text(encoding="utf-8").splitlines()
    assert lines[0] == "Preis;Tag"
    assert sum(line in rows.splitlines()[:2] for line in lines) > 950


def test_the_person_column_comes_out_empty(cli, people):
    people.with_columns(who=pl.int_range(3000) // 2).write_csv("t.csv")
    cli("synth t.csv --epsilon 5 -o out.csv --person who --rows-per-person 2")
    assert read()["who"].n_unique() == read().height > 2800


def test_a_drafted_schema_is_refused_until_reviewed_and_its_rules_then_hold(cli, refused):
    code, out, _ = cli("schema people.csv -o s.json --json")
    draft = json.loads(Path("s.json").read_text(encoding="utf-8"))
    assert (code, json.loads(out)) == (0, draft)
    assert "draft" in refused(SYNTH, "--schema", "s.json")
    rule = {"forbid": {"age": {"maximum": 30}, "town": "York"}}
    Path("s.json").write_text(json.dumps({"fields": draft["fields"], "rules": [rule]}))
    assert cli(SYNTH, "--schema", "s.json").code == 0
    assert read().filter(town="York")["age"].cast(pl.Int64).min() > 30


def test_the_draft_says_first_that_it_is_not_private(cli):
    assert cli("schema people.csv -o s.json").out.startswith("! Not private")


def test_a_dry_run_takes_the_settings_of_synth():
    real, dry = (inspect.signature(each).parameters for each in (tabtrust.synth, tabtrust.dry_run))
    assert {**dry, "progress": real["progress"]} == real


def test_a_dry_run_reads_only_the_header_and_writes_nothing(cli, folder):
    Path("t.csv").write_bytes(b'age,town,zip,income\n"\xff')
    options = "--epsilon 1 --dry-run -o out.csv --ledger l.json --ledger-cap 3"
    real, broken = (cli(f"synth {name} {options} --json").out for name in ("people.csv", "t.csv"))
    forecast = json.loads(real)
    assert real == broken
    assert forecast["safe_count"] > forecast["threshold"] > 0
    assert f"about {forecast['threshold']:,} rows" in cli(f"synth t.csv {options}").out
    assert {path.name for path in folder.iterdir()} == {"people.csv", "t.csv"}


def test_a_ledger_refuses_the_run_that_would_pass_its_cap(cli, refused):
    assert cli(SYNTH, "--ledger", "l.json", "--ledger-cap", 6).code == 0
    assert "cap" in refused(SYNTH, "--ledger", "l.json")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("synth nowhere.csv --epsilon 1 -o out.csv", "nowhere.csv does not exist"),
        ("synth people.csv -o out.csv", "--epsilon"),
        ("synth people.csv --epsilon 1", "-o synthetic.csv"),
        *(
            (f"synth people.csv -o out.csv --epsilon {epsilon}", "epsilon")
            for epsilon in ("0", "-1", "nan", "inf", "one")
        ),
        (f"{SYNTH} --delta 1", "delta"),
        (f"{SYNTH} --rows -1", "--rows must"),
        (f"{SYNTH} --method best", "no method 'best'"),
        (f"{SYNTH} --target Income", "Did you mean 'income'"),
        (f"{SYNTH} --person who", "'who'"),
        (f"{SYNTH} --rows-per-person 2", "needs --person"),
        (f"{SYNTH} --ledger-cap 2", "goes with --ledger"),
        (f"{SYNTH} --encoding klingon", "not an encoding"),
        (f"{SYNTH} --frobnicate", "tabtrust synth --help"),
        (f"{SYNTH} --schema absent.json", "'height', which the table lacks"),
        (f"{SYNTH} --schema nowhere.json", "does not exist"),
        (f"{SYNTH} --schema absent.json --model absent.json", "own format"),
        (f"{SYNTH} --model out.csv", "own format"),
        (f"{SYNTH} --report people.csv", "is an input"),
        (f"{SYNTH} --report nowhere/r.html", "does not exist"),
        ("synth people.csv --epsilon 1 -o ./people.csv", "is an input"),
        ("synth people.csv --epsilon 1 -o out.xpt", ".csv, .tsv, .parquet"),
        ("synth broken.csv --epsilon 1 -o out.csv", "line 3"),
        ("schema people.csv -o people.csv", "is an input"),
        ("synthesise", "tabtrust --help"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(line, cause, refused):
    Path("absent.json").write_text('{"fields": [{"name": "height", "type": "number"}]}')
    Path("broken.csv").write_text("a,b\n1,2\n1,2,3\n")
    Path("out.csv").write_text("an earlier result")
    assert cause in refused(line)


def test_a_progress_bar_leaves_standard_output_to_the_json(cli, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    _, out, err = cli(SYNTH, "--json")
    assert json.loads(out)["epsilon"] == 5
    assert "Drawing rows" in err


def test_no_output_replaces_another_runs_ledger(cli, refused):
    assert cli("synth people.csv --epsilon 1 -o a.csv --ledger old.ledger").code == 0
    assert "is a ledger" in refused("synth people.csv --epsilon 1 -o b.csv --model old.ledger")


@pytest.mark.parametrize(
    ("text", "cause"), [("c,x,3\na,1\nb,2\n", "line 2 has 2 cells"), ("a;1\nb;2\n", "--delimiter")]
)
def test_without_a_header_the_first_person_cannot_decide_the_layout(text, cause, folder, refused):
    (folder / "bare.csv").write_text(text)
    assert cause in refused("synth bare.csv --no-header --epsilon 1 -o out.csv")
