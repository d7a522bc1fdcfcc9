"""The steps of a private fit: measuring curvature and scores, and bounding a row's part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.privacy.row_sums import RowSums
from tabtrust.statistics.regression.clipping import (
    PULL_EDGE,
    ROUGH_EDGES,
    TAIL_EDGES,
    ScoreTail,
    tail_start,
)
from tabtrust.statistics.regression.design import Design, ModelRows
from tabtrust.statistics.regression.formula import ModelFamily
from tabtrust.statistics.regression.influence import Influence, WeightingLosses, weighting_losses
from tabtrust.statistics.regression.information import Information
from tabtrust.statistics.regression.intervals import LastSteps, Score
from tabtrust.statistics.regression.likelihoods import Likelihood
from tabtrust.statistics.regression.variables import Variables

# The figures below were set on twelve models of public tables, with 600 to 50,000 rows.
_LEAST_LEVERAGE, _INFORMATION_NOISE = 1.65, 0.092
"""A row's leverage is held to this multiple of the mean, or to this share of the signal."""
_AMPLE_LEVERAGE, _AMPLE_CAP, _EASING = 8.0, 3.0, 0.4
"""Beyond these multiples of the usual, a bound grows by this power, and the noise falls."""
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
_MOST_SQUARE, _SPREAD_STD = 0.5, 0.35
"""A bound on a row's squared scores, in caps; how much their means may differ by coefficient."""
_LEAST_GAIN, _LEAST_EIGENVALUE = 0.2, 0.6
"""The least part of a step that is taken, and the least curvature that it is divided by."""
_SCORE_NOISE = 1.3
"""About that of the last scores, over that of a count which took the whole budget."""
_LEAST_VARIATION = 0.3
"""A response with a smaller coefficient of variation, such as blood pressure, has no far tail."""
_MOST_PERIODS = 12
"""Of a Cox model's baseline hazard. There are fewer where events are few."""
_BOUNDING = "bound a row's part in a model"


