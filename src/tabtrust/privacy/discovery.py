"""Finding out, privately, whatever the schema does not say of each column.

Common values are released first; the remaining cells vote on what they are; numbers and dates
are then cut into ranges. Every decision here reads public or already noised values only.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabtrust._tune import P
from tabtrust.arrays import Floats, Ints
from tabtrust.privacy import mechanisms
from tabtrust.privacy.budget import Budget, scale_for
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.evidence import Evidence, Found, Origin
from tabtrust.privacy.mechanisms import CommonValues
from tabtrust.privacy.ranges import find_ranges
from tabtrust.table import forms
from tabtrust.table.column import MAX_CELLS, OTHER, Column
from tabtrust.table.forms import MISSING_WORDS, Ballot, Kind, Tally
from tabtrust.table.notation import Notation, Numbers
from tabtrust.table.schema import Field, Schema

# Shares of one column's part of the budget. A column that needs every step takes under 0.8.
_VALUES, _DECLARED_SPIKES, _KIND, _STYLE, _RANGES = 0.18, 0.06, 0.035, 0.025, 0.09
_SECOND_LOOK = 0.10
"""The share of the whole budget for text columns that lose much to "other"."""

_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes"}


@dataclass(frozen=True)
class Allowance:
    """What discovery may spend on a column. It follows from the header and the settings alone."""

    rho: float
    delta: float

    @classmethod
    def of(cls, budget: Budget, names: Sequence[str], schema: Schema) -> "Allowance":
        """Columns that are declared in full leave a little more for the others."""
        unknown = max(len(open_columns(names, schema)), 1)
        boost = min((len(names) / unknown) ** 0.4, 3)
        return cls(budget.rho / len(names) * boost, budget.discovery_delta / unknown / 2.000001)

    def threshold(self, rows_per_person: int) -> tuple[int, float]:
        """The count at which a value has an even chance on the first look, and the noise on it."""
        scale = scale_for(rows_per_person, _VALUES * self.rho)
        return mechanisms.threshold(scale, self.delta, rows_per_person), scale


def open_columns(names: Sequence[str], schema: Schema) -> list[str]:
    """The columns whose cells have to be discovered."""
    return [name for name in names if name not in schema.fields or not schema.fields[name].complete]


def discover(
    curator: Curator, names: Sequence[str], schema: Schema, rows: float, tick: Callable[[], None]
) -> list[Found]:
    """Every column's cells. `rows` is the noisy number of rows."""
    allowance = Allowance.of(curator.budget, names, schema)
    found = []
    for name in names:
        field = schema.fields.get(name)
        if field is not None and field.complete:
            found.append(_declared(field))
        else:
            column = field.column if field else Column(name, missing_words=schema.missing_words)
            found.append(_Search(curator, allowance, rows, column, field).run())
        tick()
    return _second_look(curator, allowance, found)


def _declared(field: Field) -> Found:
    origin = Origin.WITHHELD if field.withheld else Origin.DECLARED
    unseen = Evidence.unseen(field.column.size)
    return Found(field.column, unseen, origin, closed=field.closed, required=field.required)


