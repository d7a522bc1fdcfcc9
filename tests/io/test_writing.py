import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_samples import cells, strings

from tabtrust import InputError, Layout
from tabtrust.files import write_together
from tabtrust.io.writing import table_writer
from tabtrust.parsing.rows import escape, unescape

words = st.text("=+-@'\"a1 (,;|\t\n", min_size=1, max_size=6).map(str.strip).filter(bool)


def write(path, *frames, delimiter=","):
    write_together({path: table_writer(path, lambda as_text: iter(frames), delimiter)})
    return path


@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "+cmd|x", "-A1", "-1+SUM(1)", "'=1"])
def test_a_formula_gets_an_apostrophe(text):
    assert escape(strings(text)).to_list() == [f"'{text}"]


@pytest.mark.parametrize("text", ["-5", "- 50000.", "<=50K", "+1", "-", "=", "'tis", "a=b"])
def test_harmless_text_is_untouched(text):
    assert escape(strings(text)).to_list() == unescape(strings(text)).to_list() == [text]


@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ","), ("t.csv", ";"), ("t.tsv", ",")])
@given(names=st.lists(words, min_size=2, max_size=3, unique=True), texts=st.lists(words))
def test_names_and_escaped_cells_read_back_unchanged(name, delimiter, names, texts, tmp_path):
    names[0] = f"{names[0]}a"
    names = [*dict.fromkeys(names), "z"]
    frame = pl.DataFrame(dict.fromkeys(names, escape(strings(*texts))))
    path = write(tmp_path / name, frame, delimiter=delimiter)
    assert cells(path, Layout(header_row=1, header_lines=1)) == dict.fromkeys(names, texts)


@pytest.mark.parametrize(
    ("name", "delimiter", "text"),
    [
        ("t.csv", ";", "'=a;b\n1;2\n1;2\n"),
        ("t.csv", "\t", "'=a,b\n1,2\n1,2\n"),
        ("t.TSV", ";", "'=a\tb\n1\t2\n1\t2\n"),
    ],
)
def test_batches_follow_one_header_in_the_inputs_dialect(name, delimiter, text, tmp_path):
    frame = pl.DataFrame({"=a": ["1"], "b": ["2"]})
    assert write(tmp_path / name, frame, frame, delimiter=delimiter).read_text() == text


def test_a_lone_missing_cell_is_not_a_blank_line(tmp_path):
    path = write(tmp_path / "t.csv", pl.DataFrame({"a": [None, "x"]}))
    assert path.read_text() == 'a\n""\nx\n'


@pytest.mark.parametrize("rows", [0, 2])
def test_parquet_keeps_types_and_escapes_nothing(rows, tmp_path):
    frame = pl.DataFrame({"=a": ["=1+1", None], "b": [1, 2]}).head(rows)
    path = write(tmp_path / "t.parquet", frame, frame)
    assert pl.read_parquet(path).equals(pl.concat([frame, frame]))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_failure_in_a_later_batch_keeps_its_message_and_leaves_no_file(name, tmp_path):
    def batches(as_text):
        yield pl.DataFrame({"a": ["1"]})
        raise InputError("no more")

    with pytest.raises(InputError, match=r"^no more$"):
        write_together({tmp_path / name: table_writer(name, batches)})
    assert not any(tmp_path.iterdir())
