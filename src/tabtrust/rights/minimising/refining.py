"""Finer schemes for an outcome that depends on interactions, which an additive search misses.

Boosted trees are grown on the bins, and their cuts are added in the order of their gain.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.learners.lightgbm_model import ReferenceModel
from tabtrust.rights.minimising.form_column import in_order
from tabtrust.rights.minimising.retraining import Buckets, Retraining
from tabtrust.rights.minimising.scoring import target_encoding
from tabtrust.rights.minimising.target import on_one_axis

_PRIOR_ROWS = 10
"""Smooths the rates by which categories are put in order. It is a heuristic."""


def refinements(
    trial: Retraining, training: Ints, start: Buckets, costs: Sequence[float]
) -> list[Buckets]:
    """`start`, and then each scheme with one more cut than the last."""
    target, bins = trial.target, [each.rows[training] for each in trial.form_columns]
    outputs = target.outputs(training)
    sizes = [
        np.bincount(own, minlength=each.size)
        for own, each in zip(bins, trial.form_columns, strict=True)
    ]
    ranks: list[Ints] = []
    for each, own, size in zip(trial.form_columns, bins, sizes, strict=True):
        means = target_encoding(own, outputs, each.size, outputs.mean(axis=1), _PRIOR_ROWS)
        rates = on_one_axis(means, size)
        ranks.append(
            np.arange(each.size) if each.is_ordered else rates.argsort(kind="stable").argsort()
        )
    matrix = np.stack([rank[own] for rank, own in zip(ranks, bins, strict=True)], axis=1)
    # A barred column would take the gain of those that can stand in for it.
    matrix[:, np.isinf(costs)] = 0
    gains = defaultdict[tuple[int, int], float](float)
    label = target.values[training] if target.classes else outputs[0]
    model = ReferenceModel.fit(
        matrix.astype(np.float32), [], label, target.classes, multiplicative=target.multiplicative
    )
    for column, threshold, gain in model.splits():
        gains[column, int(threshold)] += gain / costs[column]
    schemes = [start]
    useful = [split for split, gain in gains.items() if gain > 0]
    for column, cut in sorted(useful, key=lambda split: -gains[split]):
        last = schemes[-1]
        finer = in_order(2 * last[column] + (ranks[column] > cut))
        if (
            finer.max() > last[column].max()
            and np.bincount(finer, sizes[column]).min() >= trial.min_cell
        ):
            schemes.append([*last[:column], finer, *last[column + 1 :]])
    return schemes
