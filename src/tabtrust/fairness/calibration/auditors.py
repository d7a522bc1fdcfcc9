"""Multiaccuracy Boost, of Kim, Ghorbani and Zou (2019), with ridge or tree auditors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, expit, log_odds
from tabtrust.data.feature_bins import Bytes, Feature, byte_codes
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.examples import Examples
from tabtrust.fairness.calibration.offsets import Offsets, narrowed
from tabtrust.io.archive import Arrays
from tabtrust.learners.trees import Forest, TreeGrower
from tabtrust.parsing.rows import Rows

SETS = 3
MOST_ROUNDS = 300
MOST_TERMS = 8_000
_STEP = 0.5
_CERTAIN = 7.0
_RIDGES = 10.0 ** np.arange(-1, 5)
_LEAF_PENALTY = 30.0


@dataclass(frozen=True, eq=False)
class AuditorCorrection:
    """For each of the three sets, what is added to the log odds: a line in `terms`, or a forest.

    `scaling` holds each feature's centre and spread. A forest comes with no `lines`.
    """

    features: tuple[Feature, ...]
    updates: int
    scaling: Floats
    lines: Floats
    forests: tuple[Forest, ...]
    offsets: Offsets

    @classmethod
    def from_parts(cls, features: tuple[Feature, ...], arrays: Arrays) -> "AuditorCorrection":
        """The inverse of `parts`."""
        forests = tuple(
            Forest.from_parts(arrays, f"{at}.", max(len(features), 1)) for at in range(SETS)
        )
        scaling, lines = arrays["scaling"].reshape(-1, 2), arrays["lines"].reshape(SETS, -1)
        width = _width(narrowed(features))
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
                rows, lambda block, _: self.lines @ terms(features, self.scaling, block).T
            )
        else:
            codes = byte_codes(features, rows) if features else np.zeros((1, len(rows)), np.uint8)
            steps = np.array([forest(codes) for forest in self.forests])
        start = log_odds(scores, _CERTAIN) + self.offsets(rows)
        return expit(start + (steps * _sets(scores)).sum(axis=0))

    def parts(self) -> Arrays:
        arrays = {"updates": np.array([self.updates]), "scaling": self.scaling, "lines": self.lines}
        arrays |= self.offsets.parts(self.features)
        return arrays | {
            key: each
            for at, forest in enumerate(self.forests)
            for key, each in forest.parts(f"{at}.").items()
        }


def fit(examples: Examples, auditor: str, alpha: float) -> AuditorCorrection:
    """Each round, audit the three sets, and step against what holds best on rows kept apart."""
    features, codes = examples.binned()
    if not features:
        raise InputError("--method boost needs features that vary. Give some with --features.")
    sets, apart = _sets(examples.score), examples.folds(3) == 0
    seen = [np.flatnonzero(each & ~apart) for each in sets]
    judge = examples.attention() * apart
    judge /= judge.sum()
    learner = (
        _Ridge(features, examples, seen, judge)
        if auditor == "ridge"
        else _Trees(features, codes, examples, seen)
    )
    fold, start = (
        (np.flatnonzero(~apart), np.flatnonzero(apart)),
        log_odds(examples.score, _CERTAIN),
    )
    offsets, (logits,) = Offsets.fit(examples, [start], examples.weight, [fold])
    rounds = int(bool(offsets.features))
    # Residuals shrink with a rare outcome, and so must the bar.
    rate = float(np.average(examples.label, weights=examples.weight))
    while rounds < MOST_ROUNDS:
        residual = examples.label - expit(logits)
        audits = [learner.audit(at, residual) * sets[at] for at in range(SETS)]
        found = [float(judge @ (each * residual)) for each in audits]
        if max(found) <= alpha * 4 * rate * (1 - rate):
            break
        chosen = int(np.argmax(found))
        eta = _newton_step(
            audits[chosen], residual, examples.label - residual, examples.weight * ~apart
        )
        logits += eta * audits[chosen]
        learner.keep(chosen, eta)
        rounds += 1
    return learner.result(rounds, offsets)


def _newton_step(found: Floats, residual: Floats, chances: Floats, weight: Floats) -> float:
    """A part of the step that would lower the log loss most, which moves no log odds by over 2."""
    curvature = float((weight * chances * (1 - chances)) @ found**2)
    return float(
        min(_STEP * (weight * residual) @ found / max(curvature, 1e-300), 2 / abs(found).max())
    )


def scaling_of(features: Sequence[Feature], rows: Rows) -> Floats:
    """The centre and the spread of each feature's numbers."""
    return np.array([_centre_and_spread(each.read(rows)[1]) for each in features])


