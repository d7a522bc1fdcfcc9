"""Reading cells for a model, which may have been fitted on a table that was written otherwise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import MISSING_WORDS, dates_as_written, implied_by, numbers_as_written
from tabtrust.parsing.notation import SECONDS_A_DAY, Dates, Notation, Numbers


def numbers_like(
    texts: pl.Series, fitted: Notation, known: Conventions, words: Sequence[str], usual: Floats
) -> Floats:
    """Each cell's number, or its days since 1970, or NaN.

    It is read in the `fitted` notation, unless another is `known`, and failing that in its own. The
    `words` get no second reading. `usual` are some numbers of the size that the column had.
    """
    numbers = fitted.parse(texts)
    if isinstance(fitted, Dates):
        differs = {known.day_first, implied_by(fitted).day_first} == {True, False}
    else:
        differs = known.decimal_mark not in (None, fitted.decimal_mark)
    is_word = texts.is_in([*words, *MISSING_WORDS]).fill_null(True).to_numpy()
    unread = np.flatnonzero((np.isnan(numbers) | differs) & ~is_word)
    if unread.size:
        own = texts.gather(unread)
        numbers[unread] = (
            dates_as_written(own, known.day_first, fitted.clock)
            if isinstance(fitted, Dates)
            else _nearest_reading(own, known, usual)
        )
    return numbers / fitted.per_day


def days_of(texts: pl.Series, known: Conventions) -> Floats:
    """Each cell's day since 1970, or NaN. One with a time zone is in UTC, as a stored one is."""
    return np.floor(dates_as_written(texts, known.day_first, " %H:%M") / SECONDS_A_DAY)


def _nearest_reading(texts: pl.Series, known: Conventions, usual: Floats) -> Floats:
    """Unless it is `known`, 4,500 is whichever reading lies nearer to the `usual` size."""
    own = numbers_as_written(texts, replace(known, doubted=","))
    decimal, grouped = Numbers(decimal_mark=",").parse(texts), Numbers(group_mark=",").parse(texts)
    size = np.log1p(np.median(abs(usual))) if len(usual) else 0
    thousands = np.isnan(decimal) | (
        abs(np.log1p(abs(grouped)) - size) < abs(np.log1p(abs(decimal)) - size)
    )
    return np.where(np.isnan(own), np.where(thousands, grouped, decimal), own)
