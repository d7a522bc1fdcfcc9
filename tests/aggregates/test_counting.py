from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_engine import LAYERED, all_rows, cells_of, graphs, random_codes, tabulate

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.counts import count, locate
from tabtrust.aggregates.domain import Domain, at_level, covers, overlap


@given(graphs(), st.sampled_from([0, 1, 200]))
def test_count_and_locate_equal_numpy(graph, rows):
    domain, marginals = graph
    codes = random_codes(domain, rows, np.random.default_rng(0))
    expected = np.concatenate([tabulate(domain, codes, each) for each in marginals])
    assert np.array_equal(count(domain, codes, marginals), expected)
    for each in marginals:
        assert np.array_equal(locate(domain, codes, each), cells_of(domain, codes, each))


def test_a_table_long_enough_for_blocks_and_threads_is_counted_exactly(rng):
    domain = Domain([300, 300, *[3] * 8])
    marginals = [at_level(pair) for pair in combinations(range(10), 2)]
    codes = random_codes(domain, 140_001, rng)
    expected = [tabulate(domain, codes, each) for each in marginals]
    tables = count(domain, codes, marginals)
    assert np.array_equal(tables, np.concatenate(expected))
    assert Candidates(domain, marginals).norms(tables, tolerance=2).tolist() == [
        (each - 2).clip(min=0).sum() for each in expected
    ]


def test_no_marginals_give_no_counts(rng):
    assert count(LAYERED, random_codes(LAYERED, 5, rng), []).size == 0


@given(graphs(), st.booleans())
def test_candidates_are_each_base_at_every_coarser_level(graph, coarser):
    domain, bases = graph
    candidates = Candidates(domain, bases, coarser)
    found = [candidates.marginal(index) for index in range(len(candidates))]
    expected = [
        (base_of, version)
        for base_of, base in enumerate(bases)
        for version in product(
            *(
                [(at, up) for up in range(level, len(domain.sizes[at]) if coarser else level + 1)]
                for at, level in base
            )
        )
    ]
    assert sorted(zip(candidates.base_of.tolist(), found, strict=True)) == sorted(expected)
    assert candidates.cells.tolist() == [domain.cells(each) for each in found]


@given(graphs(), st.booleans(), st.sampled_from([0, 3]))
def test_norms_equal_those_of_tables_counted_directly(graph, coarser, tolerance):
    domain, bases = graph
    rng = np.random.default_rng(0)
    real, model = random_codes(domain, 90, rng), random_codes(domain, 70, rng)
    candidates = Candidates(domain, bases, coarser)
    gaps = [
        tabulate(domain, real, each) - tabulate(domain, model, each)
        for each in map(candidates.marginal, range(len(candidates)))
    ]
    norms = candidates.norms(count(domain, real, bases) - count(domain, model, bases), tolerance)
    assert norms.tolist() == [(np.abs(gap) - tolerance).clip(min=0).sum() for gap in gaps]


def test_norms_refuse_tables_of_the_wrong_length():
    with pytest.raises(ValueError, match="do not match"):
        Candidates(LAYERED, [at_level([0, 1])]).norms(np.zeros(3, dtype=np.int64))


@given(graphs())
def test_a_cell_map_sends_each_row_to_its_cell_of_the_overlap(graph):
    domain, marginals = graph
    first, shared = marginals[0], overlap(marginals[0], marginals[-1])
    rows = all_rows(domain)
    assert covers(first, shared)
    assert covers(marginals[-1], shared)
    mapped = domain.cell_map(first, shared)[cells_of(domain, rows, first)]
    assert np.array_equal(mapped, cells_of(domain, rows, shared))


@pytest.mark.parametrize(
    "levels", [[[0, 0, 1], [0, 1, 1]], [[0, 2, 2]], [[0, 1]], [[-1, 0, 0]], [[0, 1, 7]]]
)
def test_levels_that_do_not_nest_are_refused(levels):
    with pytest.raises(ValueError, match="does not nest"):
        Domain([3], [levels])
