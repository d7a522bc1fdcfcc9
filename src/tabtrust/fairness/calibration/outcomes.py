"""The label and the base scores of a repair, read for each type of label."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.direction import Favourable
from tabtrust.data.label_types import ClassLabel, LabelType
from tabtrust.data.labels import YesNo, amounts, require_both
from tabtrust.data.roles import Observations
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.base_score import BaseScore
from tabtrust.fairness.calibration.points import PointsScale, are_points

_FEWEST_ROWS = 8
"""Two for each of four folds."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The `label` as it was read, and its `values`: 0 or 1, amounts, or the numbers of classes.

    Only the `kept` rows have a label, a score and a weight. The `meaning` follows "to predict".
    """

    label: YesNo | ClassLabel | Floats
    values: Floats
    base: BaseScore
    scores: Floats
    kept: Ints
    meaning: str
    favourable: str = "high"

    @classmethod
    def read(
        cls, observed: Observations, label_type: LabelType, favourable: Favourable
    ) -> "Outcomes":
        """`favourable` matters only for a label of yes or no."""
        roles = observed.roles
        base = BaseScore(roles.class_scores or tuple(filter(None, [roles.score])), label_type)
        if label_type == LabelType.BINARY:
            return _binary(observed, base, favourable)
        return (
            _amount(observed, base) if label_type == LabelType.AMOUNT else _classes(observed, base)
        )


def _binary(observed: Observations, base: BaseScore, favourable: Favourable) -> Outcomes:
    given = observed.scores
    in_points = given is not None and are_points(given)
    scores = given if given is not None and in_points else base.read(observed.rows)
    label = observed.label
    require_both(label, kept := _kept(observed, label.known, scores))
    values = label.yes.astype(np.float64)
    if in_points:
        points = PointsScale.fit(scores[kept], values[kept], observed.weights.total[kept])
        base = replace(base, points=points).with_baseline(observed.rows)
        scores = points(scores)
    if given is None:
        observed = replace(observed, roles=replace(observed.roles, score=""), scores=scores)
    good = observed.directions(favourable).end("label")
    return Outcomes(label, values, base, scores, kept, f"that {label.meaning}", good)


def _amount(observed: Observations, base: BaseScore) -> Outcomes:
    name = str(observed.roles.label)
    values = amounts(observed.rows, name, "label")
    kept = _kept(observed, ~np.isnan(values), base.read(observed.rows))
    if not np.ptp(values[kept]):
        raise InputError(f"The label {name!r} is the same in every row. Check --label.")
    mean = float(np.average(values[kept], weights=observed.weights.total[kept]))
    base = replace(base, constant=mean).with_baseline(observed.rows)
    return Outcomes(values, values, base, base.read(observed.rows), kept, f"the amount {name}")


def _classes(observed: Observations, base: BaseScore) -> Outcomes:
    label = ClassLabel.of(observed.rows, str(observed.roles.label), base.columns)
    base = replace(base, classes=label.classes)
    scores = base.read(observed.rows)
    kept = _kept(observed, label.known, scores[:, 0])
    if base.columns:
        label.require_order(scores, base.columns)
    meaning = f"which of {len(label.classes)} classes {label.name} is"
    return Outcomes(label, label.ids.astype(np.float64), base, scores, kept, meaning)


def _kept(observed: Observations, known: Any, scores: Floats) -> Ints:
    kept = np.flatnonzero(known & ~np.isnan(scores) & (observed.weights.total > 0))
    if len(kept) < _FEWEST_ROWS:
        raise InputError(
            f"A repair needs at least {_FEWEST_ROWS} rows with a label and a score. Give more."
        )
    return kept
