"""Synthetic values of a kind that the real column never has: invented, or off its grid."""

import math
from collections.abc import Iterator

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.column import OTHER
from tabtrust.evaluation.diagnostics.columns import ComparedColumn
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.diagnostics.ranges import FEWEST_WILD
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.parsing.codes import WILDCARD
from tabtrust.parsing.notation import SECONDS_A_DAY, spelt

# All limits are set by hand.
_INVENTED = Limits(0.001, 0.01)
"""The share of rows with a text, a code or a class that no real row has."""
_OFF_GRID = Limits(0.005, 0.05)
"""The share of the numbers that are off the real ones' scale, steps, days or times."""
_MOST_UNSEEN = 0.02
"""A set of values is closed if a fresh real row has a new one with at most this chance."""
_MOST_OFF_STEP = 0.005
"""The share of the real numbers that may be off a step of their column."""
_STRIDE = 31
"""One number in so many is tried on a step first. It changes the time, and never the result."""
_FEWEST_ROWS, _FEWEST_ONES = 100, 20
"""So many real rows show that a column holds months, and with so many ones that it is a flag."""
_CODE_DIGITS, _CODE_DENSITY = 4, 0.2
"""Unnamed codes have at least so many digits, and use at most this share of the possible ones."""


def check(column: ComparedColumn, has_strays: bool) -> Iterator[Problem]:
    """At most one problem: the worst. If the real table `has_strays`, a few more are no fault."""
    found = [*_impossible(column, has_strays), *_invented(column)]
    if column.has_amounts:
        found += _off_calendar(column) if column.coded.dates else _off_step(column)
    yield from sorted(found, key=lambda each: not each.misleads)[:1]


