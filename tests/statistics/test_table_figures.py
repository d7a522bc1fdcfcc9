"""The figures against brute force, and their intervals against a known population."""

import json
import math

import numpy as np
import polars as pl
import pytest

import tabtrust

KINDS = "count", "mean", "sum", "median"


def population(rng, rows):
    """A rare town, pay with a long tail, and weights that go with pay."""
    town = rng.choice(["Leeds", "York", "Hull"], rows, p=[0.6, 0.37, 0.03])
    pay = (rng.lognormal(6, 1.5, rows) * (1 + (town == "York"))).round(2)
    weight = (rng.uniform(50, 150, rows) * (1 + (pay > 500))).round(1)
    frame = pl.DataFrame({"town": town, "pay": pay, "age": rng.integers(18, 80, rows), "w": weight})
    return frame.with_columns(
        pl.when(pl.Series(rng.random(rows) > 0.1)).then(pl.col("pay")).alias("pay")
    )


def truths(frame, column, weighted, scale=1.0):
    found = {}
    for (town,), own in frame.sort(column).group_by("town"):
        own = own.with_columns(w=pl.col("w") if weighted else 1.0)
        valued = own.drop_nulls(column)
        numbers, weights = valued[column].to_numpy(), valued["w"].to_numpy()
        found[town] = {
            "count": scale * own["w"].sum(),
            "sum": scale * numbers @ weights,
            "mean": np.average(numbers, weights=weights),
            "median": numbers[np.searchsorted(weights.cumsum(), weights.sum() / 2)],
        }
    return found


def figures(frame, column, weighted=False, **settings):
    asked = dict.fromkeys(KINDS[1:], column) | {"weight": "w" if weighted else None}
    (table,) = tabtrust.stats(frame, by="town", **asked, **settings).to_dict()["tables"]
    return {
        row["group"][0]: {
            kind: row[kind] if kind == "count" else row[kind][column] for kind in KINDS
        }
        for row in table["rows"]
    }


def bounded(name, least, most):
    return {"name": name, "type": "number", "constraints": {"minimum": least, "maximum": most}}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("column", ["age", "pay"])
def test_with_a_huge_budget_the_figures_are_exact(rng, no_noise, column, weighted):
    frame = population(rng, 3_000)
    found = figures(frame, column, weighted, epsilon=1e6)
    for town, own in truths(frame, column, weighted).items():
        for kind, truth in own.items():
            close = pytest.approx(truth, rel=0.06 if kind == "median" else 2e-3)
            assert found[town][kind]["value"] == close


@pytest.mark.parametrize(
    ("column", "weighted", "rows", "epsilon"),
    [
        ("pay", False, 600, 1),
        ("pay", True, 5_000, 1),
        ("age", False, 2_000, 1),
        ("pay", False, 600, 50),
    ],
)
def test_intervals_cover_the_population(rng, seeded_noise, column, weighted, rows, epsilon):
    whole = population(rng, 100_000)
    true, covered = truths(whole, column, weighted, rows / whole.height), []
    schema = {"fields": [{"name": "town", "categories": [*true]}]}
    for seed in range(20):
        sample = whole.sample(rows, seed=seed)
        found = figures(sample, column, weighted, epsilon=epsilon, schema=schema)
        covered += [
            [found[town][kind]["low"] <= own[kind] <= found[town][kind]["high"] for kind in KINDS]
            for town, own in true.items()
        ]
    assert np.mean(covered, axis=0).min() > 0.86
    assert np.mean(covered) > 0.93


def test_a_long_table_has_intervals_nearly_as_narrow_as_with_no_privacy(rng, seeded_noise):
    frame = population(rng, 50_000)
    leeds, found = frame.filter(town="Leeds"), figures(frame, "age", epsilon=1)["Leeds"]
    plain = 2 * 1.96 * leeds["age"].std() / leeds.height**0.5
    assert 1 < (found["mean"]["high"] - found["mean"]["low"]) / plain < 1.6
    assert found["mean"]["noise_margin"] < plain / 2
    assert found["median"]["high"] - found["median"]["low"] <= 3


def test_a_persons_rows_do_not_pass_for_several_people(rng, seeded_noise):
    people = population(rng, 2_000).with_row_index("who")
    settings = {"epsilon": 1_000, "person": "who", "rows_per_person": 4}
    found = figures(pl.concat([people] * 4), "age", **settings)["Leeds"]["mean"]
    leeds = people.filter(town="Leeds")
    plain = 2 * 1.96 * leeds["age"].std() / leeds.height**0.5
    assert (found["high"] - found["low"]) / plain == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("limit", "warns"), [(1, True), (2, False)])
