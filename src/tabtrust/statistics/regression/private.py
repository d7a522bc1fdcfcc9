"""Fitting a model to the private rows by noisy Newton steps.

The early steps are cheap, and only find where to stand and how to bound a row. The last takes most
of the budget, and its noise is what an interval has to count.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.errors import InputError
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.row_sums import RowSums
from tabtrust.privacy.views import RawView
from tabtrust.statistics.regression.clipping import Reaches, edges_around
from tabtrust.statistics.regression.design import Cases, Design
from tabtrust.statistics.regression.formula import Family, ModelFormula
from tabtrust.statistics.regression.influence import Influence
from tabtrust.statistics.regression.information import Information
from tabtrust.statistics.regression.intervals import LastStep
from tabtrust.statistics.regression.likelihoods import Likelihood
from tabtrust.statistics.regression.result import Coefficient, Regression
from tabtrust.statistics.regression.variables import UnfitError, Variables, find_variables

# Shares of a model's budget, set on public tables of 600 to 50,000 rows.
_ROWS_SHARE, _REACH_SHARE, _SPREAD_SHARE = 0.005, 0.035, 0.04
_EARLY_SHARES, _STEP_SHARES = (0.10, 0.10), (0.06, 0.06)
"""For the information and the score: in all the early steps, and in the last but one."""
_LAST_INFORMATION_SHARE = 0.11
_LEAST_STEPS, _MOST_STEPS = 2, 6
"""Early ones. A strong signal affords more, and a precise fit needs them."""
_LEAST_LEVERAGE, _MOST_LEVERAGE, _INFORMATION_NOISE = 1.7, 200.0, 0.04
"""A row's leverage is held within these multiples of the mean, for this noise in the information."""
_MAX_MOVE = 1.2
"""Of the linear predictor in one step, as a root mean square."""
_DRIFT, _MOVE_DRIFT = 0.03, 0.15
"""Of the information from one step to the next, and further for each unit of that move."""
_BIAS = {Family.LINEAR: 0.3, Family.LOGISTIC: 0.08, Family.POISSON: 0.2, Family.COX: 0.08}
"""The share of the scores that the cap cuts off which may all push one coefficient the same way."""
_MOST_SQUARE, _SPREAD_STD = 0.6, 0.4
"""A bound on a row's squared scores, in caps; how much their means may differ by coefficient."""
_MOST_PERIODS = 12


def fit_privately(
    view: RawView,
    formula: ModelFormula,
    found: Mapping[str, NoisyColumn],
    rho: float,
    weight: str | None = None,
) -> Regression:
    """Spend `rho` on one model, whose columns have been `found`. If it has a problem, spend less."""
    left = view.budget.left - rho
    try:
        variables = find_variables(view, formula, found, weight, rho)
    except (UnfitError, InputError) as error:
        return Regression(formula.text, formula.family, problem=str(error))
    return fit_variables(view, variables, view.budget.left - left)


def fit_variables(view: RawView, variables: Variables, rho: float) -> Regression:
    """The same, once it is known how the columns are read."""
    design, budget = variables.design, view.budget
    end = budget.left - rho
    sums = view.row_sums(variables.readers, design.cases)
    counted = sums.total(_ones, _ROWS_SHARE * rho, "count the rows of a model")
    rows = max(float(counted.counts[0]), counted.sigma, 1.0)
    fit = _Fit(sums, variables, rows, budget.sigma_for(rho))
    signal = rows / budget.sigma_for(rho) / fit.size**1.5
    steps = int(np.clip(np.log2(max(signal, 1)) - 1, _LEAST_STEPS, _MOST_STEPS))
    for _ in range(steps):
        fit.measure_information(_EARLY_SHARES[0] * rho / steps)
        fit.step(_EARLY_SHARES[1] * rho / steps)
    sigma = budget.sigma_for(rho / 2)
    fit.choose_cap(_REACH_SHARE * rho, sigma)
    fit.measure_information(_STEP_SHARES[0] * rho)
    fit.step(_STEP_SHARES[1] * rho)
    if fit.has_dispersion:
        fit.choose_cap(_REACH_SHARE * rho, sigma)
    fit.measure_information(_LAST_INFORMATION_SHARE * rho, is_last=True)
    spreads = fit.spreads(_SPREAD_SHARE * rho) * budget.unit.rows_per_person
    estimates = fit.last_step(min(budget.left - end, budget.left), spreads).estimates()
    own = zip(
        design.names, *(each[-len(design.names) :].tolist() for each in estimates), strict=True
    )
    references = ((label, each.names[each.reference]) for label, each in design.levels.items())
    return Regression(
        design.formula.text,
        design.family,
        tuple(Coefficient(*each) for each in own),
        max(round(float(counted.counts[0])), 0),
        design.event and design.event.meaning,
        tuple(references),
    )


def _ones(cases: Cases) -> Floats:
    return np.ones((len(cases.response), 1))


