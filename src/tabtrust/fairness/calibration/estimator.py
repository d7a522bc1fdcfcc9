"""A repair as a scikit-learn classifier."""
# ruff: noqa: N803, N806

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from tabtrust.arrays import Floats
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.auto import MIN_ROWS_FOR_FEATURES
from tabtrust.fairness.calibration.job import calibrate
from tabtrust.io.frames import is_table
from tabtrust.learners.estimator import BinaryClassifier, ColumnKey


class SubgroupCalibrator(BinaryClassifier):
    """Corrects the probabilities of a fitted binary classifier, or ready scores, in every subgroup.

    This is `tabtrust.calibrate` as a classifier. X is an array or a table, and may hold text and
    missing values. A column is given by its name, or by its position from 0.

    On under 40 rows the default method reads no column, and moves the scores only if the rows bear
    that out. Under 8 rows are refused.

    Args:
        estimator: A fitted classifier. It is never refitted, not even in a grid search, so fit
            the calibrator on rows that it has not seen. X may have columns that it does not read.
        scores: In place of an `estimator`, the column of X that holds the probability of the
            second class in sorted order. With neither, every score starts from 1/2.
        groups: The columns whose groups matter. The corrected score does not read them.
        predicates: Further groups by name, each a function from X to true or false for each row.
        features: The columns to read. The default is all but identifiers, groups, protected
            columns and their copies.
        ignore: Columns to leave out.
        codes: Columns that hold categories, even where those are all digits.
        read_groups: Let the corrected score read the `groups`.
        method: "auto", "multiaccuracy", "multicalibration" or "boost".
        alpha: The error that is tolerated. Each method has its own default, and "auto" takes none.
        bin_width: The width of a bin of scores, for "multicalibration".
        gamma: The smallest share of the rows for which a listed group is corrected.
        auditor: "tree" or "ridge", for "boost".
        learner: A regressor that finds the subgroups, for "multicalibration".

    Attributes:
        model_: The fitted `Repair`. Its `reads` are the columns that the score depends on.
        classes_: The two classes. Scores are the probability of the second.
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
        scores: ColumnKey | None = None,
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
        if self.estimator is not None and self.scores is not None:
            raise InputError("Give an estimator or a column of scores, and not both.")
        with self._fitting(X, y) as (table, y):
            theirs = np.asarray(getattr(self.estimator, "classes_", self.classes_))
            if len(theirs) != 2 or not np.isin(self.classes_, theirs).all():
                raise InputError(
                    f"The estimator's classes are {theirs.tolist()}, but y has "
                    f"{self.classes_.tolist()}. Give the labels as it was fitted on them."
                )
            self.classes_ = theirs
            if sample_weight is not None:
                _check_weights(sample_weight, y)
            self.model_ = calibrate(
                table,
                label=y == theirs[1],
                score=self._base_scores(X, table),
                weight=sample_weight,
                groups=self._named(self.groups),
                predicates=self.predicates,
                features=self._features(len(y)),
                ignore=self._named(self.ignore) + self._index_levels(table),
                codes=self._named(self.codes),
                read_groups=self.read_groups,
                method=self.method,
                alpha=self.alpha,
                bin_width=self.bin_width,
                gamma=self.gamma,
                auditor=self.auditor,
                learner=self.learner,
                # Only a report asks which outcome is good, and none is made.
                favourable="label=yes,score=high",
            ).model
        return self

    def __sklearn_clone__(self) -> Self:
        """A clone keeps the fitted `estimator`."""
        settings = self.get_params(deep=False)
        return type(self)(settings.pop("estimator"), **clone(settings, safe=False))

    def _probabilities(self, X: Any) -> Floats:
        table = self._like_fitted(X)
        return self.model_.predict(table, self._base_scores(X, table), allow_drift=True)

    def _enough(self) -> list[str]:
        read = {*self.model_.columns, *getattr(self.estimator, "feature_names_in_", ())}
        unread = set(self._named(self.groups)) - read
        return [name for name in self._columns if name not in unread]

    def _features(self, rows: int) -> list[str] | None:
        if self.features is not None:
            return self._named(self.features)
        # No column would be read, so none should be refused for matching the label.
        return [] if self.method == "auto" and rows < MIN_ROWS_FOR_FEATURES else None

    def _base_scores(self, X: Any, table: Any) -> Any:
        if self.estimator is None:
            return None if self.scores is None else self._named(self.scores)[0]
        check_is_fitted(self.estimator)
        # The table may hold groups that the estimator has never seen.
        own = list(getattr(self.estimator, "feature_names_in_", ()))
        if own and is_table(X) and set(own) <= set(self._columns):
            X = _safe_indexing(table, own, axis=1)
        return self.estimator.predict_proba(X)[:, 1]


def _check_weights(given: Any, y: Any) -> None:
    weights = np.asarray(given, dtype=np.float64)
    if weights.shape != y.shape:
        raise InputError(f"sample_weight needs one number for each of the {len(y):,} rows.")
    if len(np.unique(y[weights != 0])) < 2:
        raise InputError("Both classes need rows whose weight is not zero. Check sample_weight.")
