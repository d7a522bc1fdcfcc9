import datetime as dt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_samples import strings

from tabtrust.parsing.notation import Dates, Grid, Numbers, value_of

GERMAN = Numbers(2, 2, ",", ".")


def seconds(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize(
    ("notation", "text", "value"),
    [
        (Numbers(0, integer=True), "-5", -5),
        (Numbers(0, 1), "39.0", 39),
        (Numbers(2, 0), "100", 100),
        (Numbers(2, 2), "0.50", 0.5),
        (Numbers(), "1e+300", 1e300),
        (Numbers(2, 2, ".", ",", "$"), "-$1,234,567.50", -1234567.5),
        (Numbers(1, 1, suffix="%"), "12.5%", 12.5),
        (Numbers(2, 2, ",", ".", suffix=" €"), "1.000,00 €", 1000),
        (Numbers(1, 1, ",", " "), "12 345,6", 12345.6),
        (Numbers(0, 0, ".", "'", integer=True), "1'000", 1000),
        (Dates(), "1970-01-02", 1),
        (Dates("%d/%m/%Y"), "01/02/1970", 31),
        (Dates("%m/%d/%y"), "01/02/70", 1),
        (Dates("%b %d, %Y"), "Dec 31, 1969", -1),
        (Dates(clock=" %H:%M"), "2020-03-01 13:05", seconds(2020, 3, 1, 13, 5)),
        (Dates(clock=" %I:%M %p"), "2020-03-01 12:05 AM", seconds(2020, 3, 1, 0, 5)),
        (Dates(clock=" %I:%M %p"), "2020-03-01 12:05 PM", seconds(2020, 3, 1, 12, 5)),
        (Dates(clock="T%H:%M:%SZ"), "2020-03-01T00:00:01Z", seconds(2020, 3, 1, 0, 0, 1)),
        (Dates(clock="T%H:%M:%S%:z"), "2020-03-01T00:00:00+00:00", seconds(2020, 3, 1)),
    ],
)
def test_a_text_is_read_and_written_back_as_it_was(notation, text, value):
    assert notation.parse(strings(text)).tolist() == [value]
    assert notation.text(np.array([value, np.nan])).to_list() == [text, None]


@pytest.mark.parametrize(
    "time", ["T12:00:00+02:00", " 04:30-0530", " 11:00:00 +01", "T10:00:00.999Z", " 10:00:00 UTC"]
)
def test_a_moment_with_a_zone_is_moved_to_utc(time):
    assert Dates(clock=" %H:%M").parse(strings("2020-03-01" + time)) == seconds(2020, 3, 1, 10)


@pytest.mark.parametrize(
    ("notation", "texts"),
    [
        (Numbers(), [None, "", "nan", "inf", "1e999", "1,5", "5 kg", "0x10"]),
        (Numbers(group_mark=","), [None, "1,5", "1,2345", "0,125", ",", "1,234.5,678"]),
        (Dates(), [None, "2021-02-29", "0000-00-00", "20-01-01", "2020-01-01x"]),
        (Dates("%d/%m/%Y"), ["01/02/24", "12/31/2020"]),
        (Dates(clock=" %H:%M"), ["2020-01-01 99:00", "2020-01-01 10:75", "10:00"]),
    ],
)
def test_what_is_not_in_the_notation_is_no_value(notation, texts):
    assert np.isnan(notation.parse(strings(*texts))).all()


@pytest.mark.parametrize(
    ("notation", "given", "value"),
    [
        (GERMAN, "1.234,5", 1234.5),
        (GERMAN, "1.5", 1.5),
        (GERMAN, 1.234, 1.234),
        (Dates("%d/%m/%Y"), "02/01/1970", 1),
        (Dates("%d/%m/%Y"), "1970-01-02", 1),
        (Dates("%d/%m/%Y"), dt.date(1970, 1, 2), 1),
    ],
)
def test_a_user_may_write_a_value_the_columns_way_or_the_standard_way(notation, given, value):
    assert value_of(notation, given) == value


@given(
    st.integers(-(10**14), 10**14),
    st.integers(0, 6),
    st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " ")]),
    st.sampled_from([("", ""), ("£", ""), ("", " €")]),
)
def test_any_point_of_the_grid_reads_back_exactly(index, decimals, marks, units):
    notation = Numbers(decimals, decimals, *marks, *units)
    values = notation.grid.point(np.array([index, index % 1000, 1], dtype=float))
    assert notation.parse(notation.text(values)).tolist() == values.tolist()


def test_a_grid_steps_to_the_floats_that_digits_give():
    grid, values = Grid(0.1), np.array([0.3, 0.31, -0.3])
    assert grid.at_or_above(values).tolist() == [0.3, 0.4, -0.3]
    assert grid.above(values).tolist() == [0.4, 0.4, -0.2]
    assert grid.below(values).tolist() == [0.2, 0.3, -0.4]


def test_zero_has_no_sign():
    assert Numbers().text(Numbers().parse(strings("-0.0"))).to_list() == ["0"]
