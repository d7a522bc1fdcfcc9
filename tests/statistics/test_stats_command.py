"""`tabtrust stats`: its files, its dry run, its ledger and its refusals."""

import json
import re
import sqlite3
import zipfile
from contextlib import closing

import polars as pl
import pytest

import tabtrust

pytestmark = pytest.mark.usefixtures("people", "seeded_noise")
LINE = "stats people.csv --epsilon 2 --by town --by town,income --mean age"


def test_the_table_the_json_and_the_pages_have_the_same_figures(cli, folder):
    code, out, _ = cli(f"{LINE} -o out.csv --report out.html --json")
    first, second = json.loads(out)["tables"]
    assert (code, first["columns"], second["columns"]) == (0, ["town"], ["town", "income"])
    (york,) = (row["mean"]["age"] for row in first["rows"] if row["group"] == ["York"])
    (row,) = pl.read_csv("out.csv").filter(table="town", town="York", figure="mean").to_dicts()
    for key in ("value", "low", "high", "noise_margin"):
        assert row[key] == pytest.approx(york[key], abs=york["noise_margin"] / 6)
    for name in ("out.html", "out.csv.receipt.txt"):
        page = (folder / name).read_text("utf-8")
        assert f"{york['value']:.1f} ({york['low']:.1f} to {york['high']:.1f})" in page


@pytest.mark.parametrize("more", ["", "--sum age --median age --weight age", "--person zip"])
def test_the_whole_budget_is_spent_and_no_more(cli, more):
    result = json.loads(cli(f"{LINE.replace(',income', '')} {more} -o out.csv --json").out)
    assert 0.99 < sum(step["rho"] for step in result["steps"]) / result["rho"] <= 1


def test_users_text_stays_text_and_keeps_its_names(folder):
    frame = pl.DataFrame({"value": ["=1+1", "<script>"] * 1_000, "Figure": ["a", "b"] * 1_000})
    result = tabtrust.stats(frame, epsilon=5, by=[["value", "Figure"]])
    result.write("out.xlsx", report="out.html")
    result.write("out.csv")
    with zipfile.ZipFile("out.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet2.xml")
        assert b"=1+1" in book.read("xl/sharedStrings.xml")
    assert "<script>" not in (folder / "out.html").read_text("utf-8")
    assert ",=1+1" not in (folder / "out.csv").read_text("utf-8")
    assert result.table.columns[:6] == ["table", "value", "Figure", "_figure", "column", "_value"]


def test_sheets_are_named_by_their_columns_as_excel_allows(folder):
    names = ["sex", "Summary", "a/b [c]?'", "x" * 40 + "1", "X" * 40 + "2", "🙂" * 20]
    frame = pl.DataFrame({name: ["a", "b"] * 500 for name in names})
    tabtrust.stats(frame, epsilon=5, by=[*names, names[:2]]).write("out.xlsx")
    with zipfile.ZipFile("out.xlsx") as book:
        found = re.findall('<sheet name="(.*?)"', book.read("xl/workbook.xml").decode())
    wanted = ["sex", "Summary", "a_b _c__", "x" * 28, "X" * 24 + " (2)", "🙂" * 14, "sex, Summary"]
    assert found == ["Summary", *(f"By {each}" for each in wanted)]


def test_counts_are_whole_and_add_up_to_within_the_rounding(cli):
    assert cli(f"{LINE} -o out.csv").code == 0
    counts = pl.read_csv("out.csv").filter(figure="count")
    assert (counts["value", "low", "high"].to_numpy() % 1 == 0).all()
    total, parts = (counts.filter(town="York", table=each) for each in ("town", "town, income"))
    assert abs(parts["value"].sum() - total["value"].item()) <= (parts.height + 1) / 2


def test_a_databases_query_goes_in_and_a_table_comes_out(cli, people):
    with closing(sqlite3.connect("clinic.sqlite")) as database, database:
        database.execute("create table people (age integer, town text)")
        database.executemany("insert into people values (?, ?)", people["age", "town"].rows())
    query = "clinic.sqlite#select * from people where age >= 40"
    assert cli("stats --epsilon 5 --by town -o out.sqlite#counts", query).code == 0
    with closing(sqlite3.connect("out.sqlite")) as database:
        (total,) = database.execute("select sum(value) from counts").fetchone()
    assert total == pytest.approx((people["age"] >= 40).sum(), abs=15)


def test_the_epsilon_of_a_dry_run_gives_the_wanted_margin(cli, folder):
    fields = [
        {"name": "town", "categories": ["Köln", "Lyon", "York"]},
        {"name": "income", "categories": [">50K", "<=50K"]},
    ]
    (folder / "schema.json").write_text(json.dumps({"fields": fields}))
    line = "stats people.csv --schema schema.json --by town --by town,income --json"
    forecast = json.loads(cli(f"{line} --dry-run --margin 30 --ledger spent.json").out)
    assert not (folder / "spent.json").exists()
    result = json.loads(cli(f"{line} -o out.csv --epsilon {forecast['epsilon']}").out)
    margins = [table["rows"][0]["count"]["noise_margin"] for table in result["tables"]]
    assert margins == pytest.approx(
        [each["count_margin"] for each in forecast["tables"]], rel=0.002
    )
    assert 29.5 < max(margins) < 30.02


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"by": 5}, "names of columns"),
        ({"weight": [1, 2]}, "name of a column"),
        ({"by": "age", "cuts": {"age": []}}, "no value"),
    ],
)
def test_arguments_of_the_wrong_kind_are_refused(people, given, cause):
    with pytest.raises(tabtrust.InputError, match=cause):
        tabtrust.stats(people, epsilon=1, **given)


def test_the_ledger_is_charged_and_then_refuses(cli, refused):
    line = f"{LINE} --ledger spent.json"
    assert "ledger holds 1 release" in cli(f"{line} --ledger-cap 2.5 -o out.csv").out
    assert "2.5" in refused(f"{line} -o again.csv")
    assert "2.5" in refused(f"{line} --dry-run")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--by town -o out.csv", "--epsilon is missing"),
        ("--epsilon 1 --by town", "Say where"),
        ("--epsilon 1 --by twon -o out.csv", "Did you mean 'town'"),
        ("--epsilon 1 --median agee -o out.csv", "--median names the column"),
        ("--epsilon 1 --by zip --person zip -o out.csv", "withheld"),
        ("--epsilon 1 --by town --cut age=40 -o out.csv", "not a --by column"),
        ("--epsilon 1 --by age --cut age=old -o out.csv", "needs numbers"),
        ("--epsilon 1 --rows-per-person 3 -o out.csv", "needs --person"),
        ("--epsilon 1 --margin 5 -o out.csv", "for a dry run"),
        ("--epsilon 1 --margin 5 --dry-run", "not both"),
        ("--epsilon 1 --mean town --schema schema.json -o out.csv", "declared as text"),
        ("--epsilon 1 --by town,zip,age --schema schema.json -o out.csv", "the limit is 250,000"),
        ("--epsilon 1 -o people.csv", "people.csv"),
        ("--epsilon 1 -o out.doc", "extension"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(refused, folder, line, cause):
    fields = [{"name": name, "categories": [*map(str, range(500))]} for name in ("town", "zip")]
    (folder / "schema.json").write_text(json.dumps({"fields": fields}))
    assert cause in refused(f"stats people.csv --ledger spent.json {line}")
