import pytest

from tabtrust.dossiers.monitoring.series import Series
from tabtrust.dossiers.monitoring.trend import Trend


@pytest.mark.parametrize(
    ("start", "end", "worsens"),
    [(0.9, 0.7, True), (1.33, 0.73, True), (0.7, 0.9, False), (0.7, 1.03, False)],
)
def test_a_ratio_that_falls_through_parity_worsens(start, end, worsens):
    trend = Trend(start, end, (end - start) / 11, 1e-6)
    assert Series("", "ratio", {}, trend, 1.0, significant=True).worsens == worsens