class NoisyNewton:
    """Each method spends the `rho` that it is given.

    The rows without and with an event have been `counted`. `sigma` is the noise of a count that
    took the whole budget.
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
        is_rate = design.family in (ModelFamily.LOGISTIC, ModelFamily.COX)
        start = likelihood.null_model(guess, rate if is_rate else None)
        self.size, self._sigma = start.size, sigma * _SCORE_NOISE
        self.signal = rows / sigma / self.size**1.5
        own = likelihood.derivatives(start, guess)
        self._information = Information.guessed(own.roots)
        leverage = _INFORMATION_NOISE * self.signal / self.size**0.25
        leverage = self.size * max(_eased(leverage, _AMPLE_LEVERAGE), _LEAST_LEVERAGE)
        mean_weight, whitening = float(guess.weights.mean()), self._information.whitening
        self._at = Influence(likelihood, start, whitening, mean_weight, leverage, 1.0)
        lengths = self._at.lengths(guess)
        # Where events are rare, the rows without one would make any tail seem heavy.
        is_rare = design.family is not ModelFamily.LINEAR and rate < 0.5 and guess.response.any()
        self._guessed_lengths = lengths[guess.response > 0] if is_rare else lengths
        if design.family is ModelFamily.LINEAR:
            self._least_cap = 0.0
            cap = _EVENT_CAP * np.sqrt(np.mean(self._guessed_lengths**2)) + 1e-100
        else:
            usual = np.mean(own.residual) * (self.size / np.mean(own.curvature)) ** 0.5
            free = (_FREE_VARIANCE * rows) ** 0.5 / self._sigma
            cap = self._least_cap = max(_EVENT_CAP * usual, _eased(free, _AMPLE_CAP * usual))
        if design.family is ModelFamily.POISSON:
            # Counts are often overdispersed, and a tight cap would then fit their median.
            cap = max(cap, _EVENT_CAP * np.sqrt(np.mean(lengths**2)))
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
        """Unless it `is_last`, the rows are whitened afresh by it."""
        noisy = self._sums.products(self._at.roots, rho, "measure a model's curvature")
        unit = self._at.most_information / self._rows
        self._information = self._information.given(unit * noisy.counts, unit * noisy.sigma)
        if not is_last:
            self._information = self._information.whitened().drifted(_DRIFT)
            self._at = replace(self._at, whitening=self._information.whitening)

    def step(self, rho: float) -> Score:
        """A step that is mostly noise is taken only in part."""
        score, own = self.score(rho), self._information
        gain = max(1 - score.noise**2 * self.size / float(score.mean @ score.mean), _LEAST_GAIN)
        values, vectors = np.linalg.eigh(own.matrix)
        step = (
            gain
            * own.whitening
            @ (vectors / values.clip(min=_LEAST_EIGENVALUE))
            @ vectors.T
            @ score.mean
        )
        move = self._move(step)
        step, move = step / max(move / _MAX_MOVE, 1), min(move, _MAX_MOVE)
        self._at = replace(self._at, coefficients=self._at.coefficients + step)
        self._information = self._information.drifted(_MOVE_DRIFT * move)
        return score

    def _move(self, step: Floats) -> float:
        """Of the linear predictor. A linear model's likelihood does not bend, so there it is 0."""
        if self._design.family is ModelFamily.LINEAR:
            return 0.0
        rows = self._at.likelihood.derivatives(self._at.coefficients, self._guess)
        return float(np.average((rows.terms @ step) ** 2, weights=rows.curvature) ** 0.5)

    def choose_cap(self, rough_rho: float, rho: float, sigma: float) -> None:
        """`sigma` is the noise of the second of its two counts."""
        rough = self._lengths(self._at.cap * ROUGH_EDGES, rough_rho)
        start = tail_start(rough, min(_TAIL_SIGMAS * sigma, _MOST_TAIL_SHARE * self._rows))
        start = max((start or 0.5) * self._at.cap, self._least_cap / 2)
        pulls = self._sums.total(
            partial(self._at.pulls, PULL_EDGE * start), 2 * rough_rho, _BOUNDING
        )
        pulls = replace(pulls, counts=pulls.counts @ self._directions())
        counts, usual = self._lengths(start * TAIL_EDGES, rho), _LEANS[self._design.family]
        self._tail = ScoreTail.of(start, counts, pulls, usual, self._guessed_lengths, self._skew)
        middles = np.append(0, self._at.cap * ROUGH_EDGES * 2**0.5)
        seen = np.where(rough.counts > 3 * rough.sigma, rough.counts, 0)
        sampling = (seen @ np.minimum(middles, 2 * start) ** 2 / self.size) ** 0.5
        cap = self._tail.best_cap(self._sigma, sampling)
        usual = sampling * (self.size / self._rows) ** 0.5
        free = _eased(_FREE_VARIANCE**0.5 * sampling / self._sigma, _AMPLE_CAP * usual)
        cap = max(cap, self._least_cap, free)
        drift = _MOVE_DRIFT * abs(np.log(cap / self._at.cap))
        self._information = self._information.drifted(min(drift, _MOVE_DRIFT))
        self._at = replace(self._at, cap=cap)

    @property
    def _skew(self) -> float:
        """Of an amount, as far as discovery saw it. A rare event's would tell nothing."""
        response = self._guess.response
        is_measurement = response.std() < _LEAST_VARIATION * abs(response.mean())
        if self._design.event or np.mean(response == 0) > 0.5 or is_measurement:
            return 0.0
        return float(abs(np.mean(((response - response.mean()) / (response.std() or 1)) ** 3)))

    def _lengths(self, edges: Floats, rho: float) -> NoisyCounts:
        cell_of = partial(self._at.by_length, edges)
        return self._sums.histogram(cell_of, edges.size + 1, rho, _BOUNDING)

    def spreads(self, rho: float) -> Floats:
        """The variance of a row's score along each coefficient, as in the sandwich estimator."""
        own, directions = self._information, self._directions()
        if not self.has_dispersion:
            kept = (1 + self._weighting.kept) / 2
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
        """All that the intervals rest on. This spends nothing."""
        sampling, cap, rows = np.sqrt(spreads / self._rows), self._at.cap, self._rows
        bias = np.zeros(self.size)
        if self._tail:
            bias = self._tail.allowance(cap, rows * np.hypot(scores[-1].noise, sampling)) / rows
        moves = _moves(self._design, self._guess, self.size)
        return LastSteps(self._information, scores, sampling, bias, self._weighting, moves)

    def _directions(self) -> Floats:
        """In columns: the unit vector along which a whitened score moves each coefficient."""
        directions = np.linalg.solve(self._information.matrix, self._information.whitening.T)
        return np.asarray(directions / np.linalg.norm(directions, axis=0))

    @cached_property
    def _weighting(self) -> WeightingLosses:
        return weighting_losses(self._at, self._guess)

    def score(self, rho: float) -> Score:
        """At the present coefficients."""
        noisy = self._sums.total(self._at.scores, rho, "fit a model")
        unit = self._at.cap / self._rows
        return Score(self._at.coefficients, unit * noisy.counts, unit * noisy.sigma)


def _eased(bound: float, ample: float) -> float:
    return float(min(bound, ample ** (1 - _EASING) * bound**_EASING))


def _moves(design: Design, guess: ModelRows, size: int) -> Floats:
    """How far a unit of each coefficient moves the linear predictor. An intercept's takes none."""
    moves = np.zeros(size)
    if design.family is not ModelFamily.LINEAR:
        spans = np.ptp(guess.terms, axis=0)
        moves[-spans.size :] = np.minimum(spans, 2 * guess.terms.std(axis=0) + (spans == 1))
    return moves
