"""What the commands keep and say, for someone who has to answer for it."""

from pathlib import Path

import polars as pl
from borrowers import borrowers, trained

import tabtrust


def test_an_earlier_certificate_is_not_overwritten(cli, refused, folder):
    trained(borrowers(200)).save("m")
    Path("first.csv").write_text("id\np1\n")
    Path("second.csv").write_text("id\np2\n")
    assert cli("forget m first.csv --certificate c.txt").code == 0
    assert "nobody was forgotten" in refused("forget m second.csv --certificate c.txt")
    assert "199 rows left" in Path("c.txt").read_text()
    assert len(tabtrust.load_model("m")) == 199


def test_a_form_says_where_it_is_unsure_or_cut_short():
    table = borrowers(1000).with_columns(area=pl.format("area {}", pl.int_range(1000) % 20))
    table = table.with_columns(bad=pl.int_range(1000) % 20 < 8)
    found = tabtrust.minimize(table, label="bad", ignore=["id"], sensitive=["age"])
    said = " ".join(str(found).split())
    assert "whole in --report" in said and "right fifth" in said
    assert ("It seems enough" in said) == ("too few rows" in said)
