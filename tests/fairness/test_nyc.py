import json
from itertools import product

import openpyxl
import polars as pl
import pytest

import tabtrust
from tabtrust.fairness.impact import spellings
from tabtrust.fairness.impact.spellings import RACES, UNKNOWN

HISPANIC, WHITE, BLACK, PACIFIC, ASIAN, NATIVE, SEVERAL = RACES


@pytest.mark.parametrize(
    ("spelling", "category"),
    [
        ("White (Not Hispanic or Latino) (United States of America)", WHITE),
        ("White, non-Hispanic", WHITE),
        ("WHITE (Not of Hispanic Origin)", WHITE),
        ("Hispanic or Latino (United States of America)", HISPANIC),
        ("Hispanic/Latino", HISPANIC),
        ("Latinx", HISPANIC),
        ("Black/African-American", BLACK),
        ("Black or African American (Not Hispanic or Latino)", BLACK),
        ("American Indian or Alaskan Native", NATIVE),
        ("Native Hawaiian or Other Pacific Islander (Not Hispanic or Latino)", PACIFIC),
        ("Asian (not Hispanic or Latino)", ASIAN),
        ("Two or More Races (Not Hispanic or Latino)", SEVERAL),
        ("Asian; White", SEVERAL),
        ("White, Hispanic or Latino", HISPANIC),
        ("Decline To Self Identify", UNKNOWN),
        ("I do not wish to answer", UNKNOWN),
        ("I don’t wish to answer", UNKNOWN),  # noqa: RUF001
        ("Not Declared", UNKNOWN),
        ("Not Hispanic or Latino", UNKNOWN),
        ("N/A", UNKNOWN),
        ("Asian or Pacific Islander", None),
        ("Asian & Pacific Islander", None),
        ("Asian, White, not Hispanic, Latino or Spanish origin", SEVERAL),
        ("White (Not Hispanic and Latino)", WHITE),
        ("Declined; White", WHITE),
        ("Hispanic, Latinx or of Spanish Origin", HISPANIC),
        ("Native Hawaiian/Oth Pac Island", PACIFIC),
        ("1 - White", WHITE),
        ("2 or more races", SEVERAL),
        ("Non-White", None),
        ("Indian", None),
        ("Other", None),
        ("3", None),
        *((each, each) for each in RACES),
    ],
)
def test_spellings_of_race(spelling, category):
    assert spellings.race(spelling) == category


@pytest.fixture
def export(folder):
    people = [
        ("F", "White (Not Hispanic or Latino)", "No", "Hired", 30),
        ("Female", "White (Not Hispanic or Latino)", "No", "Rejected", 30),
        ("male", "White (Not Hispanic or Latino)", "Yes", "Hired", 5),
        ("M", "Asian", "I do not wish to answer", "Hired", 20),
        ("Decline To Self Identify", "Asian", "No", "Rejected", 7),
        ("M", None, None, "Rejected", 3),
        ("F", "Asian", "No", None, 2),
    ]
    rows = [row for *row, times in people for _ in range(times)]
    names = ["Gender", "EEO Race", "Hispanic?", "Status"]
    pl.DataFrame(rows, schema=names, orient="row").write_csv("ats.csv")
    return "impact ats.csv --nyc --decision Status --positive Hired --groups"


def test_three_tables_account_for_every_row(cli, export):
    result = json.loads(cli(export, "Hispanic?,EEO Race,Gender", "--json").out)
    sex, race, both = result["tables"]
    assert [each["columns"] for each in result["tables"]] == [
        ["Gender"],
        ["EEO Race"],
        ["Gender", "EEO Race"],
    ]
    assert [(*row["group"], row["count"]) for row in sex["rows"]] == [("Male", 28), ("Female", 60)]
    assert [row["count"] for row in race["rows"]] == [5, 60, 0, 0, 27, 0, 0]
    assert (len(both["rows"]), [each["unknown"] for each in result["tables"]]) == (14, [7, 3, 10])
    for table in result["tables"]:
        counted = sum(row["count"] for row in table["rows"]) + table["unknown"]
        assert counted + result["choices"]["without_outcome"] == 97


