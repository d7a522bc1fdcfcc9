"""Reading a column as numbers, and finding the caps that bound what one row adds to a sum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.column import Column
from tabtrust.data.column_numbers import as_numbers
from tabtrust.data.fields import SchemaField
from tabtrust.data.values import NO, YES
from tabtrust.parsing.forms import GAPS
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.count_estimate import CountEstimate, NoisyColumn
from tabtrust.privacy.views import RawView
from tabtrust.statistics.regression.result import UNBOUNDED
from tabtrust.statistics.tables.axes import is_surely_whole, noisy_counts
from tabtrust.statistics.tables.caps import Cap, CountedTail, TailBins
from tabtrust.statistics.tables.sketch import Sketch

_FIRST_LOOK = 0.4
"""Of the caps' budget, for a histogram that only places the bins of the next."""
_FLAG_ODDS = 3
"""Whole numbers with so many ones for each number but 0 are taken for yes and no, or nearly."""

_Bounds = tuple[float | None, float | None]


@dataclass(frozen=True, eq=False)
class Amount:
    """A column's caps, and a `sketch` of its numbers, which are whole if `step` is 1.

    If not `is_seen`, too few numbers were found to tell their size.
    """

    name: str
    read: Callable[[pl.Series], Floats]
    low: Cap
    high: Cap
    sketch: Sketch
    step: float
    is_seen: bool = True

    @property
    def span(self) -> float:
        """From one cap to the other."""
        return self.high.at - self.low.at

    def positions(self, numbers: Floats) -> Floats:
        """From 0 at the lower cap to 1 at the upper, or NaN."""
        return ((numbers - self.low.at) / self.span).clip(0, 1)


def find_amount(
    view: RawView, found: NoisyColumn, field: SchemaField, plain: Numbers, rho: float, noise: float
) -> Amount:
    """Spend `rho` on caps that suit sums whose `noise` is that of so many rows at a cap.

    A column in which discovery saw no numbers is read as `plain` ones.
    """
    column, first = found.column, _FIRST_LOOK * rho
    if _is_yes_or_no(column):
        return _share(column.name, partial(_truths, column), strays=0.0)
    if not isinstance(column.notation, Numbers):
        column = Column(column.name, plain, missing_words=(*column.missing_words, *GAPS))
    assert isinstance(column.notation, Numbers)
    is_whole = column.notation.integer
    bounds: _Bounds = field.minimum, field.maximum
    if field.complete:
        bounds = float(column.low[0]), float(column.high[-1])
        sketch = _sketch(column, found.measured(view.histogram(column, first, "find the caps")))
    else:
        sketch = _sketch(column, found).trusted(view.budget.sigma_for(first))
        if sketch.points.size == 1 and sketch.rows.any():
            # The few rows beside one common number need all the budget to be seen at all.
            first = 0.0
        else:
            tails = _tails(view, column, sketch, bounds, first)
            if not _are_zeros_and_ones(sketch, *tails):
                sketch = _with_tails(sketch, *tails, is_whole)
    lower, upper = _tails(view, column, sketch, bounds, rho - first)
    if _are_zeros_and_ones(sketch, lower, upper):
        # Where both were seen from the start, the fit beyond 1 may rule out larger numbers.
        fitted, strays = upper.cap(noise, None), view.budget.sigma_for(rho - first)
        is_closed = sketch.points.size > 1 and fitted.at <= 1
        return _share(column.name, column.numbers, fitted.cut_off if is_closed else strays)
    sketch, step = _with_tails(sketch, lower, upper, is_whole), float(is_surely_whole(found))
    low, high = _caps(lower, upper, sketch, noise, is_whole)
    amount = Amount(column.name, column.numbers, low, high, sketch, step)
    if lower.is_endless or upper.is_endless:
        low, high = (replace(each, is_declared=False) for each in (low, high))
        return _unseen(replace(amount, low=low, high=high))
    return amount if amount.span > 0 else _unseen(amount)


def _caps(
    lower: CountedTail, upper: CountedTail, sketch: Sketch, noise: float, is_whole: bool
) -> tuple[Cap, Cap]:
    # Ones among zeros grow without limit in ratio, and are no sign of a long tail.
    ones, others = sketch.points == 1, ~np.isin(sketch.points, (0, 1))
    is_flag = is_whole and sketch.rows[ones].sum() > _FLAG_ODDS * sketch.rows[others].sum()
    low, high = (
        tail.cap(noise, None if is_flag else own)
        for tail, own in ((lower, sketch.mirrored()), (upper, sketch))
    )
    if is_flag:
        return low.mirrored(), high
    span = high.at + low.at
    return lower.guessed_cap(low, span).mirrored(), upper.guessed_cap(high, span)


