from collections import Counter
from itertools import combinations
from math import log

import numpy as np
import polars as pl
import pytest
from naive_engine import exact, tabulate

import tabtrust
from tabtrust.aggregates.domain import at_level


def information(frame, pair):
    first, second = (frame.to_series(at).to_list() for at in pair)
    left, right, rows = Counter(first), Counter(second), frame.height
    return sum(
        both / rows * log(both * rows / (left[one] * right[other]))
        for (one, other), both in Counter(zip(first, second, strict=True)).items()
    )


def spans(edges, columns):
    reached = {0}
    for _ in range(columns):
        reached |= {end for edge in edges if reached & set(edge) for end in edge}
    return len(reached) == columns


def tangled(seed):
    rng = np.random.default_rng(seed)
    columns = [rng.integers(3, size=400)]
    for _ in range(4):
        copied = columns[rng.integers(len(columns))]
        columns.append(np.where(rng.random(400) < rng.random(), copied, rng.integers(4, size=400)))
    return pl.DataFrame(dict(zip("abcde", rng.permutation(columns), strict=True)))


def edges_of(model):
    return [
        tuple(at for at, _ in each.marginal) for each in model.factors if len(each.marginal) == 2
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_is_the_best_of_all_spanning_trees(seed):
    frame = tangled(seed)
    weights = {pair: information(frame, pair) for pair in combinations(range(5), 2)}
    best = max(sum(map(weights.get, tree)) for tree in combinations(weights, 4) if spans(tree, 5))
    edges = edges_of(tabtrust.chow_liu(frame).model)
    assert len(edges) == 4
    assert spans(edges, 5)
    assert sum(map(weights.get, edges)) == pytest.approx(best)


def test_the_model_has_the_real_counts_on_each_edge():
    frame = tangled(0)
    model = tabtrust.chow_liu(frame).model
    codes = np.array([each.encode(frame[each.name].cast(pl.String)) for each in model.columns])
    for pair in map(at_level, edges_of(model)):
        assert 400 * exact(model.domain, model.factors, pair) == pytest.approx(
            tabulate(model.domain, codes, pair)
        )


def test_the_baseline_says_that_it_is_not_private_even_after_saving(tmp_path):
    tabtrust.chow_liu(tangled(0)).model.save(tmp_path / "tree.model")
    again = tabtrust.sample(tmp_path / "tree.model")
    assert again.to_dict()["private"] is False
    assert "NOT PRIVATE" in repr(again)


def test_a_declared_key_is_left_empty():
    schema = {"fields": [{"name": "a", "type": "string"}], "primaryKey": "a"}
    assert tabtrust.chow_liu(tangled(0), schema=schema).table["a"].null_count() == 400


def test_a_rule_that_cannot_apply_is_refused():
    frame = pl.DataFrame({"a": ["x"], "b": ["y"]})
    with pytest.raises(tabtrust.InputError, match="two columns of numbers"):
        tabtrust.chow_liu(frame, schema={"rules": [{"order": ["a", "b"]}]})


def test_an_empty_table_is_refused():
    with pytest.raises(tabtrust.InputError, match="no rows"):
        tabtrust.chow_liu(tangled(0).clear())
