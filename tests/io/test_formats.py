"""Excel, JSON Lines, Arrow, gzip, and the files of SPSS, Stata and SAS."""

import datetime
import errno
import gzip
import io
import zipfile
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow.feather
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from table_samples import AWKWARD, cells

from tabtrust import InputError, Layout
from tabtrust.files import write_together
from tabtrust.io.reading import open_table
from tabtrust.io.writing import table_writer
from tabtrust.parsing.rows import Rows

pytestmark = pytest.mark.usefixtures("folder")

WRITTEN = ["t.csv", "t.tsv", "t.csv.gz", "t.parquet", "t.xlsx", "t.jsonl", "t.jsonl.gz", "t.arrow"]
WRITTEN += ["t.sav", "t.zsav", "t.dta"]
STATISTICAL = {
    "t.sav": pyreadstat.write_sav,
    "t.dta": pyreadstat.write_dta,
    "t.xpt": pyreadstat.write_xport,
}
FORMULAS = [
    "=1+1",
    "@SUM(A1)",
    "+cmd|x",
    "'=1",
    "{=A1}",
    "<r><t>x</t></r>",
    "http://a.b",
    "_x0041_",
]
HARMLESS = ["-5", "- 50000.", "<=50K"]
MIXED = pl.DataFrame(
    {
        "town": ["Köln", None, "NA"],
        "zip": ["007", "250.10", "1e3"],
        "age": [39, None, -5],
        "pay": [1e-12, 0.123456789012345, 123456789.25],
        "seen": [datetime.date(2020, 1, 31), None, datetime.date(1955, 2, 1)],
        "at": [datetime.datetime(2020, 1, 31, 23, 59, 59), datetime.datetime(2020, 2, 1), None],
    }
)


def write(name, *frames):
    def batches(as_text):
        return (Rows(frame).stored(as_text) for frame in frames)

    write_together({Path(name): table_writer(name, batches)})
    return name


def workbook(**sheets):
    with xlsxwriter.Workbook("t.xlsx") as book:
        for name, rows in sheets.items():
            page = book.add_worksheet(name)
            for at, row in enumerate(rows):
                page.write_row(at, 0, row)
            page.hide() if name == "hidden" else page.activate()
    return "t.xlsx"


