"""From noisy sums to estimates whose intervals allow for sampling, noise and caps.

A row's weight is taken as a share w of the weights' cap, or as 1. Its number is a position u from
0 at the lower cap to 1 at the upper. It adds w (u, 1 - u) to its group's two `parts`, which is no
longer than 1 and gives both the sum and the rows that have a number.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.proportions import Z95
from tabtrust.arrays import Flags, Floats
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.statistics.regression.result import UNBOUNDED
from tabtrust.statistics.tables.amounts import Amount
from tabtrust.statistics.tables.figures import GroupEstimates

_CONCENTRATION = 4.0
"""A group may hold so many times its share of what a cap cuts off. Set on public tables."""
_UNSEEN_ROWS = 2.0
"""A variance is raised by so many rows at a cap, as in Agresti and Coull's interval."""


@dataclass(frozen=True, eq=False)
class GroupSizes:
    """Each group's noisy sum of w, and its `squares`, in a table of about so many `rows`.

    A person's rows are not independent, so variances are raised by the most that one can have.
    """

    sums: NoisyCounts
    squares: Floats
    rows: float
    rows_per_person: int
    weight: Amount | None

    @property
    def unit(self) -> float:
        """The weight that w = 1 stands for."""
        return self.weight.high.at if self.weight else 1.0

    @property
    def cut_off(self) -> Floats:
        """How much the cap on weights may have taken from each sum of w."""
        total = self.weight.high.cut_off / self.unit if self.weight else 0.0
        return total * _shares(self.sums.counts[0], self.sums.sigma)

    @property
    def is_unseen(self) -> bool:
        """Whether nothing is known of the weights' size."""
        return self.weight is not None and not self.weight.is_seen

    def sampling(self, squares: Floats, sums: Floats | float, largest: float = 1.0) -> Floats:
        """The variance of `sums` over samples of the table's length, from their terms' squares."""
        own = np.maximum(self.rows_per_person * squares - sums**2 / self.rows, 0)
        raised: Floats = own + self.rows_per_person * _UNSEEN_ROWS * largest**2
        return raised


def counts(sizes: GroupSizes) -> GroupEstimates:
    """A value may be negative, since raising it to 0 would bias every total. No end is."""
    value, sigma, unit = sizes.sums.counts[0], sizes.sums.sigma, sizes.unit
    margin = Z95 * np.sqrt(sigma**2 + sizes.sampling(sizes.squares, value))
    low = (value - margin).clip(min=0)
    high = np.maximum(value + margin, margin / 2) + sizes.cut_off
    figures = (unit * each for each in (value, low, high, Z95 * sigma, sizes.cut_off))
    return _estimates(*figures, too_few=sizes.is_unseen, limits=(0.0, UNBOUNDED))


def sums(
    amount: Amount, sizes: GroupSizes, parts: NoisyCounts, moments: NoisyCounts
) -> GroupEstimates:
    """`moments` are the sums of w² (u², √2 u (1 - u), (1 - u)²)."""
    low, high = amount.low.at, amount.high.at
    value, sigma = high * parts.counts[0] + low * parts.counts[1], parts.sigma * np.hypot(high, low)
    largest = max(abs(low), abs(high))
    squares = _squares(high, low, parts, moments)
    margin = Z95 * np.sqrt(sigma**2 + sizes.sampling(squares, value, largest))
    # The rows whose weight was cut are taken to have numbers of the group's usual size.
    usual = np.sqrt(squares / np.maximum(sizes.squares, parts.sigma)).clip(max=largest)
    under, over = _cut_off(amount, sizes, parts)
    under, over = under + sizes.cut_off * usual * (low < 0), over + sizes.cut_off * usual
    least, most = value - margin - under, value + margin + over
    if amount.low.limit >= 0:
        least, most = least.clip(min=0), np.maximum(most, margin / 2 + over)
    figures = (value, least, most, Z95 * sigma, np.maximum(under, over))
    return _estimates(
        *(sizes.unit * each for each in figures),
        too_few=sizes.is_unseen or not amount.is_seen,
        limits=(0.0 if amount.low.limit >= 0 else -UNBOUNDED, UNBOUNDED),
    )


def means(
    amount: Amount, sizes: GroupSizes, parts: NoisyCounts, moments: NoisyCounts
) -> GroupEstimates:
    """By Fieller's interval for a ratio, which has no ends where the rows could be none."""
    upper, sigma = parts.counts[0], parts.sigma
    rows = parts.counts.sum(axis=0)
    too_few = (rows <= Z95 * np.sqrt(2 * sigma**2 + sizes.sampling(0 * rows, 0.0))) | (
        sizes.is_unseen or not amount.is_seen
    )
    rows = np.where(too_few, np.maximum(rows, 3 * sigma + 3), rows)
    position = (upper / rows).clip(0, 1)
    squares = _squares(1 - position, -position, parts, moments)
    # The positions m at which (upper - m rows)² is Z95² times its variance.
    noise = (Z95 * sigma) ** 2
    lead, middle = rows**2 - 2 * noise, upper * rows - noise
    last = upper**2 - noise - Z95**2 * sizes.sampling(squares, 0.0)
    root = np.sqrt((middle**2 - lead * last).clip(min=0))
    own = Z95 * sigma * np.hypot(position, 1 - position) / rows
    least = np.minimum((middle - root) / lead, position - own / 2)
    most = np.maximum((middle + root) / lead, position + own / 2)
    spread = np.sqrt(squares / np.maximum(sizes.squares, sigma)).clip(max=1)
    under, over = (
        (each + sizes.cut_off * spread * amount.span) / rows
        for each in _cut_off(amount, sizes, parts)
    )
    start, limits = amount.low.at, (amount.low.limit, amount.high.limit)
    return _estimates(
        start + amount.span * position,
        (start + amount.span * least - under).clip(*limits),
        (start + amount.span * most + over).clip(*limits),
        amount.span * own,
        np.maximum(under, over),
        too_few=too_few | ((least <= 0) & (most >= 1)),
        limits=limits,
    )


