import numpy as np
import polars as pl

import tabtrust


def test_rules_that_are_covered_too_often_do_not_crowd_out_one_that_is_short():
    rng, rows = np.random.default_rng(0), 12_000
    columns = {f"c{at}": rng.integers(2, size=rows) for at in range(8)}
    short = (columns["c1"] == 1) & (columns["c2"] == 1) & (columns["c0"] == 0)
    missed = rng.random(rows) < np.where(columns["c0"] == 1, 0, np.where(short, 0.3, 0.1))
    table = pl.DataFrame(columns).with_columns(
        y=rng.random(rows) + 5 * missed, score=1.0, low=0.0, high=2.0
    )
    result = tabtrust.audit(table, label="y", score="score", interval=["low", "high"])
    assert {*result.uncovered[0].columns} == {"c0", "c1", "c2"}
