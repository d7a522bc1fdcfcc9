"""Algorithm 3.2 under differential privacy: guess, and check through the curator.

Each round, the curator picks a cell whose guess is far off, and gives the noisy size and gap
of it and its neighbours. A gap that is small, or could be noise, is accepted as it is. The
algorithm's last step, from scores to bins, is left out: it would undo the smaller corrections.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from tabtrust.aggregates.cells import Coder
from tabtrust.aggregates.domain import Domain
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.data.binning import Binning, describe
from tabtrust.data.schema import Schema
from tabtrust.data.values import NO, YES, missing_labels
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.multicalibration import ANY, Definition, GroupShifts
from tabtrust.fairness.calibration.readable import (
    SCORE_STEPS,
    LabelKinds,
    ScoreCoder,
    among,
    folded,
    usable_rows,
)
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import stated_numbers
from tabtrust.privacy.job import PrivateJob
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.privacy.sums import SumQuery
from tabtrust.privacy.views import EncodedView, RawView

_SCORE_MARGIN = 0.002
"""No shift takes a score nearer than this to 0 or 1."""
_DISCOVERY_BUDGET_SHARE = 0.15
"""For finding the values of all undeclared columns of groups."""
_SELECT_BUDGET_SHARE = 0.25
"""The part of a round's budget that chooses a cell. The rest measures its table."""
_LAST_ROUND_BUDGET_SHARE = 0.4
"""Of what the checks and discovery leave, for the round that measures every intersection."""
_ROUNDS_FACTOR, _MIN_ROUNDS, _MAX_ROUNDS = 0.13, 3, 30
"""The rounds are this factor times the root of the rows over the noise, within these bounds."""
_MAX_CELLS = 200_000
"""Intersections times bins of scores. It bounds the time of each choice."""
_MAX_MEASURED_CELLS = 5_000
"""Of a larger table only the chosen cell is measured, since exact noise is slow to draw."""
_ROWS_PER_THRESHOLD = 10
"""With this many times the rows that naming a value takes, a column of a few would show one."""
_GAP_PRIOR_STD, _LAST_GAP_PRIOR_STD = 0.2, 0.04
"""The prior on a cell's mean gap: in a chosen table, and in what is left for the last round."""
_GAP_Z_THRESHOLD = 2.7
"""Sigmas of a gap that earn a shift. Noise gives that to one calibrated cell in 140."""
_SIZE_WEIGHT = 0.5
"""What a row adds to its cell's size, which matters less than the sum of the residuals."""


@dataclass(frozen=True)
class NoisyCheck:
    """One correction, in noisy figures. `gap` is outcome less score."""

    group: str
    scores: tuple[float, float]
    rows: float
    gap: float
    shift: float


@dataclass(frozen=True)
class LabelCoder:
    """0 for no, 1 for yes, 2 for unknown. Without `positive` values, it must be spelt plainly."""

    name: str
    positive: frozenset[str]
    size: int = 3

    def encode(self, texts: pl.Series) -> Ints:
        """Each cell's code, from that cell alone."""
        own = folded(texts)
        yes = among(own, folded(pl.Series(sorted(self.positive or YES))).to_list())
        no = (
            own.is_not_null() & ~missing_labels(texts, self.positive)
            if self.positive
            else own.is_in([*NO])
        )
        return np.select([yes, no.fill_null(False).to_numpy()], [1, 0], 2)


def check_size(features: Iterable[Binning], definition: Definition) -> None:
    """Refuse more cells than can be searched."""
    if math.prod(each.size for each in features) * definition.bins > _MAX_CELLS:
        raise InputError("The groups have too many intersections for a private repair. Name fewer.")


def public_groups(
    names: Sequence[str], schema: Schema, cuts: Mapping[str, Floats], stated: Conventions
) -> dict[str, Binning]:
    """The group columns whose values need no discovery: they are cut by the user, or declared."""
    known = {}
    numbers = stated_numbers(stated)
    for name in names:
        if name in cuts:
            known[name] = Binning(name, numbers, cuts[name], ())
        elif name in schema.fields and schema.fields[name].complete:
            column = schema.fields[name].column
            per_day = getattr(column.notation, "per_day", 1)
            known[name] = Binning(
                name,
                column.notation if column.ranges else None,
                column.low[1:] / per_day,
                column.labels,
            )
    return known


