"""What survived of one column, from noisy counts alone."""

from dataclasses import dataclass

import numpy as np

from tabtrust.data.column import Column
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.count_estimate import DomainOrigin
from tabtrust.synthesis.one_way import OneWay

MIN_REPORTED_SHARE = 0.02
"""The share of a column's rows that must be lost for the summary to mention it."""
_SHORTFALL_Z_THRESHOLD = 2.5
"""Sigmas by which counts must fall short of the rows. Noise gives that once in 160 columns."""


@dataclass(frozen=True)
class ColumnSummary:
    """`values` and `ranges` count the cells that can be drawn. Shares are of all rows.

    `span` runs from the least number or date that can be drawn to the greatest, and
    `spacing` is their grid in words. The `shortfall`
    is the share of rows that no cell which is drawn accounts for. Where a tail was cut, a
    `cut_share` of the numbers lay in it, and their `mean` has moved by `mean_shift`. The `parents`
    stand for the rarer codes of a `parent_share` of the rows. `numerals` were read as codes.
    """

    name: str
    type: str
    origin: str
    values: int
    ranges: int
    other_share: float
    missing_share: float
    threshold: int | None = None
    unclear_dates: bool = False
    span: str | None = None
    unclear_numbers: bool = False
    shortfall: float = 0.0
    cut_share: float = 0.0
    mean_shift: float = 0.0
    mean: float | None = None
    spacing: str = ""
    parents: int = 0
    parent_share: float = 0.0
    numerals: bool = False

    @classmethod
    def of(cls, one_way: OneWay, rows: float) -> "ColumnSummary":
        """From the noisy counts of one column, in a table of about so many `rows`."""
        found, column, counts = one_way.found, one_way.column, one_way.counts
        wide = int(((column.low < column.high) & (counts[: column.ranges] > 0)).sum())
        drawn = np.flatnonzero(counts[: column.ranges])
        # Rows that the schema rules out are never written, but their owner must hear of them.
        noisy = found.estimate[column.other :]
        ruled_out = np.where(
            (noisy.counts > 5 * noisy.sigmas) & (counts[-2:] == 0), noisy.counts, 0
        )
        other, missing = (counts[-2] + ruled_out.sum(), counts[-1]) / counts.sum()
        of_parents = counts[column.ranges : column.other][np.isin(column.labels, column.parents)]
        parents, tail = int(np.count_nonzero(of_parents)), found.cut_tail
        return cls(
            name=column.name,
            type=type_name(column),
            origin=found.origin.value,
            values=int(np.count_nonzero(counts[: column.other])) - wide - parents,
            ranges=wide,
            other_share=round(min(float(other), 1.0), 4),
            missing_share=round(float(missing), 4),
            threshold=found.threshold,
            unclear_dates=found.unclear_dates,
            unclear_numbers=found.unclear_numbers,
            span=column.span(drawn[0], drawn[-1]) if drawn.size > 1 or wide else None,
            spacing=column.spacing,
            parents=parents,
            parent_share=round(float(of_parents.sum() / counts.sum()), 4),
            numerals=column.numerals,
            shortfall=round(_shortfall(one_way, rows), 4),
            cut_share=float(tail.share) if tail else 0.0,
            mean_shift=float(tail.mean_shift) if tail else 0.0,
            mean=float(tail.mean) if tail else None,
        )

    @property
    def mean_error(self) -> str:
        """What a cut tail does to the mean, in words."""
        way = "low" if self.mean_shift < 0 else "high"
        mean, error = roughly(self.mean or 0, 3), roughly(abs(self.mean_shift), 1)
        return f"about {mean}, too {way} by roughly {error}"

    @property
    def is_blank(self) -> bool:
        """Whether the column is an identifier, none of whose values is published."""
        return self.origin in (DomainOrigin.WITHHELD, DomainOrigin.IDENTIFIER)

    @property
    def is_declared(self) -> bool:
        """Whether the schema lists all its values."""
        return self.origin == DomainOrigin.DECLARED

    @property
    def is_stray(self) -> bool:
        """Whether many rows are not what the schema declares."""
        typed = self.origin == DomainOrigin.PARTLY_DECLARED and self.type != "text"
        return (
            typed or self.origin == DomainOrigin.DECLARED
        ) and self.other_share >= MIN_REPORTED_SHARE

    @property
    def is_lost(self) -> bool:
        """Whether discovery could name none of its values."""
        return not (self.is_blank or self.values or self.ranges or self.parents)


def roughly(number: float, digits: int) -> str:
    """A noisy number, to so many significant `digits`."""
    return f"{float(f'{number:.{digits}g}'):,.12g}"


def type_name(column: Column) -> str:
    """The type that a column comes out as."""
    if column.boolean or column.is_text:
        return "boolean" if column.boolean else "text"
    if isinstance(column.notation, Dates):
        return "datetime" if column.notation.clock else "date"
    return "integer" if getattr(column.notation, "integer", False) else "number"


def _shortfall(one_way: OneWay, rows: float) -> float:
    """The share of the `rows` that the noisy counts of the cells that are drawn leave over."""
    found = one_way.found
    if found.threshold is None or not one_way.sigmas.any():
        return 0.0
    drawn = found.estimate[np.flatnonzero(one_way.counts)].total()
    short = rows - float(drawn.counts[0])
    return min(short / rows, 1.0) if short > _SHORTFALL_Z_THRESHOLD * drawn.sigmas[0] else 0.0
