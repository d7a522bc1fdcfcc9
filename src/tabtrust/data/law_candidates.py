"""Formulas and orders that could hold between columns, judging by each column alone.

A private search passes values drawn from noisy counts, and an exact one passes real values with
each column shuffled. Either way the columns are independent, so they also show what chance does.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.formulas import Expression, Operation, evaluate, is_sum, operation
from tabtrust.data.rules import Amounts, Formula, Order

_MAX_SUMS, _MAX_PRODUCTS, _MAX_FUNCTIONS = 450, 500, 100
_MAX_OFFSETS, _MAX_MULTIPLES, _MAX_ORDERS = 200, 100, 500
"""The likeliest candidates of each kind that are tried, which bounds the time on a wide table."""
_MAX_NEIGHBOURS, _MAX_PARTS = 40, 10
"""The nearest columns of the table that may be a formula's inputs, and the parts of a long sum."""
_MEAN_ERROR, _MAX_MISFIT = 0.1, 4.0
"""How far a mean may be off, in standard deviations, and how many such errors rule a form out."""
_MIN_OUTPUT_VALUES, _MIN_ORDERED_VALUES = 4, 3
"""A column with fewer distinct values is better described by its table against another."""
_SCALES = {1: (1.0, 0.01, 0.001, 12.0), -1: (1.0, 100.0, 1000.0, 12.0), -2: (1.0, 10_000.0, 703.0)}
"""By the second input's power, what multiplies a product: percent, months, a body mass index."""
_BUCKETS, _BUCKETS_A_LOG = 1_000, 50
"""A free constant is counted in so many buckets. Those of a multiple are 2% wide."""
_SHORT_GAP_OF_DATES, _SHORT_GAP_OF_NUMBERS = 0.5, 0.25
"""A gap is short if it is within so many standard deviations of the later column."""
_SHARE_ERROR = 0.12
"""How far the share of a column that is zero may be off."""
_DISTANCE_COST = 0.4
"""The odds that two columns are related fall as this power of their distance in the table."""
_DAYS_A_YEAR = 365.25
_FUNCTIONS: tuple[tuple[Callable[[str], Expression], float], ...] = (
    (lambda name: operation("log", name), -2),
    (lambda name: operation("log", operation("+", name, 1.0)), -1),
    (lambda name: operation("log10", name), -1),
    (lambda name: operation("^", name, 2.0), -2),
    (lambda name: operation("sqrt", name), 3),
)
"""Each with its part of the misfit. A root is better taken as the input of a square."""


@dataclass(frozen=True, eq=False)
class AmountSample:
    """About a thousand of a column's values, in random order, and the `step` between values.

    Dates are in days, and anything that is no number is NaN.
    """

    name: str
    values: Floats
    step: float
    is_date: bool = False

    @cached_property
    def present(self) -> Floats:
        """The values that are numbers."""
        return self.values[np.isfinite(self.values)]

    @cached_property
    def distinct(self) -> int:
        """How many different numbers there are."""
        return len(np.unique(self.present))

    @cached_property
    def moments(self) -> tuple[float, float]:
        """Their mean and standard deviation."""
        return _moments(self.present)

    @cached_property
    def log_moments(self) -> tuple[float, float]:
        """The same for the logarithms of the sizes of those that are not zero."""
        return _moments(np.log(abs(self.present[self.present != 0])))

    @cached_property
    def function_moments(self) -> list[tuple[float, float]]:
        """The same for each function of them that a formula may take."""
        return [_moments(evaluate(form(""), {"": self.present})) for form, _ in _FUNCTIONS]

    def is_partial_beside(self, other: "AmountSample") -> bool:
        """Whether one of the two is missing far more often than the other."""
        return not 0.8 < len(self.present) / len(other.present) < 1.25

    @cached_property
    def zeros(self) -> float:
        """The share of them that are zero."""
        return float((self.present == 0).mean())


