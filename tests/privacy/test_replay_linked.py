"""A person with a thousand rows in every table moves no question beyond what was paid for it."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from linked_clinic import KEYS, SETTINGS, clinic, histories, with_person
from replaying import LeakError, moved_in, record, replay

import tabtrust
from tabtrust.aggregates import capped_counts, linked_rows
from tabtrust.aggregates.linked_rows import TableRows
from tabtrust.privacy import linked_views, mechanisms
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.linked_views import CappedView
from tabtrust.synthesis import job

pytestmark = pytest.mark.usefixtures("small_simulations")

EPSILON = 30
CLINIC = clinic()
SHAPES = {
    "database": (dict, {**SETTINGS, "schema": KEYS}),
    "histories": (histories, {"person": "patient", "order": "day"}),
}
NEIGHBOURS = {
    "rows that are alike": with_person(CLINIC, alike=True),
    "rows of all kinds, first in each table": with_person(CLINIC, first=True),
    "one visit": with_person(CLINIC, rows=1),
}


@pytest.fixture(scope="module")
def recorded(small_simulations):
    return {
        name: record(shaped(CLINIC), epsilon=EPSILON, **settings)
        for name, (shaped, settings) in SHAPES.items()
    }


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_neighbour_cannot_be_told_apart(recorded, shape, neighbour):
    first = recorded[shape]
    second = replay(first, SHAPES[shape][0](NEIGHBOURS[neighbour]))
    assert moved_in("linked_views.measure", first, second) > 0


def test_the_row_that_is_picked_of_a_person_does_not_depend_on_who_else_has_one_like_it():
    def plain(tables):
        return histories(tables)["patient", "ward"]

    first = record(plain(CLINIC), epsilon=EPSILON, person="patient")
    second = replay(first, plain(NEIGHBOURS["rows of all kinds, first in each table"]))
    assert moved_in("job.synth", first, second) > 0


def statements(accounts, rows):
    """With a running balance, and a kind that many people have once."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"account": np.repeat(accounts, rows)})
    return table.with_columns(
        step=pl.int_range(pl.len()).over("account"), amount=rng.integers(-50, 90, len(table))
    ).with_columns(
        balance=pl.col("amount").cum_sum().over("account"),
        kind=pl.when(pl.col("step") == 0, pl.col("account") % 10 == 0)
        .then(pl.lit("fee"))
        .otherwise(pl.lit("card")),
    )


@pytest.fixture(scope="module")
def bank():
    return statements(np.arange(1, 401), 20)


def test_a_running_total_and_a_rare_value_are_sought_by_people(bank):
    first = record(bank, epsilon=EPSILON, person="account", order="step")
    second = replay(first, pl.concat([bank, statements([0], 1_000)]))
    assert moved_in("evidence.votes", first, second) > 0.99
    assert moved_in("rare_values.discover_child", first, second) > 0.99


def test_a_vote_for_each_row_in_place_of_each_person_is_caught(bank, plant):
    plant(linked_views, "_top", lambda sound, table, vote, people: vote(people))
    first = record(bank, epsilon=EPSILON, person="account", order="step")
    with pytest.raises(LeakError, match=r"beyond its sensitivity.*laws of histories"):
        replay(first, pl.concat([bank, statements([0], 1_000)]))


def test_a_long_history_fills_its_cap(recorded):
    """Otherwise the noise would be for more than anyone adds, and the replay would prove little."""
    first = recorded["histories"]
    second = replay(first, histories(with_person(CLINIC, rows=200, alike=True)))
    assert moved_in("linked_views.measure", first, second) > 0.99


def test_where_the_parts_are_cut_changes_no_question(recorded, monkeypatch):
    monkeypatch.setattr("tabtrust.io.source.BATCH_CELLS", 1_500)
    shuffled = {
        name: each.sample(fraction=1, shuffle=True, seed=0) for name, each in CLINIC.items()
    }
    first = recorded["database"]
    second = replay(first, shuffled | {"wards": CLINIC["wards"]})
    assert moved_in("job.synth", first, second) == 0


@pytest.mark.parametrize("shape", SHAPES)
def test_the_budget_is_spent_and_not_exceeded(recorded, shape):
    """From the scales that reached the noise source, and not from the budget's own account."""
    calls = recorded[shape].calls
    limit = Budget(EPSILON, 1e-9, discovers_values=True)
    rho = math.fsum(
        (call.public["sensitivity"] / min(call.scales)) ** 2 / 2 for call in calls if call.scales
    )
    assert 0.99 * limit.rho <= rho <= limit.rho
    assert math.fsum(call.public["request"].delta for call in calls) <= limit.discovery_delta


