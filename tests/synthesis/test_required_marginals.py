"""The loop measures any marginal that it is given, before those that a method chooses."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.aggregates.domain import at_level
from tabtrust.graphical.consistency import Measurement
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.synthesis import loop

TRIPLE = at_level([0, 1, 2])


@dataclass(frozen=True)
class Counts:
    measurement: Measurement

    def for_the_model(self):
        return self.measurement


class RequiredTriple:
    prior_std = 3.0

    def levels(self, column, proposed, smallest):
        return proposed

    def measure(self, view):
        noisy = CountEstimate.of(*view.measure([TRIPLE], [view.budget.left / 2], "required"))
        return Counts(Measurement(TRIPLE, noisy.counts, noisy.sigmas))


@pytest.mark.usefixtures("seeded_noise")
def test_a_required_triple_keeps_a_relation_that_no_pair_shows(monkeypatch):
    a, b = np.random.default_rng(0).integers(2, size=(2, 4_000))
    real = pl.DataFrame({"a": a, "b": b, "c": a ^ b})

    def agreement(release):
        return release.table.select((pl.col("a") + pl.col("b")) % 2 == pl.col("c")).mean().item()

    assert agreement(tabtrust.synth(real, epsilon=5, method="mst")) == pytest.approx(0.5, abs=0.05)
    measure = loop.measure_required
    monkeypatch.setattr(
        loop,
        "measure_required",
        lambda view, method, state, _: measure(view, method, state, [RequiredTriple()]),
    )
    release = tabtrust.synth(real, epsilon=5, method="mst")
    purposes = [step.purpose for step in release.model.receipt.steps]
    assert purposes.index("required") < purposes.index("choose a table")
    assert agreement(release) > 0.99
