"""Prediction intervals that cover in every named group, and not only on average.

A second repair learns the size of the first one's errors. An interval reaches so many of those
sizes down and up from the prediction. A quantile regression on the overlapping groups then sets
that multiple for each (Jung et al. 2023; Gibbs, Cherian and Candes 2023). Every figure that goes
into it is from a fold that did not see the row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress

import numpy as np

from tabtrust.aggregates.metrics import log_losses
from tabtrust.arrays import Floats, Ints, expit, sums_by
from tabtrust.data.binning import BinnedColumn, Binning
from tabtrust.errors import InputError
from tabtrust.fairness.calibration import amounts, auto
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.interval_shape import IntervalShape, conformal_quantile
from tabtrust.fairness.calibration.links import AmountLink
from tabtrust.fairness.calibration.shared_features import SharedFeatures
from tabtrust.io.archive import Arrays
from tabtrust.learners.newton import shrunk_newton
from tabtrust.parsing.rows import Rows

_FEWEST_MISSES = 5
_FEWEST_IN_GROUP, _MOST_TERMS = 30, 400
"""The largest groups get a term of their own, and the others share those of wider groups."""
_BANDS = 5
"""The predictions are cut into so many bands, which count as groups too."""
_BANDWIDTH = 0.05
"""Of the logistic kernel that smooths the pinball loss, in the logarithm of the multiple."""
_LEAST_MULTIPLE = 0.05
"""Where nearly all amounts are 0, even this reach covers more than the level."""
_MOST_SQUARE = 16.0
"""Of an error in its expected sizes. Those far outside any interval do not bear on its end."""
_TINY = 1e-12
_ANY = -1


@dataclass(frozen=True, eq=False)
class GroupTerms:
    """Each line of `members` has a bin of each column, or `_ANY`, and one of the `values`.

    The columns are the `groups`, and then the band of the prediction among the `cuts`.
    """

    groups: tuple[Binning, ...]
    cuts: Floats
    members: Ints
    values: Floats

    def __call__(self, rows: Rows, means: Floats) -> Floats:
        """The sum of the values of the groups that each row is in."""
        cells, places = self.cells(rows, means)
        sums: Floats = (self.values @ _indicators(self.members, cells)).take(places)
        return sums

    def cells(self, rows: Rows, means: Floats) -> tuple[Ints, Ints]:
        """The combinations of bins that occur, shaped (cells, columns), and each row's."""
        codes = [*(each.codes(rows) for each in self.groups), np.searchsorted(self.cuts, means)]
        shape = [*(each.size for each in self.groups), len(self.cuts) + 1]
        keys, places = np.unique(np.ravel_multi_index(codes, shape), return_inverse=True)
        return np.stack(np.unravel_index(keys, shape), axis=1), places


@dataclass(frozen=True, eq=False)
class IntervalCorrection:
    """`models` are of the mean and of the error's size. `terms` give the reach in such sizes."""

    level: float
    models: SharedFeatures
    shape: IntervalShape
    terms: GroupTerms

    @classmethod
    def fit(cls, examples: Examples, link: AmountLink, level: float) -> "IntervalCorrection":
        """For intervals that hold the label with the chance `level`."""
        if len(examples) < fewest_rows(level):
            raise InputError(
                f"--interval {level:g} needs at least {fewest_rows(level):,} rows. "
                "Give more, or a lower level."
            )
        mean = amounts.fit(examples, link)
        by_fold, weight = mean.by_fold(), examples.weight
        means = auto.held_out(examples, by_fold)
        errors = examples.label - means
        sizes = abs(errors) + _TINY * link.unit
        inputs = _size_inputs(link, means)
        size_link = replace(AmountLink.of(sizes, inputs, weight, logarithmic=True), knee=0.0)
        size = auto.fit(examples.predicting(sizes, inputs), size_link)
        scales = auto.held_out(examples, size.by_fold())
        shape = IntervalShape.fit(link, examples.label, means, scales, weight, level)
        groups = tuple(map(_large, examples.families[0]))
        cuts = np.unique(np.quantile(means, np.arange(1, _BANDS) / _BANDS))
        terms = GroupTerms(groups, cuts, np.zeros((0, 0), np.int64), np.zeros(0))
        multiples = shape.reaches(examples.label, means) / scales
        multiples = np.log(
            multiples.clip(min=_LEAST_MULTIPLE) * _averaging_gain(examples, by_fold, scales)
        )
        terms = _quantile_regression(
            terms, *terms.cells(examples.rows, means), multiples, weight, level
        )
        return cls(level, SharedFeatures((mean.correction, size.correction)), shape, terms)

    @classmethod
    def from_parts(cls, features: tuple[Binning, ...], arrays: Arrays) -> "IntervalCorrection":
        """The inverse of `parts`."""
        level, *shape = arrays["interval"].tolist()
        values, cuts = (arrays[name].astype(np.float64) for name in ("multiples", "bands"))
        members = arrays["members"].astype(np.int64).reshape(len(values), -1)
        groups = features[len(features) + 1 - members.shape[1] :]
        models = SharedFeatures.from_parts(features, arrays)
        mean, _ = models.corrections
        if not isinstance(mean.link, AmountLink) or len(groups) + 1 != members.shape[1]:
            raise ValueError("not an interval")
        terms = GroupTerms(groups, cuts, members, values)
        return cls(level, models, IntervalShape(mean.link, *shape), terms)

    @property
    def mean(self) -> auto.BoostedCorrection:
        """What gives the prediction."""
        return self.models.corrections[0]

    @property
    def features(self) -> tuple[Binning, ...]:
        return *self.models.features, *self.terms.groups

    @property
    def updates(self) -> int:
        return self.mean.updates

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        """Shaped (rows, 3): the prediction, and the low and the high end."""
        (mean, mean_codes), (size, size_codes) = self.models.coded(rows)
        means = mean.of_codes(rows, scores, mean_codes)
        scales = size.of_codes(rows, _size_inputs(self.shape.link, means), size_codes)
        reach = scales * np.exp(self.terms(rows, means))
        return np.stack([means, *self.shape.ends(means, reach)], axis=1)

    def parts(self) -> Arrays:
        terms, shape = self.terms, self.shape
        return {
            **self.models.parts(),
            "interval": np.array([self.level, shape.tilt, shape.low_until, shape.high_from]),
            "bands": terms.cuts,
            "members": terms.members,
            "multiples": terms.values,
        }


