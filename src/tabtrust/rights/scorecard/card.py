"""The bare weights of a scorecard: all that scoring needs, and nothing about any one person."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.archive import write_archive
from tabtrust.arrays import Floats, expit
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, Writer, write_together
from tabtrust.kernels import in_threads
from tabtrust.report.content import Finding
from tabtrust.report.words import listed
from tabtrust.rights.scorecard.cells import cells_of, terms_of
from tabtrust.rights.scorecard.newton import FINAL_SCALE
from tabtrust.table.layout import Layout
from tabtrust.table.rows import Rows

KIND = "scorecard"


@dataclass(frozen=True)
class Card:
    """Log odds are the `base` plus a weight for each term of each column, over `FINAL_SCALE`."""

    outcome: str
    digits: tuple[int, ...]
    base: int
    weights: Mapping[str, Mapping[str, int]] = field(repr=False)
    fingerprint: str

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Card":
        """The inverse of `asdict`."""
        weights = {
            str(name): {str(term): int(each) for term, each in own.items()}
            for name, own in fields["weights"].items()
        }
        digits = tuple(int(each) for each in fields["digits"])
        if len(digits) != 3 or not all(0 < each < 12 for each in digits):
            raise ValueError("not a grid")
        return cls(
            str(fields["outcome"]), digits, int(fields["base"]), weights, str(fields["fingerprint"])
        )

    @property
    def columns(self) -> list[str]:
        """All that the score reads."""
        return list(self.weights)

    def weight(self, column: str, cell: str) -> int:
        """The sum over a cell's terms."""
        return sum(self.weights[column].get(term, 0) for term in terms_of(cell, self.digits))

    def points(self, rows: Rows) -> Floats:
        """What each column adds to each row's log odds, shaped (columns, rows)."""

        def of_column(name: str) -> Floats:
            cells, places = cells_of(rows, name, self.digits)
            sums = [self.weight(name, cell) for cell in cells]
            return np.array(sums, dtype=np.float64).take(places) / FINAL_SCALE

        return np.array(in_threads(of_column, self.columns)).reshape(len(self.weights), len(rows))

    def chances(self, points: Floats) -> Floats:
        """The probability of the outcome."""
        return expit(self.base / FINAL_SCALE + points.sum(axis=0))

    def predict(self, data: Any, *, layout: Layout | None = None) -> Floats:
        """Each row's probability of the outcome."""
        return self.chances(self.points(Records.open(data, layout).holding(self.columns)))

    def reading(self) -> Finding:
        """What the score is, and which columns it reads."""
        return Finding(
            f"The score is the chance that {self.outcome}. It reads {listed(self.columns, 40)}."
        )

    def unfamiliar(self, rows: Rows) -> list[str]:
        """Warnings about columns that the card has few weights for."""

        def is_new(name: str) -> bool:
            cells, places = cells_of(rows, name, self.digits)
            known = [
                any(term in self.weights[name] for term in terms_of(cell, self.digits))
                for cell in cells
            ]
            return bool(self.weights[name]) and np.array(known).take(places).mean() < 0.5

        names = [name for name in self.columns if len(rows) and is_new(name)]
        return [
            f"Most values of {listed(names)} are new to the model, or were rare. Check their "
            "spelling."
        ] * bool(names)

    def save(self, path: FilePath) -> None:
        """Write the weights alone, for deployment."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        return lambda path: write_archive(path, KIND, {"card": asdict(self)}, {})
