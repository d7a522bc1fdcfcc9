"""However a table was saved, every command gives what it gives for the clean file."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_samples import cell_texts, strings

import tabtrust
from tabtrust import InputError, Layout

pytestmark = pytest.mark.usefixtures("folder", "seeded_noise")


def staff(rows=400):
    rng = np.random.default_rng(0)
    town, bonus = rng.choice(["Köln", "São Paulo"], rows), rng.integers(500, 9000, rows)
    days = rng.integers(0, 900, rows)
    chance = 0.05 + 0.3 * (town == "Köln") + 0.3 * (bonus > 4000) + 0.3 * (days > 450)
    return pl.DataFrame(
        {
            "id": [f"p{row}" for row in range(rows)],
            "town": town,
            "bonus": bonus,
            "pay": rng.uniform(-900, 4000, rows).round(2),
            "seen": np.datetime64("2020-01-01") + days,
            "score": rng.uniform(0.3, 0.7, rows).round(2),
            "hired": (rng.random(rows) < chance).astype(int),
        }
    )


def lines(table, delimiter, number, date):
    def spelt(cell):
        if isinstance(cell, int | float):
            return number(f"{cell:,}")
        return cell if isinstance(cell, str) else cell.strftime(date)

    return [delimiter.join(map(spelt, row)) for row in (table.columns, *table.rows())]


def german(table):
    swapped = str.maketrans(".,", ",.")
    rows = lines(table, ";", lambda text: text.translate(swapped), "%d/%m/%Y")
    return "\ufeffPersonal;;\r\n\r\n" + "\r\n".join([*rows[:9], ";;;;", *rows[9:]])


def american(table):
    rows = lines(table, "\t", lambda text: f" ({text[1:]})" if "-" in text else text, "%m/%d/%y")
    return unicodedata.normalize("NFD", "sep=\t\n" + "\n".join(rows))


def saved(table, spell=None, name="t.csv"):
    Path(name).write_bytes((spell or pl.DataFrame.write_csv)(table).encode())
    return name


def results(name):
    roles = {"label": "hired", "score": "score"}
    repair = tabtrust.calibrate(name, **roles, groups=["town", "bonus", "seen"], method="boost")
    card, scheme = tabtrust.train(name, label="hired", id="id"), minimised(name)
    return {
        "impact": tabtrust.impact(name, groups=["town", "bonus"], decision="hired").table.rows(),
        "by date": tabtrust.impact(name, groups="seen", score="pay").table.rows(),
        "audit": tabtrust.audit(name, **roles, groups=["town", "pay"]).table.rows(),
        "calibrate": repair.model.predict(name).tolist(),
        "train": card.model.fingerprint,
        "minimize": tabtrust.apply(scheme, name).table["bonus"].to_list(),
        "schema": [field["type"] for field in tabtrust.schema(name).fields],
    }, (repair.model, card.model)


def minimised(name):
    return tabtrust.minimize(name, label="hired", features=["bonus"])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = saved(staff(), name=tmp_path_factory.mktemp("clean") / "t.csv")
    return path, *results(path)


each_spelling = pytest.mark.parametrize("spell", [german, american])


@each_spelling
def test_every_job_gives_the_clean_result(spell, clean):
    path, expected, models = clean
    found, own_models = results(saved(staff(), spell))
    np.testing.assert_equal(found, expected)
    for model in (*models, *own_models):
        scores = [tabtrust.apply(model, each).predictions.tolist() for each in (path, "t.csv")]
        assert len(set(scores[0])) > 2
        assert scores[0] == scores[1]


@each_spelling
def test_evaluate_finds_no_difference_between_spellings(spell, clean):
    def figures(real, released):
        return tabtrust.evaluate(real, released, ignore=["id"]).to_dict()["closeness"]

    other = saved(staff(), spell)
    assert figures(clean[0], other) == figures(other, clean[0]) == figures(clean[0], clean[0])


@each_spelling
def test_synth_gives_the_same_columns_and_types(spell):
    table = staff().drop("id", "score")
    made = tabtrust.synth(saved(table, spell), epsilon=300, method="mst").table
    assert made.schema == table.schema
    assert set(made["town"]) == {"Köln", "São Paulo"}
    assert made["bonus"].median() == pytest.approx(table["bonus"].median(), rel=0.2)


def unclear():
    rows = (
        f"p{row};{1 + row % 3}.234;0{1 + row % 2}/0{3 + row % 3}/2024;{row // 6 % 2}"
        for row in range(180)
    )
    Path("t.csv").write_text("id;pay;seen;hired\n" + "\n".join(rows))
    return "t.csv"


@pytest.mark.parametrize(
    "line",
    [
        "impact t.csv --groups pay,seen --decision hired",
        "evaluate t.csv t.csv --ignore id",
        "train t.csv --label hired --id id -o m",
    ],
)
def test_what_reads_both_ways_is_refused_until_an_option_settles_it(line, cli, refused):
    unclear()
    assert "'pay'" in (message := refused(line, "--dates", "day-first")) and "--decimal" in message
    assert "'seen'" in (message := refused(line, "--decimal", "comma")) and "--dates" in message
    assert cli(line, "--dates", "day-first", "--decimal", "comma").code == 0


@pytest.mark.parametrize(
    ("layout", "pay", "seen"),
    [
        (Layout(dates="day-first", decimal="comma"), 1234, "2024-03-01"),
        (Layout(dates="month-first", decimal="point"), 1.234, "2024-01-03"),
    ],
)
def test_the_options_decide_the_values_in_synth(layout, pay, seen):
    made = tabtrust.synth(unclear(), epsilon=300, method="mst", layout=layout).table
    assert (made["pay"].min(), str(made["seen"].min())) == (pay, seen)


def test_synth_cannot_refuse_on_the_rows_and_so_names_the_options():
    warnings = " ".join(tabtrust.synth(unclear(), epsilon=300, method="mst").to_dict()["warnings"])
    assert "--dates" in warnings and "--decimal" in warnings


def test_a_release_is_read_as_it_was_written_whatever_the_real_layout(cli):
    text = "Staff\n" + staff()["town", "hired"].write_csv()
    Path("t.csv").write_bytes(text.encode("cp1252"))
    options = "--encoding cp1252 --header-row 2"
    assert cli(f"synth t.csv --epsilon 300 --method mst -o s.csv {options}").code == 0

    def closeness(line):
        return json.loads(cli(f"evaluate {line} --json").out)["closeness"]

    saved(staff()["town", "hired"], name="clean.csv")
    assert closeness(f"t.csv s.csv {options}") == closeness("clean.csv s.csv")
    assert "--released-encoding" in cli(f"evaluate t.csv t.csv {options}").err
    assert cli(f"evaluate t.csv t.csv {options} --released-encoding cp1252").code == 0


def test_a_model_suggests_the_column_that_was_renamed(clean):
    with pytest.raises(InputError, match="Is 'Bonus' meant to be 'bonus'"):
        tabtrust.apply(clean[2][1], staff().rename({"bonus": "Bonus"}))


COMMANDS = [
    "schema t.csv -o s.json",
    "split t.csv --train a.xlsx --holdout b.jsonl",
    "synth t.csv --epsilon 100 --method mst -o s.xlsx",
    "evaluate t.csv t.csv --groups x",
    "impact t.csv --groups x --decision y --excel i.xlsx",
    "impact t.csv --groups y --score x",
    "audit t.csv --label y --score s --groups x",
    "calibrate t.csv --label y --score s --groups x --method multicalibration -o m",
    "apply m t.csv -o a.arrow",
    "minimize t.csv --label y --features x -o m",
    "apply m t.csv -o a.csv",
    "train t.csv --label y --id id -o m",
    "explain m t.csv -o a.csv --cutoff 0.5 --favourable high",
    "forget m t.csv",
]


@settings(max_examples=3)
@given(st.lists(cell_texts, min_size=3, max_size=3), st.sampled_from(["w", "5", "2020-01-31"]))
def test_no_cell_causes_a_traceback_in_any_command(cli, texts, usual):
    table = pl.DataFrame({"id": range(120), "x": strings(*[*texts, usual, usual] * 24)})
    saved(table.with_columns(y=pl.col("id") % 2, s=(pl.col("id") % 7 + 1) / 10))
    for line in COMMANDS:
        code, _, err = cli(line)
        assert code == 0 or (code == 2 and err.splitlines()[-1].startswith("Error: "))


def german_file(pay):
    rng = np.random.default_rng(0)
    cells = zip(rng.integers(100, 999, 400), rng.integers(10, 99, 400), strict=True)
    lines = (f"{pay.format(amount)};0,{score};{int(score > 50)}\n" for amount, score in cells)
    Path("german.csv").write_text("pay;score;stayed\n" + "".join(lines))
    return tabtrust.calibrate("german.csv", label="stayed", score="score", ignore="pay").model


@pytest.mark.parametrize("pay", ["1.{}", "1,{}"])
def test_numbers_are_not_moved_to_where_they_would_mean_something_else(pay):
    model = german_file(pay)
    parts = tabtrust.split("german.csv", seed=0)
    for attempt in (
        lambda: parts.train,
        lambda: parts.write("train.xlsx", "holdout.csv"),
        lambda: tabtrust.apply(model, "german.csv").write("scored.parquet"),
    ):
        with pytest.raises(InputError, match=r"'pay'.*1,000 times"):
            attempt()
    assert [each.name for each in Path().iterdir()] == ["german.csv"]
    parts.write("train.csv", "holdout.csv")


def test_scores_get_the_decimal_mark_of_their_file():
    applied = tabtrust.apply(german_file("1.{},50"), "german.csv")
    applied.write("scored.csv")
    applied.write("scored.parquet")
    scored = pl.read_csv("scored.csv", separator=";", decimal_comma=True)
    assert scored["prediction"].equals(pl.read_parquet("scored.parquet")["prediction"])
    assert scored["prediction"].dtype == pl.Float64


@pytest.mark.parametrize("midnight", ["T00:00:00.000", " 00:00:00", " 0:00", " 12:00:00 AM"])
def test_dates_that_are_written_with_midnight_get_no_time_of_day(midnight):
    days = [f"2024-03-{10 + at % 5}{midnight}" for at in range(500)]
    release = tabtrust.synth(pl.DataFrame({"day": days}), epsilon=100)
    assert release.table["day"].dtype == pl.Date
