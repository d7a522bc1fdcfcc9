"""A column cut into bins. A `Binning` is the rule, and a `BinnedColumn` is that with its rows.

The two are apart so that a model, which holds the first, cannot hold anybody's values. The
strategies that give edges are in `edges`.
"""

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
from tabtrust.data.edges import quantile_edges
from tabtrust.errors import InputError
from tabtrust.kernels import in_threads
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.new_cells import numbers_like
from tabtrust.parsing.notation import Dates, Notation, Numbers, notation_from, spelt
from tabtrust.parsing.rows import Rows

Bytes = NDArray[np.uint8]

MISSING, REST = "(missing)", "(all the rest)"
NAMELESS = MISSING, REST, OTHER
"""These stand for no one value, so none of them is a reference for other groups."""

# Names that mean nothing without their column.
_BARE = r"[-0-9(]|under |before |(?:true|false|yes|no|.)$"
# Four columns have 15 tables of groups and intersections, and each further one doubles that.
_MOST_GROUP_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Binning(BinOrder):
    """Gives each value of a column its bin, in the same way in every table.

    Each of the `edges` starts a range, which stops short of the next. Dates are days since 1970.
    Text has no `notation`, and no ranges. The `baseline` describes the training rows for the check
    of drift, unless they were private.
    """

    name: str
    notation: Notation | None
    edges: Floats
    labels: tuple[str, ...]
    baseline: Baseline | None = None

    @property
    def ranges(self) -> int:
        """The number of bins that hold numbers or dates."""
        return 0 if self.notation is None else len(self.edges) + 1

    @property
    def dates(self) -> bool:
        """Whether the ranges are of days."""
        return isinstance(self.notation, Dates)

    def bounds(self, start: int, stop: int) -> tuple[float, float]:
        """The least number of range `start`, and that of range `stop`. An open end is infinite."""
        low = self.edges[start - 1] if start else -np.inf
        return float(low), float(self.edges[stop - 1] if stop < self.ranges else np.inf)

    def bin_name(self, code: int) -> str:
        """A bin in words, from the edges alone. So those must be fit to show."""
        if code >= self.ranges:
            return (*self.labels, REST, MISSING)[code - self.ranges]
        ends = zip(("from", "under"), self.bounds(code, code + 1), strict=True)
        words = (f"{word} {spelt(end, self.dates)}" for word, end in ends if np.isfinite(end))
        return ", ".join(words) or "any"

    def of_numbers(self, numbers: Floats) -> Ints:
        """Each number's range."""
        return np.searchsorted(self.edges, numbers, side="right")

    def encode(self, texts: pl.Series) -> Ints:
        """Each text's bin, from that text alone, as a private job needs."""
        return self._read(texts, Conventions())[0]

    def codes(self, rows: Rows) -> Ints:
        """Each row's bin."""
        return self.read(rows)[0]

    def read(self, rows: Rows) -> tuple[Ints, Floats]:
        """Each row's bin and, if the column has numbers, its number or NaN."""
        cells = rows.frame[self.name]
        plain = isinstance(self.notation, Numbers) and (
            cells.dtype.is_numeric() or self.notation.decimal_mark == "."
        )
        if plain and (numbers := plain_numbers(rows, self.name, any_size=True)) is not None:
            codes, finite = self.of_numbers(numbers), np.isfinite(numbers)
            return np.where(finite, codes, self.missing), np.where(finite, numbers, np.nan)
        texts, places, _ = rows.factorised(self.name)
        known = self.notation and conventions_in(rows, self.name, texts, self.notation)
        codes, numbers = self._read(texts, known or Conventions())
        return codes.take(places), numbers.take(places)

    def as_input(self) -> ModelInput:
        """For the check of drift."""
        kind = "dates" if self.dates else "numbers" if self.ranges else None
        baseline = self.baseline or Baseline.assumed_from(kind, self.edges, bool(self.labels))
        # With no value of its own, it reads every table alike.
        idle = not self.ranges and not self.labels
        return ModelInput(
            self.name, replace(baseline, unknown=1.0) if idle else baseline, self._values
        )

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file, which calls the edges cuts."""
        fields = asdict(self) | {"edges": self.edges.tolist()}
        return {"cuts" if key == "edges" else key: value for key, value in fields.items()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Binning":
        """The inverse of `to_json`."""
        edges = np.array(fields["cuts"], dtype=np.float64)
        labels = tuple(map(str, fields["labels"]))
        if edges.ndim != 1 or len(set(labels)) < len(labels):
            raise ValueError("not a column")
        baseline = Baseline.from_json(own) if (own := fields.get("baseline")) else None
        return cls(str(fields["name"]), notation_from(fields["notation"]), edges, labels, baseline)

    def _read(self, texts: pl.Series, known: Conventions) -> tuple[Ints, Floats]:
        numbers = np.full(len(texts), np.nan)
        if self.notation is not None:
            numbers = numbers_like(texts, self.notation, known, self.labels, self.edges)
        exact = {label: code for code, label in enumerate(self.labels, self.ranges)}
        folded = {_folded(label): code for label, code in reversed(exact.items())}
        gaps: list[str | None] = [None, *MISSING_WORDS * bool(self.ranges)]
        of_text = dict.fromkeys(gaps, self.missing) | exact
        codes, words = self.of_numbers(numbers), np.flatnonzero(np.isnan(numbers))
        codes[words] = [
            of_text[text] if text in of_text else folded.get(_folded(text), self.other)
            for text in texts.gather(words).to_list()
        ]
        return codes, numbers

    def _values(self, rows: Rows) -> Values:
        codes, numbers = self.read(rows)
        counts = np.bincount(codes, minlength=self.size).astype(np.float64)
        new: tuple[list[str], Floats] = [], np.zeros(0)
        if counts[self.other]:
            others = rows.only([self.name]).take(np.flatnonzero(codes == self.other))
            spellings, times = others.distinct(self.name)
            new = spellings.to_list(), times.astype(np.float64)
        dates = counts[: self.ranges].sum() if self.dates else 0.0
        numbers = numbers[:0] if dates else numbers[codes < self.ranges]
        texts = counts[self.ranges : self.other], *new
        return Values(numbers, np.ones(len(numbers)), dates, counts[-1], *texts)


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """A `column` under a `binning`, with names for the bins that give no rare value away.

    `of_id` gives the bin of each of the column's values, and `common` those that may be named.
    """

    binning: Binning
    column: Coded
    of_id: Ints
    common: Flags

    @classmethod
    def of(
        cls, column: Coded, people: Floats, smallest: int, *, edges: Floats, labels: int
    ) -> "BinnedColumn":
        """The numbers are cut at the `edges`, and up to so many `labels` keep a bin each.

        No name is of fewer than `smallest` of the `people` who have each value.
        """
        common, split = people >= smallest, len(column.numbers)
        commonest = np.argsort(-people[split:-1], kind="stable")[:labels]
        kept = commonest[common[split:-1][commonest]]
        # What `synth` writes in place of a rare value is nobody's own.
        kept = np.append(kept, np.setdiff1d(np.flatnonzero(_among(column, [OTHER])), kept))
        kept = kept[~_among(column, [MISSING, REST])[kept]]
        notation = column.notation if split else None
        binning = Binning(column.name, notation, edges, tuple(column.labels.gather(kept)))
        of_id = np.full(column.size, binning.other)
        of_id[:split] = binning.of_numbers(column.numbers)
        of_id[split + kept] = binning.ranges + np.arange(len(kept))
        of_id[split:][np.append(_among(column, [MISSING]), True)] = binning.missing
        return cls(binning, column, of_id, common)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each bin in words."""
        ranges = (self.span(at, at + 1) for at in range(self.binning.ranges))
        return (*ranges, *self.binning.labels, REST, MISSING)

    def span(self, start: int, stop: int) -> str:
        """The ranges from `start` up to `stop`, which is not included, in words.

        The outer ranges are left open, since a maximum is somebody's own.
        """
        numbers, dates = self.column.numbers, self.binning.dates
        low, high = self.binning.bounds(start, stop)
        first, last = np.searchsorted(numbers, [low, high])
        if last - first == 1 and self.common[first]:
            return spelt(numbers[first], dates).replace(",", "")
        is_closed = start > 0 and stop < self.binning.ranges
        if is_closed and dates and (years := _years(low, high)):
            return years
        if is_closed and self._whole and low % 1 == high % 1 == 0:
            return f"{spelt(low, dates)} to {spelt(high - 1, dates)}"
        since, until = (spelt(end, dates) if np.isfinite(end) else "" for end in (low, high))
        return range_name(since, until, dates)

    def rows(self, table: int) -> Ints:
        """The bin of each row."""
        return self.of_id.take(self.column.ids[table])

    def over(self, ids: Sequence[Ints]) -> "BinnedColumn":
        """The same bins, for other tables of the same values."""
        return replace(self, column=self.column.over(ids))

    def with_labels(self, labels: Sequence[str], missing: Collection[str] = ()) -> "BinnedColumn":
        """With bins for these labels alone. The others are `missing`, or else join the rest."""
        old, new = self.binning, replace(self.binning, labels=tuple(labels))
        codes = dict.fromkeys(missing, new.missing)
        codes |= {label: code for code, label in enumerate(labels, new.ranges)}
        named = (codes.get(label, new.other) for label in old.labels)
        places = np.array([*range(old.ranges), *named, new.other, new.missing])
        return replace(self, binning=new, of_id=places.take(self.of_id))

    def without(self, labels: Collection[str]) -> "BinnedColumn":
        """With some labels made missing."""
        kept = [each for each in self.binning.labels if each not in labels]
        return self.with_labels(kept, labels)

    def for_model(self) -> Binning:
        """The binning, with the first table as its baseline."""
        column, split = self.column, len(self.column.numbers)
        counts = column.counts[0].astype(np.float64)
        named = _among(column, [*self.binning.labels])
        amounts = 0 if column.dates else split
        numbers = column.numbers[:amounts], counts[:amounts], counts[amounts:split].sum()
        texts = counts[split:-1]
        values = Values(*numbers, counts[-1], texts[named], [], texts[~named])
        return replace(self.binning, baseline=Baseline.of(values))

    @cached_property
    def _whole(self) -> bool:
        numbers = self.column.numbers
        return bool(((numbers == np.floor(numbers)) & (abs(numbers) < 1e14)).all())


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' bins that occur. `rows[table]` gives each row's group."""

    columns: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]
    rows: tuple[Ints, ...]

    @classmethod
    def of(cls, binned: Sequence[BinnedColumn]) -> "Groups":
        """In the order of the bins, the first column's changing slowest."""
        lengths = [len(ids) for ids in binned[0].column.ids]
        cells: Ints = np.zeros(sum(lengths), dtype=np.int32)
        values: list[tuple[str, ...]] = [()]
        for each in binned:
            used = np.zeros(len(values) * (size := len(each.names)), dtype=bool)
            cells = cells * np.int64(size) + each.of_id.take(np.concatenate(each.column.ids))
            used[cells] = True
            cells = (used.cumsum(dtype=np.int32) - 1).take(cells)
            values = [(*values[at // size], each.names[at % size]) for at in np.flatnonzero(used)]
        names = tuple(each.column.name for each in binned)
        return cls(names, tuple(values), tuple(np.split(cells, np.cumsum(lengths)[:-1])))

    def coarser(self, binned: Sequence[BinnedColumn]) -> tuple[tuple[tuple[str, ...], ...], Ints]:
        """The groups of only some of the columns, and which of them each of these groups is in."""
        chosen = [self.columns.index(each.column.name) for each in binned]
        places = [{name: at for at, name in enumerate(each.names)} for each in binned]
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
    # The numbers are sorted, so it is quicker to find the edges among them than the reverse.
    starts = np.searchsorted(column.numbers, quantile_edges(column, counts, ranges))
    of_numbers = np.arange(len(starts) + 1).repeat(np.diff([0, *starts, len(column.numbers)]))
    ranks = np.argsort(np.argsort(-counts[len(column.numbers) : -1], kind="stable"))
    bins = np.concatenate([of_numbers, ranges + ranks.clip(max=labels), [ranges + labels + 1]])
    return np.unique(bins, return_inverse=True)[1]


def byte_codes(binnings: Sequence[Binning], rows: Rows) -> Bytes:
    """Shaped (binnings, rows)."""
    codes = np.empty((len(binnings), len(rows)), dtype=np.uint8)

    def fill(at: int) -> None:
        codes[at] = binnings[at].codes(rows)

    in_threads(fill, range(len(binnings)))
    return codes


def range_name(low: str, high: str, dates: bool) -> str:
    """A range that includes `low` and stops short of `high`. An open end is empty."""
    below, onward = ("before", "or later") if dates else ("under", "or more")
    if low:
        return f"{low} to {below} {high}" if high else f"{low} {onward}"
    return f"{below} {high}" if high else "any date" if dates else "any number"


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


def _among(column: Coded, texts: list[str]) -> Flags:
    """For each label. A column of numbers has none, and is spared the cost of calling polars."""
    return column.labels.is_in(texts).to_numpy() if len(column.labels) else np.zeros(0, dtype=bool)


def _years(low: float, high: float) -> str | None:
    """For example "2019 to 2021", if both ends are New Year's Days."""
    first, beyond = (spelt(each, True).removesuffix("-01-01") for each in (low, high))
    if not (first + beyond).isdigit():
        return None
    return first if int(beyond) == int(first) + 1 else f"{first} to {int(beyond) - 1}"


def _folded(text: str) -> str:
    """So that True is true, and 1.0 is 1."""
    return re.sub(r"(?<=[0-9])\.0+$", "", text.lower())
