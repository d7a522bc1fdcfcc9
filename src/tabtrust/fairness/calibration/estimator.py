"""A repair as a scikit-learn classifier or regressor."""
# ruff: noqa: N803, N806

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import RegressorMixin, clone, is_regressor
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from tabtrust.arrays import Floats
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.auto import MIN_ROWS_FOR_FEATURES
from tabtrust.fairness.calibration.base_score import as_columns
from tabtrust.fairness.calibration.job import calibrate
from tabtrust.io.frames import is_table
from tabtrust.learners.estimator import (
    ColumnKey,
    TableClassifier,
    TableEstimator,
    amounts_in,
    as_frame,
)


class _RepairEstimator(TableEstimator):
    """What the classifier and the regressor share. Each declares these settings itself."""

    estimator: Any
    scores: Any
    groups: Sequence[ColumnKey]
    features: Sequence[ColumnKey] | None
    ignore: Sequence[ColumnKey]
    codes: Sequence[ColumnKey]
    read_groups: bool

    def __sklearn_clone__(self) -> Self:
        """A clone keeps the fitted `estimator`."""
        settings = self.get_params(deep=False)
        return type(self)(settings.pop("estimator"), **clone(settings, safe=False))

    def _calibrate(self, X: Any, table: Any, label: Any, weight: Any, **settings: Any) -> None:
        if self.estimator is not None and self.scores is not None:
            raise InputError("Give an estimator or a column of scores, and not both.")
        if weight is not None:
            _check_weights(weight, label)
        self.model_ = calibrate(
            table,
            label=label,
            score=self._base_scores(X, table),
            weight=weight,
            groups=self._named(self.groups),
            features=self._features(len(label)),
            ignore=[
                *self._named(self.ignore),
                *self._named(self.scores),
                *self._index_levels(table),
            ],
            codes=self._named(self.codes),
            read_groups=self.read_groups,
            # Only a report asks which outcome is good, and none is made.
            favourable="label=yes,score=high",
            **settings,
        ).model

    def _inputs(self, X: Any) -> tuple[Any, Any]:
        """As the fitted `Repair` takes them."""
        table = self._like_fitted(X)
        return table, self._base_scores(X, table)

    def _enough(self) -> list[str]:
        read = {*self.model_.columns, *getattr(self.estimator, "feature_names_in_", ())}
        unread = set(self._named(self.groups)) - read
        return [name for name in self._columns if name not in unread]

    def _features(self, rows: int) -> list[str] | None:
        if self.features is not None:
            return self._named(self.features)
        # No column would be read, so none should be refused for matching the label.
        return (
            []
            if getattr(self, "method", "auto") == "auto" and rows < MIN_ROWS_FOR_FEATURES
            else None
        )

    def _base_scores(self, X: Any, table: Any) -> Any:
        if self.estimator is None:
            names = self._named(self.scores)
            if len(names) < 2:
                return names[0] if names else None
            return _by_class(as_frame(table).select(names).cast(pl.Float64).to_numpy())
        check_is_fitted(self.estimator)
        # The table may hold groups that the estimator has never seen.
        own = list(getattr(self.estimator, "feature_names_in_", ()))
        if own and is_table(X) and set(own) <= set(self._columns):
            X = _safe_indexing(table, own, axis=1)
        return self._estimator_scores(X)

    def _estimator_scores(self, X: Any) -> Any:
        raise NotImplementedError


class SubgroupCalibrator(TableClassifier, _RepairEstimator):
    """Corrects the probabilities of a fitted classifier, or ready scores, in every subgroup.

    This is `tabtrust.calibrate` as a classifier. X is an array or a table, and may hold text and
    missing values. A column is given by its name, or by its position from 0.

    On under 40 rows the default method reads no column, and moves the scores only if the rows bear
    that out. Under 8 rows are refused.

    Args:
        estimator: A fitted classifier. It is never refitted, not even in a grid search, so fit
            the calibrator on rows that it has not seen. X may have columns that it does not read.
        scores: In place of an `estimator`, the column of X that holds the probability of the
            second class in sorted order; or for over two classes, a column for each in that order.
            With neither, all classes start alike.
        groups: The columns whose groups matter. The corrected score does not read them.
        predicates: Further groups by name, each a function from X to true or false for each row.
        features: The columns to read. The default is all but identifiers, groups, protected
            columns and their copies.
        ignore: Columns to leave out.
        codes: Columns that hold categories, even where those are all digits.
        read_groups: Let the corrected score read the `groups`.
        method: "auto", "multiaccuracy", "multicalibration" or "boost". Over two classes need
            "auto".
        alpha: The error that is tolerated. Each method has its own default, and "auto" takes none.
        bin_width: The width of a bin of scores, for "multicalibration".
        gamma: The smallest share of the rows for which a listed group is corrected.
        auditor: "tree" or "ridge", for "boost".
        learner: A regressor that finds the subgroups, for "multicalibration".

    Attributes:
        model_: The fitted `Repair`. Its `reads` are the columns that the score depends on.
        classes_: The classes, in the order of the probabilities.
        n_features_in_: The number of columns of X.
        feature_names_in_: Their names, if X had names.

    Example:
        >>> import tabtrust
        >>> from sklearn.naive_bayes import GaussianNB
        >>> people = tabtrust.adult().head(4000)
        >>> X, y = people["age", "education-num", "relationship", "sex"], people["income"]
        >>> base = GaussianNB().fit(X["age", "education-num"][:1000], y[:1000])
        >>> repaired = tabtrust.SubgroupCalibrator(base, groups=["sex"]).fit(X[1000:], y[1000:])
        >>> repaired.model_.reads
        ('age', 'education-num', 'relationship')
        >>> repaired.predict_proba(X[:3]).shape
        (3, 2)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        scores: ColumnKey | Sequence[ColumnKey] | None = None,
        groups: Sequence[ColumnKey] = (),
        predicates: Mapping[str, Callable[[Any], Any]] | None = None,
        features: Sequence[ColumnKey] | None = None,
        ignore: Sequence[ColumnKey] = (),
        codes: Sequence[ColumnKey] = (),
        read_groups: bool = False,
        method: str = "auto",
        alpha: float | None = None,
        bin_width: float = 0.1,
        gamma: float = 0.01,
        auditor: str = "tree",
        learner: Any = None,
    ):
        self.estimator = estimator
        self.scores = scores
        self.groups = groups
        self.predicates = predicates
        self.features = features
        self.ignore = ignore
        self.codes = codes
        self.read_groups = read_groups
        self.method = method
        self.alpha = alpha
        self.bin_width = bin_width
        self.gamma = gamma
        self.auditor = auditor
        self.learner = learner

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the correction. `sample_weight` holds sampling weights, whose scale is ignored."""
        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise InputError("The estimator predicts an amount. Use SubgroupRegressor.")
        with self._fitting(X, y) as (table, y):
            theirs = np.asarray(getattr(self.estimator, "classes_", self.classes_))
            if not np.isin(self.classes_, theirs).all():
                raise InputError(
                    f"The estimator's classes are {theirs.tolist()}, but y has "
                    f"{self.classes_.tolist()}. Give the labels as it was fitted on them."
                )
            self.classes_, is_binary = theirs, len(theirs) == 2
            label = (y[:, None] == theirs).argmax(axis=1)
            names = "predicates", "method", "alpha", "bin_width", "gamma", "auditor", "learner"
            self._calibrate(
                X,
                table,
                label == 1 if is_binary else label,
                sample_weight,
                label_type="binary" if is_binary else "classes",
                **{name: getattr(self, name) for name in names},
            )
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.method == "auto"
        return tags

    def _probabilities(self, X: Any) -> Floats:
        inputs = self._inputs(X)
        return self.model_.predict(*inputs, allow_drift=True)

    def _estimator_scores(self, X: Any) -> Any:
        return _by_class(self.estimator.predict_proba(X))


