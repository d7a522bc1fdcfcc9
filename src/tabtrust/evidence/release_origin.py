"""Whether a released table is a sample of the model whose guarantee is claimed for it.

A model file holds no hash of its rows. The rows of `synth` are a function of the model, so they are
drawn again and compared. Those of `sample` have a seed that nobody kept, so they are put to
two-sample tests against fresh rows, with which a true sample is exchangeable.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Ints
from tabtrust.counting.domain import some_marginals
from tabtrust.counting.keys import Keys, renumber
from tabtrust.errors import InputError
from tabtrust.evaluation.copying import keys_of
from tabtrust.proportions import chi_square_tail, fisher_greater
from tabtrust.report.words import listed
from tabtrust.synthesis.job import _FIRST_SAMPLE_SEED
from tabtrust.synthesis.model import SyntheticModel
from tabtrust.synthesis.release import Release, sample
from tabtrust.table.coding import Coded
from tabtrust.table.column import OTHER, Column
from tabtrust.table.forms import MISSING_WORDS
from tabtrust.table.rows import Rows
from tabtrust.table.sample import Sample
from tabtrust.table.source import Source

# The chance that either family of tests, of fit or of copying, rejects a true sample.
_LEVEL = 1e-4
# Bounds on memory and time. Of a longer table, a random sample is tested.
_MOST_CELLS, _FEWEST_ROWS, _MOST_PAIRS, _MOST_OMITTED = 2**23, 20_000, 300, 20
# The far tail of the chi-square distribution only holds for cells that expect this many rows.
_FULL_CELL = 10
# Values that would fill this many rows are absent by chance once in three million times.
_ABSENT_ROWS = 15
_DRAWN, _RELEASED, _REAL, _EXTREMES = range(4)


@dataclass(frozen=True)
class Origin:
    """`doubt` says why the table is not taken for a sample. An `exact` one was drawn again."""

    doubt: str = ""
    exact: bool = False


def origin_of(model: SyntheticModel, released: Source, real: Source) -> Origin:
    """Leaving out columns, or keeping the rows that meet a condition, keeps the guarantee."""
    (rows, is_whole), (real_rows, _) = _held(released), _held(real)
    known = {column.name for column in model.columns}
    if foreign := [name for name in filled(rows) if name not in known]:
        return Origin(f"The model has no column {listed([*map(repr, foreign)], 4, joint='or')}.")
    if not known & {*rows.names}:
        return Origin("The model has none of its columns.")
    trial = _Trial(model, rows, real_rows, released.is_text)
    # `synth` draws as many rows as the model counts, unless it is told otherwise.
    for length in dict.fromkeys([len(rows), model.rows]) if is_whole else ():
        if 0 < length <= 2 * len(rows):
            again = trial.against(Release(model, length, _FIRST_SAMPLE_SEED))
            if again.is_same():
                return Origin(exact=True)
            if again.has_rows_swapped():
                return Origin("Some of the rows that `synth` wrote have given way to real ones.")
    draw = partial(sample, model, rows=max(2 * len(rows), _FEWEST_ROWS), seed=0)
    fresh = trial.against(draw())
    if strange := fresh.impossible():
        return Origin(f"The model cannot draw some of the values in {listed(strange, 4)}.")
    if (doubt := fresh.doubt()) and (where := fresh.conditions(rows)):
        with suppress(InputError):
            doubt = trial.against(draw(where=where)).doubt()
    return Origin(doubt)


def filled(rows: Rows) -> list[str]:
    """The columns that hold any value."""
    return [name for name in rows.names if rows.distinct(name)[0].is_not_null().any()]


def _held(source: Source) -> tuple[Rows, bool]:
    most = max(_MOST_CELLS // len(source.names), _FEWEST_ROWS)
    held = source.parts().total(partial(Sample.of, most))
    return held.rows, held.is_whole


@dataclass(frozen=True)
class _Trial:
    """Drawn rows are spelt and read as the released ones are, whatever the file's format."""

    model: SyntheticModel
    released: Rows
    real: Rows
    as_text: bool

    def against(self, drawn: Release) -> "_Comparison":
        fresh = replace(self.released, frame=pl.concat(drawn.batches(self.as_text)))
        own = [each for each in self.model.columns if each.name in self.released.names]
        return _Comparison(own, [self._coded(each, fresh) for each in own], self.real.names)

    def _coded(self, column: Column, fresh: Rows) -> Coded:
        """Formats differ in how they write a missing or a rare value, so those are one value."""
        codes = np.append(np.arange(column.size), np.arange(column.ranges))
        ends = np.concatenate([column.low, [np.nan] * (column.size - column.ranges), column.high])
        spell = column.text if self.as_text else column.typed
        extremes = replace(self.released, frame=spell(codes, ends).to_frame())
        real = self.real if column.name in self.real.names else extremes
        coded = Coded.of(column.name, [fresh, self.released, real, extremes])
        blank = coded.labels.is_in([OTHER, column.blank, *MISSING_WORDS]).to_numpy()
        merged = np.arange(coded.size)
        merged[len(coded.numbers) : -1][blank] = coded.missing
        return coded.over([merged[each] for each in coded.ids])