def test_rows_beyond_a_persons_limit_are_a_warning(rng, seeded_noise, limit, warns):
    frame = pl.concat([population(rng, 5_000).with_row_index("who")] * 2)
    result = tabtrust.stats(frame, epsilon=1, person="who", rows_per_person=limit)
    assert result.tables[0].count.value[0] == pytest.approx(5_000 * limit, abs=50)
    assert any("people have more" in each for each in result.to_dict()["warnings"]) == warns


def test_a_declared_cap_that_cuts_much_off_is_allowed_for(rng, seeded_noise):
    frame, schema = population(rng, 20_000), {"fields": [bounded("pay", 0, 1_000)]}
    result = tabtrust.stats(frame, epsilon=1, sum="pay", schema=schema).to_dict()
    total = result["tables"][0]["rows"][0]["sum"]["pay"]
    assert result["caps"] == {"pay": {"low": 0, "high": 1_000}}
    assert total["value"] == pytest.approx(frame["pay"].clip(0, 1_000).sum(), rel=0.01)
    assert total["high"] > frame["pay"].sum()
    assert "too low" in result["warnings"][0]


def test_a_thin_tail_beyond_a_top_code_is_allowed_for(rng, seeded_noise):
    wage = rng.gamma(2.2, 290, 28_000).clip(max=2_374.15).round(2)
    wage[:180], wage[180:250] = 2_374.15, 2_400 + rng.exponential(1_800, 70).round(2)
    for _ in range(5):
        found = tabtrust.stats(pl.DataFrame({"wage": wage}), epsilon=1, mean="wage")
        mean = found.tables[0].mean["wage"]
        assert abs(mean.value - wage.mean()) < mean.noise_margin + mean.cap_allowance < 20


def test_a_column_that_is_not_skewed_gets_next_to_no_allowance(rng, seeded_noise):
    frame = pl.DataFrame({"age": rng.triangular(17, 25, 90, 28_000).astype(int)})
    mean = tabtrust.stats(frame, epsilon=1, mean="age").tables[0].mean["age"]
    assert mean.cap_allowance < 0.02


@pytest.mark.parametrize("rows", [1_000, 8_000])
def test_a_share_of_ones_stays_between_zero_and_one(rng, seeded_noise, rows):
    old = rng.random(rows) < 0.2
    frame = pl.DataFrame({"old": old, "died": (old | (rng.random(rows) < 0.1)).astype(int)})
    for _ in range(5):
        share = tabtrust.stats(frame, epsilon=1, by="old", mean="died").tables[0].mean["died"]
        assert np.all((share.low >= 0) & (share.value <= share.high) & (share.high <= 1))


def test_a_negative_total_is_not_its_own_lower_bound(rng, seeded_noise):
    schema = {"fields": [{"name": "town", "categories": ["Leeds", "York", "Hull", *"abcdefgh"]}]}
    result = tabtrust.stats(population(rng, 5_000), epsilon=1, by="town", sum="age", schema=schema)
    for *_, own in result.tables[0].figures():
        assert own.value.min() < 0 == own.low.min()
    assert "lost in noise (0 to " in str(result)


def test_a_light_tail_around_zero_is_no_warning(rng, seeded_noise):
    result = tabtrust.stats(
        pl.DataFrame({"gain": rng.normal(0, 50, 5_000)}), epsilon=1, mean="gain"
    )
    mean = result.tables[0].mean["gain"]
    assert -8 < mean.low[0] < 0 < mean.high[0] < 8
    assert not result.to_dict()["warnings"]


def test_a_declared_cap_that_holds_adds_nothing(rng, seeded_noise):
    schema = {"fields": [bounded("age", 0, 120)]}
    found = figures(population(rng, 5_000), "age", epsilon=1, schema=schema)
    assert found["Leeds"]["sum"]["cap_allowance"] == 0


@pytest.mark.parametrize("rows", [0, 1, 30])
@pytest.mark.parametrize("weighted", [False, True])
def test_too_few_rows_give_wide_finite_intervals_and_a_warning(rng, seeded_noise, rows, weighted):
    asked = dict.fromkeys(KINDS[1:], "pay") | {"weight": "w" if weighted else None}
    result = tabtrust.stats(population(rng, 30).head(rows), epsilon=1, by="town", **asked)
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    for row in plain["tables"][0]["rows"]:
        for own in (row[kind]["pay"] for kind in KINDS[1:]):
            assert own["too_few"]
            assert own["low"] <= min(own["value"], 0) <= 1e9 < own["high"] < math.inf
    assert plain["warnings"]
    assert result.table.filter(figure="mean")["value"].is_null().all()


