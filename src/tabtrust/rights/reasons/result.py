"""What `explain` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.addresses import table_output
from tabtrust.aggregates.suppression import SmallCellSuppression, few_people, marked
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.coding import require_portable
from tabtrust.fairness.law import legal_note
from tabtrust.files import FilePath
from tabtrust.io.frames import from_polars
from tabtrust.io.writing import table_writer
from tabtrust.parsing.rows import Rows, escape
from tabtrust.report.charts import Bars
from tabtrust.report.content import Finding, Report, Section, Table
from tabtrust.report.result import Result
from tabtrust.report.words import counted, listed, people, percent
from tabtrust.rights.origin import TableOrigin
from tabtrust.rights.reasons.wording import Wording

METHODS = {
    "all": "all applicants",
    "cutoff": "the tenth of approved applicants who are nearest the cut-off",
}
NOTHING = 1e-12
"""A shortfall up to this is an error of rounding, and no reason."""

_NEAR_TIE = 0.05
"""A reason within this share of the last one given is a near tie."""
_ENOUGH_APPLICANTS = 30
"""A smaller reference brings a warning, since its mean is mostly chance."""


@dataclass(frozen=True)
class Basis:
    """How the reasons were found. The `reference` is so many rows, with this `mean` score.

    `score` says what the score is the chance of, where the model tells. A reference that is
    `stored` is of the people whom a scorecard was trained on. So many adverse rows were
    `above_the_mean` in every column, and were compared with those who just passed instead.
    """

    cutoff: float
    favourable: str
    method: str
    reference: int
    mean: float
    exact: bool
    score: str | None
    stored: bool = False
    above_the_mean: int = 0

    def in_words(self, min_cell: int) -> str:
        """For a report."""
        side = "under" if self.favourable == "high" else "at least"
        score = f"the score, {self.score}," if self.score else "the score"
        size = counted(self.reference, "row")
        size = f"{people(self.reference)} in training" if self.stored else size
        notes = " They are Shapley values, estimated from a fixed sample." * (not self.exact)
        if self.above_the_mean:
            notes += (
                f" For {few_people(self.above_the_mean, min_cell)} with no such column, they are "
                f"beside {METHODS['cutoff']}."
            )
        return (
            f"A decision is adverse if {score} is {side} {self.cutoff:g}. Its reasons are the "
            f"columns that count most against the person, beside {METHODS[self.method]} "
            f"({size}, with a mean score of {self.mean:.3g})."
        ) + notes


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Result):
    """The principal reasons for each adverse decision.

    Attributes:
        table: The table with `prediction`, `adverse`, `reason_1`... and `near_tie`.
        predictions: Each row's score.
        adverse: Whether each row's decision is adverse.
        columns: Those that the model reads.
        shortfalls: How far each column falls below the reference, shaped (columns, adverse rows).
            They are in log odds for a scorecard, and in the score's own unit for any other model.
        ranking: For each adverse row, the column of its first reason, its second... or -1.
        most: The most reasons that a person is given.
        wording: The sentence for each column.
        prohibited: The columns that are warned of if they are reasons.
        basis: How the reasons were found.
        doubts: Warnings about the direction of the score, and about drift.
        min_cell: The report hides cells of fewer people.
    """

    columns: tuple[str, ...]
    shortfalls: Floats
    predictions: Floats
    adverse: Flags
    most: int
    wording: Wording
    prohibited: tuple[str, ...]
    basis: Basis
    doubts: tuple[str, ...]
    min_cell: int
    _origin: TableOrigin
    _rows: Rows
    protected: tuple[Path, ...] = ()

    @cached_property
    def ranking(self) -> Ints:
        """For each adverse row, the column of its first reason, its second... or -1."""
        order = np.argsort(-self._distinct, axis=0, kind="stable")[: self.most]
        ranked = np.where(np.take_along_axis(self._distinct, order, 0) > NOTHING, order, -1)
        return np.pad(ranked, [(0, self.most - len(ranked)), (0, 0)], constant_values=-1)

    @cached_property
    def table(self) -> Any:
        """The table with `prediction`, `adverse`, `reason_1`... and `near_tie`."""
        if self._origin.frame is None or self._origin.library != "pandas":
            return from_polars(self._frame(as_text=False), self._origin.library)
        added = {each.name: each.to_numpy() for each in self._added(as_text=False)}
        return self._origin.frame.assign(**added)

    def write(
        self, path: FilePath, *, report: FilePath | None = None, replace: bool = False
    ) -> None:
        """Write that table."""

        def batches(as_text: bool) -> Iterator[pl.DataFrame]:
            if not as_text:
                require_portable(self._rows)
            yield self._frame(as_text)

        path = table_output(path, replace)
        self.write_with({path: table_writer(path, batches, self._origin.delimiter)}, report)

    def report(self) -> Report:
        facts = self.to_dict()
        given, adverse = facts["reasons"], facts["adverse"]
        # A batch as short as one applicant is looked at for its reasons, and names no group.
        min_cell = self.min_cell if facts["rows"] >= self.min_cell else 1
        count = f"fewer than {min_cell}" if 0 < adverse < min_cell else f"{adverse:,}"
        lead = f"Adverse: {count} of {counted(facts['rows'], 'decision')}."
        firsts = np.array([[each["first"]] for each in given.values()], dtype=float).reshape(-1, 1)
        published = SmallCellSuppression.of(firsts, min_cell).publish(firsts) if given else None
        shown = [] if published is None else (published.counts[:, 0] * published.shown).tolist()
        approximate = published is not None and bool(published.approximate.any())
        given = {
            name: {"first": first, "any": max(each["any"], first)}
            for first, (name, each) in zip(shown, given.items(), strict=True)
            if each["any"] >= min_cell
        }
        ties = (
            f"For {few_people(facts['near_ties'], self.min_cell)}, marked near_tie, a further "
            f"reason comes within {_NEAR_TIE:.0%} of the last one given."
        )
        summary = [
            Finding(self.basis.in_words(self.min_cell), lead=lead),
            *(Finding(each, warning=True) for each in facts["warnings"]),
            *[Finding(ties)] * bool(facts["near_ties"]),
        ]
        shares = {
            title: [each[key] / adverse for each in given.values()]
            for key, title in (("first", "first"), ("any", "at all"))
        }
        figures = {
            title: [
                marked(percent(each), approximate)
                if each or min_cell == 1
                else f"under {min_cell} people"
                for each in own
            ]
            for title, own in shares.items()
        }
        table = Table.of_columns(["reason"], [[name] for name in given], figures)
        chart = Bars("Shares of the adverse decisions", [*given], shares)
        sections = [Section("How often each reason is given", [chart])] * bool(given)
        sections.append(Section("The rule", [legal_note("reasons")]))
        title, subtitle = "Reasons for adverse decisions", self._origin.subtitle
        return Report(title, summary, sections, subtitle, [table] * bool(given))

    def to_dict(self) -> dict[str, Any]:
        firsts, all_given = (
            np.bincount(each.ravel() + 1, minlength=len(self.columns) + 1)[1:].tolist()
            for each in (self.ranking[0], self.ranking)
        )
        counts = zip(firsts, all_given, self.columns, strict=True)
        given = {
            name: {"first": first, "any": count}
            for first, count, name in sorted(counts, key=lambda each: (-each[0], -each[1]))
            if count
        }
        return {
            "rows": len(self.adverse),
            "adverse": int(self.adverse.sum()),
            "near_ties": int(self._near_ties.sum()),
            "basis": self.plain(self.basis),
            "reasons": given,
            "warnings": [*self.doubts, *self._warnings(given)],
        }

    def _warnings(self, given: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
        if suspect := [
            f"{name} ({few_people(given[name]['any'], self.min_cell)})"
            for name in given
            if name in self.prohibited
        ]:
            yield (
                f"Among the reasons is what may be a prohibited basis: {listed(suspect, 20)}. That "
                "is given as it is. To change it, fit the model without such columns."
            )
        if unworded := [*map(repr, self.wording.lacking(self.ranking))]:
            yield f"The dictionary has no words for {listed(unworded, 20)}, so the names are used."
        if bare := int((self.ranking[0] < 0).sum()):
            advice = " Try --method cutoff." * (self.basis.method != "cutoff")
            yield (
                f"No column falls below the reference for {few_people(bare, self.min_cell)}, so no "
                f"reason is given.{advice}"
            )
        if self.basis.reference < _ENOUGH_APPLICANTS:
            yield "There are few applicants to compare with. Give a table of more as --applicants."

    @cached_property
    def _distinct(self) -> Floats:
        """The shortfalls, but for repeated sentences. A prohibited basis is never dropped."""
        flagged = np.isin(self.columns, self.prohibited)[:, None]
        return np.where(flagged, self.shortfalls, self.wording.once_each(self.shortfalls))

    @cached_property
    def _near_ties(self) -> Flags:
        """Where the first column left out falls nearly as short as the last one given."""
        if len(self.columns) <= self.most:
            return np.zeros(self.shortfalls.shape[1], dtype=bool)
        last, left_out = -np.sort(-self._distinct, axis=0)[self.most - 1 : self.most + 1]
        near: Flags = (left_out > NOTHING) & (left_out >= (1 - _NEAR_TIE) * last)
        return near

    def _frame(self, as_text: bool) -> pl.DataFrame:
        return self._rows.stored(as_text).with_columns(self._added(as_text))

    def _added(self, as_text: bool) -> list[pl.Series]:
        """A `prediction` that the table already has is left as it is."""
        words = pl.Series([*self.wording.sentences, None])
        ranks, ties = np.full((self.most, len(self.adverse)), -1), np.zeros_like(self.adverse)
        ranks[:, self.adverse] = self.wording.ranked(self.ranking)
        ties[self.adverse] = self._near_ties
        reasons = (
            (escape(words) if as_text else words).gather(own).alias(f"reason_{at + 1}")
            for at, own in enumerate(ranks)
        )
        score, known = pl.Series("prediction", self.predictions), self._rows.conventions
        scores = [known.written(score) if as_text else score] * (
            "prediction" not in self._rows.names
        )
        return [*scores, pl.Series("adverse", self.adverse), *reasons, pl.Series("near_tie", ties)]