def medians(amount: Amount, sizes: GroupSizes, edges: Floats, bins: NoisyCounts) -> GroupEstimates:
    """By a sign test at each edge. Bin i holds the numbers from edge i - 1 to just under edge i."""
    below = bins.counts.cumsum(axis=0)
    rows = below[-1]
    # How many more rows lie under each edge than at it or over it.
    lead, noise = 2 * below[:-1] - rows, len(bins.counts) * bins.sigma**2
    squares = np.minimum(sizes.squares, rows.clip(min=0) + np.sqrt(noise))
    margin = Z95 * np.sqrt(noise + sizes.sampling(squares, 0.0)) + sizes.cut_off
    low, high = _bracket(amount, edges, lead, margin)
    least, most = _bracket(amount, edges, lead, Z95 * np.sqrt(noise))
    value = _crossing(amount, edges, lead).clip(low, high)
    too_few = (np.abs(lead) <= margin).all(axis=0) | (rows <= margin) | sizes.is_unseen
    too_few |= (np.maximum(-low, high) >= UNBOUNDED) & (not amount.is_seen)
    return _estimates(
        value,
        low,
        high,
        np.maximum(value - least, most - value),
        0.0,
        too_few=too_few,
        limits=(amount.low.limit, amount.high.limit),
    )


def _bracket(
    amount: Amount, edges: Floats, lead: Floats, margin: Floats | float
) -> tuple[Floats, Floats]:
    """From the last edge of a run that is surely under the median, to the first of one over it."""
    under, over = lead < -margin, lead > margin
    # Noise can pass the test at a stray edge, so each run starts from its own end.
    first = np.logical_and.accumulate(under, axis=0).sum(axis=0)
    last = len(edges) - np.logical_and.accumulate(over[::-1], axis=0).sum(axis=0)
    starts, stops = _bin_ends(amount, edges)
    return starts[first], stops[last]


def _crossing(amount: Amount, edges: Floats, lead: Floats) -> Floats:
    """Where half of the rows are passed, taking them to be spread evenly within a bin."""
    at, groups = (lead < 0).sum(axis=0), np.arange(lead.shape[1])
    before, after = (lead[own.clip(0, len(edges) - 1), groups] for own in (at - 1, at))
    along = np.divide(before, before - after, out=np.full(at.size, 0.5), where=before < after)
    starts, stops = (
        each.clip(edges[0] - amount.step, edges[-1]) for each in _bin_ends(amount, edges)
    )
    value: Floats = starts[at] + along.clip(0, 1) * (stops[at] - starts[at])
    return value.round() if amount.step else value


def _bin_ends(amount: Amount, edges: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest number of each bin."""
    stops = edges - amount.step if amount.step else np.nextafter(edges, -np.inf)
    return np.append(min(amount.low.limit, stops[0]), edges), np.append(
        stops, max(amount.high.limit, edges[-1])
    )


def _squares(
    high: Floats | float, low: Floats | float, parts: NoisyCounts, moments: NoisyCounts
) -> Floats:
    """A cautious sum of (w y)², for y from `low` at u = 0 to `high` at u = 1."""
    first, both, last = moments.counts
    measured = high**2 * first + 2**0.5 * high * low * both + low**2 * last
    # It is greatest if every number is at a cap (Bhatia and Davis 2000).
    upper, lower = parts.counts.clip(min=0) + parts.sigma
    most = high**2 * upper + low**2 * lower
    squares: Floats = (measured + moments.sigma * (high**2 + low**2)).clip(0, most)
    return squares


def _cut_off(amount: Amount, sizes: GroupSizes, parts: NoisyCounts) -> tuple[Floats, Floats]:
    """What each cap may have taken from each group's sum of w y."""
    mean_weight = min(max(float(sizes.sums.counts.sum()), 0.0) / sizes.rows, 1.0)
    scale = mean_weight if sizes.weight else 1.0
    upper, lower = (scale * _shares(each, parts.sigma) for each in parts.counts)
    return amount.low.cut_off * lower, amount.high.cut_off * upper


def _shares(sums: Floats, sigma: float) -> Floats:
    shares: Floats = _CONCENTRATION * (sums.clip(min=0) + sigma) / max(float(sums.sum()), sigma)
    return shares.clip(max=1)


def _estimates(
    *figures: Floats | float, too_few: Flags | bool, limits: tuple[float, float]
) -> GroupEstimates:
    """From the value, the two ends, the noise's margin and the caps' allowance."""
    value, low, high, noise, allowance, hidden = np.broadcast_arrays(*figures, too_few)
    low, high = np.where(hidden, limits[0], low), np.where(hidden, limits[1], high)
    value = np.where(hidden, value.clip(*limits), value)
    noise = np.where(hidden, np.maximum(value - low, high - value), noise)
    return GroupEstimates(value, low, high, noise, allowance + 0.0, hidden.astype(bool))