def _impossible(column: ComparedColumn, has_strays: bool) -> Iterator[Problem]:
    """Where the real numbers show what the column is, a single other one cannot be chance."""
    real = column.real_numbers
    if column.coded.dates or column.moments[REAL].rows < _FEWEST_ROWS:
        return
    # The ends are those of all rows, which a sample would miss.
    own, theirs = ([*each.lowest[:1], *each.highest[:1]] for each in column.moments)
    numbers = np.append(column.numbers, theirs)
    if {*real, *own} == {0, 1} and column.people[: len(column.numbers)][
        column.numbers == 1
    ].sum() >= _FEWEST_ONES:
        # A count of rare events has a 2 in one sample and none in the next.
        wrong, detail = ~np.isin(numbers, [0, 1, 2, 3]), "neither 0 nor 1"
    elif len(real) > 1 and _are_months(np.append(real, own)).all() and np.ptp(real // 100):
        wrong, detail = ~_are_months(numbers), "no month of the calendar"
    else:
        return
    held = np.append(column.of_numbers[RELEASED] > 0, np.ones(len(theirs), dtype=bool))
    if (wrong & held).any():
        share = float(column.of_numbers[RELEASED, wrong[: len(column.numbers)]].sum())
        misleads = not has_strays or share * column.chance.synthetic >= FEWEST_WILD
        yield Problem(
            ProblemKind.OFF_GRID, column.names, misleads, 0.0, column.chance.rounded(share), detail
        )


def _are_months(numbers: Floats) -> Flags:
    """As in 202407."""
    return (numbers > 180_000) & (numbers < 220_000) & np.isin(numbers % 100, range(1, 13))


def _invented(column: ComparedColumn) -> Iterator[Problem]:
    coded, split = column.coded, len(column.numbers)
    named = np.ones(coded.size, dtype=bool)
    named[split:] = np.append(~coded.labels.is_in([OTHER, WILDCARD]).to_numpy(), False)
    if len(column.real_numbers) and not (column.has_few_numbers or _are_codes(column)):
        named[:split] = False
    # Good and Turing's estimate: new values are as frequent as those that only one person has.
    unseen = float(column.shares[REAL, named & (column.people == 1)].sum())
    share = float(column.shares[RELEASED, named & (column.people == 0)].sum())
    limits = _OFF_GRID if column.is_scale else _INVENTED
    if share - unseen >= limits.warning and column.chance.is_excess(2 * unseen, share):
        misleads, rounded = share - 2 * unseen >= limits.misleading, column.chance.rounded(share)
        yield Problem(ProblemKind.INVENTED, column.names, misleads, 0.0, rounded)


def _are_codes(column: ComparedColumn) -> bool:
    """By their name, or as a closed and sparse set of whole numbers of one length."""
    real, split = column.real_numbers, len(column.numbers)
    if column.holds_codes:
        return True
    if column.coded.dates or (real % 1 != 0).any() or not 0 < real[0] <= real[-1] < 1e15:
        return False
    digits = np.floor(np.log10(column.numbers.clip(min=1))).astype(np.int64) + 1
    lengths = sums_by(digits, column.of_numbers[REAL]) / column.filled[REAL]
    unseen = column.of_numbers[REAL, column.people[:split] == 1].sum() / column.filled[REAL]
    possible = np.ptp(real) / np.gcd.reduce(real.astype(np.int64))
    return bool(
        lengths[_CODE_DIGITS:].max(initial=0) > 0.85
        and unseen <= _MOST_UNSEEN
        and len(real) <= _CODE_DENSITY * possible
        and not _are_months(real).all()
        # Amounts are heaped on round numbers.
        and (real % 10 == 0).mean() < 0.5
    )


def _off_step(column: ComparedColumn) -> Iterator[Problem]:
    """The coarsest round step that nearly all real numbers are on. Zero is on every step."""
    counted = (column.numbers != 0) & (abs(column.numbers) < 1e15)
    numbers, shares = column.numbers[counted], column.of_numbers[:, counted]
    totals = shares.sum(axis=1)
    if column.has_few_numbers or not totals.all():
        return
    typical = abs(numbers[np.searchsorted(shares[REAL].cumsum(), totals[REAL] / 2)])
    # More decimals than the real ones harm nobody, so the finest steps are 0.25 and 0.5.
    powers = range(max(math.floor(math.log10(typical)), 0), -1, -1)
    steps = [each * 10.0**power for power in powers for each in (5, 2.5, 2, 1)] + [0.5, 0.25]
    allowed = _MOST_OFF_STEP * totals[REAL]
    for step in steps:
        # Remainders are slow, and a few of the numbers are enough to rule most steps out.
        if shares[REAL, ::_STRIDE][numbers[::_STRIDE] % step != 0].sum() > allowed:
            continue
        real, synthetic = shares[:, numbers % step != 0].sum(axis=1).tolist()
        if real > allowed:
            continue
        among = synthetic / totals[RELEASED] - real / totals[REAL]
        if among >= _OFF_GRID.warning and column.chance.is_excess(real, synthetic):
            detail = "not whole" if step == 1 else f"no multiple of {spelt(step, False)}"
            figures = column.chance.both_rounded(real, synthetic)
            misleads = bool(among >= _OFF_GRID.misleading)
            yield Problem(ProblemKind.OFF_GRID, column.names, misleads, *figures, detail)
        return


def _off_calendar(column: ComparedColumn) -> Iterator[Problem]:
    people = column.people[: len(column.numbers)]
    for detail, parts in _calendar_parts(column.numbers):
        heads = sums_by(parts, people.astype(np.float64))[parts]
        unseen = float(column.of_numbers[REAL, heads == 1].sum())
        share = float(column.of_numbers[RELEASED, heads == 0].sum())
        among = (share - 2 * unseen) / column.filled[RELEASED]
        if (
            unseen <= _MOST_UNSEEN * column.filled[REAL]
            and among >= _OFF_GRID.warning
            and column.chance.is_excess(2 * unseen, share)
        ):
            misleads, rounded = among >= _OFF_GRID.misleading, column.chance.rounded(share)
            yield Problem(ProblemKind.OFF_GRID, column.names, misleads, 0.0, rounded, detail)


def _calendar_parts(days: Floats) -> Iterator[tuple[str, Ints]]:
    whole, seconds = np.divmod(np.rint(days * SECONDS_A_DAY).astype(np.int64), SECONDS_A_DAY)
    dates = whole.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    is_last = (dates + 1).astype("datetime64[M]") != months
    for part in (seconds // 3600, seconds // 60 % 60, seconds % 60):
        yield "at a time of day that no real row has", part
    of_month = np.where(is_last, 31, (dates - months).astype(np.int64))
    yield "on a day of the month that no real row has", of_month
    yield "on a day of the week that no real row has", whole % 7
    yield "in a month of the year that no real row has", months.astype(np.int64) % 12
