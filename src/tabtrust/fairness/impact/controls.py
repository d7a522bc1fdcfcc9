"""Reading the controls, and finding those with which no regression could be believed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.aggregates.inferred_means import UNDETERMINED
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.coding import Coded, plain_numbers
from tabtrust.data.groups import MOST_NUMBERS
from tabtrust.data.labels import Weights, amounts
from tabtrust.errors import InputError
from tabtrust.kernels import in_threads
from tabtrust.learners.fixed_effects import NormalEquations, SparseTerms, fit_linear
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import listed

MOST_TERMS = 500
"""The stated limit on numbers, groups and categories, apart from those of the largest control."""
_MOST_SUMS = 20_000_000
"""The largest control's levels times the other terms. Their sums take 160 MB."""
_BEYOND_CHANCE = 1e-3
"""The chance, over all of a control's levels, of one decision in all of a level's rows."""
_FEW_LEVELS, _SEPARATED_SHARE = 10, 0.05
"""Among many levels, such as branches, some are extreme. They separate only if they hold this share
of an outcome. Both are set by hand."""
_EXACT_FIT, _CLOSE_FIT = 1e-9, 0.01
"""The shares of an amount's variance that controls leave if they restate it, or nearly do."""
_RANKED = 5_000
"""So many rows give a control's median, and show whether it is in the order of the amount."""


