"""`explain`: the principal reasons for each adverse decision (12 CFR 1002.9(b)(2), comment 5)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.errors import InputError, column_names, require_column, require_whole
from tabtrust.fairness import outcomes
from tabtrust.fairness.law import legal_note
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, paths_among, read_json
from tabtrust.report.content import Finding, Report, Result, Section, Table
from tabtrust.report.words import counted, listed, people, percent
from tabtrust.rights.reasons.shapley import DRAWS, Predictor, shapley
from tabtrust.rights.scorecard.card import Card
from tabtrust.rights.scorecard.model import card_of
from tabtrust.table.frames import from_polars, is_table
from tabtrust.table.layout import Layout
from tabtrust.table.rows import escape
from tabtrust.table.writing import table_writer

METHODS = {
    "all": "all applicants",
    "cutoff": "the tenth of approved applicants who are nearest the cut-off",
}
_PROHIBITED = (
    r"(?i)(^|[^a-z])(race|ethnic\w*|colou?r|religion|nationality|national.origin|native.country"
    r"|sex|gender|marital\w*|age|public.assistance)([^a-z]|$)"
)
_NEAR_TIE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Result):
    """`shortfalls` are shaped (`columns`, adverse rows): how far each falls below the reference."""

    columns: tuple[str, ...]
    shortfalls: Floats
    predictions: Floats
    adverse: Flags
    most: int
    wording: Mapping[str, str]
    prohibited: tuple[str, ...]
    basis: str
    _records: Records
    protected: tuple[Path, ...] = ()

    @cached_property
    def ranking(self) -> Ints:
        """For each adverse row, the column of its first reason, its second... or -1."""
        order = np.argsort(-self.shortfalls, axis=0, kind="stable")[: self.most]
        ranked = np.where(np.take_along_axis(self.shortfalls, order, 0) > 1e-12, order, -1)
        return np.pad(ranked, [(0, self.most - len(ranked)), (0, 0)], constant_values=-1)

    @cached_property
    def table(self) -> Any:
        """The table with `prediction`, `adverse`, `reason_1`... and `near_tie`."""
        return from_polars(self._frame(as_text=False), self._records.library)

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write that table."""

        def batches(as_text: bool) -> Iterator[pl.DataFrame]:
            yield self._frame(as_text)

        self.write_with({Path(path): table_writer(path, batches, self._records.delimiter)}, report)

    def report(self) -> Report:
        facts = self.to_dict()
        text = (
            f"{facts['adverse']:,} of {counted(facts['rows'], 'decision')} are adverse. "
            f"{self.basis}"
        )
        shares = [
            [name, *(percent(each / facts["adverse"]) for each in counts.values())]
            for name, counts in facts["reasons"].items()
        ]
        warnings = [Finding(each, warning=True) for each in facts["warnings"]]
        summary: list[Finding | Table] = [
            Finding(text),
            *warnings,
            *([Table(["reason", "first", "at all"], shares, (1, 2))] if shares else []),
        ]
        return Report(
            "Reasons for adverse decisions", summary, [Section("The rule", [legal_note("reasons")])]
        )

    def to_dict(self) -> dict[str, Any]:
        counts = {
            name: {
                "first": int((self.ranking[0] == at).sum()),
                "any": int((self.ranking == at).sum()),
            }
            for at, name in enumerate(self.columns)
        }
        given = dict(
            sorted(
                (each for each in counts.items() if each[1]["any"]),
                key=lambda each: -each[1]["first"],
            )
        )
        warnings = [
            f"{name}, which may be a prohibited basis, is a reason for "
            f"{people(given[name]['any'])}. It is given as it is; the model may need changing."
            for name in self.prohibited
            if name in given
        ]
        if unworded := [name for name in given if self.wording and name not in self.wording]:
            warnings.append(
                f"The dictionary has no words for {listed(unworded)}, so the names are used."
            )
        if bare := int((self.ranking[0] < 0).sum()):
            warnings.append(
                f"No column falls below the reference for {people(bare)}, who get no reason. Try "
                "--method cutoff."
            )
        totals = {
            "rows": len(self.adverse),
            "adverse": int(self.adverse.sum()),
            "near_ties": int(self._near_ties.sum()),
        }
        return {**totals, "basis": self.basis, "reasons": given, "warnings": warnings}

    @cached_property
    def _near_ties(self) -> Flags:
        """Where the first column left out falls nearly as short as the last one given."""
        if len(self.columns) <= self.most:
            return np.zeros(self.shortfalls.shape[1], dtype=bool)
        last, left_out = -np.sort(-self.shortfalls, axis=0)[self.most - 1 : self.most + 1]
        near: Flags = (left_out > 1e-12) & (left_out >= (1 - _NEAR_TIE) * last)
        return near

    def _frame(self, as_text: bool) -> pl.DataFrame:
        words = pl.Series(
            [*(self.wording.get(name, name) for name in self.columns), None], dtype=pl.String
        )
        ranks, ties = (
            np.full((self.most, len(self.adverse)), -1),
            np.zeros(len(self.adverse), dtype=bool),
        )
        ranks[:, self.adverse], ties[self.adverse] = self.ranking, self._near_ties
        reasons = {
            f"reason_{at + 1}": (escape(words) if as_text else words).gather(own)
            for at, own in enumerate(ranks)
        }
        own = self._records.read(empty=True).stored(as_text)
        return own.with_columns(
            prediction=self.predictions, adverse=self.adverse, **reasons, near_tie=ties
        )


