"""Whether a released table is a sample of the model whose guarantee is claimed for it.

A model file holds no hash of its rows. The rows of `synth` are a function of the model, so they are
drawn again and compared. Those of `sample` have a seed that nobody kept, so they are put to
two-sample tests against fresh rows, with which a true sample is exchangeable.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from tabtrust.aggregates.keys import Keys, renumber
from tabtrust.aggregates.proportions import chi_square_tail, fisher_greater
from tabtrust.arrays import Flags, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.data.column import OTHER, Column
from tabtrust.data.conditions import Condition
from tabtrust.errors import InputError
from tabtrust.evaluation.copying import duplicates, is_among, keys_of
from tabtrust.evaluation.two_sample import g_test, marginal_counts
from tabtrust.io.sample import Sample
from tabtrust.io.source import Source
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import listed
from tabtrust.synthesis.model import SyntheticModel
from tabtrust.synthesis.release import FIRST_SAMPLE_SEED, Release

_FALSE_ALARMS = 1e-4
"""The chance that each family of tests rejects a true sample. Set by hand."""
_FALSE_ALARMS_OF_WHOLE_ROWS = 5e-4
"""The search for whole real rows matters most, so it may raise more."""
_MOST_CELLS, _FEWEST_ROWS, _MOST_PAIRS, _MOST_OMITTED = 2**23, 20_000, 300, 20
"""Bounds on memory and time. Of a longer table, a random sample is tested. Set by hand."""
_ABSENT_ROWS = 15
"""Values that would fill this many rows are absent by chance once in three million times."""
_MOST_REAL_SHARE = 0.9
"""Where more of the drawn rows equal real ones, copies only show in the counts. Set by hand."""
_DRAWS = 20
"""The samples from which the variance of those counts is then estimated. Set by hand."""
_NEAR_REAL_ROWS = 2
"""A model whose samples come within so many rows of the real table may also draw it whole."""
_DRAWN, _RELEASED, _REAL, _EXTREMES = range(4)


@dataclass(frozen=True)
class ReleaseOrigin:
    """`problem` says why the table is not taken for a sample. An `exact` one was drawn again."""

    problem: str = ""
    exact: bool = False


def origin_of(model: SyntheticModel, released: Source, real: Source) -> ReleaseOrigin:
    """Leaving out columns, or keeping the rows that meet a condition, keeps the guarantee."""
    held = _held(released)
    rows, length = held.rows, held.length
    known = {column.name for column in model.columns}
    if foreign := [name for name in filled(rows) if name not in known]:
        return ReleaseOrigin(
            f"The model has no column {listed([*map(repr, foreign)], 4, joint='or')}."
        )
    if not known & {*rows.names}:
        return ReleaseOrigin("The model has none of its columns.")
    for key in (key for key in model.keys if key.name in rows.names):
        if not key.matches(rows.distinct(key.name)[0].drop_nulls()).all():
            return ReleaseOrigin(f"The model cannot draw some of the values in {key.name}.")
    if not known & {*rows.names} - {key.name for key in model.keys}:
        return ReleaseOrigin()
    sampler = _Sampler(model, rows, length, _held(real).rows, released.is_text)
    # `synth` draws as many rows as the model counts, unless it is told otherwise.
    for each in dict.fromkeys([length, model.rows]) if held.is_whole else ():
        if 0 < each <= 2 * length:
            again = sampler.against([Release(model, each, FIRST_SAMPLE_SEED)])
            if again.is_drawn():
                return ReleaseOrigin(exact=True)
            if again.has_rows_swapped():
                return ReleaseOrigin(
                    "Some of the rows that `synth` wrote have given way to real ones."
                )
    fresh = sampler.fresh({})
    # Calibration moves a weight off the model's cells.
    weight = model.weights and model.weights.column.name
    if strange := [name for name in fresh.impossible() if name != weight]:
        return ReleaseOrigin(f"The model cannot draw some of the values in {listed(strange, 4)}.")
    if (problem := sampler.problem(fresh, {})) and (where := fresh.conditions(rows)):
        with suppress(InputError):
            problem = sampler.problem(sampler.fresh(where), where)
    return ReleaseOrigin(problem)


def filled(rows: Rows) -> list[str]:
    """The columns that hold any value."""
    return [name for name in rows.names if rows.distinct(name)[0].is_not_null().any()]


def _held(source: Source) -> Sample:
    most = max(_MOST_CELLS // len(source.names), _FEWEST_ROWS)
    return source.parts().total(partial(Sample.of, most))


@dataclass(frozen=True)
class _Sampler:
    """The `released` rows are all or a sample of a table of this `length`."""

    model: SyntheticModel
    released: Rows
    length: int
    real: Rows
    as_text: bool

    def fresh(self, where: Mapping[str, Any]) -> "_Comparison":
        """Balancing favours rare cells the more, the fewer rows it draws. So lengths must match.

        A table much shorter than the real one is drawn as part of one about that long.
        """
        length = max(self.length, min(self.model.rows, _FEWEST_ROWS), _FEWEST_ROWS // _DRAWS)
        return self._draws(max(math.ceil(_FEWEST_ROWS / length), 2), length, where)

    def problem(self, fresh: "_Comparison", where: Mapping[str, Any]) -> str:
        """What sets the released rows apart from drawn ones, if anything does."""
        if fresh.has_copies():
            return "It has more of the real table's rows than the model's samples have."
        if names := fresh.misfit():
            return f"Its counts of {' by '.join(names)} are too far from the model's for a sample."
        is_blind = self.length == len(self.released) and fresh.real_share() > _MOST_REAL_SHARE
        alike = self._draws(_DRAWS, self.length, where) if is_blind else None
        if alike and alike.is_overdispersed():
            return "Its counts are further from the model's than those of an unedited sample are."
        if fresh.is_real() and not (alike and alike.nearest_to_real() <= _NEAR_REAL_ROWS):
            return "It has exactly the real table's rows."
        return ""

    def _draws(self, times: int, length: int, where: Mapping[str, Any]) -> "_Comparison":
        conditions = tuple(Condition.parse(name, test) for name, test in where.items())
        return self.against(
            [Release(self.model, length, seed, conditions) for seed in range(times)]
        )

    def against(self, draws: Sequence[Release]) -> "_Comparison":
        """Drawn rows are spelt and read as the released ones are, whatever the file's format."""
        most = None if self.length == len(self.released) else 2
        frames = [batch for each in draws for batch in islice(each.batches(self.as_text), most)]
        fresh = replace(self.released, frame=pl.concat(frames))
        compared = {*self.released.names} - {key.name for key in self.model.keys}
        own = [each for each in self.model.columns if each.name in compared]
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

    def is_drawn(self) -> bool:
        """Whether the released rows are the drawn ones. Another order could be the real one."""
        return np.array_equal(keys_of(self.coded, _DRAWN), keys_of(self.coded, _RELEASED))

    def is_real(self) -> bool:
        """Whether the released rows are the real ones, in any order."""
        if not self._shared:
            return False
        real, own = (np.sort(keys_of(self._shared, each)) for each in (_REAL, _RELEASED))
        return np.array_equal(real, own)

    def nearest_to_real(self) -> int:
        """The fewest rows in which one of `_DRAWS` samples differs from a real table as long."""
        keys = np.concatenate([keys_of(self._shared, each) for each in (_DRAWN, _REAL)])
        drawn, real = _counts_by_draw(keys)
        return int(abs(drawn - real).sum(axis=1).min()) // 2

    def has_rows_swapped(self) -> bool:
        """Whether the rows are the drawn ones in their order, but for some that are all real."""
        if not self._shared:
            return False
        drawn, released, real = (keys_of(self._shared, each) for each in range(_EXTREMES))
        same = _in_step(released, drawn)
        others = np.append(released[: same.size][~same], released[same.size :])
        follows = _excess(same, _in_step(released, drawn[::-1])) < _FALSE_ALARMS**2
        return bool(follows and others.size and is_among(others, real).all())

    def impossible(self) -> list[str]:
        """The columns with a value that the model has no cell for."""
        return [
            each.name
            for column, each in zip(self.columns, self.coded, strict=True)
            if (each.counts[_RELEASED] > 0)[~_possible(column, each)].any()
        ]

    def real_share(self) -> float:
        """The share of drawn rows that equal a real one, by coincidence."""
        if not self._shared:
            return 0.0
        return float(is_among(keys_of(self._shared, _DRAWN), keys_of(self._shared, _REAL)).mean())

    def is_overdispersed(self) -> bool:
        """Against `_DRAWS` samples of its length, which balancing keeps close to the model.

        The sum of squares is taken as a scaled chi-square (Satterthwaite 1946). The scale is
        doubled, and given a row more, since it is estimated from few draws.
        """
        keys = np.concatenate([keys_of(self.coded, each) for each in (_DRAWN, _RELEASED)])
        drawn, own = _counts_by_draw(keys)
        variances = np.var(drawn, axis=0, ddof=1) + 1 / own.size
        # The counts have a fixed total, which takes away one degree of freedom.
        df = max(int(variances.sum() ** 2 / (variances**2).sum()) - 1, 1)
        squares = ((own - np.mean(drawn, axis=0)) ** 2).sum()
        return chi_square_tail(float(df * squares / variances.sum() / 2), df) < _FALSE_ALARMS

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

    def has_copies(self) -> bool:
        """Real rows are sought whole, and in part in case a column was altered."""
        if not (shared := self._shared):
            return False
        drawn, released, real = whole = [keys_of(shared, each) for each in range(_EXTREMES)]
        if min(of_whole := [*_matches(*whole)]) < _FALSE_ALARMS_OF_WHOLE_ROWS / len(of_whole):
            return True
        tails = [_excess(_in_step(released, real), _in_step(drawn, real))]
        varied = sorted(shared, key=lambda each: -np.count_nonzero(each.counts[_REAL]))
        for part in [[each] for each in varied[:_MOST_OMITTED]] + [varied[::2], varied[1::2]]:
            if 0 < len(part) < len(shared):
                own = [keys_of(part, each) for each in range(_EXTREMES)]
                tails += _matches(*(one - other for one, other in zip(whole, own, strict=True)))
        return min(tails) < _FALSE_ALARMS / len(tails)

    def misfit(self) -> list[str]:
        """The column or the pair that fits worst, if that is beyond chance."""
        coded, tails = self.coded, {}
        for way, bins, most in (1, 100, len(coded)), (2, 10, _MOST_PAIRS):
            codes = [_cells(each, bins) for each in coded]
            is_drawn = np.arange(codes[0].size) < coded[0].ids[_DRAWN].size
            for columns, counts in marginal_counts(codes, is_drawn, way, most).items():
                tails[columns] = g_test(counts)
        worst = min(tails, key=tails.__getitem__)
        return [coded[at].name for at in worst] * (tails[worst] < _FALSE_ALARMS / len(tails))


