"""The table's numbers and dates, as the search for formulas and orders sees them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from tabtrust.aggregates.cells import Readers
from tabtrust.arrays import Floats, Ints
from tabtrust.data.column import Column
from tabtrust.data.formulas import evaluate
from tabtrust.data.law_candidates import AmountSample, Candidate
from tabtrust.data.rules import Formula, Order, in_days, steps_of
from tabtrust.parsing.notation import Dates
from tabtrust.synthesis.one_way import OneWay

_SAMPLED_ROWS = 1_000
"""Enough to know how often chance breaks a rule to within three points."""


def readers(columns: Sequence[Column]) -> Readers:
    """For the curator to read these columns' numbers, with dates as days."""
    return {column.name: partial(_read, column) for column in columns}


def stratified_cells(counts: Floats, rows: int, rng: np.random.Generator) -> Ints:
    """So many cells in random order, each about as often as its count says."""
    points = (np.arange(rows) + 0.5) / rows * counts.sum()
    return rng.permutation(np.searchsorted(counts.cumsum(), points))


class ChanceRows:
    """Public rows whose columns are independent, but for the laws that have been `applied`."""

    def __init__(self, one_ways: Sequence[OneWay]):
        rng = np.random.default_rng(0)
        self.columns = {each.column.name: each.column for each in one_ways}
        self.steps = steps_of([*self.columns.values()])
        self.amounts = {
            each.column.name: in_days(
                each.column,
                each.column.draw(stratified_cells(each.counts, _SAMPLED_ROWS, rng), rng),
            )
            for each in one_ways
        }
        self.samples = {
            name: AmountSample(
                name, self.amounts[name], self.steps[name], isinstance(column.notation, Dates)
            )
            for name, column in self.columns.items()
        }

    def broken_share(self, candidate: Candidate) -> float:
        """Of the rows that it applies to."""
        applies, kept = candidate.tally(self.amounts, self.steps)
        return (applies - kept) / (applies + 1)

    def present_shares(self, names: Sequence[str]) -> list[float]:
        """Of the rows, for each column."""
        return [self.samples[name].present.size / _SAMPLED_ROWS for name in names]

    def applying_share(self, rule: Formula | Order) -> float:
        """The most rows that the rule can apply to. A logarithm or a ratio has no value at zero."""
        share = min(self.present_shares(rule.names))
        if isinstance(rule, Order):
            return share
        given = np.isfinite([self.amounts[name] for name in rule.inputs]).all(axis=0)
        with np.errstate(all="ignore"):
            defined = np.isfinite(evaluate(rule.expression, self.amounts))
        usable = (int(defined.sum()) + 1) / (int(given.sum()) + 1)
        return min(share, usable * min(self.present_shares(rule.inputs)))

    def apply(self, formulas: Sequence[Formula]) -> None:
        """Work the `formulas` out in their order."""
        for formula in formulas:
            own, result = self.amounts[formula.output], evaluate(formula.expression, self.amounts)
            self.amounts[formula.output] = np.where(np.isfinite(own + result), result, own)


def _read(column: Column, texts: pl.Series) -> Floats:
    return in_days(column, column.numbers(texts))