class _Search:
    """The discovery of one column."""

    def __init__(
        self,
        curator: Curator,
        allowance: Allowance,
        rows: float,
        column: Column,
        field: Field | None,
    ):
        self._curator, self._allowance, self._column, self._field = (
            curator,
            allowance,
            column,
            field,
        )
        share = _VALUES if column.notation is None else _DECLARED_SPIKES
        self._common = curator.common_values(column.name, share * allowance.rho, allowance.delta)
        self._values = pl.Series(self._common.values, dtype=pl.String)
        self._settled = (*self._common.values, *column.missing_words)
        self._rest = rows - self._common.counts.sum() - self._common.missing

    def run(self) -> Found:
        if self._field is not None and self._column.notation is not None:
            declared = self._column.notation
            if isinstance(declared, Numbers) and declared.decimals is None:
                declared = forms.precision(self._poll, declared)
            return self._ordered(declared, declared=True)
        votes = self._vote(len(Kind), forms.kinds, _KIND, "vote on the type")
        counted = np.where(votes.clear(), votes.votes, 0.0)
        named = self._tally_values(len(Kind), forms.kinds)
        mass = counted + named
        valued = mass[: Kind.MISSING_WORD]
        guess = Tally(votes.votes[: Kind.MISSING_WORD], votes.sigma).leader(Kind.TEXT)
        kind = Kind(int(valued.argmax()) if valued.any() else guess)
        if (
            self._field is not None
            or kind in (Kind.TEXT, Kind.CODE)
            or self._are_codes(kind, votes, named)
        ):
            return self._text(votes, kind)
        self._rest = votes.votes[kind] if votes.votes[kind] > 2 * votes.sigma else 0.0
        notation = (
            forms.precision(self._poll, forms.number_style(self._poll))
            if kind == Kind.NUMBER
            else forms.date_style(self._poll)
        )
        if notation is None:
            return replace(self._text(votes, kind), unclear_dates=True)
        words = (*self._column.missing_words, *MISSING_WORDS)
        blank = (
            forms.missing_word(self._poll)
            if mass[Kind.MISSING_WORD] > max(self._common.missing, 0)
            else ""
        )
        self._column = replace(self._column, missing_words=words, blank=blank)
        found = self._ordered(notation, declared=False, unnamed_missing=counted[Kind.MISSING_WORD])
        if self._is_identifier(found):
            bare = Column(self._column.name, found.column.notation)
            return Found(bare, Evidence.unseen(bare.size), Origin.IDENTIFIER)
        return found

    def _text(self, votes: Tally, kind: Kind) -> Found:
        counted = votes.clear()
        counted[kind] = True
        rest = Evidence(
            np.array([votes.votes[counted].sum()]), np.array([votes.sigma * counted.sum() ** 0.5])
        )
        column, evidence = _with_labels(self._column, self._common, rest)
        return self._found(column if self._field else column.as_boolean(), evidence)

    def _ordered(self, notation: Notation, declared: bool, unnamed_missing: float = 0.0) -> Found:
        """Numbers or dates: the common values become spikes, and any other common text a label."""
        field = self._field or Field(self._column)
        values = notation.parse(self._values)
        values[self._values.is_in(list(self._column.missing_words)).to_numpy()] = np.nan
        if not declared:
            values[forms.kinds(self._values) == Kind.CODE] = np.nan
        words = [
            value
            for value, number in zip(self._common.values, values, strict=True)
            if np.isnan(number)
        ]
        labels = (
            ()
            if declared
            else tuple(word for word in words if word not in (*self._column.missing_words, OTHER))
        )
        spikes = np.unique(values[~np.isnan(values)])
        if declared and isinstance(notation, Numbers) and notation.integer:
            spikes = spikes[(spikes == spikes.round()) & (np.abs(spikes) < 2**53)]
        for bound, within in ((field.minimum, np.greater_equal), (field.maximum, np.less_equal)):
            spikes = spikes if bound is None else spikes[within(spikes, bound)]
        if isinstance(notation, Numbers) and not declared:
            notation = notation.holding(spikes)
        column = replace(
            self._column, notation=notation, low=spikes, high=spikes, labels=labels, listed=True
        )
        evidence = _evidence_from(column, self._common)
        evidence.counts[column.missing] += unnamed_missing
        if declared or self._rest:
            bounds = field.minimum, field.maximum
            column, evidence = find_ranges(
                self._curator,
                column,
                evidence,
                bounds,
                P.get("ranges", _RANGES) * self._allowance.rho,
            )
        return self._found(column, evidence)

    def _found(self, column: Column, evidence: Evidence) -> Found:
        origin = Origin.PARTLY_DECLARED if self._field else Origin.DISCOVERED
        required = self._field is not None and self._field.required
        closed = required and column.notation is not None
        return Found(column, evidence, origin, self._common.threshold, closed, required)

    def _are_codes(self, kind: Kind, votes: Tally, named: Floats) -> bool:
        """Whether numerals such as 428 are codes, as the 007 or V57 among them would show."""
        if kind != Kind.NUMBER:
            return False
        enough = forms.CODE_SHARE * (votes.votes[kind] + named[kind])
        if named[Kind.CODE] > enough:
            return True
        if votes.votes[Kind.CODE] < max(1.5 * votes.sigma, enough / 2):
            return False
        again = self._vote(len(Kind), forms.kinds, 2 * _KIND, "vote on the type")
        codes = (votes.votes[Kind.CODE] + 2 * again.votes[Kind.CODE]) / 3
        return bool(codes > max(4 * votes.sigma / math.sqrt(3), enough))

    def _is_identifier(self, found: Found) -> bool:
        """Whole numbers that are named like ids, or that repeat far less than chance would have."""
        column = found.column
        if self._common.values or not (
            isinstance(column.notation, Numbers) and column.notation.integer
        ):
            return False
        counts = found.evidence.counts[: column.ranges].clip(min=0)
        room = (column.high - column.low) / column.notation.grid.step + 1
        if room.sum() >= 200 and forms.IDENTIFIER_NAME.search(column.name):
            return True
        by_chance = float((counts + room * np.expm1(-counts / room)).sum())
        rho = (12 * self._curator.rows_per_person / max(by_chance, 1)) ** 2 / 2
        if room.sum() < counts.sum() / 2 or rho > _STYLE * self._allowance.rho:
            return False
        rho = min(16 * rho, _STYLE * self._allowance.rho)
        return bool(self._curator.repeats(column.name, rho).counts[0] < by_chance / 5)

    def _poll(self, options: int, answer: Callable[[pl.Series], Ints]) -> Tally:
        """The released values vote for free. The others get no more precision than a vote needs."""
        named = self._tally_values(options, answer)
        if self._rest <= 0:
            return Tally(named, 0.0)
        enough = (150 * self._curator.rows_per_person / self._rest) ** 2 / 2 / self._allowance.rho
        votes = self._vote(options, answer, min(enough, _STYLE), "vote on the spelling")
        return Tally(votes.votes + named + 7 * votes.sigma * (named > 0), votes.sigma)

    def _vote(
        self, options: int, answer: Callable[[pl.Series], Ints], share: float, purpose: str
    ) -> Tally:
        ballot = Ballot(self._column.name, options, answer, self._settled)
        noisy = self._curator.histogram(ballot, share * self._allowance.rho, purpose)
        return Tally(noisy.counts[:options], noisy.sigma)

    def _tally_values(self, options: int, answer: Callable[[pl.Series], Ints]) -> Floats:
        if not self._common.values:
            return np.zeros(options)
        return np.bincount(answer(self._values), self._common.counts, options + 1)[:options]


