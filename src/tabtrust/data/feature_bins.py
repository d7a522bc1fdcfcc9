"""How a repair reads a column: fixed when it is fitted, and the same for every later table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabtrust.arrays import Floats, Ints
from tabtrust.data.bin_order import BinOrder
from tabtrust.data.binning import MISSING, REST, Binning
from tabtrust.data.coding import Coded, conventions_in, plain_numbers
from tabtrust.data.drift import Baseline, ModelInput, Values
from tabtrust.data.edges import midpoint_edges
from tabtrust.kernels import in_threads
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.new_cells import numbers_like
from tabtrust.parsing.notation import Dates, Notation, Numbers, notation_from, spelt
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import SMALLEST_CELL

Bytes = NDArray[np.uint8]

_MOST_RANGES, _MOST_CODES = 220, 256


@dataclass(frozen=True, eq=False)
class Feature(BinOrder):
    """The codes are, in order: ranges, `labels`, "other" and "missing". Text has no `notation`.

    One that was not made from the rows themselves, as in a private repair, has no `baseline`.
    """

    name: str
    notation: Notation | None
    cuts: Floats
    labels: tuple[str, ...]
    baseline: Baseline | None = None

    @classmethod
    def of(cls, bands: Binning) -> "Feature":
        """With the same codes as the `bands`."""
        notation = bands.column.notation if bands.ranges else None
        return cls(bands.column.name, notation, bands.cuts, bands.labels, _baseline(bands))

    @classmethod
    def fitted(cls, column: Coded) -> tuple["Feature", Bytes]:
        """As fine as one byte allows, with the column's own codes. No rare text is kept."""
        counts = column.counts[0]
        cuts = midpoint_edges(column, counts, _MOST_RANGES)
        room = _MOST_CODES - 3 - len(cuts)
        bands = Binning.of(
            column, counts.astype(np.float64), SMALLEST_CELL, numbers=0, labels=room - 1, cuts=cuts
        )
        return cls.of(bands), bands.of_id.astype(np.uint8).take(column.ids[0])

    @property
    def ranges(self) -> int:
        """The number of ranges."""
        return 0 if self.notation is None else len(self.cuts) + 1

    def code_name(self, code: int) -> str:
        """A code in words. A range's ends are the cuts, so these must be fit to show."""
        if code >= self.ranges:
            return (*self.labels, REST, MISSING)[code - self.ranges]
        ends = [
            spelt(each, isinstance(self.notation, Dates))
            for each in self.cuts[max(code - 1, 0) : code + 1]
        ]
        words = ("from",) * (code > 0) + ("under",) * (code < len(self.cuts))
        return ", ".join(f"{word} {end}" for word, end in zip(words, ends, strict=True)) or "any"

    def encode(self, texts: pl.Series) -> Ints:
        """Each text's code, from that text alone."""
        return self._codes(texts, self._numbers(texts, Conventions()))

    def codes(self, rows: Rows) -> Ints:
        """Each row's code."""
        return self.read(rows)[0]

    def read(self, rows: Rows) -> tuple[Ints, Floats]:
        """Each row's code and, if the column has numbers, its number or NaN."""
        cells = rows.frame[self.name]
        plain = isinstance(self.notation, Numbers) and (
            cells.dtype.is_numeric() or self.notation.decimal_mark == "."
        )
        if plain and (numbers := plain_numbers(rows, self.name, any_size=True)) is not None:
            codes = np.searchsorted(self.cuts, numbers, side="right")
            finite = np.isfinite(numbers)
            return np.where(finite, codes, self.other + 1), np.where(finite, numbers, np.nan)
        texts, places, _ = rows.factorised(self.name)
        known = self.notation and conventions_in(rows, self.name, texts, self.notation)
        numbers = self._numbers(texts, known or Conventions())
        return self._codes(texts, numbers).take(places), numbers.take(places)

    def as_input(self) -> ModelInput:
        """For the check of drift."""
        kind = "dates" if isinstance(self.notation, Dates) else "numbers" if self.ranges else None
        baseline = self.baseline or Baseline.assumed_from(kind, self.cuts, bool(self.labels))
        # With no value of its own, it reads every table alike.
        idle = not self.ranges and not self.labels
        return ModelInput(
            self.name, replace(baseline, unknown=1.0) if idle else baseline, self._values
        )

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file."""
        return asdict(self) | {"cuts": self.cuts.tolist()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Feature":
        """The inverse of `to_json`."""
        cuts, labels = np.array(fields["cuts"], dtype=np.float64), tuple(map(str, fields["labels"]))
        if cuts.ndim != 1 or len(set(labels)) < len(labels):
            raise ValueError("not a column")
        baseline = Baseline.from_json(own) if (own := fields.get("baseline")) else None
        return cls(str(fields["name"]), notation_from(fields["notation"]), cuts, labels, baseline)

    def _values(self, rows: Rows) -> Values:
        codes, numbers = self.read(rows)
        counts = np.bincount(codes, minlength=self.size).astype(np.float64)
        new = rows.only([self.name]).take(np.flatnonzero(codes == self.other)).distinct(self.name)
        dates = counts[: self.ranges].sum() if isinstance(self.notation, Dates) else 0.0
        numbers = numbers[:0] if dates else numbers[codes < self.ranges]
        texts = counts[self.ranges : self.other], new[0].to_list(), new[1].astype(np.float64)
        return Values(numbers, np.ones(len(numbers)), dates, counts[-1], *texts)

    def _numbers(self, texts: pl.Series, known: Conventions) -> Floats:
        """In the fitted spelling, unless another is `known`, or failing that in each cell's own."""
        if self.notation is None:
            return np.full(len(texts), np.nan)
        return numbers_like(texts, self.notation, known, self.labels, self.cuts)

    def _codes(self, texts: pl.Series, numbers: Floats) -> Ints:
        exact = {label: self.ranges + at for at, label in enumerate(self.labels)}
        folded = {_folded(label): code for label, code in reversed(exact.items())}
        known: dict[str | None, int] = {None: self.other + 1}
        known.update(dict.fromkeys(MISSING_WORDS * bool(self.ranges), self.other + 1).items())
        known.update(exact.items())
        codes, words = (
            np.searchsorted(self.cuts, numbers, side="right"),
            np.flatnonzero(np.isnan(numbers)),
        )
        codes[words] = [
            known[text] if text in known else folded.get(_folded(text), self.other)
            for text in texts.gather(words).to_list()
        ]
        return codes


def _baseline(bands: Binning) -> Baseline:
    column, split = bands.column, len(bands.column.numbers)
    counts = column.counts[0].astype(np.float64)
    named = column.labels.is_in([*bands.labels]).to_numpy()
    amounts = 0 if column.dates else split
    numbers = column.numbers[:amounts], counts[:amounts], counts[amounts:split].sum()
    texts = counts[split:-1]
    return Baseline.of(Values(*numbers, counts[-1], texts[named], [], texts[~named]))


def _folded(text: str) -> str:
    """So that True is true, and 1.0 is 1."""
    return re.sub(r"(?<=[0-9])\.0+$", "", text.lower())


def byte_codes(features: Sequence[Feature], rows: Rows) -> Bytes:
    """Shaped (features, rows)."""
    codes = np.empty((len(features), len(rows)), dtype=np.uint8)

    def fill(at: int) -> None:
        codes[at] = features[at].codes(rows)

    in_threads(fill, range(len(features)))
    return codes
