"""Lookups with many keys, and rules or conditions that ask for one value among many."""

import datetime

import numpy as np
import polars as pl
import pytest
from lawful import KEPT_IN_BILLS, col, hospital_bills, misplaced, share, towns

import tabtrust

pytestmark = pytest.mark.usefixtures("seeded_noise")


@pytest.mark.parametrize(
    ("rows", "keys", "results", "power", "most"),
    [(40_000, 120, 120, 0, 0.002), (20_000, 100, 100, 1, 0.01), (20_000, 100, 20, 1, 0.03)],
)
def test_a_lookup_with_many_or_rare_keys_is_found(rows, keys, results, power, most, rng):
    # One key that noise misplaces can fail the whole lookup, so the middle of three runs counts.
    real = towns(rows, keys, results, rng, power)
    tables = [tabtrust.synth(real, epsilon=1).table for _ in range(3)]
    assert np.median([misplaced(table, results) for table in tables]) < most


def test_two_long_independent_columns_have_no_lookup(rng):
    real = towns(30_000, 80, 80, rng).with_columns(col("region").shuffle(seed=0))
    assert tabtrust.synth(real, epsilon=1).model.laws.found == ()


def test_a_lookup_from_dates_to_amounts_keeps_every_date(rng):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(each) for each in range(300)]
    rates = dict(zip(map(str, days), rng.uniform(40, 160, 300).tolist(), strict=True))
    real = pl.DataFrame({"day": rng.choice([*rates], 10_000)})
    real = real.with_columns(rate=col("day").replace_strict(rates))
    bounds = {"minimum": "2024-01-01", "maximum": "2024-12-31"}
    schema = {
        "fields": [{"name": "day", "type": "date", "constraints": bounds}],
        "rules": [{"lookup": ["day", "rate"], "values": rates}],
    }
    table = tabtrust.synth(real, epsilon=1, schema=schema).table
    listed = table.filter(col("day") <= days[-1])
    assert listed.height > 0.97 * table.height
    assert listed["day"].n_unique() > 280
    assert share(listed, col("rate") == col("day").cast(pl.String).replace_strict(rates)) == 1


def test_a_rule_gives_its_one_amount_without_losing_its_rows(rng):
    basic = rng.random(8_000) < 0.02
    fee = np.where(basic, 9.99, rng.uniform(5, 90, 8_000).round(2))
    real = pl.DataFrame({"plan": np.where(basic, "basic", "full"), "fee": fee})
    schema = {
        "fields": [{"name": "plan", "constraints": {"enum": ["basic", "full"]}}],
        "rules": [{"if": {"plan": "basic"}, "then": {"fee": 9.99}}],
    }
    fees = tabtrust.synth(real, epsilon=1, schema=schema).table.filter(plan="basic")["fee"]
    assert len(fees) == pytest.approx(basic.sum(), rel=0.35)
    assert fees.unique().to_list() == [9.99]


def test_a_declared_lookup_without_pairs_gives_each_key_one_amount(rng, folder):
    product = rng.integers(150, size=20_000)
    prices = rng.uniform(1, 500, 150).round(2)
    real = pl.DataFrame({"item": [f"item {each}" for each in product], "price": prices[product]})
    schema = {
        "fields": [{"name": "item", "constraints": {"enum": real["item"].unique().to_list()}}],
        "rules": [{"lookup": ["item", "price"]}],
    }
    release = tabtrust.synth(real, epsilon=1, schema=schema)
    release.model.save("prices.model")
    both = pl.concat([release.table, tabtrust.sample("prices.model", rows=5_000).table])
    assert both.unique().height == both["item"].n_unique() > 140
    assert both["price"].mean() == pytest.approx(real["price"].mean(), rel=0.1)


@pytest.mark.parametrize("rows", [1, 100])
def test_a_declared_lookup_in_a_table_too_short_to_show_it(rows, rng):
    real = hospital_bills(rows, rng).select("town", "region")
    release = tabtrust.synth(real, epsilon=1, schema={"rules": [{"lookup": ["town", "region"]}]})
    assert release.table.columns == real.columns


def test_blanks_that_noise_hides_do_not_erase_those_who_must_have_them(rng):
    child = np.arange(6_000) < 60
    real = pl.DataFrame({"stage": np.where(child, "child", "adult")})
    real = real.with_columns(smokes=pl.when(col("stage") == "adult").then(pl.lit("no")))
    fields = [
        {"name": "stage", "constraints": {"enum": ["adult", "child"]}},
        {"name": "smokes", "constraints": {"enum": ["no", "yes"]}},
    ]
    schema = {"fields": fields, "rules": [{"if": {"stage": "child"}, "then": {"smokes": None}}]}
    for _ in range(5):
        table = tabtrust.synth(real, epsilon=0.4, schema=schema).table
        assert 10 < table.filter(stage="child").height < 150