def terms(features: Sequence[Feature], scaling: Floats, rows: Rows) -> Floats:
    """A column of ones, each number standardised, and an indicator for every other code."""
    if _width(features) > MOST_TERMS:
        raise InputError(
            f"A ridge auditor or a learner takes up to {MOST_TERMS:,} numbers and categories. Give "
            "fewer --features, or use trees."
        )
    matrix, at = np.zeros((len(rows), _width(features)), order="F"), 1
    matrix[:, 0] = 1
    for feature, (centre, spread) in zip(features, scaling, strict=True):
        codes, numbers = feature.read(rows)
        if feature.ranges:
            # One wild value must not throw a line.
            matrix[:, at] = np.nan_to_num((numbers - centre) / spread).clip(-8, 8)
        at += bool(feature.ranges)
        named = np.flatnonzero(codes >= feature.ranges)
        matrix[named, at + np.minimum(codes[named], _flagged(feature)[-1]) - feature.ranges] = 1
        at += len(_flagged(feature))
    return matrix


def _flagged(feature: Feature) -> range:
    """The codes with an indicator. Among numbers, "missing" shares that of "other"."""
    return range(feature.ranges, feature.size - bool(feature.ranges))


def _width(features: Sequence[Feature]) -> int:
    return 1 + sum(bool(each.ranges) + len(_flagged(each)) for each in features)


def in_blocks(rows: Rows, work: Callable[[Rows, Ints], Floats]) -> Floats:
    """Work on some rows and their positions at a time, so that no matrix of terms grows large."""
    blocks = np.array_split(np.arange(len(rows)), len(rows) // 50_000 + 1)
    return np.hstack([work(rows.take(block), block) for block in blocks])


def _sets(scores: Floats) -> Flags:
    """Everyone, and those whom the starting model puts on either side of a half."""
    return np.array([np.ones(len(scores), dtype=bool), scores <= 0.5, scores > 0.5])


class _Ridge:
    """The sets never change, so each one's normal equations are solved once."""

    def __init__(
        self, features: Sequence[Feature], examples: Examples, seen: Sequence[Ints], judge: Floats
    ):
        self._features, self._weight = tuple(features), examples.weight
        self._scaling = scaling_of(features, examples.rows)
        self._terms, self._seen = terms(features, self._scaling, examples.rows), seen
        self._lines, self._last = np.zeros((2, SETS, _width(features)))
        residual = examples.label - examples.score
        self._inverses = [
            self._inverse(at, residual, judge * each)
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
        lines = self._lines if rounds else np.zeros((SETS, 0))
        scaling = self._scaling[: len(features)]
        return AuditorCorrection(
            features, rounds, scaling, lines, (Forest.empty(),) * SETS, offsets
        )

    def _moments(self, which: int, residual: Floats) -> Floats:
        weighted, rows = np.zeros(len(residual)), self._seen[which]
        weighted[rows] = self._weight[rows] * residual[rows]
        return weighted @ self._terms

    def _inverse(self, which: int, residual: Floats, judge: Floats) -> Floats:
        """With the penalty under which the first audit does best on the rows kept apart."""
        rows = self._seen[which]
        live = np.flatnonzero(self._terms.any(axis=0))
        own = self._terms[np.ix_(rows, live)] * np.sqrt(self._weight[rows])[:, None]
        strengths, among_live = np.linalg.eigh(own.T @ own)
        axes = np.zeros((self._terms.shape[1], len(live)))
        axes[live] = among_live
        along = axes.T @ self._moments(which, residual)
        errors = [
            judge @ (residual - self._terms @ (axes @ (along / (strengths + each)))) ** 2
            for each in _RIDGES
        ]
        inverse: Floats = axes / (strengths + _RIDGES[np.argmin(errors)]) @ axes.T
        return inverse


class _Trees:
    def __init__(
        self, features: Sequence[Feature], codes: Bytes, examples: Examples, seen: Sequence[Ints]
    ):
        self._features, self._grower = features, TreeGrower.of(features, codes)
        self._weight, self._seen = examples.weight, seen
        self._last = [Forest.empty()] * SETS
        self._kept: list[list[Forest]] = [[] for _ in range(SETS)]

    def audit(self, which: int, residual: Floats) -> Floats:
        self._last[which] = self._grower.regression(
            self._seen[which], residual, self._weight, _LEAF_PENALTY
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
            features, rounds, np.zeros((0, 2)), np.zeros((SETS, 0)), own, offsets
        )


def _centre_and_spread(numbers: Floats) -> tuple[float, float]:
    known = numbers[~np.isnan(numbers)].clip(-1e100, 1e100)
    return (float(known.mean()), float(known.std()) or 1.0) if known.size else (0.0, 1.0)
