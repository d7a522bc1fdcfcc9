"""Reading a training table so that leaving some people out cannot change how the rest are read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.data.labels import Classes, YesNo
from tabtrust.errors import InputError
from tabtrust.fairness.calibration.private import LabelCoder
from tabtrust.kernels import in_threads
from tabtrust.parsing.conventions import (
    Conventions,
    UnclearError,
    any_in_doubt,
    has_either_way,
    signs_in,
)
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.new_cells import days_of
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import listed
from tabtrust.rights.identity import canonical_ids

NEVER = np.iinfo(np.int32).max
NO_LABEL = 2


def lasting_conventions(rows: Rows, names: Sequence[str], stated: Conventions) -> Conventions:
    """How to read these columns' 01/02/2024 and 1.234. Fewer rows read the same, or are refused.

    So other cells settle only what is not `stated`, and only if none of them disagrees.
    """
    names = [name for name in names if not rows.frame[name].dtype.is_numeric()]
    columns = in_threads(lambda name: rows.distinct(name)[0], names)
    unclear = {
        name: texts
        for name, texts in zip(names, columns, strict=True)
        if any_in_doubt(texts, Conventions(doubted=".,", typed=False))
    }
    if not unclear:
        return stated
    day, month, point, comma = signs_in(columns)
    is_point = _unopposed(point, comma) if stated.doubted else None
    known = stated.completed(
        Conventions(_unopposed(day, month), None if is_point is None else ".,"[not is_point])
    )
    for name, texts in unclear.items():
        _require_clear(name, texts, stated, known)
    return known


def answers_in(rows: Rows, classes: Classes, positive: Sequence[str]) -> tuple[Ints, str]:
    """Each row's 0, 1 or `NO_LABEL`, from its own cell; and the outcome, in the user's words."""
    name, together = classes.name, YesNo.of(classes, "label", positive)
    answers = rows.map(name, LabelCoder(name, frozenset(positive)).encode)
    if (odd := np.flatnonzero((answers == 1) != together.yes)).size:
        raise InputError(
            f"The label {rows.texts(name)[int(odd[0])]!r} is not written plainly enough to be read "
            f"by itself. Recode {name!r} as 0 and 1."
        )
    answers = np.where(together.known, answers, NO_LABEL)
    outcome = f"{name} is {listed([*dict.fromkeys(positive)] or ['yes'], 12, 'or')}"
    if not (answers == 0).any() or not (answers == 1).any():
        raise InputError(
            f"The label has a single class: {outcome} in {'every' if 1 in answers else 'no'} row "
            "that has one, and a blank, NA or None is no label. Check --label and --positive."
        )
    return answers, outcome


def ids_in(rows: Rows, name: str) -> pl.Series:
    """Each row's person."""
    texts, places, _ = rows.factorised(name)
    ids = canonical_ids(texts).gather(places)
    if ids.has_nulls():
        raise InputError(
            f"Row {ids.is_null().arg_true()[0] + 1:,} has no {name!r}, so it could never be "
            "forgotten. Fill it in, or remove the row."
        )
    return ids


def expiry_in(rows: Rows, name: str | None, known: Conventions) -> Ints:
    """Each row's last day of consent, or `NEVER`."""
    if name is None:
        return np.full(len(rows), NEVER, dtype=np.int32)
    texts, places, _ = rows.factorised(name)
    days = days_of(texts, known)
    if (np.isnan(days) & ~texts.is_in(MISSING_WORDS).fill_null(True).to_numpy()).any():
        raise InputError(
            f"--consent needs dates, or blanks for no end, but {name!r} holds others. Write them "
            "as 2030-12-31."
        )
    return np.where(np.isnan(days), NEVER, days).astype(np.int32).take(places)


def _require_clear(name: str, texts: pl.Series, stated: Conventions, known: Conventions) -> None:
    if any_in_doubt(texts, replace(known, decimal_mark=".")):
        raise UnclearError.of_dates(name)
    # Where the point is taken for granted, commas can only raise a doubt.
    *_, point, comma = signs_in([texts])
    inferred = None if stated.decimal_mark else known.decimal_mark
    opposed = inferred == "," or (comma > point and stated.decimal_mark != ".")
    doubted = [
        mark
        for mark in ".,"
        if opposed
        and stated.is_decimal(mark) == (mark == ".")
        and has_either_way(texts, mark).any()
    ]
    if stated.typed and "." in doubted:
        raise InputError(
            f"{name!r} holds text such as 0,5 beside 1.234, which may be a stored number. Convert "
            "the column to numbers."
        )
    if doubted or any_in_doubt(texts, known):
        raise UnclearError.of_numbers(name)


def _unopposed(first: int, second: int) -> bool | None:
    return None if bool(first) == bool(second) else bool(first)
