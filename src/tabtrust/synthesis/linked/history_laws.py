"""Laws among the rows of one parent, found by counting the people who break each.

All candidates are counted roughly, and those that may hold are counted again with fresh noise.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations, product

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.rules import Order, in_days
from tabtrust.data.schema import Schema
from tabtrust.parsing.notation import Dates, Numbers
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.synthesis.laws.confirmation import Exceptions
from tabtrust.synthesis.linked.evidence import (
    Claim,
    Questions,
    Test,
    changing_by_chance,
    confirmed,
    is_noise,
)
from tabtrust.synthesis.linked.history import HistoryLaw, HistoryLawKind, TableModel
from tabtrust.synthesis.linked.real_rows import RealRows
from tabtrust.synthesis.linked.shape import Numbering, as_numbers

Gaps = Callable[[RealRows], Floats]
"""By how much each row misses a law. NaN where it lacks a value."""

_WITNESS_Z_THRESHOLD = 4.0
"""Sigmas of people who must keep a numbering, or vote for a running total."""
_BUCKETS = 1024
"""Texts are counted by their hashes before any is known. Two seldom share one of so many."""
_MAX_STATUSES, _MAX_FINAL_SHARE = 4, 0.5
"""Among so few values, one with under this share of the rows may be a status that is never left."""
_VOTING_STEPS, _VOTE_COST = 3, 0.3
"""A parent votes for a total that its first steps keep. That costs this part of a count."""
_MAX_TOTAL_GAPS = 0.02
"""A running total comes out in every row, so no larger share of its real cells may be empty."""
_OUT_OF_STEP_SHARE = 0.1
"""Ages are often misreported, so a column is in step with time if no more of its movers stray."""
_MIN_STEPPED_VALUES = 12
"""A column with fewer values, such as a flag, could keep step with a short history by chance."""
_DAYS_A_YEAR = 365.25
_LEAP = 0.02
"""The slack of an age, in its own units."""
_AGE_MEAN_SPREADS = 0.5
"""Standard deviations by which an age's mean may miss the one that an origin implies."""
_NUMBERINGS = ((1, 1), (0, 1), (1, 2), (1, 3))
"""The first number and the digits of those that are looked for."""
_UNNUMBERED_SHARE = 0.02
"""Of people, beyond the noise, whose rows may skip a number."""


def find_numbering(questions: Questions, column: str) -> Numbering | None:
    """How the `column` counts each parent's rows, if that is all that it does."""
    options = [Numbering(column, *each) for each in _NUMBERINGS]
    noisy = questions.first_failed([partial(_misnumbered, each) for each in options])
    best = int(noisy.counts[:-1].argmax())
    people = noisy.counts[best]
    strays = Exceptions(noisy.counts[-1] - _UNNUMBERED_SHARE * people, noisy.sigma)
    return options[best] if strays.holds and people > _WITNESS_Z_THRESHOLD * noisy.sigma else None


def find_constants(
    questions: Questions, names: Sequence[str], sizes: NoisyColumn
) -> list[HistoryLaw]:
    """Those of the columns whose text never changes within a person. `sizes` counts their rows."""
    people = sizes.estimate.counts[: sizes.column.ranges].clip(min=0)
    several = float(people @ (sizes.column.low > 1))
    claims = [_constant(name, several) for name in names]
    tests = [each.breaks for each in claims]
    rough = dict(zip(tests, questions.counts(tests), strict=False))
    likely = [each for each in claims if each.may_hold(rough)]
    asked = questions.costing(1 / max(len(likely), 1))
    for at, claim in enumerate(likely):
        noisy = asked.votes(partial(_first_bucket, claim.law.column), _BUCKETS)
        commonest = min((noisy.counts.max() + 2 * noisy.sigma) / max(people.sum(), 1), 1.0)
        chance = changing_by_chance(np.array([max(commonest, 0)]), sizes.column.low, people)
        likely[at] = replace(claim, witnesses=chance)
    return confirmed(questions, likely, rough)


