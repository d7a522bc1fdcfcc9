"""The rows that a repair is fitted on, and what every method gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import BinnedColumn, Binning, Bytes
from tabtrust.data.coding import Coded
from tabtrust.data.edges import midpoint_edges
from tabtrust.data.features import MOST_VALUES, ColumnReader, coded
from tabtrust.data.groups import group_bins
from tabtrust.io.archive import Arrays
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import SMALLEST_CELL

BYTE_BINS = 256
BYTE_LABELS = BYTE_BINS - 2
"""The texts that fit in a byte, beside "other" and "missing"."""

# Of the bins in a byte. The others are for the texts that a column of numbers may hold too.
_MOST_RANGES = 220
# A row of a small group counts at most so many times one of the largest. Chosen by hand.
_MOST_UPWEIGHTING = 4


@dataclass(frozen=True, eq=False)
class Examples:
    """`features` name the columns that a corrected score may read. Weights have a mean of 1.

    `groups` are intersected with each other, and each of the `predicates` is a column of its own.
    The features among the `codes` are text, even if they are all digits. For several classes
    the `label` numbers them, and the `score` has a column for each.
    """

    rows: Rows
    label: Floats
    score: Floats
    weight: Floats
    features: tuple[str, ...]
    groups: tuple[str, ...] = ()
    predicates: tuple[str, ...] = ()
    cuts: Mapping[str, Sequence[Any]] | None = None
    codes: tuple[str, ...] = ()
    persons: Ints | None = None

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Ints) -> "Examples":
        weight = self.weight[rows]
        own = self.rows.take(rows), self.label[rows], self.score[rows], weight / weight.mean()
        persons = None if self.persons is None else self.persons[rows]
        return Examples(
            *own, self.features, self.groups, self.predicates, self.cuts, self.codes, persons
        )

    def predicting(self, label: Floats, score: Floats) -> "Examples":
        """The same rows and folds for another label, without binning them again."""
        other = replace(self, label=label, score=score)
        vars(other).update(_fitted=self._fitted, families=self.families, _dealt=self._dealt)
        return other

    def binned_from(self, read: ColumnReader) -> "Examples":
        """These, with their features binned now from columns that have been read already."""
        vars(self)["_fitted"] = in_threads(lambda name: _fitted(read(name)), self.features)
        return self

    def binned(self) -> tuple[list[Binning], Bytes]:
        """The features that vary, and their codes."""
        kept = [(feature, codes) for feature, codes, _ in self._fitted if (codes != codes[0]).any()]
        codes = np.array([codes for _, codes in kept], dtype=np.uint8).reshape(-1, len(self))
        return [feature for feature, _ in kept], codes

    def wide(self) -> list[tuple[Binning, Ints]]:
        """The features with more common texts than `binned` tells apart, with all of those."""
        return [wide for _, _, wide in self._fitted if wide]

    @cached_property
    def _fitted(self) -> list[tuple[Binning, Bytes, tuple[Binning, Ints] | None]]:
        return self.binned_from(partial(coded, self.rows, codes=self.codes))._fitted

    @cached_property
    def families(self) -> list[list[BinnedColumn]]:
        """The sets of columns whose values, alone and together, are groups."""

        def binned(
            names: Sequence[str], cuts: Mapping[str, Sequence[Any]] | None
        ) -> list[BinnedColumn]:
            columns = [Coded.of(name, [self.rows]) for name in names]
            return group_bins(columns, np.ones(len(self)), cuts)

        return [binned(self.groups, self.cuts), *(binned([name], None) for name in self.predicates)]

    def balanced_weights(self) -> Floats:
        """The weights by which progress is judged, under which small groups count for more.

        This is how groups steer a repair that may not read them.
        """
        lifts = [np.ones(len(self))]
        for binned in (each for family in self.families for each in family):
            sizes = np.bincount(groups := binned.rows(0))
            lift = np.sqrt(sizes.max() / sizes.clip(min=1)).clip(max=_MOST_UPWEIGHTING)[groups]
            lifts.append(lift / lift.mean())
        weights: Floats = self.weight * np.mean(lifts, axis=0)
        return weights

    def folds(self, count: int) -> Ints:
        """A fixed, even deal of the rows, by outcome and score; or of the `persons`."""
        if self.persons is not None:
            people, owners = np.unique(self.persons, return_inverse=True)
            dealt: Ints = (np.random.default_rng(0).permutation(len(people)) % count)[owners]
            return dealt
        turns = np.random.default_rng(0).random((len(self) // count + 1, count)).argsort(axis=1)
        folds = np.empty(len(self), dtype=np.int64)
        folds[self._dealt] = turns.ravel()[: len(self)]
        return folds

    @cached_property
    def _dealt(self) -> Ints:
        return np.lexsort((*np.atleast_2d(self.score.T)[:1], self.label))


class Correction(Protocol):
    """What a method learnt."""

    @property
    def features(self) -> tuple[Binning, ...]:
        """The columns that it reads."""

    @property
    def updates(self) -> int:
        """How many steps it took. With none, it leaves scores as they are."""

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        """The corrected scores."""

    def parts(self) -> Arrays:
        """All but the features, for a model file."""


def _fitted(column: Coded) -> tuple[Binning, Bytes, tuple[Binning, Ints] | None]:
    """As fine as one byte allows, and if that is too few for its common texts, with all of them."""
    counts = column.counts[0]
    edges = midpoint_edges(column, counts, _MOST_RANGES)
    common = np.count_nonzero(counts[:-1] >= SMALLEST_CELL)
    is_wide = not len(column.numbers) and common > BYTE_LABELS
    # Room is left for the first range, and for the "(other)" of a synthetic table.
    labels = MOST_VALUES if is_wide else BYTE_LABELS - len(edges) - 2
    binned = BinnedColumn.of(column, counts * 1.0, SMALLEST_CELL, edges=edges, labels=labels)
    narrow = binned.with_labels(binned.binning.labels[:BYTE_LABELS]) if is_wide else binned
    wide = (binned.for_model(), binned.rows(0)) if is_wide else None
    return narrow.for_model(), narrow.of_id.astype(np.uint8).take(column.ids[0]), wide