def saved(text, name="t.jsonl"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def column(values, dtype):
    listed = st.lists(st.none() | values, min_size=3, max_size=3)
    return listed.map(lambda each: pl.Series(each, dtype=dtype))


# A byte-order mark is dropped from a text file, and each kind of line end becomes one.
letters = st.characters(codec="utf-8", exclude_characters="\ufeff\r")
texts = st.sampled_from(AWKWARD + FORMULAS + HARMLESS) | st.text(letters, max_size=6)


@pytest.mark.parametrize("name", WRITTEN)
@settings(max_examples=8)
@given(
    st.fixed_dictionaries(
        {
            "text": column(texts, pl.String),
            "=more; of it": column(texts, pl.String),
            "whole": column(st.integers(-(2**63), 2**63 - 1), pl.Int64),
            "day": column(st.dates(), pl.Date),
            "truth": column(st.booleans(), pl.Boolean),
        }
    )
)
def test_a_table_survives_writing_and_reading(name, columns):
    frame = pl.DataFrame({"row": [0.5, 1.5, -2.25e-9], **columns})
    assert cells(write(name, frame[:1], frame[1:])) == cells(frame)
    assert cells(name, peek=True) == cells(frame)


def test_a_long_id_that_a_float_could_hold_stays_text_in_a_sheet():
    ids = [str(2**60), str(2**60 + 1), str(-(2**62)), str(10**20)]
    path = workbook(data=[["id", "amount"], *([each, float(each)] for each in ids)])
    frame = open_table(path).read().frame
    assert frame["id"].to_list() == ids
    assert frame["amount"].to_list() == pytest.approx([*map(float, ids)])


def test_a_large_debt_in_a_sheet_is_read_and_respells_no_other_cell():
    day = datetime.date(2020, 1, 2)
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        page = book.add_worksheet()
        for at, row in enumerate([["balance", "day"], [-2e11, day], [day, day], [0.5, None]], 1):
            page.write_row(at, 1, row)
    assert cells("t.xlsx", peek=True) == {
        "balance": ["-200000000000", "2020-01-02", "0.5"],
        "day": ["2020-01-02", "2020-01-02", None],
    }


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.jsonl", "t.arrow"])
def test_typed_formats_keep_cells_and_types(name):
    frame = MIXED.with_columns(truth=pl.Series([True, None, False]))
    assert cells(write(name, frame)) == cells(frame)
    kept = ["town", "zip", "age", "pay", "truth", *(["seen"] if name != "t.jsonl" else [])]
    assert open_table(name, peek=True).read().frame[kept].schema == frame[kept].schema


@pytest.mark.parametrize("name", [each for each in WRITTEN if "jsonl" not in each])
def test_a_table_without_rows_keeps_its_columns(name):
    assert cells(write(name, MIXED.clear())) == {each: [] for each in MIXED.columns}


def test_other_programs_read_what_is_written():
    assert pyarrow.feather.read_table(write("t.arrow", MIXED)).to_pylist() == MIXED.to_dicts()
    assert gzip.decompress(Path(write("t.csv.gz", MIXED[:, :1])).read_bytes()).startswith(b"town\n")
    assert pd.read_json(write("t.jsonl", MIXED), lines=True, dtype=False)["zip"][0] == "007"


def test_a_formula_is_typed_as_text_in_a_workbook():
    write("t.xlsx", pl.DataFrame({"=a": FORMULAS[:-1] + HARMLESS}))
    (found,) = openpyxl.load_workbook("t.xlsx").active.columns
    assert [cell.value for cell in found] == ["=a", *FORMULAS[:-1], *HARMLESS]
    assert {(cell.data_type, cell.hyperlink) for cell in found} == {("s", None)}


def test_a_text_files_numerals_become_numbers_in_a_workbook_only_if_nothing_is_lost():
    frame = pl.DataFrame({"a": ["-5", "2.5"], "b": ["007", "1"], "c": ["250.10", "1"]})
    rows = openpyxl.load_workbook(write("t.xlsx", frame)).active.values
    assert list(rows)[1] == (-5, "007", "250.10")


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pl.DataFrame({"a": pl.int_range(2**20, eager=True)}), "1,048,575 rows"),
        (pl.DataFrame({"a": ["x" * 2**15]}), "32,767 characters"),
    ],
)
def test_what_a_sheet_cannot_hold_is_refused(frame, cause, folder):
    with pytest.raises(InputError, match=cause):
        write("t.xlsx", frame)
    assert not any(folder.iterdir())


@pytest.mark.parametrize("name", ["t.xpt", "t.xls", "t.json", "t.parquet.gz"])
def test_a_format_that_is_not_written_names_those_that_are(name):
    with pytest.raises(InputError, match=r"does not write.*\.xlsx"):
        write(name, MIXED)


