"""The label of a minimisation, in one form for yes or no, several classes and an amount."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.label_types import ClassLabel, LabelType
from tabtrust.data.labels import YesNo, amounts
from tabtrust.data.roles import Observations, Roles
from tabtrust.errors import InputError, verbatim
from tabtrust.learners.losses import LogisticLoss, Loss, PoissonLoss, SquaredError
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import counted

FEWEST_PEOPLE = 20
"""Of each outcome, or with other than the commonest amount. Chosen by hand."""
_MOST_CLASSES = 20
"""Each class is one more model at every step of the search."""
_SKEWNESS_OF_COSTS = 2.0
"""That of the exponential distribution. Past it, a few rows make up most of a squared error."""


@dataclass(frozen=True, eq=False)
class Target:
    """Where they are `known`, the `values` are amounts, or places among so many `classes`.

    A `multiplicative` amount is modelled under the Poisson deviance. The rows of `rare_classes`
    count as unknown. `label` is the column as it was read, and `meaning` says what is counted.
    """

    type: LabelType
    values: Floats | Ints
    known: Flags
    classes: int
    label: YesNo | ClassLabel | Floats
    meaning: str
    multiplicative: bool = False
    rare_classes: int = 0

    @classmethod
    def of(cls, rows: Rows, roles: Roles, positive: Any, declared: str | None) -> "Target":
        """An amount is multiplicative if it is never negative and has a long tail, as costs do."""
        found, name = LabelType.of(rows, roles, positive, declared), str(roles.label)
        if found == LabelType.BINARY:
            outcome = Observations.of(rows, roles, positive).label
            ids = outcome.yes.astype(np.int64)
            return cls(found, ids, outcome.known, 2, outcome, verbatim(outcome.meaning))
        if found == LabelType.CLASSES:
            return cls._of_classes(ClassLabel.of(rows, name))
        numbers = amounts(rows, name, "label")
        known = ~np.isnan(numbers)
        own = numbers[known]
        spread = float(own.std())
        is_skewed = spread > 0 and (((own - own.mean()) / spread) ** 3).mean() > _SKEWNESS_OF_COSTS
        meaning = f"{name!r} has other than its commonest value"
        filled = np.where(known, numbers, 0.0)
        return cls(found, filled, known, 0, numbers, meaning, bool(is_skewed and own.min() >= 0))

    @classmethod
    def _of_classes(cls, label: ClassLabel) -> "Target":
        common = np.bincount(label.ids[label.known]) >= FEWEST_PEOPLE
        if not 2 <= (count := int(common.sum())) <= _MOST_CLASSES:
            raise InputError(
                f"Minimising needs 2 to {_MOST_CLASSES} classes of {FEWEST_PEOPLE} people or more, "
                f"but {label.name!r} has {count or 'none'}. Check --label, join some classes, or "
                "give --label-type amount if it holds numbers."
            )
        return cls(
            LabelType.CLASSES,
            (common.cumsum() - 1).clip(min=0)[label.ids],
            label.known & common[label.ids],
            count,
            label,
            f"{label.name!r} has its rarest class",
            rare_classes=len(common) - count,
        )

    @cached_property
    def strata(self) -> Ints:
        """What every fold needs some of: each class, or the commonest amount and the others."""
        if self.classes:
            return self.values.astype(np.int64)
        distinct, counts = np.unique(self.values[self.known], return_counts=True)
        return np.where(self.values == distinct[counts.argmax()], 0, 1)

    def require_enough(self, rows: Ints, parts: list[Ints]) -> None:
        """Refuse `rows` with too few of some outcome, in all or in one of their `parts`."""
        sizes = [
            np.bincount(self.strata[own], minlength=self.classes or 2) for own in (*parts, rows)
        ]
        needed = np.array(sizes)[:, 0 if self.classes else 1 :]
        if not needed.all() or needed[-1].min() < FEWEST_PEOPLE:
            is_binary = self.type == LabelType.BINARY
            raise InputError(
                f"Minimising needs {FEWEST_PEOPLE} people "
                f"{'of each outcome' if self.classes else 'whose amounts vary'}, but "
                f"{self.meaning} in {needed[-1, 1] if is_binary else needed[-1].min():,} of "
                f"{counted(len(rows), 'row')}. Check --label{' and --positive' * is_binary}."
            )

    @property
    def loss(self) -> Loss:
        """That of each of the `outputs`."""
        if self.classes:
            return LogisticLoss()
        return PoissonLoss() if self.multiplicative else SquaredError()

    def outputs(self, rows: Ints) -> Floats:
        """Shaped (outputs, rows): each class against the rest, or else one output.

        An amount is divided by its dispersion, so that a fall in deviance is a chi-square.
        """
        own = self.values[rows]
        if self.classes:
            ids = np.arange(self.classes == 2, self.classes)
            return np.where(own == ids[:, None], 1.0, 0.0)
        spread = float(own.std()) or 1.0
        if self.multiplicative:
            return np.atleast_2d(own / spread * (own.mean() / spread))
        return np.atleast_2d((own - own.mean()) / spread)


def on_one_axis(effects: Floats, sizes: Floats | Ints) -> Floats:
    """A key by which to sort categories, from `effects` shaped (outputs, categories).

    Of several outputs it is the first principal component (Coppersmith, Hong and Hosking 1999).
    """
    if len(effects) == 1 or not sizes.any():
        return np.array(effects[0])
    centred = effects - np.average(effects, axis=1, weights=sizes)[:, None]
    return np.asarray(np.linalg.eigh((centred * sizes) @ centred.T)[1][:, -1] @ centred)
