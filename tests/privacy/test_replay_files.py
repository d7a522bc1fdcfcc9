"""From a raw text file to every output, only the mechanisms tell neighbours apart."""

from collections import Counter

import pytest
from clinic import EPSILON, METHODS, ORDINARY, frequent_visitor, patients, visits, write_csv
from replaying import distance, record, replay

pytestmark = pytest.mark.usefixtures("seeded_noise")

NEWCOMERS = {
    "an ordinary row": {"town": "Hull"},
    "a new category": {"town": "Aberdeen"},
    "a second of a rare category": {"town": "Ely"},
    "the first null": {"age": "", "town": "", "fee": ""},
    "text in an integer column": {"age": "forty"},
    "a decimal in an integer column": {"age": "40.5"},
    "NaN": {"age": "NaN", "fee": "-inf", "seen": "NaN"},
    "1e300": {"age": "1e300", "fee": "-1e300", "seen": "9999-12-31"},
    "the least floats": {"age": "5e-324", "fee": "-1.7976931348623157e308"},
    "the largest float": {"age": "1.7976931348623157e308", "fee": "1.7976931348623157e308"},
    "a tie-breaker": {"town": "York"},
}
MISFIT = {"age": "7.25", "town": "Aberdeen", "fee": "1e300", "seen": ""}
PARTIAL_SCHEMA = {
    "fields": [
        {"name": "age", "type": "integer", "constraints": {"minimum": 0}},
        {"name": "fee", "type": "number"},
        {"name": "town", "type": "string"},
    ]
}
FULL_SCHEMA = {
    "fields": [
        {"name": "age", "type": "integer", "constraints": {"minimum": 0, "maximum": 99}},
        {"name": "town", "type": "string", "categories": ["Hull", "Leeds", "York"]},
        {"name": "fee", "type": "number", "constraints": {"minimum": 0, "maximum": 200}},
        {"name": "seen", "type": "date"},
    ]
}
RULES = {
    "rules": [
        {"forbid": {"age": {"maximum": 30}, "town": "York"}},
        {"order": ["age", "fee"]},
    ]
}

AUDIT = {"groups": ["town"], "target": "fee", "outcome": "seen"}
CUT_AUDIT = {"groups": ["age", "town"], "target": "fee", "cutoff": 43.21, "cuts": {"age": [33, 67]}}

