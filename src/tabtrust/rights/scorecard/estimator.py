"""A scorecard as a scikit-learn classifier."""
# ruff: noqa: N803

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import polars as pl
from sklearn.utils.validation import check_is_fitted

from tabtrust.arrays import Floats, log_odds
from tabtrust.io.frames import to_series
from tabtrust.learners.estimator import ColumnKey, TableClassifier, as_frame
from tabtrust.parsing.rows import spell
from tabtrust.rights.identity import ids_or_positions
from tabtrust.rights.scorecard.model import Scorecard
from tabtrust.rights.scorecard.training import train


class ScorecardClassifier(TableClassifier):
    """An additive model of two classes, from which any person can be removed exactly.

    This is `tabtrust.train` as a classifier. X is an array or a table, and may hold text and
    missing values. A column is given by its name, or by its position from 0. It keeps its rows,
    so guard it and its pickles like the table, and deploy `model_.card`.

    A range or a text gets points only if 11 people have it. On a table that is too short for that,
    every row gets the same probability.

    Args:
        features: The columns to read. The default is all but identifiers, protected columns and
            their copies.
        ignore: Columns to leave out.
        codes: Columns that hold categories, even where those are all digits.
        coarse: Use a few wide ranges, which give plainer reasons.
        min_share: Pool the texts that a smaller share of the people have.

    Attributes:
        model_: The `Scorecard`, which can be saved, and which `tabtrust.explain` and
            `tabtrust.forget` take. Its `columns` are those that it reads.
        result_: What `train` returned, with the points and the columns that were left out.
        classes_: The two classes. The points are for the second.
        n_features_in_: The number of columns of X.
        feature_names_in_: Their names, if X had names.

    Example:
        >>> import tabtrust
        >>> people = tabtrust.adult().head(2000)
        >>> X, y = people["age", "education", "sex"], people["income"]
        >>> card = tabtrust.ScorecardClassifier().fit(X, y)
        >>> card.model_.columns
        ['age', 'education']
        >>> fresh = tabtrust.ScorecardClassifier().fit(X[2:], y[2:])
        >>> card.forget([0, 1]).model_.fingerprint == fresh.model_.fingerprint
        True
    """

    def __init__(
        self,
        *,
        features: Sequence[ColumnKey] | None = None,
        ignore: Sequence[ColumnKey] = (),
        codes: Sequence[ColumnKey] = (),
        coarse: bool = False,
        min_share: float = 0.0,
    ):
        self.features = features
        self.ignore = ignore
        self.codes = codes
        self.coarse = coarse
        self.min_share = min_share

    @property
    def model_(self) -> Scorecard:
        """The fitted scorecard."""
        return self.result_.model

    def fit(self, X: Any, y: Any, ids: Any = None) -> Self:
        """`ids` says whose each row is. The default is its position from 0, never its index."""
        label = _name_of(y, "y")
        with self._fitting(X, y) as (table, y):
            frame = as_frame(table)
            people = to_series(ids_or_positions(ids, len(y)), "ids").alias(_name_of(ids, "id"))
            # X may hold the ids itself, and that column is then no feature.
            if people.name not in frame.columns or not _same(frame[people.name], people):
                people = _named_apart(people, frame)
                frame = frame.with_columns(people)
            outcome = _named_apart(pl.Series(label, y == self.classes_[1]), frame)
            self.result_ = train(
                frame.with_columns(outcome),
                label=outcome.name,
                id=people.name,
                features=None if self.features is None else self._named(self.features),
                ignore=self._named(self.ignore),
                codes=self._named(self.codes),
                coarse=self.coarse,
                min_share=self.min_share,
            )
            # `train` got true and false, as it would take a class such as "None" for a blank.
            meaning = f"{label} is {spell(self.classes_[1])}"
            self.model_.recipe = replace(self.model_.recipe, outcome=meaning)
        return self

    def forget(self, ids: Any, *, skip_unknown: bool = False) -> Self:
        """Remove one person or several, with all their rows.

        The result is the model that fitting on the same columns without them gives. The others
        keep their ids, even where those are positions. If any id is unknown, nobody is removed,
        unless `skip_unknown`.
        """
        check_is_fitted(self)
        self.model_.forget(ids, skip_unknown=skip_unknown)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each row's log odds of the second class."""
        return log_odds(self._probabilities(X))

    def _probabilities(self, X: Any) -> Floats:
        table = self._like_fitted(X)
        return self.model_.predict(table, allow_drift=True)


def _name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else default


def _same(first: pl.Series, second: pl.Series) -> bool:
    return first.cast(pl.String).equals(second.cast(pl.String))


def _named_apart(column: pl.Series, frame: pl.DataFrame) -> pl.Series:
    while column.name in frame.columns:
        column = column.alias(f"{column.name}_")
    return column