class SubgroupRegressor(RegressorMixin, _RepairEstimator):  # type: ignore[misc]
    """Corrects a fitted regressor's amounts, or ready ones, in every subgroup.

    This is `tabtrust.calibrate` as a regressor. X is as for `SubgroupCalibrator`.

    Args:
        estimator: A fitted regressor, which is never refitted. Fit this on rows that it has not
            seen. X may have columns that it does not read.
        scores: In place of an `estimator`, the column of X that holds the predicted amounts. With
            neither, everyone starts from the mean.
        groups: The columns whose groups matter. Only the intervals read them.
        interval: The share of each group that `predict_interval` is to cover, such as 0.9.
        features: The columns to read. The default is all but identifiers, groups, protected
            columns and their copies.
        ignore: Columns to leave out.
        codes: Columns that hold categories, even where those are all digits.
        read_groups: Let the corrected amount read the `groups`.

    Attributes:
        model_: The fitted `Repair`. Its `reads` are the columns that it depends on.
        n_features_in_: The number of columns of X.
        feature_names_in_: Their names, if X had names.

    Example:
        >>> import tabtrust
        >>> from sklearn.linear_model import LinearRegression
        >>> people = tabtrust.adult().head(4000)
        >>> X, y = people["age", "education-num", "workclass", "sex"], people["hours-per-week"]
        >>> base = LinearRegression().fit(X["age", "education-num"][:1000], y[:1000])
        >>> repaired = tabtrust.SubgroupRegressor(base, groups=["sex"], interval=0.9)
        >>> repaired.fit(X[1000:], y[1000:]).predict_interval(X[:3]).shape
        (3, 2)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        scores: ColumnKey | None = None,
        groups: Sequence[ColumnKey] = (),
        interval: float | None = None,
        features: Sequence[ColumnKey] | None = None,
        ignore: Sequence[ColumnKey] = (),
        codes: Sequence[ColumnKey] = (),
        read_groups: bool = False,
    ):
        self.estimator = estimator
        self.scores = scores
        self.groups = groups
        self.interval = interval
        self.features = features
        self.ignore = ignore
        self.codes = codes
        self.read_groups = read_groups

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the correction. `sample_weight` holds sampling weights, whose scale is ignored."""
        with self._fitting(X, y) as (table, y):
            self._calibrate(X, table, y, sample_weight, label_type="amount", interval=self.interval)
        return self

    def predict(self, X: Any) -> Floats:
        """The corrected amount of each row."""
        inputs = self._inputs(X)
        return self.model_.predict(*inputs, allow_drift=True)

    def predict_interval(self, X: Any) -> Floats:
        """The low and the high end for each row, shaped (rows, 2)."""
        inputs = self._inputs(X)
        return self.model_.predict_interval(*inputs, allow_drift=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = None
        return tags

    def _checked_target(self, y: Any) -> Floats:
        return amounts_in(y)

    def _estimator_scores(self, X: Any) -> Any:
        return np.ravel(self.estimator.predict(X))


def _by_class(shares: Floats) -> Any:
    return as_columns(shares[:, 1] if shares.shape[1] == 2 else shares)


def _check_weights(given: Any, y: Any) -> None:
    weights = np.asarray(given, dtype=np.float64)
    if weights.shape != y.shape:
        raise InputError(f"sample_weight needs one number for each of the {len(y):,} rows.")
    if len(np.unique(y[weights != 0])) < 2:
        raise InputError(
            "Two classes or amounts need rows whose weight is not zero. Check sample_weight."
        )