def test_a_rule_cannot_name_a_column_that_gets_fresh_keys():
    real = pl.DataFrame({"stay": ["in", "out"], "admission_id": ["a1", None]})
    schema = {"rules": [{"if": {"stay": "out"}, "then": {"admission_id": None}}]}
    with pytest.raises(tabtrust.InputError, match="A rule names 'admission_id', which is taken"):
        tabtrust.synth(real, epsilon=1, schema=schema)


def test_one_value_of_a_worked_out_column_can_be_asked_for(rng):
    real = hospital_bills(20_000, rng).select("admitted", "discharged", "room", "drugs", "total")
    where = {"total": 2_000, "discharged": "2015-01-01"}
    table = tabtrust.sample(tabtrust.synth(real, epsilon=1), rows=500, seed=1, where=where).table
    assert table.select("total", col("discharged").cast(pl.String)).unique().rows() == [
        (2_000, "2015-01-01")
    ]
    assert share(table, KEPT_IN_BILLS["sum"] & KEPT_IN_BILLS["gap"]) == 1
    assert table["room"].n_unique() > 400


@pytest.mark.parametrize("total", [{"minimum": 0}, 500])
def test_asking_for_a_total_keeps_the_laws_of_its_parts(total, rng):
    free, room = rng.random(6_000) < 0.5, rng.integers(100, 900, 6_000)
    drugs = np.where(free, 0, rng.integers(1, 3_000, 6_000))
    real = pl.DataFrame({"free": free, "room": room, "drugs": drugs, "total": room + drugs})
    release = tabtrust.synth(real, epsilon=3)
    table = tabtrust.sample(release, rows=2_000, seed=0, where={"total": total}).table
    near = real if isinstance(total, dict) else real.filter(col("total").is_between(450, 550))
    assert table.filter("free")["drugs"].max() == 0
    assert table["free"].mean() == pytest.approx(near["free"].mean(), abs=0.12)


@pytest.mark.parametrize(
    "rule",
    [
        {"lookup": ["town", "region"], "values": {"Leeds": "North", "Skye": "Isles"}},
        {"if": {"town": "Skye"}, "then": {"region": "Isles"}},
    ],
)
def test_a_result_too_rare_to_be_discovered_keeps_its_key(rule, rng):
    skye = np.arange(6_000) < 50
    real = pl.DataFrame(
        {"town": np.where(skye, "Skye", "Leeds"), "region": np.where(skye, "Isles", "North")}
    )
    fields = [{"name": "town", "constraints": {"enum": ["Leeds", "Skye"]}}]
    table = tabtrust.synth(real, epsilon=0.7, schema={"fields": fields, "rules": [rule]}).table
    assert 20 < table.filter(town="Skye", region="Isles").height < 90


def test_a_rule_on_a_worked_out_column_keeps_its_rows(rng):
    settled, (billed, paid) = rng.random(6_000) < 0.4, rng.integers(0, 3_000, (2, 6_000))
    real = pl.DataFrame(
        {"settled": settled, "billed": billed, "paid": np.where(settled, billed, paid)}
    ).with_columns(due=col("billed") - col("paid"))
    rules = [{"formula": "due = billed - paid"}, {"if": {"settled": True}, "then": {"due": 0}}]
    table = tabtrust.synth(real, epsilon=3, schema={"rules": rules}).table
    assert table["settled"].mean() == pytest.approx(0.4, abs=0.06)
    assert share(table.filter("settled"), col("billed") == col("paid")) == 1


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ({"type": "integer", "constraints": {"minimum": 0, "maximum": 10}}, 99),
        ({"type": "number", "constraints": {"maximum": 10}}, 99),
        ({"type": "integer"}, 1.5),
        ({"constraints": {"enum": ["N", "W"]}}, "West"),
    ],
)
def test_a_rule_cannot_give_what_the_column_does_not_allow(declared, value):
    rule = {"lookup": ["k", "v"], "values": {"a": value}}
    schema = {"fields": [{"name": "v", **declared}], "rules": [rule]}
    with pytest.raises(tabtrust.InputError, match=f"A rule says that v is {value}, which"):
        tabtrust.synth(pl.DataFrame({"k": ["a"], "v": [1]}), epsilon=1, schema=schema)


def test_keys_too_rare_to_be_named_keep_all_their_results(rng):
    real = towns(6_000, 400, 3, rng)
    schema = {"rules": [{"lookup": ["town", "region"]}]}
    table = tabtrust.synth(real, epsilon=0.5, schema=schema).table
    assert table["town"].unique().to_list() == ["(other)"]
    assert table["region"].value_counts(normalize=True)["proportion"].max() < 0.4
