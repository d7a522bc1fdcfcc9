"""Titles, headers and footers: no person becomes a name, and no total or note becomes a person."""

import json
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from table_samples import cells

import tabtrust
from tabtrust import InputError, Layout

pytestmark = pytest.mark.usefixtures("folder")

HEADER = "sex,age,gross,net\n"
PEOPLE = "".join(f"{'FM'[at % 2]},{20 + at},{100 + 7 * at},{90 + at}\n" for at in range(30))
WORDS = "".join(f"name{at}x,street {at}x,note {at}x,mail{at}x\n" for at in range(30))
both_kinds = pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])


def saved(text, name="t.csv"):
    if not name.endswith("xlsx"):
        Path(name).write_text(text, encoding="utf-8")
        return name
    with xlsxwriter.Workbook(name, {"strings_to_numbers": True}) as book:
        page = book.add_worksheet()
        for at, line in enumerate(text.splitlines()):
            page.write_row(at, 0, line.split(","))
    return name


@both_kinds
@pytest.mark.parametrize("peek", [False, True])
def test_no_title_is_skipped_when_the_user_counts_the_header_lines(name, peek):
    table = cells(
        saved(f"Patient,,,\n{HEADER}X,47,1,2\n{PEOPLE}", name), Layout(header_lines=2), peek
    )
    assert list(table) == ["Patient sex", "Patient age", "Patient gross", "Patient net"]
    assert table["Patient sex"][0] == "X"


@both_kinds
@pytest.mark.parametrize(
    ("top", "rows", "options", "advice"),
    [
        ("name,address,,\n", WORDS, "", "--header-row 1, and --number-names"),
        ("name,address,,\n", WORDS, "--number-names", "--header-row 1, and --number-names"),
        ("name,,,\n", PEOPLE, "", "--header-row 1, and --number-names"),
        ("Staff\nname,,,\n", PEOPLE, "", "1 may be a title or the header"),
        ("Staff\n\n", WORDS, "", "1 may be a title or the header"),
        ("a,b,c,d\n\n", WORDS, "--header-row 2", "2 has no names"),
        ("a,b,c,d\n\n", WORDS, "--header-lines 2", "2 is blank"),
    ],
    ids=range(7),
)
def test_a_first_person_of_words_never_replaces_a_header(name, top, rows, options, advice, refused):
    saved(f"{top}SECRET,a street,a note,a mail\n{rows}", name)
    message = refused(f"synth {name} --epsilon 1 -o out.csv {options}")
    assert advice in message
    assert "SECRET" not in message


@both_kinds
def test_a_header_with_unnamed_columns_is_no_title_in_any_job(name):
    saved(f"name,address,,\n{WORDS}", name)
    with pytest.raises(InputError, match="may be a title or the header"):
        tabtrust.schema(name)
    table = cells(name, Layout(header_row=1, number_names=True))
    assert list(table) == ["name", "address", "column_3", "column_4"]


def test_a_person_among_the_header_lines_is_refused_in_a_private_job():
    with pytest.raises(InputError, match=r"line 2 may be a person.*fewer .*header_lines"):
        cells(saved(HEADER + PEOPLE), Layout(header_lines=2))


@both_kinds
def test_the_rows_below_prove_a_header_that_follows_a_title(name):
    assert cells(saved(f"Staff\n\n{HEADER}{PEOPLE}", name)) == cells(saved(HEADER + PEOPLE))


@both_kinds
@pytest.mark.parametrize("peek", [False, True])
@pytest.mark.parametrize("titles", ["Staff,,,\nNorth,,,\n", "Staff\n\n"])
def test_below_titles_the_message_points_at_a_merged_header(name, peek, titles):
    saved(f"{titles}who,,pay,\n{HEADER}{PEOPLE}", name)
    with pytest.raises(InputError, match=r"header_row=3(\)`, with `Layout.|, )header_lines"):
        cells(name, peek=peek)
    table = cells(name, Layout(header_row=3, header_lines=2), peek)
    assert list(table) == ["who sex", "who age", "pay gross", "pay net"]


@pytest.mark.parametrize(
    ("name", "title"),
    [("t.csv", "|exported sample\n"), ("adult.data", ""), ("adult.test", "|1x3 Cross validator\n")],
)
def test_a_table_without_a_header_is_read_below_its_title(name, title, refused):
    saved(title + "39, State-gov, <=50K.\n50, ?, >50K.\n" * 4 + "\n", name)
    assert "--no-header" in refused(f"synth {name} --epsilon 1 -o out.csv")
    assert cells(name, Layout(no_header=True)) == {
        "column_1": ["39", "50"] * 4,
        "column_2": ["State-gov", "?"] * 4,
        "column_3": ["<=50K.", ">50K."] * 4,
    }


