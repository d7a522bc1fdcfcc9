"""The best guess at each column's own distribution, from its noisy counts."""

from dataclasses import dataclass

import numpy as np

from tabtrust._tune import P
from tabtrust.arrays import Floats
from tabtrust.privacy.evidence import Evidence, Found, Origin
from tabtrust.table.column import Column

_PROOF = 3.3
"""Sigmas that "other", "missing" or a capped value must show before any row is given them."""

_MULTIPLES = np.concatenate([[0.0], 2.0 ** np.arange(-4, 5, 0.5), 2.0 ** np.arange(5, 11)])
_SPREADS = np.where(_MULTIPLES < 32, 0.17, 0.4)
_BANDWIDTHS = (1.0, 2.5, 6.0)
_TAIL_RATIO = 0.35


@dataclass(frozen=True)
class OneWay:
    """A column with estimated counts and their uncertainty. A count of 0 is never drawn."""

    found: Found
    counts: Floats
    sigmas: Floats

    @property
    def column(self) -> Column:
        """The cells that the counts are of."""
        return self.found.column


def estimate(found: Found, total: float) -> OneWay:
    """Shrink the noisy counts to non-negative ones that add up to `total`."""
    column, noisy = found.column, found.evidence
    if not found.closed:
        noisy = _with_remainder(noisy, column.other, total)
    counts, sigmas = np.zeros((2, column.size))
    if not found.is_blank:
        counts, sigmas = np.where(
            noisy.counts > _PROOF * noisy.sigmas, [noisy.counts, noisy.sigmas], 0.0
        )
        if found.closed or (found.required and not column.is_text):
            counts[column.other] = 0.0
        if found.required:
            counts[column.missing] = 0.0
        if found.origin is Origin.DECLARED:
            cells = slice(column.other)
            counts[cells], sigmas[cells] = _shrink(noisy[cells], smooth=column.ranges > 8)
        else:
            cells = slice(column.other)
            counts[cells] = np.where(noisy.counts > noisy.sigmas, noisy.counts, 0.0)[cells]
            sigmas[cells] = noisy.sigmas[cells]
            if found.origin is Origin.PARTLY_DECLARED and column.ranges:
                _thin_tails(column, noisy, counts, sigmas)
    if not counts.any():
        counts[column.missing if found.is_blank or not column.other else slice(column.other)] = 1.0
    sigmas = np.where(counts > 0, sigmas, 0.0)
    return OneWay(found, _with_total(counts, sigmas, max(total, 1.0)), sigmas)


def _with_remainder(noisy: Evidence, other: int, total: float) -> Evidence:
    """Rows that the other cells do not account for are further evidence of "other"."""
    rest = noisy[np.delete(np.arange(noisy.counts.size), other)].total()
    remainder = Evidence(total - rest.counts, rest.sigmas)
    return noisy.given(remainder.placed(np.array([other]), noisy.counts.size))


def _shrink(noisy: Evidence, smooth: bool) -> tuple[Floats, Floats]:
    """Empirical Bayes: each count is a guess times a multiple whose spread is fitted to the column.

    The guess is the column's mean or, for ordered cells, an average of the neighbours at one of a
    few bandwidths. Guesses are weighed by how well they explain the counts, so smoothing does no
    harm to codes that only look ordered.
    """
    counts, sigmas = noisy.counts, noisy.sigmas
    unit = 2 * float(np.median(sigmas))
    squashed = np.arcsinh(counts / unit)
    guesses = [np.full(counts.size, squashed.mean())]
    for bandwidth in _BANDWIDTHS if smooth else ():
        window = np.exp(-0.5 * (np.arange(-20, 21) / bandwidth) ** 2)
        window[20] = 0
        sums, weights = (
            np.convolve(each, window)[20:-20] for each in (squashed, np.ones(counts.size))
        )
        guesses.append(sums / weights)
    means = (unit * np.sinh(guesses).clip(min=P.get("gfloor", 0.1)))[:, :, None] * _MULTIPLES
    prior = (means * _SPREADS) ** 2
    variances = prior + sigmas[:, None] ** 2
    likelihood = np.exp(-0.5 * (counts[:, None] - means) ** 2 / variances) / np.sqrt(variances)
    # A count that no multiple explains stands as it was measured.
    outlier = 1e-4 / (np.abs(counts) + sigmas)
    mixture = np.full((len(guesses), _MULTIPLES.size, 1), 1 / _MULTIPLES.size)
    for _ in range(int(P.get("em", 12))):
        evidence = likelihood @ mixture + outlier[:, None]
        votes = (
            mixture * (likelihood.transpose(0, 2, 1) @ (1 / evidence))
            + P.get("pseudo", 3) / _MULTIPLES.size
        )
        mixture = votes / votes.sum(axis=1, keepdims=True)
    evidence = likelihood @ mixture + outlier[:, None]
    fit = np.log(evidence).sum(axis=(1, 2))
    belief = np.exp(fit - fit.max()) / np.exp(fit - fit.max()).sum()
    posterior = belief[:, None, None] * likelihood * mixture.transpose(0, 2, 1) / evidence
    centres = means + prior / variances * (counts[:, None] - means)
    unexplained = (1 - posterior.sum(axis=(0, 2))).clip(min=0)
    mean = (posterior * centres).sum(axis=(0, 2)) + unexplained * counts
    deviations = (centres - mean[:, None]) ** 2 + prior * sigmas[:, None] ** 2 / variances
    variance = (posterior * deviations).sum(axis=(0, 2)) + unexplained * sigmas**2
    return mean.clip(min=1e-3 * unit), np.sqrt(variance).clip(min=0.02 * unit)


def _thin_tails(column: Column, noisy: Evidence, counts: Floats, sigmas: Floats) -> None:
    """Beyond the last clear range, expect each to hold a fraction of the one before, in place.

    Those ranges run to the declared bounds, where a few false rows would swamp the mean.
    """
    clear = np.flatnonzero(
        (noisy.counts > _PROOF * noisy.sigmas)[: column.ranges] & (column.low < column.high)
    )
    if not clear.size:
        clear = np.flatnonzero((noisy.counts > _PROOF * noisy.sigmas)[: column.ranges])
    if not clear.size:
        return
    for edge, tail in (
        (clear[0], range(clear[0] - 1, -1, -1)),
        (clear[-1], range(clear[-1] + 1, column.ranges)),
    ):
        expected = noisy.counts[edge]
        for cell in tail:
            count, sigma = noisy.counts[cell], noisy.sigmas[cell]
            if column.low[cell] == column.high[cell]:
                counts[cell] = count if count > (_PROOF - 0.5) * sigma else 0.0
                continue
            expected *= P.get("tail", _TAIL_RATIO)
            trust = 1 / (1 + (sigma / max(P.get("tailsd", 0.6) * expected, 1e-9)) ** 2)
            expected = max(expected + trust * (count - expected), 0.0)
            counts[cell], sigmas[cell] = expected, sigma * trust**0.5


def _with_total(counts: Floats, sigmas: Floats, total: float) -> Floats:
    """Share the gap out by uncertainty, without emptying any cell."""
    if sigmas.any():
        moved = counts + (total - counts.sum()) * sigmas**2 / (sigmas @ sigmas)
        counts = np.clip(moved, counts / 4, counts * 4)
    scaled: Floats = counts * total / counts.sum()
    return scaled
