"""Forgetting for any scikit-learn classifier: the sharded ensemble of Bourtoule et al. (2021)."""

import hashlib
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from tabtrust.arrays import Floats, Ints
from tabtrust.errors import InputError, require_whole
from tabtrust.rights.detaching import detached, with_categories_of
from tabtrust.rights.identity import canonical_id, distinct_ids, refuse_unknown


class ShardedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Averages a copy of `estimator` on each shard of the people, and refits only theirs to forget.

    A person's shard follows from their id alone, and every unset `random_state` is fixed, so the
    result is the ensemble that fitting without them gives. It keeps its rows: guard it like them.
    Put any preprocessing inside the estimator, or that will remember. Each shard knows only the
    categories that its own rows have.
    """

    def __init__(self, estimator: Any, shards: int = 10):
        self.estimator, self.shards = estimator, shards

    def fit(self, X: Any, y: Any, ids: Any) -> "ShardedClassifier":  # noqa: N803
        """`ids` says whose each row is."""
        require_whole("shards", self.shards, 1, 10_000)
        names, y = np.array([canonical_id(each) for each in ids]), np.asarray(y)
        if not len(names) == len(y) == np.shape(X)[0]:
            raise InputError("X, y and ids differ in length. Give one of each for every row.")
        homes = np.array([self._shard_of(each) for each in names])
        self.rows_ = [
            _some((X, y, names), np.flatnonzero(homes == at)) for at in range(self.shards)
        ]
        self._refit(dict(enumerate(self.rows_)), [None] * self.shards)
        return self

    def forget(self, ids: Any) -> "ShardedClassifier":
        """Remove one person or several. If any is unknown, nobody is removed."""
        check_is_fitted(self, "models_")
        wanted = distinct_ids(ids)
        refuse_unknown([each for each in wanted if each not in self.rows_[self._shard_of(each)][2]])
        homes = {self._shard_of(each) for each in wanted}
        self._refit(
            {
                at: _some(self.rows_[at], np.flatnonzero(~np.isin(self.rows_[at][2], wanted)))
                for at in homes
            },
            self.models_,
        )
        return self

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """The mean over the shards that have rows."""
        check_is_fitted(self, "models_")
        pairs = zip(self.models_, self.rows_, strict=True)
        models = [(model, rows[0]) for model, rows in pairs if model is not None]
        if not models:
            raise InputError("Everyone has been forgotten. Fit it again on other rows.")
        chances = np.zeros((np.shape(X)[0], len(self.classes_)))
        for model, rows in models:
            own = model.predict_proba(with_categories_of(rows, X))
            chances[:, np.searchsorted(self.classes_, model.classes_)] += own
        return chances / len(models)

    def predict(self, X: Any) -> Any:  # noqa: N803
        """The likeliest class."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def __getstate__(self) -> dict[str, Any]:
        """An `estimator` that came fitted would remember everyone."""
        return {**super().__getstate__(), "estimator": clone(self.estimator, safe=False)}

    def _shard_of(self, name: str) -> int:
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) % self.shards

    def _refit(self, shards: dict[int, tuple[Any, ...]], models: list[Any]) -> None:
        """Nothing changes unless every fit succeeds."""
        fitted = {at: self._fitted(rows[0], rows[1]) for at, rows in shards.items()}
        self.models_ = [fitted.get(at, each) for at, each in enumerate(models)]
        self.rows_ = [shards.get(at, each) for at, each in enumerate(self.rows_)]
        self.classes_ = np.unique(np.concatenate([rows[1] for rows in self.rows_]))

    def _fitted(self, table: Any, y: Any) -> Any:
        if len(np.unique(y)) < 2:
            return DummyClassifier().fit(table, y) if len(y) else None
        model = clone(self.estimator)
        unset = {
            name: 0
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        }
        return model.set_params(**unset).fit(table, y)


def _some(arrays: tuple[Any, ...], rows: Ints) -> tuple[Any, ...]:
    return tuple(detached(_safe_indexing(each, rows)) for each in arrays)
