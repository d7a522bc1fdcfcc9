"""Which coefficients would describe a few people."""

import numpy as np

from tabtrust.arrays import Flags
from tabtrust.data.people import head_count
from tabtrust.evaluation.analyses.model import CompleteCases, PosedModel
from tabtrust.statistics.regression.plain import UNDETERMINED, null_space


def hidden_terms(model: PosedModel, sample: CompleteCases, kept: Flags, min_cell: int) -> Flags:
    """Those of a small cell, and those of the `kept` ones that only a small cell determines.

    The second kind is met where the small cell is the one that others are compared with.
    """
    terms, is_few = sample.cases.terms, np.zeros(len(sample.persons), dtype=bool)
    if min_cell <= 1:
        return np.zeros(len(kept), dtype=bool)
    for term in model.design.formula.terms:
        if levels := [sample.levels[each.label] for each in term if each.label in sample.levels]:
            sizes = [own.max(initial=0) + 2 for own in levels]
            keys = np.ravel_multi_index([own + 1 for own in levels], sizes)
            held, cells = np.unique(keys, return_inverse=True)
            is_few |= head_count(cells, len(held), sample.persons)[cells] < min_cell
    hidden: Flags = np.array([sample.people(each != 0) < min_cell for each in terms.T])
    if is_few.any():
        lost = null_space(model.design.family, terms[~is_few][:, kept])[0]
        hidden[kept] |= lost > UNDETERMINED
    return hidden