def explain(
    model: Any,
    data: Any,
    *,
    cutoff: float,
    favourable: str,
    method: str = "all",
    reference: Any = None,
    wording: Mapping[str, str] | FilePath | None = None,
    prohibited: Sequence[str] = (),
    reasons: int = 4,
    draws: int = DRAWS,
    layout: Layout | None = None,
) -> Reasons:
    """Rank each adverse row's columns by how far they fall below the mean of a reference.

    `model` is a scorecard or its file, a classifier with `predict_proba`, or a function from a
    table to probabilities. The `reference` applicants are those in `data`, unless others are given.
    """
    outcomes.require_end(favourable)
    require_whole("--reasons", reasons, 1, 50)
    require_whole("draws", draws, 1, 10_000)
    if method not in METHODS:
        raise InputError(f"--method must be all or cutoff, not {method!r}.")
    if not isinstance(cutoff, int | float) or not 0 <= cutoff <= 1:
        raise InputError(f"--cutoff is a probability from 0 to 1, not {cutoff!r}.")
    records, sign = Records.open(data, layout), 1 if favourable == "high" else -1
    if taken := [
        name for name in records.names if re.fullmatch(r"adverse|near_tie|reason_\d+", name)
    ]:
        raise InputError(f"The table already has a column {taken[0]!r}. Rename it.")
    card = card_of(model)
    columns, words = (
        tuple(card.columns if isinstance(card, Card) else records.names),
        _dictionary(wording),
    )
    flagged = column_names(prohibited, "--prohibited")
    for name in flagged:
        require_column(name, columns, "--prohibited")

    def judged(chances: Floats, theirs: Floats) -> tuple[Flags, Ints]:
        return (chances >= cutoff) != (sign > 0), _pool(theirs, cutoff, sign, method)

    if isinstance(card, Card):
        points = card.points(records.holding(columns))
        others = (
            points
            if reference is None
            else card.points(Records.open(reference, layout).holding(columns))
        )
        adverse, pool = judged(chances := card.chances(points), card.chances(others))
        values = points[:, adverse] - others[:, pool].mean(axis=1, keepdims=True)
    else:
        predict, population = _predictor(model, data), data if reference is None else reference
        chances = predict(data)
        adverse, pool = judged(chances, chances if reference is None else predict(reference))
        values = shapley(predict, data, np.flatnonzero(adverse), population, pool, draws)
    basis = (
        f"A decision is adverse if the score is {'under' if sign > 0 else 'at least'} "
        f"{cutoff:g}. Reasons are the columns that fall furthest below the mean of "
        f"{METHODS[method]} ({people(len(pool))})."
    )
    suspect = tuple(name for name in columns if name in flagged or re.search(_PROHIBITED, name))
    inputs = paths_among(model, data, reference, wording)
    return Reasons(
        columns, -sign * values, chances, adverse, reasons, words, suspect, basis, records, inputs
    )


def _pool(chances: Floats, cutoff: float, sign: int, method: str) -> Ints:
    """The reference rows whose mean a person is compared with. Equal scores go in together."""
    pool = np.arange(len(chances))
    if method == "cutoff" and (pool := pool[(chances >= cutoff) == (sign > 0)]).size:
        gaps = abs(chances[pool] - cutoff)
        pool = pool[gaps <= np.sort(gaps)[(len(gaps) - 1) // 10]]
    if len(chances) < 2 or not pool.size:
        raise InputError(
            "Reasons compare a person with other applicants, and there are none to use. Give a "
            "table of them as --reference."
        )
    return pool


def _predictor(model: Any, data: Any) -> Predictor:
    if not (callable(model) or hasattr(model, "predict_proba")) or not (
        is_table(data) or isinstance(data, np.ndarray)
    ):
        raise InputError(
            "Give a scorecard; or else a classifier or a function, with a table or array of "
            "just its features."
        )

    def predict(table: Any) -> Floats:
        chances = np.asarray(getattr(model, "predict_proba", model)(table), dtype=np.float64)
        if chances.shape[1:] not in ((), (2,)) or np.isnan(chances).any():
            raise InputError(
                "The model must give each row one probability, or two that add up to 1."
            )
        return chances[:, 1] if chances.ndim == 2 else chances

    return predict


def _dictionary(given: Mapping[str, str] | FilePath | None) -> Mapping[str, str]:
    words: Any = read_json(paths[0]) if (paths := paths_among(given)) else given or {}
    if not isinstance(words, Mapping) or not all(isinstance(each, str) for each in words.values()):
        raise InputError(
            '--wording is a JSON object from columns to sentences, as in {"debt": "Debt is high"}.'
        )
    return words