def fit(
    job: PrivateJob,
    label: LabelKinds,
    score: str | None,
    groups: Sequence[str],
    public: Mapping[str, Binning],
    definition: Definition,
) -> tuple[GroupShifts, tuple[NoisyCheck, ...]]:
    """The number of rounds follows from the budget and the noisy number of rows."""
    view, features, rows = _encoded(job.view(), label, score, groups, public, definition)
    budget, guess = view.budget, _Guess.start(features, definition, score is not None)
    affordable = math.sqrt(max(rows, 1) * math.sqrt(budget.rho) / budget.unit.rows_per_person)
    rounds = int(np.clip(_ROUNDS_FACTOR * affordable, _MIN_ROUNDS, _MAX_ROUNDS))
    each_round = budget.left * (1 - _LAST_ROUND_BUDGET_SHARE * bool(features)) / rounds
    for _ in range(rounds):
        query = guess.residuals()
        sums = view.sums(query)
        table, worst = sums.choose_largest(_SELECT_BUDGET_SHARE * each_round, "choose a cell")
        # No row is in two cells of a table, so its other cells are measured for nothing.
        cells = range(size) if (size := query.sizes[table]) <= _MAX_MEASURED_CELLS else [worst]
        noisy = sums.measure(
            table, cells, (1 - _SELECT_BUDGET_SHARE) * each_round, "measure a cell"
        )
        guess = guess.corrected(table, cells, noisy, rows, _GAP_Z_THRESHOLD, _GAP_PRIOR_STD)
    if features:
        # A choice by sums overlooks small groups, so the last round is theirs.
        query, table = guess.residuals(), guess.tables.index(tuple(range(len(features))))
        cells = range(query.sizes[table])
        noisy = view.sums(query).measure(table, cells, budget.left, "measure a cell")
        guess = guess.corrected(table, cells, noisy, rows, 0.0, _LAST_GAP_PRIOR_STD)
    return guess.model, guess.checks


def _encoded(
    view: RawView,
    label: LabelKinds,
    score: str | None,
    groups: Sequence[str],
    public: Mapping[str, Binning],
    definition: Definition,
) -> tuple[EncodedView, tuple[Binning, ...], float]:
    """The groups, label and score as codes; the groups' bins; and the noisy number of rows."""
    scores = [] if score is None else [ScoreCoder(score)]
    rows = min([usable_rows(view, label), *(usable_rows(view, each) for each in scores)])
    features = tuple(_discovered(view, groups, public, rows))
    check_size(features, definition)
    coders: list[Coder] = [*features, LabelCoder(label.name, frozenset(label.wanted)), *scores]
    return view.encode(coders, Domain([each.size for each in coders])), features, rows


