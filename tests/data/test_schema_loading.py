import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_samples import AWKWARD, strings

from tabtrust import InputError
from tabtrust.data.schema import load_schema

NAMES = ["age", "town"]


def age(**entry):
    return {"fields": [{"name": "age", **entry}]}


def field(**entry):
    return load_schema(age(**entry), NAMES).fields["age"]


@pytest.mark.parametrize(
    ("entry", "cells"),
    [
        ({"type": "string", "constraints": {"enum": ["b", "a", "b", 1]}}, ["b", "a", "1"]),
        ({"type": "string", "categories": [{"value": "m", "label": "Male"}]}, ["m"]),
        ({"constraints": {"enum": [7, 1]}}, ["1", "7"]),
        ({"type": "integer", "constraints": {"minimum": 1, "maximum": 3}}, ["1", "2", "3"]),
        ({"type": "integer", "constraints": {"minimum": -1.5, "maximum": 0.5}}, ["-1", "0"]),
        ({"type": "boolean", "trueValues": ["Y"], "falseValues": ["N"]}, ["N", "Y"]),
        (
            {"type": "date", "format": "%d/%m/%Y", "constraints": {"enum": ["2020-01-31"]}},
            ["31/01/2020"],
        ),
    ],
)
def test_a_field_that_lists_its_values_needs_no_discovery(entry, cells):
    declared = field(**entry)
    assert declared.complete
    assert declared.column.bin_names()[:-2] == cells


def test_wide_bounds_are_left_for_discovery_to_cut():
    declared = field(type="number", constraints={"minimum": 0, "maximum": "1e6", "required": True})
    assert (declared.minimum, declared.maximum) == (0, 1e6)
    assert declared.required
    assert not declared.complete


def test_keys_and_unique_columns_are_withheld():
    assert field(constraints={"unique": True}).withheld
    assert load_schema(age() | {"primaryKey": ["age"]}, NAMES).fields["age"].withheld


def test_declared_missing_values_win_over_numbers():
    document = age(constraints={"minimum": 0, "maximum": 99}) | {"missingValues": ["99"]}
    column = load_schema(document, NAMES).fields["age"].column
    assert column.encode(strings("98", "99")).tolist() == [98, column.missing]


def test_a_file_of_sizes_declares_codes_from_zero(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"age": 3}), encoding="utf-8-sig")
    declared = load_schema(tmp_path / "s.json", NAMES).fields["age"]
    assert declared.column.bin_names()[:-2] == ["0", "1", "2"]
    assert declared.closed


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([1], "JSON object"),
        ({"fields": {"age": {}}}, "neither a list"),
        ({"fields": [], "unreviewedDraft": ""}, "is a draft"),
        ({"fields": [{"type": "string"}]}, 'needs a "name"'),
        ({"fields": [{"name": "Age"}]}, "'Age'.*Did you mean 'age'"),
        ({"fields": [{"name": "age"}] * 2}, "'age' twice"),
        ({"height": 3}, "'height', which the table lacks"),
        ({"age": 0}, "from 1 to 10,000"),
        (age(type="geopoint"), "'age': the type 'geopoint'"),
        (age(constraints=[1]), '"constraints" cannot be'),
        (age(constraints={"minimum": 5, "maximum": 1}), "above its maximum"),
        (age(type="integer", constraints={"minimum": 0.2, "maximum": 0.8}), "between its bounds"),
        (age(type="integer", constraints={"enum": [1.5]}), "fraction"),
        (age(type="integer", constraints={"minimum": "old"}), "'old' is not a value"),
        (age(type="number", constraints={"maximum": 1e300}), "too large"),
        (age(type="number", decimalChar=",", groupChar=","), "another mark"),
        (age(type="number", suffix="kg"), "may hold only"),
        (age(type="date", format="%Y-%d"), "a year, a month and a day"),
        (age(type="integer", step=0.5), "more decimals"),
        (age(type="number", step=0), "a number above 0"),
        (age(type="number", origin=2), 'needs a "step"'),
        (age(type="date", step="hour"), "nothing finer"),
        (age(type="date", format="%Y%m", step="week"), "nothing finer"),
        (age(type="string", step=5), 'needs the "type"'),
        (age(type="date", format="%Y-%m-%d-%d"), "a year, a month and a day"),
        (age(constraints={"enum": list(range(10_001))}), "10,001 values"),
        ({"rules": [{"order": ["age"]}]}, "not understood"),
        ({"rules": [{"forbid": {"sex": "m"}}]}, "A rule names the column 'sex'"),
    ],
)
def test_a_faulty_schema_is_refused_with_its_cause(document, cause):
    with pytest.raises(InputError, match=cause):
        load_schema(document, NAMES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"age": 3,,}', "line 2, column 10"),
        (b'{"\xe9": 1}', "UTF-8"),
        (b"[" * 10**5, "not a JSON file"),
        (b"9" * 5000, "not a JSON file"),
    ],
    ids=["comma", "encoding", "deep", "long"],
)
def test_a_file_that_is_not_json_is_refused(content, cause, tmp_path):
    (tmp_path / "s.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_schema(tmp_path / "s.json", NAMES)


plain = st.sampled_from([None, True, 0, 3, -2, 0.5, 1e300, float("nan"), {}, "\ud800", *AWKWARD])
formats = st.lists(st.sampled_from(["%Y", "%y", "%m", "%b", "%B", "%d", "-", " "]), max_size=5)
clocks = st.sampled_from(["", " %H:%M", "T%H:%M:%S.%f%z", " %I:%M%p", " %H:%MZ"])
entries = st.fixed_dictionaries(
    {"type": st.sampled_from(["integer", "number", "date", "datetime", "string", "boolean", None])},
    optional={
        "constraints": st.fixed_dictionaries(
            {}, optional={"enum": st.lists(plain, max_size=2), "minimum": plain, "maximum": plain}
        ),
        "decimals": st.integers(-10, 13),
        "format": st.tuples(formats.map("".join) | st.just("%d%b%y"), clocks).map("".join),
        "missingValues": st.lists(plain, max_size=2),
    },
)


@settings(max_examples=200)
@given(entries)
def test_any_field_is_refused_or_can_encode_any_cell(entry):
    try:
        fields = load_schema(age(**entry), NAMES).fields
    except InputError as error:
        assert "'age'" in str(error)
        return
    for column in (each.column for each in fields.values()):
        assert column.encode(strings(*AWKWARD)).max() < len(column.bin_names())
