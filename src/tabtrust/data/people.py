"""Which rows are one person's, and how many people a cell holds."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.identifiers import may_be_constant, named_like_key
from tabtrust.errors import InputError
from tabtrust.parsing.forms import GAPS
from tabtrust.parsing.rows import Rows


def require_one_unit(person: str | None, row_is_person: bool) -> None:
    """Refuse to be told both that a column names people and that each row is another person."""
    if person is not None and row_is_person:
        raise InputError("--person and --row-is-person contradict each other. Give one of them.")


def repeated_ids(rows: Rows) -> Iterator[tuple[str, pl.Series]]:
    """Each column that suggests people with several rows, and its distinct ids in sorted order.

    It is named like a person's id and repeats one. A gap is no id, and nor are the one or two
    values of a flag or of a study's id.
    """
    for name in filter(named_like_key, rows.names):
        texts, counts = rows.distinct(name)
        is_id = ~texts.is_in(GAPS).fill_null(True)
        is_constant = may_be_constant(name) and is_id.sum() <= 2
        if (counts[is_id.to_numpy()] > 1).any() and not is_constant:
            yield name, texts.filter(is_id).sort()


def head_count(cells: Ints, size: int, persons: Ints | None) -> Ints:
    """The people in each of `size` cells. Without `persons`, each row is one."""
    if persons is not None:
        cells = pl.Series(persons.astype(np.int64) * size + cells).unique().to_numpy() % size
    return np.bincount(cells, minlength=size)


def cluster_size(persons: Ints | None) -> float:
    """The rows that the average row's person has. It bounds the design effect of such rows."""
    return 1.0 if persons is None else float(np.bincount(persons)[persons].mean())


def head_shares(cells: Ints, size: int, persons: Ints | None) -> Floats:
    """The people in each cell, with each one split among their rows, so that cells can be added."""
    shares = np.ones(cells.size) if persons is None else 1 / np.bincount(persons)[persons]
    return sums_by(cells, shares, size) + 1e-9 * (np.bincount(cells, minlength=size) > 0)


def resample_of_people(persons: Ints, length: int, rng: np.random.Generator) -> Ints:
    """The rows of people drawn with replacement, up to `length` rows. The last is cut short."""
    rows, sizes = np.argsort(persons, kind="stable"), np.unique(persons, return_counts=True)[1]
    drawn = np.zeros(0, np.int64)
    while sizes[drawn].sum() < length:
        drawn = np.append(drawn, rng.integers(len(sizes), size=int(length / sizes.mean()) + 1))
    shifts = sizes.cumsum()[drawn] - sizes[drawn].cumsum()
    taken: Ints = rows[shifts.repeat(sizes[drawn])[:length] + np.arange(length)]
    return taken