@both_kinds
def test_a_padded_title_could_be_a_person_and_needs_an_option(name, cli, refused):
    line = f"split {saved(f'Staff,,,{chr(10)}{PEOPLE}', name)} --train a.csv --holdout b.csv"
    assert "--skip-lines 1" in refused(f"{line} --no-header")
    sizes = json.loads(cli(f"{line} --no-header --skip-lines 1 --seed 0 --json").out)
    assert sizes["train_rows"] + sizes["holdout_rows"] == 30


def test_a_table_that_is_separated_by_spaces_is_not_one_column_named_by_a_person():
    with pytest.raises(InputError, match="separated by spaces"):
        cells(saved(PEOPLE.replace(",", " "), "t.txt"))


def test_a_first_value_adds_one_row_to_a_column_of_blank_lines():
    blanks = "\n" * 2_000 + "7\n8\n"
    tables = [cells(saved(top + blanks), Layout(no_header=True)) for top in ("", "5\n")]
    assert tables == [{"column_1": ["7", "8"]}, {"column_1": ["5", "7", "8"]}]


@both_kinds
@pytest.mark.parametrize("peek", [False, True])
def test_an_unnamed_first_column_goes_only_if_it_numbers_the_rows(name, peek):
    def table(firsts):
        return cells(saved(",cars\n" + "".join(f"{each},5\n" for each in firsts), name), peek=peek)

    days = [f"{year}-01-01" for year in range(2000, 2022)]
    assert table(days)["column_1"] == days
    assert list(table([7, 0, 3, 12, 5, 6])) == ["cars"]
    with pytest.raises(InputError, match=r"more than row numbers.*number_names"):
        table([*range(200), "Ann"])


def test_unnamed_years_are_no_row_numbers():
    name = saved(",cars\n" + "".join(f"{year},5\n" for year in range(2000, 2022)))
    assert cells(name, peek=True)["column_1"][0] == "2000"
    with pytest.raises(InputError, match="number_names"):
        cells(name)


def test_a_stored_index_of_dates_is_a_column():
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2020, 1, 2), eager=True)
    pl.DataFrame({"cars": [1, 2], "__index_level_0__": days}).write_parquet("t.parquet")
    assert cells("t.parquet")["__index_level_0__"] == ["2020-01-01", "2020-01-02"]


@both_kinds
@pytest.mark.parametrize(
    ("footer", "rows"),
    [
        ("Total,,6045,3135\n", 1),
        (",,6045,\n", 1),
        ("Yhteensä,,6045,3135\n", 1),
        ("Mean,34.5,201.5,104.5\n", 1),
        ("Total (n=30),,6045,3135\n\nSource: ours, 2020\n", 2),
        ("\n* provisional\nConfidential\n", 2),
        ("(30 rows)\n", 1),
    ],
)
def test_totals_and_notes_are_never_people(name, footer, rows, refused):
    saved(HEADER + PEOPLE + footer, name)
    message = refused(f"synth {name} --epsilon 1 -o out.csv --ledger spent.json")
    assert f"--footer-rows {rows} " in message
    assert "6045" not in message
    assert cells(name, Layout(footer_rows=rows)) == cells(saved(HEADER + PEOPLE))


@pytest.mark.parametrize("last", ["F\n", "F,30,999999999,1\n", "X,,,5\n", ",,,\n"])
def test_an_odd_last_person_is_no_footer(last):
    assert len(cells(saved(HEADER + PEOPLE + last))["sex"]) == 30 + bool(last.strip(",\n"))


def test_a_total_is_found_first_in_a_file_or_above_too_short_a_footer_or_in_parquet():
    total = "All,,6045,3135\n"
    with pytest.raises(InputError, match=r"first row.*a total"):
        cells(saved(HEADER + total + PEOPLE))
    with pytest.raises(InputError, match="footer_rows=2"):
        cells(saved(f"{HEADER}{PEOPLE}{total}Source: ours\n"), Layout(footer_rows=1))
    pl.read_csv(saved(HEADER + PEOPLE + total)).write_parquet("t.parquet")
    with pytest.raises(InputError, match="footer_rows=1"):
        cells("t.parquet")


def test_a_footer_need_not_have_the_shape_of_the_table():
    name = saved(PEOPLE + 'Source: a, b, c, d, e, "and\nf"\n')
    assert len(cells(name, Layout(no_header=True, footer_rows=1))["column_1"]) == 30


@pytest.mark.parametrize(
    "units", [",years,EUR,EUR", ",years,,", ",-,-,", "Your sex?,Age?,Pay?,After tax?"]
)
def test_a_row_of_units_is_no_person_in_a_private_job(units):
    name = saved(f"{HEADER}{units}\n{PEOPLE}")
    with pytest.raises(InputError, match="header_lines=2"):
        cells(name)
    assert len(cells(name, Layout(header_lines=1))["sex"]) == 31


def test_another_encoding_under_a_title_gets_its_own_message(refused, folder):
    (folder / "t.csv").write_bytes(("Übersicht\n\ntown,pay\n" + "Köln,5\n" * 40).encode("cp1252"))
    assert "--encoding" in refused("synth t.csv --epsilon 1 -o out.csv")
