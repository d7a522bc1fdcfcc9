"""A repair as a scikit-learn classifier."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from tabtrust.arrays import Floats
from tabtrust.data.dataset import Dataset
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.fitting import RepairMethod, Task
from tabtrust.io.frames import is_table, to_series


class SubgroupCalibrator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Corrects the probabilities of a fitted binary `estimator`, or ready scores.

    Ready scores are the column `scores` of X, and are the chance of the second class in sorted
    order. Columns are named, or numbered from 0. The estimator
    is never refitted, not even in a grid search, so fit this on rows that it has not seen. The
    other settings are those of `tabtrust.calibrate`. The fitted `Repair` is `model_`.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        scores: str | int | None = None,
        groups: Sequence[str | int] = (),
        predicates: Mapping[str, Callable[[Any], Any]] | None = None,
        features: Sequence[str | int] | None = None,
        codes: Sequence[str | int] = (),
        read_groups: bool = False,
        method: str = "auto",
        alpha: float | None = None,
        bin_width: float = 0.1,
        gamma: float = 0.01,
        auditor: str = "tree",
        learner: Any = None,
    ):
        self.estimator, self.scores, self.groups, self.predicates = (
            estimator,
            scores,
            groups,
            predicates,
        )
        self.features, self.read_groups, self.method, self.alpha = (
            features,
            read_groups,
            method,
            alpha,
        )
        self.bin_width, self.gamma, self.auditor, self.learner = bin_width, gamma, auditor, learner
        self.codes = codes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "SubgroupCalibrator":  # noqa: N803
        """The second of the two `classes_` is the outcome that scores are the probability of."""
        if self.estimator is not None and self.scores is not None:
            raise InputError("Give an estimator or a column of scores, and not both.")
        y = np.asarray(y).ravel()
        classes = np.asarray(getattr(self.estimator, "classes_", np.unique(y)))
        if len(classes) != 2 or not np.isin(y, classes).all():
            raise InputError(
                f"A repair needs the same two classes throughout, but y has {len(np.unique(y))}."
            )
        method = RepairMethod(
            name=self.method,
            alpha=self.alpha,
            bin_width=self.bin_width,
            gamma=self.gamma,
            auditor=self.auditor,
            learner=self.learner,
            read_groups=self.read_groups,
        )
        records = Dataset.open(_table(X), None)
        task = Task.read(
            records,
            method,
            label=y == classes[1],
            score=self._scores(X, records),
            groups=_names(self.groups, records),
            predicates=self.predicates,
            features=None if self.features is None else _names(self.features, records),
            codes=_names(self.codes, records),
            weight=sample_weight,
        )
        self.model_, self.classes_, self.n_features_in_ = task.fit(), classes, len(records.names)
        self.__dict__.pop("feature_names_in_", None)
        if is_table(X):
            self.feature_names_in_ = np.array(records.names, dtype=object)
        return self

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """A column for each class."""
        check_is_fitted(self, "model_")
        table = _table(X)
        if (
            hasattr(self, "feature_names_in_")
            and not is_table(X)
            and table.shape[1] == self.n_features_in_
        ):
            table = pl.DataFrame(
                [
                    to_series(cells, "X").alias(name)
                    for name, cells in zip(self.feature_names_in_, table.T, strict=True)
                ]
            )
        records = Dataset.open(table, None)
        if records.matrix and len(records.names) != self.n_features_in_:
            raise InputError(
                f"X has {len(records.names)} columns, but the repair was fitted on "
                f"{self.n_features_in_}."
            )
        chances = self.model_.scores(records, self._scores(X, records))
        return np.stack([1 - chances, chances], axis=1)

    def predict(self, X: Any) -> Any:  # noqa: N803
        """The likelier class."""
        chances = self.predict_proba(X)[:, 1]
        if np.isnan(chances).any():
            raise InputError("Some rows have no score, and so no class. Fill or drop them.")
        return self.classes_[(chances > 0.5).astype(int)]

    def __sklearn_clone__(self) -> "SubgroupCalibrator":
        settings = self.get_params(deep=False)
        return type(self)(
            settings.pop("estimator"),
            **{name: clone(each, safe=False) for name, each in settings.items()},
        )

    def _scores(self, table: Any, records: Dataset) -> Any:
        if self.estimator is None:
            return None if self.scores is None else _names([self.scores], records)[0]
        check_is_fitted(self.estimator)
        # The table may hold groups that the estimator has never seen.
        own = list(getattr(self.estimator, "feature_names_in_", ()))
        known = own and is_table(table) and set(own) <= set(records.names)
        return self.estimator.predict_proba(table[own] if known else table)[:, 1]


def _table(given: Any) -> Any:
    if is_table(given):
        return given
    return np.asarray(given.toarray() if hasattr(given, "toarray") else given)


def _names(columns: Sequence[str | int] | str, records: Dataset) -> list[str]:
    given = [columns] if isinstance(columns, str | int) else list(columns)
    if records.matrix and any(isinstance(each, str) for each in given):
        raise InputError(
            'X has no names. Give column numbers, or use set_output(transform="pandas").'
        )
    if outside := [
        each
        for each in given
        if not isinstance(each, str) and not -len(records.names) <= each < len(records.names)
    ]:
        raise InputError(f"X has {len(records.names)} columns, so it has no column {outside[0]}.")
    return [each if isinstance(each, str) else records.names[each] for each in given]
