"""A user's own metric, by group, with a bootstrap interval."""

import contextlib
import inspect
import math
import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabtrust.aggregates.proportions import Estimate
from tabtrust.arrays import Ints
from tabtrust.data.labels import Weights
from tabtrust.errors import InputError

Metric = Callable[..., Any]

_RESAMPLES = 200
_MAX_RESAMPLE_SIZE = 5_000
"""A heuristic. With `_RESAMPLES`, it bounds a group at a million rows for the user's function."""
_SCORE_NAMES = {"y_score", "y_prob", "y_proba"}


class CustomMetric:
    """Calls `function(y_true, y_pred)` as scikit-learn's metrics are called.

    It is given the score if that is what its second parameter is named for, or if there is no
    decision. It is given `sample_weight` if the rows have weights or counts.
    """

    def __init__(
        self,
        name: str,
        function: Metric,
        taken: Collection[str],
        weights: Weights,
        columns: tuple[NDArray[Any], NDArray[Any] | None, NDArray[Any] | None],
    ):
        """The `columns` are the outcome, the score and the decision. Some names are `taken`."""
        self._outcome, score, decision = columns
        if name in taken:
            raise InputError(f"The audit has its own {name!r}. Give your metric another name.")
        if not callable(function):
            raise InputError(f"The metric {name!r} must be a function of (y_true, y_pred).")
        parameters = inspect.signature(function).parameters
        wants_score = bool(_SCORE_NAMES & {*list(parameters)[1:2]})
        if wants_score and score is None:
            raise InputError(f"The metric {name!r} takes a score, so give one.")
        self._weighted = weights.sampled or bool(weights.people.max() > 1)
        open_ended = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        if self._weighted and "sample_weight" not in parameters and not open_ended:
            raise InputError(
                f"The rows have weights, so the metric {name!r} must take sample_weight."
            )
        self._function, self._weights = function, weights
        self._predictions = np.asarray(score if wants_score or decision is None else decision)
        # On everyone, an error is a fault of the function and not of a small group, so it shows.
        self._call(np.arange(len(self._outcome)), weights.total)

    def of(self, rows: Ints) -> Estimate:
        """A large group gets the m-out-of-n bootstrap: smaller resamples, and a scaled spread."""
        weights, rng = self._weights[rows], np.random.default_rng(0)
        value, people = self._attempt(rows, weights.total), weights.people.sum()
        size, each = int(min(people, _MAX_RESAMPLE_SIZE)), weights.total / weights.people
        if math.isnan(value) or size < 2:
            return Estimate(value)
        running = weights.people.cumsum()
        draws = (
            np.searchsorted(running, rng.random(size) * people, "right") for _ in range(_RESAMPLES)
        )
        values = np.array([self._attempt(rows[at], each[at]) for at in draws])
        if np.isnan(values).mean() > 0.5:
            return Estimate(value)
        low, middle, high = np.nanquantile(values, [0.025, 0.5, 0.975])
        if size == people:
            return Estimate(value, float(low), float(high))
        scale = math.sqrt(size / people)
        return Estimate(value, *(float(value + (end - middle) * scale) for end in (low, high)))

    def _attempt(self, rows: Ints, weights: Any) -> float:
        """A metric may be undefined on a rare group, such as one with a single class."""
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.suppress(ValueError, ZeroDivisionError),
        ):
            return self._call(rows, weights)
        return math.nan

    def _call(self, rows: Ints, weights: Any) -> float:
        extra = {"sample_weight": weights * self._weights.unit} if self._weighted else {}
        return float(self._function(self._outcome[rows], self._predictions[rows], **extra))
