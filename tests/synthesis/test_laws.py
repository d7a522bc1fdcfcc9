"""Laws between columns: those that hold are kept, and none is made up."""

import numpy as np
import polars as pl
import pytest
from lawful import KEPT_IN_BILLS, col, hospital_bills, share, unrelated

import tabtrust
from tabtrust.data.rules import parse_rule
from tabtrust.synthesis.laws.proposals import Proposer

pytestmark = pytest.mark.usefixtures("seeded_noise")


def statements(release):
    return [law.statement for law in release.model.laws.found]


def stay(table):
    return (table["discharged"] - table["admitted"]).dt.total_days()


def test_each_kind_is_found_and_kept_here_and_after_saving(rng, folder):
    real = hospital_bills(20_000, rng)
    release = tabtrust.synth(real, epsilon=1)
    release.model.save("bills.model")
    again = tabtrust.sample("bills.model", rows=5_000, seed=1)
    for table in (release.table, again.table):
        assert table.columns == real.columns
        assert min(share(table, holds) for holds in KEPT_IN_BILLS.values()) > 0.99
        assert stay(table).mean() == pytest.approx(4, abs=0.3)
        assert table["total"].mean() == pytest.approx(800, rel=0.03)
    assert again.model.laws.found == release.model.laws.found
    found = {(law.kind, *sorted(law.columns)) for law in release.model.laws.found}
    assert found == {
        ("formula", "drugs", "room", "total"),
        ("gap", "admitted", "discharged"),
        ("lookup", "region", "town"),
        ("skip logic", "births", "sex"),
        ("skip logic", "age", "work"),
    }
    # What the receipt lists can be declared as it stands.
    rules = [rule for law in release.to_dict()["laws"] for rule in law["rules"]]
    declared = tabtrust.synth(real, epsilon=1, schema={"rules": rules}, method="mst").table
    assert share(declared, KEPT_IN_BILLS["sum"] & KEPT_IN_BILLS["skip by a label"]) == 1


@pytest.mark.parametrize(
    ("made", "written"),
    [
        ((col("a") * 0.17).round(2), "c = 0.17 * a."),
        ((col("a") * 2.205).round(3), "c = 2.205 * a."),
        (col("a").log().round(4), "c = log(a)."),
        (col("n") ** 2, "c = n ^ 2."),
        (2020 - col("n"), "c = 2020 - n."),
        (col("n") + col("m") + 6, "c = n + m + 6."),
        ((col("a") * col("m")).round(1), "c = a * m."),
        ((col("n") / col("b") * 100).round(2), "c = n / b * 100."),
        ((col("a") / col("b") ** 2 * 10_000).round(1), "c = a / b ^ 2 * 10000."),
        ((col("a") + col("b") + col("rare")).round(1), "c = a + b + rare."),
    ],
)
def test_formulas_are_found_with_their_constants(made, written, rng):
    rows = 6_000
    real = pl.DataFrame(
        {
            "a": rng.gamma(16, 5, rows).round(1),
            "b": rng.normal(170, 10, rows).round(1),
            "n": rng.integers(18, 70, rows),
            "m": rng.integers(1, 20, rows),
            "rare": (rng.gamma(4, 10, rows) * (rng.random(rows) < 0.1)).round(1),
        }
    ).with_columns(c=made)
    release = tabtrust.synth(real, epsilon=1)
    assert written in statements(release)
    assert share(release.table, (made - col("c")).abs() < 0.11) == 1
    assert release.table["c"].mean() == pytest.approx(real["c"].mean(), abs=0.1 * real["c"].std())


@pytest.mark.parametrize("rows", [1_500, 6_000, 20_000])
def test_independent_columns_have_no_law(rows, rng):
    assert statements(tabtrust.synth(unrelated(rows, rng), epsilon=1)) == []


def test_what_holds_for_most_is_no_law_and_keeps_its_exceptions(rng):
    rows = 20_000
    odd, start = rng.random((3, rows)) < 0.03, rng.integers(100, 200, rows)
    town, smokes = rng.integers(12, size=rows), rng.random(rows) < 0.4
    real = pl.DataFrame(
        {
            "town": [f"t{each}" for each in town],
            "region": [f"r{each % 4}" for each in town + odd[0]],
            "smokes": smokes,
            "packs": pl.Series(np.where(smokes | odd[1], rng.integers(1, 4, rows), 0)),
            "start": start,
            "end": start + np.where(odd[2], -1, 1) * rng.integers(1, 60, rows),
        }
    )
    release = tabtrust.synth(real, epsilon=1)
    moved = col("town").str.slice(1).cast(int) % 4 != col("region").str.slice(1).cast(int)
    for exception in (moved, ~col("smokes") & (col("packs") > 0), col("end") < col("start")):
        assert 0.4 < share(release.table, exception) / share(real, exception) < 2.5


def test_a_formula_that_some_rows_break_is_broken_as_often(rng):
    parts = rng.gamma(2, 200, (2, 20_000)).round(2)
    total = np.where(rng.random(20_000) < 0.06, rng.gamma(4, 200, 20_000), parts.sum(axis=0))
    real = pl.DataFrame({"room": parts[0], "drugs": parts[1], "total": total.round(2)})
    release = tabtrust.synth(real, epsilon=1)
    (law,) = release.model.laws.found
    assert law.exception_share == pytest.approx(0.06, abs=0.01)
    assert share(release.table, KEPT_IN_BILLS["sum"]) == pytest.approx(0.94, abs=0.015)


