import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_samples import AWKWARD, cell_texts, strings

import tabtrust
from tabtrust.evaluation.usefulness.closeness import mean_error

pytestmark = pytest.mark.usefixtures("seeded_noise")


def assert_comes_through(frame):
    for release in (
        tabtrust.synth(frame, epsilon=100, rows=30, method="mst"),
        tabtrust.chow_liu(frame, rows=30, seed=0),
    ):
        assert release.table.shape == next(release.batches(as_text=True)).shape == (30, frame.width)
        assert len(tabtrust.marginals(release.model).table) == len(
            tabtrust.marginals(release.model)
        )
    assert mean_error(frame, frame, 1) == 0


@pytest.mark.parametrize("usual", ["{}", "{}.25", "2020-01-{:02}", "2020-01-13 10:{:02}", "w{}"])
def test_awkward_cells_among_usual_ones_break_nothing(usual):
    common = [usual.format(1 + number % 28) for number in range(2000)]
    assert_comes_through(pl.DataFrame({"once": common + AWKWARD}))
    assert_comes_through(pl.DataFrame({"often": common * 10 + AWKWARD * 30}))


@settings(max_examples=25)
@given(st.lists(cell_texts, min_size=1, max_size=3))
def test_any_common_cells_break_nothing(texts):
    assert_comes_through(pl.DataFrame({"x": strings(*texts * 60)}))


@pytest.mark.parametrize("scale", [1e-315, 1e-9, 1e17, 1e300, 1.7e308])
def test_numbers_of_any_size_break_nothing(scale):
    assert_comes_through(pl.DataFrame({"x": np.linspace(-1, 1, 500) * scale}))
