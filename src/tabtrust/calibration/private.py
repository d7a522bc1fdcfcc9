"""Algorithm 3.2 under differential privacy: guess, and check through the curator.

Each round, the curator picks a cell whose guess is far off, and gives its noisy size and gap. A
gap that is small, or could be noise, is accepted as it is. No code here sees a row.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.calibration.features import Feature
from tabtrust.calibration.listed import ANY, Definition, Listed
from tabtrust.counting.domain import Domain
from tabtrust.errors import InputError
from tabtrust.fairness.outcomes import NO, YES
from tabtrust.privacy.curator import Coder, Curator, Residuals
from tabtrust.table.bands import describe
from tabtrust.table.forms import MISSING_WORDS
from tabtrust.table.notation import Numbers
from tabtrust.table.schema import Schema

_LEVELS = 1024
_CHECK_SHARE, _DISCOVERY_SHARE, _LEVEL_SHARE = 0.01, 0.15, 0.08
_CHOICE_SHARE = 0.5
_MOST_CELLS = 200_000
_TYPICAL_GAP = 0.2


@dataclass(frozen=True)
class Check:
    """One round, in noisy figures. `gap` is outcome less score. A `shift` of 0 accepts it."""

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
        folded = texts.str.to_lowercase().str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
        yes = folded.is_in([*(self.positive or YES)]).fill_null(False).to_numpy()
        no = (
            folded.is_not_null() & ~texts.is_in(MISSING_WORDS)
            if self.positive
            else folded.is_in([*NO])
        )
        return np.select([yes, no.fill_null(False).to_numpy()], [1, 0], 2)


@dataclass(frozen=True)
class ScoreCoder:
    """A probability's place on a fine grid. The last code is for anything else."""

    name: str
    size: int = _LEVELS + 1

    def encode(self, texts: pl.Series) -> Ints:
        """Each cell's code, from that cell alone."""
        scores = Numbers(decimal_mark=",").parse(texts)
        return np.where(
            (scores >= 0) & (scores <= 1), (scores * _LEVELS).clip(max=_LEVELS - 1), _LEVELS
        ).astype(np.int64)


def public_groups(
    names: Sequence[str], schema: Schema, cuts: Mapping[str, Floats]
) -> dict[str, Feature]:
    """The group columns whose values need no discovery: they are cut by the user, or declared."""
    known = {}
    for name in names:
        if name in cuts:
            known[name] = Feature(name, Numbers(), cuts[name], ())
        elif name in schema.fields and schema.fields[name].complete:
            column = schema.fields[name].column
            per_day = getattr(column.notation, "per_day", 1)
            known[name] = Feature(
                name,
                column.notation if column.ranges else None,
                column.low[1:] / per_day,
                column.labels,
            )
    return known


def fit(
    curator: Curator,
    label: LabelCoder,
    score: str | None,
    groups: Sequence[str],
    public: Mapping[str, Feature],
    definition: Definition,
) -> tuple[Listed, tuple[Check, ...]]:
    """The number of rounds follows from the budget and the noisy number of rows."""
    rho = curator.budget.rho
    judged: list[LabelCoder | ScoreCoder] = [label] if score is None else [label, ScoreCoder(score)]
    rows = min(_usable(curator, coder, _CHECK_SHARE * rho) for coder in judged)
    features = tuple(_discovered(curator, groups, public))
    coders: list[Coder] = [*features, *judged]
    curator.encode(coders, Domain([each.size for each in coders]))
    guess = _Guess.start(features, definition, score is not None)
    rounds = int(
        np.clip(0.6 * math.sqrt(max(rows, 1) * math.sqrt(rho) / curator.rows_per_person), 4, 60)
    )
    each_round, checks = (curator.budget.left - _LEVEL_SHARE * rho) / rounds, []
    for _ in range(rounds):
        table, cell = curator.choose_cell(guess.residuals(), _CHOICE_SHARE * each_round)
        (total,), (size,), sigma = curator.measure_cells(
            guess.residuals(), table, [cell], (1 - _CHOICE_SHARE) * each_round
        )
        wrong = abs(total) > max(0.75 * definition.alpha * size, sigma)
        large = size > max(definition.least_cell * rows, 2 * sigma)
        shift = _shrunk(total, size, sigma) if wrong and large else 0.0
        group, band = guess.cell(table, cell)
        checks.append(
            Check(
                _in_words(features, group),
                guess.span(band),
                max(size, 0),
                float(np.clip(total / max(size, 1), -1, 1)),
                shift,
            )
        )
        guess = guess.shifted(group, band, shift) if shift else guess
    middles = np.array([sum(guess.span(band)) / 2 for band in range(definition.bins)])
    totals, sizes, sigma = curator.measure_cells(
        guess.residuals(middles), 0, range(definition.bins), curator.budget.left
    )
    reach = definition.width or 1
    levels = middles + np.array(
        [_shrunk(*each, sigma, reach / 2) for each in zip(totals, sizes, strict=True)]
    ).clip(-reach, reach)
    return replace(guess.model, levels=levels.clip(reach / 50, 1 - reach / 50)), tuple(checks)


