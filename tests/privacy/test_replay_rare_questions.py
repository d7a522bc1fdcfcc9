"""Questions that only some tables call for: replayed on neighbours, and then with planted bugs."""

import math
import sys
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from replaying import LeakError, distance, moved_in, record, replay

from tabtrust.parts import LocalParts
from tabtrust.privacy import row_tests
from tabtrust.privacy.fixed_point import ONE
from tabtrust.privacy.row_tests import RowTests, RuleScores
from tabtrust.privacy.views import RawView

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROWS = 3_000
EXTREMES = sys.float_info.max, -sys.float_info.max, 5e-324


def as_text(**columns):
    return pl.DataFrame(columns).cast(pl.String)


def with_row(table, cells):
    row = pl.DataFrame([[*map(str, cells)]], schema=table.schema, orient="row")
    return pl.concat([table, row])


def towns(rng, misplaced):
    town = rng.integers(12, size=ROWS)
    region = (town + (np.arange(ROWS) < misplaced) * rng.integers(1, 4, ROWS)) % 4
    table = as_text(town=[f"town {at}" for at in town], region=[f"region {at}" for at in region])
    return table, [("town 0", f"region {at}") for at in range(4)]


def nearly_a_lookup(rng):
    return *towns(rng, 60), {"epsilon": 4}


def declared_lookup(rng):
    schema = {"rules": [{"lookup": ["town", "region"]}]}
    return *towns(rng, 0), {"epsilon": 4, "method": "mst", "schema": schema}


def product(rng):
    price, items = rng.uniform(5, 50, ROWS).round(2), rng.integers(1, 12, ROWS)
    table = as_text(price=price, items=items, cost=(price * items).round(2))
    return table, [(10, 2, 20), (10, 2, 77), EXTREMES], {"epsilon": 8}


def sparse_sum(rng):
    room, drugs = rng.integers(10, 200, (2, ROWS))
    extras = rng.integers(1, 30, ROWS) * (rng.random(ROWS) < 0.1)
    table = as_text(room=room, drugs=drugs, extras=extras, total=room + drugs + extras)
    return table, [(50, 50, 9, 109), (50, 50, 9, 100), (*EXTREMES, 0)], {"epsilon": 8}


def gap(rng):
    start = rng.integers(1_000, 9_000, ROWS)
    table = as_text(start=start, end=start + rng.integers(5, 40, ROWS))
    return table, [(5_000, 5_020), (5_000, 2_000), EXTREMES[:2]], {"epsilon": 8}


def postcodes(rng):
    table = as_text(zip=rng.integers(10_000, 100_000, ROWS))
    return table, [[each] for each in (12_345, 7, *EXTREMES)], {"epsilon": 2, "method": "mst"}


def a_few_codes(rng):
    numbers = enumerate(rng.integers(100, 999, ROWS))
    table = as_text(dose=[f"V{number}" if at < 150 else str(number) for at, number in numbers])
    return table, [["V1"], ["1234"], [EXTREMES[1]]], {"epsilon": 1, "method": "mst"}


def rare_labels(rng):
    table = as_text(job=[f"job {at % 40}" for at in range(ROWS)])
    return table, [["job 0"], ["job 1"], ["astronaut"]], {"epsilon": 1, "method": "mst"}


@pytest.mark.parametrize(
    ("case", "askers"),
    [
        (nearly_a_lookup, ["confirmation.parts_that_may_hold", "confirmation.recounted"]),
        (declared_lookup, ["declared_lookups.declared_lookups"]),
        (product, ["proposals._rearranged"]),
        (sparse_sum, ["proposals._with_best_parts"]),
        (gap, ["gaps.measure_gap"]),
        (postcodes, ["numerals.are_named_codes"]),
        (a_few_codes, ["profiler._sharpened", "views.variety"]),
        (rare_labels, ["views.surplus"]),
    ],
)
def test_a_row_that_moves_a_rare_question_changes_no_output(case, askers, rng):
    table, newcomers, settings = case(rng)
    first = record(table, **settings)
    seconds = [replay(first, with_row(table, cells)) for cells in newcomers]
    for asker in askers:
        assert any(moved_in(asker, first, second) for second in seconds), asker


