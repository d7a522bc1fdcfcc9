import numpy as np
import polars as pl
import pytest

from tabtrust import InputError
from tabtrust.data.dataset import Dataset
from tabtrust.data.label_types import ClassLabel, LabelType, class_probabilities

RNG = np.random.default_rng(0)
CHANCE = RNG.random(300) / 2


def opened(score=None, **columns):
    records = Dataset.open(pl.DataFrame(columns), None)
    roles = records.assign(label="y", score=score, plural=["score"])
    return records.read(), roles


@pytest.mark.parametrize(
    ("label", "score", "expected"),
    [
        ([0, 1] * 150, CHANCE, "binary"),
        ([0, 1] * 150, CHANCE * 900, "binary"),
        (["yes", "no", "NA"] * 100, None, "binary"),
        ([0, 1, 9] * 100, CHANCE, "binary"),
        ([1, 2, 3] * 100, CHANCE, "binary"),
        ([0, 0, 0, 0, 0, 0, 1, 1, 2, 3] * 30, CHANCE, "amount"),
        ([1, 2, 3, 4, 5] * 60, 2 + 4 * CHANCE, "amount"),
        (RNG.lognormal(size=300), CHANCE, "amount"),
        (RNG.lognormal(size=300), None, "amount"),
        ([1, 2, 3] * 100, None, "classes"),
        (["a", "b", "c"] * 100, None, "classes"),
    ],
)
def test_the_label_and_the_score_show_what_is_predicted(label, score, expected):
    assert LabelType.of(*opened(score, y=label)) == expected


def test_a_positive_value_makes_any_label_binary():
    assert LabelType.of(*opened(y=[1, 2, 3] * 9), positive=2) == "binary"


@pytest.mark.parametrize(
    ("label", "columns", "classes"),
    [
        (
            ["low", "very low", "high"],
            ["p_very_low", "p_high", "p_low"],
            ("very low", "high", "low"),
        ),
        ([1, 11, 2], ["p11", "p1", "p2"], ("11", "1", "2")),
        ([1, 2, 3], ["p0", "p1", "p2"], ("1", "2", "3")),
        (["low", "medium", "high"], ["p_low", "p_med", "p_high"], ("low", "medium", "high")),
        (["a", "bb", "cc", "d"], ["p_a", "p_b", "p_c", "p_d"], ("a", "bb", "cc", "d")),
        (["b", "c", "a"], ["first", "second", "third"], ("a", "b", "c")),
    ],
)
def test_columns_meet_their_classes_by_name_or_else_in_sorted_order(label, columns, classes):
    rows, roles = opened(",".join(columns), y=label, **dict.fromkeys(columns, [0.0] * len(label)))
    found = ClassLabel.of(rows, "y", roles.class_scores)
    assert found.classes == classes
    assert [found.classes[at] for at in found.ids] == [*map(str, label)]


@pytest.mark.parametrize("order", [[1, 0, 2], [1, 2, 0], [2, 1, 0]])
def test_columns_in_the_wrong_order_are_refused(order):
    shares = RNG.dirichlet([1, 1, 1], 900)
    label = (RNG.random((900, 1)) > shares.cumsum(axis=1)).sum(axis=1)
    rows, roles = opened(shares[:, order], y=label)
    found = ClassLabel.of(rows, "y", roles.class_scores)
    found.require_order(shares, roles.class_scores)
    with pytest.raises(InputError, match="was taken for the probability"):
        found.require_order(class_probabilities(rows, roles.class_scores), roles.class_scores)


def test_a_column_is_never_taken_for_another_class_than_it_names():
    columns = ["p_low", "p_med", "p_hi"]
    rows, roles = opened(
        ",".join(columns), y=["low", "medium", "high"], **dict.fromkeys(columns, [1 / 3] * 3)
    )
    with pytest.raises(InputError, match="'p_med' and 'p_hi'"):
        ClassLabel.of(rows, "y", roles.class_scores)


def test_probabilities_must_add_up():
    rows, roles = opened("a,b", y=[1, 2], a=[0.33, 0.5], b=[0.66, 0.3])
    with pytest.raises(InputError, match=r"0\.5 and 0\.3"):
        class_probabilities(rows, roles.class_scores)
