"""Each fault alone makes a release unusable, and other people of the same population do not."""

import json

import numpy as np
import polars as pl
import pytest
from hospital import stays
from polars import col

import tabtrust

ROW = pl.int_range(pl.len())


def among(name, every, value):
    """One row in `every` gets the value."""
    return pl.when(ROW % every == 0).then(value).otherwise(col(name)).alias(name)


def grave(result):
    return {(each.kind, *each.columns) for each in result.diagnosis.problems if each.misleads}


EARLY = col("days") < 700
FAULTS = [
    (among("cost", 10_000, 4.9e11), "wild numbers", "cost"),
    (among("age", 500, 400), "wild numbers", "age"),
    (among("cost", 50, -1.0), "out of range", "cost"),
    (among("age", 20, 110), "out of range", "age"),
    (col("cost") * 0.6, "mean", "cost"),
    (col("cost") * 1.4, "mean", "cost"),
    (((col("days") - 2400) * 0.55 + 2400).round(), "spread", "days"),
    (col("size").replace("large", "small"), "lost value", "size"),
    (among("size", 3, pl.lit("(other)")), "other", "size"),
    (among("size", 4, pl.lit("large")), "share", "size"),
    (among("size", 4, None), "share", "size"),
    (among("size", 20, pl.lit("huge")), "invented values", "size"),
    (pl.lit("(other)").alias("size"), "empty column", "size"),
    (col("days") + 700 * EARLY, "lost tail", "days"),
    (col("died") * ~EARLY, "lost group", "days", "died"),
    (col("rare") * 0, "constant column", "rare"),
    (among("rare", 10_000, 7), "off the grid", "rare"),
    (among("month", 10_000, 202_000), "off the grid", "month"),
    (among("loan", 10, col("loan") + 137), "off the grid", "loan"),
    (among("billed", 10, col("billed") + pl.duration(minutes=7)), "off the grid", "billed"),
    (among("postcode", 20, col("postcode") + 1), "invented values", "postcode"),
    (among("region", 13, col("region").shuffle(1)), "broken law", "town", "region"),
    (among("total", 10, col("total") + 1), "broken law", "room", "drugs", "total"),
    (among("births", 15, 2.0), "broken law", "sex", "births"),
    (among("diagnosed_at", 25, col("age") + 1), "broken law", "diagnosed_at", "age"),
    (
        among("discharged", 10, col("discharged") + pl.duration(days=90)),
        *("broken law", "admitted", "discharged"),
    ),
]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda each: " ".join(each[1:]))
def test_each_fault_alone_makes_a_release_unusable(fault):
    change, kind, *names = fault
    kept = [*dict.fromkeys([*names, "town", "region"])]
    result = tabtrust.evaluate(stays(0)[kept], stays(1).with_columns(change)[kept])
    assert any(each[0] == kind and {*each[1:]} == {*names} for each in grave(result))
    summary = [str(each) for each in result.report().summary]
    assert result.to_dict()["usable"] is False
    assert summary[0].startswith("The release would mislead.")
    assert not any("well kept" in each for each in summary)


@pytest.mark.parametrize("rows", [30, 200, 3000])
def test_other_people_and_a_resample_are_usable(rows, rng):
    real = stays(0, rows)
    for other in (stays(1, rows), real[rng.integers(rows, size=rows)]):
        assert tabtrust.evaluate(real, other).diagnosis.problems == ()


def test_heavy_tails_raise_no_false_alarm(rng):
    def table():
        tails = {f"tail {at}": rng.pareto(at / 10, 500) for at in range(7, 22)}
        return pl.DataFrame(tails | {"sparse": rng.lognormal(5, 2, 500) * (rng.random(500) < 0.02)})

    assert all(tabtrust.evaluate(table(), table()).usable for _ in range(4))