def test_votes_among_a_sample_of_the_values_change_no_output(rng, monkeypatch):
    monkeypatch.setattr("tabtrust.privacy.discovery.profiler._SAMPLED_VOTERS", 1_000)
    sampled = defaultdict(set)

    def note(name, one_in):
        sound = getattr(RawView, name)

        def noted(view, *given):
            if one_in(*given) > 1:
                sampled[name].add(len(view.budget.steps))
            return sound(view, *given)

        monkeypatch.setattr(RawView, name, noted)

    note("histogram", lambda coder, rho, purpose, one_in=1: one_in)
    note("variety", lambda name, rho, purpose, one_in=1: one_in)
    note("popular_answer", lambda query, rho, purpose: query.one_in)
    places = rng.choice(rng.integers(10_000, 100_000, 300), ROWS)
    table = as_text(loan=500 * rng.integers(2, 2_000, ROWS), place=places)
    first = record(table, epsilon=2, method="mst")
    assert len(sampled) == 3
    # Only some of these values are in the sample.
    seconds = [replay(first, with_row(table, (500 * at, 12_340 + at))) for at in range(1, 13)]
    for name, steps in sampled.items():
        moved = (distance(first.calls[at], each.calls[at]) for at in steps for each in seconds)
        assert any(moved), name


@pytest.fixture
def flags(rng):
    """Gives a recorded run, and a neighbour with so many more rare flags than a row may have."""
    table = as_text(**{f"flag{at}": (rng.permutation(600) < 35).astype(int) for at in range(10)})

    def run(excess):
        first = record(table, epsilon=1.5, method="mst")
        (at,) = (
            at for at, own in enumerate(first.calls) if "row_tests.sparse_counts" in own.askers
        )
        most = round((first.calls[at].public["sensitivity"] / ONE) ** 2)
        second = replay(first, with_row(table, [int(own < most + excess) for own in range(10)]))
        return most, second.calls[at].private - first.calls[at].private

    return run


def test_a_row_with_the_most_rare_flags_is_counted_in_each(flags):
    most, moved = flags(0)
    assert most > 1
    assert moved.tolist() == [ONE] * most + [0] * (11 - most)


@pytest.mark.parametrize("excess", [1, 10])
def test_a_row_with_more_rare_flags_is_counted_only_as_crowded(flags, excess):
    _, moved = flags(excess)
    assert np.flatnonzero(moved).tolist() == [10]


def test_a_sensitivity_of_one_flag_a_row_is_caught(flags, monkeypatch):
    monkeypatch.setattr(row_tests, "math", SimpleNamespace(ceil=math.ceil, sqrt=lambda most: 1))
    with pytest.raises(LeakError, match=r"beyond its sensitivity.*find the ranges"):
        flags(1)


def uncentred(sound, scores, *given):
    return sound(RuleScores(scores._budget, 0, scores._applies, scores._kept), *given)


def each_row_twice(sound, tests, *given):
    return sound(RowTests(tests._budget, LocalParts.of(*tests._rows, *tests._rows)), *given)


def from_the_least(sound, view, name, readers, make):
    return sound(view, name, readers, lambda rows: make(rows) - np.nanmin(make(rows)))


def each_text_twice(sound, view, *given):
    def twice(values):
        return values[np.arange(len(values.texts)).repeat(2)]

    cells = SimpleNamespace(
        distinct=lambda *asked: twice(view._cells.distinct(*asked)),
        frequent=lambda *asked: twice(view._cells.frequent(*asked)),
    )
    return sound(RawView(view.budget, cells), *given)


@pytest.mark.parametrize(
    ("owner", "name", "bug", "case", "purpose"),
    [
        (RuleScores, "choose", uncentred, product, "choose a law"),
        (RowTests, "histogram", each_row_twice, product, "confirm the laws"),
        (RawView, "beside", from_the_least, gap, "find the gaps"),
        (RawView, "variety", each_text_twice, a_few_codes, "look for identifiers"),
        (RawView, "surplus", each_text_twice, rare_labels, "look for common values"),
    ],
)
def test_a_bug_in_a_rare_question_is_caught(owner, name, bug, case, purpose, rng, monkeypatch):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: bug(sound, *given))
    table, newcomers, settings = case(rng)
    first = record(table, **settings)
    with pytest.raises(LeakError, match=f"beyond its sensitivity.*{purpose}"):
        [replay(first, with_row(table, cells)) for cells in newcomers]
