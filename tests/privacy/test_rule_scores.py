"""The choice of a law takes its sensitivity from `tally`, which the exact search shares."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tabtrust.data.law_candidates import tally


@given(st.lists(st.integers(0, 3) | st.integers(0, 10**9), min_size=3, max_size=9))
def test_one_more_row_adds_one_to_both_figures_or_to_the_first_or_to_neither(counts):
    before = np.array(tally(np.array(counts)))
    for answer, row in enumerate(np.eye(len(counts), dtype=np.int64)):
        moved = tuple(tally(counts + row) - before)
        assert moved in ([(0, 0)], [(1, 0)], [(1, 0), (1, 1)])[min(answer, 2)]
