import os
import subprocess
import sys
from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from populations import adult, thirds
from scipy import stats

import tabtrust
from tabtrust.evaluation.usefulness.closeness import mean_error


def naive_error(first, second, way):
    distances = []
    for names in combinations(first.columns, way):
        one, other = (Counter(frame.select(names).rows()) for frame in (first, second))
        gaps = (one[cell] / first.height - other[cell] / second.height for cell in {*one, *other})
        distances.append(sum(map(abs, gaps)) / 2)
    return np.mean(distances)


def naive_v(frame, pair):
    counts = stats.contingency.crosstab(*(frame[name].fill_null("?") for name in pair)).count
    n, (r, k) = counts.sum(), counts.shape
    chi_square = stats.chi2_contingency(counts, correction=False).statistic
    phi_square = max(0, chi_square / n - (r - 1) * (k - 1) / (n - 1))
    return (phi_square / (min(r - (r - 1) ** 2 / (n - 1), k - (k - 1) ** 2 / (n - 1)) - 1)) ** 0.5


def shuffled(frame):
    return frame.select(pl.col(name).shuffle(seed=at) for at, name in enumerate(frame.columns))


@pytest.mark.parametrize("labels", [3, 200])
def test_the_errors_equal_a_naive_total_variation(labels, rng):
    words = [None, *(f"word {number}" for number in range(labels))]
    real, other = (
        pl.DataFrame({name: rng.permutation(words * times).tolist() for name in "abcd"})
        for times in (9, 5)
    )
    other = other.head(other.height - 3)
    for each in tabtrust.evaluate(real, other, min_cell=1).usefulness.closeness:
        expected = pytest.approx(naive_error(real, other, each.way))
        assert each.error.synthetic == expected
        assert mean_error(real, other, each.way) == expected


@pytest.mark.parametrize(("value", "moved"), [(10, 0), (-5, 0), (10.5, 0.01), (None, 0.01)])
def test_numbers_are_compared_by_the_real_deciles(value, moved):
    real = pl.DataFrame({"x": np.arange(1.0, 101)})
    other = pl.DataFrame({"x": [value, *range(2, 101)]}, schema={"x": pl.Float64})
    assert mean_error(real, other, 1) == pytest.approx(moved)


def test_associations_equal_the_formula_on_scipys_chi_square():
    real, other, _ = thirds(500, table=adult().select(pl.selectors.string()))
    found = tabtrust.evaluate(real, other, min_cell=1).usefulness.associations
    pairs = list(combinations(range(real.width), 2))
    expected = np.array(
        [
            [naive_v(frame, [real.columns[at] for at in pair]) for pair in pairs]
            for frame in (real, other)
        ]
    )
    actual = [
        [matrix[row][column] for row, column in pairs] for matrix in (found.real, found.synthetic)
    ]
    assert np.array(actual) == pytest.approx(expected)
    levels = np.digitize(expected, [0.1, 0.3, 0.5])
    assert found.agreement.synthetic == pytest.approx((levels[0] == levels[1]).mean())


@pytest.mark.parametrize(
    ("target", "metric"), [("income", "auc"), ("relationship", "auc"), ("age", "r_squared")]
)
def test_strangers_score_like_a_resample_and_shuffled_rows_like_the_other_yardstick(target, metric):
    real, strangers, _ = thirds(3000)
    good, bad = (
        tabtrust.evaluate(real, each, target=target).usefulness
        for each in (strangers, shuffled(real))
    )
    assert good.prediction.metrics[metric].kept > 0.9 > 0.25 > bad.prediction.metrics[metric].kept
    assert good.associations.agreement.kept > 0.7 > 0.15 > bad.associations.agreement.kept
    assert bad.closeness[0].error.synthetic == 0
    assert bad.closeness[1].worst[0].columns == ("education", "education-num")


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_the_target_changes_no_score(unit):
    real, other, _ = thirds(300)
    scores = [
        tabtrust.evaluate(
            *(each.with_columns(pl.col("age") * by) for each in (real, other)), target="age"
        )
        for by in (1, unit)
    ]
    first, second = (list(each.usefulness.prediction.metrics["r_squared"]) for each in scores)
    assert first == pytest.approx(second, abs=1e-3)


def earners(seed, rows=800):
    rng = np.random.default_rng(seed)
    age, hours = rng.integers(18, 70, rows), rng.integers(10, 60, rows)
    income = np.rint(600 * age + 500 * hours + rng.normal(0, 4000, rows))
    return pl.DataFrame({"age": age, "hours": hours, "income": income})


def with_income(frame, rows, amounts):
    return frame.with_columns(frame["income"].clone().scatter(list(rows), amounts))


def income_model(real, released, holdout=None):
    result = tabtrust.evaluate(real, released, holdout=holdout, target="income")
    return result.usefulness.prediction