@dataclass(frozen=True)
class _Comparison:
    """The released rows beside drawn ones. `coded` has the values of each of the `columns`."""

    columns: Sequence[Column]
    coded: Sequence[Coded]
    real_names: Sequence[str]

    def is_same(self) -> bool:
        """In any order."""
        drawn, released = (np.sort(keys_of(self.coded, each)) for each in (_DRAWN, _RELEASED))
        return np.array_equal(drawn, released)

    def has_rows_swapped(self) -> bool:
        """Whether the rows are the drawn ones in their order, but for some that are all real."""
        if not self._shared:
            return False
        drawn, released, real = (keys_of(self._shared, each) for each in range(_EXTREMES))
        same = _in_step(released, drawn)
        others = np.append(released[: same.size][~same], released[same.size :])
        follows = _excess(same, _in_step(released, drawn[::-1])) < _LEVEL**2
        return bool(follows and others.size and np.isin(others, real).all())

    def impossible(self) -> list[str]:
        """The columns with a value that the model has no cell for."""
        return [
            each.name
            for column, each in zip(self.columns, self.coded, strict=True)
            if (each.counts[_RELEASED] > 0)[~_possible(column, each)].any()
        ]

    def doubt(self) -> str:
        """What sets the released rows apart from the drawn ones, if anything does."""
        if self._shared and self._copies():
            return "It has more of the real table's rows than the model's samples have."
        if names := self._misfit():
            return f"Its counts of {' by '.join(names)} are too far from the model's for a sample."
        return ""

    def conditions(self, released: Rows) -> dict[str, Any]:
        """The `where` that would explain why common values are absent from the released rows."""
        where: dict[str, Any] = {}
        for each in self.coded:
            own, ids = each.counts[_RELEASED], each.ids[_RELEASED]
            due = each.counts[_DRAWN] * ids.size / each.ids[_DRAWN].size
            # By Good and Turing, chance leaves out about as many rows as there are lone values.
            lone, texts = np.count_nonzero(own == 1), released.texts(each.name)
            is_numeric = ids.max() < len(each.numbers)
            if is_numeric and due.sum() - due[ids.min() : ids.max() + 1].sum() > _ABSENT_ROWS:
                ends = texts[int(ids.argmin())], texts[int(ids.argmax())]
                where[each.name] = dict(zip(("minimum", "maximum"), ends, strict=True))
                due[: ids.min()] = due[ids.max() + 1 :] = 0
            if due[own == 0].sum() > _ABSENT_ROWS + 3 * lone:
                where[each.name] = texts.unique(maintain_order=True).to_list()
        return where

    @cached_property
    def _shared(self) -> list[Coded]:
        """A column that the release leaves empty would keep any row from matching a real one."""
        return [
            each
            for each in self.coded
            if each.name in self.real_names and each.counts[_RELEASED, :-1].any()
        ]

    def _copies(self) -> bool:
        """Real rows are sought whole, and in part in case a column was altered."""
        shared = self._shared
        drawn, released, real = whole = [keys_of(shared, each) for each in range(_EXTREMES)]
        if np.array_equal(np.sort(released), np.sort(real)):
            return True
        tails = [_excess(_in_step(released, real), _in_step(drawn, real)), *_matches(*whole)]
        varied = sorted(shared, key=lambda each: -np.count_nonzero(each.counts[_REAL]))
        for part in [[each] for each in varied[:_MOST_OMITTED]] + [varied[::2], varied[1::2]]:
            if 0 < len(part) < len(shared):
                own = [keys_of(part, each) for each in range(_EXTREMES)]
                tails += _matches(*(one - other for one, other in zip(whole, own, strict=True)))
        return min(tails) < _LEVEL / len(tails)

    def _misfit(self) -> list[str]:
        """The column or the pair that fits worst, if that is beyond chance."""
        coded, drawn = self.coded, self.coded[0].ids[_DRAWN].size
        tails = {(at,): _fit(_cells(each, 100), drawn) for at, each in enumerate(coded)}
        coarse = [_cells(each, 10) for each in coded]
        for (first, _), (second, _) in some_marginals(len(coded), 2, _MOST_PAIRS):
            both = coarse[first] * (coarse[second].max() + 1) + coarse[second]
            tails |= {(first, second): _fit(both, drawn)}
        worst = min(tails, key=tails.__getitem__)
        return [coded[at].name for at in worst] * (tails[worst] < _LEVEL / len(tails))