def test_rare_amounts_among_zeros_are_not_given_as_nothing(rng, seeded_noise):
    frame = pl.DataFrame({"claim": np.where(rng.random(600) < 0.03, 50_000, 0)})
    result = tabtrust.stats(frame, epsilon=1, mean="claim")
    assert result.tables[0].mean["claim"].high[0] > frame["claim"].mean()
    assert "Too few different numbers" in result.to_dict()["warnings"][0]


@pytest.mark.parametrize("spellings", [(True, False), ("Yes", "No"), (1, 0)])
def test_the_mean_of_yes_and_no_is_a_share(rng, seeded_noise, spellings):
    frame = pl.DataFrame({"hired": np.where(rng.random(10_000) < 0.3, *spellings)})
    share = tabtrust.stats(frame, epsilon=1, mean="hired").tables[0].mean["hired"]
    assert 0.27 < share.low[0] < 0.3 < share.high[0] < 0.33


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_the_rare_half_of_zero_and_one_is_found_in_a_short_table(rng, seeded_noise, share):
    frame = pl.DataFrame({"died": (rng.random(600) < share).astype(int)})
    found = tabtrust.stats(frame, epsilon=1, mean="died").tables[0].mean["died"]
    assert share - 0.1 < found.low[0] < share < found.high[0] < share + 0.1


def test_decimals_that_discovery_cannot_see_do_not_narrow_a_median(rng, seeded_noise):
    frame = pl.DataFrame({"wage": rng.normal(1.6, 0.4, 400)})
    medians = [tabtrust.stats(frame, epsilon=1, median="wage").tables[0].median for _ in range(12)]
    assert all(own["wage"].low[0] < 1.6 < own["wage"].high[0] for own in medians)


def test_a_few_large_weights_among_equal_ones_are_not_overlooked(rng, seeded_noise):
    frame = pl.DataFrame({"w": np.where(rng.random(600) < 0.03, 50, 1)})
    result = tabtrust.stats(frame, epsilon=1, weight="w")
    assert result.tables[0].count.high[0] > frame["w"].sum()
    assert result.to_dict()["warnings"]


def test_the_mean_of_text_is_no_figure_and_a_warning(rng, seeded_noise):
    result = tabtrust.stats(population(rng, 3_000), epsilon=1, mean="town")
    assert result.tables[0].mean["town"].too_few.all()
    assert "holds text" in result.to_dict()["warnings"][0]


def test_numbers_are_grouped_under_names_that_are_true_of_them(rng, no_noise):
    grade = rng.choice([1, 2, 3, 7], 8_000, p=[0.5, 0.3, 0.199, 0.001])
    frame = population(rng, 8_000).with_columns(grade=grade)
    result = tabtrust.stats(frame, epsilon=1, by=["grade", "age", "w"], cuts={"w": [100, 200]})
    grades, ages, cut = (
        dict(zip(each.values[0], each.count.value.round(), strict=True)) for each in result.tables
    )
    assert (grades["3"], grades["(other)"]) == ((grade == 3).sum(), (grade == 7).sum())
    assert ages["30 to 39"] == frame["age"].is_between(30, 39).sum()
    assert cut["100 to under 200"] == frame["w"].is_between(100, 200, "left").sum()


def test_tables_too_large_for_the_values_found_keep_the_commonest(rng, no_noise, monkeypatch):
    monkeypatch.setattr("tabtrust.statistics.tables.axes.MAX_CELLS", 4)
    (table,) = tabtrust.stats(population(rng, 5_000), epsilon=50, by="town").tables
    assert table.values == (("Leeds", "York", "(other)", "(missing)"),)


def test_the_figures_do_not_depend_on_the_batches(rng, no_noise, folder, monkeypatch):
    population(rng, 4_000).with_columns(who=rng.integers(1_500, size=4_000)).write_csv("pay.csv")
    settings = {"epsilon": 20, "person": "who", "rows_per_person": 2}
    whole = figures("pay.csv", "pay", True, **settings)
    monkeypatch.setattr("tabtrust.io.source.BATCH_CELLS", 2_500)
    monkeypatch.setattr("tabtrust.io.delimited._BLOCK", 15_000)
    assert figures("pay.csv", "pay", True, **settings) == whole