def fewest_rows(level: float) -> int:
    """With fewer, too few would fall outside the intervals to show where those must end."""
    return round(_FEWEST_MISSES / (1 - level))


def _large(binned: BinnedColumn) -> Binning:
    """A rare group gets no term, so the model need not hold its name."""
    binning = binned.binning
    sizes = np.bincount(binned.rows(0), minlength=binning.size)[binning.ranges : binning.other]
    return binned.with_labels([*compress(binning.labels, sizes >= _FEWEST_IN_GROUP)]).for_model()


def _size_inputs(link: AmountLink, means: Floats) -> Floats:
    """A positive score that rises with the prediction, for the second repair to start from."""
    if link.logarithmic:
        return means.clip(min=_TINY * link.unit)
    return link.unit * np.exp(np.arcsinh(link.raw(means) / 2))


def _averaging_gain(examples: Examples, by_fold: Floats, scales: Floats) -> float:
    """The errors of the folds' average, which is what new rows get, over those of one fold.

    Its mean square is less by the folds' disagreement (Krogh and Vedelsby 1995). That is measured
    among the folds that saw a row, so that the row's own pull does not count.
    """
    unseen = auto.held_out(examples, by_fold)
    seen = by_fold - (by_fold.sum(axis=0) - unseen) / (auto.FOLDS - 1)
    variances = ((seen**2).sum(axis=0) - auto.held_out(examples, seen) ** 2) / (auto.FOLDS - 2)
    disagreement, errors = (
        (each / scales**2).clip(max=_MOST_SQUARE).mean()
        for each in (variances * (1 - 1 / auto.FOLDS), (examples.label - unseen) ** 2)
    )
    return math.sqrt(max(1 - disagreement / max(errors, _TINY), 0.5))


def _indicators(members: Ints, cells: Ints) -> Floats:
    """Shaped (groups, cells)."""
    inside = np.ones((len(members), len(cells)), dtype=bool)
    for wanted, own in zip(members.T[..., None], cells.T, strict=True):
        inside &= (wanted == own) | (wanted == _ANY)
    return inside.astype(np.float64)


def _large_groups(cells: Ints, sizes: Floats) -> tuple[Ints, Ints]:
    """Everyone and then the largest groups, with the set of columns that each is of."""
    band = cells.shape[1] - 1
    sets: list[Sequence[int]] = [
        each for size in range(band + 1) for each in combinations(range(band), size)
    ]
    members, kinds, totals = [], [], []
    for kind, columns in enumerate([*sets, [band]]):
        own = np.where(np.isin(np.arange(band + 1), columns), cells, _ANY)
        groups, places = np.unique(own, axis=0, return_inverse=True)
        members += [*groups]
        kinds += [kind] * len(groups)
        totals += [*sums_by(places, sizes)]
    kept = np.argsort(np.negative(totals), kind="stable")[:_MOST_TERMS]
    kept = kept[(np.take(totals, kept) >= _FEWEST_IN_GROUP) | (kept == 0)]
    return np.array(members)[kept], np.array(kinds)[kept]


def _quantile_regression(
    terms: GroupTerms, cells: Ints, places: Ints, values: Floats, weight: Floats, level: float
) -> GroupTerms:
    """Groups are drawn towards everyone by as much as their differences could be chance."""
    members, kinds = _large_groups(cells, np.bincount(places).astype(np.float64))
    design = _indicators(members, cells)
    weight = weight / (weight**2).mean()
    values = values - (start := conformal_quantile(values, weight, level))
    # The pinball loss is a log likelihood once it is scaled by the density at the quantile.
    near = expit(values / _BANDWIDTH)
    density = np.average(near * (1 - near), weights=weight) / _BANDWIDTH
    weight = weight * density / (level * (1 - level))
    floor = sums_by(places, weight) * density / 2

    def margins(coefficients: Floats) -> Floats:
        own: Floats = ((coefficients @ design).take(places) - values) / _BANDWIDTH
        return own

    def pinball(coefficients: Floats) -> float:
        return _BANDWIDTH * float(weight @ log_losses(np.array(level), margins(coefficients)))

    def derivatives(coefficients: Floats) -> tuple[Floats, Floats]:
        covered = expit(margins(coefficients))
        gradient = sums_by(places, weight * (level - covered))
        # A group that is far off has no row near its threshold, and so no curvature of its own.
        curvature = sums_by(places, weight * covered * (1 - covered)) / _BANDWIDTH
        return design @ gradient, (design * np.maximum(curvature, floor)) @ design.T

    found = shrunk_newton(pinball, derivatives, np.zeros(len(members)), kinds)
    # Smoothing moves the coverage a little, and this puts it back. Rows whose reach is next to the
    # least are left out, or others would be cut to make up for their being covered more.
    fitted = (found @ design).take(places)
    if (free := start + fitted > math.log(2 * _LEAST_MULTIPLE)).any():
        found[0] += conformal_quantile((values - fitted)[free], weight[free], level)
    found[0] += start
    return replace(terms, members=members, values=found)
