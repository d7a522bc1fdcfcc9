"""Capped counts against their definition, in exact integers."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabtrust.aggregates.capped_counts import capped_counts, lengths

SIZE = 6
ALL = np.ones(SIZE, dtype=bool)
PERSON = st.lists(st.integers(0, SIZE - 1), min_size=1, max_size=40)
PEOPLE = st.lists(PERSON, max_size=6)
ONE = st.sampled_from([1, 16, 2**16])
CAP = st.integers(1, 2**20)


def rows_of(people):
    cells = np.array([cell for person in people for cell in person], dtype=np.int64)
    return cells, np.arange(len(people)).repeat([*map(len, people)] or 0) * 3


def counted(people, cap, one, cells=ALL):
    return capped_counts(*rows_of(people), cells, cap, one)


def squares(person):
    return sum(count**2 for count in Counter(person).values())


@given(PEOPLE)
def test_each_row_gets_the_length_of_its_persons_counts(people):
    expected = [math.sqrt(squares(person)) for person in people for _ in person]
    assert lengths(*rows_of(people), ALL).tolist() == pytest.approx(expected)


@given(PERSON, CAP, ONE)
def test_a_person_adds_no_more_than_the_cap_and_hardly_less(person, cap, one):
    weight = min(math.isqrt(cap**2 // squares(person)), one)
    own, counts = np.bincount(person, minlength=SIZE), counted([person], cap, one)
    assert counts.tolist() in ((weight * own).tolist(), (max(weight - 1, 0) * own).tolist())
    assert sum(count**2 for count in counts.tolist()) <= cap**2


@given(PEOPLE, CAP, ONE)
def test_what_a_person_adds_does_not_depend_on_the_others(people, cap, one):
    alone = sum((counted([person], cap, one) for person in people), np.zeros(SIZE, dtype=int))
    assert counted(people, cap, one).tolist() == alone.tolist()


@given(PEOPLE, CAP, ONE, st.lists(st.booleans(), min_size=SIZE, max_size=SIZE).map(np.array))
def test_rows_in_cells_that_are_not_counted_take_none_of_the_cap(people, cap, one, cells):
    without = [[cell for cell in person if cells[cell]] for person in people]
    assert counted(people, cap, one, cells).tolist() == counted(without, cap, one)[cells].tolist()


@given(PEOPLE, ONE)
def test_counts_under_the_cap_are_exact(people, one):
    whole = np.bincount(rows_of(people)[0], minlength=SIZE)
    assert counted(people, 100 * one, one).tolist() == (one * whole).tolist()


@pytest.mark.parametrize("rows", [3, 1_000, 70_000])
def test_the_cap_holds_for_a_very_long_history(rows):
    assert 2**20 - 2 * rows < counted([[0] * rows], 2**20, 2**20)[0] <= 2**20
