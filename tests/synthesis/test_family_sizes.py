"""The noisy distribution of children a parent, against the true one."""

import numpy as np
import polars as pl
import pytest

from tabtrust.data.fields import read_field
from tabtrust.data.schema import Schema
from tabtrust.io.reading import open_table
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.curator import Curator
from tabtrust.synthesis.linked.family_sizes import measure_family_sizes
from tabtrust.synthesis.one_way import estimate_one_way

FIELD = read_field({"name": "n", "type": "integer", "constraints": {"minimum": 0}}, ())
RHO = 0.001
"""About what one table of children gets at epsilon 1."""
RNG = np.random.default_rng(0)


def drawn(sizes, runs=9):
    source = open_table(pl.DataFrame({"n": sizes}))
    view = Curator(Budget(10, 1e-9, False)).view(source.parts(), Schema())
    for _ in range(runs):
        found = estimate_one_way(measure_family_sizes(view, FIELD, RHO), len(sizes))
        counts = found.counts[: found.column.ranges]
        yield found.column.draw(RNG.choice(counts.size, 20_000, p=counts / counts.sum()), RNG)


@pytest.mark.parametrize(
    "sizes",
    [RNG.poisson(2, 8_000), RNG.geometric(0.1, 8_000), RNG.lognormal(1, 1.1, 8_000).astype(int)],
    ids=["light tail", "long tail", "heavy tail"],
)
def test_the_tail_brings_its_rows(sizes):
    means = [each.mean() for each in drawn(sizes)]
    assert np.median(means) == pytest.approx(sizes.mean(), rel=0.08)


@pytest.mark.parametrize("size", [0, 1, 5, 36, 365])
def test_everyone_keeps_the_count_that_all_share(size):
    assert np.median([(each == size).mean() for each in drawn(np.full(6_000, size))]) > 0.99


def test_no_tail_is_invented_beyond_a_sharp_end():
    assert np.median([each.max() for each in drawn(RNG.integers(1, 6, 6_000))]) == 5
