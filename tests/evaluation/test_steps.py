"""Transitions, running totals and rare states, in histories of accounts."""

import numpy as np
import polars as pl
import pytest

import tabtrust


def accounts(seed, people=1000, leaving=0.15, entering=0.05):
    """Two rows of an account share each day, so only the written order gives the balance."""
    rng, months = np.random.default_rng(seed), 6
    states = [rng.random(people) < 0.15]
    for _ in range(months - 1):
        states.append(rng.random(people) < np.where(states[-1], 1 - leaving, entering))
    paid, spent = rng.uniform(1, 100, (2, people, months)).round(2)
    return pl.DataFrame(
        {
            "id": np.arange(people).repeat(months),
            "month": np.tile(np.arange(months), people),
            "day": np.tile(np.arange(months) // 2, people),
            "state": np.where(np.array(states).T.ravel(), "late", "good"),
            "paid": paid.ravel(),
            "spent": spent.ravel(),
            "total": paid.cumsum(axis=1).round(2).ravel(),
            "balance": (paid - spent).cumsum(axis=1).round(2).ravel(),
        }
    )


def grave(real, synthetic, order="month"):
    problems = tabtrust.evaluate(real, synthetic, person="id", order=order).diagnosis.problems
    return {each.kind: each.detail for each in problems if each.misleads}


@pytest.mark.parametrize("order", ["month", "day"])
def test_other_accounts_have_no_fault(order):
    assert grave(accounts(0), accounts(1), order) == {}


def test_a_transition_that_is_lost_or_invented_misleads():
    moving, stuck = accounts(0), accounts(1, leaving=0, entering=0.03)
    lost, invented = grave(moving, stuck), grave(stuck, moving)
    assert "late, the next row has another value in few or none of the syn" in lost["transitions"]
    assert invented["transitions"].endswith("few or none of the real ones.")


@pytest.mark.parametrize("order", ["month", "day"])
@pytest.mark.parametrize(
    ("column", "law"),
    [("total", "previous total + paid"), ("balance", "previous balance + paid - spent")],
)
def test_a_broken_running_total_misleads(column, law, order):
    noise = np.random.default_rng(0).uniform(0, 3, 6000)
    release = accounts(1).with_columns((pl.col(column) + noise).round(2))
    assert f'"{column} = {law}"' in grave(accounts(0), release, order)["broken running total"]


def test_a_rare_value_of_many_people_that_is_gone_misleads():
    real = pl.DataFrame({"state": ["good", "late"] * 15_000 + ["default"] * 600})
    problems = tabtrust.evaluate(real, real.head(30_000)).diagnosis.problems
    assert [(each.kind, each.misleads) for each in problems] == [("lost value", True)]
