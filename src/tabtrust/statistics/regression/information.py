"""A running estimate of a model's information matrix, from one noisy measurement after another."""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats

_PRIOR_STDS = 0.22, 0.45
"""Of an entry and of one on the diagonal, where the guess takes the columns for independent."""
_DOUBT = 0.8
"""Of the standard deviations, since the estimate that draws scatter around has scatter too."""
_LEAST_EIGENVALUE, _FLOOR_SIGMAS = 0.02, 1.0
"""One measurement stretches a direction only so far, and no farther than its noise can show."""


@dataclass(frozen=True, eq=False)
class Information:
    """A row's mean information is `matrix` after the `whitening`. Its entries have `variances`."""

    whitening: Floats
    matrix: Floats
    variances: Floats

    @classmethod
    def guessed(cls, roots: Floats) -> "Information":
        """From made-up rows whose outer products give it."""
        scales = np.sqrt((roots**2).mean(axis=0)).clip(min=1e-150)
        _, values, vectors = np.linalg.svd(roots / scales / len(roots) ** 0.5, full_matrices=False)
        whitening = (vectors.T / values.clip(min=1e-7)) @ vectors / scales[:, None]
        identity = np.eye(scales.size)
        return cls(whitening, identity, np.where(identity, *_PRIOR_STDS[::-1]) ** 2)

    def given(self, noisy: Floats, sigma: float) -> "Information":
        """With a measurement in which every entry has its own noise."""
        noise = sigma**2 * (1 + np.eye(len(noisy))) / 2
        surprise = (noisy + noisy.T) / 2 - self.matrix
        # A guess that is far off shows itself, and then counts for little.
        excess = max(float((surprise**2).sum() / (self.variances + noise).sum()), 1.0)
        prior = np.maximum(excess * self.variances, surprise**2 - 9 * noise)
        gains = prior / (prior + noise)
        return Information(self.whitening, self.matrix + gains * surprise, gains * noise)

    def whitened(self) -> "Information":
        """The same estimate, in units that bring it nearer to the identity."""
        values, vectors = np.linalg.eigh(self.matrix)
        variances = (vectors**2).T @ self.variances @ vectors**2
        floors = np.maximum(_FLOOR_SIGMAS * np.sqrt(variances.sum(axis=0)), _LEAST_EIGENVALUE)
        scales = np.maximum(values, floors.clip(max=1))
        variances = variances * (1 + np.eye(scales.size)) / np.outer(scales, scales)
        matrix = np.diag(np.maximum(values / scales, 0.5))
        return Information(self.whitening @ vectors / np.sqrt(scales), matrix, variances)

    def drifted(self, std: float) -> "Information":
        """After a change of the coefficients or the weights that moves entries by about so much."""
        drift = std**2 * (1 + 3 * np.eye(len(self.matrix)))
        return Information(self.whitening, self.matrix, self.variances + drift)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Matrices that it may really be."""
        noise = rng.normal(size=(count, *self.matrix.shape))
        noise = np.triu(noise) + np.triu(noise, 1).transpose(0, 2, 1)
        drawn: Floats = self.matrix + noise * _DOUBT * np.sqrt(self.variances)
        # Only those that are positive definite can be, unless the measurements leave hardly any.
        possible = np.flatnonzero(np.linalg.eigvalsh(drawn)[:, 0] > 0)
        return drawn[np.resize(possible, count)] if possible.size > count / 8 else drawn
