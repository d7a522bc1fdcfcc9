from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest

from tabtrust import InputError
from tabtrust.evaluation.closeness import Yardstick, compare


def naive_error(first, second, way):
    distances = []
    for names in combinations(first.columns, way):
        one, other = (Counter(frame.select(names).rows()) for frame in (first, second))
        gaps = (one[cell] / first.height - other[cell] / second.height for cell in {*one, *other})
        distances.append(sum(map(abs, gaps)) / 2)
    return np.mean(distances)


def error(real, other, way):
    yardstick = Yardstick.of(real)
    return yardstick.error(yardstick.code(other), way)


@pytest.mark.parametrize("way", [1, 2, 3])
@pytest.mark.parametrize("labels", [3, 200])
def test_the_error_equals_a_naive_total_variation(way, labels, rng):
    words = [None, *(f"word {number}" for number in range(labels))]
    real, other = (
        pl.DataFrame({name: rng.permutation(words * times).tolist() for name in "abcd"})
        for times in (9, 5)
    )
    other = other.head(other.height - 3)
    assert error(real, other, way) == pytest.approx(naive_error(real, other, way))


@pytest.mark.parametrize(("value", "moved"), [(10, 0), (-5, 0), (10.5, 0.01), (None, 0.01)])
def test_numbers_are_compared_by_the_real_deciles(value, moved):
    real = pl.DataFrame({"x": np.arange(1.0, 101)})
    other = pl.DataFrame({"x": [value, *range(2, 101)]}, schema={"x": pl.Float64})
    assert error(real, other, 1) == pytest.approx(moved)


def test_tables_with_no_value_in_common_are_wholly_apart():
    assert error(pl.DataFrame({"a": ["x"]}), pl.DataFrame({"a": ["y", "z"]}), 1) == 1


def test_shuffling_keeps_single_columns_and_loses_pairs(rng):
    yardstick = Yardstick.of(pl.DataFrame({"a": [0, 1] * 500, "b": [0, 1] * 500}))
    shuffled = yardstick.shuffled(rng)
    assert yardstick.error(shuffled, 1) == pytest.approx(0)
    assert yardstick.error(shuffled, 2) == pytest.approx(0.5, abs=0.1)


def test_a_narrow_table_is_compared_on_the_marginals_that_it_has():
    frame = pl.DataFrame({"a": [1, 2], "b": [3, 4]})
    rows = compare(frame, frame)[1].rows
    assert [(row[0], row[2]) for row in rows] == [
        ("single columns", "0.0%"),
        ("pairs of columns", "0.0%"),
    ]


@pytest.mark.parametrize(
    ("other", "way", "cause"),
    [({"b": [1]}, 1, "column 'a'"), ({"a": []}, 1, "no rows"), ({"a": [1]}, 2, "from 1 to 1")],
)
def test_what_cannot_be_compared_is_refused(other, way, cause):
    with pytest.raises(InputError, match=cause):
        error(pl.DataFrame({"a": [1]}), pl.DataFrame(other), way)