def test_the_summary_prints_the_mapping_the_choices_and_what_is_missing(cli, export):
    told = cli(export, "Gender,EEO Race,Hispanic?", "--source", "Our own records").out
    for words in (
        "White (Not Hispanic or Latino)",
        "overrides race",
        "no pass mark",
        "--audit-date",
    ):
        assert words in told
    assert "--source" not in told
    assert "complian" not in told


def test_a_spelling_that_is_not_understood_is_refused_until_mapped(cli, refused, folder):
    pl.DataFrame({"sex": [1, 2], "race": ["White", "Martian"], "hired": [1, 0]}).write_csv("a.csv")
    line = (
        "impact a.csv --nyc --decision hired --groups race,sex --map sex:1=Male --map sex:2=Female"
    )
    assert "'Martian', which cannot be placed" in refused(line)
    assert "A category is" in refused(line, "--map", "Martian=Green")
    assert cli(line, "--map", "martian=Unknown").code == 0


@pytest.mark.parametrize("name", ["veteran", "non_hispanic", "ethnic_minority"])
def test_a_yes_or_no_column_is_hispanic_only_if_it_says_so(name):
    columns = {"race": ["White", "Asian"], name: ["Yes", "No"]}
    with pytest.raises(tabtrust.InputError, match=name):
        tabtrust.impact(groups=columns, decision=[1, 0], nyc=True)


def test_the_bounds_hold_for_every_placing_of_the_unknown():
    def table(extra, hired):
        races = [WHITE] * 6 + [BLACK] * 5 + [ASIAN] * 4 + extra
        decisions = [1, 1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0, *hired]
        return tabtrust.impact(groups={"race": races}, decision=decisions, nyc=True).tables[0].rows

    hired = [1, 1, 0, 0]
    placed = [table(list(each), hired) for each in product([WHITE, BLACK, ASIAN], repeat=4)]
    for at, row in enumerate(table([None] * 4, hired)):
        if row.ratio is not None:
            possible = [each[at].ratio for each in placed]
            assert row.ratio_bounds[0] == pytest.approx(min(possible))
            assert row.ratio_bounds[1] >= max(possible)


def test_published_counts_may_not_say_how_many_of_the_unknown_were_selected():
    given = {"groups": {"sex": ["Male", "Female", "Unknown"]}, "count": [100, 100, 50]}
    (table,) = tabtrust.impact(**given, selected=[50, 40, None], nyc=True).tables
    assert (table.unknown, table.rows[1].ratio_bounds) == (50, pytest.approx((0.4, 1)))
    with pytest.raises(tabtrust.InputError, match="blank for sex: Female"):
        tabtrust.impact(**given, selected=[50, None, 0], nyc=True)


def test_the_workbook_has_numbers_as_numbers_and_no_formula(cli, export):
    attack = '=HYPERLINK("x")'
    cli(export, "Gender,EEO Race", "--source", attack, "--excel", "nyc.xlsx")
    book = openpyxl.load_workbook("nyc.xlsx")
    assert book.sheetnames[:4] == ["Summary", "Sex", "Race and ethnicity", "Intersections"]
    assert [cell.value for cell in book["Sex"][3]][:4] == ["Female", 60, 30, 0.5]
    groups = {"=1+1": [attack, "{=A1}", "@x"] * 20}
    tabtrust.impact(groups=groups, decision=[1, 0] * 30).write_excel("plain.xlsx")
    for name in ("nyc.xlsx", "plain.xlsx"):
        cells = [cell for sheet in openpyxl.load_workbook(name) for row in sheet for cell in row]
        assert attack in [cell.value for cell in cells]
        assert all(cell.data_type != "f" and cell.hyperlink is None for cell in cells)