@dataclass(frozen=True)
class Candidate:
    """A rule that may hold. The lower its `misfit`, the likelier it is.

    A formula may lack a constant: an `offset` that is added, or a `multiple`, about so large.
    One that `is_exact` is allowed no more than the rounding of its output.
    """

    rule: Formula | Order
    misfit: float = 0.0
    offset: float | None = None
    multiple: float | None = None
    is_exact: bool = False

    @property
    def is_complete(self) -> bool:
        """Whether the rule lacks no constant."""
        return self.offset is None and self.multiple is None

    @property
    def buckets(self) -> int:
        """How many there are for `answers` to give."""
        return 1 if self.is_complete else _BUCKETS

    def answers(self, amounts: Amounts, steps: Mapping[str, float]) -> Ints:
        """For each row, from that row alone: 0 if the rule does not apply, and 1 if it is broken.

        Otherwise it is 2 plus the bucket of the constant with which the row would keep it.
        """
        if self.is_complete or isinstance(self.rule, Order):
            exactly = {"exactly": True} if self.is_exact else {}
            applies, broken = self.rule.judge(amounts, steps, **exactly)
            return np.asarray(2 * applies.view(np.uint8) - broken)
        stored, result = amounts[self.rule.output], evaluate(self.rule.expression, amounts)
        with np.errstate(all="ignore"):
            applies = np.isfinite(stored - result)
            if self.multiple is None:
                # Doubled, so that no two constants are neighbours.
                places = 2 * (stored - result - round(self.offset or 0))
            else:
                places = np.floor(_BUCKETS_A_LOG * np.log(stored / result / self.multiple))
                applies &= (stored != 0) | (result != 0)
        buckets = np.where(abs(places) < _BUCKETS // 2, 2 + places + _BUCKETS // 2, 1)
        return np.asarray(buckets * applies, dtype=np.uint16)

    def tally(self, amounts: Amounts, steps: Mapping[str, float]) -> tuple[int, int]:
        """The rows that the rule applies to, and those that keep it with the best constant."""
        return tally(np.bincount(self.answers(amounts, steps), minlength=2 + self.buckets))

    def constant_at(self, bucket: int) -> float:
        """The constant at the start of a bucket."""
        place = bucket - _BUCKETS // 2
        if self.multiple is None:
            return round(self.offset or 0) + place / 2
        return self.multiple * float(np.exp(place / _BUCKETS_A_LOG))

    def completed(self, constant: float) -> Formula:
        """The formula with the constant that it lacks."""
        assert isinstance(self.rule, Formula)
        output, rest = self.rule.output, self.rule.expression
        if self.multiple is not None:
            return Formula(output, rest if constant == 1 else operation("*", constant, rest))
        if isinstance(rest, Operation) and rest.symbol == "-":
            return Formula(output, operation("-", constant, *rest.operands[1:]))
        shifted = operation("+" if constant > 0 else "-", rest, abs(constant))
        return Formula(output, shifted if constant else rest)


def tally(counts: Ints) -> tuple[int, int]:
    """`Candidate.tally`, from the rows with each answer. Two neighbouring buckets count as one.

    One more row adds 1 to both figures, or to the first only, or to neither. The sensitivity of
    the private choice of a law rests on that.
    """
    buckets = np.append(counts[2:], 0)
    return int(counts[1:].sum()), int((buckets[1:] + buckets[:-1]).max())


def formula_candidates(samples: Sequence[AmountSample]) -> list[Candidate]:
    """Sums, products, ratios, powers, logarithms and multiples whose means and spreads fit."""
    usable = [each for each in samples if each.distinct > 1]
    with np.errstate(all="ignore"):
        outputs = [
            _Forms(usable, at)
            for at, each in enumerate(usable)
            if each.distinct >= _MIN_OUTPUT_VALUES and len(usable) > 1
        ]
        kinds = {
            _Forms.sums: _MAX_SUMS,
            _Forms.products: _MAX_PRODUCTS,
            _Forms.functions: _MAX_FUNCTIONS,
            _Forms.offsets: _MAX_OFFSETS,
            _Forms.multiples: _MAX_MULTIPLES,
        }
        return [
            candidate
            for kind, most in kinds.items()
            for candidate in _likeliest([each for forms in outputs for each in kind(forms)], most)
        ]


def rearrangements(formula: Formula, columns: Sequence[str]) -> list[Formula]:
    """For a product or a ratio, each way in which its three columns could be such; products first.

    They differ in which column was rounded, and only the right one gives rows that add up. A
    product names its factors in the order of the table's `columns`.
    """
    if len(formula.inputs) != 2 or is_sum(formula.expression):
        return []
    return [
        Formula(output, _product(first, second, power, scale))
        for power in (1, -1)
        for output, first, second in permutations(formula.names)
        for scale in _SCALES[power]
        if power < 0 or columns.index(first) < columns.index(second)
    ]


def order_candidates(samples: Sequence[AmountSample]) -> list[Candidate]:
    """Each pair whose spans allow an order and overlap, and again with a gap if it may be short."""
    usable = [each for each in samples if each.distinct >= _MIN_ORDERED_VALUES]
    levels = [0.02, 0.25, 0.5, 0.75, 0.98]
    quantiles = {each.name: np.quantile(each.present, levels) for each in usable}
    found = []
    for (at, first), (place, second) in permutations(enumerate(usable), 2):
        low, high = quantiles[first.name], quantiles[second.name]
        spread, apart = second.moments[1], second.moments[0] - first.moments[0]
        # Where one column is often missing, the other's quantiles in those rows are unknown.
        is_partial = first.is_partial_beside(second)
        fits = low[0] <= high[3] and low[3] <= high[4] if is_partial else apart > -0.2 * spread
        if first.is_date != second.is_date or not fits or low[4] <= high[0]:
            continue
        misfit, names = _DISTANCE_COST * float(np.log(abs(place - at))), (first.name, second.name)
        found.append(Candidate(Order(names), misfit))
        short = spread * (_SHORT_GAP_OF_DATES if first.is_date else _SHORT_GAP_OF_NUMBERS)
        if second.is_date or (abs(apart) < short and second.distinct > 30):
            found.append(Candidate(Order(names, short), misfit))
    return sorted(found, key=lambda each: each.misfit)[:_MAX_ORDERS]


@dataclass(frozen=True)
class _Family:
    """Many candidates for one `output`. Only the likeliest are built, each by its position."""

    output: str
    misfits: Floats
    form: Callable[[int], Expression]
    offsets: Floats | None = None
    multiples: Floats | None = None

    def candidate(self, at: int) -> Candidate:
        offset, multiple = (
            None if each is None else float(each[at]) for each in (self.offsets, self.multiples)
        )
        formula = Formula(self.output, self.form(at))
        return Candidate(formula, float(self.misfits[at]), offset, multiple)


def _likeliest(families: Sequence[_Family], most: int) -> list[Candidate]:
    misfits = np.concatenate([np.zeros(0), *(each.misfits for each in families)])
    starts = np.cumsum([0, *(each.misfits.size for each in families)])
    possible = np.flatnonzero(np.isfinite(misfits))
    best = possible[np.argsort(misfits[possible], kind="stable")[:most]]
    owners = np.searchsorted(starts, best, side="right") - 1
    return [families[own].candidate(at - starts[own]) for own, at in zip(owners, best, strict=True)]


class _Forms:
    """The formulas that could give one column. Misfits are minus the logarithm of rough odds.

    Arrays are by input, or by pair of inputs: `first` and `second` give each pair's two.
    """

    def __init__(self, samples: Sequence[AmountSample], at: int):
        near = np.sort(np.argsort(abs(np.arange(len(samples)) - at))[1 : _MAX_NEIGHBOURS + 1])
        self.output, self.inputs = samples[at], [samples[place] for place in near]
        self.names = [each.name for each in self.inputs]
        self.means, self.spreads = np.array([each.moments for each in self.inputs]).T
        self.logs, self.log_spreads = np.array([each.log_moments for each in self.inputs]).T
        self.zeros, steps = np.array([(each.zeros, each.step) for each in self.inputs]).T
        self.is_date = np.array([each.is_date for each in self.inputs])
        self.is_amount = np.array([each.distinct >= _MIN_OUTPUT_VALUES for each in self.inputs])
        self.is_amount &= ~self.is_date & (not self.output.is_date)
        self.is_whole = self.is_amount & (steps == 1) & (self.output.step == 1)
        self.is_partial = np.array([self.output.is_partial_beside(each) for each in self.inputs])
        self.is_finer = steps < self.output.step
        # Related columns tend to be near, and a worked-out one to follow what it comes from.
        self.distances, self.is_later = _DISTANCE_COST * np.log(abs(near - at)), near > at
        self.first, self.second = np.indices((near.size,) * 2).reshape(2, -1)

    def sums(self) -> Iterator[_Family]:
        """Of two columns, one of which may be a date, or of more; and an age from two dates."""
        (mean, spread), spreads = self.output.moments, self._both(self.spreads)
        means, dates = self._both(self.means), self._both(self.is_date).sum(axis=0)
        costs = self._both(self.distances + 2 * self.is_finer).sum(axis=0)
        fit = _misfit(spread, spreads[0], spreads[1], mean - means.sum(axis=0)) + costs
        is_pair = (self.first < self.second) & (dates == self.output.is_date)
        yield self._family(is_pair, fit, partial(self._of_pair, "+"))
        if not self.output.is_date:
            years = (means[0] - means[1]) / _DAYS_A_YEAR - 0.5
            yield self._family(
                (dates == 2) & (self.first != self.second),
                _misfit(spread, spreads[0] / _DAYS_A_YEAR, spreads[1] / _DAYS_A_YEAR, mean - years),
                lambda at: operation("floor", operation("/", self._of_pair("-", at), _DAYS_A_YEAR)),
            )
            yield self._long_sums()

    def products(self) -> Iterator[_Family]:
        """Of two columns, or their ratio, or the ratio to a square. Each may have a usual scale."""
        (log, spread), own_zeros = self.output.log_moments, self.output.zeros
        logs, spreads, zeros = map(self._both, (self.logs, self.log_spreads, self.zeros))
        costs = self._both(self.distances + self.is_later / 2).sum(axis=0)
        is_pair = ~self._both(self.is_date).any(axis=0) & (self.first != self.second)
        # Where a flag switches a column on, the product has the values of only some of its rows.
        looseness = 1 + 5 * (spreads.min(axis=0) == 0)
        for power, scales in () if self.output.is_date else _SCALES.items():
            least, most = (zeros.max(axis=0), zeros.sum(axis=0)) if power > 0 else [zeros[0]] * 2
            possible = (
                is_pair & (least - _SHARE_ERROR < own_zeros) & (own_zeros < most + _SHARE_ERROR)
            )
            possible &= self.first < self.second if power > 0 else self.is_amount[self.second]
            for scale in scales:
                excess = log - logs[0] - power * logs[1] - np.log(scale)
                fit = _misfit(spread, spreads[0], abs(power) * spreads[1], excess, looseness)
                fit += costs + 1.5 * (scale != 1 or power == -2)
                yield self._family(possible, fit, partial(self._product, power, scale))

    def functions(self) -> Iterator[_Family]:
        """A copy, logarithms, a square and a square root."""
        mean, spread = self.output.moments
        # A copy may be missing in some of the rows, and then have other moments than its original.
        fit = _misfit(spread, self.spreads, 0 * self.means, mean - self.means)
        fit = np.minimum(fit, np.where(self.is_partial, 2, np.inf)) + self.distances
        is_alike = np.where(self.output.is_date, self.is_date, self.is_amount)
        yield self._family(is_alike, fit + self.is_later - 2, self.names.__getitem__)
        for which, (_, cost) in enumerate(_FUNCTIONS):
            means, spreads = np.array([each.function_moments[which] for each in self.inputs]).T
            fit = _misfit(spread, spreads, 0 * spreads, mean - means, 3) + self.distances + cost
            yield self._family(self.is_amount, fit, partial(self._function, which))

    def offsets(self) -> Iterator[_Family]:
        """Among whole numbers: a column, its negative or the sum of two, plus a constant."""
        (mean, spread), names, none = self.output.moments, self.names, 0 * self.means
        fit = _misfit(spread, self.spreads, none, none) + self.distances + 2 * self.is_later - 1
        yield self._family(self.is_whole, fit, names.__getitem__, mean - self.means)
        yield self._family(
            self.is_whole, fit, lambda at: operation("-", 0.0, names[at]), mean + self.means
        )
        rests = mean - self._both(self.means).sum(axis=0)
        fit = _misfit(spread, self.spreads[self.first], self.spreads[self.second], 0 * rests)
        fit += np.log1p(abs(rests) / spread)
        fit += self._both(self.distances).sum(axis=0) + 1
        possible = self._both(self.is_whole).all(axis=0) & (self.first < self.second)
        yield self._family(possible, fit, partial(self._of_pair, "+"), rests)

    def multiples(self) -> Iterator[_Family]:
        """Of a column or of its square."""
        (log, spread), none = self.output.log_moments, 0 * self.logs
        possible = self.is_amount & (abs(self.zeros - self.output.zeros) < _SHARE_ERROR)
        for power in (1, 2):
            fit = _misfit(spread, power * self.log_spreads, none, none, 2) + self.distances
            fit += 3 * self.is_later + 2 * power - 1
            signs = np.where(self.output.moments[0] * self.means**power < 0, -1, 1)
            sizes = signs * np.exp(log - power * self.logs)
            yield self._family(possible, fit, partial(self._power, power), None, sizes)

    def _long_sums(self) -> _Family:
        """Every set of three or more of the nearest columns that are small enough to be parts."""
        mean, spread = self.output.moments
        small = ~self.is_date & (abs(self.means) <= abs(mean) + _MEAN_ERROR * spread)
        nearest = np.argsort(self.distances, kind="stable")
        parts = np.sort(nearest[small[nearest]][:_MAX_PARTS])
        members = (np.arange(2**parts.size)[:, None] >> np.arange(parts.size)) & 1
        spreads = members * self.spreads[parts]
        widest = spreads.max(axis=1, initial=0)
        excess = mean - members @ self.means[parts]
        fit = _misfit(spread, widest, spreads.sum(axis=1) - widest, excess)
        # Parts tend to stand side by side.
        fit += 1.2 * (np.diff(members, axis=1, prepend=0) == 1).sum(axis=1)
        fit += members @ (2 * self.is_finer + self.distances / 10)[parts]
        return self._family(
            members.sum(axis=1) > 2,
            fit,
            lambda at: operation("+", *(self.names[each] for each in parts[members[at] > 0])),
        )

    def _family(
        self,
        possible: Flags,
        misfits: Floats,
        form: Callable[[int], Expression],
        *constants: Floats | None,
    ) -> _Family:
        return _Family(self.output.name, np.where(possible, misfits, np.inf), form, *constants)

    def _both(self, figures: NDArray[Any]) -> NDArray[Any]:
        return np.array([figures[self.first], figures[self.second]])

    def _of_pair(self, symbol: str, at: int) -> Expression:
        return operation(symbol, self.names[self.first[at]], self.names[self.second[at]])

    def _product(self, power: int, scale: float, at: int) -> Expression:
        return _product(self.names[self.first[at]], self.names[self.second[at]], power, scale)

    def _power(self, power: int, at: int) -> Expression:
        return self.names[at] if power == 1 else operation("^", self.names[at], float(power))

    def _function(self, which: int, at: int) -> Expression:
        return _FUNCTIONS[which][0](self.names[at])


def _product(first: str, second: str, power: int, scale: float) -> Expression:
    raised = second if abs(power) == 1 else operation("^", second, float(abs(power)))
    term = operation("*" if power > 0 else "/", first, raised)
    return term if scale == 1 else operation("*", term, scale)


def _misfit(
    spread: float, first: Floats, second: Floats, excess: Floats, looseness: Floats | float = 1
) -> Floats:
    """Of a sum of two terms with these standard deviations, whose mean is `excess` too low.

    Whatever the terms' correlation, the three deviations must form a triangle.
    """
    error = looseness * _MEAN_ERROR * np.sqrt(spread**2 + first**2 + second**2)
    outside = np.maximum(spread - first - second, abs(first - second) - spread).clip(min=0)
    errors = np.hypot(excess, outside / 2) / error
    # The wider the error, the less it means to fall within it.
    vagueness = np.log(error / looseness / (_MEAN_ERROR * spread))
    return np.where(errors < _MAX_MISFIT, errors**2 / 2 + vagueness, np.inf)


def _moments(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    if not finite.size:
        return np.nan, np.nan
    with np.errstate(all="ignore"):
        return float(finite.mean()), float(finite.std())
