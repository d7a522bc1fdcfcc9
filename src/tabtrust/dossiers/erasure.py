"""Whether the listed people are gone from a scorecard, and whether that proves anything."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabtrust.arrays import Floats
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import counted
from tabtrust.rights.identity import canonical_ids
from tabtrust.rights.scorecard.model import Scorecard

# The chance that the model's own kind of ids are taken for another kind. Set by hand.
_FALSE_ALARMS = 0.001
# A serial number lies beyond its neighbours by more than this many mean gaps once in e^20 times.
_MOST_MEAN_GAPS = 20
# Shorter ids, such as row numbers, turn up in other columns by coincidence. Set by hand.
_SHORTEST_DISTINCTIVE_ID = 7
# Single precision keeps six decimals of a probability.
_MOST_DECIMALS = 6


@dataclass(frozen=True)
class Erasure:
    """Of the people who were `listed`, those `remaining` in the model of this `fingerprint`.

    `problem` says why that is no evidence on the system that was audited.
    """

    listed: int
    remaining: int
    fingerprint: str
    problem: str = ""


def gives_exactly(own: Floats, stored: Floats) -> bool:
    """Whether each stored score is the model's own, rounded to two decimals or more.

    Forgetting a few people moves a score very little, and an earlier version must not pass.
    """
    unit = np.full(stored.size, 10.0**-_MOST_DECIMALS)
    for decimals in range(_MOST_DECIMALS - 1, 1, -1):
        unit[abs(stored - stored.round(decimals)) < 1e-7] = 10.0**-decimals
    return not (abs(own - stored) > unit / 2 + 2e-7).any()


def problem_with_ids(
    model: Scorecard, ids: Sequence[str], tested: Rows, training: Rows | None
) -> str:
    """Why some of the ids that the model lacks may never have been in it.

    A training table that holds the model's people vouches for its other ids too.
    """
    column, kept = model.recipe.id, pl.Series(model.people().ids, dtype=pl.String)
    absent = _without(pl.Series(ids, dtype=pl.String), kept)
    if training is not None and column in training.names:
        learnt = _ids(training, column)
        absent = absent if len(_without(kept, learnt)) else _without(absent, learnt)
    if not len(absent) or not len(kept):
        return ""
    if respelt := _respelt(absent, kept):
        return (
            f"The model has {counted(respelt, 'listed id')} in another spelling. Spell the ids as "
            "the training table does, and run `tabtrust forget` with them."
        )
    advice = f"List values of {column!r}, or name a table that has them as [data] training."
    if unlike := _unlike(absent, kept) or _out_of_range(absent, kept):
        return f"The list has {counted(unlike, 'id')} unlike any in the model. {advice}"
    tables = filter(None, (tested, training))
    if any(_is_another_column(absent, rows, column) for rows in tables):
        return f"The listed ids are values of another column. {advice}"
    return ""


def _ids(rows: Rows, column: str) -> pl.Series:
    return canonical_ids(rows.distinct(column)[0].drop_nulls())


def _without(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.filter(~ids.is_in(others.implode()))


def _respelt(absent: pl.Series, kept: pl.Series) -> int:
    """Case, punctuation and leading zeros mean nothing, unless they tell the model's ids apart."""
    theirs, own = (
        each.str.to_lowercase()
        .str.replace_all(r"(^|\D)0+(\d)", "${1}${2}")
        .str.replace_all(r"[\W_]", "")
        for each in (absent, kept)
    )
    return len(theirs) - len(_without(theirs, own)) if own.is_unique().all() else 0


def _unlike(absent: pl.Series, kept: pl.Series) -> int:
    """By Good and Turing, a new form is as likely as the forms that occur once are common."""
    for theirs, own in zip(_forms(absent), _forms(kept), strict=True):
        new, due = len(_without(theirs, own)), len(absent) * own.is_unique().sum() / len(kept)
        if new > due and (
            not due or new * math.log(due) - math.lgamma(new + 1) < math.log(_FALSE_ALARMS)
        ):
            return new
    return 0


def _forms(ids: pl.Series) -> list[pl.Series]:
    """All but the digits; the punctuation alone; and the length, with a last number as one."""
    return [
        ids.str.replace_all(r"\d+", "0"),
        ids.str.replace_all(r"[\p{L}\d]+", "a"),
        ids.str.replace(r"^(\D*)\d+$", "${1}0").str.len_chars(),
    ]


def _out_of_range(absent: pl.Series, kept: pl.Series) -> int:
    """Of numbered ids. Erasing the first or the last people narrows the range, but only so far."""
    theirs, own = (
        each.str.extract(r"^\D*(\d+)$").cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        for each in (absent, kept)
    )
    if own.size < max(len(kept), 2):
        return 0
    slack = np.ptp(own) / (own.size - 1) * (2 * len(absent) + _MOST_MEAN_GAPS)
    return int(((theirs < own.min() - slack) | (theirs > own.max() + slack)).sum())


def _is_another_column(absent: pl.Series, rows: Rows, column: str) -> bool:
    telling = absent.filter(absent.str.len_chars() >= _SHORTEST_DISTINCTIVE_ID)
    if column in rows.names:
        telling = _without(telling, _ids(rows, column))
    others = (name for name in rows.names if name != column)
    return len(telling) > 0 and any(
        rows.frame[name].n_unique() == len(rows) and not len(_without(telling, _ids(rows, name)))
        for name in others
    )
