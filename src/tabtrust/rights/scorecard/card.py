"""The bare weights of a scorecard: all that scoring needs, and nothing about any one person."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.arrays import Floats, Ints, expit
from tabtrust.data.dataset import Dataset
from tabtrust.data.drift import Baseline, ModelInput, Values, refuse_drift
from tabtrust.files import FilePath, Writer, write_together
from tabtrust.io.archive import write_archive
from tabtrust.io.layout import Layout
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import Finding
from tabtrust.report.words import listed
from tabtrust.rights.scorecard.characteristic import Characteristic
from tabtrust.rights.scorecard.newton import SCALE
from tabtrust.rights.scorecard.ordinals import FURTHEST, RoundedColumn, ordinal_of, value_at
from tabtrust.rights.scorecard.reference import Reference

KIND = "scorecard"
FROM, ELSE, EXACTLY, IS = range(4)
_TESTS = "from", "else", "exactly", "is"


@dataclass(frozen=True, eq=False)
class Card:
    """A scorecard's weights. Log odds are the `base` plus each column's points, over `SCALE`.

    Attributes:
        outcome: What it gives the chance of.
        base: The points that everyone starts with.
        columns: All that it reads.
        factors: Each column's points.
        lines: The same as stored: each is a column, a test, an ordinal and points.
        words: The texts that the lines which test `IS` take in turn.
        codes: The columns that hold no amounts.
        counts: A hash of each bin's rows, and of its rows with the outcome.
        fingerprint: A SHA-256 of the weights and the counts.
        inputs: The columns that are checked for drift.
        baselines: Each column in the training rows. An export of the first release has none.
        reference: The points of the training rows, for reasons. That export has none either.
    """

    outcome: str
    columns: list[str]
    base: int
    lines: Ints = field(repr=False)
    words: Sequence[str] = field(repr=False)
    counts: str = field(repr=False)
    codes: tuple[str, ...] = ()
    baselines: Mapping[str, Baseline] = field(default_factory=dict, repr=False)
    reference: Reference | None = field(default=None, repr=False)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Card":
        """The inverse of `to_json`."""
        columns, lines, words = [*map(str, fields["columns"])], [], []
        for column, test, value, points in fields["points"]:
            words += [str(value)] * (test == "is")
            ordinal = -FURTHEST if test == "from" and value is None else 0
            ordinal = ordinal if test == "is" or value is None else ordinal_of(value)
            lines.append([columns.index(column), _TESTS.index(test), ordinal, int(points)])
        outcome, base, counts = str(fields["outcome"]), int(fields["base"]), str(fields["counts"])
        card = cls(
            outcome,
            columns,
            base,
            np.array(lines, dtype=np.int64),
            words,
            counts,
            tuple(fields.get("codes", ())),
            {name: Baseline.from_json(own) for name, own in fields.get("baselines", {}).items()},
            Reference.from_json(own, len(columns)) if (own := fields.get("reference")) else None,
        )
        if not all(len(each.ranges) for each in card.factors.values()):
            raise ValueError("a column has no range")
        return card

    def to_json(self) -> dict[str, Any]:
        """Plain values, which a person can read."""
        words, points = iter(self.words), []
        for column, test, ordinal, own in self.lines.tolist():
            number = None if test == ELSE or ordinal == -FURTHEST else value_at(ordinal)
            value = next(words) if test == IS else number
            points.append([self.columns[column], _TESTS[test], value, own])
        heading = {"outcome": self.outcome, "columns": self.columns, "base": self.base}
        return {
            **heading,
            "codes": self.codes,
            "points": points,
            "counts": self.counts,
            "baselines": {name: asdict(own) for name, own in self.baselines.items()},
            "reference": self.reference and self.reference.to_json(),
        }

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the weights and the counts. The same rows give the same, in any order."""
        texts = json.dumps([self.columns, self.base, self.words, self.counts, *self.codes]).encode()
        return hashlib.sha256(texts + self.lines.astype("<i8").tobytes()).hexdigest()

    @cached_property
    def factors(self) -> dict[str, Characteristic]:
        """Each column's points."""
        homes, tests, ordinals, points = self.lines.T
        factors, words = {}, np.array(self.words, dtype=object)
        for at, name in enumerate(self.columns):
            ranges, rest, single, named = ((homes == at) & (tests == each) for each in range(4))
            factors[name] = Characteristic(
                ordinals[ranges][1:],
                points[ranges],
                dict(zip(ordinals[single].tolist(), points[single].tolist(), strict=True)),
                dict(zip(words[named[tests == IS]], points[named].tolist(), strict=True)),
                int(points[rest].sum()),
            )
        return factors

    @property
    def inputs(self) -> list[ModelInput]:
        """The columns that are checked for drift."""
        return [
            ModelInput(
                name,
                self.baselines.get(name) or own.assumed_baseline(),
                partial(self._values, name),
            )
            for name, own in self.factors.items()
            if not own.is_idle
        ]

    def points(self, rows: Rows) -> Floats:
        """What each column adds to each row's log odds, shaped (columns, rows)."""

        def of_column(name: str) -> Ints:
            return self.factors[name].points(self._column(name, rows))

        points = np.array(in_threads(of_column, self.columns), dtype=np.float64)
        return points.reshape(len(self.factors), len(rows)) / SCALE

    def chances(self, points: Floats) -> Floats:
        """The probability of the outcome."""
        return expit(self.base / SCALE + points.sum(axis=0))

    def predict(
        self, data: Any, *, allow_drift: bool = False, layout: Layout | None = None
    ) -> Floats:
        """Each row's probability of the outcome.

        A table that is unlike the training rows is refused, unless `allow_drift`.
        """
        rows = Dataset.open(data, layout).holding(self.columns)
        if not allow_drift:
            refuse_drift(self.inputs, rows)
        return self.chances(self.points(rows))

    def reading(self) -> Finding:
        """What the score is, and which columns it reads."""
        return Finding(
            f"The score is the chance that {self.outcome}. It reads {listed(self.columns, 40)}."
        )

    def save(self, path: FilePath) -> None:
        """Write the weights alone, for deployment."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        return lambda path: write_archive(path, KIND, {"card": self.to_json()}, {})

    def _column(self, name: str, rows: Rows) -> RoundedColumn:
        return (
            RoundedColumn.of_codes(rows, name)
            if name in self.codes
            else RoundedColumn.of(rows, name)
        )

    def _values(self, name: str, rows: Rows) -> Values:
        return self.factors[name].values(self._column(name, rows))
