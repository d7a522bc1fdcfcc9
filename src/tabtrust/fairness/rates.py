"""Each group's rate against that of a reference group."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from tabtrust.aggregates import proportions
from tabtrust.aggregates.group_stats import Tally
from tabtrust.aggregates.group_table import GroupTable
from tabtrust.aggregates.proportions import LEVEL, Z95, Estimate
from tabtrust.aggregates.reference_group import firm_size, is_far_ahead
from tabtrust.fairness.estimates import Adjustment, Inference, ModelSummary
from tabtrust.fairness.questions import SELECTION
from tabtrust.fairness.reference import may_be_reference
from tabtrust.fairness.strata import Stratified

SMALL_SHARE = Fraction(2, 100)
WHOLE_FUNNEL = "(whole funnel)"
"""The `stage` of a table of those who passed every stage, among all who entered the first."""
Interval = tuple[float, float]


@dataclass(frozen=True)
class Rate:
    """One group. Intervals are 95%, tests are two-sided, and None is undefined.

    `shortfall` is how many more would be selected at the reference's rate, and `needed` how many
    more would pass the screen, both in the units of any weights. `ratio_bounds` allow for people
    of unknown category or, in a report, for hidden people. A report's row is `approximate` if those
    move its counts, and its `below_threshold` is None if the bounds lie on both sides. Under
    privacy noise, the intervals are for that noise and there are no tests.

    `difference` is the rate less the reference's, and `adjusted` the odds ratio with any controls.
    """

    group: tuple[str, ...]
    count: int
    selected: int
    rate: float | None = None
    rate_interval: Interval | None = None
    ratio: float | None = None
    ratio_interval: Interval | None = None
    below_threshold: bool | None = None
    reference: bool = False
    excluded: bool = False
    z: float | None = None
    z_p_value: float | None = None
    fisher_p_value: float | None = None
    fisher_one_sided_p_value: float | None = None
    shortfall: float | None = None
    needed: int | None = None
    odds_ratio: Estimate | None = None
    standardised_mean_difference: Estimate | None = None
    ratio_bounds: Interval | None = None
    stratified: Stratified | None = None
    approximate: bool = False
    significant: bool = False
    difference: Estimate | None = None
    adjusted: Estimate | None = None
    adjustment: Adjustment | None = None
    inferred: Inference | None = None

    @classmethod
    def of(cls, group: tuple[str, ...], tally: Tally, excluded: bool = False) -> "Rate":
        """Before it is compared with another."""
        rate, approximate = tally.estimate, tally.bounds is not None
        interval = None if math.isnan(rate.low) else (rate.low, rate.high)
        figures = tally.count, tally.selected, rate.value if rate.defined else None, interval
        return cls(group, *figures, excluded=excluded and rate.defined, approximate=approximate)

    @property
    def p_value(self) -> float | None:
        """Fisher's, unless the rows have sampling weights."""
        return self.z_p_value if self.fisher_p_value is None else self.fisher_p_value

    @property
    def unsettled(self) -> bool:
        """Whether hidden people decide which side of the threshold it is on."""
        return self.ratio is not None and self.below_threshold is None and not self.excluded


@dataclass(frozen=True)
class StratumRates:
    """The groups of one job, site or period, against its own reference."""

    name: str
    rows: tuple[Rate, ...]


@dataclass(frozen=True)
class RateTable(GroupTable[Rate]):
    """`label` names the class that counts as selected, if each has its own tables.

    The audit of a release has a table for each `measure`, and its `rule` says what is counted.
    A table may be of one `stage` of a funnel, and of the part that has the values in `by`.
    """

    label: str | None = None
    unknown: int | None = None
    strata: tuple[StratumRates, ...] = ()
    measure: str = SELECTION
    rule: str | None = None
    by: Mapping[str, str] = field(default_factory=dict)
    stage: str | None = None
    model: ModelSummary | None = None

    @property
    def place(self) -> str:
        """Any part and stage, as in "job Driver, stage interviewed"."""
        names = [f"{name} {value}" for name, value in self.by.items()]
        stage = "whole funnel" if self.stage == WHOLE_FUNNEL else f"stage {self.stage}"
        return ", ".join([*names, *[stage] * (self.stage is not None)])

    @property
    def heading(self) -> str:
        """With any class, part and stage."""
        label = f"class {self.label}" if self.label else ""
        return ", ".join(filter(None, [super().heading, label, self.place]))

    @property
    def approximate(self) -> bool:
        """In any stratum too."""
        return any(row.approximate for _, rows in self.judged() for row in rows)

    @property
    def reference(self) -> Rate | None:
        """The group that the others are compared with."""
        return reference_among(self.rows)

    def judged(self) -> Iterator[tuple[str | None, tuple[Rate, ...]]]:
        """Each set of rows that has its own reference: the pooled one, then each stratum's."""
        yield None, self.rows
        yield from ((each.name, each.rows) for each in self.strata)


