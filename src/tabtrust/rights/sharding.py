"""Forgetting for any scikit-learn classifier: the sharded ensemble of Bourtoule et al. (2021)."""
# ruff: noqa: N803, N806

import hashlib
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from tabtrust.arrays import Floats, Ints
from tabtrust.errors import InputError, require_whole
from tabtrust.learners.estimator import SupervisedEstimator
from tabtrust.rights.detaching import detached, with_categories_of
from tabtrust.rights.identity import canonical_id, distinct_ids, ids_or_positions, refuse_unknown

# A bound against typing errors: every shard holds a model and a copy of its rows.
_MOST_SHARDS = 10_000


class Shard(NamedTuple):
    """Some people's rows, with the class and the id of each."""

    X: Any
    y: Any
    ids: Any


class ShardedClassifier(ClassifierMixin, SupervisedEstimator):  # type: ignore[misc]
    """Averages a copy of `estimator` on each shard of the people, and refits only theirs to forget.

    A person's shard follows from their id alone, and every unset `random_state` is fixed, so the
    result is the ensemble that fitting without them gives. It keeps its rows: guard it like them.
    Each shard knows only the categories that its own rows have, and one whose rows are all of one
    class predicts that class.

    Args:
        estimator: Any classifier with `predict_proba`. X may be whatever that takes. Put all
            preprocessing inside it, or that will remember the forgotten.
        shards: How many copies to fit. With more, forgetting is quicker, and each has fewer rows.

    Attributes:
        models_: Each shard's fitted copy, or None if it has no rows.
        rows_: Each shard's X, y and ids.
        classes_: The classes that the remaining rows have.
        n_features_in_: The number of columns of X.
        feature_names_in_: Their names, if X had names.

    Example:
        >>> import tabtrust
        >>> from sklearn.naive_bayes import GaussianNB
        >>> people = tabtrust.adult().head(1000).with_row_index("id")
        >>> X, y, ids = people["age", "education-num"], people["income"], people["id"]
        >>> model = tabtrust.ShardedClassifier(GaussianNB(), shards=5).fit(X, y, ids)
        >>> fresh = tabtrust.ShardedClassifier(GaussianNB(), shards=5).fit(X[2:], y[2:], ids[2:])
        >>> bool((model.forget([0, 1]).predict_proba(X) == fresh.predict_proba(X)).all())
        True
    """

    def __init__(self, estimator: Any, shards: int = 10):
        self.estimator = estimator
        self.shards = shards

    def fit(self, X: Any, y: Any, ids: Any = None) -> Self:
        """`ids` says whose each row is. The default is its position from 0, never its index."""
        require_whole("shards", self.shards, 1, _MOST_SHARDS)
        with self._fitting(X, y) as (X, y):
            names = np.array([canonical_id(each) for each in ids_or_positions(ids, len(y))])
            homes = np.array([_shard_of(each, self.shards) for each in names])
            self.rows_ = [
                _take((X, y, names), np.flatnonzero(homes == at)) for at in range(self.shards)
            ]
            self.models_ = [self._fitted(rows) for rows in self.rows_]
        return self

    def forget(self, ids: Any) -> Self:
        """Remove one person or several, with all their rows. If any is unknown, nobody is removed.

        The others keep their ids, even where those are positions.
        """
        check_is_fitted(self)
        homes = {each: _shard_of(each, len(self.rows_)) for each in distinct_ids(ids)}
        refuse_unknown([each for each, at in homes.items() if each not in self.rows_[at].ids])
        shards, models = [*self.rows_], [*self.models_]
        for at in {*homes.values()}:
            shards[at] = _take(shards[at], np.flatnonzero(~np.isin(shards[at].ids, [*homes])))
            models[at] = self._fitted(shards[at])
        # Nothing has changed until every fit has succeeded.
        self.rows_, self.models_ = shards, models
        self.classes_ = np.unique(np.concatenate([each.y for each in shards]))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of the `classes_`, as the mean over the shards that have rows."""
        check_is_fitted(self)
        pairs = zip(self.models_, self.rows_, strict=True)
        models = [(model, rows.X) for model, rows in pairs if model is not None]
        if not models:
            raise InputError("Everyone has been forgotten. Fit it again on other rows.")
        X = self._like_fitted(X)
        total = np.zeros((np.shape(X)[0], len(self.classes_)))
        for model, rows in models:
            own = model.predict_proba(with_categories_of(rows, X))
            total[:, np.searchsorted(self.classes_, model.classes_)] += own
        return total / len(models)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __getstate__(self) -> dict[str, Any]:
        """An `estimator` that came fitted would remember everyone."""
        return {**super().__getstate__(), "estimator": clone(self.estimator, safe=False)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            theirs = get_tags(self.estimator).classifier_tags or tags.classifier_tags
            tags.classifier_tags.multi_class = theirs.multi_class
            tags.classifier_tags.poor_score = theirs.poor_score
        return tags

    def _checked(self, X: Any) -> Any:
        """Only so that rows can be taken from it. The `estimator` judges the values."""
        return indexable(super()._checked(X))[0]

    def _fitted(self, rows: Shard) -> Any:
        if len(np.unique(rows.y)) < 2:
            return DummyClassifier().fit(rows.X, rows.y) if len(rows.y) else None
        model = clone(self.estimator)
        unset = {
            name: 0
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        }
        return model.set_params(**unset).fit(rows.X, rows.y)


def _shard_of(person: str, shards: int) -> int:
    return int.from_bytes(hashlib.sha256(person.encode()).digest()[:8]) % shards


def _take(arrays: tuple[Any, ...], rows: Ints) -> Shard:
    return Shard(*(detached(_safe_indexing(each, rows)) for each in arrays))
