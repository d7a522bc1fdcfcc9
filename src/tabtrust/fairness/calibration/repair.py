"""A fitted repair, and its file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.binning import Binning
from tabtrust.data.dataset import Dataset
from tabtrust.data.drift import ModelInput, refuse_drift
from tabtrust.data.label_types import LabelType
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.auditors import AuditorCorrection
from tabtrust.fairness.calibration.auto import BoostedCorrection
from tabtrust.fairness.calibration.base_score import BaseScore
from tabtrust.fairness.calibration.classes import ClassCorrection
from tabtrust.fairness.calibration.examples import Correction
from tabtrust.fairness.calibration.intervals import IntervalCorrection
from tabtrust.fairness.calibration.multicalibration import GroupShifts
from tabtrust.files import FilePath, Writer, write_together
from tabtrust.io.archive import Arrays, read_archive, write_archive
from tabtrust.io.layout import Layout
from tabtrust.parsing.rows import Rows
from tabtrust.privacy.receipt import Receipt
from tabtrust.report.content import Finding
from tabtrust.report.words import listed

KIND = "calibration"
_READERS: dict[str, Callable[[tuple[Binning, ...], Arrays], Correction]] = {
    "auto": BoostedCorrection.from_parts,
    "boost": AuditorCorrection.from_parts,
    "multiaccuracy": GroupShifts.from_parts,
    "multicalibration": GroupShifts.from_parts,
}
METHODS = tuple(_READERS)


@dataclass(frozen=True, eq=False)
class Repair:
    """A correction of a model's scores.

    Attributes:
        method: The name of the algorithm that fitted it.
        base: The scores that it starts from, and how they are read.
        score: The column of scores that it corrects, if there is just one.
        label_type: "binary", "amount" or "classes".
        classes: For a label of several classes, those, in the order of the predictions.
        interval: The level of its prediction intervals, if it has any.
        correction: What is done to each score.
        reads: The columns that the corrected score depends on, beside the score itself.
        score_reads: The same, without those that only an interval reads.
        columns: All that it reads.
        inputs: The columns that are checked for drift.
        groups: The columns of groups that were named.
        predicates: The functions that define further groups.
        receipt: The guarantee, if it was fitted privately.
    """

    method: str
    base: BaseScore = field(repr=False)
    groups: tuple[str, ...]
    correction: Correction = field(repr=False)
    predicates: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict, repr=False)
    receipt: Receipt | None = field(default=None, repr=False)

    @property
    def score(self) -> str | None:
        """The column of scores that it corrects, if there is just one."""
        return self.base.column

    @property
    def label_type(self) -> LabelType:
        """What it predicts."""
        return self.base.label_type

    @property
    def classes(self) -> tuple[str, ...]:
        """For a label of several classes, those, in the order of the predictions."""
        return self.base.classes

    @property
    def interval(self) -> float | None:
        """The level of its prediction intervals, if it has any."""
        return self.correction.level if isinstance(self.correction, IntervalCorrection) else None

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns that the corrected score and any interval depend on, beside the score."""
        return _names(self.correction)

    @property
    def score_reads(self) -> tuple[str, ...]:
        """Those that the corrected score itself depends on."""
        own = self.correction
        return _names(own.mean if isinstance(own, IntervalCorrection) else own)

    @property
    def columns(self) -> list[str]:
        """All that it reads."""
        return [*self.base.columns, *self.reads]

    @property
    def inputs(self) -> list[ModelInput]:
        """The columns that are checked for drift."""
        features = {each.name: each for each in self.correction.features}
        return [*self.base.inputs, *(each.as_input() for each in features.values())]

    def outputs(self, column: str = "prediction") -> list[str]:
        """The names of the columns that `apply` adds."""
        if self.classes:
            return [f"{column}_{each}" for each in self.classes]
        prefix = "" if column == "prediction" else f"{column}_"
        return [column, *([f"{prefix}low", f"{prefix}high"] if self.interval else [])]

    def predict(
        self,
        data: Any = None,
        score: Any = None,
        *,
        allow_drift: bool = False,
        layout: Layout | None = None,
    ) -> Floats:
        """The corrected score of each row, or NaN where it has none. `score` may be an array.

        For several classes it is shaped (rows, classes). A table that is unlike the training rows
        is refused, unless `allow_drift`.
        """
        return self.predictions(self._outputs_for(Dataset.open(data, layout), score, allow_drift))

    def predict_interval(
        self,
        data: Any = None,
        score: Any = None,
        *,
        allow_drift: bool = False,
        layout: Layout | None = None,
    ) -> Floats:
        """The low and the high end for each row, shaped (rows, 2). The rest is as in `predict`."""
        if self.interval is None:
            raise InputError("This repair has no intervals. Fit it with --interval 0.9.")
        return self._outputs_for(Dataset.open(data, layout), score, allow_drift)[:, 1:]

    def predictions(self, outputs: Floats) -> Floats:
        """The corrected scores among what `corrected` gives."""
        return outputs[:, 0] if self.interval else outputs

    def on(self, records: Dataset, score: Any) -> "Repair":
        """For a table that must have all that this reads, with the base scores in `score`."""
        own = self
        if score is not None:
            roles = records.assign(plural=["score"], score=score)
            own = replace(self, base=self.base.held_in(roles.class_scores or [str(roles.score)]))
        records.require(each for each in own.columns if each not in self.predicates)
        return own

    def corrected(self, rows: Rows, scores: Floats) -> Floats:
        """A column for each of the `outputs`, or a flat array for one, from the `base` scores."""
        unknown = np.isnan(scores)
        outputs = len(self.outputs())
        if unknown.all():
            return np.full((len(rows), outputs) if outputs > 1 else len(rows), np.nan)
        found = self.correction.apply(rows, np.where(unknown, self.base.constant, scores))
        return np.where(unknown.T, np.nan, found.T).T

    def _outputs_for(self, records: Dataset, score: Any, allow_drift: bool) -> Floats:
        own, rows = self.on(records, score), records.read(empty=True)
        rows = rows.beside(records.masks(self.predicates, rows))
        if not allow_drift:
            refuse_drift(own.inputs, rows)
        return self.corrected(rows, own.base.read(rows))

    def reading(self) -> Finding:
        """Which columns the corrected score reads, and which it does not."""
        if isinstance(self.correction, IntervalCorrection):
            own = replace(self, correction=self.correction.mean).reading()
            more = [name for name in self.reads if name not in self.score_reads]
            text = f" The interval also reads {listed(more, 40)}." * bool(more)
            if self.groups:
                text += " Where the law bars the use of a group, do not decide by the interval."
            return replace(own, text=own.text + text)
        text = f"The corrected score reads {listed(self.columns, 40) or 'no column'}."
        if read := [name for name in self.groups if name in self.reads]:
            return Finding(
                f"{text} Groups among those: {listed(read)}. Scoring by race or sex is unlawful "
                "in US hiring, and restricted in credit.",
                warning=True,
            )
        if self.groups:
            text += (
                f" It does not read {listed(self.groups, joint='or')}, though the base score or "
                "other columns may reflect them."
            )
        return Finding(text)

    def save(self, path: FilePath) -> None:
        """Write the model file."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        if self.predicates:
            raise InputError(
                "A model file cannot hold predicates, which are code. Add each as a column of the "
                "table, and name that among the groups."
            )
        content = {
            "method": self.method,
            **self.base.to_json(),
            "groups": self.groups,
            "features": [each.to_json() for each in self.correction.features],
            "receipt": self.receipt and self.receipt.to_dict(),
        }
        arrays = {
            **self.correction.parts(),
            **(self.base.points.parts() if self.base.points else {}),
        }
        return lambda path: write_archive(path, KIND, content, arrays)


def load_repair(path: FilePath) -> Repair:
    """Read a file written by `calibrate`."""
    return read_archive(path, KIND, _build)


def _names(correction: Correction) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.name for each in correction.features))


def _build(content: Mapping[str, Any], arrays: Arrays) -> Repair:
    if not all(np.isfinite(each).all() for each in arrays.values()):
        raise ValueError("not a model")
    method, base = content["method"], BaseScore.from_json(content, arrays)
    reader = _READERS[method]
    if base.classes or "interval" in arrays:
        reader = ClassCorrection.from_parts if base.classes else IntervalCorrection.from_parts
    correction = reader(tuple(map(Binning.from_json, content["features"])), arrays)
    if isinstance(correction, ClassCorrection) and correction.scaling.classes != len(base.classes):
        raise ValueError("not a model")
    receipt = content["receipt"] and Receipt.from_dict(content["receipt"])
    return Repair(method, base, tuple(map(str, content["groups"])), correction, {}, receipt)
