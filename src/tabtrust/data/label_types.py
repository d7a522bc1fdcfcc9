"""Whether a label is yes or no, an amount or one of several classes; and reading the last kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.coding import numbers_in
from tabtrust.data.groups import require_one_spelling
from tabtrust.data.labels import Classes, amounts
from tabtrust.data.roles import Roles
from tabtrust.errors import InputError
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import counted, listed

_MOST_CODES = 10
"""A label of more different numbers is an amount. With fewer, they may be codes."""
_SUM_TOLERANCE = 0.005
"""For each class: what rounding to two decimals can take from a row's sum of probabilities."""
_ORDER_Z_THRESHOLD = 4.0
"""The standard errors by which a column must be low in its own class to be taken for another's."""
_FIRST_ROWS = 2_000
"""These mostly show that a label is an amount, which spares a sort of all its values."""


class LabelType(StrEnum):
    """What a model predicts."""

    BINARY = "binary"
    AMOUNT = "amount"
    CLASSES = "classes"

    @classmethod
    def of(
        cls, rows: Rows, roles: Roles, positive: Any = None, declared: str | None = None
    ) -> "LabelType":
        """As `declared`, or else as the label and the scores show.

        What is unclear is binary, whose reader then asks which values mean yes.
        """
        if declared is not None and declared not in [*cls]:
            raise InputError(f"--label-type must be binary, amount or classes, not {declared!r}.")
        found = cls(declared) if declared else _shown(rows, roles, positive)
        if found != cls.BINARY and positive not in (None, (), []):
            raise InputError("--positive is for a label of yes or no. Leave it out.")
        if found != cls.CLASSES and roles.class_scores:
            raise InputError("Several --score columns are for a label of classes. Give one.")
        if found == cls.CLASSES and roles.score is not None:
            raise InputError("Give a --score column of probabilities for each class, as in a,b,c.")
        return found


def _shown(rows: Rows, roles: Roles, positive: Any) -> LabelType:
    if roles.class_scores:
        return LabelType.CLASSES
    if roles.label is None or roles.decision is not None or positive not in (None, (), []):
        return LabelType.BINARY
    numbers, stray = numbers_in(rows, roles.label)
    known = numbers[~np.isnan(numbers)]
    values = np.unique(known[:_FIRST_ROWS])
    if len(values) <= _MOST_CODES and known.size and not np.isin(known, values).all():
        values = np.unique(known)
    if len(values) > _MOST_CODES or (len(values) > 2 and (values % 1).any()):
        return LabelType.AMOUNT
    if stray is None and len(values) <= 2:
        return LabelType.BINARY
    if roles.score is None:
        several = len(Classes.of(rows, roles.label, "label").answers([])) > 2
        return LabelType.CLASSES if several else LabelType.BINARY
    is_amount = stray is None and _predicts(amounts(rows, roles.score, "score"), known, values)
    return LabelType.AMOUNT if is_amount else LabelType.BINARY


def _predicts(scores: Floats, label: Floats, values: Floats) -> bool:
    """Whether a score is on the scale of a label of a few whole numbers.

    One from 0 to 1 may be a probability, and the label 0, 1 and a code for unknown. It is taken for
    an expected count only if the label runs 0, 1, 2, 3.
    """
    if np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1:
        return values[:4].tolist() == [0, 1, 2, 3] and bool(label.mean() < 1)
    return bool(values[0] <= np.nanmean(scores) <= values[-1])


