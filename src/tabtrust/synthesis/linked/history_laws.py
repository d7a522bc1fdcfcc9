"""Laws among the rows of one parent, found by counting the people who break each.

All candidates are counted roughly, and those that may hold are counted again with fresh noise.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from tabtrust.aggregates.linked_rows import People
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.rules import in_days
from tabtrust.parsing.notation import Dates, Numbers
from tabtrust.privacy.linked_views import LinkedView
from tabtrust.synthesis.laws.confirmation import Exceptions
from tabtrust.synthesis.linked.history import HistoryLaw, HistoryLawKind, TableModel
from tabtrust.synthesis.linked.real_rows import RealRows
from tabtrust.synthesis.linked.shape import Numbering, as_numbers

Test = Callable[[RealRows], Flags]
"""Which rows pass. A person passes if any of their rows does."""

Gaps = Callable[[RealRows], Floats]
"""By how much each row misses a law. NaN where it lacks a value."""

_PURPOSE = "look for laws of histories"
_ROUGH_Z_THRESHOLD = 2.5
"""Sigmas of exceptions in the rough count, beyond which a law is given up."""
_SURE_Z_THRESHOLD, _NEGLIGIBLE_SHARE = 4.0, 0.02
"""So many sigmas are put down to noise if they are under this share of the people concerned."""
_WITNESS_Z_THRESHOLD = 4.0
"""Sigmas of people who could have broken a law. With fewer, it would hold for want of cases."""
_FEW_BROKEN = 2
"""Hardly anyone breaks more of the laws that are left, so the recount's noise is for so many."""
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


@dataclass(frozen=True)
class Questions:
    """About the people of the `table`. `rows_of` reads it, and each count costs `rho`."""

    view: LinkedView
    table: str
    rows_of: Callable[[People], RealRows]
    rho: float

    def counts(self, tests: Sequence[Test], most: int | None = None) -> list[Exceptions]:
        """The people who pass each test, and last those who pass over `most`, in no other."""
        asked = self.view.tests(self.table, partial(_passed, self.rows_of, tests))
        own, crowded = asked.sparse_counts(np.asarray, most or len(tests), self.rho, _PURPOSE)
        rest = Exceptions(float(crowded.counts[0]), crowded.sigma)
        return [*(Exceptions(count, own.sigma) for count in own.counts.tolist()), rest]

    def recounted(self, tests: Sequence[Test]) -> list[Exceptions]:
        """For tests that few are thought to pass."""
        if len(tests) > _FEW_BROKEN:
            *own, crowded = self.counts(tests, _FEW_BROKEN)
            if not crowded.is_beyond_doubt:
                return own
        return self.counts(tests)[:-1] if tests else []


def find_numbering(questions: Questions, column: str) -> Numbering | None:
    """How the `column` counts each parent's rows, if that is all that it does."""
    options = [Numbering(column, *each) for each in _NUMBERINGS]
    passes = partial(_passed, questions.rows_of, [partial(_misnumbered, each) for each in options])
    noisy = questions.view.tests(questions.table, passes).histogram(
        _first_kept, len(options) + 1, questions.rho, _PURPOSE
    )
    best = int(noisy.counts[:-1].argmax())
    people = noisy.counts[best]
    strays = Exceptions(noisy.counts[-1] - _UNNUMBERED_SHARE * people, noisy.sigma)
    return options[best] if strays.holds and people > _WITNESS_Z_THRESHOLD * noisy.sigma else None


def find_constants(questions: Questions, names: Sequence[str]) -> list[HistoryLaw]:
    """Those of the columns whose text never changes within a parent."""
    tests = [partial(_changes, name) for name in names]
    several, *rough, _ = questions.counts([_has_siblings, *tests])
    likely = [at for at, each in enumerate(rough) if _may_hold(each, several)]
    counted = zip(likely, questions.recounted([tests[at] for at in likely]), strict=True)
    return [_constant(names[at], each) for at, each in counted if _is_shown(each, several)]