def find_laws(
    questions: Questions, table: TableModel, ancestors: Mapping[str, TableModel], schema: Schema
) -> tuple[list[HistoryLaw], dict[str, float]]:
    """The table's laws, and the chance that each number which stays in a wide range is repeated."""
    columns = [*_searched(table)]
    claims = [
        *_constants(table, columns, next(iter(ancestors.values()))),
        *_ages(table, columns, ancestors),
        *_running_totals(questions, table, columns, schema),
        *_trends(table, columns),
        *_final_values(table, columns),
        *_deadlines(table, ancestors),
    ]
    claims.sort(key=lambda each: [*HistoryLawKind].index(each.law.kind))
    stays = {
        each.name: [partial(_stays, each, exactly) for exactly in (False, True)]
        for each in columns
        if (each.low < each.high).any()
    }
    tests: list[Test] = [_has_siblings, *(test for pair in stays.values() for test in pair)]
    tests += [test for each in claims for test in (each.breaks, each.witnesses) if callable(test)]
    tests = [*dict.fromkeys(tests)]
    rough = dict(zip(tests, questions.counts(tests), strict=False))
    laws = _compatible(confirmed(questions, claims, rough))
    repeats = {
        name: round(min(rough[same].rows / max(rough[near].rows, 1), 1.0), 3)
        for name, (near, same) in stays.items()
        if not any(law.column == name and law.kind is not HistoryLawKind.DEADLINE for law in laws)
        and not is_noise(rough[same], rough[_has_siblings].rows)
    }
    return laws, repeats


def _compatible(laws: Sequence[HistoryLaw]) -> list[HistoryLaw]:
    """Each column's first, which is its strongest. An amount that is added up follows no trend."""
    found: dict[tuple[str, str], HistoryLaw] = {}
    for law in laws:
        found.setdefault(
            (law.table if law.kind is HistoryLawKind.DEADLINE else "", law.column), law
        )
    amounts = {law.origin for law in found.values() if law.kind is HistoryLawKind.RUNNING_TOTAL}
    trends = (HistoryLawKind.IN_STEP, HistoryLawKind.RISING)
    return [law for law in found.values() if not (law.column in amounts and law.kind in trends)]


def _searched(table: TableModel) -> Iterator[Column]:
    """A column that a formula works out keeps its inputs' laws, if any."""
    own, order = table.own, table.shape.order
    outputs = {each.formula.output for each in own.laws.derivations}
    for at, column in enumerate(own.columns):
        is_free = column.name not in (*outputs, order and order.name)
        is_own = column.name in (*table.shape.stored, *table.shape.lookups)
        if is_free and is_own and own.domain.sizes[at][1] > 1:
            yield column


def _constants(table: TableModel, columns: Sequence[Column], parent: TableModel) -> Iterator[Claim]:
    at = parent.position[parent.shape.counts[table.shape.name]]
    sizes = parent.own.columns[at].low
    for column in columns:
        counts = table.counts(table.position[column.name])
        chance = changing_by_chance(counts / counts.sum(), sizes, parent.counts(at)[: sizes.size])
        yield _constant(column.name, chance)


def _constant(name: str, witnesses: float) -> Claim:
    statement = f"{name} never changes from one row to the next."
    law = HistoryLaw(HistoryLawKind.CONSTANT, name, statement, 0)
    return Claim(law, partial(_changes, name), witnesses)


def _trends(table: TableModel, columns: Sequence[Column]) -> Iterator[Claim]:
    """If time had no direction, as many people would fall as rise."""
    shape = table.shape
    order = shape.numbering.column if shape.numbering else shape.order and shape.order.name
    is_dated = shape.order is not None and isinstance(shape.order.notation, Dates)
    for column in (each for each in columns if order and each.ranges > 1):
        name, rises = column.name, partial(_moves, column, 1)
        statement = f"{name} never falls from one row to the next."
        law = HistoryLaw(HistoryLawKind.RISING, name, statement, 0)
        yield Claim(law, partial(_moves, column, -1), rises)
        if _may_keep_step(column):
            rates = (
                {1 / _DAYS_A_YEAR: "each year of", 1.0: "each day of"}
                if is_dated
                else {1.0: "each step of"}
            )
            for rate, unit in rates.items():
                statement = f"{name} rises by one with {unit} {order}, as an age does."
                law = HistoryLaw(HistoryLawKind.IN_STEP, name, statement, 0, rate)
                yield Claim(law, partial(_out_of_step, column, rate), rises, _OUT_OF_STEP_SHARE)


