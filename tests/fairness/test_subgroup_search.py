import math
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from scipy import stats

import tabtrust
from tabtrust.data.coding import Coded
from tabtrust.data.labels import Weights
from tabtrust.fairness.audit import scan
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.conditions import ColumnConditions
from tabtrust.fairness.audit.significance import BinaryResiduals
from tabtrust.parsing.rows import Rows

YOUNG_WOMEN = (pl.col("sex") == "F") & (pl.col("age") < 30)


def population(rng, rows):
    age = rng.integers(20, 70, rows)
    return pl.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["F", "M"], rows),
            "job": rng.choice(list("abcdefg"), rows, p=[0.4, 0.2, 1 / 6, 0.1, 0.1, 0.7 / 30, 0.01]),
            "pay": rng.lognormal(10, 1, rows).round(),
            "code": rng.integers(40, size=rows),
            "score": 0.8 / (1 + np.exp(1 - age / 100 + rng.normal(size=rows))),
        }
    )


def drawn(table, rng, error=0.0):
    chances = table.select(pl.col("score") + error).to_series().to_numpy()
    return table.with_columns(y=rng.random(table.height) < chances)


def audit(table, **settings):
    return tabtrust.audit(table, label="y", score="score", **settings)


def prepared(table, names):
    rows, weights = Rows(table), Weights.of(np.ones(table.height), None)
    cases = Cases.of(
        np.ones(table.height, bool), table["y"].to_numpy(), table["score"].to_numpy(), None, weights
    )
    axes = [
        ColumnConditions.of(Coded.of(name, [rows]).at_rows(cases.rows), weights.people, 11)
        for name in names
    ]
    return cases, axes


def every_rule(axes):
    for depth in range(4):
        for chosen in combinations(range(len(axes)), depth):
            yield from product(
                *([(at, each) for each in range(len(axes[at].spans))] for at in chosen)
            )


@pytest.mark.parametrize("cells_at_once", [2**17, 4])
def test_the_scan_finds_what_trying_every_rule_does(cells_at_once, rng, monkeypatch):
    monkeypatch.setattr(scan, "_CELLS_AT_ONCE", cells_at_once)
    monkeypatch.setattr(scan, "_MIN_SCORE", -50.0)
    table = population(rng, 900).with_columns(
        pl.col("age") // 10,
        town=pl.format("t{}", pl.col("code") % 36),
        kind=pl.format("k{}", pl.col("pay") % 5),
    )
    cases, axes = prepared(
        drawn(table, rng, 0.3 * (pl.col("job") == "a")), ["age", "job", "kind", "town"]
    )
    scanner, residuals = (
        scan.Scanner(axes, cases.weights.people, 11),
        BinaryResiduals(cases, axes),
    )
    variances, best = cases.score * (1 - cases.score), {}
    for rule in every_rule(axes):
        if rule and (rows := residuals.rows(rule)).sum() >= 11:
            total = abs(cases.residual[rows].sum())
            score = total**2 / (2 * (variances[rows].sum() + total / 3)) - scanner.penalty(rule)
            columns = tuple(at for at, _ in rule)
            best[columns] = max(best.get(columns, -np.inf), score)
    found = {
        tuple(at for at, _ in rule): score
        for score, rule in scanner.candidates(cases.residual, variances, 1)
    }
    assert found == pytest.approx(best)
    assert math.fsum(
        math.exp(-scanner.penalty(rule)) for rule in every_rule(axes)
    ) == pytest.approx(1)
    assert scanner.rules() == sum(1 for _ in every_rule(axes))


@pytest.mark.parametrize(
    ("rows", "chance", "hits"),
    [(15, 0.5, 15), (60, 0.01, 6), (500, 0.3, 210), (500, 0.3, 90), (20_000, 0.001, 55)],
)
def test_the_tail_is_close_to_the_exact_binomial(rows, chance, hits):
    cases, _ = prepared(pl.DataFrame({"y": np.arange(rows) < hits, "score": chance}), [])
    exact = 2 * min(stats.binom.sf(hits - 1, rows, chance), stats.binom.cdf(hits, rows, chance))
    assert 0.9 < math.exp(-BinaryResiduals(cases, [])[()].surprisal) / exact < 4


@pytest.mark.parametrize(("scale", "weighted"), [(1, False), (0.02, False), (1, True)])
def test_calibrated_scores_rarely_fire_the_test_or_yield_a_group(scale, weighted, rng):
    table = population(rng, 1500).drop("code").with_columns(pl.col("score") * scale)
    results = [
        audit(drawn(table, rng), weight=rng.lognormal(size=1500) if weighted else None)
        for _ in range(60)
    ]
    assert sum(each.search.p_value < 0.05 for each in results) <= 4
    assert all(bool(each.subgroups) == (each.search.p_value <= 0.05) for each in results)