def test_a_stray_code_is_a_warning_if_the_real_table_has_such_codes_too():
    real, other = (stays(seed)["age", "cost"] for seed in range(2))
    other = other.with_columns(among("age", 10_000, 99_999))
    result = tabtrust.evaluate(real.with_columns(among("cost", 10_000, 999_999)), other)
    assert (result.usable, result.diagnosis.problems[0].kind) == (True, "wild numbers")
    assert not tabtrust.evaluate(real, other).usable


def test_people_with_many_rows_are_not_taken_for_many_people():
    real, other = (
        pl.concat([stays(seed, 60)["cost", "size", "age"].with_row_index("patient")] * 50)
        for seed in range(2)
    )
    assert tabtrust.evaluate(real, other, person="patient").usable
    assert not tabtrust.evaluate(real, other).usable


@pytest.mark.parametrize(
    ("rows", "usable"),
    [(22_400, False), (20_090, True), (25_000, True), (7_123, True), (20, False)],
)
def test_a_length_misleads_if_it_could_be_taken_for_the_real_one(rows, usable):
    real, other = stays(0, 20_000)["age", "sex"], stays(1, rows)["age", "sex"]
    assert tabtrust.evaluate(real, other).usable == usable


def test_shuffled_columns_mislead_even_without_a_law(rng):
    real, other = (
        pl.DataFrame(rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 3)) / 2) for _ in range(2)
    )
    other = other.select(col(name).shuffle(at) for at, name in enumerate(other.columns))
    found = grave(tabtrust.evaluate(real, other, target="column_0"))
    assert found >= {("relations",), ("prediction", "column_0")}


def test_a_small_group_that_was_asked_for_may_not_vanish():
    real, other = (
        stays(seed)["age", "size"].with_columns(among("size", 100, pl.lit("tiny")))
        for seed in range(2)
    )
    other = other.with_columns(col("size").replace("tiny", "small"))
    assert tabtrust.evaluate(real, other).usable
    assert grave(tabtrust.evaluate(real, other, groups="size")) == {("lost value", "size")}


@pytest.mark.parametrize(
    "keys", [-ROW - 1, -ROW - 1_000_000_001, pl.format("synthetic-{}", ROW + 1), pl.lit(None)]
)
@pytest.mark.parametrize("name", ["patient_id", "ticket"])
def test_fresh_keys_and_columns_left_out_are_no_fault(keys, name):
    real = stays(0, 500)["age", "sex", "cost"].with_columns((ROW + 100).alias(name))
    result = tabtrust.evaluate(real, stays(1, 500)["age", "sex"].with_columns(keys.alias(name)))
    assert (result.diagnosis.problems, result.scope.absent) == ((), ("cost",))
    assert [each.column for each in result.diagnosis.summaries] == ["age", "sex"]


@pytest.mark.parametrize("letter", ["E", ""])
def test_a_rare_code_may_fall_back_to_its_parent_but_not_to_other(letter, rng):
    real, other = (
        pl.DataFrame({"diagnosis": [f"{letter}{each}" for each in rng.integers(100, 500, 3000)]})
        for _ in range(2)
    )
    code = col("diagnosis")
    parents, lost = (
        other.select(pl.when(code >= f"{letter}300").then(rare).otherwise(code).alias("diagnosis"))
        for rare in (code.str.head(-1) + "*", pl.lit("(other)"))
    )
    result = tabtrust.evaluate(real, parents)
    assert result.usable
    assert result.diagnosis.parent_codes == {"diagnosis": pytest.approx(0.5, abs=0.03)}
    assert ("other", "diagnosis") in grave(tabtrust.evaluate(real, lost))


