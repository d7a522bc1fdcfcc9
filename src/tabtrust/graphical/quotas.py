"""Making a sample agree with the model on one table, to within about a row a cell."""

import numpy as np

from tabtrust.aggregates.counts import locate
from tabtrust.aggregates.domain import Marginal
from tabtrust.arrays import Codes
from tabtrust.graphical.model import GraphicalModel
from tabtrust.graphical.sampling import ranks_within, sample

_MIN_SPARE_ROWS = 20_000
"""The fewest fresh rows drawn, so that a short batch too finds some for its rare cells."""


def meet_quotas(
    model: GraphicalModel, codes: Codes, marginal: Marginal, rng: np.random.Generator
) -> Codes:
    """Replace rows of the cells that have too many by fresh rows of those that have too few.

    The rows come in random order, so within its cell each still follows the model.
    """
    rows, chances = codes.shape[1], model.marginal(marginal)
    # One random offset rounds every cell without bias, and keeps the total.
    quotas = np.diff(np.floor(np.append(0, chances.cumsum()) * rows + rng.random()))
    cells = locate(model.domain, codes, marginal)
    # A cell of n rows lacks about the root of n at most, so a long batch needs few spares.
    spares = sample(model, max(rows // 4, _MIN_SPARE_ROWS), rng)
    spare_cells = locate(model.domain, spares, marginal)
    lacking = quotas - np.bincount(cells, minlength=quotas.size)
    leaving = rng.permutation(np.flatnonzero(ranks_within(cells) >= quotas[cells]))
    joining = rng.permutation(np.flatnonzero(ranks_within(spare_cells) < lacking[spare_cells]))
    swaps, mended = min(leaving.size, joining.size), codes.copy()
    mended[:, leaving[:swaps]] = spares[:, joining[:swaps]]
    # The rows that left were the last of their cells, so the newcomers are all near the end.
    return mended[:, rng.permutation(rows)]
