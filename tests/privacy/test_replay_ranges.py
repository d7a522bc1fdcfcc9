"""The questions about ranges, means and rare flags, replayed on neighbours."""

import numpy as np
import polars as pl
import pytest
from replaying import LeakError, record, replay

from tabtrust.privacy import views

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROWS = 1_500
SETTINGS = {"epsilon": 0.8, "method": "mst"}


@pytest.fixture
def table(rng):
    columns = {
        "height": rng.uniform(150, 190, ROWS).round(1),
        "flag": (np.arange(ROWS) < 90).astype(int),
        "cost": np.where(rng.random(ROWS) < 0.3, rng.lognormal(6, 1, ROWS), 0).round(2),
    }
    return pl.DataFrame(columns).cast(pl.String)


def with_row(table, *cells):
    return pl.concat([table, pl.DataFrame([cells], schema=table.schema, orient="row")])


def test_no_neighbour_changes_a_question_or_an_output(table):
    first = record(table, **SETTINGS)
    assert any(call.public["request"].purpose == "measure the means" for call in first.calls)
    for cells in (("171.5", "1", "99999"), ("1e300", "2", "-1e300"), ("tall", None, "87654321.5")):
        second = replay(first, with_row(table, *cells))
        assert b"87654321" not in second.outputs["out.csv"]


def test_a_sum_that_one_row_moves_too_far_is_caught(table, monkeypatch):
    sound = views._within_unit_length
    monkeypatch.setattr(views, "_within_unit_length", lambda terms: 2 * sound(terms))
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        replay(record(table, **SETTINGS), with_row(table, "250", "0", "0"))