def test_a_planted_error_is_the_top_finding_once_and_is_not_inflated(rng):
    planted, tops, gaps = (pl.col("job") == "c") & (pl.col("age") < 30), [], []
    for _ in range(20):
        found = audit(drawn(population(rng, 15_000), rng, 0.15 * planted)).subgroups
        tops.append([each.rule for each in found])
        gaps += [each.gap for each in found[:1] if each.rule == "age is under 30 and job is c"]
    assert tops.count(["age is under 30 and job is c"]) >= 17
    assert 0.13 < np.mean([gap.value for gap in gaps]) < 0.155
    assert sum(gap.low < 0.15 < gap.high for gap in gaps) >= len(gaps) - 2


def test_a_finding_that_barely_passes_is_deflated(rng):
    table = pl.DataFrame({"town": [f"t{at % 20}" for at in range(4000)], "score": 0.3})
    results = (audit(drawn(table, rng, 0.1 * (pl.col("town") == "t7"))) for _ in range(150))
    found = [each for result in results for each in result.subgroups if each.rule == "town is t7"]
    assert np.mean([each.observed - each.predicted for each in found]) > 0.125
    assert np.mean([each.gap.value for each in found]) == pytest.approx(0.095, abs=0.02)
    assert np.mean([each.gap.low < 0.1 < each.gap.high for each in found]) > 0.88


def test_separate_errors_are_listed_separately_with_true_counts(rng):
    error = 0.15 * YOUNG_WOMEN + 0.4 * (pl.col("job") == "g") - 0.15 * (pl.col("code") == 17)
    table = drawn(population(rng, 60_000), rng, error)
    found = {each.rule: each for each in audit(table).subgroups}
    assert found.keys() == {"age is under 30 and sex is F", "job is g", "code is 17"}
    own, top = table.filter(YOUNG_WOMEN), found["age is under 30 and sex is F"]
    assert (top.count, top.observed, top.predicted) == pytest.approx(
        (own.height, own["y"].mean(), own["score"].mean())
    )


def test_an_error_in_everyone_gains_no_column(rng):
    assert [each.rule for each in audit(drawn(population(rng, 20_000), rng, 0.1)).subgroups] == [
        "everyone"
    ]


def test_overconfidence_that_cancels_on_average_is_found(rng):
    table = drawn(population(rng, 8000), rng)
    table = table.with_columns(
        (pl.col("score") * 1.5 - pl.col("score").mean() / 2).clip(0.01, 0.99)
    )
    assert audit(table).subgroups[0].columns == ("score",)


def test_missing_values_and_three_columns_make_rules(rng):
    table = (
        population(rng, 40_000)
        .with_columns(pay=pl.when(pl.col("code") > 9).then("pay"))
        .drop("code")
    )
    found = audit(drawn(table, rng, 0.25 * (YOUNG_WOMEN & pl.col("pay").is_null()))).subgroups
    assert [each.rule for each in found] == ["age is under 30, pay is (missing) and sex is F"]


def test_in_a_very_wide_table_triples_are_among_the_suspect_columns(rng):
    table = pl.DataFrame(
        {f"c{at}": rng.choice(["a", "b"], 4000) for at in range(70)} | {"score": 0.3}
    )
    result = audit(drawn(table, rng, 0.4 * pl.all_horizontal(pl.col("c3", "c33", "c69") == "a")))
    assert (result.subgroups[0].columns, result.search.exhaustive) == (("c3", "c33", "c69"), False)


@pytest.mark.parametrize("weighted", [False, True])
def test_row_order_column_order_and_ties_change_nothing(weighted, rng):
    table = population(rng, 6000).with_columns(pl.col("score").round(1), w=rng.integers(1, 4, 6000))
    table = drawn(table, rng, 0.25 * YOUNG_WOMEN).with_columns(twin=pl.col("sex"))
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)[:, ::-1]
    settings = {"groups": ["sex", "job"], "weight": "w" if weighted else None}
    first, second, third = (
        audit(each, **settings).to_dict() for each in (table, shuffled, table.sort("y"))
    )
    assert first["subgroups"]
    assert first == second == third


def test_a_column_that_gives_the_outcome_away_is_pointed_out(rng):
    table = drawn(population(rng, 3000), rng).with_columns(arrested=pl.col("y"))
    assert "arrested all but gives the outcome away" in " ".join(audit(table).report().warnings())
    assert "arrested" not in audit(table, ignore="arrested").search.columns
