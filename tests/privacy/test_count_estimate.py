import numpy as np
import pytest

from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.synthesis.shrinkage import shrink


def test_combining_cells_with_their_parents_is_least_squares(rng):
    parents = np.array([0, 0, 0, 1, 2, 2])
    fine, coarse = (
        CountEstimate(rng.normal(50, 20, size), rng.uniform(1, 9, size)) for size in (6, 3)
    )
    both = CountEstimate.join(fine, coarse)
    design = np.vstack([np.eye(6), parents == np.arange(3)[:, None]]) / both.sigmas[:, None]
    combined = fine.given(coarse, parents)
    assert combined.counts == pytest.approx(np.linalg.lstsq(design, both.counts / both.sigmas)[0])
    assert combined.sigmas**2 == pytest.approx(np.diag(np.linalg.inv(design.T @ design)))


def test_unseen_cells_change_nothing(rng):
    seen = CountEstimate(rng.normal(50, 20, 4), rng.uniform(1, 9, 4))
    for combined in (seen.given(CountEstimate.unseen(4)), CountEstimate.unseen(4).given(seen)):
        assert combined.counts == pytest.approx(seen.counts)
        assert combined.sigmas == pytest.approx(seen.sigmas)


@pytest.mark.parametrize(
    ("truth", "most"),
    [
        (lambda rng: 150 * np.exp(-(((np.arange(100) - 40) / 20) ** 2)), 0.6),
        (lambda rng: np.where(rng.random(100) < 0.1, 3_000.0, 0.0), 0.7),
        (lambda rng: rng.uniform(0, 5_000, 100), 1.05),
    ],
    ids=["smooth", "sparse", "rough"],
)
def test_shrinking_beats_clipping_where_it_can_and_does_no_harm_where_it_cannot(truth, most, rng):
    counts = truth(rng)
    noisy = counts + rng.normal(0, 40, (20, 100))
    shrunk = np.array(
        [shrink(CountEstimate(each, np.full(100, 40.0)), smooth=True)[0] for each in noisy]
    )
    assert np.abs(shrunk - counts).sum() < most * np.abs(noisy.clip(min=0) - counts).sum()
