import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_samples import AWKWARD, cell_texts, strings

from tabtrust.data.column import Column
from tabtrust.parsing.notation import Dates, Numbers
from tabtrust.parsing.rows import as_text, unescape


def ranged(notation, *ranges, **options):
    return Column("x", notation, *np.array(ranges, dtype=float).T, **options)


WHOLE = Numbers(0, integer=True)
COLUMNS = {
    "text": Column("x", labels=("007", "=1+1", "NA", "é")),
    "nothing": Column("x"),
    "boolean": Column("x", labels=("FALSE", "true")).as_boolean(),
    "integer": ranged(WHOLE, (-90, -1), (0, 0), (1, 39), (40, 40), (41, 10**9)),
    "listed": ranged(WHOLE, (1, 1), (7, 7), listed=True, missing_words=("NA",), blank="NA"),
    "round": ranged(Numbers(-2, integer=True), (100, 900), (1000, 50_000)),
    "money": ranged(Numbers(2, 2, ",", ".", suffix=" €"), (-0.05, 0.05), (0.06, 12345.67)),
    "extreme": ranged(Numbers(), (-1.7e308, -1e-320), (0, 1e-9), (1e-8, 1.7e308)),
    "with words": ranged(WHOLE, (0, 89), labels=("90+",)),
    "date": ranged(Dates("%d/%m/%Y"), (-9000, -1), (0, 20_000)),
    "moment": ranged(Dates(clock=" %I:%M %p"), (-86_400, 0), (60, 1.2e9)),
    "zoned": ranged(Dates(clock="T%H:%M:%S%:z"), (0, 59), (60, 1e9)),
}
every_column = pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)


@every_column
@given(st.lists(cell_texts, max_size=3))
def test_every_text_has_one_code_whatever_the_other_texts_are(column, texts):
    codes = column.encode(strings(*texts, *AWKWARD))
    assert 0 <= codes.min() <= codes.max() < column.size
    assert [column.encode(strings(text))[0] for text in texts] == codes[: len(texts)].tolist()


@every_column
def test_drawn_values_encode_back_to_their_cell(column, rng):
    codes = np.arange(column.size).repeat(200)
    values = column.draw(codes, rng)
    expected = np.where((codes == column.other) & (not column.is_text), column.missing, codes)
    assert np.array_equal(column.encode(unescape(column.text(codes, values))), expected)
    typed = column.typed(codes, values)
    if column.notation is not None and not column.is_text:
        assert typed.equals(column.notation.typed(values))
    elif not column.boolean:
        assert np.array_equal(column.encode(as_text(typed)), expected)


@every_column
def test_a_column_survives_json(column):
    again = Column.from_json(json.loads(json.dumps(column.to_json())))
    assert again.to_json() == column.to_json()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("text", pl.String),
        ("boolean", pl.Boolean),
        ("integer", pl.Int64),
        ("money", pl.Float64),
        ("with words", pl.String),
        ("date", pl.Date),
        ("zoned", pl.Datetime("us", "UTC")),
    ],
)
@pytest.mark.parametrize("rows", [0, 2])
def test_the_type_does_not_depend_on_the_rows_drawn(name, dtype, rows, rng):
    column = COLUMNS[name]
    codes = np.full(rows, column.missing)
    assert column.typed(codes, column.draw(codes, rng)).dtype == dtype


def test_a_number_outside_every_range_joins_the_nearest_end():
    codes = COLUMNS["integer"].encode(strings("-1e300", "40", "40.0", "1e300", "inf", "x", None))
    assert codes.tolist() == [0, 3, 3, 4, 5, 5, 6]


def test_a_number_that_is_not_listed_is_other():
    assert COLUMNS["listed"].encode(strings("7", "5", "NA")).tolist() == [1, 2, 3]


def test_a_narrow_range_gives_each_value_an_equal_chance(rng):
    values = ranged(WHOLE, (40, 43)).draw(np.zeros(8000, dtype=int), rng)
    assert np.bincount((values - 40).astype(int)) == pytest.approx([2000] * 4, abs=250)


def test_booleans_come_out_as_booleans(rng):
    column, codes = COLUMNS["boolean"], np.arange(4)
    assert column.typed(codes, column.draw(codes, rng)).to_list() == [False, True, None, None]


def test_neighbouring_ranges_of_a_group_are_named_as_one():
    names = COLUMNS["integer"].group_names(np.array([0, 0, 1, 2, 1, 3, 3]))
    assert names == ["-90 to 0", "1 to 39 | 41 to 1000000000", "40", "(other) | (missing)"]
