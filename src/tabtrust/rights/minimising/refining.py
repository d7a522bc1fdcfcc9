"""Finer schemes for an outcome that depends on columns together, which an additive search misses.

Boosted trees are grown on the bins, and their cuts are added in the order of their gain.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tabtrust.arrays import Ints, sums_by
from tabtrust.rights.minimising.form_column import in_order
from tabtrust.rights.minimising.retraining import Buckets, Retraining
from tabtrust.rights.minimising.scoring import boosted


def refinements(
    trial: Retraining, training: Ints, start: Buckets, costs: Sequence[float]
) -> list[Buckets]:
    """`start`, and then each scheme with one more cut than the last."""
    label, bins = trial.label[training], [each.rows[training] for each in trial.form_columns]
    sizes = [
        np.bincount(own, minlength=each.size)
        for own, each in zip(bins, trial.form_columns, strict=True)
    ]
    ranks: list[Ints] = []
    for each, own, rows in zip(trial.form_columns, bins, sizes, strict=True):
        rates = (sums_by(own, label.astype(np.float64), each.size) + 10 * label.mean()) / (
            rows + 10
        )
        ranks.append(
            np.arange(each.size) if each.is_ordered else rates.argsort(kind="stable").argsort()
        )
    matrix = np.stack([rank[own] for rank, own in zip(ranks, bins, strict=True)], axis=1)
    # A barred column would take the gain of those that can stand in for it.
    matrix[:, np.isinf(costs)] = 0
    gains: Counter[tuple[int, int]] = Counter()
    for tree in boosted(matrix.astype(np.float32), [], label * 1, None).dump_model()["tree_info"]:
        for node in _forks(tree["tree_structure"]):
            gains[node["split_feature"], int(node["threshold"])] += (
                node["split_gain"] / costs[node["split_feature"]]
            )
    schemes = [start]
    for (column, cut), _ in (+gains).most_common():
        last = schemes[-1]
        finer = in_order(2 * last[column] + (ranks[column] > cut))
        if (
            finer.max() > last[column].max()
            and np.bincount(finer, sizes[column]).min() >= trial.min_cell
        ):
            schemes.append([*last[:column], finer, *last[column + 1 :]])
    return schemes


def _forks(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if "split_feature" in node:
        yield node
        yield from _forks(node["left_child"])
        yield from _forks(node["right_child"])
