"""Minimisation as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tabtrust.arrays import Ints
from tabtrust.data.dataset import Dataset
from tabtrust.errors import InputError
from tabtrust.rights.minimising.job import minimize


class Minimizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gives the number of each kept column's bucket. The settings are those of `tabtrust.minimize`.

    `result_` has the form, with the buckets' names in order, and the report.
    """

    def __init__(
        self,
        max_loss: float = 0.01,
        *,
        metric: str = "auc",
        features: Sequence[str] | None = None,
        codes: Sequence[str] = (),
        sensitive: Sequence[str] = (),
        costs: Mapping[str, float] | None = None,
        hierarchy: Mapping[str, Mapping[str, Sequence[Any]]] | None = None,
    ):
        self.max_loss, self.metric, self.sensitive = max_loss, metric, sensitive
        self.costs, self.hierarchy = costs, hierarchy
        self.features, self.codes = features, codes

    def fit(self, X: Any, y: Any) -> "Minimizer":  # noqa: N803
        """`y` has two classes."""
        if len(classes := np.unique(y)) != 2:
            raise InputError(f"Minimising needs two classes, but y has {len(classes)}.")
        self.result_ = minimize(X, label=np.asarray(y) == classes[1], **self.get_params())
        return self

    def transform(self, X: Any) -> Ints:  # noqa: N803
        """Shaped (rows, kept columns)."""
        check_is_fitted(self, "result_")
        scheme = self.result_.model
        return scheme.buckets(Dataset.open(X, None).holding(scheme.columns))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The kept columns."""
        return np.array(self.result_.model.columns, dtype=object)
