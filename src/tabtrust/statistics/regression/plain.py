"""Maximum likelihood with no privacy, for rows that are synthetic or that their owner is judging.

statsmodels would add a second of imports and a dependency. The tests compare with it.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.learners.newton import newton
from tabtrust.statistics.regression.design import ModelRows
from tabtrust.statistics.regression.formula import ModelFamily
from tabtrust.statistics.regression.likelihoods import Likelihood

_MAX_STEPS, _TOLERANCE = 40, 1e-14
_MAX_MOVE = 3.0
"""Of all but a hundredth of the rows' linear predictors, in one step."""
_COLLINEAR = 1e-7
"""A term is left out if the earlier ones explain all but this share of its length."""
_UNSETTLED = 1e-3
"""A last step that still moves a predictor so far shows that its coefficient is infinite."""
_MAX_LEVERAGE = 0.9999
"""A row that alone determines a coefficient has no residual, and would give 0 / 0."""
UNDETERMINED = 1e-8
"""The share of a term in the `null_space` from which its coefficient means nothing."""


@dataclass(frozen=True, eq=False)
class PlainFit:
    """NaN for a coefficient that the rows do not determine: it is collinear, or it separates them.

    The `errors` are the usual standard errors, and the sandwich ones if rows have weights or
    clusters. The `jackknife` ones (HC3) hold even if the model is wrong or a few rows decide it.
    """

    coefficients: Floats
    errors: Floats
    jackknife: Floats


def fit_plainly(family: ModelFamily, cases: ModelRows, clusters: Ints | None = None) -> PlainFit:
    """A Cox model is fitted by partial likelihood, with Breslow's ties."""
    coefficients, errors, jackknife = np.full((3, cases.terms.shape[1]), np.nan)
    kept, basis = _independent(cases.terms, family is ModelFamily.COX)
    if len(cases.terms) <= kept.sum() or not kept.any():
        return PlainFit(coefficients, errors, jackknife)
    terms, weights = cases.terms[:, kept] @ basis, cases.weights / cases.weights.mean()
    own = ModelRows(terms, cases.response, cases.times, weights, cases.is_complete)
    parts = partial(
        _partial_likelihood if family is ModelFamily.COX else partial(_glm, family), own
    )

    def derivatives(at: Floats) -> tuple[Floats, Floats]:
        scores, information = parts(at)
        return scores.sum(axis=0), information

    def step_length(step: Floats) -> float:
        moves = abs(terms @ step - (terms @ step).mean() * (family is ModelFamily.COX))
        return 0.0 if family is ModelFamily.LINEAR else float(np.quantile(moves, 0.99) / _MAX_MOVE)

    start = (
        np.zeros(kept.size) if family is ModelFamily.COX else Likelihood(family).null_model(cases)
    )
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        fit = newton(
            derivatives,
            np.linalg.solve(basis, start[kept]).astype(np.float64),
            step_length=step_length,
            max_steps=2 if family is ModelFamily.LINEAR else _MAX_STEPS,
            tolerance=_TOLERANCE,
            damping=1e-12,
        )
        covariance = fit.covariance
        influences = parts(fit.coefficients)[0] @ covariance
        leverages = _leverages(family, own, fit.coefficients, covariance)
        cautious = _sandwich(influences / (1 - leverages)[:, None], clusters)
        if np.ptp(weights) or clusters is not None:
            covariance = _sandwich(influences, clusters)
            if clusters is not None and family is not ModelFamily.COX:
                # The correction for small samples that Stata and statsmodels make.
                rows, groups = len(terms), np.float64(len(np.unique(clusters)))
                covariance *= groups / (groups - 1) * (rows - 1) / (rows - kept.sum())
        elif family is ModelFamily.LINEAR:
            residuals = cases.response - terms @ fit.coefficients
            covariance = covariance * (residuals @ residuals) / (len(terms) - kept.sum())
        moves = abs(basis @ fit.step) * abs(cases.terms[:, kept]).max(axis=0)
        settled = np.where((moves < _UNSETTLED) | (family is ModelFamily.LINEAR), 1, np.nan)
        coefficients[kept] = settled * (basis @ fit.coefficients)
        errors[kept] = settled * np.sqrt(np.diag(basis @ covariance @ basis.T))
        jackknife[kept] = settled * np.sqrt(np.diag(basis @ cautious @ basis.T))
    return PlainFit(coefficients, errors, jackknife)


