"""Fitting a model to the private rows by noisy Newton steps.

The early steps are cheap, and only find where to stand and how to bound a row. The last takes most
of the budget, and its noise is what an interval has to count.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.errors import InputError
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.job import PrivateJob
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.privacy.row_sums import RowSums
from tabtrust.privacy.views import RawView
from tabtrust.statistics.regression.clipping import (
    PULL_EDGE,
    ROUGH_EDGES,
    TAIL_EDGES,
    ScoreTail,
    tail_start,
)
from tabtrust.statistics.regression.design import Design, ModelRows
from tabtrust.statistics.regression.formula import ModelFamily, ModelFormula, formulas
from tabtrust.statistics.regression.influence import Influence
from tabtrust.statistics.regression.information import Information
from tabtrust.statistics.regression.intervals import LastSteps, Score
from tabtrust.statistics.regression.likelihoods import Likelihood
from tabtrust.statistics.regression.result import Regression
from tabtrust.statistics.regression.variables import UnfitError, Variables, find_variables

# The figures below were set on twelve models of public tables, with 600 to 50,000 rows.
_ROWS_SHARE, _ROUGH_SHARE, _TAIL_SHARE, _SPREAD_SHARE = 0.008, 0.012, 0.045, 0.025
_EARLY_SHARES, _STEP_SHARES, _LAST_INFORMATION_SHARE = (0.06, 0.05), (0.05, 0.03), 0.10
"""Of the budget, for the information and the score: in the early steps, and in the last but one."""
_FIRST_SCORE_SHARE = 0.2
"""Of what is then left, for the first of the two scores that the estimate rests on."""
_USUAL_SIGNAL, _SIGNAL_POWER, _SCALES = 40.0, -0.35, (0.5, 1.5)
"""With a stronger signal those shares shrink by this power, within these bounds."""
_LEAST_STEPS, _MOST_STEPS = 2, 6
"""Early ones. A strong signal affords more, and a precise fit needs them."""
_LEAST_LEVERAGE, _MOST_LEVERAGE, _INFORMATION_NOISE = 1.8, 200.0, 0.05
"""A row's leverage is held within these multiples of the mean, for this noise in the Hessian."""
_MAX_MOVE = 1.2
"""Of the linear predictor in one step, as a root mean square."""
_DRIFT, _MOVE_DRIFT = 0.03, 0.15
"""Of the information from one step to the next, and further for each unit of that move."""
_EVENT_CAP, _FREE_VARIANCE = 1.2, 0.2
"""A cap is at least so many usual events' scores, or what adds this share to the variance."""
_TAIL_SIGMAS, _MOST_TAIL_SHARE = 10, 0.25
"""The rows that the scores' tail is fitted on."""
_LEANS = {ModelFamily.LINEAR: 0.22, ModelFamily.POISSON: 0.18, ModelFamily.COX: 0.15}
"""The share of what the cap cuts off that may push one coefficient one way."""
_SHORTFALL = 0.6
"""How far the slope among far rows may be from that among the others, as a part of it."""
_UNSEEN_LOSS = 0.025
"""The guess lacks the farthest rows. A term loses so much more for each unit of its kurtosis."""
_MOST_SQUARE, _SPREAD_STD = 0.5, 0.35
"""A bound on a row's squared scores, in caps; how much their means may differ by coefficient."""
_MOST_PERIODS = 12
_COUNTING, _BOUNDING = "count the rows of a model", "bound a row's part in a model"


def fit_all(
    view: RawView,
    models: Sequence[ModelFormula],
    found: Mapping[str, NoisyColumn],
    rho: float,
    weight: str | None,
) -> tuple[Regression, ...]:
    """They share `rho` by their numbers of terms."""
    left, sizes = view.budget.left - rho, [len(each.terms) + 1 for each in models]
    return tuple(
        fit_privately(
            view, each, found, (view.budget.left - left) * sizes[at] / sum(sizes[at:]), weight
        )
        for at, each in enumerate(models)
    )


