import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_samples import cells

from tabtrust import InputError, Layout
from tabtrust.io.reading import open_table

pytestmark = pytest.mark.usefixtures("folder")

TABLE = {"town": ["Köln", "York"], "zip": ["01234", None]}


def saved(content, name="t.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize(
    "text",
    [
        "town,zip\nKöln,01234\nYork,\n",
        "town,zip\nKöln,01234\nYork",
        "town;zip\r\nKöln;01234\r\nYork;\r\n",
        "town\tzip\rKöln\t01234\rYork\t\r",
        "town|zip\r\nKöln|01234\rYork|\n",
        '\ufeff"town","zip"\n"Köln","01234"\n"York",""\n',
        "\n,\n town , zip \n Köln , 01234 \n\n , \nYork, \n\n",
        "town,zip,,\nKöln,01234,,\nYork,,,\n",
        ",town,zip\n0,Köln,01234\n1,York,\n",
        "sep=;\ntown;zip\nKöln;01234\nYork;\n",
        "town,zip\nKo\u0308ln,01234\nYork\xa0,\n",
        "Our towns\n\ntown,zip\nKöln,01234\nYork,\n",
        "Towns, by zip;\nAs of 2020;\n;\ntown;zip\nKöln;01234\nYork;\n",
        "Unnamed: 0,town,zip\n0,Köln,01234\n1,York,\n",
    ],
)
def test_every_dialect_gives_the_same_cells(text):
    assert cells(saved(text)) == TABLE


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "UTF8"])
def test_a_named_encoding_is_read(encoding):
    name = saved("town,zip\nKöln,01234\nYork,\n".encode(encoding))
    assert cells(name, Layout(encoding=encoding)) == TABLE


def test_cells_are_not_reinterpreted():
    texts = ["250.10", "250.1", "007", "NA", "1e3", "#3", 'the "Ritz"', "9" * 30]
    assert cells(saved("code\n" + "\n".join(texts))) == {"code": texts}


@pytest.mark.parametrize("name", ["x^2", "^a.*$", "*", "cell", "count", "a\nb", "a,b", "Q1"])
def test_any_name_is_just_a_name(name):
    quoted = f'"{name}"' if set(name) & set(",\n") else name
    assert cells(saved(f"{quoted};z\n1;2\n")) == {name: ["1"], "z": ["2"]}


def test_a_header_alone_is_a_table_without_rows():
    assert cells(saved("a,b")) == {"a": [], "b": []}


def test_a_header_row_skips_the_title():
    name = saved('The 5" survey\n\ntown,zip\nKöln,01234\nYork,\n')
    assert cells(name, Layout(header_row=3)) == TABLE


TWO_ROWS = "who,,pay,\nsex,age,gross,net\nF,39,10,8\nM,50,20,15\n"


@pytest.mark.parametrize(
    ("text", "advice", "layout", "names"),
    [
        (
            TWO_ROWS,
            "two header rows, give .*header_lines=2",
            Layout(header_lines=2),
            ("who sex", "who age", "pay gross", "pay net"),
        ),
        (TWO_ROWS, "header_row=2", Layout(header_row=2), ("sex", "age", "gross", "net")),
        (
            "sex,age,pay\n,years,EUR\n" + "F,39,10\n" * 5,
            "two header rows.*header_lines=2",
            Layout(header_lines=2),
            ("sex", "age years", "pay EUR"),
        ),
        ("a,b,a\n1,2,3\n", "'a'.*number_names", Layout(number_names=True), ("a_1", "b", "a_3")),
    ],
)
def test_an_unclear_header_names_the_option_that_settles_it(text, advice, layout, names):
    with pytest.raises(InputError, match=advice):
        open_table(saved(text), peek=True)
    assert tuple(cells(saved(text), layout)) == names


@pytest.mark.parametrize("person", ["forty,n/k,", "x,,", "SECRET,years,EUR", "1,2,3"])
@pytest.mark.parametrize("title", ["", "Staff\n", "Staff,,\n\n"])
def test_the_first_person_does_not_decide_a_private_header(title, person):
    text = f"{title}age,pay,sex\n{person}\n" + "39,10,F\n" * 6
    assert open_table(saved(text)).names == ("age", "pay", "sex")


def test_numbered_names_do_not_let_a_person_pass_for_a_header():
    with pytest.raises(InputError, match="may be a person"):
        cells(saved("yes,yes\nyes,no\n"), Layout(number_names=True))


def test_a_footer_is_left_out_wherever_the_batches_end(monkeypatch):
    monkeypatch.setattr("tabtrust.io.delimited._BLOCK", 4)
    name = saved("town,zip\nKöln,01234\nYork,\nTotal,2\n\nSource: ours\n")
    assert cells(name, Layout(footer_rows=2)) == TABLE


@pytest.mark.parametrize("peek", [False, True])
def test_a_total_is_refused_until_settled(peek):
    name = saved("town,n\nYork,1\nHull,2\nTotal,3\n")
    with pytest.raises(InputError, match=r"looks like a total.*footer_rows=1"):
        cells(name, peek=peek)
    assert cells(name, Layout(footer_rows=1), peek)["n"] == ["1", "2"]
    assert cells(name, Layout(footer_rows=0), peek)["n"] == ["1", "2", "3"]


