import numpy as np
import pytest

from tabtrust.privacy import noise


@pytest.fixture
def seeded_noise(monkeypatch):
    """Repeatable noise of about the right distribution. It protects nobody, so it lives here."""
    rng = np.random.default_rng(0)

    def add_gaussian(counts, scale):
        return counts + np.rint(rng.normal(0, scale, len(counts))).astype(np.int64)

    def noisy_argmax(scores, scale):
        return int(np.argmax(scores + rng.gumbel(0, scale, len(scores))))

    monkeypatch.setattr(noise, "add_gaussian", add_gaussian)
    monkeypatch.setattr(noise, "noisy_argmax", noisy_argmax)