def _final_values(table: TableModel, columns: Sequence[Column]) -> Iterator[Claim]:
    if table.shape.order is None and table.shape.numbering is None:
        return
    for column in (each for each in columns if not each.ranges):
        at = table.position[column.name]
        counts, groups = table.counts(at), table.own.domain.groups[at][1]
        for cell, value in enumerate(column.labels if len(column.labels) <= _MAX_STATUSES else ()):
            is_alone = np.count_nonzero(counts[groups == groups[cell]]) == 1
            if is_alone and 0 < counts[cell] < _MAX_FINAL_SHARE * counts.sum():
                statement = f"Once {column.name} is {value}, it stays so."
                law = HistoryLaw(HistoryLawKind.FINAL, column.name, statement, 0, value=value)
                yield Claim(law, partial(_leaves, column, cell), partial(_may_leave, column, cell))


def _running_totals(
    questions: Questions, table: TableModel, columns: Sequence[Column], schema: Schema
) -> Iterator[Claim]:
    """There are too many pairs to count each, so people vote for one."""
    numbers = [each for each in columns if isinstance(each.notation, Numbers) and each.ranges > 1]
    options = [
        (total, amount, sign)
        for total, amount in permutations(numbers, 2)
        if _may_add_up(table, total, amount, schema)
        for sign in (-1.0, 1.0)
    ]
    if not options:
        return
    noisy = questions.costing(_VOTE_COST).votes(partial(_kept_total, options), len(options))
    if noisy.counts.max() < _WITNESS_Z_THRESHOLD * noisy.sigma:
        return
    total, amount, sign = options[int(noisy.counts.argmax())]
    least, most = _limits(total, schema)
    law = HistoryLaw(
        HistoryLawKind.RUNNING_TOTAL,
        total.name,
        "",
        0,
        sign,
        "",
        amount.name,
        least=least,
        most=most,
    )
    moves = partial(_adds, total, amount)
    for from_zero in (True, False):
        words = f"{'plus' if sign > 0 else 'minus'} {amount.name}{', starting from 0' * from_zero}"
        statement = f"{total.name} is that of the row before {words}."
        own = replace(law, statement=statement, from_zero=from_zero)
        yield Claim(own, partial(_misses_total, total, amount, sign, from_zero), moves)


def _may_add_up(table: TableModel, total: Column, amount: Column, schema: Schema) -> bool:
    """Sums must fit the total's grid. A listed one, like a flag, has no room for them.

    An amount is drawn before its total, so it could not be steered to keep a rule on that.
    """
    rules = (*table.own.rules, *(rule for law in table.own.laws.found for rule in law.rules))
    if any(total.name in rule.names and not isinstance(rule, Order) for rule in rules):
        return False
    assert total.notation is not None
    assert amount.notation is not None
    counts, step = table.counts(table.position[total.name]), total.notation.grid.step
    steps = amount.notation.grid.step / step if step else 1.0
    return (
        _may_keep_step(total)
        and not (total.listed and schema.field_of(total.name).complete)
        and counts[total.ranges :].sum() < _MAX_TOTAL_GAPS * counts.sum()
        and steps > 0.5
        and abs(steps - round(steps)) < 1e-6
    )


def _limits(total: Column, schema: Schema) -> tuple[float | None, float | None]:
    """Those that are declared, or else a sign. Discovery sees little of the longest histories."""
    field, low, high = schema.field_of(total.name), float(total.low[0]), float(total.high[-1])
    least = low if field.minimum is not None or field.complete else 0.0 if low >= 0 else None
    most = high if field.maximum is not None or field.complete else 0.0 if high <= 0 else None
    return least, most


def _may_keep_step(column: Column) -> bool:
    notation = column.notation
    return (
        isinstance(notation, Numbers)
        and column.ranges > 1
        and column.high[-1] - column.low[0] >= _MIN_STEPPED_VALUES * notation.grid.step
    )


def _ancestral_numbers(ancestors: Mapping[str, TableModel]) -> Iterator[tuple[str, Column, Floats]]:
    """Each with its table, and the counts of its ranges."""
    for name, above in ancestors.items():
        for at, column in enumerate(above.own.columns):
            counts = above.counts(at)[: column.ranges]
            if counts.any() and column.name in (*above.shape.stored, *above.shape.hoisted):
                yield name, column, counts


