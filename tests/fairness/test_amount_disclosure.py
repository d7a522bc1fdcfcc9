"""No page gives away one person's amount."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import trim_mean

import tabtrust
from tabtrust.aggregates.suppression import mean_to_step


@pytest.fixture(scope="module")
def staff():
    """The first person is alone in her job, and too large a share of the women to be left out."""
    rng = np.random.default_rng(1)
    sex = np.array(["f"] * 25 + ["m"] * 121)
    return pl.DataFrame(
        {
            "sex": sex,
            "p_f": 1.0 * (sex == "f"),
            "job": ["chief"] + ["clerk"] * 145,
            "years": rng.uniform(0, 20, 146),
            "salary": rng.normal(5e4, 5e3, 146),
        }
    )


def paid(table, row, salary):
    return table.with_columns(table["salary"].clone().scatter(row, salary))


@pytest.mark.parametrize("row", [0, 1, 30])
@pytest.mark.parametrize(
    "options",
    [
        {"groups": ["sex", "job"]},
        {"groups": "sex", "by": "job", "controls": "years"},
        {"group_probabilities": "p_f", "by": "job", "controls": "years"},
    ],
)
def test_a_page_is_the_same_however_far_out_one_amount_is(staff, row, options):
    one, other = (
        tabtrust.impact(paid(staff, row, each), amount="salary", **options) for each in (2e6, 7e6)
    )
    assert repr(one) == repr(other)
    assert one._repr_html_() == other._repr_html_()
    assert one.tables[0].rows[0].mean + one.tables[0].rows[1].mean > 1.1e5


def test_a_hidden_amount_is_capped_long_before_it_dominates(staff):
    one, other = (
        tabtrust.impact(paid(staff, 0, each), groups="sex", by="job", amount="salary").published
        for each in (8e4, 1.1e5)
    )
    assert one[0].rows == other[0].rows


def test_a_ratio_that_fails_only_in_full_is_warned_of(staff):
    result = tabtrust.impact(paid(staff, 30, 9e6), groups="sex", amount="salary", threshold=0.9)
    assert not result.passes
    assert "a ratio below 0.9 that is not so here" in " ".join(result.to_dict()["warnings"])


def test_three_high_earners_hide_one_another(staff):
    table = paid(staff, [30, 31, 32], [1e6, 1.1e6, 1.2e6])
    result = tabtrust.impact(table, groups="sex", amount="salary")
    assert [row.mean for row in result.published[0].rows] == pytest.approx(
        [row.mean for row in result.tables[0].rows]
    )


def test_a_published_median_is_the_mean_of_the_middle_people(staff):
    table = staff.slice(13)
    result = tabtrust.impact(table, groups="sex", amount="salary")
    women, men = (table.filter(sex=each)["salary"].sort().to_numpy() for each in "fm")
    shown = {row.group[0]: row.median for row in result.published[0].rows}
    assert shown == pytest.approx({"f": trim_mean(women, 0.25), "m": men[55:66].mean()})
    assert f"{men[60]:,.0f}" not in repr(result)


def test_a_rounded_interval_does_not_give_a_hidden_persons_square():
    errors = {mean_to_step(0, (19 + each**2) / 400, 20, 11)[1] for each in np.linspace(0, 3, 50)}
    assert len(errors) <= 2


def test_inferred_groups_do_not_give_back_whom_recorded_ones_hide(staff):
    def total(salary):
        options = {"groups": "job", "group_probabilities": "p_f", "amount": "salary"}
        table = tabtrust.impact(paid(staff, 0, salary), **options).published[-1]
        return sum(row.count * row.inferred.weighted for row in table.rows)

    assert len({total(each) for each in (48e3, 50e3, 52e3, 54e3)}) <= 2


def test_a_repairs_shifts_hide_the_same_people_as_its_biases():
    rng = np.random.default_rng(4)
    score = rng.lognormal(10, 0.4, 1200)
    table = pl.DataFrame(
        {
            "sex": rng.choice(["f", "m"], 1200),
            "race": rng.choice(["a", "b", "c"], 1200, p=[0.6, 0.38, 0.02]),
            "score": score,
            "pay": 1.3 * score + rng.normal(0, 2e3, 1200),
        }
    )
    trial = tabtrust.calibrate(table, label="pay", score="score", groups=["sex", "race"]).trial
    assert any(each.approximate for each in trial.published)
    whole = trial.published[0].before.metrics["rmse"].value ** 2
    for each in trial.published:
        old, new = each.before.metrics, each.after.metrics
        assert each.shift == pytest.approx(new["bias"].value - old["bias"].value)
        assert each.movement == pytest.approx(each.shift)
        rise = new["rmse"].value ** 2 - old["rmse"].value ** 2
        assert each.loss.value == pytest.approx(rise / whole)


def test_a_gap_that_rounding_takes_to_nothing_is_still_reported():
    """Both means are rounded to 50,000, and the women's is 7% lower."""
    spread = np.tile([-12e3, 12e3], 7)
    table = pl.DataFrame(
        {
            "sex": ["f"] * 14 + ["m"] * 14,
            "job": (["a"] * 12 + ["b"] * 2) * 2,
            "salary": np.append(48.2e3 + spread, 52e3 + spread),
        }
    )
    result = tabtrust.impact(table, groups="sex", by="job", amount="salary")
    assert {row.mean for row in result.published[0].rows} == {5e4}
    pooled = replace(result, published=result.published[:1])
    assert "1 group has a ratio of means below 0.95" in " ".join(pooled.to_dict()["warnings"])