def _possible(column: Column, coded: Coded) -> Flags:
    """For each value. Inside a wide range any number is, however the table spells it."""
    possible: Flags = coded.counts[_DRAWN] + coded.counts[_EXTREMES] > 0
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
    cells = quantile_bins(coded, coded.counts[:_REAL].sum(axis=0), most, most)
    return cells.take(np.append(coded.ids[_DRAWN], coded.ids[_RELEASED]))


def _matches(drawn: Keys, released: Keys, real: Keys) -> Iterator[float]:
    """P-values for an excess of real rows. Rare rows seldom match by chance, so they tell most."""
    pooled = np.concatenate([drawn, released])
    is_real, repeats = is_among(pooled, real), duplicates(pooled) + 1
    is_released = np.arange(pooled.size) >= drawn.size
    for most in (1, 4, math.inf):
        rare = repeats <= most
        yield _excess(is_real[rare & is_released], is_real[rare & ~is_released])


def _counts_by_draw(keys: Keys) -> tuple[Ints, Ints]:
    """How often each distinct row is in each of `_DRAWS` samples, and in a table after them."""
    kinds, size = renumber(keys)
    counts = np.array([np.bincount(each, minlength=size) for each in np.split(kinds, _DRAWS + 1)])
    return counts[:-1], counts[-1]


def _in_step(first: Keys, second: Keys) -> Flags:
    """Whether the rows in each position are equal."""
    same: Flags = first[: second.size] == second[: first.size]
    return same


def _excess(hits: Flags, base: Flags) -> float:
    return fisher_greater(int(hits.sum()), hits.size, int(base.sum()), base.size)