def _ages(
    table: TableModel, columns: Sequence[Column], ancestors: Mapping[str, TableModel]
) -> Iterator[Claim]:
    """A column can only be the time since an ancestor's if their means agree with that."""
    time = table.shape.order
    if time is None or not table.shape.is_timed:
        return
    is_dated = isinstance(time.notation, Dates)
    now = _moments(time, table.counts(table.position[time.name]))[0]
    for column, (name, origin, counts) in product(
        filter(_may_keep_step, columns), _ancestral_numbers(ancestors)
    ):
        mean, spread = _moments(column, table.counts(table.position[column.name]))
        whose = _named(ancestors[name], origin)
        is_year = not isinstance(origin.notation, Dates)
        if is_dated and not is_year:
            options = [(1 / _DAYS_A_YEAR, 0, "years"), (1.0, 0, "days")]
        else:
            options = [(1 / _DAYS_A_YEAR if is_dated else 1.0, lag, "time") for lag in (0, 1)]
        for rate, lag, unit in options if is_dated or is_year else ():
            statement = f"{column.name} is the {unit} from {whose} to {time.name}."
            law = HistoryLaw(
                HistoryLawKind.IN_STEP, column.name, statement, 0, rate, name, origin.name, lag
            )
            begin = law.at_time_zero(time, origin, _moments(origin, counts)[:1])[0]
            if abs(begin + rate * in_days(time, now) - mean) < _AGE_MEAN_SPREADS * spread + 1:
                gaps = partial(_age_gaps, law, column, origin)
                tests = partial(_is_wrong_age, gaps), partial(_has_age, gaps)
                yield Claim(law, *tests, _OUT_OF_STEP_SHARE)


def _named(ancestor: TableModel, column: Column) -> str:
    """A column that was hoisted is written in the child's own table."""
    is_own = column.name in ancestor.shape.hoisted
    return column.name if is_own else f"{ancestor.shape.name}.{column.name}"


def _moments(column: Column, counts: Floats) -> Floats:
    """About the mean and the standard deviation."""
    middles, weights = (column.low + column.high) / 2, counts[: column.ranges] + 1e-9
    mean = np.average(middles, weights=weights)
    return np.array([mean, np.average((middles - mean) ** 2, weights=weights) ** 0.5])


def _deadlines(table: TableModel, ancestors: Mapping[str, TableModel]) -> Iterator[Claim]:
    """Only a column with values among the times can be one."""
    time = table.shape.order
    if time is None or not table.shape.is_timed:
        return
    low, high = in_days(time, np.array([time.low[0], time.high[-1]]))
    for name, column, counts in _ancestral_numbers(ancestors):
        is_alike = isinstance(column.notation, Dates) == isinstance(time.notation, Dates)
        starts = in_days(column, column.low)
        if is_alike and counts @ ((low < starts) & (starts < high)) > 0.1 * counts.sum():
            statement = f"{time.name} is never after {_named(ancestors[name], column)}."
            law = HistoryLaw(HistoryLawKind.DEADLINE, column.name, statement, 0, table=name)
            yield Claim(law, partial(_is_late, column, name), partial(_ends, column, name, high))


def _misnumbered(numbering: Numbering, real: RealRows) -> Flags:
    texts = real.people[real.name].rows.texts(numbering.column)
    in_order = texts.gather(real.in_order_of(as_numbers(texts)))
    return in_order.ne_missing(numbering.cells(real.positions, as_text=True)).to_numpy()


def _has_siblings(real: RealRows) -> Flags:
    return real.positions > 0


def _changes(name: str, real: RealRows) -> Flags:
    texts = real.texts(name)
    changes: Flags = texts != texts[real.firsts]
    return changes


def _stays(column: Column, exactly: bool, real: RealRows) -> Flags:
    """Only a second row is asked, so that long histories do not raise the share."""
    numbers = real.numbers(column)
    cells, before = column.range_of(numbers), real.before(numbers)
    stays: Flags = (cells == column.range_of(before)) & ~np.isnan(numbers + before)
    stays &= (real.positions == 1) & (column.low < column.high)[cells]
    return np.where(numbers == before, stays, False) if exactly else stays