class _Fit:
    """Of about so many `rows`. `sigma` is the noise of a count that took the whole budget."""

    def __init__(self, sums: RowSums[Cases], variables: Variables, rows: float, sigma: float):
        design, guess = variables.design, variables.guess
        self._sums, self._rows, self._design, self._guess = sums, rows, design, guess
        periods = int(np.clip((rows / sigma) ** 0.5 / 5, 2, _MOST_PERIODS))
        likelihood = Likelihood.of(design.family, guess, periods)
        start = likelihood.null_model(guess)
        self.size = start.size
        self._information = Information.guessed(likelihood.derivatives(start, guess).roots)
        leverage = _INFORMATION_NOISE * rows / sigma * _LAST_INFORMATION_SHARE**0.5 / self.size
        leverage = self.size * float(np.clip(leverage, _LEAST_LEVERAGE, _MOST_LEVERAGE))
        mean_weight, whitening = float(guess.weights.mean()), self._information.whitening
        self._at = Influence(likelihood, start, whitening, mean_weight, leverage, 1.0)
        reach = self._at.reach(guess)
        cap = max(np.quantile(reach, 0.7), 0.7 * np.sqrt(np.mean(reach**2)), 1e-100)
        self._at, self._reaches = replace(self._at, cap=float(cap)), None

    @property
    def has_dispersion(self) -> bool:
        """Whether the spread of the scores is free of the information."""
        design = self._design
        return design.family in (Family.LINEAR, Family.POISSON) or design.weight is not None

    def measure_information(self, rho: float, is_last: bool = False) -> None:
        noisy = self._sums.products(self._at.roots, rho, "measure a model's curvature")
        unit = self._at.most_information / self._rows
        self._information = self._information.given(unit * noisy.counts, unit * noisy.sigma)
        if not is_last:
            self._information = self._information.whitened()
            self._at = replace(self._at, whitening=self._information.whitening)

    def step(self, rho: float) -> None:
        """A step that is mostly noise is taken only in part."""
        score, noise = self._score(rho)
        gain = max(1 - noise**2 * self.size / (score @ score), 0.2)
        step = gain * self._at.whitening @ score
        move = 0.0
        if self._design.family is not Family.LINEAR:
            terms = self._at.likelihood.derivatives(self._at.coefficients, self._guess).terms
            move = float(np.sqrt(np.mean((terms @ step) ** 2)))
        step, move = step / max(move / _MAX_MOVE, 1), min(move, _MAX_MOVE)
        self._at = replace(self._at, coefficients=self._at.coefficients + step)
        self._information = self._information.drifted(_DRIFT + _MOVE_DRIFT * move)

    def choose_cap(self, rho: float, sigma: float) -> None:
        """For a last step whose noise is `sigma` caps."""
        edges = edges_around(self._at.cap)
        placed = partial(self._at.by_reach, edges)
        noisy = self._sums.histogram(placed, edges.size + 1, rho, "bound a row's part in a model")
        if reaches := Reaches.of(edges, noisy):
            cap = reaches.best_cap(sigma, _BIAS[self._design.family], self.size)
            drift = _MOVE_DRIFT * abs(np.log(cap / self._at.cap))
            self._information = self._information.drifted(min(drift, _MOVE_DRIFT))
            self._at, self._reaches = replace(self._at, cap=cap), reaches

    def spreads(self, rho: float) -> Floats:
        """The variance of a row's score along each coefficient, as in the sandwich estimator."""
        own = self._information
        directions = np.linalg.solve(own.matrix, own.whitening.T)
        directions /= np.linalg.norm(directions, axis=0)
        if not self.has_dispersion:
            return np.einsum("ij,ik,kj->j", directions, own.matrix, directions).clip(min=0.5)
        squares = partial(self._at.squares, directions, _MOST_SQUARE)
        noisy = self._sums.total(squares, rho, "measure a model's residuals")
        unit = _MOST_SQUARE * self._at.cap**2 / self._rows
        seen, sigma = unit * noisy.counts, unit * noisy.sigma
        mean = max(seen.mean(), 0) + sigma / self.size**0.5 / 2
        prior = max((_SPREAD_STD * mean) ** 2, seen.var() - sigma**2)
        gain = prior / (prior + sigma**2)
        return np.asarray(np.maximum(mean + gain * (seen - mean), mean / 10) + gain * sigma / 2)

    def last_step(self, rho: float, spreads: Floats) -> LastStep:
        score, noise = self._score(rho)
        cut = (
            self._reaches.cut_off(self._at.cap) if self._reaches else self._at.cap * self._rows**0.5
        )
        noise = float(np.hypot(noise, _BIAS[self._design.family] * cut / self._rows))
        start, sampling = self._at.coefficients, np.sqrt(spreads / self._rows)
        moves = _moves(self._design, self._guess, self.size)
        return LastStep(start, self._information, score, noise, sampling, moves)

    def _score(self, rho: float) -> tuple[Floats, float]:
        noisy = self._sums.total(self._at.scores, rho, "fit a model")
        unit = self._at.cap / self._rows
        return unit * noisy.counts, unit * noisy.sigma


def _moves(design: Design, guess: Cases, size: int) -> Floats:
    """How far a unit of each coefficient moves the linear predictor. An intercept's takes none."""
    moves = np.zeros(size)
    if design.family is not Family.LINEAR:
        spans = np.ptp(guess.terms, axis=0)
        moves[-spans.size :] = np.minimum(spans, 2 * guess.terms.std(axis=0) + (spans == 1))
    return moves
