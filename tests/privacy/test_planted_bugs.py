"""The replay is only worth something if it catches the bugs that broke other synthesizers."""

from dataclasses import replace

import numpy as np
import pytest
from clinic import EPSILON, ORDINARY, frequent_visitor, visits, write_csv
from replaying import LeakError, record, replay

from tabtrust.aggregates.cells import CodedCells
from tabtrust.parsing.rows import Rows
from tabtrust.privacy import mechanisms, noise
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.privacy.views import RawView
from tabtrust.synthesis import job

pytestmark = pytest.mark.usefixtures("seeded_noise")


@pytest.fixture
def check(tmp_path):
    def replay_with(added):
        table = write_csv(tmp_path / "a.csv", visits())
        settings = {"epsilon": EPSILON, "method": "mst", "person": "patient", "rows_per_person": 2}
        replay(record(table, **settings), write_csv(tmp_path / "b.csv", visits() + added))

    return replay_with


@pytest.fixture
def stolen(plant):
    """The rows that each curator was given."""
    tables = []

    def steal(sound, curator, rows, *rest):
        tables.append(Rows.joined(rows))
        return sound(curator, rows, *rest)

    plant(Curator, "view", steal)
    return tables


def test_categories_read_from_the_rows_are_caught(check, plant, stolen):
    def raw_towns(sound, view, name, *rest):
        common = sound(view, name, *rest)
        if name != "town":
            return common
        towns = tuple(sorted(stolen[-1].distinct(name)[0]))
        return replace(common, values=towns, counts=np.full(len(towns), 100.0))

    plant(RawView, "common_values", raw_towns)
    with pytest.raises(LeakError, match="differ"):
        check([ORDINARY | {"patient": "new", "town": "Aberdeen"}])


def test_an_output_of_the_exact_length_is_caught(check, plant, stolen):
    def exact_length(sound, data, **settings):
        return replace(sound(data, **settings), rows=len(stolen[-1]))

    plant(job, "synth", exact_length)
    with pytest.raises(LeakError, match="outputs differ"):
        check(frequent_visitor())


def test_a_missing_cap_on_rows_is_caught(check, plant):
    plant(Rows, "at_most", lambda sound, rows, *limit: rows)
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check(frequent_visitor())


def test_a_curator_that_halves_the_sensitivity_is_caught(check, plant):
    def understate(sound, curator, *given):
        view, unit = sound(curator, *given), curator.budget.unit
        curator.budget.unit = replace(unit, rows_per_person=unit.rows_per_person // 2)
        return view

    plant(Curator, "view", understate)
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check(frequent_visitor())


@pytest.mark.parametrize("name", ["gaussian", "exponential"])
def test_a_mechanism_that_halves_the_sensitivity_is_caught(check, plant, name):
    def halve(sound, budget, request, values, sensitivity, *rest):
        return sound(budget, request, values, sensitivity // 2, *rest)

    plant(mechanisms, name, halve)
    with pytest.raises(LeakError, match="too little noise"):
        check(frequent_visitor())


def test_less_noise_than_was_paid_for_is_caught(check, plant):
    def quieter(sound, budget, request, counts, sensitivity):
        noisy = sound(budget, request, counts, sensitivity)
        return replace(noisy, counts=noise.add_gaussian(counts, noisy.sigma / 2).astype(float))

    plant(mechanisms, "gaussian", quieter)
    with pytest.raises(LeakError, match="too little noise"):
        check(frequent_visitor())


@pytest.fixture
def check_first_repeat(tmp_path):
    """Replay a table of unique ids against one in which a single id comes twice."""

    def run():
        rows = [row | {"patient_id": f"p{at}"} for at, row in enumerate(visits()[:300])]
        first = record(write_csv(tmp_path / "a.csv", rows), epsilon=1_000, method="mst")
        replay(first, write_csv(tmp_path / "b.csv", [*rows, rows[0]]))

    return run


def test_a_stop_on_the_exact_number_of_repeats_is_caught(check_first_repeat, plant):
    def exact(sound, view, name, blanks, apart, rho):
        sound(view, name, blanks, apart, rho)
        return NoisyCounts(view._cells.recurrence(name, blanks)[:2].astype(float), 0.01)

    plant(RawView, "recurrence", exact)
    with pytest.raises(LeakError, match="differ"):
        check_first_repeat()


def test_counting_both_rows_of_a_repeat_is_caught(check_first_repeat, plant):
    plant(CodedCells, "recurrence", lambda sound, *given: sound(*given) * [1, 2, 2])
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check_first_repeat()


def test_a_low_threshold_is_caught(check, plant):
    plant(mechanisms, "threshold", lambda sound, *given: sound(*given) * 9 // 10)
    with pytest.raises(LeakError, match="threshold is too low"):
        check(frequent_visitor())