def test_a_parent_code_breaks_no_law_and_counts_as_no_error(rng):
    real, other = (
        pl.DataFrame({"street": rng.integers(60, size=3000)}).select(
            pl.format("street {}", "street").alias("street"),
            postcode=pl.format("N{}", 100 + col("street") // 2 * 3),
        )
        for _ in range(2)
    )
    result = tabtrust.evaluate(real, other.with_columns(col("postcode").str.head(-1) + "*"))
    assert result.diagnosis.problems == ()
    assert result.diagnosis.laws.checks
    assert max(each.error.synthetic for each in result.usefulness.profiles) < 0.1


def test_a_parent_code_is_the_same_value_in_groups_in_the_model_and_in_parts(
    rng, monkeypatch, tmp_path
):
    codes = rng.integers(100, 200, 3000)
    real = pl.DataFrame({"icd": [f"E{each}" for each in codes], "died": codes // 10 % 2})
    other = real.with_columns(col("icd").str.head(-1) + "*")
    result = tabtrust.evaluate(real, other, groups="icd", target="died")
    assert result.diagnosis.problems == ()
    assert result.usefulness.prediction.metrics["auc"].synthetic > 0.99
    monkeypatch.setattr("tabtrust.evaluation.tables._HELD_CELLS", 10)
    monkeypatch.setattr("tabtrust.evaluation.tables._FEWEST_SAMPLED", 2000)
    monkeypatch.setattr("tabtrust.evaluation.tables.batch_rows", lambda _: 1)
    monkeypatch.chdir(tmp_path)
    real.write_csv("real.csv")
    other.write_csv("other.csv")
    result = tabtrust.evaluate("real.csv", "other.csv")
    assert result.scope.is_sampled
    assert result.usefulness.closeness[1].error.synthetic < 0.01


def wards(seed, share, longer=0, deadlier=0):
    """A `share` of the stays are for sepsis."""
    rng, rows = np.random.default_rng(seed), 20_000
    sepsis = rng.random(rows) < share
    return pl.DataFrame(
        {
            "illness": np.where(sepsis, "sepsis", rng.choice(["flu", "gout"], rows)),
            "nights": rng.poisson(6 + longer * sepsis),
            "died": 1 * (rng.random(rows) < 0.03 + deadlier * sepsis),
        }
    )


@pytest.mark.parametrize(
    ("share", "longer", "usable"), [(0.03, 0, False), (0.03, -1, False), (0.01, 0, True)]
)
def test_a_lost_effect_is_named_and_misleads_in_a_sizeable_group(share, longer, usable):
    result = tabtrust.evaluate(wards(0, share, 3), wards(1, share, longer))
    summary = " ".join(map(str, result.report().summary))
    assert result.usable == usable
    assert "Where illness is sepsis, the mean of nights is about" in summary
    assert "well kept" not in summary
    assert "No fault" not in summary
    assert result.diagnosis.problems[0].real == pytest.approx(9, abs=0.5)
    assert tabtrust.evaluate(wards(0, share, 3), wards(1, share, 3)).diagnosis.problems == ()


def test_a_lesser_effect_misleads_only_on_the_target():
    real, other = wards(0, 0.03, deadlier=0.1), wards(1, 0.03)
    assert tabtrust.evaluate(real, other).usable
    assert ("lost effect", "illness", "died") in grave(
        tabtrust.evaluate(real, other, target="died")
    )


def test_the_effect_of_a_few_people_is_not_told_however_many_rows_they_have():
    is_few = (col("illness") == "sepsis") & (ROW > 1000)
    real = wards(0, 0.01, 9).with_columns(id=pl.when(is_few).then(-1).otherwise(ROW))
    assert tabtrust.evaluate(real, wards(1, 0.01), person="id").diagnosis.problems == ()


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_rare_share_that_is_off_by_a_factor_is_found(weight, rng):
    def crashes(share):
        dead = rng.random(20_000) < share
        # A survey takes more of the rare cases, and gives them less weight.
        weights = np.where(dead, 1, rng.lognormal(-0.5, 1.6, 20_000))
        return pl.DataFrame({"dead": dead, "w": weights, "age": rng.integers(90, size=20_000)})

    real, other = crashes(0.006), crashes(0.024)
    result = tabtrust.evaluate(real, other, weight=weight)
    assert [(each.kind, each.misleads) for each in result.diagnosis.problems] == [("share", False)]
    assert grave(tabtrust.evaluate(real, other, weight=weight, target="dead")) == {
        ("share", "dead")
    }


def test_a_mean_of_a_few_rows_is_a_warning_with_digits_enough():
    real, other = (
        pl.DataFrame({"cancelled": np.repeat([0, 1, 2, 3], [30_000 - sum(own), *own])})
        for own in ([200, 25, 2], [110, 15, 0])
    )
    result = tabtrust.evaluate(real, other)
    assert result.usable
    assert "is 0.0045, and the real one is 0.0085" in str(result.report().summary)


def test_a_few_impossible_rows_are_a_warning():
    real, other = (stays(seed, 20_000)["sex", "births"] for seed in range(2))
    result = tabtrust.evaluate(real, other.with_columns(among("births", 150, 2.0)))
    assert result.usable
    assert [each.kind for each in result.diagnosis.problems] == ["broken law"]


def test_the_share_that_breaks_a_law_is_counted():
    real, other = (stays(seed)["room", "drugs", "total"] for seed in range(2))
    other = other.with_columns(among("total", 8, col("total") + 1))
    (law,) = tabtrust.evaluate(real, other).diagnosis.laws.checks
    assert (law.law, law.real, law.synthetic) == ("total = room + drugs.", 0, 0.125)


@pytest.mark.parametrize("weight", [None, "loan"])
def test_the_figures_side_by_side_are_numpys(weight):
    tables = [stays(seed)["cost", "births", "sex", "loan"] for seed in range(2)]
    cost, births, sex, *_ = tabtrust.evaluate(
        *tables, weight=weight, min_cell=1
    ).diagnosis.summaries
    for table, side in zip(tables, ("real", "synthetic"), strict=True):
        weights = table[weight].to_numpy() if weight else np.ones(len(table))
        own, values = getattr(cost, side), table["cost"].to_numpy()
        assert own.mean == pytest.approx(np.average(values, weights=weights))
        assert own.sd == pytest.approx(np.cov(values, aweights=weights) ** 0.5, rel=1e-3)
        for level, found in own.quantiles.items():
            assert found == np.quantile(
                values, float(level), weights=weights, method="inverted_cdf"
            )
        men = np.average(table["sex"] == "male", weights=weights)
        assert getattr(births, side).missing == pytest.approx(men)
        shares = {each.values[0]: getattr(each, side) for each in sex.shares}
        assert shares["male"] == pytest.approx(men)


def test_weights_decide_the_verdict(rng):
    real = stays(0)["age", "sex"].with_columns(w=col("age") ** 2)
    population = real[rng.choice(3000, 3000, p=real["w"] / real["w"].sum())].drop("w")
    assert tabtrust.evaluate(real, population, weight="w").usable
    assert not tabtrust.evaluate(real, population).usable
    heavier = real.with_columns(col("w") * 1.3)
    assert grave(tabtrust.evaluate(real, heavier, weight="w")) == {("total weight",)}


@pytest.mark.parametrize(("weight", "cause"), [("sx", "Did you mean"), ("sex", "needs numbers")])
def test_a_bad_weight_is_refused(weight, cause, refused):
    stays(0, 100).write_csv("real.csv")
    assert cause in refused(f"evaluate real.csv real.csv --weight {weight}")


def test_the_figures_give_no_few_people_away(rng):
    def shown(rare, richest):
        real = pl.DataFrame(
            {
                "flag": [1] * rare + [0] * (1000 - rare),
                "grade": [2] * rare + [1] * (500 - rare) + [0] * 500,
                "gaps": [None] * rare + [5.0] * (1000 - rare),
                "wealth": [richest, *range(999)],
            }
        )
        return json.dumps(tabtrust.evaluate(real, real).to_dict()["summaries"])

    assert shown(1, 5_000_000) == shown(2, 9_000_000)


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_numbers_of_any_size_are_judged_alike(size):
    real, other = (stays(seed, 1000).select(col("cost", "room") * size) for seed in range(2))
    assert tabtrust.evaluate(real, other).usable
    assert not tabtrust.evaluate(real, other.with_columns(col("room") * 0.6)).usable
