import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabtrust.data import edges
from tabtrust.data.coding import Coded
from tabtrust.parsing.rows import Rows

STRATEGIES = edges.quantile_edges, edges.midpoint_edges, edges.round_quantile_edges


def coded(values):
    column = Coded.of("x", [Rows(pl.DataFrame({"x": values}))])
    return column, column.counts[0]


@given(st.lists(st.integers(1, 50), min_size=13, max_size=60), st.integers(1, 12))
def test_quantiles_are_those_of_the_sorted_rows(counts, ranges):
    rows = np.arange(len(counts)).repeat(counts)
    expected = [rows[-(-len(rows) * at // ranges) - 1] for at in range(1, ranges + 1)]
    assert edges.quantile_ends(np.array(counts), ranges).tolist() == expected


def test_quartiles_of_a_hundred_numbers():
    column, counts = coded(np.arange(1, 101))
    assert edges.quantile_edges(column, counts, 4).tolist() == [26, 51, 76]
    assert edges.midpoint_edges(column, counts, 4).tolist() == [25.5, 50.5, 75.5]
    assert edges.round_quantile_edges(column, counts, 4).tolist() == [10, 50, 60, 100]
    assert edges.round_edges(column, counts * 100.0, 11, 0).tolist() == [*range(10, 100, 10)]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_few_numbers_each_keep_a_range(strategy):
    column, counts = coded([1] * 90 + [2, 5, 70])
    bins = np.searchsorted(strategy(column, counts, 4), column.numbers, side="right")
    assert bins.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("values", [["a", "b"], [3, 3], [None, 3]])
def test_there_is_no_edge_without_two_numbers(strategy, values):
    assert strategy(*coded(values), 4).size == 0


def test_a_spike_leaves_ranges_for_the_other_numbers():
    column, counts = coded([0] * 900 + [*range(1, 101)])
    assert edges.quantile_edges(column, counts, 10).tolist() == [1]
    assert len(edges.midpoint_edges(column, counts, 10)) == 5


def test_a_round_edge_sets_no_rare_number_apart():
    column, counts = coded([1] * 50 + [2] * 50 + [987_654] * 3)
    assert edges.round_edges(column, counts * 1.0, 11, 12).tolist() == [2]
