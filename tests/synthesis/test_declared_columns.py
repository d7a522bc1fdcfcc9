"""What a Table Schema says of a column's values holds in the output."""

import datetime

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust import InputError
from tabtrust.io.reading import open_table
from tabtrust.rights.scorecard.ordinals import RoundedColumn

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROWS = 3_000
AGES = [str(age) for age in range(20, 80)]


def released(cells, field=None, **document):
    """The column that comes out when each of the `cells` is about as common as the others."""
    schema = None if field is None else {"fields": [{"name": "x", **field}], **document}
    data = pl.DataFrame({"x": [cells[at % len(cells)] for at in range(ROWS)]})
    return tabtrust.synth(data, epsilon=10, schema=schema, method="mst").table["x"]


@pytest.mark.parametrize("code", ["-99", "refused"])
def test_missing_values_need_no_type(code):
    out = released([code] * 90 + AGES, {"missingValues": [code]})
    assert (out.dtype, out.min(), out.max()) == (pl.Int64, 20, 79)
    assert out.null_count() / len(out) == pytest.approx(0.6, abs=0.03)


def test_a_fields_missing_values_replace_the_schemas():
    out = released(["a", "b", "c"], {"missingValues": ["b"]}, missingValues=["a"])
    assert set(out) == {"a", None, "c"}


def test_a_missing_value_is_missing_even_if_it_is_listed():
    assert set(released(["a", "b"], {"categories": ["a", "b"], "missingValues": ["b"]})) == {
        "a",
        None,
    }


def test_required_needs_no_type():
    assert not released([None] * 20 + AGES, {"constraints": {"required": True}}).has_nulls()


@pytest.mark.parametrize(
    ("kind", "cells", "ends"),
    [
        ("integer", ["0", "1", "4", "5"], (1, 4)),
        ("number", ["0", "0.01", "4.99", "5"], (0.01, 4.99)),
    ],
)
def test_exclusive_bounds_are_never_reached(kind, cells, ends):
    limits = {"exclusiveMinimum": 0, "exclusiveMaximum": 5}
    out = released(cells, {"type": kind, "constraints": limits})
    assert (out.min(), out.max()) == ends


@pytest.mark.parametrize(
    ("field", "kept"),
    [
        ({"categories": ["1", "22", "333"], "constraints": {"enum": ["22"]}}, {"22"}),
        ({"type": "integer", "constraints": {"enum": [1, 22, 333], "maximum": 30}}, {1, 22}),
        ({"type": "string", "constraints": {"pattern": "1|3+"}}, {"1", "333"}),
        ({"type": "string", "constraints": {"minLength": 2, "maxLength": 2}}, {"22"}),
        ({"type": "string", "constraints": {"enum": ["1", "22"], "minLength": 2}}, {"22"}),
        ({"trueValues": ["1"], "falseValues": ["22"], "constraints": {"enum": [True]}}, {True}),
    ],
)
def test_every_constraint_holds(field, kept):
    assert set(released(["1", "22", "333"], field)) - {None, "(other)"} == kept


@pytest.mark.parametrize(
    ("form", "cells"),
    [
        ("any", ["31/01/2024", "01/02/2024", "13/03/2024", "2024-01-31", "1 Feb 2024"]),
        ("any", ["01/31/2024", "02/01/2024", "03/13/2024"]),
        ("fmt:%d/%m/%Y", ["31/01/2024", "01/02/2024", "13/03/2024"]),
    ],
)
def test_dates_are_read_by_their_format(form, cells):
    days = {datetime.date(2024, *day) for day in ((1, 31), (2, 1), (3, 13))}
    assert set(released(cells, {"type": "date", "format": form})) == days


def test_text_around_a_number_that_is_not_bare_is_stripped():
    cells = ["EUR 95", "-€7", "€-8", "12 kg", "Rs.40", "$.5", "1,200.25 USD", "3%", "2 to 4"]
    out = released(cells, {"type": "number", "bareNumber": False, "groupChar": ","})
    common = out.value_counts().filter(pl.col("count") > ROWS / 100)["x"]
    assert set(common) == {95, -7, -8, 12, 40, 0.5, 1200.25, 3, None}


