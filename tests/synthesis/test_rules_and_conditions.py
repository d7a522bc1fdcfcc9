"""Rules and `where`, from the schema to the rows."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import tabtrust

pytestmark = pytest.mark.usefixtures("seeded_noise")
NO_MARRIED_CHILD = {"forbid": {"age": {"maximum": 15}, "status": ["married", "widowed"]}}


@pytest.fixture
def stays(rng):
    age, start = rng.integers(0, 90, 12_000), rng.integers(18_000, 19_000, 12_000)
    grown = rng.choice(["single", "married", "widowed"], 12_000)
    days = {"start": start, "end": start + rng.integers(0, 200, 12_000)}
    days["review"] = days["end"] + rng.integers(0, 30, 12_000)
    frame = pl.DataFrame({"age": age, "status": np.where(age < 18, "single", grown), **days})
    return frame.cast(dict.fromkeys(days, pl.Date))


@pytest.mark.parametrize("method", ["auto", "aim", "mst"])
def test_no_row_breaks_a_rule_here_or_after_saving(method, stays, folder):
    rules = [NO_MARRIED_CHILD, {"order": ["start", "end"]}, {"order": ["end", "review"]}]
    release = tabtrust.synth(stays, epsilon=1, schema={"rules": rules}, method=method)
    release.model.save("stays.model")
    for table in (release.table, tabtrust.sample("stays.model", rows=30_000, seed=1).table):
        assert table.filter(pl.col("age") <= 15)["status"].unique().to_list() == ["single"]
        assert (table["start"] <= table["end"]).all()
        assert (table["end"] <= table["review"]).all()
        assert (table["age"] <= 15).mean() == pytest.approx(16 / 90, abs=0.03)
    assert table.height == 30_000


def test_a_rule_that_the_real_rows_break_still_holds(stays):
    rules = [{"forbid": {"age": {"minimum": 47, "maximum": 52}, "status": "married"}}]
    table = tabtrust.synth(stays, epsilon=1, schema={"rules": rules}).table
    assert "married" not in table.filter(pl.col("age").is_between(47, 52))["status"]
    assert "married" in table.filter(pl.col("age") == 46)["status"]


def test_a_rule_too_wide_for_the_model_still_holds(rng):
    real = pl.DataFrame(rng.integers(0, 100, (5_000, 4)), schema=list("abcd"))
    limits = {"minimum": 0, "maximum": 99}
    fields = [{"name": name, "type": "integer", "constraints": limits} for name in "abcd"]
    rules = [{"forbid": {name: {"maximum": 69} for name in "abcd"}}]
    table = tabtrust.synth(
        real, epsilon=1, schema={"fields": fields, "rules": rules}, rows=5_000
    ).table
    assert table.height == 5_000
    assert table.max_horizontal().min() >= 70


def test_a_misspelt_value_in_a_rule_is_pointed_out(stays):
    rules = [{"forbid": {"age": 6, "status": "maried"}}]
    assert "'maried' in status" in repr(tabtrust.synth(stays, epsilon=1, schema={"rules": rules}))


def test_a_rule_on_a_column_that_was_lost_does_not_waste_the_release(stays):
    rules = [{"order": ["start", "end"]}, {"forbid": {"end": {"maximum": "2000-01-01"}}}]
    release = tabtrust.synth(stays.with_columns(end=None), epsilon=1, schema={"rules": rules})
    assert release.table["end"].null_count() == release.rows > 0


def test_where_gives_what_filtering_a_large_sample_would(stays):
    model = tabtrust.synth(stays, epsilon=1).model
    where = {"age": {"minimum": 11, "maximum": 24}, "start": {"minimum": "2020-06-17"}}
    given = tabtrust.sample(model, rows=20_000, seed=1, where=where).table
    filtered = tabtrust.sample(model, rows=300_000, seed=2).table.filter(
        pl.col("age").is_between(11, 24), pl.col("start") >= pl.date(2020, 6, 17)
    )
    assert given["age"].is_between(11, 24).all()
    assert str(given["start"].min()) == "2020-06-17"
    for measure in (
        pl.col("status") == "single",
        pl.col("age") > 17,
        pl.col("end") > pl.date(2021, 6, 1),
    ):
        shares = [table.select(measure.mean()).item() for table in (given, filtered)]
        assert shares[0] == pytest.approx(shares[1], abs=0.015)


def test_a_condition_that_a_rule_forbids_is_refused(stays):
    model = tabtrust.synth(stays, epsilon=1, schema={"rules": [NO_MARRIED_CHILD]}).model
    with pytest.raises(tabtrust.InputError, match=r"at once|Hardly any"):
        tabtrust.sample(model, where={"age": 6, "status": "married"}).table  # noqa: B018


def test_a_long_chain_of_order_rules_on_large_columns_can_be_drawn(rng):
    real = pl.DataFrame(np.sort(rng.integers(0, 500, (5_000, 8)), axis=1))
    fields = [{"name": name, "constraints": {"enum": list(range(500))}} for name in real.columns]
    rules = [{"order": list(pair)} for pair in pairwise(real.columns)]
    table = tabtrust.synth(real, epsilon=0.3, schema={"fields": fields, "rules": rules}).table
    assert table.height > 4_000
    assert (np.diff(table.to_numpy()) >= 0).all()


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"fields": [], "Rules": [NO_MARRIED_CHILD]}, 'Did you mean "rules"'),
        ({"fields": [{"name": "age", "maximum": 65}]}, 'Move it into "constraints"'),
        ({"fields": [{"name": "age", "constraints": {"max": 65}}]}, 'Did you mean "maximum"'),
        ({"rules": [{"forbid": {"age": {"maximum": "x2"}}}]}, "neither numbers nor dates"),
    ],
)
def test_a_schema_that_would_silently_do_nothing_fails_the_dry_run(schema, cause, stays):
    with pytest.raises(tabtrust.InputError, match=cause):
        tabtrust.dry_run(stays, epsilon=1, schema=schema)
