"""The domain of a synthetic column: from text to codes, and back to values that look the same.

Unlike a `Binning` it is drawn from, so its ranges are closed and may have gaps between them. It
also matches a text exactly, as did the noisy counts that found its labels, where a `Binning`
forgives another case or notation.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.data.bin_order import BinOrder
from tabtrust.parsing.codes import nearest_parent
from tabtrust.parsing.grids import Grid, Months, Weekdays
from tabtrust.parsing.notation import Notation, notation_from
from tabtrust.parsing.rows import escape
from tabtrust.parsing.spacing import in_words

OTHER = "(other)"
MAX_BINS = 10_000
"""The most values that a column tells apart. Chosen by hand, well within a code's 16 bits."""


def _none() -> Floats:
    return np.zeros(0)


@dataclass(frozen=True, eq=False)
class Column(BinOrder):
    """Bins that values can be drawn from.

    Range i runs from `low[i]` to `high[i]`, both included; a spike has them equal. A number
    outside every range joins the range before it (or the first), unless the ranges are a
    `listed` set of values, when it is "other". `blank` is how text files spell a missing value.
    Inside range i, the density of drawn values goes as their size to the power `slopes[i]`.

    The `parents` are those labels, such as 25*, that take the codes with no label of their own.
    A text column of `numerals` holds numbers that were taken for codes.
    """

    name: str
    notation: Notation | None = None
    low: Floats = field(default_factory=_none)
    high: Floats = field(default_factory=_none)
    labels: tuple[str, ...] = ()
    listed: bool = False
    boolean: bool = False
    true_labels: tuple[str, ...] = ()
    missing_words: tuple[str, ...] = ()
    blank: str = ""
    slopes: tuple[float, ...] = ()
    parents: tuple[str, ...] = ()
    numerals: bool = False

    @property
    def ranges(self) -> int:
        """The number of bins that hold numbers or dates."""
        return len(self.low)

    @property
    def is_text(self) -> bool:
        """Whether the column comes out as text even in a typed table."""
        return not self.boolean and (self.notation is None or bool(self.labels))

    @property
    def pooled(self) -> list[int]:
        """The bins that stand for values with no label of their own."""
        return [self.other, *(self.ranges + self.labels.index(each) for each in self.parents)]

    @property
    def spacing(self) -> str:
        """The grid that its values keep to, such as "steps of 500". Empty if there is none."""
        return in_words(self.notation)

    def as_boolean(self) -> "Column":
        """This column as one of booleans, if its labels are all spellings of true and false."""
        if not self.labels or {label.lower() for label in self.labels} - {"true", "false"}:
            return self
        true = tuple(label for label in self.labels if label.lower() == "true")
        return replace(self, boolean=True, true_labels=true)

    def encode(self, texts: pl.Series) -> Ints:
        """Each text's bin. Every text has exactly one, whatever the others are."""
        codes = np.full(len(texts), self.other, dtype=np.int64)
        if self.notation is not None and self.ranges:
            values = self.notation.parse(texts)
            # polars searches several times faster than numpy.
            after = pl.Series(self.low).search_sorted(pl.Series(values), "right").to_numpy()
            nearest = after.clip(min=1) - 1
            placed = values == self.low[nearest] if self.listed else ~np.isnan(values)
            codes = np.where(placed, nearest, codes)
        codes[texts.is_in(list(self.missing_words)).fill_null(True).to_numpy()] = self.missing
        if self.labels:
            found = texts.cast(pl.Enum(self.labels), strict=False).to_physical().cast(pl.Int64)
            label = found.fill_null(-1).to_numpy()
            codes = np.where(label >= 0, self.ranges + label, codes)
        if self.parents:
            rest = np.flatnonzero(codes == self.other)
            places = {label: self.ranges + at for at, label in enumerate(self.labels)}
            bins = np.array([*(places[parent] for parent in self.parents), self.other])
            codes[rest] = bins.take(nearest_parent(texts.gather(rest), self.parents))
        return codes

    def numbers(self, texts: pl.Series) -> Floats:
        """Each text's number or date, or NaN if it is missing or a word."""
        assert self.notation is not None
        is_word = texts.is_in([*self.missing_words, *self.labels]).fill_null(True).to_numpy()
        return np.where(is_word, np.nan, self.notation.parse(texts))

    def range_of(self, values: Floats) -> Ints:
        """The last range that starts at or below each value, or else the first."""
        return (np.searchsorted(self.low, values, side="right") - 1).clip(min=0)

    def draw(self, codes: Ints, rng: np.random.Generator) -> Floats:
        """A value from inside each code's range, or NaN if it is not a range."""
        if self.notation is None:
            return np.full(codes.size, np.nan)
        beyond = self.size - self.ranges
        values: Floats = np.append(self.low, np.full(beyond, np.nan)).take(codes)
        wide = np.flatnonzero(np.append(self.low < self.high, [False] * beyond).take(codes))
        ranges = codes[wide]
        slopes = np.array(self.slopes or [0.0] * self.ranges).take(ranges)
        # What overflows near the largest float is clipped back into its range.
        with np.errstate(over="ignore"):
            low, high = (ends.take(ranges) for ends in self._drawn_ends(self.notation))
            values[wide] = _spread(self.notation.grid, low, high, slopes, rng)
        return values

    def typed(self, codes: Ints, values: Floats) -> pl.Series:
        """The column for a frame or a Parquet file."""
        if self.boolean:
            truths = [label in self.true_labels for label in self.labels]
            return pl.Series([*truths, None, None], dtype=pl.Boolean).gather(codes).alias(self.name)
        if self.notation is None or self.is_text:
            return self._spell(codes, values, pl.Series(self.labels, dtype=pl.String), None)
        return self.notation.typed(values).alias(self.name)

    def text(self, codes: Ints, values: Floats) -> pl.Series:
        """The column for a text file."""
        labels = escape(pl.Series(self.labels, dtype=pl.String))
        return self._spell(codes, values, labels, self.blank or None)

    def bin_names(self) -> list[str]:
        """Each bin in words."""
        names: list[str] = []
        if self.notation is not None:
            ends = zip(self.notation.text(self.low), self.notation.text(self.high), strict=True)
            names = [low if low == high else f"{low} to {high}" for low, high in ends]
        return [*names, *self.labels, OTHER, "(missing)"]

    def span(self, first: int, last: int) -> str:
        """The ranges from `first` to `last`, in words."""
        return replace(self, low=self.low[[first]], high=self.high[[last]]).bin_names()[0]

    def group_names(self, groups: Ints) -> list[str]:
        """Each group of bins in words, with neighbouring ranges run together."""
        of_ranges = groups[: self.ranges]
        opens = np.diff(of_ranges, prepend=-1) != 0
        runs = replace(self, low=self.low[opens], high=self.high[np.roll(opens, -1)])
        parts: list[list[str]] = [[] for _ in range(groups.max() + 1)]
        for group, name in zip(
            [*of_ranges[opens], *groups[self.ranges :]], runs.bin_names(), strict=True
        ):
            parts[group].append(name)
        return [" | ".join(names) for names in parts]

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file."""
        return asdict(self) | {"low": self.low.tolist(), "high": self.high.tolist()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Column":
        """The inverse of `to_json`."""
        low, high = np.array([fields["low"], fields["high"]], dtype=np.float64)
        texts = {
            key: tuple(map(str, fields[key])) for key in ("labels", "true_labels", "missing_words")
        }
        notation = notation_from(fields["notation"])
        parts: dict[str, Any] = {**fields, **texts, "low": low, "high": high, "notation": notation}
        parts["slopes"] = tuple(map(float, fields["slopes"]))
        parts["parents"] = tuple(map(str, fields.get("parents", ())))
        column = cls(**parts)
        if len({*column.parents} & {*column.labels}) < len(column.parents):
            raise ValueError("not the parents among these labels")
        if len(column.slopes) not in (0, column.ranges) or not all(
            abs(slope) <= 10 for slope in column.slopes
        ):
            raise ValueError("not the slopes of these ranges")
        if column.size > 2**16 or not np.isfinite([low, high]).all() or (low > high).any():
            raise ValueError("not a column")
        return column

    def _drawn_ends(self, notation: Notation) -> tuple[Floats, Floats]:
        """A range may end off a coarse grid, at a declared bound. Its values keep to the grid."""
        grid = notation.grid
        if notation.spacing is None and not isinstance(grid, Months):
            return self.low, self.high
        low, high = grid.at_or_above(self.low), grid.at_or_below(self.high)
        return np.where(low <= high, low, self.low), np.where(low <= high, high, self.high)

    def _spell(
        self, codes: Ints, values: Floats, labels: pl.Series, blank: str | None
    ) -> pl.Series:
        ends = pl.Series([OTHER if self.is_text else blank, blank], dtype=pl.String)
        if self.notation is None or not self.ranges:
            return pl.concat([labels, ends], rechunk=True).gather(codes).alias(self.name)
        # Most values are their range's first, and that is spelt only once.
        firsts = np.append(self.low, np.full(self.size - self.ranges, np.nan)).take(codes)
        others = np.flatnonzero((codes < self.ranges) & (values != firsts))
        words = [self.notation.text(self.low), labels, ends, self.notation.text(values[others])]
        places = codes.astype(np.uint32)
        places[others] = self.size + np.arange(others.size)
        return pl.concat(words, rechunk=True).gather(places).alias(self.name)


def _spread(
    grid: Grid, low: Floats, high: Floats, slopes: Floats, rng: np.random.Generator
) -> Floats:
    uniforms = rng.random(low.size)
    if isinstance(grid, Weekdays):
        # Rounding would give Fridays and Mondays the weekend's share too.
        first, last = grid.index(low), grid.index(high)
        return np.clip(grid.point(first + np.floor(uniforms * (last - first + 1))), low, high)
    start, stop = low - grid.step / 2, high + grid.step / 2
    values = start * (1 - uniforms) + stop * uniforms
    bent = np.flatnonzero((slopes != 0) & ((start > 0) | (stop < 0)))
    # The inverse of a power law's distribution function, which has a pole at a slope of -1.
    power = np.where(slopes[bent] == -1, 1e-6, slopes[bent] + 1)
    rise = (stop[bent] / start[bent]) ** power - 1
    values[bent] = start[bent] * (1 + uniforms[bent] * rise) ** (1 / power)
    return np.clip(grid.point(grid.index(values)) if grid.step else values, low, high)
