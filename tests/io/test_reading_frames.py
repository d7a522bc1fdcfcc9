import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from table_samples import cells

from tabtrust import InputError
from tabtrust.io.frames import from_polars
from tabtrust.io.reading import open_table
from tabtrust.parsing.rows import Rows

FRAME = pl.DataFrame(
    {
        "whole": [1, None, -3],
        "real": [0.1, 2.0, None],
        "text": ["007", "NA", None],
        "flag": [True, None, False],
        "day": [dt.date(2020, 2, 29), None, dt.date(1950, 1, 1)],
        "moment": [dt.datetime(2020, 1, 1, 10, 30), dt.datetime(2020, 1, 2), None],
        "zoned": pl.Series([dt.datetime(2020, 1, 1, 1), None, None]).dt.replace_time_zone("CET"),
    }
)
TEXTS = {
    "whole": ["1", None, "-3"],
    "real": ["0.1", "2", None],
    "text": ["007", "NA", None],
    "flag": ["true", None, "false"],
    "day": ["2020-02-29", None, "1950-01-01"],
    "moment": ["2020-01-01 10:30:00", "2020-01-02", None],
    "zoned": ["2020-01-01T00:00:00Z", None, None],
}
CONTAINERS = {
    "polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "arrow": pl.DataFrame.to_arrow,
    "arrow batch": lambda frame: frame.to_arrow().to_batches()[0],
    "pandas": pl.DataFrame.to_pandas,
    "pandas nullable": lambda frame: frame.to_pandas().convert_dtypes(),
    "pandas objects": lambda frame: frame.to_pandas().astype(object),
    "pandas on arrow": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_cells(container):
    assert cells(CONTAINERS[container](FRAME)) == TEXTS


@pytest.mark.parametrize("container", ["polars", "arrow", "pandas", "pandas on arrow"])
def test_a_container_without_rows_keeps_its_columns(container):
    assert cells(CONTAINERS[container](FRAME.clear())) == {name: [] for name in TEXTS}


def test_parquet_gives_the_same_cells_without_its_pandas_index(tmp_path):
    FRAME.to_pandas().set_axis([5, 9, 2]).to_parquet(tmp_path / "[a]*.parquet")
    assert cells(tmp_path / "[a]*.parquet") == TEXTS


@pytest.mark.parametrize(
    ("library", "kind"),
    [("polars", pl.DataFrame), ("pandas", pd.DataFrame), ("pyarrow", pa.Table)],
)
def test_a_table_goes_out_in_the_kind_asked_for_with_the_same_cells(library, kind):
    table = from_polars(FRAME, library)
    assert isinstance(table, kind)
    assert open_table(table).library == library
    assert cells(table) == TEXTS


def test_integers_with_gaps_stay_integers_in_pandas():
    assert from_polars(FRAME, "pandas")["whole"].dtype == "Int64"


@given(st.lists(st.floats(), min_size=1, max_size=5), st.sampled_from([np.float32, np.float64]))
@example([9.999999499470112e17], np.float32)
def test_a_word_among_floats_changes_no_other_cell(numbers, width):
    with np.errstate(over="ignore"):
        values = np.array([*numbers, 1e-7, 2.5e-5, 1e22], dtype=width)
    mixed = pd.Series([*values, "word"], dtype=object)
    assert cells(mixed.to_frame("x"))["x"][:-1] == cells(pd.DataFrame({"x": values}))["x"]


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (pd.array([0.1, None], dtype="Float32"), ["0.1", None]),
        (pd.Categorical(["b"], categories=["a", "b"]), ["b"]),
        (pd.Series([Decimal("1.50"), Decimal("100")]), ["1.5", "100"]),
        (pd.Series(["\ud800", " é ", " ", [1]], dtype=object), ["?", "é", None, "[1]"]),
        (pd.Series([dt.datetime.max.replace(tzinfo=dt.UTC)]), ["9999-12-31T23:59:59.999999Z"]),
    ],
)
def test_odd_pandas_columns_are_spelt_plainly(column, texts):
    assert cells(pd.DataFrame({"x": column})) == {"x": texts}


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("us"), pl.Datetime("ms", "UTC")])
def test_a_date_at_infinity_is_missing(dtype):
    largest = 2**31 - 1 if dtype == pl.Date else 2**63 - 1
    frame = pl.DataFrame({"x": pl.Series([largest, -largest, 0]).cast(dtype)})
    assert [text and text[:10] for text in cells(frame)["x"]] == [None, None, "1970-01-01"]


def test_only_a_named_pandas_index_is_a_column():
    frame = pd.DataFrame({0: [1]}, index=[7])
    assert cells(frame) == {"0": ["1"]}
    assert cells(frame.rename_axis("id")) == {"id": ["7"], "0": ["1"]}


def test_spellings_of_one_text_are_counted_together():
    texts, counts = Rows(pl.DataFrame({"x": ["a", " a", "", None, "b"]})).distinct("x")
    assert dict(zip(texts, counts, strict=True)) == {"a": 2, None: 2, "b": 1}


def test_the_rows_kept_of_a_person_do_not_depend_on_order_or_on_other_people():
    frame = pl.DataFrame({"id": ["a", " a", "a", "b", None, "", None], "x": range(7)})

    def kept(rows):
        return set(Rows(rows).at_most(2, "id").frame["x"])

    assert [len(kept(frame) & person) for person in ({0, 1, 2}, {3}, {4, 5, 6})] == [2, 1, 2]
    assert kept(frame.reverse()) == kept(frame)
    assert kept(frame.head(3)) == kept(frame) & {0, 1, 2}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ([[1, 2]], "A list is not a table"),
        (pl.DataFrame(), "no columns"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "Two columns are named '1'"),
        (pa.table([[1], [2]], names=["a", "a"]), "Two columns are named 'a'"),
        (pl.DataFrame({"x": [[1]]}), "'x' has the type List"),
        (pd.DataFrame({"x": np.array([1], "m8[s]")}), "'x' has the type Duration"),
        (pl.DataFrame(np.zeros((1, 1001))), "1,001 columns"),
    ],
)
def test_what_is_no_table_of_plain_cells_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        cells(table)


@pytest.mark.parametrize("kept", [0, 10, -5])
def test_a_cut_parquet_file_is_called_damaged(kept, tmp_path):
    path = tmp_path / "t.parquet"
    FRAME.write_parquet(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="damaged"):
        cells(path)
