"""All the measures of usefulness, taken together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np
import polars as pl

from tabtrust.aggregates.domain import Marginal, at_level, some_marginals
from tabtrust.arrays import Floats
from tabtrust.data.binning import BinnedColumn
from tabtrust.data.coding import Coded
from tabtrust.data.column import MAX_BINS
from tabtrust.data.identifiers import named_like_identifier
from tabtrust.errors import InputError
from tabtrust.evaluation.parents import with_parents
from tabtrust.evaluation.publishing import ReleasePublisher
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.evaluation.usefulness import association, profiles
from tabtrust.evaluation.usefulness.closeness import MOST_MARGINALS, total_variation
from tabtrust.evaluation.usefulness.prediction import Prediction, predict
from tabtrust.evaluation.usefulness.profiles import CellShares, GroupFidelity
from tabtrust.evaluation.usefulness.samples import BaselinedMetric, Samples
from tabtrust.evaluation.usefulness.streams import Streams
from tabtrust.report.content import Progress

WELL_KEPT, POORLY_KEPT = 0.7, 0.4
"""Shares of the way from shuffled columns to a resample. Set by hand."""
_FEW = 20
"""A column with no more values than this identifies nobody. Set by hand."""
_WORST = 5
"""The marginals of each size that a report lists."""
_MAPPED = 18
"""The columns that fit a heat map."""
_FEW_CELLS = 16
"""From a table of so few cells and its margins, two digits of V could give the counts."""


@dataclass(frozen=True)
class Fault:
    """A marginal that is further off than sampling explains, and its worst `cell`."""

    columns: tuple[str, ...]
    error: BaselinedMetric
    cell: CellShares | None


@dataclass(frozen=True)
class Closeness:
    """The mean total variation over `marginals` of the `possible` ones of `way` columns."""

    way: int
    marginals: int
    possible: int
    error: BaselinedMetric
    worst: tuple[Fault, ...]


@dataclass(frozen=True)
class Profile:
    """One column."""

    column: str
    error: BaselinedMetric
    cells: tuple[CellShares, ...]


@dataclass(frozen=True)
class Associations:
    """The share of `pairs` that are on the real table's level, and V among the chief `columns`.

    V is rounded down where a pair has small cells.
    """

    pairs: int
    agreement: BaselinedMetric
    columns: tuple[str, ...]
    real: list[list[float]]
    synthetic: list[list[float]]


@dataclass(frozen=True)
class Usefulness:
    """`identifiers` are columns that were left out, as no table should reproduce them."""

    identifiers: tuple[str, ...]
    closeness: tuple[Closeness, ...]
    associations: Associations | None
    prediction: Prediction | None
    profiles: tuple[Profile, ...]
    groups: tuple[GroupFidelity, ...]


def measure(
    publisher: ReleasePublisher,
    streams: Streams | None,
    target: Coded | None,
    groups: Sequence[Sequence[BinnedColumn]],
    progress: Progress,
) -> Usefulness:
    """Each of `groups` is a set of columns whose combinations are groups."""
    tables = publisher.tables
    identifiers = [each for each in tables.columns if identifies(each, tables)]
    if len(identifiers) == len(tables.columns):
        identifiers = [each for each in identifiers if not len(each.numbers)]
    columns = [with_parents(each)[0] for each in tables.columns if each not in identifiers]
    if not columns:
        raise InputError(
            "The tables hold only identifiers and free text, so nothing can be compared."
        )
    progress("Training two models", 0.1)
    prediction = None if target is None else predict(tables, columns, with_parents(target)[0])
    progress("Counting marginals", 0.4)
    samples = Samples.of(columns, MAX_BINS, tables.resampled)
    names = [column.name for column in columns]
    ways = range(1, min(len(columns), 3) + 1)
    sets = [some_marginals(len(columns), way, MOST_MARGINALS) for way in ways]
    errors = [
        total_variation(samples.domain, samples.tables, each)
        if streams is None
        else streams.errors(columns, each)
        for each in sets
    ]
    progress("Comparing columns and groups", 0.8)
    own = tuple(
        _profile(publisher, *each) for each in zip(columns, errors[0].tolist(), strict=True)
    )
    errors[0] = np.array([[*each.error] for each in own])
    closeness = tuple(
        _closeness(publisher, samples, columns, *each) for each in zip(sets, errors, strict=True)
    )
    return Usefulness(
        tuple(column.name for column in identifiers),
        closeness,
        _associations(tables, [*map(publisher.recoded, columns)]) if len(columns) > 1 else None,
        prediction,
        own,
        tuple(
            each
            for binned in groups
            for each in profiles.by_group(publisher, samples, names, binned)
        ),
    )


def _profile(publisher: ReleasePublisher, column: Coded, error: Sequence[float]) -> Profile:
    cells = tuple(profiles.cells(publisher, column))
    shown = profiles.published_error(publisher.tables, column, BaselinedMetric(*error), cells)
    return Profile(column.name, shown, cells)


def identifies(column: Coded, tables: Tables, withheld: bool = False) -> bool:
    """The person's own column, text that is different in most rows, or a key.

    A key has many values, and is named like one or numbers the rows. If the release `withheld` the
    column, its name is enough.
    """
    real, released = column.counts[: RELEASED + 1, :-1]
    split = len(column.numbers)
    is_person = column.name == tables.scope.person and not tables.scope.database
    if is_person or (real[split:] == 1).sum() > max(real.sum() / 2, _FEW):
        return True
    has_many = np.count_nonzero(real) > _FEW
    if named_like_identifier(column.name) and (has_many or withheld):
        return True
    if column.dates or not has_many:
        return False
    own, theirs = (column.numbers[each[:split] > 0] for each in (real, released))
    if len(own) == real.sum() and not (own % 1).any() and own[-1] < own[0] + 3 * len(own):
        return True
    # Keys that another tool made up: each is new, and no amount could be mistaken for one.
    is_new = (
        released.max() == 1 and not released[real > 0].any() and 2 * (real == 1).sum() > real.sum()
    )
    return bool(is_new and not (theirs % 1).any() and (theirs < 0).all() and (own >= 0).all())


def _closeness(
    publisher: ReleasePublisher,
    samples: Samples,
    columns: Sequence[Coded],
    marginals: Sequence[Marginal],
    errors: Floats,
) -> Closeness:
    way = len(marginals[0])
    excess, tables = errors[:, 1] - errors[:, 0], publisher.tables

    min_cell = tables.scope.smallest_cell

    def shown(error: Floats, among: Sequence[Marginal]) -> BaselinedMetric:
        exact = BaselinedMetric(*error.tolist())
        hides = way > 1 and any(_small_cells(samples, each, min_cell) for each in among)
        return profiles.blurred(exact, tables.rows(REAL), min_cell) if hides else exact

    worst = []
    for at in np.argsort(-excess, kind="stable")[: min(_WORST, (excess > 0).sum())]:
        theirs = [columns[column] for column, _ in marginals[at]]
        names = tuple(column.name for column in theirs)
        worst.append(
            Fault(names, shown(errors[at], [marginals[at]]), profiles.widest_gap(publisher, theirs))
        )
    # The mean of many has too many unknown cells behind it to give one away.
    mean = errors.mean(axis=0)
    error = shown(mean, marginals if len(marginals) <= 2 * _WORST else [])
    return Closeness(way, len(marginals), comb(len(columns), way), error, tuple(worst))


def _associations(tables: Tables, columns: Sequence[Coded]) -> Associations:
    samples = Samples.of(columns, association.MOST_LABELS, tables.resampled)
    pairs = some_marginals(len(columns), 2, association.MOST_PAIRS)
    strengths = association.cramers_v(samples, pairs)
    levels = association.levels(strengths)
    agreement = BaselinedMetric(*(levels[1:] == levels[0]).mean(axis=1).tolist())

    ends = np.array(pairs)[:, :, 0].ravel()
    weight = np.bincount(ends, strengths[::2].max(axis=0).repeat(2) ** 2, len(columns))
    chief = sorted(np.argsort(-weight, kind="stable")[:_MAPPED].tolist())
    among = association.cramers_v(samples, [at_level(each) for each in combinations(chief, 2)])
    maps = np.zeros((2, len(chief), len(chief)))
    shown = [
        _published_strength(samples, pair, own, tables.scope.smallest_cell)
        for pair, own in zip(combinations(chief, 2), among[::2].T, strict=True)
    ]
    maps[:, *np.triu_indices(len(chief), 1)] = np.transpose(shown)
    real, synthetic = (maps + maps.transpose(0, 2, 1) + np.eye(len(chief))).tolist()
    names = tuple(columns[at].name for at in chief)
    return Associations(len(pairs), agreement, names, real, synthetic)


def _published_strength(
    samples: Samples, pair: tuple[int, int], strengths: Floats, min_cell: int
) -> Floats:
    """With the margins, an exact V of a few cells gives them all."""
    if not (cells := _small_cells(samples, at_level(pair), min_cell)):
        return strengths
    if cells > _FEW_CELLS:
        return np.floor(strengths * 100) / 100
    floors: Floats = np.array([0, *association.CUTS])[association.levels(strengths)]
    return floors


def _small_cells(samples: Samples, marginal: Marginal, min_cell: int) -> int:
    """The number of a real marginal's cells if any of them is small, and else 0."""
    columns = samples.tables[0][[column for column, _ in marginal]]
    cells = np.ravel_multi_index(tuple(columns), samples.domain.shape(marginal))
    if samples.domain.cells(marginal) <= len(cells):
        counts = np.bincount(cells)
        counts = counts[counts > 0]
    else:
        counts = pl.Series(cells).unique_counts().to_numpy()
    return len(counts) if counts.min() < min_cell else 0