@dataclass(frozen=True, eq=False)
class _Guess:
    """The steps so far, and the `tables` of cells: each a set of features, by bins of the score."""

    model: Listed
    definition: Definition
    tables: list[tuple[int, ...]]
    scored: bool

    @classmethod
    def start(cls, features: tuple[Feature, ...], definition: Definition, scored: bool) -> "_Guess":
        if math.prod(each.size for each in features) * definition.bins > _MOST_CELLS:
            raise InputError(
                "The groups have too many intersections for a private repair. Name fewer."
            )
        none = (
            np.zeros((0, len(features)), np.int64),
            np.zeros((0, 2), np.int64),
            np.zeros(0),
            np.zeros(0),
        )
        every = range(len(features))
        tables = [each for size in range(len(features) + 1) for each in combinations(every, size)]
        return cls(Listed(features, definition.width or 1, *none), definition, tables, scored)

    def residuals(self, levels: Floats | None = None) -> Residuals:
        """Against the current scores or, if given, against a level for each bin."""
        count = len(self.model.features)

        def of_rows(codes: Codes) -> tuple[list[Ints], Floats]:
            label = codes[count]
            grid = codes[count + 1] if self.scored else np.full(len(label), (_LEVELS - 1) / 2)
            scores = self.model.replay(codes[:count], ((grid + 0.5) / _LEVELS).clip(max=1))
            bins, known = self.definition.bin_of(scores), (label < 2) & (grid < _LEVELS)
            cells = (
                np.ravel_multi_index([*codes[list(table)], bins], self._shape(table))
                for table in self.tables
            )
            return [np.where(known, each, -1) for each in cells], label - (
                scores if levels is None else levels[bins]
            )

        return Residuals([math.prod(self._shape(table)) for table in self.tables], of_rows)

    def cell(self, table: int, cell: int) -> tuple[Ints, int]:
        """Its group and its bin."""
        *codes, band = np.unravel_index(cell, self._shape(self.tables[table]))
        group = np.full(len(self.model.features), ANY)
        group[list(self.tables[table])] = codes
        return group, int(band)

    def span(self, band: int) -> tuple[float, float]:
        """The scores in a bin."""
        return round(band * self.model.width, 12), min(round((band + 1) * self.model.width, 12), 1)

    def shifted(self, group: Ints, band: int, shift: float) -> "_Guess":
        """With one more step."""
        old = self.model
        groups, steps = (
            np.vstack([old.groups, group]),
            np.vstack([old.steps, [len(old.groups), band]]),
        )
        return replace(
            self,
            model=replace(old, groups=groups, steps=steps, shifts=np.append(old.shifts, shift)),
        )

    def _shape(self, table: tuple[int, ...]) -> list[int]:
        return [*(self.model.features[at].size for at in table), self.definition.bins]


def _usable(curator: Curator, coder: LabelCoder | ScoreCoder, rho: float) -> float:
    """The noisy number of rows that have this column. If most lack it, the settings are wrong."""
    noisy = curator.histogram(_Usable(coder), rho, "check the label and the score")
    good, bad = noisy.counts
    if bad > max(good, 5 * noisy.sigma):
        advice = (
            "as yes or no. Say what means yes with --positive"
            if isinstance(coder, LabelCoder)
            else "as a probability. Rescale it to lie from 0 to 1"
        )
        raise InputError(f"By a noisy count, most of {coder.name!r} cannot be read {advice}.")
    return float(good)


@dataclass(frozen=True)
class _Usable:
    coder: LabelCoder | ScoreCoder
    size: int = 2

    @property
    def name(self) -> str:
        return self.coder.name

    def encode(self, texts: pl.Series) -> Ints:
        return np.where(self.coder.encode(texts) == self.coder.size - 1, 1, 0)


def _discovered(
    curator: Curator, names: Sequence[str], public: Mapping[str, Feature]
) -> list[Feature]:
    budget, unknown = curator.budget, len(names) - len(public)
    features = []
    for name in names:
        if name in public:
            features.append(public[name])
        else:
            shares = (
                _DISCOVERY_SHARE * budget.rho / unknown,
                budget.discovery_delta / unknown / 1.000001,
            )
            features.append(
                Feature(name, None, np.zeros(0), curator.common_values(name, *shares).values)
            )
    return features


def _shrunk(total: float, size: float, sigma: float, typical: float = _TYPICAL_GAP) -> float:
    """The mean gap, pulled towards 0 by as much as the noise warrants."""
    size = max(size, 0)
    return float(np.clip(total * size / (size**2 + (sigma / typical) ** 2), -1, 1))


def _in_words(features: Sequence[Feature], group: Ints) -> str:
    named = [
        (each, code) for each, code in zip(features, group.tolist(), strict=True) if code != ANY
    ]
    return (
        describe([each.name for each, _ in named], [each.code_name(code) for each, code in named])
        or "everyone"
    )
