"""Awkward cells, and shorthands for looking at tables."""

import numpy as np
import polars as pl
from hypothesis import strategies as st

from tabtrust.io.reading import open_table

AWKWARD = [
    *("", " ", "NA", "?", "-", "nan", "inf", "-inf", "(other)", "true", "FALSE", "=1+1", "\0"),
    *("0", "-0", "7", "007", "-5", "1.5", "1,5", "1,234", "1.234,5", "1 234,5", "$1,200.50", "5%"),
    *("1e300", "-1.7e308", "1.7e308", "1e999", "1e-320", "1e-7", "9" * 30, "9007199254740993"),
    *("2020-02-29", "2021-02-29", "0000-00-00", "1000-01-01", "9999-12-31 23:59:59-12:00"),
    *("31/12/2020", "01/02/2020", "12/31/99", "5 Jan 2020", "2020-01-01 99:99", "é 5, 2020"),
    *("2020-01-01T10:00:00Z", "1/13/2020 1:05 PM", "\u0661\u0662", "\uff11\uff12", "日本"),
]

cell_texts = st.one_of(
    st.none(),
    st.sampled_from(AWKWARD),
    st.text("0123456789.,-+/:eE $%TZ", max_size=12),
    st.floats().map(repr),
    st.text(max_size=5),
)


def strings(*texts):
    return pl.Series(texts, dtype=pl.String)


def cells(data, layout=None, peek=False):
    """The text of each cell, by column, as every later stage sees it."""
    rows = open_table(data, layout, peek=peek).read()
    table = {}
    for name in rows.names:
        seen = []

        def number(texts, seen=seen):
            seen.extend(texts)
            return np.arange(len(texts))

        table[name] = [seen[index] for index in rows.map(name, number)]
    return table
