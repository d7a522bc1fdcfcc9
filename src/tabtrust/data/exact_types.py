"""How a column is written, decided by looking at its real values. This is not private."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.parsing import forms
from tabtrust.parsing.conventions import Conventions, UnclearError
from tabtrust.parsing.forms import GAPS, CellKind, FormCounts
from tabtrust.parsing.notation import Notation
from tabtrust.parsing.rows import Rows

_LEAST_TYPED_SHARE = 0.9
"""Of the cells, for a column to be read as numbers or dates. Chosen by hand."""


def present(rows: Rows, name: str) -> tuple[pl.Series, Ints]:
    """A column's distinct texts without the missing one, sorted, and their counts."""
    texts, counts = rows.distinct(name)
    order = texts.arg_sort(nulls_last=True).to_numpy()[: len(texts) - texts.null_count()]
    return texts.gather(order), counts[order]


def exact_notation(
    texts: pl.Series,
    counts: Ints,
    enough: float = _LEAST_TYPED_SHARE,
    *,
    name: str,
    known: Conventions,
    gaps: Sequence[str] = GAPS,
) -> Notation | None:
    """How a column is written if `enough` of it is numbers or dates, by an exact vote.

    The `gaps` abstain.
    """
    gaps = forms.MISSING_WORDS if forms.marks_are_values(texts.filter(counts > 0)) else gaps

    def poll(options: int, answer: Callable[[pl.Series], Ints]) -> FormCounts:
        return FormCounts(
            np.bincount(answer(texts), counts, options + 1)[:options].astype(float), 0.0
        )

    votes = poll(len(CellKind), partial(forms.kinds, gaps=gaps)).votes[: CellKind.MISSING_WORD]
    if votes[CellKind.DATE] > enough * votes.sum():
        dates = forms.date_style(poll, known)
        if dates is None and forms.date_style(poll, replace(known, day_first=True)):
            raise UnclearError.of_dates(name)
        return dates
    if (
        votes[CellKind.NUMBER] <= enough * votes.sum()
        or votes[CellKind.CODE] > forms.CODE_SHARE * votes.sum()
    ):
        return None
    style, guessed = forms.number_style(poll, known)
    if guessed:
        raise UnclearError.of_numbers(name)
    numbers = forms.precision(poll, style)
    values = numbers.parse(texts)
    return None if np.isnan(values).all() else numbers.holding(values)