def _possible(column: Column, coded: Coded) -> Flags:
    """For each value. Inside a wide range any number is, however the table spells it."""
    possible: Flags = coded.counts[[_DRAWN, _EXTREMES]].any(axis=0)
    numbers = len(coded.numbers)
    if (column.low < column.high).any() and not possible[:numbers].any():
        return np.ones_like(possible)
    if (column.low < column.high).any():
        low, high = coded.numbers[possible[:numbers]][[0, -1]]
        slack = 1e-9 * max(abs(low), abs(high))
        possible[:numbers] = (coded.numbers >= low - slack) & (coded.numbers <= high + slack)
    return possible


def _cells(coded: Coded, most: int) -> Ints:
    """The cell of each drawn row and then of each released one."""
    cells = coded.cells(coded.counts[:_REAL].sum(axis=0), most, most)
    return cells[np.concatenate(coded.ids[:_REAL])]


def _fit(cells: Ints, drawn: int) -> float:
    """The p-value of the G test that the first `drawn` rows are distributed as the others are."""
    sides = np.split(cells, [drawn])
    counts = np.array([np.bincount(each, minlength=cells.max() + 1) for each in sides])
    shares = counts.sum(axis=1, keepdims=True) / cells.size
    full = counts.sum(axis=0) * shares.min() >= _FULL_CELL
    counts = np.column_stack([counts[:, full], counts[:, ~full].sum(axis=1)])
    seen = counts > 0
    statistic = 2 * counts[seen] @ np.log(counts[seen] / (shares * counts.sum(axis=0))[seen])
    return chi_square_tail(float(statistic), max(int(full.sum()), 1))


def _matches(drawn: Keys, released: Keys, real: Keys) -> Iterator[float]:
    """P-values for an excess of real rows. Rare rows seldom match by chance, so they tell most."""
    kinds, size = renumber(np.concatenate([drawn, released, real]))
    pooled, of_real = np.split(kinds, [drawn.size + released.size])
    is_real = (np.bincount(of_real, minlength=size) > 0)[pooled]
    repeats = np.bincount(pooled, minlength=size)[pooled]
    is_released = np.arange(pooled.size) >= drawn.size
    for most in (1, 4, math.inf):
        rare = repeats <= most
        yield _excess(is_real[rare & is_released], is_real[rare & ~is_released])


def _in_step(first: Keys, second: Keys) -> Flags:
    """Whether the rows in each position are equal."""
    same: Flags = first[: second.size] == second[: first.size]
    return same


def _excess(hits: Flags, base: Flags) -> float:
    return fisher_greater(int(hits.sum()), hits.size, int(base.sum()), base.size)
