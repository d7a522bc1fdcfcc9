"""What an audit of a release asks. The receipt and `evaluate` ask the same, of different counts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tabtrust.arrays import Flags
from tabtrust.data.binning import MISSING, NAMELESS, require_few_columns
from tabtrust.data.direction import Directions, Favourable, declared_signs
from tabtrust.data.labels import Classes, YesNo, as_list, require_cutoff
from tabtrust.errors import InputError, column_names
from tabtrust.parsing.rows import spell
from tabtrust.report.content import Finding
from tabtrust.report.words import listed

MOST_CLASSES = 12
"""A decision or an outcome with more numbers than this is a score."""

SIZEABLE = 500
"""A release aims to keep the rates of groups of at least so many rows."""

SELECTION, OUTCOME, CONDITIONAL = "selection_rate", "outcome_rate", "conditional_rate"


@dataclass(frozen=True)
class AuditedColumns:
    """The `target` is the decision, and the `outcome` what really followed."""

    groups: tuple[str, ...]
    target: str
    outcome: str | None = None
    positive: tuple[str, ...] = ()
    favourable: str = "high"
    cutoff: float | None = None

    @classmethod
    def of(
        cls,
        groups: Sequence[str],
        target: str | None,
        outcome: str | None,
        positive: Any,
        favourable: Favourable,
        cutoff: float | None,
    ) -> "AuditedColumns | None":
        """None without both groups and a target, when the other options would do nothing."""
        names = column_names(groups, "--groups")
        wanted = tuple(map(spell, as_list(positive)))
        if not names or target is None:
            if (outcome, wanted, favourable, cutoff) not in (
                (None, (), None, None),
                (None, (), "high", None),
            ):
                raise InputError(
                    "--outcome, --positive, --favourable and --cutoff are for an audit of groups. "
                    "Give both --groups and --target."
                )
            return None
        require_few_columns(names)
        cutoff = None if cutoff is None else require_cutoff(cutoff)
        role = "score" if "score" in declared_signs(favourable) else "decision"
        end = Directions.of_one(role, target, favourable, wanted).end(role)
        roles = cls(names, target, outcome, wanted, end, cutoff)
        for name in roles.judged:
            if roles.columns.count(name) > 1:
                raise InputError(
                    f"{name!r} is named twice among --groups, --target and --outcome. "
                    "Give it one role."
                )
        return roles

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "AuditedColumns":
        """The inverse of `dataclasses.asdict`."""
        stored = {**fields, "favourable": {"decision": fields["favourable"]}}
        if (roles := cls.of(**stored)) is None:
            raise ValueError("not the roles of an audit")
        return roles

    @property
    def judged(self) -> tuple[str, ...]:
        """The target, and the outcome if there is one."""
        return (self.target,) if self.outcome is None else (self.target, self.outcome)

    @property
    def columns(self) -> tuple[str, ...]:
        """The groups, then those."""
        return (*self.groups, *self.judged)

    def option(self, name: str) -> str:
        """The option that named a column."""
        return {self.target: "--target", self.outcome: "--outcome"}.get(name, "--groups")


@dataclass(frozen=True)
class Side:
    """One column of a table of counts, with about how many rows have each of its `values`.

    If it is `scored`, its first two values are the scores below a cut and those from there up.
    """

    name: str
    values: tuple[str, ...]
    sizes: tuple[int, ...]
    scored: bool = False

    def classes(self) -> Classes:
        """With each of its cells as a row."""
        return Classes(self.name, self.values, np.arange(len(self.values))).without([MISSING])


@dataclass(frozen=True, eq=False)
class RateDefinition:
    """A rate, as the cells of decision by outcome that are its `hits` and its `misses`."""

    measure: str
    rule: str
    hits: Flags
    misses: Flags

    @property
    def outcomes(self) -> tuple[list[int], list[int]]:
        """The places of both among the cells, as `GroupStats.tallies` takes them."""
        return np.flatnonzero(self.hits).tolist(), np.flatnonzero(self.misses).tolist()


@dataclass(frozen=True, eq=False)
class RateDefinitions:
    """The first is the chief one. No value of an `undecided` column is known to mean yes."""

    asked: tuple[RateDefinition, ...]
    undecided: tuple[str, ...]

    @classmethod
    def of(
        cls, roles: AuditedColumns, sides: Sequence[Side], wanted: Sequence[str]
    ) -> "RateDefinitions":
        """`sides` are those of the target and of any outcome. The `wanted` values mean yes."""
        plain = [_yes_or_no(side, wanted, side.name == roles.target) for side in sides]
        if roles.favourable == "low" and plain[0]:
            plain[0] = ~plain[0]
        both = list(zip(sides, plain, strict=True))
        readings = [[read] if read else _each_value(side) for side, read in both]
        shape = len(sides[0].values), len(sides[1].values) if roles.outcome else 1
        asked = tuple(
            RateDefinition(
                measure, rule, *(np.broadcast_to(among & each, shape) for each in (yes, ~yes))
            )
            for measure, rule, yes, among in _rates(*readings)
        )
        return cls(asked, tuple(side.name for side, read in both if not read))


def no_plain_yes(undecided: Sequence[str]) -> Iterator[Finding]:
    """Why there are tables for each value."""
    if undecided:
        yield Finding(
            f"No value of {listed(undecided, joint='or')} plainly means yes, so each has its own "
            "rates, the rarest first. --positive VALUE settles that."
        )


def _yes_or_no(side: Side, wanted: Sequence[str], is_decision: bool) -> YesNo | None:
    column = side.classes()
    if side.scored:
        high, low = (f"{side.name} is {value}" for value in side.values[1::-1])
        return YesNo(column.where(side.values[1:2]), column.where(side.values[:2]), high, low)
    # Beside a yes that the user named, a value that is too rare to be named is a no.
    rare = [*NAMELESS] if column.matches(wanted) else []
    held = [value for value, size in zip(side.values, side.sizes, strict=True) if size]
    unworded = [value for value in NAMELESS if value not in rare or value not in held]
    with suppress(InputError):
        read = YesNo.of(column.without(unworded), "decision" if is_decision else "label", wanted)
        # If yes itself was too rare to be named, a rate of 0 would be false.
        if read.yes.any():
            return replace(read, known=read.known | column.where(rare))
    return None


def _each_value(side: Side) -> list[YesNo]:
    """The rarest first, as that is what a decision usually selects."""
    column, order = side.classes(), np.argsort(side.sizes, kind="stable")
    named = [side.values[at] for at in order if side.sizes[at] and side.values[at] not in NAMELESS]
    known, name = column.where(column.values), side.name
    readings = [
        YesNo(column.where([value]), known, f"{name} is {value}", f"{name} is not {value}")
        for value in named[-MOST_CLASSES:]
    ]
    # Noisy rates of two values only add up if what is too rare to be seen goes with one of them.
    return [readings[0], ~readings[0]] if len(readings) == 2 else readings


def _rates(
    decisions: Sequence[YesNo], results: Sequence[YesNo] = ()
) -> Iterator[tuple[str, str, Flags, Flags]]:
    for decision in decisions:
        yield SELECTION, decision.meaning, decision.yes[:, None], decision.known[:, None]
    for result in results:
        yield OUTCOME, result.meaning, result.yes[None], result.known[None]
    for decision in decisions[:1]:
        for result in [results[0], ~results[0]] if len(results) == 1 else results:
            rule = f"{decision.meaning}, among those for whom {result.meaning}"
            among = np.outer(decision.known, result.yes & result.known)
            yield CONDITIONAL, rule, decision.yes[:, None], among
