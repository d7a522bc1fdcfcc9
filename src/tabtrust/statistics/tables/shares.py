"""How the tables' budget is shared between kinds of figure. It follows from the settings alone."""

from dataclasses import dataclass

from tabtrust.statistics.tables.request import TableRequest

# In proportion to the counts' share. Each was chosen by hand.
_SUMS, _MEDIANS, _CAPS = 2.0, 2.0, 0.7
_MOMENTS = 0.15
"""Sums of squares only size the sampling error, so they can bear far more noise."""


@dataclass(frozen=True)
class TableShares:
    """The rho for the counts, and for one column's sums, squares, medians and caps."""

    counts: float
    sums: float
    moments: float
    medians: float
    caps: float

    @classmethod
    def of(cls, request: TableRequest, rho: float) -> "TableShares":
        """All that the `request` needs adds up to `rho`."""
        weighted = request.weight is not None
        unit = rho / (
            1
            + (_SUMS + _MOMENTS) * len(request.summed)
            + _MEDIANS * len(request.median)
            + _CAPS * len(request.amounts)
            + (_CAPS + _MOMENTS) * weighted
        )
        return cls(unit, _SUMS * unit, _MOMENTS * unit, _MEDIANS * unit, _CAPS * unit)
