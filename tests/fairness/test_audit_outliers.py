import numpy as np
import polars as pl
import pytest

import tabtrust


def test_a_page_is_the_same_whatever_one_outlying_amount_is():
    rng = np.random.default_rng(0)
    score, team = rng.normal(50_000, 5_000, 2_000), np.where(np.arange(2_000) < 20, "a", "b")
    pay, results = score + rng.normal(0, 3_000, 2_000), []
    for outlier in (5e6, 9e6):
        pay[0] = outlier
        table = pl.DataFrame({"pay": pay, "score": score, "team": team})
        results.append(
            tabtrust.audit(table, label="pay", score="score", groups="team", search=False)
        )
        assert results[-1].overall.metrics["mean_outcome"].value == pytest.approx(pay.mean())
    assert str(results[0]) == str(results[1])
    assert "Outlying amounts are capped" in str(results[0])
