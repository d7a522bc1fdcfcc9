"""Reading labels, decisions, scores and weights, or saying why they cannot be read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.coding import Coded, numbers_in
from tabtrust.data.values import NO, YES, missing_labels, near_spellings
from tabtrust.errors import InputError, verbatim
from tabtrust.parsing.notation import spelt
from tabtrust.parsing.rows import Rows, spell
from tabtrust.report.words import listed

_MOST_VALUES = 100
"""A label or a decision with more values is a score or an identifier."""
_MOST_PEOPLE = 10**11
"""The most that counts may add up to. Floats hold such sums exactly."""
_LARGEST = 1e100
"""The largest score or weight, whose square must stay finite."""
_WIDEST_WEIGHTS = 1e30
"""The greatest ratio of two weights, so that no product of squares underflows."""


@dataclass(frozen=True, eq=False)
class Classes:
    """A column of a few `values`. `ids` runs one past them for a missing cell."""

    name: str
    values: tuple[str, ...]
    ids: Ints

    @classmethod
    def of(cls, rows: Rows, name: str, role: str) -> "Classes":
        """Numbers are spelt as briefly as they can be, so that 1.0 is 1."""
        cells = rows.frame[name]
        if cells.dtype == pl.Boolean and cells.any() and not cells.all() and not cells.has_nulls():
            return cls(name, ("false", "true"), cells.to_numpy().view(np.uint8))
        column = Coded.of(name, [rows])
        if column.missing > _MOST_VALUES:
            advice = "If it is a score, give it as --score." if role != "label" else "Recode it."
            raise InputError(
                f"--{role} needs a column of a few values, but {name!r} has {column.missing:,}. "
                f"{advice}"
            )
        numbers = (spelt(each, True) if column.dates else spell(each) for each in column.numbers)
        return cls(name, (*numbers, *column.labels), column.ids[0])

    def matches(self, wanted: Sequence[str]) -> list[str]:
        """The values that are `wanted`, whatever their case."""
        folded = {each.casefold() for each in wanted}
        return [each for each in self.values if each.casefold() in folded]

    def answers(self, wanted: Sequence[str]) -> list[str]:
        """The values that say something. NA, Unknown and the like do only if they are `wanted`."""
        missing = missing_labels(pl.Series(self.values, dtype=pl.String), wanted)
        pairs = zip(self.values, missing, strict=True)
        return [value for value, unknown in pairs if value in wanted or not unknown]

    def without(self, values: Sequence[str]) -> "Classes":
        """With some values made missing."""
        kept = tuple(each for each in self.values if each not in values)
        places = [kept.index(each) if each in kept else len(kept) for each in (*self.values, None)]
        return Classes(self.name, kept, np.array(places)[self.ids])

    def where(self, values: Sequence[str], missing: bool = False) -> Flags:
        """The rows with one of the `values`."""
        flags: Flags = np.array([*(each in values for each in self.values), missing]).take(self.ids)
        return flags


@dataclass(frozen=True, eq=False)
class YesNo:
    """`meaning` says in words when it is yes, and `otherwise` when it is no.

    The `positive` values mean yes, and the `negative` ones no.
    """

    yes: Flags
    known: Flags
    meaning: str
    otherwise: str
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        column: Classes,
        role: str,
        positive: Sequence[str],
        hint: str = "",
        left_out: Sequence[str] = (),
    ) -> "YesNo":
        """The one reader of labels and decisions.

        NA, Unknown and the like are missing, and other values than the `positive` ones are no.
        Without any, the spelling must be plain.
        """
        kept, column = ~column.where(left_out), column.without(left_out) if left_out else column
        yes = column.matches(positive)
        given = column.answers(yes)
        if not given:
            raise InputError(f"The {role} column {column.name!r} is empty. Check the file.")
        if not yes and {each.casefold() for each in given} - YES - NO:
            raise InputError(
                f"The {role} column {column.name!r} holds {listed([*map(repr, given)], 8)}. "
                f"Say which of these mean yes with --positive VALUE{hint}."
            )
        yes = yes or column.matches([*YES])
        no = [each for each in given if each not in yes]
        _require_distinct(column.name, role, yes, no)
        # A column of ticks and blanks has no other way to say no. A blank outcome is just unknown.
        ticks = not no and role == "decision"
        known = column.where(column.values if ticks else given, missing=ticks) & kept
        meaning = f"{column.name} is {listed(yes or ['yes'], 12, 'or')}"
        otherwise = f"{column.name} is {listed(no or ['blank'], 12, 'or')}"
        return cls(column.where(yes), known, meaning, otherwise, (*yes,), (*no,))

    @classmethod
    def at_or_above(cls, scores: Floats, name: str, cutoff: float) -> "YesNo":
        """The decision that a cut-off makes."""
        words = f"{name} is {spell(cutoff)} or more", f"{name} is under {spell(cutoff)}"
        return cls(scores >= cutoff, ~np.isnan(scores), *words)

    def __invert__(self) -> "YesNo":
        words = self.otherwise, self.meaning, self.negative, self.positive
        return YesNo(~self.yes, self.known, *words)


def _require_distinct(name: str, role: str, yes: Sequence[str], no: Sequence[str]) -> None:
    """Refuse a no that is a yes in another spelling."""
    pairs = near_spellings([*yes, *no])
    pairs += [
        (one, other)
        for words in (YES, NO)
        for one in yes
        for other in no
        if {one.casefold(), other.casefold()} <= words
    ]
    for one, other in pairs:
        if one in yes and other in no:
            raise InputError(
                f"The {role} column {name!r} holds both {one!r} and {other!r}, and only the first "
                "would count as yes. Give --positive for each, or spell them alike."
            )


def as_list(given: Any) -> list[Any]:
    """None, one value or several."""
    return (
        list(given) if isinstance(given, list | tuple | set) else [] if given is None else [given]
    )


def positives(positive: Any, columns: Sequence[Classes], option: str = "--positive") -> list[str]:
    """The values of an `option`, each of which must occur in one of the `columns`."""

    def occurs(value: str) -> bool:
        return any(column.matches([value]) for column in columns)

    wanted = []
    for value in map(spell, as_list(positive)):
        for part in [value] if occurs(value) else map(str.strip, value.split(",")):
            brief = part.removesuffix(".0")
            if not occurs(part) and not occurs(brief):
                held = [
                    f"{each.name} holds {listed([*map(repr, each.values)], 8)}" for each in columns
                ]
                raise InputError(
                    f"{option} names {part!r}, which no row has: "
                    f"{'; '.join(held) or 'it is for a label or a decision'}. Check the spelling."
                )
            wanted += [part, brief]
    return wanted


def amounts(rows: Rows, name: str, role: str, empty: bool = False) -> Floats:
    """A column of numbers, with NaN where one is missing. It may only be `empty` if told."""
    numbers, stray = numbers_in(rows, name)
    if stray is not None:
        advice = " If it holds decisions, give it as --decision." if role == "score" else ""
        raise InputError(
            f"--{role} needs numbers, but {name!r} holds {stray}. Correct such cells.{advice}"
        )
    if (huge := np.flatnonzero(abs(numbers) > _LARGEST)).size:
        raise InputError(
            f"--{role} needs finite numbers up to {_LARGEST:g}, but {name!r} has "
            f"{numbers[huge[0]]:g} in {rows.place(huge[0])}. Cap such values."
        )
    if np.isnan(numbers).all() and not empty:
        raise InputError(f"The {role} column {name!r} is empty. Check the file.")
    return numbers


def frequencies(rows: Rows, name: str, role: str, blanks: bool = False) -> Floats:
    """A column of whole numbers of people, with NaN for `blanks` if those are allowed."""
    numbers = _never_negative(rows, name, role, blanks)
    people = numbers * _repeats(rows)
    if (numbers % 1 > 0).any() or np.nansum(people) > _MOST_PEOPLE:
        raise InputError(
            f"--{role} needs whole numbers of people, up to {_MOST_PEOPLE:,} in all, but {name!r} "
            "holds others. Give sampling weights as --weight."
        )
    return people


@dataclass(frozen=True, eq=False)
class Weights:
    """For each row: the `people` in it, their `total` weight, and the sum of its `squares`."""

    people: Floats
    total: Floats
    squares: Floats
    sampled: bool
    unit: float = 1.0

    @classmethod
    def of(cls, people: Floats, weight: Floats | None) -> "Weights":
        """Sampling weights are measured in the `unit` of the largest, so that none overflows."""
        if weight is None:
            return cls(people, people, people, False)
        unit = float(weight.max()) or 1.0
        weight = weight / unit
        if ((weight > 0) & (weight < 1 / _WIDEST_WEIGHTS)).any():
            raise InputError("The weights differ by over 30 powers of ten. Set the tiny ones to 0.")
        return cls(people, people * weight, people * weight**2, True, unit)

    @classmethod
    def read(cls, rows: Rows, count: str | None, weight: str | None) -> "Weights":
        """From the columns of --count and --weight, either of which may be absent."""
        people = _repeats(rows) if count is None else frequencies(rows, count, "count")
        return cls.of(people, None if weight is None else _never_negative(rows, weight, "weight"))

    def __getitem__(self, rows: Any) -> "Weights":
        people = self.people.take(rows)
        if not self.sampled:
            return Weights(people, people, people, False)
        return Weights(people, self.total[rows], self.squares[rows], True, self.unit)


def require_both(label: YesNo, rows: Flags | Ints) -> None:
    """Refuse a label that is the same in all the usable `rows`."""
    if (yes := label.yes[rows]).all() or not yes.any():
        raise InputError(
            f"The label has a single class: "
            f"{verbatim(label.meaning if yes.any() else label.otherwise)} in "
            "every row. Both outcomes are needed, so check --label and --positive."
        )


def require_lone_score(cutoff: Any, score: Any, decision: Any) -> None:
    """Refuse a cut-off that is no number, has no score to cut, or has a decision to contradict."""
    if cutoff is not None:
        require_cutoff(cutoff)
    if cutoff is not None and (score is None or decision is not None):
        raise InputError("--cutoff turns a --score into a decision. Give it without --decision.")


def require_cutoff(cutoff: Any) -> float:
    """Refuse anything but a finite number."""
    if isinstance(cutoff, bool) or not isinstance(cutoff, int | float) or not np.isfinite(cutoff):
        raise InputError(f"--cutoff must be a number, not {cutoff!r}.")
    return float(cutoff)


def _repeats(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.repeats is None else rows.repeats.astype(np.float64)


def _never_negative(rows: Rows, name: str, role: str, blanks: bool = False) -> Floats:
    numbers = amounts(rows, name, role)
    if (bad := np.flatnonzero(numbers < 0 if blanks else ~(numbers >= 0))).size:
        what = "blank" if np.isnan(numbers[bad[0]]) else "negative"
        raise InputError(
            f"--{role} needs a number of 0 or more in every row, but {name!r} is {what} in "
            f"{rows.place(bad[0])}. Correct it, or remove the row."
        )
    return numbers