def _share(name: str, read: Callable[[pl.Series], Floats], strays: float) -> Amount:
    """Zeros and ones, among which about so many `strays` could be larger, though no mean is."""
    ends = Cap(0.0, 0.0, 0.0), Cap(1.0, strays, 1.0)
    return Amount(name, read, *ends, Sketch(np.arange(2.0), np.ones(2)), step=1.0)


def _are_zeros_and_ones(sketch: Sketch, lower: CountedTail, upper: CountedTail) -> bool:
    is_declared = lower.bins.is_declared or upper.bins.is_declared
    if sketch.points.tolist() == [0, 1] and not is_declared:
        return not (lower.passes(0.0) or upper.passes(1.0))
    if sketch.points.tolist() not in ([0], [1]):
        return False
    towards, away = (lower, upper) if sketch.points[0] else (upper, lower)
    return towards.shows_one_step() and not away.passes(away.bins.edge)


def _is_yes_or_no(column: Column) -> bool:
    words = {label.lower() for label in column.labels} - {each.lower() for each in GAPS}
    is_text = column.notation is None and not column.numerals
    return column.boolean or (is_text and bool(words) and words <= YES | NO)


def _truths(column: Column, texts: pl.Series) -> Floats:
    true = {label.lower() for label in column.true_labels}
    false = {label.lower() for label in column.labels if column.boolean} - true
    folded = texts.str.to_lowercase()
    spellings = (YES - false) | true, NO | false
    answers = [folded.is_in([*each]).fill_null(False).to_numpy() for each in spellings]
    return np.select(answers, [1.0, 0.0], np.nan)


def _sketch(column: Column, found: NoisyColumn) -> Sketch:
    if not column.ranges:
        return Sketch(np.zeros(1), np.zeros(1))
    numbers, rows = as_numbers(column, noisy_counts(found))
    # A range that starts just above 0 may start too close to it for any ratio.
    return _merged(np.where(np.abs(numbers.numbers) < 1e-100, 0.0, numbers.numbers), rows)


def _merged(points: Floats, rows: Floats) -> Sketch:
    distinct, places = np.unique(points, return_inverse=True)
    return Sketch(distinct, sums_by(places, rows))


def _tails(
    view: RawView, column: Column, sketch: Sketch, bounds: _Bounds, rho: float
) -> tuple[CountedTail, CountedTail]:
    """The lower and the upper, from one histogram."""
    (least, most), sigma = bounds, view.budget.sigma_for(rho)
    below = TailBins.of(sketch.mirrored(), None if least is None else -least, sigma)
    above = TailBins.of(sketch, most, sigma)
    size = below.starts.size

    def cell_of(rows: dict[str, Floats]) -> Ints:
        numbers = rows[column.name]
        under, over = below.of_numbers(-numbers), above.of_numbers(numbers)
        return np.where(np.isnan(numbers), 0, np.where(over > 0, size + over, under)) - 1

    tests = view.row_tests({column.name: column.numbers})
    noisy = tests.histogram(cell_of, size + above.starts.size, rho, "find the caps")
    lower = CountedTail(below, CountEstimate.of(noisy)[:size])
    # Most amounts cannot be negative, so one that has shown no negative number is taken for such.
    if least is None and sketch.points[0] >= 0 and not lower.passes(0.0):
        lower = replace(lower, bound=0.0)
    return lower, CountedTail(above, CountEstimate.of(noisy)[size:])


def _with_tails(sketch: Sketch, lower: CountedTail, upper: CountedTail, is_whole: bool) -> Sketch:
    """With the tails as they were last counted."""
    inside = (sketch.points >= -lower.bins.edge) & (sketch.points <= upper.bins.edge)
    body = Sketch(sketch.points[inside], sketch.rows[inside])
    tails = [each.sketch() for each in (lower, upper)]
    tails = [replace(each, points=np.ceil(each.points)) if is_whole else each for each in tails]
    parts = tails[0].mirrored(), body, tails[1]
    points, rows = np.concatenate([[each.points, each.rows] for each in parts], axis=1)
    return _merged(points, rows) if points.size else sketch


def _unseen(amount: Amount) -> Amount:
    """Nothing says how large the numbers are, apart from one that many rows may share."""
    low, high = amount.low, amount.high
    most = high.limit if high.is_declared else UNBOUNDED
    return replace(
        amount,
        low=replace(low, limit=low.limit if low.is_declared else -UNBOUNDED),
        high=Cap(low.at + max(abs(low.at), 1.0), 0.0, most),
        is_seen=False,
    )
