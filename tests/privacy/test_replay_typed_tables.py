"""A stored type or dictionary is a fact about all rows, so it must not show in any output."""

import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clinic import EPSILON
from replaying import distance, record, replay

pytestmark = pytest.mark.usefixtures("seeded_noise")

TOWNS = ["Leeds", "York", "Hull"]
DAYS = [datetime.datetime(2021, 3, day) for day in (1, 2, 3)]


def transcripts(table, neighbour, **settings):
    first = record(table, epsilon=EPSILON, method="mst", **settings)
    return first.calls, replay(first, neighbour).calls


def as_frame(cells):
    # Arrow, in which pandas would keep plain text, cannot hold every Python string.
    column = pd.Series(cells, dtype=object if isinstance(cells[0], str) else None)
    return pd.DataFrame({"cell": column, "town": (TOWNS * len(cells))[: len(cells)]})


@pytest.mark.parametrize(
    ("cells", "added"),
    [
        pytest.param([1, 2, 30], None, id="integers and the first null"),
        pytest.param([1, 2, 30], 2.5, id="integers and a decimal"),
        pytest.param([1, 2, 30], 1e300, id="integers and 1e300"),
        pytest.param([1, 2, 30], "many", id="integers and text"),
        pytest.param([1, 2, 30], 2**70, id="integers and a huge one"),
        pytest.param([0.5, 2.0, -0.0], "many", id="floats and text"),
        pytest.param([1e-5, 2.5e-7, 1e20], "many", id="floats with exponents and text"),
        pytest.param([True, False, True], None, id="booleans and the first null"),
        pytest.param(DAYS, datetime.datetime(2021, 3, 1, 9, 30), id="dates and a time of day"),
        pytest.param(DAYS, "never", id="dates and text"),
        pytest.param(TOWNS, "\udce9", id="text and a lone surrogate"),
        pytest.param([None, None, None], 1, id="nulls and the first value"),
    ],
)
def test_a_row_that_changes_a_pandas_dtype_changes_no_output(cells, added):
    calls = transcripts(as_frame(cells * 60), as_frame([*cells * 60, added]))
    assert any(map(distance, *calls))


@pytest.mark.parametrize(
    ("stored", "added", "widened"),
    [
        pytest.param(pa.int64(), float("nan"), pa.float64(), id="NaN"),
        pytest.param(pa.int64(), 2.5, pa.float64(), id="a decimal"),
        pytest.param(pa.int8(), 1_000, pa.int16(), id="a larger integer"),
        pytest.param(pa.int64(), "many", pa.string(), id="text"),
    ],
)
def test_a_row_that_changes_a_parquet_type_changes_no_output(tmp_path, stored, added, widened):
    cells = pa.array([1, 2, 30] * 60, stored)
    longer = pa.concat_arrays([pa.array([added], widened), cells.cast(widened)])
    pq.write_table(pa.table({"cell": cells}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"cell": longer}, metadata={"rows": "181"}), tmp_path / "b.parquet")
    assert any(map(distance, *transcripts(tmp_path / "a.parquet", tmp_path / "b.parquet")))


@pytest.mark.parametrize(
    ("dtype", "infinity"), [(pl.Date, 2**31 - 1), (pl.Datetime("us"), 2**63 - 1)], ids=str
)
def test_the_date_that_databases_write_for_infinity_changes_no_output(dtype, infinity):
    days = pl.Series("until", DAYS * 60).cast(dtype)
    longer = pl.concat([days, pl.Series("until", [infinity]).cast(dtype)])
    assert any(map(distance, *transcripts(days.to_frame(), longer.to_frame())))


def test_a_person_who_turns_ids_into_floats_changes_no_output():
    rows = [{"patient": index // 3, "age": 20 + index % 7} for index in range(900)]
    longer = [{"patient": None, "age": None}] * 20 + rows
    calls = transcripts(pd.DataFrame(rows), pd.DataFrame(longer), person="patient")
    assert any(map(distance, *calls))


@pytest.mark.parametrize("container", ["pandas", "polars", "arrow", "parquet"])
def test_unused_dictionary_entries_reach_not_even_a_mechanism(tmp_path, container):
    def table(entries):
        frame = pd.DataFrame({"town": pd.Categorical(TOWNS * 60, entries)})
        path = tmp_path / f"{len(entries)}.parquet"
        frame.to_parquet(path)
        return {
            "pandas": frame,
            "polars": pl.DataFrame({"town": TOWNS * 60}, {"town": pl.Enum(entries)}),
            "arrow": pa.Table.from_pandas(frame),
            "parquet": path,
        }[container]

    calls = transcripts(table(TOWNS), table(["Aberdeen", *reversed(TOWNS)]))
    assert not any(map(distance, *calls))
