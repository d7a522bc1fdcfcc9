"""Minimisation as a scikit-learn transformer."""
# ruff: noqa: N803

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import column_or_1d

from tabtrust.data.dataset import Dataset
from tabtrust.data.features import FeatureChoice
from tabtrust.data.label_types import LabelType
from tabtrust.learners.estimator import ColumnKey, TableEstimator, amounts_in
from tabtrust.rights.minimising.job import minimize
from tabtrust.rights.minimising.target import FEWEST_PEOPLE

# Only a trial run is so short. scikit-learn's checks fit up to 56 rows with a rare class. A longer
# table with a rare class is real data, which is refused.
_SHORT_TABLE_ROWS = 100


class Minimizer(TransformerMixin, OneToOneFeatureMixin, TableEstimator):  # type: ignore[misc]
    """Drops and coarsens columns as far as a model of y allows, and numbers their buckets.

    This is `tabtrust.minimize` as a transformer. X is an array or a table, and may hold text and
    missing values. A column is given by its name, or by its position from 0.
    y holds two or more classes, or amounts.

    No loss can be measured with under 20 rows of a class. If X has under 100 rows too, `fit` warns
    and gives each column one bucket, so that no value gets out. A longer table is refused, and so
    is a short one with `sensitive` columns or a `hierarchy`.

    Args:
        max_loss: How much of the `metric` a retrained model may lose on held-out rows.
        metric: For classes "auc", the default, "accuracy" or "log_loss". For amounts "r2", or
            "d2", which is the default for skewed ones.
        label_type: "binary", "classes" or "amount", if the values of y leave that unclear.
        features: The columns that may be kept. The default is all but identifiers, protected
            columns and their copies.
        ignore: Columns to leave out.
        codes: Columns that hold categories, even where those are all digits.
        sensitive: Columns that are kept only if the limit cannot be met without them.
        costs: For some columns, how many times as much a cut in them must gain.
        hierarchy: For some columns, named groups of values that are never told apart.

    Attributes:
        result_: What `minimize` returned, with each bucket's name and the report. It is None if
            the table was too short.
        classes_: The classes of y, unless it holds amounts.
        n_features_in_: The number of columns of X.
        feature_names_in_: Their names, if X had names.

    Example:
        >>> import tabtrust
        >>> people = tabtrust.adult().head(3000)
        >>> X, y = people["fnlwgt", "education-num", "relationship", "sex"], people["income"]
        >>> minimizer = tabtrust.Minimizer(max_loss=0.02).fit(X, y)
        >>> minimizer.get_feature_names_out().tolist()
        ['education-num', 'relationship']
        >>> minimizer.transform(X).shape
        (3000, 2)
    """

    def __init__(
        self,
        max_loss: float = 0.01,
        *,
        metric: str | None = None,
        label_type: str | None = None,
        features: Sequence[ColumnKey] | None = None,
        ignore: Sequence[ColumnKey] = (),
        codes: Sequence[ColumnKey] = (),
        sensitive: Sequence[ColumnKey] = (),
        costs: Mapping[ColumnKey, float] | None = None,
        hierarchy: Mapping[ColumnKey, Mapping[str, Sequence[Any]]] | None = None,
    ):
        self.max_loss = max_loss
        self.metric = metric
        self.label_type = label_type
        self.features = features
        self.ignore = ignore
        self.codes = codes
        self.sensitive = sensitive
        self.costs = costs
        self.hierarchy = hierarchy

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the columns and their buckets."""
        with self._fitting(X, y) as (table, y):
            label_type, sensitive = LabelType.AMOUNT, self._named(self.sensitive)
            if hasattr(self, "classes_"):
                y = np.searchsorted(self.classes_, y)
                label_type = LabelType.BINARY if len(self.classes_) == 2 else LabelType.CLASSES
            features = None if self.features is None else self._named(self.features)
            ignore = self._named(self.ignore) + self._index_levels(table)
            codes = self._named(self.codes)
            short = len(y) < _SHORT_TABLE_ROWS and (
                label_type == LabelType.AMOUNT or np.bincount(y).min() < FEWEST_PEOPLE
            )
            if short and not sensitive and not self.hierarchy:
                self.result_, kept = None, _allowed(table, features, ignore, codes)
                warnings.warn(
                    f"Every column has one bucket, since choosing more takes {FEWEST_PEOPLE} rows "
                    f"of each class, or {_SHORT_TABLE_ROWS} of amounts. Fit on more rows.",
                    stacklevel=2,
                )
            else:
                self.result_ = minimize(
                    table,
                    label=y,
                    label_type=label_type.value,
                    max_loss=self.max_loss,
                    metric=self.metric,
                    features=features,
                    ignore=ignore,
                    codes=codes,
                    sensitive=sensitive,
                    costs=self._by_name(self.costs),
                    hierarchy=self._by_name(self.hierarchy),
                )
                kept = self.result_.model.columns
                if not self.result_.passes:
                    warnings.warn(
                        "No buckets keep within max_loss, so the closest are used. Print result_ "
                        "to see the loss.",
                        stacklevel=2,
                    )
            self._kept = [self._columns.index(name) for name in kept]
        return self

    def transform(self, X: Any) -> Any:
        """Each kept column's bucket from 0, or -1 for a value that fits none."""
        table = self._like_fitted(X)
        if self.result_ is None:
            return np.zeros((len(table), len(self._kept)), np.int64)
        scheme = self.result_.model
        return scheme.buckets(Dataset.open(table, None).holding(scheme.columns))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The kept columns. Those of an array are x0, x1 and so on, or the `input_features`."""
        return super().get_feature_names_out(input_features)[self._kept]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        tags.classifier_tags.multi_class = self.label_type != LabelType.BINARY
        return tags

    def _checked_target(self, y: Any) -> Any:
        """Numbers are amounts where `minimize` would take them so."""
        values = column_or_1d(np.asarray(y), warn=True)
        if values.dtype.kind in "iuf" and len(values) and np.isfinite(values).all():
            records = Dataset.open(None, None)
            roles = records.assign(label=values)
            if LabelType.of(records.read(), roles, declared=self.label_type) == LabelType.AMOUNT:
                return values
        is_amount = self.label_type == LabelType.AMOUNT
        return amounts_in(values) if is_amount else super()._checked_target(values)

    def _enough(self) -> list[str]:
        return [self._columns[at] for at in sorted(self._kept)]

    def _by_name(self, settings: Any) -> Any:
        if not isinstance(settings, Mapping):
            return settings
        return dict(zip(self._named([*settings]), settings.values(), strict=True))


def _allowed(
    table: Any, features: Sequence[str] | None, ignore: Sequence[str], codes: Sequence[str]
) -> list[str]:
    """The columns that `minimize` would start from."""
    dataset = Dataset.open(table, None)
    choice = FeatureChoice.by_name(dataset, features, ignore, codes=codes)
    choice = choice.by_values(dataset.read())
    choice.require_some()
    return [*choice.names]