def reference_among(rows: Sequence[Rate]) -> Rate | None:
    """The row that the others are compared with."""
    return next((row for row in rows if row.reference), None)


@dataclass(frozen=True)
class Comparison:
    """How groups are compared. `fixed` gives the reference's value in some columns.

    The reference has at least `min_cell` people and, unless it is fixed, `min_reference`. Sums of
    weights are in multiples of a `unit`.
    """

    threshold: Fraction
    fixed: Mapping[str, str] = field(default_factory=dict)
    exclude_small: bool = False
    sampled: bool = False
    min_cell: int = 1
    min_reference: int | None = None
    unit: float = 1.0

    def fewest_in_reference(self, columns: Sequence[str], everyone: float) -> float:
        """In a table of so many people."""
        if self.fixed.keys() >= {*columns}:
            return self.min_cell
        trusted = firm_size(everyone)
        return max(self.min_cell, trusted if self.min_reference is None else self.min_reference)

    def _bounded(
        self, columns: Sequence[str], rows: Sequence[Rate], tallies: Sequence[Tally]
    ) -> tuple[Rate, ...]:
        """Where hidden people move the counts, a verdict must hold for the true ones too."""
        pairs = zip(rows, tallies, strict=True)
        bounds = [tally.bounds or (row.rate or 0.0,) * 2 for row, tally in pairs]
        low, high = zip(*bounds, strict=True)
        # The true reference may be another. A group's own few hidden people do not make it so.
        rivals = self._eligible(columns, rows, tallies)
        tops = {
            at: (rows[at].rate or 0)
            if tallies[at].left_out and not rows[at].reference
            else high[at]
            for at in rivals
        }
        highest, surest = (
            sorted(rivals, key=rates.__getitem__, reverse=True)[:2] for rates in (tops, low)
        )

        def bounded(at: int, row: Rate) -> Rate:
            above, below = (
                next((each for each in two if each != at), None) for two in (highest, surest)
            )
            if row.ratio is None or above is None or below is None:
                return row
            if not any(rows[each].approximate for each in (at, above, below)):
                return row
            ends = (
                low[at] / tops[above] if tops[above] else math.inf,
                high[at] / low[below] if low[below] else math.inf,
            )
            if row.reference and ends[0] >= self.threshold:
                return row
            sides = {each < self.threshold * (1 - 1e-12) for each in ends}
            verdict = sides.pop() if len(sides) == 1 else None
            return replace(row, ratio_bounds=ends, below_threshold=verdict)

        return tuple(bounded(at, row) for at, row in enumerate(rows))

    def in_stratum(self, columns: Sequence[str], groups: Sequence[tuple[str, ...]]) -> "Comparison":
        """A stratum that lacks the fixed reference is judged against its highest group."""
        return (
            self
            if any(may_be_reference(columns, each, self.fixed) for each in groups)
            else replace(self, fixed={})
        )

    def _eligible(
        self, columns: Sequence[str], rows: Sequence[Rate], tallies: Sequence[Tally]
    ) -> list[int]:
        """The rows that may be the reference."""
        named = [
            at
            for at, row in enumerate(rows)
            if row.rate is not None
            and not row.excluded
            and row.count >= self.min_cell
            and may_be_reference(columns, row.group, self.fixed)
        ]
        least = self.fewest_in_reference(columns, sum(row.count for row in rows))
        firm = [at for at in named if rows[at].count >= least]
        if self.min_reference is not None:
            return firm
        best = max((rows[at].rate or 0 for at in firm), default=0.0)
        return [
            at
            for at in named
            if rows[at].count >= least or is_far_ahead(rows[at].rate or 0, tallies[at].size, best)
        ]

    def rates(
        self, columns: Sequence[str], groups: Sequence[tuple[str, ...]], tallies: Sequence[Tally]
    ) -> tuple[Rate, ...]:
        """The reference has the highest rate among those allowed, and then the most people."""
        everyone = sum(tally.count for tally in tallies)
        rows = [
            Rate.of(group, tally, self.exclude_small and 0 < tally.count < SMALL_SHARE * everyone)
            for group, tally in zip(groups, tallies, strict=True)
        ]
        compared = [at for at, row in enumerate(rows) if row.rate is not None and not row.excluded]
        allowed = self._eligible(columns, rows, tallies)
        if not allowed:
            return tuple(rows)
        best = max(allowed, key=lambda at: (tallies[at].exact_rate, tallies[at].count))
        if not tallies[best].weights[0]:
            return tuple(rows)
        for at in compared:
            rows[at] = (
                replace(rows[at], ratio=1.0, below_threshold=False, reference=True)
                if at == best
                else self._against(rows[at], tallies[at], tallies[best])
            )
        moved = any(row.approximate for row in rows)
        return self._bounded(columns, rows, tallies) if moved else tuple(rows)

    def _against(self, row: Rate, own: Tally, base: Tally) -> Rate:
        rate, base_rate = own.exact_rate, base.exact_rate
        ratio = rate / base_rate
        counts = float(rate) * own.size, own.size, float(base_rate) * base.size, base.size
        z = proportions.ratio_score(*counts, 1) if ratio != 1 else 0.0
        # Sums of weights are rounded, so they get the benefit of the last digits.
        screen = self.threshold * (1 - Fraction(self.sampled, 10**12))
        size = Fraction(sum(own.weights) * self.unit) if self.sampled else own.count
        row = replace(
            row,
            ratio=float(ratio),
            ratio_interval=proportions.ratio_interval(*counts, Z95),
            below_threshold=ratio < screen,
            z=z,
            z_p_value=2 * proportions.normal_tail(abs(z)),
            shortfall=float(max(base_rate - rate, Fraction(0)) * size),
            needed=max(math.ceil((screen * base_rate - rate) * size), 0),
            difference=proportions.difference_of(own.estimate, base.estimate),
            odds_ratio=_odds_ratio(*counts),
            standardised_mean_difference=_standardised_difference(own, base),
        )
        if not self.sampled:
            whole = base.selected, base.count, own.selected, own.count
            tests = proportions.fisher_two_sided(*whole), proportions.fisher_greater(*whole)
            row = replace(row, fisher_p_value=tests[0], fisher_one_sided_p_value=tests[1])
        return replace(row, significant=(row.p_value or 0) < LEVEL)