@dataclass(frozen=True, eq=False)
class ClassLabel:
    """Each row's place among the `classes`, in `ids`, where it is `known`."""

    name: str
    classes: tuple[str, ...]
    ids: Ints
    known: Flags

    @classmethod
    def of(cls, rows: Rows, name: str, columns: Sequence[str] = ()) -> "ClassLabel":
        """With the classes in the order of the `columns` that hold their probabilities.

        A column is a class's if its name ends in that class, or if no other is left. Otherwise the
        columns are in the sorted order of the classes, as scikit-learn gives them.
        """
        column = Classes.of(rows, name, "label")
        named = [_class_named(each, column.values) for each in columns]
        classes = column.answers([*filter(None, named), "None"])
        require_one_spelling(name, classes)
        if len(columns) > len(classes) and sorted(filter(None, named)) == sorted(classes):
            # A rare class may have a column and no row.
            column_name, value = next(each for each in zip(columns, named, strict=True) if each[1])
            prefix, pairs = column_name[: -len(str(value))], zip(named, columns, strict=True)
            named = [own or each.removeprefix(prefix) for own, each in pairs]
            classes = [*dict.fromkeys(filter(None, named))]
        if columns and len(columns) != len(classes):
            raise InputError(
                f"--score names {counted(len(columns), 'column')}, but {name!r} holds "
                f"{listed([*map(repr, classes)], 12)}. Give one column for each class."
            )
        if len(classes) < 2:
            raise InputError(f"The label {name!r} has a single class. Check --label.")
        classes = _in_order(classes, columns, named) if columns else classes
        ids = column.without([each for each in column.values if each not in classes])
        places = np.array([*map(classes.index, ids.values), -1]).take(ids.ids)
        return cls(name, tuple(classes), places.clip(min=0), places >= 0)

    def require_order(self, probabilities: Floats, columns: Sequence[str]) -> None:
        """Refuse a column that was matched by its place, and is plainly low in its own class."""
        rows = np.flatnonzero(self.known & ~np.isnan(probabilities[:, 0]))
        if not rows.size or [_class_named(each, self.classes) for each in columns] == [
            *self.classes
        ]:
            return
        ids, count = self.ids[rows], len(self.classes)
        sizes = np.bincount(ids, minlength=count).clip(min=1)
        for own, column in enumerate(probabilities[rows].T):
            rises = sums_by(ids, column - column.mean(), count) / np.sqrt(sizes)
            if rises[own] < -_ORDER_Z_THRESHOLD * column.std() - 1e-9:
                raise InputError(
                    f"{columns[own]!r} was taken for the probability of {self.classes[own]!r}, but "
                    f"it predicts {self.classes[rises.argmax()]!r}. End each column's name in its "
                    f"class, or give them in the order {listed([*map(repr, self.classes)], 12)}."
                )


def _in_order(classes: list[str], columns: Sequence[str], named: list[str | None]) -> list[str]:
    """As the columns have them. Digits in only some of the names may count places, not classes."""
    if {*named} == {*classes}:
        return [*filter(None, named)]
    words = [each if each and any(map(str.isalpha, each)) else None for each in named]
    words = [each if words.count(each) == 1 else None for each in words]
    if all(each in (None, own) for each, own in zip(words, classes, strict=True)):
        return classes
    left = [each for each in classes if each not in words]
    if len(left) > 1:
        unclear = [repr(name) for name, each in zip(columns, words, strict=True) if not each]
        raise InputError(
            f"The classes of {listed(unclear, 12)} are unclear. End each --score column's name in "
            f"its class: {listed([*map(repr, left)], 12)}."
        )
    return [each or left[0] for each in words]


def _class_named(column: str, classes: Sequence[str]) -> str | None:
    """The longest class in which a name ends, so that `p_very_low` is not taken for `low`."""

    def plain(text: str) -> str:
        return "".join(each if each.isalnum() else " " for each in text.casefold())

    def ends_in(value: str) -> bool:
        name, end = plain(column), plain(value)
        before = name.removesuffix(end)[-1:]
        return name.endswith(end) and (not before.isalnum() or before.isalpha() == end.isdigit())

    # `score[1]` is a matrix's second column, whatever the classes are.
    fitting = [] if column.endswith("]") else [*filter(ends_in, classes)]
    return max(fitting, key=lambda each: (len(each), column.endswith(each)), default=None)


def class_probabilities(rows: Rows, columns: Sequence[str]) -> Floats:
    """Shaped (rows, classes). Each row adds up to 1, or is all NaN if any of it is missing."""
    shares = np.stack([amounts(rows, name, "score", empty=True) for name in columns]).T
    totals = shares.sum(axis=1)
    wrong = (abs(totals - 1) > _SUM_TOLERANCE * len(columns) + 1e-9) | (shares < 0).any(axis=1)
    if wrong.any():
        raise InputError(
            f"The --score columns must be probabilities that add up to 1, but in "
            f"{rows.place(int(wrong.argmax()))} they are "
            f"{listed([f'{each:g}' for each in shares[wrong.argmax()]], 12)}. Give a column for "
            "every class, and turn logits into probabilities."
        )
    probabilities: Floats = shares / totals[:, None]
    return probabilities
