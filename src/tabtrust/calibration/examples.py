"""The rows that a repair is fitted on, and what every method gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tabtrust.archive import Arrays
from tabtrust.arrays import Floats, Ints
from tabtrust.calibration.features import Bytes, Feature
from tabtrust.fairness import grouping
from tabtrust.kernels import in_threads
from tabtrust.table.bands import Bands
from tabtrust.table.coding import Coded
from tabtrust.table.rows import Rows

SAME_AS_A_GROUP = 0.95
_MOST_ATTENTION = 4


@dataclass(frozen=True, eq=False)
class Examples:
    """`features` name the columns that a corrected score may read. Weights have a mean of 1.

    `groups` are intersected with each other, and each of the `predicates` is a column of its own.
    """

    rows: Rows
    label: Floats
    score: Floats
    weight: Floats
    features: tuple[str, ...]
    groups: tuple[str, ...] = ()
    predicates: tuple[str, ...] = ()
    cuts: Mapping[str, Sequence[Any]] | None = None

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Ints) -> "Examples":
        weight = self.weight[rows]
        own = self.rows.take(rows), self.label[rows], self.score[rows], weight / weight.mean()
        return Examples(*own, self.features, self.groups, self.predicates, self.cuts)

    def binned(self) -> tuple[list[Feature], Bytes]:
        """The features that vary and are no group in disguise, and their codes."""
        kept = [
            pair for pair in self._varied if self.stand_ins.get(pair[0].name, 0) < SAME_AS_A_GROUP
        ]
        codes = np.array([codes for _, codes in kept], dtype=np.uint8).reshape(-1, len(self))
        return [feature for feature, _ in kept], codes

    @cached_property
    def stand_ins(self) -> dict[str, float]:
        """For each feature, the most that it cuts the errors in guessing an unread group."""
        unread = [
            each.rows(0) for each in self.families[0] if each.column.name not in self.features
        ]
        return {
            feature.name: max((_telling(codes, groups) for groups in unread), default=0.0)
            for feature, codes in self._varied
        }

    @cached_property
    def _varied(self) -> list[tuple[Feature, Bytes]]:
        fitted = in_threads(lambda name: Feature.fitted(Coded.of(name, [self.rows])), self.features)
        return [(feature, codes) for feature, codes in fitted if (codes != codes[0]).any()]

    @cached_property
    def families(self) -> list[list[Bands]]:
        """The sets of columns whose values, alone and together, are groups."""

        def bands(names: Sequence[str], cuts: Mapping[str, Sequence[Any]] | None) -> list[Bands]:
            columns = [Coded.of(name, [self.rows]) for name in names]
            return grouping.named_bands(columns, np.ones(len(self)), cuts)

        return [bands(self.groups, self.cuts), *(bands([name], None) for name in self.predicates)]

    def attention(self) -> Floats:
        """The weights by which progress is judged, under which small groups count for more.

        This is how groups steer a repair that may not read them.
        """
        lifts = [np.ones(len(self))]
        for bands in (each for family in self.families for each in family):
            sizes = np.bincount(groups := bands.rows(0))
            lift = np.sqrt(sizes.max() / sizes.clip(min=1)).clip(max=_MOST_ATTENTION)[groups]
            lifts.append(lift / lift.mean())
        weights: Floats = self.weight * np.mean(lifts, axis=0)
        return weights

    def folds(self, count: int) -> Ints:
        """A fixed, even deal of the rows, by outcome and score."""
        order = np.lexsort((self.score, self.label))
        turns = np.random.default_rng(0).random((len(self) // count + 1, count)).argsort(axis=1)
        folds = np.empty(len(self), dtype=np.int64)
        folds[order] = turns.ravel()[: len(self)]
        return folds


class Correction(Protocol):
    """What a method learnt."""

    @property
    def features(self) -> tuple[Feature, ...]:
        """The columns that it reads."""

    @property
    def updates(self) -> int:
        """How many steps it took. With none, it leaves scores as they are."""

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        """The corrected scores."""

    def parts(self) -> Arrays:
        """All but the features, for a model file."""


def _telling(codes: Bytes, groups: Ints) -> float:
    size = int(groups.max()) + 1
    table = np.bincount(codes.astype(np.int64) * size + groups, minlength=256 * size).reshape(
        256, size
    )
    # Each code's first row is guessed wrongly, or a column of many values would seem to tell all.
    blind, informed = (
        len(groups) - table.sum(axis=0).max(),
        len(groups) - (table.max(axis=1) - 1).clip(min=0).sum(),
    )
    return float(1 - informed / blind) if blind else 0.0


def log_odds(scores: Floats, most: float = 36.0) -> Floats:
    """Scores of 0 and 1 get log odds of `most` in size."""
    with np.errstate(divide="ignore"):
        logits: Floats = (np.log(scores) - np.log1p(-scores)).clip(-most, most)
    return logits


def losses(label: Floats, logits: Floats) -> Floats:
    """Each row's log loss."""
    loss: Floats = np.log1p(np.exp(-abs(logits))) + np.maximum(logits, 0) - label * logits
    return loss
