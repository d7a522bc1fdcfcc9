"""Taking noise out of the counts of a declared column, many of whose cells may be empty."""

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.tails import Tail, TailCounts, TailPrior

_MULTIPLES = np.concatenate([[0.0], 2.0 ** np.arange(-4, 5, 0.5), 2.0 ** np.arange(5, 11)])
"""The centres of the prior's components, as multiples of the guess: 0, then 1/16 to 1,024."""
_RELATIVE_STDS = np.where(_MULTIPLES < 32, 0.17, 0.4)
"""Each component's relative standard deviation: about half the step to the next, in logs."""
_BANDWIDTHS = (1.0, 2.5, 6.0)
"""In cells, of the Gaussian kernels that give the smoothed guesses."""
_EM_ITERATIONS = 12
"""For fitting the weights of those components. The number is fixed, so that the time is too."""
_CLEAR_Z_THRESHOLD = 3.9
"""Sigmas at which one value, or five together, end a thin run. Noise gives it once in 20,000."""
_LEAD_IN, _MAX_LEAD_IN_SCORE = 6, 6.0
"""Up to so many values before a run show how it decays, if each has under so many sigmas."""
_MIN_RUN, _MAX_RUN_SCORE = 3, 0.7
"""A run is refitted if it has so many values, whose counts average under so many sigmas."""
_EMPTY_RUN, _RUN_RELATIVE_STD = 0.1, 0.5
"""The prior chance that a run holds no row, and the share by which a value may miss its curve."""
_LEAST_SIGMAS = 0.01
"""No value of a run is held to be surer than this part of its noise, nor wholly impossible."""


def shrink(noisy: CountEstimate, smooth: bool) -> tuple[Floats, Floats]:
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
    means = (unit * np.sinh(guesses).clip(min=0.1))[:, :, None] * _MULTIPLES
    prior = (means * _RELATIVE_STDS) ** 2
    variances = prior + sigmas[:, None] ** 2
    likelihood = np.exp(-0.5 * (counts[:, None] - means) ** 2 / variances) / np.sqrt(variances)
    # A count that no multiple explains stands as it was measured.
    outlier = 1e-4 / (np.abs(counts) + sigmas)
    mixture = np.full((len(guesses), _MULTIPLES.size, 1), 1 / _MULTIPLES.size)
    for _ in range(_EM_ITERATIONS):
        evidence = likelihood @ mixture + outlier[:, None]
        responsibilities = (
            mixture * (likelihood.transpose(0, 2, 1) @ (1 / evidence)) + 3 / _MULTIPLES.size
        )
        mixture = responsibilities / responsibilities.sum(axis=1, keepdims=True)
    evidence = likelihood @ mixture + outlier[:, None]
    fit = np.log(evidence).sum(axis=(1, 2))
    guess_weights = np.exp(fit - fit.max()) / np.exp(fit - fit.max()).sum()
    posterior = guess_weights[:, None, None] * likelihood * mixture.transpose(0, 2, 1) / evidence
    centres = means + prior / variances * (counts[:, None] - means)
    unexplained = (1 - posterior.sum(axis=(0, 2))).clip(min=0)
    mean = (posterior * centres).sum(axis=(0, 2)) + unexplained * counts
    deviations = (centres - mean[:, None]) ** 2 + prior * sigmas[:, None] ** 2 / variances
    variance = (posterior * deviations).sum(axis=(0, 2)) + unexplained * sigmas**2
    return mean.clip(min=1e-3 * unit), np.sqrt(variance).clip(min=0.02 * unit)


def with_thin_runs(noisy: CountEstimate, counts: Floats, sigmas: Floats) -> tuple[Floats, Floats]:
    """Refit each long run of nearly empty values as a tail that decays from the fuller side.

    Shrinking leaves a few rows on every value, and far from the body those swamp the mean.
    """
    counts, sigmas, scores = counts.copy(), sigmas.copy(), noisy.scores
    # Clipped, so that one full value does not vouch for its neighbours.
    together = np.convolve(scores.clip(max=2.5), np.ones(5))[2:-2] / 5**0.5
    thin = np.maximum(scores, together) < _CLEAR_Z_THRESHOLD
    for start, stop in np.flatnonzero(np.diff(thin, prepend=False, append=False)).reshape(-1, 2):
        if not _MIN_RUN <= stop - start < thin.size or scores[start:stop].mean() > _MAX_RUN_SCORE:
            continue
        way = 1 if counts[:start].sum() > counts[stop:].sum() else -1
        run = np.arange(start, stop)[::way]
        # A run starts where the noise was low, so the fit starts among the values before it.
        inward = (np.arange(start)[::-1] if way > 0 else np.arange(stop, thin.size))[: _LEAD_IN + 1]
        lead = int(np.cumprod(scores[inward[:-1]] < _MAX_LEAD_IN_SCORE).sum())
        own = noisy[np.append(inward[:lead][::-1], run)]
        density = max(float(counts[inward[lead]]), float(own.sigmas[0]))
        steps = np.arange(own.counts.size + 1.0)
        tail = Tail.fit(
            TailCounts(steps[:-1], steps[1:], own),
            own[: 4 * _LEAD_IN].total(),
            TailPrior(2.0, steps[-1], _EMPTY_RUN, density),
        )
        fitted, own = tail.counts(steps)[lead:], own[lead:]
        rows = (1 - tail.empty) * fitted.counts
        variances = (_RUN_RELATIVE_STD * rows) ** 2
        gains = variances / (variances + own.sigmas**2)
        least = _LEAST_SIGMAS * own.sigmas
        counts[run] = np.maximum(rows + gains * (own.counts - rows), least / 10)
        sigmas[run] = np.sqrt(fitted.sigmas**2 + gains * own.sigmas**2).clip(least, own.sigmas)
    return counts, sigmas
