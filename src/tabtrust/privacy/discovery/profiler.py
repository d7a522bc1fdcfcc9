"""One column's common values, and votes among the cells that they leave unnamed."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from tabtrust.aggregates.cells import Answers
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.column import Column
from tabtrust.parsing import forms
from tabtrust.parsing.forms import Ballot, CellKind, FormCounts
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery import allocation as share
from tabtrust.privacy.discovery.allocation import ColumnBudget
from tabtrust.privacy.views import AnswerQuery, RawView

Question = Callable[[pl.Series], Ints]

_MAX_VOTERS_PER_SIGMA = 150
"""A vote needs no less noise than its voters over this."""
_MONTH_VOTERS_PER_SIGMA = 25
"""The same for the vote on months, which must only tell all from the eighth that chance gives."""
_COMMON_VALUE_SIGMAS = 8
"""Sigmas added to an answer that a common value gives, so that it never passes for noise."""
_CODE_Z_THRESHOLD = 4.2
"""Sigmas of codes that turn numerals into text. Noise gives that once in 75,000 columns."""
_TYPE_Z_THRESHOLD, _MARKED_TYPE_Z_THRESHOLD = 2.5, 3.9
"""Sigmas for a type that no common value shows. Noise gives the second once in 7,000 columns."""
_MAX_SHARE_OF_REST = 0.04
"""Of all that is left, for a vote that few columns need. A narrow table has little to spare."""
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
    def voters(self) -> float:
        """About how many rows hold a value that is not common."""
        return max(float(self.unnamed.counts[0]) - self.unnamed_missing, 1.0)

    @property
    def valued(self) -> pl.Series:
        """The common values, without those that stand for missing."""
        return self.values.filter((self._voters > 0) & ~self.values.is_in(forms.GAPS).to_numpy())

    @property
    def one_in(self) -> int:
        """In a long table, only one unnamed value in so many is asked how it is written."""
        return sampling_rate(self.unnamed.counts[0])

    def kind(self) -> CellKind:
        """What most of the column's cells are. This also sharpens `unnamed`."""
        votes = self._vote(len(CellKind), forms.kinds, share.TYPE_VOTE, "vote on the type")
        if self.has_unnamed and not (
            len(self.valued) or votes.clear()[: CellKind.MISSING_WORD].any()
        ):
            # Nothing has shown the type yet, and a wrong guess would lose the whole column.
            votes = self._sharpened(votes)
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
        voters = _as_counts(votes)[np.flatnonzero(counted)]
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

    def rho_for(self, sigma: float, part: float) -> float:
        """For a vote with noise `sigma`, but no more than a `part` of the column's budget."""
        budget = self.view.budget
        most = min(part * self.column_budget.rho, _MAX_SHARE_OF_REST * budget.left)
        return min(budget.rho_for(sigma / self.one_in), most)

    def can_vote(self, voters_per_sigma: float, part: float) -> bool:
        """Whether a `part` of the column's budget buys so little noise."""
        wanted = self.view.budget.rho_for(self.voters / voters_per_sigma / self.one_in)
        return self.has_unnamed and wanted <= self.rho_for(self.voters / voters_per_sigma, part)

    def vote(self, options: int, question: Question, rho: float, purpose: str) -> FormCounts:
        """The answers of the cells that hold no common value."""
        ballot = Ballot(self.name, options, question, self._settled)
        noisy = self.view.histogram(ballot, rho, purpose, self.one_in)
        return FormCounts(noisy.counts[:options] * self.one_in, noisy.sigma * self.one_in)

    def choose(
        self,
        answers: Answers,
        sizes: Sequence[int],
        least_share: float,
        log_prior: Floats,
        eligible: Flags,
        rho: float,
        purpose: str,
    ) -> int | None:
        """An answer that more than about `least_share` of those cells give, if there is one."""
        floor = round(least_share * self.voters / self.one_in)
        unsettled = partial(_unsettled, answers, sizes, self._settled)
        query = AnswerQuery(self.name, unsettled, sizes, floor, log_prior, eligible, self.one_in)
        return self.view.popular_answer(query, rho, purpose)

    def months(self) -> Dates | None:
        """How the column writes months with no day, as in 202403 or Mar-2024, if it does."""
        options = len(forms.MONTH_CALENDARS) + 1
        named = np.bincount(forms.month_calendars(self.valued), minlength=options)
        # One common value among months may be a code for "never", such as 999912.
        if named[-1] > min(named[:-1].sum(), 1):
            return None
        tally = FormCounts(np.append(named[:-1], 0) * float(self.common.threshold), 0.0)
        if self.has_unnamed:
            rho = self.rho_for(self.voters / _MONTH_VOTERS_PER_SIGMA, share.SPELLING_VOTE)
            votes = self.vote(options, _month_calendars, rho, "vote on the spelling")
            tally = FormCounts(tally.votes + votes.votes, votes.sigma)
        return forms.month_style(tally) if self.has_unnamed or named.sum() > 2 else None

    def _are_codes(self, votes: FormCounts, named: Floats) -> bool:
        """Whether numerals such as 428 are codes, as an 007 or V57 among them would show."""
        enough = forms.CODE_SHARE * (votes.votes[CellKind.NUMBER] + named[CellKind.NUMBER])
        if named[CellKind.CODE] > enough:
            return True
        if votes.votes[CellKind.CODE] < max(1.5 * votes.sigma, enough / 2):
            return False
        # Taking amounts for codes would lose the column, so a hint is checked with less noise.
        votes = self._sharpened(votes)
        return bool(votes.votes[CellKind.CODE] > max(_CODE_Z_THRESHOLD * votes.sigma, enough))

    def _sharpened(self, votes: FormCounts) -> FormCounts:
        """The vote on the type, combined with another that has half its noise."""
        rho = self.rho_for(votes.sigma / 2, 4 * share.TYPE_VOTE)
        again = self.vote(len(CellKind), forms.kinds, rho, "vote on the type")
        both = _as_counts(again).given(_as_counts(votes))
        return FormCounts(both.counts, float(both.sigmas[0]))

    def _vote(self, options: int, question: Question, part: float, purpose: str) -> FormCounts:
        return self.vote(options, question, part * self.column_budget.rho, purpose)

    def _named(self, options: int, question: Question) -> Floats:
        if not self.common.values:
            return np.zeros(options)
        return sums_by(question(self.values), self._voters, options + 1)[:options]


def sampling_rate(voters: float) -> int:
    """One value in so many votes, in a column with this many rows that could."""
    return max(int(voters / _SAMPLED_VOTERS), 1)


def _as_counts(votes: FormCounts) -> CountEstimate:
    return CountEstimate(votes.votes, np.full(votes.votes.size, votes.sigma))


def _unsettled(
    answers: Answers, sizes: Sequence[int], settled: Sequence[str], texts: pl.Series
) -> list[Ints]:
    abstains = texts.is_in(list(settled)).fill_null(True).to_numpy()
    given = zip(answers(texts.fill_null("")), sizes, strict=True)
    return [np.where(abstains, size, own) for own, size in given]


def _month_calendars(texts: pl.Series) -> Ints:
    gaps = texts.is_in(forms.GAPS).to_numpy()
    return np.where(gaps, len(forms.MONTH_CALENDARS) + 1, forms.month_calendars(texts))
