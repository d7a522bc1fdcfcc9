"""Each group's rate and impact ratio in both tables, and whether the conclusions agree."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction

import numpy as np

from tabtrust.aggregates.group_stats import GroupStats
from tabtrust.aggregates.group_table import GroupTable
from tabtrust.aggregates.reference_group import FOUR_FIFTHS
from tabtrust.aggregates.suppression import Published
from tabtrust.arrays import Flags, Floats
from tabtrust.data.binning import NAMELESS
from tabtrust.data.groups import Grouping
from tabtrust.data.labels import YesNo, positives
from tabtrust.evaluation.groups.counts import Counts
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.fairness.questions import (
    SELECTION,
    SIZEABLE,
    AuditedColumns,
    RateDefinition,
    RateDefinitions,
)
from tabtrust.fairness.rates import Comparison, Rate

RATE_TOLERANCE, RATIO_TOLERANCE = 0.05, 0.1
"""How far a kept group's rate may be off: in points, and as a share of the highest rate."""


class GroupStatus(StrEnum):
    """A group is kept if the release has half its share of rows or more, and about its rate."""

    KEPT = "kept"
    TOO_SMALL = "too small"
    DISTORTED = "distorted"
    LOST = "lost"


@dataclass(frozen=True)
class Compared:
    """A selection rate `carries_over` if both tables put it on one side of four fifths.

    It is `borderline` if the real ratio's interval holds that, or hidden people could take it
    across. The figures are `rounded` if such people move them.
    """

    group: tuple[str, ...]
    real: Rate
    synthetic: Rate
    fate: GroupStatus
    carries_over: bool | None
    borderline: bool
    rounded: bool

    @property
    def count(self) -> int:
        """The group's real rows."""
        return self.real.count

    @property
    def approximate(self) -> bool:
        """In either table."""
        return self.rounded


@dataclass(frozen=True)
class ComparedRates(GroupTable[Compared]):
    """A `measure` such as "selection_rate" for each group. `rule` says what is counted."""

    measure: str
    rule: str


@dataclass(frozen=True)
class AuditComparison:
    """`mean_errors` gives, by rule, how far a rate is off on average in the sizeable groups."""

    tables: tuple[ComparedRates, ...]
    mean_errors: dict[str, float | None]
    undecided: tuple[str, ...]

    @classmethod
    def of(
        cls, counts: Counts, roles: AuditedColumns, fixed: Mapping[str, str]
    ) -> "AuditComparison":
        """For each column of groups, and every set of them."""
        named = [side.classes().without(NAMELESS) for side in counts.sides]
        wanted = positives(roles.positive, named)
        for column in named:
            if column.matches(wanted):
                # A private job cannot refuse a yes in two spellings, but this one can.
                YesNo.of(column, "target" if column.name == roles.target else "outcome", wanted)
        questions = RateDefinitions.of(roles, counts.sides, wanted)
        published = [counts.published(each) for each in counts.groupings]
        min_cell, compared, mean_errors = counts.publisher.suppression.min_cell, [], {}
        tables = counts.publisher.tables
        scale = tables.rows(RELEASED) / tables.rows(REAL)
        screen = Comparison(Fraction(str(FOUR_FIFTHS)), fixed, min_cell=min_cell)
        for question in questions.asked:
            errors: list[float] = []
            for grouping, both in zip(counts.groupings, published, strict=True):
                real, released = (_answers(each, question) for each in both)
                table, own = _compare(question, grouping, real, released, screen, scale)
                compared.append(table)
                errors += own
            mean_errors[question.rule] = float(np.mean(errors)) if errors else None
        return cls(tuple(compared), mean_errors, questions.undecided)


def _answers(published: Published, question: RateDefinition) -> Published:
    """Each group's hits and misses, from its counts by outcome and decision."""
    sides = np.stack([question.hits.T, question.misses.T], axis=-1)
    asked = sides.sum(axis=(1, 2)) > 0

    def summed(counts: Floats) -> Floats:
        return np.tensordot(counts.reshape(-1, *sides.shape[:2]), sides, 2)

    def anywhere(flags: Flags) -> Flags:
        return np.asarray(flags.reshape(-1, len(asked))[:, asked].any(axis=1))

    counts, low, high = map(summed, (published.counts, published.low, published.high))
    fewest = low.sum(axis=1)
    room = (published.most - published.fewest).reshape(-1, len(asked))[:, asked].sum(axis=1)
    flags = {
        name: anywhere(getattr(published, name))
        for name in ("shown", "approximate", "left_out", "holds")
    }
    return Published(counts, low, high, fewest, fewest + room, weights=None, **flags)


def _compare(
    question: RateDefinition,
    grouping: Grouping,
    real: Published,
    released: Published,
    screen: Comparison,
    scale: float,
) -> tuple[ComparedRates, list[float]]:
    """The table, and the errors of its sizeable groups."""
    sizes = real.counts.sum(axis=1)
    shown = np.flatnonzero(real.shown & (sizes >= screen.min_cell))
    hidden = int(((sizes > 0) | real.approximate).sum()) - len(shown)
    groups = [grouping.values[at] for at in shown]
    own_rows, twin_rows = (
        screen.rates(grouping.columns, groups, stats.as_published(each)[shown].tallies([0], [1]))
        for each in (real, released)
        for stats in [GroupStats.of_counts(each.counts)]
    )
    highest = next((row.rate or 0 for row in own_rows if row.reference), 1.0)
    tolerance = min(RATE_TOLERANCE, RATIO_TOLERANCE * highest)
    rows, errors = [], []
    for own, twin in zip(own_rows, twin_rows, strict=True):
        error = abs((twin.rate or 0) - (own.rate or 0))
        if own.count >= SIZEABLE and twin.count:
            errors.append(error)
        first, second = _by_its_estimate(own), _by_its_estimate(twin)
        screened = question.measure == SELECTION and own.ratio is not None
        low, high = own.ratio_interval or (1, 1)
        rows.append(
            Compared(
                own.group,
                first,
                second,
                _fate(own.count, twin.count < own.count * scale / 2, error > tolerance),
                carries_over=first.below_threshold == second.below_threshold if screened else None,
                borderline=screened and (low < FOUR_FIFTHS <= high or own.unsettled),
                rounded=own.approximate or twin.approximate,
            )
        )
    table = ComparedRates(
        grouping.columns, tuple(rows), question.measure, question.rule, hidden=hidden
    )
    return table, errors


def _fate(count: int, thinned: bool, off: bool) -> GroupStatus:
    if not thinned and not off:
        return GroupStatus.KEPT
    if count < SIZEABLE:
        return GroupStatus.TOO_SMALL
    return GroupStatus.LOST if thinned else GroupStatus.DISTORTED


def _by_its_estimate(row: Rate) -> Rate:
    return replace(row, below_threshold=(row.ratio or 0) < FOUR_FIFTHS) if row.unsettled else row