@pytest.mark.parametrize(
    ("tables", "rows", "amount"),
    [
        ([0], 1, 999_999_999),
        ([1], 1, 999_999_999),
        ([2], 1, 999_999_999),
        ([0], 20, 999_999),
        ([0, 1, 2], 20, -999_999_999),
        ([1], 1, 1e300),
    ],
)
def test_an_outlier_in_any_table_leaves_r_squared_as_it_was(tables, rows, amount):
    clean = [earners(seed) for seed in range(3)]
    dirty = [
        with_income(each, range(rows), amount) if at in tables else each
        for at, each in enumerate(clean)
    ]
    expected, found = (list(income_model(*each).metrics["r_squared"]) for each in (clean, dirty))
    assert found == pytest.approx(expected, abs=0.02)
    assert found[0] > 0.8


@pytest.mark.parametrize("row", range(4))
def test_an_outlier_on_either_side_of_the_real_rows_own_split_does_no_harm(row):
    real = with_income(earners(0), [4 * row], 999_999_999)
    scores = income_model(real, earners(1)).metrics["r_squared"]
    assert min(scores.resampled, scores.synthetic) > 0.8


@pytest.mark.parametrize(("rows", "amount"), [(8, 1e7), (80, 999_999_999), (800, 1e300)])
@pytest.mark.parametrize("real_outliers", [0, 1])
def test_a_release_with_many_wild_amounts_predicts_badly(rows, amount, real_outliers):
    real = with_income(earners(0), range(real_outliers), 999_999_999)
    released = with_income(earners(1), range(rows), amount * np.linspace(1, 2, rows))
    model = income_model(real, released)
    assert -np.inf < model.metrics["r_squared"].synthetic < 0
    assert model.metrics["r_squared"].resampled > 0.8
    assert model.synthetic_outliers == rows > 5 >= model.synthetic_outliers_left_out


def test_rare_amounts_among_zeros_are_no_outliers():
    real, released = (
        earners(seed, 3000).with_columns(
            income=pl.col("income") * ((pl.col("age") > 66) & (pl.col("hours") > 45))
        )
        for seed in range(2)
    )
    model = income_model(real, released)
    assert model.synthetic_outliers == 0
    assert model.metrics["r_squared"].synthetic > 0.7


COUNTING_THREADS = """
import os, threading, time, lightgbm, tabtrust
def native():
    time.sleep(0.1)
    tasks = [f"/proc/self/task/{each}/comm" for each in os.listdir("/proc/self/task")]
    return sum(open(each).read() == open("/proc/self/comm").read() for each in tasks)
table, most, predict = tabtrust.adult().head(500), [], lightgbm.Booster.predict
def watched(*arguments, **settings):
    guess = predict(*arguments, **settings)
    most.append(native() - threading.active_count())
    return guess
lightgbm.Booster.predict, before, settings = watched, native() - 1, dict(os.environ)
tabtrust.evaluate(table, table, target="income")
print(len(most), max(0, min(most) - before), settings == os.environ)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_lightgbm_starts_no_thread_that_could_spin():
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    line = [sys.executable, "-c", COUNTING_THREADS]
    assert subprocess.check_output(line, env=plain, timeout=300).split() == [b"2", b"0", b"True"]


def test_a_release_with_one_class_predicts_like_a_blind_guess():
    real, strangers, _ = thirds(500)
    released = strangers.with_columns(income=pl.lit("<=50K"))
    metrics = tabtrust.evaluate(real, released, target="income").usefulness.prediction.metrics
    assert metrics["auc"].synthetic == 0.5
    assert metrics["accuracy"].synthetic == metrics["accuracy"].shuffled


def test_a_groups_error_is_that_of_its_own_rows():
    real, other, _ = thirds(table=adult().select("sex", "race", "occupation", "income"))
    groups = tabtrust.evaluate(real, other, groups=["sex", "race"], min_cell=1).usefulness.groups
    found = next(each for each in groups if each.cell.values == ("Female", "Black"))
    theirs = [each.filter(sex="Female", race="Black").drop("sex", "race") for each in (real, other)]
    assert found.cell.real == pytest.approx(theirs[0].height / real.height)
    assert found.one_way.synthetic == pytest.approx(naive_error(*theirs, 1))
    assert found.two_way.synthetic == pytest.approx(naive_error(*theirs, 2))


def test_a_group_that_vanished_is_named():
    real, other, _ = thirds()
    result = tabtrust.evaluate(real, other.filter(pl.col("race") != "Black"), groups="race")
    gone = [each.cell.values for each in result.usefulness.groups if each.cell.synthetic == 0]
    assert gone == [("Black",)]
    assert sum("Black" in each for each in result.report().warnings()) == 2  # A group, and a value.


def test_identifiers_and_empty_columns_are_left_out_and_named():
    real, other, _ = (
        each.select("age", "sex", "race", name=pl.format("n{}-{}", pl.int_range(pl.len()), at))
        for at, each in enumerate(thirds(300))
    )
    result = tabtrust.evaluate(real, other.with_columns(race=pl.lit("(other)")))
    assert (result.scope.blank, result.usefulness.identifiers) == (("race",), ("name",))
    assert [each.column for each in result.usefulness.profiles] == ["age", "sex"]
