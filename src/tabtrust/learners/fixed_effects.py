"""Linear and logistic regression on numbers and categories, with no matrix of dummies.

One category may have very many levels. It is absorbed: its block of the normal equations is
diagonal, so it is eliminated first (Frisch, Waugh and Lovell). That is why the logistic fit does
not use `newton`, which inverts the whole hessian.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.inferred_means import UNDETERMINED, pseudo_inverse
from tabtrust.arrays import Flags, Floats, Ints, expit
from tabtrust.data.labels import Weights
from tabtrust.kernels import kernel

_MAX_STEPS = 50
_SETTLED = 1e-4
"""Steps shrink quadratically, so one that moves no log odds by more leaves an error of 1e-8."""
_MAX_MOVE = 3.0
"""Of the log odds in one step. A longer one can overshoot for an outlier or a rare category."""
_DIVERGING = 0.1
"""Under separation, each step moves the log odds of the separated rows by 1 or more."""
_FLAT = 1e-7
"""A fall in deviance so small, from a step that still moves some rows, shows separation."""


@dataclass(frozen=True, eq=False)
class SparseTerms:
    """The terms are the `numbers`, and then a dummy for each level of each category.

    `places` gives each row's dummies. The absorbed `levels` stand in for the intercept.
    """

    numbers: Floats
    places: Ints
    size: int
    levels: Ints

    @classmethod
    def of(cls, numbers: Floats, categories: Sequence[Ints], levels: Ints) -> "SparseTerms":
        """`numbers` are shaped (rows, terms). Each category is numbered from 0."""
        places, size = np.empty((len(levels), len(categories)), np.int32), numbers.shape[1]
        for at, ids in enumerate(categories):
            places[:, at], size = ids + size, size + int(ids.max(initial=0)) + 1
        return cls(np.ascontiguousarray(numbers), places, size, levels.astype(np.int32, copy=False))

    def sums(self, weights: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Weighted products of the terms, and their sums in each absorbed level.

        The first has a last row for their plain products with the `values`. The second has two
        last columns for the sums of the weights and of the values.
        """
        products = np.zeros((self.size + 1, self.size))
        by_level = np.zeros((int(self.levels.max(initial=0)) + 1, self.size + 2))
        _add_products(self.numbers, self.places, self.levels, weights, values, products, by_level)
        products[:-1] += np.tril(products[:-1], -1).T
        return products, by_level

    def predict(self, coefficients: Floats, effects: Floats) -> Floats:
        """Each row's linear predictor, with these `effects` of the absorbed levels."""
        found: Floats = self.numbers @ coefficients[: self.numbers.shape[1]]
        for each in self.places.T:
            found += coefficients.take(each)
        return found + effects.take(self.levels)


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """Solved with the levels eliminated. `means` are those of the terms in each level.

    The columns of `null` are the combinations of terms, each over its length, that no row shows.
    """

    inverse: Floats
    null: Floats
    lengths: Floats
    means: Floats
    rank: int
    coefficients: Floats
    effects: Floats

    @classmethod
    def of(cls, terms: SparseTerms, weights: Floats, values: Floats) -> "NormalEquations":
        """`values` are the responses times their `weights`."""
        products, by_level = terms.sums(weights, values)
        gram, mass = products[:-1], by_level[:, -2]
        averages = by_level / np.where(mass > 0, mass, 1)[:, None]
        means, squares = averages[:, :-2], np.diag(gram)
        inverse, null = pseudo_inverse(gram - means.T @ by_level[:, :-2], squares)
        coefficients = inverse @ (products[-1] - by_level[:, -1] @ means)
        rank = terms.size - null.shape[1] + int(np.count_nonzero(mass))
        lengths = np.sqrt(np.where(squares > 0, squares, 1))
        effects = averages[:, -1] - means @ coefficients
        return cls(inverse, null, lengths, means, rank, coefficients, effects)

    def determines(self, term: int, other: int) -> bool:
        """Whether the rows fix the difference of two coefficients."""
        shares = self.lengths[[term, other]].min() / self.lengths[[term, other]]
        unseen = self.null[term] * shares[0] - self.null[other] * shares[1]
        return bool(unseen @ unseen < UNDETERMINED)

    def sandwich(self, terms: SparseTerms, variances: Floats) -> Floats:
        """The covariance of the coefficients, from the `variances` of the rows' scores."""
        products, by_level = terms.sums(variances, variances)
        mixed = self.means.T @ by_level[:, :-2]
        middle = products[:-1] - mixed - mixed.T + (self.means.T * by_level[:, -2]) @ self.means
        covariance: Floats = self.inverse @ middle @ self.inverse
        return covariance


