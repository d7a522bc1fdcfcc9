"""Releases whose leak is known, because the test made it."""

from itertools import pairwise

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from populations import adult, leaking, thirds, values

import tabtrust
from tabtrust.evaluation.risk import attacking


def test_risk_rises_with_the_share_copied_and_five_percent_is_found():
    real, strangers, holdout = thirds()
    results = [
        tabtrust.risk(real, leaking(real, strangers, share), holdout=holdout)
        for share in (0, 0.05, 0.5, 1)
    ]
    assert [each.verdict for each in results] == ["no leak found", "leak", "leak", "leak"]
    for less, more in pairwise(map(values, results)):
        assert all(less[attack] < more[attack] for attack in less)
    for attack in results[2].risks.values():
        assert attack.risk.low < 0.5 < attack.risk.high


def test_a_copy_with_nudged_numbers_is_found(rng):
    real, strangers, holdout = thirds()
    released = leaking(real, strangers, 0.1).with_columns(
        cs.numeric() + pl.Series(rng.normal(0, 0.2, real.height))
    )
    result = tabtrust.risk(real, released, holdout=holdout)
    assert (result.verdict, result.copies.value) == ("leak", 0)


def test_one_copied_column_is_found_and_named():
    real, strangers, holdout = (
        each.with_columns(email=pl.format("p{}.{}@example.org", pl.int_range(pl.len()), pl.lit(at)))
        for at, each in enumerate(thirds())
    )
    released = strangers.with_columns(real["email"].str.to_uppercase())
    result = tabtrust.risk(real, released, holdout=holdout)
    assert result.verdict == "leak"
    assert (result.columns[0].column, result.columns[0].singling_out.value) == ("email", 1)


def test_a_release_of_each_row_many_times_is_a_copy():
    real, _, holdout = thirds(600)
    assert min(values(tabtrust.risk(real, pl.concat([real] * 12), holdout=holdout)).values()) > 0.9


def test_few_clean_releases_are_called_a_leak():
    narrow = adult().select("age", "fnlwgt", "education", "occupation", "sex", "income")
    verdicts = []
    for seed in range(100):
        real, strangers, holdout = thirds(400, seed, narrow)
        held = holdout[: 100 if seed % 2 else 400]
        verdicts.append(tabtrust.risk(real, strangers, holdout=held, groups=["sex"]).verdict)
    assert verdicts.count("leak") <= 5
    assert verdicts[::2].count("no leak found") >= 45


def test_our_own_release_shows_no_leak(seeded_noise):
    parts = tabtrust.split(adult().head(15_000), seed=0)
    released = tabtrust.sample(tabtrust.synth(parts.train, epsilon=1), seed=0).table
    assert tabtrust.risk(parts.train, released, holdout=parts.holdout).verdict == "no leak found"


def test_the_order_of_rows_and_columns_changes_no_risk():
    real, strangers, holdout = thirds(900)
    tables = real, leaking(real, strangers, 0.3), holdout
    first, second = (
        values(tabtrust.risk(*each[:2], holdout=each[2]))
        for each in (tables, [table.reverse()[:, ::-1] for table in tables])
    )
    assert first == pytest.approx(second)


def test_the_exposed_are_the_copied_by_row_number():
    real, strangers, holdout = thirds()
    exposed = tabtrust.risk(real, leaking(real, strangers, 0.05).reverse(), holdout=holdout).exposed
    worst = exposed.head(100)
    assert sorted(worst["row"]) == list(range(1, 101))
    assert (worst["row"] + worst["released_row"] == real.height + 1).all()


def test_a_leak_in_one_group_is_named():
    real, strangers, holdout = thirds(3000)
    black = pl.col("race") == "Black"
    released = pl.concat([real.filter(black), strangers.filter(~black)])
    groups = tabtrust.risk(real, released, holdout=holdout, groups=["race"]).groups
    assert [each.group for each in groups if each.risk.found] == [("Black",)]


def test_past_the_limit_a_stated_sample_is_attacked(monkeypatch):
    monkeypatch.setattr(attacking, "MOST_ATTACKED", 500)
    real, strangers, holdout = thirds()
    result = tabtrust.risk(real, leaking(real, strangers, 0.5), holdout=holdout)
    assert (result.rows_attacked, result.copies.members) == ((500, 500), 2000)
    assert result.exposed.filter("copied")["row"].max() <= 1000
    assert "500 rows" in result._repr_html_()


def test_people_with_many_rows_count_once():
    verdicts = []
    for seed in range(10):
        real, strangers, holdout = (
            pl.concat([each.with_columns(id=pl.int_range(pl.len()) + 1000 * at)] * 10)
            for at, each in enumerate(thirds(400, seed))
        )
        result = tabtrust.risk(real, strangers.drop("id"), holdout=holdout, person="id")
        verdicts.append(result.verdict)
    assert (result.copies.members, set(verdicts)) == (400, {"no leak found"})


def with_names(table, offset):
    number = pl.int_range(pl.len()) + 10_000 * offset
    return table.with_columns(name=pl.format("n{}", number), email=pl.format("{}@x.org", number))


@pytest.mark.parametrize("others", [0, 2000])
def test_a_few_rows_with_names_are_a_leak_however_small_the_holdout(others):
    real, strangers, holdout = map(with_names, thirds(), range(3))
    released = pl.concat([real[:3], strangers[:others]])
    assert tabtrust.risk(real, released, holdout=holdout[:300]).verdict == "leak"


