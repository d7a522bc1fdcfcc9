"""The one use of LightGBM: the reference model by which a table's predictive worth is judged.

Every call runs on one thread. With more, LightGBM's OpenMP threads spin while they wait for each
other, which multiplies the time on a busy machine, and they hang a worker that is forked later.
Callers fit several models at once with `kernels.in_threads`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded

_MOST_LABELS = 250
"""LightGBM keeps a column in 255 bins."""


@dataclass(frozen=True, eq=False)
class ReferenceModel:
    """Gradient-boosted trees for so many `classes`, or for an amount if that is 0."""

    booster: Any
    classes: int

    @classmethod
    def fit(
        cls,
        matrix: Any,
        texts: Sequence[int],
        target: Floats | Ints,
        classes: int,
        *,
        weights: Ints | None = None,
        rounds: int = 100,
    ) -> "ReferenceModel":
        """With LightGBM's defaults. The columns in `texts` have no order; `weights` count rows."""
        import lightgbm

        settings: dict[str, Any] = {"verbose": -1, "num_threads": 1, "deterministic": True}
        settings |= {"force_row_wise": True, "objective": "binary" if classes else "regression"}
        if classes > 2:
            # Without a penalty, the leaves of a rare class run away.
            settings |= {"objective": "multiclass", "num_class": classes, "lambda_l2": 1}
        if weights is not None:
            # Its limits count given rows, so one on curvature stands in for the 20 to a leaf.
            share = np.average(target > 0, weights=weights)
            settings |= {"min_data_in_leaf": 0, "min_sum_hessian_in_leaf": 15 * share * (1 - share)}
            settings |= {"min_data_in_bin": 1, "min_data_per_group": 1, "cat_smooth": 0}
        rows = lightgbm.Dataset(matrix, target, weight=weights, categorical_feature=list(texts))
        return cls(lightgbm.train(settings, rows, rounds), classes)

    def predict(self, matrix: Any) -> Floats:
        """An amount for each row, or probabilities shaped (rows, classes)."""
        guess = np.asarray(self.booster.predict(matrix, num_threads=1))
        return np.stack([1 - guess, guess], axis=1) if self.classes == 2 else guess


def as_feature(column: Coded) -> NDArray[np.float32]:
    """Trees only use the order of numbers, and their ids keep that in any precision."""
    if not len(column.numbers):
        return quantile_bins(column, column.counts[0], 1, _MOST_LABELS).astype(np.float32)
    ids = np.arange(column.size, dtype=np.float32)
    ids[column.missing] = np.nan
    return ids
