"""A warning that one row's value sets off would tell neighbours apart."""

import pickle
import sys
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from replaying import LeakError, record, replay

from tabtrust.aggregates import cells
from tabtrust.aggregates.cells import CodedCells, quietly
from tabtrust.aggregates.domain import Domain
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.sums import SumQuery
from tabtrust.privacy.views import RawView

pytestmark = pytest.mark.usefixtures("seeded_noise")
LARGEST = sys.float_info.max
"""SPSS writes its negative for a missing value."""


def overflowing(rows):
    """A zero for each row, by way of an overflow and an invalid difference."""
    size = len(rows["a"]) if isinstance(rows, dict) else rows.shape[-1]
    infinite = np.full(size, LARGEST) * 2
    return np.isfinite(infinite - infinite).astype(np.int64)


CODER = SimpleNamespace(name="a", size=2, encode=overflowing)
READERS = {"a": overflowing}
SUMS = SumQuery([1], [1.0], lambda codes: ([overflowing(codes)], [overflowing(codes)]))
QUESTIONS = {
    "histogram": lambda view: view.histogram(CODER, 0.1, ""),
    "sampled histogram": lambda view: view.histogram(CODER, 0.1, "", 2),
    "tallies": lambda view: view._cells.tallies("a", lambda texts: [overflowing(texts)], [1]),
    "text sums": lambda view: view.text_sums("a", lambda texts: overflowing(texts)[None], 0.1, ""),
    "codes and sums": lambda view: view.encode([CODER] * 2, Domain([2, 2])).sums(SUMS),
    "beside": lambda view: view.beside("b", READERS, lambda rows: overflowing(rows) / 1),
    "cells": lambda view: view.row_tests(READERS).histogram(overflowing, 1, 0.1, ""),
    "sampled scores": lambda view: view.row_tests(READERS, 2).scores([(overflowing, 1)]),
    "sparse counts": lambda view: view.row_tests(READERS).sparse_counts(
        lambda rows: overflowing(rows)[None] > 0, 1, 0.1, ""
    ),
}


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("question", QUESTIONS)
def test_no_function_that_is_applied_to_the_rows_warns_in_any_thread(question, parts, monkeypatch):
    monkeypatch.setattr("tabtrust.kernels.THREADS", 2)
    # A column of few texts would be counted in this thread.
    monkeypatch.setattr(cells, "_merged", lambda first, second: (first[0] + second[0], {}))
    rows = Rows(pl.DataFrame({"a": [*map(str, range(40))]}))
    view = RawView(Budget(10, 1e-9, False), CodedCells(LocalParts.of(*[rows] * parts)))
    with warnings.catch_warnings(action="error"):
        QUESTIONS[question](view)


def test_a_quiet_function_can_be_sent_to_another_process():
    sent = pickle.loads(pickle.dumps(partial(quietly, overflowing)))
    with warnings.catch_warnings(action="error"):
        assert not sent(np.ones(3)).any()


@pytest.fixture
def prices(rng):
    return pl.DataFrame({"price": rng.integers(4, 40_000, 5_000) / 4})


@pytest.mark.parametrize("price", [LARGEST, -LARGEST, 5e-324])
def test_a_price_at_an_end_of_the_floats_changes_no_output(prices, price):
    first = record(prices, epsilon=2, method="mst")
    assert any("spacing._confirmed" in call.askers for call in first.calls)
    replay(first, prices.vstack(pl.DataFrame({"price": [price]})))


def test_a_warning_about_one_row_is_caught(prices, monkeypatch):
    def aloud(work, texts):
        if isinstance(texts, pl.Series):
            np.square(texts.cast(pl.Float64, strict=False).to_numpy())
        return quietly(work, texts)

    monkeypatch.setattr(cells, "quietly", aloud)
    first = record(prices, epsilon=2, method="mst")
    with pytest.raises(LeakError, match="outputs differ: warnings"):
        replay(first, prices.vstack(pl.DataFrame({"price": [-LARGEST]})))
