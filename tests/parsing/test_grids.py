"""Grids against numpy's calendar and against decimal arithmetic."""

from dataclasses import asdict
from decimal import Decimal

import numpy as np
import pytest

from tabtrust.data.schema import load_schema
from tabtrust.parsing import spacing
from tabtrust.parsing.grids import Grid, Months, Weekdays
from tabtrust.parsing.notation import Dates, Numbers, notation_from

FIRSTS = (
    np.arange("1000-01", "9999-12", dtype="datetime64[M]").astype("datetime64[D]").astype(float)
)
ENDS = FIRSTS - 1
WORKING = np.flatnonzero(np.is_busday(np.arange(-700, 700).astype("datetime64[D]"))) - 700.0
CLOCK = "T%H:%M:%S"


def steps(step, offset):
    return np.array([float(Decimal(step) * at + Decimal(offset)) for at in range(-3_000, 3_000)])


@pytest.mark.parametrize(
    ("grid", "points"),
    [
        (Grid(0.25), steps("0.25", "0")),
        (Grid(0.05, 0.02), steps("0.05", "0.02")),
        (Grid(1.0, 0.99), steps("1", "0.99")),
        (Grid(7.0, 4.0), steps("7", "4")),
        (Weekdays.of(1), WORKING),
        (Months.of(1), FIRSTS),
        (Months.of(1, -1.0), ENDS),
        (Months.of(86_400, 3_600.0, 3, 1), FIRSTS[1::3] * 86_400 + 3_600),
    ],
)
def test_each_method_agrees_with_a_search_among_the_points(grid, points, rng):
    values = np.append(rng.uniform(points[1], points[-2], 5_000), points[1:-1])
    left, right = (points.searchsorted(values, side) for side in ("left", "right"))
    assert (grid.at_or_above(values) == points[left]).all()
    assert (grid.above(values) == points[right]).all()
    assert (grid.at_or_below(values) == points[right - 1]).all()
    assert (grid.below(values) == points[left - 1]).all()
    assert (grid.facing(-1).above(-values) == -points[left - 1]).all()
    assert (grid.holds(values) == (left < right)).all()
    assert (np.diff(grid.index(points)) == 1).all()


@pytest.mark.parametrize(
    ("notation", "values", "words"),
    [
        (Numbers(0), steps("500", "0"), "steps of 500"),
        (Numbers(1), steps("5", "2.5"), "steps of 5 from 2.5"),
        (Dates(), FIRSTS, "every month, on day 1"),
        (Dates(), ENDS[::3], "every quarter, on the last day"),
        (Dates(), ENDS[2::12], "every year, on the last day"),
        (Dates(), WORKING, "every weekday"),
        (Dates(), steps("7", "4"), "every week, on Monday"),
        (Dates(clock=CLOCK), steps("900", "0"), "every 15 minutes"),
        (Dates(clock=CLOCK), steps("86400", "43200"), "every day, at 12:00"),
    ],
)
def test_a_grid_is_found_named_declared_and_stored(notation, values, words):
    grid = spacing.grids_of(notation, values)[-1]
    spaced = type(notation)(**asdict(notation) | {"spacing": grid})
    assert spacing.in_words(spaced) == words
    assert notation_from(asdict(spaced)) == spaced
    kind = "number" if isinstance(notation, Numbers) else "datetime" if notation.clock else "date"
    field = {"name": "x", "type": kind, **spacing.declaration(spaced)}
    declared = load_schema({"fields": [field]}, ["x"]).fields["x"].column.notation.grid
    assert (declared.above(values[:-1]) == values[1:]).all()


@pytest.mark.parametrize("grid", [{"step": -1.0}, {"step": 1.0, "months": 0}, {"step": np.nan}])
def test_a_damaged_grid_is_refused(grid):
    with pytest.raises(ValueError, match="not a grid"):
        notation_from({"decimals": 0, "spacing": grid})