@contextmanager
def disk_of(size):
    """Python ignores the signal, so a write beyond the limit fails as on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.parametrize("rows", [60, 3000])
def test_a_full_disk_keeps_the_old_file(name, rows, folder, rng):
    saved("old", name)
    frame = pl.DataFrame({"a": rng.random(rows)})
    with pytest.raises(InputError, match="could not be written"), disk_of(300):
        write(name, frame, frame)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {name: "old"}


@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.EIO, "Broken")])
def test_an_interruption_keeps_the_old_file(name, failure, folder):
    def batches(as_text):
        yield MIXED
        raise failure

    saved("old", name)
    with pytest.raises(InputError if isinstance(failure, OSError) else KeyboardInterrupt):
        write_together({Path(name): table_writer(name, batches)})
    assert {path.name: path.read_text() for path in folder.iterdir()} == {name: "old"}


@pytest.mark.parametrize("name", ["t.jsonl", "t.arrow", *STATISTICAL])
@pytest.mark.parametrize("rows", [32, 33])
def test_long_files_come_in_batches(name, rows, monkeypatch):
    monkeypatch.setattr("tabtrust.io.source.BATCH_CELLS", 16)
    frame = pl.DataFrame({"a": [each + 0.5 for each in range(rows)], "b": "x"})
    STATISTICAL[name](frame.to_pandas(), name) if name in STATISTICAL else write(name, frame)
    assert max(map(len, open_table(name).batches())) <= 8
    assert cells(name) == cells(frame)


def test_an_arrow_stream_and_a_packed_feather_file_are_read():
    MIXED.write_ipc_stream("t.arrow")
    pyarrow.feather.write_feather(MIXED.to_arrow(), "t.feather", compression="zstd")
    assert cells("t.arrow") == cells("t.feather") == cells(MIXED)


def test_each_cell_of_a_sheet_keeps_its_own_type():
    mixed = [7, "007", 1e-12, "250.10", True, "NA", 123456789.125, "1234567890123456"]
    assert cells(workbook(data=[["x"], *([each] for each in mixed)]))["x"] == [
        *("7", "007", "1e-12", "250.10", "true", "NA", "123456789.125", "1234567890123456")
    ]


def test_a_sheets_titles_margins_and_empty_rows_are_skipped():
    rows = [["Our towns"], [], [None, None, "town", "zip"], [None, None, "York", 1], []]
    name = workbook(data=[*rows, [None, None, " Hull "]])
    expected = {"town": ["York", "Hull"], "zip": ["1", None]}
    assert cells(name) == cells(name, Layout(header_row=3)) == expected


@pytest.mark.parametrize(
    ("sheet", "column"), [(None, "b"), ("Notes", "c"), (3, "c"), ("3", "c"), ("hidden", "a")]
)
def test_the_first_visible_sheet_is_read_unless_one_is_named(sheet, column):
    name = workbook(hidden=[["a"]], Staff=[["b"]], Notes=[["c"]])
    assert open_table(name, Layout(sheet=sheet)).names == (column,)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (Layout(sheet="staf"), "Did you mean 'Staff'"),
        (Layout(sheet=9), "It has 'Staff' and 'Empty'"),
        (Layout(sheet="Empty"), "no header row.*Layout.sheet"),
        (Layout(no_header=True), "longest row.*private"),
        (Layout(number_names=True), "row 1: column 3 has no name"),
    ],
)
def test_a_sheet_that_cannot_be_used_says_why(layout, cause):
    name = workbook(Staff=[["a", "b"], [1, 2, "SECRET"]], Empty=[])
    with pytest.raises(InputError, match=cause) as caught:
        cells(name, layout)
    assert "SECRET" not in str(caught.value)


def test_a_sheet_without_a_header_is_read_where_nothing_is_private():
    table = cells(workbook(data=[[1], [2, "x"]]), Layout(no_header=True), peek=True)
    assert table == {"column_1": ["1", "2"], "column_2": [None, "x"]}


def test_json_lines_have_the_keys_of_all_their_rows():
    name = saved(
        '\ufeff{"a": 1}\r\n\n{"b": [1, "é"], "a": "007"}\n{"a": 12345678901234567890, "b": NaN}'
    )
    expected = {"a": ["1", "007", "12345678901234567890"], "b": [None, '[1, "é"]', None]}
    assert cells(name, peek=True) == cells(name, Layout(keys=["a", "b"])) == expected
    with pytest.raises(InputError, match="Did you mean 'a'"):
        cells(name, Layout(keys=["A"]), peek=True)


@pytest.mark.parametrize("odd", ['{"a": 1, "b": 2, "SECRET": 3}', '{"b": 2, "a": 1}', '{"a": 1}'])
@pytest.mark.parametrize("first", [True, False])
def test_no_private_row_decides_the_columns_of_json_lines(odd, first):
    lines = [odd, '{"a": 1, "b": 2}']
    name = saved("\n".join(lines if first else lines[::-1]))
    with pytest.raises(InputError, match=r"line 2 has other keys.*Layout.keys") as caught:
        cells(name)
    assert "SECRET" not in str(caught.value)
    assert list(cells(name, Layout(keys=["a", "b"]))) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": 1}\n{"a": SECRET}', "line 2 is not a JSON object"),
        ('[{"a": "SECRET"}]', "line 1 is not a JSON object"),
        ('{"a": 1}\n' + "[" * 100_000, "line 2 is not a JSON object"),
        (b'{"a": 1}\n{"a": "SECRET\xe9"}', "line 2 is not utf-8.*encoding"),
        ("", "no columns"),
    ],
    ids=range(5),
)
def test_broken_json_lines_are_located_but_never_quoted(content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        cells(saved(content))
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("name", STATISTICAL)
def test_statistical_files_keep_text_numbers_and_dates(name):
    frame = MIXED.rename({"at": "moment"})
    table = frame.to_pandas().assign(seen=frame["seen"].to_list())
    STATISTICAL[name](table, name)
    assert cells(name) == cells(frame)


def test_labels_are_read_and_declared_gaps_are_missing():
    pyreadstat.write_sav(
        pd.DataFrame({"x": [1, 2, 3, 4, 9, 0.5]}),
        "t.sav",
        variable_value_labels={"x": {1: "Low", 2: "High", 3: "High", 9: "Refused"}},
        missing_ranges={"x": [9]},
    )
    assert cells("t.sav") == {"x": ["Low", "High", "High", "4", None, "0.5"]}


def test_statas_single_precision_and_a_date_beyond_the_calendar():
    frame = pd.DataFrame({"x": pd.Series([0.7], dtype="float32")})
    frame.to_stata("t.dta", write_index=False)
    assert cells("t.dta") == {"x": ["0.7"]}
    pyreadstat.write_dta(pd.DataFrame({"d": [1, 1e12]}), "t.dta", variable_format={"d": "%td"})
    assert cells("t.dta") == {"d": ["1960-01-02", None]}


@pytest.mark.parametrize(
    "name", [*STATISTICAL, "t.sas7bdat", "t.xls", "t.xlsx", "t.arrow", "t.csv.gz"]
)
@pytest.mark.parametrize("content", ["", "SECRET,b\n" * 200], ids=["empty", "text"])
def test_another_kind_of_file_is_called_damaged(name, content):
    with pytest.raises(InputError, match=r"is damaged|no header line") as caught:
        cells(saved(content, name))
    assert "SECRET" not in str(caught.value)


def test_a_transport_file_that_is_cut_short_is_refused():
    pyreadstat.write_xport(pd.DataFrame({"x": range(100)}), "t.xpt")
    with pytest.raises(InputError, match="cut short"):
        cells(saved(Path("t.xpt").read_bytes()[:-100], "t.xpt"))


def far_cell():
    with xlsxwriter.Workbook("t.xlsx") as book:
        page = book.add_worksheet()
        page.write("A1", "a")
        page.write("XFD1048576", 1)
    return "t.xlsx"


def swollen_workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
    at = (whole := content.getvalue()).rindex(b"PK\x01\x02") + 24
    return saved(whole[:at] + (2**31 + 1).to_bytes(4, "little") + whole[at + 4 :], "t.xlsx")


WIDE = [f"c{at}" for at in range(1001)]


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: saved(",".join(WIDE), "t.csv"), "1,001 columns, and the limit is 1,000"),
        (lambda: workbook(data=[[*WIDE, "z"]]), "limit is 1,000"),
        (lambda: saved("".join(f'{{"{each}": 1}}\n' for each in WIDE)), "limit is 1,000"),
        (lambda: saved("a" * 2**20, "t.csv"), "1,048,576 characters"),
        (lambda: saved("a\n" + "b" * 2**23, "t.csv"), "line 2 is longer than the limit"),
        (lambda: saved("b" * 2**23), "line 1 is longer than the limit"),
        (lambda: saved(gzip.compress(b" " * 2**20 + b"\n") * 999, "t.jsonl.gz"), "250 times"),
        (lambda: saved(",".join(WIDE[1:]) + "\n" * 10**6, "t.csv"), "blank or far shorter"),
        (far_cell, "row 1,048,576 and column 16,384, and the limit"),
        (swollen_workbook, "limit of 2 GiB"),
    ],
)
def test_a_file_over_a_limit_is_refused(make, limit):
    with pytest.raises(InputError, match=limit):
        cells(make(), peek=True)
