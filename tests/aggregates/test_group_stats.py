import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

import tabtrust
from tabtrust.aggregates.group_stats import GroupStats
from tabtrust.data.labels import Weights
from tabtrust.fairness.audit.metrics import FN, FP, RATES, TN, TP, RateMetric


def stats_of(groups, size, yes, scores, weight):
    weights = Weights.of(np.ones(len(yes)), weight)
    stats = GroupStats.of(groups, size, (yes * 1.0, 1.0 - yes), weights)
    return stats.with_scores(groups, scores, weights.total, None)


@given(st.integers(0, 10**6), st.booleans())
def test_merged_groups_equal_the_rows_counted_afresh(seed, weighted):
    rng = np.random.default_rng(seed)
    fine, within = rng.integers(8, size=200), rng.integers(3, size=8)
    rows = rng.random(200) < 0.4, rng.normal(1e6, 1, 200), rng.random(200) if weighted else None
    merged, direct = stats_of(fine, 8, *rows).merged(within, 3), stats_of(within[fine], 3, *rows)
    np.testing.assert_allclose(merged.sums, direct.sums)
    np.testing.assert_allclose(merged.scores, direct.scores, rtol=1e-6)


def test_a_rate_has_wilsons_interval():
    (tally,) = GroupStats.of_counts(np.array([[5.0, 8, 20]])).tallies([0, 1], [2])
    rate = tally.estimate
    assert (rate.low, rate.high) == pytest.approx(proportion_confint(13, 33, method="wilson"))


def test_a_noisy_rates_interval_covers_the_truth_after_merging(rng):
    noisy = np.tile([[30.0, 70]], (4000, 1)) + rng.normal(0, 10, (4000, 2))
    merged = GroupStats.of_counts(noisy, noise=100).merged(np.arange(4000) // 2, 2000)
    rates = [each.estimate for each in merged.tallies([0], [1])]
    assert np.mean([each.low <= 0.3 <= each.high for each in rates]) == pytest.approx(
        0.95, abs=0.015
    )


def test_a_new_rate_takes_one_entry(monkeypatch):
    monkeypatch.setitem(RATES, "accuracy", RateMetric((TN, TP), (FP, FN), "share right", 0))
    groups, label = [*"ab"] * 50 + ["c"], [0, 0, 1, 1, 1] * 20 + [1]
    result = tabtrust.audit(groups=groups, label=label, decision=[1] * 90 + [0] * 11)
    for row in (*result.tables[0].rows, *result.published.tables[0].rows):
        assert row.metrics["accuracy"].value == pytest.approx(1 - row.metrics["error_rate"].value)
    assert "share right" in result._repr_html_()


@pytest.mark.parametrize("job", ["impact", "audit"])
def test_a_group_is_hidden_by_its_people_and_not_its_rows(job):
    table = pl.DataFrame({"g": ["a"] * 300 + ["b"] * 200 + ["Zork"] * 20}).with_row_index("who")
    table = table.with_columns(
        who=pl.col("who").clip(0, 501), d=pl.col("who") % 2, y=pl.col("who") % 3 > 0
    )
    options = {"groups": "g", "decision": "d"} | ({"label": "y"} if job == "audit" else {})
    assert "Zork" in str(getattr(tabtrust, job)(table, **options))
    assert "Zork" not in str(getattr(tabtrust, job)(table, person="who", **options))
