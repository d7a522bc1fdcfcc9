"""The curator's views: one budget for all of them, and queries whose sensitivity it enforces."""

import gc
import math
import weakref
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.aggregates.domain import Domain
from tabtrust.data.schema import load_schema
from tabtrust.errors import BudgetError, InputError
from tabtrust.io.reading import open_table
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.ledger import Ledger, read_ledger
from tabtrust.privacy.sums import SumQuery
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.privacy.views import EncodedView, RawView

pytestmark = pytest.mark.usefixtures("seeded_noise")


@dataclass(frozen=True)
class WholeNumbers:
    name: str
    size: int

    def encode(self, texts):
        return texts.cast(pl.Int64).fill_null(0).to_numpy()


def view_of(curator, columns):
    source = open_table(pl.DataFrame(columns), None)
    return curator.view(source.parts(), load_schema(None, source.names, curator.budget.unit.person))


def encoded(columns, size, unit=None):
    """A view with next to no noise, of all the columns but the person."""
    curator = Curator(Budget(1e6, 1e-9, False, unit or PrivacyUnit()))
    coders = [WholeNumbers(name, size) for name in columns if name != "who"]
    return view_of(curator, columns).encode(coders, Domain([size] * len(coders)))


def test_two_tables_share_one_unit_one_budget_and_one_charge(tmp_path):
    budget = Budget(1e5, 1e-9, False, PrivacyUnit("who", 2))
    curator = Curator(budget, Ledger(tmp_path / "ledger"))
    people = view_of(curator, {"who": ["a", "b", "c"]})
    assert read_ledger(tmp_path / "ledger").rho == budget.rho
    visits = view_of(curator, {"who": ["a"] * 50 + ["b"]})
    assert curator.account == read_ledger(tmp_path / "ledger")
    assert [each.rho for each in curator.account.releases] == [budget.rho]
    assert [each.row_count(0.4 * budget.rho).counts[0] for each in (people, visits)] == [3, 3]
    with pytest.raises(BudgetError):
        people.row_count(0.4 * budget.rho)


def test_a_stop_does_not_pay_for_a_later_view(tmp_path):
    budget = Budget(10, 1e-9, False)
    curator = Curator(budget, Ledger(tmp_path / "ledger"))
    with pytest.raises(InputError):
        view_of(curator, {"patient_id": [f"p{at // 3}" for at in range(900)]})
    assert curator.account is None
    view_of(curator, {"age": [30]})
    stop, release = read_ledger(tmp_path / "ledger").releases
    assert (stop.stopped, release.rho) == (True, budget.rho)


def test_the_text_is_freed_before_marginals_are_measured(monkeypatch):
    cells, alive = [], []
    encode, measure = RawView.encode, EncodedView.measure

    def noting_encode(view, *given):
        cells.append(weakref.ref(view._cells))
        return encode(view, *given)

    def noting_measure(view, *given):
        alive.append(cells[0]() is not None)
        return measure(view, *given)

    monkeypatch.setattr(RawView, "encode", noting_encode)
    monkeypatch.setattr(EncodedView, "measure", noting_measure)
    gc.disable()
    try:
        tabtrust.synth(pl.DataFrame({"a": ["x", "y"] * 200, "b": [1, 2] * 200}), epsilon=50)
    finally:
        gc.enable()
    assert set(alive) == {False}


def test_sums_are_of_clipped_values_and_of_rows_that_have_a_cell():
    def of_rows(codes):
        amounts = np.array([0.25, 1e300, -np.inf, np.nan, 1.0])[codes[0]]
        return [np.array([0, 0, 1, 1, -1])[codes[0]]], [amounts, amounts]

    view = encoded({"x": [0, 0, 1, 2, 3, 4]}, 5)
    sums = view.sums(SumQuery([2], (2.0, 0.125), of_rows))
    noisy = sums.measure(0, [0, 1], view.budget.rho / 2, "test")
    assert noisy.counts == pytest.approx(np.array([[2.5, -2], [0.375, -0.125]]), abs=0.01)
    assert sums.choose_largest(view.budget.left, "test") == (0, 0)


def test_the_noise_on_sums_covers_every_value_of_every_row_of_a_person():
    view = encoded({"who": ["a"], "x": [0]}, 2, PrivacyUnit("who", 3))
    query = SumQuery([2], (1.0, 0.5, 2.0), lambda codes: ([codes[0]], [codes[0] * 1.0] * 3))
    sigma = view.sums(query).measure(0, [0], 0.5, "test").sigma
    assert 1 <= sigma / (3 * math.hypot(1, 0.5, 2)) < 1.001


@pytest.mark.parametrize("cells", [[0, 0], [0, 2], [-1]])
def test_no_row_can_be_measured_twice_for_one_price(cells):
    view = encoded({"x": [0, 1]}, 2)
    query = SumQuery([2, 2], (1.0,), lambda codes: ([codes[0]] * 2, [codes[0] * 1.0]))
    with pytest.raises(ValueError, match="distinct"):
        view.sums(query).measure(0, cells, 1.0, "test")
    assert view.budget.steps == []


def test_rows_of_a_table_with_more_cells_than_int64_are_told_apart():
    view = encoded({"x": [0, 1, 1]} | {f"c{at}": [0, 0, 0] for at in range(8)}, 256)
    query = SumQuery([2], (1.0,), lambda codes: ([codes[0]], [np.ones(codes.shape[1])]))
    noisy = view.sums(query).measure(0, [0, 1], view.budget.left, "test")
    assert noisy.counts[0] == pytest.approx([1, 2], abs=0.01)
