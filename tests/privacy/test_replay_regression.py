"""Private models under the replay, with planted bugs, and with a canary."""

import json
from dataclasses import replace

import pytest
from canaries import NUMBER, WORD, assert_silent
from clinic import ORDINARY, frequent_visitor, patients, visits, write_csv
from replaying import LeakError, moved_in, record, replay

import tabtrust
from tabtrust.privacy import row_sums
from tabtrust.statistics.regression import private
from tabtrust.statistics.regression.influence import Influence

pytestmark = pytest.mark.usefixtures("seeded_noise")

MODELS = [
    "fee ~ age + town",
    "poisson: age ~ np.log(fee) + C(town)",
    "logistic: I(floor(age / 50)) ~ fee",
    "cox: fee, I(floor(age / 50)) ~ town",
]
ROWS = {"epsilon": 60, "analysis": MODELS}
PEOPLE = {"epsilon": 60, "analysis": MODELS[0], "person": "patient", "rows_per_person": 2}
FAR = [row | {"fee": "1e9"} for row in frequent_visitor()]


@pytest.fixture
def check(tmp_path):
    def replay_with(rows, added, settings):
        first = record(write_csv(tmp_path / "a.csv", rows), job="stats", **settings)
        return first, replay(first, write_csv(tmp_path / "b.csv", [*added, *rows]))

    return replay_with


@pytest.mark.parametrize(
    "change",
    [
        {"town": "Aberdeen"},
        dict.fromkeys(ORDINARY, ""),
        {"age": "1e300", "fee": "1e300"},
        {"age": "-40.5", "fee": "NaN"},
        {"age": "5000", "fee": "0"},
    ],
)
def test_a_strange_row_cannot_be_told_apart(check, change):
    first, second = check(patients(), [ORDINARY | change], ROWS)
    assert second.outputs == first.outputs
    assert "fit a model" in {call.public["request"].purpose for call in first.calls}


def test_nor_in_the_table_of_a_model_of_categories(check):
    def flagged(rows):
        return [row | {"age": int(row["age"]) % 2} for row in rows]

    runs = check(
        flagged(visits()), flagged(frequent_visitor()), PEOPLE | {"analysis": "age ~ town"}
    )
    assert moved_in("tabulated.fit_table", *runs) == pytest.approx(1)


def test_nor_in_synth_whose_rows_are_exchanged(tmp_path):
    first = record(write_csv(tmp_path / "a.csv", patients()), epsilon=30, analysis=MODELS[0])
    added = ORDINARY | {"age": "5000", "fee": "1e9"}
    assert (
        replay(first, write_csv(tmp_path / "b.csv", [added, *patients()])).outputs == first.outputs
    )


def test_a_person_far_from_all_others_uses_up_the_sensitivity_and_no_more(check):
    assert 0.99 < moved_in("row_sums.total", *check(visits(), FAR, PEOPLE)) <= 1


def too_long(sound, *given):
    return 0.9 + 0 * sound(*given)


def test_terms_that_are_too_long_are_cut_down(check, plant):
    plant(Influence, "roots", too_long)
    runs = check(visits(), FAR, PEOPLE)
    assert 0.9 < moved_in("row_sums.products", *runs) <= 1


@pytest.mark.parametrize("summing", ["_total", "_products"])
def test_an_understated_sensitivity_is_caught(check, plant, summing):
    plant(Influence, "roots", too_long)
    plant(row_sums, summing, lambda sound, *given: 51 * sound(*given) // 50)
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check(visits(), FAR, PEOPLE)


def test_scores_that_are_centred_on_the_real_rows_are_caught(check, plant):
    def centred(sound, at, cases):
        return sound(at, replace(cases, response=cases.response - cases.response.mean()))

    plant(Influence, "scores", centred)
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check(visits(), FAR, PEOPLE)


def test_the_exact_number_of_rows_is_caught(check, plant):
    def exact(sound, view, *rest):
        return replace(sound(view, *rest), rows=view._cells.rows)

    plant(private, "fit_privately", exact)
    with pytest.raises(LeakError, match="outputs differ"):
        check(patients(), [ORDINARY], ROWS)


def test_a_canary_reaches_no_output(tmp_path):
    rows = [*patients(), ORDINARY | {"town": WORD, "fee": NUMBER}]
    result = tabtrust.stats(write_csv(tmp_path / "a.csv", rows), **ROWS)
    assert_silent((json.dumps(result.to_dict()) + repr(result) + result.table.write_csv()).encode())