def influences(
    family: ModelFamily, cases: ModelRows, coefficients: Floats, is_fitted: Flags
) -> Floats:
    """How far each row moves the `coefficients` that were fitted to some of the rows, or would."""
    known, found = ~np.isnan(coefficients), np.zeros(cases.terms.shape)
    kept, basis = _independent(cases.terms[:, known], family is ModelFamily.COX)
    if kept.any() and is_fitted.any():
        known[known] = kept
        own = replace(
            cases, terms=cases.terms[:, known] @ basis, weights=cases.weights / cases.weights.mean()
        )
        at = np.linalg.solve(basis, coefficients[known]).astype(np.float64)
        with np.errstate(all="ignore"):
            scores, information = (
                _partial_likelihood(own, at) if family is ModelFamily.COX else _glm(family, own, at)
            )
        inverse = np.linalg.pinv(np.nan_to_num(information) * is_fitted.mean())
        found[:, known] = np.nan_to_num(scores) @ inverse @ basis.T
    return found


def independent(family: ModelFamily, terms: Floats) -> Flags:
    """The terms that add to those before them. A fit leaves the others out."""
    return _independent(terms, family is ModelFamily.COX)[0]


def null_space(family: ModelFamily, terms: Floats) -> tuple[Floats, Floats]:
    """The share of each term that no row determines, and as columns the combinations at fault.

    Leaving out the last of some collinear terms changes what the others mean. This finds them all.
    """
    size = terms.shape[1]
    if not len(terms) or not size:
        return np.ones(size), np.eye(size)
    lengths = np.linalg.norm(terms, axis=0)
    lengths[lengths == 0] = 1
    scaled = (terms - terms.mean(axis=0) * (family is ModelFamily.COX)) / lengths
    _, singular, directions = np.linalg.svd(_triangle(scaled))
    unseen = directions[np.count_nonzero(singular > _COLLINEAR / 10) :]
    return (unseen**2).sum(axis=0), unseen.T @ unseen / lengths[:, None]


def _sandwich(influences: Floats, clusters: Ints | None) -> Floats:
    if clusters is not None:
        size = int(clusters.max()) + 1
        influences = np.stack([sums_by(clusters, each, size) for each in influences.T], axis=1)
    return influences.T @ influences


def _leverages(
    family: ModelFamily, cases: ModelRows, coefficients: Floats, covariance: Floats
) -> Floats:
    """A partial likelihood has no part for each row, so there those of least squares stand in."""
    if family is ModelFamily.COX:
        own = ((cases.terms - cases.terms.mean(axis=0)) ** 2).sum(axis=1) / len(cases.terms)
    else:
        roots = Likelihood(family).derivatives(coefficients, cases).roots
        own = (roots @ covariance * roots).sum(axis=1) * cases.weights
    leverages: Floats = own.clip(max=_MAX_LEVERAGE)
    return leverages


def _independent(terms: Floats, centred: bool) -> tuple[Flags, Floats]:
    """The terms that add to those before them, and a matrix that makes these orthonormal."""
    if len(terms) <= terms.shape[1]:
        return np.zeros(terms.shape[1], dtype=bool), np.zeros((0, 0))
    lengths = np.linalg.norm(terms, axis=0)
    whole = _triangle(terms - terms.mean(axis=0) * centred)
    kept = np.zeros(lengths.size, dtype=bool)
    for at in range(kept.size):
        kept[at] = True
        kept[at] = abs(_triangle(whole[:, kept])[-1, -1]) > _COLLINEAR * lengths[at]
    upper = _triangle(whole[:, kept])
    return kept, np.linalg.inv(upper).astype(np.float64) * len(terms) ** 0.5


def _triangle(columns: Floats) -> Floats:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _glm(family: ModelFamily, cases: ModelRows, coefficients: Floats) -> tuple[Floats, Floats]:
    own, weights = Likelihood(family).derivatives(coefficients, cases), cases.weights[:, None]
    return own.scores * weights, own.roots.T @ (own.roots * weights)


def _partial_likelihood(cases: ModelRows, coefficients: Floats) -> tuple[Floats, Floats]:
    """Each row's score residual, and the information."""
    terms = cases.terms - cases.terms.mean(axis=0)
    places = np.unique(cases.times, return_inverse=True)[1]
    risks, events = cases.weights * np.exp(terms @ coefficients), cases.weights * cases.response

    def at_risk(values: Floats) -> Floats:
        return np.bincount(places, values)[::-1].cumsum()[::-1]

    totals, deaths = at_risk(risks), np.bincount(places, events)
    means = np.stack([at_risk(risks * each) for each in terms.T], axis=1) / totals[:, None]
    hazards = deaths / totals
    expected = risks * hazards.cumsum()[places]
    drift = risks[:, None] * (means * hazards[:, None]).cumsum(axis=0)[places]
    scores = events[:, None] * (terms - means[places]) - expected[:, None] * terms + drift
    return scores, terms.T @ (terms * expected[:, None]) - means.T @ (means * deaths[:, None])
