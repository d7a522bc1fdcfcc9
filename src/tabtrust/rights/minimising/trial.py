"""Retraining LightGBM on a scheme's buckets, and testing it beside a model of the whole table."""

from collections.abc import Sequence

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.counting.keys import renumber, salts
from tabtrust.evaluation.usefulness.prediction import as_feature
from tabtrust.kernels import in_threads
from tabtrust.rights.minimising.atoms import Atoms
from tabtrust.rights.minimising.judging import Mark, Version, guesses, mark
from tabtrust.rights.minimising.result import Guess, Sample, Step
from tabtrust.table.coding import Coded

Buckets = Sequence[Ints]
"""For each column, the bucket of each of its atoms."""

_SHARES = 3 / 4, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 64
_FEWEST_ROWS = 100


class Trial:
    """Every model sees the `training` rows only, and is judged on the `test` rows."""

    def __init__(
        self, atoms: Sequence[Atoms], label: Flags, training: Ints, test: Ints, metric: str
    ):
        self.atoms, self.label, self.training, self.test = atoms, label, training, test
        self._columns, self._metric = [each.bands.column for each in atoms], metric
        self._full = self._mark(_raw(self._columns), training)
        buckets = sum(int(np.count_nonzero(each.counts[0])) for each in self._columns)
        unique = _unique(_patterns([each.ids[0] for each in self._columns], len(label)))
        self.whole = Step(buckets, len(atoms), self._full.value, 0.0, 0.0, unique)

    def step(self, buckets: Buckets) -> Step:
        """How a scheme does."""
        version = self._coarse(buckets)
        found, size = self._mark(version, self.training), sum(int(own.max()) + 1 for own in buckets)
        loss, error = found.loss_from(self._full)
        return Step(
            size, version.matrix.shape[1], found.value, loss, error, _unique(version.of_row)
        )

    def samples(self, buckets: Buckets) -> list[Sample]:
        """How a scheme does with fewer training rows, from the most to the fewest."""
        version, sizes = self._coarse(buckets), [int(len(self.training) * each) for each in _SHARES]

        def sample(rows: int) -> Sample:
            return Sample(rows, *self._mark(version, self.training[:rows]).loss_from(self._full))

        return in_threads(sample, [each for each in sizes if each >= _FEWEST_ROWS])

    def guess(self, column: Coded, buckets: Buckets) -> Guess:
        """How well a column is guessed: a number's fifth of the range, or a common text."""
        secret = column.cells(column.counts[0], 5, 8)[column.ids[0]]
        others = [each for each in self._columns if each.name != column.name]
        kept = any(
            own.any() and each.name == column.name
            for each, own in zip(self._columns, buckets, strict=True)
        )

        def share_right(version: Version) -> float:
            chances = guesses(version, secret, self.training, self.test)
            return float((chances.argmax(axis=1) == secret[self.test]).mean())

        blind = self._coarse([0 * own for own in buckets])
        versions = [blind, _raw(others) if others else blind, self._coarse(buckets)]
        return Guess(column.name, kept, *in_threads(share_right, versions))

    def _coarse(self, buckets: Buckets) -> Version:
        kept = [(atoms, own) for atoms, own in zip(self.atoms, buckets, strict=True) if own.any()]
        columns = [own.take(atoms.rows) for atoms, own in kept]
        of_row = _patterns(columns, len(self.label))
        examples = np.zeros(of_row.max() + 1, dtype=np.int64)
        examples[of_row] = np.arange(len(of_row))
        matrix = np.array([each[examples] for each in columns], dtype=np.float32)
        texts = [at for at, (atoms, _) in enumerate(kept) if not atoms.is_ordered]
        return Version(matrix.reshape(len(kept), len(examples)).T, texts, of_row)

    def _mark(self, version: Version, training: Ints) -> Mark:
        chances = guesses(version, self.label.astype(np.int64), training, self.test)
        return mark(self._metric, self.label[self.test], chances[:, 1])


def _raw(columns: Sequence[Coded]) -> Version:
    matrix = np.stack([as_feature(each)[each.ids[0]] for each in columns], axis=1)
    texts = [at for at, each in enumerate(columns) if not len(each.numbers)]
    return Version(matrix, texts, np.arange(len(matrix)))


def _patterns(columns: Sequence[Ints], rows: int) -> Ints:
    keys = np.zeros(rows, dtype=np.uint64)
    for at, ids in enumerate(columns):
        keys += salts(int(ids.max()) + 1, at)[ids]
    return renumber(keys)[0]


def _unique(patterns: Ints) -> float:
    return float((np.bincount(patterns) == 1).sum() / len(patterns))
