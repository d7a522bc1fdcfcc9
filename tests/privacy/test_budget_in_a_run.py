"""One release spends all of its budget and never more."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from clinic import METHODS, patients, visits
from hypothesis import given, settings
from hypothesis import strategies as st

import tabtrust
from tabtrust.errors import BudgetError, InputError
from tabtrust.privacy import mechanisms, noise
from tabtrust.privacy.accounting import rho_to_epsilon
from tabtrust.privacy.budget import Budget, BudgetStep, scale_for
from tabtrust.privacy.mechanisms import Request

epsilons = st.floats(-3, 6).map(lambda power: 10**power)
sensitivities = st.integers(1, 10**9)
shares = st.floats(1e-6, 1.5)
repeatable = settings(derandomize=True, deadline=None, max_examples=50)


def charge(budget, sensitivity, rho, delta=0.0):
    step = BudgetStep("test", (), "gaussian", scale_for(sensitivity, rho), rho, delta)
    budget.charge(sensitivity, step)
    return Fraction(sensitivity) ** 2 / Fraction(step.scale) ** 2 / 2


@repeatable
@given(epsilons, st.lists(st.tuples(sensitivities, shares, shares), max_size=12))
def test_no_series_of_requests_takes_more_than_the_budget(epsilon, requests):
    budget = Budget(epsilon, 1e-9, discovers_values=True)
    spent = Fraction(0)
    for sensitivity, of_rho, of_delta in requests:
        before = budget.left, len(budget.steps)
        try:
            spent += charge(budget, sensitivity, of_rho * budget.rho, of_delta * 3e-11)
        except BudgetError:
            assert (budget.left, len(budget.steps)) == before
    assert spent <= budget.rho
    assert sum(Fraction(step.delta) for step in budget.steps) <= budget.discovery_delta


@repeatable
@given(epsilons, sensitivities, st.lists(shares, min_size=1, max_size=30))
def test_any_split_of_what_is_left_can_be_spent_in_full(epsilon, sensitivity, parts):
    budget = Budget(epsilon, 1e-9, discovers_values=False)
    rhos = budget.left * np.array(parts) / sum(parts)
    spent = sum(charge(budget, sensitivity, rho) for rho in rhos)
    assert 0.999 * budget.rho <= spent <= budget.rho


@pytest.mark.parametrize(
    "call",
    [
        lambda *paid: mechanisms.gaussian(*paid, np.arange(2), 1),
        lambda *paid: mechanisms.exponential(*paid, np.arange(2), 1, np.zeros(2), lambda _: True),
        lambda *paid: mechanisms.thresholded(*paid, pl.Series(["a", "b"]), np.arange(2), 1),
    ],
    ids=["gaussian", "exponential", "thresholded"],
)
def test_a_mechanism_that_cannot_pay_draws_nothing(monkeypatch, call):
    for name in ("add_gaussian", "noisy_argmax"):
        monkeypatch.setattr(noise, name, lambda *_: pytest.fail("noise was drawn"))
    budget = Budget(1, 1e-9, discovers_values=True)
    with pytest.raises(BudgetError, match=r"needs rho .* but only .* is left: .* too little"):
        call(budget, Request("test", (), 1.01 * budget.rho, 1e-11))


@pytest.mark.parametrize(
    ("epsilon", "delta"),
    [(0, 1e-9), (float("nan"), 1e-9), (float("inf"), 1e-9), (True, 1e-9), (1, 0), (1, 0.5)],
)
def test_a_promise_that_means_nothing_is_refused(epsilon, delta):
    with pytest.raises(InputError, match="must be a number from"):
        Budget(epsilon, delta, discovers_values=False)


CODES = {"a": [0, 1, 2] * 100, "b": [0, 1] * 150}
ODD_TABLES = {
    "ordinary": (patients(), {}),
    "empty": ({"a": [], "b": []}, {}),
    "one row": (patients()[:1], {}),
    "one column": ({"a": CODES["a"]}, {}),
    "a column of nulls": (CODES | {"c": [None] * 300}, {}),
    "constant columns": ({"a": ["x"] * 300, "b": [1] * 300}, {}),
    "only an id": ({"id": range(300)}, {"person": "id"}),
    "all declared": (CODES, {"schema": {"a": 3, "b": 2}}),
    "too wide for memory": (CODES, {"schema": {"a": 900, "b": 900}, "max_memory": 1}),
    "several rows each": (visits(), {"person": "patient", "rows_per_person": 3}),
    "groups": (CODES, {"groups": ["a"], "target": "b"}),
    "groups and cuts": (patients(), {"groups": ["age"], "target": "fee", "cutoff": 43.21}),
    "groups of nobody": ({"a": [], "b": []}, {"groups": ["a"], "target": "b", "cutoff": 1}),
    "groups too wide for memory": (
        CODES,
        {"groups": ["a"], "target": "b", "schema": {"a": 900, "b": 900}, "max_memory": 1},
    ),
    "epsilon 0.01": (patients(), {"epsilon": 0.01}),
    "epsilon 100": (CODES, {"epsilon": 100}),
}


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ODD_TABLES)
def test_synthesis_spends_at_least_99_percent_and_keeps_its_promise(method, name):
    table, options = ODD_TABLES[name]
    options = {"epsilon": 3, "delta": 1e-8, "method": method} | options
    receipt = tabtrust.synth(pl.DataFrame(table), **options).to_dict()
    rho, delta = (sum(Fraction(step[key]) for step in receipt["steps"]) for key in ("rho", "delta"))
    assert 0.99 * receipt["rho"] <= rho <= receipt["rho"]
    assert delta <= receipt["discovery_delta"]
    assert rho_to_epsilon(receipt["rho"], 1e-8 - receipt["discovery_delta"]) <= options["epsilon"]


@pytest.mark.usefixtures("seeded_noise")
def test_scores_do_not_wrap_round_at_the_most_noise_that_can_be_asked_for(monkeypatch):
    class ChosenError(Exception):
        pass

    def first_choice(scores, scale):
        raise ChosenError(scores)

    monkeypatch.setattr(noise, "noisy_argmax", first_choice)
    names = ("a", "b", "c", "d")
    with pytest.raises(ChosenError) as chosen:
        tabtrust.synth(
            pl.DataFrame({name: [1] for name in (*names, "who")}),
            epsilon=1e-3,
            delta=1e-100,
            person="who",
            rows_per_person=10_000,
            schema=dict.fromkeys(names, 10_000),
            method=tabtrust.AIM(rounds_per_column=1_000),
            workload=[names],
        )
    (scores,) = chosen.value.args
    # The fourth candidate has all four columns, and so by far the most noise.
    assert (scores.argmin(), scores.min()) == (3, pytest.approx(-(2**62), rel=0.01))
    assert scores.max() < 0
