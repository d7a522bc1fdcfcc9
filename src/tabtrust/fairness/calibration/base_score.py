"""The scores that a repair starts from: probabilities, points, amounts, or a column a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.data.binning import BinnedColumn, Binning
from tabtrust.data.coding import Coded
from tabtrust.data.drift import ModelInput
from tabtrust.data.label_types import LabelType, class_probabilities
from tabtrust.data.labels import amounts
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.points import PointsScale
from tabtrust.io.archive import Arrays
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.report.words import counted, listed

_HAIR = 1e-9


@dataclass(frozen=True, eq=False)
class BaseScore:
    """With no `columns`, everyone starts from the `constant`, or with all `classes` alike.

    Points and amounts have no fixed scale, so a change of unit is caught by their `baseline`.
    """

    columns: tuple[str, ...] = ()
    label_type: LabelType = LabelType.BINARY
    classes: tuple[str, ...] = ()
    constant: float = 0.5
    points: PointsScale | None = None
    baseline: Binning | None = None

    @classmethod
    def from_json(cls, content: Mapping[str, Any], arrays: Arrays) -> "BaseScore":
        """The inverse of `to_json`. The first release wrote only the `score`."""
        baseline = content.get("baseline")
        return cls(
            tuple(map(str, content.get("class_scores") or filter(None, [content["score"]]))),
            LabelType(content.get("label_type", "binary")),
            tuple(map(str, content.get("classes", ()))),
            float(content.get("constant", 0.5)),
            PointsScale.from_parts(arrays),
            baseline and Binning.from_json(baseline),
        )

    @property
    def column(self) -> str | None:
        """The column, if there is just one."""
        return self.columns[0] if len(self.columns) == 1 else None

    @property
    def inputs(self) -> list[ModelInput]:
        """For the check of drift."""
        own = self.baseline and replace(self.baseline, name=self.columns[0])
        return [own.as_input()] if own else []

    def with_baseline(self, rows: Rows) -> "BaseScore":
        """From the training rows."""
        if self.column is None:
            return self
        column = Coded.of(self.column, [rows])
        people = column.counts[0] * 1.0
        binned = BinnedColumn.of(column, people, SMALLEST_CELL, edges=np.zeros(0), labels=0)
        return replace(self, baseline=binned.for_model())

    def held_in(self, columns: Sequence[str]) -> "BaseScore":
        """For a table that has the scores in other columns."""
        if not self.columns:
            raise InputError(
                "The model was fitted without a score, so it takes none. Leave that out."
            )
        if len(columns) != len(self.columns):
            raise InputError(
                f"--score names {counted(len(columns), 'column')}, and the model takes "
                f"{len(self.columns)}. Give one for each of "
                f"{listed([*map(repr, self.columns)], 12)}."
            )
        return replace(self, columns=tuple(columns))

    def read(self, rows: Rows) -> Floats:
        """As a correction takes them, with NaN where one is missing."""
        if self.classes:
            if self.columns:
                return class_probabilities(rows, self.columns)
            return np.full((len(rows), len(self.classes)), 1 / len(self.classes))
        if self.column is None:
            return np.full(len(rows), self.constant)
        scores = amounts(rows, self.column, "score", empty=True)
        if self.points is not None:
            return self.points(scores)
        outside = np.flatnonzero((scores < 0) | (scores > 1))
        if self.label_type == LabelType.BINARY and outside.size:
            raise InputError(
                f"A repair needs probabilities, but {self.column!r} is {scores[outside[0]]:g} in "
                f"{rows.place(outside[0])}. Correct the scores that do not lie from 0 to 1."
            )
        return scores

    def as_probability(self, cutoff: float) -> float:
        """A cut-off that may be given in points."""
        if 0 <= cutoff <= 1:
            return cutoff
        if self.points is None:
            raise InputError(f"--cutoff must be from 0 to 1, not {cutoff:g}.")
        # Those who have exactly so many points are at or above the cut-off, whichever way it runs.
        return float(self.points(np.array(cutoff - _HAIR * abs(cutoff))))

    def to_json(self) -> dict[str, Any]:
        """For a model file, beside the `parts` of any points."""
        return {
            "score": self.column,
            "class_scores": self.columns if self.classes else (),
            "label_type": self.label_type,
            "classes": self.classes,
            "constant": self.constant,
            "baseline": self.baseline and self.baseline.to_json(),
        }


def as_columns(scores: Floats) -> Any:
    """For a label that numbers its classes: a column named for each, so that one may be absent."""
    if scores.ndim == 1:
        return scores
    return pl.DataFrame({f"score_{at}": each for at, each in enumerate(scores.T)})
