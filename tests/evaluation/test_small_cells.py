"""What a page may not show."""

import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tabtrust
from tabtrust.data.binning import BinnedColumn
from tabtrust.data.coding import Coded
from tabtrust.data.edges import round_edges
from tabtrust.parsing.rows import Rows


def everything(result):
    return re.sub("<svg[^>]*>|<(?:rect|line|circle|text)[^>]*>", "", result._repr_html_()) + (
        json.dumps(result.to_dict())
    )


@pytest.fixture
def clinic(rng):
    return pl.DataFrame(
        {
            "illness": ["flu"] * 600 + ["gout"] * 390 + ["kuru"] * 10,
            "town": ["York", "Hull"] * 500,
            "salary": [*rng.integers(20_000, 90_000, 999) * 10 + 7, 98_765_431],
        }
    )


def test_rare_values_and_exact_amounts_are_hidden_even_in_a_copy(clinic):
    result = tabtrust.evaluate(clinic, clinic, holdout=clinic[::2], groups=["illness", "salary"])
    shown = everything(result).replace(",", "")
    assert "gout" in shown
    assert "kuru" not in shown
    assert not set(re.findall(r"(?<![0-9.])[0-9]+", shown)) & set(clinic["salary"].cast(pl.String))


def test_a_hidden_share_cannot_be_had_by_subtraction(clinic):
    cells = tabtrust.evaluate(clinic, clinic).usefulness.profiles[0].cells
    assert [(each.values[0], each.real, each.synthetic) for each in cells] == [
        ("flu", 0.61, 0.61),
        ("gout", 0.39, 0.39),
        ("(all the rest)", None, None),
    ]


def test_neither_a_margin_nor_the_error_gives_a_hidden_count():
    def shown(rare):
        kinds = ["a"] * (300 - rare) + ["b"] * rare + ["a", "b"] * 100
        real = pl.DataFrame({"kind": kinds, "sex": ["F"] * 300 + ["M"] * 200, "x": 0})
        result = tabtrust.evaluate(real, real, groups=["sex", "kind"]).usefulness
        lost = tabtrust.evaluate(real[:300], real[:300].with_columns(kind=pl.lit("a"))).usefulness
        women = [each.cell for each in result.groups if each.cell.values[0] == "F"]
        return women, lost.profiles[0].error.synthetic

    assert shown(2) == shown(4)


def test_one_person_with_many_amounts_gets_no_range_of_their_own(rng):
    amounts = [*rng.normal(50, 9, 600), *rng.normal(987_654, 9, 300)]
    visits = pl.DataFrame({"id": [*range(600), *[600] * 300], "amount": amounts})
    cells = tabtrust.evaluate(visits, visits, person="id").usefulness.profiles[0].cells
    assert all(each.real is not None for each in cells)


def test_the_limit_can_be_lowered(clinic):
    assert "kuru" in everything(tabtrust.evaluate(clinic, clinic, min_cell=10))


def test_many_rows_of_one_person_are_still_one_person(clinic):
    visits = pl.concat([clinic.with_row_index("id")] * 5)
    assert "kuru" in everything(tabtrust.evaluate(visits, visits))
    assert "kuru" not in everything(tabtrust.evaluate(visits, visits, person="id"))


def test_the_exposed_are_in_no_report(clinic):
    result = tabtrust.risk(clinic[::2], clinic[::2], holdout=clinic[1::2])
    assert result.exposed.height
    assert "released_row" not in everything(result)
    assert "anonym" not in everything(result).lower()


def fits(value, name):
    ends = [float(each.replace(",", "")) for each in re.findall(r"-?[0-9][0-9,.e+-]*", name)]
    if name.startswith("under"):
        return value < ends[0]
    if name.endswith("more"):
        return value >= ends[0]
    if " to " in name:
        return ends[0] <= value and (value < ends[1] if "under" in name else value <= ends[1])
    return name == "any number" or value == pytest.approx(ends[0])


@given(st.integers(0, 10**6), st.sampled_from([1, 30, 400]), st.integers(-3, 6), st.booleans())
def test_every_number_lies_in_the_band_that_names_it(seed, rows, power, whole):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=rows) * 10.0**power * rng.choice([0, -1, 1, 1], rows)
    values = values.round() if whole else values
    column = Coded.of("x", [Rows(pl.DataFrame({"x": values}))])
    edges = round_edges(column, column.counts[0], 11, 12)
    bands = BinnedColumn.of(column, column.counts[0], 11, edges=edges, labels=12)
    assert all(
        fits(value, bands.names[at]) for value, at in zip(values, bands.rows(0), strict=True)
    )
    assert bands.binning.ranges == 1 or np.bincount(bands.rows(0)).min() >= 11
