"""The search for laws tells neighbours apart by nothing but its noisy answers."""

import datetime

import polars as pl
import pytest
from lawful import hospital_bills, towns
from replaying import LeakError, distance, moved_in, record, replay

from tabtrust.privacy import views
from tabtrust.privacy.row_tests import RuleScores

pytestmark = pytest.mark.usefixtures("seeded_noise")

OUTLAW = {
    "sex": "M",
    "births": 3,
    "admitted": datetime.date(2020, 1, 2),
    "discharged": datetime.date(1999, 1, 1),
    "room": 1e300,
    "drugs": -1e300,
    "total": 7.0,
    "tax": 1e-300,
}


@pytest.mark.parametrize(("rows", "copies"), [(1_500, 1), (7_000, 1), (1_500, 3)])
def test_a_person_who_breaks_every_law_or_none_changes_no_output(rows, copies, rng):
    real = hospital_bills(rows, rng).with_columns(tax=(pl.col("room") * 0.19).round(2))
    real = real.select(*OUTLAW).with_row_index("patient")
    settings = {"person": "patient", "rows_per_person": copies} if copies > 1 else {}
    first = record(real, epsilon=4 * copies, **settings)
    purposes = {call.public["request"].purpose for call in first.calls}
    assert purposes >= {"choose a law", "confirm the laws", "find the gaps"}
    for added in (pl.DataFrame([OUTLAW]), real.head(1).drop("patient")):
        added = added.select(pl.lit(rows, pl.UInt32).alias("patient"), pl.all())
        second = replay(first, pl.concat([*[added] * copies, real]))
        assert any(
            distance(call, other)
            for call, other in zip(first.calls, second.calls, strict=True)
            if "law" in call.public["request"].purpose
        )


def with_town(table, town, region):
    return pl.concat([table, pl.DataFrame({"ward": [0], "town": [town], "region": [region]})])


def test_a_row_that_keeps_or_breaks_a_long_lookup_changes_no_output(rng):
    real = towns(3_000, 30, 30, rng)
    first = record(real, epsilon=4)
    for region in ("region 1", "region 2"):
        second = replay(first, with_town(real, "town 1", region))
        assert moved_in("pair_search._lookups", first, second) > 0


def test_a_long_lookup_that_counts_a_row_twice_is_caught(rng, monkeypatch):
    def doubled(budget, rows, applies, kept):
        return RuleScores(budget, rows, 2 * applies, 2 * kept)

    monkeypatch.setattr(views, "RuleScores", doubled)
    real = towns(3_000, 30, 30, rng)
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        replay(record(real, epsilon=4), with_town(real, "town 1", "region 2"))
