"""A fitted repair, and its file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.binning import Binning
from tabtrust.data.dataset import Dataset
from tabtrust.data.drift import ModelInput, refuse_drift
from tabtrust.data.labels import amounts
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.auditors import AuditorCorrection
from tabtrust.fairness.calibration.auto import BoostedCorrection
from tabtrust.fairness.calibration.examples import Correction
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
        score: The column of scores that it corrects. If that is None, it starts from 1/2.
        correction: What is done to each score.
        reads: The columns that the corrected score depends on, beside the score itself.
        columns: All that it reads.
        inputs: The columns that are checked for drift.
        groups: The columns of groups that were named.
        predicates: The functions that define further groups.
        receipt: The guarantee, if it was fitted privately.
    """

    method: str
    score: str | None
    groups: tuple[str, ...]
    correction: Correction = field(repr=False)
    predicates: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict, repr=False)
    receipt: Receipt | None = field(default=None, repr=False)

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns that the corrected score depends on, beside the score itself."""
        return tuple(each.name for each in self.correction.features)

    @property
    def columns(self) -> list[str]:
        """All that the corrected score reads."""
        return [*filter(None, [self.score]), *self.reads]

    @property
    def inputs(self) -> list[ModelInput]:
        """The columns that are checked for drift."""
        return [each.as_input() for each in self.correction.features]

    def predict(
        self,
        data: Any = None,
        score: Any = None,
        *,
        allow_drift: bool = False,
        layout: Layout | None = None,
    ) -> Floats:
        """The corrected score of each row, or NaN where it has none. `score` may be an array.

        A table that is unlike the training rows is refused, unless `allow_drift`.
        """
        return self.scores(Dataset.open(data, layout), score, allow_drift)

    def scores(self, records: Dataset, score: Any, allow_drift: bool = True) -> Floats:
        """For a table that is open already."""
        name, rows = self.score_in(records, score), records.read(empty=True)
        rows = rows.beside(records.masks(self.predicates, rows))
        if not allow_drift:
            refuse_drift(self.inputs, rows)
        return self.corrected(rows, probabilities(rows, name))

    def score_in(self, records: Dataset, score: Any) -> str | None:
        """The column of base scores, in a table that must have all that this repair reads."""
        if self.score is None and score is not None:
            raise InputError(
                "The model was fitted without a score, so it takes none. Leave that out."
            )
        name = self.score if score is None else records.one("score", score)
        records.require(
            each for each in (name, *self.reads) if each is not None and each not in self.predicates
        )
        return name

    def corrected(self, rows: Rows, scores: Floats) -> Floats:
        """For rows that have been read."""
        known = ~np.isnan(scores)
        if not known.any():
            return scores
        return np.where(known, self.correction.apply(rows, np.where(known, scores, 0.5)), np.nan)

    def reading(self) -> Finding:
        """Which columns the corrected score reads, and which it does not."""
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
            "score": self.score,
            "groups": self.groups,
            "features": [each.to_json() for each in self.correction.features],
            "receipt": self.receipt and self.receipt.to_dict(),
        }
        arrays = self.correction.parts()
        return lambda path: write_archive(path, KIND, content, arrays)


def load_repair(path: FilePath) -> Repair:
    """Read a file written by `calibrate`."""
    return read_archive(path, KIND, _build)


def probabilities(rows: Rows, name: str | None) -> Floats:
    """Scores from 0 to 1, with NaN where one is missing. With no column, all are 1/2."""
    if name is None:
        return np.full(len(rows), 0.5)
    scores = amounts(rows, name, "score", empty=True)
    if (outside := np.flatnonzero((scores < 0) | (scores > 1))).size:
        raise InputError(
            f"A repair needs probabilities, but {name!r} is {scores[outside[0]]:g} in "
            f"{rows.place(outside[0])}. Rescale the scores to lie from 0 to 1, with high for the "
            "outcome."
        )
    return scores


def _build(content: Mapping[str, Any], arrays: Arrays) -> Repair:
    if not all(np.isfinite(each).all() for each in arrays.values()):
        raise ValueError("not a model")
    method, score = content["method"], content["score"]
    correction = _READERS[method](tuple(map(Binning.from_json, content["features"])), arrays)
    receipt = content["receipt"] and Receipt.from_dict(content["receipt"])
    return Repair(
        method, score and str(score), tuple(map(str, content["groups"])), correction, {}, receipt
    )