def requested(job: PrivateJob, given: Sequence[str] | str | None) -> tuple[ModelFormula, ...]:
    """The formulas of `--analysis`, checked against the header before anything is spent."""
    found = tuple(ModelFormula.parse(each, job.source.names) for each in formulas(given))
    for name in (name for each in found for name in each.columns):
        job.require_published(name, "--analysis")
    return found


def fit_privately(
    view: RawView,
    formula: ModelFormula,
    found: Mapping[str, NoisyColumn],
    rho: float,
    weight: str | None = None,
) -> Regression:
    """Spend `rho` on one model, whose columns have been `found`. One with a problem gets less."""
    left = view.budget.left - rho
    try:
        variables = find_variables(view, formula, found, weight, rho)
    except (UnfitError, InputError) as error:
        return Regression(
            formula.text, formula.family, problem=getattr(error, "message", str(error))
        )
    return fit_variables(view, variables, view.budget.left - left)


def fit_variables(view: RawView, variables: Variables, rho: float) -> Regression:
    """The same, once it is known how the columns are read."""
    design, budget = variables.design, view.budget
    end = budget.left - rho
    sums = view.row_sums(variables.readers, design.cases)
    has_event = design.family is not ModelFamily.LINEAR
    counted = sums.histogram(partial(_events, has_event), 2, _ROWS_SHARE * rho, _COUNTING)
    fit = _Fit(sums, variables, counted, budget.sigma_for(rho))
    part = rho * float(np.clip((fit.signal / _USUAL_SIGNAL) ** _SIGNAL_POWER, *_SCALES))
    steps = int(np.clip(np.log2(max(fit.signal, 1)) - 2, _LEAST_STEPS, _MOST_STEPS))
    for _ in range(steps):
        fit.measure_information(_EARLY_SHARES[0] * part / steps)
        fit.step(_EARLY_SHARES[1] * part / steps)
    if design.family is not ModelFamily.LOGISTIC:
        fit.choose_cap(_ROUGH_SHARE * rho, _TAIL_SHARE * part, budget.sigma_for(_TAIL_SHARE * part))
    fit.measure_information(_STEP_SHARES[0] * part)
    fit.step(_STEP_SHARES[1] * part)
    first = fit.step(_FIRST_SCORE_SHARE * (budget.left - end))
    fit.measure_information(_LAST_INFORMATION_SHARE * part, is_last=True)
    spreads = fit.spreads(_SPREAD_SHARE * rho) * budget.unit.rows_per_person
    last = fit.score(min(budget.left - end, budget.left))
    estimates = fit.last_steps([first, last], spreads).estimates()
    own = np.transpose(estimates)[-len(design.names) :]
    return Regression.of(design, own, max(round(counted.counts.sum()), 0))


def _events(has_event: bool, cases: ModelRows) -> Ints:
    return (has_event & (cases.response > 0)).astype(np.int64)