def test_the_ledger_is_charged_once_and_before_any_noise(folder, plant):
    events = []
    plant(Ledger, "charge", lambda sound, *given: events.append("charge") or sound(*given))
    plant(mechanisms, "gaussian", lambda sound, *given: events.append("noise") or sound(*given))
    ledger = Ledger("spent.json", EPSILON)
    settings = {"epsilon": EPSILON, "ledger": ledger, **SHAPES["database"][1]}
    tabtrust.synth(CLINIC, **settings)
    assert (events[0], events.count("charge")) == ("charge", 1)
    events.clear()
    with pytest.raises(tabtrust.BudgetError):
        tabtrust.synth(CLINIC, **settings)
    assert "noise" not in events


@pytest.fixture
def caught():
    """Replays with the planted bug in both runs."""

    def check(sign, shape="histories", neighbour="rows that are alike"):
        shaped, settings = SHAPES[shape]
        first = record(shaped(CLINIC), epsilon=EPSILON, **settings)
        with pytest.raises(LeakError, match=sign):
            replay(first, shaped(NEIGHBOURS[neighbour]))

    return check


def weighted(weigh):
    """A `capped_counts` whose weights come from the cap and from each row's person's length."""

    def bug(sound, cells, persons, counted, cap, one):
        weights = np.minimum(
            weigh(cap, capped_counts.lengths(cells, persons, counted).clip(1)), one
        )
        return np.bincount(cells, weights, counted.size).astype(np.int64)[counted]

    return bug


@pytest.mark.parametrize(
    "weigh",
    [
        pytest.param(lambda cap, lengths: lengths + np.inf, id="no cap"),
        pytest.param(lambda cap, lengths: np.ceil(cap / lengths), id="rounded up"),
        pytest.param(lambda cap, lengths: cap // np.sqrt(lengths), id="by the root of the rows"),
    ],
)
def test_wrong_weights_are_caught(caught, plant, weigh):
    plant(linked_views, "capped_counts", weighted(weigh))
    caught("beyond its sensitivity.*table of histories")


def test_a_cap_for_each_parent_in_place_of_each_person_is_caught(caught, plant):
    def by_parent(people):
        return people | {"tests": replace(people["tests"], persons=people["tests"].parents)}

    def only_when_encoding(sound, view, table, *rest):
        return sound(type(view)(view.budget, view._people.map(by_parent)), table, *rest)

    plant(linked_views.LinkedView, "encode", only_when_encoding)
    caught("beyond its sensitivity.*table of histories", "database")


def test_discovery_on_two_rows_of_a_person_is_caught(caught, plant):
    plant(TableRows, "luckiest", lambda sound, rows, most, among: sound(rows, 2, among))
    caught("beyond its sensitivity")


def test_choosing_on_more_rows_than_are_paid_for_is_caught(caught, plant):
    def all_rows(sound, view, most):
        scored = sound(view, 1_000)
        scored.budget = sound(view, most).budget
        return scored

    plant(CappedView, "sampled", all_rows)
    caught("beyond its sensitivity.*choose a table")


def test_counting_the_rows_that_break_a_law_in_place_of_the_people_is_caught(caught, plant):
    plant(linked_views, "_any", lambda sound, table, passes, people: passes(people))
    caught("beyond its sensitivity.*laws of histories")


def test_luck_that_depends_on_a_rows_place_in_the_file_is_caught(caught, plant):
    def by_place(sound, own, *rest):
        return linked_rows.mixed(linked_rows.mixed(np.arange(len(own.rows), dtype=np.uint64)))

    plant(linked_rows, "_luck", by_place)
    caught("beyond its sensitivity", neighbour="rows of all kinds, first in each table")


def test_an_output_with_the_exact_number_of_people_is_caught(caught, plant):
    people = []

    def steal(sound, curator, linkage, tables):
        (rows,) = tables.values()
        people.append(pl.concat(each.frame for each in rows)["patient"].n_unique())
        return sound(curator, linkage, tables)

    def exact(sound, data, **settings):
        return replace(sound(data, **settings), people=people[-1])

    plant(Curator, "linked_view", steal)
    plant(job, "synth", exact)
    caught("outputs differ")
