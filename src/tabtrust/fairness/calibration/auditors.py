"""Multiaccuracy Boost, of Kim, Ghorbani and Zou (2019), with ridge or tree auditors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, expit, log_odds
from tabtrust.data.binning import Binning, Bytes, byte_codes
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.design_matrix import (
    design_matrix,
    in_blocks,
    scaling_of,
    term_count,
)
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.offsets import Offsets, narrowed
from tabtrust.io.archive import Arrays
from tabtrust.learners.boosting import CrossValidation
from tabtrust.learners.losses import LogisticLoss
from tabtrust.learners.trees import Forest, TreeGrower
from tabtrust.parsing.rows import Rows

_SETS = 3
"""Everyone, and those on either side of a half, as in the paper."""

# These are heuristics. benchmarks/repairs.py repeats the paper's experiment with them.
_MAX_ROUNDS = 300
_LEARNING_RATE, _MAX_LOG_ODDS_STEP = 0.5, 2
"""The share of a Newton step that a round takes, and the most that it moves any row."""
_MAX_START_LOG_ODDS = 7.0
"""Scores start at least about 0.001 from 0 and 1, so that a few rounds can move them."""
_RIDGE_PENALTIES = 10.0 ** np.arange(-1, 5)
"""Those from which the validation rows choose."""
_TREE_L2_PENALTY = 30.0


@dataclass(frozen=True, eq=False)
class AuditorCorrection:
    """For each of the three sets, what is added to the log odds: a linear model, or a forest.

    `scaling` holds each feature's mean and standard deviation. A forest comes with no `lines`.
    """

    features: tuple[Binning, ...]
    updates: int
    scaling: Floats
    lines: Floats
    forests: tuple[Forest, ...]
    offsets: Offsets

    @classmethod
    def from_parts(cls, features: tuple[Binning, ...], arrays: Arrays) -> "AuditorCorrection":
        """The inverse of `parts`."""
        forests = tuple(
            Forest.from_parts(arrays, f"{at}.", max(len(features), 1)) for at in range(_SETS)
        )
        scaling, lines = arrays["scaling"].reshape(-1, 2), arrays["lines"].reshape(_SETS, -1)
        width = term_count(narrowed(features))
        if lines.size and (len(scaling), lines.shape[1]) != (len(features), width):
            raise ValueError("not the lines of these features")
        offsets = Offsets.from_parts(features, arrays)
        return cls(features, int(arrays["updates"][0]), scaling, lines, forests, offsets)

    def apply(self, rows: Rows, scores: Floats) -> Floats:
        if not self.updates:
            return scores
        features = narrowed(self.features)
        if self.lines.size:
            steps = in_blocks(
                rows, lambda block, _: self.lines @ design_matrix(features, self.scaling, block).T
            )
        else:
            codes = byte_codes(features, rows) if features else np.zeros((1, len(rows)), np.uint8)
            steps = np.array([forest(codes) for forest in self.forests])
        start = log_odds(scores, _MAX_START_LOG_ODDS) + self.offsets(rows)
        return expit(start + (steps * _sets(scores)).sum(axis=0))

    def parts(self) -> Arrays:
        arrays = {"updates": np.array([self.updates]), "scaling": self.scaling, "lines": self.lines}
        arrays |= self.offsets.parts(self.features)
        for at, forest in enumerate(self.forests):
            arrays |= forest.parts(f"{at}.")
        return arrays


def fit(examples: Examples, auditor: str, alpha: float) -> AuditorCorrection:
    """Each round, audit the three sets, and step against what holds best on validation rows."""
    features, codes = examples.binned()
    if not features:
        raise InputError("--method boost needs features that vary. Give some with --features.")
    sets, held_out = _sets(examples.score), examples.folds(3) == 0
    training = [np.flatnonzero(each & ~held_out) for each in sets]
    validation = examples.balanced_weights() * held_out
    validation /= validation.sum()
    learner = (
        _RidgeAuditor(features, examples, training, validation)
        if auditor == "ridge"
        else _TreeAuditor(features, codes, examples, training)
    )
    fold = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    start = log_odds(examples.score, _MAX_START_LOG_ODDS)
    weights = examples.weight, examples.weight
    folds = CrossValidation(LogisticLoss(), examples.label, *weights, fold[:1], fold[1:])
    offsets, (logits,) = Offsets.fit(examples, [start], folds)
    rounds = int(bool(offsets.features))
    # Residuals shrink with a rare outcome, and so must the threshold.
    rate = float(np.average(examples.label, weights=examples.weight))
    while rounds < _MAX_ROUNDS:
        residual = examples.label - expit(logits)
        audits = [learner.audit(at, residual) * sets[at] for at in range(_SETS)]
        found = [float(validation @ (each * residual)) for each in audits]
        if max(found) <= alpha * 4 * rate * (1 - rate):
            break
        chosen = int(np.argmax(found))
        eta = _newton_step(
            audits[chosen], residual, examples.label - residual, examples.weight * ~held_out
        )
        logits += eta * audits[chosen]
        learner.keep(chosen, eta)
        rounds += 1
    return learner.result(rounds, offsets)


def _newton_step(found: Floats, residual: Floats, chances: Floats, weight: Floats) -> float:
    """A part of the step that would lower the log loss most."""
    hessian = float((weight * chances * (1 - chances)) @ found**2)
    step = _LEARNING_RATE * (weight * residual) @ found / max(hessian, 1e-300)
    return float(min(step, _MAX_LOG_ODDS_STEP / abs(found).max()))


def _sets(scores: Floats) -> Flags:
    """Everyone, and those whom the starting model puts on either side of a half."""
    return np.array([np.ones(len(scores), dtype=bool), scores <= 0.5, scores > 0.5])


class _RidgeAuditor:
    """The sets never change, so each one's normal equations are solved once."""

    def __init__(
        self,
        features: Sequence[Binning],
        examples: Examples,
        training: Sequence[Ints],
        validation: Floats,
    ):
        self._features, self._weight = tuple(features), examples.weight
        self._scaling = scaling_of(features, examples.rows)
        self._terms = design_matrix(features, self._scaling, examples.rows)
        self._training = training
        self._lines, self._last = np.zeros((2, _SETS, term_count(features)))
        residual = examples.label - examples.score
        self._inverses = [
            self._inverse(at, residual, validation * each)
            for at, each in enumerate(_sets(examples.score))
        ]

    def audit(self, which: int, residual: Floats) -> Floats:
        self._last[which] = self._inverses[which] @ self._moments(which, residual)
        found: Floats = self._terms @ self._last[which]
        return found

    def keep(self, which: int, eta: float) -> None:
        self._lines[which] += eta * self._last[which]

    def result(self, rounds: int, offsets: Offsets) -> AuditorCorrection:
        features = offsets.widened(self._features) if rounds else ()
        lines = self._lines if rounds else np.zeros((_SETS, 0))
        scaling = self._scaling[: len(features)]
        return AuditorCorrection(
            features, rounds, scaling, lines, (Forest.empty(),) * _SETS, offsets
        )

    def _moments(self, which: int, residual: Floats) -> Floats:
        weighted, rows = np.zeros(len(residual)), self._training[which]
        weighted[rows] = self._weight[rows] * residual[rows]
        return weighted @ self._terms

    def _inverse(self, which: int, residual: Floats, validation: Floats) -> Floats:
        """With the penalty under which the first audit does best on the validation rows."""
        rows = self._training[which]
        live = np.flatnonzero(self._terms.any(axis=0))
        own = self._terms[np.ix_(rows, live)] * np.sqrt(self._weight[rows])[:, None]
        eigenvalues, among_live = np.linalg.eigh(own.T @ own)
        axes = np.zeros((self._terms.shape[1], len(live)))
        axes[live] = among_live
        along = axes.T @ self._moments(which, residual)
        errors = [
            validation @ (residual - self._terms @ (axes @ (along / (eigenvalues + each)))) ** 2
            for each in _RIDGE_PENALTIES
        ]
        inverse: Floats = axes / (eigenvalues + _RIDGE_PENALTIES[np.argmin(errors)]) @ axes.T
        return inverse


class _TreeAuditor:
    def __init__(
        self,
        features: Sequence[Binning],
        codes: Bytes,
        examples: Examples,
        training: Sequence[Ints],
    ):
        self._features, self._grower = features, TreeGrower.of(features, codes)
        self._weight, self._training = examples.weight, training
        self._last = [Forest.empty()] * _SETS
        self._kept: list[list[Forest]] = [[] for _ in range(_SETS)]

    def audit(self, which: int, residual: Floats) -> Floats:
        self._last[which] = self._grower.regression(
            self._training[which], residual, self._weight, _TREE_L2_PENALTY
        )
        return self._last[which](self._grower.codes)

    def keep(self, which: int, eta: float) -> None:
        self._kept[which].append(Forest.joined([self._last[which]], eta))

    def result(self, rounds: int, offsets: Offsets) -> AuditorCorrection:
        forests = [Forest.joined(each) for each in self._kept]
        used = np.union1d(Forest.joined(forests).used(), offsets.places(self._features))
        features = offsets.widened([self._features[at] for at in used.tolist()])
        own = tuple(each.on(used) for each in forests)
        return AuditorCorrection(
            features, rounds, np.zeros((0, 2)), np.zeros((_SETS, 0)), own, offsets
        )