def test_no_law_erases_a_small_declared_group(rng):
    sex = rng.choice(["F", "M"], 20_000)
    ward = np.where(sex == "F", rng.choice(["maternity", "general"], 20_000), "general")
    ward[np.flatnonzero(sex == "M")[:60]] = "urology"
    fields = [{"name": "ward", "constraints": {"enum": ["general", "maternity", "urology"]}}]
    release = tabtrust.synth(
        pl.DataFrame({"sex": sex, "ward": ward}), epsilon=1, schema={"fields": fields}
    )
    counts = {
        (sex, ward): rows for sex, ward, rows in release.table.group_by("sex", "ward").len().rows()
    }
    assert ("M", "maternity") not in counts
    assert counts["M", "urology"] > 25


def test_a_chain_of_dates_keeps_its_order_and_its_gaps(rng):
    admitted = rng.integers(1_500_000_000, 1_700_000_000, 20_000)
    operated = admitted + rng.integers(3_600, 3 * 86_400, 20_000)
    moments = {"admitted": admitted, "operated": operated}
    moments["discharged"] = operated + rng.integers(3_600, 9 * 86_400, 20_000)
    real = pl.DataFrame(moments).select(pl.from_epoch(pl.all()))
    real = real.with_columns(operated=pl.when(pl.Series(rng.random(20_000) < 0.7)).then("operated"))
    table = tabtrust.synth(real, epsilon=1).table
    assert share(table, col("admitted") <= col("discharged")) == 1
    assert table["operated"].null_count() / table.height == pytest.approx(0.3, abs=0.03)
    between = col("operated").is_between(col("admitted"), col("discharged"))
    assert share(table.drop_nulls(), between) == 1
    assert stay(table).mean() == pytest.approx(stay(real).mean(), rel=0.15)


def test_a_gap_keeps_its_relation_to_other_columns(rng):
    admitted, grave = rng.integers(16_000, 19_000, 20_000), rng.random(20_000) < 0.3
    days = {"admitted": admitted, "discharged": admitted + rng.poisson(np.where(grave, 12, 2))}
    real = pl.DataFrame(days).cast(pl.Date).with_columns(grave=grave)
    table = tabtrust.synth(real, epsilon=1).table
    assert stay(table.filter("grave")).mean() == pytest.approx(12, abs=1)
    assert stay(table.filter(~col("grave"))).mean() == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("method", ["auto", "mst"])
def test_each_kind_can_be_declared(method, rng):
    rules = [
        {"formula": "total = room + drugs"},
        {"order": ["admitted", "discharged"], "within": 45},
        {"lookup": ["town", "region"]},
        {"if": {"sex": "M"}, "then": {"births": None}},
        {"if": {"age": {"maximum": 15}}, "then": {"work": None}},
        {"if": {"age": {"minimum": 16}}, "then": {"work": {"not": None}}},
    ]
    fields = [{"name": "total", "type": "number", "constraints": {"maximum": 2_000}}]
    real = hospital_bills(20_000, rng).filter(col("total") <= 2_000)
    table = tabtrust.synth(
        real, epsilon=1, schema={"rules": rules, "fields": fields}, method=method
    ).table
    for name in ("sum", "skip by a threshold"):
        assert share(table, KEPT_IN_BILLS[name]) == 1
    assert table.filter(col("sex") == "M")["births"].is_null().all()
    assert stay(table).is_between(0, 45).all()
    assert table["total"].max() <= 2_000
    assert table.group_by("town").agg(col("region").n_unique())["region"].max() == 1
    assert share(table, KEPT_IN_BILLS["lookup"]) > 0.95


def test_conditions_on_a_worked_out_column_are_met(rng):
    real = hospital_bills(20_000, rng).select("admitted", "discharged", "room", "drugs", "total")
    where = {"total": {"minimum": 1_200}, "discharged": {"maximum": "2015-01-01"}}
    table = tabtrust.sample(tabtrust.synth(real, epsilon=1), rows=500, seed=1, where=where).table
    assert table["total"].min() >= 1_200
    assert str(table["discharged"].max()) <= "2015-01-01"
    assert share(table, KEPT_IN_BILLS["sum"] & KEPT_IN_BILLS["gap"]) == 1


def test_a_coarse_grid_does_not_excuse_a_wrong_formula(rng):
    first, wave = 2 * rng.integers(3, 8, 15_000), rng.integers(1, 4, 15_000)
    real = pl.DataFrame({"first_age": first, "wave": wave, "age": first + 2 * (wave - 1)})
    release = tabtrust.synth(real, epsilon=1)
    assert share(release.table, col("age") == col("first_age") + 2 * (col("wave") - 1)) > 0.95
    assert release.rows == pytest.approx(15_000, rel=0.02)


def test_a_logarithm_is_judged_on_the_rows_that_have_one(rng, monkeypatch):
    gain = np.where(rng.random(20_000) < 0.08, rng.integers(1, 60, 20_000), 0)
    real = pl.DataFrame({"gain": gain, "race": rng.integers(0, 5, 20_000)})
    by_noise = parse_rule({"formula": "race = log(gain)"}, real.columns)
    monkeypatch.setattr(Proposer, "formulas", lambda *_: [by_noise])
    assert statements(tabtrust.synth(real, epsilon=1)) == []
