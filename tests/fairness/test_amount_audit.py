"""`audit` of an amount: its metrics, intervals, search, coverage and hidden groups."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sklearn
from sklearn.isotonic import IsotonicRegression

import tabtrust
from tabtrust.data.labels import Weights
from tabtrust.fairness.audit.amounts import AmountCases
from tabtrust.fairness.audit.pooled_curve import pooled_curve


def costs(rng, rows=3000, sigma=1.5):
    """Costs whose true mean is the score."""
    score = rng.lognormal(5, 0.5, rows)
    return pl.DataFrame(
        {
            "sex": rng.choice(["F", "M"], rows),
            "region": rng.choice(list("NESW"), rows),
            "age": rng.integers(20, 70, rows),
            "score": score,
            "cost": score * rng.lognormal(-(sigma**2) / 2, sigma, rows),
        }
    )


def audit(table, **options):
    return tabtrust.audit(table, label="cost", score="score", **options)


def leads(result):
    return [each.lead for each in result.report().summary if each.warning]


def times(table, where, factor):
    return table.with_columns(pl.col("cost") * pl.when(where).then(factor).otherwise(1))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_metrics_are_scikit_learns(rng, weighted):
    table = costs(rng, 800).with_columns(w=rng.lognormal(size=800) if weighted else np.ones(800))
    result = audit(table, groups=["sex", "region"], weight="w", search=False)
    for row in result.tables[-1].rows:
        own = table.filter(sex=row.group[0], region=row.group[1])
        cost, score, weight = (own[name].to_numpy() for name in ("cost", "score", "w"))
        expected = {
            "mean_outcome": np.average(cost, weights=weight),
            "mean_score": np.average(score, weights=weight),
            "bias": np.average(score - cost, weights=weight),
            "actual_to_expected": cost @ weight / (score @ weight),
            "mae": sklearn.mean_absolute_error(cost, score, sample_weight=weight),
            "rmse": sklearn.root_mean_squared_error(cost, score, sample_weight=weight),
            "r_squared": sklearn.r2_score(cost, score, sample_weight=weight),
        }
        assert {name: row.metrics[name].value for name in expected} == pytest.approx(expected)
        assert all(each.low <= each.value <= each.high for each in row.metrics.values())


def test_a_count_is_so_many_rows(rng):
    table = costs(rng, 300).with_columns(n=rng.integers(1, 4, 300))
    repeated = table[np.arange(300).repeat(table["n"])]
    counted, plain = audit(table, count="n", search=False), audit(repeated, search=False)
    assert counted.overall.count == plain.overall.count
    for name in ("bias", "rmse", "r_squared"):
        assert counted.overall.metrics[name].value == pytest.approx(
            plain.overall.metrics[name].value
        )


def test_intervals_cover_where_normal_ones_do_not(rng):
    table = costs(rng, 20_000, 1.7).with_columns(g=pl.format("g{}", pl.int_range(20_000) % 400))
    result = audit(table, groups="g", search=False)
    biases = [row.metrics["bias"] for row in result.tables[0].rows]
    gap = pl.col("score") - pl.col("cost")
    normal = table.group_by("g").agg(ok=gap.mean().abs() < 1.96 * gap.std() / pl.len().sqrt())
    assert normal["ok"].mean() < 0.88
    assert np.mean([each.low <= 0 <= each.high for each in biases]) > 0.94


def test_with_light_tails_an_interval_is_little_wider_than_a_normal_one(rng):
    bias = tabtrust.audit(label=rng.normal(size=5000), score=np.zeros(5000)).overall.metrics["bias"]
    assert bias.high - bias.low == pytest.approx(2 * 1.96 / 5000**0.5, rel=0.08)


def test_one_persons_rows_are_not_so_many_people(rng):
    table = costs(rng, 400, 0.5).with_row_index("id")
    once = audit(table.drop("id"), search=False).overall.metrics["bias"]
    result = audit(pl.concat([table] * 9), person="id")
    assert result.reading.design_effect == pytest.approx(9)
    assert result.overall.metrics["bias"].high == pytest.approx(
        once.high, abs=(once.high - once.low) / 8
    )
    assert not result.subgroups


def test_the_search_seldom_fires_on_heavy_tails_of_unequal_spread(rng):
    fired = 0
    for _ in range(30):
        table = costs(rng, 1500)
        sigma = 1.3 + 0.7 * (table["region"] == "N").to_numpy()
        cost = table["score"].to_numpy() * rng.lognormal(-(sigma**2) / 2, sigma)
        fired += audit(table.with_columns(cost=cost)).search.p_value < 0.05
    assert fired <= 2


@pytest.mark.parametrize("factor", [2.2, 0.3])
def test_the_search_finds_a_planted_group_on_either_side(rng, factor):
    where = (pl.col("sex") == "F") & (pl.col("region") == "N")
    table = times(costs(rng, 6000), where, factor)
    found = audit(table).subgroups[0]
    assert found.rule == "region is N and sex is F"
    assert found.observed == pytest.approx(table.filter(where)["cost"].mean())
    assert found.gap.low < (factor - 1) * found.predicted < found.gap.high


def test_one_huge_cost_is_pointed_out_and_is_no_finding(rng):
    table = costs(rng)
    table[7, "cost"] = 1e7
    assert leads(audit(table, groups="sex")) == ["Outlying amounts are capped."]


def test_more_illness_at_the_same_score_shows_whatever_the_scale(rng):
    """As in Obermeyer et al. (2019): a percentile of cost, against a count of conditions."""
    black, rank = rng.random(8000) < 0.2, rng.uniform(0, 100, 8000)
    rank = np.where(black, rank**2 / 100, rank)
    table = pl.DataFrame({"race": np.where(black, "Black", "White"), "score": rank})
    fair = audit(table.with_columns(cost=rng.poisson(0.5 + rank / 30)), groups="race")
    assert leads(fair) == ["score is not on the scale of cost."]
    result = audit(
        table.with_columns(cost=rng.poisson(0.5 + rank / 30 + 0.5 * black)), groups="race"
    )
    (told,) = (each for each in result.report().warnings() if "not equally calibrated" in each)
    assert "higher for Black than for White" in told
    assert float(told.split("cost is ")[1].split()[0]) == pytest.approx(0.5, abs=0.08)
    assert result.subgroups[0].columns == ("race",)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_pooled_curve_is_close_to_isotonic_regression(rng, sign):
    scores = rng.integers(10, size=5000).astype(float)
    outcomes = sign * scores**2 + rng.normal(size=5000)
    curve = pooled_curve(scores, outcomes, Weights.of(np.ones(5000), None))
    assert curve == pytest.approx(
        IsotonicRegression(increasing="auto").fit_transform(scores, outcomes)
    )


def test_groups_that_intervals_cover_less_are_named(cli, rng):
    table = costs(rng, 4000)
    noise = np.where((table["region"] == "N").to_numpy(), 2, 1) * rng.normal(size=4000)
    score = pl.col("score")
    table = table.with_columns(cost=score + noise, low=score - 1.645, high=score + 1.645)
    table.write_csv("costs.csv")
    line = "audit costs.csv --label cost --score score --interval low,high --groups sex,region"
    result = json.loads(cli(f"{line} --json").out)
    for row in result["tables"][1]["rows"]:
        inside = table.filter(region=row["group"][0]).select(
            pl.col("cost").is_between("low", "high")
        )
        assert row["metrics"]["coverage"]["value"] == pytest.approx(inside["cost"].mean())
        assert row["metrics"]["width"]["value"] == pytest.approx(3.29)
    assert [each["rule"] for each in result["uncovered"]] == ["region is N"]
    (named,) = (each for each in result["warnings"] if "cover equally" in each)
    assert "by region" in named
    assert " for region N, against " in named
    assert (result["subgroups"], result["calibration"]["search"]["columns"].count("low")) == ([], 0)


@pytest.mark.parametrize("seed", range(4))
def test_no_sum_of_published_means_is_about_a_few_people(seed, monkeypatch):
    """Every published total is linear in the costs, so find whose costs each takes in."""
    # These outcomes only name their people, and a cap would garble them.
    monkeypatch.setattr(AmountCases, "capped", lambda self, *_: self)
    rng, rows = np.random.default_rng(seed), 70
    groups = {
        "a": rng.choice(list("xyz"), rows, p=[0.65, 0.25, 0.1]),
        "b": rng.choice(list("uvw"), rows, p=[0.6, 0.3, 0.1]),
    }
    # Each person's cost is another power of two, in two halves that a float holds exactly.
    members, score = [], rng.random(rows)
    for half in (np.arange(rows) < 35, np.arange(rows) >= 35):
        cost = half * 2.0 ** (np.arange(rows) % 35)
        result = tabtrust.audit(
            label=cost, score=score, groups=groups, label_type="amount", min_cell=5
        )
        shown = [result.overall, *(row for each in result.published.tables for row in each.rows)]
        totals = np.array([round(row.metrics["mean_outcome"].value * row.count) for row in shown])
        members.append(totals[:, None] >> np.arange(35) & 1)
    assert result.published.tables[-1].hidden
    assert (np.hstack(members).sum(axis=1) == [row.count for row in shown]).all()
    assert np.unique(np.hstack(members), axis=1, return_counts=True)[1].min() >= 5


def test_a_subgroup_that_is_one_person_short_of_a_group_is_shown_as_that_group(rng):
    table = times(costs(rng, 600, 0.2), pl.col("sex") == "F", 3)
    first = table["sex"].to_list().index("F")
    table = table.with_columns(copy=pl.col("sex"))
    table[first, "copy"], table[first, "cost"] = "M", table[first, "score"] / 3
    result = audit(table, groups="sex", features=["copy"])
    exact, shown = result.subgroups[0], result.published.search.subgroups[0]
    women = next(row for row in result.tables[0].rows if row.group == ("F",))
    assert (exact.rule, exact.count, shown.count) == ("copy is F", women.count - 1, women.count)
    assert shown.observed == pytest.approx(women.metrics["mean_outcome"].value)


def test_a_metric_of_ones_own_gets_the_amounts(rng):
    table = costs(rng, 200)
    own = {"median_error": lambda y_true, y_pred: np.median(y_pred - y_true)}
    found = audit(table, metrics=own, search=False).overall.metrics["median_error"]
    assert found.value == pytest.approx((table["score"] - table["cost"]).median())


@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_the_unit_changes_nothing(rng, unit):
    table = times(costs(rng, 1500), pl.col("sex") == "F", 2.5)
    plain, scaled = audit(table), audit(table.with_columns(pl.col("cost", "score") * unit))
    assert [*scaled.overall.metrics["r_squared"]] == pytest.approx(
        [*plain.overall.metrics["r_squared"]]
    )
    assert scaled.subgroups[0].rule == plain.subgroups[0].rule
    assert "nan" not in repr(scaled)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--cutoff 100", "are for a label of yes or no"),
        ("--interval score", "takes two columns"),
        ("--interval score,age", "takes the low end first"),
        ("--interval age,sex", "--interval needs numbers"),
        ("--groups sex --by sex", "has another role"),
        ("--label-type binary", "Recode it"),
    ],
)
def test_options_that_do_not_fit_an_amount_are_refused(refused, rng, options, cause):
    costs(rng, 200).write_csv("costs.csv")
    assert cause in refused(f"audit costs.csv --label cost --score score {options}")
