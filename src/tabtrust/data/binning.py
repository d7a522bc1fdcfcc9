"""A column's values in a few bands, with names that give no rare value away."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.bin_order import BinOrder
from tabtrust.data.coding import Coded, conventions_in, plain_numbers
from tabtrust.data.column import OTHER
from tabtrust.data.drift import Baseline, ModelInput, Values
from tabtrust.data.edges import midpoint_edges, quantile_edges, round_edges
from tabtrust.errors import InputError
from tabtrust.kernels import in_threads
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.new_cells import numbers_like
from tabtrust.parsing.notation import Dates, Notation, Numbers, notation_from, spelt
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import SMALLEST_CELL

MISSING, REST = "(missing)", "(all the rest)"
NAMELESS = MISSING, REST, OTHER
"""These stand for no one value, so none of them is a reference for other groups."""

_BARE = r"[-0-9(]|under |before |(?:true|false|yes|no|.)$"
_MOST_GROUP_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """The bands are, in order: ranges of numbers, `labels`, the rest and "missing".

    Each of the `cuts` starts a range. `common` marks the values that may be named.
    """

    column: Coded
    cuts: Floats
    labels: tuple[str, ...]
    of_id: Ints
    common: Flags

    @classmethod
    def of(
        cls,
        column: Coded,
        people: Floats,
        smallest: int,
        *,
        numbers: int,
        labels: int,
        cuts: Floats | None = None,
    ) -> "BinnedColumn":
        """No name is of fewer than `smallest` of the `people` who have each value.

        Up to so many `numbers` and `labels` keep a band each. More numbers are cut at about ten
        round values, with the outer ranges left open, since a maximum is somebody's own.
        """
        common, split = people >= smallest, len(column.numbers)
        cuts = round_edges(column, people, smallest, numbers) if cuts is None else cuts
        commonest = np.argsort(-people[split:-1], kind="stable")[:labels]
        kept = commonest[common[split:-1][commonest]]
        # The mark that `synth` leaves for a rare value is nobody's own.
        kept = np.append(
            kept, np.setdiff1d(np.flatnonzero((column.labels == OTHER).to_numpy()), kept)
        )
        kept = kept[~column.labels.gather(kept).is_in([MISSING, REST]).to_numpy()]
        ranges = len(cuts) + 1 if split else 0
        of_id = np.full(column.size, ranges + len(kept))
        of_id[:split] = np.searchsorted(cuts, column.numbers, side="right")
        of_id[split + kept] = ranges + np.arange(len(kept))
        of_id[split:] += np.append((column.labels == MISSING).to_numpy(), True)
        return cls(column, cuts, tuple(column.labels.gather(kept)), of_id, common)

    @property
    def ranges(self) -> int:
        """The number of ranges."""
        return len(self.cuts) + 1 if len(self.column.numbers) else 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each band in words."""
        return (*(self.span(at, at + 1) for at in range(self.ranges)), *self.labels, REST, MISSING)

    def span(self, start: int, stop: int) -> str:
        """The ranges from `start` up to `stop`, which is not included, in words."""
        numbers, dates = self.column.numbers, self.column.dates
        low, high = np.concatenate([[-np.inf], self.cuts, [np.inf]])[[start, stop]]
        first, last = np.searchsorted(numbers, [low, high])
        if last - first == 1 and self.common[first]:
            return spelt(numbers[first], dates).replace(",", "")
        below, onward = ("before", "or later") if dates else ("under", "or more")
        if stop == self.ranges:
            return (
                f"{spelt(low, dates)} {onward}" if start else "any date" if dates else "any number"
            )
        if not start:
            return f"{below} {spelt(high, dates)}"
        if dates and (years := _years(low, high)):
            return years
        whole = self._whole and low % 1 == high % 1 == 0
        end = spelt(high - 1, dates) if whole else f"{below} {spelt(high, dates)}"
        return f"{spelt(low, dates)} to {end}"

    @cached_property
    def _whole(self) -> bool:
        numbers = self.column.numbers
        return bool(((numbers == np.floor(numbers)) & (abs(numbers) < 1e14)).all())

    def without(self, labels: Collection[str]) -> "BinnedColumn":
        """With some labels made missing."""
        gone = np.array(
            [at >= self.ranges and each in labels for at, each in enumerate(self.names)]
        )
        places = np.where(gone, (~gone).sum() - 1, (~gone).cumsum() - 1)
        kept = tuple(each for each in self.labels if each not in labels)
        return replace(self, labels=kept, of_id=places.take(self.of_id))

    def over(self, ids: Sequence[Ints]) -> "BinnedColumn":
        """The same bands, for other tables of the same values."""
        return replace(self, column=self.column.over(ids))

    def rows(self, table: int) -> Ints:
        """The band of each row."""
        return self.of_id.take(self.column.ids[table])


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' bands that occur. `rows[table]` gives each row's group."""

    columns: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]
    rows: tuple[Ints, ...]

    @classmethod
    def of(cls, bands: Sequence[BinnedColumn]) -> "Groups":
        """In the order of the bands, the first column's changing slowest."""
        lengths = [len(ids) for ids in bands[0].column.ids]
        cells: Ints = np.zeros(sum(lengths), dtype=np.int32)
        values: list[tuple[str, ...]] = [()]
        for each in bands:
            used = np.zeros(len(values) * (size := len(each.names)), dtype=bool)
            cells = cells * np.int64(size) + each.of_id.take(np.concatenate(each.column.ids))
            used[cells] = True
            cells = (used.cumsum(dtype=np.int32) - 1).take(cells)
            values = [(*values[at // size], each.names[at % size]) for at in np.flatnonzero(used)]
        names = tuple(each.column.name for each in bands)
        return cls(names, tuple(values), tuple(np.split(cells, np.cumsum(lengths)[:-1])))

    def coarser(self, bands: Sequence[BinnedColumn]) -> tuple[tuple[tuple[str, ...], ...], Ints]:
        """The groups of only some of the columns, and which of them each of these groups is in."""
        chosen = [self.columns.index(each.column.name) for each in bands]
        places = [{name: at for at, name in enumerate(each.names)} for each in bands]
        own = [tuple(group[at] for at in chosen) for group in self.values]
        values = sorted(set(own), key=lambda group: [*map(dict.get, places, group)])
        numbers = {group: at for at, group in enumerate(values)}
        return tuple(values), np.array([numbers[group] for group in own], dtype=np.int32)

    def __len__(self) -> int:
        return len(self.values)


def quantile_bins(column: Coded, counts: Ints, ranges: int, labels: int) -> Ints:
    """For each id, one of at most `ranges` + `labels` + 2 bins, numbered without gaps.

    They are for counting within one job, and are never named or saved. So the commonest `labels`
    keep a bin however rare they are.
    """
    edges = quantile_edges(column, counts, ranges)
    of_numbers = np.searchsorted(edges, column.numbers, side="right")
    ranks = np.argsort(np.argsort(-counts[len(column.numbers) : -1], kind="stable"))
    bins = np.concatenate([of_numbers, ranges + ranks.clip(max=labels), [ranges + labels + 1]])
    return np.unique(bins, return_inverse=True)[1]


def require_few_columns(names: Sequence[str]) -> None:
    """Refuse more columns of groups than anyone could read the intersections of."""
    if len(names) > _MOST_GROUP_COLUMNS:
        raise InputError(
            f"--groups names {len(names)} columns, and the limit is {_MOST_GROUP_COLUMNS}. "
            "Keep the ones that matter most."
        )


def in_a_sentence(columns: Sequence[str], values: Sequence[str]) -> str:
    """A group by its values alone, unless one means nothing without its column: "SEX 2"."""
    return ", ".join(
        f"{name} {value}" if re.match(_BARE, value, re.IGNORECASE) else value
        for name, value in zip(columns, values, strict=True)
    )


def describe(columns: Sequence[str], values: Sequence[str]) -> str:
    """For example "sex: Female, age: under 30"."""
    return ", ".join(f"{name}: {value}" for name, value in zip(columns, values, strict=True))


def _years(low: float, high: float) -> str | None:
    """For example "2019 to 2021", if both ends are New Year's Days."""
    first, beyond = (spelt(each, True).removesuffix("-01-01") for each in (low, high))
    if not (first + beyond).isdigit():
        return None
    return first if int(beyond) == int(first) + 1 else f"{first} to {int(beyond) - 1}"


Bytes = NDArray[np.uint8]

_MOST_RANGES, _MOST_CODES = 220, 256


@dataclass(frozen=True, eq=False)
class Binning(BinOrder):
    """The codes are, in order: ranges, `labels`, "other" and "missing". Text has no `notation`.

    One that was not made from the rows themselves, as in a private repair, has no `baseline`.
    """

    name: str
    notation: Notation | None
    cuts: Floats
    labels: tuple[str, ...]
    baseline: Baseline | None = None

    @classmethod
    def of(cls, bands: BinnedColumn) -> "Binning":
        """With the same codes as the `bands`."""
        notation = bands.column.notation if bands.ranges else None
        return cls(bands.column.name, notation, bands.cuts, bands.labels, _baseline(bands))

    @classmethod
    def fitted(cls, column: Coded) -> tuple["Binning", Bytes]:
        """As fine as one byte allows, with the column's own codes. No rare text is kept."""
        counts = column.counts[0]
        cuts = midpoint_edges(column, counts, _MOST_RANGES)
        room = _MOST_CODES - 3 - len(cuts)
        bands = BinnedColumn.of(
            column, counts.astype(np.float64), SMALLEST_CELL, numbers=0, labels=room - 1, cuts=cuts
        )
        return cls.of(bands), bands.of_id.astype(np.uint8).take(column.ids[0])

    @property
    def ranges(self) -> int:
        """The number of ranges."""
        return 0 if self.notation is None else len(self.cuts) + 1

    def bin_name(self, code: int) -> str:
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
    def from_json(cls, fields: Mapping[str, Any]) -> "Binning":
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


def _baseline(bands: BinnedColumn) -> Baseline:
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


def byte_codes(features: Sequence[Binning], rows: Rows) -> Bytes:
    """Shaped (features, rows)."""
    codes = np.empty((len(features), len(rows)), dtype=np.uint8)

    def fill(at: int) -> None:
        codes[at] = features[at].codes(rows)

    in_threads(fill, range(len(features)))
    return codes
