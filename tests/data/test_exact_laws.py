"""The laws that `schema` drafts, which `evaluate` checks too."""

import json

import numpy as np
import polars as pl
import pytest
from hospital import stays
from polars import col

import tabtrust
from tabtrust.data.schema import load_schema


def laws(table, **options):
    return {*tabtrust.schema(table, **options).laws}


def test_each_kind_of_law_is_found_once_and_the_draft_loads():
    table = stays(0)
    draft = tabtrust.schema(table)
    assert {*draft.laws} == {
        "total = room + drugs.",
        "diagnosed_at is at most age.",
        "admitted is at most discharged, and within 50 of it.",
        "region follows from town.",
        "If births is not missing, then sex is female.",
        "If sex is female, then births is not missing.",
    }
    loaded = load_schema(json.loads(json.dumps(draft.reviewed())), table.columns)
    assert tuple(each.sentence() for each in loaded.rules) == draft.laws


def test_synthesis_keeps_the_drafted_rules(seeded_noise):
    table = stays(0).select(pl.nth(range(12)))
    made = tabtrust.synth(table, epsilon=1, schema=tabtrust.schema(table).reviewed()).table
    assert (made["total"] - made["room"] - made["drugs"]).abs().max() < 0.011
    assert (made["discharged"] - made["admitted"]).dt.total_days().is_between(0, 50).all()
    assert (made["diagnosed_at"] <= made["age"]).all()
    assert (made["births"].is_null() == (made["sex"] == "male")).all()
    assert made.join(table, ["town", "region"], "anti").is_empty()


@pytest.mark.parametrize("rows", [50, 400, 3000])
def test_independent_columns_have_no_law(rows):
    for seed in range(2):
        table = stays(seed, rows)
        assert not laws(
            table.select(col(name).shuffle(at) for at, name in enumerate(table.columns))
        )


def test_a_strong_trend_is_no_law(rng):
    score = rng.normal(size=20_000)
    table = pl.DataFrame(
        {
            "score": score.round(2),
            "passed": rng.random(20_000) < 1 / (1 + np.exp(-4 * score)),
            "visits": rng.poisson(np.exp(score)),
        }
    )
    assert not laws(
        table.with_columns(cost=col("visits") * rng.uniform(20, 90, 20_000).round(2)).drop("visits")
    )


def test_a_threshold_is_found_at_its_place():
    table = stays(0)["age", "size"].with_columns(size=pl.when(col("age") >= 30).then("size"))
    assert laws(table) == {
        "If age is at most 29, then size is missing.",
        "If age is at least 30, then size is not missing.",
    }


def test_empty_cells_that_are_no_skip_logic_are_forbidden():
    table = stays(0)["region", "size"]
    kept = table.filter(~col("region").is_in(["region 1", "region 2"]) | (col("size") != "medium"))
    (rule,) = tabtrust.schema(kept).rules
    assert rule == {"forbid": {"region": ["region 1", "region 2"], "size": ["medium"]}}


@pytest.mark.parametrize(("wrong", "found"), [(3, 2), (60, 0)])
def test_a_law_allows_only_a_trace_of_exceptions(wrong, found):
    is_wrong = pl.int_range(pl.len()) < wrong
    table = stays(0).select(
        "town",
        "room",
        "cost",
        region=pl.when(is_wrong).then(col("region").reverse()).otherwise("region"),
        total=col("room") + col("cost") - 1e4 * is_wrong,
    )
    assert len([each for each in laws(table) if "=" in each or "follows" in each]) == found


def test_implied_laws_are_left_out():
    half = col("region") < "region 2"
    table = stays(0).select(
        "town",
        "region",
        north=half,
        heating=pl.when(half).then("size"),
        first=col("diagnosed_at") * (col("room") / 900),
        second="diagnosed_at",
        third="age",
    )
    found = laws(table)
    assert {each for each in found if "heating" not in each} == {
        "region follows from town.",
        "north follows from region.",
        "first is at most second.",
        "second is at most third.",
    }
    assert len(found) == 6


def test_no_rule_names_a_value_of_few_people():
    table = stays(0)["town", "region"].with_row_index("patient")
    frequent = pl.DataFrame([(9999, "Tiny", "Island")] * 20, table.schema, orient="row")
    drafted = json.dumps(tabtrust.schema(table.vstack(frequent), person="patient").rules)
    assert "town 7" in drafted
    assert "Tiny" not in drafted
    assert "Island" not in drafted


def test_an_ignored_column_is_in_no_rule():
    assert not laws(stays(0)["town", "region", "age"], ignore="region")
