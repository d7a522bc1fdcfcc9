"""Every kind of model refuses a table that is unlike its training rows, and no other."""

import json
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from borrowers import borrowers, trained

import tabtrust
from tabtrust.io import source

CHANGES = {
    "renamed": (pl.col("home").replace("rent", "renting"), "home", "such as 'renting'"),
    "cents": (pl.col("debt") * 100, "debt", "outside the model's range"),
    "thousands": (pl.col("debt") / 1000, "debt", "outside the model's range"),
    "unreadable": (pl.format("{} k", "debt").alias("debt"), "debt", "unreadable"),
}
KINDS = ["scorecard", "export", "repair", "minimiser"]


def table(seed):
    return borrowers(3000, seed).drop("shoe", "age").with_columns(score=0.5)


@cache
def fitted(kind):
    rows = table(0)
    if kind == "repair":
        return tabtrust.calibrate(rows.drop("id"), label="bad", score="score").model
    if kind == "minimiser":
        return tabtrust.minimize(rows.drop("id", "score"), label="bad").model
    model = trained(rows.drop("score"))
    return model.card if kind == "export" else model


def without_figures(path):
    """As the first release wrote it."""

    def bare(fields):
        return {k: v for k, v in fields.items() if k not in ("baseline", "baselines", "reference")}

    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["model.json"] = json.dumps(json.loads(members["model.json"], object_hook=bare))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture(params=[(kind, old) for old in (False, True) for kind in KINDS], ids=str)
def model_file(request, folder):
    kind, old = request.param
    fitted(kind).save("m")
    if old:
        without_figures("m")


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_column_is_refused_unless_allowed(change, model_file, cli, refused):
    changed, name, cause = CHANGES[change]
    table(1).with_columns(changed).write_csv("t.csv")
    message = refused("apply m t.csv -o out.csv")
    assert f"In {name!r}" in message and "of 3,000 values" in message and cause in message
    code, out, _ = cli("apply m t.csv -o out.csv --allow-drift --json")
    assert code == 0 and f"In {name!r}" in json.loads(out)["warnings"][0]


def test_a_holdout_its_extremes_and_one_odd_applicant_are_scored(model_file):
    rows = table(1)
    rows = rows[fitted("scorecard").predict(rows).argsort()]
    for some in (rows, rows[:150], rows[-150:]):
        assert tabtrust.apply("m", some).to_dict()["warnings"] == []
    odd = tabtrust.apply("m", rows[:1].with_columns(home=pl.lit("boat"))).to_dict()
    assert "In 'home', 1 of 1 values is unknown" in odd["warnings"][0]


def test_explain_and_predict_follow_the_same_rule(cli, refused):
    fitted("export").save("m")
    changed = table(1).with_columns(CHANGES["renamed"][0])
    changed.write_csv("t.csv")
    line = "explain m t.csv --cutoff 0.5 --favourable low -o out.csv"
    assert f"{(changed['home'] == 'renting').sum():,} of 3,000" in refused(line)
    assert cli(f"{line} --allow-drift").code == 0
    for model in map(fitted, KINDS[:3]):
        with pytest.raises(tabtrust.InputError, match="In 'home'"):
            model.predict(changed)
        assert len(model.predict(changed, allow_drift=True)) == 3000


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_long_file_that_changes_at_its_end_leaves_nothing_behind(name, refused, monkeypatch):
    monkeypatch.setattr(source, "BATCH_CELLS", 10_000)
    fitted("export").save("m")
    last = table(1)[:900].with_columns(home=pl.lit("boat"))
    pl.concat([table(1)] * 4 + [last]).write_parquet("t.parquet")
    Path(name).write_text("earlier")
    assert "900 of 12,900" in refused(f"apply m t.parquet -o {name}")
    for use in ("table", "predictions"):
        with pytest.raises(tabtrust.InputError, match="900 of 12,900"):
            getattr(tabtrust.apply("m", "t.parquet"), use)


def test_later_dates_and_new_rare_texts_are_ordinary_but_a_new_kind_of_value_is_not(rng):
    def rows(year):
        opened = np.datetime64(f"{year}-01-01") + rng.integers(0, 365, 3000)
        towns = np.char.add("t", rng.zipf(1.3, 3000).astype(str))
        return table(year).with_columns(opened=opened, town=towns)

    model = trained(rows(2020))
    assert tabtrust.apply(model, rows(2030)).to_dict()["warnings"] == []
    for changed in (pl.col("opened").cast(int), pl.lit(None).alias("debt")):
        with pytest.raises(tabtrust.InputError, match="3,000 of 3,000 values are unknown"):
            tabtrust.apply(model, rows(2020).with_columns(changed))


def test_codes_that_lost_their_zeros_are_refused():
    rows = table(0).with_columns(home=pl.col("home").replace({"rent": "02158", "own": "12391"}))
    for codes, cause in (([], "lost their leading zeros"), (["home"], "such as '2158'")):
        with pytest.raises(tabtrust.InputError, match=cause):
            trained(rows, codes=codes).predict(
                rows.with_columns(pl.col("home").replace("02158", "2158"))
            )


def test_a_private_repair_keeps_no_exact_figure_and_still_notices_a_renamed_group(
    seeded_noise, folder
):
    result = tabtrust.calibrate(table(0), label="bad", score="score", groups=["home"], epsilon=2)
    assert [each.baseline for each in result.model.correction.features] == [None]
    assert tabtrust.apply(result, table(1)).to_dict()["warnings"] == []
    with pytest.raises(tabtrust.InputError, match="'renting'"):
        tabtrust.apply(result, table(1).with_columns(CHANGES["renamed"][0]))


def test_one_persons_extremes_move_nothing_that_an_export_says_of_its_rows():
    def described(debt):
        odd = table(1)[:40].with_columns(id=pl.lit("regular"), debt=debt + pl.int_range(40) * 1e5)
        card = trained(pl.concat([table(0), odd])).card
        assert card.reference.people.min() >= 50
        return card.baselines["debt"]

    assert described(7e7) == described(9e9)
    assert described(7e7).high <= 100_000
