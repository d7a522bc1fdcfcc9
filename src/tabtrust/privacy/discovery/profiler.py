"""One column's common values, and votes among the cells that they leave unnamed."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.column import Column
from tabtrust.parsing import forms
from tabtrust.parsing.forms import Ballot, CellKind, FormCounts
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery import allocation as share
from tabtrust.privacy.discovery.allocation import ColumnBudget
from tabtrust.privacy.views import RawView

Question = Callable[[pl.Series], Ints]

_MAX_VOTERS_PER_SIGMA = 150
"""A vote needs no less noise than its voters over this."""
_COMMON_VALUE_SIGMAS = 8
"""Sigmas added to an answer that a common value gives, so that it never passes for noise."""
_CODE_Z_THRESHOLD = 4.2
"""Sigmas of codes that turn numerals into text. Noise gives that once in 75,000 columns."""
_TYPE_Z_THRESHOLD, _MARKED_TYPE_Z_THRESHOLD = 2.5, 3.9
"""Sigmas for a type that no common value shows. Noise gives the second once in 7,000 columns."""
_SAMPLED_VOTERS = 200_000
"""A longer column is sampled down to between this many voters and twice it, to bound the time."""


class ColumnProfiler:
    """Starts by releasing the common values of `column`. `rows` is the table's noisy length."""

    def __init__(
        self, view: RawView, column_budget: ColumnBudget, column: Column, rows: CountEstimate
    ):
        self.view, self.column_budget, self.name = view, column_budget, column.name
        part = share.COMMON_VALUES if column.notation is None else share.DECLARED_SPIKES
        rho = column_budget.search(part, view.budget)
        self.common = view.common_values(column.name, rho, column_budget.delta, rows.counts[0])
        self.values = pl.Series(self.common.values, dtype=pl.String)
        self._settled = (*self.common.values, *column.missing_words)
        # What the schema calls missing, such as -99, must not vote on the type or the precision.
        coded = [word for word in column.missing_words if word not in forms.GAPS]
        self._voters = np.where(self.values.is_in(coded).to_numpy(), 0.0, self.common.counts)
        self.unnamed = rows.less(
            np.append(self.common.counts, self.common.missing), self.common.sigma
        )
        """The number of rows that hold neither a common value nor nothing."""
        self.unnamed_missing = 0.0
        """Those of them that spell a missing value, as NA does."""
        self.has_missing_words = False

    @property
    def has_unnamed(self) -> bool:
        """Whether there seem to be such rows."""
        return bool(self.unnamed.counts[0] > 2 * self.unnamed.sigmas[0])

    @property
    def one_in(self) -> int:
        """In a long table, only one unnamed value in so many is asked how it is written."""
        return max(int(self.unnamed.counts[0] / _SAMPLED_VOTERS), 1)

    def kind(self) -> CellKind:
        """What most of the column's cells are. This also sharpens `unnamed`."""
        votes = self._vote(len(CellKind), forms.kinds, share.TYPE_VOTE, "vote on the type")
        counted, named = votes.clear(), self._named(len(CellKind), forms.kinds)
        mass = np.where(counted, votes.votes, 0.0) + named
        valued = slice(CellKind.MISSING_WORD)
        # A false guess would turn marks such as (A) or ** into blanks, so its threshold is higher.
        z_threshold = (
            _MARKED_TYPE_Z_THRESHOLD
            if self.values.is_in(forms.WITHHELD_MARKS).any()
            else _TYPE_Z_THRESHOLD
        )
        guess = FormCounts(votes.votes[valued], votes.sigma).leader(CellKind.TEXT, z_threshold)
        kind = CellKind(int(mass[valued].argmax()) if mass[valued].any() else guess)
        if guess == CellKind.TEXT and forms.marks_are_values(self.values):
            kind = CellKind.TEXT
        counted[kind] = True
        voters = CountEstimate(votes.votes, np.full(len(CellKind), votes.sigma))[
            np.flatnonzero(counted)
        ]
        self.unnamed = voters.total().given(self.unnamed)
        self.unnamed_missing = mass[CellKind.MISSING_WORD] - named[CellKind.MISSING_WORD]
        self.has_missing_words = mass[CellKind.MISSING_WORD] > max(self.common.missing, 0)
        return CellKind.CODE if kind == CellKind.NUMBER and self._are_codes(votes, named) else kind

    def poll(self, options: int, question: Question) -> FormCounts:
        """Ask about spelling. Common values answer for free, and their answers are never noise."""
        named = self._named(options, question)
        if not self.has_unnamed:
            return FormCounts(named, 0.0)
        enough = self.view.budget.rho_for(
            self.unnamed.counts[0] / self.one_in / _MAX_VOTERS_PER_SIGMA
        )
        part = min(enough / self.column_budget.rho, share.SPELLING_VOTE)
        votes = self._vote(options, question, part, "vote on the spelling")
        return FormCounts(
            votes.votes + named + _COMMON_VALUE_SIGMAS * votes.sigma * (named > 0), votes.sigma
        )

    def _are_codes(self, votes: FormCounts, named: Floats) -> bool:
        """Whether numerals such as 428 are codes, as an 007 or V57 among them would show."""
        enough = forms.CODE_SHARE * (votes.votes[CellKind.NUMBER] + named[CellKind.NUMBER])
        if named[CellKind.CODE] > enough:
            return True
        if votes.votes[CellKind.CODE] < max(1.5 * votes.sigma, enough / 2):
            return False
        # Taking amounts for codes would lose the column, so a hint is checked with less noise.
        again = self._vote(len(CellKind), forms.kinds, 3 * share.TYPE_VOTE, "vote on the type")
        codes = (votes.votes[CellKind.CODE] + 3 * again.votes[CellKind.CODE]) / 4
        return bool(codes > max(_CODE_Z_THRESHOLD * votes.sigma / math.sqrt(1 + 3), enough))

    def _vote(self, options: int, question: Question, part: float, purpose: str) -> FormCounts:
        ballot = Ballot(self.name, options, question, self._settled)
        noisy = self.view.histogram(ballot, part * self.column_budget.rho, purpose, self.one_in)
        return FormCounts(noisy.counts[:options] * self.one_in, noisy.sigma * self.one_in)

    def _named(self, options: int, question: Question) -> Floats:
        if not self.common.values:
            return np.zeros(options)
        return sums_by(question(self.values), self._voters, options + 1)[:options]