def find_laws(
    questions: Questions,
    table: TableModel,
    ancestors: Mapping[str, TableModel],
    constants: bool,
) -> tuple[list[HistoryLaw], dict[str, float]]:
    """The table's laws, and the chance that each number which stays in a wide range is repeated.

    Without `constants`, those have been looked for already.
    """
    columns = {each.name: each for each in _searched(table)}
    tests: dict[object, Test] = {"several": _has_siblings}
    tests |= {name: partial(_changes, name) for name in columns}
    ages = dict(_ages(table, [*columns.values()], ancestors))
    candidates = {law: partial(_is_wrong_age, each) for law, each in ages.items()} | dict(
        [*_trends(table, [*columns.values()]), *_deadlines(table, ancestors)]
    )
    tests |= {(law.column, law.origin): partial(_has_age, each) for law, each in ages.items()}
    wide = {name: each for name, each in columns.items() if (each.low < each.high).any()}
    for name, column in wide.items():
        tests |= {(name, exactly): partial(_stays, column, exactly) for exactly in (False, True)}
    tests.update(candidates.items())
    rough = dict(zip(tests, questions.counts([*tests.values()]), strict=False))
    for name in columns if constants else ():
        candidates[law := _constant(name, rough[name])], rough[law] = tests[name], rough[name]

    def witnesses(law: HistoryLaw) -> Exceptions:
        if law.origin:
            return rough[law.column, law.origin]
        is_trend = law.kind in (HistoryLawKind.IN_STEP, HistoryLawKind.RISING)
        return rough[law.column if is_trend else "several"]

    def allowance(law: HistoryLaw) -> float:
        return _OUT_OF_STEP_SHARE * witnesses(law).rows * (law.kind is HistoryLawKind.IN_STEP)

    likely = [
        law
        for law in candidates
        if _may_hold(rough[law], witnesses(law), allowance(law))
        and witnesses(law).rows > _ROUGH_Z_THRESHOLD * witnesses(law).sigma
    ]
    found: dict[tuple[str, str], HistoryLaw] = {}
    recounts = questions.recounted([candidates[law] for law in likely])
    counted = dict(zip(likely, recounts, strict=True))
    for law in sorted(likely, key=lambda law: [*HistoryLawKind].index(law.kind)):
        own = counted[law]
        if _is_shown(Exceptions(own.rows - allowance(law), own.sigma), witnesses(law)):
            owner = law.table if law.kind is HistoryLawKind.DEADLINE else ""
            found.setdefault((owner, law.column), replace(law, most_exceptions=own.at_most))
    repeats = {
        name: round(min(same.rows / max(rough[name, False].rows, 1), 1.0), 3)
        for name in wide
        if ("", name) not in found and not _may_hold(same := rough[name, True], rough["several"])
    }
    return [*found.values()], repeats


def _searched(table: TableModel) -> Iterator[Column]:
    """A column that a formula works out keeps its inputs' laws, if any."""
    own, order = table.own, table.shape.order
    outputs = {each.formula.output for each in own.laws.derivations}
    for at, column in enumerate(own.columns):
        is_free = column.name not in (*outputs, order and order.name)
        is_own = column.name in (*table.shape.stored, *table.shape.lookups)
        if is_free and is_own and own.domain.sizes[at][1] > 1:
            yield column