@dataclass(frozen=True, eq=False)
class SparseFit:
    """If some rows are `separated`, there is no finite fit, and the last `equations` lead away."""

    coefficients: Floats
    covariance: Floats
    predictor: Floats
    equations: NormalEquations
    separated: Flags | None = None


def fit_linear(terms: SparseTerms, values: Floats, weights: Weights) -> SparseFit:
    """Least squares, with the HC1 covariance."""
    solved = NormalEquations.of(terms, weights.total, weights.total * values)
    predictor, size = terms.predict(solved.coefficients, solved.effects), weights.people.sum()
    covariance = solved.sandwich(terms, weights.squares * (values - predictor) ** 2)
    correction = size / (size - solved.rank) if size > solved.rank else np.nan
    return SparseFit(solved.coefficients, covariance * correction, predictor, solved)


def fit_logistic(
    terms: SparseTerms, shares: Floats, weights: Weights, start: SparseFit | None = None
) -> SparseFit:
    """Maximum likelihood, from any `start` on the same terms. Sampling weights get the sandwich."""
    total, used = weights.total / weights.total.max(), weights.total > 0
    if start is None:
        odds = (total @ shares) / (total @ (1 - shares))
        coefficients, predictor = np.zeros(terms.size), np.full(len(shares), np.log(odds))
    else:
        coefficients, predictor = start.coefficients, start.predictor
    for _ in range(_MAX_STEPS):
        chances = expit(predictor)
        scores = total * (shares - chances)
        # Rounding would take the curvature of a row whose chance is nearly 1 to nothing.
        solved = NormalEquations.of(terms, total * (chances * (1 - chances) + 1e-15), scores)
        moves = terms.predict(solved.coefficients, solved.effects) * used
        # Moves towards a row's own outcome do no harm, and an outlier's may be very long.
        harmful = np.where(moves > 0, moves * (shares < 1), -moves * (shares > 0))
        length = max((harmful / np.maximum(abs(predictor) / 2, _MAX_MOVE)).max(), 1)
        coefficients = coefficients + solved.coefficients / length
        predictor = predictor + moves / length
        longest = abs(moves).max()
        if longest < _SETTLED or (
            longest > _DIVERGING and scores @ moves < _FLAT * total[used].min()
        ):
            break
    covariance = solved.inverse / weights.total.max()
    if weights.sampled:
        errors = shares * (1 - chances) ** 2 + (1 - shares) * chances**2
        covariance = solved.sandwich(terms, weights.squares * errors) / weights.total.max() ** 2
    fit = SparseFit(coefficients, covariance, predictor, solved)
    return replace(fit, separated=abs(moves) > _DIVERGING) if longest > _DIVERGING else fit


@kernel
def _add_products(
    numbers: Floats,
    places: Ints,
    levels: Ints,
    weights: Floats,
    values: Floats,
    products: Floats,
    by_level: Floats,
) -> None:
    """Fills the lower triangle."""
    width, size = numbers.shape[1], products.shape[1]
    for row in range(len(levels)):
        weight, value, level = weights[row], values[row], levels[row]
        if weight == 0:
            continue
        by_level[level, size] += weight
        by_level[level, size + 1] += value
        for term in range(width):
            weighted = weight * numbers[row, term]
            by_level[level, term] += weighted
            products[size, term] += value * numbers[row, term]
            for other in range(term + 1):
                products[term, other] += weighted * numbers[row, other]
        for category in range(places.shape[1]):
            dummy = places[row, category]
            by_level[level, dummy] += weight
            products[size, dummy] += value
            for other in range(width):
                products[dummy, other] += weight * numbers[row, other]
            for earlier in range(category + 1):
                products[dummy, places[row, earlier]] += weight