def test_a_header_that_is_not_utf_8_is_refused_before_its_names_are_used():
    with pytest.raises(InputError, match=r"line 1, column 2 is not utf-8.*encoding"):
        open_table(saved("a,Größe\n".encode("cp1252")))


def test_without_a_header_the_first_line_is_a_row():
    name = saved("\ufeff39,x\n50,y\n")
    assert cells(name, Layout(no_header=True)) == {"column_1": ["39", "50"], "column_2": ["x", "y"]}


def test_a_header_row_vouches_for_names_that_look_like_data():
    assert cells(saved("2019,2020\n1,2\n"), Layout(header_row=1)) == {"2019": ["1"], "2020": ["2"]}


def test_opening_depends_on_the_header_alone():
    source = open_table(saved(b'a;b\n1,2,3,4,"\xff\n'))
    assert (source.names, source.delimiter) == (("a", "b"), ";")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2\nSECRET,2,3\n", "line 3 has 3 cells but the header has 2"),
        ('a,b\n"x\ny",2\nSECRET,2,3\n', "line 4 has 3 cells"),
        ('a,b\n1,"SECRET\n2,3\n', "line 2, column 2 opens a quotation"),
        ('a,"b\nSECRET,1\n2,3\n', "line 1, column 2 opens a quotation"),
        ('a,b\n1,"SECRET"x\n', "line 2, column 2 has a stray quotation mark"),
        ('a,b\n1,5" SECRET\n2,3\n', "line 2, column 2 has a stray quotation mark"),
        ('a,b\n"" SECRET",\n""x"\n', "line 2, column 1 has a stray quotation mark"),
        (b"a,b\r\n1,2\r\n3,SECRET\xe9\r\n", "line 3, column 2 is not utf-8"),
        ("SECRET,39\nx,40\n", "line 1 may be a person.*column 2 is a number"),
        ("SECRET,2020-01-01\n", "column 2 is a date"),
        ("x,SECRET\ny,SECRET\n", "column 2 is also a value"),
        ("SECRET,b,SECRET\n", "columns 1 and 3 have the same name"),
        ("a,,c\n1,SECRET,3\n", "line 1: column 2 has no name"),
        ("Title,,\nSECRET,b,c\n", "column 2 has no name.*header_row"),
        ("Title\nSECRET,b\n", "line 2 has 2 cells.*header_row"),
        ("a,SECRET\n".encode("utf-16"), "encoding"),
        ("", "no header line"),
    ],
)
def test_a_broken_file_is_located_but_never_quoted(content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        cells(saved(content))
    assert "SECRET" not in str(caught.value)


def test_a_file_that_is_not_in_the_named_encoding_is_refused():
    with pytest.raises(InputError, match="is not utf-16 text"):
        cells(saved("a,b\n1,2\n"), Layout(encoding="utf-16"))


@pytest.mark.parametrize(
    "settings",
    [{"header_row": 0}, {"header_row": 1, "no_header": True}, {"encoding": "hex"}],
)
def test_an_impossible_layout_is_refused(settings):
    with pytest.raises(InputError, match=r"header_row|not an encoding"):
        Layout(**settings)


@pytest.mark.parametrize("name", ["t.pdf", "t.gz", "t.xlsx.gz", "t"])
def test_other_formats_are_told_what_to_save_as(name):
    with pytest.raises(InputError, match=r"Save it as \.csv"):
        open_table(saved("a\n1\n", name))


@settings(max_examples=400)
@given(st.lists(st.sampled_from(['"', '"', '""', ",", ",", "\n", "x", "y"]), max_size=14))
def test_rows_are_read_as_the_standard_library_reads_them_or_refused(pieces):
    body = "".join(pieces)
    try:
        table = cells(saved("a,b,c\n" + body))
    except InputError as error:
        assert "line" in str(error)
        return
    rows = [[cell.strip() or None for cell in row] for row in csv.reader(io.StringIO(body))]
    expected = [tuple([*row, None, None][:3]) for row in rows if any(row)]
    assert list(zip(*table.values(), strict=True)) == expected


@settings(max_examples=150)
@given(st.binary(max_size=20) | st.text('ab1,;"\n\r\t \ufeff', max_size=12))
def test_any_file_gives_a_table_or_a_message(content):
    try:
        assert cells(saved(content))
    except InputError as error:
        assert "\n" not in str(error)


def test_a_person_in_a_column_of_lists_never_becomes_a_private_header(folder):
    (folder / "t.csv").write_text("diagnoses\nHIV;rare\n" + "flu;cold\n" * 20)
    with pytest.raises(InputError, match=r"title or the header.*1 or 2") as refusal:
        open_table("t.csv")
    assert "HIV" not in str(refusal.value)
    assert open_table("t.csv", Layout(header_row=1)).names == ("diagnoses",)
