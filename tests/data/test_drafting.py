import json

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from table_samples import AWKWARD, cell_texts, strings

import tabtrust
from tabtrust.data.schema import load_schema


def drafted(cells, name="x"):
    return tabtrust.schema(pl.DataFrame({name: cells}))


@pytest.mark.parametrize(
    ("cells", "kind", "limits"),
    [
        (["a"] * 11 + ["rare"] * 10, "string", {"enum": ["a"]}),
        (["007"] * 11 + ["428"] * 11, "string", {"enum": ["007", "428"]}),
        ([f"n{number}x" for number in range(100)], "string", {"unique": True}),
        (list(range(100)), "integer", {"unique": True}),
        ([17, 43, 88], "integer", {"minimum": 10, "maximum": 90}),
        ([17] * 11 + [43, 88], "integer", {"minimum": 17, "maximum": 90}),
        ([5, 500] * 11, "integer", {"enum": [5, 500]}),
        ([0.123, 0.871], "number", {"minimum": 0.1, "maximum": 0.9}),
        ([True, False], "boolean", {}),
        (["13/05/2019", "01/02/2021"], "date", {"minimum": "2019-01-01", "maximum": "2021-12-31"}),
    ],
)
def test_a_draft_leaves_out_rare_values_and_rounds_bounds_outward(cells, kind, limits):
    (field,) = drafted(cells).fields
    assert (field["type"], field["constraints"]) == (kind, {"required": True, **limits})


def test_a_missing_word_among_numbers_is_declared():
    (field,) = drafted(["1", "2", "?"]).fields
    assert field["missingValues"] == ["?", ""]
    assert "required" not in field["constraints"]


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        (["01/02/2020", "03/04/2020"], "Give --dates day-first"),
        (["5"] * 20 + ["NA", "Total"], "x has 1 cell that cannot be read"),
    ],
)
def test_a_draft_says_where_it_may_have_misread(cells, doubt):
    assert doubt in " ".join(repr(drafted(cells)).split())


def test_a_draft_is_refused_until_its_marker_is_deleted(tmp_path):
    drafted(["é"] * 11).write(tmp_path / "s.json")
    with pytest.raises(tabtrust.InputError, match="draft"):
        load_schema(tmp_path / "s.json", ["x"])
    lines = (tmp_path / "s.json").read_text(encoding="utf-8").splitlines()
    reviewed = json.loads("".join(line for line in lines if "unreviewedDraft" not in line))
    assert load_schema(reviewed, ["x"]).fields["x"].column.labels == ("é",)


def assert_runs(frame):
    schema = tabtrust.schema(frame).reviewed()
    release = tabtrust.synth(frame, epsilon=50, schema=schema, rows=20, method="mst")
    assert release.table.shape == next(release.batches(as_text=True)).shape == (20, frame.width)


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize("times", [1, 12])
def test_a_reviewed_draft_of_any_one_awkward_value_runs(times):
    for start in range(0, len(AWKWARD), 8):
        texts = AWKWARD[start : start + 8]
        assert_runs(pl.DataFrame({f"c{at}": [text] * times for at, text in enumerate(texts)}))


@pytest.mark.usefixtures("seeded_noise")
@settings(max_examples=25)
@given(st.lists(cell_texts, max_size=4), st.sampled_from([1, 12]))
@example(["-1.7e308", "1.7e308"], 1)
@example(["1e-320", "2e-320"], 1)
@example(["1e300", "5"], 12)
def test_a_reviewed_draft_always_runs(texts, times):
    assert_runs(pl.DataFrame({"x": strings(*texts * times)}))


@given(st.lists(st.floats(-1e12, 1e12).map(lambda value: round(value, 3)), min_size=1, max_size=8))
def test_drafted_bounds_hold_every_real_value(values):
    limits = drafted(np.array(values)).fields[0]["constraints"]
    assert limits["minimum"] <= min(values) <= max(values) <= limits["maximum"]


def visits(name):
    """300 people with two visits each, and one with 15 who alone holds the extremes."""
    people = np.append(np.arange(300).repeat(2), [300] * 15)
    frequent = people == 300
    return pl.DataFrame(
        {
            name: [f"P{person}" for person in people],
            "income": np.where(frequent, 987_654, 20_000 + 37 * people),
            "round": np.where(frequent, 900_000, 20_000 + 37 * people),
            "dose": np.where(frequent, 777, 250 * (people % 2)),
            "diagnosis": np.where(frequent, "kuru", "flu"),
        }
    )


@pytest.mark.parametrize(("name", "options"), [("who", "--person who"), ("patient_id", "")])
def test_no_bound_or_value_of_a_draft_is_one_persons(name, options, cli, folder):
    visits(name).write_csv("in.csv")
    code, out, _ = cli(f"schema in.csv -o s.json {options}")
    text = (folder / "s.json").read_text()
    assert code == 0
    assert not [own for own in ("987654", "900000", "777", "kuru", "P300") if own in text + out]
    fields = {field["name"]: field for field in json.loads(text)["fields"]}
    assert fields["diagnosis"]["constraints"]["enum"] == ["flu"]
    assert fields["income"]["constraints"]["maximum"] == 1_000_000
    assert load_schema({"fields": [*fields.values()]}, [*fields]).withheld == (name,)


def test_with_rows_as_people_a_draft_still_lists_no_id():
    fields = tabtrust.schema(visits("patient_id"), row_is_person=True).fields
    assert "P300" not in json.dumps(fields)
    assert fields[-1]["constraints"]["enum"] == ["flu", "kuru"]


def test_gaps_in_an_id_and_a_flag_named_like_one_join_nobody():
    columns = {"email": ["a@b.c"] * 2 + [None] * 20, "phone": [0, 1] * 11, "x": ["a", "b"] * 11}
    draft = tabtrust.schema(pl.DataFrame(columns).vstack(pl.DataFrame(columns)))
    assert draft.fields[2]["constraints"]["enum"] == ["a", "b"]
    assert load_schema(draft.reviewed(), [*columns]).withheld == ("email",)


def test_a_draft_declares_steps_months_and_codes(rng):
    months = rng.integers(2022, 2024, 2_000) * 100 + rng.integers(1, 13, 2_000)
    loans, zips = 500 * rng.integers(2, 200, 2_000), rng.choice([10_001, 60_614, 94_110], 2_000)
    month, loan, code = tabtrust.schema(
        pl.DataFrame({"month": months, "loan": loans, "zip": zips})
    ).fields
    assert (month["type"], month["format"], loan["step"]) == ("date", "%Y%m", 500)
    assert (code["type"], len(code["constraints"]["enum"])) == ("string", 3)