def test_a_model_of_such_columns_gives_the_same_rows_once_stored(tmp_path):
    data = pl.DataFrame({"x": ["5 kg", "7 kg"] * 500, "y": ["31 Jan 2024", "1 Feb 2024"] * 500})
    fields = [
        {"name": "x", "type": "integer", "bareNumber": False},
        {"name": "y", "type": "date", "format": "any"},
    ]
    release = tabtrust.synth(data, epsilon=10, schema={"fields": fields}, method="mst")
    release.write(tmp_path / "out.csv", model=tmp_path / "m")
    fresh, stored = (tabtrust.sample(each, rows=50, seed=1) for each in (release, tmp_path / "m"))
    assert fresh.table.equals(stored.table)
    assert set(stored.table["x"]) == {5, 7}


@pytest.mark.parametrize(
    ("field", "document", "cause"),
    [
        ({"categories": ["a"], "constraints": {"enum": ["b"]}}, {}, '"categories" lack'),
        ({"type": "time", "constraints": {"minimum": "09:00:00"}}, {}, '"minimum" needs'),
        ({"constraints": {"maximum": "2024-01-31"}}, {}, '"maximum" needs'),
        ({"type": "integer", "constraints": {"pattern": "1"}}, {}, '"pattern" needs'),
        ({"type": "string", "constraints": {"pattern": "("}}, {}, "cannot be read"),
        ({"constraints": {"jsonSchema": {}}}, {}, "not supported"),
        ({"constraints": {"missingValues": ["-99"]}}, {}, "Move it out"),
        ({"type": "number", "format": "currency"}, {}, "'currency' is not"),
        ({}, {"primaryKey": ["x", "z"]}, "primaryKey.* 'z', which the table lacks"),
        ({}, {"fieldsMatch": "equal"}, "lacks the column 'y'"),
    ],
)
def test_a_key_that_cannot_be_kept_is_refused(field, document, cause):
    schema = {"fields": [{"name": "x", **field}], **document}
    with pytest.raises(InputError, match=cause):
        tabtrust.dry_run(pl.DataFrame({"x": [1], "y": [1]}), epsilon=1, schema=schema)


def test_a_partial_match_skips_fields_that_the_table_lacks():
    fields = [{"name": "x", "categories": ["a"]}, {"name": "z", "constraints": {"unique": True}}]
    schema = {"fields": fields, "fieldsMatch": "partial"}
    plan = tabtrust.dry_run(pl.DataFrame({"x": ["a"], "y": [1]}), epsilon=1, schema=schema)
    assert plan.survival.undeclared == 1


@pytest.mark.parametrize("marks", [["(B)"], ["(D)", "(X)"], ["[c]", "*", "**"]])
def test_amounts_with_marks_of_withheld_cells_are_numbers_with_blanks(marks, rng, tmp_path):
    amounts = rng.integers(1_000, 90_000, ROWS).astype(str)
    cells = np.where(np.arange(ROWS) % 5 < 3, rng.choice(marks, ROWS), amounts)
    data = pl.DataFrame({"x": cells})
    tabtrust.synth(data, epsilon=10, method="mst").write(tmp_path / "out.csv")
    out = pl.read_csv(tmp_path / "out.csv", infer_schema=False)["x"]
    out = out.replace("", None).cast(pl.Int64)
    assert out.mean() == pytest.approx(45_000, rel=0.1)
    assert out.null_count() / len(out) == pytest.approx(0.6, abs=0.03)
    (field,) = tabtrust.schema(data).fields
    assert (field["type"], {*field["missingValues"]}) == ("integer", {*marks, ""})


@pytest.mark.parametrize("cells", [["*", "**", "***"], ["0", "*", "**"], ["(A)", "(B)", "(C)"]])
def test_marks_with_no_amounts_beside_them_are_values(cells):
    assert set(released(cells)) == set(cells)
    (field,) = tabtrust.schema(pl.DataFrame({"x": cells * 11})).fields
    assert field["constraints"]["enum"] == sorted(cells)


def test_a_scorecard_reads_a_number_among_marks_as_it_always_has(folder):
    (folder / "in.csv").write_text("x;y\n1.234;1\n999;1\n(B);1\n(D);1\n(X);1\n[c];1\n*;1\n**;1\n")
    cells = RoundedColumn.of(open_table("in.csv", peek=True).read(), "x")
    assert (len(cells.ordinals), len(cells.words)) == (2, 6)