def _evidence_from(column: Column, common: CommonValues) -> Evidence:
    """The released counts, laid on the column's cells. Cells that got none stay unseen."""
    cells = np.append(column.encode(pl.Series(common.values, dtype=pl.String)), column.missing)
    counts = np.bincount(cells, np.append(common.counts, common.missing), column.size)
    parts = np.bincount(cells, minlength=column.size)
    parts[column.other] = 0
    unseen = Evidence.unseen(column.size)
    return Evidence(
        np.where(parts, counts, 0.0), np.where(parts, common.sigma * parts**0.5, unseen.sigmas)
    )


def _with_labels(column: Column, common: CommonValues, rest: Evidence) -> tuple[Column, Evidence]:
    """Add the released values to a text column. `rest` is the evidence on the unnamed rows."""
    commonest = np.argsort(-common.counts, kind="stable")[: MAX_CELLS - len(column.labels)]
    labels = {*column.labels, *(common.values[index] for index in commonest)}
    labels -= {OTHER, *column.missing_words}
    if len(labels) == 1:
        # The words are common knowledge, so one half of a pair vouches for the other.
        (only,) = labels
        opposite = _OPPOSITES.get(only.lower(), only)
        labels.add(
            opposite.upper() if only.isupper() else opposite.title() if only.istitle() else opposite
        )
    column = replace(column, labels=tuple(sorted(labels)))
    evidence = _evidence_from(column, common)
    named_other = sum(
        count for value, count in zip(common.values, common.counts, strict=True) if value == OTHER
    )
    unmeasured = (
        [cell for cell, label in enumerate(column.labels) if label not in common.values]
        if len(labels) == 2
        else []
    )
    if not unmeasured:
        evidence.counts[column.other], evidence.sigmas[column.other] = (
            rest.counts[0] + named_other,
            rest.sigmas[0],
        )
    return column, evidence


def _second_look(curator: Curator, allowance: Allowance, found: list[Found]) -> list[Found]:
    """Search again, with less noise, the few text columns that have most left over.

    A column with no common value at all is free text or an identifier, and would gain nothing.
    """
    leftovers = {
        index: each.evidence.counts[each.column.other] / each.threshold
        for index, each in enumerate(found)
        if each.threshold
        and each.column.notation is None
        and each.column.labels
        and not each.column.boolean
    }
    fullest = sorted(
        (index for index in leftovers if leftovers[index] > 1), key=lambda index: -leftovers[index]
    )
    first_rho = _VALUES * allowance.rho
    total = P.get("second", _SECOND_LOOK) * curator.budget.rho
    chosen = fullest[: int(total / (2 * first_rho))]
    found = list(found)
    for index in sorted(chosen):
        before = found[index]
        rho = min(total / len(chosen), 6 * first_rho)
        common = curator.common_values(before.column.name, rho, allowance.delta)
        is_new = [
            value not in (*before.column.labels, OTHER, *before.column.missing_words)
            for value in common.values
        ]
        other = before.evidence[before.column.other : before.column.missing]
        rest = Evidence(
            other.counts - common.counts[is_new].sum(),
            np.hypot(other.sigmas, common.sigma * sum(is_new) ** 0.5),
        )
        column, evidence = _with_labels(before.column, common, rest)
        earlier = Evidence.unseen(column.size)
        cells = np.append(column.encode(pl.Series(before.column.labels)), column.missing)
        kept = before.evidence[np.append(np.arange(before.column.other), before.column.missing)]
        earlier.counts[cells], earlier.sigmas[cells] = kept.counts, kept.sigmas
        found[index] = replace(
            before, column=column, evidence=evidence.given(earlier), threshold=common.threshold
        )
    return found
