"""What the scikit-learn estimators share: checks of X and y, feature names, classes and tags."""
# ruff: noqa: N803, N806

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import ClassifierTags, check_array, check_consistent_length, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from tabtrust.arrays import Floats
from tabtrust.data.dataset import Dataset
from tabtrust.errors import InputError
from tabtrust.io.frames import is_table, to_polars, to_series

ColumnKey = str | int
"""A column's name, or its position from 0."""


class SupervisedEstimator(BaseEstimator):  # type: ignore[misc]
    """Learns from rows X and their classes y, and later takes only rows with the same columns."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        # The estimators that wrap another can take only what that one takes.
        if hasattr(inner := getattr(self, "estimator", None), "__sklearn_tags__"):
            theirs = get_tags(inner).input_tags
            for name in ("allow_nan", "string", "sparse", "positive_only"):
                setattr(tags.input_tags, name, getattr(theirs, name))
        return tags

    @contextmanager
    def _fitting(self, X: Any, y: Any) -> Iterator[tuple[Any, Any]]:
        """Gives X and y, checked. A fit that fails changes nothing."""
        before = dict(vars(self))
        try:
            for name in (each for each in before if each.endswith("_")):
                delattr(self, name)
            with _as_input_error():
                X = self._checked(X)
                validate_data(self, X, y, skip_check_array=True)
                y = self._checked_target(y)
                check_consistent_length(X, y)
            yield X, y
        except BaseException:
            self.__dict__ = before
            raise

    def _like_fitted(self, X: Any) -> Any:
        """X, checked against the columns that `fit` saw."""
        check_is_fitted(self)
        if hasattr(self, "n_features_in_") and getattr(X, "ndim", 2) == 1:
            raise InputError("X has one dimension. Reshape your data to (rows, columns).")
        with _as_input_error():
            return validate_data(self, self._checked(X), reset=False, skip_check_array=True)

    def _checked_target(self, y: Any) -> Any:
        """Sets `classes_`."""
        labels = _class_labels(y)
        self.classes_ = np.unique(labels)
        return labels

    def _checked(self, X: Any) -> Any:
        return X.collect() if isinstance(X, pl.LazyFrame) else X


class TableEstimator(SupervisedEstimator):
    """Runs one of the library's jobs, which read columns by name.

    y has two classes, unless a subclass's tags allow more.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    @contextmanager
    def _fitting(self, X: Any, y: Any) -> Iterator[tuple[Any, Any]]:
        with super()._fitting(X, y) as (table, y):
            self._columns = _column_names(table)
            yield table, y

    def _checked_target(self, y: Any) -> Any:
        labels = super()._checked_target(y)
        tags, count = get_tags(self).classifier_tags, len(self.classes_)
        if count < 2 or (count > 2 and tags and not tags.multi_class):
            raise InputError(
                f"Only binary classification is supported. y has {count} classes, so give rows of "
                "exactly two."
                if count > 2
                else "y has 1 class. Give rows of two or more."
            )
        return labels

    def _like_fitted(self, X: Any) -> Any:
        """Where only one of the two tables had names, the columns match by position."""
        check_is_fitted(self)
        if is_table(X):
            X = self._checked(X)
            if [*_column_names(X)] == self._enough():
                return X
        table = super()._like_fitted(X)
        if _column_names(table) == self._columns:
            return table
        return pl.DataFrame(dict(zip(self._columns, as_frame(table), strict=True)))

    def _enough(self) -> list[str] | None:
        """Fewer columns that do as well, so that nobody need go on collecting the others."""
        return None

    def _checked(self, X: Any) -> Any:
        """A table keeps the type of each column. Text and missing values are let through."""
        if is_table(X):
            return super()._checked(X)
        # numpy would turn the numbers and gaps in a list into text, if it held any text.
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
            X = np.array(X, dtype=object)
        matrix = check_array(X, dtype=None, accept_sparse=True, ensure_all_finite=False)
        return matrix.toarray() if hasattr(matrix, "toarray") else matrix

    def _named(self, columns: Sequence[ColumnKey] | ColumnKey | None) -> list[str]:
        """The names under which a job knows these columns of X."""
        if columns is None:
            return []
        keys = [columns] if isinstance(columns, str | int | np.integer) else list(columns)
        for key in keys:
            if isinstance(key, str):
                if key not in self._columns and not hasattr(self, "feature_names_in_"):
                    raise InputError(
                        'X has no names. Give positions, or use set_output(transform="pandas").'
                    )
            elif not -len(self._columns) <= key < len(self._columns):
                raise InputError(f"X has {len(self._columns)} columns, so it has no column {key}.")
        return [key if isinstance(key, str) else self._columns[key] for key in keys]

    def _index_levels(self, table: Any) -> list[str]:
        """The jobs take a named pandas index for a column, but it is not one of X's features."""
        return [name for name in Dataset.open(table, None).names if name not in self._columns]


class TableClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """Predicts from `_probabilities`: of each of its `classes_`, or of the second of two."""

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of the `classes_`, shaped (rows, classes)."""
        own = self._probabilities(X)
        return np.stack([1 - own, own], axis=1) if own.ndim == 1 else own

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        if np.isnan(probabilities := self.predict_proba(X)).any():
            raise InputError("Some rows have no score, and so no class. Fill or drop them.")
        return self.classes_[probabilities.argmax(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The mixin starts these tags afresh.
        tags.classifier_tags.multi_class = False
        return tags

    def _probabilities(self, X: Any) -> Floats:
        raise NotImplementedError


def as_frame(table: Any) -> pl.DataFrame:
    """A table or a matrix as a polars frame, under the names that a job gives its columns."""
    names = _column_names(table)
    if is_table(table):
        frame = to_polars(table)
        return pl.DataFrame([frame[name] for name in names])
    columns = zip(names, table.T, strict=True)
    return pl.DataFrame({name: to_series(cells, "X") for name, cells in columns})


def _column_names(table: Any) -> tuple[str, ...]:
    if is_table(table):
        return tuple(map(str, getattr(table, "column_names", None) or table.columns))
    return Dataset.open(table[:1], None).names


def amounts_in(y: Any) -> Floats:
    """For the `_checked_target` of an estimator that learns amounts."""
    values: Floats = check_array(
        column_or_1d(np.asarray(y), warn=True), dtype=float, ensure_2d=False, ensure_min_samples=2
    )
    return values


def _class_labels(y: Any) -> Any:
    labels = column_or_1d(np.asarray(y), warn=True)
    if not len(labels):
        raise InputError("X and y have no rows. Give some.")
    is_text = labels.dtype == object and all(isinstance(each, str) for each in labels)
    if labels.dtype == object and not any(isinstance(each, str) for each in labels):
        labels = np.array(labels.tolist())
    # Objects that are neither all text nor all numbers hold a None, a NaN or pandas' NA.
    kind = labels.dtype.kind
    if (kind == "O" and not is_text) or (kind == "f" and not np.isfinite(labels).all()):
        raise InputError(
            "y has missing or infinite values, or text beside numbers. Drop or recode those rows."
        )
    check_classification_targets(labels)
    return labels


@contextmanager
def _as_input_error() -> Iterator[None]:
    """scikit-learn's words are kept, since its users and its checks know them."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