def _trends(table: TableModel, columns: Sequence[Column]) -> Iterator[tuple[HistoryLaw, Test]]:
    shape = table.shape
    order = shape.numbering.column if shape.numbering else shape.order and shape.order.name
    is_dated = shape.order is not None and isinstance(shape.order.notation, Dates)
    for column in (each for each in columns if order and each.ranges > 1):
        name = column.name
        statement = f"{name} never falls from one row to the next."
        yield HistoryLaw(HistoryLawKind.RISING, name, statement, 0), partial(_falls, column)
        if _may_keep_step(column):
            rates = (
                {1 / _DAYS_A_YEAR: "each year of", 1.0: "each day of"}
                if is_dated
                else {1.0: "each step of"}
            )
            for rate, unit in rates.items():
                statement = f"{name} rises by one with {unit} {order}, as an age does."
                law = HistoryLaw(HistoryLawKind.IN_STEP, name, statement, 0, rate)
                yield law, partial(_out_of_step, column, rate)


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
) -> Iterator[tuple[HistoryLaw, Gaps]]:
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
        is_year = not isinstance(origin.notation, Dates)
        if is_dated and not is_year:
            options = [(1 / _DAYS_A_YEAR, 0, "years"), (1.0, 0, "days")]
        else:
            options = [(1 / _DAYS_A_YEAR if is_dated else 1.0, lag, "time") for lag in (0, 1)]
        for rate, lag, unit in options if is_dated or is_year else ():
            statement = f"{column.name} is the {unit} from {origin.name} to {time.name}."
            law = HistoryLaw(
                HistoryLawKind.IN_STEP, column.name, statement, 0, rate, name, origin.name, lag
            )
            begin = law.at_time_zero(time, origin, _moments(origin, counts)[:1])[0]
            if abs(begin + rate * in_days(time, now) - mean) < _AGE_MEAN_SPREADS * spread + 1:
                yield law, partial(_age_gaps, law, column, origin)


def _moments(column: Column, counts: Floats) -> Floats:
    """About the mean and the standard deviation."""
    middles, weights = (column.low + column.high) / 2, counts[: column.ranges] + 1e-9
    mean = np.average(middles, weights=weights)
    return np.array([mean, np.average((middles - mean) ** 2, weights=weights) ** 0.5])


def _deadlines(
    table: TableModel, ancestors: Mapping[str, TableModel]
) -> Iterator[tuple[HistoryLaw, Test]]:
    """Only a column with values among the times can be one."""
    time = table.shape.order
    if time is None or not table.shape.is_timed:
        return
    low, high = in_days(time, np.array([time.low[0], time.high[-1]]))
    for name, column, counts in _ancestral_numbers(ancestors):
        is_alike = isinstance(column.notation, Dates) == isinstance(time.notation, Dates)
        starts = in_days(column, column.low)
        if is_alike and counts @ ((low < starts) & (starts < high)) > 0.1 * counts.sum():
            statement = f"{time.name} is never after {column.name}."
            law = HistoryLaw(HistoryLawKind.DEADLINE, column.name, statement, 0, table=name)
            yield law, partial(_is_late, column, name)


def _constant(name: str, exceptions: Exceptions) -> HistoryLaw:
    statement = f"{name} never changes from one row to the next."
    return HistoryLaw(HistoryLawKind.CONSTANT, name, statement, exceptions.at_most)


def _may_hold(rough: Exceptions, witnesses: Exceptions, allowance: float = 0.0) -> bool:
    slack = max(_ROUGH_Z_THRESHOLD * rough.sigma + 0.5, _negligible(rough, witnesses))
    return rough.rows < allowance + slack


def _negligible(exceptions: Exceptions, witnesses: Exceptions) -> float:
    return min(_SURE_Z_THRESHOLD * exceptions.sigma, _NEGLIGIBLE_SHARE * witnesses.rows)


def _is_shown(exceptions: Exceptions, witnesses: Exceptions) -> bool:
    least = 2 * _WITNESS_Z_THRESHOLD * exceptions.sigma + witnesses.sigma
    holds = exceptions.holds or exceptions.rows < _negligible(exceptions, witnesses)
    return holds and witnesses.rows > least


def _passed(rows_of: Callable[[People], RealRows], tests: Sequence[Test], people: People) -> Flags:
    real = rows_of(people)
    return np.array([test(real) for test in tests])


def _first_kept(broken: Flags) -> Ints:
    first: Ints = np.vstack([broken, np.zeros(broken.shape[1], dtype=bool)]).argmin(axis=0)
    return first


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


def _falls(column: Column, real: RealRows) -> Flags:
    numbers = real.numbers(column)
    return numbers < real.before(numbers)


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


def _is_late(deadline: Column, table: str, real: RealRows) -> Flags:
    """A deadline with no time of day lasts until that day ends."""
    has_clock = not isinstance(deadline.notation, Dates) or deadline.notation.clock
    times = real.times() if has_clock else np.floor(real.times())
    return times > in_days(deadline, real.numbers(deadline, table))