def test_the_file_before_the_split_is_a_leak_with_or_without_a_holdout():
    real, _, holdout = thirds()
    whole = pl.concat([real, holdout])
    result = tabtrust.risk(real, whole, holdout=holdout)
    assert (result.verdict, result.copying_proven) == ("leak", (True, True))
    assert len(result.report().warnings()) == 2  # The verdict, and that the holdout was seen.
    alone = tabtrust.evaluate(real, whole)
    assert (alone.copying.proven, alone.copying.share) == (True, 1)
    assert "100%" in alone.report().warnings()[0]


def test_coincidences_in_a_table_without_repeats_prove_nothing(rng):
    table = pl.DataFrame({name: rng.integers(20, size=9000) for name in "abc"})
    real, strangers, _ = thirds(3000, table=table)
    assert not tabtrust.evaluate(real.unique(), strangers).copying.proven


@pytest.mark.parametrize("disguise", [lambda x: x * 100, lambda x: x + 3, lambda x: x.exp()])
def test_shifted_and_rescaled_copies_are_found(disguise, rng):
    real, _, holdout = thirds(table=pl.DataFrame(rng.normal(5, 1, (6000, 5))))
    assert tabtrust.risk(real, real.select(disguise(pl.all())), holdout=holdout).verdict == "leak"


def test_a_nudged_copy_is_found_among_results_below_a_limit(rng):
    real, _, holdout = thirds(table=pl.DataFrame(rng.normal(9, 4, (6000, 4))))
    low = pl.when(pl.all() >= 5).then(pl.all().cast(pl.String)).otherwise(pl.lit("<5"))
    real, released, holdout = (each.select(low) for each in (real, real + 0.01, holdout))
    assert tabtrust.risk(real, released, holdout=holdout).verdict == "leak"


def test_mixed_case_fakes_no_leak(rng):
    names = [
        f"{'NAME' if rng.random() < 0.3 else 'name'}{at}" for at in rng.integers(6000, size=9000)
    ]
    real, strangers, holdout = thirds(
        3000, table=pl.DataFrame({"name": names, "x": rng.random(9000)})
    )
    assert tabtrust.risk(real, strangers, holdout=holdout).verdict == "no leak found"


def test_a_released_column_that_was_ignored_is_named_beside_the_verdict():
    real, strangers, holdout = thirds(500)
    result = tabtrust.risk(real, strangers, holdout=holdout, ignore="fnlwgt")
    assert result.scope.unchecked == ("fnlwgt",)
    assert "fnlwgt" in result.report().warnings()[0]


class TestFaultsOfAnonymeter:
    def test_a_copy_singles_out_without_a_column_of_unique_values(self):
        real, _, holdout = thirds(table=adult().drop("fnlwgt"))
        assert values(tabtrust.risk(real, real, holdout=holdout))["singling_out"] > 0.9

    def test_adding_one_to_that_column_hides_nothing(self):
        real, _, holdout = thirds()
        released = real.with_columns(pl.col("fnlwgt") + 1)
        assert min(values(tabtrust.risk(real, released, holdout=holdout)).values()) > 0.9

    def test_ties_do_not_hide_linkage(self):
        real, _, holdout = thirds(table=adult().select(cs.string()))
        assert values(tabtrust.risk(real, real, holdout=holdout))["linkability"] == 1

    def test_no_group_is_at_risk_without_a_leak(self):
        real, strangers, holdout = thirds(4000)
        result = tabtrust.risk(real, strangers, holdout=holdout, groups=["sex", "race"])
        assert len(result.groups) > 10
        assert not any(each.risk.found for each in result.groups)

    def test_negative_secrets_are_not_always_guessed(self, rng):
        table = pl.DataFrame({"known": rng.normal(size=6000), "debt": -rng.exponential(size=6000)})
        real, strangers, holdout = thirds(table=table)
        for released, rate in ((strangers, 0.04), (real, 0.5)):
            columns = tabtrust.risk(real, released, holdout=holdout).columns
            debt = next(each.inference for each in columns if each.column == "debt")
            assert debt.holdout_rate < 0.07
            assert debt.member_rate == pytest.approx(rate, abs=rate / 2 + 0.01)


def test_the_smallest_visible_leak_is_seen_and_a_fifth_of_it_is_not():
    real, strangers, holdout = thirds()
    smallest = tabtrust.risk(real, strangers, holdout=holdout).smallest_leak
    verdicts = [
        tabtrust.risk(real, leaking(real, strangers, share), holdout=holdout).verdict
        for share in (smallest, smallest / 5)
    ]
    assert verdicts == ["leak", "no leak found"]


@pytest.mark.parametrize("columns", [["sex"], ["sex", "income"]])
def test_a_table_in_which_copies_cannot_be_told_is_inconclusive(columns):
    real, _, holdout = thirds(table=adult().select(columns))
    result = tabtrust.risk(real, real, holdout=holdout)
    assert (result.verdict, result.smallest_leak) == ("inconclusive", None)


@pytest.mark.parametrize("rows", [1, 2, 3, 12])
def test_a_tiny_holdout_clears_nothing(rows):
    real, strangers, holdout = thirds(300)
    result = tabtrust.risk(real, strangers, holdout=holdout[:rows])
    assert result.verdict == "inconclusive"
    assert np.isfinite(list(values(result).values())).all()
