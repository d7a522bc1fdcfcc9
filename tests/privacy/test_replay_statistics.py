"""`stats` under the replay, with planted bugs, and with a canary."""

import json
from dataclasses import replace

import pytest
from canaries import NUMBER, WORD, assert_silent, unpacked
from clinic import EPSILON, ORDINARY, frequent_visitor, patients, visits, write_csv
from replaying import LeakError, moved_in, record, replay

import tabtrust
from tabtrust.aggregates.cells import CodedCells
from tabtrust.parsing.rows import Rows
from tabtrust.privacy import residuals
from tabtrust.privacy.views import RawView
from tabtrust.statistics.tables import measuring, terms

pytestmark = pytest.mark.usefixtures("seeded_noise")

FIGURES = {"by": ["town", ["town", "age"], "seen"], "mean": "fee", "sum": "age", "median": "fee"}
ROWS = {"epsilon": EPSILON, **FIGURES}
PEOPLE = ROWS | {"epsilon": 2 * EPSILON, "person": "patient", "rows_per_person": 2}
STRANGE = [
    {"town": "Aberdeen"},
    dict.fromkeys(ORDINARY, ""),
    {"age": "1e300", "fee": "-1e300"},
    {"age": "-40.5", "fee": "NaN", "seen": "soon"},
]
DECLARED = {
    "fields": [
        {"name": "town", "categories": ["Leeds", "York"]},
        {"name": "age", "type": "integer", "constraints": {"minimum": 18, "maximum": 79}},
        {"name": "paid", "type": "boolean"},
    ]
}


@pytest.fixture
def check(tmp_path):
    def replay_with(rows, added, settings):
        first = record(write_csv(tmp_path / "a.csv", rows), **settings)
        return first, replay(first, write_csv(tmp_path / "b.csv", [*added, *rows]))

    return replay_with


@pytest.mark.parametrize("weight", [None, "age"])
def test_strange_rows_cannot_be_told_apart(tmp_path, weight):
    first = record(write_csv(tmp_path / "a.csv", patients()), **ROWS, weight=weight)
    for change in STRANGE:
        second = replay(first, write_csv(tmp_path / "b.csv", [ORDINARY | change, *patients()]))
        assert second.outputs == first.outputs


def test_one_row_cannot_be_told_from_none(tmp_path):
    first = record(write_csv(tmp_path / "a.csv", [], [*ORDINARY]), **ROWS)
    assert replay(first, write_csv(tmp_path / "b.csv", [ORDINARY])).outputs == first.outputs


def test_a_frequent_visitor_uses_up_each_sensitivity_and_no_more(check):
    added = [row | {"fee": "1e9"} for row in frequent_visitor()]
    runs = check(visits(), added, PEOPLE)
    for asker in (
        "measuring._sizes",
        "measuring._medians",
        "amounts._tails",
        "views.people_cut_short",
    ):
        assert moved_in(asker, *runs) == pytest.approx(1, abs=1e-3)


def test_the_check_for_empty_groups_bounds_a_row_that_is_in_several(check):
    rows = [row | {"paid": "true"} for row in patients() if row["town"] in ("Leeds", "York")]
    by = ["town", "paid", ["town", "paid"], ["age", "paid"], ["age", "town"]]
    added = [ORDINARY | {"town": "Ely", "paid": "", "age": "200"}]
    runs = check(rows, added, {"epsilon": 30, "by": by, "schema": DECLARED})
    assert moved_in("empty_groups.without_empty_groups", *runs) == pytest.approx(1, abs=1e-3)


def test_terms_that_are_too_long_are_cut_down(check, plant):
    plant(terms.RowTerms, "_parts", lambda sound, *given: (sound(*given)[0], 9 * sound(*given)[1]))
    assert moved_in("residuals.noisy_residuals", *check(patients(), [ORDINARY], ROWS)) <= 1


@pytest.mark.parametrize(
    ("owner", "name", "bug"),
    [
        (residuals, "_in_steps", lambda sound, terms, steps: sound(terms, steps + steps // 100)),
        (residuals, "_centred", lambda sound, sums: sound(sums) + sums.sum()),
        (CodedCells, "people_beyond", lambda sound, *given: 2 * sound(*given)),
        (Rows, "at_most", lambda sound, rows, limit, person: sound(rows, limit + 1, person)),
    ],
)
def test_an_understated_sensitivity_is_caught(check, plant, owner, name, bug):
    plant(owner, name, bug)
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check(visits(), frequent_visitor(), PEOPLE)


def test_a_cap_read_from_the_rows_is_caught(check, plant):
    def at_the_maximum(sound, view, found, *rest):
        amount = sound(view, found, *rest)
        most = amount.read(view._cells.distinct(amount.name).texts).max()
        return replace(amount, high=replace(amount.high, at=most))

    plant(measuring, "find_amount", at_the_maximum)
    with pytest.raises(LeakError):
        check(patients(), [ORDINARY | {"fee": "500"}], ROWS)


def test_a_sampling_error_from_the_exact_rows_is_caught(check, plant):
    def exact(sound, job, measure, *rest):
        sizes = sound(job, measure, *rest)
        return [replace(each, rows=measure.view._cells.rows) for each in sizes]

    plant(measuring, "_sizes", exact)
    with pytest.raises(LeakError, match="outputs differ"):
        check(patients(), [ORDINARY], ROWS)


def test_a_part_of_the_budget_cannot_spend_more_than_the_whole(tmp_path, plant):
    plant(RawView, "within", lambda sound, view, rho, *delta: sound(view, 1.1 * rho, *delta))
    with pytest.raises(tabtrust.BudgetError):
        tabtrust.stats(write_csv(tmp_path / "a.csv", patients()), **ROWS)


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_canary_is_in_no_output(tmp_path, output):
    canary = {"town": WORD, "age": NUMBER, "fee": NUMBER, "patient": WORD}
    rows = [*visits(), *[ORDINARY | canary] * 200]
    result = tabtrust.stats(write_csv(tmp_path / "a.csv", rows), **PEOPLE, weight="age")
    (written := tmp_path / "written").mkdir()
    result.write(written / output, report=written / "report.html")
    assert "Leeds" in repr(result)
    assert_silent(json.dumps(result.to_dict()).encode() + repr(result).encode())
    for path in [*written.iterdir()]:
        assert_silent(unpacked(path.rename(f"{path}.zip") if path.suffix == ".xlsx" else path))
