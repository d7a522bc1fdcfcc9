"""Each group's rate and impact ratio in both tables, and whether the conclusions agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.evaluation.groups.counts import Counts
from tabtrust.evaluation.tables import Tables
from tabtrust.fairness import outcomes
from tabtrust.fairness.grouping import Grouping
from tabtrust.fairness.impact.rates import FOUR_FIFTHS, Comparison, Rate
from tabtrust.fairness.impact.selection import Tally
from tabtrust.fairness.questions import (
    SELECTION,
    SIZEABLE,
    Question,
    Questions,
    Roles,
)
from tabtrust.table.bands import NAMELESS, REST, Bands

RATE_TOLERANCE, RATIO_TOLERANCE = 0.05, 0.1
_SCREEN = Comparison(Fraction(str(FOUR_FIFTHS)), {}, exclude_small=False, sampled=False)
_FEWEST_UNITS = 10


class Fate(StrEnum):
    """A group is kept if the release has half its share of rows or more, and about its rate."""

    KEPT = "kept"
    TOO_SMALL = "too small"
    DISTORTED = "distorted"
    LOST = "lost"


@dataclass(frozen=True)
class Reading:
    """One group in one table, as `impact` has it. None is undefined, or hides a few people."""

    count: int
    rate: float | None
    ratio: float | None
    below_threshold: bool | None
    significant: bool
    reference: bool


@dataclass(frozen=True)
class Compared:
    """A selection rate `carries_over` if both tables put it on one side of four fifths.

    It is `borderline` if the real ratio's interval holds that. The figures are `rounded` if the
    group includes a hidden one, or stands beside one.
    """

    group: tuple[str, ...]
    real: Reading
    synthetic: Reading
    fate: Fate
    carries_over: bool | None
    borderline: bool
    rounded: bool

    @property
    def count(self) -> int:
        """The group's real rows."""
        return self.real.count


@dataclass(frozen=True)
class ComparedRates:
    """A `measure` such as "selection_rate" for each group but the `hidden` ones.

    With `hidden_rivals`, the release has groups that are not shown and could be its reference.
    """

    measure: str
    rule: str
    columns: tuple[str, ...]
    rows: tuple[Compared, ...]
    hidden: int
    hidden_rivals: bool


@dataclass(frozen=True)
class TwinAudit:
    """`mean_errors` gives, by rule, how far a rate is off on average in the sizeable groups."""

    tables: tuple[ComparedRates, ...]
    mean_errors: dict[str, float | None]
    undecided: tuple[str, ...]

    @classmethod
    def of(cls, tables: Tables, roles: Roles, groups: Sequence[Bands]) -> "TwinAudit":
        """For each column of `groups`, and every set of them."""
        counts, smallest = Counts.of(tables, roles, groups), tables.scope.smallest_cell
        named = [side.classes().without(NAMELESS) for side in counts.sides]
        wanted = outcomes.positives(roles.positive, named)
        questions = Questions.of(roles, counts.sides, wanted)
        people = np.array([_sums(counts.people, each).sum(axis=0) for each in questions.asked])
        compared, mean_errors = [], {}
        for question in questions.asked:
            errors: list[float] = []
            for grouping in counts.groupings:
                rounded = _rounded(people, grouping, smallest)
                table, own = _compare(counts, question, grouping, smallest, rounded)
                compared.append(table)
                errors += own
            mean_errors[question.rule] = float(np.mean(errors)) if errors else None
        return cls(tuple(compared), mean_errors, questions.undecided)


def _sums(counts: Floats, question: Question) -> Floats:
    """Shaped (hits or misses, finest group)."""
    return np.array([counts[:, cells].sum(axis=1) for cells in (question.hits, question.misses)])


