"""The bare weights of a scorecard: all that scoring needs, and nothing about any one person."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.archive import write_archive
from tabtrust.arrays import Floats, Ints, expit
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, Writer, write_together
from tabtrust.kernels import in_threads
from tabtrust.report.content import Finding
from tabtrust.report.words import listed
from tabtrust.rights.scorecard.cells import FURTHEST, Cells, mark_of, value_at
from tabtrust.rights.scorecard.factor import Factor
from tabtrust.rights.scorecard.newton import SCALE
from tabtrust.table.layout import Layout
from tabtrust.table.rows import Rows

KIND = "scorecard"
FROM, ELSE, EXACTLY, IS = range(4)
_TESTS = "from", "else", "exactly", "is"


@dataclass(frozen=True, eq=False)
class Card:
    """Log odds are the `base` plus each column's points, over `SCALE`.

    Each of the `lines` is a column, a test, a mark and points. Those that test `IS` take the
    `words` in turn. `counts` is a hash of each band's rows, and of its rows with the outcome.
    """

    outcome: str
    columns: list[str]
    base: int
    lines: Ints = field(repr=False)
    words: Sequence[str] = field(repr=False)
    counts: str = field(repr=False)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Card":
        """The inverse of `to_json`."""
        columns, lines, words = [*map(str, fields["columns"])], [], []
        for column, test, value, points in fields["points"]:
            words += [str(value)] * (test == "is")
            mark = -FURTHEST if test == "from" and value is None else 0
            mark = mark if test == "is" or value is None else mark_of(value)
            lines.append([columns.index(column), _TESTS.index(test), mark, int(points)])
        outcome, base, counts = str(fields["outcome"]), int(fields["base"]), str(fields["counts"])
        card = cls(outcome, columns, base, np.array(lines, dtype=np.int64), words, counts)
        if not all(len(each.ranges) for each in card.factors.values()):
            raise ValueError("a column has no range")
        return card

    def to_json(self) -> dict[str, Any]:
        """Plain values, which a person can read."""
        words, points = iter(self.words), []
        for column, test, mark, own in self.lines.tolist():
            number = None if test == ELSE or mark == -FURTHEST else value_at(mark)
            value = next(words) if test == IS else number
            points.append([self.columns[column], _TESTS[test], value, own])
        heading = {"outcome": self.outcome, "columns": self.columns, "base": self.base}
        return {**heading, "points": points, "counts": self.counts}

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the weights and the counts. The same rows give the same, in any order."""
        texts = json.dumps([self.columns, self.base, self.words, self.counts]).encode()
        return hashlib.sha256(texts + self.lines.astype("<i8").tobytes()).hexdigest()

    @cached_property
    def factors(self) -> dict[str, Factor]:
        """Each column's points."""
        homes, tests, marks, points = self.lines.T
        factors, words = {}, np.array(self.words, dtype=object)
        for at, name in enumerate(self.columns):
            ranges, rest, single, named = ((homes == at) & (tests == each) for each in range(4))
            factors[name] = Factor(
                marks[ranges][1:],
                points[ranges],
                dict(zip(marks[single].tolist(), points[single].tolist(), strict=True)),
                dict(zip(words[named[tests == IS]], points[named].tolist(), strict=True)),
                int(points[rest].sum()),
            )
        return factors

    def points(self, rows: Rows) -> Floats:
        """What each column adds to each row's log odds, shaped (columns, rows)."""

        def of_column(name: str) -> Ints:
            return self.factors[name].points(Cells.of(rows, name))

        points = np.array(in_threads(of_column, self.columns), dtype=np.float64)
        return points.reshape(len(self.factors), len(rows)) / SCALE

    def chances(self, points: Floats) -> Floats:
        """The probability of the outcome."""
        return expit(self.base / SCALE + points.sum(axis=0))

    def predict(self, data: Any, *, layout: Layout | None = None) -> Floats:
        """Each row's probability of the outcome."""
        return self.chances(self.points(Records.open(data, layout).holding(self.columns)))

    def reading(self) -> Finding:
        """What the score is, and which columns it reads."""
        return Finding(
            f"The score is the chance that {self.outcome}. It reads {listed(self.columns, 40)}."
        )

    def unfamiliar(self, rows: Rows) -> list[str]:
        """Warnings about columns that the card has few points for."""
        some = rows.take(np.arange(0, len(rows), len(rows) // 2_000 + 1))
        pairs = [
            (name, own, Cells.of(some, name))
            for name, own in self.factors.items()
            if len(some) and not own.is_idle
        ]
        new = [name for name, own, cells in pairs if own.share_known(cells) < 0.5]
        bare = [name for name, own, cells in pairs if own.has_lost_zeros(cells)]
        return [
            f"Most values of {listed(new)} are new to the model, or were rare. Check their "
            "spelling."
        ] * bool(new) + [
            f"Codes in {listed(bare)} seem to have lost their leading zeros, and so get the wrong "
            "points. Read them as text."
        ] * bool(bare)

    def save(self, path: FilePath) -> None:
        """Write the weights alone, for deployment."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        return lambda path: write_archive(path, KIND, {"card": self.to_json()}, {})
