"""The receipt names what was lost, and records what a review board asks for."""

import datetime
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.data.column import Column
from tabtrust.privacy.count_estimate import CountEstimate, CutTail, DomainOrigin, NoisyColumn
from tabtrust.synthesis.losses import Losses
from tabtrust.synthesis.one_way import OneWay
from tabtrust.synthesis.summary import ColumnSummary

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROW = np.arange(6_000)
TABLE = pl.DataFrame(
    {
        "ward": np.array(["east", "west, new", "north"])[ROW % 3],
        "sick": ROW % 2 == 0,
        "bed": ROW % 7,
    }
)


def synth(data=TABLE, **settings):
    return tabtrust.synth(data, **{"epsilon": 1, "method": "mst", **settings})


def receipt(release):
    release.save("receipt.txt")
    return " ".join(Path("receipt.txt").read_text("utf-8").split())


def sizes(counts, **more):
    """Two named values of a column of 3,000 rows, each counted with noise 50."""
    noisy = CountEstimate(np.array([*counts, 0.0, 0.0]), np.full(4, 50.0))
    found = NoisyColumn(
        Column("size", labels=("a", "b")), noisy, DomainOrigin.DISCOVERED, 40, **more
    )
    scaled = noisy.counts * 3_000 / sum(counts)
    summary = ColumnSummary.of(OneWay(found, scaled, np.array([50.0, 50, 0, 0])), 3_000)
    return [each.text for each in Losses([summary], 3_000, {}, ()).warnings()]


def test_the_receipt_records_the_date_version_purpose_rules_and_values(cli, folder):
    TABLE.write_csv("in.csv")
    Path("s.json").write_text('{"rules": [{"forbid": {"ward": "east", "bed": 3}}]}')
    line = "synth in.csv --epsilon 2 --method mst --schema s.json -o out.csv --model m --purpose"
    assert cli(line, "Teaching <b>\x1b[2J", "--report", "r.html").code == 0
    text = " ".join(Path("out.csv.receipt.txt").read_text().split())
    model = tabtrust.load_model("m")
    age = datetime.datetime.now(datetime.UTC).date() - datetime.date.fromisoformat(
        model.record.date
    )
    assert age.days in (0, 1)
    assert f"Fitted on {model.record.date} (UTC), by tabtrust {tabtrust.__version__}." in text
    assert "Teaching <b>\\x1b[2J" in text
    assert "Teaching &lt;b&gt;" in Path("r.html").read_text("utf-8")
    assert model.rules[0].sentence() in text
    assert "ward: 'east', 'north', 'west, new'. sick: false, true. bed: 0 to 6." in text


def test_a_stored_models_receipt_does_not_change_with_the_day(folder, monkeypatch):
    synth(purpose="Teaching").model.save("m")
    first = receipt(tabtrust.sample("m", seed=1))
    monkeypatch.setattr("tabtrust.synthesis.record.today", lambda: "2099-01-01")
    later = tabtrust.sample("m", seed=1)
    later.write("out.csv")
    assert receipt(later) == first
    assert synth().to_dict()["date"] == "2099-01-01"


def test_a_model_without_a_record_is_given_no_date():
    old = tabtrust.sample(replace(synth().model, record=None), rows=5)
    assert (old.to_dict()["date"], old.to_dict()["version"]) == (None, None)


def test_declared_values_without_rows_are_named(folder):
    wards = ["east", "west, new", "north", "south"]
    schema = {
        "fields": [{"name": "ward", "categories": wards}, {"name": "sick", "type": "boolean"}],
        "rules": [{"forbid": {"ward": "south"}}],
    }
    release = synth(schema=schema, target="ward", method="auto")
    ward, sick, _ = release.to_dict()["columns"]
    assert ({*ward["kept_values"]}, ward["values_without_rows"]) == ({*wards[:3]}, ["south"])
    assert (sick["kept_values"], sick["values_without_rows"]) == (["false", "true"], [])
    assert "Declared, but with no rows: 'south'." in receipt(release)
    assert (
        "ward, which this release is for, has no rows with 'south'"
        in release.report().warnings()[0]
    )


@pytest.mark.parametrize(
    ("cells", "fate"),
    [(np.where(ROW < 5, "rare", "usual"), "single value 'usual'"), ([None] * 6_000, "empty")],
)
def test_a_target_that_says_nothing_is_the_first_warning(cells, fate):
    table = TABLE.with_columns(flat=pl.lit("same"), goal=pl.Series(cells, dtype=pl.String))
    first, *others = synth(table, target="goal", method="auto").report().warnings()
    assert first.startswith("goal, which this release is for, came out")
    assert fate in first
    assert any("single value: flat." in each for each in others)


def test_a_short_sample_is_not_said_to_have_lost_values():
    release = synth(epsilon=5)
    assert tabtrust.sample(release, rows=1).report().warnings() == release.report().warnings() == []


def test_values_that_fall_short_of_the_rows_are_reported():
    (warning,) = sizes([1_400, 1_300])
    assert "fall short of the rows in size (10%)" in warning
    assert sizes([1_500, 1_450]) == []


def test_a_cut_tail_is_reported_with_its_effect_on_the_mean():
    (warning,) = sizes([1_500, 1_500], cut_tail=CutTail(0.01, -21.3, 1_262.4))
    assert "size (about 1,260, too low by roughly 20)" in warning


def test_parent_codes_are_reported_and_not_counted_as_values():
    column = Column("code", labels=("250.1", "4*"), parents=("4*",))
    noisy = CountEstimate(np.array([2_100.0, 900, 0, 0]), np.full(4, 50.0))
    found = NoisyColumn(column, noisy, DomainOrigin.DISCOVERED, 40)
    summary = ColumnSummary.of(OneWay(found, noisy.counts, noisy.sigmas), 3_000)
    (warning,) = Losses([summary], 3_000, {}, ()).warnings()
    assert (summary.values, summary.parents) == (1, 1)
    assert "a prefix, written as in 25*, in code (30%)" in warning.text


def test_the_receipt_lists_the_laws_unless_none_are_looked_for(rng, folder):
    first, second = rng.integers(0, 400, (2, 12_000))
    bills = pl.DataFrame({"gas": first, "power": second, "total": first + second})
    found, plain = (tabtrust.synth(bills, epsilon=3, laws=each) for each in (True, False))
    assert "formula" in [law["kind"] for law in found.to_dict()["laws"]]
    assert found.model.laws.found[0].statement in receipt(found)
    assert "worked out from" in receipt(found)
    assert plain.to_dict()["laws"] == []
    assert "They were not looked for." in receipt(plain)


def test_formulas_in_a_circle_are_refused_before_anything_is_spent():
    rules = [{"formula": "a = b + 1"}, {"formula": "b = a - 1"}]
    with pytest.raises(tabtrust.InputError, match="from itself"):
        tabtrust.dry_run(pl.DataFrame({"a": [1], "b": [0]}), epsilon=1, schema={"rules": rules})
