"""Slow and obvious versions of the engine, and the graphs to compare them on."""

from itertools import combinations, pairwise

import numpy as np
from hypothesis import strategies as st

from tabtrust.aggregates.domain import Domain, at_level
from tabtrust.graphical.model import Factor

LAYERED = Domain(
    [6, 5, 4, 1, 3],
    [
        [[2, 0, 1, 0, 2, 3], [1, 0, 0, 0, 1, 1]],
        [[0, 0, 1, 1, 2], [0, 0, 0, 0, 0]],
        [[1, 0, 0, 1]],
        [[0]],
        [],
    ],
)


def flat(sizes, *scopes):
    return Domain(sizes), [at_level(scope) for scope in scopes]


GRAPHS = {
    "no factors": flat([2, 3]),
    "one column": flat([4], [0]),
    "chain": flat([2, 3, 4, 2, 3], *pairwise(range(5))),
    "star": flat([3, 2, 2, 4, 2], *((0, leaf) for leaf in range(1, 5))),
    "triangle": flat([2, 3, 4], (0, 1), (1, 2), (0, 2)),
    "long cycle": flat([2, 3, 2, 3, 2, 3], *pairwise(range(6)), (0, 5)),
    "grid": flat(
        [2] * 9,
        *((at, at + 1) for at in range(9) if at % 3 < 2),
        *((at, at + 3) for at in range(6)),
    ),
    "complete": flat([2, 3, 2, 3, 2], *combinations(range(5), 2)),
    "disconnected": flat([2, 3, 4, 2], (0, 2), (1, 3)),
    "isolated column": flat([3, 4, 2], (0, 2)),
    "size-1 columns": flat([1, 3, 1, 2], (0, 1), (1, 2), (2, 3), (0, 3)),
    "duplicate factors": flat([2, 3, 2], (0, 1), (0, 1), (1, 2), (1, 2)),
    "nested factors": flat([2, 3, 2, 3], (0, 1, 2), (0, 1), (1,), (2, 3), (1, 2)),
    "mixed levels": (
        LAYERED,
        [
            ((0, 0), (1, 1)),
            ((0, 1), (1, 0)),
            ((0, 2), (2, 0), (3, 1)),
            ((1, 1), (2, 1), (4, 0)),
            ((1, 2), (4, 0)),
        ],
    ),
    "coarse only": (LAYERED, [((0, 2), (1, 1)), ((1, 1), (2, 1)), ((0, 1), (2, 1))]),
}


def all_rows(domain):
    """Every possible row, shaped (columns, rows)."""
    return np.indices([sizes[0] for sizes in domain.sizes]).reshape(len(domain), -1)


def cells_of(domain, codes, marginal):
    if not marginal:
        return np.zeros(codes.shape[1], dtype=int)
    groups = [domain.groups[column][level][codes[column]] for column, level in marginal]
    return np.ravel_multi_index(groups, domain.shape(marginal))


def tabulate(domain, codes, marginal, weights=None):
    return np.bincount(cells_of(domain, codes, marginal), weights, domain.cells(marginal))


def joint(domain, factors):
    """The probability of each of `all_rows`."""
    rows = all_rows(domain)
    weights = np.ones(rows.shape[1])
    for factor in factors:
        weights *= factor.weights[cells_of(domain, rows, factor.marginal)]
    return weights / weights.sum()


def exact(domain, factors, marginal):
    return tabulate(domain, all_rows(domain), marginal, joint(domain, factors))


def random_factors(domain, scopes, rng, zeros=0.0):
    """The row of all zeros stays possible, so that the product can be normalised."""
    factors = []
    for scope in scopes:
        weights = rng.lognormal(size=domain.cells(scope))
        weights[rng.random(weights.size) < zeros] = 0
        weights[cells_of(domain, all_rows(domain)[:, :1], scope)] = 1
        factors.append(Factor(scope, weights))
    return factors


def random_codes(domain, rows, rng):
    return np.array([rng.integers(sizes[0], size=rows) for sizes in domain.sizes], dtype=np.uint16)


@st.composite
def domains(draw):
    cells, coarser = draw(st.lists(st.integers(1, 5), min_size=1, max_size=5)), []
    for size in cells:
        groups, levels = np.arange(size), []
        for _ in range(draw(st.integers(0, 2))):
            merged = np.array([draw(st.integers(0, size - 1)) for _ in range(size)])[groups]
            groups = np.unique(merged, return_inverse=True)[1]
            levels.append(groups)
        coarser.append(levels)
    return Domain(cells, coarser)


@st.composite
def marginals_of(draw, domain):
    columns = draw(st.sets(st.integers(0, len(domain) - 1), min_size=1, max_size=3))
    return tuple((at, draw(st.integers(0, len(domain.sizes[at]) - 1))) for at in sorted(columns))


@st.composite
def graphs(draw):
    """A domain and at least one marginal of it."""
    domain = draw(domains())
    return domain, draw(st.lists(marginals_of(domain), min_size=1, max_size=7))