@dataclass(frozen=True, eq=False)
class Controls:
    """Each control is among the `numbers`, with NaN if missing, or the `categories`, with -1."""

    numbers: Mapping[str, Floats]
    categories: Mapping[str, Ints]
    length: int

    @classmethod
    def of(cls, rows: Rows, names: Sequence[str], codes: Collection[str] = ()) -> "Controls":
        """Text is categories, and so are `codes`. Dates are numbers of days."""
        read = in_threads(lambda name: _read(rows, name, name in codes), names)
        columns = dict(zip(names, read, strict=True))
        numbers = {name: e.astype(float) for name, e in columns.items() if e.dtype.kind == "f"}
        categories = {
            name: e.astype(np.int32) for name, e in columns.items() if name not in numbers
        }
        return cls(numbers, categories, len(rows))

    @cached_property
    def complete(self) -> Flags:
        """The rows that have every control."""
        gaps = [*map(np.isnan, self.numbers.values()), *(e < 0 for e in self.categories.values())]
        found: Flags = ~np.logical_or.reduce(gaps) if gaps else np.ones(self.length, dtype=bool)
        return found

    def take(self, rows: Ints) -> "Controls":
        """Some rows, in the order given."""
        numbers = {name: each.take(rows) for name, each in self.numbers.items()}
        return Controls(numbers, {name: e[rows] for name, e in self.categories.items()}, len(rows))

    def prepared(self) -> "Controls":
        """For complete rows: numbers standardised, and levels numbered without gaps.

        A number with two values is the same as a category, and is made one.
        """
        numbers, categories = {}, dict(self.categories)
        for name, each in self.numbers.items():
            high = each == each.max()
            if (high | (each == each.min())).all():
                categories[name] = high.astype(np.int32)
            else:
                # One code such as 999999 would take the mean far from all the other rows.
                centred = each - np.median(each[:: len(each) // _RANKED + 1])
                numbers[name] = centred / abs(centred).max()
        dense = {
            name: ((np.bincount(ids) > 0).cumsum(dtype=np.int32) - 1).take(ids)
            for name, ids in categories.items()
        }
        return Controls(numbers, dense, self.length)

    def only(self, names: Collection[str]) -> "Controls":
        """Some of the controls."""
        numbers = {name: each for name, each in self.numbers.items() if name in names}
        categories = {name: each for name, each in self.categories.items() if name in names}
        return replace(self, numbers=numbers, categories=categories)

    @property
    def names(self) -> list[str]:
        """The numbers, and then the categories by rising number of levels."""
        return [*self.numbers, *sorted(self.levels, key=self.levels.__getitem__)]

    @cached_property
    def levels(self) -> dict[str, int]:
        """How many each category has."""
        return {name: int(ids.max()) + 1 for name, ids in self.categories.items()}

    def terms(self, groups: Ints | Floats | None = None) -> tuple[SparseTerms, int]:
        """With each row's group, or its probabilities of each; and the place of the first group."""
        categories = [self.categories[name] for name in self.names[len(self.numbers) :]]
        absorbed = categories.pop() if categories else np.zeros(self.length, np.int32)
        numbers = self._matrix
        if groups is not None and groups.ndim == 2:
            numbers = np.hstack([numbers, groups])
        elif groups is not None:
            categories.insert(0, groups.astype(np.int32))
        terms = SparseTerms.of(numbers, categories, absorbed)
        if terms.size > MOST_TERMS or terms.size * int(absorbed.max()) > _MOST_SUMS:
            raise InputError(
                f"The groups and --controls make {terms.size:,} terms beside the largest control's "
                f"{int(absorbed.max()) + 1:,} categories. The limit is {MOST_TERMS}, and "
                f"{_MOST_SUMS:,} for the two multiplied. Merge some categories."
            )
        return terms, len(self.numbers)

    @cached_property
    def _matrix(self) -> Floats:
        columns = [*self.numbers.values()]
        return np.stack(columns, axis=1) if columns else np.zeros((self.length, 0))

    def collinear(self, weights: Floats) -> str | None:
        """What to say if a control adds nothing to the others."""
        if constant := [name for name, size in self.levels.items() if size == 1]:
            return (
                f"{constant[0]!r} is the same for everyone, so it is collinear with the intercept. "
                "Leave it out of --controls."
            )
        solved = NormalEquations.of(self.terms()[0], weights, weights)
        dummies = max(len(self.categories) - 1, 0)
        if solved.null.shape[1] == dummies:
            return None
        # Two rare categories may coincide by chance, which harms no group's figure.
        unseen = (solved.null**2).sum(axis=1) > UNDETERMINED
        spare = [name for name, flag in zip(self.numbers, unseen, strict=False) if flag]
        for name in self.categories:
            rest = self.only({*self.names} - {name}).terms()[0]
            spare += [name] * (NormalEquations.of(rest, weights, weights).rank == solved.rank)
        if not spare:
            return None
        if len(spare) == 1:
            return f"{spare[0]!r} is collinear with the other --controls. Leave it out."
        return f"{listed([*map(repr, spare)])} are collinear. Leave one of them out of --controls."

    def separating(self, shares: Floats, people: Floats) -> str | None:
        """What to say if a control alone gives the decision, for everyone or for a category."""
        hits, misses = people * shares, people * (1 - shares)
        for name, each in self.numbers.items():
            yes, no = each[hits > 0], each[misses > 0]
            if yes.min() >= no.max() or no.min() >= yes.max():
                return separation_by(name)
        for name, ids in self.categories.items():
            counts = np.stack([sums_by(ids, hits), sums_by(ids, misses)])
            totals = counts.sum(axis=1, keepdims=True)
            uniform = counts * (counts[::-1] == 0)
            chances = (totals / totals.sum()) ** uniform * self.levels[name]
            share = ((uniform * (chances < _BEYOND_CHANCE)) / totals).sum(axis=1).max()
            if share > _SEPARATED_SHARE * (self.levels[name] > _FEW_LEVELS):
                return separation_by(name)
            if not (counts > 0).all(axis=0).any():
                return separation_by(name)
        return None

    def restating(self, values: Floats, weights: Weights) -> tuple[str | None, str | None]:
        """What to say if the controls are the amount in another form, and if they nearly are."""
        step = self.length // _RANKED + 1
        ranks = np.unique(values[::step], return_inverse=True)[1]
        for name, each in self.numbers.items():
            own = np.unique(each[::step], return_inverse=True)[1]
            same = (own == ranks).all() or (own == ranks.max() - ranks).all()
            if same and ranks.max() >= MOST_NUMBERS:
                return f"{name!r} is a copy of the amount. Leave it out of --controls.", None
        centred = values - np.average(values, weights=weights.total)

        def unexplained(controls: Controls) -> float:
            errors = centred - fit_linear(controls.terms()[0], centred, weights).predictor
            return float(weights.total @ errors**2 / (weights.total @ centred**2))

        if not np.ptp(values) or (left := unexplained(self)) > _CLOSE_FIT:
            return None, None
        alone = (each for each in self.names if unexplained(self.only([each])) <= _CLOSE_FIT)
        cause = next((f"{name!r} gives" for name in alone), "The controls give")
        if left < _EXACT_FIT:
            return f"{cause} the amount exactly. Leave its copy or parts out of --controls.", None
        return None, (
            f"{cause} over {1 - _CLOSE_FIT:.0%} of the amount's variance. A control that is set "
            "together with the amount hides any gap in how it was set."
        )


def separation_by(name: str | None) -> str:
    """For one control, or for the controls together."""
    return (
        f"{repr(name) if name else 'A combination of the controls and groups'} predicts the "
        "decision perfectly for some or all people (separation), so the model has no finite fit. "
        f"Leave {'it' if name else 'a control'} out of --controls, or merge its categories."
    )


def _read(rows: Rows, name: str, is_code: bool) -> Floats | Ints:
    if not is_code and plain_numbers(rows, name) is not None:
        return amounts(rows, name, "controls")
    column = Coded.declared(name, rows, None) if is_code else Coded.of(name, [rows])
    gaps = column.labels.is_in([each for each in MISSING_WORDS if each != "None"]).to_numpy()
    if not len(column.numbers) and gaps.all():
        raise InputError(f"The control {name!r} is empty. Leave it out of --controls.")
    if gaps.all():
        return column.amounts(0)
    if len(column.numbers) > MOST_NUMBERS:
        raise InputError(
            f"The control {name!r} holds numbers and also {column.labels[int(gaps.argmin())]!r}. "
            f"Blank such cells, or give it to --codes if its numbers are categories."
        )
    missing = np.concatenate([np.zeros(len(column.numbers), dtype=bool), gaps, [True]])
    return np.where(missing.take(column.ids[0]), -1, column.ids[0])