@dataclass(frozen=True, eq=False)
class _Guess:
    """The steps so far, and the `tables` of cells: each is some features, the bin, or both."""

    model: GroupShifts
    definition: Definition
    tables: list[tuple[int, ...]]
    scored: bool
    checks: tuple[NoisyCheck, ...] = ()

    @classmethod
    def start(cls, features: tuple[Binning, ...], definition: Definition, scored: bool) -> "_Guess":
        groups, steps = np.zeros((0, len(features)), np.int64), np.zeros((0, 2), np.int64)
        none = groups, steps, np.zeros(0), np.zeros(0)
        axes = range(len(features) + 1)
        tables = [each for size in axes for each in combinations(axes, size + 1)]
        model = GroupShifts(features, definition.width or 1, *none, _SCORE_MARGIN)
        return cls(model, definition, tables, scored)

    def residuals(self) -> SumQuery:
        """Each cell's sum of residuals against the current scores, and its weighted size."""
        count = len(self.model.features)

        def of_rows(codes: Codes) -> tuple[list[Ints], list[Floats]]:
            label = codes[count]
            grid = codes[count + 1] if self.scored else np.full(len(label), SCORE_STEPS // 2)
            scores = self.model.replay(codes[:count], (grid / SCORE_STEPS).clip(max=1))
            known = (label < 2) & (grid <= SCORE_STEPS)
            axes = np.vstack([codes[:count], self.definition.bin_of(scores)])
            cells = (
                np.ravel_multi_index(tuple(axes[list(table)]), self._shape(table))
                for table in self.tables
            )
            values = [label - scores, np.full(len(label), _SIZE_WEIGHT)]
            return [np.where(known, each, -1) for each in cells], values

        sizes = [math.prod(self._shape(table)) for table in self.tables]
        return SumQuery(sizes, (1.0, _SIZE_WEIGHT), of_rows)

    def cell(self, table: int, cell: int) -> tuple[Ints, int]:
        """Its group and its bin."""
        codes = np.full(len(self.model.features) + 1, ANY)
        codes[list(self.tables[table])] = np.unravel_index(cell, self._shape(self.tables[table]))
        return codes[:-1], int(codes[-1])

    def span(self, score_bin: int) -> tuple[float, float]:
        """The scores in a bin."""
        start, stop = (0, self.definition.bins) if score_bin == ANY else (score_bin, score_bin + 1)
        return round(start * self.model.width, 12), min(round(stop * self.model.width, 12), 1)

    def corrected(
        self,
        table: int,
        cells: Sequence[int],
        noisy: NoisyCounts,
        rows: float,
        z_threshold: float,
        prior_std: float,
    ) -> "_Guess":
        """Shift each cell whose noisy gap passes alpha, and `z_threshold` times the noise."""
        totals, sizes, sigma = noisy.counts[0], noisy.counts[1] / _SIZE_WEIGHT, noisy.sigma
        guess, least = self, self.definition.least_cell * rows
        wrong = abs(totals) > np.maximum(0.75 * self.definition.alpha * sizes, z_threshold * sigma)
        large = sizes > max(least, 2 * sigma * math.sqrt(2 * math.log(len(cells) + 1)))
        # Each mean gap is pulled towards 0 by as much as the noise warrants.
        shifts = (wrong & large) * (totals * sizes / (sizes**2 + (sigma / prior_std) ** 2)).clip(
            -1, 1
        )
        # Rises go from the top bin down, and falls from the bottom up, so that few rows move twice.
        for at in (*np.flatnonzero(shifts > 0)[::-1], *np.flatnonzero(shifts < 0)):
            group, score_bin = self.cell(table, cells[at])
            figures = sizes[at], np.clip(totals[at] / sizes[at], -1, 1), shifts[at]
            check = NoisyCheck(
                _in_words(self.model.features, group), self.span(score_bin), *map(float, figures)
            )
            guess = replace(
                guess.shifted(group, score_bin, shifts[at]), checks=(*guess.checks, check)
            )
        return guess

    def shifted(self, group: Ints, score_bin: int, shift: float) -> "_Guess":
        """With one more step."""
        old = self.model
        groups = np.vstack([old.groups, group])
        steps = np.vstack([old.steps, [len(old.groups), score_bin]])
        new = replace(old, groups=groups, steps=steps, shifts=np.append(old.shifts, shift))
        return replace(self, model=new)

    def _shape(self, table: tuple[int, ...]) -> list[int]:
        sizes = [*(each.size for each in self.model.features), self.definition.bins]
        return [sizes[at] for at in table]


def _discovered(
    view: RawView, names: Sequence[str], public: Mapping[str, Binning], rows: float
) -> list[Binning]:
    budget, unknown = view.budget, len(names) - len(public)
    features = []
    for name in names:
        if name in public:
            features.append(public[name])
        else:
            shares = (
                _DISCOVERY_BUDGET_SHARE * budget.rho / unknown,
                budget.discovery_delta / unknown / 1.000001,
            )
            found = view.common_values(name, *shares)
            if not found.values and rows > _ROWS_PER_THRESHOLD * found.threshold:
                raise InputError(
                    f"By a noisy count, no value of {name!r} is common enough to be a group. If it "
                    f"holds amounts, give their ranges, as in --cut {name}=30,50."
                )
            features.append(Binning(name, None, np.zeros(0), found.values))
    return features


def _in_words(features: Sequence[Binning], group: Ints) -> str:
    named = [
        (each, code) for each, code in zip(features, group.tolist(), strict=True) if code != ANY
    ]
    return (
        describe([each.name for each, _ in named], [each.bin_name(code) for each, code in named])
        or "everyone"
    )
