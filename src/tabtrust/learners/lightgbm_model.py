"""The one use of LightGBM: the reference model by which a table's predictive worth is judged.

Every call runs on one thread. With more, LightGBM's OpenMP threads spin while they wait for each
other, which multiplies the time on a busy machine, and they hang a worker that is forked later.
Callers fit several models at once with `kernels.in_threads`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded

_MAX_CATEGORIES = 250
"""LightGBM keeps a column in 255 bins."""
_MIN_LEAF_ROWS = 15
"""The rows' worth of hessian in a leaf, which stands in for LightGBM's default of 20 rows."""


@dataclass(frozen=True, eq=False)
class ReferenceModel:
    """Gradient-boosted trees for so many `classes`, or for an amount if that is 0."""

    booster: Any
    classes: int
    multiplicative: bool = False

    @classmethod
    def fit(
        cls,
        matrix: Any,
        categorical: Sequence[int],
        target: Floats | Ints,
        classes: int,
        *,
        weights: Ints | None = None,
        rounds: int = 100,
        multiplicative: bool = False,
    ) -> "ReferenceModel":
        """With LightGBM's defaults. The `weights` count rows of classes.

        A `multiplicative` amount is fitted under the Poisson deviance.
        """
        import lightgbm

        settings: dict[str, Any] = {"verbose": -1, "num_threads": 1, "deterministic": True}
        settings |= {"force_row_wise": True, "objective": "binary" if classes else "regression"}
        if classes > 2:
            # Without a penalty, the leaves of a rare class run away.
            settings |= {"objective": "multiclass", "num_class": classes, "lambda_l2": 1}
        if multiplicative:
            settings |= {"objective": "poisson"}
        if weights is not None:
            # Its limits count rows and not their weights, so one on the hessian replaces them.
            share = np.average(target > 0, weights=weights)
            hessian = _MIN_LEAF_ROWS * share * (1 - share)
            settings |= {"min_data_in_leaf": 0, "min_sum_hessian_in_leaf": hessian}
            settings |= {"min_data_in_bin": 1, "min_data_per_group": 1, "cat_smooth": 0}
        rows = lightgbm.Dataset(
            matrix, target, weight=weights, categorical_feature=list(categorical)
        )
        return cls(lightgbm.train(settings, rows, rounds), classes, multiplicative)

    def predict(self, matrix: Any) -> Floats:
        """An amount for each row, or probabilities shaped (rows, classes)."""
        predicted = np.asarray(self.booster.predict(matrix, num_threads=1))
        return np.stack([1 - predicted, predicted], axis=1) if self.classes == 2 else predicted

    def staged(self, matrix: Any, rounds: Sequence[int]) -> list[Floats]:
        """What `predict` gives after each of these rising numbers of rounds. The last is all."""
        if len(rounds) == 1:
            return [self.predict(matrix)]
        ends = [min(each, self.booster.current_iteration()) for each in rounds]
        # Each tree is passed once. A model that ran out of splits has fewer than were asked for.
        raw, stages = np.zeros(()), []
        for start, end in zip([0, *ends], ends, strict=False):
            if end > start:
                raw = raw + self.booster.predict(matrix, start, end - start, True, num_threads=1)
            stages.append(self._from_raw(raw))
        return stages

    def _from_raw(self, raw: Floats) -> Floats:
        if not self.classes:
            return np.exp(raw) if self.multiplicative else raw
        logits = np.stack([0 * raw, raw], axis=1) if self.classes == 2 else raw
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
        return probabilities

    def splits(self) -> Iterator[tuple[int, float, float]]:
        """The feature, threshold and gain of every split, in a model with no categories."""
        nodes = [tree["tree_structure"] for tree in self.booster.dump_model()["tree_info"]][::-1]
        while nodes:
            if "split_feature" in (node := nodes.pop()):
                yield node["split_feature"], node["threshold"], node["split_gain"]
                nodes += node["right_child"], node["left_child"]


def as_feature(column: Coded) -> NDArray[np.float32]:
    """Trees only use the order of numbers, and their ids keep that in any precision."""
    if not len(column.numbers):
        return quantile_bins(column, column.counts[0], 1, _MAX_CATEGORIES).astype(np.float32)
    ids = np.arange(column.size, dtype=np.float32)
    ids[column.missing] = np.nan
    return ids