def ratio_text(ratio: float, threshold: float, digits: int = 2) -> str:
    """With more digits where fewer would round a ratio up to the threshold that it misses."""
    while ratio < threshold <= round(ratio, digits) and digits < 9:
        digits += 1
    return f"{ratio:.{digits}f}"


def _odds_ratio(hits: float, size: float, base_hits: float, base: float) -> Estimate | None:
    """With Woolf's interval. It is left undefined if a cell is empty."""
    cells = hits, size - hits, base_hits, base - base_hits
    if min(cells) <= 0:
        return None
    odds = cells[0] / cells[1] / (cells[2] / cells[3])
    return proportions.log_normal(odds, sum(1 / cell for cell in cells))


def _standardised_difference(own: Tally, base: Tally) -> Estimate | None:
    """Cohen's d, with the pooled standard deviation."""
    if own.scores is None or base.scores is None:
        return None
    sizes = [sum(each.weights) ** 2 / sum(each.squares) for each in (own, base)]
    if not own.scores[0] or not base.scores[0] or sum(sizes) <= 2:
        return None
    spreads = [spread / mass for mass, _, spread in (own.scores, base.scores)]
    variance = (spreads[0] * sizes[0] + spreads[1] * sizes[1]) / (sum(sizes) - 2)
    if variance <= 1e-24 * own.scores[1] ** 2:
        return None
    d = (own.scores[1] - base.scores[1]) / math.sqrt(variance)
    reach = Z95 * math.sqrt(1 / sizes[0] + 1 / sizes[1] + d**2 / (2 * sum(sizes)))
    return Estimate(d, d - reach, d + reach)