first_and_last = pytest.mark.parametrize("place", ["first", "last"])
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Each table is recorded once for all of its neighbours."""
    transcripts = {}

    def transcript(table, **settings):
        key = table, repr(settings)
        if key not in transcripts:
            path = write_csv(tmp_path_factory.mktemp("recorded") / "in.csv", table())
            transcripts[key] = record(path, epsilon=EPSILON, **settings)
        return transcripts[key]

    return transcript


def assert_only_the_mechanisms_notice(first, folder, rows, added, place):
    neighbour = write_csv(folder / "in.csv", added + rows if place == "first" else rows + added)
    second = replay(first, neighbour)
    assert any(map(distance, first.calls, second.calls))


@each_method
def test_the_recorded_run_uses_every_mechanism_and_writes_every_output(recorded, method):
    transcript = recorded(patients, method=method)
    used = {call.public["mechanism"] for call in transcript.calls}
    assert used == {"gaussian", "exponential", "thresholded"}
    assert {"out.csv", "out.csv.receipt.txt", "model", "report.html"} < set(transcript.outputs)
    assert b"York" in transcript.outputs["out.csv"]


def test_the_table_has_a_tie_to_break():
    (_, first), (_, second) = Counter(row["town"] for row in patients()).most_common(2)
    assert first == second


@each_method
@first_and_last
@pytest.mark.parametrize("newcomer", NEWCOMERS)
def test_one_more_row_changes_no_output(recorded, tmp_path, method, place, newcomer):
    first, added = recorded(patients, method=method), [ORDINARY | NEWCOMERS[newcomer]]
    assert_only_the_mechanisms_notice(first, tmp_path, patients(), added, place)


@each_method
@first_and_last
def test_a_person_with_1000_rows_changes_no_output(recorded, tmp_path, method, place):
    first = recorded(visits, method=method, person="patient", rows_per_person=2)
    assert_only_the_mechanisms_notice(first, tmp_path, visits(), frequent_visitor(), place)


@pytest.mark.parametrize("ids", [("new", " new", "new  "), ("", " ")], ids=["padded", "missing"])
def test_an_id_counts_as_one_person_however_it_is_spelt(recorded, tmp_path, ids):
    first = recorded(visits, method="mst", person="patient", rows_per_person=2)
    assert_only_the_mechanisms_notice(first, tmp_path, visits(), frequent_visitor(ids), "first")


def test_the_rows_kept_of_others_depend_on_neither_order_nor_newcomers(recorded, tmp_path):
    first = recorded(visits, method="mst", person="patient", rows_per_person=2)
    added = [MISFIT | {"patient": "new", "town": f"Town {index}"} for index in range(50)]
    assert_only_the_mechanisms_notice(first, tmp_path, visits()[::-1], added, "first")


@each_method
@pytest.mark.parametrize("lengths", [(0, 1), (1, 0)], ids=["added", "removed"])
def test_an_empty_table_and_one_row_give_the_same_outputs(tmp_path, method, lengths):
    one, other = (
        write_csv(tmp_path / f"{length}.csv", [ORDINARY] * length, list(ORDINARY))
        for length in lengths
    )
    first = record(one, epsilon=EPSILON, method=method)
    assert any(map(distance, first.calls, replay(first, other).calls))


@first_and_last
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"schema": PARTIAL_SCHEMA}, id="partial schema"),
        pytest.param({"schema": FULL_SCHEMA, "method": "mst"}, id="every type declared"),
        pytest.param({"schema": FULL_SCHEMA | RULES}, id="rules"),
        pytest.param({"schema": RULES, "method": "mst"}, id="rules on discovered columns"),
        pytest.param({"target": "town"}, id="target"),
        pytest.param({"target": "town", "method": "aim"}, id="target with aim"),
        pytest.param({"workload": [("age", "town", "fee")], "rows": 50}, id="workload"),
    ],
)
def test_a_row_that_fits_nothing_changes_no_output(recorded, tmp_path, settings, place):
    first = recorded(patients, **settings)
    assert_only_the_mechanisms_notice(first, tmp_path, patients(), [MISFIT], place)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(AUDIT, id="scores cut at their medians"),
        pytest.param(CUT_AUDIT | {"method": "mst"}, id="given cuts"),
        pytest.param(CUT_AUDIT | {"schema": FULL_SCHEMA, "method": "aim"}, id="declared"),
        pytest.param(
            {
                "groups": ["age"],
                "target": "town",
                "positive": ["York", "Aberdeen"],
                "method": "mst",
            },
            id="a yes that only the newcomer has",
        ),
    ],
)
def test_a_row_that_fits_nothing_changes_no_rate_of_any_group(recorded, tmp_path, settings):
    first = recorded(patients, **settings)
    assert any(call.public["request"].purpose == "measure the groups" for call in first.calls)
    assert b"impact ratio" in first.outputs["out.csv.receipt.txt"].lower()
    assert_only_the_mechanisms_notice(first, tmp_path, patients(), [MISFIT], "first")


def test_a_person_with_1000_rows_changes_no_rate_of_any_group(recorded, tmp_path):
    first = recorded(visits, method="mst", person="patient", rows_per_person=2, **CUT_AUDIT)
    assert_only_the_mechanisms_notice(first, tmp_path, visits(), frequent_visitor(), "last")


def graded():
    """Groups that are small whole numbers, and a decision that is rarely 1."""
    return [{"grade": str(index % 3), "won": str(int(index < 12))} for index in range(600)]


def test_a_new_code_changes_no_rate_of_any_group(recorded, tmp_path):
    first = recorded(graded, groups=["grade"], target="won", method="mst")
    assert_only_the_mechanisms_notice(first, tmp_path, graded(), [{"grade": 7, "won": 2}], "last")


def long_tailed():
    """Enough rare values for a second search, and numbers that never repeat."""
    return [
        {"job": f"job {index % 3 if index % 2 else index % 50}", "serial": str(1_000 + index)}
        | {"seen": row["seen"], "town": row["town"], "fee": row["fee"]}
        for index, row in enumerate(patients(1_000))
    ]


def test_a_long_tail_and_an_identifier_change_no_output(recorded, tmp_path):
    first = recorded(long_tailed, method="mst")
    added = [long_tailed()[0] | {"job": "astronaut"}]
    assert_only_the_mechanisms_notice(first, tmp_path, long_tailed(), added, "first")
