"""Rows that mix a person's values with a background row's, in the kind of table a model takes."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.data.dataset import Dataset
from tabtrust.errors import InputError
from tabtrust.io.frames import is_table, library_of, to_polars, to_series
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.rows import Rows, spell

Predictor = Callable[[Any], Floats]

_QUANTILES, _CATEGORIES = 6, 12
"""The bins of a column that the drawn background rows are to match. They are heuristics."""


class Hybrids:
    """The people are some `rows` of a `table`, and the background a `pool` of `reference` rows.

    `codes` are (columns, people and then background), and are equal where the values are.
    """

    def __init__(self, predict: Predictor, table: Any, rows: Ints, reference: Any, pool: Ints):
        self._predict, self.people = predict, len(rows)
        self._kind = library_of(table) if is_table(table) else "numpy"
        self._both: Any
        if self._kind == "numpy":
            self._both = np.concatenate([table[rows], reference[pool]])
            frame = pl.DataFrame(
                {str(at): to_series(own, "A column") for at, own in enumerate(self._both.T)}
            )
        elif self._kind == "pandas":
            parts = [table.iloc[rows], reference[table.columns].iloc[pool]]
            self._both = sys.modules["pandas"].concat(parts, ignore_index=True)
            frame = to_polars(self._both)
        else:
            mine = to_polars(table)
            parts = [mine[rows], to_polars(reference)[mine.columns][pool]]
            frame = self._both = pl.concat(parts, how="vertical_relaxed")
        # Dates are only spread over ranges here, for which either order will do.
        self._background = Rows(frame[self.people :], conventions=Conventions(day_first=True))
        ranks = (each.to_physical().rank("dense").fill_null(0).to_numpy() for each in frame)
        self.codes: Ints = np.array([*ranks])

    def bins(self) -> list[Ints]:
        """Each column of the background, in a few ranges or common values."""
        columns = [Coded.of(name, [self._background]) for name in self._background.names]
        return [
            quantile_bins(each, each.counts[0], _QUANTILES, _CATEGORIES)[each.ids[0]]
            for each in columns
        ]

    def scores(self, people: Ints, background: Ints, masks: Flags) -> Floats:
        """The model's, for each background row with the masked columns taken from the person."""
        picks, both = np.where(masks.T, people, self.people + background), self._both
        if self._kind == "numpy":
            return self._predict(np.take_along_axis(both, picks.T, axis=0))
        pairs = zip((both[name] for name in both.columns), picks, strict=True)
        if self._kind == "pandas":
            return self._predict(type(both)({own.name: own.array.take(at) for own, at in pairs}))
        frame = pl.DataFrame([own.gather(at) for own, at in pairs])
        return self._predict(frame if self._kind == "polars" else frame.to_arrow())


def inputs_of(model: Any, records: Dataset) -> list[str]:
    """The columns that a classifier was fitted on, if the table has them all. Else the table's."""
    names = [*map(str, records.data.columns)] if records.library == "pandas" else [*records.names]
    own = [*getattr(model, "feature_names_in_", ())]
    return own if own and set(own) <= set(names) else names


def select_columns(table: Any, columns: Sequence[str]) -> Any:
    """Without an id or anything else that the model does not read."""
    if not is_table(table):
        return table
    if library_of(table) != "pandas":
        return table.select([*columns])
    names = {str(each): each for each in table.columns}
    return table[[names[each] for each in columns]]


def scored_class(model: Any, positive: Any) -> tuple[int, str | None]:
    """Which of a classifier's two chances is the score, and the name of that class.

    Without `positive` it is the second, as in scikit-learn.
    """
    classes = [*map(spell, getattr(model, "classes_", ()))]
    if len(classes) != 2:
        if positive is not None:
            raise InputError("positive= names one of a classifier's two classes. Leave it out.")
        return 1, None
    if positive is None:
        return 1, classes[1]
    if spell(positive) not in classes:
        raise InputError(
            f"The classifier's classes are {classes[0]!r} and {classes[1]!r}. Say which of them "
            "the cutoff is a chance of with positive=CLASS."
        )
    return classes.index(spell(positive)), spell(positive)


def predictor(model: Any, data: Any, reference: Any, place: int) -> Predictor:
    """A classifier's chance of the class in this `place`, or a function's own answer."""
    kinds = {library_of(each) if is_table(each) else type(each) for each in (data, reference)}
    takes_it = is_table(data) or (isinstance(data, np.ndarray) and data.ndim == 2)
    if not (callable(model) or hasattr(model, "predict_proba")) or not takes_it or len(kinds) > 1:
        raise InputError(
            "Give a scorecard; or else a classifier or a function, with a table or matrix of just "
            "its features, and any reference of the same kind."
        )

    def predict(table: Any) -> Floats:
        chances = np.asarray(getattr(model, "predict_proba", model)(table), dtype=np.float64)
        if chances.shape not in ((len(table),), (len(table), 2)) or np.isnan(chances).any():
            raise InputError("The model must give each row one score, or two probabilities.")
        return chances[:, place] if chances.ndim == 2 else chances

    return predict