class _Fit:
    """`sigma` is the noise of a count that took the whole budget.

    The rows without and with an event have been `counted`.
    """

    def __init__(
        self, sums: RowSums[ModelRows], variables: Variables, counted: NoisyCounts, sigma: float
    ):
        design, guess = variables.design, variables.guess
        counts = counted.counts.clip(min=counted.sigma / 2)
        rows = max(float(counted.counts.sum()), counted.sigma, 1.0)
        rate = float(counts[1] / counts.sum())
        self._sums, self._rows, self._design, self._guess = sums, rows, design, guess
        periods = int(np.clip((rows * rate / sigma) ** 0.5 / 4, 2, _MOST_PERIODS))
        likelihood = Likelihood.of(design.family, guess, periods)
        start = likelihood.null_model(guess, rate if design.event else None)
        self.size, self._sigma = start.size, sigma * 1.3
        self.signal = rows / sigma / self.size**1.5
        own = likelihood.derivatives(start, guess)
        self._information = Information.guessed(own.roots)
        leverage = _INFORMATION_NOISE * rows / sigma * _LAST_INFORMATION_SHARE**0.5 / self.size
        leverage = self.size * float(np.clip(leverage, _LEAST_LEVERAGE, _MOST_LEVERAGE))
        mean_weight, whitening = float(guess.weights.mean()), self._information.whitening
        self._at = Influence(likelihood, start, whitening, mean_weight, leverage, 1.0)
        self._guessed_lengths = self._at.lengths(guess)
        if design.family is ModelFamily.LINEAR:
            self._least_cap = 0.0
            cap = 1.3 * np.sqrt(np.mean(self._guessed_lengths**2)) + 1e-100
        else:
            usual = np.mean(own.residual) * (self.size / np.mean(own.curvature)) ** 0.5
            free = (_FREE_VARIANCE * rows) ** 0.5 / self._sigma
            cap = self._least_cap = max(_EVENT_CAP * usual, free)
        self._at = replace(self._at, cap=float(cap))
        self._tail: ScoreTail | None = None

    @property
    def has_dispersion(self) -> bool:
        """Whether the spread of the scores is free of the information."""
        design = self._design
        return (
            design.family in (ModelFamily.LINEAR, ModelFamily.POISSON) or design.weight is not None
        )

    def measure_information(self, rho: float, is_last: bool = False) -> None:
        noisy = self._sums.products(self._at.roots, rho, "measure a model's curvature")
        unit = self._at.most_information / self._rows
        self._information = self._information.given(unit * noisy.counts, unit * noisy.sigma)
        if not is_last:
            self._information = self._information.whitened().drifted(_DRIFT)
            self._at = replace(self._at, whitening=self._information.whitening)

    def step(self, rho: float) -> Score:
        """A step that is mostly noise is taken only in part."""
        score, own = self.score(rho), self._information
        gain = max(1 - score.noise**2 * self.size / float(score.mean @ score.mean), 0.2)
        values, vectors = np.linalg.eigh(own.matrix)
        step = gain * own.whitening @ (vectors / values.clip(min=0.6)) @ vectors.T @ score.mean
        move = 0.0
        if self._design.family is not ModelFamily.LINEAR:
            rows = self._at.likelihood.derivatives(self._at.coefficients, self._guess)
            move = float(np.average((rows.terms @ step) ** 2, weights=rows.curvature) ** 0.5)
        step, move = step / max(move / _MAX_MOVE, 1), min(move, _MAX_MOVE)
        self._at = replace(self._at, coefficients=self._at.coefficients + step)
        self._information = self._information.drifted(_MOVE_DRIFT * move)
        return score

    def choose_cap(self, rough_rho: float, rho: float, sigma: float) -> None:
        """`sigma` is the noise of the second of its two counts."""
        rough = self._lengths(self._at.cap * ROUGH_EDGES, rough_rho)
        start = tail_start(rough, min(_TAIL_SIGMAS * sigma, _MOST_TAIL_SHARE * self._rows))
        start = max((start or 0.5) * self._at.cap, 0.6 * self._least_cap)
        pulls = self._sums.total(
            partial(self._at.pulls, PULL_EDGE * start), 2 * rough_rho, _BOUNDING
        )
        pulls = replace(pulls, counts=pulls.counts @ self._directions())
        counts, usual = self._lengths(start * TAIL_EDGES, rho), _LEANS[self._design.family]
        self._tail = ScoreTail.of(start, counts, pulls, usual, self._guessed_lengths)
        middles = np.append(0, self._at.cap * ROUGH_EDGES * 1.3)
        seen = np.where(rough.counts > 3 * rough.sigma, rough.counts, 0)
        sampling = (seen @ np.minimum(middles, 2 * start) ** 2 / self.size) ** 0.5
        cap = self._tail.best_cap(self._sigma, sampling)
        cap = max(cap, self._least_cap, _FREE_VARIANCE**0.5 * sampling / self._sigma)
        drift = _MOVE_DRIFT * abs(np.log(cap / self._at.cap))
        self._information = self._information.drifted(min(drift, _MOVE_DRIFT))
        self._at = replace(self._at, cap=cap)

    def _lengths(self, edges: Floats, rho: float) -> NoisyCounts:
        cell_of = partial(self._at.by_length, edges)
        return self._sums.histogram(cell_of, edges.size + 1, rho, _BOUNDING)

    def spreads(self, rho: float) -> Floats:
        """The variance of a row's score along each coefficient, as in the sandwich estimator."""
        own, directions = self._information, self._directions()
        if not self.has_dispersion:
            kept = (1 + self._weighting[0]) / 2
            return np.asarray(
                kept * np.einsum("ij,ik,kj->j", directions, own.matrix, directions).clip(min=0.5)
            )
        squares = partial(self._at.squares, directions, _MOST_SQUARE)
        noisy = self._sums.total(squares, rho, "measure a model's residuals")
        unit = _MOST_SQUARE * self._at.cap**2 / self._rows
        seen, sigma = unit * noisy.counts, unit * noisy.sigma
        mean = max(seen.mean(), 0) + sigma / self.size**0.5 / 4
        prior = max((_SPREAD_STD * mean) ** 2, seen.var() - sigma**2)
        gain = prior / (prior + sigma**2)
        return np.asarray(np.maximum(mean + gain * (seen - mean), mean / 10) + gain * sigma / 4)

    def last_steps(self, scores: Sequence[Score], spreads: Floats) -> LastSteps:
        sampling, cap, rows = np.sqrt(spreads / self._rows), self._at.cap, self._rows
        bias = np.zeros(self.size)
        if self._tail:
            bias = self._tail.allowance(cap, rows * np.hypot(scores[-1].noise, sampling)) / rows
        moves, shortfalls = _moves(self._design, self._guess, self.size), self._weighting[1]
        return LastSteps(self._information, scores, sampling, bias, shortfalls, moves)

    def _directions(self) -> Floats:
        """In columns: the unit vector along which a whitened score moves each coefficient."""
        directions = np.linalg.solve(self._information.matrix, self._information.whitening.T)
        return np.asarray(directions / np.linalg.norm(directions, axis=0))

    @cached_property
    def _weighting(self) -> tuple[float, Floats]:
        """On the made-up rows: the mean weight that is kept, and what each slope loses besides."""
        at, guess = self._at, self._guess
        own = at.likelihood.derivatives(at.coefficients, guess)
        at = replace(at, whitening=Information.guessed(own.roots).whitening)
        kept = at.kept(guess)
        mean = float(np.average(kept, weights=own.curvature))
        squares = (own.terms @ at.whitening @ at.whitening.T) ** 2 * own.curvature[:, None] + 1e-100
        lost = (1 - kept @ squares / squares.sum(axis=0) / mean).clip(min=0)[
            -guess.terms.shape[1] :
        ]
        kurtosis = len(squares) * (squares**2).sum(axis=0) / squares.sum(axis=0) ** 2
        unseen = _UNSEEN_LOSS * (kurtosis - 2.5).clip(0, 20) * (self.size / at.most_leverage) ** 0.5
        lost += unseen[-lost.size :]
        lost *= np.array([np.unique(each).size != 2 for each in guess.terms.T])
        return mean, _SHORTFALL * np.pad(lost, (self.size - lost.size, 0))

    def score(self, rho: float) -> Score:
        noisy = self._sums.total(self._at.scores, rho, "fit a model")
        unit = self._at.cap / self._rows
        return Score(self._at.coefficients, unit * noisy.counts, unit * noisy.sigma)


def _moves(design: Design, guess: ModelRows, size: int) -> Floats:
    """How far a unit of each coefficient moves the linear predictor. An intercept's takes none."""
    moves = np.zeros(size)
    if design.family is not ModelFamily.LINEAR:
        spans = np.ptp(guess.terms, axis=0)
        moves[-spans.size :] = np.minimum(spans, 2 * guess.terms.std(axis=0) + (spans == 1))
    return moves
