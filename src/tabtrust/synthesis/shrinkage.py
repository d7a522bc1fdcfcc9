"""Taking noise out of the counts of a declared column, many of whose cells may be empty."""

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.privacy.count_estimate import CountEstimate

_MULTIPLES = np.concatenate([[0.0], 2.0 ** np.arange(-4, 5, 0.5), 2.0 ** np.arange(5, 11)])
"""The centres of the prior's components, as multiples of the guess: 0, then 1/16 to 1,024."""
_RELATIVE_STDS = np.where(_MULTIPLES < 32, 0.17, 0.4)
"""Each component's relative standard deviation: about half the step to the next, in logs."""
_BANDWIDTHS = (1.0, 2.5, 6.0)
"""In cells, of the Gaussian kernels that give the smoothed guesses."""
_EM_ITERATIONS = 12
"""For fitting the weights of those components. The number is fixed, so that the time is too."""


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