def _rounded(people: Floats, grouping: Grouping, smallest: int) -> Flags:
    """The groups that hold a hidden one, or stand beside one: a subtraction would give it away.

    `people` are shaped (question, finest group).
    """

    def few(heads: Floats) -> Flags:
        return np.asarray(((heads > 0) & (heads < smallest) & (smallest > 1)).any(axis=0))

    beside = few(np.array([sums_by(grouping.within, each) for each in people])).any()
    return np.isin(np.arange(len(grouping.values)), grouping.within[few(people) | beside])


def _compare(
    counts: Counts, question: Question, grouping: Grouping, smallest: int, rounded: Flags
) -> tuple[ComparedRates, list[float]]:
    """The table, and the exact errors of its sizeable groups."""

    def by_group(cells: Floats) -> Floats:
        return np.array([sums_by(grouping.within, each) for each in _sums(cells, question)])

    def audit(cells: Floats) -> tuple[Rate, ...]:
        pairs = by_group(cells).T[shown].tolist()
        tallies = [Tally(round(yes + no), round(yes), (yes, no), (yes, no)) for yes, no in pairs]
        return _SCREEN.rates(grouping.columns, [grouping.values[at] for at in shown], tallies)

    people = by_group(counts.people).sum(axis=0)
    shown = np.flatnonzero(people >= smallest if smallest > 1 else people > 0)
    real, synthetic = audit(counts.real), audit(counts.synthetic)
    units = np.where(rounded[shown], smallest, 1).tolist()
    readings = _readings(real, units), _readings(synthetic, units)
    highest = next((row.rate or 0 for row in real if row.reference), 1.0)
    tolerance = min(RATE_TOLERANCE, RATIO_TOLERANCE * highest)
    scale = counts.synthetic.sum() / counts.real.sum()
    rows, errors = [], []
    for own, twin, first, second, unit in zip(real, synthetic, *readings, units, strict=True):
        error = abs((twin.rate or 0) - (own.rate or 0))
        if own.count >= SIZEABLE and twin.count:
            errors.append(error)
        screened = question.measure == SELECTION and own.below_threshold is not None
        low, high = own.ratio_interval or (1, 1)
        rows.append(
            Compared(
                own.group,
                first,
                second,
                _fate(own.count, twin.count < own.count * scale / 2, error > tolerance),
                carries_over=own.below_threshold == twin.below_threshold if screened else None,
                borderline=screened and low < FOUR_FIFTHS <= high,
                rounded=unit > 1,
            )
        )
    hidden = int((people > 0).sum()) - len(shown)
    rivals = _has_rivals(grouping, by_group(counts.synthetic).sum(axis=0), shown)
    heading = question.measure, question.rule, grouping.columns
    return ComparedRates(*heading, tuple(rows), hidden, rivals), errors


def _has_rivals(grouping: Grouping, released: Floats, shown: Ints) -> bool:
    """Their rates are not looked at, since a release may copy a hidden group's."""
    nameless = [{*group}.intersection(NAMELESS) for group in grouping.values]
    unseen = np.array([each <= {REST} for each in nameless])
    unseen[[at for at in shown if not nameless[at]]] = False
    return bool(released[unseen].any())


def _fate(count: int, thinned: bool, off: bool) -> Fate:
    if not thinned and not off:
        return Fate.KEPT
    return Fate.TOO_SMALL if count < SIZEABLE else Fate.LOST if thinned else Fate.DISTORTED


def _readings(rows: Sequence[Rate], units: Sequence[int]) -> list[Reading]:
    """With each group's counts rounded to its unit. A rate that this would swamp is left out."""
    readings = []
    for row, unit in zip(rows, units, strict=True):
        count, selected = (round(each / unit) * unit for each in (row.count, row.selected))
        rate = (
            row.rate if unit == 1 else selected / count if count >= _FEWEST_UNITS * unit else None
        )
        verdicts = row.below_threshold, row.significant, row.reference
        readings.append(Reading(max(count, unit * (row.count > 0)), rate, None, *verdicts))
    base = next((each.rate for each in readings if each.reference), None)
    return [
        replace(each, ratio=each.rate / base) if base and each.rate is not None else each
        for each in readings
    ]
