import datetime

import numpy as np
import polars as pl
import pytest

from tabtrust.data.breakdowns import MOST_PARTS, Breakdown
from tabtrust.errors import InputError
from tabtrust.parsing.rows import Rows


def parts(**columns):
    return Breakdown.of(Rows(pl.DataFrame(columns)), list(columns))


def test_columns_are_crossed_and_each_row_is_in_one_part():
    found = parts(job=["b", "a", None, "b", "a"], site=[10, 9, 9, 10, 10])
    assert found.values == (("a", "9"), ("a", "10"), ("b", "10"), ("(missing)", "9"))
    assert [each.tolist() for each in found.members] == [[1], [4], [0, 3], [2]]
    assert found.key(2) == {"job": "b", "site": "10"}


@pytest.mark.parametrize(
    ("days", "period", "first", "last"),
    [
        (400, "month", "2019-12", "2021-01"),
        (2000, "quarter", "2019-Q4", "2025-Q2"),
        (9000, "year", "2019", "2044"),
    ],
)
def test_dates_become_the_finest_periods_that_are_few(days, period, first, last):
    start = datetime.date(2019, 12, 31)
    found = parts(on=[str(start + datetime.timedelta(each)) for each in range(days - 5, -1, -5)])
    assert (found.periods, found.values[0], found.values[-1]) == ((period,), (first,), (last,))
    assert (np.diff(found.ids) <= 0).all()


def test_months_in_words_are_in_time_order():
    found = parts(on=["Mar-2018", "Dec-2017", "Feb-2018"])
    assert found.ids.tolist() == [2, 0, 1]
    assert found.periods == ("month",)


def test_too_many_parts_are_refused():
    with pytest.raises(InputError, match="limit"):
        parts(id=np.arange(MOST_PARTS + 1))
    with pytest.raises(InputError, match="limit"):
        parts(a=np.arange(900) % 30, b=np.arange(900) // 30)
