"""The questions about grids, codes and lost labels, replayed on neighbours and asked in parts."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from replaying import LeakError, record, replay

from tabtrust.aggregates.cells import CodedCells
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROWS = 3_000
PURPOSES = {
    "vote on the grid",
    "tell codes from amounts",
    "look for common values",
    "find common prefixes",
}
CANARY = "Q77.71"


@pytest.fixture
def table(rng):
    days = [dt.date(2001, 1, 1) + dt.timedelta(int(at)) for at in rng.integers(7_000, size=ROWS)]
    columns = {
        "loan": 500 * rng.integers(2, 400, ROWS),
        "month": [f"{day:%Y%m}" for day in days],
        "seen": [f"{day}T00:00:00+01:00" for day in days],
        "place": rng.choice(rng.integers(10_000, 100_000, 150), ROWS),
        "icd": [f"V{at / 100:.2f}" for at in rng.integers(1_000, 1_400, ROWS)],
    }
    return pl.DataFrame(columns).cast(pl.String)


def with_row(table, *cells):
    return pl.concat([table, pl.DataFrame([cells], schema=table.schema, orient="row")])


def test_no_neighbour_changes_a_question_or_an_output(table):
    first = record(table, epsilon=2, method="mst")
    assert {call.public["request"].purpose for call in first.calls} >= PURPOSES
    for cells in (
        table.row(0),
        ("12345", "202413", "2020-02-02T13:14:15+09:00", "7", CANARY),
        ("1e300", "never", None, "-1e300", "V1*"),
    ):
        second = replay(first, with_row(table, *cells))
        assert CANARY[:2].encode() not in second.outputs["out.csv"]


def test_a_row_that_gives_an_answer_twice_is_caught(table, monkeypatch):
    sound = CodedCells.tallies
    monkeypatch.setattr(CodedCells, "tallies", lambda *given: 2 * sound(*given))
    table = table.select("loan")
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        replay(record(table, epsilon=0.5, method="mst"), with_row(table, "1500"))


def test_tallies_do_not_depend_on_where_the_parts_are_cut(table):
    def answers(texts):
        values = texts.cast(pl.Int64).fill_null(-1).to_numpy()
        return [values % 3, np.minimum(values % 7, 2)]

    cells = CodedCells(LocalParts.of(*map(Rows, table.iter_slices(700))))
    loans = table["loan"].cast(pl.Int64)
    expected = [(loans % by == rest).sum() for by, size in ((3, 3), (7, 2)) for rest in range(size)]
    assert cells.tallies("loan", answers, [3, 2]).tolist() == expected
