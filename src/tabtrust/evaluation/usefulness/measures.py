"""All the measures of usefulness, taken together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.counting.domain import Marginal, at_level, some_marginals
from tabtrust.errors import InputError
from tabtrust.evaluation.streams import Streams
from tabtrust.evaluation.tables import REAL, Tables
from tabtrust.evaluation.usefulness import association, profiles
from tabtrust.evaluation.usefulness.closeness import MOST_MARGINALS, total_variation
from tabtrust.evaluation.usefulness.prediction import Prediction, predict
from tabtrust.evaluation.usefulness.profiles import Cell, GroupFidelity
from tabtrust.evaluation.usefulness.samples import Between, Samples
from tabtrust.report.content import Progress
from tabtrust.table.bands import Bands
from tabtrust.table.coding import Coded
from tabtrust.table.column import MAX_CELLS

_WORST = 5
_MAPPED = 18


@dataclass(frozen=True)
class Fault:
    """A marginal that is further off than sampling explains, and its worst `cell`."""

    columns: tuple[str, ...]
    error: Between
    cell: Cell | None


@dataclass(frozen=True)
class Closeness:
    """The mean total variation over `marginals` of the `possible` ones of `way` columns."""

    way: int
    marginals: int
    possible: int
    error: Between
    worst: tuple[Fault, ...]


@dataclass(frozen=True)
class Profile:
    """One column."""

    column: str
    error: Between
    cells: tuple[Cell, ...]


@dataclass(frozen=True)
class Associations:
    """The share of `pairs` that are on the real table's level, and V among the chief `columns`."""

    pairs: int
    agreement: Between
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
    tables: Tables,
    streams: Streams | None,
    target: Coded | None,
    groups: Sequence[Sequence[Bands]],
    progress: Progress,
) -> Usefulness:
    """Each of `groups` is a set of columns whose combinations are groups."""
    identifiers = [each for each in tables.columns if _identifies(each, tables)]
    columns = [each for each in tables.columns if each not in identifiers]
    if not columns:
        raise InputError(
            "The tables hold only identifiers and free text, so nothing can be compared."
        )
    progress("Training two models", 0.1)
    prediction = None if target is None else predict(tables, columns, target)
    progress("Counting marginals", 0.4)
    samples, names = Samples.of(columns, MAX_CELLS), [column.name for column in columns]
    ways = range(1, min(len(columns), 3) + 1)
    sets = [some_marginals(len(columns), way, MOST_MARGINALS) for way in ways]
    errors = [
        total_variation(samples.domain, samples.tables, each)
        if streams is None
        else streams.errors(columns, each)
        for each in sets
    ]
    progress("Comparing columns and groups", 0.8)
    closeness = tuple(_closeness(tables, columns, *each) for each in zip(sets, errors, strict=True))
    return Usefulness(
        tuple(column.name for column in identifiers),
        closeness,
        _associations(columns) if len(columns) > 1 else None,
        prediction,
        tuple(_profile(tables, *each) for each in zip(columns, errors[0].tolist(), strict=True)),
        tuple(
            each for bands in groups for each in profiles.by_group(tables, samples, names, bands)
        ),
    )


def _profile(tables: Tables, column: Coded, error: Sequence[float]) -> Profile:
    cells = tuple(profiles.cells(tables, [column]))
    return Profile(column.name, profiles.blurred(tables, Between(*error), cells), cells)


def _identifies(column: Coded, tables: Tables) -> bool:
    """The person's own column, or text that is different in most rows."""
    filled = column.counts[REAL][:-1]
    unique = (filled[len(column.numbers) :] == 1).sum()
    return column.name == tables.scope.person or bool(unique > max(filled.sum() / 2, 20))


def _closeness(
    tables: Tables, columns: Sequence[Coded], marginals: Sequence[Marginal], errors: Floats
) -> Closeness:
    way = len(marginals[0])
    excess = errors[:, 1] - errors[:, 0]
    worst = []
    for at in np.argsort(-excess, kind="stable")[: min(_WORST, (excess > 0).sum())]:
        theirs = [columns[column] for column, _ in marginals[at]]
        names = tuple(column.name for column in theirs)
        own = profiles.blurred(
            tables, Between(*errors[at].tolist()), profiles.cells(tables, theirs)
        )
        worst.append(Fault(names, own, profiles.widest_gap(tables, theirs)))
    error = Between(*errors.mean(axis=0).tolist())
    return Closeness(way, len(marginals), comb(len(columns), way), error, tuple(worst))


def _associations(columns: Sequence[Coded]) -> Associations:
    samples = Samples.of(columns, association.MOST_LABELS)
    pairs = some_marginals(len(columns), 2, association.MOST_PAIRS)
    strengths = association.cramers_v(samples, pairs)
    levels = association.levels(strengths)
    agreement = Between(*(levels[1:] == levels[0]).mean(axis=1).tolist())

    ends = np.array(pairs)[:, :, 0].ravel()
    weight = np.bincount(ends, strengths[::2].max(axis=0).repeat(2) ** 2, len(columns))
    chief = sorted(np.argsort(-weight, kind="stable")[:_MAPPED].tolist())
    among = association.cramers_v(samples, [at_level(each) for each in combinations(chief, 2)])
    maps = np.zeros((2, len(chief), len(chief)))
    maps[:, *np.triu_indices(len(chief), 1)] = among[::2]
    real, synthetic = (maps + maps.transpose(0, 2, 1) + np.eye(len(chief))).tolist()
    names = tuple(columns[at].name for at in chief)
    return Associations(len(pairs), agreement, names, real, synthetic)
