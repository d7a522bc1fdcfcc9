from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_engine import GRAPHS, exact, flat, graphs, random_factors

from tabtrust.aggregates.domain import Domain, at_level, covers
from tabtrust.graphical.junction import Triangulation
from tabtrust.graphical.model import Factor, GraphicalModel, ImpossibleError


@pytest.mark.parametrize("zeros", [0, 0.3])
@pytest.mark.parametrize("shape", GRAPHS)
def test_marginals_equal_brute_force(shape, zeros, rng):
    domain, scopes = GRAPHS[shape]
    factors = random_factors(domain, scopes, rng, zeros)
    model = GraphicalModel(domain, factors)
    columns = range(len(domain))
    coarsest = tuple((at, len(domain.sizes[at]) - 1) for at in columns)
    small = [at_level(each) for way in (1, 2) for each in combinations(columns, way)]
    for marginal in [(), *scopes, *small, at_level(columns), coarsest]:
        assert model.marginal(marginal) == pytest.approx(exact(domain, factors, marginal))


@given(graphs(), st.sampled_from([0, 0.3]))
def test_marginals_equal_brute_force_on_random_graphs(graph, zeros):
    domain, (asked, *scopes) = graph
    factors = random_factors(domain, scopes, np.random.default_rng(0), zeros)
    model = GraphicalModel(domain, factors)
    for marginal in [asked, *scopes]:
        assert model.marginal(marginal) == pytest.approx(exact(domain, factors, marginal))


@given(graphs())
def test_the_tree_covers_every_marginal_and_each_parent_covers_the_separator(graph):
    domain, scopes = graph
    cliques = Triangulation(domain, scopes).cliques()
    for scope in [*scopes, *(at_level([at]) for at in range(len(domain)))]:
        assert any(covers(clique.scope, scope) for clique in cliques)
    for index, clique in enumerate(cliques[1:], start=1):
        assert clique.parent < index
        assert covers(clique.scope, clique.separator)
        assert covers(cliques[clique.parent].scope, clique.separator)


@given(graphs())
def test_the_predicted_size_is_that_of_the_tree_really_built(graph):
    domain, (extra, *scopes) = graph
    before = Triangulation(domain, scopes)
    model = GraphicalModel(
        domain, random_factors(domain, [*scopes, extra], np.random.default_rng(0))
    )
    built = sum(table.size for table in model.tables[1:])
    assert before.cells(extra) == built
    assert before.fits(extra, built)
    assert before.fits(extra, built - 1) == before.covers(extra)


def test_a_chain_needs_no_clique_beyond_its_pairs():
    cliques = Triangulation(*GRAPHS["chain"]).cliques()
    assert max(len(clique.scope) for clique in cliques) == 2


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_long_product_neither_underflows_nor_overflows(scale):
    domain, scopes = flat([2] * 60, *pairwise(range(60)))
    factors = [Factor(scope, scale * np.array([3.0, 1, 1, 3])) for scope in scopes]
    assert GraphicalModel(domain, factors).marginal(scopes[30]) * 8 == pytest.approx([3, 1, 1, 3])


def test_factors_that_exclude_each_other_are_refused():
    factors = [Factor(at_level([0]), weights) for weights in np.eye(2)]
    with pytest.raises(ImpossibleError):
        GraphicalModel(Domain([2, 2]), factors)