def _first_bucket(name: str, real: RealRows) -> Ints:
    return (real.texts(name)[real.firsts] % _BUCKETS).astype(np.int64)


def _moves(column: Column, way: int, real: RealRows) -> Flags:
    numbers = way * real.numbers(column)
    return numbers > real.before(numbers)


def _leaves(column: Column, cell: int, real: RealRows) -> Flags:
    has: Flags = real.codes(column) == cell
    return np.roll(has, 1) & ~has & _has_siblings(real)


def _may_leave(column: Column, cell: int, real: RealRows) -> Flags:
    """Only those who came to it are asked. The others may be people who never change."""
    has: Flags = real.codes(column) == cell
    return np.roll(has, 1) & ~has[real.firsts] & _has_siblings(real)


def _kept_total(options: Sequence[tuple[Column, Column, float]], real: RealRows) -> Ints:
    rows = np.flatnonzero((real.positions > 0) & (real.positions <= _VOTING_STEPS))
    columns = {each.name: each for option in options for each in option[:2]}
    numbers = {name: real.numbers(each)[[rows - 1, rows]] for name, each in columns.items()}
    firsts, votes = real.firsts[rows], np.full(real.positions.size, -1)
    for at, (total, amount, sign) in enumerate(options):
        (before, now), amounts = numbers[total.name], sign * numbers[amount.name][1]
        misses, is_kept = _misses(total, before, amounts, now), np.zeros(votes.size, dtype=bool)
        is_kept[firsts[~np.isnan(before + now) & (abs(amounts) > 0)]] = True
        is_kept[firsts[misses]] = False
        votes[is_kept] = at
    return votes[real.firsts]


def _adds(total: Column, amount: Column, real: RealRows) -> Flags:
    totals = real.numbers(total)
    return ~np.isnan(totals + real.before(totals)) & (abs(real.numbers(amount)) > 0)


def _misses_total(
    total: Column, amount: Column, sign: float, from_zero: bool, real: RealRows
) -> Flags:
    totals = real.numbers(total)
    before = np.where(from_zero & (real.positions == 0), 0.0, real.before(totals))
    return _misses(total, before, sign * np.nan_to_num(real.numbers(amount)), totals)


def _misses(total: Column, before: Floats, amounts: Floats, now: Floats) -> Flags:
    """A total with no grid may have been stored in single precision."""
    assert total.notation is not None
    slack = total.notation.grid.step / 2 or 1e-6 * (abs(before) + abs(now))
    misses: Flags = abs(before + amounts - now) > slack
    return misses


def _out_of_step(column: Column, rate: float, real: RealRows) -> Flags:
    """A whole age may lag or lead by up to one, and a float by its rounding."""
    assert column.notation is not None
    origins: Floats = real.numbers(column) - rate * real.times()
    slack = max(1.01 * column.notation.grid.step, 0.02)
    strays: Flags = abs(origins - origins[real.firsts]) > slack
    return strays


def _age_gaps(law: HistoryLaw, column: Column, origin: Column, real: RealRows) -> Floats:
    time = real.shapes[real.name].order
    assert time is not None
    assert column.notation is not None
    begins = law.at_time_zero(time, origin, real.numbers(origin, law.table))
    short = begins + law.rate * real.times() - real.numbers(column)
    # A whole age is rounded down. Leap days may take it a little to either side.
    most = column.notation.grid.step + law.lag - (_LEAP if law.rate == 1 else -_LEAP)
    gaps: Floats = np.maximum(-_LEAP - short, short - max(most, _LEAP))
    return gaps


def _has_age(gaps: Gaps, real: RealRows) -> Flags:
    return ~np.isnan(gaps(real))


def _is_wrong_age(gaps: Gaps, real: RealRows) -> Flags:
    return gaps(real) > 0


def _ends(deadline: Column, table: str, last: float, real: RealRows) -> Flags:
    return in_days(deadline, real.numbers(deadline, table)) < last


def _is_late(deadline: Column, table: str, real: RealRows) -> Flags:
    """A deadline with no time of day lasts until that day ends."""
    has_clock = not isinstance(deadline.notation, Dates) or deadline.notation.clock
    times = real.times() if has_clock else np.floor(real.times())
    return times > in_days(deadline, real.numbers(deadline, table))
