import json
import pickle

import numpy as np
import polars as pl
import pytest

from tabtrust.data.binning import MISSING, REST, BinnedColumn, Binning, quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.parsing.notation import Numbers
from tabtrust.parsing.rows import Rows

DAY = np.datetime64("2020-01-01").astype(float)
COLUMNS = {
    "numbers": ([*map(str, range(100)), None, "NA"], [30, 60]),
    "numbers and words": ([*map(str, range(100)), *["<5"] * 11, "lost"], [30]),
    "decimal commas": ([f"{at},5" for at in range(100)], [30.5]),
    "dates": ([f"{day}/06/{year}" for day in range(13, 29) for year in (2019, 2020)], [DAY]),
    "text": (["a"] * 20 + ["b"] * 11 + ["rare"] * 10 + [None], []),
}


def table(cells):
    return Rows(pl.DataFrame({"x": cells}))


def binned(cells, edges=(), labels=10):
    column = Coded.of("x", [table(cells)])
    people = column.counts[0] * 1.0
    return BinnedColumn.of(column, people, 11, edges=np.array(edges, float), labels=labels)


def named(column):
    return [column.names[at] for at in column.rows(0)]


@pytest.mark.parametrize(("cells", "edges"), COLUMNS.values(), ids=COLUMNS)
def test_a_saved_binning_gives_the_training_rows_their_own_bins(cells, edges):
    fitted = binned(cells, edges)
    saved = Binning.from_json(json.loads(json.dumps(fitted.for_model().to_json())))
    assert saved.size == len(fitted.names)
    assert saved.codes(table(cells)).tolist() == fitted.rows(0).tolist()
    assert saved.encode(pl.Series(cells)).tolist() == fitted.rows(0).tolist()


def test_a_model_holds_no_rare_value():
    fitted = binned(*COLUMNS["text"])
    assert "rare" in fitted.column.labels
    assert b"rare" not in pickle.dumps(fitted.for_model())


def test_a_range_includes_its_edge_and_stops_short_of_the_next():
    binning = Binning("x", Numbers(), np.array([30.0, 60.0]), ())
    assert binning.codes(table([29.9, 30, 59.9, 60, None])).tolist() == [0, 1, 1, 2, 4]
    assert [binning.bounds(0, 1), binning.bounds(1, 3)] == [(-np.inf, 30), (30, np.inf)]


def test_new_rows_may_be_written_otherwise():
    amounts = Binning("x", Numbers(), np.array([1_000.0, 5_000.0]), ())
    assert amounts.encode(pl.Series(["$999", "4,500", "?", "lots"])).tolist() == [0, 1, 4, 3]
    words = Binning("x", None, np.zeros(0), ("Yes", "1"))
    assert words.encode(pl.Series(["YES", "1.0", "?", None])).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("numbers", ("under 30", "30 to 59", "60 or more")),
        ("numbers and words", ("under 30", "30 or more", "<5")),
        ("dates", ("before 2020-01-01", "2020-01-01 or later")),
        ("text", ("a", "b")),
    ],
)
def test_names_show_no_extreme_or_rare_value(kind, names):
    assert binned(*COLUMNS[kind]).names == (*names, REST, MISSING)


def test_a_label_that_is_taken_away_joins_the_rest_or_the_missing():
    fitted = binned(*COLUMNS["text"])
    assert named(fitted.with_labels(["new", "b"])) == [REST] * 20 + named(fitted)[20:]
    assert named(fitted.without({"a"})) == [MISSING] * 20 + named(fitted)[20:]


def test_quantile_bins_are_numbered_without_gaps():
    column = Coded.of("x", [table([*map(str, range(8)), "b", "b", "a", "c", None])])
    bins = quantile_bins(column, column.counts[0], 2, 1)
    assert bins[column.ids[0]].tolist() == [0] * 4 + [1] * 4 + [2, 2, 3, 3, 4]
