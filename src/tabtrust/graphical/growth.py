"""A quick estimate of how much each of many tables would enlarge a model's junction tree."""

from itertools import combinations

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.arrays import Floats
from tabtrust.graphical.model import GraphicalModel


def growth(model: GraphicalModel, candidates: Candidates) -> Floats:
    """The cells added by carrying one column along the tree to another, for the costliest pair.

    Triangulating afresh often does better, and wide tables can do worse. The estimate only
    serves to spare hopeless candidates the exact test, which costs a thousand times more.
    """
    domain = model.domain
    firsts = np.cumsum([0, *map(len, domain.sizes)])
    sizes = np.concatenate(domain.sizes).astype(np.float64)
    column_of = np.repeat(np.arange(len(domain)), np.diff(firsts))

    # extra[clique, axis] is what it costs to have the axis in that one clique.
    held = np.ones((len(model.cliques), len(domain)))
    for row, clique in zip(held, model.cliques, strict=True):
        row[[column for column, _ in clique.scope]] = domain.shape(clique.scope)
    extra = held.prod(axis=1, keepdims=True) * (sizes / held[:, column_of] - 1).clip(min=0)
    carried = np.where(extra == 0, 0.0, np.inf)
    edges = [(child, clique.parent) for child, clique in enumerate(model.cliques)][1:]
    for source, target in [*edges[::-1], *((parent, child) for child, parent in edges)]:
        np.minimum(carried[target], carried[source] + extra[target], out=carried[target])

    # The last row and column are for the padding of short candidates, which costs nothing.
    between = np.zeros((sizes.size + 1, sizes.size + 1))
    for axis in range(sizes.size):
        between[axis, :-1] = carried[extra[:, axis] == 0].min(axis=0)
    between = np.minimum(between, between.T)
    columns = candidates.columns[candidates.base_of]
    axes = np.where(columns >= 0, firsts[columns] + candidates.levels, -1).T
    costliest = np.zeros(len(candidates))
    for first, second in combinations(axes, 2):
        np.maximum(costliest, between[first, second], out=costliest)
    return costliest
