"""Which rows are one person's, and how many people a cell holds."""

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.errors import InputError


def require_one_unit(person: str | None, row_is_person: bool) -> None:
    """Refuse to be told both that a column names people and that each row is another person."""
    if person is not None and row_is_person:
        raise InputError("--person and --row-is-person contradict each other. Give one of them.")


def head_count(cells: Ints, size: int, persons: Ints | None) -> Ints:
    """The people in each of `size` cells. Without `persons`, each row is one."""
    if persons is not None:
        cells = np.unique(persons.astype(np.int64) * size + cells) % size
    return np.bincount(cells, minlength=size)


def head_shares(cells: Ints, size: int, persons: Ints | None) -> Floats:
    """The people in each cell, with each one split among their rows, so that cells can be added."""
    shares = np.ones(cells.size) if persons is None else 1 / np.bincount(persons)[persons]
    return sums_by(cells, shares, size) + 1e-9 * (np.bincount(cells, minlength=size) > 0)
